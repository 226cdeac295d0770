"""Find the skin conductance responses in a run of EDA. This uses later samples.

The peaks of cvxEDA's driver propose onsets. All amplitudes are then fitted together, with a spline
for the level and a response shape that is estimated from the same run, so overlapping responses
keep their own size. Each response may deviate from that shape in timing and duration.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from eccrine.core.arrays import FloatArray, IntArray
from eccrine.models import decompose
from eccrine.models.jit import kernel, reducing_kernel

_MIN_SEPARATION_S = 1.0
_SMOOTHING_S = 0.3  # the deviation of the Gaussian for the driver and the slope
_MIN_NOISE_US = 0.004  # real responses deviate from any shape by about this much
_NOISE_FACTOR = 6.0  # the smallest amplitude, in deviations of the noise's mean over 1 s
_MIN_UPTURN_PER_S = 0.15  # the gain in slope at an onset, relative to the amplitude
_KNOT_S = 20.0
_LEAD_S = 2.0  # how long before its onset a shape starts
_SHIFT_DEVIATION_S, _MAX_SHIFT_S, _STRETCH_DEVIATION = 0.25, 0.4, 0.2
_RECOVERY_TIME_CONSTANTS_S = (2.0, 3.0, 4.5, 7.0)
_RISE_PARAMETERS_S = ((0.5, 0.15), (0.75, 0.25), (1.1, 0.4))
# Each fit removes the responses below this fraction of the smallest amplitude.
_PRUNING_FRACTIONS = (0.5, 0.5, 1.0, 1.0)


class ResponseDecomposition(NamedTuple):
    """`tonic_us` has a value for each sample, and the others one for each response."""

    tonic_us: FloatArray
    onsets_s: FloatArray  # from the first sample, increasing
    amplitudes_us: FloatArray  # the height that the response would reach alone


class _Shape(NamedTuple):
    """A Bateman function, convolved with a Gaussian burst."""

    recovery_s: float = 3.0
    rise_s: float = 0.75
    burst_s: float = 0.25


class _Fit(NamedTuple):
    cost: float
    shape: _Shape
    amplitudes_us: FloatArray
    shifts_s: FloatArray


def decompose_responses(
    eda: FloatArray, rate_hz: float, threshold_us: float
) -> ResponseDecomposition:
    """Return the tonic component and the responses of `eda`, in µS, of shape (sample_count,).

    The smallest response is `threshold_us`, or larger if the signal is too noisy for that.
    """
    tonic, _, driver = decompose(eda, rate_hz)
    # Third differences of white noise have 20 times its variance, and hardly respond to EDA.
    noise_us = max(1.4826 * float(np.median(np.abs(np.diff(eda, 3)))) / 20**0.5, _MIN_NOISE_US)
    min_amplitude_us = max(threshold_us, _NOISE_FACTOR * noise_us / rate_hz**0.5)
    distance = round(_MIN_SEPARATION_S * rate_hz)
    driver = gaussian_filter1d(driver, _SMOOTHING_S * rate_hz)
    upturns = _compute_upturns(eda, rate_hz, distance)
    onsets = find_peaks(driver, distance=distance, prominence=min_amplitude_us / 2, wlen=101)[0]
    onsets = onsets[upturns[onsets] >= _MIN_UPTURN_PER_S * min_amplitude_us]
    amplitudes_us, shape = 0.4 * driver[onsets], _Shape()
    for iteration, fraction in enumerate(_PRUNING_FRACTIONS):
        problem = (eda, rate_hz, noise_us, onsets, amplitudes_us)
        if iteration == 1:
            shapes = [shape._replace(recovery_s=x) for x in _RECOVERY_TIME_CONSTANTS_S]
            shape = min(shapes, key=lambda x: _fit_amplitudes(*problem, x).cost)
            shapes = [_Shape(shape.recovery_s, *x) for x in _RISE_PARAMETERS_S]
        else:
            shapes = [shape]
        _, shape, amplitudes_us, shifts_s = min(_fit_amplitudes(*problem, x) for x in shapes)
        # Without an upturn in the signal itself, an amplitude only compensates for a misfit.
        is_response = amplitudes_us >= fraction * min_amplitude_us
        is_response &= upturns[onsets] >= _MIN_UPTURN_PER_S * amplitudes_us
        shifts = (shifts_s.clip(-_MAX_SHIFT_S, _MAX_SHIFT_S) * rate_hz).round().astype(np.int64)
        impulses = np.zeros(len(eda))
        impulses[(onsets + shifts).clip(0, len(eda) - 1)[is_response]] = amplitudes_us[is_response]
        onsets = find_peaks(impulses, distance=distance)[0]
        amplitudes_us = impulses[onsets]
    return ResponseDecomposition(tonic, onsets / rate_hz, amplitudes_us)


def _compute_upturns(eda: FloatArray, rate_hz: float, width: int) -> FloatArray:
    """Return each sample's gain in slope over `width` samples each way, or 0 if no rise follows."""
    slopes = gaussian_filter1d(eda, _SMOOTHING_S * rate_hz, order=1) * rate_hz
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(slopes, width, "edge"), width + 1)
    earlier, later = windows[:-width].min(axis=1), windows[width:].max(axis=1)
    return np.asarray(np.where(later > 0, later - earlier, 0.0))


