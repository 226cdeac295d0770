"""Causal anti-aliasing and band-pass filters, each designed for its source's rate."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eccrine.core.arrays import FloatArray

ComplexArray = NDArray[np.complex128]

EEG_BAND_HZ = (4.0, 45.0)

_ORDER = 8
_ATTENUATION_DB = 60.0
_SAME_RATE_RATIO = 1.01  # a measured rate is never exactly the nominal one
_DELAY_FREQUENCY_HZ = 0.25  # where the EDA filter's phase delay is evaluated
_MAINS_STOP_HZ = 49.0
_RIPPLE_DB = 0.1
_EEG_SETTLING_S = 0.2


class FilterDesign(NamedTuple):
    """The filter and the interpolation kernel of a `Resampler`."""

    sections: FloatArray  # second-order sections, shape (section_count, 6)
    passes_dc: bool
    half_width: int  # the samples on each side that interpolation reads; 1 is linear
    delay_s: float
    settling_s: float  # the duration of the transient after a gap


def is_filtered(rate_hz: float, grid_hz: float) -> bool:
    """Whether EDA at `rate_hz` needs an anti-aliasing filter before resampling to `grid_hz`."""
    return rate_hz > grid_hz * _SAME_RATE_RATIO


@lru_cache(maxsize=64)
def design_eda_filter(rate_hz: float, grid_hz: float) -> FilterDesign:
    """Design a Chebyshev II low-pass that stops at the Nyquist frequency of `grid_hz`.

    This type has a flat passband, and a short delay for its steepness.
    """
    if not is_filtered(rate_hz, grid_hz):
        return FilterDesign(np.empty((0, 6)), True, 1, 0.0, 0.0)
    # Equal to scipy.signal.cheby2, whose import takes longer than Numba's (measured: about 1.4
    # times as long) and would be added to every start.
    angles = np.pi * (np.arange(_ORDER // 2)[::-1] + 0.5) / _ORDER
    pole_offset = np.arcsinh(np.sqrt(10 ** (_ATTENUATION_DB / 10) - 1)) / _ORDER
    edge = np.tan(np.pi * grid_hz / 2 / rate_hz)
    analog_roots = (
        1j * edge / np.cos([angles, angles + 1j * pole_offset])
    )  # the zeros, and the poles
    roots = (1 + analog_roots) / (1 - analog_roots)
    numerators, denominators = np.stack(
        [np.ones(roots.shape), -2 * roots.real, np.abs(roots) ** 2], axis=2
    )
    numerators *= (denominators.sum(axis=1) / numerators.sum(axis=1))[:, None]
    angular_frequency = 2 * np.pi * _DELAY_FREQUENCY_HZ
    delay_phasors = np.exp(-1j * angular_frequency / rate_hz * np.arange(3))
    delay_s = (
        -np.angle(np.prod(numerators @ delay_phasors / (denominators @ delay_phasors)))
        / angular_frequency
    )
    return FilterDesign(
        np.hstack([numerators, denominators]), True, 1, float(delay_s), 2 * float(delay_s)
    )


@lru_cache(maxsize=64)
def design_eeg_filter(rate_hz: float, grid_hz: float) -> FilterDesign:
    """Design a filter that passes `EEG_BAND_HZ` and stops mains. Its delay is not corrected.

    It equals scipy.signal's `butter` and `ellip`, whose import would double the daemon's start-up.
    """
    low_edge, high_edge, stop_edge = np.tan(
        np.pi * np.array([*EEG_BAND_HZ, _MAINS_STOP_HZ]) / rate_hz
    )
    highpass_poles = low_edge * np.exp(1j * np.pi * np.array([7, 5]) / 8)  # Butterworth, order 4
    zeros, poles, dc_gain = _design_elliptic_prototype(high_edge / stop_edge)
    sections = [_create_section(1, _apply_bilinear(pole), -1) for pole in highpass_poles]
    for zero, pole in zip(high_edge * zeros, high_edge * poles, strict=True):
        # The real pole of an odd order has its zero at infinity.
        digital_zero = _apply_bilinear(zero) if zero else -1
        sections.append(_create_section(digital_zero, _apply_bilinear(pole), 1, is_pair=bool(zero)))
    sections[-1][:3] *= dc_gain
    # Linear interpolation would lose a third of the power at 30 Hz, and only on slow devices.
    return FilterDesign(np.vstack(sections), False, 4, 0.0, _EEG_SETTLING_S)


def _design_elliptic_prototype(selectivity: float) -> tuple[ComplexArray, ComplexArray, float]:
    """Return one of each conjugate pair of zeros and poles, and the gain at 0 Hz.

    The analog low-pass has its edge at 1 rad/s, and the lowest order that reaches
    `_ATTENUATION_DB` at 1 / `selectivity`. A real pole is paired with a zero of 0.
    """
    from scipy.special import ellipj, ellipk, ellipkinc, ellipkm1  # only EEG needs this import

    ripple_squared = 10 ** (_RIPPLE_DB / 10) - 1
    discrimination = ripple_squared / (10 ** (_ATTENUATION_DB / 10) - 1)
    period_ratio = ellipkm1(discrimination) / ellipk(discrimination)
    order = int(np.ceil(period_ratio * ellipk(selectivity**2) / ellipkm1(selectivity**2)))
    # The parameter that solves the degree equation, from the theta series of its nome.
    nome, terms = np.exp(-np.pi * period_ratio / order), np.arange(12)
    theta_ratio = (nome ** (terms * (terms + 1))).sum() / (2 * (nome ** (terms**2)).sum() - 1)
    parameter = 16 * nome * theta_ratio**4
    step = ellipk(parameter) / order
    sn, cn, dn, _ = ellipj(step * np.arange(1 - order % 2, order, 2), parameter)
    offset = ellipkinc(np.arctan(ripple_squared**-0.5), 1 - discrimination) / ellipk(discrimination)
    offset_sn, offset_cn, offset_dn, _ = ellipj(step * offset, 1 - parameter)
    poles = -(cn * dn * offset_sn * offset_cn + 1j * sn * offset_dn) / (1 - (dn * offset_sn) ** 2)
    zeros = 1j / np.sqrt(parameter) / np.where(sn, sn, np.inf)
    return zeros, poles, 1.0 if order % 2 else (1 + ripple_squared) ** -0.5


def _apply_bilinear(analog_root: complex) -> complex:
    return (1 + analog_root) / (1 - analog_root)


def _create_section(zero: complex, pole: complex, z: int, *, is_pair: bool = True) -> FloatArray:
    """Return a section with gain 1 at `z`, which is 1 for 0 Hz or -1 for the Nyquist frequency."""
    numerator, denominator = (
        np.array([1, -2 * root.real, abs(root) ** 2] if is_pair else [1, -root.real, 0], float)
        for root in (zero, pole)
    )
    powers = np.array([1, z, 1])
    return np.hstack([numerator * (denominator @ powers) / (numerator @ powers), denominator])
