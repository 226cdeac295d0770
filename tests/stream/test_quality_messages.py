"""`quality` gives the present contact of every signal, whatever a model's window holds."""

from dataclasses import replace

import numpy as np
import pytest

from eccrine.core.signals import Recording
from eccrine.devices.simulator import Stage, simulate, simulate_ecg, simulate_eeg
from tests.helpers.support import collect_messages, process_in_chunks

STAGES = [Stage("rest", 30)]


def collect_contact(signals, model, kind):
    return {m.elapsed_s: m.signals[kind] for m in collect_messages(signals, model, "quality")}


def test_contact_is_reported_as_lost_and_then_as_restored(stress):
    eda = simulate(STAGES, rate_hz=4)
    eda.values[(eda.times_s >= 10) & (eda.times_s < 14)] = 0
    contact = collect_contact(eda, stress, "eda")
    assert [s for s, x in contact.items() if x.reason_code] == [11, 12, 13, 14]
    assert contact[12].reason_code == "no_contact" and "electrodes" in contact[12].advice


def test_trace_holds_the_samples_from_the_first_second(stress):
    eda = simulate(STAGES, rate_hz=16)
    trace = [value for x in collect_contact(eda, stress, "eda").values() for value in x.samples]
    np.testing.assert_allclose(trace, eda.values[:-3], atol=5e-5)


def test_thinned_trace_keeps_the_r_peaks(stress):
    ecg = simulate_ecg(STAGES, rate_hz=1000)
    samples = collect_contact(ecg, stress, "ecg")[20].samples
    assert len(samples) == 64
    assert max(samples) == pytest.approx(ecg.values[18_750:19_750].max(), rel=0.05)


def test_every_bad_electrode_is_named_until_it_recovers(stress):
    eeg = simulate_eeg(STAGES, electrodes=("F3", "F4", "O1", "O2"))
    is_bad = eeg.times_s < 15
    eeg.values[is_bad, 0] = 0
    eeg.values[is_bad, 2] = 2000 * np.sin(2 * np.pi * 50 * eeg.times_s[is_bad])
    contact = collect_contact(eeg, stress, "eeg")
    assert contact[10].electrodes == {"F3": "flat", "F4": None, "O1": "no_contact", "O2": None}
    assert set(contact[25].electrodes.values()) == {None} and contact[25].reason_code is None


@pytest.mark.parametrize("chunk_size", [7, 5000])
def test_signals_are_joined_whatever_the_chunk_size(stress, chunk_size):
    ecg = simulate_ecg(STAGES)
    is_kept = (ecg.times_s < 10) | (ecg.times_s >= 14)
    ecg = replace(ecg, times_s=ecg.times_s[is_kept], values=ecg.values[is_kept])
    recording = Recording.from_signals(simulate(STAGES), ecg)
    expected = [m.signals for m in collect_messages(recording, stress, "quality")]
    messages = process_in_chunks([stress], recording, chunk_size)
    assert [m.signals for m in messages if m.kind == "quality"] == expected
    assert len(expected) == 30 and expected[11]["ecg"].reason_code == "missing_samples"


def test_one_countdown_covers_the_window_and_the_baseline(stress):
    states = collect_messages(simulate([Stage("rest", 125)], rate_hz=4), stress, "state")
    first_ok_s = next(m.elapsed_s for m in states if m.status == "ok")
    waiting = [m for m in states if m.elapsed_s < first_ok_s]
    assert {m.elapsed_s + m.ready_in_s for m in waiting} == {first_ok_s}
    assert {m.reason_code for m in waiting} == {"warming_up", "calibrating"}
