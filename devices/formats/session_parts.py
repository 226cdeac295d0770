"""Split a recording into parts, each with one wearer, one person, and one rate and clock."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eccrine.core.arrays import FloatArray
from eccrine.core.signals import EventMarker, SignalKind
from eccrine.devices.formats.session_entries import (
    PERSON_TIMEOUT_S,
    Entry,
    SampleEntry,
    SignalLayout,
    StreamLayout,
    parse_description_xml,
    read_entries,
)
from eccrine.devices.formats.timestamp_repair import MAX_BACKWARD_STEP_S, MAX_BURST_S, MAX_OFFSET_S
from eccrine.devices.lsl.stream_info import ChannelDescription, StreamDescription

# The daemon reports an expired baseline at most this long after the samples that follow a gap.
_MAX_REPORT_DELAY_S = 120.0


class RecordedSignal(NamedTuple):
    layout: SignalLayout
    timestamps_s: FloatArray
    samples: FloatArray  # shape (sample_count, channel_count), in the standard unit


class RawStream(NamedTuple):
    """Every channel of one LSL stream, as it was sent."""

    description: StreamDescription
    description_xml: str
    timestamps_s: FloatArray
    samples: NDArray[Any]  # shape (sample_count, channel_count)

    @property
    def labels(self) -> list[str]:
        channels = self.description.channels
        return [channel.label or f"channel{k}" for k, channel in enumerate(channels, 1)]


@dataclass
class RecordedPart:
    """Timestamps are on the daemon's LSL clock."""

    trial: str
    wearer: str
    person: int  # counts the wearer's changes of person
    signals: dict[SignalKind, RecordedSignal]
    streams: list[RawStream]
    markers: list[EventMarker]

    @property
    def person_name(self) -> str:
        return f"{self.wearer}.{self.person + 1}" if self.person else self.wearer

    @property
    def origin_s(self) -> float:
        """The timestamp of the part's time zero: its signals' first sample."""
        return min(item.timestamps_s.item(0) for item in [*self.signals.values()] or self.streams)


@dataclass
class _EntrySegment:
    """The entries of one part, while a wearer's entries are split."""

    person: int
    follows_rebaseline: bool = False
    entries: list[SampleEntry | EventMarker] = field(default_factory=list)
    last_entries: dict[SignalKind, SampleEntry] = field(default_factory=dict)
    start_s: float = math.inf  # of the signals
    end_s: float = -math.inf
    resumed_index: int = 0  # in `entries`, of the first samples after the latest gap
    resumed_s: float = -math.inf

    def add_entry(self, entry: SampleEntry | EventMarker) -> None:
        if isinstance(entry, SampleEntry) and isinstance(entry.layout, SignalLayout):
            first_s, last_s = entry.timestamps_s.item(0), entry.timestamps_s.item(-1)
            if self.last_entries and first_s - self.end_s > MAX_BURST_S:
                self.resumed_index, self.resumed_s = len(self.entries), first_s
            self.start_s, self.end_s = min(self.start_s, first_s), max(self.end_s, last_s)
            self.last_entries[entry.layout.kind] = entry
        self.entries.append(entry)

    def can_append(self, kind: SignalKind, entry: SampleEntry) -> bool:
        """Whether `entry` has the layout and the clock of this segment."""
        first_s = entry.timestamps_s.item(0)
        if (last := self.last_entries.get(kind)) is None:
            return not self.last_entries or first_s >= self.start_s - MAX_OFFSET_S
        is_forward = first_s >= last.timestamps_s.item(-1) - MAX_BACKWARD_STEP_S
        return is_forward and last.layout == entry.layout

    def measure_distance(self, timestamp_s: float) -> float:
        return max(self.start_s - timestamp_s, timestamp_s - self.end_s, 0.0)


