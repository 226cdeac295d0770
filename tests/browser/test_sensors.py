"""The sensor check and the countdown."""

import re

import numpy as np
from playwright.sync_api import expect

from eccrine.core.signals import Recording
from eccrine.devices.simulator import ELECTRODES, Stage, simulate, simulate_ecg, simulate_eeg

REST = [Stage("rest", 600)]
NONEMPTY_PATH = re.compile("L")


def test_zero_eeg_without_ecg_needs_attention(lab, page):
    lab.start_console("--model", "workload")
    lab.add_wearer("ann", simulate_eeg(REST), 30, eeg=np.zeros_like)
    expect(page.locator("#attention")).to_have_text("1 needs attention")
    expect(page.locator("#status")).to_contain_text("every electrode")
    expect(page.locator(".heading .pill").first).to_have_text("Check")


def test_flat_and_disconnected_electrodes_are_both_named(lab, page):
    lab.start_console("--model", "workload")
    player = lab.add_wearer(
        "ann", Recording.from_signals(simulate_eeg(REST), simulate_ecg(REST)), 65
    )
    expect(page.locator("#detail")).to_have_attribute("data-level", "ok")
    rng = np.random.default_rng(0)

    def corrupt_electrodes(values):
        values = values.copy()
        values[:, ELECTRODES.index("F3")] = 0
        values[:, ELECTRODES.index("O1")] = rng.normal(0, 2000, len(values))
        return values

    player.transforms["eeg"] = corrupt_electrodes
    expect(page.locator(".electrode[data-level=trouble] text")).to_have_text(["F3", "O1"])
    expect(page.locator("#status")).to_contain_text(re.compile("F3.*O1"))
    assert "100%" not in page.inner_text("#readings")


def test_lost_contact_gets_advice_and_restored_contact_is_reported(lab, page):
    lab.start_console()
    player = lab.add_wearer("ann", simulate(REST, rate_hz=4), 130)
    expect(page.locator("#detail")).to_have_attribute("data-level", "ok")
    player.transforms["eda"] = np.zeros_like
    zero_start_s = player.played_s
    expect(page.locator("#status .reason")).to_contain_text("no skin contact")
    expect(page.locator("#status .advice")).to_contain_text("electrodes")
    page.wait_for_timeout(1000 * max(zero_start_s + 4 - player.played_s, 0))
    player.transforms.clear()
    expect(page.locator("#status .reason")).to_have_text("Contact is back", timeout=10_000)
    expect(page.locator(".heading .pill").first).to_contain_text("Ready in")
    expect(page.locator(".sensor .pill")).to_have_text("Good")
    expect(page.locator("#attention")).to_be_hidden()
    # The signal is drawn again while the model's window refills: a second run, after the gap.
    expect(page.locator(".chart path.line.eda")).to_have_attribute("d", re.compile("h0M.*L"))
    expect(page.locator("[data-name=eda] path.fault")).to_have_attribute("d", re.compile("Z"))


def test_new_wearer_has_a_trace_at_once_and_one_countdown(lab, page):
    lab.start_console()
    player = lab.add_wearer("ann", simulate(REST, rate_hz=4))
    expect(page.locator(".sensor .trace path")).to_have_attribute("d", NONEMPTY_PATH)
    expect(page.locator(".chart path.line.eda")).to_have_attribute("d", NONEMPTY_PATH)
    assert player.played_s < 8  # before the first `eda` message
    countdowns_s = []
    while (text := page.locator(".heading .pill").first.inner_text()) != "Live":
        if match := re.fullmatch(r"Ready in (\d+) s", text):
            countdowns_s.append(int(match[1]))
            assert len(re.findall(r"\d+ s\b", page.inner_text("#status"))) == 0
        assert player.played_s < 200
        player.skip_ahead(8)
        page.wait_for_timeout(800)
    assert countdowns_s == sorted(countdowns_s, reverse=True)
    assert countdowns_s[0] > 105 and countdowns_s[-1] < 30
