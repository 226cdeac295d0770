"""Interpolate the shortest gaps of a sampled signal, such as single lost samples."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from eccrine.stream.preprocessing.clock import TOLERANCE_S, TimedSamples
from eccrine.stream.preprocessing.faults import Fault

_MIN_BRIDGED_COUNT = 3


class GapBridge:
    """Replaces a short gap, whether NaN or absent timestamps, by linearly interpolated samples.

    A gap is short if it lasts at most `max_gap_s` or three samples, and at most `TOLERANCE_S`.
    Trailing NaNs are buffered until it is known whether their gap is short.
    """

    def __init__(self, rate_hz: float, max_gap_s: float) -> None:
        self._rate_hz = rate_hz
        count = max(int(max_gap_s * rate_hz), _MIN_BRIDGED_COUNT)
        self._max_count = min(count, int(TOLERANCE_S * rate_hz))
        self._previous: TimedSamples | None = None  # ends with `_pending_count` buffered NaNs
        self._pending_count = 0

    def push(self, samples: TimedSamples) -> TimedSamples | None:
        """Return the samples that are now settled, with `is_interpolated` set if any is new."""
        if not self._max_count:  # an event series, or a signal under 1.3 Hz
            return samples
        previous, self._previous = self._previous, samples
        faults = samples.faults
        has_gap = np.count_nonzero(faults) and ((faults > Fault.NONE) & (faults <= Fault.GAP)).any()
        if not (has_gap or self._pending_count) and np.isfinite(samples.values).all():
            return samples
        if previous:
            start = -1 - self._pending_count
            pairs: Iterable[tuple[Any, Any]] = zip(previous[:-1], samples[:-1], strict=True)
            joined: list[Any] = [np.concatenate([old[start:], new]) for old, new in pairs]
            self._previous = samples = TimedSamples(*joined)
        return self._interpolate_gaps(samples, skip_count=1 if previous else 0)

    def _interpolate_gaps(self, samples: TimedSamples, skip_count: int) -> TimedSamples | None:
        times_s, faults = samples.times_s, samples.faults
        indices = np.arange(len(times_s))
        is_finite = np.asarray(np.isfinite(samples.values).reshape(len(times_s), -1).all(axis=1))
        is_invalid = (faults > Fault.GAP) & (faults != Fault.NOT_FINITE)
        # For each sample: the latest earlier one that is not missing, and the distance from it.
        anchors = np.maximum.accumulate(np.where(is_finite | is_invalid, indices, 0))
        anchors = np.concatenate([anchors[:1], anchors[:-1]])
        distances = np.rint((times_s - times_s[anchors]) * self._rate_hz)
        is_bridgeable = is_finite[anchors] & ~is_invalid[anchors] & ~is_invalid
        is_bridgeable &= distances - is_finite <= self._max_count
        follows_gap = (indices - anchors > 1) | (faults != Fault.NONE)
        is_gap_end = is_bridgeable & is_finite & follows_gap & (indices > 0)

        is_pending = is_bridgeable[-1] and not is_finite[-1]
        self._pending_count = int(indices[-1] - anchors[-1]) if is_pending else 0
        has_short_gap = np.zeros(len(times_s), np.bool_)
        has_short_gap[anchors[is_gap_end]] = True
        has_short_gap[anchors[-1]] |= is_pending
        # The sample that ends a gap is repeated, in place of the NaNs before it.
        repeats = np.where(is_gap_end, distances.clip(1), is_finite | ~has_short_gap[anchors])
        repeats = repeats.astype(np.int64)
        repeats[:skip_count] = 0
        right = np.repeat(indices, repeats)
        if not len(right):
            return None
        weights = (np.cumsum(repeats)[right] - 1 - np.arange(len(right))) / repeats[right]
        new = np.flatnonzero(weights)
        sources = (times_s, samples.timestamps_s, samples.values)
        columns = [source[right] for source in sources]
        for column, source in zip(columns, sources, strict=True):
            column[new] += (weights[new] * (source[anchors[right[new]]] - column[new]).T).T
        faults = np.where(is_gap_end, Fault.NONE, faults)[right]
        return TimedSamples(
            columns[0], columns[1], columns[2], faults, samples.rates_hz[right], weights > 0
        )
