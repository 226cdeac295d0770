"""Discover LSL streams as they come and go, and start a reader for each that is needed."""

import logging
import re
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from xml.etree.ElementTree import ParseError, fromstring

import pylsl
from pylsl.util import LostError
from pylsl.util import TimeoutError as LslTimeoutError

from eccrine.core.fair_queue import FairQueue
from eccrine.devices.channel_mapping import (
    AuxiliaryStream,
    IgnoredStream,
    MarkerSource,
    SignalSource,
    StreamMapping,
    map_stream,
)
from eccrine.devices.lsl.descriptor_limit import (
    DESCRIPTORS_PER_STREAM,
    RESERVED_DESCRIPTORS,
    raise_descriptor_limit,
)
from eccrine.devices.lsl.inlet_events import InletEvent, SourceSamples
from eccrine.devices.lsl.markers import MarkerDecoder
from eccrine.devices.lsl.reader import CONNECT_TIMEOUT_S, POLL_S, ReaderContext, StreamReader
from eccrine.devices.lsl.source_router import SourceRouter
from eccrine.devices.lsl.stream_info import StreamDescription, parse_description
from eccrine.devices.roster import Roster

MAX_STREAMS = 1000
MAX_CHANNELS = 1024
MAX_NAME_CHARS = 256

_PRIVATE_USE_BASE = 0x10FF00
_CONTROL_CHARACTERS = {_PRIVATE_USE_BASE + code: code for code in range(100)}

log = logging.getLogger(__name__)


