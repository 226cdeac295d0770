"""A list of beat intervals without a header, as Kubios reads and chest strap apps export."""

import logging
import re
from pathlib import Path

import numpy as np

from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents, ReadOptions
from eccrine.devices.formats.delimited import TableHeader, read_first_lines, read_table

log = logging.getLogger(__name__)

_NUMBER_LINE = re.compile(r'"?\d{1,5}(?:[.,]\d+)?(?:[eE][-+]?\d+)?"?[,;\s]*')
_INTERVAL_WORD = re.compile(r"\b(rri?|r r|ibi|nni?|ppi|hrv)\d*\b")
_MEDIAN_RANGE_S = (0.3, 2.0)
# The median successive difference of intervals, relative to their median. EDA is smoother.
_VARIABILITY_RANGE = (0.005, 0.15)
_MIN_UNNAMED_COUNT = 10


def read_contents(path: Path, options: ReadOptions) -> FileContents | None:
    """Return None unless the lines are single numbers that can be intervals in s or ms."""
    lines = [line.strip() for line in read_first_lines(path)]
    start = next((k for k, line in enumerate(lines) if _NUMBER_LINE.fullmatch(line)), None)
    if start is None or options.rate_hz is not None:
        return None
    if not all(map(_NUMBER_LINE.fullmatch, filter(None, lines[start : start + 5]))):
        return None
    separator = "," if lines[start].endswith(",") else ";"
    table = read_table(path, TableHeader(["RR"], separator, start))
    values = table.parse_numbers(0)
    for line in table.cells.index[~((values >= 0) & (values < np.inf))]:
        raise table.create_error(line, "the interval is missing, so later beats have no time")
    unit, units_per_s = ("ms", 1000) if np.median(values) > 100 else ("s", 1)
    if not _MEDIAN_RANGE_S[0] <= np.median(values) / units_per_s <= _MEDIAN_RANGE_S[1]:
        return None
    description = " ".join([path.stem, path.suffix, options.channel or "", *lines[:start]])
    if not _INTERVAL_WORD.search(normalize_label(description)):
        if len(values) < _MIN_UNNAMED_COUNT:
            return None
        variability = np.median(np.abs(np.diff(values))) / np.median(values)
        if not _VARIABILITY_RANGE[0] < variability < _VARIABILITY_RANGE[1]:
            raise InputError(f"{path} has no header; add one, such as rr for beat intervals or eda")
        log.warning("%s has no header, and is read as beat intervals in %s", path, unit)
    if any(lines[:start]):
        log.warning("%s: ignoring the text above line %d", path, start + 1)
    samples = ChannelSamples(values, 0.0, np.cumsum(values) / units_per_s)
    return FileContents([FileChannel("RR", unit, lambda: samples)])
