"""Train, evaluate and load models. `eccrine train` and `eccrine evaluate` call these functions."""

import importlib
import logging
import math
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import msgspec

from eccrine.core.errors import InputError
from eccrine.core.parallel import use_cluster
from eccrine.models.artifact import AnyModel, load_model, save_model
from eccrine.models.base import Model
from eccrine.models.card import Card, Score
from eccrine.models.phgp.gp import Form
from eccrine.models.phgp.priors import PriorName
from eccrine.training.evaluation import cross_validation
from eccrine.training.evaluation.results import Evaluation
from eccrine.training.evaluation.time_blocks import ONE_SUBJECT_LIMIT
from eccrine.training.evaluation.trained_model import score_trained_model
from eccrine.training.options import ModelKind, ModelOptions, Names
from eccrine.training.phgp import export, fit
from eccrine.training.study import (
    FilePath,
    Study,
    list_paths,
    read_manifests,
)

__all__ = ["evaluate_model", "load_model", "save_model", "train_model"]

_VAE_FOLD_COUNT = 10  # as in its paper
_GENERAL_LIMITS = [
    "Research software, not a medical device.",
    "Probabilities, and the calibration error, assume that the labels are equally likely.",
]

log = logging.getLogger(__name__)


def train_model(
    manifests: FilePath | Sequence[FilePath],
    *,
    kind: ModelKind = "phgp",
    name: str | None = None,
    card: FilePath | None = None,
    folds: int = 10,
    signals: Names | None = None,
    vetoes: Names | None = None,
    electrodes: Names | None = None,
    target: str | None = None,
    labels: Names | None = None,
    window_s: float | None = None,
    hop_s: float = 1.0,
    history: Literal["running", "none"] = "running",
    form: Form | None = None,
    prior: PriorName | None = None,
    features: str | None = None,
    draws: int = 0,
    per_patch: bool = False,
    attributes: Names | None = None,
    seed: int = 0,
    scheduler: str | None = None,
) -> AnyModel:
    """Fit a model to the labelled spans of one or more manifests.

    Parameters
    ----------
    manifests : path or sequence of paths
        CSV files with the columns subject, file, start_s, end_s and label.
    kind : {"phgp", "aivae"}
        The kind of model.
    name : str, optional
        The model's name in messages. The default is `kind`.
    card : path, optional
        A TOML file with the model card's description, credit and limits.
    folds : int
        The number of folds by subject for the card's scores; 0 omits the scores.
    signals : sequence of str, optional
        Some of "eda", "heart", "ecg" and "eeg". "heart" is the heart rate from any source, and is
        optional: the model also works without it. So is ECG beside EDA or EEG. If the
        first recording has EDA, a PhGP defaults to that and any heart rate. Otherwise the default
        is those of EDA, ECG and EEG that the recording has.
    vetoes : sequence of str, optional
        Withhold estimates during "exercise" and "off_body", or "none". The default is "off_body"
        for a model of EDA, and "exercise" unless it affects over a third of a label's windows.
    electrodes : sequence of str, optional
        The EEG electrodes. The default is all of the first recording's.
    target : str, optional
        Use only the column ``label:<target>``.
    labels : sequence of str, optional
        The labels to learn. Rows with other labels are only reported, in ``other_labels``.
    window_s, hop_s : float
        The window length (by default 60 s, or 20 s with ECG or EEG) and the step between windows.
    history : {"running", "none"}
        Whether features are also standardized against the wearer's running baseline.
    form : {"phgp", "raw-gp", "feat-gp"}, optional
        PhGP only: the inputs of the kernel and of the prior mean.
    prior : {"linear", "zero", "constant", "quadratic", "cubic", "trigonometric"}, optional
        PhGP only: the form of the prior mean.
    features : {"all", "paper", "phasic", "tonic", "spectral"}, optional
        PhGP only: the EDA features of the prior mean.
    draws : int
        PhGP only: average the prior mean over this many Monte Carlo decompositions.
    per_patch : bool
        PhGP only: fit a length scale for each patch of the raw window.
    attributes : sequence of str, optional
        AI-VAE only: the manifest columns to be invariant to. The default is all other columns.
    seed : int
        AI-VAE only: the random seed.
    scheduler : str, optional
        The address of a Dask scheduler. The default is this machine's cores.

    Returns
    -------
    GpModel or VaeModel
        The artifact, with its scores in ``header.card``. `save_model` writes it to a file.

    Raises
    ------
    InputError
        If a manifest, a recording or an argument cannot be used.
    """
    if folds == 1 or folds < 0:
        raise InputError("`folds` must be at least 2, or 0 for no scores")
    options = ModelOptions(
        kind=kind,
        signals=signals,
        vetoes=vetoes,
        electrodes=electrodes,
        target=target,
        labels=labels,
        window_s=window_s,
        hop_s=hop_s,
        history=history,
        form=form,
        prior=prior,
        features=features,
        draws=draws,
        per_patch=per_patch,
        attributes=attributes,
        seed=seed,
    )
    study = Study(read_manifests(manifests), options, fit.MIN_SUBJECTS)
    model_card = Card() if card is None else _read_card(Path(card))
    if study.is_vae:
        importlib.import_module("onnxscript")  # fail now, and not after training
        if not study.attributes:
            log.warning("the manifest has no attribute of its subjects, so this is a plain VAE")
    with use_cluster(scheduler):
        for target_name, target_labels in study.targets.items():
            fit.select_trainable(study.dataset.select_target(target_name), target_labels)
        model_card.data, model_card.limits = study.names, _GENERAL_LIMITS + model_card.limits
        model_card.limits += [ONE_SUBJECT_LIMIT] * study.has_one_subject
        model_card.scores = _compute_card_scores(study, folds) if folds else []
        return _build_model(study, name or kind, model_card)


