"""Pulse, movement, temperature, intervals and heart rate in every format that carries them."""

import numpy as np
import pytest

from eccrine.core.errors import InputError
from eccrine.devices.formats.event_series import estimate_beat_times, extract_events
from eccrine.devices.formats.loader import read_recording
from eccrine.stream.bids_export import export_bids
from eccrine.stream.events import Chunk, Connected
from eccrine.training.manifest import read_manifest
from tests.devices.test_xdf import START_S, make_stream, pack_chunk
from tests.helpers import wristband_formats as formats
from tests.helpers.formats import UNIX_S, write_lines
from tests.helpers.recording_builder import write_recording
from tests.helpers.support import parse_strict_json
from tests.helpers.wristband_formats import BEAT_TIMES_S, INTERVALS_S, compute_values

TOLERANCES = {"eda": 1e-3, "ppg": 0.5, "acc": 1e-3, "temp": 0.05, "ibi": 1e-6, "hr": 1e-3}


def assert_true_signals(recording, kinds):
    assert set(recording.signals) == set(kinds.split())
    for kind, signal in recording.signals.items():
        expected = compute_values(kind, signal.times_s)
        np.testing.assert_allclose(signal.values, expected, 0, TOLERANCES[kind], err_msg=kind)
        assert (signal.rate_hz == 0) == (kind in ("ibi", "hr")) and signal.times_s[-1] > 10.9
    if "ibi" in kinds:
        np.testing.assert_allclose(recording.signals["ibi"].times_s, BEAT_TIMES_S, atol=2e-3)
    if "hr" in kinds:
        assert len(recording.signals["hr"].values) <= formats.DURATION_S


@pytest.mark.parametrize("write", formats.WRITERS)
def test_format_yields_true_values_on_one_timeline(tmp_path, caplog, write):
    channel = "wrist EDA;ecg=none" if write is formats.write_wesad else None
    assert_true_signals(read_recording(write(tmp_path), channel=channel), formats.WRITERS[write])
    assert not caplog.records


def test_bids_export_round_trips_every_kind(tmp_path):
    export_bids([formats.write_e4_zip(tmp_path)], tmp_path / "bids")
    paths = sorted((tmp_path / "bids").rglob("*_physio.tsv.gz"), key=lambda x: "-eda" not in x.name)
    recording = read_recording(paths)
    assert_true_signals(recording, formats.ALL_KINDS)
    assert recording.markers == ((2, "tag"), (5, "tag"), (9, "tag"))


def test_session_recording_round_trips_every_kind(tmp_path):
    events = []
    for kind, signal in read_recording(formats.write_e4_zip(tmp_path)).signals.items():
        events.append(Connected("ann", kind, signal.rate_hz, signal.channel_names))
        events.append(Chunk("ann", kind, 500 + signal.times_s, signal.values))
    path = write_recording(tmp_path / "a.eccrine.avro", events)
    assert_true_signals(read_recording(path), formats.ALL_KINDS)


def test_xdf_yields_every_kind(tmp_path):
    body = b"XDF:" + pack_chunk(1, b"<info/>")
    for number, (kind, stream_type, rate_hz, labels, unit) in enumerate(
        [
            *(("eda", "EDA", 4, ["EDA"], "uS"), ("ppg", "PPG", 64, ["PPG"], "")),
            *(("acc", "ACC", 32, "XYZ", "g"), ("temp", "Temperature", 4, ["TEMP"], "celsius")),
            *(("ibi", "IBI", 0, ["IBI"], "s"), ("hr", "HR", 0, ["HR"], "bpm")),
        ],
        1,
    ):
        times_s = formats.create_times(rate_hz) if rate_hz else BEAT_TIMES_S
        samples = START_S + times_s, compute_values(kind, times_s)
        desc = "<wearer>ann</wearer>"
        body += make_stream(kind, stream_type, rate_hz, *samples, labels, unit, desc)(number)
    (tmp_path / "a.xdf").write_bytes(body)
    assert_true_signals(read_recording(tmp_path / "a.xdf"), formats.ALL_KINDS)


def test_single_e4_files_are_aligned_by_start_time(tmp_path):
    directory = formats.write_e4_directory(tmp_path)
    assert list(read_recording(directory / "EDA.csv").signals) == ["eda"]
    recording = read_recording([directory / f"{x}.csv" for x in ("BVP", "HR", "IBI", "ACC")])
    assert_true_signals(recording, "ppg acc ibi hr")
    assert len(recording.markers) == 3


def test_e4_directory_with_empty_interval_file_yields_other_kinds(tmp_path, caplog):
    directory = formats.write_e4_directory(tmp_path)
    (directory / "IBI.csv").write_text("")
    assert_true_signals(read_recording(directory), "eda ppg acc temp hr")
    assert not caplog.records


def test_unrequested_kinds_are_not_parsed(tmp_path, caplog):
    directory = formats.write_e4_directory(tmp_path)
    (directory / "BVP.csv").write_text("corrupt")
    assert_true_signals(read_recording(directory, kinds=("eda", "ecg", "hr")), "eda hr")
    assert not caplog.records


@pytest.mark.parametrize(
    "format_time", [lambda s: UNIX_S + s, lambda s: f"2026-03-01T10:00:{s:09f}"]
)
def test_simultaneous_csv_files_are_aligned_by_timestamps(tmp_path, format_time):
    paths = []
    for kind, times_s in (("eda", formats.create_times(4)), ("ibi", BEAT_TIMES_S)):
        rows = zip(map(format_time, times_s), compute_values(kind, times_s), strict=True)
        paths.append(write_lines(tmp_path / kind, [f"time,{kind}"], (f"{t},{x}" for t, x in rows)))
    assert_true_signals(read_recording(paths), "eda ibi")


