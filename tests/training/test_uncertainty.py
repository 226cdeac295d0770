"""The posterior of the prior mean's weights, and withholding on unfamiliar input."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from eccrine.training.phgp.fit import GpConfig, fit_phgp
from eccrine.training.phgp.uncertainty import compute_parameter_covariance
from tests.helpers.support import collect_messages, make_eda

SUBJECT = np.repeat(np.arange(40), 40)


def simulate_cohort(rng, subject_deviation):
    """Return inputs and labels. Each subject has their own weights and mean inputs."""
    inputs = (
        rng.normal(size=(len(SUBJECT), 3)) + subject_deviation * rng.normal(size=(40, 3))[SUBJECT]
    )
    weights = [1, -0.5, 0] + subject_deviation * rng.normal(size=(40, 3))[SUBJECT]
    return inputs, rng.random(len(SUBJECT)) < expit(np.vecdot(inputs, weights))


def fit_weights(inputs, positive):
    model = LogisticRegression(fit_intercept=False, solver="newton-cholesky")
    return model.fit(inputs, positive).coef_[0]


@pytest.mark.parametrize("subject_deviation", [0.0, 1.0])
def test_covariance_matches_spread_over_independent_cohorts(subject_deviation):
    rng = np.random.default_rng(0)
    fits = [fit_weights(*simulate_cohort(rng, subject_deviation)) for _ in range(60)]
    inputs, positive = simulate_cohort(rng, subject_deviation)
    p = expit(inputs @ fit_weights(inputs, positive))
    covariance = compute_parameter_covariance(
        inputs, positive - p, p * (1 - p), SUBJECT, np.ones(3)
    )
    assert np.sqrt(covariance.trace() / np.var(fits, axis=0).sum()) == pytest.approx(1, abs=0.25)


def test_unconstrained_weight_keeps_prior_variance():
    inputs, residual = np.tile([1.0, 0.0], (len(SUBJECT), 1)), np.resize([0.5, -0.5], len(SUBJECT))
    covariance = compute_parameter_covariance(
        inputs, residual, residual**2, SUBJECT, np.full(2, 3.0)
    )
    assert covariance[1, 1] == pytest.approx(9) and covariance[0, 0] < 0.01


def test_uncertainty_and_novelty_grow_with_distance_from_training_data(dataset):
    gp = fit_phgp(dataset, ["rest", "stress"], GpConfig())
    direction = np.random.default_rng(0).choice([-1, 1], dataset.inputs.shape)
    inputs = [dataset.inputs + k * direction * gp.scaling.input_deviation for k in (0, 1, 3)]
    uncertainties = [np.median(gp.predict(dataset.windows, x).uncertainty) for x in inputs]
    assert uncertainties == sorted(uncertainties) and uncertainties[2] > 2 * uncertainties[0]
    assert gp.compute_novelty(inputs[0]).max() < 1 < gp.compute_novelty(inputs[2]).min()


def test_unfamiliar_input_is_withheld_with_reason_code(stress):
    # A domain this narrow excludes every window.
    gp = stress.gp.blend(0)
    model = replace(stress, gp=replace(gp, domain=1e3 * np.eye(len(gp.scaling.input_mean))))
    state = collect_messages(make_eda(), model, "state")[-1]
    assert (state.status, state.reason_code) == ("bad_signal", "unfamiliar_input")
    assert state.probabilities is state.contributions is state.uncertainty is None
    assert not collect_messages(make_eda(), model, "phi")
