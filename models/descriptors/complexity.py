"""Entropies and fractal measures of normal-to-normal intervals.

Each function takes the intervals `nn` in ms and their run numbers `runs`, both of shape
(interval_count,). No template, box or difference spans two runs.
"""

import math

import numpy as np

from eccrine.core.arrays import FloatArray, IntArray
from eccrine.models.descriptors.statistics import compute_entropy
from eccrine.models.jit import kernel

FLAT_MS = 1e-3  # a smaller difference is a tie

_BOX_SIZES = np.arange(4, 17)
_LAGS = np.arange(1, 11)
_RADII = np.geomspace(0.025, 0.5, 64)  # as fractions of the largest distance
_SCALE_COUNT = 4
_TOLERANCE = 0.2  # in standard deviations
# The fallback if no templates match, as is common in 20 s: the value for Gaussian white noise.
_NOISE_ENTROPY = -math.log(math.erf(_TOLERANCE / 2))


def compute_dfa(nn: FloatArray, runs: IntArray) -> float:
    """The short-term exponent of detrended fluctuation analysis."""
    fluctuations = np.zeros(len(_BOX_SIZES))
    _compute_fluctuations(nn, runs, fluctuations)
    return _fit_exponent(_BOX_SIZES.astype(np.float64), fluctuations, FLAT_MS, 0.0)


def compute_higuchi_dimension(nn: FloatArray, runs: IntArray) -> float:
    """Higuchi's fractal dimension."""
    steps = np.zeros(len(_LAGS))
    _compute_mean_steps(nn, runs, steps)
    return 2 - _fit_exponent(_LAGS.astype(np.float64), steps, FLAT_MS, 1.0)


def compute_petrosian_dimension(nn: FloatArray, runs: IntArray) -> float:
    """Petrosian's fractal dimension."""
    is_decrease = nn[1:] - nn[:-1] < -FLAT_MS
    step_count = np.count_nonzero(runs[1:] == runs[:-1])
    sign_change_count = np.count_nonzero(
        (is_decrease[1:] != is_decrease[:-1]) & (runs[2:] == runs[:-2])
    )
    return (
        math.log(step_count) / math.log(step_count**2 / (step_count + 0.4 * sign_change_count))
        if sign_change_count
        else 1.0
    )


def compute_sample_entropies(nn: FloatArray, runs: IntArray, std: float) -> tuple[float, float]:
    """Sample entropy, and the area under it across coarser scales."""
    means, mean_runs = np.empty_like(nn), np.empty_like(runs)
    values = [
        _compute_sample_entropy(nn, runs, scale, _TOLERANCE * std, means, mean_runs)
        for scale in range(1, _SCALE_COUNT + 1)
    ]
    return values[0], sum(values) - (values[0] + values[-1]) / 2


def compute_correlation_dimension(nn: FloatArray, runs: IntArray) -> float:
    """The Grassberger-Procaccia dimension of the Poincaré plot."""
    pair_counts = np.zeros(len(_RADII))
    _count_neighbours(nn, runs, pair_counts)
    return _fit_exponent(_RADII, pair_counts, 0.0, 0.0)


def compute_singular_spectrum(nn: FloatArray, runs: IntArray) -> tuple[float, float]:
    """Entropy and Fisher information of the two singular values of the Poincaré plot."""
    successive = runs[1:] == runs[:-1]
    if np.count_nonzero(successive) < 2:
        return 0.0, 0.0
    values = np.linalg.svdvals(np.array([nn[:-1][successive], nn[1:][successive]]))
    large, small = (values / values.sum()).tolist()
    return float(compute_entropy(values)), (large - small) ** 2 / large


@kernel
def _fit_exponent(x: FloatArray, y: FloatArray, floor: float, default: float) -> float:
    """The least-squares slope of log y on log x, where y is above `floor`."""
    n = sum_u = sum_v = sum_uu = sum_uv = 0.0
    for i in range(len(x)):
        if y[i] > floor:
            u, v = np.log(x[i]), np.log(y[i])
            n, sum_u, sum_v = n + 1, sum_u + u, sum_v + v
            sum_uu, sum_uv = sum_uu + u * u, sum_uv + u * v
    return (n * sum_uv - sum_u * sum_v) / (n * sum_uu - sum_u * sum_u) if n > 1 else default


