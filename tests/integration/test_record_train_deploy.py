"""Record, train and deploy, over real sockets."""

import signal
import stat
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from eccrine.core.signals import EventMarker, Recording
from eccrine.devices.formats.loader import read_recording
from eccrine.devices.lsl.replay import replay_recording
from eccrine.devices.simulator import Stage, simulate
from tests.helpers.lsl import create_eda_outlet, send_signal
from tests.helpers.support import assert_same_messages, make_eda, parse_strict_json, write_csv


def simulate_participant(k):
    stages = [Stage("rest", 280), Stage("stress", 150)]
    markers = [(125, "calm_start"), (200, "tone"), (280, "calm_end"), (280, "task"), (429, "end")]
    return replace(
        Recording.from_signals(simulate(stages, 4, k)),
        markers=tuple(EventMarker(*x) for x in markers),
    )


def test_record_train_swap_and_export(run, cli, tmp_path):
    directory, model = tmp_path / "sessions", tmp_path / "ours.npz"
    daemon = run("--record", directory, "--no-phi")
    listener, control = daemon.listener, ("--connect", daemon.address)
    names = ["ann", "../../x", "=1+1"]
    with ThreadPoolExecutor() as threads:
        list(
            threads.map(
                lambda k: replay_recording(simulate_participant(k), names[k], speed=300), range(3)
            )
        )
    for name in names:
        listener.wait_for_message(wearer=name, reason="the stream has closed")

    assert cli("dataset", "recording", directory, "--labels", "Calm,task")[0] == 0
    rows = pd.read_csv(directory / "manifest.csv").sort_values(["subject", "start_s"])
    assert rows.subject.unique().tolist() == ["ann", "x../../x", "x=1+1"]
    assert rows.label.tolist() == ["calm", "task"] * 3
    np.testing.assert_allclose(rows[["start_s", "end_s"]], [[125, 280], [280, 429]] * 3, atol=0.01)
    assert cli("train", "phgp", directory / "manifest.csv", "--out", model, "--folds", 0)[0] == 0

    stream, eda = create_eda_outlet("new"), simulate_participant(9).signals["eda"]

    def send_interval(start_s, end_s):
        part = slice(4 * start_s, 4 * end_s)
        send_signal(stream, replace(eda, times_s=eda.times_s[part], values=eda.values[part]), 20)
        return listener.wait_for_message(wearer="new", kind="state", elapsed_s=end_s)

    assert send_interval(0, 200)["model"] == "stress"
    assert cli("control", "swap", model, *control)[0] == 0
    assert send_interval(200, 270)["probabilities"]["calm"] > 0.5
    assert send_interval(270, 400)["probabilities"]["task"] > 0.5
    states = [
        m for m in listener.received_messages if m["wearer"] == "new" and m.get("status") == "ok"
    ]
    assert [m["elapsed_s"] for m in states] == list(range(120, 401))
    assert "no wearer 'old'" in cli("control", "baseline", "old", *control)[2]
    assert cli("control", "baseline", "new", *control)[0] == 0
    assert send_interval(400, 420)["status"] == "warming_up"
    assert "new  420 s" in cli("control", "wearers", *control)[1]

    daemon.send_signal(signal.SIGTERM)
    listener.wait_for_message(reason="the daemon has stopped")
    assert daemon.wait(5) == 0
    (path,) = directory.glob("*.avro")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    reproduced = [
        parse_strict_json(x) for x in cli("analyze", path, "--json", "--no-phi")[1].splitlines()
    ]
    for name in (*names, "new"):
        assert_same_messages(
            *(
                [m for m in x if m["wearer"] == name]
                for x in (listener.received_messages, reproduced)
            )
        )

    assert cli("export", directory, "--out", tmp_path / "bids")[0] == 0
    assert sorted(x.name for x in tmp_path.iterdir()) == ["bids", "ours.npz", "sessions"]
    participants = pd.read_csv(tmp_path / "bids/participants.tsv", sep="\t")
    assert sorted(participants.wearer) == ["'=1+1", "../../x", "ann", "new", "new.2"]
    stem = tmp_path / "bids/sub-ann/beh/sub-ann_task-session_run-1"
    exported = read_recording(Path(f"{stem}_recording-eda_physio.tsv.gz")).signals["eda"]
    np.testing.assert_allclose(
        exported.values, simulate_participant(0).signals["eda"].values, atol=1e-6
    )
    assert exported.rate_hz == 4 and len(pd.read_csv(f"{stem}_events.tsv", sep="\t")) == 5


def test_full_disk_is_reported_and_publishing_continues(run, tmp_path):
    """RLIMIT_FSIZE simulates the full disk."""
    resource = pytest.importorskip("resource")
    daemon = run("--record", tmp_path, "--no-phi")
    (path,) = tmp_path.iterdir()
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (path.stat().st_size + 999, limits[1]))
    stream, eda = create_eda_outlet("ann"), make_eda(4, 130)
    send_signal(stream, eda, 40)
    daemon.listener.wait_for_message(status="ok", elapsed_s=130)
    assert "free some disk space" in daemon.wait_for("cannot write.*")
    while not daemon.listener.wait_for_next(kind="status")["recording_problem"]:
        pass
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, limits)
    daemon.listener.wait_for_next(kind="status", recording_problem=None)
    daemon.kill()
    np.testing.assert_array_equal(read_recording(path).signals["eda"].values, eda.values)


def test_analyze_writes_event_tables_and_plot(cli, tmp_path):
    paths = [write_csv(tmp_path / f"{name}.csv", make_eda(4, 140)) for name in ("=a", "b")]
    (events := tmp_path / "events.csv").write_text("Trial 1\n\nOnset;Label\n68,5;+tone\n")
    out = tmp_path / "out.csv"
    options = ("--events", events, "--table", "evoked", "--plot", tmp_path / "a.svg")
    assert cli("analyze", paths[0], "--out", out, *options)[0] == 0
    (row,) = pd.read_csv(out).itertuples()
    assert (row.wearer, row.label, row.marker_s) == ("'=a", "'+tone", 68.5)
    assert row.latency_s == pytest.approx(1.5, abs=0.5) and (tmp_path / "a.svg").stat().st_size
    assert cli("analyze", *paths, "--out", out.with_suffix(".parquet"), "--table", "scr")[0] == 0
    table = pd.read_parquet(out.with_suffix(".parquet"))
    assert table.wearer.tolist() == ["=a"] * 3 + ["b"] * 3
    assert table.amplitude.tolist() == pytest.approx([0.3] * 6, rel=0.15)
