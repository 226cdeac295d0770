"""The marginal likelihood of one latent function, over its prior mean and its kernel together."""

import numpy as np
from scipy import linalg, optimize

from eccrine.core.arrays import BoolArray, FloatArray
from eccrine.models.phgp.gp import (
    GpInputs,
    LatentFunction,
    compute_rbf_kernel,
    compute_squared_distances,
)
from eccrine.models.phgp.priors import Hyperprior, Prior
from eccrine.training.phgp import laplace

_JITTER = 1e-6
_KERNEL_STEP = 0.3
_CURVATURE_ROWS = 1000
_NO_KERNEL = -25.0  # a log signal variance at which the kernel has no effect
_KERNEL_DEVIATION = 1.0  # of the Gaussian hyperprior on each of the kernel's log parameters


class MarginalLikelihood:
    """A function of θ = (log signal variance, log length scales..., the prior's parameters...).

    With `centres`, K is its projection onto them (the deterministic training conditional).
    Without, the GP is exact.
    """

    def __init__(
        self,
        gp_inputs: GpInputs,
        positive: BoolArray,
        weight: FloatArray,
        prior: Prior,
        centres: FloatArray | None,
        scale_count: int = 1,
    ) -> None:
        points, self._regressors = gp_inputs
        self._positive, self._weight, self._prior = positive, weight, prior
        self._cross_distances = compute_squared_distances(
            points, points if centres is None else centres, scale_count
        )
        self._centre_distances = (
            None if centres is None else compute_squared_distances(centres, centres, scale_count)
        )
        self._a = np.zeros(len(points))

    def fit(
        self,
        weights_spread: float | FloatArray,
        *,
        kernel: bool = True,
        fixed_kernel: LatentFunction | None = None,
    ) -> LatentFunction:
        """Maximize the evidence times the hyperpriors, starting from their means.

        With `fixed_kernel`, its kernel parameters are kept, and only the prior mean is optimized.
        """
        log_length = 0.5 * np.log(np.median(self._cross_distances.sum(axis=0)) + 1e-12)
        kernel_mean = [0.0 if kernel else _NO_KERNEL] + [log_length] * len(self._cross_distances)
        if fixed_kernel:
            kernel_mean = np.log(
                [fixed_kernel.signal_variance, *fixed_kernel.length_scales]
            ).tolist()
        hyperprior = self._prior.build_hyperprior(self._regressors.shape[-1], weights_spread)
        theta_mean = np.append(kernel_mean, hyperprior.mean)
        deviation = np.append([_KERNEL_DEVIATION] * len(kernel_mean), hyperprior.deviation)
        # In these coordinates the curvature is nearly isotropic, so L-BFGS needs few steps.
        basis = linalg.block_diag(
            _KERNEL_STEP * np.eye(len(kernel_mean)), self._compute_whitening(hyperprior)
        )

        def compute_loss(x: FloatArray) -> tuple[float, FloatArray]:
            value, gradient, _ = self(theta_mean + basis @ x)
            z = basis @ x / deviation
            return 0.5 * float(z @ z) - value, (z / deviation - gradient) @ basis

        kernel_limit = 0 if fixed_kernel else 8 / _KERNEL_STEP
        limit = np.where(np.arange(len(theta_mean)) < len(kernel_mean), kernel_limit, np.inf)
        result = optimize.minimize(
            compute_loss,
            np.zeros_like(theta_mean),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(-limit, limit),
            options={"ftol": 1e-6, "maxcor": 30},
        )
        return self(theta_mean + basis @ result.x)[2]

    def _compute_whitening(self, hyperprior: Hyperprior) -> FloatArray:
        """Return the inverse root of the loss's approximate Hessian for the prior's parameters."""
        rows = self._regressors[:: -(-len(self._weight) // _CURVATURE_ROWS), :1]
        slopes = self._prior.compute_jacobian(hyperprior.mean, rows)
        # A logistic likelihood's curvature is at most 0.25, and less where it is confident.
        curvature = 0.15 * self._weight.sum() / len(rows) * (slopes.T @ slopes)
        return np.linalg.inv(np.linalg.cholesky(curvature + np.diag(hyperprior.deviation**-2))).T

    def __call__(self, theta: FloatArray) -> tuple[float, FloatArray, LatentFunction]:
        """Return the log marginal likelihood, its gradient, and the posterior at θ."""
        variance = float(np.exp(theta[0]))
        lengths, parameters = (
            np.exp(theta[1 : 1 + len(self._cross_distances)]),
            theta[1 + len(self._cross_distances) :],
        )
        mean = self._prior.evaluate(parameters, self._regressors).mean(axis=1)
        cross = compute_rbf_kernel(self._cross_distances, variance, lengths)

        def approximate_posterior(covariance: laplace.Covariance) -> laplace.Posterior:
            return laplace.approximate_posterior(
                covariance, mean, self._positive, self._weight, self._a
            )

        # Each term pairs (the gradient for a kernel matrix) × (that matrix) with its distances.
        if self._centre_distances is None:
            value, a, u, shrinkage = approximate_posterior(laplace.ExactCovariance(cross))
            coefficients = a
            terms = [((np.outer(a / 2 + u, a) - shrinkage / 2) * cross, self._cross_distances)]
        else:
            centre_kernel = compute_rbf_kernel(self._centre_distances, variance, lengths)
            centre_kernel[np.diag_indices_from(centre_kernel)] *= 1 + _JITTER
            identity = np.eye(len(centre_kernel))
            whiten = linalg.solve_triangular(
                np.linalg.cholesky(centre_kernel), identity, lower=True
            )
            phi = cross @ whiten.T
            projection = phi @ whiten
            value, a, u, rp = approximate_posterior(laplace.LowRankCovariance(phi, projection))
            coefficients, shrinkage = a @ projection, projection.T @ rp
            doubled_gradient = np.outer(a + u, coefficients) + np.outer(a, u @ projection) - rp
            terms = [
                (doubled_gradient * cross, self._cross_distances),
                (projection.T @ doubled_gradient * centre_kernel / -2, self._centre_distances),
            ]
        self._a = a

        _, draw_count, input_count = self._regressors.shape
        rows = self._regressors.reshape(-1, input_count)
        row_weight = np.repeat(a + u, draw_count) / draw_count
        gradient = np.concatenate(
            [
                [sum(term.sum() for term, _ in terms)],
                sum(np.tensordot(distances, term) for term, distances in terms) / lengths**2,
                self._prior.compute_gradient(parameters, rows, row_weight),
            ]
        )
        return (
            value,
            gradient,
            LatentFunction(parameters, variance, lengths, coefficients, shrinkage),
        )
