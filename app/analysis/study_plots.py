"""Plots of a study: conditions, averaged epochs, and one recording's overview."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from eccrine.analysis.columns import MEASURES, get_measure
from eccrine.analysis.figures import LEGEND_OPTIONS, NotebookFigure, use_plot_style
from eccrine.analysis.summary_job import RecordingSummary
from eccrine.core.errors import InputError

CONDITION_COLORS = ("#4c78a8", "#54a24b", "#b279a2", "#72b7b2", "#eeca3b", "#9d755d", "#ff9da6")
EXCLUSION_COLORS = {"motion": "#f58518", "gap": "#8a929b", "bad signal": "#e45756"}

_COLUMN_COUNT = 4
_MAX_EPOCH_CURVES = 10
_EVENT_TITLES = {
    "magnitude_us": "Magnitude (µS)",
    "amplitude_us": "Amplitude (µS)",
    "response_probability": "Response probability",
    "latency_s": "Latency (s)",
}
_EXCLUDED_SIGNALS = {"EDA (µS)": "eda", "Heart rate (bpm)": "heart"}


@use_plot_style
def plot_conditions(
    table: pd.DataFrame, measures: Sequence[str] = (), condition: str | None = None
) -> NotebookFigure:
    """Plot each subject's mean of `measures` in each condition, and the mean over subjects."""
    default_columns = [name for name in ("condition", "label") if name in table][:1]
    keys = [condition] if condition else default_columns + ["event"] * ("event" in table)
    if unknown := [name for name in ("subject", *keys, *measures) if name not in table]:
        raise InputError(f"the table has no column {unknown[0]!r}")
    groups = (
        table[keys].astype("string").fillna("").apply(_join_names, axis=1, result_type="reduce")
    )
    names = measures or [
        name
        for name in table
        if (name in MEASURES or name in _EVENT_TITLES or name.startswith("p_"))
        and name not in ("p_rest", "mean_nn_ms")
        and not name.endswith("_change")
        and table[name].notna().any()
    ]
    if not names:
        raise InputError("the table has no measure with a value")
    column_count = min(len(names), _COLUMN_COUNT)
    row_count, order = -(-len(names) // column_count), list(groups.unique())
    figure = NotebookFigure((3 * column_count, 2.8 * row_count))
    for index, name in enumerate(names, 1):
        axes, positions = figure.add_subplot(row_count, column_count, index), np.arange(len(order))
        means = table[name].astype(float).groupby([table.subject, groups]).mean().unstack()
        means = means.reindex(columns=order).dropna(how="all")
        axes.plot(positions, means.to_numpy().T, ".-", color="#9aa5b1", lw=0.7, ms=4, alpha=0.7)
        axes.errorbar(
            positions, means.mean(), means.sem(), fmt="o-", color="#1f4e8c", capsize=4, zorder=3
        )
        is_crowded = len(order) * max(map(len, order)) > 26
        axes.set_xticks(
            positions, order, rotation=35 * is_crowded, ha="right" if is_crowded else "center"
        )
        title = _EVENT_TITLES.get(name) or get_measure(name).title
        axes.set_title(f"{title}, n = {len(means)}", fontsize=10)
        axes.set_xlim(-0.4, len(order) - 0.6)
    return figure


@use_plot_style
def plot_epochs(epochs: pd.DataFrame) -> NotebookFigure:
    """Plot the grand average and its standard error, for the most frequent events."""
    if epochs.empty:
        raise InputError("there is no epoch: no event with usable EDA lies in a span")
    groups = epochs[["condition", "event"]].fillna("").astype(str).apply(_join_names, axis=1)
    frequent = epochs.trial_count.groupby(groups, sort=False).sum().nlargest(_MAX_EPOCH_CURVES)
    figure, lines, labels = NotebookFigure((9, 3.6)), [], []
    axes = figure.add_subplot()
    for name, rows in epochs.groupby(groups, sort=False):
        if name in frequent:
            curve = rows.groupby("time_s").eda_change_us.agg(["mean", "sem"])
            lines += axes.plot(curve.index, curve["mean"])
            bounds = curve["mean"] - curve["sem"], curve["mean"] + curve["sem"]
            axes.fill_between(curve.index, *bounds, color=lines[-1].get_color(), alpha=0.2, lw=0)
            labels.append(f"{name} (n = {rows.subject.nunique()})")
    axes.axvline(0, color="black", lw=0.8)
    axes.set(xlabel="Time from the event (s)", ylabel="Change in EDA (µS)")
    axes.legend(lines, labels, **LEGEND_OPTIONS)
    return figure


@use_plot_style
def plot_recording(summary: RecordingSummary, conditions: Sequence[str]) -> NotebookFigure:
    """Plot the traces below the spans. `conditions` are the study's, which fix the colors."""
    # Fixed margins, because a layout engine would double the time of a report.
    height = 0.75 + 0.85 * len(summary.traces)
    figure = NotebookFigure((11, height), layout="none")
    margins = {"left": 0.06, "right": 0.99, "top": 0.99, "bottom": 0.45 / height, "hspace": 0.15}
    ratios = [0.3] + [1.0] * len(summary.traces)
    grid = figure.add_gridspec(len(ratios), height_ratios=ratios, **margins)  # type: ignore[arg-type]
    bar, *panels = (figure.add_subplot(cell) for cell in grid)  # type: ignore[attr-defined]
    end_s = max(summary.duration_s, 1.0)
    bar.set(xlim=(0, end_s), ylim=(0, 1))
    bar.set_axis_off()
    for span in summary.spans:
        color = CONDITION_COLORS[conditions.index(span.condition) % len(CONDITION_COLORS)]
        for axes in (bar, *panels):
            alpha = 0.55 if axes is bar else 0.08
            axes.axvspan(span.start_s, span.end_s, facecolor=color, edgecolor="white", alpha=alpha)
        character_count = int(160 * (min(span.end_s, end_s) - span.start_s) / end_s)
        if character_count >= 3:
            center_s = (span.start_s + min(span.end_s, end_s)) / 2
            bar.text(
                center_s, 0.45, span.condition[:character_count], ha="center", va="center", size=8
            )
    for axes, (title, trace) in zip(panels, summary.traces.items(), strict=True):
        axes.plot(*trace, color="#1c2127", lw=0.6)
        exclusions = summary.exclusions.get(_EXCLUDED_SIGNALS.get(title, ""), [])
        axes.broken_barh(
            [(x.start_s, x.end_s - x.start_s) for x in exclusions],
            (0, 1),
            transform=axes.get_xaxis_transform(),
            facecolors=[
                EXCLUSION_COLORS[_classify_exclusion(x.rejection.code)] for x in exclusions
            ],
            alpha=0.4,
        )
        axes.set_xlim(0, end_s)
        axes.set_ylabel(title.replace(" (", "\n("), size=8)
        axes.tick_params(labelsize=7)
        axes.locator_params("y", nbins=3)
        if title.startswith("p_"):
            axes.set_ylim(0, 1)
        if axes is not panels[-1]:
            axes.set_xticks([])
    panels[-1].set_xlabel("Time (s)", size=8)
    return figure


def _classify_exclusion(code: str) -> str:
    is_gap = code in ("missing_samples", "not_recorded", "clock")
    return "gap" if is_gap else "motion" if code == "motion" else "bad signal"


def _join_names(names: pd.Series) -> str:
    return ": ".join(filter(None, names)) or "all"
