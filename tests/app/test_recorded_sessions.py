"""`info`, `export` and `dataset` on recordings: people, raw streams and wild timestamps."""

import json
import re
import subprocess
import sys
from itertools import chain

import numpy as np
import pandas as pd
import pytest

from eccrine.devices.formats.loader import read_recording
from eccrine.devices.formats.segments import list_segments
from eccrine.devices.formats.session_entries import PERSON_TIMEOUT_S
from eccrine.devices.formats.session_parts import read_parts
from eccrine.models.baseline import BASELINE_TIMEOUT_S
from eccrine.stream import recording
from eccrine.stream.events import (
    BaselineReset,
    Chunk,
    Connected,
    MarkerReceived,
    RawChunk,
    StreamOpened,
)
from eccrine.stream.messages import encode_message
from eccrine.stream.recording import Recorder, SessionStarted, read_session_events
from tests.helpers.recording_builder import (
    WRISTBAND_XML,
    add_raw_chunks,
    create_chunks,
    write_recording,
)

EDA = Connected("ann", "eda", 4)


def write_session(directory, *events, name="a", **options):
    return write_recording(directory / f"{name}.eccrine.avro", events, **options)


def create_manifest(cli, path, directory):
    assert cli("dataset", "recording", path, "--out", directory / "manifest.csv")[0] == 0
    return pd.read_csv(directory / "manifest.csv")


def export_wearers(cli, directory, *paths):
    assert cli("export", *paths, "--out", directory / "bids")[0] == 0
    return pd.read_csv(directory / "bids/participants.tsv", sep="\t").wearer.tolist()


def count_samples(path):
    return [(x.person_name, len(x.signals["eda"].samples)) for x in read_parts(path)]


def test_person_timeout_equals_baseline_timeout():
    assert PERSON_TIMEOUT_S == BASELINE_TIMEOUT_S


@pytest.mark.parametrize(
    ("between", "start_s"),
    [([BaselineReset("ann")], 1060), ([], 8000), ([BaselineReset("ann"), EDA], 8000)],
)
def test_two_people_are_two_subjects(cli, tmp_path, between, start_s):
    path = write_session(
        tmp_path,
        *(
            EDA,
            MarkerReceived("ann", 1000, "rest"),
            *add_raw_chunks(create_chunks("ann", 1000, 60)),
        ),
        *(*between, MarkerReceived("ann", start_s, "task")),
        *add_raw_chunks(create_chunks("ann", start_s, 40, level=9)),
    )
    assert export_wearers(cli, tmp_path, path) == ["ann", "ann.2"]
    rows = create_manifest(cli, path, tmp_path)[["subject", "start_s", "end_s", "label"]]
    assert rows.to_numpy().tolist() == [["ann", 0, 60, "rest"], ["ann.2", 0, 40, "task"]]
    parts = json.loads(cli("info", path, "--json")[1])["parts"]
    counts = [(x["person"], x["signals"][0]["samples"], x["streams"][0]["samples"]) for x in parts]
    assert counts == [("ann", 240, 240), ("ann.2", 160, 160)]


def test_gap_below_the_timeout_keeps_the_person(tmp_path):
    chunks = [*create_chunks("ann", 0, 60), *create_chunks("ann", 900, 60)]
    assert count_samples(write_session(tmp_path, EDA, *chunks)) == [("ann", 480)]


@pytest.mark.parametrize(("flat_s", "silent_s"), [(0, 7200), (600, 600), (1000, 0), (1000, 7200)])
def test_people_match_the_published_messages(tmp_path, stress, flat_s, silent_s):
    timestamps_s = 70 + np.arange(4 * flat_s) / 4
    flat = [Chunk("ann", "eda", x, np.zeros(len(x))) for x in np.array_split(timestamps_s, 100)]
    first = create_chunks("ann", 0, 70, chunk_s=10)
    second = create_chunks("ann", 70 + flat_s + silent_s, 80, level=9, chunk_s=10)
    path = write_session(tmp_path, EDA, *first, *flat, *second, models=[stress], publish=True)
    values = {"ann": [], "ann.2": []}
    for part in read_parts(path):
        values[part.person_name] += [x for x in part.signals["eda"].samples[:, 0] if x]
    assert values["ann"] == [*chain(*(chunk.values for chunk in first))]
    assert values["ann.2"] == [*chain(*(chunk.values for chunk in second))]


