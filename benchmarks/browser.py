"""The dashboard in headless Chromium, against a real daemon and simulated wearers.

`scale` measures 40 wearers with 3 hours of history, restored from a recording. `screenshots` shows
1 wearer and a small group. Both save pictures in build/browser/.
It needs `chromium` on PATH, and Linux's /proc.
"""

import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import msgspec
import numpy as np
from playwright.sync_api import expect

from eccrine.core.signals import EventMarker, Recording
from eccrine.devices.formats import SESSION_SUFFIX
from eccrine.devices.formats.session_blocks import BlockEncoder
from eccrine.devices.simulator import SIMULATORS, Stage
from eccrine.models.artifact import load_model
from eccrine.stream.messages import Marker, Status, encode_message
from eccrine.stream.offline import analyze_signals
from tests.helpers.browser import Lab, launch_browser

WEARER_COUNT = 40
HISTORY_S = 3 * 3600
CYCLE = [Stage("rest", 360), Stage("stress", 240)]  # the recording repeats it
WRISTBAND = ["eda", "ppg", "acc", "temp"]
TEMPLATE_COUNT = 5
BACKLOG_S = 130
SOAK_S = 30
OUTPUT_DIRECTORY = Path("build/browser")


def simulate_recording(stages, kinds, seed, markers=()):
    signals = [SIMULATORS[kind](stages, seed=seed) for kind in kinds]
    return replace(Recording.from_signals(*signals), markers=tuple(markers))


def save_screenshots(page, name):
    """Save the page wide and narrow, in both colour schemes, and check that it fits."""
    for shape, width in ("narrow", 390), ("wide", 1440):
        page.set_viewport_size({"width": width, "height": 900})
        page.wait_for_timeout(2000)
        for scheme in "dark", "light":
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=OUTPUT_DIRECTORY / f"{name}-{shape}-{scheme}.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, f"{name} overflows"


def run_screenshots(browser):
    stages = [Stage("rest", 300), Stage("stress", 200), Stage("rest", 170), Stage("stress", 400)]
    starts_s = accumulate((stage.duration_s for stage in stages), initial=0)
    labels = ["rest", "arithmetic_start", "recovery", "interview_start"]
    markers = [EventMarker(*pair) for pair in zip(starts_s, labels, strict=False)]
    markers = sorted(markers + [EventMarker(690 + 20 * k, "question") for k in range(5)])
    with Lab(browser) as lab, tempfile.TemporaryDirectory() as directory:
        page = lab.page
        lab.start_console("--model", "stress", "--model", "workload", "--record", directory)
        save_screenshots(page, "0")
        recording = simulate_recording(stages, ["eda", "ecg", "eeg"], 0, markers)
        player = lab.add_wearer("sim-01", recording, 780)
        expect(page.locator("#stimuli tbody tr")).to_have_count(5)
        expect(page.locator(".estimate:not(.empty)")).to_have_count(2)
        expect(page.locator("#detail")).to_have_attribute("data-level", "ok")
        expect(page.locator("#stage-time")).to_contain_text("2 min")
        save_screenshots(page, "1")
        flat_columns = np.isin(recording.signals["eeg"].channel_names, ["F3", "O1"])
        player.transforms["eeg"] = lambda values: values * ~flat_columns
        players = []
        for seed in range(2, 7):
            recording = simulate_recording(
                stages, WRISTBAND if seed == 2 else ["eda"], seed, markers
            )
            players.append(lab.add_wearer(f"sim-{seed:02}", recording, 780, player.start_s))
        expect(page.locator(".wearer[data-level=ok]")).to_have_count(5, timeout=180_000)
        page.wait_for_timeout(20_000)
        players[3].transforms["eda"] = np.zeros_like
        lab.annotate("Add note", "The interviewer came in two minutes late")
        expect(page.locator(".finding")).to_have_count(2)
        expect(page.locator(".result")).to_have_count(0)
        save_screenshots(page, "6")
        lab.open_wearer("sim-01")
        save_screenshots(page, "1-fault")
        lab.open_wearer("sim-02")
        page.click(".sensitivity:visible summary")
        lab.press_button("Calibrate…")
        lab.press_button("Start", "dialog")
        save_screenshots(page, "1-wristband")
        lab.assert_page_is_clean()


def create_message_templates():
    """Return the pipeline's messages for one cycle, by template and second."""
    model, cycle_s = load_model("stress"), sum(stage.duration_s for stage in CYCLE)
    templates = [defaultdict(list) for _ in range(TEMPLATE_COUNT)]
    for seed, template in enumerate(templates):
        recording = simulate_recording(2 * CYCLE, ["eda"], seed)
        for message in analyze_signals(recording, [model], "w", phi=False):
            if message.elapsed_s > cycle_s:
                template[int(message.elapsed_s) % cycle_s].append(message)
        for start_s, stage in zip((1, CYCLE[0].duration_s), CYCLE, strict=True):
            template[start_s].append(Marker(t=0, elapsed_s=0, wearer="w", label=stage.label))
    return templates, cycle_s


