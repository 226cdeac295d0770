"""Find and parse the time column of a delimited table."""

import re

import numpy as np
import pandas as pd

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.devices.formats.delimited import DelimitedTable
from eccrine.devices.formats.sampling_rate import UNITS_PER_SECOND

# Matches a normalized label. Its group is the unit.
TIME_LABEL = re.compile(
    r"(?:t|times?|(?:unix |lsl |sensor )?time ?stamps?|date ?time|elapsed(?: time)?|seconds"
    r"|(?:\w+ ){1,3}timestamp(?:sync)? (?:(?:formatted)?unix )?cal|emotibittimestamp)"
    rf"(?: (?:utc|unix))?(?: (?:in )?({'|'.join(UNITS_PER_SECOND)}))?"
)


def parse_time_column(table: DelimitedTable, units: dict[int, str]) -> FloatArray:
    """Return the first time column in seconds, with shape (row_count,). `units` is by column."""
    matches = [
        (k, TIME_LABEL.fullmatch(normalize_label(label))) for k, label in enumerate(table.header)
    ]
    column, match = next(((k, match) for k, match in matches if match), (0, None))
    if match is None:
        raise InputError(f"{table.path} has no time column; give its sampling rate with `rate_hz`")
    if ":" in str(table.cells[column].iloc[0]):
        times_s = _parse_datetimes(table.get_text(column))
    else:
        times, unit = (
            table.parse_numbers(column),
            match[1] or normalize_label(units.get(column, "")),
        )
        if unit and unit not in UNITS_PER_SECOND:
            raise InputError(f"{table.path} gives its times in {unit!r}; use `rate_hz`")
        # Only Unix time is this large, and its magnitude gives its unit.
        unix_units_per_s = next((n for n in (1e3, 1e6, 1e9) if 1e9 * n < times[0] < 4e9 * n), 1)
        times_s = times / UNITS_PER_SECOND.get(unit, unix_units_per_s)
    if not (is_time := np.abs(times_s) < 1e12).all():
        line = table.cells.index[np.argmin(is_time)]
        raise table.create_error(
            line, "the time is missing or unreadable; correct or delete the row"
        )
    return times_s


def _parse_datetimes(text: pd.Series) -> FloatArray:
    """Return seconds from the first cell of a column of dates or times of day."""
    period_s = 86400
    if re.fullmatch(r"\d+:\d+[.,]\d+", text.iloc[0]):
        # Minutes and seconds, which is how a spreadsheet shows fractions of a second.
        text, period_s = "00:" + text, 3600
    dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if dates.notna().all():
        return _to_elapsed_seconds(dates)
    # Other date formats are slow to parse, so each whole minute is parsed only once.
    seconds = r"((?:^|\D)\d\d?:\d\d?):([0-5]?\d(?:[.,]\d+)?)\b"
    seconds_s = text.str.extract(seconds)[1].fillna("0").str.replace(",", ".").to_numpy(float)
    minute_indices, minutes = pd.factorize(text.str.replace(seconds, r"\1:00", n=1, regex=True))
    candidates_s = [
        _to_elapsed_seconds(
            pd.to_datetime(
                pd.Series(minutes), format="mixed", dayfirst=dayfirst, utc=True, errors="coerce"
            )
        )
        for dayfirst in (False, True)
    ]
    # Day and month matter only across midnight, where the wrong order jumps by weeks.
    times_s: FloatArray = (
        min(candidates_s, key=lambda candidate_s: float(np.ptp(candidate_s)))[minute_indices]
        + seconds_s
    )
    # Without a date, the clock wraps at midnight or on the hour.
    is_rollover = np.abs(np.diff(times_s, prepend=0) + period_s) < 5
    is_dated = re.search(r"\d[-/.]\d+[-/.]\d|[a-z]{3}", text.iloc[0], re.IGNORECASE)
    return times_s if is_dated else times_s + period_s * np.cumsum(is_rollover)


def _to_elapsed_seconds(dates: pd.Series) -> FloatArray:
    return np.array((dates - dates.iloc[0]).dt.total_seconds(), np.float64)


def parse_time_origin(table: DelimitedTable) -> float:
    """Return the Unix time that `parse_time_column` omits from a column of ISO dates, or 0."""
    labels = [TIME_LABEL.fullmatch(normalize_label(label)) for label in table.header]
    text = str(table.cells[next(k for k, match in enumerate(labels) if match)].iloc[0])
    date = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    return float(date.timestamp()) if ":" in text and pd.notna(date) else 0.0
