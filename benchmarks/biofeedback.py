"""The WebSocket server and its example clients, against a real daemon and a simulated wearer.

`web` needs playwright and `chromium` on PATH, and `csharp` needs mono's `mcs`. The screenshot goes
to build/browser/.
"""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pylsl
from websockets.sync.client import connect

from benchmarks import read_task_manifest, run_parts, sources
from benchmarks.live import PATH, run_daemon
from eccrine.core.signals import Recording
from eccrine.devices.formats.loader import read_eda
from eccrine.devices.lsl.outlets import OutletGroup
from eccrine.devices.simulator import SIMULATORS, Stage, simulate, simulate_ecg
from eccrine.models.artifact import load_model
from eccrine.stream.offline import analyze_signals
from tests.helpers.lsl import create_eda_outlet
from tests.helpers.support import make_eda, truncate_signal

EXAMPLES = Path(__file__).parents[1] / "examples"
WEARER = '<b>"Zoë" \\ a/b&c'  # which must stay text in a URL, in JSON and in the page
CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
# Prints the client's values on request, in a locale with decimal commas.
CSHARP_MAIN = """
using System;
using System.Globalization;
static class Program {
    static void Main(string[] args) {
        CultureInfo.DefaultThreadCurrentCulture = new CultureInfo("de-DE");
        using (var client = new Eccrine.EccrineClient(int.Parse(args[0]), null,
                "arousal,heart,state,status,quality")) {
            double seq = -1;
            client.MessageReceived += message => {
                if ("arousal".Equals(message["kind"])) seq = (double)message["seq"];
            };
            while (Console.ReadLine() != null) {
                client.Poll();
                var name = System.Text.Encoding.UTF8.GetBytes(client.Wearer ?? "");
                Console.WriteLine(string.Format(CultureInfo.InvariantCulture, "{0}|{1}|{2}|{3}",
                    BitConverter.ToString(name), seq, client.ArousalIndex, client.HeartRateBpm));
            }
        }
    }
}
"""


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def send_simulated_wearer():
    """Send EDA and ECG under stress, at 88 bpm, in real time after a backlog of 20 s."""
    stages, group = [Stage("stress", 600)], OutletGroup(WEARER, "band", ["eda", "ecg"])
    senders = [
        sources.Sender(group.create_signal_outlet(x.kind, x.rate_hz), x.rate_hz, x.values)
        for x in (simulate(stages, 4), simulate_ecg(stages, 256))
    ]
    stop = threading.Event()
    thread = threading.Thread(target=sources.run_senders, args=([senders], stop, 20))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def select_messages(signal, kind):
    """Return the messages of one `kind` for a signal, with `elapsed_s` as their time of sending."""
    recording, models = Recording.from_signals(signal), [load_model("stress")]
    return [x for x in analyze_signals(recording, models, "w", phi=False) if x.kind == kind]


def find_crossing_s(messages, get_value, start_s, level):
    """Return the time from `start_s` until the value first crosses `level`, in either direction."""
    points = [(x.elapsed_s, get_value(x)) for x in messages if get_value(x) is not None]
    is_above = [value for time_s, value in points if time_s <= start_s][-1] > level
    times_s = (t for t, value in points if t > start_s and (value > level) != is_above)
    return next(times_s, np.inf) - start_s


def print_delays(title, delays_s):
    low, median, high = np.percentile(delays_s, [0, 50, 100], method="nearest")
    print(f"  {title}: median {median:.2f} s, from {low:.2f} to {high:.2f}, of {len(delays_s)}")


def measure_delays():
    """Each signal's delay in sample time, on simulated signals with known events"""
    onsets_s = 30 + 20.13 * np.arange(20)
    for rate_hz in (4, 15):
        eda = make_eda(rate_hz, 440, [(onset_s, 0.3) for onset_s in onsets_s])
        arousal, responses = select_messages(eda, "arousal"), select_messages(eda, "scr")
        first_s = next(x.elapsed_s for x in arousal if x.index is not None)
        print(f"  EDA at {rate_hz} Hz: the first index is at {first_s:g} s")
        print_delays(
            "a response of 0.3 µS to an index over 0.2",
            [find_crossing_s(arousal, lambda x: x.index, x, 0.2) for x in onsets_s],
        )
        assert len(responses) == len(onsets_s)
        print_delays("to its scr", [x.elapsed_s for x in responses] - onsets_s)

    for kind in ("ecg", "ppg"):
        first_times_s, beat_delays_s, rate_delays_s = [], [], []
        for seed in range(10):
            signal = SIMULATORS[kind]([Stage("rest", 60), Stage("stress", 30)], seed=seed)
            hearts = select_messages(signal, "heart")
            first_times_s.append(next(x.elapsed_s for x in hearts if x.bpm))
            beat_delays_s += [x.elapsed_s - beat_s for x in hearts[20:] for beat_s in x.beats_s]
            rate_delays_s.append(find_crossing_s(hearts, lambda x: x.bpm, 60, (70 + 88) / 2))
        print_delays(f"{kind.upper()}: the first rate", first_times_s)
        print_delays("a beat to its message", beat_delays_s)
        print_delays("a step from 70 to 88 bpm, to half of it", rate_delays_s)


