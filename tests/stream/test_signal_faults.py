"""Faults that users of other tools have reported, each through the whole pipeline."""

from dataclasses import replace

import numpy as np
import pytest

from eccrine.core.errors import InputError
from eccrine.core.signals import EventMarker, Recording, Signal
from eccrine.devices.formats.loader import read_recording
from eccrine.devices.simulator import Stage, simulate_wearer, synthesize_ecg
from eccrine.models.artifact import load_model
from eccrine.stream import ArrayPipeline
from tests.helpers.support import (
    ONSETS_S,
    collect_messages,
    make_eda,
    process_in_chunks,
    truncate_signal,
    validate_messages,
    write_csv,
)


def filter_by_kind(kind, found):
    return [m for m in found if m.kind == kind]


def make_ecg(duration_s=120, rate_hz=130):
    return synthesize_ecg(np.arange(0.5, duration_s), duration_s, rate_hz)


def remove_samples(signal, start_s, end_s):
    kept = (signal.times_s < start_s) | (signal.times_s >= end_s)
    return replace(signal, times_s=signal.times_s[kept], values=signal.values[kept])


@pytest.mark.parametrize(("rate_hz", "size"), [(15, 1), (15, 7), (4, 73), (51.2, 73), (1000, 733)])
def test_each_response_is_announced_once_and_soon(stress, rate_hz, size):
    found = filter_by_kind("scr", process_in_chunks([stress], make_eda(rate_hz, 150), size))
    assert [m.onset_s for m in found] == pytest.approx(ONSETS_S, abs=0.5)
    assert [m.amplitude for m in found] == pytest.approx([0.3] * 3, rel=0.15)
    assert all(m.elapsed_s <= onset_s + 4 for m, onset_s in zip(found, ONSETS_S, strict=True))


@pytest.mark.parametrize("values", [[], [0.01], [0.01, 0.2, 0.01]])
def test_a_few_samples_give_no_estimate_and_no_error(stress, values):
    messages = ArrayPipeline({"eda": 32}).push("eda", values)
    assert all(m.kind == "arousal" and m.index is None for m in messages)
    if values:
        (state,) = collect_messages(
            Signal.from_regular_samples("", "eda", "uS", 32, np.array(values)), stress, "state"
        )
        assert (state.status, state.probabilities) == ("warming_up", None)


def test_a_contact_shift_is_flagged_and_its_rebound_is_no_response(stress):
    eda = make_eda()
    eda.values[80 * 15 : 90 * 15] -= 1.5
    found = process_in_chunks([stress], eda, 73)
    assert [m.onset_s for m in filter_by_kind("scr", found)] == pytest.approx(ONSETS_S, abs=0.5)
    assert {81, 91} <= {m.elapsed_s for m in filter_by_kind("eda", found) if m.artefact}


def test_the_threshold_is_in_microsiemens(stress):
    eda = make_eda(responses=zip(ONSETS_S, [0.02, 0.05, 1.0], strict=True))
    found = collect_messages(eda, stress, "scr", scr_threshold=0.03)
    assert [m.amplitude for m in found] == pytest.approx([0.05, 1.0], rel=0.15)


def test_units_agree_and_what_has_none_is_refused(stress, tmp_path):
    eda = make_eda(4, 130)

    def get_final_probabilities(values, unit):
        path = write_csv(tmp_path / "a.csv", replace(eda, values=values))
        return collect_messages(read_recording(path, unit=unit), stress, "state")[-1].probabilities

    for values, unit in ((eda.values / 1e6, "S"), (1000 / eda.values, "kOhm")):
        assert get_final_probabilities(values, unit) == pytest.approx(
            get_final_probabilities(eda.values, None), abs=1e-6
        )
    for values in ((eda.values - eda.values.mean()) / eda.values.std(), 45_000 + 100 * eda.values):
        with pytest.raises(InputError, match="`unit`"):
            get_final_probabilities(values, None)
    raw = replace(eda, values=np.resize([45_000.0, 55_000.0], len(eda.values)))
    shimmer = read_recording(write_csv(tmp_path / "a.csv", raw), unit="shimmer-raw")
    assert shimmer.signals["eda"].values[:2] == pytest.approx([4.92, 0.475], rel=0.01)


@pytest.mark.parametrize("is_omitted", [False, True])
def test_a_hole_is_never_padded(stress, is_omitted):
    signals = [make_eda(15, 220, [(70, 0.3), (170, 0.3)]), make_ecg(220)]
    for signal in signals:
        signal.values[(signal.times_s >= 80) & (signal.times_s < 90)] = np.nan
    signals = [remove_samples(x, 80, 90) if is_omitted else x for x in signals]
    found = process_in_chunks([stress], Recording.from_signals(*signals), 73)
    beats_s = np.concatenate([m.beats_s for m in filter_by_kind("heart", found)])
    assert np.abs(beats_s % 1 - 0.5).max() < 0.01 and not any((beats_s > 80) & (beats_s < 90))
    assert all(m.bpm == pytest.approx(60, abs=0.5) for m in filter_by_kind("heart", found) if m.bpm)
    assert next(m.quality for m in filter_by_kind("heart", found) if m.elapsed_s == 120) < 0.9
    assert [m.onset_s for m in filter_by_kind("scr", found)] == pytest.approx([70, 170], abs=0.5)
    assert filter_by_kind("state", found)[-1].status == "ok"


