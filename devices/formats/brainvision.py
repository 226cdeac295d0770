"""A BrainVision recording: a header (.vhdr) that names a data file and a marker file."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path, PureWindowsPath

import numpy as np
from numpy.typing import NDArray

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.signals import EventMarker
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents, ReadOptions
from eccrine.devices.formats.delimited import open_text
from eccrine.devices.formats.triggers import find_trigger_markers

_DTYPES = {"INT_16": "i2", "UINT_16": "u2", "INT_32": "i4", "IEEE_FLOAT_32": "f4"}
_SEGMENT_TYPE = "New Segment"


def read_contents(path: Path, options: ReadOptions) -> FileContents | None:
    """Read the recording of which `path` is the header, the data file or the marker file."""
    header_path = path if path.suffix.lower() == ".vhdr" else path.with_suffix(".vhdr")
    if not header_path.is_file():
        if path.suffix.lower() == ".dat":  # also the suffix of a WFDB signal file
            return None
        raise InputError(f"{path} needs its BrainVision header {header_path.name} beside it")
    try:
        return _read_recording(header_path)
    except KeyError as error:
        raise InputError(f"{path} is not a BrainVision recording: it has no {error}") from error
    except (ValueError, ArithmeticError, IndexError) as error:
        raise InputError(f"{path} is not a readable BrainVision recording: {error}") from error


def _read_recording(path: Path) -> FileContents:
    header = _read_keys(path)
    channel_count, rate_hz = (
        int(header["numberofchannels"]),
        1e6 / float(header["samplinginterval"]),
    )
    data = _map_data(_find_file(path, header["datafile"], ".eeg"), header, channel_count)
    marker_fields = []
    if header.get("markerfile"):
        keys = _read_keys(_find_file(path, header["markerfile"], ".vmrk"))
        marker_fields = [_split_fields(keys[key], 6) for key in keys if re.fullmatch(r"mk\d+", key)]
    # Positions count from 1.
    indices = [max(int(fields[2]) - 1, 0) for fields in marker_fields]

    @cache
    def get_times_s() -> FloatArray:
        segments = [
            (index, fields[5])
            for index, fields in zip(indices, marker_fields, strict=True)
            if fields[0] == _SEGMENT_TYPE
        ]
        return _compute_times_s(data.shape[1], rate_hz, segments)

    def load_samples(row: int, resolution: float) -> ChannelSamples:
        return ChannelSamples(
            resolution * np.asarray(data[row], np.float64), rate_hz, get_times_s()
        )

    def load_markers() -> list[EventMarker]:
        markers = [
            EventMarker(float(get_times_s()[index]), fields[1] or fields[0])
            for index, fields in zip(indices, marker_fields, strict=True)
            if index < data.shape[1] and (index > 0 or fields[0] != _SEGMENT_TYPE)
        ]
        return markers or find_trigger_markers(channels)

    channels = []
    for row in range(channel_count):
        label, _, resolution, unit = _split_fields(header[f"ch{row + 1}"], 4)
        channels.append(
            FileChannel(label, unit or "uV", partial(load_samples, row, float(resolution or 1)))
        )
    return FileContents(channels, load_markers)


def _read_keys(path: Path) -> dict[str, str]:
    """Return the first value of each lower-cased key. Later sections reuse `Ch1` and so on."""
    keys: dict[str, str] = {}
    with open_text(path) as file:
        for line in file:
            if line.lower().startswith("[comment]"):
                break
            key, separator, value = line.partition("=")
            if separator:
                keys.setdefault(key.strip().lower(), value.strip())
    return keys


def _split_fields(value: str, count: int) -> list[str]:
    fields = [field.replace("\\1", ",").strip() for field in value.split(",")]
    return (fields + [""] * count)[:count]


def _find_file(header_path: Path, name: str, suffix: str) -> Path:
    """Prefer the header's own stem: renaming or copying a recording leaves `name` outdated."""
    stated = header_path.with_name(PureWindowsPath(name.replace("$b", header_path.stem)).name)
    for candidate in (header_path.with_suffix(stated.suffix or suffix), stated):
        if candidate.is_file():
            return candidate
    raise ValueError(f"{stated.name} is not beside it")


def _map_data(path: Path, header: dict[str, str], channel_count: int) -> NDArray[np.number]:
    """Return the memory-mapped values, with shape (channels, samples)."""
    if header.get("dataformat", "ASCII").upper() != "BINARY":
        raise ValueError("its DataFormat is not BINARY; export it as binary")
    if header.get("datatype", "TIMEDOMAIN").upper() != "TIMEDOMAIN":
        raise ValueError("its DataType is not TIMEDOMAIN")
    if (binary_format := header.get("binaryformat", "INT_16").upper()) not in _DTYPES:
        raise ValueError(f"its BinaryFormat {binary_format} is none of {', '.join(_DTYPES)}")
    byte_order = ">" if header.get("usebigendianorder", "").upper() == "YES" else "<"
    dtype = np.dtype(byte_order + _DTYPES[binary_format])
    sample_count, remainder = divmod(path.stat().st_size, dtype.itemsize * channel_count)
    if header.get("dataorientation", "MULTIPLEXED").upper() == "MULTIPLEXED":
        return np.memmap(path, dtype, "r", shape=(sample_count, channel_count)).T
    if remainder or sample_count != int(header.get("datapoints", sample_count)):
        raise ValueError(f"{path.name} is truncated")
    return np.memmap(path, dtype, "r", shape=(channel_count, sample_count))


def _compute_times_s(
    sample_count: int, rate_hz: float, segments: list[tuple[int, str]]
) -> FloatArray:
    """Return each sample's time, with a gap wherever the segments' dates show a pause."""
    times_s = np.arange(sample_count) / rate_hz
    origin_s = None
    for index, date in sorted(segments):
        with suppress(ValueError, IndexError):
            start_s = datetime.strptime(date, "%Y%m%d%H%M%S%f").replace(tzinfo=UTC).timestamp()
            origin_s = start_s - times_s[index] if origin_s is None else origin_s
            times_s[index:] += max(start_s - origin_s - times_s[index], 0.0)
    return times_s