def measure_state_delay():
    """The mean probability of stress around the start and end of a real task, from EDA alone"""
    offsets_s, starts, ends = np.arange(-60, 240), [], []
    for row in read_task_manifest("noneeg-cognitive").rows:
        if row.labels == ("stress",):
            eda = truncate_signal(row.source.read(kinds=["eda"]).signals["eda"], row.end_s + 240)
            states = select_messages(eda, "state")
            stress = {
                round(x.elapsed_s): x.probabilities["stress"] for x in states if x.probabilities
            }
            for curves, time_s in ((starts, row.start_s), (ends, row.end_s)):
                curves.append([stress.get(round(time_s) + offset, np.nan) for offset in offsets_s])
    for title, curves in (("start", starts), ("end", ends)):
        mean = np.nanmean(curves, axis=0)
        before, after = mean[:20].mean(), mean[-60:].mean()
        delay_s = offsets_s[np.argmax((mean - before) / (after - before) >= 0.5)]
        print(
            f"  {title}: from {before:.2f} to {after:.2f}, halfway at {delay_s} s, of {len(curves)}"
        )


def measure_latency():
    """From a sample of real EDA pushed to its `arousal` at a WebSocket client, with φ on"""
    port, outlet, latencies_ms = find_free_port(), create_eda_outlet("timed"), []
    url = f"ws://127.0.0.1:{port}/"
    with (
        run_daemon("--websocket", port),
        connect(f"{url}?kind=arousal", proxy=None) as client,
        connect(f"{url}?kind=phi", proxy=None, max_queue=None),
    ):
        assert outlet.wait_for_consumers(30)
        time.sleep(0.5)
        origin_s = round(pylsl.local_clock())
        for index, value in enumerate(read_eda(PATH).values[: 4 * 500]):
            time.sleep(0.025)
            start_s = time.perf_counter()
            outlet.push_sample([value], origin_s + index / 4)
            if index >= 40:  # the clock holds back the first samples
                while json.loads(client.recv(5))["elapsed_s"] < (index + 1) / 4:
                    pass
                latencies_ms.append(1000 * (time.perf_counter() - start_s))
    p50, p99 = np.percentile(latencies_ms, [50, 99])
    print(f"  p50 {p50:.2f} ms, p99 {p99:.2f} ms, of {len(latencies_ms)}")


def measure_web():
    """examples/biofeedback.html in headless Chromium"""
    from playwright.sync_api import expect, sync_playwright

    class QuietHandler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    port, errors = find_free_port(), []
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=EXAMPLES))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    expect.set_options(timeout=60_000)
    with server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
        )
        page = browser.new_page(viewport={"width": 800, "height": 720})
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"http://127.0.0.1:{server.server_port}/biofeedback.html?port={port}")
        expect(page.locator("#connection")).to_contain_text("Not connected")
        with run_daemon("--websocket", port):
            with send_simulated_wearer():
                expect(page.locator("#heart-value")).to_contain_text("bpm")
                expect(page.locator("#wearer")).to_have_value(WEARER)
                indices, transforms = set(), set()
                for _ in range(40):
                    page.wait_for_timeout(500)
                    indices.add(float(page.text_content("#arousal-value")))
                    transforms.add(page.evaluate("circle.style.transform"))
                bpm = float(page.text_content("#heart-value").split()[0])
                page.screenshot(path="build/browser/biofeedback.png")
            expect(page.locator("#arousal-value")).to_have_text("no signal")
        browser.close()
    assert not errors and len(transforms) > 5 and abs(bpm - 88) < 3, (errors, transforms, bpm)
    print(
        f"  it connected after the daemon started; index {min(indices)} to {max(indices)}, "
        f"{len(transforms)} sizes of the circle in 20 s, {bpm:.0f} bpm of 88; cleared at the end"
    )


def measure_csharp():
    """examples/unity/EccrineClient.cs under mono, against a Python client's messages"""
    port = find_free_port()
    with tempfile.TemporaryDirectory() as directory:
        main_path, program = Path(directory, "Program.cs"), Path(directory, "client.exe")
        main_path.write_text(CSHARP_MAIN)
        client_path = EXAMPLES / "unity/EccrineClient.cs"
        subprocess.run(
            ["mcs", "-warnaserror", f"-out:{program}", main_path, client_path], check=True
        )
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(["mono", program, str(port)], **pipes) as process:

            def read_values():
                print(file=process.stdin, flush=True)
                name, *numbers = process.stdout.readline().strip().split("|")
                wearer = bytes.fromhex(name.replace("-", "")).decode()
                return wearer, *(float(number) if number else None for number in numbers)

            for _ in range(2):  # the second daemon tests the reconnection
                compare_csharp_values(port, read_values)
                time.sleep(3.5)
                assert read_values()[2:] == (None, None)
    print("  its index equals the published one, also after a restart, and is null once stale")


def compare_csharp_values(port, read_values):
    with (
        run_daemon("--websocket", port),
        connect(f"ws://127.0.0.1:{port}/?kind=arousal", proxy=None, max_queue=None) as reference,
        send_simulated_wearer(),
    ):
        indices = {}
        while len(indices) < 4 * 30:
            message = json.loads(reference.recv(60))
            indices[message["seq"]] = message["index"]
        wearer, seq, index, bpm = read_values()
        while seq not in indices:
            message = json.loads(reference.recv(10))
            indices[message["seq"]] = message["index"]
    assert wearer == WEARER and abs(index - indices[seq]) < 1e-9 and abs(bpm - 88) < 3


if __name__ == "__main__":
    parts = [measure_delays, measure_state_delay, measure_latency]
    for part, program in ((measure_web, "chromium"), (measure_csharp, "mcs")):
        if shutil.which(program):
            parts.append(part)
        else:
            print(f"Skipped {part.__name__}: {program} is not on PATH.", file=sys.stderr)
    run_parts(*parts)
