"""Separate processes, over real LSL and ZeroMQ sockets on loopback."""

import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from eccrine.core.signals import Recording
from eccrine.devices.formats.loader import read_eda, read_recording
from eccrine.devices.lsl.replay import replay_recording
from eccrine.models.artifact import load_model
from eccrine.stream import Subscriber
from eccrine.stream.transport.publisher import Publisher
from tests.helpers.lsl import create_eda_outlet, create_outlet, send_signal
from tests.helpers.support import (
    WITHOUT_TRAINING,
    make_eda,
    parse_strict_json,
    truncate_signal,
    write_csv,
)


@pytest.fixture
def daemon(run):
    return run()


def test_replayed_real_recording_matches_analyze(daemon, start, data, stress, tmp_path):
    lines = (data / "stress-predict/Raw_data/S02/EDA.csv").read_text().splitlines(keepends=True)
    path = tmp_path / "S02.csv"
    path.write_text("".join(lines[: 2 + 4 * 360]))
    playing = start("replay", path, "--speed", 60)
    daemon.listener.assert_equal_to_analyze("S02", read_eda(path), stress)
    assert daemon.listener.wait_for_message(status="ok")["topic"] == "state/S02/stress/"
    assert playing.wait(10) == 0


def test_concurrent_wearers_are_isolated_from_unusable_streams(daemon, stress):
    listener = daemon.listener
    slow, fast, broken = make_eda(4, 130), make_eda(500, 135), make_eda(15, 135)
    broken.values[125 * 15 :] = np.nan
    streams = [
        create_eda_outlet("a/b", 4),
        create_outlet("GSR", "gsr", 500, "serial7", ["counter", "GSR"], "kOhm"),
        create_eda_outlet("broken", 15),
        create_eda_outlet("raw", 4, unit="counts"),
    ]
    send_signal(streams[0], slow, 1)
    send_signal(streams[1], fast, 733, convert=lambda x: np.column_stack([0 * x, 1000 / x]))
    send_signal(streams[2], broken, 7)
    listener.assert_equal_to_analyze("a/b", slow, stress)
    listener.assert_equal_to_analyze("GSR-serial7", fast, stress)
    state = listener.wait_for_message(wearer="a/b", status="ok")
    assert (state["topic"], state["t"]) == ("state/a%2Fb/stress/", pytest.approx(1119.75, abs=0.01))
    assert (
        "not finite"
        in listener.wait_for_message(wearer="broken", kind="state", elapsed_s=133)["reason"]
    )
    assert "'counts'" in listener.wait_for_message(wearer="raw", status="bad_signal")["reason"]
    # Opened last: after 2 s without samples, a stale state would take the first `seq`.
    streams.append(create_eda_outlet("irregular", 0))
    send_signal(streams[4], make_eda(15, 130), 7)
    listener.assert_equal_to_analyze("irregular", make_eda(15, 130), stress)
    listener.received_messages.clear()
    samples = {
        s["wearer"]: s["samples"] for s in listener.wait_for_message(kind="status")["streams"]
    }
    assert samples == {
        "a/b": 520,
        "GSR-serial7": 67500,
        "broken": 2025,
        "raw": 0,
        "irregular": 1950,
    }


def test_stream_recovers_after_silence_and_reconnection(daemon):
    listener = daemon.listener
    stream = create_eda_outlet("ann", 4)
    send_signal(stream, make_eda(4, 125), 50)
    listener.wait_for_message(status="ok", elapsed_s=125)
    silent = listener.wait_for_message(2.5, status="stale")
    assert (silent["probabilities"], silent["reason"]) == (None, "the stream has gone silent")
    del stream
    listener.wait_for_message(3, reason="the stream has closed")

    with Subscriber(daemon.address, kinds=["state"], wearer="ann") as late:
        assert late.receive(1).reason == "the stream has closed"
        with Subscriber(daemon.address, wearer="an") as later, Subscriber(daemon.address) as latest:
            assert "ann" in {latest.receive(1).wearer for _ in range(2)}
            assert {later.receive(2).kind for _ in range(2)} == {"status"}
        assert late.receive(0.2) is None

    stream = create_eda_outlet("ann", 15)
    send_signal(stream, make_eda(15, 61), 50, start_s=1200.0)
    assert listener.wait_for_message(kind="state", elapsed_s=260)["status"] == "ok"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_busy_daemon_exits_cleanly_on_signal(daemon, start, tmp_path, number):
    start("replay", write_csv(tmp_path / "long.csv", make_eda(4, 30_000, [])), "--speed", 3000)
    daemon.listener.wait_for_message(kind="phi")
    daemon.send_signal(number)
    assert daemon.wait(5) == 0
    assert "Traceback" not in daemon.stderr.read()
    assert daemon.listener.wait_for_message(1, reason="the daemon has stopped")["status"] == "stale"


