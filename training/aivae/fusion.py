"""A linear SVM for each encoder, and their late fusion into calibrated probabilities."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC

from eccrine.core.arrays import BoolArray, FloatArray, IntArray
from eccrine.core.errors import InputError
from eccrine.training.dataset import WindowDataset
from eccrine.training.evaluation.tuning import INNER_FOLDS
from eccrine.training.phgp.fit import WINDOW_WEIGHT, compute_balancing_weights

# For inputs of total variance 1 and weights of sum 1. The first wins a tie.
_COSTS = (100.0, 10.0, 1000.0)
_SCORE_PERCENTILES = (1, 99)


class Affine(NamedTuple):
    """The map `inputs @ weight + bias`."""

    weight: FloatArray  # (..., input_count, output_count)
    bias: FloatArray  # (..., 1, output_count)

    def __call__(self, inputs: FloatArray) -> FloatArray:
        return inputs @ self.weight + self.bias


class Head(NamedTuple):
    """Maps latents of shape (encoder_count, window_count, latent_size) to one target's scores."""

    scores: Affine  # each encoder's calibrated SVM: unnormalized log probabilities
    min_scores: FloatArray  # the calibration is not extrapolated beyond the scores that it saw
    max_scores: FloatArray
    resampled_scores: list[Affine]  # `scores`, refitted on each resample of subjects


class TargetTask:
    """One target on the training windows, with inner folds by subject."""

    def __init__(self, dataset: WindowDataset, target: str, labels: Sequence[str]) -> None:
        label = dataset.labels[:, dataset.targets.index(target)]
        self._is_labelled = is_labelled = label != ""
        self._labels, self._corpus = labels, dataset.corpus[is_labelled]
        self._truth = np.array([labels.index(x) for x in label[is_labelled].tolist()], np.int64)
        self._subject_index = np.unique(dataset.subject[is_labelled], return_inverse=True)[1]
        self._folds = self._build_inner_folds()
        self._is_tested: BoolArray = np.any([np.zeros_like(self._truth), *self._folds], axis=0)

    def check_subjects(self) -> None:
        """Raise InputError unless the inner folds test every label."""
        if not self._has_every_label(self._is_tested):
            raise InputError(
                f"to calibrate, each of {', '.join(self._labels)} needs usable windows from two "
                "training subjects or more; add subjects"
            )

    def compute_validation_auc(self, z: FloatArray) -> float:
        """Return an SVM's out-of-fold AUC on latents of shape (window_count, latent_size)."""
        return self._compute_auc(self._predict_out_of_fold(z[self._is_labelled], _COSTS[0]))

    def fit_head(self, z: FloatArray, resample_count: int) -> Head:
        """Fit to latents of shape (encoder_count, window_count, latent_size)."""
        z = z[:, self._is_labelled]
        margins_by_cost = {
            cost: np.mean([self._predict_out_of_fold(latents, cost) for latents in z], axis=0)
            for cost in _COSTS
        }
        cost = max(_COSTS, key=lambda cost: self._compute_auc(margins_by_cost[cost]))
        margins, tested_rows = margins_by_cost[cost], np.flatnonzero(self._is_tested)

        def fit_scores(rows: IntArray) -> Affine:
            calibration = self._fit_calibration(margins, rows[self._is_tested[rows]])
            svms = [self._fit_svm(latents, rows, cost) for latents in z]
            weight, bias = map(np.array, zip(*svms, strict=True))
            return Affine(weight @ calibration.weight, calibration(bias))

        tested_scores = self._fit_calibration(margins, tested_rows)(margins[tested_rows])
        min_scores, max_scores = np.percentile(tested_scores, _SCORE_PERCENTILES, axis=0)
        resampled_scores = [fit_scores(rows) for rows in self._iter_resamples(resample_count)]
        return Head(fit_scores(np.arange(z.shape[1])), min_scores, max_scores, resampled_scores)

    def _iter_resamples(self, count: int) -> Iterator[IntArray]:
        """Yield the rows of `count` bootstrap samples of subjects that contain every label."""
        generator, index = np.random.default_rng(0), self._subject_index
        subject_rows = [np.flatnonzero(index == subject) for subject in np.unique(index)]
        while count:
            subjects = generator.integers(len(subject_rows), size=len(subject_rows))
            rows = np.concatenate([subject_rows[subject] for subject in subjects])
            if self._has_every_label(rows[self._is_tested[rows]]):
                count -= 1
                yield rows

    def _build_inner_folds(self) -> list[BoolArray]:
        """Subjects are sorted by their rarest label, so that no fold gets all who have one."""
        has_label = np.zeros((self._subject_index.max(initial=0) + 1, len(self._labels)), bool)
        has_label[self._subject_index, self._truth] = True
        order = np.lexsort(has_label.T[np.argsort(-has_label.sum(axis=0), kind="stable")])
        fold = order.argsort()[self._subject_index] % INNER_FOLDS
        return [fold == index for index in np.unique(fold) if self._has_every_label(fold != index)]

    def _has_every_label(self, rows: BoolArray | IntArray) -> bool:
        return len(np.unique(self._truth[rows])) == len(self._labels)

    def _compute_weights(self, rows: BoolArray | IntArray) -> FloatArray:
        return compute_balancing_weights(self._corpus[rows], self._truth[rows])

    def _fit_svm(self, z: FloatArray, rows: BoolArray | IntArray, cost: float) -> Affine:
        z = z[rows]
        weight = self._compute_weights(rows) / len(z)
        mean, scale = weight @ z, np.sqrt(z.var(axis=0).sum()) + 1e-12
        svm = LinearSVC(C=cost, dual=False).fit((z - mean) / scale, self._truth[rows], weight)
        return _convert_to_affine(svm.coef_, svm.intercept_, mean, scale)

    def _predict_out_of_fold(self, z: FloatArray, cost: float) -> FloatArray:
        margins = np.zeros((len(z), len(self._labels)))
        for test_mask in self._folds:
            margins[test_mask] = self._fit_svm(z, ~test_mask, cost)(z[test_mask])
        return margins

    def _compute_auc(self, margins: FloatArray) -> float:
        mask = self._is_tested
        truth, weight = np.eye(len(self._labels))[self._truth[mask]], self._compute_weights(mask)
        return float(roc_auc_score(truth, margins[mask], sample_weight=weight))

    def _fit_calibration(self, margins: FloatArray, rows: IntArray) -> Affine:
        margins, weight = margins[rows], WINDOW_WEIGHT * self._compute_weights(rows)
        mean, scale = margins.mean(axis=0), float(margins.std()) + 1e-12
        model = LogisticRegression().fit((margins - mean) / scale, self._truth[rows], weight)
        return _convert_to_affine(model.coef_, model.intercept_, mean, scale)


def _convert_to_affine(
    coefficients: FloatArray, intercepts: FloatArray, mean: FloatArray, scale: float
) -> Affine:
    """Convert a scikit-learn model of standardized inputs. Two labels also get a column each."""
    weight = coefficients.T / scale
    bias = (intercepts - mean @ weight)[None]
    column_scale = np.array([-0.5, 0.5]) if len(intercepts) == 1 else 1.0
    return Affine(weight * column_scale, bias * column_scale)
