"""Parse delimited text, with the separators, decimal marks and preambles of spreadsheet exports."""

import csv
import io
import logging
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pandas as pd

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError

log = logging.getLogger(__name__)

MAX_COLUMNS = 2000

_HEADER_LINES = 100
_MAX_FOOTER_ROWS = 50
_LABEL_CHARS = 200
_LINE_CHARS = 100_000
# The semicolon comes first so that a single column can have decimal commas.
_SEPARATORS = ";\t,"
_MISSING = ("nan", "na", "n/a", "#n/a", "null", "none")
_NUMBER = re.compile(r"[-+−]?(?:\d+|(?=[.,]\d))(?:([.,])\d*)?(?:[eE][-+]?\d+)?")
_STATISTIC = re.compile(r"(total|sum|mean|average|median|min|max|sd|std|count):?", re.IGNORECASE)
_AMBIGUOUS_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


class TableHeader(NamedTuple):
    cells: list[str]
    separator: str
    line: int  # counted from 1; the data rows follow it


@dataclass(frozen=True)
class DelimitedTable:
    """Rows that are not empty. `cells` has the file's line numbers as its index."""

    path: Path
    header: list[str]
    cells: pd.DataFrame
    decimal: str | None  # the decimal mark, if the file's first rows show it

    def create_error(self, line: int, error_message: str) -> InputError:
        """Return an InputError that names the file and `line`."""
        return InputError(f"{self.path}, line {line}: {error_message}")

    def get_text(self, column: int) -> pd.Series:
        """Return the stripped cells of `column`, with "" for an empty cell."""
        cells = self.cells[column]
        return cells.astype(str).where(cells.notna(), "").str.strip()

    def parse_numbers(self, column: int) -> FloatArray:
        """Return `column` with shape (row_count,), with NaN for an empty cell or one such as NA."""
        if self.cells[column].dtype.kind in "fiu":
            return np.array(self.cells[column], np.float64)
        text = self.get_text(column)
        self._check_decimal_marks(text)
        text = text.str.replace(",", ".").str.replace("−", "-")
        numbers = pd.to_numeric(text, errors="coerce")
        is_invalid = numbers.isna() & ~text.str.lower().isin(("", *_MISSING))
        if is_invalid.any():
            line = is_invalid.idxmax()
            cell = str(self.cells[column][line])[:40]
            raise self.create_error(
                line, f"{self.header[column]} is {cell!r}, which is not a number"
            )
        return np.array(numbers, np.float64)

    def _check_decimal_marks(self, text: pd.Series) -> None:
        commas, points = (
            text[text.str.contains(decimal_mark, regex=False)] for decimal_mark in ",."
        )
        decimal_mark, cells = (",", commas) if len(commas) else (".", points)
        if len(commas) and len(points):
            cause = "the column also has points"
        elif (
            decimal_mark == self.decimal
            or cells.empty
            or not cells.str.fullmatch(_AMBIGUOUS_THOUSANDS).all()
        ):
            return
        elif self.decimal:
            cause = f"the file's decimal mark seems to be {self.decimal!r}"
        elif text.str.fullmatch(r"[-+−]?[1-9]\d\d").any():
            cause = "the column also has three-digit integers"
        else:
            return
        error_message = f"{cells.iloc[0][:40]!r} is ambiguous, as {cause}"
        raise self.create_error(
            cells.index[0], f"{error_message}; save it without thousands separators"
        )


def open_text(path: Path, content: bytes | None = None) -> TextIO:
    """Open `path` as UTF-8. Throughout this module, `content` replaces the file's bytes."""
    file = path.open("rb") if content is None else io.BytesIO(content)
    return io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace")


def read_first_lines(
    path: Path, content: bytes | None = None, line_count: int = _HEADER_LINES
) -> list[str]:
    """Return up to `line_count` lines. Raises InputError for binary data or an overlong line."""
    with open_text(path, content) as file:
        lines = list(islice(iter(partial(file.readline, _LINE_CHARS), ""), line_count))
    if any("\0" in line for line in lines):
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8")
    if any(len(line) == _LINE_CHARS for line in lines):
        raise InputError(
            f"{path} has a line of over {_LINE_CHARS} characters; use one row for each sample"
        )
    return lines


def find_table(
    path: Path, is_known: Callable[[str], bool], *, as_text: bool = False
) -> DelimitedTable | None:
    """Read the table below the header that `find_header` selects, or return None."""
    header = find_header(read_first_lines(path), is_known)
    return header and read_table(path, header, as_text=as_text)


