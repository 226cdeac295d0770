"""Write recordings as a BIDS dataset of physiological signals."""

import gzip
import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.files import write_atomically
from eccrine.core.signals import SIGNAL_SPECS, EventMarker, Signal
from eccrine.devices.formats import find_session_files
from eccrine.devices.formats.loader import read_recording
from eccrine.devices.formats.segments import RecordingSegment, list_segments, select_segments
from eccrine.devices.formats.session_parts import RawStream, RecordedPart, read_parts
from eccrine.devices.formats.timestamp_repair import repair_excursions
from eccrine.stream.preprocessing.clock import TOLERANCE_S, Clock, Timeline
from eccrine.stream.tables import escape_formulas

_MAX_ROWS_PER_SAMPLE = 10
_EVENT_ROW_RATE_HZ = 10.0
_MAX_EVENT_SPAN_S = 7 * 86_400.0
_README = """# {task}

Physiological recordings, exported by eccrine {version}.

Each `physio` file holds one signal, in the units of its sidecar. The column `time` has each
sample's time in seconds, on the clock of the event onsets. Rows of `n/a` are gaps, or the time
between two values of an event series, such as a device's beat intervals. Files named
`recording-raw...` hold LSL streams as they were sent, and `sourcedata/` holds irregular streams.
"""

log = logging.getLogger(__name__)


def export_bids(
    paths: Sequence[Path],
    output_path: Path,
    *,
    task: str = "session",
    authors: Sequence[str] = (),
    license_name: str | None = None,
    **reader_options: Any,
) -> Counter[str]:
    """Write recordings as a new BIDS dataset, and return each subject's run count.

    Parameters
    ----------
    paths
        Files or directories. Each person in each is a subject, and each segment is a run.
    output_path
        A directory that does not exist yet. It appears only once it is complete.
    task
        The task's label, of letters and digits.
    authors, license_name
        For `dataset_description.json`.
    **reader_options
        Arguments of `read_recording`, for every path.
    """
    if output_path.exists() or not output_path.parent.is_dir():
        raise InputError(f"`output_path` {output_path} must be a new directory in an existing one")
    if not re.fullmatch(r"[A-Za-z0-9]+", task):
        raise InputError(f"`task` {task} may have only letters and digits")
    trial = reader_options.pop("trial", None)
    segments = list_segments(*paths, include_raw_only=True)
    segments = select_segments(
        [item._replace(trial=item.trial or trial) for item in segments], trial
    )
    if not segments:
        raise InputError(f"{paths[0]} holds no usable signal{' of that `trial`' * bool(trial)}")
    names = [*dict.fromkeys(segment.subject for segment in segments)]
    subject_ids = [f"sub-{label}" for label in _create_labels(names)]
    run_counts = Counter[str]()
    with write_atomically(output_path) as root:
        root.mkdir(0o700)
        for segment in segments:
            run_counts[segment.subject] += 1
            subject_id = subject_ids[names.index(segment.subject)]
            file_stem = f"{subject_id}_task-{task}_run-{run_counts[segment.subject]}"
            (root / subject_id / "beh").mkdir(parents=True, exist_ok=True)
            stem = Path(subject_id, "beh", file_stem)
            _write_run(segment, reader_options, root, stem, is_only_run=len(segments) == 1)
        wearers = escape_formulas(pd.Series(names))
        table = pd.DataFrame({"participant_id": subject_ids, "wearer": wearers})
        _write_table(table, root / "participants.tsv")
        _write_metadata(root, task, authors, license_name)
    return run_counts


def _write_metadata(
    root: Path, task: str, authors: Sequence[str], license_name: str | None
) -> None:
    generator = {"Name": "eccrine", "Version": version("eccrine")}
    description = {
        "Name": task,
        "BIDSVersion": "1.10.0",
        "DatasetType": "raw",
        "Authors": [*authors],
        "License": license_name,
        "GeneratedBy": [generator],
    }
    description = {key: value for key, value in description.items() if value}
    _write_json(description, root / "dataset_description.json")
    wearer_column = {"Description": "The wearer's name in the recording"}
    _write_json({"wearer": wearer_column}, root / "participants.json")
    if any(root.glob("sub-*/beh/*_physio.tsv.gz")):
        _write_json({"TaskName": task}, root / f"task-{task}_physio.json")
    if any(root.glob("sub-*/beh/*_events.tsv")):
        label_column = {"Description": "The marker's label in the recording"}
        sidecar = {"TaskName": task, "trial_type": label_column}
        _write_json(sidecar, root / f"task-{task}_events.json")
    (root / "README").write_text(_README.format(task=task, version=generator["Version"]), "utf-8")


