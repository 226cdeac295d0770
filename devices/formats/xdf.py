"""An XDF file, as LabRecorder writes it. Its streams are mapped to signals as live ones are."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Literal
from xml.etree.ElementTree import Element

import numpy as np
import pyxdf

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.core.signals import SIGNAL_SPECS, EventMarker, infer_kind
from eccrine.devices.channel_mapping import MarkerSource, SignalSource, map_stream
from eccrine.devices.channel_resolver import parse_option_entries
from eccrine.devices.formats.archives import decompress_gzip
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents, ReadOptions
from eccrine.devices.formats.triggers import (
    decode_trigger_channels,
    extract_biosemi_codes,
    is_trigger_label,
    merge_trigger_markers,
)
from eccrine.devices.lsl.clock_offset import estimate_offset
from eccrine.devices.lsl.markers import MarkerDecoder
from eccrine.devices.lsl.stream_info import StreamDescription, parse_description
from eccrine.devices.roster import Roster
from eccrine.devices.source_assignment import assign_sources

_UNIX_S = 1e9  # exceeds any uptime, which is LSL's clock
_MARGIN_S = 15.0  # the recorder measures each stream's clock every 5 s
_GAP_S = 2.0

log = logging.getLogger(__name__)
# Without dejittering, pyxdf warns of every clock reset. Damage is logged as an error.
logging.getLogger("pyxdf").setLevel(logging.ERROR)


@dataclass(eq=False)
class _XdfStream:
    description: StreamDescription
    samples: Any
    timestamps_s: FloatArray
    clock: Literal["recorder", "unix", "device", "unknown"]
    sources: Sequence[SignalSource] = ()
    markers: MarkerSource | None = None
    subject: str = ""
    owner: "_XdfStream | None" = None  # the stream whose subject its secondary signals have

    @property
    def labels(self) -> list[str]:
        name, channels = self.description.name, self.description.channels
        if len(channels) == 1:
            return [channels[0].label or name]
        return [channel.label or f"{name} {k}" for k, channel in enumerate(channels, 1)]

    @property
    def span_s(self) -> tuple[float, float]:
        return float(self.timestamps_s[0]), float(self.timestamps_s[-1])


def read_contents(path: Path, options: ReadOptions) -> FileContents:
    """Read one subject's streams. `options.trial` or a channel such as `ann/EDA` selects them."""
    streams, trial = _load_streams(path, options.roster), options.trial
    requested_labels = {normalize_label(name) for _, name in parse_option_entries(options.channel)}
    subject_streams, is_shared = _select_subject_streams(
        path, [stream for stream in streams if stream.sources], requested_labels, trial
    )
    aligner = _StreamAligner(path, subject_streams)
    other_streams = [
        stream
        for stream in streams
        if not (stream.sources or stream.markers or stream.description.is_text)
    ]
    label_counts = Counter(
        normalize_label(label)
        for stream in subject_streams + other_streams
        for label in stream.labels
    )

    def iter_channels(stream: _XdfStream) -> Iterator[FileChannel]:
        source_by_column = {k: source for source in stream.sources for k in source.columns}
        unresolved_kinds = {
            source.kind
            for source in stream.sources
            if not (source.columns or source.spec.has_electrodes)
        }
        for k, label in enumerate(stream.labels):
            source, unit = source_by_column.get(k), stream.description.channels[k].unit
            if is_shared and stream.sources and not (source and source.spec.has_electrodes):
                label = f"{stream.subject}/{label}" if trial is None else label
            elif not source and label_counts[normalize_label(label)] > 1:
                label = f"{stream.description.name}/{label}"
            if source:
                if source.channel_names:
                    label = source.channel_names[source.columns.index(k)]
                load = partial(aligner.load, stream, k, 1.0)
                yield FileChannel(label, source.unit or unit, load, source.kind)
            elif (
                infer_kind(label) in (None, *unresolved_kinds)
                or normalize_label(label) in requested_labels
            ):
                # Other unmapped channels have a signal's label, and must not be selected by it.
                yield FileChannel(label, unit or None, partial(aligner.load, stream, k, 1.0))

    def load_markers() -> list[EventMarker]:
        wearers = {source.wearer for stream in subject_streams for source in stream.sources}
        for name in (
            stream.description.name
            for stream in streams
            if stream.description.is_text and not stream.markers
        ):
            log.warning("%s: the text stream %r is not of type Markers, and is ignored", path, name)
        # In a file of several people, a stream without a wearer could be anyone's.
        trigger_streams = subject_streams if is_shared else subject_streams + other_streams
        triggers = [
            channel for stream in trigger_streams for channel in _find_triggers(stream, aligner)
        ]
        stream_markers = [
            marker
            for stream in streams
            if stream.markers and wearers.issuperset(stream.markers.wearers or ())
            for marker in MarkerDecoder(stream.description).decode_markers(
                aligner.get_times(stream), stream.samples
            )
        ]
        return merge_trigger_markers(stream_markers, decode_trigger_channels(triggers))

    return FileContents(
        [
            channel
            for stream in subject_streams + other_streams
            for channel in iter_channels(stream)
        ],
        load_markers,
    )


