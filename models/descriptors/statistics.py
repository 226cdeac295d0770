"""Statistics that the descriptors of several signals share."""

import numpy as np

from eccrine.core.arrays import FloatArray, IntArray
from eccrine.models.jit import kernel

# Samples are clipped here, far beyond any sensor's range, so that no power of one overflows.
CLIP_LIMIT = 1e9


def build_resolutions(
    series: str, *, level: float, spread: float, position: float
) -> dict[str, float]:
    """Names and resolutions of the `compute_functionals` of a series."""
    values = {
        **{"Max": level, "Min": level, "Mean": level, "Median": level, "Std": spread},
        **{"Skewness": 1.0, "Kurtosis": 1.0, "MinPosition": position, "MaxPosition": position},
        **{"P25": level, "P75": level, "IQR": spread, "P1": level, "P99": level, "Range": spread},
    }
    return {series + name: value for name, value in values.items()}


def compute_functionals(
    series: FloatArray, tolerance: float, first_position: float = 1.0, position_step: float = 1.0
) -> FloatArray:
    """Return the paper's 15 functionals of a one-dimensional `series`.

    Positions are `first_position` + index × `position_step`. Differences under `tolerance` are
    ties: they give no skewness or kurtosis, and do not move an extreme's position.
    """
    series = np.minimum(np.maximum(series, -CLIP_LIMIT), CLIP_LIMIT, dtype=np.float64)
    out = np.zeros(15)
    if len(series):
        _fill_functionals(series, np.sort(series), tolerance, first_position, position_step, out)
    return out


def compute_entropy(weights: FloatArray | IntArray) -> FloatArray:
    """Return the entropy in bits of `weights`, normalised on the last axis; 0 if all are zero."""
    probabilities = weights / (weights.sum(axis=-1, keepdims=True) + 1e-300)
    bits: FloatArray = 0.0 - (probabilities * np.log2(probabilities + 1e-300)).sum(axis=-1)
    return bits


@kernel
def _fill_functionals(
    x: FloatArray,
    sorted_values: FloatArray,
    tolerance: float,
    first_position: float,
    position_step: float,
    out: FloatArray,
) -> None:
    n = len(x)
    mean = m2 = m3 = m4 = 0.0
    for i in range(n):
        mean += x[i]
    mean /= n
    min_index = max_index = 0
    for i in range(n - 1, -1, -1):
        value = x[i] - mean
        square = value * value
        m2, m3, m4 = m2 + square, m3 + square * value, m4 + square * square
        if x[i] <= sorted_values[0] + tolerance:
            min_index = i
        if x[i] >= sorted_values[n - 1] - tolerance:
            max_index = i
    std = np.sqrt(m2 / n)
    out[0], out[1], out[2], out[4] = sorted_values[n - 1], sorted_values[0], mean, std
    if std > tolerance:
        out[5], out[6] = m3 / (m2 * std), n * m4 / (m2 * m2) - 3
    out[7], out[8] = (
        first_position + position_step * min_index,
        first_position + position_step * max_index,
    )
    for column, quantile in ((3, 0.5), (9, 0.25), (10, 0.75), (12, 0.01), (13, 0.99)):
        rank = quantile * (n - 1)
        below, above = sorted_values[int(rank)], sorted_values[int(np.ceil(rank))]
        out[column] = below + (rank - int(rank)) * (above - below)
    out[11], out[14] = out[10] - out[9], out[13] - out[12]
