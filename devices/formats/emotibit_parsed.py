"""The output of EmotiBit's DataParser: one `<name>_<tag>.csv` for each type tag."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.core.signals import EventMarker
from eccrine.devices.formats import emotibit
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents, ReadOptions
from eccrine.devices.formats.delimited import (
    DelimitedTable,
    TableHeader,
    find_header,
    open_text,
    read_first_lines,
    read_table,
    remove_text_rows,
    split_line,
)

EDA_SUFFIX = "_EA.csv"

_MAX_RATE_HZ = 1000
_DEVICE_TIME = "emotibittimestamp"
_HOST_TIMES = ("localtimestamp", "epochtimestamp", "lsllocaltimestamp")


def read_contents(path: Path, options: ReadOptions) -> FileContents | None:
    """Read an EA file, or a directory's only one, with the other tags' files beside it.

    Returns None if there is no such file, or it has no column `EmotiBitTimestamp`.
    """
    if path.is_dir():
        eda_paths = sorted(path.glob(f"[!.]*{EDA_SUFFIX}"))
        if len(eda_paths) > 1:
            raise InputError(f"{path} holds {len(eda_paths)} EmotiBit recordings; give one _EA.csv")
        return read_contents(eda_paths[0], options) if eda_paths else None
    if (header := _find_header(read_first_lines(path))) is None:
        return None
    names = [*map(normalize_label, header.cells)]
    if "ea" not in names:
        return _read_other_tag(path, header)
    table, eda_timestamps_s = _read_rows(path, header)
    if np.ptp(eda_timestamps_s) < (len(eda_timestamps_s) - 1) / _MAX_RATE_HZ:
        raise InputError(f"{path}: EmotiBitTimestamp is not in milliseconds; parse it again")
    clock_ratio = _estimate_clock_ratio(table, eda_timestamps_s)
    clock_ratio = clock_ratio or emotibit.infer_clock_ratio(path, eda_timestamps_s)

    def convert_times(timestamps_s: FloatArray) -> FloatArray:
        return clock_ratio * (timestamps_s - float(eda_timestamps_s[0]))

    def load_column(column: int) -> ChannelSamples:
        times_s = convert_times(eda_timestamps_s)
        eda_rate_hz = options.rate_hz or emotibit.measure_tag_rate(path, "EA", times_s)
        return ChannelSamples(table.parse_numbers(column), eda_rate_hz, times_s)

    def load_sibling(tag: str) -> ChannelSamples:
        sibling_header = _find_header(read_first_lines(siblings[tag]))
        if sibling_header is None or tag not in sibling_header.cells:
            raise InputError(f"{siblings[tag]} lacks the column EmotiBitTimestamp or {tag}")
        sibling, timestamps_s = _read_rows(siblings[tag], sibling_header)
        times_s = convert_times(timestamps_s)
        values = sibling.parse_numbers(sibling.header.index(tag))
        return ChannelSamples(
            values, emotibit.measure_tag_rate(siblings[tag], tag, times_s), times_s
        )

    def load_markers() -> list[EventMarker]:
        tags = [tag for tag in emotibit.NOTE_TAGS if tag in siblings]
        notes = [note for tag in tags for note in _read_notes(siblings[tag], tag)]
        times_s = convert_times(np.array([note.time_s for note in notes]))
        return [*map(EventMarker, times_s.tolist(), (note.label for note in notes))]

    siblings = _find_siblings(path)
    channels = [FileChannel("EA", "uS", partial(load_column, names.index("ea")), "eda")]
    channels += [
        FileChannel(label, unit, partial(load_sibling, tag))
        for tag, (label, unit) in emotibit.CHANNELS.items()
        if tag in siblings and tag != "EA"
    ]
    get_origin_s = partial(_get_origin_s, table, eda_timestamps_s)
    return FileContents(channels, load_markers, get_origin_s=get_origin_s)


def _read_other_tag(path: Path, header: TableHeader) -> FileContents | None:
    """Read a file that is not the EDA's by itself."""
    tag = header.cells[-1]
    if tag in emotibit.NOTE_TAGS:
        raise InputError(f"{path} holds an EmotiBit's {tag}, not a signal; give *{EDA_SUFFIX}")
    if tag not in emotibit.CHANNELS:
        return None
    table, timestamps_s = _read_rows(path, header)
    clock_ratio = _estimate_clock_ratio(table, timestamps_s) or 1.0
    times_s = clock_ratio * (timestamps_s - timestamps_s[0])
    values = table.parse_numbers(len(header.cells) - 1)
    samples = ChannelSamples(values, emotibit.measure_tag_rate(path, tag, times_s), times_s)
    channel = FileChannel(*emotibit.CHANNELS[tag], lambda: samples)
    return FileContents([channel], get_origin_s=partial(_get_origin_s, table, timestamps_s))


