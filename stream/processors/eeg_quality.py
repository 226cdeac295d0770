"""Find the EEG electrodes whose signal does not come from a scalp, and the cause for each."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cache

import numpy as np

from eccrine.core.arrays import FloatArray, IntArray
from eccrine.core.rejection import Rejection
from eccrine.models.feature_config import EEG_RATE_HZ
from eccrine.models.jit import kernel, reducing_kernel

# In µV from 4 to 45 Hz, where waking EEG has an RMS of about 5 to 30 and a blink peaks near 100.
_MIN_RMS_UV, _MAX_RMS_UV, _MAX_PEAK_UV = 0.2, 100.0, 500.0
_BLOCK_SIZE = round(EEG_RATE_HZ / 2)

# An electrode on the scalp can carry much hum, but has EEG beneath it.
_MIN_HUM_UV, _MIN_HUM_RATIO = 200.0, 200.0  # RMS; over that of the quietest block
_MAINS_CENTRE_HZ, _MAINS_BANDWIDTH_HZ, _HUM_TIME_CONSTANT_S = 55.0, 24.0, 1.0
_MAX_HUM_POWER = 1e8  # µV²; limits the recovery time after a spike

# A shorter window estimates the spectrum and the correlations too poorly.
_MIN_STRUCTURE_S = 8.0
_BANDS_HZ = ((7, 14), (15, 22), (23, 30), (31, 38))
_LAG_COUNT = 24
_MAX_WHITE_SPREAD, _MIN_COLOURED_SPREAD = 1.6, 3.0  # of `_compute_spectral_spread`
_MAX_WHITE_AUTOCORRELATION = 0.6  # at lag 1; white noise has 0.3 after the band-pass
# Muscle activity can flatten the spectrum too, but that electrode still shares its reference.
_MIN_SHARED_CORRELATION = 0.1
_MIN_BRIDGED_CORRELATION = 0.9
_IDENTICAL_UV, _MAX_BRIDGED_UV = 0.2, 1.0  # the RMS of the difference between two electrodes


class ElectrodeFault(IntEnum):
    NONE = 0
    FLAT = 1
    MAINS_HUM = 2
    TOO_HIGH = 3
    ARTEFACT = 4
    NOISE = 5
    BRIDGED = 6


# The reason code of each fault, and the end of a sentence about the signal.
ELECTRODE_CAUSES = {
    ElectrodeFault.FLAT: ("flat", "is flat, railed or not in µV"),
    ElectrodeFault.MAINS_HUM: ("no_contact", "is only mains hum, so it has no contact"),
    ElectrodeFault.TOO_HIGH: ("no_contact", "has no contact, or is not in µV"),
    ElectrodeFault.ARTEFACT: ("artefact", "has an artefact"),
    ElectrodeFault.NOISE: ("noise", "is white noise, not EEG"),
    ElectrodeFault.BRIDGED: ("bridged", "is bridged to another electrode"),
}


def create_electrode_rejection(faults: IntArray, electrodes: Sequence[str]) -> Rejection | None:
    """Name every bad electrode with its cause. `faults` comes from `classify_electrodes`."""
    if not np.count_nonzero(faults):
        return None
    causes = [
        (code, f"the signal at {', '.join(electrodes[k] for k in indices)} {text}")
        for fault, (code, text) in ELECTRODE_CAUSES.items()
        if (indices := np.flatnonzero(faults == fault).tolist())
    ]
    return Rejection("bad_signal", causes[0][0], "; ".join(reason for _, reason in causes))


class MainsHumMeter:
    """Measures the amplitude near 50 and 60 Hz in raw EEG, before the band-pass removes it."""

    def __init__(self, rate_hz: float, channel_count: int) -> None:
        # A second-order band-pass. Below 120 Hz it follows the aliased hum.
        centre = 2 * np.pi * min(_MAINS_CENTRE_HZ / rate_hz, 0.47)
        width = np.tan(np.pi * _MAINS_BANDWIDTH_HZ / rate_hz)
        self._coefficients = np.array([width, -2 * np.cos(centre), 1 - width]) / (1 + width)
        self._weight = 1 / (_HUM_TIME_CONSTANT_S * rate_hz)
        self._state = np.full((5, channel_count), np.nan)

    def measure_power(self, values: FloatArray) -> FloatArray:
        """The recent power of the hum at each sample, in µV²; (samples, channels), as `values`."""
        return _filter_hum(values, self._coefficients, self._weight, self._state)


def classify_electrodes(window: FloatArray, hum_power: FloatArray) -> IntArray:
    """An `ElectrodeFault` for each electrode.

    `window` is (electrodes, samples) in µV, band-passed and at `EEG_RATE_HZ`. `hum_power` is
    (electrodes,), from `MainsHumMeter` at the last sample of the window.
    """
    faults = _classify_levels(window, hum_power)
    if window.shape[1] >= _MIN_STRUCTURE_S * EEG_RATE_HZ:
        valid = np.flatnonzero(faults == ElectrodeFault.NONE)
        if len(valid):
            faults[valid] = _classify_structure(window[valid] if faults.any() else window)
    return faults


def _classify_structure(window: FloatArray) -> IntArray:
    covariance = window @ window.T / window.shape[1]
    power = covariance.diagonal()
    correlation = covariance / np.sqrt(np.outer(power, power))
    np.fill_diagonal(correlation, 0)
    faults = np.zeros(len(window), np.int64)
    spreads = _compute_spectral_spread(window, _build_band_weights())
    if (is_white := spreads < _MAX_WHITE_SPREAD).any():
        shared = np.abs(correlation[:, spreads > _MIN_COLOURED_SPREAD]).max(axis=1, initial=0)
        faults[is_white & (shared < _MIN_SHARED_CORRELATION)] = ElectrodeFault.NOISE
    if (is_similar := correlation > _MIN_BRIDGED_CORRELATION).any():
        difference_power = np.where(is_similar, power + power[:, None] - 2 * covariance, np.inf)
        nearest_power = difference_power.min(axis=1)
        is_bridged = nearest_power < _IDENTICAL_UV**2
        # Neighbours are often similar. Most of the cap is not, unless only noise separates them.
        rows = np.flatnonzero(is_similar.sum(axis=1) >= len(window) / 2)
        if len(rows):
            differences = window[rows] - window[difference_power[rows].argmin(axis=1)]
            is_close = nearest_power[rows] < _MAX_BRIDGED_UV**2
            spreads = _compute_spectral_spread(differences, _build_band_weights())
            is_bridged[rows] |= is_close | (spreads < _MAX_WHITE_SPREAD)
        faults[is_bridged] = ElectrodeFault.BRIDGED
    return faults


@cache
def _build_band_weights() -> FloatArray:
    """(lags, bands): the Blackman-Tukey estimate of each band's density from an autocovariance."""
    lags = np.arange(_LAG_COUNT)
    taper = np.where(lags, 2, 1) * np.cos(np.pi / 2 * lags / _LAG_COUNT) ** 2
    phases = [2 * np.pi * np.outer(lags, np.linspace(*band) / EEG_RATE_HZ) for band in _BANDS_HZ]
    return np.column_stack([taper * np.cos(phase).mean(axis=1) for phase in phases])


