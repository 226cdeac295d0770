"""Find and read a corpus's files, at any depth below its directory."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.devices.formats.delimited import DelimitedTable, find_table


def find_files(directory: Path, pattern: str) -> list[Path]:
    """Return the matches at any depth in natural order. Raises InputError if there is none."""
    part_count = len(Path(pattern).parts)
    paths_by_suffix: dict[tuple[str, ...], Path] = {}
    for path in sorted(directory.rglob(pattern), key=_get_natural_sort_key):
        # A subject in two copies would be duplicated, or be on both sides of a split.
        if (first_path := paths_by_suffix.setdefault(path.parts[-part_count:], path)) != path:
            raise InputError(f"{first_path} is also at {path}; give the directory of one copy")
    if not paths_by_suffix:
        raise InputError(f"{directory} has no {pattern}; give the directory that holds the corpus")
    return list(paths_by_suffix.values())


def read_table_columns(
    path: Path, *names: str, as_text: bool = False
) -> tuple[DelimitedTable, list[int]]:
    """Return the table, and the index of each column in `names`."""
    requested_names = [normalize_label(name) for name in names]
    table = find_table(path, lambda cell: normalize_label(cell) in requested_names, as_text=as_text)
    header = [normalize_label(cell) for cell in table.header] if table else []
    missing = [name for name in names if normalize_label(name) not in header]
    if table is None or missing:
        raise InputError(f"{path} lacks the column {missing[0]}")
    return table, [header.index(name) for name in requested_names]


def read_columns(path: Path, *names: str) -> list[FloatArray]:
    """Return the columns in `names`, each with shape (row_count,) and no missing value."""
    table, indices = read_table_columns(path, *names)
    columns = [table.parse_numbers(index) for index in indices]
    for name, column in zip(names, columns, strict=True):
        if not (is_finite := np.isfinite(column)).all():
            raise table.create_error(table.cells.index[np.argmin(is_finite)], f"{name} is missing")
    return columns


def find_runs(codes: FloatArray) -> list[tuple[int, int]]:
    """Return (start index, end index) of each run of equal `codes`. The end is exclusive."""
    return list(pairwise([0, *(np.flatnonzero(np.diff(codes)) + 1).tolist(), len(codes)]))


def _get_natural_sort_key(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), path.as_posix())
