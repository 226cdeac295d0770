"""Convert the ways in which files store beat intervals and heart rates to event series."""

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError

_MAX_EVENT_RATE_HZ = 4.0  # 240 bpm; values that are more frequent than this are resampled
_MIN_SAMPLE_COUNT = 10
_MIN_LOST_BEAT_S = 0.3
_MAX_INTERVAL_S = 100.0


def estimate_beat_times(arrival_times_s: FloatArray, intervals_s: FloatArray) -> FloatArray:
    """Return the time of the beat that ends each interval, for intervals that arrive in batches.

    All arrays have shape (beat_count,). Consecutive times differ by their interval, unless the
    arrival times show that beats were lost between them.
    """
    cumulative_s = np.cumsum(
        np.where((intervals_s > 0) & (intervals_s < _MAX_INTERVAL_S), intervals_s, 0)
    )
    # A beat precedes each later arrival by at least the intervals between them.
    max_offsets_s = np.minimum.accumulate((arrival_times_s - cumulative_s)[::-1])[::-1]
    offsets_s = max_offsets_s.tolist()
    for index in range(1, len(offsets_s)):
        if offsets_s[index] - offsets_s[index - 1] < _MIN_LOST_BEAT_S:
            offsets_s[index] = offsets_s[index - 1]
    return np.asarray(cumulative_s + offsets_s)


def extract_events(
    values: FloatArray, times_s: FloatArray, *, is_interval: bool
) -> tuple[FloatArray, FloatArray]:
    """Return the values and times of the events in a channel, each with shape (event_count,).

    Devices write 0, -1 or NaN where they have no value. Sampled formats repeat the latest value
    in every row: a rate is then reduced to one event a second, and intervals, which are in
    seconds, to one for each beat.
    """
    is_valid = np.isfinite(values) & np.isfinite(times_s) & (values > 0)
    # Events that arrive in batches also have short steps, but a pause after every few.
    steps_s = np.diff(times_s)
    if len(steps_s) < _MIN_SAMPLE_COUNT or np.quantile(steps_s, 0.95) > 1.01 / _MAX_EVENT_RATE_HZ:
        return values[is_valid], times_s[is_valid]
    if not is_interval:
        values, times_s = values[is_valid], times_s[is_valid]
        indices = np.unique(np.floor(times_s), return_index=True)[1]
        return values[indices], times_s[indices]
    values = np.where(is_valid, values, 0.0)
    starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    durations_s = np.diff(times_s[starts], append=times_s[-1])
    is_beat = values[starts] > 0
    starts, durations_s = starts[is_beat], durations_s[is_beat]
    if len(starts) > 2 and np.median(np.diff(times_s[starts]) / values[starts[1:]]) < 0.6:
        raise InputError("its values change between beats, so they are interpolated intervals")
    # A value that is held for two intervals is two equal beats. Any longer, the signal was lost.
    repeated = starts[np.round(durations_s / values[starts]) == 2]
    event_times_s = np.concatenate([times_s[starts], times_s[repeated] + values[repeated]])
    order = np.argsort(event_times_s, kind="stable")
    return values[np.concatenate([starts, repeated])][order], event_times_s[order]
