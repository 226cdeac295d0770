"""Select one recording's markers from the `events` argument of many recordings."""

import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from eccrine.analysis.inputs import TableLike, open_table, replace_markers
from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.core.signals import Recording
from eccrine.devices.formats.loader import infer_wearer_name

_PLACEHOLDER_PATTERN = re.compile(r"\{(directory|name|subject)\}")
_FILE_COLUMNS, _SUBJECT_COLUMNS = ("file", "recording"), ("subject", "wearer", "participant")


def apply_events(
    recording: Recording,
    events: "TableLike | None",
    path: Path,
    subject: str | None = None,
    *,
    is_dedicated: bool = False,
) -> Recording:
    """Return `recording`, which was read from `path`, with its markers from `events`.

    `events` is a path with {directory}, {name} or {subject}; a table with a column that names each
    row's file or subject; or a table for every recording. `subject` defaults to the file's name.
    If `is_dedicated`, the table is for this recording alone, so its one subject may have any name.
    """
    if events is None:
        return recording
    from eccrine.devices.formats.delimited import find_table

    name = infer_wearer_name(path)
    if isinstance(events, str | os.PathLike):
        fields = {"directory": str(path.parent), "name": name, "subject": subject or name}
        is_dedicated |= bool(_PLACEHOLDER_PATTERN.search(os.fspath(events)))
        events = _expand_pattern(os.fspath(events), fields)
    with open_table(events) as events_path:
        if not events_path.is_file():
            raise InputError(f"the events file {events_path} does not exist")
        key_names = (*_FILE_COLUMNS, *_SUBJECT_COLUMNS)
        table = find_table(events_path, lambda x: normalize_label(x) in key_names, as_text=True)
        header = [normalize_label(cell) for cell in table.header] if table else []
        key = next((key for key in key_names if key in header), None)
        if table is None or key is None:
            return replace_markers(recording, events_path)
        cells = table.get_text(header.index(key))
        identity = (name if key in _FILE_COLUMNS else subject or name).casefold()
        is_selected = cells.str.casefold() == identity
        if key in _FILE_COLUMNS:
            is_selected |= cells.map({x: _is_suffix(x, path) for x in cells.unique()})
        if is_dedicated and cells.nunique() == 1:
            return replace_markers(recording, events_path)
        if not is_selected.any():
            raise InputError(
                f"{events_path} has no row whose {key} is {subject or name!r}; correct that "
                "column, or remove it to use every row"
            )
        columns = [index for index, cell in enumerate(header) if cell not in key_names]
        rows = table.cells.loc[is_selected, columns].set_axis(
            [table.header[x] for x in columns], axis=1
        )
        try:
            return replace_markers(recording, rows)
        except InputError as error:
            message = re.sub(r"^the DataFrame(, line \d+)?", "", str(error))
            raise InputError(f"{events_path}, the rows of {identity!r}{message}") from None


def make_events_absolute(events: "TableLike | None") -> "TableLike | None":
    """Return `events` in a form that does not depend on the working directory."""
    if isinstance(events, str | os.PathLike) and not os.fspath(events).startswith("{directory}"):
        return Path(events).absolute()
    return events


def _expand_pattern(pattern: str, fields: Mapping[str, str]) -> Path:
    return Path(_PLACEHOLDER_PATTERN.sub(lambda match: fields[match[1]], pattern))


def _is_suffix(cell: str, path: Path) -> bool:
    """Whether `cell` is the last parts of `path`, such as its file name."""
    parts = [x for x in PurePosixPath(cell.replace("\\", "/")).parts if x != ".."]
    return (
        bool(parts) and list(Path(os.path.normpath(path.absolute())).parts[-len(parts) :]) == parts
    )
