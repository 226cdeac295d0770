"""Dismissal and eviction, on an injected clock."""

import gc
import sys
import tracemalloc

import pytest

from eccrine.core.errors import InputError
from eccrine.devices.lsl import inlet_events
from eccrine.models.baseline import BASELINE_TIMEOUT_S
from eccrine.stream.daemon import connections
from eccrine.stream.events import WearerRemoved
from tests.stream.test_connections import Harness


@pytest.fixture
def harness():
    return Harness()


def dismiss_wearer(harness, wearer):
    harness.apply_events([harness.connections.dismiss_wearer(wearer, harness.session.pipelines)])


def skip_time(harness, duration_s):
    harness.now_s += duration_s - 1
    harness.advance_clock()


def test_wearer_who_returns_within_baseline_timeout_keeps_pipeline(harness):
    harness.close_stream(harness.open_stream("ann"))
    pipeline = harness.session.pipelines["ann"]
    skip_time(harness, BASELINE_TIMEOUT_S - 1)
    harness.open_stream("ann")
    skip_time(harness, 2 * BASELINE_TIMEOUT_S)
    assert harness.session.pipelines["ann"] is pipeline and pipeline.person == 0


def test_wearer_is_evicted_after_baseline_timeout_and_returns_as_new_person(harness):
    harness.close_stream(harness.open_stream("ann"))
    skip_time(harness, BASELINE_TIMEOUT_S + 1)
    assert harness.events[-1] == WearerRemoved("ann", "timeout") and not harness.session.pipelines
    harness.open_stream("ann")
    assert harness.session.pipelines["ann"].person == 1


def test_wearer_with_one_open_stream_is_not_evicted(harness):
    harness.open_stream("ann", "ecg")
    harness.close_stream(harness.open_stream("ann"))
    skip_time(harness, 2 * BASELINE_TIMEOUT_S)
    assert "ann" in harness.session.pipelines


def test_dismissal_is_refused_while_samples_arrive(harness):
    harness.send_samples(harness.open_stream("ann"))
    with pytest.raises(InputError, match="still sending samples"):
        dismiss_wearer(harness, "ann")


@pytest.mark.parametrize("is_reopened", [False, True])
def test_dismissed_silent_stream_is_hidden_until_samples_return(harness, is_reopened):
    source = harness.open_stream("ann")
    harness.send_markers("hard", wearers=("ann",))
    harness.apply_events(harness.connections.translate_event(inlet_events.SourceSilent(source)))
    dismiss_wearer(harness, "ann")
    harness.send_markers("rest")
    harness.advance_clock(20)
    assert harness.connections.get_statuses({}) == [] and not harness.session.pipelines
    harness.events.clear()
    if is_reopened:
        harness.close_stream(source)
        source = harness.open_stream("ann")
    harness.send_samples(source)
    pipeline = harness.session.pipelines["ann"]
    assert (pipeline.person, pipeline.end_s, harness.get_labels("ann")) == (1, 1, ["rest"])


def test_memory_is_constant_while_wearers_come_and_go(harness, monkeypatch):
    monkeypatch.setattr(connections, "MAX_REMOVED_WEARERS", 10)
    monkeypatch.setattr(connections.log, "disabled", True)

    def cycle_wearers(numbers):
        for number in numbers:
            source = harness.open_stream(f"p{number}")
            harness.send_markers("task", wearers=(f"p{number}",))
            harness.close_stream(source)
            skip_time(harness, BASELINE_TIMEOUT_S / 4)
            harness.events.clear()
        sys._clear_type_cache()  # it retains up to 4,096 attribute names
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before_bytes = cycle_wearers(range(30))
        growth_bytes = cycle_wearers(range(30, 130)) - before_bytes
    finally:
        tracemalloc.stop()
    assert len(harness.session.pipelines) == 3 and growth_bytes < 100 * 40
