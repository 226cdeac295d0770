"""Summarize one recording of a study. Only small results outlive the job."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from eccrine.analysis.columns import COVERAGE_COLUMNS, REASON_COLUMNS
from eccrine.analysis.eda import DecomposedEda, decompose_signal, measure_eda
from eccrine.analysis.events import apply_events
from eccrine.analysis.exclusions import (
    Exclusion,
    clip_exclusions,
    describe_low_coverage,
    mask_excluded,
    merge_exclusions,
    validate_signal,
)
from eccrine.analysis.heart import HeartSeries, measure_heart
from eccrine.analysis.inputs import TableLike
from eccrine.analysis.manifest import MAX_SPAN_S, StudySource, SummarySpan
from eccrine.analysis.trials import extract_epoch, iter_trials
from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError, format_for_manifest
from eccrine.core.rejection import Rejection
from eccrine.core.signals import Recording
from eccrine.core.warning_log import capture_warnings
from eccrine.devices.formats.loader import read_recording
from eccrine.models.base import Model
from eccrine.stream.offline import analyze_signals

MIN_SPAN_S = 10.0

_MIN_MEAN_S = 5.0
_SKIN_RANGE_C = (15.0, 42.0)
_TRACE_POINTS = 1200
_OFF_BODY = Rejection("bad_signal", "off_body", "the device is not being worn")

log = logging.getLogger(__name__)


class SummarySettings(NamedTuple):
    """The arguments of `analyze_study` that every recording needs."""

    model: Model
    scr_threshold_us: float
    min_coverage: float
    latency_s: tuple[float, float]
    events: "TableLike | None"
    event_labels: Sequence[str] | None
    reader_options: dict[str, Any]
    has_trials: bool
    has_traces: bool


@dataclass
class RecordingSummary:
    """One recording's rows. A trace has the shape (2, point_count): times in s, and values."""

    source: StudySource
    spans: list[SummarySpan]
    error: str | None = None
    duration_s: float = 0.0
    signals: dict[str, float] = field(default_factory=dict)  # each kind's rate in Hz
    warnings: list[str] = field(default_factory=list)
    span_rows: list[dict[str, Any]] = field(default_factory=list)
    trial_rows: list[dict[str, Any]] = field(default_factory=list)
    epochs: dict[tuple[str, str], tuple[FloatArray, int]] = field(
        default_factory=dict
    )  # sum, count
    exclusions: dict[str, list[Exclusion]] = field(default_factory=dict)
    traces: dict[str, FloatArray] = field(default_factory=dict)


class _MeasureSeries(NamedTuple):
    """Values of shape (point_count, column_count), each of which stands for `period_s`."""

    times_s: FloatArray
    values: FloatArray
    period_s: float
    columns: Sequence[str]
    description: str


def list_probability_columns(model: Model) -> list[str]:
    """Return p_LABEL for each label, or p_OUTPUT_LABEL if the model has several outputs."""
    has_prefix = len(model.outputs) > 1
    return [f"p_{f'{x.name}_' * has_prefix}{label}" for x in model.outputs for label in x.labels]


def summarize_source(
    source: StudySource, spans: list[SummarySpan], settings: SummarySettings
) -> RecordingSummary:
    """Measure `spans`. If the recording cannot be read, each row gives that as its reason."""
    summary = RecordingSummary(source, spans)
    with capture_warnings() as summary.warnings:
        try:
            recording = _read_source(source, settings)
        except (InputError, OSError) as error:
            summary.error = format_for_manifest(str(error))
            row = dict.fromkeys(COVERAGE_COLUMNS, 0.0) | dict.fromkeys(
                REASON_COLUMNS, summary.error
            )
            summary.span_rows = [row for _ in spans]
            return summary
        summary.duration_s = recording.duration_s
        summary.signals = {kind: signal.rate_hz for kind, signal in recording.signals.items()}
        summary.spans = [_close_span(span, source, recording.duration_s) for span in spans]
        _measure_recording(summary, recording, settings)
    return summary


def _read_source(study_source: StudySource, settings: SummarySettings) -> Recording:
    source = study_source.source
    row_options = {name: value for name, value in vars(source).items() if value is not None}
    recording = read_recording(row_options.pop("paths"), **settings.reader_options | row_options)
    if not settings.has_trials:
        return recording
    try:
        if study_source.events_path:
            return apply_events(
                recording,
                study_source.events_path,
                source.path,
                study_source.subject,
                is_dedicated=True,
            )
        return apply_events(recording, settings.events, source.path, study_source.subject)
    except InputError as error:
        log.warning("%r has no trials: %s", study_source.name, error)
        return replace(recording, markers=())


