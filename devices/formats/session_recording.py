"""One part of what `run --record` wrote, as channels and markers."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.core.signals import SIGNAL_SPECS, EventMarker, infer_kind
from eccrine.core.units import split_unit_factor
from eccrine.devices.channel_resolver import parse_option_entries
from eccrine.devices.formats import find_session_files
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents, ReadOptions
from eccrine.devices.formats.session_parts import (
    RawStream,
    RecordedPart,
    RecordedSignal,
    read_parts,
)
from eccrine.devices.formats.session_records import create_channel_labels
from eccrine.devices.formats.timestamp_repair import estimate_period


def read_contents(path: Path, options: ReadOptions) -> FileContents:
    """Read the part that `options.trial` names, by itself or by its wearer or person.

    `options.channel` may name channels of the raw streams.
    """
    trial = options.trial
    if len(files := find_session_files(path)) > 1:
        raise InputError(f"{path} holds {len(files)} sessions; give one, such as {files[-1]}")
    parts = read_parts(files[0])
    if not parts:
        raise InputError(f"{path} holds no usable signal: no samples were recorded")
    matches = (
        [part for part in parts if part.trial == trial]
        or [part for part in parts if trial in (None, part.wearer)]
        or [part for part in parts if part.person_name == trial]
    )
    matches = [part for part in matches if part.signals] or matches
    if len(matches) != 1:
        listed = ", ".join(f"{part.trial} ({part.person_name!r})" for part in matches or parts)
        raise InputError(f"{path} holds {listed}; choose one with `trial`")
    (part,) = matches
    channels = [
        FileChannel(
            label, SIGNAL_SPECS[kind].unit, partial(_load_column, part, signal, column, 1.0), kind
        )
        for kind, signal in part.signals.items()
        for column, label in enumerate(
            signal.layout.channel_names or create_channel_labels(kind, signal.layout.channel_count)
        )
    ]
    channels += list(_list_raw_channels(part, channels, options.channel))
    markers = [
        EventMarker(timestamp_s - part.origin_s, label) for timestamp_s, label in part.markers
    ]
    return FileContents(channels, lambda: markers)


def _list_raw_channels(
    part: RecordedPart, signal_channels: list[FileChannel], channel_option: str | None
) -> Iterator[FileChannel]:
    """Label each `STREAM/LABEL`, or `LABEL` if `channel_option` requests that and it is unique."""
    requested = {normalize_label(name) for _, name in parse_option_entries(channel_option)}
    streams = [stream for stream in part.streams if not stream.description.is_text]
    label_counts = Counter(normalize_label(label) for stream in streams for label in stream.labels)
    label_counts.update(normalize_label(channel.label) for channel in signal_channels)
    for stream in streams:
        for column, label in enumerate(stream.labels):
            if normalize_label(label) not in requested or label_counts[normalize_label(label)] > 1:
                label = f"{stream.description.name}/{label}"
            # A raw channel that looks like a signal would be selected beside its converted copy.
            if normalize_label(label) in requested or infer_kind(label) is None:
                factor, unit = split_unit_factor(stream.description.channels[column].unit)
                load = partial(_load_column, part, stream, column, factor)
                kind = (
                    infer_kind(stream.labels[column])
                    if normalize_label(label) in requested
                    else None
                )
                yield FileChannel(label, unit or None, load, kind)


def _load_column(
    part: RecordedPart, source: RecordedSignal | RawStream, column: int, factor: float
) -> ChannelSamples:
    rate_hz = (source.description if isinstance(source, RawStream) else source.layout).rate_hz
    is_event_series = (
        isinstance(source, RecordedSignal) and SIGNAL_SPECS[source.layout.kind].is_event_series
    )
    return ChannelSamples(
        factor * source.samples[:, column].astype(np.float64),
        0.0 if is_event_series else rate_hz or 1 / estimate_period(source.timestamps_s),
        source.timestamps_s - part.origin_s,
    )
