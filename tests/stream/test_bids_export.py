"""Timing and metadata of a BIDS export."""

import json

import pandas as pd

from eccrine.devices.formats.loader import read_recording
from eccrine.stream.bids_export import export_bids
from tests.helpers.formats import write_lines


def write_bids_input(directory):
    sidecar = {"SamplingFrequency": 4, "StartTime": -20, "Columns": ["eda"]}
    write_lines(directory / "sub-01_task-a_physio.json", [json.dumps(sidecar)])
    write_lines(
        directory / "sub-01_task-a_events.tsv", ["onset\tduration\ttrial_type", "5\t0\ttone"]
    )
    return write_lines(directory / "sub-01_task-a_physio.tsv", [2.5] * 200)


def test_start_time_and_onsets_are_preserved(tmp_path):
    export_bids([write_bids_input(tmp_path)], tmp_path / "bids")
    (physio_path,) = (tmp_path / "bids").rglob("*_physio.tsv.gz")
    (events_path,) = (tmp_path / "bids").rglob("*_events.tsv")
    recording = read_recording(physio_path)
    assert (recording.start_time_s, recording.markers) == (-20, ((25, "tone"),))
    assert pd.read_csv(events_path, sep="\t").onset.tolist() == [5]


def test_description_has_authors_and_license(cli, tmp_path):
    options = "--author", "A", "--author", "B", "--license", "CC0"
    assert cli("export", write_bids_input(tmp_path), "--out", tmp_path / "bids", *options)[0] == 0
    description = json.loads((tmp_path / "bids/dataset_description.json").read_text())
    assert (description["Authors"], description["License"]) == (["A", "B"], "CC0")
