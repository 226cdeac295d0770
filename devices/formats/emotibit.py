"""An EmotiBit's raw file: a packet a line, with every sensor interleaved."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.signals import EventMarker
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents, ReadOptions
from eccrine.devices.formats.delimited import open_text, read_first_lines
from eccrine.devices.formats.sampling_rate import measure_rate

log = logging.getLogger(__name__)

# Type tag → label and unit. The tags themselves would be misread: T1 is also a scalp position.
CHANNELS = {
    "EA": ("EA", "uS"),
    "PI": ("PPG_IR", "counts"),
    "PR": ("PPG_RED", "counts"),
    "PG": ("PPG_GRN", "counts"),
    **{f"A{axis}": (f"ACC_{axis}", "g") for axis in "XYZ"},
    **{f"G{axis}": (f"GYRO_{axis}", "deg/s") for axis in "XYZ"},
    **{f"M{axis}": (f"MAG_{axis}", "uT") for axis in "XYZ"},
    "TH": ("SKIN_TEMP", "°C"),  # the thermopile of an EmotiBit MD; the others are chips' own
    "T1": ("TEMP1", "°C"),
    "T0": ("TEMP0", "°C"),
    "HR": ("HR", "bpm"),
    "BI": ("IBI", "ms"),
}
NOTE_TAGS = ("UN", "LM")
CLOCK_RATIO_RANGE = (0.8, 1.25)

# Time in ms, packet number, count, tag, version, reliability, and then the values.
_PACKET = re.compile(r"(\d{1,10}),(\d+),(\d{1,4}),([A-Z][A-Z\d%]),\d+,\d+(?:,|$)")
_HOST_TIME = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d(-\d+)?")
_EVENT_TAGS = ("HR", "BI")
_EDA_RATE_HZ = 15.0
_MAX_ROUND_TRIP_MS = 200
_MAX_SYNC_RESIDUAL_S = 0.5
_MIN_SYNC_SPAN_S = 10.0


class _Packet(NamedTuple):
    timestamp_ms: int
    number: int
    value_count: int
    payload: str


def read_contents(path: Path, options: ReadOptions) -> FileContents | None:
    """Return None if the file does not start with a packet."""
    if not _PACKET.match(next(filter(str.strip, read_first_lines(path)), "")):
        return None
    packets = _read_packets(path)
    parse = cache(lambda tag: _parse_values(path, tag, packets[tag]))
    eda_timestamps_s, eda_ages, _ = parse("EA")
    if len(eda_ages) == 0:
        raise InputError(f"{path} holds no usable signal: it has no packet of EDA, tagged EA")
    clock_ratio = _estimate_clock_ratio(packets) or infer_clock_ratio(path, eda_timestamps_s)
    eda_rate_hz = options.rate_hz or measure_rate(path, clock_ratio * eda_timestamps_s)
    # A packet's timestamp is that of its last sample.
    origin_s = float(clock_ratio * eda_timestamps_s[0] - eda_ages[0] / eda_rate_hz)

    def load_samples(tag: str) -> ChannelSamples:
        timestamps_s, ages, values = parse(tag)
        times_s = clock_ratio * timestamps_s - origin_s
        tag_rate_hz = eda_rate_hz if tag == "EA" else measure_tag_rate(path, tag, times_s)
        return ChannelSamples(values, tag_rate_hz, times_s - ages / (tag_rate_hz or np.inf))

    channels = [
        FileChannel(label, unit, partial(load_samples, tag), "eda" if tag == "EA" else None)
        for tag, (label, unit) in CHANNELS.items()
        if packets[tag]
    ]
    markers = [
        EventMarker(clock_ratio * packet.timestamp_ms / 1000 - origin_s, note)
        for tag in NOTE_TAGS
        for packet in packets[tag]
        if (note := parse_note(tag, packet.payload.split(",")))
    ]
    return FileContents(channels, lambda: markers)


def parse_note(tag: str, payload: Sequence[str]) -> str:
    """Return the text of a user note (UN) or an LSL marker (LM), or "" if it has none."""
    if tag == "LM":
        return payload[payload.index("LD") + 1] if "LD" in payload[:-1] else ""
    return ",".join(cell for cell in payload if cell and not _HOST_TIME.fullmatch(cell))


def measure_tag_rate(path: Path, tag: str, times_s: FloatArray) -> float:
    """Return the sampling rate in Hz, or 0 for a tag that is sent once per beat."""
    return 0.0 if tag in _EVENT_TAGS else measure_rate(path, times_s)


def infer_clock_ratio(path: Path, eda_timestamps_s: FloatArray) -> float:
    """Return true seconds per device second from the nominal EDA rate, without host times.

    Lost samples can only lower the measured rate, so one slightly above 15 Hz is a slow counter.
    """
    with suppress(InputError):
        ratio = measure_rate(path, eda_timestamps_s) / _EDA_RATE_HZ
        if 1.005 < ratio < 1.05:
            log.warning(
                "%s has no host time, and its clock runs %.1f%% slow; assuming %g Hz EDA",
                *(path, 100 * (1 - 1 / ratio), _EDA_RATE_HZ),
            )
            return ratio
    return 1.0


def _read_packets(path: Path) -> defaultdict[str, list[_Packet]]:
    packets: defaultdict[str, list[_Packet]] = defaultdict(list)
    with open_text(path) as file:
        for match in filter(None, map(_PACKET.match, file)):
            payload = match.string[match.end() :].rstrip(",\n")
            packet = _Packet(int(match[1]), int(match[2]), int(match[3]), payload)
            if packets[match[4]][-1:] != [packet]:  # the radio repeats packets
                packets[match[4]].append(packet)
    return packets


def _parse_values(
    path: Path, tag: str, packets: list[_Packet]
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each sample's packet timestamp in s, its age in samples at that time, and value."""
    timestamps_ms: list[int] = []
    ages: list[int] = []
    values: list[float] = []
    damaged_count = 0
    for packet in packets:
        try:
            numbers = [*map(float, packet.payload.split(","))]
        except ValueError:
            numbers = []
        # The last packet is often truncated when the battery runs out.
        if not numbers or len(numbers) != packet.value_count:
            damaged_count += 1
            continue
        values += numbers
        timestamps_ms += [packet.timestamp_ms] * len(numbers)
        ages += range(len(numbers) - 1, -1, -1)
    if damaged_count and values:
        log.warning("%s: %d damaged packets tagged %s are left out", path, damaged_count, tag)
    return np.array(timestamps_ms) / 1000, np.array(ages, np.float64), np.array(values)