def _create_labels(names: Iterable[str]) -> list[str]:
    """Return BIDS labels: letters and digits only, and distinct whatever the letter case."""
    labels: dict[str, str] = {}
    for name in names:
        base = re.sub(r"[^A-Za-z0-9]", "", name)[:40] or "x"
        candidates = (f"{base}x{k}" if k > 1 else base for k in count(1))
        label = next(candidate for candidate in candidates if candidate.lower() not in labels)
        labels[label.lower()] = label
    return [*labels.values()]


def _write_run(
    segment: RecordingSegment,
    reader_options: dict[str, Any],
    root: Path,
    stem: Path,
    *,
    is_only_run: bool,
) -> None:
    """Write one segment. `stem` is relative to the dataset's `root`."""
    part: RecordedPart | None = None
    if find_session_files(segment.path):
        part = next(item for item in read_parts(segment.path) if item.trial == segment.trial)
    markers: Sequence[EventMarker] = ()
    start_time_s = 0.0
    if part:
        markers = sorted(EventMarker(time_s - part.origin_s, text) for time_s, text in part.markers)
    try:
        if part is None or part.signals or reader_options.get("channel"):
            recording = read_recording(
                segment.path, trial=segment.trial, include_early_samples=True, **reader_options
            )
            markers, start_time_s = recording.markers, recording.start_time_s
            for signal in recording.signals.values():
                _write_signal(signal, start_time_s, root, stem)
    except InputError as error:
        # One wearer's unusable signal does not stop the export, unless an option may be its cause.
        if (
            part is None
            or is_only_run
            or any(map(reader_options.get, ("channel", "unit", "rate_hz")))
        ):
            raise
        log.warning("%r (%s) has only its raw streams: %s", segment.subject, segment.trial, error)
    if part:
        labels = _create_labels(stream.description.name for stream in part.streams)
        for stream, label in zip(part.streams, labels, strict=True):
            _write_raw_stream(stream, part.origin_s, root, Path(f"{stem}_recording-raw{label}"))
    if markers:
        times_s, texts = zip(*markers, strict=True)
        events = {
            "onset": np.add(times_s, start_time_s),
            "duration": 0,
            "trial_type": escape_formulas(pd.Series(texts)),
        }
        _write_table(pd.DataFrame(events), root / f"{stem}_events.tsv")


def _write_signal(signal: Signal, start_time_s: float, root: Path, stem: Path) -> None:
    spec = SIGNAL_SPECS[signal.kind]
    prefix = f"{signal.kind}_" if spec.channel_names else ""  # "x" alone names no kind
    columns = [prefix + name for name in signal.channel_names] or [signal.kind]
    times_s = signal.times_s + start_time_s
    if signal.rate_hz:
        repair_excursions(times_s, 1 / signal.rate_hz)
    units, stem = dict.fromkeys(columns, signal.unit), Path(f"{stem}_recording-{signal.kind}")
    rate_hz = None if spec.is_event_series else signal.rate_hz
    _write_samples(signal.values, times_s, rate_hz, units, {}, root, stem)


def _write_raw_stream(stream: RawStream, origin_s: float, root: Path, stem: Path) -> None:
    description = stream.description
    sidecar = {"StreamName": description.name, "StreamDescription": stream.description_xml}
    units: dict[str, str] = {}
    reserved = {"time", "Columns", "SamplingFrequency", "StartTime", "PhysioType", *sidecar}
    for label, channel in zip(
        escape_formulas(pd.Series(stream.labels)), description.channels, strict=True
    ):
        candidates = (f"{label}_{k}" if k > 1 else label for k in count(1))
        units[
            next(
                candidate
                for candidate in candidates
                if candidate not in units and candidate not in reserved
            )
        ] = channel.unit
    rate_hz = 0.0 if description.is_text else description.rate_hz
    times_s = stream.timestamps_s - origin_s
    _write_samples(stream.samples, times_s, rate_hz, units, sidecar, root, stem)


