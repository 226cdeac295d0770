"""Score predictions on test folds, by corpus and by subject."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import BoolArray, FloatArray, IntArray
from eccrine.core.errors import InputError
from eccrine.models.card import FallbackScore, OtherLabelScore, Score
from eccrine.training.dataset import WindowDataset
from eccrine.training.evaluation.metrics import (
    METRICS,
    Scorer,
    compute_calibration_interval,
    compute_interval,
    draw_resamples,
)
from eccrine.training.evaluation.reference_models import Predict
from eccrine.training.evaluation.results import SubjectScore
from eccrine.training.manifest import PLAIN_TARGET


@dataclass(frozen=True)
class OutOfFoldPredictions:
    """A method's probabilities for every usable window, each from the fold that tested it."""

    title: str
    probabilities: FloatArray  # (window_count, label_count); NaN where the model withholds
    fitted: list[Predict]  # one for each fold


class BootstrapScore(NamedTuple):
    """A score with the samples that paired comparisons need."""

    score: Score
    draws: FloatArray  # the balanced accuracy in each resample of subjects


class Validation:
    """All windows as one test fold, for a model that is already trained.

    `dataset` has one target, and may include transitions and labels other than `labels`.
    `names` has the name of each corpus.

    Attributes
    ----------
    dataset
        The usable windows that are scored. `truth` has their indices into `labels`.
    folds
        A test mask over `dataset` for each fold.
    """

    def __init__(self, dataset: WindowDataset, labels: Sequence[str], names: Sequence[str]) -> None:
        self.labels, self.names, self.method = labels, names, "no training"
        has_label = np.isin(dataset.label, labels)
        self._full_dataset = dataset[has_label & ~dataset.is_transition]
        self._transitions = dataset[has_label & dataset.is_transition & dataset.usable]
        self._other_labels = dataset[~has_label & ~dataset.is_transition]
        self.dataset = self._full_dataset[self._full_dataset.usable]
        self.corpora: list[int] = np.unique(self.dataset.corpus).tolist()
        self.truth = self._encode_labels(self.dataset)
        self.folds: list[BoolArray] = [np.ones(len(self.dataset), np.bool_)]

    @cached_property
    def clock(self) -> OutOfFoldPredictions | None:
        """The predictions of the control that reads elapsed time alone, if it can be trained."""
        return None

    def predict_out_of_fold(self, title: str, fitted: list[Predict]) -> OutOfFoldPredictions:
        """Predict each of the `folds` with the entry of `fitted` that was trained without it."""
        return OutOfFoldPredictions(title, self._predict_folds(fitted, self.dataset), fitted)

    def create_scorer(self, predictions: OutOfFoldPredictions, mask: BoolArray) -> Scorer:
        """Create a scorer for the windows of `dataset` that `mask` selects."""
        return Scorer(self.truth[mask], predictions.probabilities[mask])

    def score_subjects(self, predictions: OutOfFoldPredictions, corpus: int) -> list[SubjectScore]:
        """Score each subject of one corpus."""
        windows, scores = self._full_dataset, []
        # Names are compared, since one subject's blocks of time have different `subject` values.
        for name, count in Counter(windows.subject_name[windows.corpus == corpus].tolist()).items():
            mask = (self.dataset.corpus == corpus) & (self.dataset.subject_name == name)
            scorer = self.create_scorer(predictions, mask)
            recall = self._compute_recalls(scorer)
            scores.append(
                SubjectScore(
                    subject=name,
                    windows=count,
                    coverage=int(scorer.is_scored.sum()) / count,
                    balanced_accuracy=sum(recall.values()) / len(recall) if recall else np.nan,
                    recall=recall,
                )
            )
        return scores

    def compute_bootstrap_score(
        self, predictions: OutOfFoldPredictions, corpus: int
    ) -> BootstrapScore:
        """Score `predictions` on one corpus, with intervals from resampling its subjects."""
        mask = self.dataset.corpus == corpus
        windows = self._full_dataset[self._full_dataset.corpus == corpus]
        subjects, subject_index = np.unique(windows.subject, return_inverse=True)
        scorer, unit_weight = self.create_scorer(predictions, mask), np.ones(mask.sum())
        if not scorer.is_scored.any():
            raise InputError(
                f"{predictions.title} withholds every window of {self.names[corpus]} as far "
                "outside its training data; check the recordings' units"
            )
        resampled_scores, resampled_gaps = [], []
        for subject_counts in draw_resamples(len(subjects)):
            weight = subject_counts[subject_index]
            if (scored_weight := weight[windows.usable] * scorer.is_scored).any():
                coverage = scored_weight.sum() / weight.sum()
                resampled_scores.append([*scorer.compute_scores(scored_weight), coverage])
                resampled_gaps.append(scorer.compute_calibration_gaps(scored_weight))
        draws = np.array(resampled_scores)
        estimates = dict(zip(METRICS, scorer.compute_scores(unit_weight).tolist(), strict=True))
        estimates["coverage"] = int(scorer.is_scored.sum()) / len(windows)
        intervals = dict(
            zip(estimates, map(compute_interval, draws.T, estimates.values()), strict=True)
        )
        intervals["calibration_error"] = compute_calibration_interval(
            np.array(resampled_gaps), scorer.compute_calibration_gaps(unit_weight)
        )
        opening_scorer = self.create_scorer(predictions, mask & self.dataset.is_opening)
        opening_recall = self._compute_recalls(opening_scorer).get(self.labels[0])
        score = Score(
            data=self.names[corpus],
            target=None if (target := windows.targets[0]) == PLAIN_TARGET else target,
            model=predictions.title,
            method=self.method,
            subjects=len(np.unique(windows.subject_name)),
            windows=len(windows),
            recall=self._compute_recalls(scorer),
            intervals=intervals,
            clock_control=self._score_clock(mask),
            transition_accuracy=self._score_transitions(predictions.fitted, corpus),
            opening_false_alarms=None if opening_recall is None else 1 - opening_recall,
            other_labels=self._score_other_labels(predictions.fitted, corpus),
            without_optional_signals=self._score_fallback(predictions.fitted, mask, len(windows)),
            **estimates,
        )
        return BootstrapScore(score, draws[:, 0])

    def _score_clock(self, mask: BoolArray) -> float | None:
        if self.clock is None:
            return None
        return self.create_scorer(self.clock, mask).compute_scores(np.ones(mask.sum())).item(0)

    def _score_transitions(self, fitted: list[Predict], corpus: int) -> float | None:
        windows = self._transitions[self._transitions.corpus == corpus]
        scorer = Scorer(self._encode_labels(windows), self._predict_by_subject(fitted, windows))
        recall = self._compute_recalls(scorer)
        return sum(recall.values()) / len(recall) if len(recall) > 1 else None

    def _score_other_labels(self, fitted: list[Predict], corpus: int) -> dict[str, OtherLabelScore]:
        windows = self._other_labels[self._other_labels.corpus == corpus]
        windows = windows[self._find_test_folds(windows) >= 0]
        probabilities, scores = self._predict_by_subject(fitted, windows), {}
        for label in np.unique(windows.label).tolist():
            rows = probabilities[windows.label == label]
            predicted = rows[np.isfinite(rows[:, 0])].argmax(axis=1)
            fractions = np.bincount(predicted, minlength=len(self.labels)) / len(rows)
            scores[label] = OtherLabelScore(
                windows=len(rows),
                coverage=len(predicted) / len(rows),
                predicted=dict(zip(self.labels, fractions.tolist(), strict=True)),
            )
        return scores

    def _score_fallback(
        self, fitted: list[Predict], mask: BoolArray, window_count: int
    ) -> FallbackScore | None:
        if not (self.dataset.feature_config.optional_signals and self.dataset.presence[mask].any()):
            return None
        windows = replace(self.dataset, presence=np.zeros(len(self.dataset)))
        scorer = Scorer(self.truth[mask], self._predict_folds(fitted, windows)[mask])
        if not scorer.is_scored.any():
            return None
        scores = scorer.compute_scores(np.ones(mask.sum())).tolist()
        estimates = dict(zip(METRICS, scores, strict=True))
        return FallbackScore(
            coverage=int(scorer.is_scored.sum()) / window_count,
            balanced_accuracy=estimates["balanced_accuracy"],
            auc=estimates["auc"],
            calibration_error=estimates["calibration_error"],
        )

    def _find_test_folds(self, windows: WindowDataset) -> IntArray:
        """Return for each window a fold that was trained without its subject, or else -1."""
        fold_index = np.full(len(windows), -1)
        for index, test_mask in enumerate(self.folds):
            is_tested = np.isin(windows.corpus, self.dataset.corpus[test_mask])
            is_trained_on = np.isin(windows.subject, self.dataset.subject[~test_mask])
            fold_index[is_tested & ~is_trained_on] = index
        return fold_index

    def _predict_by_subject(self, fitted: list[Predict], windows: WindowDataset) -> FloatArray:
        fold_index = np.where(windows.usable, self._find_test_folds(windows), -1)
        probabilities = np.full((len(windows), len(self.labels)), np.nan)
        for index in np.unique(fold_index[fold_index >= 0]).tolist():
            probabilities[fold_index == index] = fitted[index](windows[fold_index == index])
        return probabilities

    def _predict_folds(self, fitted: list[Predict], windows: WindowDataset) -> FloatArray:
        probabilities = np.empty((len(windows), len(self.labels)))
        for test_mask, predict in zip(self.folds, fitted, strict=True):
            probabilities[test_mask] = predict(windows[test_mask])
        return probabilities

    def _encode_labels(self, windows: WindowDataset) -> IntArray:
        return np.array([self.labels.index(label) for label in windows.label.tolist()], np.int64)

    def _compute_recalls(self, scorer: Scorer) -> dict[str, float]:
        recalls = scorer.compute_recall(np.ones(len(scorer.is_scored))).tolist()
        return {label: x for label, x in zip(self.labels, recalls, strict=True) if np.isfinite(x)}
