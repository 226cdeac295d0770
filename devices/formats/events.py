"""Markers in a table of their own, such as a BIDS events.tsv."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.core.signals import EventMarker, Recording
from eccrine.devices.formats.delimited import DelimitedTable, find_table
from eccrine.devices.formats.sampling_rate import UNITS_PER_SECOND

log = logging.getLogger(__name__)

DEFAULT_LABEL = "event"

_TIME_COLUMN = re.compile(
    rf"(onset|onset time|time|timestamp)s?(?: (?:in )?({'|'.join(UNITS_PER_SECOND)}))?"
)
# In order of preference.
_LABEL_COLUMNS = (
    *("label", "trial type", "marker", "condition", "value", "event", "event name", "name"),
    *("event type", "trigger", "stimulus", "code", "description", "annotation", "type"),
)
_NON_LABEL_COLUMN = re.compile(r"(duration|offset|end|stop|sample|response time|index)\b|$")
_MARGIN_S = 1.0
# An event later than this multiple of the recording's duration indicates a wrong time unit.
_MAX_DURATION_RATIO = 10


def read_events(path: Path, start_time_s: float = 0.0) -> tuple[EventMarker, ...]:
    """Return the table's markers in seconds from the first sample, sorted by time.

    `start_time_s` is the BIDS StartTime of the recording, and applies only to an `onset` column.
    """

    def is_known(cell: str) -> bool:
        return normalize_label(cell) in _LABEL_COLUMNS or bool(
            _TIME_COLUMN.fullmatch(normalize_label(cell))
        )

    table = find_table(path, is_known, as_text=True)
    names = [normalize_label(cell) for cell in table.header] if table else []
    matches = [match for match in map(_TIME_COLUMN.fullmatch, names) if match]
    if table is None or not matches:
        raise InputError(f"{path} needs a header such as time,label, with times in seconds")
    match = min(matches, key=lambda match: not match[1].startswith("onset"))
    times_s = table.parse_numbers(names.index(match[0])) / UNITS_PER_SECOND[match[2] or "s"]
    for line in table.cells.index[~np.isfinite(times_s)]:
        raise table.create_error(line, "it has no time")
    if match[1] == "onset":
        times_s -= start_time_s
    return tuple(sorted(map(EventMarker, times_s.tolist(), _read_labels(table, names))))


def read_recording_events(path: Path, recording: Recording) -> tuple[EventMarker, ...]:
    """Return the table's markers on the time line of `recording`.

    Raises InputError if they cannot belong to it, and logs a warning if only some lie outside it.
    """
    markers, duration_s = read_events(path, recording.start_time_s), recording.duration_s
    outside_count = _count_markers_outside(markers, duration_s)
    last_s = markers[-1].time_s
    fits_as_ms = markers[0].time_s >= 0 and duration_s < last_s <= 1000 * duration_s
    if outside_count == len(markers) or (fits_as_ms and last_s > _MAX_DURATION_RATIO * duration_s):
        hint = "; if they are milliseconds, name the column time_ms" if fits_as_ms else ""
        raise InputError(
            f"{path}: the events ({markers[0].time_s:.10g} to {last_s:.10g} s) lie outside the "
            f"recording (0 to {duration_s:g} s); times are seconds from its first sample{hint}"
        )
    warn_of_markers_outside(path, markers, duration_s)
    return markers


def warn_of_markers_outside(path: Path, markers: Sequence[EventMarker], duration_s: float) -> None:
    """Log one warning if any of the sorted `markers` lies outside [0, `duration_s`]."""
    if outside_count := _count_markers_outside(markers, duration_s):
        log.warning(
            "%s: %d of %d markers lie outside the recording (0 to %g s); they span %g to %g s",
            *(path, outside_count, len(markers), duration_s, markers[0].time_s, markers[-1].time_s),
        )


def _count_markers_outside(markers: Sequence[EventMarker], duration_s: float) -> int:
    return sum(not -_MARGIN_S <= marker.time_s <= duration_s + _MARGIN_S for marker in markers)


def _read_labels(table: DelimitedTable, names: list[str]) -> list[str]:
    columns = [names.index(name) for name in _LABEL_COLUMNS if name in names][:1] or [
        column
        for column, name in enumerate(names)
        if not (_TIME_COLUMN.fullmatch(name) or _NON_LABEL_COLUMN.match(name))
    ]
    if len(columns) == 1:
        return [label or DEFAULT_LABEL for label in table.get_text(columns[0])]
    if columns:
        log.warning(
            "%s: every event is labelled %r; rename one of the columns %s to label",
            *(table.path, DEFAULT_LABEL, ", ".join(repr(table.header[k]) for k in columns)),
        )
    return [DEFAULT_LABEL] * len(table.cells)
