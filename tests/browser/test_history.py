"""The history across restarts and changes of person, its stages, and zoom and pan."""

from dataclasses import replace

from playwright.sync_api import expect

from eccrine.core.signals import EventMarker, Recording
from eccrine.devices.simulator import Stage, simulate

EDA = simulate([Stage("rest", 1200)], rate_hz=4)


def create_recording(*markers):
    return replace(Recording.from_signals(EDA), markers=tuple(EventMarker(*x) for x in markers))


def wait_for_eda_coverage(page, fraction):
    """Wait until the EDA curve starts at the left edge, and covers `fraction` of the plot."""
    page.wait_for_function(
        """(fraction) => {
          const path = document.querySelector(".chart path.line.eda")?.getAttribute("d") ?? "";
          const xs = [...path.matchAll(/[ML](-?[\\d.]+)/g)].map((match) => Number(match[1]));
          return xs[0] < 10 && new Set(xs.map((x) => Math.floor(x / 10))).size > 100 * fraction;
        }""",
        arg=fraction,
    )


def test_history_survives_restarts_of_daemon_and_dashboard(lab, page, tmp_path):
    daemon = lab.start_console("--record", tmp_path)
    lab.add_wearer("ann", create_recording((1, "rest"), (100, "task"), (200, "recovery")), 600)
    stages = page.locator("#history .stage-key")
    expect(stages).to_have_text(["rest", "task", "recovery"])  # older than 5 minutes
    wait_for_eda_coverage(page, 0.95)

    daemon.terminate()
    expect(page.locator("#alerts")).to_contain_text("No connection")
    expect(page.locator(".estimate .value")).to_have_text("–")
    daemon.wait()
    lab.start_daemon("--bind", daemon.endpoint, "--record", tmp_path)
    expect(page.locator("#stage-strip .restart")).to_have_text("Restart")
    expect(stages).to_contain_text(["rest", "task", "recovery"])

    lab.server.kill()
    expect(page.locator("#alerts")).to_contain_text("Not live")
    expect(page.locator("#detail")).to_have_attribute("data-level", "stale")
    lab.server.wait()
    lab.start_dashboard(daemon, port=lab.port)
    expect(page.locator("#alerts")).to_be_hidden()
    lab.annotate("Add note", "the open page gets the new token")
    page.reload()
    expect(stages).to_contain_text(["rest", "task", "recovery"])
    expect(page.locator("#stage-strip .restart")).to_have_count(1)
    wait_for_eda_coverage(page, 0.8)


def test_change_of_person_is_visible(lab, page, cli):
    daemon = lab.start_console()
    lab.add_wearer("ann", create_recording((1, "rest")), 130)
    expect(page.locator("#detail")).to_have_attribute("data-level", "ok")
    assert cli("control", "baseline", "ann", "--connect", daemon.endpoint)[0] == 0
    expect(page.locator("#person")).to_have_text("Person 2")
    expect(page.locator("#stage-strip .person")).to_have_text("New person")
    expect(page.locator("#stage-name")).to_have_text("None")
    expect(page.locator(".estimate .value")).to_have_text("–")
    lab.press_button("This person", "#history")
    expect(page.locator("#stage-strip .stage")).to_have_count(0)


def test_stage_stays_in_view_after_15_stimuli(lab, page):
    lab.start_console()
    recording = create_recording((5, "stroop"), *((8 + 2 * k, f"word {k}") for k in range(15)))
    for name in "ann", "bob":
        lab.add_wearer(name, recording, 50)
    expect(page.locator(".wearer .stage")).to_have_count(2)
    expect(page.locator("#stage-name")).to_have_text("stroop")
    expect(page.locator("#group-header .stage")).to_have_text("stroop")
    lab.open_wearer("ann")
    expect(page.locator("#stimuli tbody tr")).to_have_count(15)
    expect(page.locator("#detail .log .label")).to_have_text("Stage: stroop")
    expect(page.locator("#stage-name")).to_have_text("stroop")
    lab.press_button("word 14")
    lab.press_button("Show as a stage")
    expect(page.locator("#stage-name")).to_have_text("word 14")


def test_keyboard_and_pointer_zoom_and_pan(lab, page):
    lab.start_console()
    lab.add_wearer("ann", create_recording((1, "rest"), (200, "task")), 400)
    stages, timeline = page.locator("#stage-strip .stage"), page.locator("#history .timeline")
    expect(stages).to_have_text(["rest", "task"])
    wait_for_eda_coverage(page, 0.95)
    for key in "++":
        timeline.press(key)
    expect(stages).to_have_text(["task"])
    for _ in range(20):
        timeline.press("ArrowLeft")
    expect(stages).to_have_text(["rest"])
    box = page.locator("#stage-strip").bounding_box()
    for _ in range(2):
        page.mouse.move(box["x"] + 0.9 * box["width"], box["y"] + 10)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.1 * box["width"], box["y"] + 10, steps=3)
        page.mouse.up()
    expect(stages).to_have_text(["rest", "task"])
    timeline.press("0")
    expect(page.locator("#history [aria-pressed=true]")).to_have_text("All")
