"""Decode the samples of a marker stream to labels."""

import math
from collections.abc import Iterable, Sequence

from eccrine.core.signals import EventMarker
from eccrine.devices.lsl.stream_info import StreamDescription

# A trigger line that resumes within this time with the same code has not changed.
_RECONNECT_TIMEOUT_S = 60.0


class MarkerDecoder:
    """Keeps the previous sample of one stream, to detect the changes of a trigger line."""

    def __init__(self, stream: StreamDescription) -> None:
        self._is_sampled = stream.rate_hz > 0 and not stream.is_text
        self._last_parts: list[str] = []
        self._last_timestamp_s = -math.inf

    def decode_markers(
        self, timestamps_s: Iterable[float], samples: Iterable[Sequence[bytes | str | float]]
    ) -> list[EventMarker]:
        """Return a marker for each sample, or for a trigger line's changes to nonzero codes."""
        markers = []
        for timestamp_s, sample in zip(timestamps_s, samples, strict=True):
            parts = [part for part in map(_format_value, sample) if part]
            is_recent = abs(timestamp_s - self._last_timestamp_s) <= _RECONNECT_TIMEOUT_S
            is_idle = self._is_sampled and (
                (is_recent and parts == self._last_parts) or set(parts) == {"0"}
            )
            if parts and not is_idle:
                markers.append(EventMarker(float(timestamp_s), " ".join(parts)))
            self._last_parts, self._last_timestamp_s = parts, timestamp_s
        return markers


def _format_value(value: bytes | str | float) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str) else str(value).removesuffix(".0")
