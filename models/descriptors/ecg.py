"""The 50 descriptors of a window's heartbeats."""

import numpy as np
import scipy  # which loads scipy.fft, a slow import, only once it is used

from eccrine.core.arrays import BoolArray, FloatArray, IntArray
from eccrine.models.descriptors import complexity
from eccrine.models.descriptors.statistics import (
    build_resolutions,
    compute_entropy,
    compute_functionals,
)
from eccrine.models.jit import kernel

RESOLUTIONS = {
    **{"Artifacts": 1.0, "RMSSD": 1.0, "MeanNN": 100.0, "SDNN": 1.0, "CVNN": 1e-3, "CVSD": 1e-3},
    **{"MedianNN": 100.0, "MadNN": 2.0, "MCVNN": 2e-3, "pNN50": 100.0, "pNN20": 100.0},
    **{"Triang": 1.0, "HistogramEntropy": 10.0},
    **{"VLF": 1.0, "LF": 1.0, "HF": 1.0, "VHF": 0.1, "TotalPower": 1.0},
    **{"LFn": 1.0, "HFn": 1.0, "LFHF": 0.01, "LFP": 1.0, "HFP": 1.0},
    **{"DFA1": 3.0, "Shannon": 10.0, "SampleEntropy": 5.0, "CorrelationDimension": 3.0},
    **{"MultiscaleEntropy": 15.0, "SVDEntropy": 0.01},
    **{"EntropyVLF": 2.0, "EntropyLF": 2.0, "EntropyHF": 2.0},
    **{"FisherInformation": 2.0, "Petrosian": 2.0, "Higuchi": 4.0},
    **build_resolutions("Quality", level=2.0, spread=1e-3, position=1000.0),
}

_MIN_INTERVAL_S, _MAX_INTERVAL_S = 0.01, 60.0  # non-physiological; they keep every sum finite
_BIN_MS = 1000 / 128
_MAD_TO_STD = 1.4826
_FLAT_SIMILARITY = 1e-6
_SERIES_HZ = 4.0
_FFT_LENGTH = 4096  # holds the longest window, and gives every window the same frequencies
_BAND_EDGE_BINS = np.ceil(
    np.array([0.0033, 0.04, 0.15, 0.4, 0.5]) * _FFT_LENGTH / _SERIES_HZ
).astype(np.int64)
_FLAT_MS2 = complexity.FLAT_MS**2


def describe(
    times_s: FloatArray, intervals_s: FloatArray, normal: BoolArray, similarity: FloatArray
) -> FloatArray:
    """Values in the order of `RESOLUTIONS`, from arrays with one entry for each beat.

    Those are its time, the interval that ends at it (NaN across a gap), whether that interval is
    normal-to-normal, and the beat's correlation with the template.
    """
    out = np.zeros(len(RESOLUTIONS))
    out[33:35] = 1.0  # the fractal dimension of a line
    out[35:] = compute_functionals(similarity, _FLAT_SIMILARITY)
    nn_indices = np.flatnonzero(
        normal & (intervals_s > _MIN_INTERVAL_S) & (intervals_s < _MAX_INTERVAL_S)
    )
    if measured_count := np.count_nonzero(np.isfinite(intervals_s)):
        out[0] = 1 - len(nn_indices) / measured_count
    if not len(nn_indices):
        return out
    nn = intervals_s[nn_indices] * 1000
    # Intervals are successive where they have the same run number.
    runs = nn_indices - np.arange(len(nn_indices))
    std = _fill_time_domain(nn, runs, out)
    if std > complexity.FLAT_MS:
        _fill_frequency_domain(times_s[nn_indices], nn, runs, out)
        out[23] = complexity.compute_dfa(nn, runs)
        out[25], out[27] = complexity.compute_sample_entropies(nn, runs, std)
        out[26] = complexity.compute_correlation_dimension(nn, runs)
        out[28], out[32] = complexity.compute_singular_spectrum(nn, runs)
        out[33], out[34] = (
            complexity.compute_petrosian_dimension(nn, runs),
            complexity.compute_higuchi_dimension(nn, runs),
        )
    return out


def _fill_time_domain(nn: FloatArray, runs: IntArray, out: FloatArray) -> float:
    """Fill in the statistics of the intervals and of their histograms, and return SDNN."""
    sorted_nn = np.sort(nn)
    median = _get_sorted_median(sorted_nn)
    mad = _MAD_TO_STD * _get_sorted_median(np.sort(np.abs(nn - median)))
    rmssd, mean, std, over_50, over_20 = _compute_variability(nn, runs, complexity.FLAT_MS)
    out[1:11] = (
        *(rmssd, mean, std, std / mean, rmssd / mean),
        *(median, mad, mad / median, over_50, over_20),
    )
    # The offset keeps rounding error from moving an interval that lies on the edge of a bin.
    offset_nn = sorted_nn + complexity.FLAT_MS
    coarse = np.bincount((offset_nn / _BIN_MS).astype(np.int64))
    fine = np.bincount((offset_nn + 0.5).astype(np.int64))
    out[11], out[12], out[24] = (
        len(nn) / coarse.max(),
        compute_entropy(coarse),
        compute_entropy(fine[fine > 0]),
    )
    return std


