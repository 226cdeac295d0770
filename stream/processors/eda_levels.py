"""Mark samples of EDA that are out of range, flat or railed."""

import numpy as np

from eccrine.core.arrays import FloatArray, IntArray
from eccrine.models.jit import kernel
from eccrine.stream.preprocessing.faults import MAX_CONDUCTANCE_US, MIN_CONDUCTANCE_US, Fault

# A coarse converter on quiet skin repeats one value for tens of seconds, and a fine one never
# does. So the limit on a constant run is _FLAT_FACTOR times the longest earlier one, in this range.
_FLAT_RANGE_S = (5.0, 30.0)
_FLAT_FACTOR = 10.0
# A step above _RAIL_STEP_US followed by a constant value for _RAIL_S indicates saturation.
_RAIL_STEP_US = 0.5
_RAIL_S = 1.0


class EdaLevelValidator:
    """Checks raw samples, before a filter can smear a fault."""

    def __init__(self, rate_hz: float) -> None:
        self._period_s = 1 / rate_hz
        self._state = np.array([np.nan, 0.0, _FLAT_RANGE_S[0], 0.0])

    def mark_faults(self, values: FloatArray, faults: IntArray) -> None:
        """Add faults to `faults`, in place. Both are (sample_count,); `values` is in µS."""
        _mark_faults(values, faults, self._period_s, self._state)


@kernel
def _mark_faults(values: FloatArray, faults: IntArray, period_s: float, state: FloatArray) -> None:
    previous, constant_s, limit_s, longest_s = state[0], state[1], state[2], state[3]
    for i in range(len(values)):
        value = values[i]
        if not np.isfinite(value):  # a lost sample does not end a constant run
            faults[i] = Fault.NOT_FINITE
            continue
        if value == previous:
            constant_s += period_s
        else:
            if constant_s < limit_s:
                longest_s = max(longest_s, constant_s)
            limit_s = min(max(_FLAT_FACTOR * longest_s, _FLAT_RANGE_S[0]), _FLAT_RANGE_S[1])
            if abs(value - previous) > _RAIL_STEP_US:
                limit_s = _RAIL_S
            previous, constant_s = value, 0.0
        if value < MIN_CONDUCTANCE_US:
            faults[i] = Fault.NO_CONTACT
        elif value > MAX_CONDUCTANCE_US:
            faults[i] = Fault.TOO_HIGH
        elif constant_s >= limit_s:
            faults[i] = Fault.FLAT
    state[0], state[1], state[2], state[3] = previous, constant_s, limit_s, longest_s
