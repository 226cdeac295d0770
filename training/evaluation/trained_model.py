"""Score a model that is already trained."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.models.base import Model
from eccrine.training.dataset import WindowDataset, build_dataset
from eccrine.training.evaluation.cross_validation import CrossValidation
from eccrine.training.evaluation.results import CorpusResult
from eccrine.training.evaluation.validation import Validation
from eccrine.training.manifest import Manifest

log = logging.getLogger(__name__)


def score_trained_model(
    model: Model, manifests: Sequence[Manifest], target: str | None
) -> list[CorpusResult]:
    """Return the results for each manifest, and for each label column that the model predicts."""
    columns = [_match_targets(model, manifest, target) for manifest in manifests]
    results = []
    for manifest, output_indices in zip(manifests, columns, strict=True):
        if (name := manifest.path.stem) in model.header.card.data:
            log.warning(
                "%s was trained on %s, so these scores are optimistic", model.header.name, name
            )
        dataset = build_dataset([manifest], model.header.feature_config, with_transitions=True)
        for column, output_index in output_indices.items():
            results.append(_score_output(model, output_index, dataset.select_target(column), name))
    return results


def predict_windows(model: Model, output_index: int, dataset: WindowDataset) -> FloatArray:
    """Return what the daemon would publish for usable windows, with NaN where it withholds."""
    probabilities = np.full((len(dataset), len(model.outputs[output_index].labels)), np.nan)
    for index in range(len(dataset)):
        if not (prediction := model.predict(dataset.build_model_input(index))).rejection:
            probabilities[index] = prediction.probabilities[output_index]
    return probabilities


def _match_targets(model: Model, manifest: Manifest, target: str | None) -> dict[str, int]:
    """Map each label column to score to the index of the model's output for it."""
    available = ", ".join(manifest.targets)
    requested = target and normalize_label(target)
    columns = [x for x in manifest.targets if not requested or normalize_label(x) == requested]
    if not columns:
        raise InputError(f"`target` {target} is not among the label columns ({available})")
    if len(model.outputs) == 1:
        if len(columns) > 1:
            raise InputError(f"the model has one target; choose among {available} with `target`")
        matches = {columns[0]: 0}
    else:
        names = [output.name.removeprefix(f"{model.header.name}.") for output in model.outputs]
        if not (matches := {column: names.index(column) for column in columns if column in names}):
            expected = " or ".join(f"label:{name}" for name in names)
            raise InputError(f"{manifest.path} needs the column {expected}")
    for column, output_index in matches.items():
        labels = model.outputs[output_index].labels
        used = {row.labels[manifest.targets.index(column)] for row in manifest.rows} - {""}
        if not {label.casefold() for label in used} & {label.casefold() for label in labels}:
            raise InputError(
                f"{manifest.path} has the labels {', '.join(sorted(used))}, and the model has "
                f"{', '.join(labels)}; use the model's labels in the manifest"
            )
    return matches


def _score_output(
    model: Model, output_index: int, dataset: WindowDataset, name: str
) -> CorpusResult:
    title, labels = model.outputs[output_index]
    spellings = {label.casefold(): label for label in labels}
    relabelled = [[spellings.get(label.casefold(), label)] for label in dataset.label.tolist()]
    dataset = replace(dataset, labels=np.array(relabelled, np.str_).reshape(-1, 1))
    validation = Validation(dataset, labels, [name])
    if not validation.corpora:
        raise InputError(
            f"{name} has no usable window of {' or '.join(labels)}: its rows are shorter than the "
            "window, come before calibration ends, or hold bad signal"
        )
    with suppress(InputError):  # the control needs several subjects with every label
        validation.clock = CrossValidation(dataset, labels, [name]).clock
    predictions = validation.predict_out_of_fold(
        title, [partial(predict_windows, model, output_index)]
    )
    score = validation.compute_bootstrap_score(predictions, 0).score
    return CorpusResult(score, validation.score_subjects(predictions, 0), [])
