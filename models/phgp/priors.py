"""The forms of a GP's prior mean (equations 2 and 3 of Ghiasi et al.), each with one intercept."""

from typing import Literal, NamedTuple, Protocol

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.models.jit import reducing_kernel

PriorName = Literal["zero", "constant", "linear", "quadratic", "cubic", "trigonometric"]

_INTERCEPT_DEVIATION = 5.0


class Hyperprior(NamedTuple):
    """A Gaussian on the parameters, which keeps a small or separable set from overfitting."""

    mean: FloatArray
    deviation: FloatArray


class Prior(Protocol):
    """A prior mean in log odds. `inputs` are standardized, with the inputs on the last axis.

    `low` and `high`, of shape (input_count,), are the corners of a box of inputs.
    """

    def build_hyperprior(self, input_count: int, spread: float | FloatArray) -> Hyperprior:
        """`spread` is the expected norm of the linear weights, or that scale for each input."""

    def evaluate(self, parameters: FloatArray, inputs: FloatArray) -> FloatArray:
        """Return the values, of shape `inputs.shape[:-1]`."""

    def compute_gradient(
        self, parameters: FloatArray, inputs: FloatArray, weight: FloatArray
    ) -> FloatArray:
        """Return the gradient of Σ weight·value, for `inputs` of shape (row_count, input_count)."""

    def compute_jacobian(self, parameters: FloatArray, inputs: FloatArray) -> FloatArray:
        """Return each window's gradient of its mean over draws, as (window_count, parameter_count).

        `inputs` has shape (window_count, draw_count, input_count).
        """

    def compute_terms(self, parameters: FloatArray, inputs: FloatArray) -> FloatArray:
        """Split the mean over draws of `inputs`, of shape (draw_count, input_count), into a sum.

        Returns the value at zero input, and then each input's integrated gradient from there.
        """

    def compute_bounds(
        self, parameters: FloatArray, low: FloatArray, high: FloatArray
    ) -> tuple[float, float]:
        """Return bounds on the value over a box."""

    def bound_jacobian(
        self, parameters: FloatArray, low: FloatArray, high: FloatArray
    ) -> FloatArray:
        """Return bounds on the gradient over a box, of shape (2, parameter_count)."""


class ZeroPrior:
    """It has no parameters."""

    def build_hyperprior(self, input_count: int, spread: float | FloatArray) -> Hyperprior:
        return Hyperprior(np.zeros(0), np.zeros(0))

    def evaluate(self, parameters: FloatArray, inputs: FloatArray) -> FloatArray:
        return np.zeros(inputs.shape[:-1])

    def compute_gradient(
        self, parameters: FloatArray, inputs: FloatArray, weight: FloatArray
    ) -> FloatArray:
        return np.zeros(0)

    def compute_jacobian(self, parameters: FloatArray, inputs: FloatArray) -> FloatArray:
        return np.zeros((len(inputs), 0))

    def compute_terms(self, parameters: FloatArray, inputs: FloatArray) -> FloatArray:
        return np.zeros(1 + inputs.shape[1])

    def compute_bounds(
        self, parameters: FloatArray, low: FloatArray, high: FloatArray
    ) -> tuple[float, float]:
        return 0.0, 0.0

    def bound_jacobian(
        self, parameters: FloatArray, low: FloatArray, high: FloatArray
    ) -> FloatArray:
        return np.zeros((2, 0))


