"""Spectral features of each candidate heart rate, once a second."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from eccrine.core.arrays import FloatArray
from eccrine.models.jit import kernel
from eccrine.models.pulse.filters import HISTORY_S, SPECTRUM_RATE_HZ

Singles = NDArray[np.float32]

BIN_BPM = 3.75
FIRST_BIN, CANDIDATE_COUNT = 8, 56  # 30 to 236 bpm
LOCAL_FEATURE_COUNT, GLOBAL_FEATURE_COUNT = 17, 7
LACKS_ACCELERATION = 0  # the index of this global feature

_BIN_COUNT = 128
_WINDOW = HISTORY_S * SPECTRUM_RATE_HZ
_FLANK_BINS = 4  # the half-width of the Hann window's main lobe
_STEP_SIZE = 0.25  # of the normalised least-mean-squares (NLMS) update
# Spectral power of differenced acceleration, in g². Below the first is sensor noise and the
# heartbeat's own recoil, which must not be cancelled. Below the second the spectrum is skipped.
_MOTION_FLOOR = 0.02
_STILL_POWER = 0.002
_BASELINE_RISE_S, _BASELINE_FALL_S = 300.0, 30.0  # time constants of the usual amplitude
_PPG, _RESIDUAL, _MOTION = range(3)


class SpectrumAnalyzer:
    """Computes features from the `channels` of `SlopeFilter`, and holds the canceller's state."""

    def __init__(self) -> None:
        # The real and imaginary gain from each axis to the PPG, then the mean motion power.
        self._canceller = np.zeros((7, _BIN_COUNT), np.float32)
        self._baseline = np.zeros(2)  # the usual log amplitude, and its age in seconds

    def compute_features(self, channels: FloatArray) -> tuple[Singles, Singles]:
        """Return shapes (seconds, local features, candidates) and (seconds, global features)."""
        return _compute_features(channels, _build_fourier_basis(), self._canceller, self._baseline)


