from dataclasses import replace

import numpy as np
import pytest

from eccrine.core.signals import Signal
from eccrine.devices.formats.loader import read_eda
from eccrine.devices.simulator import Stage, simulate
from eccrine.stream.preprocessing.faults import Fault
from eccrine.stream.preprocessing.signal_input import SignalInput
from eccrine.stream.processors.eda import EdaProcessor
from tests.helpers.invalid_signals import generate_invalid_eda
from tests.helpers.support import ONSETS_S, collect_messages, make_eda, process_in_chunks

KINDS = list(generate_invalid_eda(4))


def mark_faults(values, rate_hz, chunk_size=10**9):
    signal_input, times_s = (
        SignalInput("eda", rate_hz, create_validators=EdaProcessor.create_validators),
        np.arange(len(values)) / rate_hz,
    )
    parts = (slice(k, k + chunk_size) for k in range(0, len(values), chunk_size))
    chunks = (signal_input.push(times_s[part], values[part]) for part in parts)
    return np.concatenate([timed.faults for timed in chunks if timed])


def get_longest_valid_s(faults, rate_hz):
    return np.diff([0, *np.flatnonzero(faults), len(faults)]).max() / rate_hz


@pytest.mark.parametrize("kind", KINDS)
def test_invalid_eda_has_its_fault_in_every_window(kind):
    for seed, rate_hz in enumerate([2, 4, 15, 51.2, 256]):
        values, expected = generate_invalid_eda(rate_hz, seed=seed)[kind]
        faults = mark_faults(values, rate_hz)
        assert get_longest_valid_s(faults, rate_hz) < 60
        assert faults[faults > 0][-1] in expected


@pytest.mark.parametrize("kind", KINDS)
def test_invalid_eda_after_skin_is_rejected_within_one_window(kind):
    skin = simulate([Stage("stress", 200)], 8, seed=5).values
    faults = mark_faults(np.append(skin, generate_invalid_eda(8)[kind][0]), 8)
    assert not faults[: len(skin)].any()
    assert get_longest_valid_s(faults[len(skin) :], 8) < 60


@pytest.mark.parametrize("kind", ["noise 0.02", "sine 0.1 Hz", "temperature"])
def test_invalid_eda_gets_no_probability_and_few_responses(stress, kind):
    eda = Signal.from_regular_samples("EDA", "eda", "uS", 4, generate_invalid_eda(4)[kind][0])
    received = process_in_chunks([stress], eda, 100)
    states = [m for m in received if m.kind == "state"]
    assert {(m.status, m.probabilities) for m in states[49:]} == {("bad_signal", None)}
    # Responses are published from a growing window, until there is enough signal for a verdict.
    assert sum(m.kind == "scr" for m in received) <= 4
    assert all(m.elapsed_s < 50 for m in received if m.kind in ("eda", "scr"))


def test_drop_to_floor_is_rejected_until_contact_returns():
    values = simulate([Stage("stress", 500)], 4).values
    values[400:1600] = 0.02 + 0.003 * np.sin(np.arange(1200) / 90) ** 3
    faults = mark_faults(values, 4)
    assert set(faults[432:1600]) == {Fault.CONTACT_LOST}
    assert not faults[:400].any() and not faults[1620:].any()


def test_faults_do_not_depend_on_chunk_size_or_later_samples():
    invalid = generate_invalid_eda(15, 70)
    values = np.concatenate([invalid[kind][0] for kind in ("noise 0.02", "hum", "temperature")])
    values[1500] = np.nan
    expected = mark_faults(values, 15)
    assert len(set(expected)) > 3
    for chunk_size in (1, 7, 733):
        np.testing.assert_array_equal(mark_faults(values[:3000], 15, chunk_size), expected[:3000])


@pytest.mark.parametrize("rate_hz", [4, 15, 100])
def test_quiet_and_regular_responses_are_valid(rate_hz):
    signals = [make_eda(rate_hz, 400, noise=noise) for noise in (0.001, 0.003)]
    for period_s in (4, 10, 30):
        signals.append(make_eda(rate_hz, 400, [(s, 0.3) for s in range(0, 400, period_s)]))
    signals += [simulate([Stage("rest", 400)], rate_hz, seed) for seed in range(5)]
    assert not any(mark_faults(signal.values, rate_hz).any() for signal in signals)


def test_slow_drift_on_a_coarse_converter_is_valid():
    times_s = np.arange(300 * 8) / 8
    noise = np.random.default_rng(0).normal(0, 0.0003, len(times_s))
    values = np.round((0.2 + 0.0003 * times_s + noise) / 0.003) * 0.003
    assert not mark_faults(values, 8)[40 * 8 :].any()


def test_high_conductance_with_upright_responses_is_valid():
    skin = simulate([Stage("stress", 400)], 8).values
    assert not any(mark_faults(level + 3 * skin, 8).any() for level in (15, 25, 50))


def test_responses_under_mains_hum_are_measured(stress):
    eda = make_eda(256, 140)
    values = eda.values + 0.002 * eda.times_s + 0.1 * np.sin(2 * np.pi * 50 * eda.times_s)
    responses = collect_messages(replace(eda, values=values), stress, "scr")
    assert [m.onset_s for m in responses] == pytest.approx(ONSETS_S, abs=0.5)


def test_emotibit_off_skin_has_no_contact(stress, data):
    states = collect_messages(
        read_eda(data / "failing-inputs/emotibit-off-skin.csv"), stress, "state"
    )
    assert all(m.status == "bad_signal" and "no skin contact" in m.reason for m in states[30:])


def test_real_dry_skin_is_valid(data):
    eda = read_eda(data / "noneeg/Subject18_AccTempEDA.hea", unit="uS")
    assert np.median(eda.values) < 0.04
    assert np.mean(mark_faults(eda.values, 8) > Fault.FLAT) < 0.01


@pytest.mark.parametrize(
    ("name", "start_s", "end_s"), [("CE_1588972583", 3470, 3870), ("EG_1607559497", 5810, 6690)]
)
def test_off_wrist_minutes_get_no_probability(stress, data, name, start_s, end_s):
    eda = read_eda(data / f"e4-archives/nurses/{name}.zip")
    values = eda.values[4 * (start_s - 300) : 4 * end_s]
    states = collect_messages(
        Signal.from_regular_samples("EDA", "eda", "uS", 4, values), stress, "state"
    )
    assert np.median(values[4 * 300 :]) < 0.006
    assert {(m.status, m.probabilities) for m in states[300:]} == {("bad_signal", None)}
