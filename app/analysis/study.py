"""From a manifest of recordings to a study's tables, plots and report."""

import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from eccrine.analysis.events import make_events_absolute
from eccrine.analysis.inputs import ModelLike, PathLike, TableLike, load_models
from eccrine.analysis.manifest import StudyManifest, read_study_manifest
from eccrine.analysis.study_tables import (
    TABLE_NAMES,
    TRIAL_TABLES,
    build_tables,
    list_result_columns,
)
from eccrine.analysis.summary_job import (
    RecordingSummary,
    SummarySettings,
    list_probability_columns,
    summarize_source,
)
from eccrine.core.errors import InputError
from eccrine.core.parallel import run_jobs, use_cluster
from eccrine.models.eda.evoked import LATENCY_S
from eccrine.stream.tables import check_table_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_LATENCY_S = 30.0

log = logging.getLogger(__name__)


@pd.api.extensions.register_dataframe_accessor("eccrine")
class _PlotAccessor:
    """`table.eccrine` of a study's DataFrames. It still works after rows are filtered."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._table = table

    def plot(self, *measures: str, condition: str | None = None) -> "Figure":
        """Plot an `epoch` table's averages, or `measures` by condition and subject."""
        from eccrine.analysis import study_plots

        if "eda_change_us" in self._table:
            return study_plots.plot_epochs(self._table)
        return study_plots.plot_conditions(self._table, measures, condition)


class StudyAnalysis(Mapping[str, pd.DataFrame]):
    """A mapping from each table's name to a DataFrame. docs/summary.md describes the columns."""

    def __init__(
        self,
        tables: dict[str, pd.DataFrame],
        summaries: Sequence[RecordingSummary],
        settings: SummarySettings,
        baseline: str | None,
        title: str,
    ) -> None:
        self.tables, self.summaries, self.settings = tables, summaries, settings
        self.baseline, self.title = baseline, title

    def __getitem__(self, table: str) -> pd.DataFrame:
        return self.tables[table]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tables)

    def __len__(self) -> int:
        return len(self.tables)

    def __repr__(self) -> str:
        return f"<StudyAnalysis of {len(self.summaries)} recordings: {', '.join(self)}>"

    def plot(self, *measures: str) -> "Figure":
        """Plot `measures`, or all that have values, by condition, with a line for each subject."""
        return self["condition"].eccrine.plot(*measures)  # type: ignore[no-any-return]

    def plot_epochs(self) -> "Figure":
        """Plot the mean EDA around each kind of event, with its standard error over subjects."""
        return self["epoch"].eccrine.plot()  # type: ignore[no-any-return]

    def plot_recording(self, name: str) -> "Figure":
        """Plot the signals, conditions and exclusions of a `file` or `subject` of the manifest."""
        from eccrine.analysis.study_plots import plot_recording

        matches = [x for x in self.summaries if name in (x.source.name, x.source.subject)]
        if len(matches) != 1:
            raise InputError(f"`name` must select one recording; {name!r} selects {len(matches)}")
        if not matches[0].traces:
            raise InputError(matches[0].error or f"{name!r} has no signal to plot")
        return plot_recording(matches[0], list(self["condition"].condition.unique()))

    def describe_methods(self) -> str:
        """Return a methods paragraph with the settings and version, and its references."""
        from eccrine.analysis.methods import describe_methods

        paragraph, references = describe_methods(self.summaries, self.settings, self.baseline)
        return "\n\n".join([paragraph, *references])

    def write_report(self, path: PathLike) -> None:
        """Write one self-contained HTML page. It needs the `plot` extra."""
        from eccrine.analysis.report import write_report

        write_report(
            Path(path), self.title, self.tables, self.summaries, self.settings, self.baseline
        )


