"""The recording, the controls and their guards."""

import http.server
import re
import resource
import threading

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from eccrine.devices.formats.loader import read_eda, read_recording
from eccrine.devices.formats.session_records import read_records
from eccrine.devices.simulator import Stage, simulate
from tests.helpers.lsl import create_outlet
from tests.helpers.support import MessageListener

EDA = simulate([Stage("rest", 900)], rate_hz=4)


def test_missing_and_failed_recording_and_refused_stream_are_in_view(lab, page, tmp_path):
    daemon = lab.start_console("--record-dir", tmp_path)
    lab.add_wearer("ann", EDA, 10)
    status = page.locator("#recording-status")
    expect(status).to_have_text("Not recording")
    lab.press_button("Start recording")
    expect(status).to_have_text("● Recording")
    (path,) = tmp_path.glob("*.avro")
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (path.stat().st_size, limits[1]))
    expect(status).to_have_text("Recording has failed")
    expect(page.locator(".alert[data-level=stale]")).to_contain_text("cannot be written")
    expect(page).to_have_title(re.compile("cannot be written"))
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, limits)
    expect(status).to_have_text("● Recording")
    lab.press_button("Acknowledge")
    expect(page.locator("#system")).to_contain_text("1 error")

    outlet = create_outlet("amplifier", "EEG", 128, labels=1025)
    expect(page.locator("#alerts")).to_contain_text(outlet.get_info().name())
    page.mouse.wheel(0, 2000)
    expect(page.locator("#alerts")).to_be_in_viewport()


def test_wearers_who_left_are_dismissed_together(lab, page):
    lab.start_console("--no-phi")
    players = [lab.add_wearer(f"p{number}", EDA, 5) for number in range(1, 10)]
    expect(page.locator(".wearer[data-level=waiting]")).to_have_count(9)
    for player in players[:7]:
        player.close()
    expect(page.locator("#attention")).to_have_text("7 need attention")
    lab.press_button("Dismiss these 7")
    expect(page.locator(".result")).to_contain_text("Dismissed 7 wearers")
    page.wait_for_timeout(2500)  # two heartbeats, which must not list them again
    expect(page.locator(".wearer .name")).to_have_text(["p8", "p9"])
    expect(page.locator("#attention")).to_be_hidden()


def test_calibration_shows_progress_and_can_be_reset(lab, page):
    lab.start_console("--no-phi")
    stages = [Stage("rest", 330), Stage("stress", 400)]
    player = lab.add_wearer("ann", simulate(stages, rate_hz=4), 130)
    expect(page.locator("#detail")).to_have_attribute("data-level", "ok")
    for label, outcome in ("rest", "waiting"), ("stress", "ok"):
        lab.press_button("Calibrate…")
        page.select_option("#calibration-label", label)
        lab.press_button("Start", "dialog")
        expect(page.get_by_role("button", name="End now")).to_be_visible()
        expect(page.locator("#calibration progress")).to_have_count(2)
        player.skip_ahead(220)
        expect(page.get_by_role("button", name="End now")).to_be_hidden()
        expect(page.locator("#calibration .banner")).to_have_attribute("data-level", outcome)
    expect(page.locator(".estimate .caption")).to_contain_text("calibrated")
    lab.press_button("Reset", "#calibration")
    lab.press_button("Reset", "dialog")
    expect(page.locator("#calibration")).to_be_hidden()
    expect(page.locator(".estimate .caption")).not_to_contain_text("calibrated")


def test_failed_control_is_shown(lab, page):
    daemon = lab.start_console()
    lab.add_wearer("ann", EDA, 5)
    expect(page.locator("#detail h1")).to_have_text("ann")
    daemon.kill()
    expect(page.locator("#alerts")).to_contain_text("No connection")
    page.fill("#annotation", "rest")
    lab.press_button("Start stage")
    expect(page.locator(".result")).to_contain_text("Failed: nothing from")
    expect(page.locator("#annotation")).to_have_value("rest")


