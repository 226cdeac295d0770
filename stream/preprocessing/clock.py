"""Convert a source's timestamps, which jitter, drift and arrive in bursts, to regular times."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eccrine.core.arrays import BoolArray, FloatArray, IntArray
from eccrine.models.jit import kernel
from eccrine.stream.preprocessing.faults import Fault

TOLERANCE_S = 0.75  # the maximum jitter of timestamps
_MAX_TIMESTAMP_S = 1e11
# Errors this small are ignored, so that regular timestamps give exactly regular times.
_DEAD_BAND_S = 0.002
_MIN_GAP_S = 0.02
_CONFIRM_S = 0.5  # a late timestamp is a gap only if the next ones stay late for this long
_BLOCK_S = 0.5
_MAX_BURST_S = 10.0
_MEMORY_BLOCKS = (4.0, 60.0)  # the line fit's memory: initially or after a large error, and at most
_MAX_SKEW = 0.25
_RATE_MEMORY_S = 10.0
_RATE_TOLERANCE = 0.15
# A forward jump of over _LONG_JUMP_S is a gap only if the timestamps do not return within a
# quarter of its length, or _MAX_HOLD_S. One of over _MAX_JUMP_S is a clock that was set.
_LONG_JUMP_S = 5.0
_MAX_HOLD_S = 60.0
_MAX_JUMP_S = 30 * 86_400.0
_MIN_STEP_S = 1e-9
# While every step between timestamps is a multiple of the period, a longer step is a loss. At first
# they must be exact; after _ROUNDED_AFTER_S they may also be rounded to milliseconds.
_EXACT_STEP_S, _ROUNDED_STEP_S, _MAX_STEP_ERROR = 1e-4, 0.0011, 0.2
_ROUNDED_AFTER_S, _IRREGULAR_HOLD_S = 1.0, 10.0

_STATE = np.dtype(
    [
        (name, np.float64)
        for name in (
            *("origin_s", "base_s", "count", "last_s"),  # time = base_s + count / rate_hz
            *("skew", "slew_s", "jitter_s", "memory_blocks"),  # the fitted line
            *("block_count", "min_error_s", "skip_check_count"),
            *("sum_count", "sum_s", "measured_hz", "is_rate_wrong"),
            "shift_s",  # how far origin_s has moved since the timestamps left the timeline
            "jump_s",  # the last forward jump, which a backward step may cancel
            "excess_s",  # time that was cancelled, and that the next samples must not add
            "regular_from_count",  # the count from which the steps are considered regular
            *("is_gap_expected", "has_set_origin", "needs_restart"),
        )
    ]
)


@dataclass
class Timeline:
    """One wearer's `elapsed_s`, shared by the clocks of all their signals."""

    origin_s: float | None = None  # the timestamp of time zero
    revision: int = 0  # incremented when the origin proves to be an outlier


class TimedSamples(NamedTuple):
    """Samples with repaired times. Every array's first axis has length sample_count."""

    times_s: FloatArray  # increasing, on the timeline
    timestamps_s: FloatArray
    values: FloatArray
    faults: IntArray
    rates_hz: FloatArray  # the true rate, as known at each sample
    is_interpolated: BoolArray | None = None  # set by a `GapBridge`


