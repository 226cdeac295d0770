"""Join single-channel series, such as an accelerometer's one-axis outlets, into one signal."""

import numpy as np

from eccrine.core.arrays import FloatArray

_MIN_TOLERANCE_S = 0.015  # outlets that timestamp on arrival differ by some milliseconds
_MAX_PENDING_SAMPLES = 20_000  # of one channel, while another is silent


class ChannelJoiner:
    """Pairs samples in order, and drops those whose timestamp has no match in another channel."""

    def __init__(self, channel_count: int, rate_hz: float) -> None:
        self._tolerance_s = max(0.5 / rate_hz if rate_hz else 0.0, _MIN_TOLERANCE_S)
        self._pending = [np.empty((0, 2))] * channel_count  # columns: timestamp, value

    def add_samples(self, channel_index: int, timestamps_s: FloatArray, values: FloatArray) -> None:
        """Buffer one channel's samples, both arrays of shape (sample_count,)."""
        rows = np.column_stack((timestamps_s, values))[np.isfinite(timestamps_s)]
        pending = self._pending[channel_index][-_MAX_PENDING_SAMPLES:]
        self._pending[channel_index] = np.concatenate((pending, rows))

    def pop_rows(self) -> tuple[FloatArray, FloatArray]:
        """Return the first channel's timestamps, and values of shape (row_count, channel_count)."""
        blocks = [np.empty((0, len(self._pending), 2))]
        while row_count := min(1024, *map(len, self._pending)):
            block = np.stack([rows[:row_count] for rows in self._pending], axis=1)
            timestamps_s = block[..., 0]
            is_early = timestamps_s < timestamps_s.max(axis=1, keepdims=True) - self._tolerance_s
            mismatches = np.flatnonzero(is_early.any(axis=1))
            match_count = mismatches[0] if len(mismatches) else row_count
            blocks.append(block[:match_count].copy())
            self._pending = [
                rows[match_count + (match_count < row_count and is_early[match_count, index]) :]
                for index, rows in enumerate(self._pending)
            ]
        joined = np.concatenate(blocks)
        return joined[:, 0, 0].copy(), joined[..., 1].copy()
