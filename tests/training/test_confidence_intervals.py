"""Intervals of cross-validated scores."""

import numpy as np
import pytest

from eccrine.training.evaluation.cross_validation import CrossValidation
from eccrine.training.evaluation.metrics import (
    Scorer,
    compute_calibration_interval,
    compute_interval,
    draw_resamples,
)
from eccrine.training.evaluation.reference_models import Method


def test_every_interval_contains_its_estimate(dataset):
    """Opposite biases cancel in the whole sample, and in few of its resamples."""

    def predict(test):
        probability = 0.55 + 0.04 * np.where(test.subject % 2, 1, -1)
        return np.column_stack([1 - probability, probability])

    validation = CrossValidation(dataset, ["rest", "stress"], ["study"])
    score = validation.compute_bootstrap_score(
        validation.run(Method("", lambda *_: predict)), 0
    ).score
    assert len(score.intervals) == 7
    for name, (low, high) in score.intervals.items():
        assert 0 <= low <= getattr(score, name) <= high <= 1


def test_percentile_interval_extends_to_estimate():
    draws = np.linspace(0.5, 0.9, 401)
    assert compute_interval(draws, 0.7) == pytest.approx((0.51, 0.89))
    assert compute_interval(draws, 0.4) == pytest.approx((0.4, 0.89))


@pytest.mark.parametrize("true_error", [0.0, 0.3])
def test_calibration_interval_covers_true_error(true_error):
    """Labels follow calibrated probabilities, and the predictions are those plus `true_error`."""
    rng, subject_index = np.random.default_rng(0), np.arange(600) // 30
    weights = draw_resamples(20)[:100, subject_index]
    covered_count = 0
    for _ in range(40):
        calibrated = rng.uniform(0.3, 0.7, 600)
        predicted = calibrated + true_error
        truth = (rng.random(600) < calibrated).astype(int)
        scorer = Scorer(truth, np.column_stack([1 - predicted, predicted]))
        gaps = scorer.compute_calibration_gaps(np.ones(600))
        resampled_gaps = np.array([scorer.compute_calibration_gaps(weight) for weight in weights])
        low, high = compute_calibration_interval(resampled_gaps, gaps)
        assert low <= np.abs(gaps).sum() <= high < low + 0.25
        covered_count += low <= true_error <= high
    assert covered_count >= 37
