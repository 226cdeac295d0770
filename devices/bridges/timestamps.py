"""Evenly spaced LSL timestamps for samples that arrive late and in bursts."""

from collections import deque

import numpy as np

from eccrine.core.arrays import FloatArray

_SETTLING_TIME_S = 2.0
_MIN_BACKWARD_STEP_S = 0.75


class TimestampSmoother:
    """Tracks the smallest lag of the last `memory_s`, which includes the least transport delay.

    The offset slews towards it at a relative rate of at most `max_drift`, and jumps only if the
    error exceeds `step_s`.
    """

    def __init__(self, *, memory_s: float, max_drift: float, step_s: float) -> None:
        self._memory_s, self._max_drift, self._step_s = memory_s, max_drift, step_s
        self._lags_s: deque[tuple[float, float]] = deque()  # (arrival, lag)
        self._offset_s = np.nan

    def compute_timestamps(
        self, device_s: FloatArray, period_s: float, arrived_s: float
    ) -> FloatArray:
        """Convert a burst's times, of shape (sample_count,), from the device's clock to LSL's."""
        self._lags_s.append((arrived_s, arrived_s - float(device_s[-1])))
        while self._lags_s[0][0] < arrived_s - self._memory_s:
            self._lags_s.popleft()
        target_s = min(lag_s for _, lag_s in self._lags_s)
        if (
            not -max(self._step_s, _MIN_BACKWARD_STEP_S)
            <= target_s - self._offset_s
            <= self._step_s
        ):
            self._offset_s = target_s
        spans_s = period_s * np.arange(1, len(device_s) + 1)
        drift = (target_s - self._offset_s) / max(_SETTLING_TIME_S, spans_s[-1])
        offsets_s = self._offset_s + spans_s * min(max(drift, -self._max_drift), self._max_drift)
        self._offset_s = float(offsets_s[-1])
        return device_s + offsets_s

    def reset(self) -> None:
        """Discard the offset, after the device's clock was set."""
        self._lags_s.clear()
        self._offset_s = np.nan
