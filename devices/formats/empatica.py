"""An Empatica E4 export: a file for each sensor, with the start time, the rate and the samples."""

import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.core.signals import EventMarker, infer_kind
from eccrine.devices.channel_resolver import parse_option_entries
from eccrine.devices.formats import archives
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents, ReadOptions
from eccrine.devices.formats.delimited import TableHeader, open_text, read_first_lines, read_table


class _Sensor(NamedTuple):
    labels: tuple[str, ...]
    unit: str
    gain: float = 1.0


# By file stem. The first that an export has defines its time zero.
_SENSORS = {
    "eda": _Sensor(("EDA",), "uS"),
    "bvp": _Sensor(("BVP",), "arbitrary"),
    "acc": _Sensor(("ACC_X", "ACC_Y", "ACC_Z"), "g", 1 / 64),
    "temp": _Sensor(("TEMP",), "°C"),
    "ibi": _Sensor(("IBI",), "s"),
    "hr": _Sensor(("HR",), "bpm"),
}
# The start is a Unix time in a stock export, and a date in some published corpora.
_UNIX_TIME = re.compile(r"\d{9,10}([.,]\d*)?|\d([.,]\d+)?E\+0?9")
_START_TIME = re.compile(rf"{_UNIX_TIME.pattern}|\d{{1,4}}([-/.]\d{{1,4}}){{2}}[ T]\d+:\d+.*")
_PADDING = '",;\t \n'
_EDA_RATE_HZ = 4
_MAX_START_OFFSET_S = 600.0

_FileReaders = Mapping[Path, Callable[[], bytes]]


class _SensorFile(NamedTuple):
    """The text of one sensor's start time, and the rows below it with shape (rows, columns)."""

    start_text: str
    rows: FloatArray


def read_contents(path: Path, options: ReadOptions) -> FileContents | None:
    """Read every sensor of a directory or zip file, or the one sensor of a CSV file."""
    if path.is_dir():
        files: _FileReaders = {
            file: file.read_bytes for file in sorted(path.glob("*.[cC][sS][vV]"))
        }
    elif path.suffix.lower() == ".zip":
        files = _list_zip_files(path)
    else:
        return _read_single_file(path, options)
    by_stem = {file.stem.lower(): file for file in files}
    sensor_paths = {name: by_stem[name] for name in _SENSORS if name in by_stem}
    return _create_contents(sensor_paths, files) if sensor_paths else None


def _list_zip_files(path: Path) -> _FileReaders:
    members = [member for member in archives.list_members(path) if member.suffix.lower() == ".csv"]
    directories = {member.parent for member in members if member.stem.lower() in _SENSORS}
    if len(directories) != 1:
        raise InputError(
            f"{path} has {len(directories)} directories with E4 files such as EDA.csv; expected 1"
        )
    members = [member for member in members if member.parent in directories]
    extra_tags = [*filter(_is_tags_file, members)][1:]  # each may decompress to the size limit
    return {
        path / member.name: partial(archives.extract_member, path, member)
        for member in members
        if member not in extra_tags
    }


def _read_single_file(path: Path, options: ReadOptions) -> FileContents | None:
    """Infer the sensor from the file's name, which may have been changed."""
    lines = [line.strip(_PADDING) for line in read_first_lines(path)]
    start_line = next(filter(_START_TIME.match, lines), None)
    if start_line is None:
        return None
    words = normalize_label(path.stem).split()
    selected_kinds = [infer_kind(name) for _, name in parse_option_entries(options.channel)]
    is_named_eda = "eda" in (infer_kind(path.stem), *selected_kinds)
    name = "eda" if is_named_eda else next((word for word in words if word in _SENSORS), "eda")
    hint = "name it after its sensor, as in TEMP.csv, or set `channel` to EDA if it is EDA"
    if name == "eda" and not is_named_eda and "tags" in words:
        raise InputError(f"{path} is not an E4's EDA; {hint}")
    if name not in ("acc", "ibi") and not _START_TIME.fullmatch(start_line):
        return None
    files = {path: path.read_bytes}
    if path.stem.lower() in _SENSORS:  # a renamed file may share a directory with other wearers'
        files |= {file: file.read_bytes for file in filter(_is_tags_file, path.parent.iterdir())}
    contents = _create_contents({name: path}, files)
    if name == "eda" and not is_named_eda:
        values, rate_hz, _ = contents.channels[0].load()
        # TEMP.csv has the rate and layout of EDA.csv, but only two decimals.
        has_two_decimals = (values == values.round(2)).all()
        if rate_hz != _EDA_RATE_HZ or (
            has_two_decimals and 15 < values.min() <= values.max() < 500
        ):
            raise InputError(f"{path} is not an E4's EDA; {hint}")
    return contents


