"""An EDF file, or BDF, BioSemi's 24-bit variant."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import edfio
import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.core.signals import EventMarker
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents, ReadOptions
from eccrine.devices.formats.triggers import (
    decode_trigger_channels,
    extract_biosemi_codes,
    find_trigger_markers,
    merge_trigger_markers,
)


def read_contents(path: Path, options: ReadOptions) -> FileContents:
    """Read the channels, the annotations and the trigger channels of a continuous recording."""

    def load_samples(source: edfio.EdfSignal | edfio.BdfSignal) -> ChannelSamples:
        with _translate_errors(path):
            if normalize_label(source.label) == "status" and isinstance(source, edfio.BdfSignal):
                return ChannelSamples(
                    extract_biosemi_codes(source.digital), source.sampling_frequency
                )
            # edfio would return ADC counts as physical values.
            if len(set(source.physical_range)) < 2 or len(set(source.digital_range)) < 2:
                raise ValueError(f"{source.label!r} has no calibration")
            return ChannelSamples(source.data, source.sampling_frequency)

    def load_markers() -> list[EventMarker]:
        with _translate_errors(path):
            annotations = [EventMarker(note.onset, note.text) for note in recording.annotations]
        status = [channel for channel in channels if normalize_label(channel.label) == "status"]
        triggers = decode_trigger_channels(status) + find_trigger_markers(channels)
        return merge_trigger_markers(annotations, triggers)

    with _translate_errors(path):
        recording = _open_file(path)
        channels = [
            FileChannel(source.label, source.physical_dimension, partial(load_samples, source))
            for source in recording.signals
        ]
    return FileContents(channels, load_markers)


def find_trigger_times(path: Path, code: int) -> FloatArray:
    """Return the times in seconds at which the last (status) channel changes to `code`."""
    with _translate_errors(path):
        status = _open_file(path).signals[-1]
        # The higher bits are the amplifier's state and unconnected inputs.
        is_on = (status.digital & 0xFF) == code
        return np.flatnonzero(np.diff(is_on, prepend=False) & is_on) / status.sampling_frequency


def _open_file(path: Path) -> edfio.Edf | edfio.Bdf:
    with path.open("rb") as file:
        signature = file.read(8)
    if signature not in (b"\xffBIOSEMI", b"0       "):
        raise ValueError("it lacks the format's signature")
    is_bdf = signature.endswith(b"BIOSEMI")
    # edfio warns of a truncated file, and reads its complete records.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        recording = (
            edfio.read_bdf(path, header_encoding="latin-1")
            if is_bdf
            else edfio.read_edf(path, header_encoding="latin-1")
        )
    if recording.num_data_records < 1:
        raise ValueError("it has no samples")
    if not recording.is_continuous:
        raise ValueError("it was recorded with pauses")
    return recording


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    """Raise edfio's errors as InputError. It parses header fields lazily, on access."""
    try:
        yield
    except (ValueError, LookupError, ArithmeticError) as error:
        raise InputError(
            f"{path} is not a readable {path.suffix[1:].upper()} file: {error}"
        ) from error
