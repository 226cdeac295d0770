"""Write spans as a manifest."""

import csv
import io
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from eccrine.core.errors import InputError
from eccrine.core.files import write_atomically
from eccrine.devices.formats import FILE_SEPARATOR
from eccrine.training.corpora.corpus import Span


def write_manifest(output_path: Path, spans: Sequence[Span], columns: Mapping[str, str]) -> bool:
    """Write `spans`, with `columns` repeated in every row.

    Returns False if `output_path` already has this content, and raises InputError if it has other.
    """
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(
        ["subject", "file", "start_s", "end_s", *spans[0].labels, *spans[0].cells, *columns]
    )
    for span in spans:
        subject, path, start_s, end_s = span.subject, span.path, span.start_s, span.end_s
        # A spreadsheet would evaluate a cell that starts with =, +, - or @.
        if not subject[:1].isalnum():
            raise InputError(f"{path}: {subject!r} cannot be a subject's name; rename it")
        if invalid_cells := [
            cell for cell in span.cells.values() if not re.fullmatch(r"(\w.*)?", cell)
        ]:
            raise InputError(f"{path}: {invalid_cells[0]!r} cannot be a trial or an attribute")
        if not 0 <= start_s < end_s:
            raise InputError(f"{path}: its markers give a span from {start_s:g} to {end_s:g} s")
        times_s = (round(float(time_s), 6) for time_s in (start_s, end_s))
        cells = {**span.labels, **span.cells, **columns}
        file_names = (
            _format_relative_path(file, output_path) for file in (path, *span.other_paths)
        )
        writer.writerow([subject, FILE_SEPARATOR.join(file_names), *times_s, *cells.values()])
    try:
        content = text.getvalue().encode()
    except UnicodeEncodeError as error:
        raise InputError("a file's or directory's name is not UTF-8; rename it") from error
    if output_path.exists():
        if output_path.read_bytes() != content:
            raise InputError(
                f"{output_path} exists and differs; delete it, or name another with `output_path`"
            )
        return False
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_bytes(content)
    return True


def _format_relative_path(path: Path, output_path: Path) -> str:
    try:
        # Resolved, because `..` is relative to a symbolic link's target.
        name = Path(
            os.path.relpath(path.parent.resolve() / path.name, output_path.parent.resolve())
        )
    except ValueError as error:
        raise InputError(
            f"`output_path` {output_path} must be on the same drive as {path}"
        ) from error
    cell = name.as_posix()
    return cell if cell[0].isalnum() or cell[0] == "." else f"./{cell}"
