"""Headless Chromium, real daemons and simulated wearers, for the browser tests and benchmark."""

import shutil
import threading
from contextlib import ExitStack, contextmanager
from urllib.parse import urlencode, urlsplit

import numpy as np
import pylsl
from playwright.sync_api import expect, sync_playwright

from eccrine.devices.lsl.outlets import OutletGroup
from tests.helpers.support import FREE_PORT, CommandProcess, as_recording

TIMEOUT_MS = 60_000

_CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
_PUSH_INTERVAL_S = 0.25


@contextmanager
def launch_browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    assert executable, "the browser tests need chromium on PATH"
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=_CHROMIUM_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


class WearerPlayer:
    """Plays a recording over LSL: `backlog_s` at once, and the rest in real time.

    `transforms` maps a signal kind to a function that alters each chunk's values. Players with
    equal `backlog_s` and `start_s` (an LSL time; by default, that of connection) are in step.
    """

    def __init__(self, name, signals, backlog_s, start_s=None):
        recording = as_recording(signals)
        self.transforms, self.played_s, self.start_s = {}, 0.0, start_s
        self._backlog_s, self._origin_s = backlog_s, None
        group = OutletGroup(name, f"device-{name}", list(recording.signals), replay_s=backlog_s)
        self._tracks = [
            (
                kind,
                group.create_signal_outlet(kind, x.rate_hz, x.channel_names),
                x.times_s,
                x.values,
            )
            for kind, x in recording.signals.items()
        ]
        if recording.markers:
            times_s, labels = zip(*recording.markers, strict=True)
            outlet = group.create_marker_outlet()
            self._tracks.insert(0, ("", outlet, np.array(times_s), np.array(labels, object)))

    def skip_ahead(self, duration_s):
        """Send the next `duration_s` at once."""
        self._backlog_s += duration_s

    def close(self):
        self._tracks = []

    def push_due_samples(self):
        tracks = self._tracks
        if self._origin_s is None:
            if not all(outlet.have_consumers() for _, outlet, _, _ in tracks):
                return
            self.start_s = self.start_s or pylsl.local_clock()
            self._origin_s = self.start_s - self._backlog_s
        end_s = self._backlog_s + pylsl.local_clock() - self.start_s
        for kind, outlet, times_s, values in tracks:
            due = slice(*times_s.searchsorted([self.played_s, end_s]))
            if due.stop > due.start:
                chunk = self.transforms.get(kind, np.asarray)(values[due])
                outlet.push_chunk(chunk, (self._origin_s + times_s[due]).tolist())
        self.played_s = end_s


class Lab(ExitStack):
    """Owns the processes, the players and a page. A script error on the page fails the test."""

    def __init__(self, browser):
        super().__init__()
        self._players, self._errors, self._hosts = [], [], set()
        context = browser.new_context(viewport={"width": 1440, "height": 900})
        self.callback(context.close)
        self.page = context.new_page()
        self.page.set_default_timeout(TIMEOUT_MS)
        self.page.on("pageerror", self._errors.append)
        self.page.on("console", self._record_console_error)
        self.page.on("request", lambda request: self._hosts.add(urlsplit(request.url).hostname))
        stop = threading.Event()
        thread = threading.Thread(target=self._play_wearers, args=[stop])
        thread.start()
        self.callback(self._players.clear)
        self.callback(lambda: [player.close() for player in self._players])
        self.callback(thread.join)
        self.callback(stop.set)

    def start_process(self, *args):
        process = CommandProcess(*args)
        self.callback(process.communicate)
        self.callback(process.kill)
        return process

    def start_daemon(self, *args):
        daemon = self.start_process("run", *FREE_PORT, *args)
        daemon.endpoint = daemon.wait_for_endpoint()
        return daemon

    def start_dashboard(self, *daemons, port=0):
        options = [option for daemon in daemons for option in ("--connect", daemon.endpoint)]
        self.server = self.start_process("dashboard", *options, "--port", port)
        self.url = self.server.wait_for(r"http://\S+")
        self.port = urlsplit(self.url).port

    def start_console(self, *daemon_args):
        """Start a daemon and a dashboard, open the page, and return the daemon."""
        daemon = self.start_daemon(*daemon_args)
        self.start_dashboard(daemon)
        self.page.goto(self.url)
        expect(self.page.locator("#system")).to_contain_text("error")
        return daemon

    def add_wearer(self, name, signals, backlog_s=0.0, start_s=None, **transforms):
        player = WearerPlayer(name, signals, backlog_s, start_s)
        player.transforms = transforms
        self._players.append(player)
        return player

    def open_wearer(self, name):
        self.page.goto(f"{self.url}#{urlencode({'wearer': name})}")
        expect(self.page.locator("#detail h1")).to_have_text(name)

    def press_button(self, name, scope="body"):
        self.page.locator(scope).get_by_role("button", name=name, exact=True).click()

    def annotate(self, button_name, text):
        """Submit the form, and wait until the request has succeeded."""
        self.page.fill("#annotation", text)
        self.press_button(button_name)
        expect(self.page.locator("#annotation")).to_have_value("")

    def assert_page_is_clean(self):
        assert not self._errors
        assert self._hosts <= {"127.0.0.1", "localhost"}

    def _record_console_error(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self._errors.append(message.text)

    def _play_wearers(self, stop):
        while not stop.wait(_PUSH_INTERVAL_S):
            for player in list(self._players):
                player.push_due_samples()
