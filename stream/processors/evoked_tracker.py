"""Produce exactly one `evoked` message for each marker of one wearer."""

import math
from bisect import insort
from collections import deque
from collections.abc import Iterator

from eccrine.models.eda.evoked import LATENCY_S, SPAN_S, compute_response_area, is_evoked_latency
from eccrine.models.eda.features import EDGE_EXCLUSION_S
from eccrine.stream.messages import Evoked, Marker
from eccrine.stream.processors.scr_deduplicator import (
    MIN_SEPARATION_S,
    SETTLE_S,
    ResponseWindow,
    is_response_settled,
)

# A marker must be this far into a window, as onsets in its first EDGE_EXCLUSION_S are ignored.
_MIN_OFFSET_S = EDGE_EXCLUSION_S - LATENCY_S[0]
_MAX_PENDING_MARKERS = 200_000
_NO_WINDOW = "no good window of EDA held its response"


class EvokedTracker:
    """Holds markers until a window contains their response. A response is credited only once.

    The methods take `t` and `elapsed_s` for the envelope of the messages that they yield.
    """

    def __init__(self) -> None:
        self._pending: deque[Marker] = deque()  # in time order
        self._previous_marker_s = -math.inf
        self._credited_onsets_s: deque[float] = deque(maxlen=8)

    def add_marker(self, marker: Marker) -> Iterator[Evoked]:
        """Queue `marker`, or yield its message at once if it cannot be queued."""
        if not math.isfinite(marker.elapsed_s):
            reason = "its timestamp is not finite"
        elif len(self._pending) >= _MAX_PENDING_MARKERS:
            reason = f"{_MAX_PENDING_MARKERS} other markers are pending"
        else:
            insort(self._pending, marker, key=lambda pending: pending.elapsed_s)
            return
        yield _create_message(marker, marker.t, marker.elapsed_s, reason)

    def measure_markers(
        self, window: ResponseWindow, t: float, elapsed_s: float, cause: str | None
    ) -> Iterator[Evoked]:
        """Resolve the markers whose `SPAN_S` has passed. `cause` is why `window` starts late."""
        while self._pending:
            offset_s = _compute_offset(self._pending[0], window.start_s)
            if offset_s + SPAN_S > window.duration_s:
                return
            message = _create_message(self._pending.popleft(), t, elapsed_s)
            if offset_s < _MIN_OFFSET_S:
                message.reason = _describe_missing_window(cause)
            else:
                self._measure_response(message, window, offset_s)
            self._previous_marker_s = message.marker_s
            yield message

    def measure_final_window(
        self, window: ResponseWindow, t: float, elapsed_s: float
    ) -> Iterator[Evoked]:
        """Measure what the last window before a fault or the end allows. Others stay pending."""
        unresolved = []
        while self._pending:
            offset_s = _compute_offset(self._pending[0], window.start_s)
            if offset_s > window.duration_s:
                break
            marker = self._pending.popleft()
            message = _create_message(marker, t, elapsed_s)
            is_resolved = offset_s >= _MIN_OFFSET_S and self._measure_response(
                message, window, offset_s
            )
            self._previous_marker_s = marker.elapsed_s
            if is_resolved:
                yield message
            else:
                unresolved.append(marker)
        self._pending.extendleft(reversed(unresolved))

    def expire_markers(
        self, start_s: float, t: float, elapsed_s: float, cause: str | None
    ) -> Iterator[Evoked]:
        """Reject the markers that no window starting at `start_s` or later can measure."""
        while self._pending and _compute_offset(self._pending[0], start_s) < _MIN_OFFSET_S:
            marker = self._pending.popleft()
            self._previous_marker_s = marker.elapsed_s
            yield _create_message(marker, t, elapsed_s, _describe_missing_window(cause))

    def _measure_response(self, message: Evoked, window: ResponseWindow, offset_s: float) -> bool:
        """Fill in `message`. Returns False if `window` ends before the result is known."""
        rate_hz, duration_s = window.rate_hz, window.duration_s
        span = slice(round(offset_s * rate_hz), round((offset_s + SPAN_S) * rate_hz))
        if window.motion is not None and window.motion[span].any():
            message.reason = "a motion artefact followed it"
            return True
        onset_span = slice(span.start, round((offset_s + LATENCY_S[1]) * rate_hz) + 1)
        if window.is_unknown is not None and window.is_unknown[onset_span].any():
            message.reason = "samples are missing where its response would begin"
            return True
        is_credited = False
        for onset_s, end_s, amplitude in zip(*(x.tolist() for x in window.responses), strict=True):
            if not is_evoked_latency(onset_s - offset_s):
                continue
            if self._is_credited(window.start_s + onset_s):
                is_credited = True
                continue
            if offset_s + SPAN_S > duration_s and not is_response_settled(
                onset_s, end_s, duration_s
            ):
                return False
            self._credited_onsets_s.append(window.start_s + onset_s)
            message.latency_s, message.amplitude = onset_s - offset_s, amplitude
            message.is_ambiguous = self._has_other_marker(window.start_s + onset_s)
            message.area = compute_response_area(window.phasic, rate_hz, onset_s, offset_s)
            if message.area is None:
                remaining_s = duration_s - offset_s
                message.reason = f"no area: good EDA ended {remaining_s:.1f} s after the marker"
            return True
        if is_credited:
            message.is_ambiguous = True
            message.reason = "the response that followed it is credited to an earlier marker"
        elif offset_s + LATENCY_S[1] + SETTLE_S > duration_s:
            return False
        else:
            message.amplitude = message.area = 0.0
        return True

    def _is_credited(self, onset_s: float) -> bool:
        # Successive windows place one onset a sample or two apart.
        return any(abs(onset_s - x) < MIN_SEPARATION_S - 1e-6 for x in self._credited_onsets_s)

    def _has_other_marker(self, onset_s: float) -> bool:
        """Whether the previous or the next marker could also have evoked this response."""
        next_marker_s = self._pending[0].elapsed_s if self._pending else math.inf
        return any(is_evoked_latency(onset_s - x) for x in (self._previous_marker_s, next_marker_s))


def _compute_offset(marker: Marker, start_s: float) -> float:
    # Markers often fall on a hop's edge, where rounding error would choose the window.
    return round(marker.elapsed_s - start_s, 6)


def _describe_missing_window(cause: str | None) -> str:
    return f"{_NO_WINDOW} ({cause})" if cause else _NO_WINDOW


def _create_message(
    marker: Marker, t: float, elapsed_s: float, reason: str | None = None
) -> Evoked:
    return Evoked(
        t=t,
        elapsed_s=elapsed_s,
        wearer=marker.wearer,
        label=marker.label,
        marker_s=marker.elapsed_s,
        reason=reason,
    )