class Clock:
    """Counts samples, and fits a line to the minimum timestamp error of each half second.

    A timestamp taken on arrival is never early, and only the last of a burst is on time. So samples
    are buffered at the start, and after a late timestamp, until their burst has ended.
    """

    def __init__(self, rate_hz: float, timeline: Timeline, not_before_s: float = -math.inf) -> None:
        self._rate_hz, self._timeline, self._not_before_s = float(rate_hz), timeline, not_before_s
        self._state = np.zeros(1, _STATE)
        self._has_started, self._revision = False, timeline.revision
        self._needs_restart = False
        self._pending: tuple[FloatArray, FloatArray] | None = None

    @property
    def measured_hz(self) -> float | None:
        """The recent arrival rate, excluding gaps."""
        return float(self._state["measured_hz"][0]) or None

    def advance(self, timestamps_s: FloatArray, values: FloatArray) -> TimedSamples | None:
        """Add samples, and return those whose times are now settled, if any.

        `timestamps_s`, of shape (sample_count,), must come from `replace_invalid_timestamps`.
        """
        if self._pending:
            timestamps_s = np.concatenate([self._pending[0], timestamps_s])
            values = np.concatenate([self._pending[1], values])
        self._pending = timestamps_s, values
        if self._needs_restart or self._revision != self._timeline.revision:
            self._restart(timestamps_s.item(0))
        if not (self._has_started or self._start(timestamps_s)):
            return None
        times_s, faults, rates_hz = _assign_times(timestamps_s, self._rate_hz, self._state)
        settled_count = len(times_s)
        self._needs_restart = settled_count < len(values) and bool(self._state["needs_restart"][0])
        self._pending = (
            (timestamps_s[settled_count:], values[settled_count:])
            if settled_count < len(values)
            else None
        )
        return (
            TimedSamples(
                times_s, timestamps_s[:settled_count], values[:settled_count], faults, rates_hz
            )
            if settled_count
            else None
        )

    def flush(self) -> TimedSamples | None:
        """Accept a forward jump without further evidence, since the stream has paused or ended."""
        self._state["is_gap_expected"] = 1
        if not (self._has_started and self._pending):
            return None
        timed = self.advance(self._pending[0][:0], self._pending[1][:0])
        self._state["is_gap_expected"] = 1
        return timed

    def _restart(self, timestamp_s: float) -> None:
        """Return to the wearer's timeline, although time then runs backwards for this signal."""
        timeline = self._timeline
        if self._needs_restart and timestamp_s < (timeline.origin_s or 0.0):
            timeline.origin_s, timeline.revision = None, timeline.revision + 1
        self._state[:], self._not_before_s, self._revision = 0, -math.inf, timeline.revision
        self._has_started = self._needs_restart = False

    def _start(self, timestamps_s: FloatArray) -> bool:
        rate_hz, max_burst_count = self._rate_hz, round(_MAX_BURST_S * self._rate_hz)
        steps_s = np.diff(timestamps_s[: max_burst_count + 1])
        (burst_ends,) = np.nonzero(np.abs(steps_s) > _compute_burst_step_s(rate_hz))
        if not len(burst_ends) and len(steps_s) < max_burst_count:
            return False
        last = int(burst_ends[0]) if len(burst_ends) else 0
        first_s = float(timestamps_s[last]) - last / rate_hz
        state = self._state[0]
        if self._timeline.origin_s is None:
            state["has_set_origin"] = 1
            self._timeline.origin_s = first_s
        start_s = first_s - self._timeline.origin_s
        if abs(start_s - (on_grid_s := round(start_s * rate_hz) / rate_hz)) <= _DEAD_BAND_S:
            start_s = on_grid_s
        if start_s < self._not_before_s:
            # This stream's clock is not its predecessor's, and time must not run backwards.
            start_s = math.ceil(self._not_before_s)
            self._timeline.origin_s = first_s - start_s
        state["origin_s"], state["base_s"], state["skip_check_count"] = (
            first_s - start_s,
            start_s,
            last,
        )
        state["last_s"], state["min_error_s"] = first_s - 1 / rate_hz, np.inf
        state["memory_blocks"], state["jitter_s"] = _MEMORY_BLOCKS[0], TOLERANCE_S / 8
        self._has_started = True
        return True


