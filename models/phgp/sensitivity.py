"""Live φ: the range of the probability when one patch of the window, or one feature, is perturbed.

Real perturbations attain every range through the whole model, cvxEDA included, so it is a lower
bound on the paper's φ. The wearer's baseline is held constant.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from eccrine.core.arrays import FloatArray, IntArray
from eccrine.models.baseline import Baseline, compute_prior_inputs
from eccrine.models.jit import kernel
from eccrine.models.phgp.gp import PhGP

_TARGET_PATCH_COUNT = 10
_SIGNS = np.array([[1.0], [-1.0]])
_WAVES = ((0, 0.0), (1, 0.0), (2, 0.0), (3, 0.0), (4, 0.0), (3, 0.5))  # half cycles, and phase / π
FEATURE_STEP = 0.1  # of a training deviation


def choose_patch_count(sample_count: int) -> int:
    """Return the count nearest to ten that divides `sample_count`."""
    divisors = (count for count in range(2, sample_count + 1) if sample_count % count == 0)
    return min(divisors, key=lambda count: abs(count - _TARGET_PATCH_COUNT), default=0)


@dataclass(frozen=True)
class Sensitivity:
    """φ of one window. With more than two labels, it is that of the label with the largest range.

    `eda` is (sample_count,), in µS, and `log_features` is (draw_count, feature_count). `probe`
    returns the leading log features of perturbed windows; the other features are held constant.
    """

    gp: PhGP
    eda: FloatArray
    log_features: FloatArray
    baseline: Baseline | None
    probe: Callable[[FloatArray], FloatArray] | None

    def compute_features(self, windows: FloatArray) -> FloatArray:
        """Return the log features of `windows`, shape (window_count, draw_count, feature_count)."""
        features = self.log_features[None].repeat(len(windows), axis=0)
        if self.probe and self.gp.scaling.form != "raw-gp":
            leading_features = self.probe(windows)
            features[..., : leading_features.shape[-1]] = leading_features
        return features

    def predict_windows(self, windows: FloatArray) -> FloatArray:
        """Return the probabilities of perturbed `windows`, shape (window_count, label_count)."""
        return self.predict(windows, self.compute_features(windows))

    def predict(self, windows: FloatArray, log_features: FloatArray) -> FloatArray:
        """Return the probabilities for given features, shape (window_count, label_count)."""
        return self.gp.predict(
            windows, compute_prior_inputs(log_features, self.baseline)
        ).probabilities

    @cached_property
    def _unperturbed(self) -> FloatArray:
        return self.predict(self.eda[None], self.log_features[None])

    def predict_unperturbed(self) -> FloatArray:
        """Return the window's own probabilities, shape (1, label_count)."""
        return self._unperturbed

    def build_feature_steps(self, fraction: float) -> FloatArray:
        """Row k moves log feature k by `fraction` of its training deviation."""
        return np.diag(fraction * self.gp.scaling.input_deviation[: self.log_features.shape[1]])

    def create_search(
        self, gamma: float, patch_count: int, visited_features: list[FloatArray] | None = None
    ) -> "PerturbationSearch":
        """Prepare a search with ±`gamma` µS.

        Each evaluation's log features are appended to `visited_features`, with shape (patch_count,
        copy_count, draw_count, feature_count).
        """

        def evaluate_perturbations(perturbations: FloatArray) -> FloatArray:
            windows = _build_windows(self.eda, perturbations, float(gamma))
            features = self.compute_features(windows)
            if visited_features is not None:
                visited_features.append(features.reshape(patch_count, -1, *features.shape[1:]))
            return self.predict(windows, features).reshape(*perturbations.shape[:2], -1)

        patches = self.eda.reshape(patch_count, -1)
        deviations = (patches - patches.mean(axis=1, keepdims=True)) / max(gamma, 1e-12)
        return PerturbationSearch(
            evaluate_perturbations, self.predict_unperturbed(), deviations.clip(-1, 1)
        )

    def compute_patch_phi(self, gamma: float, patch_count: int) -> FloatArray:
        """Return φ for ±`gamma` µS on each sample of a patch, (patch_count,), oldest first."""
        return (
            self.create_search(gamma, patch_count).search_corners() if patch_count else np.empty(0)
        )

    def compute_feature_phi(self, fraction: float = FEATURE_STEP) -> FloatArray:
        """Return φ for ±`fraction` of each log feature's training deviation, (feature_count,)."""
        steps = self.build_feature_steps(fraction)
        perturbed = self.log_features + np.concatenate([-steps, steps])[:, None]
        probabilities = self.predict(self.eda[None].repeat(len(perturbed), axis=0), perturbed)
        below, above = probabilities.reshape(2, len(steps), -1)
        centre = self.predict_unperturbed()
        ranges = np.maximum(np.maximum(below, above), centre) - np.minimum(
            np.minimum(below, above), centre
        )
        return np.asarray(ranges.max(axis=1))


