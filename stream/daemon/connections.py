"""Track the open streams and their wearers, and translate inlet events into session events."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from eccrine.core.errors import InputError
from eccrine.devices.channel_mapping import SignalSource
from eccrine.devices.lsl import inlet_events
from eccrine.models.baseline import BASELINE_TIMEOUT_S
from eccrine.stream.daemon.baseline_store import BaselineStore
from eccrine.stream.daemon.marker_router import MarkerRouter
from eccrine.stream.daemon.snapshots import PipelineView
from eccrine.stream.daemon.wearer_names import WearerNameResolver
from eccrine.stream.events import (
    SILENCE_TIMEOUT_S,
    Chunk,
    Connected,
    Event,
    Stopped,
    WearerRemoved,
    WearerResumed,
)
from eccrine.stream.messages import StreamStatus
from eccrine.stream.pipeline import MAX_LAG_S

# The latest removed wearers, whose `person` continues if their name returns. About 100 bytes each.
MAX_REMOVED_WEARERS = 10_000

_SILENCE_REASON = "the stream has gone silent"
_LAG_REASON = "its timestamps lag behind the other signals'; check its clock"

Pipelines = Mapping[str, PipelineView]

log = logging.getLogger(__name__)


class _SheddingThreshold(NamedTuple):
    backlog_s: int  # for how long the event queue has not been empty
    lateness_s: float

    def is_exceeded(self, backlog_s: int, lateness_s: float) -> bool:
        return backlog_s >= self.backlog_s and lateness_s > self.lateness_s


_PHI_SHEDDING = _SheddingThreshold(2, 0.5)
_HOP_SHEDDING = _SheddingThreshold(3, 2.0)


@dataclass
class _Connection:
    status: StreamStatus
    last_received_s: float
    last_timestamp_s: float = -math.inf
    warnings: list[str] = field(default_factory=list)
    lagging_since_s: float | None = None
    is_silent: bool = False
    has_timed_out: bool = False  # the current silence has passed SILENCE_TIMEOUT_S
    min_age_s: float = math.inf

    def measure_lateness(self) -> float:
        """Return the newest sample's age on arrival, less the smallest so far; 0 for a replay."""
        age_s = self.last_received_s - self.last_timestamp_s
        self.min_age_s = min(self.min_age_s, age_s)
        return 0.0 if self.status.replay else age_s - self.min_age_s