@reducing_kernel
def _compute_spectral_spread(window: FloatArray, band_weights: FloatArray) -> FloatArray:
    """For each row, the range of its log band powers times √(duration in s).

    White noise gives about 0.7 at any duration. A row that is clearly low-pass gives infinity.
    """
    channel_count, sample_count = window.shape
    spreads, row = np.full(channel_count, np.inf), np.empty(sample_count, np.float32)
    powers = np.empty(band_weights.shape[1])
    for c in range(channel_count):
        for i in range(sample_count):
            row[i] = window[c, i]
        powers.fill(0)
        energy = np.float32(0)
        for lag in range(_LAG_COUNT):
            total, shifted = np.float32(0), row[lag:]
            for i in range(len(shifted)):
                total += row[i] * shifted[i]
            if lag == 0:
                energy += total
            elif lag == 1 and total > _MAX_WHITE_AUTOCORRELATION * energy:
                powers.fill(0)
                break
            for band in range(len(powers)):
                powers[band] += total * band_weights[lag, band]
        low, high = np.inf, 0.0
        for power in powers:
            low, high = min(low, power), max(high, power)
        if low > 0:
            spreads[c] = np.log(high / low) * np.sqrt(sample_count / EEG_RATE_HZ)
    return spreads


@kernel
def _classify_levels(window: FloatArray, hum_power: FloatArray) -> IntArray:
    channel_count, sample_count = window.shape
    faults = np.zeros(channel_count, np.int64)
    for c in range(channel_count):
        min_energy, total, peak = np.inf, 0.0, 0.0
        for start in range(sample_count % _BLOCK_SIZE, sample_count, _BLOCK_SIZE):
            energy = 0.0
            for i in range(start, start + _BLOCK_SIZE):
                energy += window[c, i] ** 2
                peak = max(peak, abs(window[c, i]))
            min_energy, total = min(min_energy, energy), total + energy
        rms, min_rms = np.sqrt(total / sample_count), np.sqrt(min_energy / _BLOCK_SIZE)
        if np.sqrt(hum_power[c]) > max(_MIN_HUM_UV, _MIN_HUM_RATIO * min_rms):
            faults[c] = ElectrodeFault.MAINS_HUM
        elif min_rms < _MIN_RMS_UV:
            faults[c] = ElectrodeFault.FLAT
        elif not rms <= _MAX_RMS_UV:
            faults[c] = ElectrodeFault.TOO_HIGH
        elif peak > _MAX_PEAK_UV:
            faults[c] = ElectrodeFault.ARTEFACT
    return faults


@kernel
def _filter_hum(
    values: FloatArray, coefficients: FloatArray, weight: float, state: FloatArray
) -> FloatArray:
    """The rows of `state` are the last two inputs, the last two outputs, and the power."""
    gain, a1, a2 = coefficients[0], coefficients[1], coefficients[2]
    powers = np.empty(values.shape)
    for c in range(values.shape[1]):
        x1, x2, y1, y2, power = state[0, c], state[1, c], state[2, c], state[3, c], state[4, c]
        for i in range(len(values)):
            value = values[i, c]
            if not np.isfinite(power):
                # At the start, and after an invalid sample. The offset must not make it ring.
                x1, x2, y1, y2, power = value, value, 0.0, 0.0, 0.0
            y1, y2 = gain * (value - x2) - a2 * y2 - a1 * y1, y1
            x1, x2 = value, x1
            power += weight * (y1 * y1 - power)
            powers[i, c] = power = _MAX_HUM_POWER if power > _MAX_HUM_POWER else power
        state[0, c], state[1, c], state[2, c], state[3, c], state[4, c] = x1, x2, y1, y2, power
    return powers