def _estimate_clock_ratio(packets: defaultdict[str, list[_Packet]]) -> float | None:
    """Return host seconds per device second from the TL packets, or None if they are too few.

    The device requests the time (RD), and the host answers (TL) and names the request (AK).
    """
    requests: defaultdict[str, list[int]] = defaultdict(list)
    for packet in packets["RD"]:  # packet numbers wrap at 65536
        requests[str(packet.number)].append(packet.timestamp_ms)
    # An AK directly follows its TL. Answers are sometimes repeated seconds late.
    late_numbers = {
        ack.number - 1
        for ack in packets["AK"]
        if not any(
            0 <= ack.timestamp_ms - request_ms <= _MAX_ROUND_TRIP_MS
            for request_ms in requests[ack.payload.partition(",")[0]]
        )
    }
    syncs = []
    for packet in packets["TL"]:
        if packet.number not in late_numbers:
            with suppress(ValueError):
                host = datetime.strptime(packet.payload, "%Y-%m-%d_%H-%M-%S-%f").replace(tzinfo=UTC)
                syncs.append((packet.timestamp_ms / 1000, host.timestamp()))
    steps_s = np.diff(np.reshape(syncs, (-1, 2)), axis=0)
    device_s, host_s = steps_s[steps_s[:, 0] > 0].T
    if len(device_s) == 0:
        return None
    # A step of the host's clock, such as daylight saving, spoils only the interval that holds it.
    residuals_s = np.abs(host_s - np.median(host_s / device_s) * device_s)
    is_valid = residuals_s < _MAX_SYNC_RESIDUAL_S + 0.005 * device_s
    if device_s[is_valid].sum() < _MIN_SYNC_SPAN_S:
        return None
    ratio = float(host_s[is_valid].sum() / device_s[is_valid].sum())
    return ratio if CLOCK_RATIO_RANGE[0] < ratio < CLOCK_RATIO_RANGE[1] else None
