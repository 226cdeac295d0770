"""Requests to a running daemon, and its replies. docs/study.md describes them."""

from typing import Annotated

import msgspec
import zmq

from eccrine.core.errors import InputError
from eccrine.stream.messages import DEFAULT_ENDPOINT, Status
from eccrine.stream.transport.auth import KeyFile, configure_client_keys
from eccrine.stream.transport.endpoints import is_loopback
from eccrine.stream.transport.subscriber import Subscriber

MAX_LABEL_CHARS = 256
MAX_NOTE_CHARS = 4000
DEFAULT_CALIBRATION_S = 180.0

_DISCOVERY_TIMEOUT_S = 3.0
_REPLY_TIMEOUT_S = 120.0  # a swap to a new type of model may compile kernels


class _Request(msgspec.Struct, tag_field="command", forbid_unknown_fields=True):
    """No request contains a path, so that a client cannot make the daemon open a file."""


class WearersRequest(_Request, tag="wearers"):
    """Change nothing; the reply lists the models and the wearers."""


class BaselineRequest(_Request, tag="baseline"):
    """The devices of `wearer` are now on a new person."""

    wearer: str


class SwapRequest(_Request, tag="swap"):
    """Replace the running model named `replace` with the serialized artifact `model`."""

    model: bytes
    replace: str | None = None


class StartRecordingRequest(_Request, tag="start-recording"):
    """Start a new file in the daemon's recording directory."""


class StopRecordingRequest(_Request, tag="stop-recording"):
    """Close the current recording."""


class MarkerRequest(_Request, tag="marker"):
    """Add a marker at the current time, for `wearer` or, if that is None, for all wearers."""

    label: Annotated[str, msgspec.Meta(max_length=MAX_LABEL_CHARS)]
    wearer: str | None = None


class NoteRequest(_Request, tag="note"):
    """Like `MarkerRequest`, but a note starts no stage and gets no `evoked` message."""

    text: Annotated[str, msgspec.Meta(max_length=MAX_NOTE_CHARS)]
    wearer: str | None = None


class DismissRequest(_Request, tag="dismiss"):
    """Remove a wearer whose samples have stopped."""

    wearer: str


class CalibrateRequest(_Request, tag="calibrate"):
    """`wearer` is in the state `label` for the next `duration_s`. None ends such a span now."""

    wearer: str
    label: Annotated[str, msgspec.Meta(max_length=MAX_LABEL_CHARS)] | None
    duration_s: float = DEFAULT_CALIBRATION_S
    model: str | None = None  # by default, every model that has `label`


class ResetCalibrationRequest(_Request, tag="reset-calibration"):
    """Return `wearer` to the population's weights."""

    wearer: str


class SaveCalibrationRequest(_Request, tag="save-calibration"):
    """Get, in `Reply.artifact`, the model named `model` as it is calibrated to `wearer`."""

    wearer: str
    model: str | None = None  # by default, the only calibrated one


class LoadCalibrationRequest(_Request, tag="load-calibration"):
    """Give `wearer` the weights of `model`, a serialized calibration of a running model."""

    wearer: str
    model: bytes


Request = (
    WearersRequest
    | BaselineRequest
    | SwapRequest
    | StartRecordingRequest
    | StopRecordingRequest
    | MarkerRequest
    | NoteRequest
    | DismissRequest
    | CalibrateRequest
    | ResetCalibrationRequest
    | SaveCalibrationRequest
    | LoadCalibrationRequest
)


class WearerInfo(msgspec.Struct):
    """One wearer in a `Reply`."""

    wearer: str
    elapsed_s: float
    signals: list[str]  # the kinds whose samples are arriving
    statuses: dict[str, str]  # by model name


class Reply(msgspec.Struct, kw_only=True):
    """Either `error`, or the daemon's state after the request."""

    error: str | None = None
    message: str | None = None  # what the request did
    models: list[str] = []
    wearers: list[WearerInfo] = []
    recording: str | None = None  # the name of the file that is being written
    artifact: bytes | None = None


def send_request(
    request: Request,
    endpoint: str = DEFAULT_ENDPOINT,
    *,
    key: KeyFile | None = None,
    server_key: KeyFile | None = None,
) -> Reply:
    """Send `request` to the daemon that publishes on `endpoint`.

    Raises `InputError` if the daemon rejects it or does not answer.
    """
    _check_loopback(endpoint)
    with Subscriber(endpoint, kinds=["status"], key=key, server_key=server_key) as subscriber:
        status = subscriber.receive(_DISCOVERY_TIMEOUT_S)
    if not (isinstance(status, Status) and status.control):
        raise InputError(f"nothing from {endpoint}; is eccrine run running?")
    return send_to_control(request, status.control, key=key, server_key=server_key)


def send_to_control(
    request: Request,
    control_endpoint: str,
    *,
    key: KeyFile | None = None,
    server_key: KeyFile | None = None,
    timeout_s: float = _REPLY_TIMEOUT_S,
) -> Reply:
    """Like `send_request`, for a caller that has the `control` address from a `status`."""
    _check_loopback(control_endpoint)
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.REQ)
    with socket:
        socket.linger = 0
        configure_client_keys(socket, key, server_key)
        socket.connect(control_endpoint)
        try:
            socket.send(msgspec.json.encode(request))
        except UnicodeEncodeError as error:
            raise InputError("the request contains text that is not valid UTF-8") from error
        if not socket.poll(round(1000 * timeout_s)):
            raise InputError(f"the daemon at {control_endpoint} did not answer in {timeout_s:g} s")
        reply = msgspec.json.decode(socket.recv(), type=Reply)
    if reply.error:
        raise InputError(reply.error)
    return reply


def _check_loopback(endpoint: str) -> None:
    if not is_loopback(endpoint):
        raise InputError("a daemon takes requests only from its own machine, on loopback")
