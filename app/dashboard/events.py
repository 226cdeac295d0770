"""A wearer's markers, notes and discontinuities, and the stages that they delimit.

A marker has only a label, so whether it starts a stage or is a stimulus is inferred.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping
from typing import Literal

import msgspec

from eccrine.core.stage_labels import parse_stage_label
from eccrine.stream.messages import Evoked

MAX_EVENTS = 4000  # of one wearer

_BURST_INTERVAL_S = 30.0
_MAX_STAGE_REPEATS = 1  # within `_BURST_INTERVAL_S`, or with no other marker in between
_STAGE_PATTERN = re.compile(
    r"((stage|phase|block|condition)\b.*|rest(ing)?|base ?line|relax\w*|recovery|task|stress(or)?"
    r"|break|practice|instructions?|end|stop)"
)

EventKind = Literal["marker", "note", "person", "restart"]


class TimelineEvent(msgspec.Struct, gc=False):
    """`time_s` is a Unix time on the wearer's timeline, which a fast replay runs ahead of."""

    kind: EventKind
    time_s: float
    label: str
    t: float  # as in its message
    elapsed_s: float
    logged_s: float  # the earlier of `time_s` and the Unix time at which it was published
    evoked: Evoked | None = None


class StageSpan(msgspec.Struct):
    """`end_s` is None for the current stage."""

    label: str
    start_s: float
    end_s: float | None = None


class EventLog:
    """Holds at most `MAX_EVENTS`. The oldest stimuli are discarded before anything else."""

    def __init__(self) -> None:
        self.events: list[TimelineEvent] = []
        self._overrides: Mapping[str, bool] = {}
        self._key_events: list[TimelineEvent] | None = None  # a cache
        self._rebuild_index()

    def add_event(self, event: TimelineEvent) -> None:
        """Append `event`."""
        self.events.append(event)
        self._index_event(event)
        if len(self.events) > MAX_EVENTS:
            retained_ids = {id(key_event) for key_event in self._candidates[-MAX_EVENTS // 4 :]}
            retained_ids.update(map(id, self.events[-MAX_EVENTS // 2 :]))
            self.replace_events([event for event in self.events if id(event) in retained_ids])

    def add_evoked(self, evoked: Evoked) -> None:
        """Attach the measures to their marker."""
        for event in reversed(self.events[-1000:]):
            if event.label == evoked.label and abs(event.elapsed_s - evoked.marker_s) < 1e-3:
                event.evoked = evoked
                return

    def replace_events(self, events: list[TimelineEvent]) -> None:
        """Replace all events with the last `MAX_EVENTS` of `events`."""
        self.events = events[-MAX_EVENTS:]
        self._rebuild_index()

    def get_key_events(self, overrides: Mapping[str, bool]) -> list[TimelineEvent]:
        """Return all events but the stimuli, in order of time.

        `overrides` says for some labels whether they delimit stages, in place of the inference.
        """
        if overrides != self._overrides:
            self._overrides = dict(overrides)
            self._rebuild_index()
        if self._key_events is None:
            self._key_events = sorted(filter(self._is_key_event, self._candidates), key=_get_time_s)
        return self._key_events

    def _is_key_event(self, event: TimelineEvent) -> bool:
        if event.kind != "marker":
            return True
        family = _get_family(event.label)
        is_stage = self._repeat_counts[family] <= _MAX_STAGE_REPEATS or _is_stage_name(event.label)
        return self._overrides.get(event.label, is_stage)

    def _rebuild_index(self) -> None:
        self._candidates: list[TimelineEvent] = []  # a later repeat can still make one a stimulus
        self._key_events = None
        self._repeat_counts: Counter[str] = Counter()  # by family
        self._last_times_s: dict[str, float] = {}  # by family
        self._last_marker: TimelineEvent | None = None
        for event in self.events:
            self._index_event(event)

    def _index_event(self, event: TimelineEvent) -> None:
        self._key_events = None
        if event.kind != "marker":
            self._candidates.append(event)
            if event.kind != "note":
                self._last_marker, self._last_times_s = None, {}
            return
        previous, self._last_marker = self._last_marker, event
        family = _get_family(event.label)
        is_repeat = event.t - self._last_times_s.get(family, -math.inf) < _BURST_INTERVAL_S
        self._repeat_counts[family] += is_repeat or bool(previous and previous.label == event.label)
        self._last_times_s[family] = event.t
        is_isolated = (
            previous is None
            or event.t - previous.t >= _BURST_INTERVAL_S
            or not parse_stage_label(previous.label)
        )
        has_affix = parse_stage_label(event.label) != event.label.strip()
        is_candidate = _is_stage_name(event.label) or (
            (is_isolated or has_affix) and self._repeat_counts[family] <= _MAX_STAGE_REPEATS
        )
        if self._overrides.get(event.label, is_candidate):
            self._candidates.append(event)


def build_stages(key_events: list[TimelineEvent]) -> list[StageSpan]:
    """Return the stages. As in `dataset`, a change of person or a restart ends one."""
    stages: list[StageSpan] = []
    for event in key_events:
        if event.kind == "note":
            continue
        if stages and stages[-1].end_s is None:
            stages[-1].end_s = event.time_s
        if event.kind == "marker" and (label := parse_stage_label(event.label)):
            stages.append(StageSpan(label, event.time_s))
    return stages


def _get_time_s(event: TimelineEvent) -> float:
    return event.time_s


def _get_family(label: str) -> str:
    """Return a key that is equal for numbered labels, such as `image 1` and `Image_12`."""
    return re.sub(r"[\d\W_]+", " ", label).strip().casefold()


def _is_stage_name(label: str) -> bool:
    return bool(_STAGE_PATTERN.fullmatch(_get_family(parse_stage_label(label) or label)))
