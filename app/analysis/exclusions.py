"""The parts of a signal that a summary excludes, by the pipeline's own validators."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import BoolArray, FloatArray, IntArray
from eccrine.core.rejection import Rejection
from eccrine.core.signals import Signal
from eccrine.stream.preprocessing.clock import Timeline
from eccrine.stream.preprocessing.faults import FAULT_REJECTIONS, Fault
from eccrine.stream.preprocessing.signal_input import SignalInput
from eccrine.stream.processors import PROCESSORS

NOT_RECORDED = Rejection("stale", "not_recorded", "outside the recording")

_MAX_BRIDGED_GAP_S = 0.75
_MARGIN_S = 2.0  # a contact or range fault distorts the signal on both sides of its detection
_DETECTION_DELAY_S = 20.0  # for faults that are found from the signal's structure
_MISSING_SAMPLE_FAULTS = (Fault.GAP, Fault.NOT_FINITE, Fault.SHORT_GAP)
_TIMING_FAULTS = (Fault.CLOCK, Fault.RATE)
_STRUCTURE_FAULTS = (
    *(Fault.SENSOR_FLOOR, Fault.FROZEN, Fault.NOISE),
    *(Fault.PERIODIC, Fault.TEMPERATURE, Fault.INVERTED),
)
_WHOLE_SIGNAL_CODES = ("wrong_signal", "wrong_unit")


class Exclusion(NamedTuple):
    """An interval of one signal that no measure uses. It may start or end at infinity."""

    start_s: float
    end_s: float
    rejection: Rejection


def validate_signal(signal: Signal) -> tuple[FloatArray, FloatArray, list[Exclusion]]:
    """Return the repaired times and the values of the finite samples, and what to exclude.

    A fault's exclusion starts before its detection, which a live pipeline cannot do.
    """
    timeline = Timeline()
    timeline.origin_s = 0.0
    validators = PROCESSORS[signal.kind].create_validators
    signal_input = SignalInput(signal.kind, signal.rate_hz, (), timeline, validators)
    chunks = [
        x for x in (signal_input.push(signal.times_s, signal.values), signal_input.flush()) if x
    ]
    times_s, values, faults = (
        np.concatenate([getattr(chunk, name) for chunk in chunks] or [np.empty(0)])
        for name in ("times_s", "values", "faults")
    )
    # After a false jump forwards, time rewinds.
    is_kept = np.isfinite(values) & (times_s <= np.minimum.accumulate(times_s[::-1])[::-1])
    times_s, values, faults = times_s[is_kept], values[is_kept], faults[is_kept]
    if not len(times_s):
        return times_s, values, [Exclusion(-np.inf, np.inf, FAULT_REJECTIONS[Fault.NOT_FINITE])]

    period_s = 1 / signal.rate_hz
    exclusions = [
        Exclusion(-np.inf, times_s[0], NOT_RECORDED),
        Exclusion(times_s[-1] + period_s, np.inf, NOT_RECORDED),
    ]
    for index in np.flatnonzero(np.diff(times_s) > max(_MAX_BRIDGED_GAP_S, 2.5 * period_s) + 1e-6):
        gap_s = times_s[index] + period_s, times_s[index + 1]
        exclusions.append(Exclusion(*gap_s, FAULT_REJECTIONS[Fault.GAP]))
    changes = np.flatnonzero(np.diff(values, prepend=np.nan))
    for fault in map(Fault, np.setdiff1d(faults, (Fault.NONE, *_MISSING_SAMPLE_FAULTS)).tolist()):
        rejection, margin_s = FAULT_REJECTIONS[fault], _MARGIN_S * (fault not in _TIMING_FAULTS)
        if rejection.code in _WHOLE_SIGNAL_CODES and np.mean(faults == fault) > 0.5:
            exclusions.append(Exclusion(times_s[0], times_s[-1] + period_s, rejection))
            continue
        lead_s = _DETECTION_DELAY_S if fault in _STRUCTURE_FAULTS else margin_s
        for start, stop in find_runs(faults == fault):
            first = changes[changes.searchsorted(start, "right") - 1]  # of a constant stretch
            start_s = min(times_s[start] - lead_s, times_s[first] - margin_s)
            exclusions.append(
                Exclusion(start_s, times_s[stop - 1] + period_s + margin_s, rejection)
            )
    return times_s, values, exclusions


def find_runs(mask: BoolArray) -> IntArray:
    """Return the start and stop index of each run of True, with shape (run_count, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def mask_excluded(times_s: FloatArray, exclusions: Iterable[Exclusion]) -> BoolArray:
    """Return which of the increasing `times_s` lie in an exclusion."""
    mask = np.zeros(len(times_s), np.bool_)
    for start_s, end_s, _ in exclusions:
        mask[times_s.searchsorted(start_s) : times_s.searchsorted(end_s)] = True
    return mask


def merge_exclusions(exclusions: Iterable[Exclusion]) -> list[Exclusion]:
    """Return disjoint exclusions in time order. Where two overlap, the earlier has precedence."""
    merged: list[Exclusion] = []
    for start_s, end_s, rejection in sorted(exclusions, key=lambda x: x.start_s):
        if merged and start_s <= merged[-1].end_s and rejection == merged[-1].rejection:
            merged[-1] = merged[-1]._replace(end_s=max(end_s, merged[-1].end_s))
        elif not merged or end_s > merged[-1].end_s:
            start_s = max(start_s, merged[-1].end_s) if merged else start_s
            merged.append(Exclusion(float(start_s), float(end_s), rejection))
    return merged


def clip_exclusions(
    exclusions: Iterable[Exclusion], start_s: float, end_s: float
) -> list[Exclusion]:
    """Return the parts of `exclusions` from `start_s` to `end_s`."""
    clipped = (Exclusion(max(x.start_s, start_s), min(x.end_s, end_s), x[2]) for x in exclusions)
    return [exclusion for exclusion in clipped if exclusion.end_s > exclusion.start_s + 1e-6]


def find_main_cause(exclusions: Sequence[Exclusion], start_s: float, end_s: float) -> str | None:
    """Return the reason that excludes the most time from `start_s` to `end_s`, if any does."""
    durations_s: Counter[str] = Counter()
    for exclusion in clip_exclusions(exclusions, start_s, end_s):
        durations_s[exclusion.rejection.reason] += exclusion.end_s - exclusion.start_s  # type: ignore[assignment]
    return durations_s.most_common(1)[0][0] if durations_s else None


def describe_low_coverage(coverage: float, subject: str, cause: str | None) -> str:
    """Return the reason for a measure that is empty because too little of its span is usable."""
    return f"only {coverage:.0%} of the span has {subject}" + (f" ({cause})" if cause else "")
