"""Causal resampling of timestamped samples to whole seconds of a uniform grid."""

import math
from collections.abc import Iterator

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.models.jit import kernel

DELAY_S = 0.1875  # the grid's lag, and therefore the longest interval that is interpolated
_MAX_MAGNITUDE = 1e15  # larger values and timestamps are invalid, and their powers may overflow
MAX_IDLE_S = 3600


class UniformGrid:
    """Buffers samples and returns cell averages of their linear interpolation.

    Second `s` has `rate_hz` cells that span `s - 1 - DELAY_S` to `s - DELAY_S`, and depends only
    on samples with timestamps up to `s`. A cell without data is NaN. Samples that are not finite,
    or whose timestamp does not increase, are dropped.
    """

    def __init__(self, rate_hz: int, channel_count: int) -> None:
        self._rate_hz = rate_hz
        self._samples = np.empty((0, 1 + channel_count))
        self._chunks: list[FloatArray] = []
        self._newest_s = -math.inf

    def push(self, times_s: FloatArray, values: FloatArray) -> None:
        """Append `values` of shape (n, channel_count) at `times_s` of shape (n,)."""
        expected_shape = (len(times_s), self._samples.shape[1] - 1)
        if np.shape(values) != expected_shape:
            raise ValueError(f"values must have shape {expected_shape}, got {np.shape(values)}")
        # One layout and type, so the kernel compiles once.
        times_s = np.require(times_s, np.float64, ("C", "W"))
        values = np.require(values, np.float64, ("C", "W"))
        samples = _select_valid_samples(times_s, values, self._newest_s)
        if len(samples):
            self._chunks.append(samples)
            self._newest_s = samples[-1, 0]

    def iterate_spans(self, next_second: int | None, end_s: float) -> Iterator[tuple[int, int]]:
        """Yield (first, stop) of the seconds to `read` up to `end_s`, skipping idle stretches."""
        while (first := self._find_start_second(next_second, end_s)) is not None and first <= end_s:
            next_second = min(math.floor(end_s) + 1, first + MAX_IDLE_S)
            yield first, next_second

    def _find_start_second(self, next_second: int | None, end_s: float) -> int | None:
        """Return the second to read next, or None if no sample has arrived by `end_s`.

        This is `next_second`, except at the start and after `MAX_IDLE_S` without samples, so
        that a jump of the clock costs no time.
        """
        if next_second is not None and end_s - next_second < MAX_IDLE_S:
            return next_second
        self._merge_chunks()
        times_s = self._samples[:, 0]
        index = 0 if next_second is None else times_s.searchsorted(next_second - 1, "right")
        if index == len(times_s) or times_s[index] > end_s:
            return None
        if next_second is not None and times_s[index] - next_second < MAX_IDLE_S:
            return next_second
        return math.ceil(times_s.item(index))

    def read(self, first_second: int, second_count: int) -> FloatArray:
        """Return shape (channel_count, second_count * rate_hz), and discard the older samples."""
        self._merge_chunks()
        cells, used_count = _average_cells(self._samples, first_second, second_count, self._rate_hz)
        self._samples = self._samples[used_count:]
        return cells

    def _merge_chunks(self) -> None:
        if self._chunks:
            self._samples, self._chunks = np.concatenate([self._samples, *self._chunks]), []


@kernel
def _select_valid_samples(times_s: FloatArray, values: FloatArray, newest_s: float) -> FloatArray:
    samples, count = np.empty((len(times_s), 1 + values.shape[1])), 0
    for i in range(len(times_s)):
        is_valid = times_s[i] > newest_s and abs(times_s[i]) < _MAX_MAGNITUDE
        samples[count, 0] = times_s[i]
        for channel in range(values.shape[1]):
            samples[count, 1 + channel] = values[i, channel]
            is_valid &= abs(values[i, channel]) < _MAX_MAGNITUDE
        if is_valid:
            newest_s, count = times_s[i], count + 1
    return samples[:count]


@kernel
def _average_cells(
    samples: FloatArray, first_second: int, second_count: int, rate_hz: int
) -> tuple[FloatArray, int]:
    """Return the cells, and the number of samples that later cells do not need."""
    cells = np.empty((samples.shape[1] - 1, second_count * rate_hz))
    first_cell, cell_s, i = (first_second - 1) * rate_hz, 1 / rate_hz, 0
    for channel in range(len(cells)):
        i, times_s, values = 0, samples[:, 0], samples[:, 1 + channel]
        for k in range(cells.shape[1]):
            start_s = (first_cell + k) * cell_s - DELAY_S
            stop_s, integral, covered_s = start_s + cell_s, 0.0, 0.0
            while i + 1 < len(times_s):
                # Unsigned indices spare the test for negative ones.
                left, right = np.uint64(i), np.uint64(i + 1)
                interval_s = times_s[right] - times_s[left]
                low_s = max(start_s - times_s[left], 0.0)
                high_s = min(stop_s - times_s[left], interval_s)
                if high_s > low_s and interval_s <= DELAY_S:
                    rise = (values[right] - values[left]) * (low_s + high_s) / (2 * interval_s)
                    integral += (values[left] + rise) * (high_s - low_s)
                    covered_s += high_s - low_s
                if times_s[right] > stop_s:
                    break
                i += 1
            cells[channel, k] = integral / covered_s if covered_s > 0 else np.nan
    return cells, i
