"""The skin conductance response to an event."""

import numpy as np

from eccrine.core.arrays import FloatArray

LATENCY_S = (1.0, 4.0)  # the usual window for an onset to count as evoked
SPAN_S = 10.0


def is_evoked_latency(latency_s: float) -> bool:
    """Whether an onset `latency_s` after an event counts as evoked by it."""
    # Onsets often fall exactly on a bound, so rounding error must not affect the comparison.
    return LATENCY_S[0] <= round(latency_s, 6) <= LATENCY_S[1]


def compute_response_area(
    phasic: FloatArray, rate_hz: float, onset_s: float, event_s: float
) -> float | None:
    """Return the area of `phasic` (µS, shape (sample_count,)) above its value at `onset_s`, in
    µS·s.

    The area ends where `phasic` falls back to that value, or `SPAN_S` after `event_s`. Returns None
    if `phasic` ends before either. Times are relative to its first sample.
    """
    onset, stop = round(onset_s * rate_hz), round((event_s + SPAN_S) * rate_hz)
    excess = phasic[onset:stop] - phasic[onset]
    is_recovered = np.maximum.accumulate((excess <= 0) & (np.maximum.accumulate(excess) > 0))
    if stop > len(phasic) and not is_recovered[-1]:
        return None
    return float(excess[~is_recovered].clip(0).sum() / rate_hz)
