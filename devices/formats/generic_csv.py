"""A CSV with a header such as `time,eda`, as Shimmer and Muse export."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label, parse_electrode
from eccrine.core.signals import SIGNAL_SPECS, EventMarker, SignalSpec, infer_kind
from eccrine.core.units import convert_to_standard_unit, is_valid_unit, parse_label_unit
from eccrine.devices.channel_resolver import parse_option_entries
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents, ReadOptions
from eccrine.devices.formats.delimited import (
    DelimitedTable,
    TableHeader,
    find_header,
    read_first_lines,
    read_table,
    remove_text_rows,
    split_line,
)
from eccrine.devices.formats.sampling_rate import UNITS_PER_SECOND, measure_rate
from eccrine.devices.formats.time_column import TIME_LABEL, parse_time_column, parse_time_origin
from eccrine.devices.formats.triggers import find_trigger_markers, is_trigger_label

_MARKER_COLUMN = re.compile(r"(?:markers?|events?|elements) ?\d*")
_MIN_SPARSE_COUNT = 10
_MAX_MARKER_LABELS = 100
_JITTER_S = 0.1  # a larger backward step means that the rows are out of order
_MUSE = {"TP9", "AF7", "AF8", "TP10"}
_MUSE_RATE_HZ = 256.0


def read_contents(
    path: Path, options: ReadOptions, content: bytes | None = None
) -> FileContents | None:
    """Return None if no header names a signal or the time. `content` replaces the file's bytes."""
    lines, rate_hz = read_first_lines(path, content), options.rate_hz
    selected_labels = {
        normalize_label(name) for _, name in parse_option_entries(options.channel)
    } - {""}

    def is_known(label: str) -> bool:
        return bool(
            infer_kind(label)
            or normalize_label(label) in selected_labels
            or TIME_LABEL.fullmatch(normalize_label(label))
        )

    if (header := find_header(lines, is_known)) is None:
        return None
    if re.match(r"\d{9}|\d{4}-\d\d-\d\d", header.cells[0]):
        return None  # an E4's IBI.csv starts with a time and "IBI"
    names = [normalize_label(label) for label in header.cells]
    units = _parse_units_row(lines, header)
    if units:
        header = header._replace(line=header.line + 1)
        units = {k: unit for k, unit in units.items() if unit != "-"}
    if "emotibittimestamp" in names:
        units = {names.index("emotibittimestamp"): "ms"}
    time_columns = [k for k, name in enumerate(names) if TIME_LABEL.fullmatch(name)]
    # The first is the signal whose rate `rate_hz` gives.
    signal_columns = [k for k, name in enumerate(names) if name in selected_labels] + [
        k
        for kind in SIGNAL_SPECS
        for k, label in enumerate(header.cells)
        if infer_kind(label) == kind
    ]
    selected_kinds = {
        normalize_label(name): kind for kind, name in parse_option_entries(options.channel)
    }
    event_specs = {
        k: SIGNAL_SPECS[kind]
        for k in signal_columns
        if (kind := selected_kinds.get(names[k]) or infer_kind(header.cells[k]))
        and SIGNAL_SPECS[kind].is_event_series
    }
    sampled_columns = [k for k in signal_columns if k not in event_specs]
    marker_columns = [
        k
        for k, name in enumerate(names)
        if _MARKER_COLUMN.fullmatch(name) or is_trigger_label(name)
    ]
    full_table = read_table(path, header, content=content)
    # A caption such as `Mean` replaces the time, or else the first column's number.
    is_first_numeric = bool(re.match(r"[-+]?\d", str(full_table.cells[0].iloc[0])))
    first_columns = [0] if is_first_numeric and 0 not in marker_columns else []
    key_column = [*time_columns, *first_columns, *signal_columns, 0][0]
    full_table = _remove_count_row(remove_text_rows(full_table, key_column))
    is_sample: NDArray[np.bool_]
    if is_mind_monitor := {"raw tp9", "elements"} <= set(names):
        # Its events have rows of their own, whose timestamps are not ordered with the samples'.
        is_sample = full_table.cells[names.index("raw tp9")].notna().to_numpy()
    else:
        is_sample = ~_find_event_rows(full_table, marker_columns, signal_columns)
    sampled_rows = is_sample
    if event_specs and sampled_columns:  # an event may have a row of its own
        has_event = full_table.cells[[*event_specs]].notna().any(axis=1).to_numpy()
        has_sample = full_table.cells[sampled_columns].notna().any(axis=1).to_numpy()
        sampled_rows = is_sample & (has_sample | ~has_event)
    interval_columns = [k for k, spec in event_specs.items() if spec.unit == "s"]

    @cache
    def select_rows(column: int) -> NDArray[np.bool_]:
        """The rows of `column`'s samples. Empty cells are missing samples, unless it is sparse."""
        has_value: NDArray[np.bool_] = full_table.cells[column].notna().to_numpy()
        if column in event_specs:
            return is_sample & has_value
        return sampled_rows & has_value if _is_sparse(has_value[sampled_rows]) else sampled_rows

    first_rows = select_rows(signal_columns[0]) if signal_columns else is_sample

    @cache
    def get_timestamps_s() -> FloatArray:
        if not is_sample.any():
            raise InputError(f"{path} holds no usable signal: it has only events")
        if rate_hz is not None:
            return np.asarray(np.maximum(np.cumsum(first_rows) - 1, 0) / rate_hz)
        if interval_columns and not (time_columns or sampled_columns):
            column = interval_columns[0]
            return _accumulate_intervals(full_table, column, event_specs[column], units.get(column))
        times_s = parse_time_column(full_table, units)
        if is_mind_monitor:
            times_s[is_sample] = np.sort(times_s[is_sample])
        timestamps_s = times_s[is_sample]
        if (is_backward := timestamps_s < np.maximum.accumulate(timestamps_s) - _JITTER_S).any():
            raise full_table.create_error(
                full_table.cells.index[is_sample][np.argmax(is_backward)],
                "the time runs backwards; split the file there if another recording starts, "
                "or else sort the rows by time",
            )
        return times_s

    has_times = bool(time_columns) and rate_hz is None

    def get_start_s() -> float:
        # A list of intervals starts at the beat that begins the first.
        return float(get_timestamps_s()[is_sample][0]) if has_times else 0.0

    @cache
    def get_row_times_s() -> FloatArray:
        return get_timestamps_s() - get_start_s()

    def get_origin_s() -> float:
        return get_start_s() + parse_time_origin(full_table) if has_times else 0.0

    def compute_timing(rows: NDArray[np.bool_]) -> tuple[float, FloatArray]:
        times_s = get_row_times_s()[rows]
        if rate_hz is not None:
            return rate_hz * float(rows.sum() / first_rows.sum()), times_s
        measured_hz = measure_rate(path, times_s)
        is_muse = {parse_electrode(label) for label in header.cells} - {None} == _MUSE
        if is_muse and abs(measured_hz / _MUSE_RATE_HZ - 1) < 0.1:
            measured_hz = _MUSE_RATE_HZ
        return measured_hz, times_s

    get_dense_timing = cache(partial(compute_timing, sampled_rows))

    def load_samples(column: int) -> ChannelSamples:
        rows = select_rows(column)
        values = replace(full_table, cells=full_table.cells.loc[rows, [column]]).parse_numbers(
            column
        )
        if column in event_specs:
            return ChannelSamples(values, 0.0, get_row_times_s()[rows])
        return ChannelSamples(
            values, *(get_dense_timing() if rows is sampled_rows else compute_timing(rows))
        )

    def load_markers() -> list[EventMarker]:
        markers, triggers = [], []
        for column in marker_columns:
            if (values := _read_trigger_values(full_table, column)) is None:
                markers += _extract_markers(full_table, column, get_row_times_s())
            else:
                load_trigger = partial(
                    ChannelSamples, values, get_dense_timing()[0], get_row_times_s()
                )
                triggers.append(FileChannel(header.cells[column], None, load_trigger))
        return markers + find_trigger_markers(triggers)

    channels = [
        FileChannel(label, units.get(k), partial(load_samples, k))
        for k, label in enumerate(header.cells)
    ]
    return FileContents(channels, load_markers, get_origin_s=get_origin_s)


