"""The paper's t-tests: which descriptors differ between an attribute's two groups."""

import warnings

import numpy as np
from scipy.stats import ttest_ind

from eccrine.core.arrays import FloatArray
from eccrine.training.aivae.attributes import Attribute
from eccrine.training.aivae.classifier import compute_descriptors, compute_feature_presence
from eccrine.training.dataset import WindowDataset

MIN_T = 4.0
MAX_P = 0.01


def compare_groups(dataset: WindowDataset, attribute: Attribute) -> tuple[list[str], list[str]]:
    """Return the descriptors that differ over windows (the paper's test), and over subject means.

    Windows in which an optional signal is absent are left out.
    """
    dataset = dataset[compute_feature_presence(dataset).min(axis=1) >= 1]
    values, groups = compute_descriptors(dataset), attribute.assign_groups(dataset.subject)
    subjects, first_rows = np.unique(dataset.subject, return_index=True)
    means = np.array([values[dataset.subject == subject].mean(axis=0) for subject in subjects])
    names = dataset.feature_config.feature_names
    return (
        _find_differing_features(values, groups, names),
        _find_differing_features(means, groups[first_rows], names),
    )


def _find_differing_features(values: FloatArray, groups: FloatArray, names: list[str]) -> list[str]:
    high, low = values[groups > 0], values[groups < 0]
    if min(len(high), len(low)) < 2:
        return []
    # The statistic is undefined for a constant descriptor.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        t, p = ttest_ind(high, low)
    return [names[index] for index in np.flatnonzero((np.abs(t) > MIN_T) & (p < MAX_P)).tolist()]