def _close_span(span: SummarySpan, source: StudySource, duration_s: float) -> SummarySpan:
    if span.start_s >= duration_s:
        message = "%r ends at %g s, before the span that starts at %g s"
        log.warning(message, source.name, duration_s, span.start_s)
    end_s = min(max(duration_s, span.start_s), span.start_s + MAX_SPAN_S)
    return span._replace(end_s=end_s) if math.isnan(span.end_s) else span


def _measure_recording(
    summary: RecordingSummary, recording: Recording, settings: SummarySettings
) -> None:
    messages: defaultdict[str, list[Any]] = defaultdict(list)
    signals_only = Recording(recording.signals)
    for message in analyze_signals(signals_only, [settings.model], "", phi=False, is_minimal=True):
        if message.kind in ("state", "heart", "activity"):
            messages[message.kind].append(message)
    hop_s = settings.model.header.feature_config.hop_s
    off_body = merge_exclusions(
        Exclusion(state.elapsed_s - hop_s, state.elapsed_s, _OFF_BODY)
        for state in messages["state"]
        if state.reason_code == _OFF_BODY.code
    )
    eda = heart = None
    if "eda" in recording.signals:
        eda = decompose_signal(recording.signals["eda"], settings.scr_threshold_us, off_body)
        summary.exclusions["eda"] = eda.exclusions
    if messages["heart"]:
        heart = HeartSeries.from_messages(messages["heart"])
        summary.exclusions["heart"] = heart.exclusions
    series = dict(_iter_series(recording, messages, off_body, settings.model))

    for span in summary.spans:
        row: dict[str, Any] = dict.fromkeys(COVERAGE_COLUMNS, 0.0)
        summary.span_rows.append(row)
        if span.end_s - span.start_s < MIN_SPAN_S - 1e-6:
            row |= dict.fromkeys(REASON_COLUMNS, f"the span is shorter than {MIN_SPAN_S:g} s")
            row |= dict.fromkeys(COVERAGE_COLUMNS, math.nan)
            continue
        bounds = span.start_s, span.end_s, settings.min_coverage
        row |= measure_eda(eda, *bounds) if eda else {"eda_reason": "no EDA"}
        no_heart = dict.fromkeys(("heart_reason", "hrv_reason"), "no heart signal")
        row |= measure_heart(heart, *bounds) if heart else no_heart
        row |= {"temp_reason": "no temperature", "acc_reason": "no acceleration"}
        for name in series:
            cause = _find_state_cause(messages["state"], span) if name == "model" else None
            row |= _measure_mean(name, series[name], *bounds, cause)
    summary.exclusions = {
        name: clip_exclusions(exclusions, 0.0, max(x.end_s for x in summary.spans))
        for name, exclusions in summary.exclusions.items()
    }
    if settings.has_trials:
        _measure_trials(summary, recording, eda, settings)
    if settings.has_traces:
        summary.traces = _build_traces(recording, heart, series)


def _iter_series(
    recording: Recording, messages: dict[str, list[Any]], off_body: list[Exclusion], model: Model
) -> Iterator[tuple[str, _MeasureSeries]]:
    """Yield the series whose summary is a mean, by the prefix of their coverage column."""
    if signal := recording.signals.get("temp"):
        times_s, values, exclusions = validate_signal(signal)
        is_valid = ~mask_excluded(times_s, [*exclusions, *off_body])
        is_valid &= (values >= _SKIN_RANGE_C[0]) & (values <= _SKIN_RANGE_C[1])
        samples = times_s[is_valid], values[is_valid, None], 1 / signal.rate_hz
        yield "temp", _MeasureSeries(*samples, ["temperature_c"], "a skin temperature")
    if activities := messages["activity"]:
        rows = np.array([(x.elapsed_s, x.level_g, x.is_exercise) for x in activities], np.float64)
        hop_s = float(np.median(np.diff(rows[:, 0]))) if len(rows) > 1 else 1.0
        rows = rows[np.isfinite(rows[:, 1]) & ~mask_excluded(rows[:, 0] - hop_s / 2, off_body)]
        samples = rows[:, 0] - hop_s / 2, rows[:, 1:], hop_s
        yield "acc", _MeasureSeries(*samples, ["movement_g", "exercise_fraction"], "acceleration")
    estimates: defaultdict[float, list[float]] = defaultdict(list)
    for state in messages["state"]:
        if state.probabilities:
            estimates[state.elapsed_s] += state.probabilities.values()
    columns, hop_s = list_probability_columns(model), model.header.feature_config.hop_s
    probabilities = np.array(list(estimates.values())).reshape(-1, len(columns))
    times_s = np.array(list(estimates)) - hop_s / 2
    yield "model", _MeasureSeries(times_s, probabilities, hop_s, columns, "an estimate")


