"""The missing samples of a window of EDA, and their effect on its responses."""

from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import BoolArray, FloatArray
from eccrine.models.eda.features import Responses

_MAX_FITTED_LOSS = 0.75  # a point with a larger loss is mostly interpolated
_ONSET_MARGIN_S = 0.25


class WindowGaps(NamedTuple):
    """Arrays have shape (sample_count,).

    Attributes
    ----------
    losses
        The missing or interpolated fraction of each point.
    is_unknown
        The points of gaps that are too long to interpolate.
    is_excluded
        The points that are left out of the fit. A gap at either end of the window is not: nothing
        would constrain the fit there, so it holds the nearest sample.
    known_count
        The count of points before a gap that ends the window.
    """

    losses: FloatArray
    is_unknown: BoolArray
    is_excluded: BoolArray
    known_count: int


def interpolate_gaps(eda: FloatArray, losses: FloatArray) -> tuple[FloatArray, WindowGaps]:
    """Return `eda` (µS, shape (sample_count,)) with its NaNs interpolated, and its gaps."""
    is_unknown = np.isnan(eda)
    known = np.flatnonzero(~is_unknown)
    is_excluded = is_unknown | (losses > _MAX_FITTED_LOSS)
    is_excluded[: known[0] + 1] = is_excluded[known[-1] :] = False
    gaps = WindowGaps(losses, is_unknown, is_excluded, known.item(-1) + 1)
    return np.interp(np.arange(len(eda)), known, eda[known]), gaps


def remove_unobserved_responses(
    responses: Responses, gaps: WindowGaps, rate_hz: float
) -> Responses:
    """Return the responses whose onset is neither in nor next to a gap."""
    distances_s = responses.onset_s[:, None] - np.flatnonzero(gaps.is_unknown) / rate_hz
    is_observed = (np.abs(distances_s) > _ONSET_MARGIN_S + 1e-6).all(axis=1)
    return Responses(*(column[is_observed] for column in responses))
