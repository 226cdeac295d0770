"""Names, bookmarks, untrusted text, contrast and keyboard access."""

import numpy as np
from playwright.sync_api import expect

from eccrine.devices.simulator import Stage, simulate

EDA = simulate([Stage("rest", 900)], rate_hz=4)
MARKUP = "<img src=x onerror=alert(1)>"

# Returns the visible texts whose WCAG contrast with their composited background is under 4.5.
FIND_LOW_CONTRAST = """() => {
  const parse = (colour) => [...colour.match(/[\\d.]+/g).map(Number), 1].slice(0, 4);
  const blend = ([r, g, b, a], under) => [r, g, b].map((x, k) => a * x + (1 - a) * under[k]);
  const getBackground = (node) =>
    node ? blend(parse(getComputedStyle(node).backgroundColor), getBackground(node.parentElement))
         : [255, 255, 255];
  const getLuminance = (colour) => colour
    .map((x) => (x / 255 <= 0.04045 ? x / 255 / 12.92 : ((x / 255 + 0.055) / 1.055) ** 2.4))
    .reduce((sum, x, k) => sum + x * [0.2126, 0.7152, 0.0722][k], 0.05);
  const hasText = (node) => [...node.childNodes].some((x) => x.nodeType === 3 && x.data.trim());
  return [...document.body.querySelectorAll("*")]
    .filter((node) => hasText(node) && node.checkVisibility())
    .filter((node) => {
      const background = getBackground(node);
      const colour = blend(parse(getComputedStyle(node).color), background);
      const pair = [colour, background].map(getLuminance);
      return Math.max(...pair) / Math.min(...pair) < 4.5;
    })
    .map((node) => node.textContent);
}"""
LIST_CONTROLS = """() =>
  [...document.querySelectorAll("a, button, input, select, summary, .timeline")]
  .filter((node) => node.checkVisibility())"""


def test_similar_and_equal_names_are_told_apart_and_unknown_bookmark_is_reported(lab, page):
    daemons = [lab.start_daemon("--no-phi") for _ in range(2)]  # both read every stream
    lab.start_dashboard(*daemons)
    names = [f"psychophysiology-lab-wristband-participant-{number}" for number in (101, 102)]
    _players = [lab.add_wearer(name, EDA) for name in names]
    page.goto(f"{lab.url}#wearer=nobody")
    expect(page.locator("#notice")).to_contain_text("There is no wearer named “nobody”")
    identities = page.locator(".wearer .identity")
    expect(identities).to_have_text([name + x.endpoint for name in names for x in daemons])
    assert identities.evaluate_all("(nodes) => nodes.every((x) => x.scrollWidth <= x.clientWidth)")
    identities.nth(3).click()
    expect(page.locator("#detail h1")).to_have_text(names[1])
    expect(page.locator("#detail .daemon")).to_have_text(daemons[1].endpoint)
    page.goto(f"{lab.url}#wearer={names[0]}")
    expect(page.locator("#notice")).to_contain_text("Several daemons")


def test_text_stays_text_with_enough_contrast_and_keyboard_access(lab, page):
    lab.start_console()
    lab.add_wearer(MARKUP, EDA, 130)
    lab.add_wearer("detached", EDA, 10, eda=np.zeros_like)
    lab.add_wearer("new", EDA)
    leaver = lab.add_wearer("left", EDA, 5)
    expect(page.locator(".wearer[data-level=ok] .name")).to_have_text(MARKUP)
    expect(page.locator(".wearer")).to_have_count(4)
    leaver.close()
    for button_name in "Start stage", "Add marker", "Add note":
        lab.annotate(button_name, MARKUP)
    expect(page.locator("#stage-name")).to_have_text(MARKUP)
    expect(page.locator("#attention")).to_have_text("2 need attention")
    expect(page.locator(".result")).to_have_count(0)
    check_accessibility(page)

    page.locator(".wearer[data-level=ok] a").press("Enter")
    expect(page.locator("#detail h1")).to_be_focused()
    page.locator(".sensitivity summary").press("Enter")
    expect(page.locator(".features .bar-row", has_text="nSCR")).to_contain_text("sweat responses")
    expect(page.locator(".contributions")).to_contain_text("Sweat responses")
    expect(page.locator("#stimuli button")).to_have_text(MARKUP)
    check_accessibility(page)
    expect(page.locator("img")).to_have_count(0)


def check_accessibility(page):
    for scheme in "dark", "light":
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(FIND_LOW_CONTRAST) == []
    page.evaluate("addEventListener('focusin', (event) => (event.target.wasFocused = true))")
    page.focus(".brand")
    for _ in range(len(page.evaluate(LIST_CONTROLS)) + 3):
        page.keyboard.press("Tab")
    unreached = f"({LIST_CONTROLS})().filter((x) => !x.wasFocused).map((x) => x.outerHTML)"
    assert page.evaluate(unreached) == []
