"""Queue the events of signal sources under the wearers to whom they currently belong."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eccrine.core.arrays import FloatArray
from eccrine.core.fair_queue import FairQueue
from eccrine.devices.channel_joiner import ChannelJoiner
from eccrine.devices.channel_mapping import AuxiliaryStream, IgnoredStream, SignalSource
from eccrine.devices.lsl.inlet_events import (
    EVENT_BYTES,
    InletEvent,
    RawSamples,
    SourceClosed,
    SourceOpened,
    SourceSamples,
    SourceSilent,
    SourceWarning,
)
from eccrine.devices.lsl.stream_info import StreamDescription
from eccrine.devices.source_assignment import Assignment, assign_sources

_UNIT_CHECK_S, _MIN_UNIT_CHECK_SAMPLES = 2.0, 8


@dataclass(eq=False)
class _Route:
    """An assignment that is open under `source`."""

    assignment: Assignment
    source: SignalSource
    joiner: ChannelJoiner | None
    unchecked_values: list[FloatArray] = field(default_factory=list)
    is_unit_checked: bool = False


class SourceRouter:
    """Opens each primary source at once, and each secondary one while `assign_sources` uses it.

    Every method may be called from any reader thread. A secondary source's events carry the source
    of its `Assignment`, and are dropped while it has none.
    """

    def __init__(self, events: FairQueue[InletEvent]) -> None:
        self.events = events
        self._lock = threading.Lock()
        self._primaries: dict[SignalSource, None] = {}
        self._secondaries: dict[SignalSource, None] = {}
        self._routes: dict[SignalSource, _Route] = {}  # by part
        self._unused_reasons: dict[SignalSource, str] = {}
        self._unit_errors: dict[SignalSource, str] = {}
        self._silent_sources: set[SignalSource] = set()
        self._device_wearers: dict[str, str] = {}

    def add_sources(self, sources: Sequence[SignalSource]) -> None:
        """Register the sources of one stream."""
        with self._lock:
            for source in sources:
                (self._primaries if source.spec.is_primary else self._secondaries)[source] = None
                if source.spec.is_primary:
                    self._open_source(source)
            self._update_routes()

    def remove_sources(self, sources: Sequence[SignalSource]) -> None:
        """Unregister the sources of a stream that has ended."""
        with self._lock:
            for source in sources:
                del (self._primaries if source.spec.is_primary else self._secondaries)[source]
                self._unit_errors.pop(source, None)
                self._silent_sources.discard(source)
                if source.spec.is_primary:
                    self._put_event(SourceClosed(source))
            self._update_routes()

    def list_wearers(self, sources: Iterable[SignalSource]) -> list[str]:
        """Return the queue key of each of `sources` whose samples are in use."""
        open_sources = filter(None, map(self._get_open_source, sources))
        return [source.wearer for source in open_sources if not source.error_message]

    def get_device_wearer(self, device: str) -> str | None:
        """Return the claimed wearer of an open source of `device`."""
        return self._device_wearers.get(device)

    def list_unused_signals(self) -> list[IgnoredStream]:
        """Return an entry for each secondary source that is not in use."""
        return [
            IgnoredStream(
                source.stream, f"its {source.spec.title} is not used: {reason}", source.profile
            )
            for source, reason in self._unused_reasons.items()
        ]

    def put_samples(self, event: SourceSamples) -> None:
        """Queue samples, once the other channels of the same signal have caught up."""
        if event.source.spec.is_primary:
            self._put_event(event, 2 * event.values.nbytes)
            return
        part, timestamps_s, values = event
        with self._lock:
            self._silent_sources.discard(part)
            if not (route := self._routes.get(part)):
                return
            if route.joiner:
                index = route.assignment.parts.index(part)
                route.joiner.add_samples(index, timestamps_s, values[:, 0])
                timestamps_s, values = route.joiner.pop_rows()
            if len(values) and (route.is_unit_checked or self._check_unit(route, values)):
                self._put_event(
                    SourceSamples(route.source, timestamps_s, values), 2 * values.nbytes
                )

    def put_warning(self, source: SignalSource, text: str) -> None:
        """Queue a warning about `source`."""
        with self._lock:
            if open_source := self._get_open_source(source):
                self._put_event(SourceWarning(open_source, text))

    def put_silence(self, source: SignalSource) -> None:
        """Queue that `source` has gone silent."""
        with self._lock:
            self._silent_sources.add(source)
            if open_source := self._get_open_source(source):
                self._put_event(SourceSilent(open_source))

    def put_raw_samples(
        self,
        stream: StreamDescription,
        sources: Sequence[SignalSource],
        auxiliary: tuple[str, AuxiliaryStream] | None,
        timestamps_s: FloatArray,
        samples: NDArray[Any],
    ) -> None:
        """Queue a copy for each wearer of `sources`, or else under `auxiliary`'s queue key."""
        with self._lock:
            owners: dict[str, SignalSource | AuxiliaryStream] = {
                source.wearer: source for source in map(self._get_open_source, sources) if source
            }
            for queue_key, owner in (owners or dict([auxiliary] if auxiliary else [])).items():
                # pylsl's arrays may be views of buffers that are sized for a full chunk.
                copy = samples.copy()
                if isinstance(owner, SignalSource) and owner.other_columns:
                    copy = copy.astype(np.float64)
                    copy[:, owner.other_columns] = np.nan
                event = RawSamples(stream, owner, timestamps_s.copy(), copy)
                self.events.put(queue_key, event, EVENT_BYTES + copy.nbytes + timestamps_s.nbytes)

    def _get_open_source(self, source: SignalSource) -> SignalSource | None:
        if source.spec.is_primary:
            return source
        return route.source if (route := self._routes.get(source)) else None

    def _put_event(
        self,
        event: SourceOpened | SourceSamples | SourceWarning | SourceSilent | SourceClosed,
        byte_count: int = 0,
    ) -> None:
        self.events.put(event.source.wearer, event, EVENT_BYTES + byte_count)

    def _open_source(self, source: SignalSource) -> None:
        self._put_event(SourceOpened(source))
        for text in source.warnings:
            self._put_event(SourceWarning(source, text))

    def _update_routes(self) -> None:
        """Close the routes whose assignment has changed, and only then open the new ones."""
        previous = {route.assignment: route for route in self._routes.values()}
        owners = {a.parts[0]: a.owner for a in previous if a.owner}
        usable = [source for source in self._secondaries if source not in self._unit_errors]
        assignments, reasons = assign_sources([*self._primaries, *usable] if usable else [], owners)
        # A signal that opened before its owner already has the owner's name, and stays open.
        current = {
            a: previous.pop(a, None) or previous.pop(a._replace(owner=None), None)
            for a in assignments
        }
        for assignment, route in current.items():
            if route:
                route.assignment = assignment
        for closed_route in previous.values():
            self._put_event(SourceClosed(closed_route.source))
        routes = [route or self._open_route(assignment) for assignment, route in current.items()]
        # Replaced and not mutated, since other threads read them without the lock.
        self._routes = {part: route for route in routes for part in route.assignment.parts}
        self._unused_reasons = reasons | self._unit_errors
        open_sources = [*(route.source for route in routes), *self._primaries]
        self._device_wearers = {s.device: s.wearer for s in open_sources if s.device}

    def _open_route(self, assignment: Assignment) -> _Route:
        source, part_count = assignment.create_source(), len(assignment.parts)
        self._open_source(source)
        if not self._silent_sources.isdisjoint(assignment.parts):
            self._put_event(SourceSilent(source))
        joiner = ChannelJoiner(part_count, source.rate_hz) if part_count > 1 else None
        return _Route(assignment, source, joiner, is_unit_checked=not source.is_unit_assumed)

    def _check_unit(self, route: _Route, values: FloatArray) -> bool:
        """Close `route` and return False if its first values contradict the assumed unit."""
        source = route.source
        route.unchecked_values.append(values)
        first_values = np.concatenate(route.unchecked_values)
        if len(first_values) < max(_UNIT_CHECK_S * source.rate_hz, _MIN_UNIT_CHECK_SAMPLES):
            return True
        route.is_unit_checked, route.unchecked_values = True, []
        if error := source.spec.find_unit_error(first_values, source.rate_hz):
            message = f"read as {source.unit}, it {error}; set unit in the roster"
            self._unit_errors |= dict.fromkeys(route.assignment.parts, message)
            self._update_routes()
        return not error
