"""Polar Sensor Logger's text files: one for each of ECG, ACC, PPG, RR or PPI, and HR."""

import re
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents, ReadOptions
from eccrine.devices.formats.delimited import (
    DelimitedTable,
    TableHeader,
    find_header,
    read_first_lines,
    read_table,
    remove_text_rows,
)
from eccrine.devices.formats.event_series import estimate_beat_times
from eccrine.devices.formats.sampling_rate import measure_rate
from eccrine.devices.formats.simultaneous import merge_contents

_PHONE_TIME = "phone timestamp"
_SENSOR_TIME = "sensor timestamp ns"
_INTERVAL_COLUMNS = frozenset({"rr interval ms", "pp interval ms"})
# Normalized column → label and unit. In a directory, the first present defines time zero.
_COLUMNS = {
    "ecg uv": ("ecg [uV]", "uV"),
    **{f"channel {k}": (f"PPG {k}", "counts") for k in range(3)},
    **{f"{axis} mg": (f"ACC_{axis.upper()}", "mg") for axis in "xyz"},
    "rr interval ms": ("RR", "ms"),
    "pp interval ms": ("PPI", "ms"),
    "hr bpm": ("HR", "bpm"),
}
_CLOCK_ROW_COUNT = 2000  # rows that relate the sensor's clock to the phone's
_MAX_BACKWARD_STEP_S = 1.0


def read_contents(path: Path, options: ReadOptions) -> FileContents | None:
    """Read one file, or those of one session in a directory. Returns None for other content."""
    if path.is_file():
        header = _find_header(path)
        return header and _read_file(path, header)
    files_by_column: dict[str, tuple[Path, TableHeader]] = {}
    for file in sorted(path.glob("[!.]*")):
        if file.suffix.lower() not in (".txt", ".csv") or not file.is_file():
            continue
        try:
            header = _find_header(file)
        except InputError:  # a binary file of another program
            continue
        # The app writes only a header for a sensor that sent nothing.
        if header and any(map(str.strip, read_first_lines(file)[header.line :])):
            column = _list_columns(header)[0]
            if (first := files_by_column.setdefault(column, (file, header))[0]) != file:
                raise InputError(
                    f"{path} holds several sessions or sensors ({first.name} and {file.name}); "
                    "give the files of one, joined by |"
                )
    files = [files_by_column[column] for column in _COLUMNS if column in files_by_column]
    return merge_contents({item[0]: _read_file(*item) for item in files}) if files else None


def _find_header(path: Path) -> TableHeader | None:
    lines = read_first_lines(path)
    if not any(re.search("phone.timestamp", line, re.IGNORECASE) for line in lines):
        return None
    header = find_header(lines, lambda cell: normalize_label(cell) in (_PHONE_TIME, *_COLUMNS))
    has_phone_time = header and _PHONE_TIME in map(normalize_label, header.cells)
    return header if header and has_phone_time and _list_columns(header) else None


def _list_columns(header: TableHeader) -> list[str]:
    names = {*map(normalize_label, header.cells)}
    if "pp interval ms" in names:
        names.discard("hr bpm")  # often 0 in a PPI file
    return [name for name in _COLUMNS if name in names]


def _read_file(path: Path, header: TableHeader) -> FileContents:
    names = [*map(normalize_label, header.cells)]

    @cache
    def get_table() -> DelimitedTable:
        return remove_text_rows(read_table(path, header), names.index(_PHONE_TIME))

    @cache
    def get_timestamps_s() -> FloatArray:
        """Return each row's time on the sensor's clock if the file has it, or else the phone's."""
        table = get_table()
        if _SENSOR_TIME in names:
            return _check_order(table, table.parse_numbers(names.index(_SENSOR_TIME)) / 1e9)
        times_s = _check_order(table, _parse_phone_times(table, names.index(_PHONE_TIME), None))
        for name in _INTERVAL_COLUMNS.intersection(names):
            return estimate_beat_times(times_s, table.parse_numbers(names.index(name)) / 1000)
        return times_s

    def get_origin_s() -> float:
        timestamps_s = get_timestamps_s()
        if _SENSOR_TIME not in names:
            return float(timestamps_s[0])
        phone_s = _parse_phone_times(get_table(), names.index(_PHONE_TIME), _CLOCK_ROW_COUNT)
        return float(timestamps_s[0] + np.median(phone_s - timestamps_s[: len(phone_s)]))

    def load_samples(name: str) -> ChannelSamples:
        values = get_table().parse_numbers(names.index(name))
        times_s = get_timestamps_s() - get_timestamps_s()[0]
        if "blocker" in names:  # the sensor detected movement during this interval
            is_valid = get_table().parse_numbers(names.index("blocker")) != 1
            values, times_s = values[is_valid], times_s[is_valid]
        rate_hz = measure_rate(path, times_s) if _SENSOR_TIME in names else 0.0
        return ChannelSamples(values, rate_hz, times_s)

    channels = [
        FileChannel(*_COLUMNS[name], partial(load_samples, name)) for name in _list_columns(header)
    ]
    return FileContents(channels, get_origin_s=get_origin_s)


def _parse_phone_times(table: DelimitedTable, column: int, row_count: int | None) -> FloatArray:
    """Return the phone's local times as seconds since 1970."""
    text = table.get_text(column).iloc[:row_count]
    has_date = not re.match(r"\d\d?:\d\d:\d\d", text.iloc[0])  # early versions omit the date
    dated_text = text if has_date else "2000-01-01T" + text
    dates = pd.to_datetime(dated_text, format="ISO8601", utc=True, errors="coerce")
    for line in text.index[dates.isna()]:
        raise table.create_error(
            line, "Phone timestamp is not a time such as 2026-03-01T12:00:00.5"
        )
    times_s = np.array(dates.dt.as_unit("us").astype("int64") / 1e6, np.float64)
    if has_date:
        return times_s
    return times_s + 86_400 * np.cumsum(np.diff(times_s, prepend=0) < -43_200)  # midnight


def _check_order(table: DelimitedTable, times_s: FloatArray) -> FloatArray:
    is_ordered = times_s >= np.fmax.accumulate(times_s) - _MAX_BACKWARD_STEP_S
    for line in table.cells.index[~(is_ordered & np.isfinite(times_s))]:
        raise table.create_error(line, "the timestamp is missing or runs backwards")
    return times_s