def measure_rate(timestamps_s: FloatArray, span_s: float) -> float | None:
    """Return the rate in Hz between burst ends in the first `span_s`, or None if not yet known."""
    steps_s = np.diff(timestamps_s)
    (burst_ends,) = np.nonzero(steps_s > _DEAD_BAND_S / 10)
    (late_indices,) = np.nonzero(timestamps_s[burst_ends] > timestamps_s[0] + span_s)
    if not len(late_indices) or len(burst_ends) <= (last := max(int(late_indices[0]), 2)):
        return None
    burst_ends = burst_ends[: last + 1]
    spans_s, counts = np.diff(timestamps_s[burst_ends]), np.diff(burst_ends)
    is_gapless = (spans_s > 0) & (spans_s <= np.median(spans_s) + TOLERANCE_S)
    return (
        float(f"{counts[is_gapless].sum() / spans_s[is_gapless].sum():.4g}")
        if is_gapless.any()
        else None
    )


@kernel
def replace_invalid_timestamps(timestamps_s: FloatArray, previous_s: float) -> FloatArray:
    """Replace each timestamp that is NaN or beyond `_MAX_TIMESTAMP_S` with the last valid one.

    `previous_s` is used until a valid one occurs. `Clock` reports the repeats as `Fault.CLOCK`.
    """
    repaired = np.empty(len(timestamps_s))
    for i in range(len(timestamps_s)):
        repaired[i] = previous_s = (
            timestamps_s[i] if abs(timestamps_s[i]) < _MAX_TIMESTAMP_S else previous_s
        )
    return repaired


@kernel
def _compute_burst_step_s(rate_hz: float) -> float:
    return min(0.25 / rate_hz, 0.002)