def test_expiry_is_derived_from_messages_without_person(tmp_path, stress, monkeypatch):
    """Messages in format 1 have no `person`."""
    monkeypatch.setattr(
        recording, "encode_message", lambda x: re.sub(rb'"person":\d+,', b"", encode_message(x))
    )
    flat = Chunk("ann", "eda", 70 + np.arange(2400) / 4, np.zeros(2400))
    chunks = [*create_chunks("ann", 0, 70), flat, *create_chunks("ann", 1270, 70)]
    path = write_session(tmp_path, EDA, *chunks, models=[stress], publish=True)
    assert count_samples(path) == [("ann", 2680), ("ann.2", 280)]


def test_messages_separate_people_if_the_rebaselined_record_is_lost(tmp_path, stress, monkeypatch):
    monkeypatch.setitem(recording._STORED_NAMES, BaselineReset, ("Published", ("json",)))
    events = [*create_chunks("ann", 0, 70), BaselineReset("ann"), *create_chunks("ann", 70, 30)]
    path = write_session(tmp_path, EDA, *events, models=[stress], publish=True)
    (_, first_count), (second_name, _) = count_samples(path)
    assert second_name == "ann.2" and 280 <= first_count <= 284  # up to one hop late


def test_one_wearer_in_two_recordings_is_two_subjects(cli, tmp_path):
    (directory := tmp_path / "sessions").mkdir()
    for name in ("monday", "tuesday"):
        events = EDA, MarkerReceived("ann", 0, "rest"), *create_chunks("ann", 0, 20)
        write_session(directory, *events, name=name)
    expected = ["ann@monday", "ann@tuesday"]
    assert export_wearers(cli, tmp_path, *sorted(directory.iterdir())) == expected
    assert create_manifest(cli, directory, tmp_path).subject.tolist() == expected
    listing = json.loads(cli("info", directory, "--json", "--trial", "ann")[1])
    assert [part["person"] for part in listing["parts"]] == expected


def test_files_with_one_name_are_two_subjects(cli, tmp_path):
    for name in ("x", "y"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "rest.csv").write_text("time,eda\n0,2\n0.25,2.1\n0.5,2.2\n")
    assert export_wearers(cli, tmp_path, *sorted(tmp_path.glob("*/*.csv"))) == ["rest@x", "rest@y"]


def test_wearer_named_like_a_second_person_stays_separate(tmp_path):
    path = write_session(
        tmp_path,
        *(EDA, BaselineReset("ann"), *create_chunks("ann", 0, 5)),
        *(Connected("ann.2", "eda", 4), *create_chunks("ann.2", 0, 5)),
    )
    assert len({part.subject for part in list_segments(path)}) == 2


@pytest.mark.parametrize("offset_s", [3600, -3600, 1e9, np.nan])
@pytest.mark.parametrize("wild", [slice(0, 1), slice(20, 21), slice(20, 60), slice(59, 60)])
def test_wild_ecg_timestamps_return_to_the_timeline(tmp_path, offset_s, wild):
    *eda, last_eda = create_chunks("ann", 5000, 61)
    ecg = create_chunks("ann", 5000, 60, kind="ecg", rate_hz=100)
    ecg[wild] = [Chunk("ann", "ecg", x.timestamps_s + offset_s, x.values) for x in ecg[wild]]
    chunks = [*chain(*zip(eda, ecg, strict=True)), last_eda]
    (part,) = read_parts(write_session(tmp_path, EDA, Connected("ann", "ecg", 100), *chunks))
    expected_s = 5000 + np.arange(6000) / 100
    # A wild first chunk can only be placed by its arrival, which is within the chunk's length.
    tolerance_s = 1 if wild.start == 0 else 1e-6
    np.testing.assert_allclose(part.signals["ecg"].timestamps_s, expected_s, 0, tolerance_s)
    np.testing.assert_array_equal(part.signals["eda"].timestamps_s, 5000 + np.arange(244) / 4)


