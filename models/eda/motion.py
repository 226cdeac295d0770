"""Detect and correct motion artefacts in a window of EDA.

The sudomotor drive is never negative. A sample is an artefact if only a negative drive explains it,
and if a logistic model fitted to expert labels also classifies it as one.
"""

from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import BoolArray, FloatArray, IntArray
from eccrine.models.jit import jitable, kernel

# In µS: the steepest step, rise and fall of about the last second; the negative drive; the mean
# step and the geometric mean curvature of the last 5 s; and the level.
MOTION_FEATURES = ("step", "rise", "fall", "deficit", "activity", "roughness", "level")
_FEATURE_COUNT = len(MOTION_FEATURES)

# From `python -m eccrine.training.fit_motion_weights`: the intercept, then a weight for each
# feature's logarithm.
# Labels: Zhang, Haghdan and Xu (2017), Unsupervised Motion Artifact Detection in Wrist-Measured
# Electrodermal Activity Data, ISWC, arXiv:1707.08287. BSD 3-Clause.
# Signals: Birjandtalab, Cogan, Baran Pouyan and Nourani (2016), A Non-EEG Biosignals Dataset for
# Assessment and Visualization of Neurological Status, doi:10.1109/SiPS.2016.27. ODC-By 1.0.
WEIGHTS = np.array([10.57, 3.38, 0.64, 1.79, 0.75, -3.34, 1.27, -0.69])
THRESHOLD = -5.5  # log odds; low, because the test of the drive keeps false alarms rare

_STEP_S = 0.25  # differences span this at every rate, so one set of weights suffices
_RISE_S, _DECAY_S = 0.7, 2.0  # cvxEDA's response
_MIN_CHANGE = 0.005  # µS; smaller changes are negligible
_LOW_LEVEL = 0.05  # µS
_CONTEXT_STEPS = 20
_TONIC_S = 30.0  # a window this long is assumed to reach the tonic level
_MIN_TOLERANCE, _MAX_TOLERANCE = 0.025, 0.1  # µS of negative drive that noise may explain
_TOLERANCE_PER_NOISE = 4.5
_TOLERANCE_PER_LSB = 2.0
_TOLERANCE_PER_LEVEL = 0.015  # real skin departs from the model by about this much
# Behind an anti-aliasing filter a response rings, with up to this fraction of its drive.
_RINGING_FRACTION = 0.35
_RINGING_STEPS = 6
_LEAD_S = 1.5  # the maximum time from an artefact's start to its first negative drive
_REBOUND_S = 15.0  # a rise this soon after a drop may be the recovery of contact


class MotionCorrection(NamedTuple):
    """A corrected window in µS and its artefact mask, both (sample_count,)."""

    eda: FloatArray  # the input array itself if nothing is flagged
    flagged: BoolArray


class MotionEvidence(NamedTuple):
    """The detector's inputs, with one row for each requested sample."""

    features: FloatArray  # the logarithms of `MOTION_FEATURES`
    has_negative_drive: BoolArray  # beyond what noise explains


class Lookahead:
    """The newest unfiltered level of a source that is faster than the grid.

    It shows an artefact that the anti-aliasing filter still delays.
    """

    def __init__(self, rate_hz: float, grid_hz: float) -> None:
        self._span = max(round(rate_hz / grid_hz), 1)
        self._recent = np.full(self._span, np.nan)

    def push(self, values: FloatArray) -> None:
        """Add raw samples in µS, shape (sample_count,)."""
        self._recent = np.concatenate([self._recent[-self._span :], values])

    def get_mean_at(self, index: int) -> float:
        """Return the mean over the grid period that ends at sample `index` of the last push."""
        return float(self._recent[index + 1 : index + 1 + self._span].sum()) / self._span


def correct_motion_artifacts(
    eda: FloatArray, rate_hz: float, lookahead: float | None = None
) -> MotionCorrection:
    """Hold `eda` (µS, shape (sample_count,)) constant in each artefact, and shift earlier samples.

    The newest level is preserved, unless that would make an older one negative. An upward step
    resembles a response until it ends, so it is detected up to 1 s late. `lookahead` comes from a
    `Lookahead`, and applies only to a low-pass filtered window.
    """
    extended, rate_hz = _append_lookahead(eda, lookahead), float(rate_hz)
    seeds, noise = _find_seeds(extended, rate_hz, WEIGHTS, THRESHOLD)
    if len(seeds):
        flagged = _expand_seeds(extended, rate_hz, noise, seeds)[: len(eda)]
        return MotionCorrection(_remove_flagged_changes(eda, flagged), flagged)
    return MotionCorrection(eda, np.zeros(len(eda), np.bool_))


def compute_motion_evidence(
    eda: FloatArray, rate_hz: float, lookahead: float | None, count: int
) -> MotionEvidence:
    """Return the detector's inputs for the newest `count` samples, including `lookahead`."""
    extended, rate_hz = _append_lookahead(eda, lookahead), float(rate_hz)
    deficit, has_negative_drive, _ = _compute_drive_deficit(extended, rate_hz)
    indices = np.arange(len(extended) - count, len(extended))
    return MotionEvidence(
        _compute_features(extended, rate_hz, deficit, indices), has_negative_drive[indices]
    )


