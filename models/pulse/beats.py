"""Beats at the steepest point of each upstroke, searched with the tracked rate as a prior."""

import numpy as np

from eccrine.core.arrays import BoolArray, FloatArray
from eccrine.models.jit import kernel
from eccrine.models.pulse.filters import BEAT_RATE_HZ, FILTER_DELAY_S, HISTORY_S
from eccrine.models.uniform_grid import DELAY_S

# The rows of a table of beats. DECIDED is the whole second at which a beat became known.
TIME, INTERVAL, IS_CLEAN, DECIDED = range(4)

_EXCLUSION = 0.6  # in periods: a beat is the steepest point within this distance
_BEFORE, _AFTER = 8, 12  # the span of a beat's shape, in points
_MIN_SIMILARITY, _CLEAN_SIMILARITY = 0.6, 0.9  # correlations with the template
_MAX_HEIGHT_RATIO = 1.6  # between a clean beat and the previous one
_MAX_INTERVAL = 1.6  # in periods: a longer interval has skipped a beat
_TEMPLATE_STEP, _SKEW_STEP = 0.1, 0.05
_SKEW_HYSTERESIS = 0.1
_RATE_WINDOW_S = 10.0
_MIN_CLEAN_SPAN_S = 6.0
# Slow hand movement has a spectral peak below this, and a heart this slow has clean beats.
_MIN_UNCONFIRMED_BPM = 60.0
_MAX_DISAGREEMENT = 0.12  # between the rate of the beats and the tracked rate

# Indices in the state. Positions are in points, counted along the grid.
_NEXT, _PREVIOUS, _HEIGHT, _SKEW, _SIGN = range(5)


class PulseBeatDetector:
    """Holds the polarity, the template of a beat and the search position."""

    def __init__(self) -> None:
        self._state = np.array([-np.inf, -np.inf, np.nan, 0.0, 1.0])
        self._template = np.zeros(_BEFORE + _AFTER)

    def detect(
        self, slope: FloatArray, first_second: int, rates_bpm: FloatArray, trusted: BoolArray
    ) -> FloatArray:
        """Return shape (4, beats) for a `SlopeFilter.slope` and the tracked rate of its seconds.

        Beats are learned from every second, but returned only from the `trusted` ones.
        """
        return _detect_beats(slope, first_second, rates_bpm, trusted, self._state, self._template)


@kernel
def _detect_beats(
    slope: FloatArray,
    first_second: int,
    rates_bpm: FloatArray,
    trusted: BoolArray,
    state: FloatArray,
    template: FloatArray,
) -> FloatArray:
    beats, count = np.empty((4, 5 * len(rates_bpm) + 10)), 0
    origin = (first_second - 1 - HISTORY_S) * BEAT_RATE_HZ
    for second in range(len(rates_bpm)):
        end = (HISTORY_S + second + 1) * BEAT_RATE_HZ
        _update_polarity(slope[end - 2 * BEAT_RATE_HZ : end], state, template)
        period, sign = 60 * BEAT_RATE_HZ / rates_bpm[second], state[_SIGN]
        radius = int(_EXCLUSION * period)
        i, stop = int(max(state[_NEXT] - origin, end - 3 * BEAT_RATE_HZ)), end - max(radius, _AFTER)
        while i < stop:
            if not _is_peak(slope, i, radius, sign):
                i += 1
                continue
            left, height, right = sign * slope[i - 1], sign * slope[i], sign * slope[i + 1]
            position = (origin + i) + (left - right) / (2 * (left - 2 * height + right))
            similarity = _match_template(slope[i - _BEFORE : i + _AFTER], template)
            if trusted[second] and similarity > _MIN_SIMILARITY:
                interval, ratio = position - state[_PREVIOUS], height / state[_HEIGHT]
                is_whole = interval < _MAX_INTERVAL * period and _is_whole(slope, i, interval)
                is_steady = 1 / _MAX_HEIGHT_RATIO < ratio < _MAX_HEIGHT_RATIO
                beats[TIME, count] = (position + 0.5) / BEAT_RATE_HZ - DELAY_S - FILTER_DELAY_S
                beats[INTERVAL, count] = interval / BEAT_RATE_HZ if is_whole else np.nan
                beats[IS_CLEAN, count] = is_steady and similarity > _CLEAN_SIMILARITY
                beats[DECIDED, count] = first_second + second
                state[_PREVIOUS], count = position, count + 1
            else:
                state[_PREVIOUS] = -np.inf
            state[_HEIGHT], i = height, i + radius
        state[_NEXT] = origin + i
    return beats[:, :count]


