"""The traces in which beats are detected, at 100 to 200 Hz for any ECG rate.

Every filter is FIR and symmetric. So it shifts no beat, and an artefact or a missing sample affects
only its neighbourhood.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.models.jit import kernel

_MIN_RATE_HZ = 100
_MAX_ECG_MV = 1e9  # anything beyond is no measurement, and its square may overflow
_CUTOFF_HZ = 28.0
_MAINS_HZ = (50.0, 60.0)
# Half of each filter's length.
_LOW_PASS_S = 0.06
_BASELINE_S = 0.09
_ENVELOPE_S = 0.05
_QRS_HZ = 12.0  # where slope and height count equally towards the energy


class Traces(NamedTuple):
    """Aligned with each other. The filtered ones are NaN at both ends and around a gap."""

    times_s: FloatArray
    raw: FloatArray
    smooth: FloatArray  # without hum and most muscle noise
    wave: FloatArray  # also without the baseline and most of the P and T waves
    energy: FloatArray  # one peak for each QRS complex, in mV²


class EcgFilterBank:
    """Returns the traces of each new chunk, preceded by those of the last `keep_s`."""

    def __init__(self, rate_hz: float, keep_s: float) -> None:
        self.step = max(int(rate_hz // _MIN_RATE_HZ), 1)
        self.rate_hz = rate_hz / self.step
        self._taps = _design_filters(self.rate_hz)
        self.half_width = sum(len(taps) // 2 for taps in self._taps) + 1
        self._history_count = round(keep_s * self.rate_hz) + 2 * self.half_width
        self._remainder = np.empty((2, 0))
        self._history = np.full((2, self._history_count), np.nan)
        self.first_index = 0  # the number of the traces' first point, counted along the stream

    def push(self, times_s: FloatArray, ecg_mv: FloatArray) -> Traces:
        """Filter samples in mV. Both arrays have shape (sample_count,)."""
        self.first_index += self._history.shape[1] - self._history_count
        self._history, self._remainder = _decimate_samples(
            self._history, self._history_count, self._remainder, times_s, ecg_mv, self.step
        )
        raw = self._history[1]
        slope_gain = self.rate_hz / (4 * np.pi * _QRS_HZ)
        return Traces(self._history[0], raw, *_apply_filters(raw, *self._taps, slope_gain))

    def get_latest_samples(self, span_s: float) -> FloatArray:
        """The end of the decimated signal, or all of it if there is less."""
        count = min(
            round(span_s * self.rate_hz),
            self.first_index + self._history.shape[1] - self._history_count,
        )
        return self._history[1, self._history.shape[1] - count :]


@lru_cache(maxsize=64)
def _design_filters(rate_hz: float) -> tuple[FloatArray, FloatArray, FloatArray]:
    def build_hann_window(half_s: float) -> tuple[FloatArray, FloatArray]:
        half = round(half_s * rate_hz)
        lags_s = np.arange(-half, half + 1) / rate_hz
        window = 1 + np.cos(np.pi * lags_s / (half_s + 0.01))
        return lags_s, window / window.sum()

    lags_s, window = build_hann_window(_LOW_PASS_S)
    low_pass = window * np.sinc(2 * _CUTOFF_HZ * lags_s)
    # Project out each mains frequency, which also nulls it where it is aliased.
    hum = np.cos(2 * np.pi * np.outer(lags_s, _MAINS_HZ))
    low_pass -= hum @ np.linalg.lstsq(hum, low_pass, rcond=1e-6)[0]
    high_pass = -build_hann_window(_BASELINE_S)[1]
    high_pass[len(high_pass) // 2] += 1
    return low_pass / low_pass.sum(), high_pass, build_hann_window(_ENVELOPE_S)[1]


@kernel
def _decimate_samples(
    history: FloatArray,
    history_count: int,
    remainder: FloatArray,
    times_s: FloatArray,
    ecg_mv: FloatArray,
    step: int,
) -> tuple[FloatArray, FloatArray]:
    """Return rows of times and values: the history with the new points, and the remainder.

    A triangular average has double zeros at every frequency that would alias to zero.
    """
    remainder_count, total = remainder.shape[1], remainder.shape[1] + len(ecg_mv)
    values = np.empty(total)
    _copy_values(remainder[1], values)
    _copy_values(ecg_mv, values[remainder_count:])
    count = max((total - step + 1) // step, 0)
    points, new_remainder = (
        np.empty((2, history_count + count)),
        np.empty((2, total - count * step)),
    )
    for row in range(2):
        _copy_values(history[row, history.shape[1] - history_count :], points[row])
    timestamps_s, means, scale = points[0, history_count:], points[1, history_count:], 1 / step**2
    # Unsigned indices spare the test for negative ones.
    for k in range(count):
        means[k] = step * values[np.uint64((k + 1) * step - 1)]
    for j in range(1, step):
        early, late = values[step - 1 - j :], values[step - 1 + j :]
        for k in range(count):
            means[k] += (step - j) * (early[np.uint64(k * step)] + late[np.uint64(k * step)])
    for k in range(count):
        means[k] = means[k] * scale if abs(means[k] * scale) < _MAX_ECG_MV else np.nan
    for k in range(min(remainder_count // step, count)):
        timestamps_s[k] = remainder[0, (k + 1) * step - 1]
    for k in range(remainder_count // step, count):
        timestamps_s[np.uint64(k)] = times_s[np.uint64((k + 1) * step - 1 - remainder_count)]
    for i in range(count * step, total):
        new_remainder[0, i - count * step] = (
            remainder[0, i] if i < remainder_count else times_s[i - remainder_count]
        )
        new_remainder[1, i - count * step] = values[i]
    return points, new_remainder


@kernel
def _copy_values(source: FloatArray, target: FloatArray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@kernel
def _apply_filters(
    raw: FloatArray,
    low_pass: FloatArray,
    high_pass: FloatArray,
    average: FloatArray,
    slope_gain: float,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    smooth = _convolve_symmetric(raw, low_pass)
    wave = _convolve_symmetric(smooth, high_pass)
    power = np.empty(len(raw))
    power[0] = power[-1] = np.nan
    for i in range(len(raw) - 2):
        power[i + 1] = wave[i + 1] ** 2 + (slope_gain * (wave[i + 2] - wave[i])) ** 2
    return smooth, wave, _convolve_symmetric(power, average)


@kernel
def _convolve_symmetric(values: FloatArray, taps: FloatArray) -> FloatArray:
    """Three taps at a time, so that the loop vectorises and yet each sum keeps its order."""
    half, out = len(taps) // 2, np.empty(len(values))
    for k in range(half):
        out[k] = out[-1 - k] = np.nan
    inner, middle, tap = out[half : len(out) - half], values[half:], taps[half]
    for i in range(len(inner)):
        inner[i] = tap * middle[i]
    for first in range(0, half, 3):
        early, late = values[first:], values[2 * half - first - 2 :]
        a = taps[first]
        b = taps[first + 1] if first + 1 < half else 0.0
        c = taps[first + 2] if first + 2 < half else 0.0
        for i in range(len(inner)):
            total = inner[i] + a * (early[i] + late[i + 2])
            total += b * (early[i + 1] + late[i + 1])
            inner[i] = total + c * (early[i + 2] + late[i])
    return out
