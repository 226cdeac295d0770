from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eccrine.core.signals import EventMarker, Recording
from eccrine.devices.simulator import Stage, simulate_wearer, synthesize_ecg
from eccrine.models.artifact import load_model
from eccrine.models.feature_config import FeatureConfig, list_descriptors
from eccrine.stream.offline import RecordingPlayer
from tests.helpers.dropouts import drop_samples
from tests.helpers.support import collect_messages, make_eda, process_in_chunks

pytestmark = pytest.mark.parametrize("as_nan", [False, True], ids=["absent", "nan"])


def compute_probability_errors(expected, actual, times_s):
    assert {s: actual[s].reason for s in times_s} == dict.fromkeys(times_s)
    return [
        abs(actual[s].probabilities["rest"] - expected[s].probabilities["rest"]) for s in times_s
    ]


def index_by_time(messages, kind):
    return {m.elapsed_s: m for m in messages if m.kind == kind}


@pytest.mark.parametrize("rate_hz", [4, 15, 128])
def test_5_s_gap_keeps_every_estimate_and_counts_in_quality(stress, rate_hz, as_nan):
    eda = make_eda(rate_hz, 195, [(onset_s, 0.3) for onset_s in range(7, 190, 20)])
    whole = process_in_chunks([stress], eda, 500)
    lossy = process_in_chunks([stress], drop_samples(eda, [(130, 5)], as_nan=as_nan), 500)
    expected, actual = index_by_time(whole, "state"), index_by_time(lossy, "state")
    errors = compute_probability_errors(expected, actual, range(125, 196))
    assert np.median(errors) < 0.05
    whole_quality, lossy_quality = (index_by_time(x, "eda")[150].quality for x in (whole, lossy))
    assert whole_quality - lossy_quality == pytest.approx(5 / 60, abs=0.005)
    assert index_by_time(lossy, "arousal")[132].reason_code == "missing_samples"


@pytest.mark.parametrize("gaps_s", [[(70, 5.5)], [(65, 4), (72, 4)]], ids=["long", "many"])
def test_loss_beyond_the_limits_gives_no_estimate(stress, gaps_s, as_nan):
    states = collect_messages(
        drop_samples(make_eda(4, 140), gaps_s, as_nan=as_nan), stress, "state"
    )
    assert {m.reason_code for m in states if 76 <= m.elapsed_s < 126} == {"missing_samples"}
    assert states[-1].status != "bad_signal"


@pytest.mark.parametrize("rate_hz", [4, 15, 128])
def test_random_loss_keeps_the_responses_and_counts_in_quality(stress, rate_hz, as_nan):
    eda = drop_samples(make_eda(rate_hz, 110), loss_fraction=0.04, as_nan=as_nan)
    messages = process_in_chunks([stress], eda, 500)
    responses = [(m.onset_s, m.amplitude) for m in messages if m.kind == "scr"]
    np.testing.assert_allclose(responses, [(70, 0.3), (100.4, 0.3)], rtol=0.007, atol=0.04)
    known_count = np.count_nonzero(np.isfinite(eda.values) & (eda.times_s < 60))
    quality = index_by_time(messages, "eda")[60].quality
    assert quality == pytest.approx(known_count / (60 * rate_hz), abs=0.005)


@pytest.mark.parametrize("rate_hz", [4, 64])
@pytest.mark.parametrize("step", [0, 0.1, 0.5, -0.5])
def test_no_response_is_reported_in_a_gap(stress, rate_hz, step, as_nan):
    eda = make_eda(rate_hz, 135, [])
    eda.values[eda.times_s > 68] += step
    assert collect_messages(drop_samples(eda, [(66, 4)], as_nan=as_nan), stress, "scr") == []


def test_marker_whose_response_would_begin_in_a_gap_has_a_reason(stress, as_nan):
    eda = drop_samples(make_eda(4, 115), [(69, 3)], as_nan=as_nan)
    markers = (EventMarker(68.0, "lost"), EventMarker(98.0, "measured"))
    recording = replace(Recording.from_signals(eda), markers=markers)
    lost, measured = collect_messages(recording, stress, "evoked")
    assert lost.amplitude is None and "missing" in lost.reason
    assert measured.amplitude == pytest.approx(0.3, rel=0.15)


def test_frequent_gaps_do_not_hide_a_detached_sensor(stress, as_nan):
    eda = make_eda(4, 150, [], noise=0.0006)
    eda.values[:] -= 1.97
    eda = drop_samples(eda, [(x, 1) for x in range(20, 140, 20)], 0.01, as_nan=as_nan)
    assert {m.status for m in collect_messages(eda, stress, "state")[60:]} == {"bad_signal"}


@settings(max_examples=8)
@given(rate_hz=st.sampled_from([4, 15]), size=st.integers(1, 9), seed=st.integers(0, 99))
def test_chunk_size_changes_no_result(stress, as_nan, rate_hz, size, seed):
    gaps_s = [(12, 0.7), (25.1, 1.5), (33, 6)]
    eda = drop_samples(make_eda(rate_hz, 50, [(20, 0.3)]), gaps_s, 0.03, as_nan=as_nan, seed=seed)
    assert process_in_chunks([stress], eda, size) == process_in_chunks([stress], eda, 10_000)


def test_random_loss_does_not_inflate_rmssd(stress, as_nan):
    ecg = synthesize_ecg(np.arange(0.5, 65, 0.83), 65, 130)
    heart = collect_messages(drop_samples(ecg, (), 0.02, as_nan=as_nan), stress, "heart")[-1]
    assert heart.bpm == pytest.approx(60 / 0.83, abs=0.1)
    assert heart.rmssd_ms < 3 and heart.quality > 0.95


def test_ecg_window_with_a_5_s_gap_gives_descriptors(as_nan):
    config = FeatureConfig(features=list_descriptors("ecg"), history=None)
    ecg = drop_samples(synthesize_ecg(np.arange(0.5, 85), 85, 130), [(65, 5)], as_nan=as_nan)
    inputs = list(RecordingPlayer(config).play(Recording.from_signals(ecg)))
    assert [(x.elapsed_s, x.rejection) for x in inputs[59:]] == [(s, None) for s in range(60, 86)]


def test_eeg_and_ecg_model_keeps_every_estimate(as_nan):
    model, whole = load_model("workload"), simulate_wearer([Stage("rest", 90)])
    gap_s = 0.07 * model.header.feature_config.window_s
    signals = [whole.signals[kind] for kind in ("eeg", "ecg")]
    lossy = [drop_samples(x, [(65, gap_s)], 0.02, as_nan=as_nan) for x in signals]
    expected, actual = (
        index_by_time(collect_messages(Recording.from_signals(*x), model, "state"), "state")
        for x in (signals, lossy)
    )
    assert np.median(compute_probability_errors(expected, actual, range(62, 90))) < 0.1
