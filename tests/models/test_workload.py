"""The shipped AI-VAE: its optional ECG, its uncertainty and its novelty limit."""

import numpy as np
import pytest

from eccrine.core.signals import Recording
from eccrine.devices.simulator import Stage, simulate_wearer
from eccrine.models.artifact import load_model
from eccrine.stream.offline import RecordingPlayer
from tests.helpers.support import collect_messages, truncate_signal


@pytest.fixture(scope="module")
def model():
    return load_model("workload")


@pytest.fixture(scope="module")
def signals():
    return simulate_wearer([Stage("rest", 110)]).signals


@pytest.fixture(scope="module")
def model_input(model, signals):
    *_, last = RecordingPlayer(model.header.feature_config).play(Recording(signals))
    return last


def collect_estimates(model, *signals):
    states = collect_messages(Recording.from_signals(*signals), model, "state")
    return {state.elapsed_s: state for state in states if state.probabilities}


def test_lost_ecg_fades_into_estimate_from_eeg_alone(model, signals):
    with_ecg = collect_estimates(model, signals["eeg"], truncate_signal(signals["ecg"], 75))
    without_ecg = collect_estimates(model, signals["eeg"])
    assert list(with_ecg) == list(without_ecg) == list(range(60, 111))
    assert (with_ecg[70].signals, with_ecg[110].signals) == (["eeg", "ecg"], ["eeg"])
    assert with_ecg[70].probabilities != without_ecg[70].probabilities
    assert with_ecg[110].probabilities == pytest.approx(without_ecg[110].probabilities, abs=1e-6)


def test_probability_is_continuous_in_presence(model, model_input):
    is_ecg = [name.startswith("ecg.") for name in model.header.feature_config.feature_names]
    inputs = (model_input._replace(presence=np.where(is_ecg, x, 1)) for x in np.linspace(0, 1, 21))
    probabilities = [model.predict(x).probabilities[0][1] for x in inputs]
    assert 0 < np.abs(np.diff(probabilities)).max() < 0.08


def test_uncertainty_grows_with_novelty_until_estimate_is_withheld(model, model_input):
    def predict_with_offset(offset):
        """The baseline moves too, so the graph's input stays the same."""
        baseline = model_input.baseline._replace(mean=model_input.baseline.mean + offset)
        log_features = model_input.log_features + offset
        return model.predict(model_input._replace(log_features=log_features, baseline=baseline))

    deviation = model.export_arrays()["novelty_deviation"][0]
    familiar, unusual, foreign = (predict_with_offset(x * deviation) for x in (0, 2, 6))
    assert unusual.uncertainties[0] > 1.1 * familiar.uncertainties[0] > 0
    assert (foreign.rejection.code, foreign.probabilities) == ("unfamiliar_input", [])
