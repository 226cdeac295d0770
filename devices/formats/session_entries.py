"""Each wearer's entries in a recording, in arrival order and with outlier timestamps repaired."""

import logging
import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import permutations, product
from pathlib import Path
from typing import Any, Literal, NamedTuple
from xml.etree import ElementTree

import msgspec
import numpy as np
from numpy.typing import NDArray

from eccrine.core.arrays import FloatArray
from eccrine.core.signals import SIGNAL_SPECS, EventMarker, SignalKind
from eccrine.devices.formats.session_records import decode_raw_samples, read_records
from eccrine.devices.formats.timestamp_repair import (
    TimestampSeries,
    align_to_reference,
    estimate_period,
    repair_excursions,
)
from eccrine.devices.lsl.stream_info import StreamDescription, parse_description

# Equals `models.baseline.BASELINE_TIMEOUT_S`, which this package may not import.
PERSON_TIMEOUT_S = 900.0

log = logging.getLogger(__name__)


class SignalLayout(NamedTuple):
    kind: SignalKind
    rate_hz: float  # 0 if irregular
    channel_names: tuple[str, ...]
    channel_count: int


class StreamLayout(NamedTuple):
    stream_id: str
    description_xml: str  # empty if it is lost
    channel_count: int
    dtype: str


@dataclass(slots=True)
class SampleEntry:
    layout: SignalLayout | StreamLayout
    record_index: int
    timestamps_s: FloatArray
    samples: NDArray[Any]  # shape (sample_count, channel_count)


# "expired": the daemon counted a change of person. "good": its first good signal after that.
Entry = SampleEntry | EventMarker | Literal["rebaselined", "expired", "good"]


class _MessageFields(msgspec.Struct):
    """The fields of a published message that show a change of person."""

    kind: str
    elapsed_s: float
    wearer: str | None = None
    person: int | None = None  # None in format 1
    status: str | None = None
    bpm: float | None = None


_decode_message = msgspec.json.Decoder(_MessageFields).decode


@dataclass
class _WearerLog:
    entries: list[Entry] = field(default_factory=list)
    connections: dict[str, dict[str, Any]] = field(default_factory=dict)  # by kind
    descriptions: dict[str, str] = field(default_factory=dict)  # by stream_id
    person: int = 0
    last_good_s: float = math.inf

    def add_record(self, record_index: int, name: str, fields: dict[str, Any]) -> None:
        layout: SignalLayout | StreamLayout
        if name == "Connected":
            self.connections[fields["kind"]] = fields
        elif name == "StreamOpened":
            self._add_description(fields["stream_id"], fields["description_xml"])
        elif name == "Marked":
            self.entries.append(EventMarker(fields["stamp_s"], fields["label"]))
        elif name in ("Rebaselined", "Removed"):
            self._start_person("rebaselined", self.person + 1)
        elif name == "Resumed":
            self.person = fields["person"]
        elif name in ("Chunk", "RawChunk") and fields["stamps_s"]:
            timestamps_s = np.array(fields["stamps_s"])
            if name == "Chunk":
                samples = np.reshape(fields["values"], (len(timestamps_s), -1))
                connection = self.connections[fields["kind"]]
                rate_hz, names = connection["rate_hz"], tuple(connection["electrodes"])
                layout = SignalLayout(fields["kind"], rate_hz, names, samples.shape[1])
            else:
                samples, stream_id = decode_raw_samples(fields), fields["stream_id"]
                xml = self.descriptions.get(stream_id, "")
                layout = StreamLayout(stream_id, xml, samples.shape[1], fields["dtype"])
            self.entries.append(SampleEntry(layout, record_index, timestamps_s, samples))

    def add_message(self, message: _MessageFields) -> None:
        if message.person is not None:
            if message.person > self.person:
                # If it is too early for an expiry, the `BaselineReset` record has been lost.
                is_early = 0 <= message.elapsed_s - self.last_good_s < PERSON_TIMEOUT_S / 2
                self._start_person("rebaselined" if is_early else "expired", message.person)
        elif message.status != "stale" and message.elapsed_s - self.last_good_s > PERSON_TIMEOUT_S:
            self._start_person("expired", self.person + 1)
        if message.kind == "eda" or message.status in ("ok", "calibrating") or message.bpm:
            if self.last_good_s == math.inf:
                self.entries.append("good")
            self.last_good_s = message.elapsed_s

    def _add_description(self, stream_id: str, xml: str) -> None:
        """A restarted outlet has a new uid; with the same rate and channels, it is one stream."""
        old, new = (
            parse_description_xml(xml_text)
            for xml_text in (self.descriptions.get(stream_id, ""), xml)
        )
        if not (old and new and (old.rate_hz, old.channels) == (new.rate_hz, new.channels)):
            self.descriptions[stream_id] = xml

    def _start_person(self, cause: Literal["rebaselined", "expired"], person: int) -> None:
        self.entries.append(cause)
        self.person, self.last_good_s = person, math.inf


