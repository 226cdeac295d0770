"""Everything that decides what is published. The same events always give the same messages."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from eccrine.core.arrays import FloatArray
from eccrine.core.rejection import WearerStatus
from eccrine.core.signals import SignalKind
from eccrine.models.base import Model
from eccrine.models.baseline import BaselineState

# After a shorter silence the samples may still arrive as a backlog, which must change no result.
SILENCE_TIMEOUT_S = 15.0


class Connected(NamedTuple):
    """A stream or file of one signal begins."""

    wearer: str
    kind: SignalKind
    rate_hz: float  # 0 if irregular
    channel_names: tuple[str, ...] = ()  # of a multichannel kind


class Chunk(NamedTuple):
    """Samples in their kind's unit, of shape (sample_count,) or (sample_count, channel_count)."""

    wearer: str
    kind: SignalKind
    timestamps_s: FloatArray
    values: FloatArray
    shed: bool = False  # its samples are buffered, but its hops are too old to be worth estimating


class Stopped(NamedTuple):
    """A signal is no longer awaited. `status`, `code` and `reason` go into its models' states."""

    wearer: str
    kind: SignalKind
    status: WearerStatus
    reason: str
    silent_s: float = 0.0
    lagging: bool = False
    code: str = "stopped"

    @property
    def is_final(self) -> bool:
        """Whether no more samples are expected."""
        is_paused = self.code == "silent" and self.silent_s < SILENCE_TIMEOUT_S
        return self.status == "stale" and not is_paused


class MarkerReceived(NamedTuple):
    wearer: str
    timestamp_s: float
    label: str


class NoteReceived(NamedTuple):
    """An operator's comment. Unlike a marker, it starts no stage and evokes no measure."""

    wearer: str
    timestamp_s: float
    text: str


class BaselineReset(NamedTuple):
    wearer: str


class BaselineRestored(NamedTuple):
    wearer: str
    baselines: dict[str, BaselineState]  # by `FeatureConfig.compute_baseline_key`


class ModelSwapped(NamedTuple):
    old_name: str  # a model's name
    model: Model


class WearerRemoved(NamedTuple):
    """The wearer's pending messages are published, and all their state is released."""

    wearer: str
    cause: str  # "dismissed" or "timeout"


class WearerResumed(NamedTuple):
    """The first event of a wearer who was removed, or who joined before the recording began."""

    wearer: str
    person: int
    origin_s: float | None = None  # the timestamp at `elapsed_s` 0; None for their next sample's


class CalibrationRequested(NamedTuple):
    """The wearer is in state `label` from their newest sample on. It ends any earlier such span."""

    wearer: str
    label: str  # empty to start no new span
    duration_s: float
    output_name: str | None = None  # None for every model that has `label`


class CalibrationLoaded(NamedTuple):
    wearer: str
    model: Model  # personalized from a running model


class CalibrationCleared(NamedTuple):
    wearer: str


CalibrationEvent = CalibrationRequested | CalibrationLoaded | CalibrationCleared
WearerEvent = Connected | Chunk | Stopped | MarkerReceived | BaselineReset | BaselineRestored
Event = WearerEvent | NoteReceived | WearerRemoved | WearerResumed | ModelSwapped | CalibrationEvent


# For the recorder only: these never reach a `Session`, and decide nothing that is published.


class RecordingEnded(NamedTuple):
    """The recording was closed in an orderly way."""

    timestamp_s: float
    cause: str  # "request" or "shutdown"


class StreamOpened(NamedTuple):
    """Describes the `RawChunk`s with this `wearer` and `stream_id` that follow it."""

    wearer: str
    stream_id: str  # distinguishes a wearer's LSL streams, and is the same after a reconnection
    description_xml: str  # `pylsl.StreamInfo.as_xml()` of the full description


class RawChunk(NamedTuple):
    """Every channel of an LSL stream, as sent."""

    wearer: str
    stream_id: str
    timestamps_s: FloatArray  # on the same clock as a `Chunk`'s
    samples: NDArray[Any]  # shape (sample_count, channel_count); any LSL dtype, strings too
