"""The TOML roster: rules that assign streams to wearers and override how they are read."""

import math
import re
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from eccrine.core.errors import InputError
from eccrine.core.labels import parse_electrode
from eccrine.core.signals import SignalKind
from eccrine.core.units import check_unit
from eccrine.devices.lsl.stream_info import StreamDescription
from eccrine.devices.profiles import Profile, TomlTable, load_shipped_profiles

VERSION = 1
MATCH_FIELDS = ("name", "type", "source_id", "host")

_MAX_BYTES = 1_000_000


class StreamRule(TomlTable, frozen=True):
    """Settings for the streams that match all of its patterns."""

    name: str | int | None = None
    type: str | int | None = None
    source_id: str | int | None = None
    host: str | int | None = None

    wearer: str | int | None = None
    profile: str | None = None
    # A label or a position from 1; by kind, a list for a multichannel signal.
    channel: str | int | dict[SignalKind, str | int | list[str | int]] | None = None
    unit: str | dict[SignalKind, str] | None = None
    electrodes: list[str] | dict[str, str] | None = None
    rate_hz: float | None = None
    ignore: bool | list[SignalKind] | None = None

    def __post_init__(self) -> None:
        if all(getattr(self, field) is None for field in MATCH_FIELDS):
            raise ValueError(f'it needs one of {", ".join(MATCH_FIELDS)}; name = "*" matches all')
        if self.wearer is not None and not str(self.wearer).strip():
            raise ValueError("wearer is empty")
        if self.rate_hz is not None and not 0 <= self.rate_hz < math.inf:
            raise ValueError("rate_hz must be a positive number, or 0 to have it measured")
        if isinstance(self.unit, str):
            check_unit(self.unit, None)
        elif self.unit:
            for kind, unit in self.unit.items():
                check_unit(unit, kind)
        electrodes = self.electrodes or []
        names = [*filter(None, electrodes.values() if isinstance(electrodes, dict) else electrodes)]
        if invalid_names := [name for name in names if not parse_electrode(name)]:
            raise ValueError(f'{invalid_names[0]!r} is not a 10-20 position; "" skips a channel')
        if len({parse_electrode(name) for name in names}) < len(names):
            raise ValueError("electrodes names a position twice")

    def matches_stream(self, stream: StreamDescription) -> bool:
        """Return whether every pattern of the rule matches `stream`, in any letter case."""
        return all(
            # Only * and ? are special, since brackets are common in names.
            fnmatchcase(
                _normalize_text(getattr(stream, field)),
                _normalize_text(pattern).replace("[", "[[]"),
            )
            for field in MATCH_FIELDS
            if (pattern := getattr(self, field)) is not None
        )

    @property
    def is_specific(self) -> bool:
        """Whether it selects streams by name, type or source id, not only by host or wildcards."""
        patterns = (self.name, self.type, self.source_id)
        return any(
            pattern is not None and _normalize_text(pattern).strip("*?") for pattern in patterns
        )


class Roster(TomlTable, frozen=True):
    """The contents of a roster file. The first rule that sets a key takes precedence."""

    version: int = VERSION
    scr_threshold_us: float | None = None
    rules: tuple[StreamRule, ...] = msgspec.field(default=(), name="stream")
    profiles: dict[str, Profile] = {}  # noqa: RUF012 (msgspec copies it)

    def __post_init__(self) -> None:
        if self.scr_threshold_us is not None and not 0 < self.scr_threshold_us < math.inf:
            raise ValueError("scr_threshold_us must be a positive number of µS")
        profiles = self.get_profiles()
        for rule in self.rules:
            if rule.profile is not None and rule.profile.casefold() not in profiles:
                raise ValueError(f"no profile is named {rule.profile!r}: {', '.join(profiles)}")

    def get_profiles(self) -> dict[str, Profile]:
        """Return the user's profiles, then the shipped ones whose names they do not reuse."""
        return self.profiles | load_shipped_profiles() | self.profiles


def load_roster(path: Path | None) -> Roster:
    """Read and validate a roster file. None gives the empty roster."""
    if path is None:
        return Roster()
    if not path.is_file():
        raise InputError(f"{path} is not a file; eccrine doctor --write-roster makes a roster")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over 1 MB, the size limit of a roster")
    try:
        table = _normalize_keys(tomllib.loads(path.read_text("utf-8-sig")))
        if (version := table.get("version", VERSION)) not in (VERSION, str(VERSION)):
            raise ValueError(f"its version is {version!r}, and this eccrine reads {VERSION}")
        return msgspec.convert(table, Roster, strict=False)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8; save it again with that encoding") from error
    except tomllib.TOMLDecodeError as error:
        hint = 'text needs straight "quotes", and decimals a point'
        raise InputError(f"{path} is not TOML: {error}; {hint}") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be a roster") from error
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {_translate_validation_error(str(error))}") from error


def _normalize_keys(table: dict[str, object]) -> dict[str, object]:
    def convert_value(value: object) -> object:
        if isinstance(value, list):
            return [convert_value(item) for item in value]
        return _normalize_keys(value) if isinstance(value, dict) else value

    normalized: dict[str, object] = {}
    for key, value in table.items():
        if key.casefold() in normalized:
            raise ValueError(f"the key {key!r} is given twice")
        normalized[key.casefold()] = convert_value(value)
    return normalized


def _translate_validation_error(message: str) -> str:
    message = message.replace("Object contains unknown field", "unknown key")
    message = message.replace("Expected `array`, got `object` - at `$.stream`", "write [[stream]]")
    message = re.sub(
        r" - at `\$\.stream\[(\d+)\]\.?([^`]*)`$",
        lambda match: f", in [[stream]] number {int(match[1]) + 1} {match[2]}".rstrip(),
        message,
    )
    return message.replace(" - at `$.", ", in `").replace(" | null", "")


def _normalize_text(text: object) -> str:
    return str(text).strip().casefold()
