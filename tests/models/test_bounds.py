from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from eccrine.models.baseline import Baseline, compute_prior_inputs
from eccrine.models.phgp.bounds import BoundSolver, Box
from eccrine.models.phgp.explain import bound_features, bound_patches
from eccrine.models.phgp.gp import PhGP, Scaling
from eccrine.models.phgp.priors import PRIORS
from eccrine.training.phgp.fit import GpConfig, fit_phgp
from eccrine.training.phgp.marginal_likelihood import MarginalLikelihood

SAMPLES, FEATURES = 4, 2


def create_random_solver(rng, form, prior, latents, draws):
    """Return a solver for a posterior with random hyperparameters, and its predict function."""
    scaling = Scaling(form, np.zeros(3 * FEATURES), np.ones(3 * FEATURES), 0.0, 1.0)
    inputs = scaling.transform(
        rng.normal(size=(30, SAMPLES)), rng.normal(size=(30, 1, 3 * FEATURES))
    )
    centres, fitted = inputs.points[:8] + 0.1, []
    for _ in range(latents):
        likelihood = MarginalLikelihood(
            inputs, rng.random(30) < 0.5, np.ones(30), PRIORS[prior], centres, 2
        )
        count = len(PRIORS[prior].build_hyperprior(inputs.regressors.shape[-1], 1.0).mean)
        latent = likelihood(np.append(rng.uniform(0, 1.5, 3), rng.normal(0, 0.5, count)))[2]
        root = rng.normal(0, 0.1, (count, count))
        fitted.append(replace(latent, covariance=root @ root.T))
    gp = PhGP(scaling, PRIORS[prior], centres, tuple(fitted))
    baseline = Baseline(*rng.uniform(0.3, 1, (3, FEATURES)))
    offsets = rng.normal(0, 0.1, (draws, FEATURES))

    def predict_points(points):
        prior_inputs = compute_prior_inputs(points[:, None, SAMPLES:] + offsets, baseline)
        return gp.predict(points[:, :SAMPLES], prior_inputs).probabilities

    return BoundSolver(gp, baseline, offsets), predict_points


@pytest.mark.parametrize("prior", PRIORS)
@given(
    form=st.sampled_from(["phgp", "raw-gp", "feat-gp"]),
    latents=st.sampled_from([1, 3]),
    draws=st.sampled_from([1, 3]),
    size=st.sampled_from([0.01, 0.3, 2.0]),
    contains_zero=st.booleans(),
    seed=st.integers(0, 10_000),
)
def test_no_perturbation_leaves_the_bounds(prior, form, latents, draws, size, contains_zero, seed):
    rng = np.random.default_rng(seed)
    solver, predict = create_random_solver(rng, form, prior, latents, draws)
    half_width = size * rng.random(SAMPLES + FEATURES) * (rng.random(SAMPLES + FEATURES) < 0.7)
    centre = (
        half_width * rng.uniform(-1, 1, len(half_width))
        if contains_zero
        else rng.normal(0, 2, len(half_width))
    )
    box = Box(centre - half_width, centre + half_width)
    points = centre + half_width * rng.uniform(-2, 2, (500, len(half_width))).clip(-1, 1)
    points = np.vstack([points, np.clip(0, *box)])
    for sign in (1, -1):
        start = points[(sign * predict(points)[:, -1]).argmin()]
        best = minimize(
            lambda x, sign=sign: sign * predict(x[None])[0, -1], start, bounds=np.transpose(box)
        )
        points = np.vstack([points, best.x])
    probabilities = predict(points)

    low, high = solver.bound_probabilities(box)
    assert (low <= probabilities + 1e-12).all() and (probabilities <= high + 1e-12).all()
    lower, upper = solver.bound_range(box, 0.01, max_boxes=12)
    assert max(lower, np.ptp(probabilities, axis=0).max()) <= upper


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("form", ["raw-gp", "feat-gp"])
def test_branching_converges_to_the_grid_search_range(form, prior):
    solver, predict = create_random_solver(np.random.default_rng(3), form, prior, 1, 1)
    half_width = np.eye(SAMPLES + FEATURES)[0 if form == "raw-gp" else -1]
    expected = np.ptp(predict(np.linspace(-half_width, half_width, 5001))[:, 1])
    lower, upper = solver.bound_range(Box(-half_width, half_width), 0.01)
    assert lower - 1e-6 <= expected <= upper <= lower + 0.0101


def test_even_power_has_its_minimum_at_zero():
    square = np.array([0.0, 0.0, 1.0])
    assert PRIORS["quadratic"].compute_bounds(square, np.array([-1.0]), np.array([2.0])) == (0, 4)


@pytest.mark.parametrize("form", ["phgp", "raw-gp", "feat-gp"])
def test_perturbed_signals_stay_inside_a_fitted_model_s_bounds(dataset, form):
    gp = fit_phgp(dataset, ["rest", "stress"], GpConfig(form, "quadratic"))
    (sensitivity,) = dataset.create_sensitivities(gp, 1)
    rng = np.random.default_rng(1)
    for patch, bounds in enumerate(bound_patches(sensitivity, 0.01, 4, 0.01)):
        perturbations = np.repeat(rng.choice([-0.01, 0, 0.01], (200, 12)), 5, axis=1)
        windows = sensitivity.eda + np.pad(perturbations, ((0, 0), (60 * patch, 180 - 60 * patch)))
        assert max(np.ptp(sensitivity.predict_windows(windows)[:, 1]), bounds.lower) <= bounds.upper
        assert bounds.live <= bounds.lower
    for bounds in bound_features(sensitivity, 0.001):
        assert bounds.live <= bounds.lower <= bounds.upper <= bounds.lower + 0.00101
