"""Resolve the channels, units and gains of each signal, alike for a live stream and a file."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label, normalize_unit, parse_electrode
from eccrine.core.signals import SIGNAL_SPECS, SignalKind, SignalSpec
from eccrine.core.units import (
    check_unit,
    format_known_units,
    is_convertible,
    is_valid_unit,
    parse_label_unit,
)
from eccrine.devices.roster import StreamRule

# A label, or a position from 1, with the kind to read it as; None infers the kind.
ChannelSelector = tuple[SignalKind | None, str | int]

_VOLTAGE_UNITS = ("v", "mv", "uv", "nv")


class ChannelInfo(NamedTuple):
    """What a source states about a channel. `kind` is that with which it is read by default."""

    label: str
    unit: str | None
    kind: SignalKind | None


class ChannelSettings(NamedTuple):
    """The user's overrides, each in order of precedence."""

    selector_groups: tuple[tuple[ChannelSelector, ...], ...] = ()  # a kind takes one group's
    units: tuple[tuple[SignalKind | None, str], ...] = ()
    electrodes: Sequence[str] | Mapping[str, str] = ()
    ignored_kinds: frozenset[SignalKind] = frozenset()


def parse_option_entries(option: str | None) -> Iterator[tuple[SignalKind | None, str]]:
    """Yield the kind, if any, and the value of each entry of `hand GSR;ecg=Lead 2`."""
    for entry in filter(str.strip, (option or "").split(";")):
        prefix, separator, value = entry.partition("=")
        kind = next((k for k in SIGNAL_SPECS if separator and k == normalize_label(prefix)), None)
        yield kind, (value if kind else entry).strip()


def parse_units(option: str | None) -> dict[SignalKind | None, str]:
    """Parse and validate `kOhm;ecg=uV`. The key is None for a unit that several kinds accept."""
    units: dict[SignalKind | None, str] = {}
    entries = list(parse_option_entries(option))
    for kind, unit in entries:
        try:
            check_unit(unit, kind)
        except ValueError as error:
            raise InputError(str(error)) from None
        kinds = [kind] if kind else [k for k in SIGNAL_SPECS if is_valid_unit(unit, k)]
        if sum(entry_kind is None for entry_kind, _ in entries) > 1:
            kinds = [k for k in kinds if SIGNAL_SPECS[k].is_primary] or kinds
        key = kinds[0] if len(kinds) == 1 else None
        if key in units:
            raise InputError(f"{option!r} has two units for one signal; write KIND=UNIT;KIND=UNIT")
        units[key] = unit
    return units


def create_settings(
    rules: Sequence[StreamRule], *, unit: str | None = None, channel: str | None = None
) -> ChannelSettings:
    """Combine a reader's `unit` and `channel` options with the roster's `rules`, in that order."""
    entries = list(parse_option_entries(channel))
    excluded = {kind for kind, name in entries if kind and normalize_label(name) == "none"}
    groups: list[tuple[ChannelSelector, ...]] = [
        tuple(entry for entry in entries if entry[0] not in excluded)
    ]
    units = sorted(parse_units(unit).items(), key=lambda entry: entry[0] is None)
    for rule in rules:
        if isinstance(rule.channel, dict):
            groups += [
                tuple((kind, name) for name in (names if isinstance(names, list) else [names]))
                for kind, names in rule.channel.items()
            ]
        elif rule.channel is not None:
            groups.append(((None, rule.channel),))
        if rule.unit:
            units += rule.unit.items() if isinstance(rule.unit, dict) else [(None, rule.unit)]
    ignore = next((rule.ignore for rule in rules if rule.ignore is not None), None)
    return ChannelSettings(
        tuple(filter(None, groups)),
        tuple(units),
        next((rule.electrodes for rule in rules if rule.electrodes is not None), ()),
        frozenset({*excluded, *(ignore if isinstance(ignore, list) else ())}),
    )