def find_header(lines: list[str], is_known: Callable[[str], bool]) -> TableHeader | None:
    """Return the line with the most cells that satisfy `is_known`, or None if none has one."""
    best_score, header, known_columns = (1, 0, 0), None, list[int]()
    for line_number, line in enumerate(lines, 1):
        # A row of data may hold a note such as "EDA on", or "T1".
        row_cells: list[str] = split_line(line, header.separator) if header else []
        if any(
            _NUMBER.fullmatch(row_cells[k].strip()) for k in known_columns if k < len(row_cells)
        ):
            continue
        for separator in _SEPARATORS:
            cells = [cell.strip()[:_LABEL_CHARS] for cell in split_line(line, separator)]
            columns = [k for k, cell in enumerate(cells[:MAX_COLUMNS]) if is_known(cell)]
            if (score := (len(columns), line_number, len(cells))) > best_score:
                best_score, header, known_columns = (
                    score,
                    TableHeader(cells, separator, line_number),
                    columns,
                )
    return header


def split_line(line: str, separator: str) -> list[str]:
    """Return the cells of one line, without their quotes."""
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def read_table(
    path: Path, header: TableHeader, *, as_text: bool = False, content: bytes | None = None
) -> DelimitedTable:
    """Read the rows below `header`. With `as_text`, no column is converted to numbers."""
    column_count = len(header.cells)
    if column_count > MAX_COLUMNS:
        raise InputError(f"{path} has over {MAX_COLUMNS} columns; use one row for each sample")
    rows = read_first_lines(path, content, header.line + _HEADER_LINES)[header.line :]
    decimal = _detect_decimal_mark(rows, header.separator)
    try:
        with (
            warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning),
            open_text(path, content) as file,
        ):
            for _ in range(header.line):
                file.readline()
            cells = pd.read_csv(
                file,
                sep=header.separator,
                # If the decimal mark is unknown, cells with one stay text until `parse_numbers`.
                decimal=decimal or "\x7f",
                names=range(column_count + 1),
                index_col=False,
                dtype=str if as_text else None,
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
            )
    except (pd.errors.ParserError, OverflowError) as error:
        error_message = str(error).strip().rpartition("error: ")[2]
        error_message = re.sub(
            r"(?<=line )\d+", lambda line: f"{int(line[0]) + header.line}", error_message
        )
        raise InputError(f"{path}: {error_message}") from error
    cells.index += header.line + 1
    table = DelimitedTable(path, header.cells, cells.dropna(how="all"), decimal)
    if table.cells.empty:
        raise InputError(f"{path} has no rows below its header")
    if (line := table.cells[column_count].first_valid_index()) is not None:
        raise table.create_error(
            line, "more cells than the header has; quote any cell with a separator"
        )
    return table


def remove_text_rows(table: DelimitedTable, column: int) -> DelimitedTable:
    """Remove comment rows (`#`), and a footer such as `End of data` or `Mean,2.1`.

    `column` holds a time or a number in each sample's row. The footer is the run of final
    rows in which it holds text, or is empty while the first column holds text, or that start with
    the name of a statistic.
    """
    cells = table.cells
    if cells[0].dtype.kind not in "fiu":
        first_text = table.get_text(0)
        is_comment = first_text.str.startswith("#") & ~first_text.str.match(r"#\d|#[A-Z/0]+[!?]?$")
        cells = cells[~is_comment]
    footer_count = 0
    for row in cells.tail(_MAX_FOOTER_ROWS).iloc[::-1].itertuples(index=False):
        is_empty = pd.isna(row[column])
        is_statistic = isinstance(row[0], str) and _STATISTIC.fullmatch(row[0].strip())
        if not (is_statistic or _is_caption(row[0] if is_empty else row[column])):
            break
        footer_count += 1
    # Dates such as `Mar 1 2026` start with a letter in every row.
    if 0 < footer_count < min(len(cells), _MAX_FOOTER_ROWS):
        line = cells.index[-footer_count]
        log.warning("%s: ignoring the footer from line %d, which has no samples", table.path, line)
        cells = cells.iloc[:-footer_count]
    if cells.empty:
        raise InputError(f"{table.path} has no rows below its header")
    return replace(table, cells=cells)


def _is_caption(cell: object) -> bool:
    text = cell.strip().lower() if isinstance(cell, str) else ""
    is_value = text in ("", "inf", "-inf", *_MISSING) or re.match(r"[-+−]?[.,]?\d|#\S+$", text)
    return not is_value


def _detect_decimal_mark(rows: list[str], separator: str) -> str | None:
    cells = [cell.strip() for row in rows for cell in split_line(row, separator)]
    numbers = [
        _NUMBER.fullmatch(cell) for cell in cells if not _AMBIGUOUS_THOUSANDS.fullmatch(cell)
    ]
    decimal_marks = {number[1] for number in numbers if number and number[1]}
    if len(decimal_marks) == 1:
        return decimal_marks.pop()
    return "." if separator == "," else None