def read_entries(path: Path) -> dict[str, list[Entry]]:
    """Return the entries of each wearer in the recording at `path`."""
    logs: dict[str, _WearerLog] = defaultdict(_WearerLog)
    for record_index, (name, fields) in enumerate(read_records(path)):
        if "wearer" in fields:
            logs[fields["wearer"]].add_record(record_index, name, fields)
        elif name == "Published":
            try:
                message = _decode_message(fields["json"])
            except msgspec.DecodeError:  # format 1 has no checksums
                continue
            if message.wearer in logs and message.kind in ("state", "eda", "heart"):
                logs[message.wearer].add_message(message)
    for wearer, wearer_log in logs.items():
        if count := _repair_timestamps(wearer_log.entries):
            message_format = "%s: %d timestamps of %r were off the timeline, and are moved onto it"
            log.warning(message_format, path, count, wearer)
    return {wearer: wearer_log.entries for wearer, wearer_log in logs.items()}


def parse_description_xml(xml: str) -> StreamDescription | None:
    """Return None if `xml` is not a valid LSL stream description."""
    try:
        return parse_description(ElementTree.fromstring(xml))
    except (ElementTree.ParseError, ValueError):
        return None


def _repair_timestamps(entries: list[Entry]) -> int:
    """Repair the `SampleEntry`s in place, and return the count of changed timestamps."""
    groups: dict[SignalLayout | StreamLayout, list[SampleEntry]] = defaultdict(list)
    for entry in entries:
        if isinstance(entry, SampleEntry):
            groups[entry.layout].append(entry)
    signals: list[TimestampSeries] = []
    streams: list[TimestampSeries] = []
    changed_count = 0
    for layout, group in groups.items():
        timestamps_s = np.concatenate([entry.timestamps_s for entry in group])
        counts = [len(entry.timestamps_s) for entry in group]
        for entry, view in zip(group, np.split(timestamps_s, np.cumsum(counts)[:-1]), strict=True):
            entry.timestamps_s = view
        rate_hz = layout.rate_hz if isinstance(layout, SignalLayout) else 0.0
        period_s = 1 / rate_hz if rate_hz else estimate_period(timestamps_s)
        changed_count += repair_excursions(timestamps_s, period_s)
        record_indices = np.repeat([entry.record_index for entry in group], counts)
        series = TimestampSeries(timestamps_s, record_indices, period_s)
        # An event series has long gaps, so it is no reference for another stream's clock.
        is_sampled = (
            isinstance(layout, SignalLayout) and not SIGNAL_SPECS[layout.kind].is_event_series
        )
        (signals if is_sampled else streams).append(series)
    for series, reference in [*permutations(signals, 2), *product(streams, signals)]:
        changed_count += align_to_reference(series, reference)
    return changed_count
