"""Mark EDA that does not come from skin, by its structure and history.

Raw samples are reduced to blocks of about 0.25 s, and every `_STEP_S` the newest blocks are
classified. The verdict marks the samples up to the next classification. Blocks are cut by sample
count, so the chunk size has no effect. All levels are in µS.
"""

import math
from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import FloatArray, IntArray
from eccrine.models.jit import kernel
from eccrine.stream.preprocessing.faults import Fault
from eccrine.stream.processors.sinusoid import DECIMATIONS, SEGMENT_LENGTH, is_sinusoid

_BLOCK_RATE_HZ = 4.0
_STEP_S = 4.0
# In steps. The long span is shorter than the default window, so it is classified before one ends.
_MIN_SPAN, _SHORT_SPAN, _LONG_SPAN = 2, 5, 12
# Drift or a response shows that the signal is skin for this long, while the level stays similar.
_EVIDENCE_LIFETIME_S = 300.0
_SIMILAR_LEVEL_RATIO = 1.5
_MAX_DRIFT_SWING, _MAX_RESPONSE_SWING = 1.0, 0.5  # the range of a span over its level

_MAX_STATIONARY_RATIO = 1.3  # of `variance_ratio`, which is 1 for white noise
_MIN_DRIFT_RATIO = 1.6
_MIN_DRIFT = 0.0005
_MAX_FLOOR = 0.06
_MAX_DRY_LEVEL = 0.5
_MAX_FROZEN_DEVIATION = 0.0004
_MAX_FROZEN_RANGE = 0.0025  # of the level
_MAX_FROZEN_STEPS = 2.5  # quantisation steps
_MIN_NOISE, _MIN_STRONG_NOISE = 0.0045, 0.01
_MAX_DITHER_FRACTION = 0.65  # of `change_fraction`
_MIN_NOISE_DENSITY = 0.68  # of `density`, which is 0.8 for Gaussian noise

_MAX_DROPPED_LEVEL = 0.1
_MIN_DROP_RATIO = 4.0
_REFERENCE_TIME_CONSTANT_S = 20.0
_DROP_TIMEOUT_S = 600.0

# Skin that conducts this well is sweating, and has responses.
_MIN_TEMPERATURE_LEVEL, _MIN_RESISTANCE_LEVEL = 24.0, 38.0
_MIN_RESPONSE = 0.004  # rise in 1 s, of the level
_MIN_RESPONSE_STEPS = 2.5  # quantisation steps
_MAX_ROUGHNESS = 0.5
_SKEW_DECAY = 0.98  # per step
_UPRIGHT_SKEW, _INVERTED_SKEW = 0.15, -0.45
_MIN_SKEW_WEIGHT = 15.0  # steps with a response, to find an inverted signal at an ordinary level

# The rows of the block history.
_MEAN, _VARIANCE, _MINIMUM, _MAXIMUM, _MIN_STEP, _CHANGES = range(6)
_ACCUMULATOR = np.dtype(
    [(name, np.int64) for name in ("sample_count", "change_count", "pending_count", "block_count")]
    + [
        (name, np.float64)
        for name in ("total", "ramp", "previous_ramp", "square", "low", "high", "step", "previous")
    ]
)


class _SpanStatistics(NamedTuple):
    level: float
    raw_deviation: float
    raw_range: float
    quantisation_step: float  # the smallest change between raw samples
    change_fraction: float  # of raw samples that differ from the previous one
    deviation: float  # of the blocks, as are the following
    variance_ratio: float  # the variance over half the mean square of successive differences
    density: float  # the mean absolute difference over its RMS; low for isolated spikes
    rise: float  # the largest change in 1 s, less the trend
    fall: float
    skew: float  # of those changes, from -1 to 1; responses rise fast and decay slowly
    roughness: float  # the RMS of second differences over that of those changes


