"""Read a manifest for a summary.

Unlike a training manifest, it needs only the column `file`, its spans may overlap, and a missing
recording is no error of the manifest.
"""

import math
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import pandas as pd

from eccrine.analysis.inputs import TableLike, open_table
from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.devices.formats import FILE_SEPARATOR
from eccrine.devices.formats.delimited import DelimitedTable, find_table
from eccrine.devices.formats.loader import infer_wearer_name
from eccrine.training.manifest import RecordingSource

_NUMERIC_COLUMNS = ("start_s", "end_s", "rate_hz", "event_threshold")
_TEXT_COLUMNS = (
    "subject",
    "file",
    "label",
    "condition",
    "trial",
    "channel",
    "unit",
    "events",
    "event_channel",
    "marker_names",
)
# Their bounds would be ignored, and each row would silently cover its whole file.
_MISNAMED_BOUNDS = ("start", "end", "stop", "onset", "offset", "duration", "begin")
MAX_SPAN_S = 14 * 86400.0


class SummarySpan(NamedTuple):
    """One row. `end_s` is NaN for the end of the recording."""

    row_index: int
    start_s: float
    end_s: float
    condition: str


class StudySource(NamedTuple):
    """One subject's recording, with the manifest's name for it."""

    name: str
    subject: str
    source: RecordingSource
    events_path: Path | None


@dataclass(frozen=True)
class StudyManifest:
    """`rows` has the manifest's own columns. `spans` groups the rows by recording."""

    rows: pd.DataFrame
    condition_column: str | None
    spans: dict[StudySource, list[SummarySpan]]


def read_study_manifest(manifest: TableLike, condition: str | None = None) -> StudyManifest:
    """Read and check `manifest`. `condition` names the column that holds each row's condition."""
    is_file = isinstance(manifest, str | os.PathLike)
    with open_table(manifest if is_file else manifest.reset_index(drop=True)) as path:  # type: ignore[union-attr]
        if not path.is_file():
            raise InputError(f"the manifest {path} does not exist")
        known_names = (*_NUMERIC_COLUMNS, *_TEXT_COLUMNS)
        table = find_table(path, lambda cell: _normalize_name(cell) in known_names, as_text=True)
        header = table.header if table else []
        names = [_normalize_name(x) if _normalize_name(x) in known_names else x for x in header]
        if table is None or "file" not in names:
            raise InputError(f"{path} needs a header such as subject,file,start_s,end_s,label")
        _check_names(path, names)
        rows = pd.DataFrame(
            {name: _parse_column(table, index, name) for index, name in enumerate(names) if name}
        )
        condition = _select_condition_column(path, names, condition)
        directory = (path.parent if is_file else Path()).absolute()
        if "subject" not in rows:
            rows.insert(0, "subject", _infer_subjects(directory, rows["file"].fillna("")))
        for name in {"subject", condition or "subject"}:
            rows[name] = _normalize_spellings(rows[name])
        return StudyManifest(rows, condition, _group_spans(table, rows, condition, directory))


def _normalize_name(cell: str) -> str:
    return normalize_label(cell).replace(" ", "_")


def _check_names(path: Path, names: list[str]) -> None:
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{path} has the column {repeated[0]} twice")
    misnamed = [x for x in names if set(normalize_label(x).split()) & set(_MISNAMED_BOUNDS)]
    if misnamed and not {"start_s", "end_s"} <= set(names):
        raise InputError(
            f"{path} has the column {misnamed[0]}; give each span as start_s and end_s, in seconds"
        )


def _parse_column(table: DelimitedTable, index: int, name: str) -> pd.Series:
    if name in _NUMERIC_COLUMNS:
        return pd.Series(table.parse_numbers(index))
    text = table.get_text(index).reset_index(drop=True).astype("string").replace("", pd.NA)
    # An identifier such as 007 stays text.
    is_numeric = text.dropna().str.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?").all()
    return pd.to_numeric(text) if is_numeric and name not in _TEXT_COLUMNS else text


def _select_condition_column(path: Path, names: list[str], condition: str | None) -> str | None:
    if condition is None:
        targets = [name for name in names if name.casefold().startswith("label:")]
        return next((name for name in ("condition", "label", *targets) if name in names), None)
    matches = [
        name for name in names if name and normalize_label(name) == normalize_label(condition)
    ]
    if not matches:
        raise InputError(f"`condition` must be a column of {path}, not {condition!r}")
    return matches[0]


def _normalize_spellings(column: pd.Series) -> pd.Series:
    """Give S1 and s1 the first one's spelling, so that they form one group."""
    spellings: dict[str, str] = {}
    return (
        column.astype("string")
        .map(lambda x: spellings.setdefault(normalize("NFKC", x).casefold(), x), na_action="ignore")
        .astype("string")
    )


def _resolve_paths(directory: Path, cell: str) -> tuple[Path, ...]:
    names = cell.replace("\\", "/").split(FILE_SEPARATOR)
    return tuple(directory / name.strip() for name in names)


def _infer_subjects(directory: Path, files: Sequence[str]) -> list[str]:
    """Return each file's name, or its whole cell if another file has that name too."""
    names = {cell: infer_wearer_name(_resolve_paths(directory, cell)[0]) for cell in files}
    counts = Counter(name.casefold() for name in names.values())
    return [names[cell] if counts[names[cell].casefold()] == 1 else cell for cell in files]


def _group_spans(
    table: DelimitedTable, rows: pd.DataFrame, condition: str | None, directory: Path
) -> dict[StudySource, list[SummarySpan]]:
    spans: dict[StudySource, list[SummarySpan]] = {}
    for index, (line, cells) in enumerate(
        zip(table.cells.index, rows.to_dict("records"), strict=True)
    ):
        row = {name: value for name, value in cells.items() if not pd.isna(value)}
        if empty := [name for name in ("file", "subject") if name not in row]:
            raise table.create_error(line, f"{empty[0]} is empty")
        start_s, end_s = row.get("start_s", 0.0), row.get("end_s", math.nan)
        if not 0 <= start_s < math.inf or end_s <= start_s or end_s - start_s > MAX_SPAN_S:
            message = f"start_s {start_s:g} must be from 0 up to end_s {end_s:g}, within 14 days"
            raise table.create_error(line, message)
        if "end_s" in row and "start_s" not in row:
            raise table.create_error(line, "start_s is empty")
        options = {field.name: row.get(field.name) for field in fields(RecordingSource)[1:]}
        source = StudySource(
            f"{row['file']} ({row['trial']})" if "trial" in row else row["file"],
            row["subject"],
            RecordingSource(_resolve_paths(directory, row["file"]), **options),
            _resolve_paths(directory, row["events"])[0] if "events" in row else None,
        )
        spans.setdefault(source, []).append(
            SummarySpan(index, start_s, end_s, row.get(condition, ""))
        )
    return spans
