"""Sample every LSL stream for a few seconds, and report how the daemon would process it."""

import queue
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.signals import SIGNAL_SPECS, SignalKind
from eccrine.core.units import format_known_units
from eccrine.devices.channel_mapping import IgnoredStream, MarkerSource, SignalSource
from eccrine.devices.lsl.discovery import InletManager
from eccrine.devices.lsl.inlet_events import (
    SourceClosed,
    SourceOpened,
    SourceSamples,
    SourceWarning,
)
from eccrine.devices.lsl.reader import STALE_S
from eccrine.devices.lsl.stream_info import StreamDescription
from eccrine.devices.roster import MATCH_FIELDS, Roster
from eccrine.models.base import Model
from eccrine.models.feature_config import FeatureConfig
from eccrine.stream.daemon.wearer_names import WearerNameResolver
from eccrine.stream.preprocessing.clock import TimedSamples
from eccrine.stream.preprocessing.faults import FAULT_REJECTIONS, Fault
from eccrine.stream.preprocessing.signal_input import SignalInput
from eccrine.stream.processors import PROCESSORS
from eccrine.stream.processors.base import ReportOptions, WindowResult

_DISCOVERY_S = 3.0
_POLL_S = 0.1
_MAX_VALUES = 4_000_000  # of one signal, which a fast replay would exceed
_RATE_TOLERANCE = 0.15
_MAX_OUTLETS_PER_HOST = 16  # an outlet can take two of LSL's 32 ports
_PORT_RANGE_HINT = (
    "LSL has 32 ports on each computer, and further outlets can be invisible; on the computers "
    "that send and on this one, put [ports] PortRange = 512 in lsl_api.cfg"
)
_TIMING_REASONS = [FAULT_REJECTIONS[f].reason for f in (Fault.GAP, Fault.CLOCK, Fault.NOT_FINITE)]


class StreamIdentity(msgspec.Struct, kw_only=True):
    """The fields that a roster's rule can match, and the profile that applies."""

    name: str
    type: str
    source_id: str
    host: str
    profile: str | None = None


class StreamDiagnosis(StreamIdentity, kw_only=True):
    """One signal of a stream. `contact` is None if too few samples arrived to assess it."""

    wearer: str
    signal: SignalKind
    electrodes: tuple[str, ...]
    unit: str | None  # as it is sent
    rate_hz: float
    follows_device: bool = False  # its wearer is that of its device's primary signal
    measured_hz: float | None = None
    samples: int = 0
    gaps: int = 0
    contact: bool | None = None
    problems: list[str] = []
    remarks: list[str] = []


class MarkerStream(StreamIdentity, kw_only=True):
    """A stream of markers for `wearers`, or for all if that is None."""

    wearers: tuple[str, ...] | None


class UnusedStream(StreamIdentity, kw_only=True):
    """A stream, or a secondary signal of one, that the daemon would not process."""

    reason: str


class WearerDiagnosis(msgspec.Struct):
    """`models` maps each model's name to why it cannot run, or to None."""

    wearer: str
    models: dict[str, str | None]


class DiagnosticReport(msgspec.Struct):
    """The output of `doctor --json`."""

    streams: list[StreamDiagnosis]
    wearers: list[WearerDiagnosis]
    markers: list[MarkerStream]
    ignored: list[UnusedStream]
    missing: list[str]  # the roster's rules that match no stream
    advice: list[str]


@dataclass
class _StreamCapture:
    wearer: str
    chunks: list[SourceSamples] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    value_count: int = 0
    last_received_s: float = -np.inf  # on the monotonic clock
    is_silent: bool = False


