"""AcqKnowledge's text export: a preamble, a row of channel numbers, and a row of sample counts."""

import logging
import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from eccrine.core.errors import InputError
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents, ReadOptions
from eccrine.devices.formats.delimited import (
    TableHeader,
    read_first_lines,
    read_table,
    remove_text_rows,
    split_line,
)
from eccrine.devices.formats.triggers import find_trigger_markers

log = logging.getLogger(__name__)

_PADDING = '",;\t \n'
_INTERVAL = re.compile(r"(\d*[.,]?\d+(?:e[-+]?\d+)?) (m?)sec/sample", re.IGNORECASE)
_CHANNEL_COUNT = re.compile(r"(\d{1,3}) channels?", re.IGNORECASE)
_CHANNEL_NUMBER = re.compile(r"CH ?\d{1,4}", re.IGNORECASE)
_COUNT_SUFFIX = re.compile(r" samples?$", re.IGNORECASE)
_MIN_SAMPLE_COUNT = 10


def read_contents(path: Path, options: ReadOptions) -> FileContents | None:
    """Return None unless a line such as `0.5 msec/sample` precedes one such as `2 channels`."""
    lines = read_first_lines(path)
    texts = [line.strip(_PADDING) for line in lines]
    interval = next(filter(None, map(_INTERVAL.match, texts)), None)
    count_index = next((k for k, text in enumerate(texts) if _CHANNEL_COUNT.fullmatch(text)), None)
    if interval is None or count_index is None:
        return None
    interval_s = float(interval[1].replace(",", ".")) / (1000 if interval[2] else 1)
    channel_count = int(texts[count_index].split()[0])
    header = _find_channel_header(lines, count_index + 1, channel_count)
    descriptions = texts[count_index + 1 : header.line - 1] if header else []
    if len(descriptions) > 2 * channel_count:  # a blank line may also be a channel's empty unit
        descriptions = [*filter(None, descriptions)]
    if header is None or len(descriptions) != 2 * channel_count or not interval_s > 0:
        raise InputError(
            f"{path}, line {count_index + 1}: expected a name and a unit for each of "
            f"{channel_count} channels, then a row such as CH1,CH2; export it again with its header"
        )
    columns = [k for k, cell in enumerate(header.cells) if _CHANNEL_NUMBER.fullmatch(cell)]
    numbers = [int(header.cells[column][2:]) for column in columns]
    if numbers != sorted(numbers):
        log.warning("%s: its channels are not in order; check that no column has been moved", path)
    table = remove_text_rows(read_table(path, _skip_sample_counts(lines, header, columns)), 0)

    def load_samples(column: int) -> ChannelSamples:
        values = table.parse_numbers(column)
        indices = np.flatnonzero(~np.isnan(values))
        if not 1 < len(indices) <= len(values) // 2 + 1 < len(values):
            return ChannelSamples(values, 1 / interval_s)
        # A slower channel has a value in every n-th row.
        step = float(np.median(np.diff(indices)))
        if step == 1:
            raise InputError(
                f"{path}: {header.cells[column]} fills {len(indices)} of {len(values)} rows, "
                "so its rate is unknown; give the .acq file"
            )
        return ChannelSamples(
            values[indices], 1 / (step * interval_s), indices.astype(float) * interval_s
        )

    described = zip(descriptions[::2], descriptions[1::2], columns, strict=True)
    channels = [
        FileChannel(name, unit, partial(load_samples, column)) for name, unit, column in described
    ]
    return FileContents(channels, partial(find_trigger_markers, channels))


def _find_channel_header(lines: list[str], start: int, channel_count: int) -> TableHeader | None:
    for index in range(start + 2 * channel_count, len(lines)):
        # With one channel, only a trailing separator tells which one is used.
        for separator in sorted("\t;,", key=lambda separator: separator not in lines[index]):
            cells = [cell.strip() for cell in split_line(lines[index], separator)]
            if sum(bool(_CHANNEL_NUMBER.fullmatch(cell)) for cell in cells) == channel_count:
                return TableHeader(cells, separator, index + 1)
    return None


def _skip_sample_counts(lines: list[str], header: TableHeader, columns: list[int]) -> TableHeader:
    """Samples have decimals, so a first row of large integers in `columns` is the counts."""
    for index in range(header.line, len(lines)):
        cells = [
            cell.strip()
            for k, cell in enumerate(split_line(lines[index], header.separator))
            if k in columns
        ]
        if any(cells):
            texts = [_COUNT_SUFFIX.sub("", cell).replace(",", ".") for cell in cells]
            counts = pd.to_numeric(pd.Series(texts), errors="coerce").dropna()
            is_counts = (counts == counts.round()).all() and counts.max() >= _MIN_SAMPLE_COUNT
            return header._replace(line=index + 1) if is_counts else header
    return header
