"""Proved bounds on a GP's probabilities over a box, by branch and bound (Blaas et al., 2020).

The proofs are in exact arithmetic. Rounding is not controlled; a fixed allowance is added for it.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.models.baseline import Baseline, compute_prior_inputs
from eccrine.models.phgp.gp import LatentFunction, PhGP, apply_link, combine_one_vs_rest
from eccrine.models.phgp.priors import Prior

_ROUNDING_ALLOWANCE = 1e-9


class RangeBounds(NamedTuple):
    """The largest range of any label's probability: `lower` is attained, and `upper` is proved."""

    lower: float
    upper: float


class Box(NamedTuple):
    """The lowest and highest corner, each of shape (sample_count + feature_count,)."""

    low: FloatArray
    high: FloatArray


class BoundSolver:
    """Bounds a GP over a box in which samples and log features vary independently.

    `baseline` is constant. `offsets`, of shape (draw_count, feature_count), is added to the
    features for each Monte Carlo draw.
    """

    def __init__(self, gp: PhGP, baseline: Baseline | None, offsets: FloatArray) -> None:
        self._gp, self._baseline, self._offsets = gp, baseline, offsets
        # Both moments are built from sums of kernel values: the mean from one, and the variance
        # from the squares of the rest.
        self._sums = [
            np.vstack([x.coefficients, _compute_matrix_root(x.shrinkage)]) for x in gp.latents
        ]

    def bound_range(self, box: Box, tolerance: float, max_boxes: int = 400) -> RangeBounds:
        """Split `box` until the bounds are within `tolerance`, or `max_boxes` have been bounded."""
        feature_count = self._offsets.shape[1]
        scale = np.full(len(box.low), self._gp.scaling.raw_deviation)
        scale[-feature_count:] = self._gp.scaling.input_deviation[:feature_count]
        attained = self._find_attained_extremes(box)
        open_boxes, closed_bounds = deque([(box, self.bound_probabilities(box))]), []
        for _ in range(max_boxes // 2):
            while open_boxes and _is_within(open_boxes[0][1], attained, tolerance / 2):
                closed_bounds.append(open_boxes.popleft()[1])
            if not open_boxes:
                break
            (low, high), bounds = open_boxes.popleft()
            split_mask = np.arange(len(low)) == np.argmax((high - low) / scale)
            middle = (low + high) / 2
            for half in (
                Box(low, np.where(split_mask, middle, high)),
                Box(np.where(split_mask, middle, low), high),
            ):
                attained = _compute_hull([attained, self._find_attained_extremes(half)])
                open_boxes.append((half, np.clip(self.bound_probabilities(half), *bounds)))
        proved = _compute_hull([attained, *closed_bounds, *(bounds for _, bounds in open_boxes)])
        return RangeBounds(
            float(np.ptp(attained, axis=0).max()),
            float(np.ptp(proved, axis=0).max()) + _ROUNDING_ALLOWANCE,
        )

    def bound_probabilities(self, box: Box) -> FloatArray:
        """Return lower and upper bounds on the probabilities in `box`, shape (2, label_count)."""
        points, regressors = self._gp.scaling.transform(*self._split_inputs(np.array(box)))
        probabilities = []
        for latent, sums in zip(self._gp.latents, self._sums, strict=True):
            minima = _bound_kernel_sums(np.vstack([sums, -sums]), latent, self._gp.centres, *points)
            sum_bounds = np.array([minima[: len(sums)], -minima[len(sums) :]])
            draws = zip(*regressors, strict=True)
            prior = np.mean(
                [self._gp.prior.compute_bounds(latent.parameters, *x) for x in draws], axis=0
            )
            roots = sum_bounds[:, 1:]
            explained_variance = np.array([np.abs(roots).max(axis=0), np.clip(0, *roots)]) ** 2
            variance = np.maximum(latent.signal_variance - explained_variance.sum(axis=1), 0)
            if latent.covariance is not None:
                variance += _bound_parameter_variance(self._gp.prior, latent, regressors)
            # The link is monotonic in each moment, so its extremes are at the corners.
            corners = apply_link((prior + sum_bounds[:, 0])[:, None], variance)
            probabilities.append((corners.min(), corners.max()))
        low, high = np.array(probabilities).T
        if len(low) == 1:
            return np.sort(combine_one_vs_rest(np.array([low, high])), axis=0)
        return np.array([low / (low + high.sum() - high), high / (high + low.sum() - low)])

    def _predict(self, points: FloatArray) -> FloatArray:
        return self._gp.predict(*self._split_inputs(points)).probabilities

    def _find_attained_extremes(self, box: Box) -> FloatArray:
        """Return the extremes over the centre and the corners that the gradients select."""
        centre, half_width = (box.low + box.high) / 2, (box.high - box.low) / 2
        steps = np.vstack([np.diag(half_width)[half_width > 0], np.zeros_like(half_width)])
        up, down = np.split(self._predict(centre + np.vstack([steps, -steps])), 2)
        corners = np.sign(up - down).T @ steps
        return _compute_hull([up, down, self._predict(centre + np.vstack([corners, -corners]))])

    def _split_inputs(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        windows, features = np.split(points, [-self._offsets.shape[1]], axis=1)
        return windows, compute_prior_inputs(features[:, None] + self._offsets, self._baseline)


def _bound_kernel_sums(
    weights: FloatArray,
    latent: LatentFunction,
    centres: FloatArray,
    low: FloatArray,
    high: FloatArray,
) -> FloatArray:
    """For each row of `weights`, a lower bound on Σ weight·kernel(x, centre) over a box of x.

    The kernel is exp(−z) for a scaled squared distance z. On z's interval a tangent lies below it
    and the chord above, and either makes the sum a separable quadratic in x.
    """
    scale = np.repeat(np.sqrt(0.5) / latent.length_scales, len(low) // len(latent.length_scales))
    # Measured from the box's centre, so that large levels do not cancel.
    offsets, half_width = (centres - (low + high) / 2) * scale, (high - low) / 2 * scale
    is_free = half_width > 0
    fixed_distance = (offsets[:, ~is_free] ** 2).sum(axis=1)
    offsets, half_width = offsets[:, is_free], half_width[is_free]
    min_distance = fixed_distance + (np.maximum(np.abs(offsets) - half_width, 0) ** 2).sum(axis=1)
    distance_range = (
        fixed_distance + ((np.abs(offsets) + half_width) ** 2).sum(axis=1) - min_distance
    )

    # Each line is given by a point on it and its slope.
    uses_tangent = weights > 0
    z = np.where(uses_tangent, min_distance + distance_range / 2, min_distance)
    chord = np.expm1(-np.maximum(distance_range, 1e-300)) / np.maximum(distance_range, 1e-300)
    value = weights * latent.signal_variance * np.exp(-z)
    slope = value * np.where(uses_tangent, -1.0, chord)

    at_centre = (value + slope * (fixed_distance + (offsets**2).sum(axis=1) - z)).sum(axis=1)
    a, b = slope.sum(axis=1, keepdims=True), np.abs(2 * slope @ offsets)
    is_interior = 2 * a * half_width > b
    x = np.where(is_interior, b / np.where(is_interior, 2 * a, 1), half_width)
    minima: FloatArray = at_centre + (a * x**2 - b * x).sum(axis=1)
    return minima


def _bound_parameter_variance(
    prior: Prior, latent: LatentFunction, regressors: FloatArray
) -> FloatArray:
    """Bound gᵀ·covariance·g over a box of shape (2, draw_count, regressor_count)."""
    assert latent.covariance is not None
    draws = zip(*regressors, strict=True)
    low, high = np.mean([prior.bound_jacobian(latent.parameters, *x) for x in draws], axis=0)
    centre, radius = (low + high) / 2, (high - low) / 2
    half_gradient = latent.covariance @ centre
    value, linear = centre @ half_gradient, 2 * np.abs(half_gradient) @ radius
    # The form is convex, so its tangent plane is a lower bound.
    quadratic = radius @ np.abs(latent.covariance) @ radius
    return np.array([max(value - linear, 0), value + linear + quadratic])


def _compute_matrix_root(matrix: FloatArray) -> FloatArray:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.sqrt(np.maximum(values, 0))).T)


def _compute_hull(arrays: list[FloatArray]) -> FloatArray:
    stacked = np.vstack(arrays)
    return np.array([stacked.min(axis=0), stacked.max(axis=0)])


def _is_within(bounds: FloatArray, attained: FloatArray, margin: float) -> bool:
    return bool(
        (bounds[0] >= attained[0] - margin).all() and (bounds[1] <= attained[1] + margin).all()
    )