def test_other_origin_and_missing_token_change_nothing(lab, page, browser):
    daemon = lab.start_console()
    token = page.request.get(f"{lab.url}view").json()["token"]
    body = {"daemon": daemon.endpoint, "request": {"command": "start-recording"}}
    post = """([url, body, options]) =>
      fetch(url, {method: "POST", body: JSON.stringify(body), ...options})
        .then((response) => response.status, () => "blocked")"""
    url, headers = f"{lab.url}control", {"X-Eccrine-Token": token}
    assert page.evaluate(post, [url, body, {}]) == 403

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler
    ) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        with browser.new_page() as other_page:
            other_page.goto(f"http://127.0.0.1:{site.server_port}/")
            assert other_page.evaluate(post, [url, body, {"headers": headers}]) == "blocked"
            assert other_page.evaluate(post, [url, body, {"mode": "no-cors"}]) in (0, "blocked")
        site.shutdown()
    listener = MessageListener(daemon.endpoint)
    with listener.socket:
        assert not listener.wait_for_next(kind="status")["is_recording"]
        assert page.evaluate(post, [url, body, {"headers": headers}]) == 200
        listener.wait_for_next(kind="status", is_recording=True)


def test_study_run_from_the_page_gives_the_manifest(lab, page, cli, data, tmp_path):
    """Two wrists of Stress-Predict. The second device passes to a new person before `recovery`."""
    daemon = lab.start_console("--no-phi")
    lab.press_button("Start recording")
    expect(page.locator("#recording-status")).to_have_text("● Recording")
    signals = {
        name: read_eda(data / f"stress-predict/Raw_data/{name}/EDA.csv") for name in ("S02", "S03")
    }
    players = {name: lab.add_wearer(name, signal, 20) for name, signal in signals.items()}
    listener = MessageListener(daemon.endpoint)
    lab.callback(listener.socket.close, 0)

    def play_for(duration_s):
        for name, player in players.items():
            end_s = int(player.played_s + duration_s)
            player.skip_ahead(duration_s)
            listener.wait_for_message(kind="quality", wearer=name, elapsed_s=end_s)

    def run_timed(action, *args):
        """Return the interval of each player's recording in which the action took place."""
        before_s = {name: player.played_s for name, player in players.items()}
        action(*args)
        return {name: (before_s[name] - 1, player.played_s + 1) for name, player in players.items()}

    def end_stage():
        lab.press_button("End stage")
        expect(page.locator("#stage-name")).to_have_text("None")

    def start_new_person():
        page.click(".wearer a:has-text('S03')")
        lab.press_button("New person…")
        lab.press_button("Hand over")
        expect(page.locator("#person")).to_have_text("Person 2")
        page.click("#back")
        expect(page.locator("#overview")).to_be_visible()

    play_for(20)
    expect(page.locator(".wearer")).to_have_count(2)
    times = {"rest": run_timed(lab.annotate, "Start stage", "rest")}
    play_for(200)
    lab.annotate("Add note", "a door slammed")
    times["interview"] = run_timed(lab.annotate, "Start stage", "interview")
    play_for(100)
    lab.annotate("Add marker", "question")
    play_for(100)
    times["interview end"] = run_timed(end_stage)
    play_for(30)
    start_new_person()
    play_for(30)
    times["recovery"] = run_timed(lab.annotate, "Start stage", "recovery")
    play_for(150)
    times["recovery end"] = run_timed(end_stage)
    lab.press_button("Stop recording", "header")
    lab.press_button("Stop recording", "dialog")
    expect(page.locator("#recording-status")).to_have_text("Not recording")

    directory = tmp_path / "recordings"
    assert cli("dataset", "recording", directory, "--labels", "rest,interview,recovery")[0] == 0
    rows = pd.read_csv(directory / "manifest.csv")
    assert sorted(zip(rows.subject, rows.label, strict=True)) == [
        *[("S02", "interview"), ("S02", "recovery"), ("S02", "rest")],
        *[("S03", "interview"), ("S03", "rest"), ("S03.2", "recovery")],
    ]
    for row in rows.itertuples():
        # Locate the row's samples in the source file, and compare that with the clicks.
        name = row.subject.partition(".")[0]
        eda = read_recording(directory / row.file, trial=row.trial).signals["eda"]
        values = eda.values[(eda.times_s >= row.start_s) & (eda.times_s < row.end_s)]
        windows = np.lib.stride_tricks.sliding_window_view(signals[name].values, len(values))
        (start_index,) = np.flatnonzero((windows == values).all(axis=1))
        end_key = "interview" if row.label == "rest" else f"{row.label} end"
        for key, index in (row.label, start_index), (end_key, start_index + len(values)):
            assert times[key][name][0] <= index / 4 <= times[key][name][1]
    (path,) = directory.glob("*.avro")
    assert {"Marked", "Noted", "Rebaselined"} <= {name for name, _ in read_records(path)}
