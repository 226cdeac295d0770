"""Load shedding, lagging clocks and marker delivery, on an injected clock."""

import numpy as np
import pytest

from eccrine.devices.channel_mapping import SignalSource
from eccrine.devices.lsl import inlet_events
from eccrine.devices.lsl.stream_info import StreamDescription
from eccrine.stream.daemon.connections import ConnectionManager
from eccrine.stream.daemon.marker_router import MAX_STORED_MARKERS
from eccrine.stream.events import MarkerReceived, Stopped
from eccrine.stream.session import Session

RATES_HZ = {"eda": 4, "ecg": 128}


class Harness:
    """Drives `ConnectionManager` and a `Session` without sockets or threads."""

    def __init__(self, models=()):
        self.now_s = 1000.0
        self.connections = ConnectionManager(clock=lambda: self.now_s)
        self.session, self.events = Session(models, phi=False), []

    def apply_events(self, events):
        events = list(events)
        for event in events:
            list(self.session.apply(event))
        self.events += events
        return events

    def open_stream(self, wearer, kind="eda", replay_s=None):
        stream = StreamDescription(wearer, replay_s=replay_s)
        source = SignalSource(stream, wearer, kind, RATES_HZ[kind], bundle=f"{kind}/{wearer}")
        self.apply_events(self.connections.translate_event(inlet_events.SourceOpened(source)))
        return source

    def close_stream(self, source):
        self.apply_events(self.connections.translate_event(inlet_events.SourceClosed(source)))

    def send_samples(self, source, age_s=0.0):
        """Send one second of samples, the newest of which is `age_s` old."""
        timestamps_s = self.now_s - age_s - np.arange(source.rate_hz)[::-1] / source.rate_hz
        samples = inlet_events.SourceSamples(source, timestamps_s, 2 + 0.1 * np.sin(timestamps_s))
        return self.apply_events(self.connections.translate_event(samples))[0]

    def send_markers(self, *labels, wearers=None):
        self.now_s += 1
        marks = inlet_events.StreamMarkers(wearers, np.full(len(labels), self.now_s), [*labels])
        self.apply_events(self.connections.translate_event(marks))

    def advance_clock(self, seconds=1):
        for _ in range(seconds):
            self.now_s += 1
            self.apply_events(self.connections.check_timeouts(self.session.pipelines))

    def get_labels(self, wearer):
        return [
            e.label for e in self.events if isinstance(e, MarkerReceived) and e.wearer == wearer
        ]

    def get_lagging_kinds(self):
        return [e.kind for e in self.events if isinstance(e, Stopped) and e.lagging]


@pytest.fixture
def harness():
    return Harness()


@pytest.mark.parametrize(
    ("busy_s", "age_s", "sheds_phi", "sheds_hops"),
    [
        (1, 1, False, False),
        (2, 1, True, False),
        (3, 1, True, False),
        (3, 2.5, True, True),
        (9, 0.4, False, False),
    ],
)
def test_shedding_requires_a_backlog_and_late_samples(
    harness, busy_s, age_s, sheds_phi, sheds_hops
):
    source = harness.open_stream("ann")
    harness.send_samples(source)
    harness.advance_clock(busy_s)
    chunk = harness.send_samples(source, age_s)
    assert (harness.connections.sheds_phi, chunk.shed) == (sheds_phi, sheds_hops)


def test_shedding_stops_when_the_queue_is_empty(harness):
    source = harness.open_stream("ann")
    harness.send_samples(source)
    harness.advance_clock(5)
    assert harness.send_samples(source, 4).shed
    harness.connections.mark_caught_up()
    assert not harness.send_samples(source, 3).shed and not harness.connections.sheds_phi


def test_constant_clock_offset_is_not_shed(harness):
    source = harness.open_stream("ann")
    harness.send_samples(source, 500)
    harness.advance_clock(5)
    assert not harness.send_samples(source, 500).shed


def test_replay_is_not_shed(harness):
    source = harness.open_stream("ann", replay_s=60)
    harness.send_samples(source)
    harness.advance_clock(5)
    assert not harness.send_samples(source, 4).shed


@pytest.mark.parametrize(
    ("lag_s", "duration_s", "replay_s", "expected"),
    [(8, 12, None, ["eda"]), (8, 5, None, []), (3, 12, None, []), (8, 12, 60, [])],
)
def test_persistently_lagging_signal_is_stopped_once(
    harness, lag_s, duration_s, replay_s, expected
):
    eda, ecg = (harness.open_stream("ann", kind, replay_s) for kind in RATES_HZ)
    for _ in range(duration_s):
        harness.send_samples(eda, lag_s)
        harness.send_samples(ecg)
        harness.advance_clock()
    assert harness.get_lagging_kinds() == expected


def test_disconnected_wearer_gets_marker_once(harness):
    harness.close_stream(harness.open_stream("ann"))
    harness.send_markers("task")
    assert harness.get_labels("ann") == ["task"]
    harness.open_stream("ann")
    assert harness.get_labels("ann") == ["task"]


def test_markers_are_deferred_during_a_long_disconnection(harness):
    harness.close_stream(harness.open_stream("ann"))
    harness.now_s += 3600
    harness.send_markers("task", "rest", "task")
    assert harness.get_labels("ann") == []
    harness.open_stream("ann")
    assert harness.events[-1] == MarkerReceived("ann", 4601.0, "task")
    assert harness.get_labels("ann") == ["task", "rest", "task"]


def test_late_wearer_gets_latest_marker_of_each_label(harness):
    harness.open_stream("ann")
    harness.send_markers("task", "rest", "tone", "task", "tone")
    harness.now_s += 3600
    harness.open_stream("bob")
    harness.open_stream("bob", "ecg")
    assert harness.get_labels("bob") == ["rest", "task", "tone"]


def test_late_wearer_gets_only_markers_addressed_to_them(harness):
    harness.send_markers("hard", wearers=("ann",))
    harness.send_markers("easy", wearers=("bob",))
    harness.open_stream("bob")
    assert harness.get_labels("bob") == ["easy"]


def test_stage_survives_more_stimuli_than_are_stored(harness):
    harness.send_markers("task", *["tone"] * 3 * MAX_STORED_MARKERS)
    harness.open_stream("ann")
    assert harness.get_labels("ann") == ["task", "tone"]


def test_next_participant_does_not_inherit_the_previous_stage(harness):
    source = harness.open_stream("ann")
    harness.send_markers("task")
    harness.close_stream(source)
    harness.now_s += 300
    harness.send_markers("welcome")
    harness.open_stream("bob")
    assert harness.get_labels("bob") == ["welcome"]


def test_marker_expires_while_no_wearer_is_connected(harness):
    harness.send_markers("task")
    harness.now_s += 3600
    harness.open_stream("ann")
    assert harness.get_labels("ann") == []
