"""Choose the source of `heart` each second, and derive the `heart.*` features from it."""

import math
from collections.abc import Container, Iterator, Mapping
from itertools import takewhile

import numpy as np

from eccrine.core.rejection import Rejection
from eccrine.models.feature_config import HEART_SOURCES
from eccrine.models.heart.rate_features import WINDOW_S, compute_rate_features
from eccrine.stream.fusion.joiner import TimeJoiner
from eccrine.stream.messages import Heart
from eccrine.stream.processors.base import WindowResult

_FALLBACK_DELAY_S = 10.0  # without a rate, before a worse source takes over
# A chest strap's intervals are continuous. Scattered ones come from the PPG that has just failed.
_MIN_IBI_QUALITY = 0.8
_MIN_INTERVAL_S = 0.25
_NO_RATE = Rejection("bad_signal", "too_few_beats", "there is no recent heart rate")


class HeartSelector:
    """Takes the best source that has a rate, or else the best that is present.

    A device's own rate never replaces a signal that is present: it usually comes from the same
    sensor, and does not say when it is wrong.
    """

    def __init__(self) -> None:
        self.joiner = TimeJoiner[Heart]()
        self.reset_state()

    def reset_state(self) -> None:
        """Forget the rates and beats so far."""
        self._last_rate_s: dict[str, float] = {}  # by source; at first, when it began
        self._rates_bpm = np.full(WINDOW_S, np.nan)
        self._source: str | None = None
        self._end_s = self._last_beat_s = self._last_signal_s = -math.inf

    def iter_results(self, stopped: Container[str]) -> Iterator[tuple[Heart, WindowResult]]:
        """Yield each second's message, and a result whose `window` holds the features' values."""
        for end_s, candidates in self.joiner.iter_groups(stopped, self._is_needed):
            present = [name for name in HEART_SOURCES if name in candidates]
            # Only the sources that were awaited may change the state.
            for name in present:
                if candidates[name].bpm is not None or name not in self._last_rate_s:
                    self._last_rate_s[name] = end_s
                if name != "hr" and self._is_usable(name, end_s, candidates[name]):
                    break
            else:
                name = present[0]
            if name != "hr":
                self._last_signal_s = end_s
            elif end_s - self._last_signal_s < _FALLBACK_DELAY_S:
                continue
            message = self._remove_repeated_beats(candidates[name])

            shift = round(min(end_s - self._end_s, WINDOW_S))
            self._rates_bpm = np.concatenate([self._rates_bpm[shift:], np.full(shift, np.nan)])
            self._rates_bpm[-1], self._end_s = message.bpm or np.nan, end_s
            features = compute_rate_features(self._rates_bpm)
            rejection = None if len(features) else _NO_RATE
            yield message, WindowResult(message.t, end_s, rejection, features, signal=name)

    def _is_usable(self, name: str, end_s: float, message: Heart) -> bool:
        if name == "ibi":
            return message.bpm is not None and message.quality >= _MIN_IBI_QUALITY
        last_rate_s = self._last_rate_s.get(name, end_s)
        return message.bpm is not None or end_s - last_rate_s < _FALLBACK_DELAY_S

    def _is_needed(self, name: str, end_s: float, candidates: Mapping[str, Heart]) -> bool:
        """Whether source `name` could still be chosen, given the messages that have arrived."""
        better = [x for x in takewhile(name.__ne__, HEART_SOURCES) if x in candidates]
        if name == "hr":
            return not better
        return not any(self._is_usable(x, end_s, candidates[x]) for x in better)

    def _remove_repeated_beats(self, message: Heart) -> Heart:
        """Sources decide on a beat after different delays, so a change can repeat some."""
        if message.beats_s and message.source != self._source:
            count = sum(x < self._last_beat_s + _MIN_INTERVAL_S for x in message.beats_s)
            del message.beats_s[:count], message.intervals_s[:count], message.is_normal[:count]
            if message.beats_s:
                if self._source:
                    message.intervals_s[0], message.is_normal[0] = None, False
                self._source = message.source
        if message.beats_s:
            self._last_beat_s = message.beats_s[-1]
        return message
