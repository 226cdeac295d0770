"""The time to reject input beyond each limit, by a process capped at 1 GB. Linux only."""

import gzip
import tempfile
import time
import zipfile
from pathlib import Path

import pylsl

from benchmarks import time_call
from tests.helpers.lsl import create_eda_outlet, create_outlet
from tests.helpers.support import FREE_PORT, CommandProcess, MessageListener

CAP = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))"
ZEROS = bytes(300 * 2**20)


def write_zip(path, member):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(member, ZEROS)
    return path


def write_file(path, content):
    path.write_bytes(content)
    return path


with tempfile.TemporaryDirectory() as name:
    directory = Path(name)
    for args in [
        ("run", *FREE_PORT, "--model", write_zip(directory / "model.npz", "header.npy")),
        ("info", write_zip(directory / "e4.zip", "EDA.csv")),
        ("info", write_file(directory / "a.xdfz", gzip.compress(ZEROS, 6))),
        ("info", write_file(directory / "line.csv", b"time,eda" + b"0" * 10**8)),
        ("info", write_file(directory / "wide.csv", b"time,eda" + b",x" * 3000 + b"\n0,1\n")),
        ("run", *FREE_PORT, "--config", write_file(directory / "large.toml", b"#" * 2 * 10**6)),
        ("run", *FREE_PORT, "--config", write_file(directory / "deep.toml", b"a=" + b"[" * 10**5)),
    ]:
        ms, (_, errors) = time_call((process := CommandProcess(*args, setup=CAP)).communicate)
        assert process.returncode == 2, errors
        print(f"{ms / 1000:.1f} s  {errors.strip().replace(name, '')}")

# The counts are lowered, since one machine's LSL has too few ports to reach them.
for limit, create_stream in [
    ("discovery.MAX_STREAMS = 0", lambda: create_eda_outlet("ann")),
    ("", lambda: create_outlet("wide", "EEG", 256, labels=100_000)),
    ("", lambda: create_eda_outlet("n" * 5000)),
    ("", lambda: create_outlet("fast", "EDA", 1e6, form=pylsl.cf_int8)),
]:
    setup = f"{CAP}; from eccrine.devices.lsl import discovery; {limit}"
    with CommandProcess("run", *FREE_PORT, setup=setup) as daemon:
        listener = MessageListener(daemon.wait_for_endpoint())
        stream, started_s = create_stream(), time.monotonic()
        while not (refused := listener.wait_for_next(kind="status")["refused"]):
            assert time.monotonic() < started_s + 10
        print(f"{time.monotonic() - started_s:.1f} s until status says: {refused.popitem()[1]}")
        del stream
        daemon.kill()
