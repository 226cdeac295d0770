"""The wearers as a table that fits a terminal."""

import math
from collections import defaultdict
from itertools import islice

from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from eccrine.dashboard.health import EstimateSummary, WearerSummary
from eccrine.dashboard.state import DashboardState
from eccrine.dashboard.wearer_state import WearerState
from eccrine.output.text import escape_unprintable, format_bars

_LEVELS = {
    "stale": ("stale", "bold red"),
    "trouble": ("check", "bold yellow"),
    "waiting": ("waiting", "cyan"),
    "ok": ("ok", "green"),
}
_FRAME_LINE_COUNT = 4  # the title, a blank line, the header and the count of omitted wearers
_MAX_ADVICE_LINE_COUNT = 3
# The narrowest terminal that shows each column.
_MIN_WIDTHS = {"wearer": 0, "status": 0, "estimate": 0, "φ": 110, "µS": 70, "bpm": 70}
_MIN_WIDTHS |= {"quality": 80, "age": 0, "marker": 110}
_MAX_WIDTH = 160
_RECENT_MARKER_S = 10.0


def render_screen(state: DashboardState, now_s: float, width: int, height: int) -> Group:
    """Render as many wearers as fit, with those who need attention first, and advice below."""
    wearers = state.summarize_wearers(now_s)
    summaries = [summary for _, summary in wearers]
    advice_lines = _render_advice(summaries)
    max_row_count = max(height - _FRAME_LINE_COUNT - len(advice_lines), 1)
    rows: list[dict[str, Text]] = []
    omitted_count = len(wearers)
    for wearer, summary in wearers:
        wearer_rows = _render_rows(wearer, summary, now_s)
        if rows and len(rows) + len(wearer_rows) > max_row_count:
            break
        rows += wearer_rows
        omitted_count -= 1
    names = [
        name
        for name, min_width in _MIN_WIDTHS.items()
        if width >= min_width and any(row.get(name) for row in rows)
    ]
    columns = (_create_column(name, width) for name in names)
    table = Table(*columns, box=None, pad_edge=False, width=min(width, _MAX_WIDTH))
    for row in rows:
        table.add_row(*(row.get(name) for name in names))
    footer = Text(f"and {omitted_count} more" if omitted_count else "", "dim")
    return Group(_render_title(state, summaries, now_s), "", table, footer, *advice_lines)


def _render_title(state: DashboardState, summaries: list[WearerSummary], now_s: float) -> Text:
    liveness = state.get_daemon_liveness(now_s)
    if silent_endpoints := [endpoint for endpoint, is_alive in liveness.items() if not is_alive]:
        return _render_text(
            f"nothing from {', '.join(silent_endpoints)}; is eccrine run running?", "bold red"
        )
    title = _render_text(f"{', '.join(liveness)}  wearers: {len(summaries)}  ", "bold")
    if faulty_count := sum(summary.level in ("stale", "trouble") for summary in summaries):
        title.append(f"need attention: {faulty_count}  ", "yellow")
    statuses = [daemon.status for daemon in state.daemons.values() if daemon.status]
    if any(status.recording_problem for status in statuses):
        return title.append("RECORDING FAILS", "bold red")
    if statuses and all(status.is_recording for status in statuses):
        return title.append("recording", "green")
    return title.append("not recording" if statuses else "", "dim")


def _render_advice(summaries: list[WearerSummary]) -> list[Text]:
    """Render one line for each distinct advice, followed by the wearers that it applies to."""
    names_by_advice: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for summary in summaries:
        for finding in summary.findings:
            if finding.advice:
                names_by_advice[finding.advice][summary.name] = None
    return [
        _render_text(f"{advice} ({', '.join(names)})", "yellow")
        for advice, names in islice(names_by_advice.items(), _MAX_ADVICE_LINE_COUNT)
    ]


def _create_column(name: str, width: int) -> Column:
    return Column(
        name,
        justify="right" if name in ("µS", "bpm", "quality", "age") else "left",
        no_wrap=True,
        max_width=width // 6 if name in ("wearer", "marker") else None,
        ratio=1 if name == "estimate" else None,
    )


def _render_rows(
    wearer: WearerState, summary: WearerSummary, now_s: float
) -> list[dict[str, Text]]:
    """Render a row for the findings, if there are any, and a row for each estimate."""
    status_text, style = _LEVELS[summary.level]
    reasons = [finding.reason for finding in summary.findings]
    if summary.ready_in_s is not None:  # first, since a narrow terminal truncates the line
        reasons.insert(0, f"ready in {math.ceil(summary.ready_in_s)} s")
    rows = [{"estimate": _render_text("; ".join(reasons), style)}] if reasons else []
    for estimate in summary.estimates:
        if estimate.p is not None:
            phi = wearer.get_current_phi(estimate.model, now_s)
            rows.append(
                {
                    "estimate": _render_estimate(estimate),
                    "φ": _render_text(format_bars(phi.phi) if phi else ""),
                }
            )
    first, *others = rows or [{}]
    marker = wearer.last_marker
    is_recent = marker and marker.elapsed_s > wearer.elapsed_s - _RECENT_MARKER_S
    first |= {
        "wearer": _render_text(summary.name),
        "status": _render_text(status_text, style),
        "µS": _render_number("{:.2f}", summary.eda),
        "bpm": _render_number("{:.0f}", summary.bpm),
        "quality": _render_text("motion", "yellow")
        if summary.artefact
        else _render_number("{:.2f}", summary.quality),
        "age": _render_number("{:.0f} s", summary.age_s),
        "marker": _render_text(marker.label, "" if is_recent else "dim")
        if marker
        else _render_text(""),
    }
    return [first, *others]


def _render_estimate(estimate: EstimateSummary) -> Text:
    assert estimate.band
    low, high = estimate.band
    model = "" if estimate.model == estimate.label else f"{estimate.model}: "
    text = _render_text(f"{model}{estimate.label} ").append(f"{estimate.p:.2f}", "bold")
    return text.append(f" ({low:.2f} to {high:.2f})", "dim")


def _render_number(template: str, value: float | None) -> Text:
    return _render_text("" if value is None else template.format(value))


def _render_text(text: str, style: str = "") -> Text:
    """Unlike a str, a Text is not read as markup."""
    return Text(escape_unprintable(text), style, no_wrap=True, overflow="ellipsis")