class PerturbationSearch:
    """Searches every patch's box at once for the extremes of the probabilities.

    `evaluate` maps perturbations in [−1, 1], of shape (patch_count, copy_count, width), to
    probabilities of shape (patch_count, copy_count, label_count). `unperturbed` has label_count
    entries. `deviations`, of shape (patch_count, width), is the perturbation that best amplifies
    each patch's own fluctuation.
    """

    def __init__(
        self,
        evaluate: Callable[[FloatArray], FloatArray],
        unperturbed: FloatArray,
        deviations: FloatArray,
    ) -> None:
        self._evaluate, self._deviations = evaluate, deviations
        patch_count, width = deviations.shape
        # By patch and label, the minimum and the maximum: the perturbation, then its probability.
        self._extremes = np.zeros((patch_count, unperturbed.size, 2, width + 1))
        self._extremes[..., -1] = unperturbed.reshape(-1, 1)
        # Each patch follows the label with the largest range.
        self._labels, self._ranges = np.zeros(patch_count, np.int64), np.zeros(patch_count)
        self._patches, self._width = np.arange(patch_count), width

    def search_corners(self) -> FloatArray:
        """Return each patch's range after 22 evaluations.

        Features are smooth, so their extremes are near square waves, or near the patch's own
        fluctuation, amplified or cancelled.
        """
        gradient_basis, squares, shifts = _build_search_plan(len(self._patches), self._width)
        initial = np.concatenate([squares, self._deviations[:, None] * _SIGNS], axis=1)
        probabilities = self._try_perturbations(initial)[self._patches, :-2, self._labels]
        # The waves' effects estimate the gradient, whose signs are a linear model's extremes.
        effects = probabilities[:, : len(gradient_basis)] - probabilities[:, len(gradient_basis) :]
        self._try_perturbations(np.sign(effects @ gradient_basis)[:, None] * _SIGNS)
        # Then dilate and erode the extremes by one sample, and shift the best of all by one.
        neighbours = self._get_extreme_perturbations().take(shifts, axis=2)
        self._try_perturbations(np.concatenate([neighbours.max(2), neighbours.min(2)], axis=1))
        self._try_perturbations(self._get_extreme_perturbations().take(shifts[0], axis=2))
        return self._ranges.copy()

    def search_randomly(self) -> FloatArray:
        """Return each patch's range after 1,000 more evaluations: waves, then hill climbing."""
        rng, index = np.random.default_rng(0), np.arange(self._width)
        frequencies, phases = rng.uniform(0, 1, (2, len(self._patches), 200, 1))
        self._try_perturbations(np.sign(np.cos(np.pi * (frequencies**2 * index + 2 * phases))))
        for _ in range(100):
            best = np.repeat(self._get_extreme_perturbations(), 4, axis=1)
            shape = (*best.shape[:2], 1)
            start = rng.integers(len(index), size=shape)
            is_changed = (index >= start) & (index < start + rng.geometric(0.35, shape))
            self._try_perturbations(
                np.where(is_changed, rng.uniform(-3, 3, shape).clip(-1, 1), best)
            )
        return self._ranges.copy()

    def _try_perturbations(self, perturbations: FloatArray) -> FloatArray:
        probabilities = self._evaluate(perturbations)
        _update_extremes(perturbations, probabilities, self._extremes, self._labels, self._ranges)
        return probabilities

    def _get_extreme_perturbations(self) -> FloatArray:
        return self._extremes[self._patches, self._labels, :, :-1]


@lru_cache(maxsize=16)
def _build_search_plan(patch_count: int, width: int) -> tuple[FloatArray, FloatArray, IntArray]:
    """Return the gradient's basis, the square waves of both signs by patch, and the shifts."""
    index = np.arange(width)
    waves = [count * (index + 0.5) / width - phase for count, phase in _WAVES if count < width]
    cosines = np.cos(np.pi * np.array(waves))
    squares = np.sign(cosines + 1e-9)
    shifts = np.clip(index + np.array([[1], [0], [-1]]), 0, width - 1)
    gradient_basis = np.linalg.pinv(squares @ cosines.T).T @ cosines
    return gradient_basis, np.tile(np.concatenate([squares, -squares]), (patch_count, 1, 1)), shifts


@kernel
def _build_windows(eda: FloatArray, perturbations: FloatArray, gamma: float) -> FloatArray:
    patch_count, copy_count, width = perturbations.shape
    windows = np.empty((patch_count * copy_count, len(eda)))
    for row in range(len(windows)):
        patch, copy = divmod(row, copy_count)
        for i in range(len(eda)):
            windows[row, i] = eda[i]
        for i in range(width):
            windows[row, patch * width + i] += gamma * perturbations[patch, copy, i]
    return windows


@kernel
def _update_extremes(
    perturbations: FloatArray,
    probabilities: FloatArray,
    extremes: FloatArray,
    labels: IntArray,
    ranges: FloatArray,
) -> None:
    patch_count, copy_count, width = perturbations.shape
    for patch in range(patch_count):
        for label in range(probabilities.shape[2]):
            for copy in range(copy_count):
                probability = probabilities[patch, copy, label]
                for side in range(2):
                    if (2 * side - 1) * (probability - extremes[patch, label, side, width]) > 0:
                        extremes[patch, label, side, width] = probability
                        for i in range(width):
                            extremes[patch, label, side, i] = perturbations[patch, copy, i]
            label_range = extremes[patch, label, 1, width] - extremes[patch, label, 0, width]
            if label_range > ranges[patch]:
                labels[patch], ranges[patch] = label, label_range
