"""Physiological activation maps: Φ by subject, from models that had not seen that subject."""

import numpy as np
from tqdm import tqdm

from eccrine.core.arrays import FloatArray
from eccrine.models.phgp.sensitivity import FEATURE_STEP, Sensitivity, choose_patch_count
from eccrine.training.evaluation.cross_validation import CrossValidation, OutOfFoldPredictions
from eccrine.training.evaluation.reference_models import FittedGp

WINDOWS = 4  # of each subject
_FRACTIONS = np.linspace(0, 1, 10)  # of γ: the paper's ten values


def compute_activation_map(
    validation: CrossValidation, predictions: OutOfFoldPredictions, corpus: int, gamma: float
) -> FloatArray:
    """Return a row for each subject, and a column for each patch or, for Feat-GP, each feature."""
    dataset, rows = validation.dataset, []
    subjects = np.unique(dataset.subject[dataset.corpus == corpus])
    for subject in tqdm(subjects, f"Map of {predictions.title}", disable=None, leave=False):
        subject_mask = dataset.subject == subject
        folds = zip(validation.folds, predictions.fitted, strict=True)
        fitted = next(fitted for test_mask, fitted in folds if test_mask[subject_mask].all())
        assert isinstance(fitted, FittedGp)
        sensitivities = (
            dataset[subject_mask]
            .select_features(fitted.features)
            .create_sensitivities(fitted.gp, WINDOWS)
        )
        rows.append(
            np.mean(
                [_average_over_fractions(sensitivity, gamma) for sensitivity in sensitivities],
                axis=0,
            )
        )
    return np.array(rows)


def _average_over_fractions(sensitivity: Sensitivity, gamma: float) -> FloatArray:
    patches = choose_patch_count(len(sensitivity.eda))
    by_feature = sensitivity.gp.scaling.form == "feat-gp"
    # φ is zero at the first fraction.
    phis = [
        sensitivity.compute_feature_phi(x * FEATURE_STEP)
        if by_feature
        else sensitivity.compute_patch_phi(x * gamma, patches)
        for x in _FRACTIONS[1:]
    ]
    return np.asarray(np.sum(phis, axis=0) / len(_FRACTIONS))
