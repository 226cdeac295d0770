"""Deliver markers to wearers, including those who are disconnected or join later."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from eccrine.devices.lsl.inlet_events import StreamMarkers
from eccrine.stream.daemon.wearer_names import WearerNameResolver
from eccrine.stream.events import MarkerReceived

# After this, a disconnected wearer's markers are deferred until they return, if they ever do.
RECONNECT_TIMEOUT_S = 60.0
# The lifetime of a marker that is received while no wearer is connected.
UNATTENDED_TIMEOUT_S = 900.0
MAX_STORED_MARKERS = 10_000


class _StoredMarker(NamedTuple):
    sequence_number: int
    received_s: float
    timestamp_s: float
    label: str
    claimed_wearers: tuple[str, ...] | None
    bundle: str


class MarkerRouter:
    """Each wearer gets each of their markers at most once, with its original timestamp.

    Every `now_s` is a time on one monotonic clock.
    """

    def __init__(self, name_resolver: WearerNameResolver) -> None:
        self._name_resolver = name_resolver
        self._markers: list[_StoredMarker] = []
        self._marker_count = 0
        self._connection_counts: Counter[str] = Counter()
        self._disconnected_s: dict[str, float] = {}
        self._routed_counts: dict[str, int] = {}  # `_marker_count` at each wearer's last delivery
        self._last_disconnect_s = self._session_start_s = -math.inf

    def route_markers(self, batch: StreamMarkers, now_s: float) -> list[MarkerReceived]:
        """Store `batch`, and return their events for connected and just disconnected wearers."""
        pairs = zip(batch.timestamps_s.tolist(), batch.labels, strict=True)
        markers = [
            _StoredMarker(number, now_s, timestamp_s, label, batch.wearers, batch.bundle)
            for number, (timestamp_s, label) in enumerate(pairs, self._marker_count)
        ]
        self._marker_count += len(markers)
        self._markers += markers
        if len(self._markers) > 2 * MAX_STORED_MARKERS:
            self._markers = _select_latest_per_label(self._markers)[-MAX_STORED_MARKERS:]
        wearers = self._list_active_wearers(now_s)
        return [event for wearer in wearers for event in self._create_events(wearer, markers)]

    def connect_wearer(self, wearer: str, now_s: float) -> list[MarkerReceived]:
        """Count a new connection of `wearer`, and return the markers that they have missed.

        A new wearer gets the latest marker with each label. That determines the current stage,
        whichever labels are later chosen as stages.
        """
        if not self._list_active_wearers(now_s):
            # The last stage of the previous participants is not the first stage of the next.
            self._session_start_s = max(now_s - UNATTENDED_TIMEOUT_S, self._last_disconnect_s)
        self._connection_counts[wearer] += 1
        if (routed_count := self._routed_counts.get(wearer)) is not None:
            missed = [marker for marker in self._markers if marker.sequence_number >= routed_count]
        else:
            missed = _select_latest_per_label(
                marker for marker in self._markers if marker.received_s > self._session_start_s
            )
        return self._create_events(wearer, missed)

    def disconnect_wearer(self, wearer: str, now_s: float) -> None:
        """Count the end of one of the connections of `wearer`."""
        self._connection_counts[wearer] -= 1
        self._last_disconnect_s = self._disconnected_s[wearer] = now_s

    def remove_wearer(self, wearer: str, now_s: float) -> None:
        """Treat `wearer` as new when they next connect, and delete the markers for them alone."""
        if self._connection_counts.pop(wearer):
            self._last_disconnect_s = now_s
        self._disconnected_s.pop(wearer, None)
        self._routed_counts.pop(wearer)
        self._markers = [marker for marker in self._markers if marker.claimed_wearers != (wearer,)]

    def _list_active_wearers(self, now_s: float) -> list[str]:
        return [
            wearer
            for wearer, count in self._connection_counts.items()
            if count or now_s - self._disconnected_s[wearer] <= RECONNECT_TIMEOUT_S
        ]

    def _create_events(self, wearer: str, markers: list[_StoredMarker]) -> list[MarkerReceived]:
        self._routed_counts[wearer] = self._marker_count
        return [
            MarkerReceived(wearer, marker.timestamp_s, marker.label)
            for marker in markers
            if marker.claimed_wearers is None
            or wearer in self._name_resolver.resolve_names(marker.claimed_wearers, marker.bundle)
        ]


def _select_latest_per_label(markers: Iterable[_StoredMarker]) -> list[_StoredMarker]:
    latest = {(marker.label, marker.claimed_wearers, marker.bundle): marker for marker in markers}
    return sorted(latest.values(), key=lambda marker: marker.sequence_number)
