import io
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import closing

import msgspec
import pytest
from rich.console import Console

from eccrine.output.text import describe_evoked, describe_heart, describe_phi
from eccrine.output.watch_table import render_screen
from eccrine.stream.messages import Evoked, Quality, SensorQuality
from eccrine.stream.transport.publisher import Publisher
from tests.helpers.dashboard import NO_CONTACT, DashboardHarness
from tests.stream.test_subscriber import (
    ONE_OF_EACH,
    make_eda_message,
    make_envelope,
    make_heart,
    make_phi,
    make_state,
    make_status,
)


def render_lines(harness, width=120, height=24):
    console = Console(file=io.StringIO(), width=width)
    console.print(render_screen(harness.state, harness.now, width, height))
    return [" ".join(line.split()) for line in console.file.getvalue().splitlines()]


def test_table_shows_values_until_daemon_is_silent():
    harness = DashboardHarness().receive(0, *ONE_OF_EACH)
    assert (
        render_lines(harness)[3] == "ann ok stress 0.80 (0.71 to 0.87) ▁▂█ 2.25 72 motion 0 s tone"
    )
    lines = render_lines(harness.receive(4))
    assert lines[0].startswith("nothing from d")
    assert lines[3] == "ann stale the daemon is silent 4 s tone"


@pytest.mark.parametrize("width", [60, 80, 200])
def test_table_fits_terminal_with_faults_first(width):
    harness = DashboardHarness()
    for k in range(100):
        harness.receive(
            0,
            make_state(1, f"p{k}", **(NO_CONTACT if k == 77 else {})),
            make_eda_message(1, f"p{k}"),
        )
    lines = render_lines(harness, width)
    assert (len(lines), lines[-1]) == (24, "and 80 more") and "need attention: 1" in lines[0]
    assert lines[3].startswith("p77 check no skin contact")
    assert lines[4].startswith("p0 ok stress 0.80")


def test_names_are_not_interpreted_as_markup_or_escapes():
    name = "[red]:x:\x1b[2J\n"
    lines = render_lines(
        DashboardHarness().receive(0, make_state(1, name, probabilities={"a": 0.5, "[/b]": 0.5}))
    )
    assert lines[3].startswith("[red]:x:\\x1b[2J\\n ok stress: [/b] 0.50")


def test_lines_describe_missing_values():
    assert describe_phi(make_phi(1, phi=[])) == "φ peak 0.030  nSCR"
    assert describe_heart(make_heart(1, bpm=None, reason="flat")) == "no heart rate: flat"
    unmeasured = Evoked(**make_envelope(9), wearer="ann", label="tone", marker_s=2, reason="a gap")
    assert describe_evoked(unmeasured) == "after tone at 2.0 s: a gap"


def test_piped_output_has_one_line_per_message(start):
    with closing(Publisher("tcp://127.0.0.1:*")) as publisher:
        publisher.send(make_state(8))
        process = start("watch", "--connect", publisher.endpoint)
        while process.poll() is None and not select.select([process.stdout], [], [], 0.02)[0]:
            publisher.resend_cached_messages()
        for message in ONE_OF_EACH:
            publisher.send(message)
        lines = [process.stdout.readline().rstrip() for _ in range(11)]
    assert [line.removeprefix("     9 s  ann  ") for line in lines[1:]] == [
        "stress: rest 0.20  stress 0.80  uncertainty 0.50",
        "stress: φ ▁▂█ peak 0.070  nSCR",
        "vae: latent sex (2)",
        "motion artefact",
        "response of 0.30 µS at 6.5 s",
        "72 bpm  RMSSD 40 ms  quality 1.00",
        "m: r",
        "     1 s  ann  note strap adjusted",
        "     2 s  ann  marker tone",
        "after tone at 2.0 s: latency 1.5 s  amplitude 0.30 µS",
    ]


def test_table_needs_no_extra_and_restores_terminal():
    primary_fd, secondary_fd = pytest.importorskip("pty").openpty()
    script = "import sys; sys.modules.update(aiohttp=None); import eccrine.__main__"
    with closing(Publisher("tcp://127.0.0.1:*")) as publisher, io.FileIO(primary_fd) as terminal:
        publisher.send(make_status(0))
        publisher.send(make_state(1))
        command = [sys.executable, "-c", script, "watch", "--connect", publisher.endpoint]
        process = subprocess.Popen(command, stdout=secondary_fd, env=os.environ | {"TERM": "xterm"})

        def read_until(text, output=b""):
            deadline = time.monotonic() + 20
            while text not in output:
                assert time.monotonic() < deadline, output
                publisher.resend_cached_messages()
                if select.select([terminal], [], [], 0.02)[0]:
                    output += terminal.read(65536)

        try:
            read_until(b"(0.71 to 0.87)")
            process.send_signal(signal.SIGINT)
            read_until(b"\x1b[?1049l")
            assert process.wait(2) == 0
        finally:
            process.kill()
            os.close(secondary_fd)


def test_narrow_table_shows_countdown_advice_and_recording():
    fault = SensorQuality(reason_code="no_contact", reason="no contact", advice="Tighten the band.")
    status = msgspec.structs.replace(make_status(1), is_recording=True)
    calibrating = {"status": "calibrating", "reason_code": "calibrating", "ready_in_s": 41.5}
    harness = DashboardHarness().receive(0, status, make_state(1, "cat", **calibrating))
    for name in ("ann", "bob"):
        harness.receive(0, Quality(**make_envelope(1), wearer=name, signals={"eda": fault}))
    lines = render_lines(harness, 60)
    assert lines[0].endswith("need attention: 2 recording")
    assert lines[5].startswith("cat waiting ready in 42 s")
    assert lines[-1] == "Tighten the band. (ann, bob)"
