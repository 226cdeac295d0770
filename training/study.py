"""Validated manifests and model options: the state that training and evaluation share."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.models.feature_config import (
    FEATURE_SUBSETS,
    Feature,
    get_feature_signal,
)
from eccrine.models.phgp.gp import Form
from eccrine.training.aivae.attributes import read_attributes
from eccrine.training.dataset import WindowDataset, build_dataset
from eccrine.training.evaluation.comparison import Comparison, GpComparison
from eccrine.training.evaluation.cross_validation import CrossValidation
from eccrine.training.evaluation.time_blocks import split_into_time_blocks
from eccrine.training.feature_selection import create_feature_config
from eccrine.training.manifest import Manifest, check_study, read_manifest
from eccrine.training.options import ModelOptions, split_names
from eccrine.training.phgp.fit import GpConfig, has_enough_optional_data

if TYPE_CHECKING:
    from eccrine.training.aivae.fit import Trainer

FilePath = str | os.PathLike[str]

_MAX_VETOED_FRACTION = 1 / 3

log = logging.getLogger(__name__)


class Study:
    """Construction validates everything that it can before windows are extracted."""

    def __init__(
        self, manifests: Sequence[Manifest], options: ModelOptions, min_subjects: int
    ) -> None:
        self.manifests, self.options = manifests, options
        self.is_vae = options.kind == "aivae"
        self.names = [manifest.path.stem for manifest in manifests]
        self.has_one_subject = sum(len(x.group_by_subject()) for x in manifests) == 1
        min_subjects = 1 if self.has_one_subject else min_subjects
        self.targets = _select_targets(check_study(manifests, min_subjects), options)
        columns = None if options.attributes is None else split_names(options.attributes)
        self.attributes = read_attributes(manifests, columns) if self.is_vae else []
        self.feature_config = config = create_feature_config(manifests, options)
        if not config.eda_samples and options.form not in (None, "feat-gp"):
            raise InputError(f"`form` {options.form} reads a window of EDA; use feat-gp")
        form: Form = options.form or ("phgp" if config.eda_samples else "feat-gp")
        self.gp_config = GpConfig(form, options.prior or "linear", options.per_patch)

    @cached_property
    def all_windows(self) -> WindowDataset:
        """`dataset`, and the windows that are only reported: transitions and other labels."""
        config = self.feature_config
        dataset = build_dataset(self.manifests, config, with_transitions=True)
        if self.options.vetoes is None and (label := self._find_exercise_label(dataset)):
            log.warning("%r involves exercise, so the model does not withhold during it", label)
            vetoes = tuple(veto for veto in config.vetoes if veto != "exercise")
            config = msgspec.structs.replace(config, vetoes=vetoes)
            dataset = build_dataset(self.manifests, config, with_transitions=True)
        if self.has_one_subject:
            dataset = split_into_time_blocks(self._select_training_windows(dataset))
        if config.optional_signals and not self._has_optional_data(dataset):
            names = " and ".join(config.optional_signals)
            log.warning("too few subjects have a usable %s signal, so the model omits it", names)
            features = tuple(
                feature
                for feature in config.features
                if get_feature_signal(feature.name) not in config.optional_signals
            )
            dataset = dataset.select_features(features)
            dataset = replace(dataset, presence=np.ones(len(dataset)))
        return dataset

    @cached_property
    def dataset(self) -> WindowDataset:
        """The windows to learn from, with every feature and not only the selected `features`."""
        return self._select_training_windows(self.all_windows)

    def _select_training_windows(self, dataset: WindowDataset) -> WindowDataset:
        dataset = dataset[~dataset.is_transition]
        if len(self.targets) > 1:
            return dataset
        ((target, labels),) = self.targets.items()
        dataset = dataset.select_target(target)
        return dataset[np.isin(dataset.label, labels)]

    @property
    def features(self) -> tuple[Feature, ...]:
        """The features of `dataset` that the model reads."""
        config = self.dataset.feature_config
        subset = FEATURE_SUBSETS[self.options.features or "all"] if config.eda_features else ()
        return subset + config.features[len(config.eda_features) :]

    @cached_property
    def trainer(self) -> "Trainer":
        from eccrine.training.aivae.fit import Trainer  # torch is slow to import

        return Trainer(self.dataset, self.targets, self.attributes, self.options.seed)

    def build_comparisons(
        self, fold_count: int | None, *, across: bool, exact: bool = False
    ) -> list[Comparison]:
        """Cross-validate the model for each target."""
        validations = [
            CrossValidation(
                self.all_windows.select_target(target),
                labels,
                self.names,
                fold_count,
                across=across,
            )
            for target, labels in self.targets.items()
        ]
        if not self.is_vae:
            config = replace(self.gp_config, exact=exact)
            return [GpComparison(validation, config, self.features) for validation in validations]
        from eccrine.training.aivae.comparison import VaeComparison

        return [VaeComparison(validation, self.trainer) for validation in validations]

    def _find_exercise_label(self, dataset: WindowDataset) -> str | None:
        """Return a label to learn from which the exercise veto removes many windows."""
        for target, labels in self.targets.items():
            windows = dataset[~dataset.is_transition].select_target(target)
            for label in labels:
                is_vetoed = windows.reason_code[windows.label == label] == "exercise"
                if is_vetoed.sum() > _MAX_VETOED_FRACTION * len(is_vetoed):
                    return label
        return None

    def _has_optional_data(self, dataset: WindowDataset) -> bool:
        return all(
            has_enough_optional_data(dataset[~dataset.is_transition].select_target(target), labels)
            for target, labels in self.targets.items()
        )


def list_paths(paths: FilePath | Sequence[FilePath]) -> list[Path]:
    """Return one path or several as a list."""
    return list(map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths))


def read_manifests(paths: FilePath | Sequence[FilePath]) -> list[Manifest]:
    """Read one manifest or several."""
    if not (manifests := [read_manifest(path) for path in list_paths(paths)]):
        raise InputError("`manifests` is empty; give the path of at least one manifest")
    return manifests


def list_input_files(manifest_paths: Sequence[Path]) -> set[Path]:
    """Return the paths of the manifests and of their recordings."""
    rows = (row for manifest in read_manifests(manifest_paths) for row in manifest.rows)
    return {*manifest_paths, *(path for row in rows for path in row.source.paths)}


def _select_targets(targets: dict[str, list[str]], options: ModelOptions) -> dict[str, list[str]]:
    available = ", ".join(targets)
    if options.target:
        requested = normalize_label(options.target)
        targets = {name: targets[name] for name in targets if normalize_label(name) == requested}
        if not targets:
            raise InputError(
                f"`target` {options.target} is not among the label columns ({available})"
            )
    if options.kind == "phgp" and len(targets) > 1:
        raise InputError(f"a PhGP learns one target; choose among {available} with `target`")
    if options.labels is None:
        return targets
    if len(targets) > 1:
        raise InputError(f"`labels` needs one target; choose among {available} with `target`")
    ((target, labels),) = targets.items()
    requested_labels = {label.casefold() for label in split_names(options.labels)}
    selected = [label for label in labels if label.casefold() in requested_labels]
    if len(selected) < max(len(requested_labels), 2):
        raise InputError(f"`labels` must list two or more of {', '.join(labels)}")
    return {target: selected}