@kernel
def _compute_fluctuations(nn: FloatArray, runs: IntArray, out: FloatArray) -> None:
    """For each size of box, the RMS distance of the summed intervals from a line in each box."""
    for k in range(len(out)):
        size, start = _BOX_SIZES[k], 0
        residual = point_count = 0.0
        while start + size <= len(nn):
            if runs[start] != runs[start + size - 1]:
                start += 1
                continue
            level = total = squares = moment = 0.0
            for i in range(size):
                level += nn[start + i] - nn[start]
                total, squares = total + level, squares + level * level
                moment += level * (i - (size - 1) / 2)
            trend = 12 * moment * moment / (size * (size * size - 1))
            residual += squares - total * total / size - trend
            point_count, start = point_count + size, start + size
        if residual > 0:
            out[k] = np.sqrt(residual / point_count)


@kernel
def _compute_mean_steps(nn: FloatArray, runs: IntArray, out: FloatArray) -> None:
    """For each lag, the mean size of a step, averaged over the offsets that have one."""
    for k in range(len(out)):
        lag = _LAGS[k]
        mean_total = offset_count = 0.0
        for offset in range(lag):
            total = step_count = 0.0
            for i in range(offset + lag, len(nn), lag):
                if runs[i] == runs[i - lag]:
                    total, step_count = total + abs(nn[i] - nn[i - lag]), step_count + 1
            if step_count:
                mean_total, offset_count = mean_total + total / step_count, offset_count + 1
        if offset_count:
            out[k] = mean_total / offset_count


@kernel
def _compute_sample_entropy(
    nn: FloatArray,
    runs: IntArray,
    scale: int,
    tolerance: float,
    means: FloatArray,
    mean_runs: IntArray,
) -> float:
    """Sample entropy, with templates of two, of the means of `scale` intervals."""
    n = start = 0
    while start + scale <= len(nn):
        if runs[start] != runs[start + scale - 1]:
            start += 1
            continue
        total = 0.0
        for i in range(start, start + scale):
            total += nn[i]
        means[n], mean_runs[n] = total / scale, runs[start]
        n, start = n + 1, start + scale
    pair_count = triple_count = 0.0
    for i in range(n - 2):
        if mean_runs[i] == mean_runs[i + 2]:
            for j in range(i):
                match = (
                    (mean_runs[j] == mean_runs[j + 2])
                    & (abs(means[i] - means[j]) <= tolerance)
                    & (abs(means[i + 1] - means[j + 1]) <= tolerance)
                )
                pair_count += match
                triple_count += match & (abs(means[i + 2] - means[j + 2]) <= tolerance)
    return np.log(pair_count / triple_count) if triple_count else _NOISE_ENTROPY


@kernel
def _count_neighbours(nn: FloatArray, runs: IntArray, pair_counts: FloatArray) -> None:
    """For each radius, the number of pairs of points in the Poincaré plot that are nearer."""
    max_square = 0.0
    bins_per_log = 0.5 / np.log(_RADII[1] / _RADII[0])
    for is_counting in range(2):  # the first pass finds the largest squared distance
        min_square = max_square * _RADII[0] * _RADII[0]
        for i in range(len(nn) - 1):
            for j in range(i):
                if runs[i] != runs[i + 1] or runs[j] != runs[j + 1]:
                    continue
                first_delta, second_delta = nn[i] - nn[j], nn[i + 1] - nn[j + 1]
                square = first_delta * first_delta + second_delta * second_delta
                if not is_counting:
                    max_square = square if square > max_square else max_square
                elif square < min_square:
                    pair_counts[0] += 1
                else:
                    # Sampled beat times put many pairs exactly on the last radius.
                    radius = int(np.log(square / min_square) * bins_per_log + 1e-6) + 1
                    if radius < len(pair_counts):
                        pair_counts[radius] += 1
        if max_square < FLAT_MS * FLAT_MS:
            return
    for k in range(1, len(pair_counts)):
        pair_counts[k] += pair_counts[k - 1]