def _accumulate_intervals(
    table: DelimitedTable, column: int, spec: SignalSpec, unit: str | None
) -> FloatArray:
    """Return the time of the beat that ends each interval, for a table without times."""
    first_column = pd.to_numeric(table.get_text(0).str.replace(",", "."), errors="coerce")
    steps = np.diff(first_column.to_numpy(float))
    if column > 0 and (steps > 0).all() and (steps != 1).any():  # steps of 1 are row numbers
        raise InputError(f"{table.path} has no time column; if the first is one, name it time")
    unit = unit or parse_label_unit(table.header[column], spec.kind) or spec.default_unit or "s"
    if not is_valid_unit(unit, spec.kind):
        raise InputError(f"{table.path} gives its intervals in {unit!r}; expected s or ms")
    intervals_s = convert_to_standard_unit(table.parse_numbers(column), unit, spec.kind)
    for line in table.cells.index[~((intervals_s >= 0) & (intervals_s < np.inf))]:
        raise table.create_error(line, "the interval is missing, so later beats have no time")
    return np.cumsum(intervals_s)


def _remove_count_row(table: DelimitedTable) -> DelimitedTable:
    """Remove a first row that gives each channel's sample count, as under AcqKnowledge's `CH1`."""
    columns = [
        k
        for k, label in enumerate(table.header)
        if re.fullmatch(r"ch ?\d+", normalize_label(label))
    ]
    count = str(len(table.cells) - 1)
    first_row = [str(table.cells[k].iloc[0]).removesuffix(".0").split() for k in columns]
    is_counts = bool(columns) and all(cell[:1] == [count] for cell in first_row)
    return replace(table, cells=table.cells.iloc[1:]) if is_counts and count != "0" else table