def evaluate_model(
    manifests: FilePath | Sequence[FilePath],
    *,
    model: Model | FilePath | None = None,
    folds: int | None = None,
    across: bool = False,
    exact: bool = False,
    compare: bool = False,
    report: FilePath | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> Evaluation:
    """Cross-validate a model by subject or across manifests, or score a trained one.

    Parameters
    ----------
    manifests : path or sequence of paths
        CSV files with the columns subject, file, start_s, end_s and label.
    model : model, path or name, optional
        Score this model, with no training. Of the other arguments it takes only `target` and
        `scheduler`. Rows whose label it does not have are reported in ``other_labels``.
    folds : int, optional
        The number of folds by subject. The default is one for each subject, or 10 for an AI-VAE.
    across : bool
        Test each manifest after training on the others.
    exact : bool
        PhGP only: use the exact GP in place of the sparse one.
    compare : bool
        Also score the reference models of the model's paper.
    report : path, optional
        Run the paper's whole study, and write it there as an HTML page.
    scheduler : str, optional
        The address of a Dask scheduler. The default is this machine's cores.
    **options
        `kind`, and the arguments of `train_model` from `signals` to `seed`.

    Returns
    -------
    Evaluation
        The DataFrames ``scores``, with a row for each manifest and target; ``subjects``, with a
        row for each subject and target; and ``comparisons``, with a row for each reference model.

    Raises
    ------
    InputError
        If a manifest, a recording or an argument cannot be used.
    """
    if model is not None:
        training_options = {"folds": folds, "across": across, "exact": exact, "compare": compare}
        _reject_training_options(training_options | {"report": report}, ModelOptions(**options))
        trained = load_model(model) if isinstance(model, str | os.PathLike) else model
        with use_cluster(scheduler):
            target = options.get("target")
            return Evaluation(score_trained_model(trained, read_manifests(manifests), target))
    if folds is not None and folds < 2:
        raise InputError("`folds` must be at least 2")
    if across and (folds or len(list_paths(manifests)) < 2):
        raise InputError("`across` needs two manifests or more, and no `folds`")
    study = Study(read_manifests(manifests), ModelOptions(**options), cross_validation.MIN_SUBJECTS)
    if study.has_one_subject:
        log.warning("%s", ONE_SUBJECT_LIMIT)
    if exact and study.is_vae:
        raise InputError("`exact` is only for phgp")
    if compare or report or study.is_vae:
        importlib.import_module("torch")  # fail now, and not after extracting the windows
    if report:
        if not (study.is_vae or study.feature_config.eda_samples):
            raise InputError("PhGP's `report` is a study of EDA; use `compare`")
        report_module = importlib.import_module(f"eccrine.training.{study.options.kind}.report")
    with use_cluster(scheduler):
        fold_count = folds or (_VAE_FOLD_COUNT if study.is_vae else None)
        comparisons = study.build_comparisons(fold_count, across=across, exact=exact)
        results = [
            comparison.build_result(corpus, with_references=compare)
            for comparison in comparisons
            for corpus in comparison.validation.corpora
        ]
        if report:
            report_module.write_report(Path(report), study, *comparisons)
    return Evaluation(results)


def _reject_training_options(arguments: dict[str, Any], options: ModelOptions) -> None:
    defaults = asdict(ModelOptions(kind=options.kind, target=options.target))
    names = [name for name, value in arguments.items() if value]
    names += [name for name, value in asdict(options).items() if value != defaults[name]]
    if names:
        raise InputError(f"`{names[0]}` is for training, and `model` is already trained; omit one")


def _read_card(path: Path) -> Card:
    try:
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=Card)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def _build_model(study: Study, name: str, card: Card) -> AnyModel:
    if study.is_vae:
        from eccrine.training.aivae.export import build_model  # torch is slow to import

        return build_model(study.trainer, name, card)
    (labels,) = study.targets.values()
    dataset = study.dataset.select_features(study.features)
    return export.build_model(dataset, labels, study.gp_config, name, card)


def _compute_card_scores(study: Study, fold_count: int) -> list[Score]:
    scores = []
    for across in (False, True)[: len(study.names)]:
        try:
            for comparison in study.build_comparisons(fold_count, across=across):
                corpora = comparison.validation.corpora
                scores += [comparison.score(comparison.main, corpus) for corpus in corpora]
        except InputError as error:
            log.warning("the card lacks some scores: %s", error)
    # A corpus with one label has no specificity or AUC.
    return [score for score in scores if math.isfinite(score.auc)]
