"""Laplace's approximation for a GP classifier with the logistic link and any prior mean.

Rasmussen and Williams' algorithms 3.1 and 5.1, with f − m in place of f. They need only products
with K and with R = (K + W⁻¹)⁻¹, so the exact and the sparse GP share them.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg
from scipy.special import expit

from eccrine.core.arrays import BoolArray, FloatArray

_MAX_NEWTON_STEPS = 100
_TOLERANCE = 1e-9


class Curvature(NamedTuple):
    """K combined with the likelihood's curvature W."""

    multiply_r: Callable[[FloatArray], FloatArray]
    half_log_det: float  # of I + KW
    # W times the diagonal of (K⁻¹ + W)⁻¹, and R·P for the projection P. Both are needed only once.
    compute_final_terms: Callable[[], tuple[FloatArray, FloatArray]]


class Covariance(Protocol):
    """The prior covariance K of the training windows' latent values."""

    def multiply(self, vector: FloatArray) -> FloatArray:
        """Return K·vector."""

    def compute_curvature(self, w: FloatArray) -> Curvature:
        """Factorize I + KW, for the diagonal `w` of W."""


class ExactCovariance:
    """A dense K, whose projection P is the identity."""

    def __init__(self, k: FloatArray) -> None:
        self._k = k

    def multiply(self, vector: FloatArray) -> FloatArray:
        return self._k @ vector

    def compute_curvature(self, w: FloatArray) -> Curvature:
        root = np.sqrt(w)
        b = root[:, None] * self._k * root
        b[np.diag_indices_from(b)] += 1
        factor = linalg.cholesky(b, lower=True, overwrite_a=True, check_finite=False)

        def multiply_r(x: FloatArray) -> FloatArray:
            solved: FloatArray = linalg.cho_solve((factor, True), root * x, check_finite=False)
            return root * solved

        def compute_final_terms() -> tuple[FloatArray, FloatArray]:
            lower = linalg.lapack.dpotri(factor, lower=True)[0]
            inverse = lower + np.tril(lower, -1).T
            return 1 - np.diag(inverse), root[:, None] * inverse * root

        return Curvature(multiply_r, float(np.log(np.diag(factor)).sum()), compute_final_terms)


class LowRankCovariance:
    """K = ΦΦᵀ, in time linear in the number of windows."""

    def __init__(self, phi: FloatArray, projection: FloatArray) -> None:
        self._phi, self._projection = phi, projection

    def multiply(self, vector: FloatArray) -> FloatArray:
        return self._phi @ (self._phi.T @ vector)

    def compute_curvature(self, w: FloatArray) -> Curvature:
        phi = self._phi
        weighted = w[:, None] * phi
        precision = np.eye(phi.shape[1]) + phi.T @ weighted
        inverse = np.linalg.inv(precision)

        def multiply_r(x: FloatArray) -> FloatArray:
            product: FloatArray = (w * x.T).T - weighted @ (inverse @ (weighted.T @ x))
            return product

        def compute_final_terms() -> tuple[FloatArray, FloatArray]:
            return np.vecdot(weighted @ inverse, phi), multiply_r(self._projection)

        return Curvature(
            multiply_r, float(np.linalg.slogdet(precision).logabsdet) / 2, compute_final_terms
        )


class Posterior(NamedTuple):
    """The approximation at the mode f̂ = m + K·a.

    The evidence's gradient is a + u for m, and ½(aaᵀ − R + uaᵀ + auᵀ) for K.
    """

    log_evidence: float
    a: FloatArray
    u: FloatArray
    rp: FloatArray


def approximate_posterior(
    covariance: Covariance,
    mean: FloatArray,
    positive: BoolArray,
    weight: FloatArray,
    start: FloatArray,
) -> Posterior:
    """Find the mode by Newton's method from a = `start`. Each window counts `weight` times."""
    sign = np.where(positive, 1.0, -1.0)

    def compute_objective(a: FloatArray) -> tuple[float, FloatArray]:
        offset = covariance.multiply(a)
        value = -0.5 * a @ offset - weight @ np.logaddexp(0, -sign * (mean + offset))
        return float(value), offset

    a = max(start, np.zeros_like(start), key=lambda a: compute_objective(a)[0])
    value, offset = compute_objective(a)
    for _ in range(_MAX_NEWTON_STEPS):
        p = expit(mean + offset)
        w = weight * p * (1 - p)
        curvature = covariance.compute_curvature(w)
        residual = weight * (positive - p) - a
        if np.abs(residual).max() < _TOLERANCE:
            break
        step = residual - curvature.multiply_r(covariance.multiply(residual))
        while (trial := compute_objective(a + step))[0] < value - 1e-9 * (1 + abs(value)):
            step /= 2
        a, (value, offset) = a + step, trial

    # The determinant depends on the mode, which moves with m and K.
    leverage, rp = curvature.compute_final_terms()
    through_mode = -0.5 * leverage * (1 - 2 * p)
    u = through_mode - curvature.multiply_r(covariance.multiply(through_mode))
    return Posterior(value - curvature.half_log_det, a, u, rp)
