"""A WFDB record, PhysioNet's format."""

from functools import partial
from pathlib import Path

import wfdb

from eccrine.core.errors import InputError
from eccrine.core.signals import SIGNAL_SPECS, infer_kind
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents, ReadOptions
from eccrine.devices.formats.triggers import find_trigger_markers


def read_contents(path: Path, options: ReadOptions) -> FileContents:
    """Read the record of which `path` is the header or the signal file."""
    try:
        # The default layout would average every channel down to the slowest one's rate.
        record = wfdb.read_record(path.with_suffix(".hea").resolve(), layout="expanded")
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is not a readable WFDB record: {error}") from error
    channels = []
    for metadata, per_frame, values in zip(
        record.metadata.signals,
        record.signals.samples_per_frame,
        record.signals.values,
        strict=True,
    ):
        load = partial(ChannelSamples, values, float(record.metadata.fs * per_frame))
        label, unit = metadata.name or "", metadata.units
        # "NU" means "no unit". An auxiliary signal is then validated as if in its standard unit.
        if unit == "NU" and (kind := infer_kind(label)) and not SIGNAL_SPECS[kind].is_standalone:
            unit = None
        channels.append(FileChannel(label, unit, load))
    return FileContents(channels, partial(find_trigger_markers, channels))
