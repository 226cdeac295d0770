"""Signals, files and processes for the tests and the benchmarks."""

import atexit
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import pytest
import zmq
from cvxeda import cvxEDA
from jsonschema import Draft202012Validator
from scipy.signal import resample_poly

from eccrine.core.signals import Recording, Signal
from eccrine.devices.formats.loader import read_eda
from eccrine.devices.lsl.replay import build_loopback_config
from eccrine.devices.simulator import Stage, simulate, simulate_response
from eccrine.stream import json_schema
from eccrine.stream.events import Chunk, Connected
from eccrine.stream.messages import encode_message
from eccrine.stream.offline import analyze_signals
from eccrine.stream.session import PhiJob, Session

ONSETS_S = (70.0, 100.4, 130.7)
FREE_PORT = ("--bind", "tcp://127.0.0.1:*")
WITHOUT_TRAINING = """
class MissingModuleFinder:
    def find_spec(name, *_):
        if name in ("torch", "sklearn", "onnx"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, MissingModuleFinder)
"""
_VALIDATOR = Draft202012Validator(json_schema())


def restrict_lsl_session():
    """Restrict LSL to loopback and a unique session ID, in this process and its children."""
    directory = tempfile.TemporaryDirectory()
    atexit.register(directory.cleanup)
    path = Path(directory.name) / "lsl_api.cfg"
    path.write_text(build_loopback_config(f"tests-{uuid.uuid4()}"))
    os.environ["LSLAPICFG"] = str(path)


def make_eda(rate_hz=15.0, duration_s=200, responses=None, noise=0.003):
    """Return 2 µS plus noise and `responses`, as (onset_s, µS): by default, 0.3 µS at ONSETS_S."""
    times_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    values = 2 + np.random.default_rng(0).normal(0, noise, len(times_s))
    for onset_s, amplitude in [(s, 0.3) for s in ONSETS_S] if responses is None else responses:
        values += simulate_response(times_s, onset_s, amplitude)
    return Signal.from_regular_samples("EDA", "eda", "uS", rate_hz, values)


def truncate_signal(signal, duration_s):
    mask = signal.times_s < duration_s
    return replace(signal, times_s=signal.times_s[mask], values=signal.values[mask])


@cache
def _validate_json(text):
    _VALIDATOR.validate(parse_strict_json(text))


def validate_messages(messages):
    """Validate and yield each message. Numbers are normalized, so that results can be cached."""
    for message in messages:
        text = message if isinstance(message, str) else encode_message(message).decode()
        text = re.sub(r"-?\d+(\.\d+(e-?\d+)?|e-?\d+)", "0.5", text)
        _validate_json(re.sub(r'(?<=":)\d+(?=[,}])', "1", text))
        yield message


def as_recording(signals):
    return signals if isinstance(signals, Recording) else Recording.from_signals(signals)


def collect_messages(signals, model, kind, **options):
    """Return the messages of one `kind` from `analyze_signals`, for a signal or a recording."""
    messages = analyze_signals(as_recording(signals), [model], "w", phi=kind == "phi", **options)
    return list(validate_messages(message for message in messages if message.kind == kind))


def process_in_chunks(models, recording, size, *, phi=False, start_s=0.0):
    """Return the messages for chunks of `size` samples, with timestamps `start_s + times_s`."""
    signals = as_recording(recording).signals.values()
    events = [Connected("w", x.kind, x.rate_hz, x.channel_names) for x in signals]
    chunks = [
        (k / len(x.values), Chunk("w", x.kind, start_s + x.times_s[part], x.values[part]))
        for x in signals
        for k in range(0, len(x.values), size)
        for part in [slice(k, k + size)]
    ]
    events += [chunk for _, chunk in sorted(chunks, key=lambda pair: pair[0])]
    session = Session(models, phi=phi)
    outputs = [output for event in events for output in session.apply(event)]
    return list(validate_messages(x.run() if isinstance(x, PhiJob) else x for x in outputs))


def solve_with_reference(eda, rate_hz, *, tight=True):
    """Return (tonic, phasic, driver) from the reference package."""
    options = {"abstol": 1e-13, "reltol": 1e-13, "feastol": 1e-10} if tight else {}
    phasic, driver, tonic, *_ = cvxEDA(
        eda, 1 / rate_hz, options={"show_progress": False, **options}
    )
    return tonic, phasic, driver


def load_real_recordings(data, rate_hz):
    """Return real EDA in µS: wrists at 4 or 8 Hz, or else a hand and a foot, resampled."""
    if rate_hz == 4:
        paths = [*data.glob("stress-predict/Raw_data/*/EDA.csv")]
        paths += data.glob("hongn-stress/*/STRESS/*/EDA.csv")
        return [read_eda(path).values for path in sorted(paths)]
    if rate_hz == 8:
        return [read_eda(path, unit="uS").values for path in sorted(data.glob("noneeg/*EDA.hea"))]
    drive = data / "drivedb/drive05.hea"
    channels = [read_eda(drive, unit="uS", channel=name) for name in ("hand GSR", "foot GSR")]
    return [resample_poly(eda.values, rate_hz, 31, padtype="line") for eda in channels]


