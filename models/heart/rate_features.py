"""The `heart.*` features, from one heart rate a second of any source."""

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.models.jit import kernel

WINDOW_S = 60
RECENT_S = 10
# In bpm: the median of the newest RECENT_S rates, and the window's median and deviation.
RESOLUTIONS = {"RecentRate": 1.0, "Rate": 1.0, "RateDeviation": 1.0}


@kernel
def compute_rate_features(rates_bpm: FloatArray) -> FloatArray:
    """Return the features of `RESOLUTIONS`, or none if there are too few recent rates.

    `rates_bpm` has shape (WINDOW_S,), oldest first, with NaN where there is no rate.
    """
    rates, count, newest = np.empty(len(rates_bpm)), 0, -1
    for i in range(len(rates_bpm)):
        if not np.isnan(rates_bpm[i]):
            rates[count], count, newest = rates_bpm[i], count + 1, i
    if count < RECENT_S or newest < len(rates_bpm) - RECENT_S:
        return np.empty(0)
    mean = square = 0.0
    for i in range(count):
        mean, square = mean + rates[i] / count, square + rates[i] ** 2 / count
    features = np.empty(3)
    features[0] = _sort_and_get_median(rates[count - RECENT_S : count])
    features[1] = _sort_and_get_median(rates[:count])
    features[2] = np.sqrt(max(square - mean**2, 0.0))
    return features


@kernel
def _sort_and_get_median(values: FloatArray) -> float:
    """An insertion sort, since NumPy's median takes seconds to compile."""
    for i in range(1, len(values)):
        value, k = values[i], i
        while k and values[k - 1] > value:
            values[k], k = values[k - 1], k - 1
        values[k] = value
    return float(values[(len(values) - 1) // 2] + values[len(values) // 2]) / 2
