"""Movement level, exercise and stillness from three-axis acceleration, once a second.

Exercise is movement that is periodic and does not pause. Gestures are often larger, but are
neither.
"""

import math
from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.models.jit import kernel
from eccrine.models.uniform_grid import UniformGrid

STILL_S = 20.0  # without movement for this long, a band may be off the wrist
# Of periodicity, the log of the sustained level, and 1. benchmarks/activity.py fits them.
WEIGHTS = (10.11, 1.74, 2.11)
LEVEL, PERIODICITY, LOG_LEVEL, IS_EXERCISE, STILL_DURATION = range(5)  # the rows of a track

_RATE_HZ = 16
_DIFFERENCE_LAG = 4  # in points: removes gravity, and passes 1 to 3 Hz
_MIN_LAG, _MAX_LAG = 8, 40  # of the autocorrelation, in points: 0.5 to 2.5 s
_HISTORY = _MAX_LAG + _DIFFERENCE_LAG
_LONG_WINDOW_S, _SHORT_WINDOW_S = 24, 6
_NOISE_G = 0.01
_MIN_LEVEL_G, _MAX_LEVEL_G = 0.008, 0.15  # beyond these the level is no further evidence
_SHORT_WINDOW_MARGIN = 3.0  # log odds: a short window must be clearer to start exercise
_HYSTERESIS = 2.0  # log odds
_HOLD_S = 15  # exercise lasts this long after its evidence, through a drink or a change of grip
_STILL_LEVEL_G, _STILL_TILT_G = 0.02, 0.03
_HOLD, _STILL_COUNT, _POSTURE = 0, 1, 2  # indices in the state; the posture has three entries


class ActivityEstimate(NamedTuple):
    """The newest whole second of acceleration."""

    level_g: float | None  # the RMS deviation from that second's mean; None without samples
    is_exercise: bool
    still_s: float  # since the band last moved or tilted, or had no samples

    @property
    def is_still(self) -> bool:
        """Whether the band lies still. An unworn band does, but so can a resting wrist."""
        return self.still_s >= STILL_S


_NO_ACTIVITY = ActivityEstimate(None, False, 0.0)


def _create_estimate(column: list[float]) -> ActivityEstimate:
    level_g, _, _, is_exercise, still_s = column
    return ActivityEstimate(None if math.isnan(level_g) else level_g, bool(is_exercise), still_s)


class ActivityMonitor:
    """Takes acceleration at 8 Hz or more, in chunks of any size. NaN marks a missing sample."""

    def __init__(self, weights: tuple[float, float, float] = WEIGHTS) -> None:
        self._weights = np.array(weights, np.float64)
        self._grid = UniformGrid(_RATE_HZ, 3)
        self._next_second: int | None = None
        self._reset_state()

    def push(self, times_s: FloatArray, acceleration_g: FloatArray) -> None:
        """Append `acceleration_g` of shape (n, 3) at increasing `times_s` of shape (n,)."""
        self._grid.push(times_s, acceleration_g)

    def estimate(self, end_s: float) -> ActivityEstimate:
        """Return the activity at the last whole second up to `end_s`, which must not decrease.

        Samples after `end_s` may already have been pushed, and have no effect.
        """
        self.process(end_s)
        return self._latest

    def estimate_seconds(self, ends_s: list[float]) -> list[ActivityEstimate]:
        """Return `estimate` of each of the increasing whole seconds `ends_s`, in one pass."""
        seconds, track = self.process(ends_s[-1])
        columns = dict(zip(seconds.tolist(), track.T.tolist(), strict=True))
        return [_create_estimate(columns[s]) if s in columns else _NO_ACTIVITY for s in ends_s]

    def process(self, end_s: float) -> tuple[FloatArray, FloatArray]:
        """Advance to `end_s`. Returns the new whole seconds (n,) and their track, shape (5, n)."""
        seconds, tracks = [np.empty(0)], [np.empty((5, 0))]
        for first, stop in self._grid.iterate_spans(self._next_second, end_s):
            seconds.append(np.arange(first, stop, dtype=np.float64))
            tracks.append(self._process_span(first, stop))
        if self._next_second is not None and self._next_second <= end_s:
            self._reset_state()
        return np.concatenate(seconds), np.concatenate(tracks, axis=1)

    def _process_span(self, first: int, stop: int) -> FloatArray:
        if first != self._next_second:
            self._reset_state()
        self._next_second = stop
        cells = self._grid.read(first, self._next_second - first)
        state = (self._points, self._correlations, self._levels_g, self._state)
        track = _track_activity(cells, first, self._weights, *state)
        self._latest = _create_estimate(track[:, -1].tolist())
        return track

    def _reset_state(self) -> None:
        # Rows: the three axes, then their normalised differences.
        self._points = np.full((6, _HISTORY + _RATE_HZ), np.nan)
        self._points[3:] = 0
        # Ring buffers with a row for each second.
        self._correlations = np.zeros((_LONG_WINDOW_S, _MAX_LAG - _MIN_LAG))
        self._levels_g = np.full(_LONG_WINDOW_S, np.nan)
        self._state = np.zeros(_POSTURE + 3)
        self._latest = _NO_ACTIVITY


