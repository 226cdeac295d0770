"""The input and output types of every reader."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.signals import EventMarker, SignalKind

if TYPE_CHECKING:
    from eccrine.devices.roster import Roster


class ReadOptions(NamedTuple):
    """The arguments of `read_recording` that a reader may need in order to parse a file."""

    rate_hz: float | None = None  # for a file without timestamps
    channel: str | None = None  # for a file whose labels name no signal kind
    trial: str | None = None
    roster: "Roster | None" = None  # for a file of LSL streams


class ChannelSamples(NamedTuple):
    """One channel's `values` and `times_s`, each with shape (sample_count,).

    `times_s` counts from the file's time zero, and is None for regular samples that start there.
    `rate_hz` is 0 for an event series.
    """

    values: FloatArray
    rate_hz: float
    times_s: FloatArray | None = None

    def get_times_s(self) -> FloatArray:
        """Return `times_s`, or the regular times that None stands for."""
        return np.arange(len(self.values)) / self.rate_hz if self.times_s is None else self.times_s


class FileChannel(NamedTuple):
    """A channel that is parsed only when `load` is called, so an unused one cannot cause an error.

    `unit` is None if the file states none. `kind` is None unless the format fixes it.
    """

    label: str
    unit: str | None
    load: Callable[[], ChannelSamples]
    kind: SignalKind | None = None


class FileContents(NamedTuple):
    """The channels and markers of one recording, on one timeline.

    `start_time_s` is time zero on the clock of BIDS event onsets. `get_origin_s` returns time zero
    on the file's own clock, such as Unix time, which aligns simultaneous files.
    """

    channels: Sequence[FileChannel]
    load_markers: Callable[[], Sequence[EventMarker]] = tuple
    start_time_s: float = 0.0
    get_origin_s: Callable[[], float] = float