@kernel
def _assign_times(
    timestamps_s: FloatArray, rate_hz: float, state: Any
) -> tuple[FloatArray, IntArray, FloatArray]:
    clock, n, period_s = state[0], len(timestamps_s), 1 / rate_hz
    times_s, faults, rates_hz = np.empty(n), np.zeros(n, np.int64), np.empty(n)
    burst_step_s = _compute_burst_step_s(rate_hz)
    for i in range(n):
        step_s = timestamps_s[i] - clock.last_s
        counted_s = clock.block_count * period_s
        if counted_s >= (_BLOCK_S if abs(step_s) > burst_step_s else _MAX_BURST_S):
            _update_line_fit(clock, counted_s, rate_hz)
        expected_s = clock.origin_s + clock.base_s + clock.slew_s + clock.count / rate_hz
        error_s = (
            timestamps_s[i] - clock.origin_s - (clock.base_s + clock.slew_s + clock.count / rate_hz)
        )
        # A long step back in the first minute: the first timestamps may have been the outliers.
        is_false_start = (
            error_s < -_MAX_HOLD_S
            and clock.count * period_s < _MAX_HOLD_S
            and (clock.has_set_origin > 0 or timestamps_s[i] >= clock.origin_s)
        )
        if abs(error_s) > TOLERANCE_S and _is_cancelling_offset(error_s, clock.shift_s):
            faults[i], clock.origin_s, error_s = (
                Fault.CLOCK,
                clock.origin_s - clock.shift_s,
                error_s + clock.shift_s,
            )
            clock.shift_s, clock.skip_check_count, step_s = 0.0, 0, period_s
        elif (error_s > _LONG_JUMP_S or is_false_start) and not (
            clock.is_gap_expected or clock.skip_check_count
        ):
            count = _count_outlier_timestamps(timestamps_s, i, expected_s, clock.shift_s, period_s)
            if count < 0:
                return times_s[:i], faults[:i], rates_hz[:i]
            for k in range(count):
                timestamps_s[i + k] = expected_s + k * period_s * (1 + clock.skew)
            if count:
                error_s, step_s = 0.0, period_s
        if error_s > _MAX_JUMP_S:
            faults[i], clock.origin_s, clock.shift_s = (
                Fault.CLOCK,
                clock.origin_s + error_s,
                clock.shift_s + error_s,
            )
            error_s, step_s = 0.0, period_s
        tolerance_s = min(max(_MIN_GAP_S, 0.6 * period_s) + 8 * clock.jitter_s, TOLERANCE_S)
        lost_count = _count_lost_samples(clock, step_s, period_s)
        lost_s = lost_count * period_s * (1 + clock.skew)
        if lost_count > 0 and abs(error_s - lost_s) <= tolerance_s:
            faults[i], error_s = Fault.SHORT_GAP, error_s - lost_s
            clock.count += lost_count
            clock.base_s += lost_count * period_s * clock.skew
        elif clock.skip_check_count > 0:
            clock.skip_check_count -= 1
        elif error_s > tolerance_s:
            offset, jump_s = _find_min_lateness(
                timestamps_s, i, error_s, period_s * (1 + clock.skew), tolerance_s
            )
            if offset < 0:
                return times_s[:i], faults[:i], rates_hz[:i]
            clock.skip_check_count = offset
            if jump_s > tolerance_s:
                clock.base_s, error_s = clock.base_s + jump_s, error_s - jump_s
                clock.jump_s = jump_s
                is_sudden = step_s - period_s > jump_s / 2
                if jump_s <= TOLERANCE_S and tolerance_s < TOLERANCE_S:
                    faults[i] = Fault.SHORT_GAP
                else:
                    faults[i] = Fault.GAP if is_sudden else Fault.CLOCK
                if faults[i] == Fault.GAP:
                    step_s -= jump_s
                if not is_sudden:
                    clock.memory_blocks, clock.jitter_s = _MEMORY_BLOCKS[0], TOLERANCE_S / 8
        if error_s < -TOLERANCE_S:
            is_return = step_s < -TOLERANCE_S and _is_cancelling_offset(error_s, clock.jump_s)
            if error_s < -_MAX_HOLD_S and (is_return or is_false_start):
                clock.needs_restart = 1
                return times_s[:i], faults[:i], rates_hz[:i]
            # Time must not run backwards, so this signal's origin moves instead.
            clock.origin_s += error_s
            if is_return:
                clock.excess_s, clock.jump_s = clock.excess_s - error_s, 0.0
            else:
                clock.shift_s += error_s
            faults[i], error_s = Fault.CLOCK, 0.0
            step_s = period_s if step_s < 0 else step_s
        if clock.excess_s > 0:
            # Time is held until the timestamps have caught up with it.
            skipped_s = min(clock.excess_s, period_s * (1 + clock.skew - _MAX_SKEW) - _MIN_STEP_S)
            clock.base_s, clock.origin_s = clock.base_s - skipped_s, clock.origin_s + skipped_s
            faults[i], clock.excess_s = Fault.CLOCK, clock.excess_s - skipped_s
        if clock.is_rate_wrong:
            faults[i] = Fault.RATE
        times_s[i], rates_hz[i] = clock.base_s + clock.count / rate_hz, rate_hz / (1 + clock.skew)
        clock.min_error_s, clock.last_s = min(clock.min_error_s, error_s), timestamps_s[i]
        clock.count, clock.block_count, clock.is_gap_expected = (
            clock.count + 1,
            clock.block_count + 1,
            0,
        )
        clock.sum_count, clock.sum_s = clock.sum_count + 1, clock.sum_s + step_s
        max_slew_s = _MAX_SKEW * period_s * (1 + clock.skew)
        slew_s = min(max(clock.slew_s * min(period_s / _BLOCK_S, 1.0), -max_slew_s), max_slew_s)
        clock.base_s, clock.slew_s = (
            clock.base_s + slew_s + clock.skew * period_s,
            clock.slew_s - slew_s,
        )
    return times_s, faults, rates_hz


@kernel
def _count_lost_samples(clock: Any, step_s: float, period_s: float) -> int:
    """Return the count of samples that a step of regular timestamps skips, up to `TOLERANCE_S`."""
    true_period_s = period_s * (1 + clock.skew)
    period_count = np.rint(step_s / true_period_s)
    error_s, limit_s = abs(step_s - period_count * true_period_s), _MAX_STEP_ERROR * period_s
    if period_count < 1 or error_s > min(_ROUNDED_STEP_S, limit_s):
        clock.regular_from_count = clock.count + _IRREGULAR_HOLD_S / period_s
        return 0
    regular_s = (clock.count - clock.regular_from_count) * period_s
    is_certain = regular_s > (0.0 if error_s < _EXACT_STEP_S else _ROUNDED_AFTER_S)
    if not is_certain or clock.is_rate_wrong > 0 or clock.skip_check_count > 0:
        return 0
    return int(period_count) - 1 if (period_count - 1) * period_s <= TOLERANCE_S else 0


