"""Running standardisation of features against the wearer's own past."""

from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.models.feature_config import BaselineConfig
from eccrine.models.jit import kernel

# After this long without good signal, the device is likely to be on another person.
BASELINE_TIMEOUT_S = 15 * 60.0


class Baseline(NamedTuple):
    """The statistics of earlier windows. Each array has shape (feature_count,)."""

    mean: FloatArray
    deviation: FloatArray
    recent: FloatArray


class BaselineState(NamedTuple):
    """The state of a `BaselineEstimator`. The order of the fields is stored."""

    seen_s: float
    mean: list[float]
    variance: list[float]
    recent: list[float]


class BaselineEstimator:
    """Plain averages until they span their memory, and exponential ones from then on.

    The mean starts from `resting`, as if `prior_s` of typical rest had gone before. Otherwise a
    wearer who is stressed from the start would be their own baseline. Where `resting` is NaN, the
    first window stands in.
    """

    def __init__(self, settings: BaselineConfig, hop_s: float, resting: FloatArray) -> None:
        self._settings = settings
        self._hop_s = hop_s
        self._seen_s = 0.0
        self._moments = np.zeros((3, len(resting)))  # the mean, the variance and the recent mean
        self._moments[0] = resting

    @property
    def missing_s(self) -> float:
        """Seconds of good signal that calibration still needs."""
        return max(self._settings.calibration_s - self._seen_s, 0.0)

    def get_baseline(self) -> Baseline:
        """Return a copy, since φ may still be reading it in another thread."""
        return Baseline(*_compute_baseline(self._moments, self._settings.deviation_floor))

    def export_state(self) -> BaselineState | None:
        """Return what `restore_state` takes, or None before the first window."""
        return BaselineState(self._seen_s, *self._moments.tolist()) if self._seen_s else None

    def restore_state(self, state: BaselineState) -> None:
        """Continue from `state`, unless it has another feature count."""
        if all(len(moment) == self._moments.shape[1] for moment in state[1:]):
            self._seen_s, self._moments[:] = state.seen_s, state[1:]

    def add(self, log_features: FloatArray) -> None:
        """Add one window's log features, of shape (feature_count,)."""
        settings = self._settings
        self._seen_s += self._hop_s
        weight = self._compute_weight(min(self._seen_s + settings.prior_s, settings.memory_s))
        _update_moments(
            self._moments,
            log_features,
            weight,
            self._compute_weight(min(self._seen_s, settings.recent_s)),
        )

    def _compute_weight(self, span_s: float) -> float:
        return self._hop_s / max(span_s, self._hop_s)


def compute_prior_inputs(log_features: FloatArray, baseline: Baseline | None) -> FloatArray:
    """For each window and draw: the features, their z-scores, and those of the recent past.

    Maps (window_count, draw_count, feature_count) to three times as many features.
    The absolute features stay beside the z-scores so that lasting stress does not fade into rest.
    """
    if baseline is None:
        return log_features
    mean, deviation, recent = baseline
    return _fill_prior_inputs(log_features, mean.ravel(), deviation.ravel(), recent.ravel())


@kernel
def _fill_prior_inputs(
    log_features: FloatArray, mean: FloatArray, deviation: FloatArray, recent: FloatArray
) -> FloatArray:
    """The windows share one baseline, or each has its own."""
    windows, draws, count = log_features.shape
    inputs = np.empty((windows, draws, 3 * count))
    for window in range(windows):
        first = window * count if len(mean) > count else 0
        for draw in range(draws):
            for k in range(count):
                value, past = log_features[window, draw, k], first + k
                inputs[window, draw, k] = value
                inputs[window, draw, count + k] = (value - mean[past]) / deviation[past]
                inputs[window, draw, 2 * count + k] = (recent[past] - mean[past]) / deviation[past]
    return inputs


@kernel
def _compute_baseline(
    moments: FloatArray, floor: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    rows = np.empty(moments.shape)
    for k in range(moments.shape[1]):
        rows[0, k], rows[2, k] = moments[0, k], moments[2, k]
        rows[1, k] = np.sqrt(moments[1, k] + floor * floor)
    return rows[0], rows[1], rows[2]


@kernel
def _update_moments(
    moments: FloatArray, log_features: FloatArray, weight: float, recent_weight: float
) -> None:
    mean, variance, recent = moments[0], moments[1], moments[2]
    for k in range(len(log_features)):
        if np.isnan(mean[k]):
            mean[k] = log_features[k]
        change = log_features[k] - mean[k]
        mean[k] += weight * change
        variance[k] = (1 - weight) * (variance[k] + weight * change * change)
        recent[k] += recent_weight * (log_features[k] - recent[k])