def _get_sorted_median(sorted_nn: FloatArray) -> float:
    return float(sorted_nn[len(sorted_nn) // 2] + sorted_nn[(len(sorted_nn) - 1) // 2]) / 2


def _fill_frequency_domain(
    times_s: FloatArray, nn: FloatArray, runs: IntArray, out: FloatArray
) -> None:
    series = np.zeros(_FFT_LENGTH)
    _resample_and_taper(times_s, nn, runs, np.zeros(len(nn)), np.zeros(len(nn)), series)
    power = np.abs(scipy.fft.rfft(series)[: _BAND_EDGE_BINS[-1]]) ** 2
    vlf, lf, hf, vhf = np.add.reduceat(power, _BAND_EDGE_BINS[:-1]).tolist()
    total = vlf + lf + hf + vhf
    out[13:18] = vlf, lf, hf, vhf, total
    if min(lf, hf) > _FLAT_MS2:
        out[18:23] = lf / (lf + hf), hf / (lf + hf), lf / hf, lf / total, hf / total
        for band in range(3):
            bins = power[_BAND_EDGE_BINS[band] : _BAND_EDGE_BINS[band + 1]]
            out[29 + band] = compute_entropy(bins) / np.log2(len(bins))


@kernel
def _compute_variability(
    nn: FloatArray, runs: IntArray, tie_ms: float
) -> tuple[float, float, float, float, float]:
    """RMSSD, MeanNN, SDNN, pNN50 and pNN20."""
    n = len(nn)
    mean = squares = step_count = step_squares = over_50 = over_20 = 0.0
    for i in range(n):
        mean += nn[i] / n
    for i in range(n):
        squares += (nn[i] - mean) * (nn[i] - mean)
        if i > 0 and runs[i] == runs[i - 1]:
            step = abs(nn[i] - nn[i - 1])
            step_count, step_squares = step_count + 1, step_squares + step * step
            over_50 += step > 50 + tie_ms
            over_20 += step > 20 + tie_ms
    step_weight = 1 / step_count if step_count else 0.0
    std = np.sqrt(squares / (n - 1)) if n > 1 else 0.0
    return (
        np.sqrt(step_squares * step_weight),
        mean,
        std,
        100 * over_50 * step_weight,
        100 * over_20 * step_weight,
    )


@kernel
def _resample_and_taper(
    times_s: FloatArray,
    nn: FloatArray,
    runs: IntArray,
    curvatures: FloatArray,
    multipliers: FloatArray,
    series: FloatArray,
) -> None:
    """Resample, centre and taper the intervals, scaled so that a squared FFT bin is a power in ms².

    Each run is a natural cubic spline, and straight lines join the runs, since a spline would
    overshoot there. The taper ends on the last beat, so no result jumps as the span grows.
    """
    # The caller zeroes `curvatures` and `multipliers`, because allocating here is slow to compile.
    n, span = len(nn), times_s[-1] - times_s[0]
    if not 2 < span * _SERIES_HZ < _FFT_LENGTH:
        return
    for i in range(1, n):
        if not times_s[i] - times_s[i - 1] > _MIN_INTERVAL_S:
            return
    # Thomas's algorithm for the second derivatives, which stay 0 at the ends of each run.
    for i in range(1, n - 1):
        if runs[i - 1] == runs[i + 1]:
            before, after = times_s[i] - times_s[i - 1], times_s[i + 1] - times_s[i]
            pivot = 2 * (before + after) - before * multipliers[i - 1]
            slope_change = (nn[i + 1] - nn[i]) / after - (nn[i] - nn[i - 1]) / before
            multipliers[i], curvatures[i] = (
                after / pivot,
                (6 * slope_change - before * curvatures[i - 1]) / pivot,
            )
    for i in range(n - 2, 0, -1):
        curvatures[i] -= multipliers[i] * curvatures[i + 1]

    point_count, i = int(span * _SERIES_HZ) + 1, 0
    total = weight = energy = 0.0
    for k in range(point_count):
        elapsed = k / _SERIES_HZ
        while i < n - 2 and times_s[i + 1] - times_s[0] < elapsed:
            i += 1
        width = times_s[i + 1] - times_s[i]
        b = (elapsed - (times_s[i] - times_s[0])) / width
        a = 1 - b
        curve = a * (a * a - 1) * curvatures[i] + b * (b * b - 1) * curvatures[i + 1]
        series[k] = a * nn[i] + b * nn[i + 1] + curve * width * width / 6
        taper = 1 - np.cos(2 * np.pi * elapsed / span)
        total, weight, energy = total + taper * series[k], weight + taper, energy + taper * taper
    scale = np.sqrt(2 / (_FFT_LENGTH * energy))
    for k in range(point_count):
        taper = 1 - np.cos(2 * np.pi * k / _SERIES_HZ / span)
        series[k] = (series[k] - total / weight) * taper * scale
