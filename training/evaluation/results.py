"""The result of `evaluate_model`."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import pandas as pd

from eccrine.models.card import Score


class ModelComparison(msgspec.Struct):
    """`lead` is the main model's balanced accuracy minus this model's, paired by subject."""

    score: Score
    lead: float
    lead_interval: tuple[float, float]


class SubjectScore(msgspec.Struct, kw_only=True):
    """One subject's results. `recall` has the labels for which the subject has a scored window."""

    subject: str
    windows: int  # including the withheld ones
    coverage: float
    balanced_accuracy: float  # NaN if no window was scored
    recall: dict[str, float]


class CorpusResult(NamedTuple):
    """The results for one manifest and target."""

    score: Score
    subjects: list[SubjectScore]
    comparisons: list[ModelComparison]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Scores as DataFrames. A mapping becomes columns such as ``recall_rest``."""

    results: list[CorpusResult]

    def __repr__(self) -> str:
        columns = ["data", "method", "subjects", "coverage", "balanced_accuracy", "auc"]
        return str(self.scores[columns].to_string(index=False))

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each manifest and target. Intervals are columns such as ``auc_low``."""
        return _build_table([_flatten_intervals(result.score) for result in self.results])

    @property
    def subjects(self) -> pd.DataFrame:
        """A row for each subject and target."""
        return _build_table(
            [
                {"data": score.data, "target": score.target} | msgspec.to_builtins(subject)
                for score, subjects, _ in self.results
                for subject in subjects
            ]
        )

    @property
    def comparisons(self) -> pd.DataFrame:
        """A row for each manifest, target and reference model; empty without `compare`."""
        return _build_table(
            [
                _flatten_intervals(comparison.score, lead=comparison.lead_interval)
                | {"lead": comparison.lead}
                for result in self.results
                for comparison in result.comparisons
            ]
        )


def _flatten_intervals(score: Score, **other_intervals: tuple[float, float]) -> dict[str, Any]:
    row: dict[str, Any] = msgspec.to_builtins(score)
    for name, (low, high) in (row.pop("intervals") | other_intervals).items():
        row[f"{name}_low"], row[f"{name}_high"] = low, high
    return row


def _build_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.json_normalize(rows, sep="_")
