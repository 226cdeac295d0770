"""Report each skin conductance response once, though sixty overlapping windows contain it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from eccrine.core.arrays import BoolArray, FloatArray
from eccrine.models.eda.features import Responses
from eccrine.stream.messages import Scr

# The newest seconds of a decomposition are provisional.
SETTLE_S = 2.0
MIN_SEPARATION_S = 1.0
_BURST_MARGIN_S = 0.75
# Onsets that lie this long before the end of a window are final.
_FINALIZATION_DELAY_S = 10.0
_MAX_REWIND_S = 10.0  # a window that ends earlier still follows a return from wild timestamps
_EPSILON_S = 1e-6


class ResponseWindow(NamedTuple):
    """A decomposed window. The times in `responses` count from `start_s`."""

    start_s: float  # on the elapsed_s scale, corrected for the resampler's delay
    rate_hz: float
    phasic: FloatArray
    responses: Responses
    motion: BoolArray | None
    is_unknown: BoolArray | None = None  # the samples of gaps

    @property
    def duration_s(self) -> float:
        return len(self.phasic) / self.rate_hz


def is_response_settled(onset_s: float, burst_end_s: float, window_s: float) -> bool:
    """Whether a window contains enough of a response to measure it. Times count from its start."""
    return onset_s <= window_s - SETTLE_S and burst_end_s <= window_s - _BURST_MARGIN_S


class ScrDeduplicator:
    """Remembers up to when one wearer's responses have been reported."""

    def __init__(self, wearer: str) -> None:
        self._wearer, self._finalized_s = wearer, -math.inf

    def build_messages(self, window: ResponseWindow, t: float, elapsed_s: float) -> Iterator[Scr]:
        """Yield the settled responses of `window` that no earlier window has reported."""
        start_s, window_s = window.start_s, window.duration_s
        if self._finalized_s > start_s + window_s + _MAX_REWIND_S:
            self._finalized_s = -math.inf
        columns = (column.tolist() for column in window.responses)
        for onset_s, burst_end_s, amplitude in zip(*columns, strict=True):
            if not is_response_settled(onset_s, burst_end_s, window_s):
                break
            if start_s + onset_s >= self._finalized_s - _EPSILON_S:
                self._finalized_s = start_s + max(burst_end_s, onset_s + MIN_SEPARATION_S)
                yield Scr(
                    t=t,
                    elapsed_s=elapsed_s,
                    wearer=self._wearer,
                    onset_s=start_s + onset_s,
                    amplitude=amplitude,
                )
        self._finalized_s = max(self._finalized_s, start_s + window_s - _FINALIZATION_DELAY_S)
