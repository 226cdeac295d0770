"""The JSON that the page polls: the current state, and any range of the history."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from eccrine.core.stage_labels import parse_stage_label
from eccrine.dashboard.events import StageSpan, TimelineEvent, build_stages
from eccrine.dashboard.health import WearerSummary, describe_sensor_fault, get_current_sensors
from eccrine.dashboard.history import SeriesKey, WearerHistory
from eccrine.dashboard.series import BinnedSeries
from eccrine.dashboard.state import DaemonState
from eccrine.dashboard.wearer_state import TRACE_S, WearerState

_MAX_TRACE_POINTS = 400
_MAX_LOG_ENTRIES = 50
_MAX_LISTED_STIMULI = 20
_MAX_DRAWN_STIMULI = 200
_MAX_LISTED_FEATURES = 16
_BROADCAST_TOLERANCE_S = 15.0  # between the copies of one marker that several wearers get
_PEAK_SERIES = ("scr", "motion", "fault")  # any sample in a bin must stay visible


class WearerEntry(NamedTuple):
    """Everything that is known of one wearer."""

    state: WearerState
    summary: WearerSummary
    history: WearerHistory
    key_events: list[TimelineEvent]
    stages: list[StageSpan]

    @classmethod
    def create(
        cls,
        state: WearerState,
        summary: WearerSummary,
        history: WearerHistory | None,
        stage_overrides: Mapping[str, bool],
    ) -> "WearerEntry":
        """Derive the stages from `history`, which is None before the first stored message."""
        history = history or WearerHistory()
        key_events = history.event_log.get_key_events(stage_overrides)
        return cls(state, summary, history, key_events, build_stages(key_events))

    @property
    def current_stage(self) -> StageSpan | None:
        """The stage that has not ended."""
        return self.stages[-1] if self.stages and self.stages[-1].end_s is None else None


class TimeRange(NamedTuple):
    """Unix times, and the resolution at which to return them."""

    start_s: float
    end_s: float
    bin_count: int


def build_daemon_view(endpoint: str, daemon: DaemonState, now_s: float) -> dict[str, Any]:
    """Return the daemon's liveness, recording, refused streams and errors."""
    status = daemon.status and msgspec.structs.replace(daemon.status, streams=[], wearers=None)
    return {"endpoint": endpoint, "is_alive": daemon.is_alive(now_s), "status": status}


def build_overview(entries: list[WearerEntry], unix_s: float) -> dict[str, Any]:
    """Return every wearer's summary, and the group's stages and log."""
    stage_labels = {stage.label for entry in entries for stage in entry.stages}
    return {
        "wearers": [
            {
                "summary": entry.summary,
                "stage": entry.current_stage,
                "start_s": min(entry.history.start_s, unix_s),
                "end_s": max(entry.history.end_s, unix_s),
            }
            for entry in entries
        ],
        "stage_labels": sorted(stage_labels)[:100],
        "log": _build_log(entries),
    }


def build_detail(entry: WearerEntry, now_s: float) -> dict[str, Any]:
    """Return one wearer's sensors, models, streams and latest events."""
    wearer, summary = entry.state, entry.summary
    if summary.level == "stale":
        now_s = float("inf")
    key_ids = set(map(id, entry.key_events))
    recent_events = entry.history.event_log.events[-10 * _MAX_LISTED_STIMULI :]
    stimuli = [event for event in recent_events if id(event) not in key_ids]
    person_events = [event for event in entry.key_events if event.kind == "person"]
    return {
        "daemon": wearer.daemon,
        "name": wearer.name,
        "sensors": [_build_sensor_view(wearer, kind, now_s) for kind in summary.sensors],
        "heart": wearer.heart.get_current_message(now_s),
        "activity": wearer.activity.get_current_message(now_s),
        "models": [_build_model_view(wearer, model, now_s) for model in sorted(wearer.states)],
        "streams": wearer.streams,
        "calibrations": [
            calibration
            for model, calibration in wearer.calibrations.items()
            if model not in wearer.inapplicable_models
        ],
        "person_start_s": person_events[-1].time_s if person_events else None,
        "log": _build_log([entry]),
        "stimuli": stimuli[: -_MAX_LISTED_STIMULI - 1 : -1],
    }


def build_wearer_history(entry: WearerEntry, time_range: TimeRange) -> dict[str, Any]:
    """Return every series and event of one wearer in `time_range`."""
    series = entry.history.series
    key_ids = set(map(id, entry.key_events))
    stimuli = [
        {"time_s": event.time_s, "label": event.label}
        for event in entry.history.event_log.events
        if time_range.start_s <= event.time_s <= time_range.end_s and id(event) not in key_ids
    ]
    envelope = [
        {"key": [f"eda_{reduction}"], "bins": series["eda",].reduce_to_bins(*time_range, reduction)}
        for reduction in ("min", "max")
        if ("eda",) in series
    ]
    return _build_annotations(entry) | {
        "series": [{"key": key, "bins": _reduce_series(entry, key, time_range)} for key in series]
        + envelope,
        "stimuli": stimuli if len(stimuli) <= _MAX_DRAWN_STIMULI else [],
    }