@lru_cache(maxsize=64)
def _build_templates(rate_hz: float, shape: _Shape) -> tuple[FloatArray, IntArray]:
    """Return the response, its derivatives by shift and stretch, a B-spline, and their lengths."""
    knot_samples = round(_KNOT_S * rate_hz)
    triangle = 1 - np.abs(np.arange(-knot_samples, knot_samples + 1)) / knot_samples
    spline = np.convolve(triangle, triangle) / knot_samples
    ages_s = (np.arange(len(spline)) / rate_hz - _LEAD_S).clip(0)
    response = np.exp(-ages_s / shape.recovery_s) - np.exp(-ages_s / shape.rise_s)
    response = gaussian_filter1d(response, shape.burst_s * rate_hz)
    response /= response.max()
    slope = np.gradient(response) * rate_hz
    length = round((_LEAD_S + 7 * shape.recovery_s) * rate_hz)
    templates = np.array([response, -slope, -slope * ages_s, spline])
    return templates, np.array([length, length, length, len(spline)])


def _fit_amplitudes(
    eda: FloatArray,
    rate_hz: float,
    noise_us: float,
    onsets: IntArray,
    amplitudes_us: FloatArray,
    shape: _Shape,
) -> _Fit:
    """Solve the ridge regression. The previous `amplitudes_us` scale the deviations' priors."""
    templates, lengths = _build_templates(rate_hz, shape)
    count, knot_samples = len(onsets), round(_KNOT_S * rate_hz)
    spline_starts = np.arange(-3 * knot_samples, len(eda), knot_samples)
    starts = np.concatenate([np.tile(onsets - round(_LEAD_S * rate_hz), 3), spline_starts])
    template_indices = np.arange(4).repeat([count, count, count, len(spline_starts)])
    precisions = np.full(len(starts), 1e-8)
    deviations = np.outer([_SHIFT_DEVIATION_S, _STRETCH_DEVIATION], amplitudes_us)
    precisions[count : 3 * count] += (noise_us / deviations.ravel()) ** 2
    # In time order, only nearby columns overlap, so the normal equations are banded.
    order, centered = np.argsort(starts, kind="stable"), eda - eda.mean()
    ends = (starts + lengths[template_indices])[order]
    bandwidth = int((starts[order].searchsorted(ends) - np.arange(len(ends))).max())
    band, products = np.zeros((bandwidth, len(starts))), np.zeros(len(starts))
    _fill_normal_equations(
        centered, templates, template_indices[order], starts[order], ends, band, products
    )
    band[0] += precisions[order]
    weights = np.empty(len(starts))
    weights[order] = solveh_banded(band, products, lower=True, check_finite=False)
    cost = float(centered @ centered - weights[order] @ products)
    shifts_s = weights[count : 2 * count] / np.maximum(weights[:count], _MIN_NOISE_US)
    return _Fit(cost, shape, weights[:count], shifts_s)


@kernel
def _fill_normal_equations(
    eda: FloatArray,
    templates: FloatArray,
    template_indices: IntArray,
    starts: IntArray,
    ends: IntArray,
    band: FloatArray,
    products: FloatArray,
) -> None:
    """Fill the lower band of XᵀX, and Xᵀy. Column i of X is a template from `starts[i]`."""
    for i in range(len(starts)):
        column, start, end = (
            templates[template_indices[i]],
            max(starts[i], 0),
            min(ends[i], len(eda)),
        )
        products[i] = _compute_dot_product(column[start - starts[i] :], eda[start:end])
        for j in range(i, min(i + len(band), len(starts))):
            start, stop = max(starts[j], 0), min(end, ends[j])
            if start < stop:
                other = templates[template_indices[j], start - starts[j] : stop - starts[j]]
                band[j - i, i] = _compute_dot_product(column[start - starts[i] :], other)


@reducing_kernel
def _compute_dot_product(longer: FloatArray, shorter: FloatArray) -> float:
    total = 0.0
    for index in range(len(shorter)):
        total += longer[index] * shorter[index]
    return total
