"""The source of `heart`, optional features and vetoes, on synthetic wristbands."""

from dataclasses import replace
from functools import cache

import msgspec
import numpy as np
import pytest

from eccrine.core.signals import Recording, Signal
from eccrine.devices.simulator import Stage, simulate, synthesize_ecg
from eccrine.models.feature_config import HEART, FeatureConfig, list_descriptors
from eccrine.stream.offline import RecordingPlayer, analyze_signals
from tests.helpers.support import collect_messages, process_in_chunks
from tests.models.test_pulse import simulate_ppg

DURATION_S = 240
CONFIG = FeatureConfig(
    features=FeatureConfig().features + list_descriptors(HEART),
    optional_signals=(HEART,),
    vetoes=("exercise", "off_body"),
)


def create_beats(bpm):
    return np.cumsum(60 / bpm + 0.03 * np.sin(1.3 * np.arange(DURATION_S * bpm // 60 - 1)))


@cache
def create_signal(kind, bpm=70):
    beats_s, times_s = create_beats(bpm), np.arange(32 * DURATION_S) / 32
    match kind:
        case "eda":
            return simulate([Stage("stress", DURATION_S)], rate_hz=4)
        case "ecg":
            return synthesize_ecg(beats_s, DURATION_S, 130)
        case "ppg":
            times_s, values = simulate_ppg(beats_s, DURATION_S)
            return Signal("PPG", kind, "", 64, values, times_s)
        case "ibi":
            return Signal("IBI", kind, "s", 0, np.diff(beats_s), beats_s[1:])
        case "hr":
            return Signal("HR", kind, "bpm", 0, np.full(DURATION_S, 1.0 * bpm), times_s[::32])
        case "temp":
            return Signal("TEMP", kind, "degC", 4, np.full(4 * DURATION_S, 33.0), times_s[::8])
    values = np.random.default_rng(0).normal((0, 0, 1), 0.003, (len(times_s), 3))
    return Signal("ACC", kind, "g", 32, values, times_s, ("x", "y", "z"))


def overwrite_span(signal, start_s, end_s, values):
    is_inside = ((signal.times_s >= start_s) & (signal.times_s < end_s)).reshape(-1, 1)
    return replace(
        signal,
        values=np.where(is_inside.T, np.transpose(values), signal.values.T).T.reshape(
            signal.values.shape
        ),
    )


def select_samples(signal, is_kept):
    return replace(signal, times_s=signal.times_s[is_kept], values=signal.values[is_kept])


def collect_hearts(model, *signals):
    messages = collect_messages(Recording.from_signals(*signals), model, "heart")
    return {message.elapsed_s: message for message in messages}


def collect_inputs(*signals):
    recording = Recording.from_signals(create_signal("eda"), *signals)
    return {x.elapsed_s: x for x in RecordingPlayer(CONFIG).play(recording)}


def list_codes(inputs, start_s, end_s):
    rejections = (inputs[s].rejection for s in range(start_s, end_s))
    return {rejection and rejection.code for rejection in rejections}


@pytest.mark.parametrize("kind", ["ecg", "ppg", "ibi", "hr"])
def test_each_source_gives_the_rate_and_the_same_features(stress, kind):
    heart = collect_hearts(stress, create_signal(kind))[100]
    assert (heart.source, heart.bpm) == (kind, pytest.approx(70, abs=1))
    model_input = collect_inputs(create_signal(kind))[200]
    reference = collect_inputs(create_signal("hr"))[200]
    assert model_input.signals == ("eda", kind) and model_input.presence.min() == 1
    rate = CONFIG.feature_names.index("heart.Rate")
    assert model_input.log_features[0, rate] == pytest.approx(
        reference.log_features[0, rate], rel=0.01
    )


def test_rmssd_of_device_intervals_skips_missing_beats(stress):
    ibi = create_signal("ibi")
    is_kept = np.arange(len(ibi.values)) % 10 != 0
    hearts = collect_hearts(stress, select_samples(ibi, is_kept))
    in_window = (ibi.times_s > 140) & (ibi.times_s <= 200)
    differences_s = np.diff(ibi.values)[(in_window & is_kept)[1:] & (in_window & is_kept)[:-1]]
    assert hearts[200].rmssd_ms == pytest.approx(
        1000 * np.sqrt(np.mean(differences_s**2)), rel=0.02
    )
    intervals_s = [x for heart in hearts.values() for x in heart.intervals_s]
    assert [x for x in intervals_s if x] == ibi.values[is_kept].tolist()


def test_intervals_sent_once_a_second_stay_adjacent(stress):
    ibi = create_signal("ibi", 100)
    exact = collect_hearts(stress, ibi)[200]
    packed = collect_hearts(stress, replace(ibi, times_s=np.ceil(ibi.times_s)))[200]
    assert (packed.bpm, packed.rmssd_ms) == pytest.approx((exact.bpm, exact.rmssd_ms), rel=0.03)


def test_worse_source_takes_over_only_while_the_best_has_no_rate(stress):
    ecg = overwrite_span(create_signal("ecg"), 100, 160, 0.0)
    hearts = collect_hearts(stress, ecg, create_signal("ppg"))
    assert [hearts[s].source for s in (90, 140, 200)] == ["ecg", "ppg", "ecg"]
    assert np.diff([s for heart in hearts.values() for s in heart.beats_s]).min() >= 0.25


def test_device_rate_does_not_replace_a_ppg_without_pulse(stress):
    ppg = create_signal("ppg")
    noise = replace(ppg, values=np.random.default_rng(0).normal(size=len(ppg.values)))
    hearts = collect_hearts(stress, noise, create_signal("hr"))
    assert {(heart.source, heart.bpm) for heart in hearts.values()} == {("ppg", None)}


def test_heart_features_fade_out_when_their_signal_ends():
    ppg = create_signal("ppg")
    inputs = collect_inputs(select_samples(ppg, ppg.times_s < 160))
    presence = np.array([inputs[s].presence[-1] for s in range(121, DURATION_S)])
    assert (presence[0], presence[-1]) == (1, 0) and np.abs(np.diff(presence)).max() < 0.051
    assert (inputs[150].signals, inputs[190].signals) == (("eda", "ppg"), ("eda",))
    assert list_codes(inputs, 121, DURATION_S) == {None}


def test_exercise_is_vetoed_and_stays_out_of_the_baseline():
    acc = create_signal("acc")
    running = acc.values + 0.5 * np.sin(2 * np.pi * 2.5 * acc.times_s)[:, None]
    inputs = collect_inputs(overwrite_span(acc, 130, 145, running))
    vetoed_s = [s for s, x in inputs.items() if x.rejection and x.rejection.code == "exercise"]
    assert 130 < vetoed_s[0] < 142 and 160 < vetoed_s[-1] < 230
    before, after = inputs[vetoed_s[0] - 1].baseline, inputs[vetoed_s[-1] + 1].baseline
    unvetoed = collect_inputs(acc)
    np.testing.assert_array_equal(after.mean, unvetoed[vetoed_s[0]].baseline.mean)
    assert not np.array_equal(before.mean, after.mean)


@pytest.mark.parametrize(
    ("has_pulse", "celsius", "expected"),
    [(False, 24, "off_body"), (None, 24, "off_body"), (True, 24, None), (False, 33, None)],
)
def test_still_band_is_off_only_if_it_is_cool_and_has_no_pulse(has_pulse, celsius, expected):
    signals = [create_signal("acc"), overwrite_span(create_signal("temp"), 0, 999, celsius)]
    if has_pulse is not None:
        signals.append(overwrite_span(create_signal("ppg"), 999 * has_pulse, 999, 0.0))
    assert list_codes(collect_inputs(*signals), 130, DURATION_S) == {expected}


@pytest.mark.parametrize("chunk_size", [13, 2000])
def test_chunk_size_and_later_samples_change_no_message(stress, chunk_size):
    signals = {kind: create_signal(kind) for kind in ("eda", "ppg", "acc", "temp", "ibi", "hr")}
    signals["ppg"] = overwrite_span(signals["ppg"], 60, 100, 0.0)
    signals["ibi"] = select_samples(signals["ibi"], np.abs(signals["ibi"].times_s - 90) > 5)

    def index_messages(messages):
        return {
            (m.kind, m.seq): msgspec.structs.replace(m, t=0) for m in messages if m.elapsed_s < 130
        }

    expected = index_messages(analyze_signals(Recording(signals), [stress], "w", phi=False))
    truncated = {kind: select_samples(x, x.times_s < 135) for kind, x in signals.items()}
    assert index_messages(process_in_chunks([stress], Recording(truncated), chunk_size)) == expected
    assert {m.source for (kind, _), m in expected.items() if kind == "heart"} == {"ppg", "ibi"}
