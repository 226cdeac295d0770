"""Which wearers are listed, who needs attention, and which values count as current."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy.special import expit, logit

from eccrine.dashboard.health import compute_uncertainty_band
from eccrine.stream.messages import SensorQuality
from tests.helpers.dashboard import DETACHED, NO_CONTACT, DashboardHarness, make_quality
from tests.stream.test_subscriber import (
    make_eda_message,
    make_heart,
    make_phi,
    make_state,
    make_status,
    make_stream_status,
)

MISSING_EEG = {"status": "bad_signal", "reason_code": "missing_signal", "reason": "lacks EEG"}
SILENT = {"status": "stale", "reason": "the stream has gone silent"}


@pytest.fixture
def harness():
    return DashboardHarness()


@given(st.floats(0, 1), st.floats(0, 30))
def test_band_is_one_uncertainty_either_side_in_log_odds(p, uncertainty):
    expected = expit(logit(p) - uncertainty), expit(logit(p) + uncertainty)
    assert compute_uncertainty_band(p, uncertainty) == pytest.approx(expected)


def test_second_of_two_labels_and_likeliest_of_three_are_shown(harness):
    mood = make_state(1, model="mood", probabilities={"a": 0.2, "b": 0.5, "c": 0.3})
    estimates = harness.receive(0, make_state(1, p=0.1), mood).get_summaries()["ann"].estimates
    actual = [(estimate.model, estimate.label, estimate.p) for estimate in estimates]
    assert actual == [("mood", "b", 0.5), ("stress", "stress", 0.1)]


@pytest.mark.parametrize(
    ("now", "messages", "reason"),
    [
        (2, [make_state(2.5, **SILENT)], "the stream has gone silent"),
        (2, [make_status(2, make_stream_status(silent=True))], "the stream has gone silent"),
        (3.1, [make_status(3, make_stream_status())], "no new data"),
        (2.6, [], "the daemon is silent"),
        (1, [make_status(0)], "not seen since the daemon restarted"),
    ],
)
def test_stale_wearer_has_no_values(harness, now, messages, reason):
    status = make_status(1, make_stream_status())
    harness.receive(0, status, make_state(1), make_eda_message(1), make_heart(1))
    ann = harness.get_summaries()["ann"]
    assert (ann.level, ann.estimates[0].p, ann.eda, ann.bpm) == ("ok", 0.8, 2.25, 72)
    ann = harness.receive(now, *messages).get_summaries()["ann"]
    assert (ann.level, ann.reason, ann.age_s) == ("stale", reason, now)
    assert {ann.estimates[0].p, ann.eda, ann.bpm, ann.quality} == {None}
    assert ann.sensors == {"eda": "stale"}


def test_long_hop_is_current_until_it_is_overdue(harness):
    harness.receive(0, make_state(10)).receive(10, make_state(20), make_phi(20))
    wearer = harness.state.find_wearer("d", "ann")
    assert harness.receive(21, make_status(1, make_stream_status())).get_health() == ("ok", None)
    assert wearer.get_current_phi("stress", 21) == make_phi(20)
    harness.receive(23, make_heart(33))
    assert harness.get_health() == ("trouble", "the estimate is overdue")
    assert harness.get_summaries()["ann"].estimates[0].p is None
    assert wearer.get_current_phi("stress", 23) is None


def test_missing_signal_needs_attention_only_if_no_model_applies(harness):
    harness.receive(0, make_state(1, model="workload", **MISSING_EEG), make_heart(1))
    assert harness.get_health() == ("trouble", "no estimate: workload lacks EEG")
    assert harness.receive(0, make_state(1)).get_health() == ("ok", None)
    assert [estimate.model for estimate in harness.get_summaries()["ann"].estimates] == ["stress"]


def test_every_bad_electrode_is_named_and_quality_is_withheld(harness):
    eeg = SensorQuality(
        reason_code="flat", electrodes={"F3": "flat", "Cz": None, "O1": "no_contact"}
    )
    harness.receive(0, make_state(1), make_heart(1), make_quality(1, eeg=eeg))
    assert harness.get_health() == ("trouble", "EEG: flat at F3; no contact at O1")
    assert harness.get_summaries()["ann"].quality is None


def test_restored_contact_replaces_the_fault_with_a_countdown(harness):
    harness.receive(0, make_state(1, **NO_CONTACT), make_quality(1, eda=DETACHED))
    ann = harness.get_summaries()["ann"]
    assert (ann.reason, ann.findings[0].advice) == ("EDA: no skin contact", "Attach it.")
    refilling = make_state(2, **NO_CONTACT | {"ready_in_s": 58.5})
    harness.receive(1, refilling, make_quality(2, eda=SensorQuality()))
    assert harness.get_health() == ("waiting", "contact is back; ready in 59 s")


def test_several_models_share_the_longest_countdown(harness):
    for model, ready_in_s in ("stress", 110), ("workload", 50):
        harness.receive(0, make_state(1, model=model, status="warming_up", ready_in_s=ready_in_s))
    assert harness.get_health() == ("waiting", "collecting signal; ready in 110 s")


def test_transient_pulse_fault_needs_no_attention(harness):
    harness.receive(0, make_state(1), make_quality(1, ppg=SensorQuality(reason_code="motion")))
    assert harness.get_health() == ("ok", None)
    assert harness.get_summaries()["ann"].sensors == {"ppg": "waiting"}


def test_shed_hop_is_an_overload_and_not_a_lost_device(harness):
    harness.receive(0, make_state(1), make_state(2, status="stale", reason_code="overloaded"))
    assert harness.get_health() == ("trouble", "the computer is overloaded")


def test_missing_ecg_heart_rate_needs_attention_after_timeout(harness):
    harness.receive(0, make_state(90), make_heart(90))
    for second, level in (1, "waiting"), (10, "trouble"):
        heart = make_heart(90 + second, bpm=None, reason="no beats")
        assert harness.receive(second, make_state(90 + second), heart).get_health()[0] == level
    assert harness.get_health()[1] == "ECG: no beats"


def test_one_closed_stream_of_two_needs_attention(harness):
    streams = make_stream_status(), make_stream_status(signal="ecg")
    harness.receive(0, make_status(0, *streams), make_state(1), make_heart(1))
    ann = harness.receive(9, make_status(9, streams[0]), make_state(10)).get_summaries()["ann"]
    assert (ann.level, ann.reason) == ("trouble", "ECG: the stream has closed")
    assert (ann.estimates[0].p, ann.bpm) == (0.8, None)


def test_unusable_stream_keeps_its_reason(harness):
    harness.receive(0, make_state(0, status="bad_signal", reason="unusable stream"))
    harness.receive(60, make_status(60, make_stream_status(problem="its unit is 'counts'")))
    assert harness.get_health() == ("trouble", "EDA: its unit is 'counts'")


def test_intermittent_fault_keeps_the_wearer_first(harness):
    orders = []
    for second in range(20):
        fault = NO_CONTACT if second in (1, 3, 5) else {}
        others = make_state(second, "p2"), make_state(second, "P3")
        harness.receive(second, make_state(second, "p10", **fault), *others)
        orders.append(list(harness.get_summaries()))
    by_name, fault_first = ["p2", "P3", "p10"], ["p10", "p2", "P3"]
    assert orders == [by_name] + 14 * [fault_first] + 5 * [by_name]


def test_change_of_person_discards_the_previous_values(harness):
    harness.receive(0, make_state(1), make_eda_message(1), make_heart(1))
    ann = harness.receive(1, make_state(2, status="warming_up", person=1)).get_summaries()["ann"]
    assert (ann.person, ann.eda, ann.bpm) == (1, None, None)


def test_wearer_whom_the_daemon_no_longer_lists_is_removed(harness):
    harness.receive(0, make_state(1), make_state(1, "bob"))
    silent_stream = make_stream_status("bob", silent=True)
    harness.receive(9, replace(make_status(9, silent_stream), wearers=["ann"]))
    assert list(harness.get_summaries()) == ["ann"]


def test_swapped_model_and_expired_wearer_are_removed(harness):
    harness.receive(0, make_status(0, make_stream_status()), make_state(1), make_state(1, "bob"))
    status = make_status(1, make_stream_status(), models=["mine"])
    (ann,) = harness.receive(901, status, make_state(902, model="mine")).get_summaries().values()
    assert [estimate.model for estimate in ann.estimates] == ["mine"]


def test_wearer_count_is_bounded(harness):
    for index in range(1100):
        harness.receive(index, make_state(0, f"p{index}"))
    assert set(harness.get_summaries()) == {f"p{index}" for index in range(100, 1100)}
