"""Choose a hyperparameter inside the training fold, on held-out subjects or corpora."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from sklearn.metrics import roc_auc_score

from eccrine.core.arrays import BoolArray, FloatArray, IntArray
from eccrine.training.dataset import WindowDataset

INNER_FOLDS = 5

ProbabilityFunction = Callable[[FloatArray], FloatArray]
_Setting = TypeVar("_Setting")


class BinaryDataset(NamedTuple):
    """One label against the rest. The rows of one `group` are always in the same fold."""

    inputs: FloatArray  # (row_count, input_count)
    positive: BoolArray
    weight: FloatArray
    group: IntArray

    def select_rows(self, rows: BoolArray | IntArray) -> "BinaryDataset":
        """Return the subset that a mask or an index array selects."""
        inputs, positive, weight, group = self
        return BinaryDataset(inputs[rows], positive[rows], weight[rows], group[rows])

    def iter_inner_folds(self) -> Iterator[BoolArray]:
        """Yield the test mask of each fold whose training set has both classes."""
        fold_index = np.unique(self.group, return_inverse=True)[1] % INNER_FOLDS
        for test_mask in (fold_index == index for index in np.unique(fold_index)):
            if len(np.unique(self.positive[~test_mask])) == 2:
                yield test_mask

    def compute_auc(self, scores: FloatArray) -> float:
        """Return the weighted AUC of `scores`, of shape (row_count,)."""
        return float(roc_auc_score(self.positive, scores, sample_weight=self.weight))

    def select_best_setting(
        self,
        settings: Sequence[_Setting],
        fit: Callable[["BinaryDataset", _Setting], ProbabilityFunction],
        tolerance: float = 0.0,
    ) -> _Setting:
        """Return the first setting whose out-of-fold AUC is within `tolerance` of the best."""

        def compute_validation_auc(setting: _Setting) -> float:
            probabilities = np.full(len(self.inputs), 0.5)
            for test_mask in self.iter_inner_folds():
                predict = fit(self.select_rows(~test_mask), setting)
                probabilities[test_mask] = predict(self.inputs[test_mask])
            return self.compute_auc(probabilities)

        aucs = np.array([compute_validation_auc(setting) for setting in settings])
        return settings[int(np.argmax(aucs >= aucs.max() - tolerance))]


def get_tuning_groups(dataset: WindowDataset) -> IntArray:
    """Return each window's corpus if there are several, and otherwise its subject.

    A model that is trained on several corpora is meant for yet another, so it is tuned across them.
    """
    return dataset.corpus if len(np.unique(dataset.corpus)) > 1 else dataset.subject
