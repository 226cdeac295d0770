"""The 27 descriptors of each channel of an EEG window."""

from functools import cache

import numpy as np
import scipy  # which loads scipy.fft, a slow import, only once it is used
from numpy.typing import NDArray

from eccrine.core.arrays import FloatArray, IntArray
from eccrine.models.descriptors.statistics import CLIP_LIMIT, compute_entropy
from eccrine.models.jit import reducing_kernel

RESOLUTIONS = {
    **{"HjorthActivity": 0.1, "HjorthMobility": 2.0, "HjorthComplexity": 1.0},
    **{"Kurtosis": 0.5, "Skewness": 0.5},
    **{"FirstDiffMean": 0.1, "FirstDiffMax": 0.1, "SecondDiffMean": 0.1, "SecondDiffMax": 0.1},
    **{"SlopeMean": 10.0, "SlopeVar": 100.0},
    **{"ApproxMean": 0.05, "ApproxStd": 0.1, "ApproxEnergy": 0.1, "ApproxEntropy": 1.0},
    **{"DetailMean": 0.05, "DetailStd": 0.1, "DetailEnergy": 0.01, "DetailEntropy": 1.0},
    **{"MaxPowerDelta": 1e-4, "MaxPowerTheta": 0.01, "MaxPowerAlpha": 0.01, "MaxPowerBeta": 0.01},
    **{"SpectralEntropy": 2.0, "Burg1": 5.0, "Burg2": 5.0, "Burg3": 5.0},
}

_SEGMENT_S = 2.0
_BAND_EDGES_HZ = (0.1, 3.0, 7.0, 12.0, 30.0)
_FLAT_UV2 = 1e-12
# The coif1 low-pass filter, from Daubechies' closed form.
_COIF1 = tuple(
    (whole + roots * 7**0.5) * 2**0.5 / 32
    for whole, roots in ((1, -1), (5, 1), (14, 2), (14, -2), (1, -1), (-3, 1))
)
_PAD = len(_COIF1) - 2
_ROOT_HALF_BITS = np.sqrt(0.5).view(np.int64)

# FFTs take the most time, and single precision halves it at an error of 1e-6.
_Float32Array = NDArray[np.float32]