def test_manifest_row_reads_simultaneous_files(tmp_path):
    formats.write_wfdb_pair(tmp_path)
    lines = ["subject,file,start_s,end_s,label", "ann,wrist.hea | oximeter.hea,0,9,rest"]
    (row,) = read_manifest(write_lines(tmp_path / "m.csv", lines)).rows
    assert_true_signals(row.source.read(), "eda acc temp hr")


def test_manifest_rejects_simultaneous_file_of_two_subjects(tmp_path):
    for name in "abc":
        (tmp_path / name).touch()
    lines = ["subject,file,start_s,end_s,label", "ann,a|c,0,9,rest", "bob,b|c,0,9,rest"]
    with pytest.raises(InputError, match="line 3: line 2 gives c to another subject"):
        read_manifest(write_lines(tmp_path / "m.csv", lines))


def test_simultaneous_file_from_another_time_zone_is_rejected(tmp_path):
    times_s = UNIX_S + np.arange(0, 7200, 0.5)
    eda = write_lines(tmp_path / "a.csv", ["time,eda"], (f"{t},2" for t in times_s))
    rate = write_lines(tmp_path / "b.csv", ["time,hr"], (f"{t + 3600},70" for t in times_s[:9]))
    with pytest.raises(InputError, match=r"\+3600 s.*time zone"):
        read_recording([eda, rate], channel="hr=hr")


@pytest.mark.parametrize("header", [[], ["rr"], ["IBI"], ["Exported by an app"]])
@pytest.mark.parametrize("units_per_s", [1, 1000])
def test_interval_list_yields_cumulative_beat_times(tmp_path, header, units_per_s):
    path = write_lines(tmp_path / "ann.txt", header, units_per_s * INTERVALS_S)
    (intervals,) = read_recording(path).signals.values()
    np.testing.assert_allclose(
        [intervals.values, intervals.times_s], [INTERVALS_S, BEAT_TIMES_S - 1]
    )


@pytest.mark.parametrize("gain", [1, 500])
def test_eda_without_header_is_not_read_as_intervals(tmp_path, gain):
    path = write_lines(tmp_path / "ann.txt", gain * (1 + 0.3 * np.sin(np.arange(400) / 200)))
    with pytest.raises(InputError, match="no header"):
        read_recording(path)


def test_intervals_beside_unnamed_times_are_rejected(tmp_path):
    rows = formats.format_rows(BEAT_TIMES_S, INTERVALS_S)
    with pytest.raises(InputError, match="name it time"):
        read_recording(write_lines(tmp_path / "a.csv", ["onset,ibi"], rows))


def test_polar_ppi_omits_blocked_intervals(tmp_path):
    header = "Phone timestamp;PP-interval [ms];error estimate [ms];blocker;contact;contact;hr [bpm]"
    rows = (f"12:00:04.000;{ms};10;{int(ms == 1300)};1;1;0" for ms in (800, 1300, 900, 1000))
    (intervals,) = read_recording(write_lines(tmp_path / "a.txt", [header], rows)).signals.values()
    np.testing.assert_allclose(intervals.values, [0.8, 0.9, 1.0])
    np.testing.assert_allclose(intervals.times_s, [0, 2.2, 3.2], atol=1e-6)


def test_beat_times_show_lost_beats_as_a_gap():
    is_received = np.arange(12) // 2 != 3
    arrival_times_s = np.repeat(BEAT_TIMES_S[1::2], 2) + 0.05
    times_s = estimate_beat_times(arrival_times_s[is_received], INTERVALS_S[is_received])
    np.testing.assert_allclose(times_s, BEAT_TIMES_S[is_received] + 0.05)


def test_held_intervals_yield_one_event_per_beat():
    intervals_s = np.array([0.75, 0.875, 0.875, 1.0, 0.75])
    beats_s, times_s = np.cumsum(intervals_s), np.arange(4.5 * 64) / 64
    held = np.append(0, intervals_s)[np.searchsorted(beats_s, times_s, "right")]
    np.testing.assert_allclose(
        extract_events(held, times_s, is_interval=True), [intervals_s, beats_s]
    )


def test_interpolated_intervals_are_rejected():
    times_s = np.arange(100) / 4
    with pytest.raises(InputError, match="interpolated"):
        extract_events(0.8 + 0.05 * np.sin(times_s), times_s, is_interval=True)


def test_info_describes_every_file_despite_an_unreadable_one(cli, tmp_path):
    paths = formats.write_e4_zip(tmp_path), tmp_path / "absent.csv", formats.write_edf(tmp_path)
    status, stdout, stderr = cli("info", *paths, "--json")
    e4, absent, edf = map(parse_strict_json, stdout.splitlines())
    assert status == 2 and "1 of 3 files" in stderr and "does not exist" in absent["error"]
    for entry, write in ((e4, formats.write_e4_zip), (edf, formats.write_edf)):
        assert {x["kind"] for x in entry["signals"]} == set(formats.WRITERS[write].split())


def test_real_e4_zip_with_corrupt_interval_file_yields_other_kinds(data, caplog):
    signals = read_recording(data / "e4-archives/hongn-stress/S02.zip").signals
    assert list(signals) == ["eda", "ppg", "acc", "temp", "hr"] and "IBI.csv" in caplog.text
    assert signals["acc"].values[0].tolist() == [32 / 64, -8 / 64, 52 / 64]
