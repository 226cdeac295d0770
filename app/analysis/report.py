"""Write a study's report as one self-contained page."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from eccrine.analysis import study_plots
from eccrine.analysis.columns import CHANGE_SUFFIX, MEASURES, get_measure
from eccrine.analysis.figures import use_plot_style
from eccrine.analysis.methods import describe_methods
from eccrine.analysis.summary_job import RecordingSummary, SummarySettings
from eccrine.core.errors import InputError
from eccrine.core.files import write_atomically


def write_report(
    path: Path,
    title: str,
    tables: Mapping[str, pd.DataFrame],
    summaries: Sequence[RecordingSummary],
    settings: SummarySettings,
    baseline: str | None,
) -> None:
    """Write the page atomically. Each recording's figure is rendered as it is written."""
    if not settings.has_traces:
        raise InputError("a report needs every table; call analyze_study without `tables`")
    conditions, events = tables["condition"], tables["event"]
    measures = [
        name
        for name in conditions
        if (name in MEASURES or name.startswith("p_"))
        and not name.endswith(CHANGE_SUFFIX)
        and conditions[name].notna().any()
    ]
    labels, spans = list(conditions.condition.unique()), tables["span"]
    exclusions = tables["exclusion"].groupby(["signal", "reason"])
    reasons = spans.filter(regex="^(eda|heart|hrv|temp|acc|model)_reason$").melt().dropna()
    reasons = reasons[
        ~reasons.value.isin([summary.error for summary in summaries if summary.error])
    ]
    # Without the percentage, rows with one cause form one group.
    reasons["value"] = reasons.value.str.replace(r"^only \d+%", "too little", regex=True)
    page = (
        jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
        )
        .get_template("report.html")
        .generate(
            title=title,
            subject_count=conditions.subject.nunique(),
            span_count=len(spans),
            summaries=summaries,
            labels=labels,
            statistics={
                get_measure(name).title: conditions.groupby("condition", sort=False)[name]
                .agg(["mean", "std", "count"])
                .to_numpy()
                for name in measures
            },
            conditions_image=_encode_figure(study_plots.plot_conditions(conditions))
            if measures
            else None,
            trial_count=len(tables["trial"]),
            valid_trial_count=events.valid_count.sum(),
            trial_reasons=tables["trial"].reason.value_counts().items(),
            event_images=[_encode_figure(figure) for figure in _iter_event_figures(tables)],
            exclusions=exclusions.agg(duration_s=("duration_s", "sum"), count=("file", "nunique"))
            .sort_values("duration_s", ascending=False)
            .itertuples(),
            empty_measures=reasons.value_counts().items(),
            recordings=_iter_recordings(summaries, labels),
            exclusion_colors=study_plots.EXCLUSION_COLORS,
            methods=describe_methods(summaries, settings, baseline),
        )
    )
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8") as file,
    ):
        file.writelines(page)


def _iter_event_figures(tables: Mapping[str, pd.DataFrame]) -> Iterator[Figure]:
    if len(tables["epoch"]):
        yield study_plots.plot_epochs(tables["epoch"])
    events = tables["event"]
    if events.valid_count.sum():
        frequent = events.groupby("event").trial_count.sum().nlargest(6).index
        yield study_plots.plot_conditions(
            events[events.event.isin(frequent)],
            ["magnitude_us", "amplitude_us", "response_probability"],
        )


def _iter_recordings(
    summaries: Sequence[RecordingSummary], labels: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """Yield the unreadable recordings, and then the others by their mean coverage, worst first."""
    entries = [(summary, _compute_coverages(summary)) for summary in summaries]
    entries.sort(key=lambda x: -1.0 if x[0].error else sum(x[1].values()) / max(len(x[1]), 1))
    for summary, coverages in entries:
        image = (
            _encode_figure(study_plots.plot_recording(summary, labels)) if summary.traces else None
        )
        yield {"summary": summary, "coverages": coverages, "image": image}


def _compute_coverages(summary: RecordingSummary) -> dict[str, float]:
    durations_s = np.array([span.end_s - span.start_s for span in summary.spans])
    coverages = {}
    for name in summary.exclusions:
        values = np.array([row[f"{name}_coverage"] for row in summary.span_rows])
        if (total_s := durations_s[np.isfinite(values)].sum()) > 0:
            coverages["EDA" if name == "eda" else name] = float(
                np.nansum(values * durations_s) / total_s
            )
    return coverages


@use_plot_style
def _encode_figure(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