def build_group_history(
    entries: list[WearerEntry], key: SeriesKey, time_range: TimeRange
) -> dict[str, Any]:
    """Return one series of every wearer, and its median. An unknown `key` selects the default."""
    counts = Counter(
        series_key
        for entry in entries
        for series_key in entry.history.series
        if series_key[0] in ("p", "eda", "heart")
    )
    keys = sorted(
        counts, key=lambda series_key: (series_key[0] != "p", -counts[series_key], series_key)
    )
    key = key if key in counts or not keys else keys[0]
    rows: list[dict[str, Any]] = [
        _build_annotations(entry)
        | {
            "daemon": entry.state.daemon,
            "name": entry.state.name,
            "bins": _reduce_series(entry, key, time_range),
            "fault": _reduce_series(entry, ("fault",), time_range),
        }
        for entry in entries
    ]
    return {
        "keys": keys,
        "key": key,
        "rows": rows,
        "median": _compute_median(row["bins"] for row in rows),
        "stages": _select_group_stages(entries),
    }


def _reduce_series(
    entry: WearerEntry, key: SeriesKey, time_range: TimeRange
) -> BinnedSeries | None:
    if not (series := entry.history.series.get(key)):
        return None
    return series.reduce_to_bins(*time_range, "max" if key[0] in _PEAK_SERIES else "mean")


def _compute_median(rows: Iterable[BinnedSeries | None]) -> BinnedSeries | None:
    if not (series := [row for row in rows if row]):
        return None
    values = np.array([row.values for row in series])
    median, has_value = np.full(values.shape[1], np.nan), ~np.isnan(values).all(axis=0)
    median[has_value] = np.nanmedian(values[:, has_value], axis=0)
    return BinnedSeries(series[0].start_s, series[0].step_s, median.tolist())


def _select_group_stages(entries: list[WearerEntry]) -> list[StageSpan]:
    """Return the longest list of stages among the wearers who are in the most common stage."""
    entries = [entry for entry in entries if entry.summary.level != "stale"] or entries
    labels = [entry.current_stage and entry.current_stage.label for entry in entries]
    counts = Counter(labels)
    ranked = zip(labels, entries, strict=True)
    best = max(ranked, key=lambda pair: (counts[pair[0]], len(pair[1].stages)), default=None)
    return best[1].stages if best else []


def _build_annotations(entry: WearerEntry) -> dict[str, Any]:
    events = [
        {"kind": event.kind, "time_s": event.time_s, "label": event.label[:80]}
        for event in entry.key_events
        if event.kind != "marker"
    ]
    return {"stages": entry.stages, "events": events}


def _build_log(entries: list[WearerEntry]) -> list[dict[str, Any]]:
    """Return the latest events other than stimuli, newest first. A broadcast is one entry."""
    pairs = [(event, entry) for entry in entries for event in entry.key_events[-_MAX_LOG_ENTRIES:]]
    pairs.sort(key=lambda pair: pair[0].logged_s)
    log: list[dict[str, Any]] = []
    latest: dict[tuple[str, str], dict[str, Any]] = {}
    recipients: set[tuple[int, WearerState]] = set()  # (id of an item, wearer)
    for event, entry in pairs:
        item = latest.get((event.kind, event.label))
        if (
            not item
            or event.logged_s - item["time_s"] > _BROADCAST_TOLERANCE_S
            or (id(item), entry.state) in recipients
        ):
            item = {"kind": event.kind, "label": event.label, "time_s": event.logged_s, "names": []}
            item["stage"] = event.kind == "marker" and parse_stage_label(event.label)
            latest[event.kind, event.label] = item
            log.append(item)
        item["names"].append(entry.state.name)
        recipients.add((id(item), entry.state))
    return log[: -_MAX_LOG_ENTRIES - 1 : -1]


def _build_sensor_view(wearer: WearerState, kind: str, now_s: float) -> dict[str, Any]:
    """The trace is a list of (seconds before the newest hop's end, value)."""
    sensor = get_current_sensors(wearer, now_s).get(kind)
    messages = [message for message in wearer.recent_quality if kind in message.signals]
    hops = [(message.elapsed_s, message.signals[kind].samples) for message in messages]
    hop_s = wearer.quality.hop_s
    rate_hz = max([1, *(len(samples) for _, samples in hops)]) / hop_s
    span_s = max(min(TRACE_S, round(_MAX_TRACE_POINTS / rate_hz)), hop_s)
    trace: list[tuple[float, float | None]] = []
    previous_end_s = None
    for end_s, samples in hops:
        age_s = hops[-1][0] - end_s
        if not 0 <= age_s < span_s:
            continue
        if previous_end_s is not None and end_s - previous_end_s > 1.5 * hop_s:
            trace.append((age_s + hop_s, None))
        trace += [
            (round(age_s + hop_s * (1 - (index + 1) / len(samples)), 3), value)
            for index, value in enumerate(samples)
        ]
        previous_end_s = end_s
    return {
        "kind": kind,
        "is_current": sensor is not None,
        "fault": sensor and describe_sensor_fault(sensor),
        "advice": sensor and sensor.advice,
        "electrodes": list(sensor.electrodes.items()) if sensor else [],
        "span_s": span_s,
        "trace": trace,
    }


def _build_model_view(wearer: WearerState, model: str, now_s: float) -> dict[str, Any]:
    topic = wearer.states[model]
    state = topic.get_current_message(now_s)
    phi = wearer.get_current_phi(model, now_s)
    features = sorted(phi.feature_phi.items(), key=lambda item: -item[1]) if phi else []
    is_inapplicable = model in wearer.inapplicable_models
    return {
        "name": model,
        "labels": wearer.labels.get(model, []),
        "missing_input": topic.latest.reason if topic.latest and is_inapplicable else None,
        "signals": state.signals if state else [],
        "is_personalized": bool(state and state.is_personalized),
        "contributions": list((state.contributions or {}).items()) if state else [],
        "feature_phi": features[:_MAX_LISTED_FEATURES],
        "patch_phi": phi.phi if phi else [],
        "patch_s": phi and phi.patch_s,
    }
