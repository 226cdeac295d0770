"""An Excel workbook, whose sheets are read as CSV files are."""

import csv
import io
import warnings
from collections.abc import Iterable
from contextlib import closing
from datetime import datetime, time, timedelta
from pathlib import Path

import openpyxl

from eccrine.core.errors import InputError
from eccrine.core.signals import infer_kind
from eccrine.devices.formats import archives, generic_csv
from eccrine.devices.formats.base import FileContents, ReadOptions
from eccrine.devices.formats.delimited import MAX_COLUMNS


def read_contents(path: Path, options: ReadOptions) -> FileContents:
    """Read the one sheet that has a signal, or the sheet that `options.trial` names."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        raise InputError(f"{path} is a workbook in a format that is not read; save it as .xlsx")
    sheets, errors = {}, []
    for title, content in _convert_sheets(path, options.trial).items():
        try:
            if contents := generic_csv.read_contents(path, options, content):
                sheets[title] = contents
        except InputError as error:
            errors.append(error)
    titles = [
        title
        for title, contents in sheets.items()
        if options.channel or any(infer_kind(column.label) for column in contents.channels)
    ]
    if len(titles) > 1:
        names = ", ".join(map(repr, titles))
        raise InputError(f"{path} has several sheets of samples ({names}); choose with `trial`")
    if titles or (sheets and not errors):
        return sheets[(titles or [*sheets])[0]]
    raise errors[0] if errors else InputError(f"{path} has no sheet with a header such as time,eda")


def _convert_sheets(path: Path, selected_title: str | None) -> dict[str, bytes]:
    """Return each sheet, or the selected one, as UTF-8 CSV."""
    archives.check_unpacked_size(path)
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # of styles that openpyxl does not support
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook,
        ):
            titles = [sheet.title for sheet in workbook.worksheets]
            contents = {}
            for sheet in workbook.worksheets:
                if selected_title in (None, sheet.title):
                    sheet.reset_dimensions()  # some programs store wrong ones, which would cut rows
                    contents[sheet.title] = _write_csv(sheet.iter_rows(values_only=True))
    except Exception as error:  # openpyxl raises many exception types for a damaged file
        raise InputError(f"{path} is not a readable Excel workbook: {error}") from error
    if selected_title is not None and not contents:
        raise InputError(f"{path} has no sheet {selected_title!r}; it has {', '.join(titles)}")
    return contents


def _write_csv(rows: Iterable[tuple[object, ...]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    for row in rows:
        cells = [*map(_format_cell, row[: MAX_COLUMNS + 1])]
        while cells and not cells[-1]:
            cells.pop()
        writer.writerow(cells)
    return text.getvalue().encode()


def _format_cell(value: object) -> str:
    if isinstance(value, datetime | time):
        return value.isoformat(timespec="microseconds")
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    return "" if value is None else " ".join(str(value).splitlines())
