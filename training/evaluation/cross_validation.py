"""Cross-validation in which no subject is in both the training set and the test set."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from eccrine.core.arrays import BoolArray
from eccrine.core.errors import InputError
from eccrine.core.parallel import run_jobs
from eccrine.training.dataset import WindowDataset
from eccrine.training.evaluation.reference_models import CLOCK, Method, Predict
from eccrine.training.evaluation.time_blocks import ONE_SUBJECT_LIMIT
from eccrine.training.evaluation.validation import OutOfFoldPredictions as OutOfFoldPredictions
from eccrine.training.evaluation.validation import Validation
from eccrine.training.phgp.fit import select_trainable

MIN_SUBJECTS = 3


class CrossValidation(Validation):
    """By default each subject is a fold. With `across`, each corpus is.

    Attributes
    ----------
    limit
        What the scores do not show, if `dataset` is one subject's blocks of time.
    """

    def __init__(
        self,
        dataset: WindowDataset,
        labels: Sequence[str],
        names: Sequence[str],
        folds: int | None = None,
        *,
        across: bool = False,
    ) -> None:
        super().__init__(dataset, labels, names)
        usable = select_trainable(self.dataset, labels)
        subjects, subject_index = np.unique(usable.subject, return_inverse=True)
        if len(subjects) < MIN_SUBJECTS:
            raise InputError(
                f"evaluation needs usable windows from {MIN_SUBJECTS} subjects or more"
            )
        self.limit = None
        if len(names) == len(np.unique(dataset.subject_name)) == 1:
            fold_count, self.limit = min(folds or len(subjects), len(subjects)), ONE_SUBJECT_LIMIT
            fold_index = subject_index * fold_count // len(subjects)
            self.method = f"{fold_count} blocks of time of one subject"
        elif across:
            fold_index, self.method = usable.corpus, "trained on the other manifests"
        elif folds is None or folds >= len(subjects):
            fold_index, self.method = subject_index, "leave one subject out"
        else:
            fold_index, self.method = subject_index % folds, f"{folds} folds by subject"
        self.folds = [fold_index == index for index in np.unique(fold_index)]
        for test_mask in self.folds:
            select_trainable(usable[~test_mask], labels)

    def run(self, method: Method) -> OutOfFoldPredictions:
        """Fit `method` without each fold, and predict that fold."""
        jobs = [
            partial(_fit_fold, method, self.dataset, ~test_mask, self.labels)
            for test_mask in self.folds
        ]
        return self.predict_out_of_fold(method.title, list(run_jobs(jobs, method.title)))

    @cached_property
    def clock(self) -> OutOfFoldPredictions:
        """The predictions of the control that reads elapsed time alone."""
        return self.run(CLOCK)


def _fit_fold(
    method: Method, dataset: WindowDataset, training_mask: BoolArray, labels: Sequence[str]
) -> Predict:
    return method.fit(dataset[training_mask], labels)
