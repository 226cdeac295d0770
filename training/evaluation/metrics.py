"""Scores of predicted probabilities, with intervals from resampling subjects.

The tests check these against `sklearn.metrics`, whose input validation and sorting on every call
are too slow for the 1,000 resamples of each score.
"""

from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import FloatArray, IntArray

METRICS = (
    "balanced_accuracy",
    "accuracy",
    "sensitivity",
    "specificity",
    "auc",
    "calibration_error",
)

_BIN_COUNT = 10
_RESAMPLE_COUNT = 1000


class Reliability(NamedTuple):
    """For each probability bin: the total weight, and weighted sums of the other two fields."""

    weight: FloatArray
    predicted: FloatArray
    observed: FloatArray


class Scorer:
    """Scores `probabilities`, of shape (window_count, label_count), against label indices.

    Rows of NaN are withheld estimates, and are ignored, as are labels that are not in `truth`.
    Each `weight`, of shape (window_count,), says how many times a window counts.
    """

    def __init__(self, truth: IntArray, probabilities: FloatArray) -> None:
        self.is_scored = np.isfinite(probabilities[:, 0])
        self._truth, self._probabilities = truth, np.nan_to_num(probabilities)
        self._predicted = self._probabilities.argmax(axis=1)
        self._label_count = probabilities.shape[1]
        self._ranks = [np.unique(x, return_inverse=True)[1] for x in self._probabilities.T]

    def compute_recall(self, weight: FloatArray) -> FloatArray:
        """Return each label's recall, or NaN for a label that does not occur."""
        confusion = self._compute_confusion(weight * self.is_scored)
        return _compute_ratio(confusion.diagonal(), confusion.sum(axis=1))

    def compute_scores(self, weight: FloatArray) -> FloatArray:
        """Return the `METRICS`, in order."""
        weight = weight * self.is_scored
        confusion = self._compute_confusion(weight)
        correct, totals = confusion.diagonal(), confusion.sum(axis=1)
        recall = _compute_ratio(correct, totals)
        false_alarms = _compute_ratio(confusion.sum(axis=0) - correct, weight.sum() - totals)
        positives = [1] if self._label_count == 2 else np.flatnonzero(totals).tolist()
        return np.array(
            [
                recall[totals > 0].mean(),
                correct.sum() / weight.sum(),
                recall[positives].mean(),
                1 - false_alarms[positives].mean(),
                np.mean([self._compute_auc(label, weight) for label in positives]),
                np.abs(self.compute_calibration_gaps(weight)).sum(),
            ]
        )

    def compute_calibration_gaps(self, weight: FloatArray) -> FloatArray:
        """Return predicted minus observed probability in each bin, times its fraction of weight."""
        bins = self.compute_reliability(weight)
        return np.asarray((bins.predicted - bins.observed) / bins.weight.sum())

    def compute_reliability(self, weight: FloatArray) -> Reliability:
        """Bin the probabilities, with the labels weighted to be equally likely.

        With two labels the second label's probability is binned; with more, the largest one.
        """
        weight = weight * self.is_scored
        totals = _sum_by_index(self._truth, weight, self._label_count)
        balanced = weight / np.maximum(totals, 1e-300)[self._truth]
        label = np.ones_like(self._predicted) if self._label_count == 2 else self._predicted
        probability = self._probabilities[np.arange(len(weight)), label]
        bin_index = np.minimum((probability * _BIN_COUNT).astype(np.int64), _BIN_COUNT - 1)
        terms = (balanced, balanced * probability, balanced * (self._truth == label))
        return Reliability(*(_sum_by_index(bin_index, term, _BIN_COUNT) for term in terms))

    def _compute_confusion(self, weight: FloatArray) -> FloatArray:
        count = self._label_count
        cells = self._truth * count + self._predicted
        return _sum_by_index(cells, weight, count**2).reshape(count, count)

    def _compute_auc(self, label: int, weight: FloatArray) -> float:
        positive_weight = weight * (self._truth == label)
        positives = _sum_by_index(self._ranks[label], positive_weight)
        negatives = _sum_by_index(self._ranks[label], weight - positive_weight)
        concordant = positives @ (negatives.cumsum() - negatives / 2)
        return _compute_ratio(concordant, positives.sum() * negatives.sum()).item()


def draw_resamples(subject_count: int) -> FloatArray:
    """Return how often each resample has each subject, with shape (1000, subject_count).

    The seed is fixed, so that methods can be paired.
    """
    probabilities = np.full(subject_count, 1 / subject_count)
    counts = np.random.default_rng(0).multinomial(subject_count, probabilities, _RESAMPLE_COUNT)
    return counts.astype(np.float64)


def compute_interval(draws: FloatArray, estimate: float) -> tuple[float, float]:
    """Return the central 95% of the finite `draws`, extended to contain `estimate`.

    With few subjects, nearly all resamples can lie on one side. Extending only adds coverage.
    """
    finite = draws[np.isfinite(draws)]
    low, high = np.percentile(finite, [2.5, 97.5]) if len(finite) else (np.nan, np.nan)
    return float(np.minimum(low, estimate)), float(np.maximum(high, estimate))


def compute_calibration_interval(
    resampled_gaps: FloatArray, gaps: FloatArray
) -> tuple[float, float]:
    """Return a conservative 95% interval for the calibration error, the L1 norm of `gaps`.

    `gaps` has shape (bins,), and `resampled_gaps` (resamples, bins). Noise inflates a norm, so the
    resampled errors' percentiles lie too high, often above the estimate. By the triangle inequality
    the estimate is off by at most the norm of the gaps' sampling error, which resampling estimates.
    """
    estimate = np.abs(gaps).sum()
    radius = np.percentile(np.abs(resampled_gaps - gaps).sum(axis=1), 95)
    return float(max(estimate - radius, 0)), float(max(min(estimate + radius, 1), estimate))


def _sum_by_index(index: IntArray, weight: FloatArray, min_length: int = 0) -> FloatArray:
    return np.asarray(np.bincount(index, weight, min_length), np.float64)


def _compute_ratio(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    with np.errstate(invalid="ignore"):
        return np.asarray(numerator / denominator)
