"""The latest messages of one wearer."""

import math
from collections import deque
from typing import Any

from eccrine.dashboard.topic import PeriodicTopic, is_stale
from eccrine.stream.messages import (
    Activity,
    CalibrationProgress,
    Eda,
    Heart,
    Marker,
    Phi,
    Quality,
    State,
    StreamStatus,
    WearerMessage,
)

TRACE_S = 30
_MAX_PHI_AGE_HOPS = 10


class WearerState:
    """Every `now_s` is on the viewer's monotonic clock, since a replay's timestamps are not."""

    def __init__(self, daemon: str, name: str, now_s: float) -> None:
        self.daemon, self.name = daemon, name
        self.person = 0
        self.elapsed_s = 0.0
        self.streams: list[StreamStatus] = []
        self.signal_kinds: set[str] = set()  # every kind that has had a stream
        self.inapplicable_models: set[str] = set()  # they require a signal that is missing
        self.labels: dict[str, list[str]] = {}  # by model
        self.last_marker: Marker | None = None
        self.last_seen_s = now_s
        self.last_data_s = -math.inf  # when the last message that samples caused was received
        self.last_unhealthy_s = -math.inf
        self.stop_reason: str | None = None
        self._clear_topics()

    def add_message(self, message: WearerMessage, now_s: float) -> None:
        """Store `message`. A change of person discards the previous person's values."""
        self.last_seen_s = now_s
        if message.person > self.person:
            self.person = message.person
            self._clear_topics()
        match message:
            case State():
                self._add_state(message, now_s)
            case Eda():
                self.eda.add_message(message, now_s)
            case Heart():
                if message.bpm is not None or self.heart.latest is None:
                    self.last_heart_rate_s = message.elapsed_s
                self.heart.add_message(message, now_s)
            case Activity():
                self.activity.add_message(message, now_s)
            case Quality():
                self.quality.add_message(message, now_s)
                self.recent_quality.append(message)
            case Phi() if message.person == self.person:
                self._phi[message.model] = message
            case CalibrationProgress(status="cleared"):
                self.calibrations.pop(message.model, None)
            case CalibrationProgress():
                self.calibrations[message.model] = message
            case Marker():
                self.last_marker = message
        if isinstance(message, State | Eda | Heart | Quality) and not _is_stop_report(message):
            self.last_data_s, self.stop_reason = now_s, None
            self.elapsed_s = max(self.elapsed_s, message.elapsed_s)

    def update_streams(self, streams: list[StreamStatus], now_s: float) -> None:
        """Store this wearer's entries of `Status.streams`."""
        self.streams = streams
        self.signal_kinds.update(stream.signal for stream in streams)
        if streams:
            self.last_seen_s = now_s

    def remove_model(self, model: str) -> None:
        """Discard the messages of a model that the daemon no longer runs."""
        self.states.pop(model, None)
        self._phi.pop(model, None)
        self.labels.pop(model, None)
        self.calibrations.pop(model, None)
        self.inapplicable_models.discard(model)

    def is_from_new_run(self, message: WearerMessage) -> bool:
        """Return whether the daemon has restarted between the previous state and `message`."""
        topic = self.states.get(message.model) if isinstance(message, State) else None
        latest = topic.latest if topic else None
        return bool(latest and message.seq < latest.seq and message.elapsed_s < latest.elapsed_s)

    def get_applicable_states(self) -> dict[str, PeriodicTopic[State]]:
        """Return the topics of the models whose signals this wearer has, sorted by name."""
        return {
            name: self.states[name] for name in sorted({*self.states} - self.inapplicable_models)
        }

    def get_min_hop_s(self) -> float | None:
        """Return the shortest period of any topic, or None before the first message."""
        topics: list[PeriodicTopic[Any]] = [self.eda, self.heart, self.quality]
        topics += self.states.values()
        return min((topic.hop_s for topic in topics if topic.latest), default=None)

    def get_current_phi(self, model: str, now_s: float) -> Phi | None:
        """Return φ of `model`, unless there is no current estimate or φ lags far behind it."""
        phi, topic = self._phi.get(model), self.states.get(model)
        if phi and topic and (state := topic.get_current_message(now_s)) and state.status == "ok":
            is_recent = state.elapsed_s - phi.elapsed_s <= _MAX_PHI_AGE_HOPS * topic.hop_s
            return phi if is_recent else None
        return None

    def _add_state(self, state: State, now_s: float) -> None:
        topic = self.states.setdefault(state.model, PeriodicTopic())
        if _is_stop_report(state):
            if not (topic.latest and _is_stop_report(topic.latest)):
                self.stop_reason = state.reason or "the stream has stopped"
        elif state.reason_code == "missing_signal":
            self.inapplicable_models.add(state.model)
        else:
            self.inapplicable_models.discard(state.model)
        if state.probabilities:
            self.labels[state.model] = list(state.probabilities)
        topic.add_message(state, now_s)

    def _clear_topics(self) -> None:
        self.states: dict[str, PeriodicTopic[State]] = {}
        self.calibrations: dict[str, CalibrationProgress] = {}  # by model
        self.eda: PeriodicTopic[Eda] = PeriodicTopic()
        self.heart: PeriodicTopic[Heart] = PeriodicTopic()
        self.activity: PeriodicTopic[Activity] = PeriodicTopic()
        self.quality: PeriodicTopic[Quality] = PeriodicTopic()
        self.recent_quality: deque[Quality] = deque(maxlen=TRACE_S)
        self.last_heart_rate_s = 0.0  # the elapsed time of the last rate, or else of the first hop
        self._phi: dict[str, Phi] = {}


def _is_stop_report(message: WearerMessage) -> bool:
    """A shed hop is stale too, but its samples did arrive."""
    return isinstance(message, State) and is_stale(message) and message.reason_code != "overloaded"
