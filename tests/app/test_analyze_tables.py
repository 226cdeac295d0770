"""`analyze` keeps recordings and people apart, and writes each table that is requested."""

import pandas as pd
import pytest

from eccrine.analysis import recording as analyze
from eccrine.devices.simulator import Stage, simulate, simulate_ecg
from eccrine.stream.events import BaselineReset, Chunk, Connected
from eccrine.stream.recording import Recorder, SessionStarted
from tests.helpers.support import make_eda, parse_strict_json, write_csv

TABLES = ["state", "eda", "scr", "heart", "beat", "marker", "evoked"]


def record_session(directory, model, offsets_us):
    """One wearer's name, with 80 s of EDA for each person, shifted by that person's offset."""
    recorder, eda = Recorder(directory, SessionStarted([model], None)), make_eda(4, 80)
    recorder.add(Connected("band", "eda", 4.0))
    for person, offset_us in enumerate(offsets_us):
        if person:
            recorder.add(BaselineReset("band"))
        recorder.add(Chunk("band", "eda", 1000 + 80 * person + eda.times_s, eda.values + offset_us))
    recorder.close()
    return recorder.path


@pytest.fixture(scope="module")
def sessions(tmp_path_factory, stress):
    """Two recordings in one directory: one person in the first, and two in the second."""
    directory = tmp_path_factory.mktemp("sessions")
    return [
        record_session(directory, stress, offsets_us).rename(directory / f"{name}.eccrine.avro")
        for name, offsets_us in (("a", [8]), ("b", [0, 0.2]))
    ]


def test_table_rows_identify_recording_and_person(cli, sessions, tmp_path):
    assert cli("analyze", sessions[0].parent, "--out", tmp_path / "out.csv")[0] == 0
    table = pd.read_csv(tmp_path / "out.csv")
    first, second = map(str, sessions)
    counts = table.groupby(["wearer", "recording", "person"]).size()
    assert list(counts.index) == [("band", first, 0), ("band", second, 0), ("band", second, 1)]
    assert counts.tolist() == pytest.approx([80] * 3, abs=2)
    assert not table.duplicated(["recording", "person", "elapsed_s"]).any()


def test_summary_does_not_average_recordings_or_people(cli, sessions):
    lines = cli("analyze", sessions[0].parent)[1].splitlines()
    first, second = sessions
    titles = [f"band ({first})", f"band ({second}, person 0)", f"band ({second}, person 1)"]
    assert list(dict.fromkeys(line.split("  ")[0] for line in lines)) == titles
    levels_us = [float(x.split("tonic ")[1].split()[0]) for x in lines if "minute   2  tonic" in x]
    assert levels_us[0] - levels_us[1] == pytest.approx(8, abs=0.1)


def test_json_names_recording_if_there_are_several(cli, sessions):
    messages = [parse_strict_json(x) for x in cli("analyze", *sessions, "--json")[1].splitlines()]
    first, second = map(str, sessions)
    identities = {(message["recording"], message["person"]) for message in messages}
    assert identities == {(first, 0), (second, 0), (second, 1)}


def test_plot_rejects_several_recordings(cli, sessions, tmp_path):
    status, _, error = cli("analyze", sessions[0].parent, "--plot", tmp_path / "out.png")
    assert status == 2 and "one recording" in error


def test_plot_labels_each_person(cli, tmp_path):
    eda = make_eda(4, 140)
    times_s = eda.times_s + 2000 * (eda.times_s >= 70)
    pd.DataFrame({"time": times_s, "eda": eda.values}).to_csv(tmp_path / "a.csv", index=False)
    assert cli("analyze", tmp_path / "a.csv", "--plot", tmp_path / "a.svg")[0] == 0
    assert "person 1" in (tmp_path / "a.svg").read_text("utf-8")


def test_all_tables_are_written_in_one_pass_and_can_be_rewritten(cli, tmp_path, monkeypatch):
    stages = [Stage("stress", 100)]
    eda, ecg = simulate(stages, 128), simulate_ecg(stages, 128)
    columns = {"time": eda.times_s, "eda": eda.values, "ecg": ecg.values}
    pd.DataFrame(columns).to_csv(tmp_path / "ann.csv", index=False)
    (tmp_path / "events.csv").write_text("time,label\n70,tone\n")
    command = ["analyze", tmp_path / "ann.csv", "--events", tmp_path / "events.csv"]
    calls, run_pipeline = [], analyze.analyze_signals
    monkeypatch.setattr(
        analyze, "analyze_signals", lambda *a, **k: calls.append(a) or run_pipeline(*a, **k)
    )
    options = [f"--table={table}" for table in TABLES]
    for run_count in (1, 2):
        assert cli(*command, "--out", tmp_path / "out.csv", *options)[0] == 0
        assert len(calls) == run_count
    assert all(len(pd.read_csv(tmp_path / f"out_{table}.csv")) for table in TABLES)
    assert cli(*command, "--out", tmp_path / "one.csv", "--table", "scr")[0] == 0
    assert (tmp_path / "one.csv").read_bytes() == (tmp_path / "out_scr.csv").read_bytes()


@pytest.mark.parametrize(
    ("table", "cause"),
    [("heart", "no heart"), ("beat", "no heart"), ("marker", "--events"), ("evoked", "--events")],
)
def test_table_without_its_input_is_an_error(cli, tmp_path, table, cause):
    recording = write_csv(tmp_path / "ann.csv", make_eda(4, 70))
    options = ("--out", tmp_path / "out.csv", "--table", table, "--table", "eda")
    status, _, error = cli("analyze", recording, *options)
    assert status == 2 and cause in error
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ann.csv", "out_eda.csv"]


def test_eda_without_responses_gives_empty_table_and_warning(cli, tmp_path, caplog):
    recording = write_csv(tmp_path / "ann.csv", make_eda(4, 100))
    options = ("--out", tmp_path / "out.csv", "--table", "scr", "--scr-threshold", 5)
    assert cli("analyze", recording, *options)[0] == 0
    assert pd.read_csv(tmp_path / "out.csv").empty and "no rows for --table scr" in caplog.text
