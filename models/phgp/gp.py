"""The PhGP predictor (Ghiasi et al.): a GP on the raw window around a physiological prior mean.

The paper's Raw-GP and Feat-GP differ only in what the kernel and the prior mean read.

Throughout, `windows` is raw EDA in µS, of shape (window_count, sample_count), and `inputs` is the
result of `compute_prior_inputs`, of shape (window_count, draw_count, input_count).
"""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from eccrine.core.arrays import BoolArray, FloatArray
from eccrine.models.jit import jitable, kernel, reducing_kernel
from eccrine.models.phgp.priors import Prior

Form = Literal["phgp", "raw-gp", "feat-gp"]

# In training deviations. Past it, a prior mean would turn one outlying feature into certainty.
INPUT_LIMIT = 4.0

_Numbers = TypeVar("_Numbers", float, FloatArray)


class GpPrediction(NamedTuple):
    """Probabilities, with the latent moments in log odds that they come from."""

    probabilities: FloatArray  # (window_count, label_count)
    uncertainty: FloatArray  # (window_count,): the largest latent standard deviation
    moments: FloatArray  # (latent_count, 2, window_count): the mean and the variance


class GpInputs(NamedTuple):
    """What the two parts of the GP read."""

    points: FloatArray  # (window_count, dimension_count), for the kernel
    regressors: FloatArray  # (window_count, draw_count, regressor_count), for the prior mean


@dataclass(frozen=True)
class Scaling:
    """The training set's moments: of each feature input, and of all raw samples together.

    `is_required` is False for the inputs of optional signals, which the kernel does not read.
    """

    form: Form
    input_mean: FloatArray
    input_deviation: FloatArray
    raw_mean: float
    raw_deviation: float
    is_required: BoolArray | None = None

    def transform(self, windows: FloatArray, inputs: FloatArray) -> GpInputs:
        """Standardize the arguments. This is monotonic, so it maps a box's corners to corners."""
        if self.form == "raw-gp":
            moments = (np.full(windows.shape[1], x) for x in (self.raw_mean, self.raw_deviation))
            return GpInputs(windows, _standardize_inputs(windows[:, None], *moments))
        scaled = _standardize_inputs(inputs, self.input_mean, self.input_deviation)
        if self.form == "phgp":
            return GpInputs(windows, scaled)
        points = scaled.mean(axis=1)
        return GpInputs(points if self.is_required is None else points * self.is_required, scaled)


@dataclass(frozen=True)
class LatentFunction:
    """One latent function's posterior:

        mean = prior mean + k·coefficients
        variance = signal_variance − kᵀ·shrinkage·k + gᵀ·covariance·g

    k is the kernel between a point and the centres, and g the prior mean's gradient for its
    parameters. The exact GP has this form too, with its training points as the centres.
    """

    parameters: FloatArray  # of the prior mean
    signal_variance: float
    length_scales: FloatArray  # one, or one for each patch
    coefficients: FloatArray
    shrinkage: FloatArray
    covariance: FloatArray | None = None  # of `parameters`; artifacts have it from format 3

    def compute_moments(self, prior: Prior, gp_inputs: GpInputs, centres: FloatArray) -> FloatArray:
        """Return the mean and the variance, with shape (2, window_count)."""
        moments = _compute_moments(
            gp_inputs.points,
            prior.evaluate(self.parameters, gp_inputs.regressors),
            centres,
            self.signal_variance,
            self.length_scales,
            self.coefficients,
            self.shrinkage,
        )
        if self.covariance is not None:
            jacobian = prior.compute_jacobian(self.parameters, gp_inputs.regressors)
            _add_quadratic_forms(moments[1], jacobian, self.covariance)
        return moments


