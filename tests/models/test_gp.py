import numpy as np
import pytest
from scipy.optimize import fsolve
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

from eccrine.models.phgp.gp import GpInputs, PhGP, Scaling
from eccrine.models.phgp.priors import PRIORS
from eccrine.training.phgp.fit import compute_balancing_weights
from eccrine.training.phgp.inducing_points import compute_inducing_points
from eccrine.training.phgp.marginal_likelihood import MarginalLikelihood

rng = np.random.default_rng(0)
WINDOWS, INPUTS = rng.normal(size=(80, 6)), rng.normal(size=(80, 3))
POSITIVE = rng.random(80) < expit(2 * np.sin(WINDOWS[:, 0]) + INPUTS[:, 0])
WEIGHT = rng.uniform(0.3, 2, 80)
NEW_WINDOWS, NEW_INPUTS = rng.normal(size=(20, 6)), rng.normal(size=(20, 3))
THETA = np.array([np.log(2.0), np.log(2.5), 0.3, 0.8, -0.4, 0.1])


GP_INPUTS = GpInputs(WINDOWS, INPUTS[:, None])


def predict_new_windows(latent, prior="linear", centres=WINDOWS):
    scaling = Scaling("phgp", np.zeros(3), np.ones(3), 0.0, 1.0)
    return PhGP(scaling, PRIORS[prior], centres, (latent,)).predict(
        NEW_WINDOWS, NEW_INPUTS[:, None]
    )


@pytest.mark.parametrize("lengths", [[2.5], [2.5, 1.5, 4.0]], ids=["isotropic", "per-patch"])
def test_exact_gp_with_zero_mean_matches_scikit_learn(lengths):
    kernel = ConstantKernel(2.0) * RBF(np.repeat(lengths, 6 // len(lengths)))
    reference = GaussianProcessClassifier(kernel, optimizer=None).fit(WINDOWS, POSITIVE)
    evidence = MarginalLikelihood(
        GP_INPUTS, POSITIVE, np.ones(80), PRIORS["zero"], None, len(lengths)
    )
    value, gradient, latent = evidence(np.log([2.0, *lengths]))
    actual = latent.compute_moments(
        PRIORS["zero"], GpInputs(NEW_WINDOWS, NEW_INPUTS[:, None]), WINDOWS
    )
    np.testing.assert_allclose(
        actual, reference.latent_mean_and_variance(NEW_WINDOWS), rtol=0, atol=1e-6
    )
    reference_value, slopes = reference.log_marginal_likelihood(kernel.theta, eval_gradient=True)
    expected = [reference_value, slopes[0], *slopes[1:].reshape(len(lengths), -1).sum(axis=1)]
    np.testing.assert_allclose([value, *gradient], expected, atol=1e-6)


def test_exact_gp_with_prior_mean_matches_dense_formulas():
    def compute_kernel(a, b):
        return 2.0 * np.exp(-cdist(a, b, "sqeuclidean") / (2 * 2.5**2))

    k, cross = compute_kernel(WINDOWS, WINDOWS), compute_kernel(NEW_WINDOWS, WINDOWS)
    prior = THETA[2] + INPUTS @ THETA[3:]
    mode = fsolve(lambda f: f - prior - k @ (WEIGHT * (POSITIVE - expit(f))), prior, xtol=1e-12)
    w = WEIGHT * expit(mode) * expit(-mode)
    mean = THETA[2] + NEW_INPUTS @ THETA[3:] + cross @ np.linalg.solve(k, mode - prior)
    variance = 2.0 - np.diag(cross @ np.linalg.solve(k + np.diag(1 / w), cross.T))
    evidence = (
        WEIGHT @ np.log(expit(np.where(POSITIVE, mode, -mode)))
        - (mode - prior) @ np.linalg.solve(k, mode - prior) / 2
        - np.linalg.slogdet(np.eye(80) + k * w)[1] / 2
    )

    value, _, latent = MarginalLikelihood(GP_INPUTS, POSITIVE, WEIGHT, PRIORS["linear"], None)(
        THETA
    )
    actual = predict_new_windows(latent)
    assert value == pytest.approx(evidence, abs=1e-6)
    expected = expit(mean / np.sqrt(1 + np.pi * variance / 8))
    np.testing.assert_allclose(actual.probabilities.T, [1 - expected, expected], atol=1e-7)
    np.testing.assert_allclose(actual.uncertainty**2, variance, atol=1e-7)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("centres", [None, NEW_WINDOWS[:9]], ids=["exact", "sparse"])
@pytest.mark.parametrize(("scales", "draws"), [(1, 1), (3, 4)])
def test_gradients_match_finite_differences(prior, centres, scales, draws):
    random = np.random.default_rng(1)
    gp_inputs = GpInputs(WINDOWS, INPUTS[:, None] + random.normal(0, 0.1, (80, draws, 3)))
    evidence = MarginalLikelihood(gp_inputs, POSITIVE, WEIGHT, PRIORS[prior], centres, scales)
    parameters = random.normal(0, 0.3, len(PRIORS[prior].build_hyperprior(3, 1.0).mean))
    theta = np.append(random.uniform(0.5, 1, 1 + scales), parameters)
    steps = 1e-5 * np.eye(len(theta))
    differences = [(evidence(theta + h)[0] - evidence(theta - h)[0]) / 2e-5 for h in steps]
    np.testing.assert_allclose(evidence(theta)[1], differences, rtol=1e-5, atol=1e-4)


def test_priors_match_published_equations():
    x, a = np.array([2.0, -3.0]), np.arange(1.0, 10)
    assert PRIORS["cubic"].evaluate(a[:7], x) == 1 + (4 - 9) + (4 * 4 + 5 * 9) + (6 * 8 - 7 * 27)
    cosines = 2 * np.cos(4 * 2 - 5 * 3 + 3) + 6 * np.cos(8 * 2 - 9 * 3 + 7)
    assert PRIORS["trigonometric"].evaluate(a, x) == pytest.approx(1 + cosines)


def test_sparse_gp_with_all_centres_equals_exact_gp():
    exact, sparse = (
        predict_new_windows(
            MarginalLikelihood(GP_INPUTS, POSITIVE, WEIGHT, PRIORS["linear"], centres).fit(1.0)
        ).probabilities
        for centres in (None, WINDOWS)
    )
    np.testing.assert_allclose(sparse, exact, atol=1e-3)


def test_inducing_points_average_five_subjects_equally():
    # Subject k is large in coordinate k alone, so a centre shows which subjects it averages.
    subject = np.repeat(np.arange(8), 20)
    windows = np.eye(8)[subject] * rng.uniform(0.99, 1.01, (160, 1))
    subject_weights = np.sort(compute_inducing_points(windows, subject), axis=1)
    np.testing.assert_allclose(subject_weights - ([0] * 3 + [0.2] * 5), 0, atol=0.003)


def test_weights_balance_labels_within_each_corpus():
    corpus, label = np.array([0] * 10 + [1] * 4), np.array([0] * 9 + [1] + [0] + [1] * 3)
    weight = compute_balancing_weights(corpus, label)
    np.testing.assert_allclose(np.bincount(2 * corpus + label, weight), [5, 5, 2, 2])