def _measure_mean(
    name: str,
    series: _MeasureSeries,
    start_s: float,
    end_s: float,
    min_coverage: float,
    cause: str | None,
) -> dict[str, Any]:
    values = series.values[(series.times_s >= start_s) & (series.times_s < end_s)]
    coverage = min(len(values) * series.period_s / (end_s - start_s), 1.0)
    row: dict[str, Any] = {f"{name}_coverage": coverage, f"{name}_reason": None}
    if coverage < min_coverage or len(values) * series.period_s < _MIN_MEAN_S:
        return row | {f"{name}_reason": describe_low_coverage(coverage, series.description, cause)}
    means = np.ma.masked_invalid(values).mean(axis=0).filled(np.nan)
    return row | dict(zip(series.columns, means.tolist(), strict=True))


def _find_state_cause(states: Sequence[Any], span: SummarySpan) -> str | None:
    reasons = Counter(
        Rejection(state.status, "", state.reason).cause
        for state in states
        if state.reason and span.start_s < state.elapsed_s <= span.end_s
    )
    return reasons.most_common(1)[0][0] if reasons else None


def _measure_trials(
    summary: RecordingSummary,
    recording: Recording,
    eda: DecomposedEda | None,
    settings: SummarySettings,
) -> None:
    labels = {label.casefold() for label in settings.event_labels or ()}
    markers = [x for x in recording.markers if not labels or x.label.casefold() in labels]
    trials = (
        iter_trials(eda, markers, settings.latency_s)
        if eda
        else [{"reason": "no EDA"}] * len(markers)
    )
    for (time_s, label), measures in zip(markers, trials, strict=True):
        epoch = extract_epoch(eda, time_s) if eda else None
        for span in summary.spans:
            if not span.start_s <= time_s < span.end_s:
                continue
            row = {"row_index": span.row_index, "event": label, "event_s": time_s}
            summary.trial_rows.append(row | measures)
            if epoch is not None:
                total, count = summary.epochs.get((span.condition, label), (0.0, 0))
                summary.epochs[span.condition, label] = total + epoch, count + 1


def _build_traces(
    recording: Recording, heart: HeartSeries | None, series: dict[str, _MeasureSeries]
) -> dict[str, FloatArray]:
    sources = {}
    if signal := recording.signals.get("eda"):
        sources["EDA (µS)"] = signal.times_s, signal.values
    if heart:
        sources["Heart rate (bpm)"] = heart.rate_times_s, heart.rates_bpm
    for name, title in (("temp", "Skin (°C)"), ("acc", "Movement (g)")):
        if name in series:
            sources[title] = series[name].times_s, series[name].values[:, 0]
    if len((model := series["model"]).times_s):
        sources[model.columns[-1]] = model.times_s, model.values[:, -1]
    return {x: _compute_envelope(*points, recording.duration_s) for x, points in sources.items()}


def _compute_envelope(times_s: FloatArray, values: FloatArray, duration_s: float) -> FloatArray:
    """Return the minimum and maximum of each bin in turn, with NaN for a bin without values."""
    period_s = float(np.median(np.diff(times_s))) if len(times_s) > 1 else 0.0
    width_s = max(duration_s / _TRACE_POINTS, 1.5 * period_s)
    bin_count = int(duration_s / width_s) + 1
    bins, bounds = (
        (times_s / width_s).clip(0, bin_count - 1).astype(int),
        np.full((2, bin_count), np.nan),
    )
    np.fmin.at(bounds[0], bins, values)
    np.fmax.at(bounds[1], bins, values)
    return np.array([(np.arange(2 * bin_count) + 0.5) * width_s / 2, bounds.T.ravel()], np.float32)
