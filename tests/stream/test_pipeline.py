from dataclasses import replace
from itertools import groupby

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eccrine.core.signals import Recording
from eccrine.devices.simulator import Stage, simulate
from eccrine.models import SolveError
from eccrine.models.eda.cvxeda.decomposer import Decomposer
from eccrine.stream import offline
from eccrine.stream.events import Chunk, Connected
from eccrine.stream.messages import decode_message, encode_message, get_topic
from eccrine.stream.processors import eda as eda_processor
from eccrine.stream.session import Session
from tests.helpers.support import collect_messages, make_eda, process_in_chunks


def analyze_eda(eda, models, wearer):
    return offline.analyze_signals(Recording.from_signals(eda), models, wearer)


def test_statuses_come_in_order_and_only_ok_has_a_probability(stress):
    states = collect_messages(make_eda(), stress, "state")
    firsts = [(status, next(run).elapsed_s) for status, run in groupby(states, lambda m: m.status)]
    assert firsts == [("warming_up", 1), ("calibrating", 60), ("ok", 120)]
    assert [m.seq for m in states] == list(range(200))
    for m in states:
        if m.status == "ok":
            assert sum(m.probabilities.values()) == pytest.approx(1)
            assert m.uncertainty > 0 and m.reason is None
        else:
            assert m.reason and m.probabilities is None and m.uncertainty is None


@pytest.mark.parametrize("seed", range(3))
def test_the_shipped_model_follows_a_simulated_wearer(stress, seed):
    eda = simulate([Stage("rest", 240), Stage("stress", 180), Stage("rest", 240)], seed=seed)
    p = [m.probabilities["stress"] for m in collect_messages(eda, stress, "state")[119:]]
    assert np.mean(p[:120]) < np.mean(p[180:300]) - 0.2
    assert np.mean(p[180:300]) > 0.7
    assert np.mean(p[400:]) < 0.4


def test_stress_from_the_start_and_for_an_hour_does_not_read_as_rest(stress):
    states = collect_messages(simulate([Stage("stress", 3900)], rate_hz=4), stress, "state")
    p = [m.probabilities["stress"] for m in states[119:]]
    assert min(np.mean(p[:180]), np.mean(p[-300:])) > 0.6


@given(
    rate_hz=st.sampled_from([2, 3.3, 4, 15, 51.2]),
    size=st.integers(1, 500),
    faults=st.lists(
        st.sampled_from(["nan", "zero", "gap", "back", "timestamp", "huge"]), max_size=3
    ),
    seed=st.integers(0, 100),
)
def test_chunk_size_changes_nothing(stress, rate_hz, size, faults, seed):
    rng = np.random.default_rng(seed)
    eda = make_eda(rate_hz, 150)
    values, timestamps_s = eda.values, 5000 + eda.times_s + rng.normal(0, 0.01, len(eda.values))
    for fault in faults:
        index = rng.integers(len(values))
        values[index] = {"nan": np.nan, "zero": 0, "huge": 1e300}.get(fault, values[index])
        timestamps_s[index:] += {"gap": 7.3, "back": -30}.get(fault, 0)
        timestamps_s[index] += np.nan if fault == "timestamp" else 0
    eda = replace(eda, times_s=timestamps_s)
    whole = process_in_chunks([stress], eda, len(values))
    assert process_in_chunks([stress], eda, size) == whole
    # A NaN would be written as null, which the typed decoder rejects.
    assert [decode_message(encode_message(m)) for m in whole] == whole


def test_chunk_size_does_not_change_phi(stress):
    eda = make_eda(15, 124)
    one, many = (process_in_chunks([stress], eda, n, phi=True) for n in (1, 73))
    assert one == many
    assert [m.elapsed_s for m in one if m.kind == "phi"] == [120, 121, 122, 123, 124]


@pytest.mark.parametrize("rate_hz", [2, 4, 15])
def test_later_samples_change_no_earlier_message(stress, rate_hz):
    eda = make_eda(rate_hz, 135)
    changed = replace(eda, values=eda.values + 0.4 * (eda.times_s >= 126))
    before, after = (list(analyze_eda(x, [stress], "w")) for x in (eda, changed))
    early = sum(m.elapsed_s <= 126 for m in before)
    assert before[:early] == after[:early]
    assert before[early:] != after[early:]


@pytest.mark.parametrize(
    ("value", "cause", "delay_s"),
    [
        (np.nan, "not finite", 5),
        (np.inf, "not finite", 5),
        (0.0, "contact", 0),
        (-3.0, "contact", 0),
        (10_000.0, "railed", 0),
        (25.0, "railed", 1),
        (2.0, "flat", 5),
    ],
)
def test_bad_signal_is_withheld_with_its_reason_and_then_recovers(stress, value, cause, delay_s):
    eda = make_eda(15, 240)
    eda.values[150 * 15 : 170 * 15] = value
    states = collect_messages(eda, stress, "state")
    assert states[149].status == "ok"
    for m in states[150 + delay_s : 229]:
        assert (m.status, m.probabilities) == ("bad_signal", None)
        assert cause in m.reason
    assert {m.status for m in states[231:]} == {"ok"}


@pytest.mark.parametrize("value", [0.0, 2.0, 500.0, np.nan])
def test_a_constant_never_gets_a_probability(stress, value):
    eda = make_eda(4)
    eda.values[:] = value
    assert {m.status for m in collect_messages(eda, stress, "state")[5:]} == {"bad_signal"}


def test_a_failed_solve_is_reported(stress, monkeypatch):
    def raise_solve_error(*_, **__):
        raise SolveError("cvxEDA was not solved")

    monkeypatch.setattr(Decomposer, "solve", raise_solve_error)
    monkeypatch.setattr(eda_processor, "analyze_partial_window", raise_solve_error)
    messages = list(analyze_eda(make_eda(4, 62), [stress], "w"))
    assert {m.kind for m in messages} == {"state", "quality", "arousal"}
    assert (messages[-3].status, messages[-3].reason) == ("bad_signal", "cvxEDA was not solved")


def test_a_new_stream_at_another_rate_keeps_the_baseline(stress):
    session = Session([stress], phi=False)
    for rate_hz, start_s in ((4, 0), (15, 220)):
        eda = make_eda(rate_hz)
        events = (
            Connected("w", "eda", rate_hz),
            Chunk("w", "eda", start_s + eda.times_s, eda.values),
        )
        states = [m for event in events for m in session.apply(event) if m.kind == "state"]
    assert [m.status for m in states] == ["warming_up"] * 59 + ["ok"] * 141
    assert states[0].elapsed_s == 221


def test_two_models_publish_side_by_side(stress):
    other = replace(stress, header=msgspec.structs.replace(stress.header, name="a/b"))
    messages = list(analyze_eda(make_eda(4, 121), [stress, other], "p/1%"))
    assert [get_topic(m) for m in messages[-7:]] == [
        b"state/p%2F1%25/stress/",
        b"state/p%2F1%25/a%2Fb/",
        b"eda/p%2F1%25/",
        b"quality/p%2F1%25/",
        b"arousal/p%2F1%25/",
        b"phi/p%2F1%25/stress/",
        b"phi/p%2F1%25/a%2Fb/",
    ]