class InletManager:
    """Reads every needed stream into `events`, in order for each wearer, until it is closed.

    Parameters
    ----------
    shard
        (index, count): only the wearers whose names hash to `index` are read.
    try_process_inline
        Receives the newest samples of slow streams in their reader's thread. They are queued only
        if it returns False.
    is_capturing
        Whether to queue `RawSamples` of each wearer's streams, including those that are unusable
        or auxiliary. The attribute may be changed at any time.
    on_error
        Receives a message for each unexpected exception in a reader.
    """

    def __init__(
        self,
        roster: Roster,
        shard: tuple[int, int] = (0, 1),
        try_process_inline: Callable[[SourceSamples], bool] = lambda _: False,
        *,
        is_capturing: bool = False,
        on_error: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.events = FairQueue[InletEvent]()
        self.is_capturing = is_capturing
        self._roster, self._shard, self._on_error = roster, shard, on_error
        self._descriptor_limit = raise_descriptor_limit(MAX_STREAMS)
        self._router, self._closing = SourceRouter(self.events), threading.Event()
        self._idle_decoders: dict[StreamDescription, MarkerDecoder] = {}  # of trigger lines
        # The following are keyed by the stream's uid.
        self._visible: dict[str, pylsl.StreamInfo] = {}
        self._readers: dict[str, threading.Thread] = {}
        self._other_streams: dict[str, MarkerSource | IgnoredStream] = {}
        # Streams without a primary source, which have a reader only while they are needed.
        self._on_demand: dict[str, list[SignalSource] | IgnoredStream] = {}
        self._context = ReaderContext(
            self._router,
            self._closing,
            try_process_inline,
            lambda: self.is_capturing,
            lambda uid: uid in self._visible,
            lambda: len(self._readers),
        )
        self._discovery_thread = threading.Thread(
            target=self._discover_streams, name="lsl-discovery", daemon=True
        )
        self._discovery_thread.start()

    def get_other_streams(self) -> list[MarkerSource | IgnoredStream]:
        """Return the discovered streams that give no signal, and the unused secondary signals."""
        return [*self._other_streams.copy().values(), *self._router.list_unused_signals()]

    def close(self, timeout_s: float = 1.0) -> None:
        """Stop discovery and every reader, waiting at most `timeout_s` for them."""
        self._closing.set()
        deadline_s = time.monotonic() + timeout_s
        self._discovery_thread.join(timeout_s)
        for reader in self._readers.values():
            reader.join(max(deadline_s - time.monotonic(), 0))

    def _discover_streams(self) -> None:
        resolver = pylsl.ContinuousResolver()
        while not self._closing.wait(POLL_S):
            self._visible = {info.uid(): info for info in resolver.results()}
            readers = {uid: reader for uid, reader in self._readers.items() if reader.is_alive()}
            on_demand = self._on_demand.copy()
            known_uids = self._other_streams.copy().keys() | on_demand.keys()
            for uid in known_uids - self._visible.keys() - readers.keys():
                self._remove_stream(uid)
            unread_uids = self._visible.keys() - readers.keys()
            # New streams come first, so that primary signals take precedence at a limit.
            uids = [*(unread_uids - on_demand.keys())]
            uids += [
                uid for uid in unread_uids & on_demand.keys() if self._is_needed(on_demand[uid])
            ]
            for uid in uids:
                info = self._visible[uid]
                if reason := _check_limits(info, len(readers), self._descriptor_limit):
                    self._reject_stream(info, reason)
                    continue
                readers[uid] = threading.Thread(
                    target=self._run_reader, args=(info,), name="lsl-reader", daemon=True
                )
                readers[uid].start()
            self._readers = readers

    def _run_reader(self, info: pylsl.StreamInfo) -> None:
        try:
            self._read_stream(info)
        except LostError:
            pass  # the resolver lists a dead stream for some seconds more
        except LslTimeoutError:
            self._reject_stream(info, "it does not answer; if it is running, check the firewall")
        except Exception as error:
            log.exception("reading a stream failed")
            self._on_error("reading a stream failed")
            reason = f"internal error ({type(error).__name__}); it will be tried again"
            self._reject_stream(info, reason)
            self._closing.wait(CONNECT_TIMEOUT_S)

    def _read_stream(self, info: pylsl.StreamInfo) -> None:
        uid = info.uid()
        mapping = self._on_demand.get(uid) or self._filter_by_shard(self._map_stream(info))
        if isinstance(mapping, list):
            self._other_streams.pop(uid, None)
        else:
            self._other_streams[uid] = mapping
        if isinstance(mapping, MarkerSource):
            self._read_markers(info, mapping)
        elif isinstance(mapping, list) and any(source.spec.is_primary for source in mapping):
            self._read_primary_stream(info, mapping)
        else:
            self._read_on_demand(info, mapping)

    def _read_primary_stream(self, info: pylsl.StreamInfo, sources: list[SignalSource]) -> None:
        stream = sources[0].stream
        is_usable = any(source.spec.is_primary and not source.error_message for source in sources)
        reader = StreamReader(info, stream, self._context) if is_usable else None
        # Before the outlet has a consumer, so that all of a replay's streams are known in time.
        self._router.add_sources(sources)
        try:
            if reader:
                reader.read_signals(sources)
                return
            while stream.uid in self._visible and not self._closing.wait(POLL_S):
                if stream.xml and (self.is_capturing or self._router.list_wearers(sources)):
                    StreamReader(info, stream, self._context).read_signals(sources)
        finally:
            self._router.remove_sources(sources)

    def _read_on_demand(
        self, info: pylsl.StreamInfo, mapping: list[SignalSource] | IgnoredStream
    ) -> None:
        sources = mapping if isinstance(mapping, list) else []
        stream = mapping[0].stream if isinstance(mapping, list) else mapping.stream
        if info.uid() not in self._on_demand:
            self._on_demand[info.uid()] = mapping
            if sources:
                self._router.add_sources(sources)
        is_idle = not self._is_needed(mapping)
        try:
            if not is_idle:
                reader = StreamReader(info, stream, self._context)
                is_idle = reader.read_signals(sources, partial(self._find_auxiliary, mapping))
        finally:
            if not is_idle:
                self._remove_stream(info.uid())

    def _read_markers(self, info: pylsl.StreamInfo, source: MarkerSource) -> None:
        # A trigger line that reconnects while it holds a code must not repeat that marker.
        identity = replace(source.stream, uid="")
        decoder = self._idle_decoders.pop(identity, None) or MarkerDecoder(source.stream)
        try:
            StreamReader(info, source.stream, self._context).read_markers(source, decoder)
        finally:
            if source.stream.rate_hz and len(self._idle_decoders) < MAX_STREAMS:
                self._idle_decoders[identity] = decoder

    def _remove_stream(self, uid: str) -> None:
        self._other_streams.pop(uid, None)
        if isinstance(sources := self._on_demand.pop(uid, None), list):
            self._router.remove_sources(sources)

    def _is_needed(self, mapping: list[SignalSource] | IgnoredStream) -> bool:
        if isinstance(mapping, list) and self._router.list_wearers(mapping):
            return True
        return self.is_capturing and self._find_auxiliary(mapping) is not None

    def _find_auxiliary(
        self, mapping: list[SignalSource] | IgnoredStream
    ) -> tuple[str, AuxiliaryStream] | None:
        """Return the queue key and owner of raw samples, if a wearer of this shard has them."""
        if isinstance(mapping, list):
            wearers = tuple(dict.fromkeys(source.wearer for source in mapping if source.is_named))
            stream, device = mapping[0].stream, mapping[0].device
        elif mapping.auxiliary:
            stream, (wearers, device) = mapping.stream, mapping.auxiliary
        else:
            return None
        if not wearers or stream.bundle_kinds:
            queue_key = self._router.get_device_wearer(device)
        else:
            queue_key = next(filter(self._is_in_shard, wearers), None)
        return (queue_key, AuxiliaryStream(wearers, device)) if queue_key else None

    def _is_in_shard(self, wearer: str) -> bool:
        return zlib.crc32(wearer.encode()) % self._shard[1] == self._shard[0]

    def _reject_stream(self, info: pylsl.StreamInfo, reason: str) -> None:
        stream, previous = _read_discovery_info(info), self._other_streams.get(info.uid())
        if not (isinstance(previous, IgnoredStream) and previous.is_rejected):
            log.warning("%r: %s", stream.name, reason)
        self._other_streams[info.uid()] = IgnoredStream(stream, reason, is_rejected=True)

    def _filter_by_shard(self, mapping: StreamMapping) -> StreamMapping:
        if not isinstance(mapping, list):
            return mapping
        stream = mapping[0].stream
        # A source that follows another outlet of its device is of that outlet's shard.
        is_follower = not stream.bundle and all(
            source.follows_device and not source.spec.is_primary for source in mapping
        )
        sources = [source for source in mapping if is_follower or self._is_in_shard(source.wearer)]
        if not sources:
            return IgnoredStream(stream, "it is in another daemon's share")
        if max(len(source.wearer) for source in sources) > 2 * MAX_NAME_CHARS + 1:
            reason = f"its wearer's name is over {2 * MAX_NAME_CHARS + 1} characters"
            log.warning("%r: %s", stream.name, reason)
            return IgnoredStream(stream, reason, is_rejected=True)
        return sources

    def _map_stream(self, info: pylsl.StreamInfo) -> StreamMapping:
        try:
            xml = pylsl.StreamInlet(info, 1, recover=False).info(CONNECT_TIMEOUT_S).as_xml()
            return map_stream(_parse_stream_xml(xml), self._roster)
        except (ValueError, ParseError):
            message = "its description is not UTF-8 XML"
            mapping = map_stream(_read_discovery_info(info), self._roster)
            if isinstance(mapping, list):
                return [replace(source, error_message=message) for source in mapping]
            return IgnoredStream(mapping.stream, message)


def _check_limits(
    info: pylsl.StreamInfo, stream_count: int, descriptor_limit: int | None
) -> str | None:
    """Return the limit that one more stream would exceed, before anything is allocated for it."""
    if stream_count >= MAX_STREAMS:
        return f"{MAX_STREAMS} streams are open, which is the limit; use --share"
    required_count = RESERVED_DESCRIPTORS + DESCRIPTORS_PER_STREAM * (stream_count + 1)
    if descriptor_limit is not None and required_count > descriptor_limit:
        return (
            f"the limit of {descriptor_limit} open files allows only {stream_count} streams, at "
            f"{DESCRIPTORS_PER_STREAM} file descriptors each; raise it (ulimit -n), or use --share"
        )
    if info.channel_count() > MAX_CHANNELS:
        return f"it has over {MAX_CHANNELS} channels"
    stream = _read_discovery_info(info)
    if max(map(len, (stream.name, stream.type, stream.source_id))) > MAX_NAME_CHARS:
        return f"its name, type or source id is over {MAX_NAME_CHARS} characters"
    return None


def _parse_stream_xml(xml: str) -> StreamDescription:
    # LSL writes control characters as references, which XML forbids. They pass through the parser
    # as private-use characters.
    info = fromstring(
        re.sub(r"&#0?(\d\d?);", lambda code: chr(_PRIVATE_USE_BASE + int(code[1])), xml)
    )
    for element in info.iter():
        element.text = (element.text or "").translate(_CONTROL_CHARACTERS)
    return replace(parse_description(info), xml=xml)


def _read_discovery_info(info: pylsl.StreamInfo) -> StreamDescription:
    """Return the fields that discovery reports without a connection, as far as they decode."""
    fields = {"name": "?", "type": "", "source_id": "", "host": ""}
    getters = (info.name, info.type, info.source_id, info.hostname)
    for field, get_field in zip(fields, getters, strict=True):
        with suppress(UnicodeDecodeError):
            fields[field] = get_field()[: MAX_NAME_CHARS + 1]
    return StreamDescription(
        fields["name"],
        fields["type"],
        fields["source_id"],
        fields["host"],
        info.uid(),
        info.nominal_srate(),
        info.channel_format() == pylsl.cf_string,
    )
