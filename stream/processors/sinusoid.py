"""Detect a signal that is one sinusoid, a linear trend and white noise."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from eccrine.core.arrays import FloatArray
from eccrine.models.jit import reducing_kernel

SEGMENT_LENGTH = 96  # points
DECIMATIONS = (1, 2, 4, 8)

_MIN_AMPLITUDE = 0.003
# Any smooth curve resembles one or two cycles, so below _MANY_CYCLES the fit must be almost exact.
_MANY_CYCLES = 4.0
# Each pair is for (few, many) cycles, relative to the power of the sinusoid.
_MAX_RESIDUAL_POWER = (0.01, 0.6)
_MAX_RESIDUAL_AUTOCOVARIANCE = (0.001, 0.03)


def is_sinusoid(values: FloatArray) -> bool:
    """Whether the newest `SEGMENT_LENGTH` points of `values`, at any decimation, are a sinusoid.

    `values` is contiguous and in µS. A regular train of responses has harmonics, and is not one.
    """
    cycles, basis = _build_basis()
    return any(
        _fit_sinusoid(values[-SEGMENT_LENGTH * decimation :], decimation, cycles, basis)
        for decimation in DECIMATIONS
        if len(values) >= SEGMENT_LENGTH * decimation
    )


@cache
def _build_basis() -> tuple[FloatArray, NDArray[np.float32]]:
    """Cycle counts, and for each two orthonormal rows that are orthogonal to a linear trend."""
    slow = np.arange(0.875, _MANY_CYCLES, 1 / 32)
    cycles = np.append(slow, np.arange(_MANY_CYCLES, SEGMENT_LENGTH / 2, 1 / 8))
    phases = 2 * np.pi * np.outer(cycles, np.arange(SEGMENT_LENGTH) / SEGMENT_LENGTH)
    columns = np.stack([np.ones_like(phases), phases, np.cos(phases), np.sin(phases)], axis=2)
    basis = np.linalg.qr(columns).Q[:, :, 2:].transpose(0, 2, 1)
    return cycles, np.ascontiguousarray(basis, np.float32)


@reducing_kernel
def _fit_sinusoid(
    values: FloatArray, decimation: int, cycles: FloatArray, basis: NDArray[np.float32]
) -> bool:
    length = SEGMENT_LENGTH
    segment, mean, slope = np.empty(length, np.float32), 0.0, 0.0
    for i in range(length):
        total = 0.0
        for k in range(decimation):
            total += values[i * decimation + k] - values[0]
        segment[i] = total / decimation
        mean += segment[i] / length
        slope += segment[i] * (i - (length - 1) / 2) * 12 / (length * (length**2 - 1))
    for i in range(length):
        segment[i] -= mean + slope * (i - (length - 1) / 2)
    # A decimated segment needs only the frequencies that are too low for the previous one.
    max_cycles = length if decimation == 1 else 2 * _MANY_CYCLES + 1
    best, power, best_cosine, best_sine = 0, np.float32(0), np.float32(0), np.float32(0)
    for k in range(len(cycles)):
        if cycles[k] > max_cycles:
            break
        cosine = sine = np.float32(0)
        for i in range(length):
            cosine += basis[k, 0, i] * segment[i]
            sine += basis[k, 1, i] * segment[i]
        if cosine**2 + sine**2 > power:
            best, power, best_cosine, best_sine = k, cosine**2 + sine**2, cosine, sine
    residual_power = lag_1 = lag_2 = previous = earlier = 0.0
    for i in range(length):
        residual = segment[i] - best_cosine * basis[best, 0, i] - best_sine * basis[best, 1, i]
        residual_power += residual**2
        lag_1, lag_2 = lag_1 + residual * previous, lag_2 + residual * earlier
        previous, earlier = residual, previous
    index = int(cycles[best] >= _MANY_CYCLES)
    return bool(
        power > length * _MIN_AMPLITUDE**2 / 2
        and residual_power < _MAX_RESIDUAL_POWER[index] * power
        and max(abs(lag_1), abs(lag_2)) < _MAX_RESIDUAL_AUTOCOVARIANCE[index] * power
    )
