"""A BIOPAC AcqKnowledge file."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from bioread.reader import Reader

from eccrine.core.errors import InputError
from eccrine.core.signals import EventMarker
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents, ReadOptions
from eccrine.devices.formats.events import DEFAULT_LABEL
from eccrine.devices.formats.triggers import find_trigger_markers, merge_trigger_markers


def read_contents(path: Path, options: ReadOptions) -> FileContents:
    """Read the channels, the event markers and the trigger channels of an .acq file."""
    try:
        reader = Reader.read(path)
        # bioread continues after a read error, and fills the missing samples with zeros.
        if reader.read_errors:
            raise ValueError(reader.read_errors[0])
        file = reader.datafile
        channels = [
            FileChannel(item.name, item.units, partial(_load_samples, item))
            for item in file.channels
        ]
        markers = [
            EventMarker(item.time_index, _get_marker_label(item)) for item in file.event_markers
        ]
    except Exception as error:  # bioread raises many exception types for a damaged file
        raise InputError(f"{path} is not a readable AcqKnowledge file: {error}") from error
    # AcqKnowledge puts this marker at the start of every file.
    markers = [marker for marker in markers if marker != (0, "Segment 1")]
    return FileContents(
        channels, lambda: merge_trigger_markers(markers, find_trigger_markers(channels))
    )


def _get_marker_label(marker: Any) -> str:
    # bioread gives the type "None" or "Unknown" to a marker without a recognized type code.
    has_type = marker.type not in (None, "None", "Unknown")
    return str(marker.text or (marker.type if has_type else DEFAULT_LABEL))


def _load_samples(channel: Any) -> ChannelSamples:
    return ChannelSamples(np.asarray(channel.data, np.float64), channel.samples_per_second)
