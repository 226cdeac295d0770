"""The cvxEDA problem for one length and rate (Greco et al., IEEE TBME 63(4), 2016).

    minimise  ½‖Mq + Bℓ + Cd − y‖² + α·Σ(Aq) + ½γ‖ℓ‖²     subject to  Aq ≥ 0

    driver = Aq      phasic = Mq      tonic = Bℓ + Cd

α is not scale-free, so y is always in µS, unscaled.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from eccrine.core.arrays import BoolArray, FloatArray, IntArray

TAU_SLOW_S = 2.0
TAU_FAST_S = 0.7
KNOT_S = 10.0
ALPHA = 8e-4
GAMMA = 1e-2


class CvxEdaProblem(NamedTuple):
    """The problem's structure, in the form that the kernels read.

    Attributes
    ----------
    ar
        A's three diagonals. M's are (1, 2, 1).
    modes
        M/A as two decaying exponentials: their poles, their gains, and the direct term.
    basis
        Shape (sample_count, 6). A row holds the four splines that are non-zero at that sample (j −
        1 to j + 2 between knots j and j + 1), then its row of C.
    columns
        The index in x = (q, ℓ, d) of each entry of `basis`.
    gram
        Shape (span_count, 6, 6): basisᵀ·basis over each span between two knots.
    sample_weights
        Shape (sample_count,): 1, or 0 for a sample that is left out of the fit.
    """

    sample_count: int
    knot_samples: int
    spline_count: int
    alpha: float
    gamma: float
    ar: tuple[float, float, float]
    modes: tuple[float, float, float, float, float]
    basis: FloatArray
    columns: IntArray
    gram: FloatArray
    sample_weights: FloatArray

    @classmethod
    def build(cls, sample_count: int, rate_hz: float) -> "CvxEdaProblem":
        """Build the problem for `sample_count` samples at `rate_hz`."""
        knot_samples = round(KNOT_S * rate_hz)
        spline_count = int(np.ceil(sample_count / knot_samples + 0.5))
        a, b = 1 / (TAU_SLOW_S * rate_hz), 1 / (TAU_FAST_S * rate_hz)
        ar = np.array([(b + 2) * (a + 2), 2 * a * b - 8, (b - 2) * (a - 2)]) * rate_hz / (b - a)
        poles = np.array([(2 - a) / (2 + a), (2 - b) / (2 + b)])
        direct = np.array([1 / (2 + a), -1 / (2 + b)]) / rate_hz
        modes = (*poles, *(direct * (1 + poles)), direct.sum())

        triangle = knot_samples - np.abs(np.arange(-knot_samples, knot_samples + 1.0))
        spline = np.convolve(triangle, triangle)
        pieces = (spline[:-1] / spline.max()).reshape(4, knot_samples)[::-1].T
        basis = np.empty((sample_count, 6))
        basis[:, :4] = np.resize(pieces, (sample_count, 4))
        basis[:, 4] = 1
        basis[:, 5] = np.arange(1, sample_count + 1) / sample_count
        spline_indices = np.arange(sample_count)[:, None] // knot_samples + np.arange(-1, 3)
        basis[:, :4] *= (spline_indices >= 0) & (spline_indices < spline_count)
        drift_columns = np.broadcast_to([spline_count, spline_count + 1], (sample_count, 2))
        columns = sample_count + np.hstack(
            [spline_indices.clip(0, spline_count - 1), drift_columns]
        )
        sizes, gram = (
            (sample_count, knot_samples, spline_count),
            _compute_span_grams(basis, knot_samples),
        )
        return cls(
            *sizes, ALPHA, GAMMA, tuple(ar), modes, basis, columns, gram, np.ones(sample_count)
        )

    def exclude_samples(self, is_missing: BoolArray) -> "CvxEdaProblem":
        """Return the problem without the residuals of some samples, for `solver` only.

        The signal must be 0 at those samples, where the solution's tonic component is 0 too.
        """
        sample_weights = np.where(is_missing, 0.0, 1.0)
        basis = self.basis * sample_weights[:, None]
        gram = _compute_span_grams(basis, self.knot_samples)
        return self._replace(basis=basis, gram=gram, sample_weights=sample_weights)

    def build_matrices(self) -> tuple[sparse.csc_matrix, sparse.csc_matrix]:
        """Return [M B C] and [A 0 0], which map x = (q, ℓ, d) to the fit and to the driver."""
        n = self.sample_count
        lags = np.arange(n)[:, None] - np.arange(3)

        def build_matrix(values: FloatArray, columns: IntArray) -> sparse.csc_matrix:
            is_nonzero = (columns >= 0) & (values != 0)
            entries = (values[is_nonzero], (is_nonzero.nonzero()[0], columns[is_nonzero]))
            return sparse.csc_matrix(entries, shape=(n, n + self.spline_count + 2))

        values = np.hstack([np.broadcast_to([1.0, 2.0, 1.0], (n, 3)), self.basis])
        fit = build_matrix(values, np.hstack([lags, self.columns]))
        return fit, build_matrix(np.broadcast_to(self.ar, (n, 3)), lags)


def _compute_span_grams(basis: FloatArray, knot_samples: int) -> FloatArray:
    spans = np.zeros((-(-len(basis) // knot_samples), knot_samples, 6))
    spans.reshape(-1, 6)[: len(basis)] = basis
    return spans.transpose(0, 2, 1) @ spans