class _LevelObservation(NamedTuple):
    """When, and at which level, the signal last behaved as skin does."""

    time_s: float = -math.inf
    level: float = 0.0

    def is_valid(self, time_s: float, level: float) -> bool:
        is_similar = level / _SIMILAR_LEVEL_RATIO < self.level < level * _SIMILAR_LEVEL_RATIO
        return is_similar and time_s - self.time_s < _EVIDENCE_LIFETIME_S


class EdaStructureValidator:
    """Finds a sensor's floor, a frozen value, noise, a sinusoid, temperature and resistance."""

    def __init__(self, rate_hz: float) -> None:
        self._block_size = max(round(rate_hz / _BLOCK_RATE_HZ), 1)
        self._step_blocks = round(_STEP_S * rate_hz / self._block_size)
        self._blocks = np.zeros((_CHANGES + 1, SEGMENT_LENGTH * max(DECIMATIONS)))
        self._accumulator = np.zeros(1, _ACCUMULATOR)
        self._time_s = 0.0  # counts only valid samples
        self._fault = Fault.NONE
        self._drift = self._response = self._reference = _LevelObservation()
        self._skew_total = self._skew_weight = self._previous_swing = 0.0

    def mark_faults(self, values: FloatArray, faults: IntArray) -> None:
        """Add faults to `faults`, in place. Both are (samples,); `values` is in µS.

        A sample that already has a fault keeps it, and restarts the spans. A gap does not, or
        frequent gaps would prevent every verdict.
        """
        start = 0
        while start < len(values):
            start, block_count = _accumulate_blocks(
                values,
                faults,
                start,
                int(self._fault),
                self._block_size,
                self._step_blocks,
                self._blocks,
                self._accumulator,
            )
            if block_count:
                self._time_s += _STEP_S
                self._fault = self._classify_blocks(block_count)

    def _classify_blocks(self, block_count: int) -> Fault:
        step_count = block_count // self._step_blocks
        if self._update_dropout(max(self._blocks[_MEAN, -self._step_blocks :].tolist())):
            return Fault.CONTACT_LOST
        if step_count < _MIN_SPAN:
            return Fault.NONE
        short = self._measure_span(min(step_count, _SHORT_SPAN))
        if short.change_fraction and short.raw_range < _MAX_FROZEN_DEVIATION:
            return Fault.SENSOR_FLOOR if short.level < _MAX_FLOOR else Fault.FROZEN
        if is_sinusoid(self._blocks[_MEAN, -block_count:]):
            return Fault.PERIODIC
        fault = Fault.NONE
        if step_count >= _LONG_SPAN:
            span = self._measure_span(_LONG_SPAN)
            # A jump is neither drift nor a response. Its last part can remain for one more step.
            swing = max(span.raw_range / span.level, self._previous_swing)
            self._previous_swing = span.raw_range / span.level
            fault = self._check_quantity(span, swing) or self._check_drift(span, swing)
        is_strong_noise = self._is_noise(short) and short.deviation > _MIN_STRONG_NOISE
        return fault or (Fault.NOISE if is_strong_noise else Fault.NONE)

    def _measure_span(self, step_count: int) -> _SpanStatistics:
        length, lag = step_count * self._step_blocks, round(self._step_blocks / _STEP_S)
        return _SpanStatistics(*_compute_statistics(self._blocks, length, lag))

    def _update_dropout(self, level: float) -> bool:
        """Whether `level` is near the floor and far below the recent level, which it updates."""
        time_s, reference = self._reference
        is_low = level < min(_MAX_DROPPED_LEVEL, reference / _MIN_DROP_RATIO)
        if is_low and self._time_s - time_s < _DROP_TIMEOUT_S:
            self._drift = _LevelObservation()
            return True
        # A geometric mean, so that a brief press on a dry sensor does not raise it.
        weight = min((self._time_s - time_s) / _REFERENCE_TIME_CONSTANT_S, 1.0)
        self._reference = _LevelObservation(self._time_s, reference ** (1 - weight) * level**weight)
        return False

    def _check_drift(self, span: _SpanStatistics, swing: float) -> Fault:
        """The fault of a span that has no slow change, unless it is dry skin that had one."""
        has_few_values = span.raw_range < _MAX_FROZEN_STEPS * span.quantisation_step
        if has_few_values and span.raw_range < _MAX_FROZEN_RANGE * span.level:
            return Fault.FROZEN
        has_drift = span.variance_ratio > _MIN_DRIFT_RATIO and span.deviation > _MIN_DRIFT
        if has_drift and swing < _MAX_DRIFT_SWING:
            self._drift = _LevelObservation(self._time_s, span.level)
        if self._is_noise(span) and span.raw_deviation > _MIN_NOISE and not has_few_values:
            return Fault.NOISE
        if has_drift or (
            span.level < _MAX_DRY_LEVEL and self._drift.is_valid(self._time_s, span.level)
        ):
            return Fault.NONE
        if span.level < _MAX_FLOOR:
            return Fault.SENSOR_FLOOR
        is_frozen = has_few_values or span.raw_deviation < _MAX_FROZEN_DEVIATION
        is_stationary = span.variance_ratio < _MAX_STATIONARY_RATIO
        return Fault.FROZEN if is_frozen and is_stationary else Fault.NONE

    def _check_quantity(self, span: _SpanStatistics, swing: float) -> Fault:
        """Whether the level and the direction of fast changes are those of a conductance."""
        threshold = max(_MIN_RESPONSE * span.level, _MIN_RESPONSE_STEPS * span.quantisation_step)
        is_active = max(span.rise, span.fall) > threshold
        is_smooth = span.roughness < _MAX_ROUGHNESS  # motion artefacts are not
        is_high, is_continuous = span.level >= _MIN_TEMPERATURE_LEVEL, swing < _MAX_RESPONSE_SWING
        # A jump to a high level is not a response, and may start a different signal.
        has_jump = is_high and not is_continuous
        decay = 0.0 if has_jump else _SKEW_DECAY
        self._skew_total, self._skew_weight = decay * self._skew_total, decay * self._skew_weight
        if is_active and is_smooth and not has_jump:
            self._skew_total += span.skew
            self._skew_weight += 1
        skew = self._skew_total / max(self._skew_weight, 1.0)
        if span.rise > threshold and (skew > _UPRIGHT_SKEW or not is_high) and is_continuous:
            self._response = _LevelObservation(self._time_s, span.level)
        if skew < _INVERTED_SKEW and (is_high or self._skew_weight > _MIN_SKEW_WEIGHT):
            return Fault.INVERTED
        has_responses = self._response.is_valid(self._time_s, span.level)
        if span.level >= _MIN_RESISTANCE_LEVEL:
            return Fault.NONE if has_responses and skew > _UPRIGHT_SKEW else Fault.INVERTED
        return Fault.TEMPERATURE if is_high and not has_responses else Fault.NONE

    def _is_noise(self, span: _SpanStatistics) -> bool:
        """White and not sparse. Quiet skin on a coarse converter is too, but repeats its values."""
        is_white = span.variance_ratio < _MAX_STATIONARY_RATIO and span.density > _MIN_NOISE_DENSITY
        is_dither = span.change_fraction < _MAX_DITHER_FRACTION
        return is_white and not (is_dither and self._drift.is_valid(self._time_s, span.level))


