"""Recordings that start while wearers are connected."""

import pytest

from eccrine.devices.formats.session_parts import read_parts
from eccrine.devices.simulator import Stage, simulate
from eccrine.stream.daemon.recording_manager import RecordingManager
from eccrine.stream.daemon.session_pool import SessionPool
from eccrine.stream.daemon.session_runner import SessionOptions
from eccrine.stream.daemon.wearer_names import WearerNameResolver
from eccrine.stream.events import (
    BaselineReset,
    Chunk,
    Connected,
    MarkerReceived,
    NoteReceived,
    WearerRemoved,
    WearerResumed,
)
from eccrine.stream.offline import reproduce_session

ORIGIN_S = 5000.25
EDA = simulate([Stage("rest", 150), Stage("stress", 150)], rate_hz=4)


class RecordingHarness:
    def __init__(self, directory, models):
        options, self.messages = SessionOptions(models, phi=False), []
        self.pool = SessionPool(options, self.publish_message, None, pytest.fail)
        self.manager = RecordingManager(directory, self.pool, WearerNameResolver(), pytest.fail)
        self.apply_events(Connected("ann", "eda", 4))

    def apply_events(self, *events):
        for event in events:
            self.manager.add_event(event)
            self.pool.apply_event(event)

    def publish_message(self, message):
        if not isinstance(message, WearerRemoved):
            self.manager.add_message(message)
            self.messages.append(message)

    def send_eda(self, start_s, end_s, offset_s=0):
        for index in range(round(4 * start_s), round(4 * end_s), 2):
            timestamps_s = ORIGIN_S + offset_s + EDA.times_s[index : index + 2]
            self.apply_events(Chunk("ann", "eda", timestamps_s, EDA.values[index : index + 2]))


def get_probabilities(messages):
    return {
        (message.person, message.elapsed_s): message.probabilities["stress"]
        for message in messages
        if message.kind == "state" and message.probabilities
    }


@pytest.mark.parametrize("offset_s", [0, 2000])
def test_reproduction_equals_published_states_after_one_window(tmp_path, stress, offset_s):
    harness = RecordingHarness(tmp_path, [stress])
    harness.send_eda(0, 10)
    harness.send_eda(10, 170.5, offset_s)
    path = harness.manager.start_recording().path
    harness.send_eda(170.5, 270, offset_s)
    harness.manager.close()
    published = get_probabilities(harness.messages)
    reproduced = get_probabilities(reproduce_session(path, phi=False))
    assert [elapsed_s - offset_s for _, elapsed_s in reproduced] == list(range(231, 271))
    assert reproduced == pytest.approx({key: published[key] for key in reproduced}, abs=1e-4)
    # Starting the recording has interrupted nothing.
    assert {elapsed_s - offset_s for _, elapsed_s in published} >= set(range(160, 271))


def test_recording_starts_with_current_stages_of_current_person(tmp_path):
    harness = RecordingHarness(tmp_path, [])
    harness.send_eda(0, 5)
    harness.apply_events(MarkerReceived("ann", ORIGIN_S, "previous"), BaselineReset("ann"))
    for time_s, label in enumerate(["task", "rest", "tone", "task", "tone"], 5):
        harness.apply_events(MarkerReceived("ann", ORIGIN_S + time_s, label))
    harness.send_eda(5, 12)
    path = harness.manager.start_recording().path
    harness.apply_events(NoteReceived("ann", ORIGIN_S + 12, "sneezed"))
    harness.send_eda(12, 20)
    harness.manager.close()
    (part,) = read_parts(path)
    assert [marker.label for marker in part.markers] == ["rest", "task", "tone"]
    assert (part.signals["eda"].layout.rate_hz, len(part.signals["eda"].samples)) == (4, 32)
    (note,) = [message for message in reproduce_session(path) if message.kind == "note"]
    assert (note.text, note.elapsed_s, note.person) == ("sneezed", 12, 1)


def test_wearer_who_returns_after_dismissal_is_a_new_part(tmp_path):
    harness = RecordingHarness(tmp_path, [])
    path = harness.manager.start_recording().path
    harness.send_eda(0, 15)
    harness.apply_events(WearerRemoved("ann", "dismissed"))
    harness.apply_events(WearerResumed("ann", 1), Connected("ann", "eda", 4))
    harness.send_eda(20, 35)
    harness.manager.close()
    assert [part.person_name for part in read_parts(path)] == ["ann", "ann.2"]
    published, reproduced = (
        [(x.person, x.seq, x.elapsed_s, x.tonic) for x in messages if x.kind == "eda"]
        for messages in (harness.messages, reproduce_session(path))
    )
    assert published and reproduced == published