@dataclass(frozen=True)
class PhGP:
    """With two labels there is one latent function, for the second. With more, one for each.

    Attributes
    ----------
    domain
        A matrix D such that zᵀ·D·z > 1 for standardized inputs z far outside the training data.
    fallback
        The fit without the optional signals, if there are any. It has the same scaling, centres
        and kernel, and gives the optional inputs no weight.
    """

    scaling: Scaling
    prior: Prior
    centres: FloatArray
    latents: tuple[LatentFunction, ...]
    domain: FloatArray | None = None
    fallback: "PhGP | None" = None

    def predict(self, windows: FloatArray, inputs: FloatArray) -> GpPrediction:
        """Classify windows in which every signal is present; otherwise call `blend` first."""
        return self.predict_scaled(self.scaling.transform(windows, inputs))

    def predict_scaled(self, gp_inputs: GpInputs) -> GpPrediction:
        """`predict` for the result of `scaling.transform`."""
        moments = np.array(
            [latent.compute_moments(self.prior, gp_inputs, self.centres) for latent in self.latents]
        )
        return GpPrediction(*_compute_probabilities(moments), moments)

    def compute_novelty(self, inputs: FloatArray) -> FloatArray:
        """Return each window's zᵀ·`domain`·z, or 0 if the model has no `domain`."""
        if self.domain is None:
            return np.zeros(len(inputs))
        scaling = self.scaling
        return _compute_novelty(inputs, scaling.input_mean, scaling.input_deviation, self.domain)

    def blend(self, presence: float) -> "PhGP":
        """Interpolate linearly from `fallback`, at a `presence` of 0, to this GP, at 1."""
        if self.fallback is None or presence >= 1:
            return self
        if presence <= 0:
            return self.fallback

        def interpolate_fields(absent: object, present: object, *names: str) -> dict[str, Any]:
            pairs = {name: (getattr(absent, name), getattr(present, name)) for name in names}
            return {name: a + presence * (b - a) for name, (a, b) in pairs.items()}

        names = ("parameters", "coefficients", "shrinkage", "covariance")
        latents = tuple(
            replace(absent, **interpolate_fields(absent, present, *names))
            for absent, present in zip(self.fallback.latents, self.latents, strict=True)
        )
        domain = interpolate_fields(self.fallback, self, "domain")
        return replace(self.fallback, latents=latents, **domain)


@jitable
def apply_link(mean: _Numbers, variance: _Numbers) -> _Numbers:
    """Average the logistic function over the latent Gaussian, by MacKay's approximation."""
    probability: _Numbers = np.exp(-np.logaddexp(0.0, -mean / np.sqrt(1 + np.pi / 8 * variance)))
    return probability


@kernel
def combine_one_vs_rest(binary_probabilities: FloatArray) -> FloatArray:
    """Normalize (window_count, classifier_count) probabilities to (window_count, label_count)."""
    window_count, classifier_count = binary_probabilities.shape
    probabilities = np.empty((window_count, max(classifier_count, 2)))
    for window in range(window_count):
        total = 0.0
        for k in range(classifier_count):
            total += binary_probabilities[window, k]
        for k in range(classifier_count):
            probabilities[window, k] = binary_probabilities[window, k] / total
        if classifier_count == 1:
            probabilities[window, 0], probabilities[window, 1] = 1 - total, total
    return probabilities


def compute_squared_distances(a: FloatArray, b: FloatArray, patch_count: int = 1) -> FloatArray:
    """Return the distances between rows in each patch, with shape (patch_count, len(a), len(b))."""
    a, b = (x.reshape(len(x), patch_count, -1).swapaxes(0, 1) for x in (a, b))
    distances: FloatArray = np.vecdot(a, a)[:, :, None] + np.vecdot(b, b)[:, None] - 2 * (a @ b.mT)
    return np.maximum(distances, 0)


def compute_rbf_kernel(
    distances: FloatArray, signal_variance: float, length_scales: FloatArray
) -> FloatArray:
    """Return the kernel matrix for the result of `compute_squared_distances`."""
    scaled = length_scales**-2.0 @ distances.reshape(len(length_scales), -1)
    return _compute_covariance(scaled, signal_variance).reshape(distances.shape[1:])