@kernel
def _is_cancelling_offset(error_s: float, offset_s: float) -> bool:
    return abs(error_s + offset_s) < min(max(TOLERANCE_S, abs(offset_s) / 4), _LONG_JUMP_S)


@kernel
def _count_outlier_timestamps(
    timestamps_s: FloatArray, first: int, expected_s: float, shift_s: float, period_s: float
) -> int:
    """Count the timestamps from `first` that precede a step to the line through `expected_s`.

    Returns 0 if there is no such step in time, and −1 if that is not known yet.
    """
    hold_s = min(abs(timestamps_s[first] - expected_s) / 4, _MAX_HOLD_S)
    for k in range(1, len(timestamps_s) - first):
        timestamp_s = timestamps_s[first + k]
        error_s = timestamp_s - expected_s - k * period_s
        step_s = timestamp_s - timestamps_s[first + k - 1]
        if abs(error_s) <= _LONG_JUMP_S or _is_cancelling_offset(error_s, shift_s):
            # A burst that is stamped on arrival nears the line without a step.
            return k if abs(step_s) > TOLERANCE_S else 0
        if k * period_s >= hold_s:
            return 0
    return -1


@kernel
def _find_min_lateness(
    timestamps_s: FloatArray, late_index: int, error_s: float, period_s: float, tolerance_s: float
) -> tuple[int, float]:
    """Return the offset from `late_index` of the least late timestamp, or −1, and its lateness."""
    offset, min_error_s = 0, error_s
    for k in range(1, len(timestamps_s) - late_index):
        since_s = timestamps_s[late_index + k] - timestamps_s[late_index]
        if error_s + since_s - k * period_s < min_error_s - _DEAD_BAND_S:
            offset, min_error_s = k, error_s + since_s - k * period_s
        if min_error_s <= tolerance_s or since_s >= _CONFIRM_S or k * period_s > 6 * _MAX_BURST_S:
            return offset, min_error_s
    return -1, min_error_s


@kernel
def _update_line_fit(clock: Any, block_s: float, rate_hz: float) -> None:
    """Update the growing-memory least-squares line, and the measured rate, with one block."""
    error_s, clock.min_error_s, clock.block_count = clock.min_error_s, np.inf, 0.0
    if clock.skew == 0 and abs(error_s) <= _DEAD_BAND_S:
        error_s = 0.0
    k = clock.memory_blocks = (
        _MEMORY_BLOCKS[0]
        if abs(error_s) > TOLERANCE_S / 4
        else min(clock.memory_blocks + 1, _MEMORY_BLOCKS[1])
    )
    gain = 2 * (2 * k - 1) / (k * (k + 1))
    clock.slew_s += gain * error_s
    clock.jitter_s += gain * (abs(error_s) - clock.jitter_s)
    clock.skew = min(max(clock.skew + 6 / (k * (k + 1)) * error_s / block_s, -_MAX_SKEW), _MAX_SKEW)

    counted_s = clock.sum_count / rate_hz
    clock.is_rate_wrong = abs(clock.sum_s - counted_s) > _RATE_TOLERANCE * counted_s + TOLERANCE_S
    clock.measured_hz = clock.sum_count / clock.sum_s if clock.sum_s > 0 else 0.0
    if clock.is_rate_wrong and clock.measured_hz > 0:
        # Nothing is estimated from such samples, but elapsed time should stay true.
        clock.skew, clock.slew_s = min(max(rate_hz / clock.measured_hz, 0.001), 1000.0) - 1, 0.0
    decay = np.exp(-block_s / _RATE_MEMORY_S)
    clock.sum_count, clock.sum_s = decay * clock.sum_count, decay * clock.sum_s
