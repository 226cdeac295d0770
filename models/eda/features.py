"""Skin conductance responses and the features of a decomposed window."""

from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import FloatArray, IntArray
from eccrine.models.eda.cvxeda.decomposer import Decomposition
from eccrine.models.eda.cvxeda.problem import CvxEdaProblem
from eccrine.models.jit import kernel, leaf_kernel, nogil_kernel, reducing_kernel

# The eight features of Ghiasi et al., then five of this project.
FEATURES = (
    *("nSCR", "SumAmpSCR", "MaxAmpSCR", "PhasicMean", "PhasicStd", "TonicMean", "TonicStd"),
    *("EDASymp", "TonicSlope", "TotalRise", "TotalFall", "LateRise", "RiseShare"),
)
_FEATURE_COUNT = len(FEATURES)

SYMPATHETIC_BAND_HZ = (0.045, 0.25)

# cvxEDA starts from rest, so it explains a response that began before the window with a spike of
# the driver at the window's start.
EDGE_EXCLUSION_S = 2.0
_RISE_SLOPE = 0.005  # µS/s, the soft threshold of RiseShare
_SMOOTHING_S = 0.75
_BURST_LEVEL = 0.7  # of its peak, where a burst of the smoothed driver begins and ends
_MIN_SHARPNESS = 0.5  # gain in slope, in amplitudes per second; a spike of the driver gives about 2
# The driver also compensates for slow recoveries and the spline's misfit, so the signal itself must
# rise by this fraction of a response's amplitude.
_MIN_RISE_FRACTION = 0.5


class Responses(NamedTuple):
    """Responses in time order, each field (response_count,). Times are relative to the window."""

    onset_s: FloatArray
    end_s: FloatArray  # where the driver's burst ends
    amplitude: FloatArray  # µS


class FeatureExtractor:
    """Computes features of windows of one length and rate. It is thread-safe."""

    def __init__(self, problem: CvxEdaProblem, rate_hz: float, scr_threshold: float) -> None:
        self._settings = (problem.modes, float(rate_hz), float(scr_threshold))
        self._band = _build_band_matrix(problem.sample_count, rate_hz)

    def extract_features(self, eda: FloatArray, decomposition: Decomposition) -> FloatArray:
        """Return `FEATURES`, shape (window_count, feature_count), in their own units.

        `eda` in µS and each array of `decomposition` have shape (window_count, sample_count).
        """
        return _compute_features(eda @ self._band, eda, *decomposition, *self._settings)

    def detect_responses(
        self, eda: FloatArray, decomposition: Decomposition, threshold: float | None = None
    ) -> Responses:
        """Return one window's responses of at least `threshold` µS (default: `scr_threshold`)."""
        modes, rate_hz, default_threshold = self._settings
        return Responses(
            *_detect_responses(
                eda, *decomposition, modes, rate_hz, threshold or default_threshold
            ).T
        )


@kernel
def apply_log_scale(values: FloatArray, columns: IntArray, resolutions: FloatArray) -> FloatArray:
    """Return asinh(value / resolution) for `columns` of `values` (row_count, feature_count)."""
    scaled = np.empty((len(values), len(columns)))
    for row in range(len(values)):
        for k in range(len(columns)):
            scaled[row, k] = np.arcsinh(values[row, columns[k]] / resolutions[k])
    return scaled


def _build_band_matrix(sample_count: int, rate_hz: float) -> FloatArray:
    """Return columns whose squared products with a window sum to its power in the sympathetic band.

    This is the linearly detrended, Hann-tapered periodogram, restricted to that band's bins.
    """
    index = np.arange(sample_count)
    low, high = np.array(SYMPATHETIC_BAND_HZ) * sample_count / rate_hz
    bins = np.arange(np.ceil(low - 1e-9), np.floor(high + 1e-9) + 1)
    taper = np.sin(np.pi * index / sample_count) ** 2
    phase = 2 * np.pi * np.outer(index, bins) / sample_count
    sinusoids = np.hstack([np.cos(phase), np.sin(phase)]) * taper[:, None]
    trend = np.linalg.qr(np.vander(index, 2)).Q
    band: FloatArray = (sinusoids - trend @ (trend.T @ sinusoids)) * np.sqrt(
        2 / sample_count / (taper @ taper)
    )
    return band


