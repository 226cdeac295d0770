import numpy as np
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.utils.estimator_checks import parametrize_with_checks

from eccrine.training.estimator import PhGPClassifier


@parametrize_with_checks([PhGPClassifier()])
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_eda_windows_cross_validate_by_group(dataset):
    usable = dataset[dataset.usable]
    options = {"groups": usable.subject, "cv": GroupKFold(2), "scoring": "balanced_accuracy"}
    scores = cross_validate(PhGPClassifier(4), usable.windows, usable.label, **options)[
        "test_score"
    ]
    assert np.min(scores) > 0.85