@kernel
def _accumulate_blocks(
    values: FloatArray,
    faults: IntArray,
    start: int,
    fault: int,
    block_size: int,
    step_blocks: int,
    blocks: FloatArray,
    accumulator: np.ndarray,
) -> tuple[int, int]:
    """Add samples from `start` to `blocks` and mark them with `fault`, until a step is complete.

    Returns the index of the next sample, and the count of valid blocks, or 0 within a step.
    """
    s, capacity = accumulator[0], blocks.shape[1]
    for i in range(start, len(values)):
        value = values[i]
        if faults[i] == Fault.NOT_FINITE:
            continue
        if faults[i] > Fault.GAP:
            s["sample_count"] = s["pending_count"] = s["block_count"] = 0
            continue
        if fault:
            faults[i] = fault
        if s["sample_count"] == 0:
            s["total"] = s["ramp"] = s["square"] = 0.0
            s["change_count"] = 0
            s["low"], s["high"], s["step"] = value, value, np.inf
        s["total"] += value
        s["ramp"] += value * s["sample_count"] / block_size
        s["square"] += value * value
        s["low"], s["high"] = min(s["low"], value), max(s["high"], value)
        if value != s["previous"]:
            s["step"], s["previous"] = min(s["step"], abs(value - s["previous"])), value
            s["change_count"] += 1
        s["sample_count"] += 1
        if s["sample_count"] < block_size:
            continue
        if s["pending_count"] == 0:
            for row in range(len(blocks)):
                for k in range(capacity - step_blocks):
                    blocks[row, k] = blocks[row, k + step_blocks]
        column = capacity - step_blocks + s["pending_count"]
        # Triangular weights over two blocks, which alias far less mains hum than a plain mean.
        ramp = s["previous_ramp"] if s["block_count"] else s["ramp"]
        blocks[_MEAN, column] = (ramp + s["total"] - s["ramp"]) / block_size
        blocks[_VARIANCE, column] = s["square"] / block_size - (s["total"] / block_size) ** 2
        blocks[_MINIMUM, column], blocks[_MAXIMUM, column] = s["low"], s["high"]
        blocks[_MIN_STEP, column] = s["step"]
        blocks[_CHANGES, column] = s["change_count"] / block_size
        s["sample_count"], s["previous_ramp"] = 0, s["ramp"]
        s["block_count"] = min(s["block_count"] + 1, capacity)
        s["pending_count"] = (s["pending_count"] + 1) % step_blocks
        if s["pending_count"] == 0:
            return i + 1, s["block_count"]
    return len(values), 0


