"""Empatica EmbracePlus: an Avro file for each half hour of a recording."""

from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import fastavro
import msgspec
import numpy as np

from eccrine.core.errors import InputError
from eccrine.core.signals import EventMarker
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents, ReadOptions

_MAX_INTERVAL_S = 2.5  # a longer time between two peaks is a gap
_OVERLAP_S = 1.0  # each file's rate is measured, so consecutive files can overlap slightly
# Label → the field of `_RawData`, and the unit.
_OTHER_CHANNELS = {
    "BVP": ("bvp", "arbitrary"),
    "ACC_X": ("accelerometer", "g"),
    "ACC_Y": ("accelerometer", "g"),
    "ACC_Z": ("accelerometer", "g"),
    "TEMP": ("temperature", "°C"),
}


class _Run(msgspec.Struct, rename="camel"):
    timestamp_start: int  # Unix µs
    sampling_frequency: float
    values: list[float]


class _ImuParams(msgspec.Struct, rename="camel"):
    physical_min: float = 0.0
    physical_max: float = 0.0
    digital_min: float = 0.0
    digital_max: float = 0.0
    conversion_factor: float = 0.0


class _Accelerometer(msgspec.Struct, rename="camel"):
    timestamp_start: int
    sampling_frequency: float
    imu_params: _ImuParams
    x: list[float]
    y: list[float]
    z: list[float]

    def extract_axis(self, axis: str) -> _Run:
        """Return the axis "x", "y" or "z" in g."""
        params = self.imu_params
        physical_span = params.physical_max - params.physical_min
        digital_span = params.digital_max - params.digital_min
        g_per_count = params.conversion_factor or physical_span / (digital_span or np.nan)
        values = [g_per_count * count for count in getattr(self, axis)]
        return _Run(self.timestamp_start, self.sampling_frequency, values)


class _Tags(msgspec.Struct, rename="camel"):
    tags_time_micros: list[int]


class _Peaks(msgspec.Struct, rename="camel"):
    peaks_time_nanos: list[int]


class _RawData(msgspec.Struct):
    eda: _Run
    tags: _Tags
    # Validated when loaded, so that an error in one does not affect the EDA.
    bvp: Any = None
    temperature: Any = None
    accelerometer: Any = None
    systolic_peaks: Any = msgspec.field(name="systolicPeaks", default=None)


class _Enrollment(msgspec.Struct, frozen=True):
    participant: str = msgspec.field(name="participantID")


class _DeviceRecord(msgspec.Struct, rename="camel"):
    raw_data: _RawData
    device_sn: str
    enrollment: _Enrollment


def read_contents(path: Path, options: ReadOptions) -> FileContents | None:
    """Read one file, or join all those under a directory. Returns None if it has none."""
    # macOS writes a hidden metadata file beside each file on other file systems.
    file_paths = sorted(path.rglob("[!.]*.avro")) if path.is_dir() else [path]
    if not file_paths:
        return None
    records = [record for file_path in file_paths for record in _read_records(file_path)]
    if len({(record.enrollment, record.device_sn) for record in records}) > 1:
        raise InputError(f"{path} holds several participants or devices; give the directory of one")
    runs = [record.raw_data.eda for record in records]
    starts_us = [run.timestamp_start for run in runs if run.values]
    # Without EDA, time zero is the start of the BVP.
    bvp_fields = [record.raw_data.bvp for record in records if _has_samples(record.raw_data.bvp)]
    bvp_starts_us = [field.get("timestampStart") for field in bvp_fields]
    start_us = min(starts_us or [start for start in bvp_starts_us if type(start) is int], default=0)
    tags_us = [tag for record in records for tag in record.raw_data.tags.tags_time_micros]
    markers = [EventMarker((tag - start_us) / 1e6, "tag") for tag in tags_us]

    def load_samples(label: str, field: str) -> ChannelSamples:
        fields = [*filter(None, (getattr(record.raw_data, field) for record in records))]
        try:
            if field == "accelerometer":
                sensors = msgspec.convert(fields, list[_Accelerometer])
                runs = [sensor.extract_axis(label[-1].lower()) for sensor in sensors]
            else:
                runs = msgspec.convert(fields, list[_Run])
        except msgspec.ValidationError as error:
            raise InputError(f"{path}: its {field} is not readable: {error}") from error
        return _join_runs(path, label, runs, start_us)

    def load_intervals() -> ChannelSamples:
        try:
            peak_lists = msgspec.convert(peak_fields, list[_Peaks])
        except msgspec.ValidationError as error:
            raise InputError(f"{path}: its systolicPeaks is not readable: {error}") from error
        peaks_ns = {peak for peaks in peak_lists for peak in peaks.peaks_time_nanos}
        times_s = np.array([(peak - 1000 * start_us) / 1e9 for peak in sorted(peaks_ns)])
        is_beat = np.diff(times_s) < _MAX_INTERVAL_S
        return ChannelSamples(np.diff(times_s)[is_beat], 0.0, times_s[1:][is_beat])

    peak_fields = [
        field for record in records if _has_samples(field := record.raw_data.systolic_peaks)
    ]
    load_eda = partial(_join_runs, path, "EDA", runs, start_us)
    channels = [FileChannel("EDA", "uS", load_eda)] if starts_us else []
    channels += [
        FileChannel(label, unit, partial(load_samples, label, field))
        for label, (field, unit) in _OTHER_CHANNELS.items()
        if any(_has_samples(getattr(record.raw_data, field)) for record in records)
    ]
    if peak_fields:
        channels.append(FileChannel("IBI", "s", load_intervals))
    return FileContents(channels, lambda: markers, get_origin_s=lambda: start_us / 1e6)


def _has_samples(field: object) -> bool:
    """A sensor that is switched off has a record with empty arrays."""
    return isinstance(field, dict) and any(
        isinstance(item, list) and item for item in field.values()
    )


def _join_runs(path: Path, label: str, runs: list[_Run], origin_us: int) -> ChannelSamples:
    """Concatenate one sensor's runs, with times in seconds from `origin_us`."""
    runs = sorted((run for run in runs if run.values), key=lambda run: run.timestamp_start)
    if not runs or not all(0 < run.sampling_frequency < np.inf for run in runs):
        raise InputError(f"{path} holds no usable signal: its {label} has no samples or no rate")
    times_s = [
        (run.timestamp_start - origin_us) / 1e6
        + np.arange(len(run.values)) / run.sampling_frequency
        for run in runs
    ]
    if any(later[0] < earlier[-1] - _OVERLAP_S for earlier, later in pairwise(times_s)):
        raise InputError(f"{path} has files that overlap in time; remove the copies")
    rate_hz = np.average([run.sampling_frequency for run in runs], weights=[*map(len, times_s)])
    values = np.concatenate([run.values for run in runs])
    return ChannelSamples(values, float(rate_hz), np.concatenate(times_s))


def _read_records(path: Path) -> list[_DeviceRecord]:
    with path.open("rb") as file:
        try:
            return [msgspec.convert(record, _DeviceRecord) for record in fastavro.reader(file)]
        except Exception as error:  # fastavro raises many exception types for a damaged file
            raise InputError(f"{path} is not a readable EmbracePlus file: {error}") from error
