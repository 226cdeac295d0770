"""The frozen format 2 recording, of simulated data, opens whole. It is never regenerated."""

import json
from pathlib import Path
from typing import get_args

import numpy as np

from eccrine.devices.formats.loader import read_recording
from eccrine.devices.formats.session_parts import read_parts
from eccrine.devices.formats.session_records import read_records
from eccrine.devices.formats.session_schema import RECORD_FIELDS
from eccrine.stream import recording
from eccrine.stream.events import BaselineReset, BaselineRestored, Event, MarkerReceived, Stopped

RECORDING = Path(__file__).parent / "fixtures/recording-2.eccrine.avro"
EDA_US = 2 + np.arange(160) / 256
EEG_UV = np.column_stack([np.arange(256) % 32, -(np.arange(256) % 16)]) * 1.5


def test_signals_markers_and_people_are_read():
    assert [part.person_name for part in read_parts(RECORDING)] == ["ann", "ann.2"]
    first, second = (read_recording(RECORDING, trial=trial) for trial in ("part1", "part2"))
    np.testing.assert_array_equal(first.signals["eda"].values, EDA_US[:120])
    np.testing.assert_array_equal(first.signals["eda"].times_s, np.arange(120) / 4)
    np.testing.assert_array_equal(second.signals["eda"].values, EDA_US[120:])
    np.testing.assert_array_equal(first.signals["eeg"].values, EEG_UV)
    assert first.signals["eeg"].channel_names == ("Fz", "Cz") and first.markers == ((10.0, "tone"),)


def test_raw_streams_are_read():
    wristband, notes = read_parts(RECORDING)[0].streams
    assert wristband.description.source_id == "band-7" and wristband.samples.dtype == np.float32
    assert wristband.labels == ["EDA", "Palm", "Battery"]
    expected = np.column_stack([1000 * EDA_US, 3000 * EDA_US, np.full(160, 87)])[:120]
    np.testing.assert_array_equal(wristband.samples, expected)
    assert (notes.samples.tolist(), notes.timestamps_s.tolist()) == ([["café"]], [1005.0])


def test_events_and_messages_are_read():
    started, *events = recording.read_session_events(RECORDING)
    assert started == ([], 0.03)
    assert [
        x
        for x in events
        if isinstance(x, BaselineRestored | MarkerReceived | BaselineReset | Stopped)
    ] == [
        ("ann", {}),
        ("ann", 1010.0, "tone"),
        ("ann",),
        ("ann", "eda", "stale", "the stream has closed", 1.5, False, "stopped"),
    ]
    (message,) = (json.loads(x["json"]) for _, x in read_records(RECORDING) if "json" in x)
    assert (message["kind"], message["label"]) == ("marker", "tone")


def test_every_event_type_has_stored_names_in_the_schema():
    assert set(get_args(Event)) <= recording._STORED_NAMES.keys()
    for event_type, (name, field_names) in recording._STORED_NAMES.items():
        assert len(field_names) == len(event_type._fields)
        assert set(field_names) <= RECORD_FIELDS[name].keys()
