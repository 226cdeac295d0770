"""Whether a wearer needs attention, and which of their values are current.

Decisions use `status`, `reason_code` and `ready_in_s`. A `reason` is only ever displayed.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import msgspec

from eccrine.core.signals import SIGNAL_SPECS
from eccrine.dashboard.topic import GRACE_S
from eccrine.dashboard.wearer_state import WearerState
from eccrine.stream.messages import SensorQuality, State

_HEART_RATE_TIMEOUT_S = 10.0
_ATTENTION_HOLD_S = 10.0  # a wearer who recovers stays first in `watch` for this long
_RECONNECT_ADVICE = "Check that the device is on, charged and in range."
# These come and go on a well-fitted sensor, so they are shown but need no attention.
_TRANSIENT_FAULTS = {
    "ppg": ("motion", "noise"),
    "ibi": ("missing_samples",),
    "eeg": ("artefact",),
}

# These replace `State.reason`, which contains a second countdown.
_WAITING_REASONS = {
    "warming_up": "collecting signal",
    "calibrating": "learning this person's baseline",
    "exercise": "exercising, so there is no estimate",
}
_STATE_FAULTS = {
    "motion": ("too much movement for an estimate", "Ask the wearer to keep that hand still."),
    "unfamiliar_input": (
        "the signal is unlike the model's training data",
        "Check the sensor's fit and unit.",
    ),
    "off_body": ("the band is not being worn", "Put it back on, snugly."),
    "overloaded": ("the computer is overloaded", "Close other programs."),
}

Level = Literal["stale", "trouble", "waiting", "ok"]


class Finding(msgspec.Struct, frozen=True):
    """One condition of a wearer, and what the operator can do about it."""

    level: Level
    reason: str
    advice: str | None = None


class EstimateSummary(msgspec.Struct):
    """A model's probability of one label, with one `uncertainty` either side. None if withheld."""

    model: str
    label: str | None = None
    p: float | None = None
    band: tuple[float, float] | None = None


class WearerSummary(msgspec.Struct, kw_only=True):
    """A wearer at one time. A value that is no longer current is None."""

    daemon: str
    name: str
    person: int
    level: Level
    findings: list[Finding]  # those of `level`
    ready_in_s: float | None  # until every model has an estimate
    is_prioritized: bool  # needs attention, or did within `_ATTENTION_HOLD_S`
    age_s: float | None
    sensors: dict[str, Level]  # by signal kind
    estimates: list[EstimateSummary]
    eda: float | None  # µS
    bpm: float | None
    quality: float | None  # the lower of EDA's and the heart's; None while there is a fault
    artefact: bool

    @property
    def reason(self) -> str | None:
        """All findings and the countdown, as one line."""
        parts = [finding.reason for finding in self.findings]
        if self.ready_in_s is not None:
            parts.append(f"ready in {math.ceil(self.ready_in_s)} s")
        return "; ".join(parts) or None


def summarize_wearer(wearer: WearerState, now_s: float, outage: str | None) -> WearerSummary:
    """Return the summary. `outage` is why the daemon's messages are not current, or None."""
    stale = Finding("stale", outage) if outage else _find_staleness(wearer, now_s)
    findings = [stale] if stale else list(dict.fromkeys(_iter_findings(wearer, now_s)))
    findings = [finding for finding in findings if finding.level == "trouble"] or findings[:1]
    level = findings[0].level if findings else "ok"
    if level in ("stale", "trouble"):
        wearer.last_unhealthy_s = now_s
    valid_at_s = math.inf if stale else now_s
    eda, heart = (
        wearer.eda.get_current_message(valid_at_s),
        wearer.heart.get_current_message(valid_at_s),
    )
    states = {
        model: topic.get_current_message(valid_at_s)
        for model, topic in wearer.get_applicable_states().items()
    }
    countdowns_s = [state.ready_in_s for state in states.values() if state and state.ready_in_s]
    qualities = [message.quality for message in (eda, heart) if message and level != "trouble"]
    return WearerSummary(
        daemon=wearer.daemon,
        name=wearer.name,
        person=wearer.person,
        level=level,
        findings=findings,
        ready_in_s=max(countdowns_s, default=None) if level == "waiting" else None,
        is_prioritized=now_s - wearer.last_unhealthy_s < _ATTENTION_HOLD_S,
        age_s=now_s - wearer.last_data_s if math.isfinite(wearer.last_data_s) else None,
        sensors=_get_sensor_levels(wearer, valid_at_s),
        estimates=[_summarize_estimate(model, state) for model, state in states.items()],
        eda=eda.tonic + eda.phasic if eda else None,
        bpm=heart.bpm if heart else None,
        quality=min(qualities, default=None),
        artefact=bool(eda and eda.artefact),
    )


def get_current_sensors(wearer: WearerState, now_s: float) -> dict[str, SensorQuality]:
    """Return the contact of each signal, or nothing if the last `quality` is out of date."""
    quality = wearer.quality.get_current_message(now_s)
    return quality.signals if quality else {}


def compute_uncertainty_band(p: float, uncertainty: float | None) -> tuple[float, float]:
    """Return sigmoid(logit(p) ± uncertainty), in a form that is defined at 0 and 1."""
    odds = math.exp(min(max(uncertainty or 0, 0), 100))
    return p / (p + (1 - p) * odds), p / (p + (1 - p) / odds)


def has_lasting_fault(kind: str, sensor: SensorQuality) -> bool:
    """Return whether the signal or one of its electrodes has a fault that needs attention."""
    codes = {sensor.reason_code, *sensor.electrodes.values()}
    return bool(codes.difference([None], _TRANSIENT_FAULTS.get(kind, ())))


