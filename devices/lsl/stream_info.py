"""The description of an LSL stream, live or in an XDF file."""

from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree.ElementTree import Element

_MAX_CHANNELS = 65_536


class ChannelDescription(NamedTuple):
    """A `<channel>` element. A missing field is empty."""

    label: str = ""
    type: str = ""
    unit: str = ""


@dataclass(frozen=True)
class StreamDescription:
    """An `<info>` element. `rate_hz` is 0 for an irregular stream."""

    name: str
    type: str = ""
    source_id: str = ""
    host: str = ""
    uid: str = ""
    rate_hz: float = 0.0
    is_text: bool = False
    channels: tuple[ChannelDescription, ...] = (ChannelDescription(),)
    manufacturer: str = ""
    wearer: str = ""
    replay_s: float | None = None  # a replay's length
    is_output: bool = False
    # `replay` and `bridge` group their streams with a token, and list their kinds.
    bundle: str = ""
    bundle_kinds: tuple[str, ...] = ()
    xml: str = field(default="", compare=False, repr=False)  # of a live stream, as it was sent


def parse_description(info: Element) -> StreamDescription:
    """Parse a stream's `<info>` element. An invalid number raises ValueError."""

    def get_text(path: str, element: Element = info) -> str:
        return element.findtext(path) or ""

    if not 0 < (count := int(get_text("channel_count"))) <= _MAX_CHANNELS:
        raise ValueError(f"a stream declares {count} channels")
    channels = [
        ChannelDescription(
            (get_text("label", channel) or get_text("name", channel)).strip(),
            get_text("type", channel).strip(),
            get_text("unit", channel).strip(),
        )
        for channel in info.findall("desc/channels/channel")[:count]
    ]
    is_replay = info.find("desc/replay") is not None
    return StreamDescription(
        name=get_text("name"),
        type=get_text("type"),
        source_id=get_text("source_id"),
        host=get_text("hostname"),
        uid=get_text("uid"),
        rate_hz=float(get_text("nominal_srate")),
        is_text=get_text("channel_format") == "string",
        channels=(*channels, *[ChannelDescription()] * (count - len(channels))),
        manufacturer=get_text("desc/manufacturer") or get_text("desc/acquisition/manufacturer"),
        wearer=get_text("desc/wearer"),
        replay_s=float(get_text("desc/eccrine/duration_s") or 0) if is_replay else None,
        is_output=info.find("desc/eccrine_output") is not None,
        bundle=get_text("desc/eccrine/bundle"),
        bundle_kinds=tuple(get_text("desc/eccrine/kinds").split()),
    )