def _find_triggers(stream: _XdfStream, aligner: "_StreamAligner") -> Iterator[FileChannel]:
    """Yield the trigger channels that an amplifier sends among its signals."""

    def load_samples(column: int) -> ChannelSamples:
        samples = aligner.load(stream, column, 1.0)
        if normalize_label(stream.description.name) == "biosemi":
            return samples._replace(values=extract_biosemi_codes(samples.values))
        return samples

    signal_columns = {column for source in stream.sources for column in source.columns}
    for column, channel in enumerate(stream.description.channels):
        if column not in signal_columns and any(
            map(is_trigger_label, (channel.label, channel.type))
        ):
            yield FileChannel(stream.labels[column], None, partial(load_samples, column))


def list_subjects(path: Path, roster: Roster | None = None) -> list[str]:
    """Return the valid values of `trial`, or an empty list if the file has one subject."""
    names, is_shared = _assign_subjects(
        [stream for stream in _load_streams(path, roster) if stream.sources]
    )
    return names if is_shared else []


def _assign_secondary_sources(streams: list[_XdfStream]) -> list[_XdfStream]:
    """Set each stream's `owner`, and remove the secondary sources that the daemon would not use."""
    stream_by_source = {source: stream for stream in streams for source in stream.sources}
    if not any(source.spec.is_primary for source in stream_by_source):
        return streams
    assignments, reasons = assign_sources(stream_by_source, {})
    unnamed = [a for a in assignments if not (a.owner or a.parts[0].is_named)]
    unnamed_counts = Counter(assignment.parts[0].kind for assignment in unnamed)
    # Of several devices that name no wearer, none is known to be the subject's.
    unused = {*reasons, *(p for a in unnamed for p in a.parts if unnamed_counts[p.kind] > 1)}
    for stream in streams:
        stream.sources = [source for source in stream.sources if source not in unused]
    for parts, owner in assignments:
        for stream in (stream_by_source[part] for part in parts):
            if owner and not any(source.spec.is_primary for source in stream.sources):
                stream.owner = stream_by_source[owner]
    return streams


def _assign_subjects(streams: list[_XdfStream]) -> tuple[list[str], bool]:
    """Set each stream's `subject`. Return the names, and whether they must be several subjects."""
    sources = [source for stream in streams if not stream.owner for source in stream.sources]
    # A subject has one signal of each primary kind. Without any, the secondary ones are counted.
    keys: list[tuple[str, str]] = [(s.wearer, s.kind) for s in sources if s.spec.is_primary] or [
        (s.wearer, f"{s.kind}{s.channel_names}") for s in sources
    ]
    ambiguous_wearers = {wearer for (wearer, _), count in Counter(keys).items() if count > 1}
    for number, stream in enumerate(streams, 1):
        wearer = stream.sources[0].wearer
        stream.subject = f"{wearer}-{number}" if wearer in ambiguous_wearers else wearer
    for stream in streams:
        stream.subject = (stream.owner or stream).subject
    subjects = [*dict.fromkeys(stream.subject for stream in streams)]
    has_duplicate_kind = len({kind for _, kind in keys}) < len(keys)
    is_shared = (
        has_duplicate_kind or len({source.wearer for source in sources if source.is_named}) > 1
    )
    return subjects, is_shared