def test_too_few_beats_give_a_reason_and_eda_goes_on(stress):
    ecg = make_ecg(130)
    ecg.values[ecg.times_s > 2.5] = 0
    found = process_in_chunks([stress], Recording.from_signals(make_eda(15, 130), ecg), 73)
    assert all(m.rmssd_ms is None and m.reason for m in filter_by_kind("heart", found)[5:])
    assert filter_by_kind("state", found)[-1].status == "ok"


@pytest.mark.parametrize(("burst", "seed"), [(73, 0), (73, 1), (9, 2), (200, 3)])
def test_bursts_stamped_on_arrival_keep_the_heart_steady(stress, burst, seed):
    ecg = make_ecg(180)
    ends = np.arange(len(ecg.values)) // burst
    jitter_s = np.random.default_rng(seed).uniform(-0.03, 0.03, ends[-1] + 1)
    timestamps_s = np.maximum.accumulate((ends + 1) * burst / 130 + jitter_s[ends])
    found = filter_by_kind(
        "heart", process_in_chunks([stress], replace(ecg, times_s=timestamps_s), burst)
    )[-100:]
    assert [m.bpm for m in found] == pytest.approx([60] * 100, abs=0.5)
    assert max(m.rmssd_ms for m in found) < 5 and min(m.quality for m in found) > 0.95


@pytest.mark.parametrize("true_hz", [129, 131])
def test_an_hour_of_drift_keeps_markers_and_beats_aligned(stress, true_hz):
    ecg = replace(make_ecg(3600, true_hz), rate_hz=130)
    pipeline = ArrayPipeline({"ecg": 130}, phi=False)
    found = pipeline.push("ecg", ecg.values, 500 + ecg.times_s)
    (marker,) = validate_messages(pipeline.mark("beat", 500 + 3590.5))
    beats_s = np.concatenate([m.beats_s for m in filter_by_kind("heart", found)])
    assert np.abs(beats_s - marker.elapsed_s).min() < 0.05 and len(beats_s) > 3590
    assert filter_by_kind("heart", found)[-1].bpm == pytest.approx(60, abs=0.1)


def test_lost_samples_withhold_what_is_made_from_eeg():
    whole = simulate_wearer([Stage("rest", 100)])
    eeg = whole.signals["eeg"]
    kept = np.random.default_rng(0).random(len(eeg.values)) < 0.55
    thin = replace(eeg, times_s=eeg.times_s[kept], values=eeg.values[kept])
    model = load_model("workload")
    assert collect_messages(whole, model, "state")[-1].status == "ok"
    states = collect_messages(Recording.from_signals(whole.signals["ecg"], thin), model, "state")
    assert not any(m.probabilities for m in states) and "EEG: samples" in states[-5].reason


def test_a_model_whose_signal_is_bad_says_which_and_the_other_goes_on(stress):
    whole = simulate_wearer([Stage("rest", 140)])
    whole.signals["eeg"].values[100 * 128 :, 2] = 0
    states = filter_by_kind(
        "state", process_in_chunks([stress, load_model("workload")], whole, 500)
    )
    last = {m.model: m for m in states}
    assert last["stress"].status == "ok" and "EEG: the signal at F3" in last["workload"].reason


def test_evoked_measures_are_those_planted(stress):
    marks = (EventMarker(68.0, "tone"), EventMarker(85.0, "none"), EventMarker(-5.0, "early"))
    found = collect_messages(
        replace(Recording.from_signals(truncate_signal(make_eda(), 120)), markers=marks),
        stress,
        "evoked",
    )
    early, tone, none = found
    assert (tone.latency_s, tone.amplitude) == (pytest.approx(2, abs=0.5), pytest.approx(0.3, 0.15))
    assert none.latency_s is None and none.area < 0.1 * tone.area
    assert early.amplitude is None and early.reason


def test_rounding_error_in_a_marker_s_time_leaves_its_response_alone(stress):
    def measure_responses(error_s):
        # On the edges of a hop, of a sample, and of the latencies that count.
        marks = tuple(EventMarker(time_s + error_s, "tone") for time_s in np.arange(65, 71, 0.125))
        found = collect_messages(
            replace(Recording.from_signals(truncate_signal(make_eda(), 90)), markers=marks),
            stress,
            "evoked",
        )
        return [(m.elapsed_s, m.latency_s, m.amplitude, m.area) for m in found]

    assert len(exact := measure_responses(0)) == 48
    assert measure_responses(1e-11) == exact == measure_responses(-1e-11)
