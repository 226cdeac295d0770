"""Normal intervals, heart rate, RMSSD and quality from beats. An undefined value is NaN.

Every array has shape (beat_count,). `intervals_s` holds the interval that ends at each beat.
"""

import numpy as np

from eccrine.core.arrays import BoolArray, FloatArray
from eccrine.models.jit import kernel

RATE_WINDOW_S = 10.0

_MIN_SIMILARITY = 0.8  # a normal beat's minimum correlation with the template
_NEIGHBOUR_COUNT = 4  # on each side
_MIN_INTERVALS = 3
_MIN_DIFFERENCES = 5


@kernel
def find_normal(intervals_s: FloatArray, similarity: FloatArray) -> BoolArray:
    """Return the mask of normal-to-normal intervals."""
    count = len(intervals_s)
    is_normal, scratch, steps_s = np.empty(count, np.bool_), np.empty(count), np.empty(count)
    for i in range(count):
        steps_s[i] = abs(intervals_s[i] - intervals_s[i - 1]) if i else np.nan
    median_step_s = _select_quantile(steps_s, 0.5, scratch)
    starts_normal = True
    for i in range(count):
        neighbours_s = intervals_s[max(i - _NEIGHBOUR_COUNT, 0) : i + _NEIGHBOUR_COUNT + 1]
        median_s = _select_quantile(neighbours_s, 0.5, scratch)
        # Sinus arrhythmia in some people exceeds the effect of a premature beat in others.
        jump_s = min(max(0.12 * median_s, 4 * median_step_s), 0.25 * median_s)
        is_premature = intervals_s[i] < 0.7 * median_s
        if i and intervals_s[i] < intervals_s[i - 1] - jump_s:
            # A sinus acceleration persists, while a compensatory pause follows a premature beat.
            has_pause = i + 1 == count or not intervals_s[i + 1] < intervals_s[i] + jump_s
            is_premature |= has_pause and intervals_s[i] < median_s - jump_s / 2
        ends_normal = similarity[i] >= _MIN_SIMILARITY and not is_premature
        is_normal[i] = starts_normal and ends_normal and intervals_s[i] < 1.45 * median_s
        starts_normal = ends_normal
    return is_normal


@kernel
def compute_rmssd_ms(intervals_s: FloatArray, is_normal: BoolArray) -> float:
    """Return the RMSSD of adjacent normal intervals, or NaN if there are too few."""
    total, pair_count, known_count = 0.0, 0, 0
    for i in range(1, len(is_normal)):
        known_count += not np.isnan(intervals_s[i] + intervals_s[i - 1])
        if is_normal[i] and is_normal[i - 1]:
            total, pair_count = total + (intervals_s[i] - intervals_s[i - 1]) ** 2, pair_count + 1
    has_enough_pairs = pair_count >= _MIN_DIFFERENCES and 2 * pair_count >= known_count
    return 1000 * np.sqrt(total / pair_count) if has_enough_pairs else np.nan


@kernel
def compute_bpm(times_s: FloatArray, intervals_s: FloatArray, decided_s: float) -> float:
    """Return the mean rate, ectopic beats included, or NaN if the beats end before `decided_s`."""
    # An interval with a missed beat exceeds this limit, and the long intervals of bigeminy do not.
    max_interval_s = 1.7 * _select_quantile(intervals_s, 0.7, np.empty(len(intervals_s)))
    total_s, count, first_s, last_s = 0.0, 0, np.inf, 0.0
    for i in range(len(times_s)):
        if intervals_s[i] < max_interval_s:
            total_s, count = total_s + intervals_s[i], count + 1
            first_s, last_s = min(first_s, times_s[i] - intervals_s[i]), times_s[i]
    is_current = decided_s - last_s < max(max_interval_s, 2.0) and 2 * total_s > decided_s - first_s
    return 60 * count / total_s if count >= _MIN_INTERVALS and is_current else np.nan


@kernel
def compute_quality(
    times_s: FloatArray, intervals_s: FloatArray, start_s: float, end_s: float, undecided_s: float
) -> float:
    """Return the fraction of the span within a known interval, or a median interval from one."""
    median_s = _select_quantile(intervals_s, 0.5, np.empty(len(intervals_s)))
    if np.isnan(median_s):
        return 0.0
    lost_s, last_s = 0.0, start_s
    for i in range(len(times_s)):
        if np.isnan(intervals_s[i]):
            lost_s += max(times_s[i] - last_s - median_s, 0.0)
        last_s = times_s[i]
    lost_s += max(end_s - undecided_s - last_s - median_s, 0.0)
    return 1 - lost_s / (end_s - start_s)


@kernel
def _select_quantile(values: FloatArray, quantile: float, scratch: FloatArray) -> float:
    """Return the value nearest to `quantile`, ignoring NaN, by quickselect."""
    count = 0
    for value in values:
        if not np.isnan(value):
            scratch[count], count = value, count + 1
    if count == 0:
        return np.nan
    rank, low, high = int(quantile * (count - 1) + 0.5), 0, count - 1
    while low < high:
        pivot, i, j = scratch[rank], low, high
        while i <= j:
            while scratch[i] < pivot:
                i += 1
            while scratch[j] > pivot:
                j -= 1
            if i <= j:
                scratch[i], scratch[j] = scratch[j], scratch[i]
                i, j = i + 1, j - 1
        low, high = i if j < rank else low, j if rank < i else high
    return float(scratch[rank])