def read_parts(path: Path) -> list[RecordedPart]:
    """Return the parts in the order of recording, then those that have only raw streams."""
    status = path.stat()
    return _read_parts_cached(path, (status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=1)
def _read_parts_cached(path: Path, _file_version: tuple[int, int]) -> list[RecordedPart]:
    ordered = []
    for wearer, entries in read_entries(path).items():
        segments = _split_entries(entries)
        for segment, following in pairwise(segments):
            _move_early_entries(segment, following)
        for segment in segments:
            indices = [
                item.record_index for item in segment.entries if isinstance(item, SampleEntry)
            ]
            if indices:
                ordered.append((not segment.last_entries, indices[0], _build_part(wearer, segment)))
    ordered.sort(key=lambda item: item[:2])
    return [replace(item[2], trial=f"part{k}") for k, item in enumerate(ordered, 1)]


def _split_entries(entries: list[Entry]) -> list[_EntrySegment]:
    segments = [_EntrySegment(0)]
    person_start_s = math.inf
    is_expired = False  # the person has changed, and there has been no good signal since
    for entry in _split_at_jumps(entries):
        segment = segments[-1]
        if entry == "good":
            is_expired = False
        elif entry == "rebaselined":
            segments.append(_EntrySegment(segment.person + 1, follows_rebaseline=True))
            person_start_s = math.inf
        elif entry == "expired":
            # Otherwise the message confirms a change that a gap has already shown.
            if segment.end_s - person_start_s > PERSON_TIMEOUT_S - _MAX_REPORT_DELAY_S:
                segments[-1:] = _split_expired_segment(segment)
                person_start_s, is_expired = segments[-1].start_s, True
        elif isinstance(entry, SampleEntry) and isinstance(entry.layout, SignalLayout):
            kind, first_s = entry.layout.kind, entry.timestamps_s.item(0)
            if segment.last_entries and first_s - segment.end_s > PERSON_TIMEOUT_S:
                segments.append(_EntrySegment(segment.person + (not is_expired)))
                person_start_s = math.inf
            elif not segment.can_append(kind, entry):
                if _is_late_entry(segments, kind, entry):
                    segments[-2].add_entry(entry)
                    continue
                segments.append(_EntrySegment(segment.person))
            person_start_s = min(person_start_s, first_s)
            segments[-1].add_entry(entry)
        else:
            segment.add_entry(entry)
    return segments


def _split_at_jumps(entries: list[Entry]) -> Iterator[Entry]:
    """Yield `entries`, with each chunk divided where its timestamps jump."""
    for entry in entries:
        if not isinstance(entry, SampleEntry) or len(entry.timestamps_s) == 1:
            yield entry
            continue
        steps_s = entry.timestamps_s[1:] - entry.timestamps_s[:-1]
        (jumps,) = ((steps_s < -MAX_BURST_S) | (steps_s > MAX_BURST_S)).nonzero()
        for start, end in pairwise([0, *(jumps + 1), None]):
            rows = slice(start, end)
            yield SampleEntry(
                entry.layout, entry.record_index, entry.timestamps_s[rows], entry.samples[rows]
            )


def _split_expired_segment(segment: _EntrySegment) -> list[_EntrySegment]:
    """Start the next person now, or at a gap that has just ended."""
    is_recent_gap = segment.end_s - segment.resumed_s < _MAX_REPORT_DELAY_S
    split_index = segment.resumed_index if is_recent_gap else len(segment.entries)
    halves = [
        _EntrySegment(segment.person, segment.follows_rebaseline),
        _EntrySegment(segment.person + 1),
    ]
    for index, entry in enumerate(segment.entries):
        halves[index >= split_index].add_entry(entry)
    return halves


def _is_late_entry(segments: list[_EntrySegment], kind: SignalKind, entry: SampleEntry) -> bool:
    """Whether `entry` precedes a long gap, but arrived after another signal had resumed."""
    return (
        len(segments) > 1
        and kind not in segments[-1].last_entries
        and kind in segments[-2].last_entries
        and segments[-2].can_append(kind, entry)
    )


def _move_early_entries(segment: _EntrySegment, following: _EntrySegment) -> None:
    """Move the markers and raw samples that arrived just before the first signal of `following`."""
    if following.follows_rebaseline or not (segment.last_entries and following.last_entries):
        return
    last_index = max(item.record_index for item in segment.last_entries.values())
    retained: list[SampleEntry | EventMarker] = []
    moved: list[SampleEntry | EventMarker] = []
    is_after_signals = False
    for entry in segment.entries:
        if isinstance(entry, EventMarker):
            is_early = is_after_signals and segment.measure_distance(entry.time_s) > MAX_BURST_S
        else:
            is_after_signals = entry.record_index >= last_index
            first_s = entry.timestamps_s.item(0)
            is_nearer = following.measure_distance(first_s) < segment.measure_distance(first_s)
            is_early = is_after_signals and is_nearer and isinstance(entry.layout, StreamLayout)
        (moved if is_early else retained).append(entry)
    segment.entries, following.entries = retained, moved + following.entries


def _build_part(wearer: str, segment: _EntrySegment) -> RecordedPart:
    part = RecordedPart("", wearer, segment.person, {}, [], [])
    groups: dict[SignalLayout | StreamLayout, list[SampleEntry]] = defaultdict(list)
    latest_s = segment.start_s
    for entry in segment.entries:
        if isinstance(entry, SampleEntry):
            groups[entry.layout].append(entry)
            if isinstance(entry.layout, SignalLayout):
                latest_s = max(latest_s, entry.timestamps_s.item(-1))
        elif entry.time_s < segment.end_s + MAX_OFFSET_S:
            part.markers.append(entry)
        elif latest_s < segment.end_s:
            # Earlier samples followed this marker, so its timestamp is an outlier: use its arrival.
            part.markers.append(EventMarker(latest_s, entry.label))
        elif math.isfinite(entry.time_s):
            part.markers.append(entry)
    for layout, group in groups.items():
        timestamps_s = np.concatenate([entry.timestamps_s for entry in group])
        samples = np.concatenate([entry.samples for entry in group])
        if isinstance(layout, SignalLayout):
            part.signals[layout.kind] = RecordedSignal(layout, timestamps_s, samples)
        else:
            description = _get_description(layout)
            part.streams.append(
                RawStream(description, layout.description_xml, timestamps_s, samples)
            )
    return part


def _get_description(layout: StreamLayout) -> StreamDescription:
    """A missing or invalid description is replaced, so that the samples stay readable."""
    description = parse_description_xml(layout.description_xml) or StreamDescription(
        layout.stream_id
    )
    channels = (*description.channels, *[ChannelDescription()] * layout.channel_count)
    is_text = layout.dtype == "string"
    return replace(description, channels=channels[: layout.channel_count], is_text=is_text)
