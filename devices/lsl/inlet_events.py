"""The events that `InletManager` queues, in order for each wearer."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from eccrine.core.arrays import FloatArray
from eccrine.devices.channel_mapping import AuxiliaryStream, SignalSource
from eccrine.devices.lsl.stream_info import StreamDescription

EVENT_BYTES = 500  # the size of a queued event without its arrays


class SourceOpened(NamedTuple):
    """Precedes every other event of `source`."""

    source: SignalSource


class SourceSamples(NamedTuple):
    """`values` are in the standard unit, as `SignalSource.extract_values` returns them."""

    source: SignalSource
    timestamps_s: FloatArray  # shape (sample_count,), on this host's LSL clock
    values: FloatArray


class RawSamples(NamedTuple):
    """Every channel of a stream as it was sent. Queued only while `InletManager.is_capturing`."""

    stream: StreamDescription
    owner: SignalSource | AuxiliaryStream
    timestamps_s: FloatArray
    samples: NDArray[Any]  # shape (sample_count, channel_count); other wearers' channels are NaN


class StreamMarkers(NamedTuple):
    """Markers for `wearers`, which are claimed names (see `resolve_names`); None is all."""

    wearers: tuple[str, ...] | None
    timestamps_s: FloatArray
    labels: list[str]
    bundle: str = ""


class SourceWarning(NamedTuple):
    """A warning that holds for the rest of the connection."""

    source: SignalSource
    text: str


class SourceSilent(NamedTuple):
    """No sample has arrived for `STALE_S`. For an event series that is no fault."""

    source: SignalSource


class SourceClosed(NamedTuple):
    """The last event of `source`."""

    source: SignalSource


InletEvent = (
    SourceOpened
    | SourceSamples
    | RawSamples
    | StreamMarkers
    | SourceWarning
    | SourceSilent
    | SourceClosed
)
