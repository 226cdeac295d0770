"""Device profiles, which describe a device's LSL streams. The data is in profiles.toml."""

import re
import string
from functools import cache
from importlib.resources import files

import msgspec

from eccrine.core.signals import SignalKind
from eccrine.core.units import check_unit
from eccrine.devices.lsl.stream_info import StreamDescription

_FIELDS = ("name", "type", "source_id", "host", "manufacturer")


class TomlTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A TOML table whose unknown keys are rejected."""


class StreamMatcher(TomlTable, frozen=True):
    """Regular expressions, each of which must match the whole of a stream's field."""

    name: str | None = None
    type: str | None = None
    source_id: str | None = None
    host: str | None = None
    manufacturer: str | None = None

    def __post_init__(self) -> None:
        if not self.compile_patterns():
            raise ValueError(f"a match needs one of {', '.join(_FIELDS)}")

    def compile_patterns(self) -> dict[str, re.Pattern[str]]:
        """Return the compiled pattern of each field that is set."""
        texts = {field: getattr(self, field) for field in _FIELDS}
        return {field: _compile_pattern(text) for field, text in texts.items() if text is not None}

    def match_groups(self, stream: StreamDescription) -> dict[str, str] | None:
        """Return the named groups if `stream` matches, or else None."""
        groups: dict[str, str] = {}
        for field, pattern in self.compile_patterns().items():
            if not (match := pattern.fullmatch(getattr(stream, field))):
                return None
            groups |= match.groupdict("")
        return groups


class ChannelRule(TomlTable, frozen=True):
    """The kind and unit of the channels whose label matches."""

    label: str  # a regular expression
    kind: SignalKind | None = None  # None: not a signal, whatever its label suggests
    unit: str | None = None  # for a channel that declares none

    def __post_init__(self) -> None:
        _compile_pattern(self.label)
        if self.unit is not None:
            check_unit(self.unit, self.kind)


class Profile(TomlTable, frozen=True):
    """How to recognize, read and group the streams of one kind of device."""

    match: tuple[StreamMatcher, ...] = ()
    channels: tuple[ChannelRule, ...] = ()
    wearer: str | None = None  # a template over the stream's fields and the match's groups
    device: str | None = None  # a template that is equal for one device's streams; else `wearer`
    anonymous: bool = False  # every such device has the same name and source id
    advice: str | None = None

    def __post_init__(self) -> None:
        groups = {
            group
            for matcher in self.match
            for pattern in matcher.compile_patterns().values()
            for group in pattern.groupindex
        }
        for key, template in (("wearer", self.wearer), ("device", self.device)):
            for _, field, spec, conversion in string.Formatter().parse(template or ""):
                if spec or conversion or field not in (None, *_FIELDS, *groups):
                    raise ValueError(
                        f"{{{field}}} in {key} is neither a field nor a group of match"
                    )

    def match_groups(self, stream: StreamDescription) -> dict[str, str] | None:
        """Return the named groups of the first matcher that matches `stream`, or None."""
        results = (matcher.match_groups(stream) for matcher in self.match)
        return next((groups for groups in results if groups is not None), None)

    def find_channel_rule(self, label: str) -> ChannelRule | None:
        """Return the first channel rule that matches the whole of `label`."""
        return next(
            (rule for rule in self.channels if _compile_pattern(rule.label).fullmatch(label)), None
        )

    def format_wearer_name(self, stream: StreamDescription) -> str | None:
        """Return the wearer's name from the `wearer` template, or None if there is none."""
        return self._format_template(self.wearer, stream)

    def identify_device(self, stream: StreamDescription) -> str | None:
        """Return an id that the streams of one device on one host share, or None if unknown."""
        return self._format_template(self.device or self.wearer, stream)

    def _format_template(self, template: str | None, stream: StreamDescription) -> str | None:
        groups = self.match_groups(stream)
        if template is None or groups is None:
            return None
        fields = {field: getattr(stream, field) for field in _FIELDS} | groups
        try:
            return template.format_map(fields)
        except KeyError:  # a group of another of its matches
            return None


@cache
def load_shipped_profiles() -> dict[str, Profile]:
    """Read profiles.toml, in order of precedence."""
    text = files("eccrine.devices").joinpath("profiles.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, Profile])


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.IGNORECASE | re.DOTALL)
    except (re.error, OverflowError) as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from error
