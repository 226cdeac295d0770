"""Markers from a threshold, markers named in order, and markers under `rate_hz`."""

import numpy as np
import pytest

from eccrine.core.errors import InputError
from eccrine.devices.formats.loader import read_recording
from eccrine.devices.formats.marker_options import find_threshold_events
from eccrine.training.manifest import read_manifest
from tests.helpers import formats, wristband_formats

TIMES_S = np.arange(6000) / 200
ONSETS_S = [5, 12.5, 20]
PULSES = sum((onset_s <= TIMES_S) & (onset_s + 2 > TIMES_S) for onset_s in ONSETS_S)
NOISE = np.random.default_rng(0).normal(0, 0.05, len(TIMES_S))


@pytest.mark.parametrize(
    "values",
    [
        PULSES + NOISE,
        5 - 4 * PULSES + NOISE,
        PULSES * (np.arange(6000) % 4 < 2),
        np.where(TIMES_S == 9, np.nan, PULSES),
        np.maximum(PULSES, TIMES_S < 1),
    ],
    ids=["rising", "falling", "refresh", "nan", "active-at-start"],
)
def test_default_threshold_finds_each_onset_once(values):
    assert find_threshold_events(values, TIMES_S).tolist() == ONSETS_S


def test_edge_selects_pulse_ends():
    assert find_threshold_events(PULSES + NOISE, TIMES_S, 0.5, "falling").tolist() == [7, 14.5, 22]


def test_noise_at_a_slow_crossing_yields_one_event():
    (onset_s,) = find_threshold_events(
        np.minimum(TIMES_S / 10, 2) + NOISE / 2, TIMES_S, 1, "rising"
    )
    assert onset_s == pytest.approx(10, abs=0.8)


@pytest.mark.parametrize("values", [NOISE, np.sin(TIMES_S)])
def test_channel_without_two_levels_requires_threshold(values):
    with pytest.raises(InputError, match="`event_threshold`"):
        find_threshold_events(values, TIMES_S)


def test_real_photosensor_yields_documented_onsets(data):
    path = data / "device-files/neurokit2/bio_eventrelated_100hz.csv"
    names = ["negative", "neutral", "neutral", "negative"]
    recording = read_recording(path, rate_hz=100, event_channel="Photosensor", marker_names=names)
    times_s, labels = zip(*recording.markers, strict=True)
    assert [*labels] == names and times_s == pytest.approx([10.24, 49.58, 92.24, 129.84], abs=0.011)


def test_e4_tags_are_named_in_order(tmp_path):
    path = wristband_formats.write_e4_zip(tmp_path)
    recording = read_recording(path, marker_names=["rest", "-", "task"])
    assert recording.markers == ((2, "rest"), (9, "task"))


def test_name_count_must_equal_marker_count(cli, tmp_path):
    path = wristband_formats.write_e4_zip(tmp_path)
    status, _, stderr = cli("export", path, "--out", tmp_path / "bids", "--marker-names", "a,b")
    assert status == 2 and "3 markers (at 2, 5, 9 s), and --marker-names has 2" in stderr


def test_dataset_labels_spans_with_named_tags(cli, tmp_path):
    path = wristband_formats.write_e4_zip(tmp_path)
    assert cli("dataset", "recording", path, "--marker-names", "rest,task,end")[0] == 0
    rows = read_manifest(tmp_path / "manifest.csv").rows
    assert [(row.start_s, row.end_s, *row.labels) for row in rows] == [
        (2, 5, "rest"),
        (5, 9, "task"),
    ]


def test_manifest_column_names_each_recordings_markers(tmp_path):
    wristband_formats.write_e4_zip(tmp_path)
    lines = ["subject,file,start_s,end_s,label,marker_names", "ann,ann.zip,0,9,rest,b;a;-"]
    (row,) = read_manifest(formats.write_lines(tmp_path / "m.csv", lines)).rows
    assert row.source.read().markers == ((2, "b"), (5, "a"))


def test_rate_option_rescales_markers_of_a_binary_file(tmp_path):
    path = formats.write_edf(tmp_path, np.linspace(2, 3, 96))  # 8 Hz, with a marker at sample 12
    assert read_recording(path, rate_hz=4).markers == ((3, "tag"),)


def test_brainvision_trigger_channel_yields_markers(tmp_path):
    header = ["DataFile=a.eeg", "DataFormat=BINARY", "NumberOfChannels=2", "SamplingInterval=5000"]
    header += ["BinaryFormat=INT_16", "Ch1=GSR,,0.001,µS", "Ch2=Trigger,,1,"]
    np.column_stack([2000 + TIMES_S, 7 * PULSES]).astype("<i2").tofile(tmp_path / "a.eeg")
    recording = read_recording(formats.write_lines(tmp_path / "a.vhdr", header))
    assert list(recording.markers) == [(onset_s, "7") for onset_s in ONSETS_S]
