"""Resample a signal of any rate to a model's time grid, causally and without aliasing."""

import math
from typing import Any, NamedTuple

import numpy as np

from eccrine.core.arrays import BoolArray, FloatArray, IntArray
from eccrine.models.jit import inner_kernel, kernel
from eccrine.stream.preprocessing.clock import TOLERANCE_S, TimedSamples
from eccrine.stream.preprocessing.faults import MAX_GAP_S, Fault
from eccrine.stream.preprocessing.filters import FilterDesign

_EPSILON_S = 1e-6
_NONE_INTERPOLATED = np.empty(0, np.bool_)
_STATE = np.dtype(
    [
        ("index", np.int64),  # of the next point
        ("fault", np.int64),  # for the next point
        ("newest_tap", np.int64),
        ("is_in_gap", np.int64),
        ("last_valid_s", np.float64),  # NaN after a fault
        ("settled_s", np.float64),  # when the filter's transient after a gap ends
        ("loss", np.float64),  # for the next point
    ]
)


class GridPoints(NamedTuple):
    """Resampled points. Every array's first axis has length point_count.

    Attributes
    ----------
    values
        A column for each channel, then the loss: the duration of the missing or interpolated
        samples, in grid periods. The channels are NaN in a gap of up to `MAX_GAP_S`, and while the
        filter settles after it. A longer gap is a fault.
    last_sample_indices
        The index in its chunk of the sample that completed each point.
    """

    indices: IntArray
    values: FloatArray
    last_sample_indices: IntArray
    faults: IntArray


class Resampler:
    """Filters, then interpolates.

    Point k represents the span from k to k + 1 grid periods, and uses no sample from after it.
    """

    def __init__(
        self,
        rate_hz: float,
        grid_hz: float,
        design: FilterDesign,
        channel_count: int,
        start_s: float,
    ) -> None:
        lag_s = max(1 / rate_hz - 1 / grid_hz, 0.0)
        self.first_index = math.ceil((start_s - _EPSILON_S) * grid_hz)
        self.delay_s = design.delay_s + lag_s + (design.half_width - 1) / rate_hz
        self._arguments: tuple[Any, ...] = (
            (float(grid_hz), 1 / rate_hz, lag_s, design.settling_s, float(design.passes_dc)),
            design.sections,
            np.zeros((len(design.sections), 2, channel_count)),
            np.zeros((2 * design.half_width, channel_count)),
            np.zeros(channel_count),
            np.array([(self.first_index, 0, 0, 0, np.nan, -np.inf, 0.0)], _STATE),
        )

    def push(self, timed: TimedSamples, values: FloatArray) -> GridPoints:
        """Resample `values`, the channels of `timed` in use, as (sample_count, channel_count)."""
        mask = _NONE_INTERPOLATED if timed.is_interpolated is None else timed.is_interpolated
        samples = (timed.times_s, values, timed.faults, mask)
        return GridPoints(*_resample_chunk(*samples, *self._arguments))


