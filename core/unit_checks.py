"""Plausibility checks that detect a wrong unit in a whole recording.

Each takes values in the signal's standard unit, of shape (sample_count,) or (sample_count,
channel_count), and `rate_hz`. It returns a phrase that describes the error, or None. Faulty
segments pass: the pipeline rejects those window by window.
"""

from collections.abc import Callable

import numpy as np

from eccrine.core.arrays import BoolArray, FloatArray

UnitCheck = Callable[[FloatArray, float], str | None]

_MIN_CONDUCTANCE_US = 2e-4  # skin conductance in siemens is below this
_MAX_CONDUCTANCE_US = 100.0
_MIN_OPEN_CIRCUIT_US = -0.02
_BLOCK_S = 2.0


def find_conductance_error(values_us: FloatArray, rate_hz: float) -> str | None:
    """Check that `values_us` can be skin conductance."""
    values_us = values_us[np.isfinite(values_us)]
    # A rail or a missing-value code counts once in `levels_us`, however long it lasts.
    levels_us = np.unique(values_us)
    if len(levels_us) < 2:
        return None

    def compute_fraction(predicate: Callable[[FloatArray], BoolArray]) -> float:
        return float(min(predicate(values_us).mean(), predicate(levels_us).mean()))

    mean_us, deviation_us = values_us.mean(), values_us.std()
    is_standardized = abs(mean_us) < 0.05 and abs(deviation_us - 1) < 0.1
    is_centered = (
        mean_us < deviation_us / 4 and compute_fraction(lambda us: us < _MIN_OPEN_CIRCUIT_US) > 0.25
    )
    if is_standardized or (is_centered and levels_us[1] < 0):
        return "is often negative, so it is z-scored or filtered and not a conductance"
    is_integer = np.array_equal(levels_us, levels_us.round())
    is_high = compute_fraction(lambda us: us > _MAX_CONDUCTANCE_US) > (0.5 if is_integer else 0.95)
    if is_high or 0 < levels_us[-1] < _MIN_CONDUCTANCE_US:
        return f"would be about {np.median(levels_us):.3g} uS, outside the range of skin"
    return None


def create_amplitude_check(low: float, high: float, unit: str) -> UnitCheck:
    """Return a check that the peak-to-peak amplitude of 2 s blocks can be from `low` to `high`."""

    def find_amplitude_error(values: FloatArray, rate_hz: float) -> str | None:
        starts = np.arange(0, len(values), max(1, int(min(_BLOCK_S * rate_hz, len(values)))))
        amplitudes = np.fmax.reduceat(values, starts) - np.fmin.reduceat(values, starts)
        amplitudes = amplitudes[np.isfinite(amplitudes) & (amplitudes > 0)]
        if _is_outside_range(amplitudes, low, high):
            return (
                f"would have a peak-to-peak amplitude of {np.median(amplitudes):.3g} {unit}, "
                f"outside {low:g} to {high:g}"
            )
        return None

    return find_amplitude_error


def create_level_check(low: float, high: float, unit: str) -> UnitCheck:
    """Return a check that the level, or the norm over channels, can be from `low` to `high`."""

    def find_level_error(values: FloatArray, rate_hz: float) -> str | None:
        levels = values if values.ndim == 1 else np.linalg.norm(values, axis=1)
        levels = levels[np.isfinite(levels) & (levels != 0)]  # devices send 0 for "no reading"
        if _is_outside_range(levels, low, high):
            return f"would be about {np.median(levels):.3g} {unit}, outside {low:g} to {high:g}"
        return None

    return find_level_error


def _is_outside_range(values: FloatArray, low: float, high: float) -> bool:
    """Return whether 90% of `values` are below `low`, or 90% are above `high`."""
    return bool(len(values) and (np.quantile(values, 0.9) < low or np.quantile(values, 0.1) > high))
