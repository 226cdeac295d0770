"""Run the daemon's pipeline on recordings, and return its messages as tables."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tqdm import tqdm

from eccrine.analysis.events import apply_events, make_events_absolute
from eccrine.analysis.inputs import (
    ModelLike,
    PathLike,
    TableLike,
    load_models,
    read_recording,
    replace_markers,
)
from eccrine.core.errors import InputError
from eccrine.core.parallel import run_jobs, use_cluster
from eccrine.core.signals import Recording
from eccrine.devices.formats import find_session_files
from eccrine.devices.formats.loader import infer_wearer_name
from eccrine.models.base import Model
from eccrine.stream.messages import Message
from eccrine.stream.offline import analyze_signals, reproduce_session
from eccrine.stream.tables import TABLE_NAMES, build_table, check_table_names, get_message_kinds

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from eccrine.devices.formats.marker_options import Edge

RecordingLike: TypeAlias = "TableLike | Recording"

_IN_MEMORY_NAME = "recording"
_PROGRESS_STEP_S = 10


@dataclass(frozen=True)
class AnalysisJob:
    """The analysis of one recording. It can be sent to another process and called there."""

    source: RecordingLike
    name: str  # for the column `recording`
    wearer: str
    reader_options: dict[str, Any]
    events: "TableLike | None"
    models: Sequence[Model]
    has_default_models: bool
    phi: bool
    scr_threshold_us: float | None
    is_only_job: bool = True
    kinds: frozenset[str] | None = None  # of the messages that a call returns; None is all

    @cached_property
    def recording(self) -> Recording:
        if isinstance(self.source, Recording):
            return replace_markers(self.source, self.events)
        if not isinstance(self.source, Path):
            return read_recording(self.source, events=self.events, **self.reader_options)
        recording = read_recording(self.source, **self.reader_options)
        return apply_events(recording, self.events, self.source, is_dedicated=self.is_only_job)

    @property
    def is_reproduction(self) -> bool:
        """Whether it replays the events of a recorded session, in place of reading its signals."""
        is_session = isinstance(self.source, Path) and bool(find_session_files(self.source))
        # A roster does not apply to a session, whose signals are already converted.
        has_options = any(value for key, value in self.reader_options.items() if key != "config")
        return is_session and self.events is None and not has_options

    def iter_messages(self, *, show_progress: bool = False) -> Iterator[Message]:
        """Yield the messages in time order."""
        options: dict[str, Any] = {"phi": self.phi, "scr_threshold": self.scr_threshold_us}
        if self.is_reproduction:
            models = None if self.has_default_models else self.models
            yield from reproduce_session(Path(self.source), models, **options)  # type: ignore[arg-type]
            return
        duration_s, is_hidden = int(self.recording.duration_s), None if show_progress else True
        with tqdm(None, "Analyzing", duration_s, unit="s", disable=is_hidden, leave=False) as bar:
            for message in analyze_signals(self.recording, self.models, self.wearer, **options):
                if message.elapsed_s > bar.n + _PROGRESS_STEP_S:
                    bar.update(int(message.elapsed_s) - bar.n)
                yield message

    def __call__(self, *, show_progress: bool = False) -> list[Message]:
        # A copy, so that the list of jobs does not keep every recording in memory.
        messages = replace(self).iter_messages(show_progress=show_progress)
        return [x for x in messages if self.kinds is None or x.kind in self.kinds]


class RecordingAnalysis(Mapping[str, "pd.DataFrame"]):
    """A mapping from each table's name to a DataFrame. A table is built on first access.

    Attributes
    ----------
    messages : dict
        For each recording's name, the messages that the tables are built from.
    """

    def __init__(
        self, jobs: Sequence[AnalysisJob], results: Iterable[list[Message]], tables: Sequence[str]
    ) -> None:
        self.messages = dict(zip((job.name for job in jobs), results, strict=True))
        self._job = jobs[0]
        self._tables: dict[str, pd.DataFrame | None] = dict.fromkeys(tables)

    def __getitem__(self, table: str) -> "pd.DataFrame":
        if self._tables[table] is None:
            job = self._job
            models = () if job.is_reproduction and job.has_default_models else job.models
            self._tables[table] = build_table(self.messages.items(), table, models, phi=job.phi)
        return self._tables[table]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def __repr__(self) -> str:
        return f"<RecordingAnalysis with the tables {', '.join(self)}>"

    def plot(self) -> "Figure":
        """Plot one recording's EDA, responses, heart rate, states and φ over time."""
        from eccrine.analysis.timeline_plot import plot_timeline

        if len(self.messages) > 1:
            raise InputError(f"a plot shows one recording, not {len(self.messages)}")
        (messages,) = self.messages.values()
        return plot_timeline(messages, self._job.recording.signals.get("eda"))


