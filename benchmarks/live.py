"""The daemon over real sockets, with its sources and a subscriber on the same cores. Linux only.

Usage: python -m benchmarks.live [PART ...] [--duration S] [--wearers N] [--workers N]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import pylsl
import zmq

from benchmarks import DATA, read_memory_mb, run_parts, sources, time_call
from eccrine.core.signals import Recording
from eccrine.devices.formats.loader import read_eda, read_recording
from eccrine.devices.lsl.descriptor_limit import raise_descriptor_limit
from eccrine.devices.lsl.discovery import MAX_STREAMS
from eccrine.models.artifact import load_model, save_model
from eccrine.stream import State, Status, Subscriber
from eccrine.stream.offline import analyze_signals
from tests.helpers.lsl import create_eda_outlet
from tests.helpers.support import FREE_PORT, CommandProcess, MessageListener, truncate_signal

PATH = DATA / "stress-predict/Raw_data/S02/EDA.csv"
RELAY = """
import pylsl, zmq
socket = zmq.Context().socket(zmq.PUB)
socket.bind("tcp://127.0.0.1:*")
print(socket.last_endpoint.decode(), flush=True)
inlet = pylsl.StreamInlet(pylsl.resolve_byprop("name", "floor")[0])
while True:
    if inlet.pull_sample()[1] % 1 == 0.75:
        socket.send_multipart([b"state/", b'"ok"'])
"""
# Exits the daemon if a kernel compiles after the warm-up.
NEVER_COMPILE = """
import os
from numba.core import event
from eccrine.stream.daemon.main import Daemon
class ExitListener(event.Listener):
    on_start = on_end = lambda *_: os._exit(9)
run = Daemon.run
Daemon.run = lambda *args: event.register("numba:compile", ExitListener()) or run(*args)
"""
# Each replaces the default of every part that is run.
OVERRIDES = argparse.Namespace(duration=None, wearers=None, workers=None)


def parse_overrides():
    """Move the options from the command line to OVERRIDES, which leaves the parts' names."""
    parser = argparse.ArgumentParser()
    for name in vars(OVERRIDES):
        parser.add_argument(f"--{name}", type=int)
    sys.argv[1:] = parser.parse_known_args(namespace=OVERRIDES)[1]


@contextmanager
def run_daemon(*args, setup=""):
    args += () if OVERRIDES.workers is None else ("--workers", OVERRIDES.workers)
    with CommandProcess("run", *FREE_PORT, *args, setup=setup + NEVER_COMPILE) as daemon:
        try:
            daemon.address = daemon.wait_for_endpoint()
            threading.Thread(target=daemon.stderr.read, daemon=True).start()
            yield daemon
            assert daemon.poll() is None, "the daemon has ended"
        finally:
            daemon.kill()


