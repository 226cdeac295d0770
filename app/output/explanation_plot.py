"""The plot of `eccrine explain`."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from eccrine.analysis.figures import NotebookFigure, save_figure, use_plot_style
from eccrine.core.arrays import FloatArray
from eccrine.models import decompose
from eccrine.models.phgp.explain import Explanation

_UPPER_COLOR, _LOWER_COLOR = "#d5e2f0", "#5b8fc7"


@use_plot_style
def plot_explanation(explanation: Explanation, eda: FloatArray, rate_hz: float, path: Path) -> None:
    """Write the window `eda`, in µS and possibly empty, its contributions and its φ to `path`."""
    figure = NotebookFigure((11, max(6.5, 0.3 * len(explanation.features))))
    if len(eda):
        layout: Any = [["signal", "contributions"], ["patches", "features"]]
        panels = figure.subplot_mosaic(layout, width_ratios=[3, 1], height_ratios=[2, 3])
        _plot_window(explanation, eda, rate_hz, panels["signal"], panels["patches"])
    else:
        panels = figure.subplot_mosaic([["contributions", "features"]])
    _plot_contributions(explanation, panels["contributions"])
    axes, bounds = panels["features"], explanation.features
    axes.barh(list(bounds), [x.upper for x in bounds.values()], color=_UPPER_COLOR)
    axes.barh(list(bounds), [x.lower for x in bounds.values()], color=_LOWER_COLOR)
    axes.set(xlabel="φ of a feature")
    axes.invert_yaxis()
    figure.suptitle(explanation.title)
    figure.supxlabel(textwrap.fill(explanation.guarantee, 150), fontsize=8)
    save_figure(figure, path)


def _plot_contributions(explanation: Explanation, axes: Axes) -> None:
    values, probabilities = list(explanation.contributions.values()), explanation.probabilities
    labels = list(probabilities)
    label = labels[1] if len(labels) == 2 else max(labels, key=probabilities.__getitem__)
    colors = ["#c7563f" if value > 0 else _LOWER_COLOR for value in values]
    axes.barh(list(explanation.contributions), values, color=colors)
    axes.barh(["sum"], [sum(values)], xerr=explanation.uncertainty, color="grey")
    axes.axvline(0, color="black", lw=0.8)
    axes.set(xlabel=f"Log odds of {label}")
    axes.invert_yaxis()


def _plot_window(
    explanation: Explanation, eda: FloatArray, rate_hz: float, signal: Axes, patches: Axes
) -> None:
    starts_s = np.array(explanation.patch_starts_s)
    times_s = starts_s[0] + np.arange(len(eda)) / rate_hz
    signal.plot(times_s, eda, color="black", lw=1, label="EDA")
    signal.plot(times_s, decompose(eda, rate_hz).tonic, color="grey", ls="--", lw=1, label="tonic")
    signal.set_ylabel("µS")
    signal.legend()

    centres_s, width_s = starts_s + explanation.patch_s / 2, 0.9 * explanation.patch_s
    upper_label = "upper bound" + (", conditional" if explanation.conditional else "")
    patches.sharex(signal)
    patches.bar(centres_s, explanation.upper, width_s, color=_UPPER_COLOR, label=upper_label)
    patches.bar(centres_s, explanation.lower, width_s, color=_LOWER_COLOR, label="lower bound")
    patches.plot(centres_s, explanation.live, "o", color="black", ms=4, label="live")
    patches.set(xlabel="Time (s)", ylabel=f"φ at γ = {explanation.gamma:g} µS")
    patches.margins(y=0.25)
    patches.legend(ncols=3, loc="upper right")