def diagnose_streams(
    roster: Roster, models: Sequence[Model], duration_s: float
) -> DiagnosticReport:
    """Capture until `duration_s` after the last stream is discovered, and diagnose each one."""
    captures, others = _capture_streams(roster, duration_s)
    diagnoses = [_diagnose_source(source, capture, roster) for source, capture in captures.items()]
    channel_names: defaultdict[str, dict[SignalKind, tuple[str, ...]]] = defaultdict(dict)
    for source, capture in captures.items():
        usable = {} if source.error_message else {source.kind: source.channel_names}
        channel_names[capture.wearer] |= usable
    wearers = [
        WearerDiagnosis(
            wearer,
            {m.header.name: m.header.feature_config.find_missing_inputs(signals) for m in models},
        )
        for wearer, signals in sorted(channel_names.items())
    ]
    streams = {source.stream for source in captures} | {other.stream for other in others}
    streams |= {stream for source in captures for stream in source.joined_streams}
    unmatched_rules = [
        ", ".join(
            f"{key} {value!r}" for key in (*MATCH_FIELDS, "wearer") if (value := getattr(rule, key))
        )
        for rule in roster.rules
        if rule.ignore is not True and not any(map(rule.matches_stream, streams))
    ]
    others.sort(key=lambda other: (other.stream.name, other.stream.source_id))
    return DiagnosticReport(
        sorted(diagnoses, key=lambda diagnosis: (diagnosis.wearer, diagnosis.signal)),
        wearers,
        [
            MarkerStream(**_get_identity_fields(other.stream), wearers=other.wearers)
            for other in others
            if isinstance(other, MarkerSource)
        ],
        [
            UnusedStream(
                **_get_identity_fields(other.stream), profile=other.profile, reason=other.reason
            )
            for other in others
            if isinstance(other, IgnoredStream)
        ],
        unmatched_rules,
        list(_iter_advice(streams, has_unmatched_rule=bool(unmatched_rules))),
    )


def _capture_streams(
    roster: Roster, duration_s: float
) -> tuple[dict[SignalSource, _StreamCapture], list[MarkerSource | IgnoredStream]]:
    """Only collect samples, since compiling meanwhile would delay those that are being timed."""
    name_resolver, captures = WearerNameResolver(), dict[SignalSource, _StreamCapture]()
    started_s = time.monotonic()
    deadline_s = started_s + _DISCOVERY_S
    with closing(InletManager(roster)) as inlets:
        while (now_s := time.monotonic()) < deadline_s:
            with suppress(queue.Empty):
                match inlets.events.get(timeout=_POLL_S):
                    case SourceOpened(source):
                        captures[source] = _StreamCapture(name_resolver.add_source(source))
                        deadline_s = min(now_s, started_s + 3 * _DISCOVERY_S) + duration_s
                    case SourceSamples(source) as samples:
                        capture = captures[source]
                        capture.value_count += samples.values.size
                        capture.last_received_s = now_s
                        if capture.value_count <= _MAX_VALUES:
                            capture.chunks.append(samples)
                    case SourceWarning(source, text):
                        captures[source].warnings.append(text)
                    case SourceClosed(source):
                        name_resolver.remove_source(source)
                        del captures[source]
        others = inlets.get_other_streams()
    for source, capture in captures.items():
        capture.is_silent = now_s - capture.last_received_s > STALE_S + _get_period_s(source)
        capture.warnings += filter(None, [name_resolver.get_warning(source)])
    return captures, others


def _get_period_s(source: SignalSource) -> float:
    """Return the time between samples, which is unbounded for an event series."""
    if source.spec.is_event_series:
        return np.inf
    return 1 / source.rate_hz if source.rate_hz else 0.0


def _diagnose_source(
    source: SignalSource, capture: _StreamCapture, roster: Roster
) -> StreamDiagnosis:
    diagnosis = StreamDiagnosis(
        **_get_identity_fields(source.stream),
        profile=source.profile,
        wearer=capture.wearer,
        signal=source.kind,
        electrodes=source.channel_names if source.spec.has_electrodes else (),
        unit=source.unit or None,
        rate_hz=source.rate_hz,
        follows_device=source.follows_device and not source.spec.is_primary,
        remarks=capture.warnings,
    )
    if source.error_message:
        diagnosis.problems.append(source.error_message)
    elif capture.chunks:
        diagnosis.problems += _measure_samples(source, capture, diagnosis)
    elif _get_period_s(source) > STALE_S:
        diagnosis.remarks.append("no sample has arrived yet, which is normal for this signal")
    else:
        diagnosis.problems.append("it sends no samples; start streaming in the device's program")
    if diagnosis.problems or capture.wearer != source.wearer:
        profile = roster.get_profiles().get(source.profile or "")
        diagnosis.remarks += [profile.advice] if profile and profile.advice else []
    return diagnosis


