"""The conclusions with which an evaluation report begins."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.training.evaluation.comparison import Comparison
from eccrine.training.evaluation.metrics import compute_interval
from eccrine.training.evaluation.validation import OutOfFoldPredictions
from eccrine.training.options import ModelOptions, split_names
from eccrine.training.study import Study


class Candidate(NamedTuple):
    """A cross-validated model. `command` trains it, and is None if it cannot be deployed."""

    predictions: OutOfFoldPredictions
    command: str | None = None


class RankedModel(NamedTuple):
    """Balanced accuracies, averaged over the manifests, with 95% intervals."""

    title: str
    command: str | None
    accuracy: float
    interval: tuple[float, float]
    difference: float  # from the best deployable model, paired by subject
    difference_interval: tuple[float, float]


class Findings(NamedTuple):
    """`ranking` has every model and the clock control, best first."""

    ranking: list[RankedModel]
    best: RankedModel  # of those that can be deployed
    clock: RankedModel
    win_fraction: (
        float  # of the resamples in which `best` leads the deployable models; ties are split
    )
    tied_count: int  # other deployable models whose difference from `best` may be zero
    chance: float  # the balanced accuracy of guessing


def format_train_command(study: Study, **changes: Any) -> str:
    """Return the shell command that trains on the study, with `changes` to its options."""
    options, defaults = asdict(replace(study.options, **changes)), asdict(ModelOptions())
    words = ["eccrine", "train", options.pop("kind"), *(str(x.path) for x in study.manifests)]
    for name, value in options.items():
        if value != defaults[name]:
            words.append("--" + name.removesuffix("_s").replace("_", "-"))
            if not isinstance(value, bool):
                is_number = isinstance(value, int | float)
                words.append(str(value) if is_number else ",".join(split_names(value)))
    return shlex.join([*words, "--out", "model.npz"])


def compute_findings(comparison: Comparison, candidates: Sequence[Candidate]) -> Findings:
    """Rank `candidates`. Of several with one title, the first counts."""
    clock = comparison.validation.clock
    commands: dict[str, str | None] = {}
    samples: dict[str, FloatArray] = {}
    for predictions, command in [*candidates, Candidate(clock)]:
        if predictions.title not in commands:
            commands[predictions.title] = command
            samples[predictions.title] = _compute_mean_accuracies(comparison, predictions)
    count = min(map(len, samples.values()))
    titles = sorted(commands, key=lambda title: -samples[title][0])
    deployable = [title for title in titles if commands[title]]
    models = {}
    for title in titles:
        accuracy, *draws = values = samples[title][:count]
        difference, *paired_draws = values - samples[deployable[0]][:count]
        models[title] = RankedModel(
            title,
            commands[title],
            accuracy,
            compute_interval(np.array(draws), accuracy),
            difference,
            compute_interval(np.array(paired_draws), difference),
        )
    accuracies = np.array([samples[title][1:count] for title in deployable])
    is_winner = accuracies >= accuracies.max(axis=0) - 1e-12
    return Findings(
        ranking=list(models.values()),
        best=models[deployable[0]],
        clock=models[clock.title],
        win_fraction=float(np.mean(is_winner[0] / is_winner.sum(axis=0))),
        tied_count=sum(models[title].difference_interval[1] >= 0 for title in deployable[1:]),
        chance=1 / len(comparison.validation.labels),
    )


def _compute_mean_accuracies(
    comparison: Comparison, predictions: OutOfFoldPredictions
) -> FloatArray:
    """Return the estimate, followed by its value in each resample."""
    scores = [comparison.get_bootstrap_score(predictions, x) for x in comparison.validation.corpora]
    count = min(len(draws) for _, draws in scores)
    rows = [np.append(score.balanced_accuracy, draws[:count]) for score, draws in scores]
    return np.asarray(np.mean(rows, axis=0))
