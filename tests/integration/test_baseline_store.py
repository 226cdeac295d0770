"""Baselines across a restart of the daemon."""

import json
import stat
import time

from eccrine.stream.daemon import baseline_store
from eccrine.stream.daemon.baseline_store import BaselineFile, StoredBaseline
from tests.helpers.lsl import create_eda_outlet, send_signal
from tests.helpers.support import make_eda, truncate_signal


def test_restarted_daemon_restores_baseline(run, stress, cli, tmp_path):
    state, eda = ("--state", tmp_path / "state"), make_eda(4, 200)
    daemon, stream = run(*state, "--no-phi"), create_eda_outlet("ann")
    send_signal(stream, truncate_signal(eda, 130), 40)
    daemon.listener.wait_for_message(status="ok", elapsed_s=130)
    daemon.terminate()
    assert daemon.wait(5) == 0
    assert [stat.S_IMODE(x.stat().st_mode) for x in state[1].iterdir()] == [0o600]
    del stream
    daemon = run(*state, "--record", tmp_path / "session")
    streams = [create_eda_outlet("ann"), create_eda_outlet("bob")]
    for stream in streams:
        send_signal(stream, truncate_signal(eda, 60), 40)
    ann, bob = (
        daemon.listener.wait_for_message(wearer=x, kind="state", elapsed_s=60)
        for x in ("ann", "bob")
    )
    assert (ann["status"], bob["status"]) == ("ok", "calibrating")
    daemon.terminate()
    daemon.wait(5)
    reproduced = map(json.loads, cli("analyze", tmp_path / "session", "--json")[1].splitlines())
    assert ann["probabilities"] in [m.get("probabilities") for m in reproduced]


def test_stored_baseline_requires_same_host_and_recent_time(tmp_path):
    baselines, now_s = {"a": (60.0, [1.0], [2.0], [3.0])}, time.time()
    baseline_file = BaselineFile(tmp_path, 0)
    baseline_file.save(
        {
            "ann": StoredBaseline("pc", now_s, baselines),
            "old": StoredBaseline("pc", now_s - baseline_store.BASELINE_TIMEOUT_S, {}),
        }
    )
    baseline_file.close()
    baseline_file = BaselineFile(tmp_path, 0)
    assert [
        baseline_file.load_baseline(*x) for x in (("ann", "pc"), ("ann", "other"), ("old", "pc"))
    ] == [
        baselines,
        {},
        {},
    ]