@kernel
def _update_polarity(slope: FloatArray, state: FloatArray, template: FloatArray) -> None:
    """The upstroke is steeper than the decay, so the slope's skewness has the pulse's sign."""
    squares = cubes = 0.0
    for value in slope:
        squares, cubes = squares + value * value, cubes + value * value * value
    skew = cubes * np.sqrt(len(slope) / squares) / squares
    if np.isfinite(skew):
        state[_SKEW] += _SKEW_STEP * (min(max(skew, -1.0), 1.0) - state[_SKEW])
    if state[_SKEW] * state[_SIGN] < -_SKEW_HYSTERESIS:
        state[_SIGN], state[_PREVIOUS] = -state[_SIGN], -np.inf
        for k in range(len(template)):
            template[k] = 0.0


@kernel
def _is_peak(slope: FloatArray, i: int, radius: int, sign: float) -> bool:
    height = sign * slope[i]
    if not (height > 0 and sign * slope[i - 1] < height >= sign * slope[i + 1]):
        return False
    rival_count = 0
    for value in slope[i - radius : i + radius + 1]:
        rival_count += sign * value > height
    return rival_count == 0


@kernel
def _is_whole(slope: FloatArray, i: int, interval: float) -> bool:
    missing_count = 0
    for value in slope[i - int(interval) : i]:
        missing_count += np.isnan(value)
    return missing_count == 0


@kernel
def _match_template(shape: FloatArray, template: FloatArray) -> float:
    """Return the correlation of `shape` with `template`, which then moves towards it."""
    product = shape_power = template_power = 0.0
    for k in range(len(shape)):
        product += shape[k] * template[k]
        shape_power += shape[k] ** 2
        template_power += template[k] ** 2
    if shape_power > 0:
        scale = 1 / np.sqrt(shape_power)
        for k in range(len(shape)):
            template[k] += _TEMPLATE_STEP * (scale * shape[k] - template[k])
    return float(product / np.sqrt(shape_power * template_power))


@kernel
def refine_rates(beats: FloatArray, first_second: int, rates_bpm: FloatArray) -> None:
    """Replace each second's tracked rate with the mean rate of its last 10 s of clean beats.

    The tracked rate stays where those beats span under `_MIN_CLEAN_SPAN_S` or contradict it.
    One under `_MIN_UNCONFIRMED_BPM` becomes NaN unless a clean interval agrees with it.
    """
    first = 0
    for i in range(len(rates_bpm)):
        second, total_s, count = first_second + i, 0.0, 0
        while first < beats.shape[1] and beats[TIME, first] <= second - _RATE_WINDOW_S:
            first += 1
        for k in range(first + 1, beats.shape[1]):
            if beats[DECIDED, k] > second:
                break
            if beats[IS_CLEAN, k] and beats[IS_CLEAN, k - 1] and beats[INTERVAL, k] > 0:
                total_s, count = total_s + beats[INTERVAL, k], count + 1
        rate_bpm = 60 * count / total_s
        is_confirmed = abs(rate_bpm / rates_bpm[i] - 1) < _MAX_DISAGREEMENT
        if is_confirmed and total_s > _MIN_CLEAN_SPAN_S:
            rates_bpm[i] = rate_bpm
        elif not is_confirmed and rates_bpm[i] < _MIN_UNCONFIRMED_BPM:
            rates_bpm[i] = np.nan
