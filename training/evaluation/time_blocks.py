"""Blocks of time, which stand in for subjects when a study has only one."""

from dataclasses import replace

import numpy as np

from eccrine.core.arrays import IntArray
from eccrine.core.errors import InputError
from eccrine.training.dataset import WindowDataset

ONE_SUBJECT_LIMIT = (
    "With one subject, the folds are blocks of time. The scores show how well the model fits other "
    "minutes of these recordings. They do not show that it works on another day, after the sensor "
    "is put on again, or for anyone else, and neighbouring blocks make them optimistic."
)

_MIN_FOLDS = 3
_MAX_FOLDS = 5
_MIN_BLOCK_WINDOWS = 2  # of which the first may be dropped for its overlap


def split_into_time_blocks(dataset: WindowDataset) -> WindowDataset:
    """Return one subject's windows with `subject` set to the index of their fold.

    Each fold has one block of each label: whole stages if the label has three or more, and
    otherwise a contiguous part of its windows. No two folds' windows share a sample.
    """
    label_index = np.unique(dataset.labels, axis=0, return_inverse=True)[1].ravel()
    stage = np.cumsum(np.diff(label_index, prepend=-1) != 0)
    masks = [label_index == index for index in np.unique(label_index)]
    units = [_assign_units(stage[mask]) for mask in masks]
    unit_counts = [int(unit.max()) + 1 for unit in units]
    if (fold_count := min(_MAX_FOLDS, *unit_counts)) < _MIN_FOLDS:
        labels = dataset.labels[masks[int(np.argmin(unit_counts))]][0].tolist()
        required_s = (_MIN_FOLDS * _MIN_BLOCK_WINDOWS + 1) * dataset.feature_config.window_s / 2
        raise InputError(
            f"with one subject, each label needs {_MIN_FOLDS} separate stages or {required_s:g} s "
            f"in a row, and {', '.join(filter(None, labels))!r} has less; record more, or use "
            "eccrine calibrate"
        )
    fold = np.empty(len(dataset), np.int64)
    for mask, unit, unit_count in zip(masks, units, unit_counts, strict=True):
        fold[mask] = unit * fold_count // unit_count
    is_kept, window_s = np.ones(len(dataset), bool), dataset.feature_config.window_s
    previous = None  # the latest usable window that is kept
    for index in np.flatnonzero(dataset.usable).tolist():
        if previous is not None and fold[previous] != fold[index]:
            step_s = abs(dataset.elapsed_s[index] - dataset.elapsed_s[previous])
            is_kept[index] = step_s >= window_s - 1e-6
        previous = index if is_kept[index] else previous
    return replace(dataset, subject=fold)[is_kept]


def _assign_units(stage: IntArray) -> IntArray:
    """Number the parts of one label's windows that must not be split."""
    stages, stage_index = np.unique(stage, return_inverse=True)
    if len(stages) >= _MIN_FOLDS:
        return stage_index
    unit_count = max(len(stage) // _MIN_BLOCK_WINDOWS, 1)
    return np.arange(len(stage)) * unit_count // len(stage)
