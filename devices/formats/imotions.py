"""An iMotions sensor export, in which each row belongs to only some of the sensors.

Up to version 7, labels end with `(unit) (device)`, `EventSource` names a row's devices, and the
other devices' cells repeat their last value. Later versions leave those cells empty.
"""

import re
import unicodedata
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.core.signals import EventMarker, SignalKind, infer_kind
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents, ReadOptions
from eccrine.devices.formats.delimited import (
    DelimitedTable,
    TableHeader,
    read_first_lines,
    read_table,
    remove_text_rows,
    split_line,
)
from eccrine.devices.formats.sampling_rate import measure_rate

_LABEL = re.compile(  # a unit may have parentheses of its own: m/(sec^2)
    r"(?P<name>.*?) *(?:\((?P<unit>[^()]*(?:\([^()]*\))?)\) *)??(?:\((?P<device>[^()]*)\))?"
)
_SIGNATURE = re.compile(r"\beventsource\b|timestamp cal \(msecs\) \(", re.IGNORECASE)
_DATE_TIME = re.compile(r"\d{8}_\d{9}")
_CALIBRATED_EDA = re.compile(r"gsr (conductance |resistance )?cal")
_RESPONDENT_COLUMNS = ("name", "respondent name", "respondent")
_MARKER_COLUMNS = ("stimulusname", "markername", "markertext", "livemarker", "postmarker")


def read_contents(path: Path, options: ReadOptions) -> FileContents | None:
    """Return None unless a line has `Timestamp`, and `EventSource` or a device's timestamp."""
    lines = read_first_lines(path)
    if (header := _find_header(lines)) is None:
        return None
    names = [normalize_label(label) for label in header.cells]
    table = remove_text_rows(read_table(path, header), names.index("timestamp"))
    for name in set(names).intersection(_RESPONDENT_COLUMNS):
        if (count := table.cells[names.index(name)].nunique()) > 1:
            raise InputError(f"{path} holds {count} respondents; export one file for each")
    labels = [_parse_label(label) for label in header.cells]
    stated_units = _read_unit_row(lines, header)
    units = [unit or stated_units.get(k) for k, (_, unit, _) in enumerate(labels)]
    kinds = _classify_columns([name for name, _, _ in labels], units)

    def select_rows(column: int) -> NDArray[np.bool_]:
        has_value: NDArray[np.bool_] = table.cells[column].notna().to_numpy()
        device = labels[column][2]
        if not device:
            return has_value
        is_sample = has_value & _select_device_rows(table, names, device)
        if "eventsource" in names:
            # Other devices' rows repeat the value, so a new one under a unique source is a sample
            # whose source is corrupt.
            cells, sources = table.cells[column], table.get_text(names.index("eventsource"))
            is_new = (cells != cells.ffill().shift()) & ~sources.duplicated(keep=False)
            is_sample |= has_value & is_new.to_numpy(bool)
        return is_sample

    @cache
    def get_times_s() -> FloatArray:
        times_s = _read_times_s(table, names.index("timestamp"))
        # The origin is the first sample of EDA or ECG; other sensors' rows may precede it.
        columns = [k for k, kind in enumerate(kinds) if kind in ("eda", "ecg")]
        starts_s = [times_s[rows].min() for rows in map(select_rows, columns) if rows.any()]
        return times_s - float(min(starts_s, default=times_s.min()))

    def load_samples(column: int) -> ChannelSamples:
        rows = np.flatnonzero(select_rows(column))
        if len(rows) == 0:
            return ChannelSamples(np.empty(0), 0.0)
        rows = rows[np.argsort(get_times_s()[rows], kind="stable")]
        times_s = get_times_s()[rows]
        return ChannelSamples(
            table.parse_numbers(column)[rows], measure_rate(path, times_s), times_s
        )

    channels = [
        FileChannel(label, units[k], partial(load_samples, k), kinds[k])
        for k, label in enumerate(header.cells)
    ]
    return FileContents(channels, lambda: _read_markers(table, names, get_times_s()))


def _find_header(lines: list[str]) -> TableHeader | None:
    for number, line in enumerate(lines, 1):
        for separator in "\t;," if _SIGNATURE.search(line) else "":
            cells = [cell.strip() for cell in split_line(line, separator)]
            if "timestamp" in map(normalize_label, cells):
                return TableHeader(cells, separator, number)
    return None