class ChannelResolver:
    """Applies `settings` to the channels of one stream or file.

    Error messages start with a verb, whose subject is that stream or file.
    `infer_selected_kind` maps the index of a channel that is selected without a kind, or None if
    there is no such channel, to its kind.

    Attributes
    ----------
    selected_kinds
        The kinds whose channels the user has selected.
    kinds
        Those and the kinds of the remaining channels, except for `settings.ignored_kinds`.
    """

    def __init__(
        self,
        channels: Sequence[ChannelInfo],
        settings: ChannelSettings,
        infer_selected_kind: Callable[[int | None], SignalKind],
    ) -> None:
        self._channels, self._settings = channels, settings
        self._selectors: dict[SignalKind, list[str | int]] = {}
        for group in reversed(settings.selector_groups):
            selectors: dict[SignalKind, list[str | int]] = {}
            for kind, name in group:
                kind = kind or infer_selected_kind(next(iter(self._find_indices(name)), None))
                selectors.setdefault(kind, []).append(name)
            self._selectors |= selectors
        self._selected_indices = {
            index
            for names in self._selectors.values()
            for name in names
            for index in self._find_indices(name)
        }
        self.selected_kinds = [
            kind
            for kind, spec in SIGNAL_SPECS.items()
            if kind in self._selectors or (spec.has_electrodes and settings.electrodes)
        ]
        self.kinds = [
            kind
            for kind in SIGNAL_SPECS
            if (kind in self.selected_kinds or self.list_candidates(kind))
            and kind not in settings.ignored_kinds
        ]

    def list_candidates(self, kind: SignalKind) -> list[int]:
        """Return the indices of the channels that are selected for `kind`, or else are of it."""
        if SIGNAL_SPECS[kind].has_electrodes and self._settings.electrodes:
            return list(self._map_electrodes())
        if kind in self._selectors:
            indices = (i for name in self._selectors[kind] for i in self._require_indices(name))
            return list(dict.fromkeys(indices))
        return [
            index
            for index, channel in enumerate(self._channels)
            if channel.kind == kind and index not in self._selected_indices
        ]

    def select_channels(self, kind: SignalKind) -> dict[int, str]:
        """Return the indices of the signal's channels, each with its name if it is multichannel.

        Of a kind with fixed `channel_names`, only some may be present.
        """
        spec, indices = SIGNAL_SPECS[kind], self.list_candidates(kind)
        if spec.has_electrodes and self._settings.electrodes:
            return self._map_electrodes()
        if spec.label_check and (
            error := spec.label_check(
                [channel.label for channel in self._channels],
                [self._channels[index].label for index in indices],
            )
        ):
            raise InputError(error)
        indices.sort(key=lambda index: spec.rank_label(self._channels[index].label))
        if spec.is_multichannel:
            return self._assign_channel_names(spec, indices)
        if not indices:
            raise InputError(
                f"has {len(self._channels)} channels, and none is labelled {spec.title}; "
                "set `channel`"
            )
        if len(indices) > 1 and spec.channel_policy == "single":
            raise InputError(
                f"has several {spec.title} channels ({self._format_channels(indices)}); "
                "set `channel` to the label or position of one"
            )
        return {indices[0]: ""}

    def get_unit_override(self, kind: SignalKind) -> str | None:
        """Return the user's unit for `kind`, if any."""
        return next(
            (
                unit
                for unit_kind, unit in self._settings.units
                if unit_kind == kind or (unit_kind is None and kind in self._list_targets(unit))
            ),
            None,
        )

    def is_override_ambiguous(self, kind: SignalKind) -> bool:
        """Return whether the user's unit for `kind` names no kind, and may be meant for another."""
        named_kinds = {unit_kind for unit_kind, _ in self._settings.units}
        unit = self.get_unit_override(kind)
        if unit is None or kind in named_kinds:
            return False
        return bool({*self._list_targets(unit)} - {kind, *named_kinds})

    def get_stated_unit(self, index: int, kind: SignalKind) -> str | None:
        """Return the unit that the source declares for a channel, or else that of its label."""
        label, unit, _ = self._channels[index]
        return parse_label_unit(label, kind) if unit is None else unit

    def resolve_unit(self, index: int, kind: SignalKind, *, use_override: bool = True) -> str:
        """Return a channel's unit and gain: the user's, the stated one or the kind's default."""
        spec = SIGNAL_SPECS[kind]
        unit = (use_override and self.get_unit_override(kind)) or self.get_stated_unit(index, kind)
        if unit is None or not spec.units:
            return spec.default_unit or spec.unit
        if is_convertible(unit, kind):
            return unit
        if normalize_unit(unit) in _VOLTAGE_UNITS:
            raise InputError(
                f"gives {spec.title} in {unit!r}, and the amplifier's gain is unknown; set `unit` "
                f'to what 1 {unit} is worth, as in "5 {spec.unit}"'
            )
        raise InputError(f"gives {spec.title} in {unit!r}; set `unit` ({format_known_units(kind)})")

    def _list_targets(self, unit: str) -> list[SignalKind]:
        """Return the kinds to which a unit applies that names none. "mS" is not an interval's."""
        kinds = [kind for kind in SIGNAL_SPECS if is_valid_unit(unit, kind)]
        primary_kinds = [k for k in kinds if k in self.kinds and SIGNAL_SPECS[k].is_primary]
        return primary_kinds or kinds

    def _assign_channel_names(self, spec: SignalSpec, indices: list[int]) -> dict[int, str]:
        assert spec.parse_channel_name
        names = {index: spec.parse_channel_name(self._channels[index].label) for index in indices}
        if not spec.channel_names:
            named = {index: name or self._channels[index].label for index, name in names.items()}
            if not named or len({*named.values()}) < len(named):
                raise InputError(
                    f"has {spec.title} channels that are not labelled with distinct positions; set "
                    '`channel`, or list them in a roster, as in electrodes = ["Fp1", "Fp2"]'
                )
            return named
        if len(names) == len(spec.channel_names) and not any(names.values()):
            return dict(zip(names, spec.channel_names, strict=True))
        first_indices = {name: index for index, name in reversed(names.items())}
        if not first_indices.keys() & spec.channel_names:
            raise InputError(
                f"does not label the {', '.join(spec.channel_names)} channels of its "
                f"{spec.title}; set `channel` to them, in that order"
            )
        return {first_indices[name]: name for name in spec.channel_names if name in first_indices}

    def _map_electrodes(self) -> dict[int, str]:
        electrodes = self._settings.electrodes
        if isinstance(electrodes, Mapping):
            names = {self._require_indices(key)[0]: name for key, name in electrodes.items()}
        elif len(electrodes) > len(self._channels):
            raise InputError(f"has {len(self._channels)} channels, and electrodes lists more")
        else:
            names = dict(enumerate(electrodes))
        positions = {
            i: position for i, name in names.items() if (position := parse_electrode(name))
        }
        if not positions:
            raise InputError('has no channel left; list positions, as in electrodes = ["Fp1"]')
        return positions

    def _find_indices(self, name: str | int) -> list[int]:
        """A text that is no channel's label may be a position."""
        if isinstance(name, str):
            words = normalize_label(name)
            indices = [i for i, c in enumerate(self._channels) if normalize_label(c.label) == words]
            if indices or not re.fullmatch("[0-9]{1,9}", name):
                return indices
        return [int(name) - 1] if 1 <= int(name) <= len(self._channels) else []

    def _require_indices(self, name: str | int) -> list[int]:
        if indices := self._find_indices(name):
            return indices
        raise InputError(
            f"has no channel {name!r}; set `channel` to a label or position: "
            f"{self._format_channels(range(len(self._channels)))}"
        )

    def _format_channels(self, indices: Sequence[int]) -> str:
        return ", ".join(f"{index + 1} {self._channels[index].label!r}" for index in indices)