class PolynomialPrior(NamedTuple):
    """The parameters are the intercept, then each input's weight for each power in turn."""

    degree: int

    def build_hyperprior(self, input_count: int, spread: float | FloatArray) -> Hyperprior:
        # Higher powers are larger, and should be corrections to the lower ones.
        linear = np.full(input_count, spread / np.sqrt(input_count))
        deviation = np.append(
            _INTERCEPT_DEVIATION, np.outer(0.25 ** np.arange(self.degree), linear)
        )
        return Hyperprior(np.zeros_like(deviation), deviation)

    def evaluate(self, parameters: FloatArray, inputs: FloatArray) -> FloatArray:
        rows = inputs.reshape(-1, inputs.shape[-1])
        return _evaluate_polynomial(parameters, rows).reshape(inputs.shape[:-1])

    def compute_gradient(
        self, parameters: FloatArray, inputs: FloatArray, weight: FloatArray
    ) -> FloatArray:
        powers = [inputs][: self.degree]
        while len(powers) < self.degree:
            powers.append(powers[-1] * inputs)
        return np.concatenate([[weight.sum()], *(weight @ power for power in powers)])

    def compute_jacobian(self, parameters: FloatArray, inputs: FloatArray) -> FloatArray:
        return _compute_mean_powers(inputs, self.degree)

    def compute_terms(self, parameters: FloatArray, inputs: FloatArray) -> FloatArray:
        return _compute_polynomial_terms(parameters, inputs, self.degree)

    def compute_bounds(
        self, parameters: FloatArray, low: FloatArray, high: FloatArray
    ) -> tuple[float, float]:
        terms = self.bound_jacobian(parameters, low, high) * parameters
        return terms.min(axis=0).sum(), terms.max(axis=0).sum()

    def bound_jacobian(
        self, parameters: FloatArray, low: FloatArray, high: FloatArray
    ) -> FloatArray:
        # An even power has its minimum at zero, if the interval contains zero.
        candidates = np.array([low, high, np.clip(0, low, high)])
        powers = _compute_mean_powers(candidates[:, None], self.degree)
        return np.array([powers.min(axis=0), powers.max(axis=0)])


@reducing_kernel
def _evaluate_polynomial(parameters: FloatArray, inputs: FloatArray) -> FloatArray:
    row_count, input_count = inputs.shape
    values, power = np.empty(row_count), np.empty(input_count)
    for row in range(row_count):
        total = parameters[0]
        power.fill(1)
        for first in range(1, len(parameters), input_count):
            weights = parameters[first:]
            for k in range(input_count):
                power[k] *= inputs[row, k]
                total += weights[k] * power[k]
        values[row] = total
    return values


@reducing_kernel
def _compute_mean_powers(inputs: FloatArray, degree: int) -> FloatArray:
    window_count, draw_count, input_count = inputs.shape
    powers = np.zeros((window_count, 1 + degree * input_count))
    for window in range(window_count):
        powers[window, 0] = 1.0
        for draw in range(draw_count):
            for k in range(input_count):
                power = 1.0 / draw_count
                for exponent in range(degree):
                    power *= inputs[window, draw, k]
                    powers[window, 1 + exponent * input_count + k] += power
    return powers


@reducing_kernel
def _compute_polynomial_terms(
    parameters: FloatArray, inputs: FloatArray, degree: int
) -> FloatArray:
    draw_count, input_count = inputs.shape
    terms = np.zeros(1 + input_count)
    terms[0] = parameters[0]
    for draw in range(draw_count):
        for k in range(input_count):
            power = 1.0 / draw_count
            for exponent in range(degree):
                power *= inputs[draw, k]
                terms[1 + k] += parameters[1 + exponent * input_count + k] * power
    return terms


