"""Every wearer's values and events on the wall clock, in bounded memory."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

from eccrine.dashboard.events import EventKind, EventLog, TimelineEvent
from eccrine.dashboard.health import compute_uncertainty_band, has_lasting_fault
from eccrine.dashboard.series import BLOCK_S, Series
from eccrine.dashboard.state import MAX_WEARERS
from eccrine.dashboard.topic import PeriodicTopic, is_stale
from eccrine.stream.messages import (
    Activity,
    Eda,
    Evoked,
    Heart,
    Marker,
    Message,
    Note,
    Quality,
    Scr,
    State,
    Status,
    WearerMessage,
)

MAX_HISTORY_BYTES = 96 * 2**20  # for all daemons together

_CLOCK_TOLERANCE_S = 5.0
_MAX_TIME_S = 1e10
_MAX_HOP_S = 600.0
_EVENT_BYTES = 400
_TRIM_INTERVAL = 10_000  # messages
_FAST_SERIES = ("eda", "rejected_eda", "scr")
_FAST_RATE_HZ = 4

# A name, followed by the model and the label for "p", "low" and "high".
SeriesKey = tuple[str, ...]


class WearerHistory:
    """One wearer name, across changes of person and restarts of the daemon.

    A message is stored at `_origin_s + elapsed_s`. That is the Unix time of its samples, unless
    it would overlap an earlier run, as after a fast replay.
    """

    def __init__(self) -> None:
        self.series: dict[SeriesKey, Series] = {}
        self.event_log = EventLog()
        self.start_s, self.end_s = math.inf, -math.inf
        self._topics: dict[tuple[str, str], PeriodicTopic[Any]] = {}
        self._person = 0
        self._origin_s = 0
        self._run_start_s: float | None = None  # when the daemon started
        self._first_run: tuple[float, int, int] | None = None  # start, origin and person

    def add_message(
        self, message: WearerMessage, offset_s: float, run_start_s: float, now_s: float
    ) -> None:
        """Store `message`. `offset_s` converts its `t` to Unix time, in which `now_s` is given."""
        if isinstance(message, State | Eda | Heart | Activity | Quality):
            topic_key = message.kind, message.model if isinstance(message, State) else ""
            latest = topic.latest if (topic := self._topics.get(topic_key)) else None
            is_rewound = bool(latest and message.seq < latest.seq)
            self._update_origin(message, offset_s, run_start_s, now_s, is_rewound)
            topic = self._topics.get(topic_key) or self._topics.setdefault(
                topic_key, PeriodicTopic()
            )
            # A step is used only once it has repeated, so that a gap is never filled.
            previous_hop_s = topic.hop_s
            topic.add_message(message)
            self._add_hop(message, min(previous_hop_s, topic.hop_s, _MAX_HOP_S))
        elif isinstance(message, Marker | Note):
            self._update_origin(message, offset_s, run_start_s, now_s, is_rewound=False)
            if isinstance(message, Marker):
                self._add_event("marker", message, now_s, message.label)
            else:
                self._add_event("note", message, now_s, message.text)
        elif isinstance(message, Evoked):
            self.event_log.add_evoked(message)
        elif isinstance(message, Scr) and self._first_run:
            self._write(("scr",), self._origin_s + message.onset_s, 0, [message.amplitude])

    def merge_earlier_history(self, earlier: "WearerHistory") -> None:
        """Merge in a history that starts earlier, and that may overlap this one."""
        if not (self._first_run and earlier._run_start_s is not None):
            return
        run_start_s, origin_s, person = self._first_run
        kind: EventKind | None = "person" if person > earlier._person else None
        if abs(run_start_s - earlier._run_start_s) < _CLOCK_TOLERANCE_S and (
            earlier._origin_s > origin_s - _CLOCK_TOLERANCE_S
        ):
            shift_s = earlier._origin_s - origin_s
        else:
            shift_s = max(math.ceil(earlier.end_s - self.start_s), 0)
            kind = (
                "restart" if abs(run_start_s - earlier._run_start_s) > _CLOCK_TOLERANCE_S else kind
            )
        for key, series in self.series.items():
            earlier._get_series(key).copy_from(series, shift_s)
        events = {(event.kind, event.label, event.t): event for event in earlier.event_log.events}
        if kind:
            time_s = self.start_s + shift_s
            events[kind, "", math.inf] = TimelineEvent(kind, time_s, "", 0, 0, self.start_s)
        for event in self.event_log.events:
            event.time_s += shift_s
            events[event.kind, event.label, event.t] = event
        self.event_log.replace_events(list(events.values()))
        self.series, self._first_run = earlier.series, earlier._first_run
        self.start_s, self.end_s = earlier.start_s, max(self.end_s + shift_s, earlier.end_s)
        self._origin_s += shift_s

    def count_bytes(self) -> int:
        """Return an estimate of the memory that this history takes."""
        event_bytes = sum(_EVENT_BYTES + len(event.label) for event in self.event_log.events)
        return event_bytes + sum(series.byte_count for series in self.series.values())

    def discard_before(self, block_index: int) -> None:
        """Discard everything before the time `block_index * BLOCK_S`."""
        cutoff_s = block_index * BLOCK_S
        if self.start_s >= cutoff_s:
            return
        for key, series in list(self.series.items()):
            series.blocks = {k: block for k, block in series.blocks.items() if k >= block_index}
            if not series.blocks:
                del self.series[key]
        events = self.event_log.events
        self.event_log.replace_events([event for event in events if event.time_s >= cutoff_s])
        first_indices = (min(series.blocks) for series in self.series.values())
        self.start_s = BLOCK_S * min(first_indices, default=math.inf)

    def _update_origin(
        self,
        message: WearerMessage,
        offset_s: float,
        run_start_s: float,
        now_s: float,
        is_rewound: bool,
    ) -> None:
        origin_s = message.t + offset_s - message.elapsed_s
        if self._run_start_s is None:
            self._origin_s, self._person = round(origin_s), message.person
            self._first_run = run_start_s, self._origin_s, message.person
        elif is_rewound or run_start_s != self._run_start_s:
            self._origin_s = round(max(origin_s, self.end_s + 1 - max(message.elapsed_s, 0)))
            self._topics.clear()
            if message.person <= self._person:
                self._person = message.person
                self._add_event("restart", message, now_s)
        elif origin_s > self._origin_s + _CLOCK_TOLERANCE_S and message.t + offset_s < now_s + 2:
            self._origin_s = round(origin_s)  # `elapsed_s` did not count an interruption
            self._topics.clear()
        self._run_start_s = run_start_s
        if message.person > self._person:
            self._person = message.person
            self._add_event("person", message, now_s)

    def _add_event(
        self, kind: EventKind, message: WearerMessage, now_s: float, label: str = ""
    ) -> None:
        # A wearer who joins late gets earlier markers, which take effect at their first sample.
        time_s = self._origin_s + max(message.elapsed_s, 0)
        if kind in ("person", "restart"):
            time_s -= 1  # before the hop, and before a marker that is the first message
            events = self.event_log.events[-1:]
            if kind == "restart" and any(x.kind == kind and time_s - x.time_s < 3 for x in events):
                return  # a restart is detected from both `seq` and the status
        logged_s = min(self._origin_s + message.elapsed_s, now_s)
        event = TimelineEvent(kind, time_s, label, message.t, message.elapsed_s, logged_s)
        self.event_log.add_event(event)

    def _add_hop(self, message: State | Eda | Heart | Activity | Quality, hop_s: float) -> None:
        end_s = self._origin_s + message.elapsed_s
        self.start_s, self.end_s = min(self.start_s, end_s - hop_s), max(self.end_s, end_s)
        match message:
            case State(probabilities=dict(probabilities)):
                labels = list(probabilities)
                for label in labels[-1:] if len(labels) == 2 else labels:
                    p = probabilities[label]
                    values = p, *compute_uncertainty_band(p, message.uncertainty)
                    for name, value in zip(("p", "low", "high"), values, strict=True):
                        self._write((name, message.model, label), end_s, hop_s, [value])
            case Eda():
                samples = message.samples or [message.tonic + message.phasic]
                self._write(("eda",), end_s, hop_s, samples)
                self._write(("tonic",), end_s, hop_s, [message.tonic])
                if message.artefact:
                    self._write(("motion",), end_s, hop_s, [1])
            case Heart():
                self._write(("heart",), end_s, hop_s, [message.bpm])
            case Activity():
                self._write(("activity",), end_s, hop_s, [message.level_g])
            case Quality():
                self._add_quality(message, end_s, hop_s)

    def _add_quality(self, quality: Quality, end_s: float, hop_s: float) -> None:
        if eda := quality.signals.get("eda"):
            # `eda` messages have the samples that the responses refer to, but start later.
            series = self._get_series(("rejected_eda" if eda.reason_code else "eda",))
            series.write_values(end_s, hop_s, eda.samples, overwrite=False)
        if (temperature := quality.signals.get("temp")) and temperature.samples:
            self._write(("temp",), end_s, hop_s, temperature.samples)
        if any(has_lasting_fault(kind, sensor) for kind, sensor in quality.signals.items()):
            self._write(("fault",), end_s, hop_s, [1])

    def _write(
        self, key: SeriesKey, end_s: float, span_s: float, values: Sequence[float | None]
    ) -> None:
        self._get_series(key).write_values(end_s, span_s, values)

    def _get_series(self, key: SeriesKey) -> Series:
        if key not in self.series:
            self.series[key] = Series(_FAST_RATE_HZ if key[0] in _FAST_SERIES else 1)
        return self.series[key]


class DaemonHistory:
    """The histories of one daemon's wearers. Past `max_bytes`, the oldest data is discarded."""

    def __init__(self, max_bytes: int = MAX_HISTORY_BYTES) -> None:
        self.wearers: dict[str, WearerHistory] = {}
        self._max_bytes = max_bytes
        self._status: Status | None = None
        self._offsets_s: deque[float] = deque(maxlen=30)
        self._offset_s = self._run_start_s = self._status_time_s = 0.0
        self._message_count = 0

    def add_message(self, message: Message, unix_s: float) -> None:
        """Store `message`. `unix_s` is when it was received, and is read only for a status."""
        if not max(abs(message.t), abs(message.elapsed_s)) < _MAX_TIME_S:
            return
        if isinstance(message, Status):
            self._update_clock(message, unix_s)
        elif self._status and not is_stale(message):
            if message.wearer not in self.wearers:
                self.wearers[message.wearer] = WearerHistory()
            history = self.wearers[message.wearer]
            history.add_message(message, self._offset_s, self._run_start_s, self._status_time_s)
        self._message_count += 1
        if self._message_count % _TRIM_INTERVAL == 0:
            self.enforce_limits()

    def merge_earlier_history(self, earlier: "DaemonHistory") -> None:
        """Merge in the history that was read from this daemon's recordings."""
        for name, history in earlier.wearers.items():
            if self.wearers.setdefault(name, history) is not history:
                self.wearers[name].merge_earlier_history(history)
        self.enforce_limits()

    def enforce_limits(self) -> None:
        """Discard the oldest data until the limits on wearers and bytes hold."""
        wearers = self.wearers
        for name in sorted(wearers, key=lambda key: wearers[key].end_s)[: -2 * MAX_WEARERS]:
            del wearers[name]
        while sum(history.count_bytes() for history in wearers.values()) > self._max_bytes:
            start_s = min(history.start_s for history in wearers.values())
            for name, history in list(wearers.items()):
                if math.isfinite(start_s):
                    history.discard_before(math.floor(start_s / BLOCK_S) + 1)
                if not math.isfinite(history.start_s):
                    del wearers[name]

    def _update_clock(self, status: Status, unix_s: float) -> None:
        previous, self._status = self._status, status
        start_s = status.t - status.elapsed_s  # on the LSL clock
        is_new_run = (
            previous is None
            or status.seq < previous.seq
            or abs(start_s - (previous.t - previous.elapsed_s)) > _CLOCK_TOLERANCE_S
        )
        if is_new_run:
            self._offsets_s.clear()
        # The least delayed status gives the best offset.
        self._offsets_s.append(unix_s - status.t)
        self._offset_s = min(self._offsets_s)
        self._status_time_s = status.t + self._offset_s
        if is_new_run:
            self._run_start_s = start_s + self._offset_s