def sample_real_windows(data, rate_hz, count, duration_s=60):
    """Yield `count` random windows, each with the standard deviation of its recording."""
    rng = np.random.default_rng(rate_hz)
    recordings = [
        x for x in load_real_recordings(data, rate_hz) if len(x) > 2 * duration_s * rate_hz
    ]
    for k in range(count):
        recording = recordings[k % len(recordings)]
        start = rng.integers(len(recording) - duration_s * rate_hz)
        yield recording[start : start + duration_s * rate_hz].copy(), recording.std()


def write_csv(path, eda):
    table = np.column_stack([eda.times_s, eda.values])
    np.savetxt(path, table, fmt="%.17g", delimiter=",", header="time,eda", comments="")
    return path


def write_study(directory, subjects=4):
    """Write simulated subjects with counterbalanced rest and stress, and return the manifest."""
    rows = ["subject,file,start_s,end_s,label"]
    for k in range(subjects):
        order = ["rest", "stress"] if k % 2 else ["stress", "rest"]
        stages = [Stage("rest", 130), *(Stage(label, 240) for label in order)]
        write_csv(directory / f"p{k}.csv", simulate(stages, rate_hz=8, seed=k))
        rows += [f"p{k},p{k}.csv,{130 + 240 * i},{370 + 240 * i},{x}" for i, x in enumerate(order)]
    (directory / "study.csv").write_text("\n".join(rows) + "\n")
    return directory / "study.csv"


def parse_strict_json(text):
    def reject_constant(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=reject_constant)


class CommandProcess(subprocess.Popen):
    def __init__(self, *args, setup=None):
        """`setup` is Python code to run first."""
        main = "import os, runpy, sys; os.environ['OMP_NUM_THREADS'] = '1'\n"
        main += f"{setup}\nrunpy.run_module('eccrine', run_name='__main__')"
        command = [sys.executable, *(["-c", main] if setup else ["-m", "eccrine"]), *map(str, args)]
        super().__init__(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8")

    def wait_for(self, pattern):
        """Return the first match of `pattern` in the unread part of standard error."""
        log_lines = []
        for line in self.stderr:
            if match := re.search(pattern, line):
                return match[0]
            log_lines.append(line)
        raise AssertionError(f"the process ended without {pattern!r}: {log_lines}")

    def wait_for_endpoint(self):
        return self.wait_for(r"tcp://[\d.]+:\d+")


class MessageListener:
    """A plain pyzmq subscriber, independent of `eccrine.stream.Subscriber`."""

    def __init__(self, endpoint):
        self.socket = zmq.Context.instance().socket(zmq.SUB)
        self.socket.rcvhwm = 0
        self.socket.connect(endpoint)
        self.socket.subscribe(b"")
        self.received_messages = []
        self.wait_for_message(kind="status")

    def wait_for_message(self, timeout_s=40, **fields):
        """Return the first message with `fields`, including those already received."""
        deadline, checked_count = time.monotonic() + timeout_s, 0
        while True:
            for message in self.received_messages[checked_count:]:
                if fields.items() <= message.items():
                    return message
            checked_count = len(self.received_messages)
            assert time.monotonic() < deadline, (
                f"no {fields}; the last were {self.received_messages[-3:]}"
            )
            if self.socket.poll(100):
                topic, body = self.socket.recv_multipart()
                (text,) = validate_messages([body.decode()])
                self.received_messages.append(parse_strict_json(text) | {"topic": topic.decode()})

    def wait_for_next(self, timeout_s=40, **fields):
        """Return the first message with `fields` that has not been received yet."""
        earlier, self.received_messages = self.received_messages, []
        try:
            return self.wait_for_message(timeout_s, **fields)
        finally:
            self.received_messages[:0] = earlier

    def assert_equal_to_analyze(self, wearer, signals, *models):
        expected = [
            msgspec.to_builtins(m) for m in analyze_signals(as_recording(signals), models, wearer)
        ]
        for last in {(m["kind"], m.get("model")): m for m in expected}.values():
            self.wait_for_message(
                wearer=wearer, **{x: last[x] for x in ("kind", "model", "seq") if x in last}
            )
        live = [
            m
            for m in self.received_messages
            if m["wearer"] == wearer and m.get("status") != "stale"
        ]
        assert_same_messages(live, expected)


def assert_same_messages(actual, expected):
    """Compare within 1e-4, ignoring `t` and the order among topics."""

    def get_sort_key(message):
        return message["kind"], message.get("model", ""), message["seq"]

    assert len(actual) == len(expected)
    for actual_message, expected_message in zip(
        sorted(actual, key=get_sort_key), sorted(expected, key=get_sort_key), strict=True
    ):
        for name in expected_message.keys() - {"t"}:
            _assert_close(actual_message[name], expected_message[name], (name, expected_message))


def _assert_close(actual, expected, context):
    if isinstance(expected, dict) and isinstance(actual, dict):
        assert actual.keys() == expected.keys(), context
        for key, value in expected.items():
            _assert_close(actual[key], value, context)
    elif actual != expected:
        assert actual == pytest.approx(expected, abs=1e-4), context
