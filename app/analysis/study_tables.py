"""Assemble the recordings' summaries into a study's tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from eccrine.analysis.columns import (
    CHANGE_SUFFIX,
    COVERAGE_COLUMNS,
    MEASURES,
    REASON_COLUMNS,
    TRIAL_DTYPES,
    get_measure,
)
from eccrine.analysis.exclusions import clip_exclusions
from eccrine.analysis.manifest import StudyManifest
from eccrine.analysis.summary_job import RecordingSummary
from eccrine.analysis.trials import EPOCH_TIMES_S

TABLE_NAMES = ("span", "condition", "trial", "event", "epoch", "exclusion")
TRIAL_TABLES = ("trial", "event", "epoch")

_GROUP_COLUMNS = ["subject", "condition"]
_EVENT_COLUMNS = [
    *("trial_count", "valid_count", "response_probability"),
    *("magnitude_us", "amplitude_us", "latency_s"),
]
_EPOCH_COLUMNS = ["time_s", "eda_change_us", "trial_count"]
_EXCLUSION_COLUMNS = ["signal", "start_s", "end_s", "duration_s", "reason_code", "reason"]
# The last columns of each table, which identify a file as an earlier output.
_SIGNATURES = (
    REASON_COLUMNS,
    COVERAGE_COLUMNS,
    TRIAL_DTYPES,
    _EVENT_COLUMNS,
    _EPOCH_COLUMNS,
    _EXCLUSION_COLUMNS,
)


def is_study_header(names: Sequence[str]) -> bool:
    """Whether `names` end as the columns of one of these tables do."""
    return any(list(names[-len(columns) :]) == list(columns) for columns in _SIGNATURES)


def list_result_columns(probability_columns: Sequence[str], has_baseline: bool) -> list[str]:
    """Return the columns that the table `span` adds to the manifest's."""
    measures = [*MEASURES, *probability_columns]
    changes = [name + CHANGE_SUFFIX for name in measures if has_baseline]
    return [*measures, *changes, "scr_count", "heart_source", *COVERAGE_COLUMNS, *REASON_COLUMNS]


def build_tables(
    manifest: StudyManifest,
    summaries: Sequence[RecordingSummary],
    probability_columns: Sequence[str],
    baseline: str | None,
) -> dict[str, pd.DataFrame]:
    """Return every table. `baseline` is a condition as the manifest spells it."""
    measures, columns = (
        [*MEASURES, *probability_columns],
        list_result_columns(probability_columns, bool(baseline)),
    )
    rows = {
        span.row_index: row
        | {"subject": summary.source.subject, "condition": span.condition}
        | {"duration_s": span.end_s - span.start_s}
        for summary in summaries
        for span, row in zip(summary.spans, summary.span_rows, strict=True)
    }
    text_columns = [*_GROUP_COLUMNS, "heart_source", *REASON_COLUMNS]
    spans = pd.DataFrame([rows[index] for index in range(len(rows))])
    spans = spans.reindex(columns=[*_GROUP_COLUMNS, "duration_s", *columns])
    spans = spans.astype({x: "string" if x in text_columns else float for x in spans})
    conditions = _average_spans(spans, measures)
    if baseline:
        references = conditions[conditions.condition == baseline].set_index("subject")[measures]
        changes = [name + CHANGE_SUFFIX for name in measures]
        for table in (spans, conditions):
            table[changes] = (
                table[measures].to_numpy() - references.reindex(table.subject).to_numpy()
            )
    conditions = conditions[[*conditions.columns.drop(list(COVERAGE_COLUMNS)), *COVERAGE_COLUMNS]]

    trials = pd.DataFrame([row for summary in summaries for row in summary.trial_rows])
    trials = trials.reindex(columns=["row_index", *TRIAL_DTYPES]).astype(
        TRIAL_DTYPES | {"row_index": int}
    )
    trials = trials.sort_values("row_index", kind="stable", ignore_index=True)
    own_columns = manifest.rows.drop(columns=list(TRIAL_DTYPES), errors="ignore")
    return {
        "span": manifest.rows.join(spans[columns].astype({"scr_count": "Int64"})),
        "condition": conditions,
        "trial": trials.join(own_columns, "row_index")[[*own_columns, *TRIAL_DTYPES]],
        "event": _average_trials(trials.join(spans[_GROUP_COLUMNS], "row_index")),
        "epoch": _average_epochs(summaries),
        "exclusion": _list_exclusions(summaries),
    }


def _average_spans(spans: pd.DataFrame, measures: Sequence[str]) -> pd.DataFrame:
    """Weight each span by its usable time, and an amplitude by the number of responses."""
    weights = {name: spans.duration_s * spans[get_measure(name).coverage] for name in measures}
    weights |= {"scr_amplitude_us": spans.scr_count} | dict.fromkeys(
        COVERAGE_COLUMNS, spans.duration_s
    )
    values, keys = spans[list(weights)], [spans[name] for name in _GROUP_COLUMNS]
    weight_frame = pd.DataFrame(weights).where(values.notna())
    means = (values * weight_frame).groupby(keys, sort=False).sum(min_count=1)
    means /= weight_frame.groupby(keys, sort=False).sum()
    totals = spans.groupby(keys, sort=False).duration_s.agg(span_count="size", duration_s="sum")
    return totals.join(means).reset_index()


def _average_trials(trials: pd.DataFrame) -> pd.DataFrame:
    trials = trials.assign(
        is_response=(trials.magnitude_us > 0).astype(float).where(trials.magnitude_us.notna())
    )
    averages = trials.groupby([*_GROUP_COLUMNS, "event"], sort=False).agg(
        trial_count=("event_s", "size"),
        valid_count=("magnitude_us", "count"),
        response_probability=("is_response", "mean"),
        **{name: (name, "mean") for name in ("magnitude_us", "amplitude_us", "latency_s")},
    )
    return averages.reset_index()


def _average_epochs(summaries: Sequence[RecordingSummary]) -> pd.DataFrame:
    totals: dict[tuple[str, str, str], tuple[np.ndarray, int]] = {}
    for summary in summaries:
        for key, (total, count) in summary.epochs.items():
            previous_total, previous_count = totals.get((summary.source.subject, *key), (0.0, 0))
            totals[summary.source.subject, *key] = previous_total + total, previous_count + count
    rows = [
        (*key, time_s, value, count)
        for key, (total, count) in totals.items()
        for time_s, value in zip(EPOCH_TIMES_S, total / count, strict=True)
    ]
    return pd.DataFrame(rows, columns=[*_GROUP_COLUMNS, "event", *_EPOCH_COLUMNS])


def _list_exclusions(summaries: Sequence[RecordingSummary]) -> pd.DataFrame:
    rows = []
    for summary in summaries:
        for span in summary.spans:
            identity = summary.source.subject, summary.source.name, span.condition
            if summary.error:
                bounds = span.start_s, span.end_s, span.end_s - span.start_s
                rows.append((*identity, "all", *bounds, "unreadable", summary.error))
            rows += (
                (
                    *identity,
                    signal,
                    start_s,
                    end_s,
                    end_s - start_s,
                    rejection.code,
                    rejection.reason,
                )
                for signal, exclusions in summary.exclusions.items()
                for start_s, end_s, rejection in clip_exclusions(
                    exclusions, span.start_s, span.end_s
                )
            )
    return pd.DataFrame(rows, columns=["subject", "file", "condition", *_EXCLUSION_COLUMNS])