@nogil_kernel
def _compute_features(
    band_products: FloatArray,
    eda: FloatArray,
    tonic: FloatArray,
    phasic: FloatArray,
    driver: FloatArray,
    modes: tuple[float, ...],
    rate_hz: float,
    threshold: float,
) -> FloatArray:
    features = np.zeros((len(eda), _FEATURE_COUNT))
    for row in range(len(eda)):
        responses = _detect_responses(
            eda[row], tonic[row], phasic[row], driver[row], modes, rate_hz, threshold
        )
        features[row, 0] = len(responses)
        for k in range(len(responses)):
            features[row, 1] += responses[k, 2]
            features[row, 2] = max(features[row, 2], responses[k, 2])
        features[row, 3], features[row, 4], _ = _compute_moments(phasic[row])
        features[row, 5], features[row, 6], slope = _compute_moments(tonic[row])
        for k in range(band_products.shape[1]):
            features[row, 7] += band_products[row, k] * band_products[row, k]
        features[row, 8] = slope * rate_hz * 60
        movement = _measure_movement(tonic[row], phasic[row], rate_hz)
        features[row, 9], features[row, 10], features[row, 11], features[row, 12] = movement
    return features


@reducing_kernel
def _measure_movement(
    tonic: FloatArray, phasic: FloatArray, rate_hz: float
) -> tuple[float, float, float, float]:
    """Return TotalRise, TotalFall, LateRise and RiseShare of the fit. They use no SCR threshold."""
    n, lag_1s = len(tonic), round(rate_hz)
    start = round(EDGE_EXCLUSION_S * rate_hz)
    rise = fall = late_rise = rising_count = 0.0
    # Unsigned indices cannot wrap around, so these loops vectorise.
    for i in range(start + lag_1s, n):
        current, earlier = np.uint64(i), np.uint64(i - lag_1s)
        step = tonic[current] + phasic[current] - tonic[earlier] - phasic[earlier]
        increase = max(step, 0.0)
        fall += increase - step
        late_rise += increase if 2 * i >= n else 0.0
        rising_count += increase / np.sqrt(increase * increase + _RISE_SLOPE * _RISE_SLOPE)
    for i in range(start + 3 * lag_1s, n):
        current, earlier = np.uint64(i), np.uint64(i - 3 * lag_1s)
        rise += max(tonic[current] + phasic[current] - tonic[earlier] - phasic[earlier], 0.0)
    return (
        rise / (3 * lag_1s),
        fall / lag_1s,
        late_rise / lag_1s,
        rising_count / (n - start - lag_1s),
    )


@reducing_kernel
def _compute_moments(series: FloatArray) -> tuple[float, float, float]:
    """Return the mean, the standard deviation, and the least-squares slope per sample."""
    n = len(series)
    total = squares = moment = 0.0
    for i in range(n):
        value = series[i] - series[0]
        total += value
        squares += value * value
        moment += value * (i - (n - 1) / 2)
    mean = total / n
    return (
        series[0] + mean,
        np.sqrt(max(squares / n - mean * mean, 0.0)),
        moment * 12 / (n * n * n - n),
    )


