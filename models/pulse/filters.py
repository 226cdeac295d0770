"""Band-limited slopes of PPG and acceleration, from cells of a uniform grid."""

import math

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.models.jit import kernel

BEAT_RATE_HZ = 32  # of the slope that beats are timed on
SPECTRUM_RATE_HZ = 16
HISTORY_S = 8  # every trace starts with this much of the previous one
FILTER_DELAY_S = 0.05  # of the difference and the low-pass filter

_HIGH_PASS_HZ, _LOW_PASS_HZ = 0.5, 6.0
_RMS_POINT_COUNT = 20
_ROUNDING_ERROR = 1e-12  # a relative change below this is a constant input


def _design_biquad(cutoff_hz: float, sign: int) -> tuple[float, float, float, float]:
    """Return Butterworth (b0, b1, a1, a2), with b2 = b0: low-pass if `sign` is 1, high if -1."""
    angle = 2 * math.pi * cutoff_hz / BEAT_RATE_HZ
    cosine, alpha = math.cos(angle), math.sin(angle) / math.sqrt(2)
    gain = (1 - sign * cosine) / (1 + alpha)
    return gain / 2, sign * gain, -2 * cosine / (1 + alpha), (1 - alpha) / (1 + alpha)


_HIGH_PASS, _LOW_PASS = _design_biquad(_HIGH_PASS_HZ, -1), _design_biquad(_LOW_PASS_HZ, 1)


class SlopeFilter:
    """Holds the traces of the newest block, each after `HISTORY_S` of history. NaN marks a gap.

    `slope`: the PPG's band-passed difference at `BEAT_RATE_HZ`; 0 where the PPG is constant.
    `channels`: five rows at `SPECTRUM_RATE_HZ`: that slope over its running RMS, the differences
    of the three acceleration axes in g, and the slope's running RMS.
    """

    def __init__(self) -> None:
        self.slope = np.full(HISTORY_S * BEAT_RATE_HZ, np.nan)
        self.channels = np.full((5, HISTORY_S * SPECTRUM_RATE_HZ), np.nan)
        self._ppg_state = np.array([np.nan, 0.0, 0.0, 0.0, 0.0, 0.0])
        self._previous_g = np.full(3, np.nan)

    def push(self, ppg: FloatArray, acceleration_g: FloatArray) -> None:
        """Filter whole seconds: `ppg` of shape (32 n,) and `acceleration_g` of shape (3, 16 n)."""
        self.slope = _filter_ppg(ppg, self.slope, self._ppg_state)
        self.channels = _build_channels(self.slope, acceleration_g, self.channels, self._previous_g)


@kernel
def _filter_ppg(ppg: FloatArray, history: FloatArray, state: FloatArray) -> FloatArray:
    kept = HISTORY_S * BEAT_RATE_HZ
    slope = np.empty(kept + len(ppg))
    for i in range(kept):
        slope[i] = history[len(history) - kept + i]
    previous, high_1, high_2, low_1, low_2 = state[0], state[1], state[2], state[3], state[4]
    for i in range(len(ppg)):
        # Differencing first removes the offset, so a gap or a start causes no step response.
        change, previous = ppg[i] - previous, ppg[i]
        value = change if abs(change) > _ROUNDING_ERROR * abs(previous) else 0.0
        high = _HIGH_PASS[0] * value + high_1
        high_1 = _HIGH_PASS[1] * value + high_2 - _HIGH_PASS[2] * high
        high_2 = _HIGH_PASS[0] * value - _HIGH_PASS[3] * high
        low = _LOW_PASS[0] * high + low_1
        low_1 = _LOW_PASS[1] * high + low_2 - _LOW_PASS[2] * low
        low_2 = _LOW_PASS[0] * high - _LOW_PASS[3] * low
        # Normalisation would turn the filter's ringing after a constant input into a rhythm.
        state[5] = state[5] + 1 if value == 0 else 0.0
        if state[5] >= BEAT_RATE_HZ:
            low = high_1 = high_2 = low_1 = low_2 = 0.0
        slope[kept + i] = np.nan if np.isnan(change) else low
    state[0], state[1], state[2], state[3], state[4] = previous, high_1, high_2, low_1, low_2
    return slope


@kernel
def _build_channels(
    slope: FloatArray, acceleration_g: FloatArray, history: FloatArray, previous_g: FloatArray
) -> FloatArray:
    kept, count = HISTORY_S * SPECTRUM_RATE_HZ, acceleration_g.shape[1]
    channels = np.empty((5, kept + count))
    for row in range(5):
        for i in range(kept):
            channels[row, i] = history[row, history.shape[1] - kept + i]
    for axis in range(3):
        for i in range(count):
            channels[1 + axis, kept + i] = acceleration_g[axis, i] - previous_g[axis]
            previous_g[axis] = acceleration_g[axis, i]
    first = kept - _RMS_POINT_COUNT + 1
    decimated = np.empty(kept + count - first)
    squares, totals = np.zeros(len(decimated)), np.zeros(count)
    for i in range(len(decimated)):
        decimated[i] = (slope[2 * (first + i)] + slope[2 * (first + i) + 1]) / 2
        if not np.isnan(decimated[i]):
            squares[i] = decimated[i] ** 2
    for lag in range(_RMS_POINT_COUNT):
        lagged = squares[lag:]
        for i in range(count):
            totals[i] += lagged[i]
    for i in range(count):
        rms = np.sqrt(totals[i] / _RMS_POINT_COUNT)
        channels[0, kept + i] = decimated[_RMS_POINT_COUNT - 1 + i] / (rms + 1e-100)
        channels[4, kept + i] = rms
    return channels