@pytest.mark.parametrize("index", [0, 30, 59])
def test_export_and_dataset_survive_a_wild_timestamp(cli, tmp_path, index):
    chunks = create_chunks("ann", 5000, 60)
    chunks[index].timestamps_s[1:] += 1e9
    events = [EDA, MarkerReceived("ann", 5000, "rest"), *add_raw_chunks(chunks)]
    events.insert(3 + 2 * 40, MarkerReceived("ann", 1e9, "task"))
    path = write_session(tmp_path, *events)
    spans_s = create_manifest(cli, path, tmp_path)[["start_s", "end_s"]]
    np.testing.assert_allclose(spans_s, [[0, 40], [40, 60]], atol=0.3)
    assert export_wearers(cli, tmp_path, path) == ["ann"]
    for physio in tmp_path.glob("bids/sub-ann/beh/*.tsv.gz"):
        times_s = pd.read_csv(physio, sep="\t", header=None).iloc[:, -1]
        np.testing.assert_allclose(times_s, np.arange(240) / 4)


def test_raw_channels_are_listed_selected_and_exported(cli, tmp_path):
    chunks = create_chunks("ann", 100, 30)
    events, eda = add_raw_chunks(chunks), np.concatenate([chunk.values for chunk in chunks])
    restarted_xml = WRISTBAND_XML.replace("<desc>", "<uid>2</uid><desc>")
    events.insert(21, StreamOpened("ann", "band-7", restarted_xml))
    path = write_session(tmp_path, EDA, *events)
    assert "'band-7'): 120 samples at 4 Hz, of EDA (nS), Palm (nS), Battery" in cli("info", path)[1]
    for channel, factor in [(None, 1), ("Palm", 3), ("wristband/palm", 3), ("Wristband/EDA", 1)]:
        values = read_recording(path, channel=channel).signals["eda"].values
        np.testing.assert_allclose(values, factor * eda, rtol=1e-6)
    export_wearers(cli, tmp_path, path)
    stem = tmp_path / "bids/sub-ann/beh/sub-ann_task-session_run-1_recording-rawWristband_physio"
    sidecar = json.loads(stem.with_suffix(".json").read_text())
    assert sidecar["Columns"] == ["EDA", "Palm", "Battery", "time"]
    assert (sidecar["Palm"], sidecar["StreamDescription"]) == ({"Units": "nS"}, WRISTBAND_XML)
    table = pd.read_csv(f"{stem}.tsv.gz", sep="\t", header=None, dtype=np.float32)
    expected = np.concatenate([x.samples for x in events if isinstance(x, RawChunk)])
    np.testing.assert_array_equal(table.iloc[:, :3], expected)


@pytest.mark.parametrize(
    "samples",
    [
        np.array([[2**62 + 1, -1], [3, 4]]),
        np.array([[-128, 127], [3, 4]], np.int8),
        np.array([[0.1, 1e-300], [3, 4]]),
        np.array([["a\tb", "é"], ["c", "d"]], object),
    ],
)
def test_irregular_raw_stream_of_any_dtype_round_trips(cli, tmp_path, samples):
    writer = Recorder(tmp_path, SessionStarted([], None))
    writer.add(StreamOpened("ann", "x", "not XML"))
    writer.add(RawChunk("ann", "x", np.array([5.0, 7.5]), samples))
    writer.close()
    assert writer.error_message is None and len(list(read_session_events(writer.path))) == 1
    export_wearers(cli, tmp_path, writer.path)
    (path,) = tmp_path.glob("bids/sourcedata/sub-ann/beh/*.tsv")
    table = pd.read_csv(path, sep="\t")
    assert table.iloc[:, :2].to_numpy().tolist() == samples.tolist()
    assert table.time.tolist() == [0, 2.5]


def test_reading_a_recording_does_not_import_pylsl():
    code = "import sys, eccrine.stream.recording; sys.exit('pylsl' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