class ConnectionManager:
    """Makes every decision that depends on the wall clock, and expresses it as an event.

    `clock` returns monotonic seconds.

    Attributes
    ----------
    sheds_phi
        Whether the φ of the latest chunk should be dropped.
    close_reason
        The `reason` of the states that a closed stream causes.
    """

    def __init__(
        self,
        baseline_store: BaselineStore | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.name_resolver = WearerNameResolver()
        self.sheds_phi = False
        self.close_reason = "the stream has closed"
        self._baseline_store, self._clock = baseline_store, clock
        self._marker_router = MarkerRouter(self.name_resolver)
        self._connections: dict[SignalSource, _Connection] = {}
        self._dismissed: dict[SignalSource, _Connection] = {}  # open, but of a dismissed wearer
        self._connection_counts: Counter[str] = Counter()  # by wearer
        self._departure_times_s: dict[str, float] = {}  # of wearers with no connection
        self._next_persons: dict[str, int] = {}  # of removed wearers, oldest first
        self._backlog_s = 0

    def mark_caught_up(self) -> None:
        """Record that the event queue is empty."""
        self._backlog_s = 0

    def translate_event(self, event: inlet_events.InletEvent) -> Iterator[Event]:
        """Yield the session events for one inlet event."""
        match event:
            case inlet_events.SourceSamples():
                if event.source not in self._connections:
                    yield from self._connect_source(event.source, self._dismissed.pop(event.source))
                yield self._create_chunk(event)
            case inlet_events.SourceOpened(source):
                yield from self._connect_source(source, self._create_connection(source))
            case inlet_events.StreamMarkers():
                yield from self._marker_router.route_markers(event, self._clock())
            case inlet_events.SourceWarning(source, text):
                connection = self._connections.get(source) or self._dismissed[source]
                wearer = connection.status.wearer
                log.warning("%r: %s", wearer, text, extra={"wearer": wearer})
                connection.warnings.append(text)
            case inlet_events.SourceSilent(source) if source in self._connections:
                connection = self._connections[source]
                connection.is_silent, connection.has_timed_out = True, False
                # Long pauses are normal in an event series.
                connection.status.silent = not source.spec.is_event_series
                yield self._create_stale_event(source, _SILENCE_REASON, "silent")
            case inlet_events.SourceClosed(source):
                yield from self._close_source(source)

    def add_marker(self, label: str, timestamp_s: float, wearer: str | None) -> list[Event]:
        """Return the events for a marker at the current LSL time, for `wearer` or else for all."""
        wearers = None if wearer is None else (wearer,)
        markers = inlet_events.StreamMarkers(wearers, np.array([timestamp_s]), [label])
        return [
            event._replace(timestamp_s=self.get_wearer_time(event.wearer, timestamp_s))
            for event in self._marker_router.route_markers(markers, self._clock())
        ]

    def list_connected_wearers(self) -> list[str]:
        """Return the wearers who have an open stream."""
        return [wearer for wearer, count in self._connection_counts.items() if count]

    def get_wearer_time(self, wearer: str, timestamp_s: float) -> float:
        """Convert the current LSL time to the wearer's, which differs in an accelerated replay."""
        replay_times_s = [
            connection.last_timestamp_s
            for connection in self._connections.values()
            if connection.status.wearer == wearer
            and connection.status.replay
            and math.isfinite(connection.last_timestamp_s)
        ]
        return max(replay_times_s, default=timestamp_s)

    def dismiss_wearer(self, wearer: str, pipelines: Pipelines) -> WearerRemoved:
        """Remove `wearer`. An open stream of theirs is hidden until its samples return."""
        connections = {
            source: connection
            for source, connection in self._connections.items()
            if connection.status.wearer == wearer
        }
        if any(not (x.is_silent or x.status.problem) for x in connections.values()):
            raise InputError(
                f"{wearer!r} is still sending samples; switch the device off first, "
                "or hand it to a new person"
            )
        self._dismissed |= connections
        for source in connections:
            del self._connections[source]
        return self._remove_wearer(wearer, pipelines, "dismissed")

    def stop_all(self) -> Iterator[Event]:
        """Yield a `Stopped` event, with `close_reason`, for every connection."""
        for source in self._connections:
            yield self._create_stale_event(source, self.close_reason)

    def check_timeouts(self, pipelines: Pipelines) -> Iterator[Event]:
        """Yield the events for long silences, lagging clocks and departures. Call it at 1 Hz."""
        self._backlog_s += 1
        now_s = self._clock()
        for source, connection in self._connections.items():
            status, pipeline = connection.status, pipelines[connection.status.wearer]
            is_awaited = connection.is_silent and not connection.has_timed_out
            if is_awaited and now_s - connection.last_received_s >= SILENCE_TIMEOUT_S:
                connection.has_timed_out = True
                yield self._create_stale_event(source, _SILENCE_REASON, "silent")
            is_exempt = (
                status.replay
                or source.kind in pipeline.stopped
                or source.kind not in pipeline.inputs
            )
            if is_exempt or pipeline.get_lag_s(source.kind) <= MAX_LAG_S:
                connection.lagging_since_s = None
            elif connection.lagging_since_s is None:
                connection.lagging_since_s = now_s
            elif now_s - connection.lagging_since_s > MAX_LAG_S:
                yield Stopped(
                    status.wearer,
                    source.kind,
                    "bad_signal",
                    _LAG_REASON,
                    lagging=True,
                    code="clock",
                )
        for wearer, departure_s in list(self._departure_times_s.items()):
            if now_s - departure_s > BASELINE_TIMEOUT_S:
                yield self._remove_wearer(wearer, pipelines, "timeout")

    def get_statuses(self, pipelines: Pipelines) -> list[StreamStatus]:
        """Return the `streams` field of the `status` message."""
        for source, connection in self._connections.items():
            status = connection.status
            warnings = [*connection.warnings, self.name_resolver.get_warning(source)]
            signal_input = pipelines[status.wearer].inputs.get(source.kind)
            if signal_input and not source.error_message:
                status.gaps, status.measured_hz = signal_input.gaps, signal_input.measured_hz
                warnings.append(signal_input.error_message)
            status.remarks = [warning for warning in warnings if warning]
        return [connection.status for connection in self._connections.values()]

    def _create_chunk(self, samples: inlet_events.SourceSamples) -> Chunk:
        source, timestamps_s, values = samples
        connection = self._connections[source]
        connection.last_received_s = self._clock()
        connection.last_timestamp_s = timestamps_s.item(-1)
        status = connection.status
        status.samples += len(values)
        status.silent = connection.is_silent = False
        if self._baseline_store:
            self._baseline_store.update_last_seen(status.wearer, source.stream.host)
        lateness_s = connection.measure_lateness()
        self.sheds_phi = _PHI_SHEDDING.is_exceeded(self._backlog_s, lateness_s)
        shed = _HOP_SHEDDING.is_exceeded(self._backlog_s, lateness_s)
        return Chunk(status.wearer, source.kind, timestamps_s, values, shed)

    def _create_connection(self, source: SignalSource) -> _Connection:
        wearer = self.name_resolver.add_source(source)
        if warning := self.name_resolver.get_warning(source):
            log.warning("%s", warning, extra={"wearer": wearer})
        status = StreamStatus(
            wearer=wearer,
            name=source.stream.name,
            signal=source.kind,
            rate_hz=source.rate_hz,
            replay=source.stream.replay_s is not None,
            problem=source.error_message,
        )
        return _Connection(status, last_received_s=self._clock())

    def _connect_source(self, source: SignalSource, connection: _Connection) -> Iterator[Event]:
        wearer, signal = connection.status.wearer, source.kind.upper()
        self._connections[source] = connection
        self._connection_counts[wearer] += 1
        self._departure_times_s.pop(wearer, None)
        if person := self._next_persons.pop(wearer, 0):
            yield WearerResumed(wearer, person)
        if self._baseline_store:
            host = source.stream.host
            yield from self._baseline_store.register_wearer(wearer, source.wearer, host)
        extra = {"wearer": wearer}
        if error_message := source.error_message:
            log.warning("cannot read the %s of %r: %s", signal, wearer, error_message, extra=extra)
            reason = f"unusable stream: {error_message}"
            yield Stopped(wearer, source.kind, "bad_signal", reason, code="unusable_stream")
        else:
            log.info("%r has joined with %s at %g Hz", wearer, signal, source.rate_hz, extra=extra)
            yield Connected(wearer, source.kind, source.rate_hz, source.channel_names)
        yield from self._marker_router.connect_wearer(wearer, self._clock())

    def _close_source(self, source: SignalSource) -> Iterator[Event]:
        wearer = self.name_resolver.get_name(source)
        self.name_resolver.remove_source(source)
        if self._dismissed.pop(source, None):
            if wearer not in self._connection_counts:
                self.name_resolver.release_name(wearer)
            return
        log.info("%r has lost its %s", wearer, source.kind.upper(), extra={"wearer": wearer})
        event = self._create_stale_event(source, self.close_reason)
        del self._connections[source]
        self._marker_router.disconnect_wearer(wearer, self._clock())
        self._connection_counts[wearer] -= 1
        if not self._connection_counts[wearer]:
            self._departure_times_s[wearer] = self._clock()
        yield event

    def _remove_wearer(self, wearer: str, pipelines: Pipelines, cause: str) -> WearerRemoved:
        log.info("%r is removed (%s)", wearer, cause, extra={"wearer": wearer})
        del self._connection_counts[wearer]
        self._departure_times_s.pop(wearer, None)
        self._next_persons[wearer] = pipelines[wearer].person + 1
        if len(self._next_persons) > MAX_REMOVED_WEARERS:
            del self._next_persons[next(iter(self._next_persons))]
        self._marker_router.remove_wearer(wearer, self._clock())
        self.name_resolver.release_name(wearer)
        if self._baseline_store:
            self._baseline_store.remove_wearer(wearer)
        return WearerRemoved(wearer, cause)

    def _create_stale_event(
        self, source: SignalSource, reason: str, code: str = "stopped"
    ) -> Stopped:
        connection = self._connections[source]
        silent_s = self._clock() - connection.last_received_s
        return Stopped(connection.status.wearer, source.kind, "stale", reason, silent_s, code=code)
