"""Estimate a sampling rate from timestamps."""

from pathlib import Path

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError

UNITS_PER_SECOND = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "msecs", "millisec", "milliseconds"), 1e3),
    **dict.fromkeys(("us", "μs", "microseconds"), 1e6),
    **dict.fromkeys(("ns", "nanoseconds"), 1e9),
    **dict.fromkeys(("min", "minutes"), 1 / 60),
}

_MIN_GAP_S = 0.5  # a step that exceeds the typical one by this much is a gap
_MAX_BURST_S = 2.0  # the longest time for which a radio link buffers samples


def measure_rate(path: Path, times_s: FloatArray) -> float:
    """Return the rate in Hz of `times_s`, which may be rounded, jittered or in bursts."""
    steps_s = np.diff(times_s)
    resolution_error = InputError(f"{path}: its times are too few or too coarse; use `rate_hz`")
    if not (steps_s > 0).any():
        raise resolution_error
    median_s = np.median(steps_s)
    sorted_steps_s = np.sort(steps_s[(steps_s > 0) & (steps_s <= median_s + _MAX_BURST_S)])
    if not len(sorted_steps_s):
        raise resolution_error
    # The duration-weighted median step. With bursts, it is the pause between two.
    typical_step_s = sorted_steps_s[
        np.searchsorted(np.cumsum(sorted_steps_s), sorted_steps_s.sum() / 2)
    ]
    if median_s == 0 and typical_step_s == round(typical_step_s):
        raise resolution_error
    pause_indices = np.flatnonzero(steps_s > typical_step_s / 2)
    if median_s < typical_step_s / 2 and len(pause_indices) > 2:
        # Count complete bursts, each with one pause, and replace gaps with the typical pause.
        valid_steps_s = steps_s[pause_indices[0] + 1 : pause_indices[-1] + 1]
        valid_steps_s = np.where(
            np.abs(valid_steps_s) < typical_step_s + _MIN_GAP_S, valid_steps_s, typical_step_s
        )
    else:
        valid_steps_s = steps_s[np.abs(steps_s) < median_s + _MIN_GAP_S]
    if not valid_steps_s.sum() > 0:
        raise resolution_error
    # The mean, because rounded times make the median wrong: 51.2 Hz would read as 50.
    return float(f"{len(valid_steps_s) / float(valid_steps_s.sum()):.6g}")