@jitable
def _compute_covariance(scaled_distance: _Numbers, signal_variance: float) -> _Numbers:
    # Far below this the result is denormal, and every later product with it is very slow.
    covariance: _Numbers = signal_variance * np.exp(np.maximum(-0.5 * scaled_distance, -100.0))
    return covariance


@kernel
def _standardize_inputs(inputs: FloatArray, mean: FloatArray, deviation: FloatArray) -> FloatArray:
    scaled = np.empty(inputs.shape)
    for window in range(inputs.shape[0]):
        for draw in range(inputs.shape[1]):
            for k in range(inputs.shape[2]):
                z = (inputs[window, draw, k] - mean[k]) / deviation[k]
                scaled[window, draw, k] = np.minimum(np.maximum(z, -INPUT_LIMIT), INPUT_LIMIT)
    return scaled


@reducing_kernel
def _compute_quadratic_form(vector: FloatArray, matrix: FloatArray) -> float:
    total = 0.0
    for row in range(len(vector)):
        product = 0.0
        for column in range(len(vector)):
            product += matrix[row, column] * vector[column]
        total += vector[row] * product
    return total


@reducing_kernel
def _add_quadratic_forms(totals: FloatArray, rows: FloatArray, matrix: FloatArray) -> None:
    for row in range(len(rows)):
        totals[row] += np.maximum(_compute_quadratic_form(rows[row], matrix), 0.0)


@reducing_kernel
def _compute_novelty(
    inputs: FloatArray, mean: FloatArray, deviation: FloatArray, domain: FloatArray
) -> FloatArray:
    window_count, draw_count, input_count = inputs.shape
    novelty, z = np.empty(window_count), np.empty(input_count)
    for window in range(window_count):
        for k in range(input_count):
            total = 0.0
            for draw in range(draw_count):
                total += inputs[window, draw, k]
            z[k] = (total / draw_count - mean[k]) / deviation[k]
        novelty[window] = _compute_quadratic_form(z, domain)
    return novelty


@reducing_kernel
def _compute_moments(
    points: FloatArray,
    prior_means: FloatArray,
    centres: FloatArray,
    signal_variance: float,
    length_scales: FloatArray,
    coefficients: FloatArray,
    shrinkage: FloatArray,
) -> FloatArray:
    moments, k = np.empty((2, len(points))), np.empty(len(centres))
    width, draw_count = points.shape[1] // len(length_scales), prior_means.shape[1]
    for window in range(len(points)):
        mean = 0.0
        for draw in range(draw_count):
            mean += prior_means[window, draw] / draw_count
        for centre in range(len(k)):
            scaled = 0.0
            for patch in range(len(length_scales)):
                distance = 0.0
                # Unsigned indices cannot wrap around, so this loop vectorizes.
                for i in range(np.uint64(patch * width), np.uint64((patch + 1) * width)):
                    step = points[window, i] - centres[centre, i]
                    distance += step * step
                scaled += distance / (length_scales[patch] * length_scales[patch])
            k[centre] = _compute_covariance(scaled, signal_variance)
            mean += k[centre] * coefficients[centre]
        explained = _compute_quadratic_form(k, shrinkage)
        moments[0, window], moments[1, window] = mean, np.maximum(signal_variance - explained, 0.0)
    return moments


@kernel
def _compute_probabilities(moments: FloatArray) -> tuple[FloatArray, FloatArray]:
    latent_count, _, window_count = moments.shape
    probabilities, uncertainty = np.empty((window_count, latent_count)), np.zeros(window_count)
    for window in range(window_count):
        for k in range(latent_count):
            mean, variance = moments[k, 0, window], moments[k, 1, window]
            probabilities[window, k] = apply_link(mean, variance)
            uncertainty[window] = np.maximum(uncertainty[window], np.sqrt(variance))
    return combine_one_vs_rest(probabilities), uncertainty
