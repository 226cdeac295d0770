"""A device's own beat intervals and heart rate, which are series of events."""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from eccrine.models.heart import intervals
from eccrine.stream.messages import Heart
from eccrine.stream.preprocessing.clock import TimedSamples
from eccrine.stream.preprocessing.signal_input import SignalInput
from eccrine.stream.processors.base import SignalProcessor, WindowResult

_RANGE_BPM = (25.0, 230.0)
# After this long without an event, a live stream is reported silent and is no longer awaited.
_VALIDITY_S = 2.0
# Some devices send their intervals once a second, so that several share one timestamp.
_PACKET_S, _SAME_PACKET_S = 1.2, 0.1


class _EventProcessor(SignalProcessor):
    """Gives a result, whose `window` is a `Heart`, for each second that closely follows an event.

    A second is complete once a later event arrives, or the stream stops.
    """

    def build_messages(self, result: WindowResult) -> list[Heart]:
        return [result.window]

    def flush_results(self) -> Iterator[WindowResult]:
        return self._iter_results(math.inf) if self._signal_input else iter(())

    def _reset_state(self, signal_input: SignalInput, start_s: float) -> None:
        self._newest_s, self._timestamp_s, self._end_s = -math.inf, 0.0, 0.0

    def _process_chunk(self, samples: TimedSamples) -> Iterator[WindowResult]:
        columns = (samples.times_s, samples.timestamps_s, samples.values)
        for time_s, timestamp_s, value in zip(*(x.tolist() for x in columns), strict=True):
            time_s = round(time_s, 6)  # so that the clock's origin does not choose its second
            yield from self._iter_results(time_s)
            self._add_event(time_s, value)
            self._newest_s, self._timestamp_s = time_s, timestamp_s

    def _iter_results(self, before_s: float) -> Iterator[WindowResult]:
        end_s = max(self._end_s + 1, math.ceil(max(self._newest_s, 0.0)))
        while end_s < before_s and end_s <= self._newest_s + _VALIDITY_S:
            message = Heart(
                t=self._timestamp_s,
                elapsed_s=float(end_s),
                wearer=self._options.wearer,
                window_s=self.feature_config.window_s,
                **self._measure_heart(end_s),
            )
            self._end_s, end_s = end_s, end_s + 1
            yield WindowResult(message.t, message.elapsed_s, None, message)

    @abstractmethod
    def _add_event(self, time_s: float, value: float) -> None: ...

    @abstractmethod
    def _measure_heart(self, end_s: float) -> dict[str, Any]:
        """Return the fields of a `Heart` that depend on the source."""


class HeartRateProcessor(_EventProcessor):
    """Passes on a device's heart rate. It gives no beats and no RMSSD."""

    kind = "hr"
    shows_presence = False  # devices go on sending their last rate

    def _add_event(self, time_s: float, value: float) -> None:
        self._bpm = value if _RANGE_BPM[0] <= value <= _RANGE_BPM[1] else None

    def _measure_heart(self, end_s: float) -> dict[str, Any]:
        return {
            "source": "hr",
            "beats_s": [],
            "bpm": self._bpm,
            "rmssd_ms": None,
            "quality": float(self._bpm is not None),
            "reason": "the device sends no beats" if self._bpm else "the device has no heart rate",
        }


class BeatIntervalProcessor(_EventProcessor):
    """An event is an interval in seconds, at the time of the beat that ends it."""

    kind = "ibi"

    def _reset_state(self, signal_input: SignalInput, start_s: float) -> None:
        super()._reset_state(signal_input, start_s)
        self._beats: deque[tuple[float, float]] = deque()  # time and interval; NaN after a gap
        self._new_count, self._start_s, self._packet_s = 0, start_s, -math.inf

    def _add_event(self, time_s: float, value: float) -> None:
        if not _RANGE_BPM[0] * value <= 60 <= _RANGE_BPM[1] * value:
            return
        if time_s - self._newest_s < _SAME_PACKET_S:
            self._packet_s = time_s
        is_packed = time_s - self._packet_s < self.feature_config.window_s
        previous_s = self._beats[-1][0] if self._beats else -math.inf
        expected_s = previous_s + value
        if time_s - expected_s > (_PACKET_S if is_packed else value / 2):
            # Beats were skipped, so this interval is not adjacent to the previous one.
            self._beats.append((time_s - value, math.nan))
            self._new_count += 1
        elif is_packed:
            time_s = max(min(expected_s, time_s), previous_s + value / 2)
        self._beats.append((time_s, value))
        self._new_count += 1

    def _measure_heart(self, end_s: float) -> dict[str, Any]:
        start_s = end_s - self.feature_config.window_s
        while len(self._beats) > self._new_count and self._beats[0][0] <= start_s:
            self._beats.popleft()
        times_s, intervals_s = np.array(self._beats).reshape(-1, 2).T.copy()
        is_normal = intervals.find_normal(intervals_s, np.ones(len(times_s)))
        recent = times_s.searchsorted(end_s - intervals.RATE_WINDOW_S, "right")
        bpm = intervals.compute_bpm(times_s[recent:], intervals_s[recent:], end_s - 1)
        rmssd_ms = intervals.compute_rmssd_ms(intervals_s, is_normal)
        start_s = min(max(start_s, self._start_s), end_s - 1)
        new, self._new_count = slice(len(times_s) - self._new_count, None), 0
        reason = "too few normal beats in a row" if math.isnan(rmssd_ms) else None
        return {
            "source": "ibi",
            "beats_s": times_s[new].tolist(),
            "intervals_s": [None if math.isnan(x) else x for x in intervals_s[new].tolist()],
            "is_normal": is_normal[new].tolist(),
            "bpm": None if math.isnan(bpm) else bpm,
            "rmssd_ms": None if math.isnan(bpm + rmssd_ms) else rmssd_ms,
            "quality": max(
                intervals.compute_quality(times_s, intervals_s, start_s, end_s, 0.0), 0.0
            ),
            "reason": "too few beats" if math.isnan(bpm) else reason,
        }