@kernel
def _track_activity(
    cells: FloatArray,
    first_second: int,
    weights: FloatArray,
    points: FloatArray,
    correlations: FloatArray,
    levels_g: FloatArray,
    state: FloatArray,
) -> FloatArray:
    track, means_g = np.empty((5, cells.shape[1] // _RATE_HZ)), np.empty(3)
    for i in range(track.shape[1]):
        slot = (first_second + i) % _LONG_WINDOW_S
        for row in range(6):
            for k in range(_HISTORY):
                points[row, k] = points[row, k + _RATE_HZ]
        for axis in range(3):
            for k in range(_RATE_HZ):
                points[axis, _HISTORY + k] = cells[axis, i * _RATE_HZ + k]
        level_g = levels_g[slot] = _measure_level(points, means_g)
        _correlate_second(points, correlations[slot])
        log_odds = -np.inf
        for window_s in (_SHORT_WINDOW_S, _LONG_WINDOW_S):
            periodicity, log_level = _summarize_window(correlations, levels_g, slot, window_s)
            margin = _SHORT_WINDOW_MARGIN if window_s == _SHORT_WINDOW_S else 0.0
            score = weights[0] * periodicity + weights[1] * log_level + weights[2]
            log_odds = max(log_odds, score - margin)
        has_evidence = log_odds > (-_HYSTERESIS if state[_HOLD] > 0 else 0.0)
        state[_HOLD] = _HOLD_S if has_evidence else max(state[_HOLD] - 1, 0.0)
        _update_stillness(level_g, means_g, state)
        track[LEVEL, i], track[PERIODICITY, i], track[LOG_LEVEL, i] = (
            level_g,
            periodicity,
            log_level,
        )
        track[IS_EXERCISE, i], track[STILL_DURATION, i] = state[_HOLD] > 0, state[_STILL_COUNT]
    return track


@kernel
def _measure_level(points: FloatArray, means_g: FloatArray) -> float:
    """Return the newest second's RMS deviation, or NaN if over half is missing. Writes its mean."""
    variance, count = 0.0, 0
    for axis in range(3):
        total, squares, count = 0.0, 0.0, 0
        for value in points[axis, _HISTORY:]:
            if not np.isnan(value):
                total, squares, count = total + value, squares + value * value, count + 1
        means_g[axis] = total / count
        variance += max(squares / count - means_g[axis] ** 2, 0.0)
    return float(np.sqrt(variance)) if 2 * count >= _RATE_HZ else np.nan


@kernel
def _correlate_second(points: FloatArray, correlation: FloatArray) -> None:
    """Write the newest second's autocorrelation, longest lag first.

    Each second is normalised separately, so that one gesture does not outweigh a window.
    """
    power = _RATE_HZ * _NOISE_G**2
    for axis in range(3):
        for k in range(_HISTORY, _HISTORY + _RATE_HZ):
            change = points[axis, k] - points[axis, k - _DIFFERENCE_LAG]
            points[3 + axis, k] = 0.0 if np.isnan(change) else change
            power += points[3 + axis, k] ** 2
    for j in range(len(correlation)):
        correlation[j] = 0.0
    scale = 1 / np.sqrt(power)
    for row in range(3, 6):
        for k in range(_HISTORY, _HISTORY + _RATE_HZ):
            points[row, k] *= scale
            value, earlier = points[row, k], points[row, k - _MAX_LAG + 1 :]
            for j in range(len(correlation)):
                correlation[j] += value * earlier[j]


@kernel
def _summarize_window(
    correlations: FloatArray, levels_g: FloatArray, slot: int, window_s: int
) -> tuple[float, float]:
    """Return the mean autocorrelation's peak, and the log of the level's lower octile."""
    totals, lowest_g, count = np.zeros(correlations.shape[1]), np.full(4, _MAX_LEVEL_G), 0
    for age in range(window_s):
        index = (slot - age) % _LONG_WINDOW_S
        level_g, row = levels_g[index], correlations[index]
        if np.isnan(level_g):
            continue
        count += 1
        for j in range(len(totals)):
            totals[j] += row[j]
        for rank in range(len(lowest_g)):
            lowest_g[rank], level_g = min(lowest_g[rank], level_g), max(lowest_g[rank], level_g)
    if 2 * count <= window_s:
        return 0.0, float(np.log(_MIN_LEVEL_G))
    peak = 0.0
    for total in totals:
        peak = max(peak, total / count)
    return peak, float(np.log(max(lowest_g[count // 8], _MIN_LEVEL_G)))


@kernel
def _update_stillness(level_g: float, means_g: FloatArray, state: FloatArray) -> None:
    tilt = 0.0
    for axis in range(3):
        tilt += (means_g[axis] - state[_POSTURE + axis]) ** 2
    if level_g < _STILL_LEVEL_G and tilt < _STILL_TILT_G**2:
        state[_STILL_COUNT] += 1
        return
    state[_STILL_COUNT] = 0
    for axis in range(3):
        state[_POSTURE + axis] = means_g[axis]
