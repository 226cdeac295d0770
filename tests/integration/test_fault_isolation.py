"""One wearer's faults must not affect another, over real sockets."""

import json
import signal
import time
from dataclasses import replace

import numpy as np
import pylsl
import zmq

from tests.helpers.lsl import create_eda_outlet, create_outlet, send_signal
from tests.helpers.support import make_eda, truncate_signal

# Runs in the daemon: EDA at 7 µS raises SolveError, and at 12 µS ZeroDivisionError.
FAULT_INJECTION_SCRIPT = """
from eccrine.models import SolveError
from eccrine.models.eda import analyzer
analyze = analyzer.EdaAnalyzer.analyze
def analyze_or_fail(self, eda, *args, **options):
    if eda[-1] > 6:
        raise ZeroDivisionError(eda[-1]) if eda[-1] > 11 else SolveError("not solved")
    return analyze(self, eda, *args, **options)
analyzer.EdaAnalyzer.analyze = analyze_or_fail
"""


def slice_signal(eda, start_s, end_s):
    mask = (eda.times_s >= start_s) & (eda.times_s < end_s)
    return replace(eda, times_s=eda.times_s[mask], values=eda.values[mask])


def test_faults_of_other_wearers_do_not_change_messages(run, stress):
    daemon = run("--log-json", setup=FAULT_INJECTION_SCRIPT)
    listener, eda = daemon.listener, make_eda(4, 150)
    stalled = zmq.Context.instance().socket(zmq.SUB)
    stalled.rcvhwm, stalled.rcvbuf, stalled.linger = 1, 1024, 0
    stalled.connect(daemon.address)
    stalled.subscribe(b"")
    streams = {x: create_eda_outlet(x) for x in ("good", "solver", "raises", "returns", "nan")}
    # The backlog must outlast the others: LSL may drop none of it, and all must be connected first.
    streams["floods"] = create_outlet("floods", "EDA", 4, labels=["EDA"], buffered_s=5000)
    assert all(x.wait_for_consumers(30) for x in streams.values())
    send_signal(streams["good"], slice_signal(eda, 0, 100), 4)
    send_signal(streams["floods"], make_eda(4, 5000, []), 1000)
    send_signal(streams["solver"], eda, 40, convert=lambda values: values + 5)
    send_signal(streams["raises"], truncate_signal(eda, 70), 40, convert=lambda values: values + 10)
    send_signal(streams["nan"], eda, 40, convert=lambda values: values * np.inf)
    send_signal(streams.pop("returns"), truncate_signal(eda, 30), 40)
    send_signal(streams["good"], slice_signal(eda, 100, 130), 4)
    listener.wait_for_message(wearer="good", kind="state", elapsed_s=130)
    assert not any(
        m["wearer"] == "floods" and m["elapsed_s"] > 4900 for m in listener.received_messages
    )
    del streams["floods"]

    listener.wait_for_message(wearer="returns", reason="the stream has closed")
    streams["returns"] = create_eda_outlet("returns", 32)
    send_signal(streams["returns"], make_eda(32, 70), 400, start_s=1100)
    listener.wait_for_message(wearer="good", kind="phi", elapsed_s=130)
    daemon.send_signal(signal.SIGSTOP)
    send_signal(streams["good"], slice_signal(eda, 130, 150), 4)
    time.sleep(2.5)
    daemon.send_signal(signal.SIGCONT)

    listener.wait_for_message(wearer="good", kind="phi", elapsed_s=150)
    listener.received_messages = [m for m in listener.received_messages if m["wearer"] != "floods"]
    stale = [
        m
        for m in listener.received_messages
        if m["wearer"] == "good" and m.get("status") == "stale"
    ]
    for m in listener.received_messages:  # stale states also consume `seq` numbers
        if (m["wearer"], m["kind"]) == ("good", "state") and m["status"] != "stale":
            m["seq"] -= sum(x["seq"] < m["seq"] for x in stale)
    listener.assert_equal_to_analyze("good", eda, stress)
    listener.wait_for_message(wearer="solver", reason="not solved")
    listener.wait_for_message(wearer="raises", reason="internal error: ZeroDivisionError")
    listener.wait_for_message(wearer="returns", kind="eda")
    status = listener.wait_for_next(kind="status")
    assert (status["errors"], status["last_error"]) == (1, "the pipeline failed for 'raises'")
    stalled.close()

    daemon.terminate()
    lines = [json.loads(line) for line in daemon.stderr]
    assert [x["wearer"] for x in lines if x["level"] == "error"] == ["raises"]
    assert "12.0" not in str([x.get("traceback") for x in lines])


def test_streams_past_limits_are_rejected_without_affecting_others(run):
    listener, good = run().listener, create_eda_outlet("good")
    send_signal(good, make_eda(4, 3), 12)
    streams = {
        "channels": create_outlet("wide", "EEG", 256, labels=100_000),
        "characters": create_eda_outlet("n" * 5000),
        "rate of 1e+06": create_outlet("fast", "EDA", 1e6, form=pylsl.cf_int8),
    }
    while len(refused := listener.wait_for_next(kind="status")["refused"]) < len(streams):
        assert len(listener.received_messages) < 40
    assert all(any(cause in reason for reason in refused.values()) for cause in streams)
    listener.wait_for_message(wearer="good", elapsed_s=3)