def _parse_label(label: str) -> tuple[str, str | None, str | None]:
    """Return the normalized name, the unit and the device."""
    match = _LABEL.fullmatch(unicodedata.normalize("NFKC", label))
    if match is None:
        return normalize_label(label), None, None
    return normalize_label(match["name"]), match["unit"], match["device"]


def _read_unit_row(lines: list[str], header: TableHeader) -> dict[int, str]:
    for line in lines[: header.line]:
        cells = split_line(line, header.separator)
        if len(cells) > 1 and normalize_label(cells[0]) == "unit":
            return {k: cell.strip() for k, cell in enumerate(cells) if k and cell.strip()}
    return {}


def _classify_columns(names: list[str], units: list[str | None]) -> list[SignalKind | None]:
    """A Shimmer's EDA is exported as counts, resistance and conductance; only the last is used."""
    eda_columns = {k for k, name in enumerate(names) if _CALIBRATED_EDA.fullmatch(name)}
    conductance_columns = {
        k
        for k in eda_columns
        if not re.search("resistance|ohm", normalize_label(f"{names[k]} {units[k]}"))
    }
    kinds: list[SignalKind | None] = [None] * len(names)
    for k, name in enumerate(names):
        if k in (conductance_columns or eda_columns):
            kinds[k] = "eda"
        elif name.endswith((" cal", " alg")) and infer_kind(name) != "eda":  # not RAW
            kinds[k] = infer_kind(name)
    return kinds


def _select_device_rows(table: DelimitedTable, names: list[str], device: str) -> NDArray[np.bool_]:
    """Return the rows that `device` sent, by `EventSource` or else by its own timestamp."""
    if "eventsource" in names:
        codes, sources = pd.factorize(table.get_text(names.index("eventsource")))
        # `Shimmer` must not match `Shimmer 2`, so a match at the end of a source is preferred.
        for pattern in (rf"(^|[| ]){re.escape(device)} *(\||$)", re.escape(device)):
            is_device = np.array([bool(re.search(pattern, source, re.I)) for source in sources])
            if is_device.any() or (len(sources) == 1 and sources[0]):
                return np.asarray(is_device[codes] | (len(sources) == 1))
    for column, label in enumerate(table.header):
        if _parse_label(label)[::2] == ("timestamp cal", device):
            return np.asarray(np.diff(table.parse_numbers(column), prepend=np.nan) != 0)
    raise InputError(
        f"{table.path}: no EventSource names the device {device!r}, so its samples cannot be "
        "told from repeated values; export that sensor alone, with its Timestamp CAL"
    )


def _read_times_s(table: DelimitedTable, column: int) -> FloatArray:
    if _DATE_TIME.fullmatch(str(table.cells[column].iloc[0]).strip()):
        dates = pd.to_datetime(table.get_text(column), format="%Y%m%d_%H%M%S%f", errors="coerce")
        times_s = np.array((dates - dates.iloc[0]).dt.total_seconds(), np.float64)
    else:
        times_s = table.parse_numbers(column) / 1000
    for line in table.cells.index[~np.isfinite(times_s)]:
        raise table.create_error(line, "Timestamp is neither milliseconds nor yyyyMMdd_HHmmssSSS")
    return times_s


def _read_markers(
    table: DelimitedTable, names: list[str], times_s: FloatArray
) -> list[EventMarker]:
    """Return the onset of each stimulus and each marker."""
    markers: list[EventMarker] = []
    for column in (k for k, name in enumerate(names) if name in _MARKER_COLUMNS):
        text = table.get_text(column)
        is_onset = ((text != text.shift()) & (text != "")).to_numpy(bool)
        markers += map(EventMarker, times_s[is_onset].tolist(), text[is_onset])
    if {"slideevent", "sourcestimuliname"} <= set(names):
        is_onset = (table.get_text(names.index("slideevent")) == "StartMedia").to_numpy(bool)
        stimuli = table.get_text(names.index("sourcestimuliname"))
        markers += map(EventMarker, times_s[is_onset].tolist(), stimuli[is_onset])
    return markers