def _create_contents(sensor_paths: Mapping[str, Path], files: _FileReaders) -> FileContents:
    first_name = next(iter(sensor_paths))
    read_bytes = cache(lambda name: files[sensor_paths[name]]())

    @cache
    def parse_sensor(name: str) -> _SensorFile:
        column_count = 2 if name == "ibi" else len(_SENSORS[name].labels)
        return _parse_sensor_file(sensor_paths[name], read_bytes(name), column_count)

    def get_start_s(name: str) -> float:
        return _parse_unix_time(sensor_paths[name], parse_sensor(name).start_text)

    def load_samples(name: str, column: int) -> ChannelSamples:
        rows = parse_sensor(name).rows
        offset_s = 0.0 if name == first_name else get_start_s(name) - get_start_s(first_name)
        path, rate_hz = sensor_paths[name], float(rows[0, column])
        if abs(offset_s) > _MAX_START_OFFSET_S:
            raise InputError(
                f"{path} starts {offset_s:+.0f} s from {sensor_paths[first_name].name}, "
                "so it is from another session"
            )
        if name == "ibi":  # each row has a beat's time from the start, and its interval
            return ChannelSamples(rows[:, 1], 0.0, offset_s + rows[:, 0])
        if len(rows) == 1:
            raise InputError(f"{path} has no samples")
        if not 0 < rate_hz < np.inf:
            raise InputError(f"{path}: its second line should be the rate, not {rate_hz:g}")
        samples = ChannelSamples(rows[1:, column] * _SENSORS[name].gain, rate_hz)
        return samples._replace(times_s=offset_s + samples.get_times_s()) if offset_s else samples

    def load_markers() -> list[EventMarker]:
        return [
            EventMarker(_parse_unix_time(path, line) - get_start_s(first_name), "tag")
            for path in filter(_is_tags_file, files)
            for line in _read_lines(path, files[path]())
        ]

    channels = [
        FileChannel(label, _SENSORS[name].unit, partial(load_samples, name, column))
        for name in sensor_paths
        # The E4 leaves IBI.csv without rows if it detected no beat.
        if name not in ("ibi", "hr") or len(read_bytes(name).strip().splitlines()) > 1
        for column, label in enumerate(_SENSORS[name].labels)
    ]
    return FileContents(channels, load_markers, get_origin_s=partial(get_start_s, first_name))


def _parse_sensor_file(path: Path, content: bytes, column_count: int) -> _SensorFile:
    lines = [line.strip() for line in read_first_lines(path, content)]
    index = next((k for k, line in enumerate(lines) if _START_TIME.match(line.strip(_PADDING))), -1)
    if index < 0:
        raise InputError(f"{path} does not start with a time, as an E4's file does")
    line = lines[index]
    if column_count == 1:  # a comma inside the line is a decimal mark
        separator = "," if line.endswith(",") else ";"
    else:
        separator = next((candidate for candidate in ";\t" if candidate in line), ",")
    header = TableHeader([path.stem] * column_count, separator, index + 1)
    table = read_table(path, header, content=content)
    rows = np.column_stack([table.parse_numbers(column) for column in range(column_count)])
    return _SensorFile(line.strip(_PADDING).split(separator)[0].strip(_PADDING), rows)


def _is_tags_file(path: PurePath) -> bool:
    return path.name.lower().startswith("tags") and path.suffix.lower() == ".csv"


def _read_lines(path: Path, content: bytes) -> list[str]:
    with open_text(path, content) as file:
        return list(filter(None, (line.strip(_PADDING) for line in file)))


def _parse_unix_time(path: Path, text: str) -> float:
    # A spreadsheet's 1.64E+09 has lost its last digits.
    if _UNIX_TIME.fullmatch(text) and "E" not in text:
        return float(text.replace(",", "."))
    date = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if pd.isna(date):
        raise InputError(f"{path}: {text[:40]!r} is not a Unix time or an ISO date")
    return float(date.timestamp())