class TrigonometricPrior:
    """The intercept, then (amplitude, phase, weights...) for each of two projected cosines."""

    def build_hyperprior(self, input_count: int, spread: float | FloatArray) -> Hyperprior:
        # The first starts as a sine, which is linear near zero. The second adds curvature.
        mean = np.zeros((2, 2 + input_count))
        mean[:, :2] = [[2, -np.pi / 2], [1, -np.pi / 4]]
        deviation = np.ones_like(mean)
        deviation[:, 2:] = spread / np.sqrt(input_count) / 2
        return Hyperprior(np.append(0, mean), np.append(_INTERCEPT_DEVIATION, deviation))

    def evaluate(self, parameters: FloatArray, inputs: FloatArray) -> FloatArray:
        amplitude, phase, weights = _split_cosine_parameters(parameters)
        total: FloatArray = parameters[0] + np.cos(inputs @ weights.T + phase) @ amplitude
        return total

    def compute_gradient(
        self, parameters: FloatArray, inputs: FloatArray, weight: FloatArray
    ) -> FloatArray:
        amplitude, phase, weights = _split_cosine_parameters(parameters)
        angle = inputs @ weights.T + phase
        slope = -weight[:, None] * np.sin(angle) * amplitude
        rows = np.column_stack([weight @ np.cos(angle), slope.sum(axis=0), slope.T @ inputs])
        return np.append(weight.sum(), rows)

    def compute_jacobian(self, parameters: FloatArray, inputs: FloatArray) -> FloatArray:
        amplitude, phase, weights = _split_cosine_parameters(parameters)
        angle = (inputs @ weights.T + phase)[..., None]
        slope = -np.sin(angle) * amplitude[:, None]
        rows = np.concatenate([np.cos(angle), slope, slope * inputs[:, :, None]], axis=-1)
        return np.column_stack([np.ones(len(inputs)), rows.mean(axis=1).reshape(len(inputs), -1)])

    def compute_terms(self, parameters: FloatArray, inputs: FloatArray) -> FloatArray:
        amplitude, phase, weights = _split_cosine_parameters(parameters)
        # (cos(phase + shift) − cos(phase)) / shift, in a form that is finite at shift = 0.
        shift = inputs @ weights.T
        mean_slope = -amplitude * np.sin(phase + shift / 2) * np.sinc(shift / (2 * np.pi))
        terms = (inputs * (mean_slope @ weights)).mean(axis=0)
        return np.append(parameters[0] + np.cos(phase) @ amplitude, terms)

    def compute_bounds(
        self, parameters: FloatArray, low: FloatArray, high: FloatArray
    ) -> tuple[float, float]:
        amplitude, phase, weights = _split_cosine_parameters(parameters)
        terms = amplitude * _bound_cosines(phase, weights, low, high)
        return parameters[0] + terms.min(axis=0).sum(), parameters[0] + terms.max(axis=0).sum()

    def bound_jacobian(
        self, parameters: FloatArray, low: FloatArray, high: FloatArray
    ) -> FloatArray:
        amplitude, phase, weights = _split_cosine_parameters(parameters)
        slope = amplitude * _bound_cosines(phase + np.pi / 2, weights, low, high)
        # The extremes of a product of two intervals are among the products of their ends.
        ends = np.insert([low, high], 0, 1.0, axis=1)
        products = slope[:, None, :, None] * ends[None, :, None, :]
        extremes = np.array([products.min(axis=(0, 1)), products.max(axis=(0, 1))])
        cosines = _bound_cosines(phase, weights, low, high)[..., None]
        return np.insert(np.concatenate([cosines, extremes], axis=-1).reshape(2, -1), 0, 1, axis=1)


def _split_cosine_parameters(parameters: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    rows = parameters[1:].reshape(2, -1)
    return rows[:, 0], rows[:, 1], rows[:, 2:]


def _bound_cosines(
    phase: FloatArray, weights: FloatArray, low: FloatArray, high: FloatArray
) -> FloatArray:
    """Return the minimum and the maximum of each cos(weights·x + phase) over a box of x."""
    middle, radius = weights @ (low + high) / 2 + phase, np.abs(weights) @ (high - low) / 2
    # The distance from the middle angle to the nearest maximum, in [0, π].
    distance = np.abs((middle + np.pi) % (2 * np.pi) - np.pi)
    return np.asarray(np.cos(np.clip([distance + radius, distance - radius], 0, np.pi)))


PRIORS: dict[PriorName, Prior] = {
    "zero": ZeroPrior(),
    "constant": PolynomialPrior(0),
    "linear": PolynomialPrior(1),
    "quadratic": PolynomialPrior(2),
    "cubic": PolynomialPrior(3),
    "trigonometric": TrigonometricPrior(),
}
