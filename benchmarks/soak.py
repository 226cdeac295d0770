"""Days of faults, sources that die, and a recorder that is killed. Linux only.

Usage: python -m benchmarks.soak [PART ...] [--duration S] [--wearers N], for days and workers
"""

import logging
import math
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pylsl

from benchmarks import DATA, read_memory_mb, run_parts, sources
from benchmarks.live import OVERRIDES, list_pids, parse_overrides, run_daemon
from eccrine.devices.formats.session_parts import read_parts
from eccrine.models.artifact import load_model
from eccrine.stream import Subscriber
from eccrine.stream.events import BaselineReset, Chunk, Connected, MarkerReceived, Stopped
from eccrine.stream.messages import get_topic
from eccrine.stream.session import PhiJob, Session
from tests.helpers.lsl import create_eda_outlet
from tests.helpers.support import load_real_recordings
from tests.stream.test_connections import Harness

STEP_S = 30
FAULTS = ("nan", "inf", "zero", "rail", "flat", "spike", "gap", "backward", "timestamps", "rate")
FAULTS += ("reconnect", "marker", "shed", "person")
SOURCE = """
import sys, time, numpy, pylsl
outlet = pylsl.StreamOutlet(pylsl.StreamInfo(sys.argv[1], "EDA", 1, 4, "double64", sys.argv[1]))
rng, start_s = numpy.random.default_rng(), pylsl.local_clock()
for k in range(10**6):
    time.sleep(max(start_s + k / 4 - pylsl.local_clock(), 0))
    outlet.push_sample([float(sys.argv[2]) + rng.normal(0, 0.003)], start_s + k / 4)
"""


class MessageValidator:
    """Every number is finite, and every topic's `seq` goes up by one."""

    def __init__(self):
        self.counts, self._next = Counter(), Counter()

    def count(self, key, seq):
        assert seq == self._next[key], f"{key} skips from {self._next[key]} to {seq}"
        self._next[key] += 1

    def check(self, message):
        self.counts[getattr(message, "status", message.kind)] += 1
        for name in message.__struct_fields__:
            value = getattr(message, name)
            values = (
                value.values() if type(value) is dict else value if type(value) is list else [value]
            )
            assert all(math.isfinite(x) for x in values if type(x) is float), message


def create_wristband_chunks(name, signals, clock_s, fault, rng):
    """Yield one step of each of `signals`. Half of them share the EDA's fault."""
    for kind, (rate_hz, all_values, _) in signals.items():
        indices = round(clock_s * rate_hz) + np.arange(STEP_S * rate_hz)
        values, timestamps_s = all_values[indices % len(all_values)], indices / rate_hz
        span = slice(start := rng.integers(len(values)), start + rng.integers(1, len(values)))
        if rng.random() < 0.5:
            invalid_values = {"nan": np.nan, "inf": np.inf, "zero": 0, "rail": 1e9}
            values[span] = (invalid_values | {"flat": values[start]}).get(fault, values[span])
            if fault == "timestamps":
                timestamps_s[span] = rng.choice([np.nan, 0, 1e300])
        yield Chunk(name, kind, timestamps_s, values, fault == "shed")


def generate_faulty_events(name, eda, rng, other_signals):
    """Yield the events of each step of STEP_S. One step in twenty has a fault."""
    rate_hz, clock_s = 4, 0.0
    connections = [Connected(name, kind, float(x[0]), x[2]) for kind, x in other_signals.items()]
    yield [Connected(name, "eda", 4.0), *connections]
    while True:
        fault, events = rng.choice(FAULTS) if rng.random() < 0.05 else None, []
        if fault == "reconnect":
            rate_hz = int(rng.choice([4, 4, 8, 15]))
            events += [
                Stopped(name, "eda", "stale", "closed"),
                Connected(name, "eda", float(rate_hz)),
                *connections,
            ]
        clock_s += {"gap": rng.uniform(0.3, 300), "backward": -rng.uniform(1, 100)}.get(fault, 0)
        steps_s = np.arange(STEP_S * rate_hz) / rate_hz
        values, timestamps_s = (
            np.interp((clock_s + steps_s) * 4 % len(eda), *eda.T),
            clock_s + steps_s,
        )
        span = slice(start := rng.integers(len(values)), start + rng.integers(1, len(values)))
        invalid_values = {
            "nan": np.nan,
            "inf": np.inf,
            "zero": 0,
            "rail": 1e9,
            "flat": values[start],
        }
        if fault in invalid_values:
            values[span] = invalid_values[fault]
        values[start] += 30 * (fault == "spike")
        if fault == "timestamps":
            timestamps_s[span] = rng.choice([np.nan, 0, 1e300])
        sample_slice = slice(None, None, 2 if fault == "rate" else 1)
        events += [MarkerReceived(name, clock_s + 3, "tone")] * (fault == "marker")
        events += [BaselineReset(name)] * (fault == "person")
        yield [
            *events,
            *create_wristband_chunks(name, other_signals, clock_s, fault, rng),
            Chunk(name, "eda", timestamps_s[sample_slice], values[sample_slice], fault == "shed"),
        ]
        clock_s += STEP_S