def _find_event_rows(
    table: DelimitedTable, marker_columns: list[int], signal_columns: list[int]
) -> NDArray[np.bool_]:
    """Return the rows with a marker and no sample, unless some row has both."""
    has_marker = table.cells[marker_columns].notna().any(axis=1).to_numpy()
    has_signal = table.cells[signal_columns].notna().any(axis=1).to_numpy()
    are_separate = bool(signal_columns) and not (has_marker & has_signal).any()
    return np.asarray(has_marker & are_separate)


def _is_sparse(has_value: NDArray[np.bool_]) -> bool:
    """Whether nearly every value is followed by an empty cell: the rows are a faster sensor's."""
    value_count = int(has_value.sum())
    isolated_count = int((has_value[:-1] & ~has_value[1:]).sum())
    return value_count >= _MIN_SPARSE_COUNT and isolated_count > 0.9 * value_count


def _read_trigger_values(table: DelimitedTable, column: int) -> FloatArray | None:
    """Return the values of a sampled trigger line, or None for a column of marker labels."""
    with suppress(InputError):
        values = table.parse_numbers(column)
        # A noisy analog input may also be called `marker`.
        is_analog = len(np.unique(values[values != values.round()])) > _MAX_MARKER_LABELS
        is_line = is_analog or not _MARKER_COLUMN.fullmatch(normalize_label(table.header[column]))
        if is_line and np.isfinite(values).all():
            return values
    return None


def _parse_units_row(lines: list[str], header: TableHeader) -> dict[int, str]:
    """Return the units by column, if the line below the header has them. "-" means none."""
    cells = split_line("".join(lines[header.line : header.line + 1]), header.separator)
    units = {k: unit for k, cell in enumerate(cells) if (unit := cell.strip("()[] "))}
    if any(re.match(r"[-+]?[.,]?\d", unit) for unit in units.values()):
        return {}
    is_named = any(
        unit == "-" or normalize_label(unit) in UNITS_PER_SECOND or is_valid_unit(unit, kind)
        for unit in units.values()
        for kind in SIGNAL_SPECS
    )
    return units if is_named else {}


def _extract_markers(table: DelimitedTable, column: int, times_s: FloatArray) -> list[EventMarker]:
    """Return a marker wherever `column` changes to a value that is neither empty nor 0."""
    text = table.get_text(column).str.removesuffix(".0")
    is_onset = ((text != text.shift()) & ~text.isin(("", "0"))).to_numpy(bool)
    return [*map(EventMarker, times_s[is_onset].tolist(), text[is_onset])]