def _select_subject_streams(
    path: Path, streams: list[_XdfStream], requested_labels: set[str], trial: str | None
) -> tuple[list[_XdfStream], bool]:
    """Return the selected subject's streams, and whether the file has other subjects."""
    subjects, is_shared = _assign_subjects(streams)
    if trial is None and not is_shared:
        if len(subjects) > 1:
            log.warning("%s: taking %s to be one person's", path, " and ".join(map(repr, subjects)))
        return streams, False
    selected_subjects = {
        stream.subject
        for stream in streams
        if stream.subject == trial
        or requested_labels
        & {normalize_label(f"{stream.subject}/{label}") for label in stream.labels}
    }
    if not selected_subjects:
        options = [
            repr(f"{stream.subject}/{stream.labels[source.columns[0]]}")
            for stream in streams
            for source in stream.sources
            if source.columns and not source.spec.is_multichannel and not stream.owner
        ]
        hint = f"give one of {', '.join(map(repr, subjects))} as `trial`"
        if options:
            hint = f"choose with `channel`, from {', '.join(options)}"
        raise InputError(f"{path} may hold several people; {hint}")
    return [stream for stream in streams if stream.subject in selected_subjects], True


class _StreamAligner:
    """Puts streams on the clock of the first one that is loaded."""

    def __init__(self, path: Path, streams: Sequence[_XdfStream]) -> None:
        self._path, self._streams = path, streams
        self._reference: _XdfStream | None = None
        self._origin_s = 0.0
        self._times_s: dict[_XdfStream, FloatArray] = {}

    def load(self, stream: _XdfStream, column: int, factor: float) -> ChannelSamples:
        values = factor * stream.samples[:, column].astype(np.float64)
        rate_hz = stream.description.rate_hz or _compute_mean_rate(stream.timestamps_s)
        return ChannelSamples(values, rate_hz, self.get_times(stream))

    def get_times(self, stream: _XdfStream) -> FloatArray:
        if self._reference is None:
            self._reference = stream
            same_clock_streams = [item for item in self._streams if _is_same_clock(item, stream)]
            # Time zero does not depend on which secondary signals were recorded too.
            candidates = [stream, *same_clock_streams]
            primary_streams = [
                item
                for item in candidates
                if any(SIGNAL_SPECS[source.kind].is_primary for source in item.sources)
            ]
            self._origin_s = min(item.span_s[0] for item in primary_streams or candidates)
        if stream not in self._times_s:
            offset_s = self._compute_offset(stream, self._reference)
            self._times_s[stream] = stream.timestamps_s + (offset_s - self._origin_s)
        return self._times_s[stream]

    def _compute_offset(self, stream: _XdfStream, reference: _XdfStream) -> float:
        if _is_same_clock(stream, reference):
            return 0.0
        names = f"{stream.description.name!r} and {reference.description.name!r}"
        message_prefix = f"{self._path}: {names} have timestamps from foreign clocks"
        rates_hz = [_compute_mean_rate(item.timestamps_s) for item in (stream, reference)]
        if not stream.markers and min(rates_hz) > 0:
            (start_s, end_s), (first_s, last_s) = stream.span_s, reference.span_s
            spans_s = (start_s, end_s + 1 / rates_hz[0]), (first_s, last_s + 1 / rates_hz[1])
            if (offset_s := estimate_offset(*spans_s)) is not None:
                log.warning("%s, and are aligned by when they start and end", message_prefix)
                return offset_s
        raise InputError(
            f"{message_prefix}, and cannot be aligned within 100 ms; use one at "
            "a time (in `channel`, eda=none leaves EDA out), and record with LSL's clock"
        )