def describe(window: FloatArray, rate_hz: float) -> FloatArray:
    """Return the descriptors in the order of `RESOLUTIONS`, shape (channel_count, 27).

    `window` is (channel_count, sample_count), band-passed, in µV, and at least 2 s long.
    """
    taper, edges = _build_welch_plan(rate_hz)
    channel_count, sample_count = window.shape
    if sample_count < len(taper):
        raise ValueError(
            f"window must last at least {_SEGMENT_S:g} s, got {sample_count / rate_hz:g} s"
        )
    overlap = len(taper) // 2
    out = np.zeros((channel_count, len(RESOLUTIONS)))
    segment_count = (sample_count - overlap) // (len(taper) - overlap)
    segments = np.empty((channel_count, segment_count, len(taper)), np.float32)
    # One channel at a time, so that these stay in the processor's cache.
    padded, (extremum_indices, extremum_values) = (
        np.empty(sample_count + 2 * _PAD + 1),
        np.empty((2, sample_count)),
    )
    x = padded[_PAD : _PAD + sample_count]
    for channel, row, channel_segments in zip(window, out, segments, strict=True):
        mean = _subtract_mean(channel, x)
        _fill_shape_features(x, row)
        _fill_slope_features(x, float(rate_hz), extremum_indices, extremum_values, row)
        _fill_burg_coefficients(x, row)
        _fill_wavelet_features(padded, mean, row)
        _fill_segments(x, taper, channel_segments)
    spectra = scipy.fft.rfft(segments).view(np.float32)
    squares = np.einsum("csf,csf->cf", spectra, spectra).astype(np.float64)
    density = (squares[:, ::2] + squares[:, 1::2]) / segment_count
    density[:, 1 : (len(taper) + 1) // 2] *= 2
    out[:, 19:23] = np.maximum.reduceat(density, edges, axis=1)[:, :-1]
    out[:, 23] = compute_entropy(density) / np.log2(overlap + 1) * (out[:, 0] > _FLAT_UV2)
    return out


@cache
def _build_welch_plan(rate_hz: float) -> tuple[FloatArray, IntArray]:
    """A Hann taper scaled to give a density, and the first bin at or above each band edge."""
    length = round(_SEGMENT_S * rate_hz)
    taper = np.sin(np.pi * np.arange(length) / length) ** 2
    edges = np.ceil(np.array(_BAND_EDGES_HZ) * length / rate_hz).astype(np.int64)
    return taper / np.sqrt(rate_hz * (taper @ taper)), edges


@reducing_kernel
def _subtract_mean(channel: FloatArray, x: FloatArray) -> float:
    """Copy `channel` less its mean, which is returned."""
    total = 0.0
    for i in range(len(x)):
        value = channel[i] if channel[i] < CLIP_LIMIT else CLIP_LIMIT
        x[i] = value if value > -CLIP_LIMIT else -CLIP_LIMIT
        total += x[i]
    mean = total / len(x)
    for i in range(len(x)):
        x[i] -= mean
    return mean


@reducing_kernel
def _fill_shape_features(x: FloatArray, out: FloatArray) -> None:
    """Hjorth's parameters, the moments and the differences."""
    n = len(x)
    m2 = m3 = m4 = 0.0
    for i in range(n):
        square = x[i] * x[i]
        m2, m3, m4 = m2 + square, m3 + square * x[i], m4 + square * square
    first_step = x[1] - x[0]
    sum1, squares1, sum2, squares2 = abs(first_step), first_step * first_step, 0.0, 0.0
    # Magnitudes sort as their bits do, and a maximum vectorises only over integers.
    max1, max2 = np.float64(sum1).view(np.int64), np.int64(0)
    for i in range(n - 2):
        first, second = abs(x[i + 2] - x[i + 1]), abs(x[i + 2] - 2 * x[i + 1] + x[i])
        sum1, squares1 = sum1 + first, squares1 + first * first
        sum2, squares2 = sum2 + second, squares2 + second * second
        bits1, bits2 = np.float64(first).view(np.int64), np.float64(second).view(np.int64)
        max1, max2 = bits1 if bits1 > max1 else max1, bits2 if bits2 > max2 else max2
    mean1, mean2 = (x[n - 1] - x[0]) / (n - 1), (x[n - 1] - x[n - 2] - first_step) / (n - 2)
    var0, var1 = m2 / n, squares1 / (n - 1) - mean1 * mean1
    var2 = abs(squares2 / (n - 2) - mean2 * mean2)
    out[0] = var0
    if var0 > _FLAT_UV2:
        out[3], out[4] = m4 / (m2 * var0) - 3, m3 / (m2 * np.sqrt(var0))
        if var1 > _FLAT_UV2:
            out[1], out[2] = np.sqrt(var1 / var0), np.sqrt(var2 * var0) / var1
    out[5], out[6] = sum1 / (n - 1), np.int64(max1).view(np.float64)
    out[7], out[8] = sum2 / (n - 2), np.int64(max2).view(np.float64)


@reducing_kernel
def _fill_slope_features(
    x: FloatArray,
    rate_hz: float,
    extremum_indices: FloatArray,
    extremum_values: FloatArray,
    out: FloatArray,
) -> None:
    """Mean and variance of the steepness from each extremum to the next."""
    count = np.uint64(0)  # unsigned, which avoids the negative-index check on each store
    was_falling = x[1] < x[0]
    for i in range(len(x) - 2):
        # Storing every sample is faster than a branch that cannot be predicted.
        extremum_indices[count], extremum_values[count] = i, x[i + 1]
        is_falling = x[i + 2] < x[i + 1]
        count += np.uint64(is_falling != was_falling)
        was_falling = is_falling
    slope_count = np.int64(count) - 1
    total = squares = 0.0
    for i in range(slope_count):
        slope = abs(extremum_values[i + 1] - extremum_values[i]) / (
            extremum_indices[i + 1] - extremum_indices[i]
        )
        total, squares = total + slope, squares + slope * slope
    if slope_count > 0 and out[0] > _FLAT_UV2:
        mean = total / slope_count
        out[9], out[10] = (
            mean * rate_hz,
            abs(squares / slope_count - mean * mean) * rate_hz * rate_hz,
        )


@reducing_kernel
def _fill_burg_coefficients(x: FloatArray, out: FloatArray) -> None:
    """Burg's autoregression of order 3."""
    n = len(x)
    # For a pure tone, the residual of a lower order is rounding error, and is not fitted.
    floor = n * _FLAT_UV2 * (1 + out[0])
    cross = power = 0.0
    for i in range(n - 1):
        cross, power = cross + x[i + 1] * x[i], power + x[i + 1] * x[i + 1] + x[i] * x[i]
    k1 = 2 * cross / power if power > 2 * floor else 0.0
    cross = power = 0.0
    for i in range(n - 2):
        f, b = x[i + 2] - k1 * x[i + 1], x[i] - k1 * x[i + 1]
        cross, power = cross + f * b, power + f * f + b * b
    k2 = 2 * cross / power if power > 2 * floor else 0.0
    a1 = k1 - k2 * k1
    cross = power = 0.0
    for i in range(n - 3):
        f, b = x[i + 3] - a1 * x[i + 2] - k2 * x[i + 1], x[i] - a1 * x[i + 1] - k2 * x[i + 2]
        cross, power = cross + f * b, power + f * f + b * b
    k3 = 2 * cross / power if power > 2 * floor else 0.0
    out[24], out[25], out[26] = a1 - k3 * k2, k2 - k3 * a1, k3


@reducing_kernel
def _fill_wavelet_features(x: FloatArray, mean: float, out: FloatArray) -> None:
    """One level of coif1. `x` is the centred signal, padded on both sides for mirroring."""
    end = len(x) - _PAD - 1
    for i in range(_PAD):
        x[_PAD - 1 - i] = x[_PAD + i]
    for i in range(_PAD + 1):
        x[end + i] = x[end - 1 - i]
    h0, h1, h2, h3, h4, h5 = _COIF1
    n, offset = (len(x) - _PAD) // 2, mean * 2**0.5
    sum_a = sum_d = squares_a = squares_d = entropy_a = entropy_d = 0.0
    for i in range(n):
        x0, x1, x2 = x[2 * i], x[2 * i + 1], x[2 * i + 2]
        x3, x4, x5 = x[2 * i + 3], x[2 * i + 4], x[2 * i + 5]
        a = h0 * x0 + h1 * x1 + h2 * x2 + h3 * x3 + h4 * x4 + h5 * x5
        d = h5 * x0 - h4 * x1 + h3 * x2 - h2 * x3 + h1 * x4 - h0 * x5
        sum_a, squares_a, sum_d, squares_d = (
            sum_a + a,
            squares_a + a * a,
            sum_d + d,
            squares_d + d * d,
        )
        entropy_a += _compute_x_log_x((a + offset) * (a + offset))
        entropy_d += _compute_x_log_x(d * d)
    mean_a, mean_d = sum_a / n, sum_d / n
    var_a, var_d = abs(squares_a / n - mean_a * mean_a), abs(squares_d / n - mean_d * mean_d)
    out[11], out[12] = mean_a + offset, np.sqrt(var_a)
    out[13], out[14] = var_a + out[11] * out[11], entropy_a / n
    out[15], out[16], out[17], out[18] = mean_d, np.sqrt(var_d), squares_d / n, entropy_d / n


@reducing_kernel
def _compute_x_log_x(x: float) -> float:
    """x ln x, with the logarithm good to 1e-9. Unlike the C library's, this one vectorises."""
    # x = 2^exponent × mantissa, with the mantissa within √2 of 1, where atanh's series is short.
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    z = (mantissa - 1) / (mantissa + 1)
    w = z * z
    series = 2 + w * (2 / 3 + w * (2 / 5 + w * (2 / 7 + w * (2 / 9))))
    return float(x * (np.int32(exponent) * np.log(2.0) + z * series))


@reducing_kernel
def _fill_segments(x: FloatArray, taper: FloatArray, segments: _Float32Array) -> None:
    """Welch's half-overlapping segments, each centred and tapered."""
    n = len(taper)
    for k in range(len(segments)):
        segment = x[k * (n - n // 2) :]
        total = 0.0
        for i in range(n):
            total += segment[i]
        mean = total / n
        for i in range(n):
            segments[k, i] = (segment[i] - mean) * taper[i]