def analyze_recording(
    source: "RecordingLike | Sequence[PathLike]",
    *,
    models: "ModelLike | Sequence[ModelLike] | None" = None,
    tables: str | Sequence[str] | None = None,
    events: "TableLike | None" = None,
    event_channel: str | None = None,
    event_threshold: float | None = None,
    event_edge: "Edge | None" = None,
    marker_names: Sequence[str] | str | None = None,
    phi: bool = True,
    scr_threshold_us: float | None = None,
    rate_hz: float | None = None,
    unit: str | None = None,
    channel: str | None = None,
    trial: str | None = None,
    config: "PathLike | None" = None,
    scheduler: str | None = None,
) -> RecordingAnalysis:
    """Compute the messages that the daemon would publish for a recording, as tables.

    Parameters
    ----------
    source : path, DataFrame, RecordingData or list of paths
        As for `read_recording`, or its result. Several files are analyzed in parallel.
    models : str, path, model or list of them, optional
        Shipped names, artifact files or loaded models. The default is ``"stress"``, or a recorded
        session's own models.
    tables : str or list of str, optional
        The tables to keep. The default is all of them.
    events : path or DataFrame, optional
        Markers that replace the recording's own, with the columns ``time`` (s) and ``label``.
        For many files, add a column ``file``, or use a path with {directory} or {name}.
    phi : bool
        Whether the table ``state`` has φ, which takes most of the time.
    scr_threshold_us : float, optional
        The smallest skin conductance response to report, in µS. The default is 0.02.
    rate_hz, unit, channel, trial, config, event_channel, event_threshold, event_edge, marker_names
        As for `read_recording`.
    scheduler : str, optional
        The address of a Dask scheduler whose workers can read the files.

    Returns
    -------
    RecordingAnalysis
        Maps ``state``, ``eda``, ``scr``, ``heart``, ``beat``, ``marker``, ``evoked``, ``arousal``,
        ``activity`` and ``quality`` to DataFrames, whose columns are the messages' fields. A table
        is empty if the recording lacks its signal. `plot` draws the results over time.

    Raises
    ------
    InputError
        If a source, model or argument cannot be used.
    """
    table_names = check_table_names([tables] if isinstance(tables, str) else tables or TABLE_NAMES)
    jobs = create_jobs(
        source,
        models=models,
        events=events,
        phi=phi and "state" in table_names,
        scr_threshold_us=scr_threshold_us,
        reader_options={
            "event_channel": event_channel,
            "event_threshold": event_threshold,
            "event_edge": event_edge,
            "marker_names": marker_names,
            "rate_hz": rate_hz,
            "unit": unit,
            "channel": channel,
            "trial": trial,
            "config": config,
        },
        is_remote=scheduler is not None,
    )
    jobs = [replace(job, kinds=get_message_kinds(table_names)) for job in jobs]
    if len(jobs) == 1 and scheduler is None:
        return RecordingAnalysis(jobs, [jobs[0](show_progress=True)], table_names)
    with use_cluster(scheduler):
        return RecordingAnalysis(jobs, run_jobs(jobs, "Analyzing"), table_names)


def create_jobs(
    source: "RecordingLike | Sequence[PathLike]",
    *,
    models: "ModelLike | Sequence[ModelLike] | None",
    events: "TableLike | None",
    phi: bool,
    scr_threshold_us: float | None,
    reader_options: dict[str, Any],
    is_remote: bool,
) -> list[AnalysisJob]:
    """Create a job for each recording. `is_remote` makes paths absolute, for another machine."""
    if scr_threshold_us is not None and not 0 < scr_threshold_us < math.inf:
        raise InputError(f"`scr_threshold_us` must be positive, not {scr_threshold_us}")
    if isinstance(source, Recording) and any(reader_options.values()):
        raise InputError("pass reader options such as `unit` and `channel` to read_recording")
    job = AnalysisJob(
        source,
        _IN_MEMORY_NAME,
        _IN_MEMORY_NAME,
        reader_options,
        make_events_absolute(events) if is_remote else events,
        load_models(models),
        not models,
        phi,
        scr_threshold_us,
    )
    if not isinstance(source, str | os.PathLike | list | tuple):
        return [job]
    paths = _list_recording_paths(source if isinstance(source, list | tuple) else [source])
    wearer_counts = Counter(map(infer_wearer_name, paths))
    return [
        replace(
            job,
            source=path.absolute() if is_remote else path,
            is_only_job=len(paths) == 1,
            name=_replace_surrogates(str(path)),
            wearer=wearer if wearer_counts[wearer := infer_wearer_name(path)] == 1 else str(path),
        )
        for path in paths
    ]


def _list_recording_paths(sources: Sequence[PathLike]) -> list[Path]:
    """Expand directories of recorded sessions, and remove duplicates."""
    if not sources or not all(isinstance(source, str | os.PathLike) for source in sources):
        raise InputError("a list in `source` must contain one or more paths, and nothing else")
    paths = [file for path in map(Path, sources) for file in find_session_files(path) or [path]]
    return list({path.resolve(): path for path in paths}.values())


def _replace_surrogates(text: str) -> str:
    """Make a file name that is not valid UTF-8 encodable."""
    return text.encode(errors="backslashreplace").decode()