def measure_days():
    """72 hours of real EDA for 10 wearers, 3 with a whole wristband; seeded faults; 1% of φ"""
    rng, session, validator = (
        np.random.default_rng(0),
        Session([load_model("stress")]),
        MessageValidator(),
    )
    recordings = [
        np.column_stack([np.arange(len(x)), x]) for x in load_real_recordings(DATA, 4)[:10]
    ]
    other_signals = [
        {kind: x for kind, x in sources.load_wristband(k).items() if kind != "eda"}
        for k in range(3)
    ]
    wearers, memory_mb = (
        [
            generate_faulty_events(
                f"p{k}", np.asfortranarray(x), rng, other_signals[k] if k < 3 else {}
            )
            for k, x in enumerate(recordings)
        ],
        [],
    )
    for step in range((OVERRIDES.duration or 72 * 3600) // STEP_S + 1):
        for output in (
            x for steps in wearers for event in next(steps) for x in session.apply(event)
        ):
            if isinstance(output, PhiJob):
                validator.count(output.state.wearer, output.seq)
                if output.seq % 100 == 0:
                    validator.check(output.run())
            else:
                validator.count(get_topic(output), output.seq)
                validator.check(output)
        if step and step * STEP_S % 3600 == 0:
            memory_mb.append(read_memory_mb())
    print(
        f"  {dict(validator.counts)}\n"
        f"  {memory_mb[0]:.1f} MB after an hour, {max(memory_mb):.1f} at most"
    )


def measure_turnover():
    """5,000 wearers who each send 20 s of EDA and leave, on an injected clock"""
    harness, memory_mb = Harness([load_model("stress")]), []
    logging.disable(logging.INFO)
    for number in range(5000):
        source = harness.open_stream(f"p{number}")
        for _ in range(20):
            harness.send_samples(source)
            harness.advance_clock()
        harness.close_stream(source)
        harness.events.clear()
        memory_mb.append(read_memory_mb())
    print(
        f"  {len(harness.session.pipelines)} are held at the end; "
        f"{memory_mb[499]:.1f} MB after 500, and {memory_mb[-1]:.1f} after all"
    )


def measure_workers():
    """5,000 wearers over LSL, 25 at a time, each with a distinct level; workers killed at random"""
    rng, count, memory_mb, kill_count, loss_count = (
        np.random.default_rng(0),
        OVERRIDES.wearers or 5000,
        [],
        0,
        0,
    )
    # Wearers are removed 5 s after they leave, in place of 15 minutes.
    setup = "from eccrine.stream.daemon import connections; connections.BASELINE_TIMEOUT_S = 5"
    with (
        run_daemon("--workers", 2, setup=setup) as daemon,
        Subscriber(daemon.address) as subscriber,
    ):
        status, killed_pids, last_seqs, reported = subscriber.receive(60), set(), {}, set()
        for first in range(0, count, 25):
            outlets = {k: create_eda_outlet(f"p{k}") for k in range(first, min(first + 25, count))}
            assert all(outlet.wait_for_consumers(60) for outlet in outlets.values())
            timestamps_s = (pylsl.local_clock() - np.arange(80)[::-1] / 4).tolist()
            for k, outlet in outlets.items():
                outlet.push_chunk(1 + k % 100 / 10 + rng.normal(0, 0.003, 80), timestamps_s)
            pids = [pid for pid in list_pids(daemon, status)[1:] if pid not in killed_pids]
            if pids and first % 200 == 50:
                time.sleep(rng.uniform(0, 0.05))
                killed_pids.add(pid := int(rng.choice(pids)))
                os.kill(pid, signal.SIGKILL)
                kill_count += 1
            pending, deadline_s = {f"p{k}" for k in outlets}, time.monotonic() + 120
            while pending:
                assert time.monotonic() < deadline_s, f"an unreported loss: {pending}"
                message = subscriber.receive(60)
                if message.kind == "status":
                    status = message
                    continue
                if message.kind == "arousal" and message.eda is not None:
                    level = 1 + int(message.wearer[1:]) % 100 / 10
                    assert abs(message.eda - level) < 0.05, f"a wrong wearer: {message}"
                if getattr(message, "reason_code", None) == "internal_error":
                    reported.add(message.wearer)
                    loss_count += message.wearer in pending
                    pending.discard(message.wearer)
                elif message.kind == "state" and message.elapsed_s >= 20:
                    pending.discard(message.wearer)
                step = message.seq - last_seqs.get(topic := get_topic(message), -1)
                assert step == 1 or (step > 1 and message.wearer in reported), message
                last_seqs[topic] = message.seq
            pids = list_pids(daemon, status)
            if len(pids) == 3 and killed_pids.isdisjoint(pids):
                memory_mb.append(sum(map(read_memory_mb, pids)))
        while status.errors < kill_count:
            status = message if (message := subscriber.receive(60)).kind == "status" else status
    quarters = ", ".join(f"{max(x):.0f}" for x in np.array_split(memory_mb, 4) if len(x))
    print(
        f"  {count} wearers, {kill_count} kills, {status.errors} errors; no wrong wearer; "
        f"{loss_count} wearers lost samples, all reported\n"
        f"  peak memory of all processes by quarters: {quarters} MB"
    )


def measure_sockets():
    """20 minutes of 6 sources, each with a distinct level, killed and started at random"""
    rng, validator, kills, memory_mb = np.random.default_rng(0), MessageValidator(), 0, []

    def start_source(k):
        return subprocess.Popen([sys.executable, "-c", SOURCE, f"p{k}", str(k + 1)])

    with run_daemon() as daemon, Subscriber(daemon.address) as subscriber:
        status = subscriber.receive(10)
        processes, toggle_times_s = [start_source(k) for k in range(6)], rng.uniform(5, 240, 6)
        started = time.monotonic()
        try:
            while (now_s := time.monotonic() - started) < 1200:
                for k in np.flatnonzero(toggle_times_s < now_s):
                    if processes[k].poll() is None:
                        processes[k].kill()
                        processes[k].wait()
                        kills, toggle_times_s[k] = kills + 1, now_s + rng.uniform(0, 15)
                    else:
                        processes[k], toggle_times_s[k] = (
                            start_source(k),
                            now_s + rng.uniform(1, 240),
                        )
                validator.check(message := subscriber.receive(10))
                if message.kind == "status":
                    status = message
                    memory_mb.append(read_memory_mb(daemon.pid))
                    continue
                validator.count(get_topic(message), message.seq)
                assert message.kind != "eda" or message.wearer == f"p{round(message.tonic) - 1}"
        finally:
            for process in processes:
                process.kill()
    print(
        f"  {kills} kills, {status.errors} errors; {dict(validator.counts)}\n"
        f"  {memory_mb[len(memory_mb) // 4]:.0f} MB after 5 minutes, {memory_mb[-1]:.0f} at the end"
    )


def measure_kills():
    """The samples lost from a recording of three signals by kill -9, at 50 random moments"""
    rng, losses_s = np.random.default_rng(0), []
    logging.disable(logging.WARNING)
    for k in range(50):
        with tempfile.TemporaryDirectory() as directory:
            senders, stop = sources.create_senders(k, all_signals=True), threading.Event()
            player = threading.Thread(target=sources.run_senders, args=([senders], stop, 0))
            with run_daemon("--record", directory):
                player.start()
                while not senders[0].sent_count:
                    time.sleep(0.01)
                time.sleep(rng.uniform(1.5, 3))
                killed_s = pylsl.local_clock()
            stop.set()
            player.join()
            (part,) = read_parts(*Path(directory).iterdir())
            assert len(part.signals) == 3
            losses_s.append(max(killed_s - x.timestamps_s[-1] for x in part.signals.values()))
    print(f"  all open; median {np.median(losses_s):.2f} s, at most {max(losses_s):.2f} s")


parse_overrides()
run_parts(measure_days, measure_turnover, measure_workers, measure_sockets, measure_kills)