def _write_samples(
    samples: NDArray[Any],
    times_s: FloatArray,
    rate_hz: float | None,
    units: dict[str, str],
    sidecar: dict[str, Any],
    root: Path,
    stem: Path,
) -> None:
    """Write a `physio` file. `units` has each column's name and unit.

    `rate_hz` is None for an event series. Other samples without a regular rate (`rate_hz` is 0, or
    they are nearly all gaps) are written to `sourcedata/`.
    """
    table = pd.DataFrame(samples, columns=[*units])
    if samples.dtype.kind in "iu":
        table = table.astype("Int64")  # stays exact beside the missing values of gaps
    elif samples.dtype == object:
        table = table.apply(escape_formulas)
    sidecar = sidecar | {"Columns": [*units, "time"], "time": {"Units": "s"}}
    sidecar |= {name: {"Units": unit or "n/a"} for name, unit in units.items()}
    if rate_hz is None:
        regular = _insert_rows_between_events(table, times_s)
    else:
        regular = _insert_gap_rows(table, times_s, rate_hz) if 0 < rate_hz < np.inf else None
    if regular is None:
        stem = root / "sourcedata" / stem
        log.warning("%s has no regular rate, so it is in sourcedata/", stem.name)
        stem.parent.mkdir(parents=True, exist_ok=True)
        _write_table(table.assign(time=times_s.round(6)), Path(f"{stem}.tsv"))
        _write_json(sidecar, Path(f"{stem}.json"))
        return
    table, measured_hz = regular
    timing = {
        "SamplingFrequency": measured_hz,
        "StartTime": table.time.iloc[0],
        "PhysioType": "generic",
    }
    # BIDS advises against a file name or a time in the gzip header.
    with (
        (root / f"{stem}_physio.tsv.gz").open("wb") as file,
        gzip.GzipFile("", "wb", 6, file, mtime=0) as compressed,
    ):
        _write_table(table, compressed, header=False)
    _write_json(timing | sidecar, root / f"{stem}_physio.json")


def _insert_rows_between_events(
    table: pd.DataFrame, times_s: FloatArray
) -> tuple[pd.DataFrame, float] | None:
    """Return `table` with `time`, on a regular grid with each event in its nearest free row.

    Also returns the grid's rate. Returns None if the events span over `_MAX_EVENT_SPAN_S`.
    """
    indices = np.arange(len(times_s))
    if not np.ptp(times_s) <= _MAX_EVENT_SPAN_S:
        return None
    nearest_rows = ((times_s - times_s[0]) * _EVENT_ROW_RATE_HZ).round().astype(np.int64)
    rows = np.maximum.accumulate(nearest_rows - indices) + indices
    table = table.set_index(rows).assign(time=times_s.round(6)).reindex(range(rows[-1] + 1))
    return table, _EVENT_ROW_RATE_HZ


def _insert_gap_rows(
    table: pd.DataFrame, timestamps_s: FloatArray, rate_hz: float
) -> tuple[pd.DataFrame, float] | None:
    """Return `table` with `time` and with empty rows in its gaps, and its measured rate.

    BIDS has no timestamps. Returns None if the table would be nearly all gaps.
    """
    period_s, sample_count, timeline = 1 / rate_hz, len(table), Timeline()
    clock = Clock(rate_hz, timeline)
    batches = [clock.advance(timestamps_s.copy(), np.zeros(sample_count)), clock.flush()]
    settled_s = [batch.times_s + (timeline.origin_s or 0.0) for batch in batches if batch]
    times_s = np.concatenate(settled_s or [timestamps_s[:1]])
    # The clock holds back the last samples, if it cannot yet tell whether they were late.
    held_steps_s = np.diff(timestamps_s[len(times_s) - 1 :])
    held_steps_s = np.where(held_steps_s > period_s + TOLERANCE_S, held_steps_s, period_s)
    times_s = np.append(times_s, times_s[-1] + held_steps_s.cumsum())
    steps = np.maximum((np.diff(times_s, prepend=times_s[0] - period_s) / period_s).round(), 1)
    if steps.sum() > _MAX_ROWS_PER_SAMPLE * sample_count:
        return None
    rows = steps.astype(np.int64).cumsum() - 1
    table = table.set_index(rows).assign(time=times_s).reindex(range(rows[-1] + 1))
    measured_hz = rows[-1] / np.ptp(times_s) if sample_count > 1 else rate_hz
    return table.assign(time=table.time.interpolate().round(6)), round(float(measured_hz), 6)


def _write_table(table: pd.DataFrame, target: Any, *, header: bool = True) -> None:
    table.to_csv(target, sep="\t", na_rep="n/a", header=header, index=False, lineterminator="\n")


def _write_json(content: object, path: Path) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n", "utf-8")
