"""The posterior of the prior mean's parameters, and the domain of inputs that a fit covers."""

import numpy as np

from eccrine.core.arrays import FloatArray, IntArray

# Added to the inputs' correlation matrix, so that a small departure from a near-exact linear
# relation between features is not far from the data.
_DOMAIN_RIDGE = 0.3
_DOMAIN_PERCENTILE = 99
_DOMAIN_MARGIN = 2.0  # the limit, as a multiple of that percentile of the training distances


def compute_parameter_covariance(
    jacobian: FloatArray,
    residual: FloatArray,
    curvature: FloatArray,
    subject: IntArray,
    prior_deviation: FloatArray,
) -> FloatArray:
    """Return the cluster-robust covariance H⁻¹(J + P)H⁻¹, with subjects as the clusters.

    H is the Hessian of the negative log posterior, P the hyperprior's precision, and J the scatter
    of the subjects' score vectors. With independent windows J + P tends to H, which gives Laplace's
    approximation. P keeps the hyperprior's variance in directions that the data does not constrain.

    `jacobian` has shape (window_count, parameter_count). `residual` and `curvature` are the first
    and the negated second derivative of each window's weighted log likelihood for its latent value.
    """
    precision = np.diag(prior_deviation**-2)
    inverse_hessian = np.linalg.inv(jacobian.T @ (curvature[:, None] * jacobian) + precision)
    subjects, subject_index = np.unique(subject, return_inverse=True)
    scores = np.zeros((len(subjects), jacobian.shape[1]))
    np.add.at(scores, subject_index, residual[:, None] * jacobian)
    scores -= scores.mean(axis=0)
    scatter = scores.T @ scores * len(subjects) / max(len(subjects) - 1, 1)
    return np.asarray(inverse_hessian @ (scatter + precision) @ inverse_hessian)


def fit_domain(standardized_inputs: FloatArray) -> FloatArray:
    """Return `PhGP.domain`: a Mahalanobis metric, scaled so that its limit is 1.

    `standardized_inputs` has shape (window_count, input_count), and is not clipped.
    """
    z = standardized_inputs
    metric = np.linalg.inv(z.T @ z / len(z) + _DOMAIN_RIDGE * np.eye(z.shape[1]))
    typical = np.percentile(np.vecdot(z @ metric, z), _DOMAIN_PERCENTILE)
    # A few similar subjects understate how much subjects differ.
    return np.asarray(metric / (_DOMAIN_MARGIN**2 * max(typical, z.shape[1])))