@jitable
def compute_log_odds(features: FloatArray, weights: FloatArray = WEIGHTS) -> FloatArray:
    """Return each sample's log odds of an artefact, from `features` of shape (..., feature_count).

    An epoch's odds are the sum of its samples' odds.
    """
    log_odds: FloatArray = weights[0]
    for k in range(_FEATURE_COUNT):
        log_odds = log_odds + weights[1 + k] * features[..., k]
    return log_odds


def _append_lookahead(eda: FloatArray, lookahead: float | None) -> FloatArray:
    return eda if lookahead is None else np.append(eda, lookahead)


@kernel
def _to_sample_count(span_s: float, rate_hz: float) -> int:
    return max(round(span_s * rate_hz), 1)


@kernel
def _compute_change(eda: FloatArray, i: int, lag: int) -> float:
    """Return the change over the `lag` samples up to `i`, with constant padding at both ends."""
    last = len(eda) - 1
    change: float = eda[min(max(i, 0), last)] - eda[min(max(i - lag, 0), last)]
    return change


@kernel
def _compute_curvature(eda: FloatArray, i: int, step: int) -> float:
    return abs(_compute_change(eda, i, step) - _compute_change(eda, i - step, step))


@kernel
def _estimate_noise(eda: FloatArray, step: int) -> float:
    """Return the mean curvature, winsorised so that responses and artefacts have little effect."""
    curvatures = np.empty(len(eda))
    for i in range(len(eda)):
        curvatures[i] = _compute_curvature(eda, i, step)
    noise = np.inf
    for _ in range(4):
        total = 0.0
        for curvature in curvatures:
            total += min(curvature, 2 * noise)
        noise = total / len(eda)
    return noise


@kernel
def _estimate_resolution(eda: FloatArray) -> float:
    """Return the smallest non-zero change, which on a coarse converter is its resolution."""
    resolution = np.inf
    for i in range(1, len(eda)):
        if eda[i] != eda[i - 1]:
            resolution = min(resolution, abs(eda[i] - eda[i - 1]))
    return resolution


@kernel
def _find_seeds(
    eda: FloatArray, rate_hz: float, weights: FloatArray, threshold: float
) -> tuple[IntArray, float]:
    """Return the indices with negative drive and log odds above `threshold`, and the noise."""
    deficit, has_negative_drive, noise = _compute_drive_deficit(eda, rate_hz)
    seeds, count = np.empty(len(eda), np.int64), 0
    for i in range(len(eda)):
        if has_negative_drive[i]:
            seeds[count] = i
            features = _compute_features(eda, rate_hz, deficit, seeds[count : count + 1])
            count += int(compute_log_odds(features[0], weights) > threshold)
    return seeds[:count], noise


@kernel
def _compute_drive_deficit(eda: FloatArray, rate_hz: float) -> tuple[FloatArray, BoolArray, float]:
    """Return the negative drive beyond ringing, where it exceeds the noise, and the noise."""
    n, step = len(eda), _to_sample_count(_STEP_S, rate_hz)
    ringing_count = _RINGING_STEPS * step
    fast, slow = np.exp(-step / rate_hz / _RISE_S), np.exp(-step / rate_hz / _DECAY_S)
    ringing_decay = np.exp(-1 / ringing_count)
    noise = _estimate_noise(eda, step)
    tolerance = max(
        _TOLERANCE_PER_NOISE * noise, _TOLERANCE_PER_LSB * _estimate_resolution(eda), _MIN_TOLERANCE
    )
    tolerance = min(tolerance, _MAX_TOLERANCE)
    floor = initial_peak = eda[0]
    for i in range(n):
        floor = min(floor, eda[i])
        initial_peak = max(initial_peak, eda[i]) if i < ringing_count else initial_peak
    # The window may start during a response whose drive precedes it.
    earlier_drive = initial_peak - floor
    floor -= abs(floor) * max(1 - n / rate_hz / _TONIC_S, 0.0)
    drive, deficit, has_negative_drive = np.empty(n), np.zeros(n), np.zeros(n, np.bool_)
    for i in range(n):
        # Summed over two steps, which cancels much of the ringing.
        previous_change = _compute_change(eda, i - step, 2 * step)
        decay = 2 * (1 - fast) * (1 - slow) * (eda[max(i - step, 0)] - floor)
        # A fall may continue at its current slope, since its asymptote is unknown.
        drive[i] = (
            _compute_change(eda, i, 2 * step) - min(fast * previous_change, previous_change) + decay
        )
        earlier_drive = max(
            earlier_drive * ringing_decay, drive[i - ringing_count] if i >= ringing_count else 0.0
        )
        if drive[i] < 0:
            recent_drive = earlier_drive
            for j in range(max(i - ringing_count, 0), i):
                recent_drive = max(recent_drive, drive[j])
            deficit[i] = max(-drive[i] - _RINGING_FRACTION * recent_drive, 0.0)
            has_negative_drive[i] = deficit[i] > max(tolerance, _TOLERANCE_PER_LEVEL * eda[i])
    return deficit, has_negative_drive, noise


