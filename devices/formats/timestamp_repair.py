"""Repair outlier timestamps in a finished recording. Unlike the live clock, this looks ahead."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eccrine.core.arrays import FloatArray

MAX_BACKWARD_STEP_S = 1.0
MAX_BURST_S = 10.0  # a longer step between timestamps is a gap or a clock fault
MAX_OFFSET_S = 900.0  # between the timestamps of two streams that arrive together

_MAX_TIMESTAMP_S = 1e11
_MAX_EDGE_GAP_S = 86_400.0
_CONFIRMATION_S = 60.0


class TimestampSeries(NamedTuple):
    """One stream's timestamps, and for each the index of the record that it arrived in."""

    timestamps_s: FloatArray
    record_indices: NDArray[np.int64]
    period_s: float


def estimate_period(timestamps_s: FloatArray) -> float:
    """Return the mean step between `timestamps_s` in seconds, without gaps and clock faults."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps_s = np.diff(timestamps_s)
    steps_s = steps_s[(steps_s >= 0) & (steps_s < MAX_BURST_S)]
    return float(steps_s.mean()) if steps_s.any() else 1.0


def repair_excursions(timestamps_s: FloatArray, period_s: float) -> int:
    """Replace, in place, each run of timestamps that leaves the timeline. Returns their count.

    A run counts if the timestamps return to the timeline, or if it is a short first or last run.
    """
    original_s = timestamps_s.copy()
    _fill_invalid_timestamps(timestamps_s, period_s)
    steps_s = np.diff(timestamps_s, prepend=timestamps_s[:1])
    forward = np.flatnonzero(steps_s > MAX_BURST_S + period_s)
    backward = np.flatnonzero(steps_s < -MAX_BACKWARD_STEP_S)
    end = 0
    for start in np.union1d(forward, backward).tolist():
        if start <= end:
            continue
        jump_s, last_s = abs(steps_s[start]), timestamps_s[start - 1]
        returns = backward if steps_s[start] > 0 else forward
        returns = returns[returns.searchsorted(start) :]
        errors_s = timestamps_s[returns] - last_s - (returns - start + 1) * period_s
        tolerance_s = min(jump_s / 2, max(MAX_BURST_S, jump_s / 20), MAX_OFFSET_S)
        if len(matches := returns[np.abs(errors_s) < tolerance_s]):
            end = int(matches[0])
            step_s = np.clip((timestamps_s[end] - last_s) / (end - start + 1), 0, period_s)
            timestamps_s[start:end] = last_s + step_s * np.arange(1, end - start + 1)
    _repair_edges(timestamps_s, period_s)
    return int(np.count_nonzero(timestamps_s != original_s))


def align_to_reference(series: TimestampSeries, reference: TimestampSeries) -> int:
    """Shift, in place, the part of `series` whose clock differs from that of `reference`.

    `reference` is another stream of the same wearer. Returns the count of shifted timestamps.
    """
    timestamps_s, reference_s = series.timestamps_s, reference.timestamps_s
    starts = (np.flatnonzero(np.abs(np.diff(timestamps_s)) > MAX_OFFSET_S) + 1).tolist()
    distance_s = max(timestamps_s.min() - reference_s.max(), reference_s.min() - timestamps_s.max())
    starts = [0, *starts] if starts or distance_s > MAX_OFFSET_S else starts
    shifted_count = 0
    for start, end in zip(starts, [*starts[1:], len(timestamps_s)], strict=False):
        index = int(reference.record_indices.searchsorted(series.record_indices[start]))
        nearby_s = reference_s[index - 1 : index + round(_CONFIRMATION_S / reference.period_s)]
        # The reference is valid only if it has no jump here.
        if not (0 < index < len(reference_s) and np.ptp(nearby_s) < MAX_OFFSET_S):
            continue
        expected_s = nearby_s[0]
        if abs(timestamps_s[start] - expected_s) > MAX_OFFSET_S:
            if start and timestamps_s[start - 1] > expected_s - MAX_BURST_S:
                expected_s = timestamps_s[start - 1] + series.period_s
            timestamps_s[start:end] += expected_s - timestamps_s[start]
            shifted_count += end - start
    return shifted_count


def _fill_invalid_timestamps(timestamps_s: FloatArray, period_s: float) -> None:
    """Extrapolate from the previous valid timestamp, or backward from the first one."""
    is_valid = np.abs(timestamps_s) < _MAX_TIMESTAMP_S
    if not is_valid.all():
        indices = np.arange(len(timestamps_s))
        anchors = np.maximum.accumulate(np.where(is_valid, indices, is_valid.argmax()))
        timestamps_s[:] = np.where(is_valid, timestamps_s, 0)[anchors]
        timestamps_s += (indices - anchors) * period_s


def _repair_edges(timestamps_s: FloatArray, period_s: float) -> None:
    """Join a first or last run of at most `MAX_BURST_S` to the rest, across an impossible step."""
    steps_s, count = np.diff(timestamps_s), len(timestamps_s)
    jumps = np.flatnonzero((steps_s < -MAX_BURST_S) | (steps_s > _MAX_EDGE_GAP_S)) + 1
    max_count = min(MAX_BURST_S / period_s, count / 2)
    if len(heads := jumps[jumps <= max_count]):
        end = heads[-1]
        timestamps_s[:end] = timestamps_s[end] - period_s * np.arange(end, 0, -1)
    if len(tails := jumps[count - jumps <= max_count]):
        start = tails[0]
        timestamps_s[start:] = timestamps_s[start - 1] + period_s * np.arange(1, count - start + 1)
