"""Remove samples from a signal, as a wireless link does."""

from dataclasses import replace

import numpy as np


def drop_samples(signal, gaps_s=(), loss_fraction=0.0, *, as_nan=False, seed=0):
    """Lose the spans in `gaps_s`, as (start_s, duration_s), and `loss_fraction` of the rest."""
    is_lost = np.random.default_rng(seed).random(len(signal.times_s)) < loss_fraction
    for start_s, duration_s in gaps_s:
        is_lost |= (signal.times_s >= start_s) & (signal.times_s < start_s + duration_s)
    is_lost[0] = False  # it defines time zero
    if not as_nan:
        return replace(signal, times_s=signal.times_s[~is_lost], values=signal.values[~is_lost])
    values = signal.values.copy()
    values[is_lost] = np.nan
    return replace(signal, values=values)
