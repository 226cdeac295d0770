"""Cut a signal into windows, by the samples' own time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import FloatArray, IntArray
from eccrine.core.rejection import Rejection
from eccrine.models.feature_config import MIN_WINDOW_S, FeatureConfig
from eccrine.models.jit import kernel
from eccrine.stream.preprocessing.clock import TimedSamples
from eccrine.stream.preprocessing.faults import (
    FAULT_REJECTIONS,
    MAX_LOSS_FRACTION,
    WARMING_UP,
    Fault,
)
from eccrine.stream.preprocessing.filters import FilterDesign
from eccrine.stream.preprocessing.resampler import Resampler
from eccrine.stream.preprocessing.ring_buffer import RingBuffer

_EPSILON_S = 1e-6
_GOOD_FROM, _END = 1, 4  # indices into the state of `_find_window_ends`
_MISSING_SAMPLE_FAULTS = (Fault.GAP, Fault.CLOCK, Fault.RATE, Fault.NOT_FINITE)
# Any other fault, such as saturation or loss of contact, distorts the signal before it is detected.
_FAULT_LEAD_S = 2.0
_MAX_NAN_FRACTION = 0.5  # the gaps, and the filter's transients after them
_TOO_MANY_MISSING = Rejection(
    "bad_signal",
    FAULT_REJECTIONS[Fault.GAP].code,
    f"over {MAX_LOSS_FRACTION:.0%} of the window's samples are missing",
)


class SignalSegment(NamedTuple):
    """Consecutive points with no fault, from `MIN_WINDOW_S` to one window long."""

    end_s: float
    duration_s: float
    samples: FloatArray  # (channel_count, sample_count); NaN in a gap
    losses: FloatArray | None = None  # (sample_count,), as in `GridPoints`; None without a gap


class Window(NamedTuple):
    """The span that ends at `elapsed_s`. `samples` and `losses` are as in `SignalSegment`."""

    t: float
    elapsed_s: float
    samples: FloatArray | Rejection
    last_sample_index: int  # the index, in its chunk, of the sample that completed it
    partial: SignalSegment | None = None  # the newest usable points, if the window is rejected
    ended_segments: tuple[SignalSegment, ...] = ()  # by a fault, since the previous hop
    losses: FloatArray | None = None


class Windower:
    """Yields one window every hop of one connection, whatever the chunk size.

    A window is usable if it has no fault, and at most `MAX_LOSS_FRACTION` of it is missing.
    """

    def __init__(
        self,
        feature_config: FeatureConfig,
        rate_hz: float,
        grid_hz: float,
        design: FilterDesign,
        start_s: float,
        channel_count: int = 1,
    ) -> None:
        self._grid_hz = grid_hz
        self._ended_segments: tuple[SignalSegment, ...] = ()
        self._sample_count = round(feature_config.window_s * grid_hz)
        self._hop_samples = round(feature_config.hop_s * grid_hz)
        self._ring = RingBuffer(self._sample_count, channel_count + 1)
        self._resampler = Resampler(rate_hz, grid_hz, design, channel_count, start_s)
        self.delay_s = self._resampler.delay_s  # by which resampling delays the signal
        first = self._resampler.first_index
        self._state = np.array([max(first, 0), first, 0, 0, first])

    def push(self, timed: TimedSamples, values: FloatArray) -> Iterator[Window]:
        """Add `values`, the channels of `timed` in use, as (sample_count, channel_count)."""
        points = self._resampler.push(timed, values)
        stored_count = 0
        cuts = _find_window_ends(
            points.indices, points.faults, self._sample_count, self._hop_samples, self._state
        )
        for stop, end, good_count, fault, is_hop in cuts.tolist():
            self._ring.extend(points.values[stored_count:stop])
            stored_count = stop
            if not is_hop:
                trim_s = 0.0 if fault in _MISSING_SAMPLE_FAULTS else _FAULT_LEAD_S
                self._ended_segments += self._read_final_segment(end, good_count, trim_s)
                continue
            sample_index = points.last_sample_indices.item(stop - 1)
            t, end_s = timed.timestamps_s.item(sample_index), end / self._grid_hz
            ended, self._ended_segments = self._ended_segments, ()
            rows = self._read_good_points(good_count)
            segment = self._select_segment(rows, end)
            if segment and segment.samples.shape[1] == self._sample_count:
                yield Window(t, end_s, segment.samples, sample_index, None, ended, segment.losses)
            else:
                yield Window(
                    t, end_s, self._reject_window(rows, fault), sample_index, segment, ended
                )
        if stored_count < len(points.values):
            self._ring.extend(points.values[stored_count:])

    def get_unreported_segments(self) -> tuple[SignalSegment, ...]:
        """Return the segments that ended after the last hop, and the one at the newest point."""
        end, good_from = self._state.item(_END), self._state.item(_GOOD_FROM)
        return self._ended_segments + self._read_final_segment(end, end - good_from)

    def _read_good_points(self, good_count: int) -> FloatArray:
        """Return the points since the last fault: a row for each channel, then the losses."""
        return self._ring.read()[:, max(self._sample_count - good_count, 0) :]

    def _read_final_segment(
        self, end: int, good_count: int, trim_s: float = 0.0
    ) -> tuple[SignalSegment, ...]:
        """Return the segment before index `end`, if any, less `trim_s` and any trailing gap."""
        rows = self._read_good_points(good_count)
        stop = rows.shape[1] - round(trim_s * self._grid_hz)
        while stop > 0 and math.isnan(rows.item(0, stop - 1)):
            stop -= 1
        segment = self._select_segment(rows[:, : max(stop, 0)], end - rows.shape[1] + stop)
        return (segment,) if segment else ()

    def _select_segment(self, rows: FloatArray, end: int) -> SignalSegment | None:
        """Return the longest usable suffix of `rows`, whose points end at index `end`."""
        rows = np.ascontiguousarray(rows)
        count, has_gap = _measure_usable_suffix(rows, MAX_LOSS_FRACTION)
        if count < min(MIN_WINDOW_S * self._grid_hz, self._sample_count):
            return None
        losses = rows[-1, -count:] if has_gap else None
        return SignalSegment(end / self._grid_hz, count / self._grid_hz, rows[:-1, -count:], losses)

    def _reject_window(self, rows: FloatArray, fault: Fault) -> Rejection:
        """Name the cause, with the time until the window is usable if no more is lost."""
        missing_count = self._sample_count - rows.shape[1]
        excess = rows[-1].sum() - MAX_LOSS_FRACTION * self._sample_count
        if missing_count and excess <= 0:
            rejection = FAULT_REJECTIONS.get(fault, WARMING_UP)
        else:
            rejection = _TOO_MANY_MISSING
            missing_count += int(rows[-1].cumsum().searchsorted(excess)) + 1
        return rejection.add_countdown(missing_count / self._grid_hz)


def iter_hop_ends(
    timed: TimedSamples,
    rate_hz: float,
    feature_config: FeatureConfig,
    after_s: float,
    max_gap_s: float = 0.0,
) -> Iterator[tuple[int, float]]:
    """Yield the index of the sample that completes each hop after `after_s`, and the hop's end.

    This is for a signal with no grid. Hops within a gap are skipped, unless the sample after it is
    at most `max_gap_s` late.
    """
    window_s, hop_s = feature_config.window_s, feature_config.hop_s
    times_s, period_s = timed.times_s, 1 / rate_hz + _EPSILON_S
    while True:
        after_s = window_s + hop_s * (math.floor((after_s - window_s) / hop_s + 1e-9) + 1)
        if times_s.item(-1) < after_s - period_s:
            return
        index = int(times_s.searchsorted(after_s - period_s))
        if (lateness_s := times_s.item(index) + min(period_s, hop_s) - after_s) > max_gap_s:
            after_s += math.floor(lateness_s / hop_s) * hop_s
        yield index, after_s


@kernel
def _find_window_ends(
    indices: IntArray, faults: IntArray, sample_count: int, hop_samples: int, state: IntArray
) -> IntArray:
    """A row for each hop, and for each fault that ends a run of good points.

    Its columns are the count of these points that precede the cut, the grid index of the cut, the
    length of the run of good points up to it, the latest fault, and whether it is a hop.
    """
    hop_end, good_from, fault, has_started, end = state[0], state[1], state[2], state[3], state[4]
    cuts, count = np.empty((2 * len(indices), 5), np.int64), 0
    for k in range(len(indices)):
        if faults[k] and end > good_from:
            cuts[count, 0], cuts[count, 1], cuts[count, 2] = k, end, end - good_from
            cuts[count, 3], cuts[count, 4] = faults[k], 0
            count += 1
        end = indices[k] + 1
        if faults[k]:
            fault, good_from = faults[k], end
        elif not has_started:
            # Sensors often start with a few zeros, which is a warm-up and not a fault.
            fault, has_started = 0, 1
        # After a jump in time the hop's own point may never come.
        if end - (end - sample_count) % hop_samples > hop_end:
            hop_end = end - (end - sample_count) % hop_samples
            cuts[count, 0], cuts[count, 1], cuts[count, 2] = k + 1, hop_end, end - good_from
            cuts[count, 3], cuts[count, 4] = fault, 1
            count += 1
    state[0], state[1], state[2], state[3], state[4] = hop_end, good_from, fault, has_started, end
    return cuts[:count]


@kernel
def _measure_usable_suffix(rows: FloatArray, max_loss_fraction: float) -> tuple[int, bool]:
    """Return the length of the longest suffix with few enough gaps, and whether it has any."""
    point_count, loss, nan_count = rows.shape[1], 0.0, 0
    usable_count, has_gap = 0, False
    for count in range(1, point_count + 1):
        loss += rows[-1, point_count - count]
        nan_count += np.isnan(rows[0, point_count - count])
        if loss <= max_loss_fraction * count + 1e-9 and nan_count <= _MAX_NAN_FRACTION * count:
            usable_count, has_gap = count, loss > 0 or nan_count > 0
    return usable_count, has_gap
