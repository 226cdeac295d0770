"""Event-related skin conductance responses: a row for each trial, and averaged epochs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from eccrine.analysis.eda import DecomposedEda
from eccrine.analysis.exclusions import find_main_cause
from eccrine.core.arrays import FloatArray
from eccrine.core.signals import EventMarker

_BASELINE_S = 1.0
_RISE_S = 2.0  # of usable signal after the latency window, to measure a late response
_EPOCH_RATE_HZ = 4
EPOCH_TIMES_S = np.arange(-_BASELINE_S * _EPOCH_RATE_HZ, 10 * _EPOCH_RATE_HZ + 1) / _EPOCH_RATE_HZ


def iter_trials(
    eda: DecomposedEda, markers: Sequence[EventMarker], latency_s: tuple[float, float]
) -> Iterator[dict[str, Any]]:
    """Yield the measures of each of the sorted `markers`.

    A trial gets the first response whose onset lies `latency_s` after it, unless an earlier trial
    has that response.
    """
    times_s, credited_index = np.array([marker.time_s for marker in markers]), -1
    earliest_s, latest_s = latency_s[0] - 1e-6, latency_s[1] + 1e-6
    for time_s in times_s.tolist():
        end_s = time_s + latency_s[1] + _RISE_S
        if cause := find_main_cause(eda.exclusions, time_s, end_s):
            yield {"reason": cause}
            continue
        first, stop = eda.onsets_s.searchsorted([time_s + earliest_s, time_s + latest_s])
        index = max(first, credited_index + 1)
        if first == stop:
            yield {"magnitude_us": 0.0, "is_ambiguous": False}
        elif index >= stop:
            yield {"is_ambiguous": True, "reason": "its response is credited to an earlier event"}
        else:
            credited_index, onset_s, amplitude_us = (
                index,
                eda.onsets_s[index],
                eda.amplitudes_us[index],
            )
            candidates = times_s.searchsorted([onset_s - latest_s, onset_s - earliest_s])
            yield {
                "latency_s": onset_s - time_s,
                "amplitude_us": amplitude_us,
                "magnitude_us": amplitude_us,
                "is_ambiguous": bool(np.diff(candidates).item() > 1),
            }


def extract_epoch(eda: DecomposedEda, time_s: float) -> FloatArray | None:
    """Return the EDA at `EPOCH_TIMES_S` after `time_s`, less its mean before the event, in µS.

    Returns None if any of it is excluded.
    """
    times_s = time_s + EPOCH_TIMES_S
    if find_main_cause(eda.exclusions, times_s[0], times_s[-1]):
        return None
    span = eda.select_span(times_s[0] - 1, times_s[-1] + 1)
    epoch = np.interp(times_s, eda.times_s[span], eda.values_us[span])
    return np.asarray(epoch - epoch[EPOCH_TIMES_S < 0].mean())
