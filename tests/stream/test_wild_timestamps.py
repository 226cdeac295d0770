"""Timestamps that leave the timeline and return do no lasting harm."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eccrine.core.signals import Recording
from eccrine.devices.simulator import Stage, simulate, simulate_wearer
from eccrine.models.artifact import load_model
from eccrine.stream.preprocessing.signal_input import SignalInput
from tests.helpers.support import process_in_chunks

RATE_HZ = 8.0


def shift_timestamps(times_s, start_s, duration_s, offset_s):
    return times_s + offset_s * ((times_s >= start_s) & (times_s < start_s + duration_s))


def repair_times(timestamps_s, chunk_size):
    signal_input, values = SignalInput("ecg", RATE_HZ), np.zeros(len(timestamps_s))
    chunks = [
        signal_input.push(timestamps_s[k : k + chunk_size], values[k : k + chunk_size])
        for k in range(0, len(values), chunk_size)
    ]
    chunks.append(signal_input.flush())
    return np.concatenate([chunk.times_s for chunk in chunks if chunk is not None])


@given(
    offset_s=st.sampled_from([2, 20, 50, 3600, 1e6, 1e9, 1e15, -2, -20, -3600, -1e9]),
    start_s=st.sampled_from([10, 100]),
    duration_s=st.sampled_from([0.125, 1, 10, 90]),
    chunk_size=st.sampled_from([1, 7, 500]),
)
def test_time_returns_to_the_old_timeline(offset_s, start_s, duration_s, chunk_size):
    if start_s == 10 and duration_s == 90:
        duration_s = 30  # longer, and the first 10 s would be taken for the wild ones
    times_s = np.arange(400 * RATE_HZ) / RATE_HZ
    timestamps_s = 5000 + shift_timestamps(times_s, start_s, duration_s, offset_s)
    repaired_s = repair_times(timestamps_s, chunk_size)
    np.testing.assert_allclose(repaired_s[-100:], times_s[-100:], atol=0.1)
    np.testing.assert_array_equal(repaired_s, repair_times(timestamps_s, len(times_s)))


@pytest.mark.parametrize("offset_s", [3600, 1e9, -3600])
def test_a_short_excursion_changes_no_sample_time(offset_s):
    times_s = np.arange(200 * RATE_HZ) / RATE_HZ
    repaired_s = repair_times(shift_timestamps(times_s, 100, 1, offset_s), 3)
    np.testing.assert_allclose(repaired_s, times_s, atol=1e-6)


def test_wild_first_timestamps_do_not_set_the_origin():
    times_s = np.arange(200 * RATE_HZ) / RATE_HZ
    signal_input = SignalInput("ecg", RATE_HZ)
    for timestamps_s in np.split(5000 + shift_timestamps(times_s, 0, 1, 3600), 200):
        signal_input.push(timestamps_s, np.zeros(len(timestamps_s)))
    assert (signal_input.timeline.origin_s, signal_input.end_s) == (5001, 199)


def test_a_gap_near_the_end_loses_no_sample():
    times_s = np.arange(100 * RATE_HZ) / RATE_HZ
    timestamps_s = times_s + 3600 * (times_s >= 95)
    np.testing.assert_allclose(repair_times(timestamps_s, 16), timestamps_s)


@pytest.mark.parametrize(("offset_s", "duration_s"), [(3600, 1), (1e9, 1), (3600, 70)])
def test_workload_recovers_within_a_window_of_wild_ecg_timestamps(offset_s, duration_s):
    model = load_model("workload")
    recording = simulate_wearer([Stage("rest", 180)], 0, model.header.feature_config.electrodes)
    ecg, eeg = recording.signals["ecg"], recording.signals["eeg"]
    ecg = replace(ecg, times_s=shift_timestamps(ecg.times_s, 70, duration_s, offset_s))
    states = [
        m
        for m in process_in_chunks([model], Recording.from_signals(ecg, eeg), 256)
        if m.kind == "state"
    ]
    assert states[-1].elapsed_s == 180
    recovered = [m for m in states if 70 + duration_s + 22 <= m.elapsed_s <= 180]
    assert len(recovered) > 10 and {m.status for m in recovered} <= {"ok", "calibrating"}


def collect_states_after_silence(model, silence_s):
    eda = simulate([Stage("rest", 400)], rate_hz=4, seed=0)
    eda = replace(eda, times_s=eda.times_s + silence_s * (eda.times_s >= 200))
    states = [m for m in process_in_chunks([model], eda, 40) if m.kind == "state"]
    return [m for m in states if m.elapsed_s > 200 + silence_s]


def test_a_baseline_expires_after_15_minutes_without_good_signal(stress):
    states = collect_states_after_silence(stress, 7200)
    first_ok_s = next(m.elapsed_s for m in states if m.status == "ok")
    assert first_ok_s == pytest.approx(200 + 7200 + 120, abs=2)
    assert {m.person for m in states} == {1}


def test_a_baseline_survives_a_shorter_silence(stress):
    states = collect_states_after_silence(stress, 600)
    assert "calibrating" not in {m.status for m in states}
    assert (states[-1].status, states[-1].person) == ("ok", 0)
