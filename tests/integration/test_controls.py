"""Control requests to a running daemon."""

import json
import signal
import socket
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zmq

from eccrine.devices.formats.loader import read_recording
from eccrine.devices.formats.session_records import read_records
from eccrine.devices.lsl.outlets import OutletGroup
from eccrine.stream import Subscriber
from tests.helpers.lsl import create_eda_outlet, create_outlet, send_signal
from tests.helpers.support import FREE_PORT, make_eda


def find_free_endpoint():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"tcp://127.0.0.1:{listener.getsockname()[1]}"


def test_study_run_by_control_requests_gives_manifest(run, cli, tmp_path):
    directory, control_endpoint = tmp_path / "sessions", find_free_endpoint()
    daemon = run("--record-dir", directory, "--control", control_endpoint, "--no-phi")
    listener, eda = daemon.listener, make_eda(4, 100)
    status = listener.wait_for_message(kind="status")
    assert (status["control"], status["is_recording"]) == (control_endpoint, False)
    outlet = OutletGroup("ann", "band", ["eda"], replay_s=100).create_signal_outlet("eda", 4, ())
    assert outlet.wait_for_consumers(30) and not directory.exists()

    def send_eda(start_s, end_s):
        span = slice(4 * start_s, 4 * end_s)
        outlet.push_chunk(eda.values[span], list(1000 + eda.times_s[span]))
        listener.wait_for_message(kind="state", elapsed_s=end_s)

    def send_request(*args):
        _, output, errors = cli("control", *args, "--connect", daemon.address)
        return output or errors

    send_eda(0, 10)
    assert "not recording" in send_request("marker", "rest")
    send_eda(10, 20)
    assert "Recording to" in send_request("start-recording")
    assert "already recording" in send_request("start-recording")
    status = listener.wait_for_next(kind="status", is_recording=True)
    path = Path(status["recording_directory"], status["recording"])
    send_eda(20, 50)
    assert send_request("marker", "--wearer", "ann", "task") == "Added the marker task for ann.\n"
    send_eda(50, 70)
    assert send_request("note", "rest") == "Added the note for 1 wearer.\n"
    assert "no wearer 'bob'" in send_request("note", "late", "--wearer", "bob")
    assert "is empty" in send_request("marker", " ")
    send_eda(70, 100)
    outlet = None  # closes the stream
    listener.wait_for_message(reason="the stream has closed")
    assert "dismissed" in send_request("dismiss", "ann")
    assert send_request("stop-recording") == f"Saved {path}.\n"
    assert "not recording" in send_request("stop-recording")
    listener.wait_for_next(kind="status", is_recording=False, recording=None, wearers=[], errors=0)
    with Subscriber(daemon.address) as subscriber:  # no cached state of the dismissed wearer
        assert {subscriber.receive(10).kind for _ in range(2)} == {"status"}

    assert [m["label"] for m in listener.received_messages if m["kind"] == "evoked"] == [
        "rest",
        "task",
    ]
    assert {"Marked", "Noted", "Removed", "Ended"} <= {name for name, _ in read_records(path)}
    assert cli("dataset", "recording", directory)[0] == 0
    rows = pd.read_csv(directory / "manifest.csv")
    assert rows.label.tolist() == ["rest", "task"]
    np.testing.assert_allclose(rows[["start_s", "end_s"]], [[0, 30], [30, 80]], atol=0.3)

    with zmq.Context.instance().socket(zmq.REQ) as client:
        client.connect(control_endpoint)
        for body in (b"\xff", json.dumps({"command": "start-recording", "path": "x"}).encode()):
            client.send(body)
            assert client.poll(10_000) and json.loads(client.recv())["error"]
    assert len(list(directory.glob("*.avro"))) == 1


@pytest.mark.parametrize("endpoint", ["tcp://0.0.0.0:5566", "5566"])
def test_control_address_must_be_on_loopback(cli, endpoint):
    status, _, errors = cli("run", *FREE_PORT, "--control", endpoint)
    assert status == 2 and "tcp://127.0.0.1:" in errors


def test_backlog_is_recorded_at_shutdown(run, tmp_path):
    daemon, eda = run("--record", tmp_path, "--no-phi"), make_eda(4, 4500, [])
    outlet = create_outlet("ann", "EDA", 4, labels=["EDA"], buffered_s=5000)
    send_signal(outlet, eda, 1000)
    daemon.listener.wait_for_message(kind="state", elapsed_s=200)
    daemon.send_signal(signal.SIGTERM)
    assert daemon.wait(20) == 0
    last_state = daemon.listener.wait_for_message(reason="the daemon has stopped")
    assert last_state["elapsed_s"] < 4400, "the daemon had no backlog"
    recorded = read_recording(*tmp_path.iterdir()).signals["eda"]
    np.testing.assert_array_equal(recorded.values, eda.values)


def test_phi_is_computed_only_while_subscribed(start):
    daemon, eda = start("run", *FREE_PORT), make_eda(4, 135)
    endpoint, outlet = daemon.wait_for_endpoint(), create_eda_outlet("ann")
    assert outlet.wait_for_consumers(30)
    with (
        Subscriber(endpoint, kinds=["state", "status"]) as states,
        Subscriber(endpoint, kinds=["phi"], wearer="bob"),
    ):
        outlet.push_chunk(eda.values[:520], list(1000 + eda.times_s[:520]))
        next(x for x in states if x.kind == "state" and x.elapsed_s >= 130)
        status = next(x for x in states if x.kind == "status")
        assert (status.phi_ms, status.phi_dropped) == (None, 0)
        with Subscriber(endpoint, kinds=["phi", "status"], wearer="ann") as subscriber:
            subscriber.receive(10)
            outlet.push_chunk(eda.values[520:], list(1000 + eda.times_s[520:]))
            deadline_s, times_s = time.monotonic() + 30, []
            while len(times_s) < 5 and time.monotonic() < deadline_s:
                times_s += [x.elapsed_s for x in [subscriber.receive(10)] if x.kind == "phi"]
    assert times_s == [131, 132, 133, 134, 135]