def analyze_study(
    manifest: TableLike,
    *,
    model: "ModelLike | None" = None,
    baseline: str | None = None,
    condition: str | None = None,
    min_coverage: float = 0.25,
    scr_threshold_us: float = 0.02,
    events: "TableLike | None" = None,
    event_labels: str | Sequence[str] | None = None,
    latency_s: tuple[float, float] = LATENCY_S,
    tables: str | Sequence[str] | None = None,
    scheduler: str | None = None,
    **reader_options: Any,
) -> StudyAnalysis:
    """Measure every span and trial of a study.

    EDA is decomposed over whole recordings, so unlike live results, these use later samples. A
    recording that cannot be read gets a warning, and empty rows that give the reason.

    Parameters
    ----------
    manifest : path or DataFrame
        A row for each span, with the columns ``subject``, ``file``, ``start_s``, ``end_s`` and
        ``label``. Only ``file`` is required. It is relative to the manifest, or for a DataFrame
        to the working directory. ``trial``, ``channel``, ``unit``, ``rate_hz`` and ``events`` are
        the arguments of `read_recording`. Other columns are copied.
    model : str, path or model, optional
        The model whose mean probabilities are reported. The default is ``"stress"``.
    baseline : str, optional
        A condition. Each measure gains a ``_change`` column: its difference from the same
        subject's mean in that condition.
    condition : str, optional
        The column that holds the conditions. The default is ``condition``, or else ``label``.
    min_coverage : float
        A measure is empty if less than this fraction of its span is usable.
    scr_threshold_us : float
        The smallest skin conductance response, in µS.
    events : path or DataFrame, optional
        Replaces the recordings' markers. It is a table of ``time`` and ``label``, optionally with
        a column ``file`` or ``subject``, or a path with {directory}, {name} or {subject}.
    event_labels : str or list of str, optional
        The markers that are trials. The default is all of them.
    latency_s : (float, float)
        When a response's onset counts as evoked, in seconds after the event.
    tables : str or list of str, optional
        Compute only these tables, and no plots of recordings or report.
    scheduler : str, optional
        The address of a Dask scheduler whose workers can read the files.
    **reader_options
        Other arguments of `read_recording` for every file, such as `event_channel`.

    Returns
    -------
    StudyAnalysis
        Maps ``span``, ``condition``, ``trial``, ``event``, ``epoch`` and ``exclusion`` to
        DataFrames. It can `plot`, `plot_epochs`, `plot_recording` and `write_report`.

    Raises
    ------
    InputError
        If the manifest or an argument is invalid, or no recording can be read.
    """
    requested = [tables] if isinstance(tables, str) else tables or TABLE_NAMES
    table_names = check_table_names(requested, TABLE_NAMES)
    (loaded_model,) = load_models([model] if model else None)
    if config := reader_options.get("config"):
        reader_options["config"] = Path(config).absolute()
    settings = SummarySettings(
        loaded_model,
        scr_threshold_us,
        min_coverage,
        latency_s,
        make_events_absolute(events),
        [event_labels] if isinstance(event_labels, str) else event_labels,
        reader_options,
        has_trials=any(name in TRIAL_TABLES for name in table_names),
        has_traces=tables is None,
    )
    _check_settings(settings)
    study = read_study_manifest(manifest, condition)
    probability_columns = list_probability_columns(loaded_model)
    if conflicts := set(study.rows) & {*list_result_columns(probability_columns, bool(baseline))}:
        raise InputError(f"the manifest's column {min(conflicts)} is also a result; rename it")
    baseline = _match_baseline(study, baseline) if baseline else None

    jobs = [
        partial(summarize_source, source, spans, settings) for source, spans in study.spans.items()
    ]
    with use_cluster(scheduler):
        summaries = list(run_jobs(jobs, "Summarizing"))
    errors = list(dict.fromkeys(summary.error for summary in summaries if summary.error))
    if all(summary.error for summary in summaries):
        raise InputError(f"no recording of the manifest can be read: {errors[0]}")
    for error in errors:
        log.warning("leaving a recording's rows empty: %s", error)
    results = build_tables(study, summaries, probability_columns, baseline)
    title = Path(manifest).name if isinstance(manifest, str | os.PathLike) else "Study"
    return StudyAnalysis({x: results[x] for x in table_names}, summaries, settings, baseline, title)


def summarize_study(manifest: TableLike, **options: Any) -> pd.DataFrame:
    """Return a row of measures for each row of a manifest, in its order.

    Parameters
    ----------
    manifest : path or DataFrame
        A row for each span, with the columns ``subject``, ``file``, ``start_s``, ``end_s`` and
        ``label``. Only ``file`` is required.
    **options
        The keyword arguments of `analyze_study`, such as `baseline`, `model` and `min_coverage`.

    Returns
    -------
    DataFrame
        The manifest's columns; the measures, such as ``scl_us``, ``scr_per_min``,
        ``scr_amplitude_us``, ``heart_rate_bpm``, ``rmssd_ms`` and ``p_stress``; each signal's
        coverage, such as ``eda_coverage``; and reasons, such as ``eda_reason``, for measures that
        are NaN. ``table.eccrine.plot()`` plots it by condition.

    Raises
    ------
    InputError
        If the manifest or an argument is invalid, or no recording can be read.
    """
    return analyze_study(manifest, tables="span", **options)["span"]


def _check_settings(settings: SummarySettings) -> None:
    if not 0 <= settings.min_coverage <= 1:
        raise InputError(f"`min_coverage` must be from 0 to 1, not {settings.min_coverage:g}")
    if not 0 < settings.scr_threshold_us < math.inf:
        raise InputError(f"`scr_threshold_us` must be positive, not {settings.scr_threshold_us:g}")
    latency_s = settings.latency_s
    if len(latency_s) != 2 or not 0 <= latency_s[0] < latency_s[1] <= _MAX_LATENCY_S:
        raise InputError(
            f"`latency_s` must be two increasing times from 0 to {_MAX_LATENCY_S:g} s, "
            f"not {', '.join(map(str, latency_s))}"
        )


def _match_baseline(study: StudyManifest, baseline: str) -> str:
    """Return the manifest's spelling of `baseline`, and warn of subjects without it."""
    pairs = {
        (x.subject, span.condition): None for x, spans in study.spans.items() for span in spans
    }
    conditions = {condition.casefold(): condition for _, condition in pairs if condition}
    if (match := conditions.get(baseline.casefold())) is None:
        names = ", ".join(conditions.values()) or "the manifest has no column label"
        raise InputError(f"`baseline` must be a condition ({names}), not {baseline!r}")
    if missing := sorted({subject for subject, _ in pairs if (subject, match) not in pairs}):
        log.warning("no span of %r, so no changes, for %s", match, ", ".join(map(repr, missing)))
    return match
