"""The messages that the daemon publishes. docs/messages.md describes each field."""

from functools import lru_cache
from typing import Any, Literal

import msgspec

from eccrine.core.rejection import WearerStatus

SCHEMA = 1
DEFAULT_ENDPOINT = "tcp://127.0.0.1:5556"

CalibrationStatus = Literal["collecting", "incomplete", "applied", "refused", "cleared"]


class _Envelope(msgspec.Struct, kw_only=True, tag_field="kind"):
    schema: int = SCHEMA
    seq: int = 0
    t: float
    elapsed_s: float

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class WearerMessage(_Envelope, kw_only=True):
    wearer: str
    person: int = 0


class State(WearerMessage, kw_only=True, tag="state"):
    model: str
    status: WearerStatus
    reason: str | None = None
    probabilities: dict[str, float] | None = None
    uncertainty: float | None = None
    reason_code: str | None = None
    ready_in_s: float | None = None
    signals: list[str] = []
    contributions: dict[str, float] | None = None
    is_personalized: bool = False


class Phi(WearerMessage, kw_only=True, tag="phi"):
    model: str
    gamma: float
    patch_s: float
    phi: list[float]
    feature_phi: dict[str, float]


class Eda(WearerMessage, kw_only=True, tag="eda"):
    window_s: float
    tonic: float
    phasic: float
    features: dict[str, float]
    quality: float
    samples: list[float] = []
    artefact: bool = False


class Scr(WearerMessage, kw_only=True, tag="scr"):
    onset_s: float
    amplitude: float


class Heart(WearerMessage, kw_only=True, tag="heart"):
    window_s: float
    source: Literal["ecg", "ppg", "ibi", "hr"] = "ecg"
    beats_s: list[float]
    intervals_s: list[float | None] = []
    is_normal: list[bool] = []
    bpm: float | None
    rmssd_ms: float | None
    quality: float
    reason: str | None = None


class Arousal(WearerMessage, kw_only=True, tag="arousal"):
    eda: float | None = None
    phasic: float | None = None
    index: float | None = None
    reason_code: str | None = None


class Activity(WearerMessage, kw_only=True, tag="activity"):
    level_g: float | None
    is_exercise: bool | None


class SensorQuality(msgspec.Struct, kw_only=True):
    reason_code: str | None = None  # None if the contact is good
    reason: str | None = None
    advice: str | None = None
    electrodes: dict[str, str | None] = {}  # name → reason code, or None if it is good
    samples: list[float | None] = []  # of the last hop, thinned and evenly spaced, for a trace


class Quality(WearerMessage, kw_only=True, tag="quality"):
    signals: dict[str, SensorQuality]


class Latent(WearerMessage, kw_only=True, tag="latent"):
    model: str
    z: dict[str, list[float]]


class Marker(WearerMessage, kw_only=True, tag="marker"):
    label: str


class Note(WearerMessage, kw_only=True, tag="note"):
    text: str


class CalibrationProgress(WearerMessage, kw_only=True, tag="calibration"):
    model: str
    status: CalibrationStatus
    reason: str
    label: str | None = None
    remaining_s: float | None = None
    labelled_s: dict[str, float] = {}
    required_s: float


class Evoked(WearerMessage, kw_only=True, tag="evoked"):
    label: str
    marker_s: float
    latency_s: float | None = None
    amplitude: float | None = None
    area: float | None = None
    is_ambiguous: bool = False
    reason: str | None = None


class StreamStatus(msgspec.Struct, kw_only=True):
    wearer: str
    name: str
    signal: str = "eda"
    rate_hz: float
    measured_hz: float | None = None
    replay: bool
    problem: str | None
    silent: bool = False
    samples: int = 0
    gaps: int = 0
    remarks: list[str] = []


class WorkerStatus(msgspec.Struct, kw_only=True):
    pid: int | None  # None while the process starts
    wearers: list[str]


class Status(_Envelope, kw_only=True, tag="status"):
    wearer: None = None
    models: list[str]
    streams: list[StreamStatus]
    phi_dropped: int
    hops_shed: int = 0
    state_ms: float | None
    phi_ms: float | None
    control: str | None = None
    recording: str | None = None
    recording_problem: str | None = None
    refused: dict[str, str] = {}
    errors: int = 0
    last_error: str | None = None
    is_recording: bool = False
    recording_directory: str | None = None
    wearers: list[str] | None = None  # including those who have left, until they are removed
    workers: list[WorkerStatus] = []


# The messages that need no model.
SignalMessage = Eda | Scr | Arousal | Heart | Activity | Quality | Marker | Evoked
Message = State | Phi | Latent | SignalMessage | Note | CalibrationProgress | Status

encode_message = msgspec.json.Encoder().encode
decode_message = msgspec.json.Decoder(Message).decode


def json_schema() -> dict[str, Any]:
    """Return a schema that fits a message of any kind. It allows fields that later releases add."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"An eccrine message, schema {SCHEMA}",
        **msgspec.json.schema(Message),
    }


@lru_cache(maxsize=8192)
def build_topic(kind: str, *names: str) -> bytes:
    """Every part ends in a slash, so that subscribing to p1 does not match p10."""
    escaped = (name.replace("%", "%25").replace("/", "%2F") for name in names)
    return "/".join((kind, *escaped, "")).encode()


def get_topic(message: Message) -> bytes:
    if isinstance(message, Status):
        return build_topic(message.kind)
    if isinstance(message, (State, Phi, Latent)):
        return build_topic(message.kind, message.wearer, message.model)
    return build_topic(message.kind, message.wearer)