def _get_origin_s(table: DelimitedTable, timestamps_s: FloatArray) -> float:
    """Return the first row's Unix time, or else its device time."""
    for column, label in enumerate(table.header):
        if (
            normalize_label(label) in _HOST_TIMES[:2]
            and (unix_s := table.parse_numbers(column)[0]) > 0
        ):
            return float(unix_s)
    return float(timestamps_s[0])


def _find_header(lines: list[str]) -> TableHeader | None:
    if not any(_DEVICE_TIME in line.lower() for line in lines):
        return None
    return find_header(lines, lambda cell: normalize_label(cell) == _DEVICE_TIME)


def _find_siblings(path: Path) -> dict[str, Path]:
    if not path.name.endswith(EDA_SUFFIX):
        return {}
    stem = path.name.removesuffix(EDA_SUFFIX)
    tags = (*emotibit.CHANNELS, *emotibit.NOTE_TAGS)
    return {tag: file for tag in tags if (file := path.with_name(f"{stem}_{tag}.csv")).is_file()}


def _read_rows(path: Path, header: TableHeader) -> tuple[DelimitedTable, FloatArray]:
    """Return the table and its device timestamps in seconds."""
    column = [*map(normalize_label, header.cells)].index(_DEVICE_TIME)
    table = remove_text_rows(read_table(path, header), column)
    timestamps_s = table.parse_numbers(column) / 1000
    # Packets may overlap by a few samples.
    is_valid = timestamps_s >= np.fmax.accumulate(timestamps_s) - 1.0
    for line in table.cells.index[~(is_valid & np.isfinite(timestamps_s))]:
        raise table.create_error(
            line, "EmotiBitTimestamp is missing or runs backwards; parse it again"
        )
    return table, timestamps_s


def _estimate_clock_ratio(table: DelimitedTable, timestamps_s: FloatArray) -> float | None:
    """Return host seconds per device second, or None if no column has usable host times."""
    centered_s = timestamps_s - timestamps_s.mean()
    low, high = emotibit.CLOCK_RATIO_RANGE
    for column, label in enumerate(table.header):
        if normalize_label(label) in _HOST_TIMES and centered_s.any():
            with suppress(InputError), np.errstate(all="ignore"):
                host_s = table.parse_numbers(column)
                ratio = float(centered_s @ (host_s - host_s[0]) / (centered_s @ centered_s))
                if low < ratio < high:
                    return ratio
    return None


def _read_notes(path: Path, tag: str) -> list[EventMarker]:
    """Return notes at device times in seconds. Their rows have more cells than the header."""
    header = _find_header(read_first_lines(path))
    names = [*map(normalize_label, header.cells)] if header else []
    if header is None or "datareliability" not in names:
        raise InputError(f"{path} lacks the column EmotiBitTimestamp or DataReliability")
    notes = []
    with open_text(path) as file:
        for line in file.readlines()[header.line :]:
            cells = split_line(line, header.separator)
            if text := emotibit.parse_note(tag, cells[names.index("datareliability") + 1 :]):
                with suppress(ValueError):
                    notes.append(EventMarker(float(cells[names.index(_DEVICE_TIME)]) / 1000, text))
    return notes
