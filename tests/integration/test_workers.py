"""Worker processes behind one daemon, over real sockets."""

import os
import signal
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import msgspec
import pytest

from eccrine.models.artifact import save_model
from eccrine.stream.offline import reproduce_session
from tests.helpers.lsl import create_eda_outlet, send_signal
from tests.helpers.support import collect_messages, make_eda

EDA = make_eda(4, 200)
# Timestamps are far from the wall clock, and a busy machine must not make the daemon shed hops.
NO_SHEDDING = """
from eccrine.stream.daemon.connections import ConnectionManager as manager
check_timeouts = manager.check_timeouts
def check_without_backlog(self, pipelines):
    yield from check_timeouts(self, pipelines)
    self.mark_caught_up()
manager.check_timeouts = check_without_backlog
"""


def send_eda(outlet, start_s, end_s):
    span = slice(4 * start_s, 4 * end_s)
    send_signal(outlet, replace(EDA, times_s=EDA.times_s[span], values=EDA.values[span]), 4)


def wait_for_workers(listener, wearer_count):
    """Return the process ID of each wearer who is in a worker, once every worker is ready."""
    deadline_s = time.monotonic() + 120
    while time.monotonic() < deadline_s:
        status = listener.wait_for_next(kind="status")
        if len(status["wearers"]) == wearer_count and all(x["pid"] for x in status["workers"]):
            return {name: x["pid"] for x in status["workers"] for name in x["wearers"]}
    raise AssertionError(f"the workers are not ready: {status}")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def select_states(listener, wearer):
    return [x for x in listener.received_messages if (x["wearer"], x["kind"]) == (wearer, "state")]


def test_killed_worker_resumes_its_wearer_and_affects_no_other(run, cli, stress, tmp_path):
    daemon = run("--workers", 2, "--record-dir", tmp_path, setup=NO_SHEDDING)
    listener, outlets = daemon.listener, {x: create_eda_outlet(x) for x in ("ann", "bob")}
    pids = wait_for_workers(listener, 2)
    assert pids["ann"] != pids["bob"]
    for name, outlet in outlets.items():
        send_eda(outlet, 0, 130)
        listener.wait_for_message(wearer=name, kind="state", elapsed_s=130, status="ok")
    assert "Recording to" in cli("control", "start-recording", "--connect", daemon.address)[1]

    os.kill(pids["bob"], signal.SIGKILL)
    cli("control", "marker", "task", "--connect", daemon.address)
    loss = listener.wait_for_message(wearer="bob", reason_code="internal_error")
    assert (loss["status"], loss["elapsed_s"]) == ("stale", 130)
    for name, outlet in outlets.items():
        send_eda(outlet, 130, 195)
        listener.wait_for_message(120, wearer=name, kind="state", elapsed_s=195)
        send_eda(outlet, 195, 200)  # the recording has the baseline from here
        listener.wait_for_message(wearer=name, kind="phi", elapsed_s=200)
        listener.wait_for_message(wearer=name, label="task")
    new_pids, status = wait_for_workers(listener, 2), listener.wait_for_next(kind="status")
    assert new_pids["ann"] == pids["ann"] and new_pids["bob"] != pids["bob"]
    assert status["errors"] == 1 and "worker process with 1 wearer" in status["last_error"]

    states = {name: select_states(listener, name) for name in outlets}
    estimates = {
        name: {x["elapsed_s"]: x["probabilities"]["stress"] for x in messages if x["probabilities"]}
        for name, messages in states.items()
    }
    expected = {
        x.elapsed_s: x.probabilities["stress"]
        for x in collect_messages(EDA, stress, "state")
        if x.probabilities
    }
    assert estimates["ann"] == pytest.approx(expected, abs=1e-4)
    # The window refills, and the baseline is not learnt again.
    assert [s for s in estimates["bob"] if s > 130] == list(range(190, 201))
    steps = {name: [b["seq"] - a["seq"] for a, b in pairwise(x)] for name, x in states.items()}
    assert set(steps["ann"]) == {1}
    assert min(steps["bob"]) == 1 and sum(step > 1 for step in steps["bob"]) == 1

    cli("control", "stop-recording", "--connect", daemon.address)
    (path,) = tmp_path.iterdir()
    reproduced = [x for x in reproduce_session(path, phi=False) if x.kind == "state"]
    last_states = {x.wearer: x for x in reproduced if x.probabilities}
    for name in outlets:
        assert last_states[name].elapsed_s == 200
        assert last_states[name].probabilities["stress"] == pytest.approx(
            estimates[name][200], abs=1e-4
        )
    daemon.terminate()
    assert daemon.wait(10) == 0 and not any(map(is_running, new_pids.values()))


@pytest.mark.skipif(os.cpu_count() < 2, reason="one core gets no worker")
def test_worker_starts_on_demand_follows_controls_and_ends_with_daemon(run, cli, stress, tmp_path):
    setup = "from eccrine.stream.daemon import session_pool\nsession_pool.SIGNALS_PER_PROCESS = 1"
    daemon = run("--no-phi", setup=NO_SHEDDING + setup)
    listener, outlets = daemon.listener, [create_eda_outlet("ann")]
    assert listener.wait_for_message(kind="status", wearers=["ann"])["workers"] == []

    outlets.append(create_eda_outlet("bob"))
    send_eda(outlets[1], 0, 130)
    ((name, pid),) = wait_for_workers(listener, 2).items()
    assert name == "bob"
    listener.wait_for_message(wearer="bob", kind="state", elapsed_s=130, status="ok")

    path = tmp_path / "other.npz"
    save_model(replace(stress, header=msgspec.structs.replace(stress.header, name="other")), path)
    cli("control", "swap", path, "--connect", daemon.address)
    cli("control", "baseline", "bob", "--connect", daemon.address)
    send_eda(outlets[1], 130, 135)
    state = listener.wait_for_message(wearer="bob", kind="state", elapsed_s=135)
    assert (state["model"], state["person"], state["status"]) == ("other", 1, "warming_up")
    outlets.pop()
    listener.wait_for_message(wearer="bob", reason="the stream has closed")
    cli("control", "dismiss", "bob", "--connect", daemon.address)
    assert wait_for_workers(listener, 1) == {} and is_running(pid)

    daemon.kill()
    deadline_s = time.monotonic() + 10
    while is_running(pid):
        assert time.monotonic() < deadline_s, "the worker has outlived the daemon"
        time.sleep(0.05)
