"""Plot one wearer's messages over time."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from eccrine.analysis.figures import LEGEND_OPTIONS, NotebookFigure, use_plot_style
from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.signals import Signal
from eccrine.stream.messages import Eda, Heart, Marker, Message, Phi, Scr, State

_MAX_MARKER_LABELS = 30


@use_plot_style
def plot_timeline(messages: Sequence[Message], eda: Signal | None) -> NotebookFigure:
    """Return a figure with panels for EDA, heart rate, states, their contributions and φ."""
    wearers = list(dict.fromkeys(message.wearer for message in messages))
    if len(wearers) != 1:
        raise InputError(f"a plot shows one wearer, not {len(wearers)}; select one with `trial`")
    by_kind: defaultdict[str, list[Any]] = defaultdict(list)
    for message in messages:
        by_kind[message.kind].append(message)
    by_kind["contributions"] = [state for state in by_kind["state"] if state.contributions]
    kinds = [kind for kind in ("eda", "heart", "state", "contributions", "phi") if by_kind[kind]]
    if not kinds:
        raise InputError("a plot needs one of the tables eda, heart and state in `tables`")
    figure = NotebookFigure((12, 1 + 2.1 * len(kinds)))
    panels = figure.subplot_mosaic([[kind] for kind in kinds], sharex=True)
    if eda and "eda" in panels:
        _plot_eda(panels["eda"], eda, by_kind["eda"], by_kind["scr"])
    for kind, plot in (
        ("heart", _plot_heart_rate),
        ("state", _plot_states),
        ("contributions", _plot_contributions),
        ("phi", _plot_phi),
    ):
        if kind in panels:
            plot(panels[kind], by_kind[kind])
    _plot_markers(panels[kinds[0]], by_kind["marker"])
    _plot_person_changes(list(panels.values()), by_kind["state"])
    panels[kinds[-1]].set_xlabel("Time (s)")
    figure.suptitle(str(wearers[0]))
    return figure


def _plot_markers(axes: Axes, markers: Sequence[Marker]) -> None:
    transform = axes.get_xaxis_transform()
    for marker in markers:
        axes.axvline(marker.elapsed_s, color="grey", lw=0.5)
        if len(markers) <= _MAX_MARKER_LABELS:
            axes.text(marker.elapsed_s, 1.01, marker.label[:20], transform=transform, fontsize=8)


def _plot_person_changes(panels: Sequence[Axes], states: Sequence[State]) -> None:
    """If the wearer was several people, draw a labelled line where each starts."""
    starts_s: dict[int, float] = {}
    for state in states:
        starts_s.setdefault(state.person, state.elapsed_s)
    if len(starts_s) < 2:
        return
    for axes in panels:
        for person, start_s in starts_s.items():
            axes.axvline(start_s, color="black", lw=1.5)
            transform = axes.get_xaxis_transform()
            axes.text(start_s, 0.97, f" person {person}", transform=transform, va="top")


def _plot_eda(axes: Axes, eda: Signal, hops: list[Eda], responses: list[Scr]) -> None:
    ends_s, tonic, phasic = np.array([(hop.elapsed_s, hop.tonic, hop.phasic) for hop in hops]).T
    axes.plot(*_insert_nan_at_gaps(eda.times_s, eda.values), color="black", lw=0.8, label="EDA")
    times_s, lower = _insert_nan_at_gaps(ends_s, tonic)
    _, upper = _insert_nan_at_gaps(ends_s, tonic + phasic)
    axes.plot(times_s, lower, color="grey", ls="--", lw=1, label="tonic")
    axes.fill_between(times_s, lower, upper, color="#5b8fc7", alpha=0.4, lw=0, label="phasic")
    for label, style, points_s in (
        ("response", "^C1", [response.onset_s for response in responses]),
        ("artifact", "xC3", [hop.elapsed_s for hop in hops if hop.artefact]),
    ):
        if points_s:
            heights = np.interp(points_s, eda.times_s, eda.values)
            axes.plot(points_s, heights, style, ms=4, label=label)
    axes.set_ylabel("µS")
    axes.legend(**LEGEND_OPTIONS)


def _plot_heart_rate(axes: Axes, hops: list[Heart]) -> None:
    times_s, bpm = np.array([(hop.elapsed_s, hop.bpm) for hop in hops], np.float64).T
    axes.plot(*_insert_nan_at_gaps(times_s, bpm), color="C3", lw=1)
    axes.set_ylabel("bpm")


def _plot_states(axes: Axes, states: list[State]) -> None:
    """Plot the probability of each label except the first, which is the resting one."""
    series: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for state in states:
        for label, probability in list((state.probabilities or {}).items())[1:]:
            name = label if label == state.model else f"{state.model}: {label}"
            series[name].append((state.elapsed_s, probability))
    lines = [
        axes.plot(*_insert_nan_at_gaps(*np.array(points).T), lw=1)[0] for points in series.values()
    ]
    axes.set(ylim=(0, 1), ylabel="Probability")
    if series:
        axes.legend(lines, series, **LEGEND_OPTIONS)
    else:
        axes.text(0.5, 0.5, str(states[-1].reason), ha="center", transform=axes.transAxes)


def _plot_contributions(axes: Axes, states: list[State]) -> None:
    """Plot the first model's log odds for each group that varies."""
    rows = [x for x in states if x.model == states[0].model]
    names = list(states[0].contributions or {})
    values = np.array([[(x.contributions or {}).get(name, np.nan) for name in names] for x in rows])
    times_s, values = _insert_nan_at_gaps(np.array([x.elapsed_s for x in rows]), values)
    for name, column in zip(names, values.T, strict=True):
        if name != "intercept" and np.nan_to_num(column).any():
            axes.plot(times_s, column, lw=1, label=name)
    axes.axhline(0, color="black", lw=0.5)
    axes.set_ylabel("Log odds")
    if axes.get_legend_handles_labels()[0]:
        axes.legend(**LEGEND_OPTIONS)


def _plot_phi(axes: Axes, hops: list[Phi]) -> None:
    """Plot the first model's φ by patch age or, if it reads no EDA, by feature."""
    first = hops[0]
    hops = [hop for hop in hops if hop.model == first.model and len(hop.phi) == len(first.phi)]
    rows = [
        hop.phi or [hop.feature_phi.get(name, np.nan) for name in first.feature_phi] for hop in hops
    ]
    times_s, phi = _insert_nan_at_gaps(
        np.array([hop.elapsed_s for hop in hops]), np.array(rows, np.float64)
    )
    indices = np.arange(phi.shape[1])
    positions = (indices - len(indices) + 0.5) * first.patch_s if first.phi else indices
    mesh = axes.pcolormesh(times_s, positions, phi.T, cmap="magma_r", vmin=0, rasterized=True)
    axes.figure.colorbar(mesh, axes.inset_axes((1.01, 0, 0.012, 1)), label="φ")
    if first.phi:
        axes.set_ylabel("Patch (s from now)")
    else:
        axes.set_yticks(positions, list(first.feature_phi), fontsize=7)


def _insert_nan_at_gaps(times_s: FloatArray, values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Insert NaN at both edges of each gap, so that no line is drawn across it."""
    hop_s = float(np.median(np.diff(times_s))) if len(times_s) > 1 else 1.0
    ends = np.flatnonzero(np.diff(times_s) > max(1.5 * hop_s, 1)) + 1
    edges_s = np.column_stack([times_s[ends - 1] + hop_s / 2, times_s[ends] - hop_s / 2]).ravel()
    indices = ends.repeat(2)
    return np.insert(times_s, indices, edges_s), np.insert(values, indices, np.nan, 0)