@kernel
def _compute_statistics(blocks: FloatArray, length: int, lag: int) -> tuple[float, ...]:
    """The fields of `_SpanStatistics` for the newest `length` blocks; `lag` blocks are 1 s."""
    end, means = blocks.shape[1], blocks[_MEAN]
    start = end - length
    level = within = changes = trend = 0.0
    low, high, step = np.inf, -np.inf, np.inf
    for i in range(start, end):
        level, within = level + means[i], within + blocks[_VARIANCE, i]
        # The first mean overlaps the block before the span, and can lie outside the raw range.
        low = min(low, blocks[_MINIMUM, i], means[i])
        high = max(high, blocks[_MAXIMUM, i], means[i])
        step, changes = min(step, blocks[_MIN_STEP, i]), changes + blocks[_CHANGES, i]
    level, count = level / length, length - lag
    for i in range(lag):
        trend += (means[end - 1 - i] - means[start + i]) / count
    variance = absolute = rise = fall = cubes = curvature = 0.0
    lag_1 = lag_2 = squares = absolute_cubes = 1e-30
    for i in range(start + lag, end):
        difference, change = means[i] - means[i - 1], means[i] - means[i - lag] - trend
        variance += (means[i] - level) ** 2
        absolute, lag_1 = absolute + abs(difference), lag_1 + difference**2
        lag_2 += (means[i] - means[i - 2]) ** 2  # successive blocks overlap
        curvature += (difference - means[i - 1] + means[i - 2]) ** 2
        rise, fall, squares = max(rise, change), max(fall, -change), squares + change**2
        cubes, absolute_cubes = cubes + change**3, absolute_cubes + abs(change) ** 3
    return (
        level,
        math.sqrt(max(within / length + variance / count, 0.0)),
        high - low,
        step,
        changes / length,
        math.sqrt(variance / count),
        2 * variance / max(lag_1, lag_2),
        absolute / math.sqrt(count * lag_1),
        rise,
        fall,
        cubes / absolute_cubes,
        math.sqrt(curvature / squares),
    )