@cache
def _build_fourier_basis() -> Singles:
    """Return Hann-weighted cosines and sines for half of the window, from its centre outwards."""
    lags = np.arange(_WINDOW // 2) + 0.5
    angles = 2 * np.pi * np.outer(lags / SPECTRUM_RATE_HZ, np.arange(_BIN_COUNT) * BIN_BPM / 60)
    taper = np.cos(np.pi * lags / _WINDOW)[:, None] ** 2
    return np.array([taper * np.cos(angles), taper * np.sin(angles)], np.float32)


@kernel
def _compute_features(
    channels: FloatArray, basis: Singles, canceller: Singles, baseline: FloatArray
) -> tuple[Singles, Singles]:
    second_count = channels.shape[1] // SPECTRUM_RATE_HZ - HISTORY_S
    local = np.empty((second_count, LOCAL_FEATURE_COUNT, CANDIDATE_COUNT), np.float32)
    overall = np.empty((second_count, GLOBAL_FEATURE_COUNT), np.float32)
    spectra, folded = np.empty((8, _BIN_COUNT), np.float32), np.empty((8, _WINDOW // 2), np.float32)
    # Bins above the Nyquist frequency stay zero.
    levels = np.zeros((3, 3 * (FIRST_BIN + CANDIDATE_COUNT)), np.float32)
    for second in range(second_count):
        start = (second + 1) * SPECTRUM_RATE_HZ
        motion_power, missing_count = 0.0, 0
        for channel in range(4):
            power, count = _fold_window(channels[channel, start:], folded, 2 * channel)
            if channel:
                motion_power, missing_count = motion_power + 0.375 * power, missing_count + count
        has_motion = motion_power > _STILL_POWER
        for row in range(8 if has_motion else 2):
            _project_window(folded[row], basis[row % 2], spectra[row])
        _cancel_motion(spectra, canceller, levels, has_motion)
        ppg_power = _compress_powers(levels[_PPG], 1e-6)
        residual_power = _compress_powers(levels[_RESIDUAL], 1e-6)
        _compress_powers(levels[_MOTION], _MOTION_FLOOR)
        _gather_harmonics(levels, local[second])
        low_rms, high_rms, ppg_peak, residual_peak = np.inf, 1e-100, 0.0, 0.0
        for i in range(start + 7, start + _WINDOW, 8):
            low_rms, high_rms = min(low_rms, channels[4, i]), max(high_rms, channels[4, i])
        for k in range(CANDIDATE_COUNT):
            ppg_peak = max(ppg_peak, levels[_PPG, FIRST_BIN + k])
            residual_peak = max(residual_peak, levels[_RESIDUAL, FIRST_BIN + k])
        # Without acceleration, a PPG far above its usual amplitude is the only sign of motion.
        excess, lacks_acceleration = (
            _track_amplitude(low_rms, baseline),
            missing_count > 1.5 * _WINDOW,
        )
        motion_level = min(np.log1p(motion_power / _MOTION_FLOOR) / 3, 2.5)
        overall[second, LACKS_ACCELERATION] = lacks_acceleration
        overall[second, 1] = excess if lacks_acceleration else motion_level
        overall[second, 2] = min(np.sqrt(residual_power / ppg_power), 1.5) - 1
        overall[second, 3] = np.sqrt(min(low_rms / high_rms, 1.0))
        overall[second, 4], overall[second, 5] = ppg_peak - 1, residual_peak - 1
        overall[second, 6] = min(np.sqrt(ppg_power / (0.375 * _WINDOW)), 1.5) - 1
    return local, overall


@kernel
def _track_amplitude(rms: float, baseline: FloatArray) -> float:
    """Return by how much log `rms` exceeds its running baseline, from 0 to 2.5."""
    if not 0 < rms < np.inf:
        return 0.0
    excess, baseline[1] = np.log(rms) - baseline[0], baseline[1] + 1
    baseline[0] += excess / min(baseline[1], _BASELINE_RISE_S if excess > 0 else _BASELINE_FALL_S)
    return float(min(max(np.log(rms) - baseline[0], 0.0), 2.5))


@kernel
def _fold_window(values: FloatArray, folded: Singles, row: int) -> tuple[float, int]:
    """Write the window's even and odd parts. Returns its sum of squares and its NaN count."""
    power, missing_count = 0.0, 0
    for i in range(_WINDOW // 2):
        late, early = values[_WINDOW // 2 + i], values[_WINDOW // 2 - 1 - i]
        missing_count += int(np.isnan(late)) + int(np.isnan(early))
        late, early = late if abs(late) < 1e3 else 0.0, early if abs(early) < 1e3 else 0.0
        folded[row, i], folded[row + 1, i] = late + early, late - early
        power += late * late + early * early
    return power, missing_count


@kernel
def _project_window(values: Singles, basis: Singles, spectrum: Singles) -> None:
    """Four rows at a time, so that the loop vectorises and each sum keeps its order."""
    for k in range(len(spectrum)):
        spectrum[k] = 0
    for i in range(0, len(values), 4):
        a, b, c, d = values[i], values[i + 1], values[i + 2], values[i + 3]
        row_a, row_b, row_c, row_d = basis[i], basis[i + 1], basis[i + 2], basis[i + 3]
        for k in range(len(spectrum)):
            spectrum[k] += a * row_a[k] + b * row_b[k] + c * row_c[k] + d * row_d[k]


@kernel
def _cancel_motion(spectra: Singles, canceller: Singles, powers: Singles, has_motion: bool) -> None:
    """Write the power of the PPG, of what acceleration does not predict of it, and of motion.

    Each bin has its own NLMS filter. A pulse near the cadence survives, because its phase drifts
    against the acceleration's.
    """
    for k in range(_BIN_COUNT):
        powers[_PPG, k] = powers[_RESIDUAL, k] = spectra[0, k] ** 2 + spectra[1, k] ** 2
        powers[_MOTION, k] = 0
    if not has_motion:
        for row in range(7):
            for k in range(_BIN_COUNT):
                canceller[row, k] = 0
        return
    for k in range(_BIN_COUNT):
        real, imaginary, power = spectra[0, k], spectra[1, k], np.float32(0)
        for row in range(0, 6, 2):
            x, y = spectra[2 + row, k], spectra[3 + row, k]
            real -= canceller[row, k] * x - canceller[row + 1, k] * y
            imaginary -= canceller[row, k] * y + canceller[row + 1, k] * x
            power += x * x + y * y
        canceller[6, k] += np.float32(0.25) * (power - canceller[6, k])
        step = np.float32(_STEP_SIZE) / (max(power, canceller[6, k]) + np.float32(_MOTION_FLOOR))
        for row in range(0, 6, 2):
            x, y, leak = spectra[2 + row, k], spectra[3 + row, k], np.float32(0.98)
            canceller[row, k] = leak * canceller[row, k] + step * (real * x + imaginary * y)
            canceller[row + 1, k] = leak * canceller[row + 1, k] + step * (imaginary * x - real * y)
        # A stale gain must not add power.
        powers[_RESIDUAL, k] = min(real * real + imaginary * imaginary, 2 * powers[_PPG, k])
        powers[_MOTION, k] = power


@kernel
def _compress_powers(powers: Singles, floor: float) -> float:
    """Replace each power with the fourth root of its ratio to the mean. Returns mean + `floor`."""
    total = 0.0
    for k in range(_BIN_COUNT):
        total += powers[k]
    scale = np.float32(1 / (total / _BIN_COUNT + floor))
    for k in range(_BIN_COUNT):
        powers[k] = np.sqrt(np.sqrt(powers[k] * scale))
    return total / _BIN_COUNT + floor


@kernel
def _gather_harmonics(levels: Singles, features: Singles) -> None:
    """For each spectrum: its level at 1, 2, 1/2 and 3/2 times the candidate, and beside it."""
    for row in range(3):
        level, first = levels[row], 5 * row
        for i in range(CANDIDATE_COUNT):
            k = FIRST_BIN + i
            features[first, i] = level[k]
            features[first + 1, i] = level[2 * k]
            features[first + 2, i] = (level[k // 2] + level[(k + 1) // 2]) / 2
            features[first + 3, i] = (level[3 * k // 2] + level[(3 * k + 1) // 2]) / 2
            features[first + 4, i] = (level[k - _FLANK_BINS] + level[k + _FLANK_BINS]) / 2
    for i in range(CANDIDATE_COUNT):
        features[15, i] = levels[_RESIDUAL, 3 * (FIRST_BIN + i)]
        features[16, i] = 2 * i / CANDIDATE_COUNT
