"""Models with an optional heart rate and vetoes, trained on simulated wristbands."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from eccrine import train_model
from eccrine.core.signals import Recording
from eccrine.devices.simulator import Stage, simulate
from eccrine.models.artifact import deserialize_model, serialize_model
from eccrine.training.evaluation.trained_model import predict_windows
from eccrine.training.options import ModelOptions
from eccrine.training.phgp import export
from eccrine.training.study import Study, read_manifests
from tests.helpers.support import collect_messages, truncate_signal, write_csv

OPTIONS = {"hop_s": 5, "folds": 0}


def write_wristband_study(directory, *, cycles=False, heart_subject_count=3):
    """Write EDA, heart rate and acceleration. With `cycles`, the stress stage is exercise."""
    rng, rows = np.random.default_rng(0), ["subject,file,start_s,end_s,label"]
    stages = [Stage("rest", 300), Stage("stress", 180)]
    for subject in range(3):
        files = [f"{subject}-{kind}.csv" for kind in ("eda", "acc", "hr")]
        write_csv(directory / files[0], simulate(stages, rate_hz=4, seed=subject))
        times_s = np.arange(480 * 16) / 16
        axes = rng.normal(0, 0.01, (3, len(times_s))) + np.array([[0], [0], [1]])
        axes[0] += 0.5 * np.sin(2 * np.pi * 1.3 * times_s) * (times_s > 300) * cycles
        columns = dict(zip(("acc_x", "acc_y", "acc_z"), axes, strict=True))
        pd.DataFrame({"time": times_s, **columns}).to_csv(directory / files[1], index=False)
        rates_bpm = 65 + 4 * subject + 20 * (times_s[::16] > 300) + rng.normal(0, 2, 480)
        pd.DataFrame({"time": times_s[::16], "hr": rates_bpm}).to_csv(
            directory / files[2], index=False
        )
        cell = "|".join(files if subject < heart_subject_count else files[:2])
        rows += [f"{subject},{cell},120,300,rest", f"{subject},{cell},300,480,stress"]
    (directory / "study.csv").write_text("\n".join(rows))
    return directory / "study.csv"


@pytest.fixture(scope="module", autouse=True)
def skip_gamma_search():
    """The search for γ takes most of the training time, and no test here reads φ."""
    with patch.object(export, "choose_gamma", return_value=0.01):
        yield


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_wristband_study(tmp_path_factory.mktemp("wristband"))


@pytest.fixture(scope="module")
def model(manifest):
    return deserialize_model(serialize_model(train_model(manifest, **OPTIONS)), "model")


@pytest.fixture(scope="module")
def signals(manifest):
    return read_manifests(manifest)[0].rows[0].source.read().signals


def get_stress_probabilities(model, *signals):
    states = collect_messages(Recording.from_signals(*signals), model, "state")
    return {x.elapsed_s: x.probabilities["stress"] for x in states if x.probabilities}


def test_default_model_has_optional_heart_rate_and_vetoes(model):
    config = model.header.feature_config
    assert (config.signals, config.optional_signals) == (("eda",), ("heart",))
    assert config.vetoes == ("exercise", "off_body")


def test_fallback_equals_model_trained_without_heart_rate(manifest, model, signals):
    expected = get_stress_probabilities(
        train_model(manifest, signals="eda", **OPTIONS), signals["eda"]
    )
    assert len(expected) > 60
    assert get_stress_probabilities(model, signals["eda"]) == pytest.approx(expected, abs=2e-3)


def test_estimate_fades_to_fallback_when_heart_rate_stops(model, signals):
    eda, heart_rate = signals["eda"], signals["hr"]
    recordings = ([eda, heart_rate], [eda], [eda, truncate_signal(heart_rate, 380)])
    full, fallback, fading = (
        collect_messages(Recording.from_signals(*x), model, "state")[70:] for x in recordings
    )
    latent = np.array(
        [[sum(x.contributions.values()) for x in states] for states in (full, fallback, fading)]
    )
    presence = (latent[2] - latent[1]) / (latent[0] - latent[1])
    assert (presence[0], presence[-1]) == pytest.approx((1, 0))
    assert np.abs(np.diff(presence)).max() < 0.35  # a ramp of 20 s has four hops
    assert (fading[0].signals, fading[-1].signals) == (["eda", "hr"], ["eda"])
    assert fading[0].contributions["heart_rate"] > 0 == fading[-1].contributions["heart_rate"]


def test_training_windows_match_live_windows_with_heart_rate(manifest, model, signals):
    dataset = Study(read_manifests(manifest), ModelOptions(hop_s=5), 2).dataset
    dataset = dataset[dataset.subject == 0]
    live = get_stress_probabilities(model, *signals.values())
    expected = [live[end_s] for end_s in dataset.elapsed_s]
    np.testing.assert_allclose(predict_windows(model, 0, dataset)[:, 1], expected, atol=1e-9)


def test_exercise_is_withheld(model, tmp_path):
    recording = (
        read_manifests(write_wristband_study(tmp_path, cycles=True))[0].rows[0].source.read()
    )
    states = collect_messages(recording, model, "state")
    assert {x.reason_code for x in states if x.elapsed_s > 330} == {"exercise"}


def test_exercise_veto_is_dropped_for_label_that_involves_exercise(tmp_path, caplog):
    manifests = read_manifests(write_wristband_study(tmp_path, cycles=True))
    dataset = Study(manifests, ModelOptions(hop_s=5), 2).dataset
    assert dataset.feature_config.vetoes == ("off_body",) and dataset.usable.all()
    assert "'stress' involves exercise" in caplog.text


def test_heart_rate_of_one_subject_is_omitted(tmp_path, caplog):
    model = train_model(write_wristband_study(tmp_path, heart_subject_count=1), **OPTIONS)
    assert model.header.feature_config.all_signals == ("eda",)
    assert "too few subjects have a usable heart signal" in caplog.text