def write_recording(path, names):
    """Write `HISTORY_S` that have just ended, with a chunk and its messages for each second."""
    templates, cycle_s = create_message_templates()
    encoder = BlockEncoder()
    started = {"unix_s": time.time() - BACKLOG_S - HISTORY_S, "lsl_s": 0.0, "scr_threshold": None}
    encoder.add_record("Started", started | {"models": [], "eccrine_version": ""})
    timings = {"phi_dropped": 0, "state_ms": None, "phi_ms": None}
    with path.open("wb") as file:
        for second in range(1, HISTORY_S):
            envelope = {"seq": second, "t": second, "elapsed_s": second}
            messages = [Status(**envelope, models=["stress"], streams=[], **timings)]
            timestamps_s = [second + k / 4 for k in range(4)]
            for index, name in enumerate(names):
                chunk = {"stamps_s": timestamps_s, "values": [2.0] * 4, "shed": False}
                encoder.add_record("Chunk", chunk | {"wearer": name, "kind": "eda"})
                for message in templates[index % TEMPLATE_COUNT][second % cycle_s]:
                    onset = {"onset_s": second - 3} if message.kind == "scr" else {}
                    messages.append(
                        msgspec.structs.replace(message, **envelope, **onset, wearer=name)
                    )
            for message in messages:
                encoder.add_record("Published", {"json": encode_message(message).decode()})
            file.write(encoder.take_bytes())


def read_process_usage(pid):
    """Return the CPU seconds of the process and of its ended children, and its peak MB."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    own_s, children_s = np.reshape(np.array(fields[11:15], float), (2, 2)).sum(axis=1)
    ticks_per_s = os.sysconf("SC_CLK_TCK")
    return own_s / ticks_per_s, children_s / ticks_per_s, read_memory_mb(pid, "VmHWM")


def read_memory_mb(pid, field):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6 if field in status else 0


def wait_for_restoration(lab):
    """Return the child process's peak of anonymous memory, in MB."""
    pid, peak_mb = lab.server.pid, 0.0
    while "Restoring" in lab.page.inner_text("#system"):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            peak_mb = max(peak_mb, read_memory_mb(child, "RssAnon"))
        lab.page.wait_for_timeout(500)
    return peak_mb


def run_scale(browser):
    names = [f"p{number}" for number in range(1, WEARER_COUNT + 1)]
    with Lab(browser) as lab, tempfile.TemporaryDirectory() as directory:
        page, path = lab.page, Path(directory, f"0{SESSION_SUFFIX}")
        write_recording(path, names)
        lab.start_console("--record", directory)
        start_s = time.monotonic()
        child_mb = wait_for_restoration(lab)
        print(
            f"Restored {path.stat().st_size / 1e6:.0f} MB in {time.monotonic() - start_s:.0f} s, "
            f"with {read_process_usage(lab.server.pid)[1]:.0f} s of CPU and {child_mb:.0f} MB in "
            "the child process"
        )
        players = [
            lab.add_wearer(name, simulate_recording(CYCLE, ["eda"], seed), BACKLOG_S)
            for seed, name in enumerate(names)
        ]
        expect(page.locator(".wearer[data-level=ok]")).to_have_count(WEARER_COUNT, timeout=180_000)
        lab.annotate("Start stage", "rest")
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable")

        def read_usage():
            """Return the page's and the server's CPU seconds, and the page's heap in MB."""
            metrics = {
                x["name"]: x["value"] for x in devtools.send("Performance.getMetrics")["metrics"]
            }
            server_s = read_process_usage(lab.server.pid)[0]
            return np.array([metrics["ThreadTime"], server_s, metrics["JSHeapUsedSize"] / 1e6])

        def print_steady_load(title):
            before = read_usage()
            page.wait_for_timeout(1000 * SOAK_S)
            devtools.send("HeapProfiler.collectGarbage")
            after = read_usage()
            page_load, server_load, _ = (after - before) / SOAK_S
            print(
                f"{title}: the page uses {page_load:.1%} of a core and {after[2]:.1f} MB of heap, "
                f"and the server {server_load:.1%}"
            )

        print_steady_load("Overview")
        durations_s, cpu_times_s = [], []
        for name in names[:10]:
            page.goto("about:blank")
            before, start_s = read_usage(), time.monotonic()
            page.goto(f"{lab.url}#wearer={name}", wait_until="commit")
            page.wait_for_function(
                "() => document.querySelector('path.line.p')?.getAttribute('d').length > 2000"
            )
            durations_s.append(time.monotonic() - start_s)
            after = read_usage()
            cpu_times_s.append(after[1] - before[1] + after[0] - min(before[0], after[0]))
        print(
            f"A wearer's page loads, with its whole history drawn, in "
            f"{statistics.median(durations_s):.2f} s (at most {max(durations_s):.2f} s), and "
            f"{statistics.median(cpu_times_s):.2f} s of CPU in the page and the server"
        )
        print_steady_load("One wearer")
        save_screenshots(page, "1-long")
        page.click("#back")
        for player in players[20:27]:
            player.close()
        players[4].transforms["eda"] = np.zeros_like
        expect(page.locator(".wearer[data-level=stale]")).to_have_count(7)
        save_screenshots(page, str(WEARER_COUNT))
        peak_mb = read_process_usage(lab.server.pid)[2]
        print(f"The server's peak memory is {peak_mb:.0f} MB")
        lab.assert_page_is_clean()
        assert peak_mb + child_mb < 400


if __name__ == "__main__":
    parts = {"screenshots": run_screenshots, "scale": run_scale}
    with launch_browser() as chromium:
        for part in sys.argv[1:] or parts:
            parts[part](chromium)
