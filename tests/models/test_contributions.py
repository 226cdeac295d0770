"""The split of a latent mean into groups, and the prior means' derivatives."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import logit

from eccrine.models.card import Card
from eccrine.models.phgp.model import GpHeader, GpModel
from eccrine.models.phgp.priors import PRIORS
from eccrine.training.phgp.fit import GpConfig, fit_phgp
from tests.helpers.support import collect_messages, make_eda

LABELS = ("rest", "stress")


def fit_model(dataset, form, prior):
    options = {"name": "m", "labels": LABELS, "gamma": 0.01, "patches": 10, "card": Card()}
    header = GpHeader(form=form, prior=prior, feature_config=dataset.feature_config, **options)
    return GpModel(header, fit_phgp(dataset, LABELS, GpConfig(form, prior)))


def invert_link(probability, uncertainty):
    return logit(probability) * np.sqrt(1 + np.pi * uncertainty**2 / 8)


def draw_parameters(prior, rng):
    return rng.normal(0, 0.5, len(prior.build_hyperprior(3, 1.0).mean))


def test_published_contributions_sum_to_latent_mean(stress):
    states = [x for x in collect_messages(make_eda(), stress, "state") if x.probabilities]
    assert len(states) > 50
    for state in states:
        expected = invert_link(state.probabilities["stress"], state.uncertainty)
        assert sum(state.contributions.values()) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("form", "prior"), [("raw-gp", "quadratic"), ("feat-gp", "zero"), ("phgp", "trigonometric")]
)
def test_kernel_contribution_is_kernel_term(dataset, form, prior):
    model, model_input = fit_model(dataset, form, prior), dataset.build_model_input(3)
    gp, (latent,) = model.gp, model.gp.latents
    (point,) = gp.scaling.transform(dataset.windows[3:4], dataset.inputs[3:4]).points
    distances = (((point - gp.centres) / latent.length_scales) ** 2).sum(axis=1)
    expected = latent.signal_variance * np.exp(-distances / 2) @ latent.coefficients
    assert model.predict(model_input).contributions["kernel"] == pytest.approx(expected, abs=1e-9)


def test_level_contribution_is_weighted_tonic_mean(dataset):
    model = fit_model(dataset, "phgp", "linear")
    scaling, parameters = model.gp.scaling, model.gp.latents[0].parameters
    columns = dataset.feature_config.feature_names.index("TonicMean") + np.arange(3) * 13
    z = ((dataset.inputs[3, 0] - scaling.input_mean) / scaling.input_deviation).clip(-4, 4)
    contributions = model.predict(dataset.build_model_input(3)).contributions
    assert contributions["level"] == pytest.approx(z[columns] @ parameters[1 + columns])
    assert contributions["intercept"] == parameters[0]


@pytest.mark.parametrize("prior", PRIORS.values(), ids=PRIORS)
def test_terms_sum_to_prior_mean(prior):
    rng = np.random.default_rng(0)
    parameters, inputs = draw_parameters(prior, rng), rng.normal(size=(4, 3)) * [1, 0, 1]
    terms = prior.compute_terms(parameters, inputs)
    assert terms.sum() == pytest.approx(prior.evaluate(parameters, inputs).mean())
    assert terms[2] == 0


@pytest.mark.parametrize("name", sorted(PRIORS.keys() - {"zero"}))
def test_jacobian_matches_finite_differences(name):
    rng, prior = np.random.default_rng(0), PRIORS[name]
    parameters, inputs = draw_parameters(prior, rng), rng.normal(size=(5, 4, 3))
    expected = approx_fprime(parameters, lambda x: prior.evaluate(x, inputs).mean(axis=1))
    np.testing.assert_allclose(prior.compute_jacobian(parameters, inputs), expected, atol=1e-5)


@pytest.mark.parametrize("prior", PRIORS.values(), ids=PRIORS)
def test_jacobian_bounds_contain_sampled_jacobians(prior):
    rng = np.random.default_rng(0)
    parameters, (low, high) = draw_parameters(prior, rng), np.sort(rng.normal(size=(2, 3)), axis=0)
    jacobians = prior.compute_jacobian(parameters, rng.uniform(low, high, (2000, 1, 3)))
    lower, upper = prior.bound_jacobian(parameters, low, high)
    assert (lower <= jacobians).all() and (jacobians <= upper).all()