def _measure_samples(
    source: SignalSource, capture: _StreamCapture, diagnosis: StreamDiagnosis
) -> Iterator[str]:
    """Set the measured fields of `diagnosis`, and yield its problems."""
    timestamps_s: FloatArray = np.concatenate([chunk.timestamps_s for chunk in capture.chunks])
    values: FloatArray = np.concatenate([chunk.values for chunk in capture.chunks])
    spec, validators = source.spec, PROCESSORS[source.kind].create_validators
    signal_input = SignalInput(
        source.kind, source.rate_hz, source.channel_names, create_validators=validators
    )
    samples = signal_input.push(timestamps_s, values)
    rate_hz, measured_hz = signal_input.rate_hz, signal_input.measured_hz
    diagnosis.samples, diagnosis.gaps = len(values), signal_input.gaps
    diagnosis.measured_hz = measured_hz
    if capture.is_silent:
        yield "it has gone silent; check the device's battery and range"
    if samples is None:
        return
    is_timing_fault = signal_input.error_message in _TIMING_REASONS
    # One step of these signals' standard units is far too coarse for a measurement.
    needs_fractions = source.unit == spec.unit and spec.is_primary and not spec.is_multichannel
    if measured_hz and abs(measured_hz / rate_hz - 1) > _RATE_TOLERANCE:
        yield (
            f"{measured_hz:.3g} samples arrive each second, not {rate_hz:g}; if none is being "
            f"lost, set rate_hz = {measured_hz:.4g}, and otherwise check the radio link"
        )
    elif is_timing_fault or signal_input.gaps:
        reason = signal_input.error_message if is_timing_fault else _TIMING_REASONS[0]
        yield f"{reason}; check the radio link, and the load on the computer that sends"
    elif error := spec.find_unit_error(values, rate_hz):
        yield f"read as {source.unit}, it {error}; set unit ({format_known_units(source.kind)})"
    elif needs_fractions and len(np.unique(values)) > 1 and np.array_equal(values, values.round()):
        yield f"its values are whole numbers, like counts and unlike {source.unit}; set unit"
    else:
        diagnosis.contact, reason = _check_contact(signal_input, samples)
        if reason and spec.is_primary:
            yield f"{reason}; check the electrodes, and set unit if it is not sent in {source.unit}"
        elif reason:
            yield f"{reason}; check that the sensor is on the skin"


def _check_contact(
    signal_input: SignalInput, samples: TimedSamples
) -> tuple[bool | None, str | None]:
    """Return the verdict that the daemon's `quality` would give, if any, and its reason."""
    if signal_input.error_message:
        return False, signal_input.error_message
    processor_class = PROCESSORS[signal_input.kind]
    config = processor_class.select_report_config([], signal_input.channel_names)
    processor = processor_class(config or FeatureConfig(), ReportOptions())
    outputs = processor.process_samples(signal_input, samples)
    if not (results := [output for output in outputs if isinstance(output, WindowResult)]):
        return None, None
    rejection = processor.assess_contact(results[-1]).rejection
    if rejection and rejection.code == "motion":
        return None, None  # it hides the contact, and is no fault of the setup
    if not rejection and results[-1].rejection and not SIGNAL_SPECS[processor.kind].is_primary:
        return None, None  # the capture is too short to confirm the signal
    return rejection is None, rejection.reason if rejection else None


def _iter_advice(streams: set[StreamDescription], *, has_unmatched_rule: bool) -> Iterator[str]:
    if not streams:
        yield (
            "no stream was discovered; start the device's LSL output, and if it is on another "
            "computer, check the firewall and KnownPeers in lsl_api.cfg"
        )
    outlet_counts = Counter(stream.host for stream in streams).values()
    if has_unmatched_rule or max(outlet_counts, default=0) >= _MAX_OUTLETS_PER_HOST:
        yield f"if a running stream is missing: {_PORT_RANGE_HINT}"


def _get_identity_fields(stream: StreamDescription) -> dict[str, Any]:
    return {key: getattr(stream, key) for key in MATCH_FIELDS}
