"""Attribute the raw samples of LSL streams to wearers, for one recording."""

import logging
from collections.abc import Iterator

from eccrine.devices.channel_mapping import AuxiliaryStream
from eccrine.devices.lsl.inlet_events import RawSamples
from eccrine.stream.daemon.wearer_names import WearerNameResolver
from eccrine.stream.events import RawChunk, StreamOpened

log = logging.getLogger(__name__)


class RawRouter:
    """Create one for each recording, so that each has its streams' descriptions."""

    def __init__(self, name_resolver: WearerNameResolver) -> None:
        self._name_resolver = name_resolver
        self._described: set[tuple[str, str]] = set()  # (wearer, stream uid)

    def route_samples(self, raw: RawSamples) -> Iterator[StreamOpened | RawChunk]:
        """Yield the recorder's items: a chunk for each wearer, the first after a description."""
        stream = raw.stream
        stream_id = "/".join((stream.host, stream.name, stream.type, stream.source_id))
        if isinstance(raw.owner, AuxiliaryStream):
            wearers = self._name_resolver.find_owners(raw.owner)
        else:
            wearers = [self._name_resolver.get_name(raw.owner)]
        for wearer in wearers or [f"unassigned-{stream.uid[:8]}"]:
            if (wearer, stream.uid) not in self._described:
                self._described.add((wearer, stream.uid))
                if not wearers:
                    log.warning(
                        "%r matches several wearers, so it is recorded as %r; "
                        "set its wearer in the roster",
                        stream.name,
                        wearer,
                    )
                yield StreamOpened(wearer, stream_id, stream.xml)
            yield RawChunk(wearer, stream_id, raw.timestamps_s, raw.samples)

    def remove_wearer(self, wearer: str) -> None:
        """Describe the streams of `wearer` again before their next samples."""
        self._described = {key for key in self._described if key[0] != wearer}