@kernel
def _compute_features(
    eda: FloatArray, rate_hz: float, deficit: FloatArray, indices: IntArray
) -> FloatArray:
    step, features = _to_sample_count(_STEP_S, rate_hz), np.empty((len(indices), _FEATURE_COUNT))
    for row in range(len(indices)):
        i = indices[row]
        steepest = fall = activity = 0.0
        curvature_product = 1.0
        for k in range(_CONTEXT_STEPS):
            magnitude = abs(_compute_change(eda, i - k * step, step))
            activity += magnitude / _CONTEXT_STEPS
            curvature_product *= _MIN_CHANGE + _compute_curvature(eda, i - k * step, step)
            if k < 3:
                steepest = max(steepest, magnitude)
                fall = max(fall, -_compute_change(eda, i - k * step, 2 * step))
        features[row, 0] = np.log(_MIN_CHANGE + steepest)
        features[row, 1] = np.log(_MIN_CHANGE + max(_compute_change(eda, i, 4 * step), 0.0))
        features[row, 2] = np.log(_MIN_CHANGE + fall)
        features[row, 3] = np.log(_MIN_CHANGE + deficit[i])
        features[row, 4] = np.log(_MIN_CHANGE + activity)
        features[row, 5] = np.log(curvature_product) / _CONTEXT_STEPS
        features[row, 6] = np.log(_LOW_LEVEL + abs(eda[i]))
    return features


@kernel
def _expand_seeds(eda: FloatArray, rate_hz: float, noise: float, seeds: IntArray) -> BoolArray:
    """Flag the whole movement around each seed, and the rebound of any that ends lower."""
    step, max_curvature = (
        _to_sample_count(_STEP_S, rate_hz),
        min(2 * _MIN_CHANGE + 2 * noise, _MAX_TOLERANCE),
    )
    flagged = np.zeros(len(eda), np.bool_)
    stop = 0
    for seed in seeds:
        if seed < stop:
            continue
        start, earliest = seed, max(seed - _to_sample_count(_LEAD_S, rate_hz), 0)
        while start > earliest and _has_motion(eda, start - 3 * step, start, step, max_curvature):
            start -= 1
        start = max(start - step, 0)
        stop = _find_artifact_end(eda, seed, eda[start], step, max_curvature)
        _flag_span(flagged, start, stop)
        latest = seed + _to_sample_count(_REBOUND_S, rate_hz)
        _flag_span(flagged, *_find_rebound(eda, stop, latest, eda[start], step, max_curvature))
    return flagged


@kernel
def _find_rebound(
    eda: FloatArray, first: int, latest: int, previous_level: float, step: int, max_curvature: float
) -> tuple[int, int]:
    """Return the span, possibly empty, of a rise to about `previous_level` before `latest`."""
    drop = previous_level - eda[first - 1]
    # The first sample that has recovered half of the drop, or else the last one.
    recovery = first
    while recovery < len(eda) - 1 and eda[recovery] < previous_level - drop / 2:
        recovery += 1
    if drop < 2 * max_curvature or recovery > min(latest, len(eda) - 1):
        return 0, 0
    start = recovery
    while start >= first and _compute_change(eda, start, 2 * step) > max_curvature / 2:
        start -= 1
    if start == recovery or eda[min(recovery + 4 * step, len(eda) - 1)] > previous_level + drop:
        return 0, 0
    return start, _find_artifact_end(eda, recovery, previous_level, step, max_curvature)


@kernel
def _find_artifact_end(
    eda: FloatArray, i: int, previous_level: float, step: int, max_curvature: float
) -> int:
    """Return the first index after `i` with no motion and no recovery towards `previous_level`."""
    i += 1
    while i < len(eda) and (
        _has_motion(eda, i, i + 3 * step, step, max_curvature)
        or (
            eda[i] < previous_level - _MIN_CHANGE
            and _compute_change(eda, i + 6 * step, 7 * step) > max_curvature / 2
        )
    ):
        i += 1
    return i


@kernel
def _has_motion(eda: FloatArray, start: int, stop: int, step: int, max_curvature: float) -> bool:
    for i in range(max(start, 0), min(stop, len(eda))):  # Numba has no any()
        if _compute_curvature(eda, i, step) > max_curvature:
            return True
    return False


@kernel
def _flag_span(flagged: BoolArray, start: int, stop: int) -> None:
    for i in range(start, stop):
        flagged[i] = True


@kernel
def _remove_flagged_changes(eda: FloatArray, flagged: BoolArray) -> FloatArray:
    """Return `eda` without any change into or out of a flagged sample."""
    n = len(eda)
    corrected, shift, minimum = np.empty(n), 0.0, 0.0
    for i in range(n - 1, -1, -1):
        if i < n - 1 and (flagged[i] or flagged[i + 1]):
            shift = corrected[i + 1] - eda[i]
        corrected[i] = eda[i] + shift
        minimum = min(minimum, corrected[i])
    for i in range(n):
        corrected[i] -= minimum
    return corrected
