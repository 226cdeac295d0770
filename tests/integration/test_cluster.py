"""A real Dask scheduler with two workers, on loopback."""

import json
import os
import signal
import threading
import time

from distributed import LocalCluster

from eccrine.core import parallel
from tests.helpers.support import make_eda, write_csv


def test_cluster_matches_local_result_after_worker_kill(cli, study, tmp_path):
    files = [write_csv(tmp_path / f"{k}.csv", make_eda(4, 125 + k)) for k in range(3)]
    commands = [("evaluate", "phgp", study, "--json"), ("analyze", *files, "--json")]
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    options |= {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        killed = []

        def kill_busy_worker():
            while not (busy := [x for x in cluster.scheduler.workers.values() if x.processing]):
                time.sleep(0.005)
            nanny = next(x for x in cluster.workers.values() if x.worker_address == busy[0].address)
            os.kill(nanny.pid, signal.SIGKILL)
            killed.append(nanny.pid)

        threading.Thread(target=kill_busy_worker, daemon=True).start()
        actual = [cli(*x, "--scheduler", cluster.scheduler_address)[:2] for x in commands]
    assert killed and actual == [(0, cli(*x)[1]) for x in commands]
    assert json.loads(actual[0][1])["balanced_accuracy"] > 0.8


def test_local_workers_match_serial_result(cli, study, monkeypatch):
    serial_result = cli("evaluate", "phgp", study, "--json")[:2]
    monkeypatch.setattr(parallel, "_MIN_PARALLEL_S", 0)
    assert cli("evaluate", "phgp", study, "--json")[:2] == serial_result
