import queue
import threading
import time
from contextlib import closing
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from eccrine.core.signals import Recording
from eccrine.models.base import Waveform
from eccrine.models.baseline import compute_prior_inputs
from eccrine.models.eda.analyzer import EdaAnalyzer
from eccrine.models.phgp.model import create_sensitivity
from eccrine.models.phgp.sensitivity import PerturbationSearch, choose_patch_count
from eccrine.stream import phi
from eccrine.stream.offline import RecordingPlayer
from tests.helpers.support import make_eda


@pytest.fixture(scope="module")
def window(stress):
    eda = make_eda(4, 145)
    *_, model_input = RecordingPlayer(stress.header.feature_config).play(
        Recording.from_signals(eda)
    )
    return (
        EdaAnalyzer(stress.header.feature_config),
        model_input,
        create_sensitivity(stress.gp, model_input),
    )


def compute_published_probability(model, analyzer, eda, model_input):
    eda_features, log_features = analyzer.analyze(eda).log_features, model_input.log_features.copy()
    log_features[:, : eda_features.shape[1]] = eda_features
    model_input = model_input._replace(log_features=log_features, waveform=Waveform(eda))
    return model.predict(model_input).probabilities[0][1]


def test_probes_equal_the_published_path(stress, window):
    analyzer, model_input, sensitivity = window
    perturbed = model_input.waveform.samples + np.random.default_rng(0).choice(
        [-0.01, 0.01], (20, 240)
    )
    expected = [
        compute_published_probability(stress, analyzer, eda, model_input) for eda in perturbed
    ]
    np.testing.assert_allclose(
        sensitivity.predict_windows(perturbed)[:, 1], expected, rtol=0, atol=1e-6
    )


def test_phi_is_near_an_exhaustive_search_of_small_patches(stress, window):
    analyzer, model_input, sensitivity = window
    corners = 0.01 * np.array(list(product([-1, 1], repeat=6)))
    searched = []
    for patch in range(0, 40, 5):
        perturbations = np.pad(corners, ((0, 0), (6 * patch, 234 - 6 * patch)))
        windows = [model_input.waveform.samples, *(model_input.waveform.samples + perturbations)]
        searched.append(
            np.ptp(
                [compute_published_probability(stress, analyzer, x, model_input) for x in windows]
            )
        )
    fractions = sensitivity.compute_patch_phi(0.01, 40)[::5] / searched
    assert fractions.max() <= 1 + 1e-4
    assert np.median(fractions) > 0.9


def test_search_finds_the_range_of_a_smooth_linear_model():
    weights = np.cos(np.outer([0.02, 0.2, 0.35], np.arange(24)) + 0.7)

    def evaluate_perturbations(perturbations):
        assert np.abs(perturbations).max() <= 1
        return np.einsum("pkw,pw->pk", perturbations, weights)[..., None]

    search, exact = (
        PerturbationSearch(evaluate_perturbations, np.zeros(1), np.zeros((3, 24))),
        2 * np.abs(weights).sum(1),
    )
    np.testing.assert_allclose(search.search_corners(), exact, 0.05)
    np.testing.assert_allclose(search.search_randomly(), exact, 0.01)


def test_feature_phi_perturbs_one_feature_at_a_time(stress, window):
    _, model_input, sensitivity = window
    expected = []
    for k in range(len(stress.header.feature_config.features)):
        perturbed = np.tile(model_input.log_features, (3, 1, 1))
        perturbed[:, 0, k] += np.array([-0.1, 0, 0.1]) * stress.gp.scaling.input_deviation[k]
        windows = np.tile(model_input.waveform.samples, (3, 1))
        prediction = stress.gp.blend(0).predict(
            windows, compute_prior_inputs(perturbed, model_input.baseline)
        )
        expected.append(np.ptp(prediction.probabilities[:, 1]))
    np.testing.assert_allclose(sensitivity.compute_feature_phi(), expected, atol=1e-12)
    assert max(expected) > 0


def test_patches_divide_the_window():
    assert [choose_patch_count(samples) for samples in (240, 22, 16, 17)] == [10, 11, 8, 17]


def test_phi_that_has_waited_yields_to_newer_and_is_counted():
    published, has_started, can_finish = queue.Queue(), threading.Event(), threading.Event()

    def create_job(number):
        def run_job():
            has_started.set()
            return can_finish.wait(10) and number

        return SimpleNamespace(state=SimpleNamespace(wearer="ann"), run=run_job)

    with closing(phi.PhiWorker(published.put, queue_timeout_s=0.05)) as worker:
        worker.submit(create_job(0), shed=False)
        has_started.wait(10)
        for number in range(1, 5):
            worker.submit(create_job(number), shed=number == 4)
        time.sleep(0.1)
        can_finish.set()
        assert [published.get(timeout=10) for _ in range(2)] == [0, 3] and worker.dropped_count == 3