def describe_sensor_fault(sensor: SensorQuality) -> str | None:
    """Return the present fault, with the name of every bad electrode, or None."""
    names_by_code = defaultdict(list)
    for name, code in sensor.electrodes.items():
        if code:
            names_by_code[code.replace("_", " ")].append(name)
    parts = [
        f"{code} at "
        + (", ".join(names) if len(names) < len(sensor.electrodes) else "every electrode")
        for code, names in names_by_code.items()
    ]
    return "; ".join(parts) or (sensor.reason_code and (sensor.reason or sensor.reason_code))


def _find_staleness(wearer: WearerState, now_s: float) -> Finding | None:
    usable_streams = [stream for stream in wearer.streams if not stream.problem]
    if wearer.streams and not usable_streams:
        return None
    idle_s, hop_s = now_s - wearer.last_data_s, wearer.get_min_hop_s()
    if wearer.stop_reason:
        reason = wearer.stop_reason
    elif usable_streams and all(stream.silent for stream in usable_streams) and idle_s > 1:
        reason = "the stream has gone silent"
    elif hop_s and idle_s > hop_s + GRACE_S:
        reason = "no new data"
    else:
        return None
    return Finding("stale", reason, _RECONNECT_ADVICE)


def _iter_findings(wearer: WearerState, now_s: float) -> Iterator[Finding]:
    faults = dict(_iter_sensor_faults(wearer, now_s))
    yield from faults.values()
    topics = wearer.get_applicable_states()
    for model, topic in topics.items():
        prefix = f"{model}: " if len(topics) > 1 else ""
        if not (state := topic.get_current_message(now_s)):
            if not faults:
                yield Finding("trouble", f"{prefix}the estimate is overdue")
        elif state.status != "ok" and (not faults or state.reason_code == "off_body"):
            yield _describe_withheld_state(state, prefix, bool(get_current_sensors(wearer, now_s)))
    if not topics:
        for model, topic in wearer.states.items():
            assert topic.latest
            advice = "Connect the missing sensor, or run a model for this wearer's signals."
            yield Finding("trouble", f"no estimate: {model} {topic.latest.reason}", advice)
    heart = wearer.heart.get_current_message(now_s)
    if heart and heart.bpm is None and heart.source == "ecg" and "ecg" not in faults:
        if heart.elapsed_s - wearer.last_heart_rate_s >= _HEART_RATE_TIMEOUT_S:
            yield Finding("trouble", f"ECG: {heart.reason}", "Check the electrodes or the strap.")
        else:
            yield Finding("waiting", "waiting for heartbeats")
    if not math.isfinite(wearer.last_data_s):
        yield Finding("waiting", "no data yet")


def _iter_sensor_faults(wearer: WearerState, now_s: float) -> Iterator[tuple[str, Finding]]:
    """Yield (signal kind, its present fault). A later fault of a kind is the more fundamental."""
    for kind, sensor in get_current_sensors(wearer, now_s).items():
        if has_lasting_fault(kind, sensor):
            reason = f"{kind.upper()}: {describe_sensor_fault(sensor)}"
            yield kind, Finding("trouble", reason, sensor.advice)
    for stream in wearer.streams:
        title = stream.signal.upper()
        if stream.problem:
            yield stream.signal, Finding("trouble", f"{title}: {stream.problem}")
        elif stream.silent and len(wearer.streams) > 1:
            reason = f"{title}: the stream has gone silent"
            yield stream.signal, Finding("trouble", reason, _RECONNECT_ADVICE)
    if wearer.streams:
        for kind in sorted(wearer.signal_kinds - {stream.signal for stream in wearer.streams}):
            reason = f"{kind.upper()}: the stream has closed"
            yield kind, Finding("trouble", reason, _RECONNECT_ADVICE)


def _describe_withheld_state(state: State, prefix: str, is_contact_good: bool) -> Finding:
    code = state.reason_code or state.status
    if code in _WAITING_REASONS:
        return Finding("waiting", _WAITING_REASONS[code])
    if code in _STATE_FAULTS:
        return Finding("trouble", *_STATE_FAULTS[code])
    if is_contact_good and state.ready_in_s is not None:
        # The fault is still in the model's window, but no longer in the signal.
        return Finding("waiting", "contact is back" if code == "no_contact" else "signal is back")
    return Finding("trouble", f"{prefix}{state.reason}")


def _get_sensor_levels(wearer: WearerState, now_s: float) -> dict[str, Level]:
    latest = wearer.quality.latest
    known_kinds = wearer.signal_kinds.union(latest.signals if latest else ())
    kinds = [kind for kind in SIGNAL_SPECS if kind in known_kinds]
    if now_s == math.inf:
        return dict.fromkeys(kinds, "stale")
    sensors, faults = get_current_sensors(wearer, now_s), dict(_iter_sensor_faults(wearer, now_s))
    good_kinds = {kind for kind, sensor in sensors.items() if not sensor.reason_code}
    return {
        kind: "trouble" if kind in faults else "ok" if kind in good_kinds else "waiting"
        for kind in kinds
    }


def _summarize_estimate(model: str, state: State | None) -> EstimateSummary:
    if not (state and (probabilities := state.probabilities)):
        return EstimateSummary(model)
    # Of two labels always the second, so that the number does not change its meaning at 0.5.
    label = (
        list(probabilities)[-1]
        if len(probabilities) == 2
        else max(probabilities, key=probabilities.__getitem__)
    )
    p = probabilities[label]
    return EstimateSummary(model, label, p, compute_uncertainty_band(p, state.uncertainty))
