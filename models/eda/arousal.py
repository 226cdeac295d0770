"""A causal index of sudomotor activity, at a constant cost for each sample.

docs/signals.md gives the formula.
"""

import math
from collections import deque

RATE_HZ = 4.0

_SMOOTHING = 0.4  # the weight of the newest sample
_RISE_SAMPLES = 4  # 1 s
_FAST_S, _SLOW_S = 3.0, 20.0  # the time constants of the two averages of the rise
_TONIC_S = 20.0
_RANGE_MEMORY_S, _RANGE_PRIOR_S = 1800.0, 60.0
_MIN_SCALE = 0.004  # µS/s
_MAX_DRIVE_RATIO = 20.0  # to the scale; it limits one artefact's effect on the range
_NOISE_MEMORY_S = 120.0
_SCALE_PER_NOISE = 4.0
_UNCLIPPED_NOISE_SAMPLES, _MIN_NOISE_CLIP_US = 12, 1e-4
# Skin does not fall this far in one sample: in µS, and as a fraction of its level.
_MIN_DROP_US, _MIN_DROP_FRACTION = 0.02, 0.1
_MOTION_SAMPLES, _REBOUND_SAMPLES = 4, 40


class ArousalEstimator:
    """Takes one person's EDA at `RATE_HZ`.

    Attributes
    ----------
    phasic
        The newest sample's height above its lower envelope, in µS.
    index
        From 0 to 1. It is 0.5 when the drive equals the person's scale.
    """

    def __init__(self) -> None:
        self.phasic = self.index = 0.0
        self._levels: deque[float] = deque(maxlen=_RISE_SAMPLES + 1)  # smoothed
        self._previous = self._tonic = self._fast_rise = self._slow_rise = 0.0
        self._mean_drive, self._noise, self._sample_count = _MIN_SCALE, 0.0, 0
        self._level_before_drop, self._drop_age = 0.0, math.inf

    @property
    def has_motion(self) -> bool:
        """Whether the last second has a drop that only motion explains."""
        return self._drop_age < _MOTION_SAMPLES

    def skip_samples(self, count: int) -> None:
        """Pass over `count` missing samples. No rise is measured across them."""
        self._levels.clear()
        self._fast_rise *= (1 - 1 / (_FAST_S * RATE_HZ)) ** count
        self._slow_rise *= (1 - 1 / (_SLOW_S * RATE_HZ)) ** count
        self._drop_age += count

    def add_sample(self, eda: float) -> None:
        """Update `phasic` and `index` with the next sample, in µS."""
        levels = self._levels
        if not levels:
            levels.extend([eda] * _RISE_SAMPLES)
            self._previous, self._tonic = eda, eda - self.phasic
        self._drop_age += 1
        if self._drop_age >= _REBOUND_SAMPLES:
            self._level_before_drop = 0.0
        if self._previous - eda > max(_MIN_DROP_US, _MIN_DROP_FRACTION * self._previous):
            self._level_before_drop, self._drop_age = max(self._level_before_drop, levels[-2]), 0
        level, self._previous = levels[-1] + _SMOOTHING * (eda - levels[-1]), eda
        levels.append(level)
        # The recovery from a drop is neither a rise nor a response.
        rise = max(level - max(levels[0], self._level_before_drop), 0.0)
        tonic = self._tonic + (level - self._tonic) / (_TONIC_S * RATE_HZ)
        self._tonic = min(max(tonic, self._level_before_drop), level)
        self.phasic = max(eda - self._tonic, 0.0)
        self._fast_rise += (rise - self._fast_rise) / (_FAST_S * RATE_HZ)
        self._slow_rise += (rise - self._slow_rise) / (_SLOW_S * RATE_HZ)
        drive = (self._fast_rise + self._slow_rise) / 2
        scale = self._update_scale(drive, abs(level - 2 * levels[-2] + levels[-3]))
        self.index = drive * drive / (drive * drive + scale * scale)

    def _update_scale(self, drive: float, curvature: float) -> float:
        count = self._sample_count = self._sample_count + 1
        if count > _UNCLIPPED_NOISE_SAMPLES:  # winsorised, so that responses are not noise
            curvature = min(curvature, 2 * self._noise + _MIN_NOISE_CLIP_US)
        self._noise += (curvature - self._noise) / min(count, _NOISE_MEMORY_S * RATE_HZ)
        drive = min(drive, _MAX_DRIVE_RATIO * (self._mean_drive + _MIN_SCALE))
        memory = min(count + _RANGE_PRIOR_S * RATE_HZ, _RANGE_MEMORY_S * RATE_HZ)
        self._mean_drive += (drive - self._mean_drive) / memory
        return max(self._mean_drive + _MIN_SCALE, _SCALE_PER_NOISE * self._noise)