def _is_same_clock(a: _XdfStream, b: _XdfStream) -> bool:
    if a is b or a.clock == b.clock == "recorder":
        return True
    (a_start, a_end), (b_start, b_end) = a.span_s, b.span_s
    if "device" in (a.clock, b.clock) and not (a.clock == b.clock and (a.markers or b.markers)):
        return abs(a_start - b_start) < _MARGIN_S / 3 and abs(a_end - b_end) < _MARGIN_S / 3
    return a_start < b_end + _MARGIN_S and b_start < a_end + _MARGIN_S


def _compute_mean_rate(timestamps_s: FloatArray) -> float:
    steps_s = np.diff(timestamps_s)
    steps_s = steps_s[(steps_s >= 0) & (steps_s < _GAP_S)]
    return len(steps_s) / float(steps_s.sum()) if steps_s.any() else 0.0


def _load_streams(path: Path, roster: Roster | None) -> list[_XdfStream]:
    """Return the streams that have samples."""
    sent_s: defaultdict[int, list[FloatArray]] = defaultdict(list)

    def store_timestamps(values: Any, timestamps_s: FloatArray, header: Any, number: int) -> Any:
        sent_s[number].append(timestamps_s)
        return values, timestamps_s, header

    try:
        with _open_decompressed(path) as file, _summarize_damage(path), np.errstate(all="ignore"):
            loaded, _ = pyxdf.load_xdf(file, on_chunk=store_timestamps, dejitter_timestamps=False)
            streams = [
                _parse_stream(item, np.concatenate(sent_s[item["info"]["stream_id"]]), roster)
                for item in loaded
                if len(item["time_stamps"])
            ]
    except InputError:
        raise
    except Exception as error:  # pyxdf has no exception class
        reason = "it lacks the signature" if "Invalid XDF" in str(error) else repr(error)
        raise InputError(f"{path} is not a readable XDF file: {reason}") from error
    return _assign_secondary_sources(streams)


@contextmanager
def _summarize_damage(path: Path) -> Iterator[None]:
    """Replace pyxdf's error logs, which include tracebacks, with one warning."""
    records: list[logging.LogRecord] = []

    def collect_record(record: logging.LogRecord) -> bool:
        records.append(record)
        return False

    logger = logging.getLogger("pyxdf.pyxdf")
    logger.addFilter(collect_record)
    try:
        yield
    finally:
        logger.removeFilter(collect_record)
    if records:
        log.warning("%s is damaged or truncated; only its readable chunks are used", path)


@contextmanager
def _open_decompressed(path: Path) -> Iterator[IO[bytes]]:
    """Decompress here, because pyxdf has no size limit."""
    with path.open("rb") if path.suffix.lower() == ".xdf" else TemporaryFile() as file:
        if file.writable():
            file.write(decompress_gzip(path))
            file.seek(0)
        yield file


def _parse_stream(loaded: dict[str, Any], sent_s: FloatArray, roster: Roster | None) -> _XdfStream:
    description = parse_description(_build_element("info", loaded["info"]))
    stream = _XdfStream(description, loaded["time_series"], loaded["time_stamps"], "unknown")
    if not np.isfinite(stream.span_s).all():
        raise ValueError(f"the timestamps of {description.name!r} are not finite")
    measured_s = np.add(loaded["clock_times"], loaded["clock_values"])
    if sent_s[0] > _UNIX_S:
        # The LSL clock correction, extrapolated to a Unix timestamp, would err by hours.
        stream.timestamps_s, stream.clock = sent_s, "unix"
    elif len(measured_s) and description.replay_s is None:
        start_s, end_s = stream.span_s
        is_within = measured_s.min() - _MARGIN_S < start_s and end_s < measured_s.max() + _MARGIN_S
        stream.clock = "recorder" if is_within else "device"
    mapping = map_stream(description, roster or Roster())
    if isinstance(mapping, MarkerSource):
        stream.markers = mapping
    elif isinstance(mapping, list):
        stream.sources = mapping
    return stream


def _build_element(tag: str, content: object) -> Element:
    """Convert pyxdf's nested dictionaries back to XML."""
    element = Element(tag)
    if isinstance(content, dict):
        for name, children in content.items():
            if isinstance(children, list):
                element.extend(_build_element(name, child) for child in children)
    elif isinstance(content, str):
        element.text = content
    return element