@kernel
def _detect_responses(
    eda: FloatArray,
    tonic: FloatArray,
    phasic: FloatArray,
    driver: FloatArray,
    modes: tuple[float, ...],
    rate_hz: float,
    threshold: float,
) -> FloatArray:
    """Return rows of (onset_s, end_s, amplitude): bursts of the driver, split at local minima."""
    n = len(driver)
    half_width = max(round(_SMOOTHING_S * rate_hz), 1)
    smoothed = np.zeros(n + 1)
    for i in range(n):
        if driver[i] > 1e-6:
            for j in range(max(i - half_width + 1, 0), min(i + half_width, n)):
                smoothed[j] += driver[i] * (half_width - abs(i - j)) / (half_width * half_width)

    # No burst can peak above its total drive times the impulse response's peak.
    max_gain = _compute_impulse_peak(modes) * (1 + 1e-6)
    responses = np.empty((n // 2 + 1, 3))
    count = stop = burst_start = previous_stop = 0
    while stop < n:
        start = stop
        stop += 1
        if smoothed[start] == 0:
            continue
        while stop < n and smoothed[stop] >= smoothed[stop - 1]:
            stop += 1
        peak = stop - 1
        while stop < n and 0 < smoothed[stop] <= smoothed[stop - 1] * (1 + 1e-9):
            stop += 1
        total_drive = 0.0
        for i in range(start, stop):
            total_drive += max(driver[i], 0.0)
        if total_drive * max_gain < threshold:
            continue
        amplitude = _compute_isolated_peak(driver, smoothed, start, stop, modes)
        if amplitude < threshold:
            continue
        onset, end = peak, peak + 1
        while onset > start and smoothed[onset - 1] >= _BURST_LEVEL * smoothed[peak]:
            onset -= 1
        while end < stop and smoothed[end] >= _BURST_LEVEL * smoothed[peak]:
            end += 1
        rise, slope_gain = _measure_rise(eda, tonic, phasic, max(onset - 1, 1), stop)
        sharpness = slope_gain * rate_hz / amplitude
        if count and start <= previous_stop + half_width and sharpness < _MIN_SHARPNESS:
            if rise < threshold / 2:
                continue
            # The signal rose without accelerating again, so this continues the previous response.
            responses[count - 1, 1] = end / rate_hz
            responses[count - 1, 2] = _compute_isolated_peak(
                driver, smoothed, burst_start, stop, modes
            )
        elif rise >= _MIN_RISE_FRACTION * amplitude:
            responses[count, 0], responses[count, 1] = onset / rate_hz, end / rate_hz
            responses[count, 2] = amplitude
            count, burst_start = count + 1, start
        else:
            continue
        previous_stop = stop
    edge_count = 0
    while edge_count < count and responses[edge_count, 0] < EDGE_EXCLUSION_S:
        edge_count += 1
    return responses[edge_count:count]


@leaf_kernel
def _measure_rise(
    eda: FloatArray, tonic: FloatArray, phasic: FloatArray, start: int, stop: int
) -> tuple[float, float]:
    """Return the largest rise common to the signal and its fit, and the fit's slope gain."""
    trough, min_slope = start - 1, np.inf
    rise = slope_gain = 0.0
    for i in range(start, stop):
        slope = tonic[i] + phasic[i] - tonic[i - 1] - phasic[i - 1]
        min_slope = min(min_slope, slope)
        slope_gain = max(slope_gain, slope - min_slope)
        fitted = tonic[i] + phasic[i] - tonic[trough] - phasic[trough]
        if fitted < 0:
            trough = i
        rise = max(rise, min(fitted, eda[i] - eda[trough]))
    return rise, slope_gain


@leaf_kernel
def _compute_impulse_peak(modes: tuple[float, ...]) -> float:
    pole0, pole1, mode0, mode1, peak = modes
    while mode0 + mode1 > peak:
        peak, mode0, mode1 = mode0 + mode1, pole0 * mode0, pole1 * mode1
    return peak


@leaf_kernel
def _compute_isolated_peak(
    driver: FloatArray, smoothed: FloatArray, start: int, stop: int, modes: tuple[float, ...]
) -> float:
    """Return the peak of one burst's response alone, so that overlap does not bias amplitudes."""
    pole0, pole1, gain0, gain1, direct = modes
    # Drive that is sustained on both sides is no part of the burst.
    floor = min(smoothed[max(start - 1, 0)], smoothed[stop])
    mode0 = mode1 = peak = 0.0
    for i in range(start, len(driver)):
        value = driver[i] - floor if i < stop else 0.0
        height = mode0 + mode1 + direct * value
        if i >= stop and height <= peak:
            break
        peak = max(peak, height)
        mode0, mode1 = pole0 * mode0 + gain0 * value, pole1 * mode1 + gain1 * value
    return peak