def read_cpu_s(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def list_pids(daemon, status):
    """The daemon's process, and its workers' that are ready."""
    return [daemon.pid, *(worker.pid for worker in status.workers if worker.pid)]


def measure_equality():
    """An hour's recording replayed at 30x, against analyze"""
    with run_daemon() as daemon, CommandProcess("replay", PATH, "--speed", 30):
        listener = MessageListener(daemon.address)
        listener.wait_for_message(200, wearer="S02", status="stale")
        listener.assert_equal_to_analyze("S02", read_recording(PATH), load_model("stress"))
    print(
        f"  all {sum(m['wearer'] == 'S02' for m in listener.received_messages)} messages agree "
        "within 1e-4"
    )


def measure_latency():
    """From a hop's last sample pushed to its state received, with φ on"""

    def measure_endpoint(title, outlet, address):
        with zmq.Context.instance().socket(zmq.SUB) as socket:
            socket.connect(address)
            socket.subscribe(b"state/")
            assert outlet.wait_for_consumers(30)
            time.sleep(0.5)
            latencies_ms, origin_s = [], round(pylsl.local_clock())
            for k, value in enumerate(read_eda(PATH).values[: 4 * 720]):
                while socket.poll(25 * (k % 4 == 3)):
                    socket.recv_multipart()
                started = time.perf_counter()
                outlet.push_sample([value], origin_s + k / 4)
                if k % 4 == 3 and socket.poll(1000) and b'"ok"' in socket.recv_multipart()[1]:
                    latencies_ms.append(1000 * (time.perf_counter() - started))
        p50, p99 = np.percentile(latencies_ms, [50, 99])
        print(f"  {title}: p50 {p50:.2f} ms, p99 {p99:.2f} ms, of {len(latencies_ms)}")

    with run_daemon() as daemon:
        measure_endpoint("eccrine", create_eda_outlet("timed"), daemon.address)
    with subprocess.Popen(
        [sys.executable, "-c", RELAY], stdout=subprocess.PIPE, text=True
    ) as relay:
        measure_endpoint(
            "a bare relay", outlet := create_eda_outlet("floor"), relay.stdout.readline().strip()
        )
        relay.kill()
    del outlet


def measure_swap():
    """With an empty cache, a swap to another type of model, which compiles in a subprocess"""
    with (
        tempfile.TemporaryDirectory() as directory,
        run_daemon(setup=f"os.environ['NUMBA_CACHE_DIR'] = {directory!r}") as daemon,
    ):
        control = CommandProcess("control", "swap", "workload", "--connect", daemon.address)
        ms, (_, errors) = time_call(control.communicate)
        assert control.returncode == 0, errors
    print(f"  {ms / 1000:.0f} s, with no compilation in the daemon")


def run_load_test(
    count,
    duration_s,
    *args,
    create_senders=sources.create_senders,
    backlog_s=sources.BACKLOG_S,
    extra_kinds=(),
):
    count, duration_s = OVERRIDES.wearers or count, OVERRIDES.duration or duration_s
    raise_descriptor_limit(MAX_STREAMS)
    wearers, stop = [create_senders(k) for k in range(count)], threading.Event()
    with (
        run_daemon(*args) as daemon,
        Subscriber(daemon.address, kinds=["state", "phi", "status", *extra_kinds]) as subscriber,
    ):
        threading.Thread(
            target=sources.run_senders,
            args=(wearers, stop, backlog_s, 0.8 if len(wearers[0]) > 1 else 0.2),
            daemon=True,
        ).start()
        pending_wearers, states, statuses, counts = (
            {f"p{k}" for k in range(count)},
            [],
            [],
            Counter(),
        )
        while pending_wearers:
            if (message := subscriber.receive(60)).elapsed_s > backlog_s + 8:
                pending_wearers.discard(message.wearer)
        while not isinstance(message, Status):
            message = subscriber.receive(60)
        pids = list_pids(daemon, message)
        started, cpu_before_s = time.monotonic(), np.array([*map(read_cpu_s, pids)])
        while time.monotonic() < started + duration_s:
            message = subscriber.receive(60)
            counts[getattr(message, "status", message.kind)] += 1
            if isinstance(message, Status):
                statuses.append((message.phi_dropped, message.hops_shed))
            elif isinstance(message, State):
                age_ms = 1000 * (pylsl.local_clock() - message.t)
                states.append(((message.wearer, message.model), message.elapsed_s, age_ms))
        cpu_percents = 100 * ([*map(read_cpu_s, pids)] - cpu_before_s) / duration_s
        peak_mb = sum(read_memory_mb(pid, "VmHWM") for pid in pids)
        stop.set()
    last, missed = {}, 0
    for key, end_s, _ in states:
        missed += max(round(end_s - last.get(key, end_s)) - 1, 0)
        last[key] = end_s
    ages_ms, (dropped, shed) = [x[2] for x in states], np.subtract(statuses[-1], statuses[0])
    thirds = ", ".join(f"{np.median(x):.1f}" for x in np.array_split(ages_ms, 3))
    print(
        f"  {count} wearers for {duration_s} s: {dict(counts)}\n"
        f"  {missed} hops missed, {shed} shed, {dropped} φ dropped "
        f"({100 * counts['phi'] / max(counts['phi'] + dropped, 1):.1f}% arrived)\n"
        f"  a state's age: median by thirds {thirds} ms, p99 {np.percentile(ages_ms, 99):.1f} ms\n"
        f"  {cpu_percents.sum():.1f}% of a core (by process: {cpu_percents.round().tolist()}), "
        f"{peak_mb:.0f} MB at most in all"
    )


def measure_one():
    """One wearer"""
    run_load_test(1, 30)


def measure_hundred():
    """100 wearers with EDA"""
    run_load_test(100, 600)


def measure_forty():
    """40 wearers with EDA, ECG and 14 EEG channels at 256 Hz, and both models"""
    create_senders = partial(sources.create_senders, all_signals=True)
    run_load_test(40, 90, "--model", "stress", "--model", "workload", create_senders=create_senders)


def measure_three_hundred():
    """300 wearers with EDA"""
    run_load_test(300, 600)


def measure_wristbands():
    """100 wearers with EDA, PPG at 64 Hz, acceleration at 32 Hz and temperature, and arousal"""
    run_load_test(100, 90, create_senders=sources.create_wristband_senders, extra_kinds=["arousal"])


def measure_overload():
    """100 wearers, and enough expensive models to need three times the available CPU time"""
    stress, eda = load_model("stress"), Recording.from_signals(truncate_signal(read_eda(PATH), 200))

    def create_expensive_model(k):
        changes = {"draws": 64, "scr_threshold": 0.02 + k / 1e4}
        feature_config = msgspec.structs.replace(stress.header.feature_config, **changes)
        return replace(
            stress,
            header=msgspec.structs.replace(
                stress.header, name=f"m{k}", feature_config=feature_config
            ),
        )

    hop_ms = (
        min(
            time_call(list, analyze_signals(eda, [create_expensive_model(0)], "w", phi=False))[0]
            for _ in range(2)
        )
        / 140
    )
    count = int(np.ceil(3 * 1000 / hop_ms / 100))
    print(f"  {count} models at {hop_ms:.1f} ms a hop: {count * hop_ms / 10:.1f}x capacity")
    with tempfile.TemporaryDirectory() as directory:
        for k in range(count):
            save_model(create_expensive_model(k), Path(directory, f"{k}.npz"))
        run_load_test(100, 90, *(f"--model={x}" for x in Path(directory).iterdir()), backlog_s=55)


if __name__ == "__main__":
    parse_overrides()
    run_parts(
        measure_equality,
        measure_latency,
        measure_swap,
        measure_one,
        measure_hundred,
        measure_forty,
        measure_three_hundred,
        measure_wristbands,
        measure_overload,
    )
