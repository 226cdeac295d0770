"""Markers that the user defines: from a threshold on a channel, or by naming a file's in order."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.signals import EventMarker

Edge = Literal["rising", "falling"]

_HYSTERESIS = 0.25  # of the distance from the threshold to the idle level
_MIN_IDLE_FRACTION = 0.6
_MIN_IDLE_S = 0.05  # a shorter return to the idle level is a screen's refresh or contact bounce
_MAX_TRANSITION_FRACTION = 0.1


def find_threshold_events(
    values: FloatArray,
    times_s: FloatArray,
    threshold: float | None = None,
    edge: Edge | None = None,
) -> FloatArray:
    """Return the times at which a channel, such as a photosensor, crosses a threshold.

    Parameters
    ----------
    values, times_s
        Shape (sample_count,). Samples that are NaN are skipped.
    threshold
        In the unit of `values`. By default, midway between the channel's two levels.
    edge
        By default, the edge that leaves the side on which the channel spends at least 60% of its
        time, or else the side on which it starts.

    Returns
    -------
    The time of the first sample of each event, with shape (event_count,). An event that is in
    progress at the first sample is omitted, because its onset is unknown.
    """
    if edge not in (None, "rising", "falling"):
        raise InputError(f"`event_edge` must be rising or falling, not {edge!r}")
    is_finite = np.isfinite(values)
    values, times_s = values[is_finite], times_s[is_finite]
    if len(values) == 0:
        return np.empty(0)
    if threshold is None:
        threshold = _estimate_threshold(values)
    is_above = values > threshold
    if edge is None:
        has_idle_side = max(is_above.mean(), 1 - is_above.mean()) >= _MIN_IDLE_FRACTION
        is_idle_above = is_above.mean() > 0.5 if has_idle_side else is_above[0]
        edge = "falling" if is_idle_above else "rising"
    excess = values - threshold if edge == "rising" else threshold - values
    is_active = excess > 0
    if is_active.all():
        return np.empty(0)
    is_idle = excess <= _HYSTERESIS * np.median(excess[~is_active])
    active_indices = np.flatnonzero(is_active)
    has_reset = np.diff(np.cumsum(is_idle)[active_indices], prepend=0) > 0
    last_active_s = np.concatenate([[-np.inf], times_s[active_indices]])[:-1]
    is_onset = has_reset & (times_s[active_indices] - last_active_s > _MIN_IDLE_S)
    return np.asarray(times_s[active_indices[is_onset]])


def _estimate_threshold(values: FloatArray) -> float:
    # The median of three samples removes single spikes, unless the pulses are that short.
    filtered = (
        np.median([values[:-2], values[1:-1], values[2:]], axis=0) if len(values) > 2 else values
    )
    low, high = filtered.min(), filtered.max()
    if high - low < 0.2 * np.ptp(values):
        low, high = values.min(), values.max()
    threshold = float(low + high) / 2
    if (np.abs(values - threshold) < (high - low) / 6).mean() > _MAX_TRANSITION_FRACTION:
        raise InputError(
            f"its values, from {low:g} to {high:g}, have no two distinct levels; "
            "give the level of an event as `event_threshold`"
        )
    return threshold


def rename_markers(
    markers: Sequence[EventMarker], names: Sequence[str] | str
) -> tuple[EventMarker, ...]:
    """Label the sorted `markers` with `names`, in order. The name "-" removes its marker."""
    if isinstance(names, str):
        names = [name.strip() or "-" for name in re.split("[,;]", names)]
    if len(names) != len(markers):
        times = ", ".join(f"{marker.time_s:g}" for marker in markers[:30])
        raise InputError(
            f"has {len(markers)} markers{f' (at {times} s)' * bool(markers)}, and "
            f"`marker_names` has {len(names)}; give one name for each, or - to remove one"
        )
    return tuple(
        EventMarker(marker.time_s, name)
        for marker, name in zip(markers, names, strict=True)
        if name != "-"
    )