@kernel
def _resample_chunk(
    times_s: FloatArray,
    values: FloatArray,
    faults: IntArray,
    is_interpolated: BoolArray,
    settings: tuple[float, float, float, float, float],
    sections: FloatArray,
    filter_state: FloatArray,
    taps: FloatArray,
    offsets: FloatArray,
    states: Any,
) -> tuple[IntArray, FloatArray, IntArray, IntArray]:
    grid_hz, period_s, lag_s, settling_s, dc_gain = settings
    state, (tap_count, channel_count) = states[0], taps.shape
    max_step_s = MAX_GAP_S + 1.5 * period_s
    span_s = max_step_s + period_s
    for i in range(1, len(times_s)):
        span_s += min(max(times_s[i] - times_s[i - 1], 0.0), max_step_s)
    capacity = int(span_s * grid_hz) + 2
    indices, point_faults = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    points, sample_indices = np.empty((capacity, channel_count + 1)), np.empty(capacity, np.int64)
    weights, count = np.empty(tap_count), 0
    for i in range(len(times_s)):
        time_s, fault, is_missing = times_s[i], faults[i], False
        step_s = time_s - state.last_valid_s
        for c in range(channel_count):
            is_missing |= not np.isfinite(values[i, c])
        if fault <= Fault.GAP or fault == Fault.NOT_FINITE:
            state.is_in_gap |= (
                is_missing or fault != Fault.NONE or step_s > period_s + 2 * TOLERANCE_S
            )
            if step_s + is_missing * period_s <= max_step_s:
                fault = 0
            elif is_missing:
                fault = Fault.NOT_FINITE.value
            else:
                fault = Fault.GAP.value if fault == Fault.GAP or step_s > 0 else 0
        if fault:
            # After a jump in time, the points that were skipped never exist.
            state.index = max(state.index, int((time_s + _EPSILON_S) * grid_hz))
            state.fault, state.last_valid_s, state.loss = fault, np.nan, 0.0
        if np.isnan(step_s) or fault:
            state.is_in_gap, state.settled_s = 0, -np.inf
        if not (fault or is_missing):
            if np.isnan(step_s) or state.is_in_gap:
                # Start the filter in the steady state of this level, so that it does not ring.
                step_s = 1.0
                filter_state.fill(0)
                for c in range(channel_count):
                    offsets[c] = values[i, c]
                    for tap in range(tap_count):
                        taps[tap, c] = dc_gain * offsets[c]
            if state.is_in_gap:
                state.settled_s = time_s + settling_s
            state.newest_tap = state.newest_tap + 1 if state.newest_tap + 1 < tap_count else 0
            _filter_sample(
                values, i, sections, filter_state, offsets, dc_gain, taps, state.newest_tap
            )
            state.last_valid_s = time_s
            if len(is_interpolated) and is_interpolated[i]:
                state.loss += period_s * grid_hz
        previous_count = count
        while state.index / grid_hz - lag_s <= time_s + _EPSILON_S and count < capacity:
            point_s = state.index / grid_hz - lag_s
            age_s = time_s - point_s
            is_lost = is_missing or (state.is_in_gap and age_s > _EPSILON_S)
            is_unknown = is_lost or point_s < state.settled_s - _EPSILON_S
            for c in range(channel_count):
                points[count, c] = np.nan if is_unknown and not fault else 0.0
            if not (fault or is_unknown):
                _compute_weights(age_s / step_s if age_s > _EPSILON_S else 0.0, weights)
                for lag in range(tap_count):
                    for c in range(channel_count):
                        points[count, c] += weights[lag] * taps[state.newest_tap - lag, c]
            points[count, channel_count] = state.loss + (1.0 if is_lost and not fault else 0.0)
            indices[count], sample_indices[count], point_faults[count] = state.index, i, state.fault
            state.index, state.loss, count = state.index + 1, 0.0, count + 1
        state.fault = 0 if count > previous_count else state.fault
        state.is_in_gap = is_missing and not fault
    return indices[:count], points[:count], sample_indices[:count], point_faults[:count]


@inner_kernel
def _filter_sample(
    values: FloatArray,
    i: int,
    sections: FloatArray,
    filter_state: FloatArray,
    offsets: FloatArray,
    dc_gain: float,
    taps: FloatArray,
    row: int,
) -> None:
    """Filter sample `i` of every channel, relative to `offsets`, into one row of `taps`."""
    for c in range(len(offsets)):
        taps[row, c] = values[i, c] - offsets[c]
    for k in range(len(sections)):
        b0, b1, b2 = sections[k, 0], sections[k, 1], sections[k, 2]
        a1, a2 = sections[k, 4], sections[k, 5]
        for c in range(len(offsets)):
            value = taps[row, c]
            taps[row, c] = out = b0 * value + filter_state[k, 0, c]
            filter_state[k, 0, c] = b1 * value - a1 * out + filter_state[k, 1, c]
            filter_state[k, 1, c] = b2 * value - a2 * out
    for c in range(len(offsets)):
        taps[row, c] += dc_gain * offsets[c]


@inner_kernel
def _compute_weights(fraction: float, weights: FloatArray) -> None:
    """Fill linear or Lanczos `weights` for the point `fraction` of a step before the middle tap."""
    half_width, total = len(weights) // 2, 0.0
    for lag in range(len(weights)):
        distance = abs(lag - (half_width - 1) - fraction)
        if half_width == 1 or distance < 1e-9:
            weights[lag] = 1 - distance
        else:
            angle = np.pi * distance
            weights[lag] = half_width * np.sin(angle) * np.sin(angle / half_width) / angle**2
        total += weights[lag]
    for lag in range(len(weights)):
        weights[lag] /= total