def test_watch_and_plain_subscriber_print_states(daemon, start):
    stream = create_eda_outlet("bob\x1b[2J", 4)
    example = [
        sys.executable,
        Path(__file__).parents[2] / "examples/subscribe.py",
        daemon.address,
    ]
    text, as_json = (start("watch", "--connect", daemon.address, *x) for x in ([], ["--json"]))
    assert parse_strict_json(as_json.stdout.readline())["kind"] == "status"
    with subprocess.Popen(example, stdout=subprocess.PIPE, text=True) as plain:
        send_signal(stream, make_eda(4, 5), 1)
        assert plain.stdout.readline().startswith("bob")
        plain.kill()
    assert "bob\\x1b[2J  stress: " in text.stdout.readline()
    text.send_signal(signal.SIGINT)
    assert text.wait(2) == 0


def test_port_in_use_is_a_usage_error(cli):
    with closing(Publisher("tcp://127.0.0.1:*")) as publisher:
        status, _, errors = cli("run", "--bind", publisher.endpoint)
    assert status == 2 and "already in use); choose another --bind" in errors


def test_real_ecg_and_eeg_match_analyze_without_torch(run, start, data, tmp_path):
    models = [load_model("stress"), load_model("workload")]
    daemon = run("--model", "stress", "--model", "workload", setup=WITHOUT_TRAINING)
    listener = daemon.listener
    paths = [data / f"eegmat/Subject{name}.edf" for name in ("00_1", "02_1")]
    for path in paths:
        start("replay", path, "--speed", 40)
    drive = read_recording(data / "drivedb/drive05.hea", unit="eda=uS", channel="hand GSR")
    drive = Recording.from_signals(*(truncate_signal(x, 130) for x in drive.signals.values()))
    replay_recording(drive, "driver", speed=100)
    listener.assert_equal_to_analyze("driver", drive, *models)
    for path in paths:
        listener.assert_equal_to_analyze(path.stem, read_recording(path), *models)

    def collect_field(wearer, kind, field, **fields):
        expected = {"wearer": wearer, "kind": kind, **fields}.items()
        return [m[field] for m in listener.received_messages if expected <= m.items()]

    assert collect_field("Subject00_1", "state", "status", model="workload").count("ok") > 100
    assert len(collect_field("Subject00_1", "latent", "z")) > 100
    assert "needs EDA" in collect_field("Subject00_1", "state", "reason", model="stress")[0]
    assert set(collect_field("Subject02_1", "heart", "bpm")) == {None}
    signals = collect_field("Subject02_1", "state", "signals", model="workload", status="ok")
    assert len(signals) > 100 and all(kinds == ["eeg"] for kinds in signals)
    assert (
        len(collect_field("driver", "eda", "tonic")) > 60
        and 50 < collect_field("driver", "heart", "bpm")[-1] < 100
    )


def test_streams_with_identical_metadata_get_distinct_names(daemon):
    listener, low, high = daemon.listener, make_eda(4, 70, []), make_eda(15, 70, [])
    ann = create_eda_outlet("band", 4, "same")
    send_signal(ann, low, 40)
    listener.wait_for_message(wearer="band-same", kind="eda")
    bob = create_eda_outlet("band", 15, "same")
    send_signal(bob, high, 40, convert=lambda values: values + 5)
    listener.wait_for_message(wearer="band-same-2", kind="eda")
    assert all(
        "ambiguous" in x["remarks"][-1] for x in listener.wait_for_next(kind="status")["streams"]
    )
    del ann
    listener.wait_for_message(5, wearer="band-same", status="stale")
    ann = create_eda_outlet("band", 15, "same")
    send_signal(ann, high, 40, convert=lambda values: values + 10)
    for name in ("band-same-2", "band-same-3"):
        listener.wait_for_message(wearer=name, kind="eda", elapsed_s=70)
    levels = {
        (m["wearer"], round(m["tonic"])) for m in listener.received_messages if m["kind"] == "eda"
    }
    assert levels == {("band-same", 2), ("band-same-2", 7), ("band-same-3", 12)}


def test_demo_probabilities_follow_simulated_stages(start):
    text, errors = start("demo", "--speed", 50).communicate(timeout=120)
    assert "SIMULATED" in text and "Traceback" not in errors
    rows = [line.split() for line in text.splitlines() if "φ" in line and line[5] == "s"]

    def average_column(column, start_s, end_s):
        return np.mean([float(row[column]) for row in rows if start_s <= int(row[0]) <= end_s])

    for column in (3, 4):
        assert (
            max(average_column(column, 120, 200), average_column(column, 450, 600))
            < 0.5
            < average_column(column, 240, 310)
        )
