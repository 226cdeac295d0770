"""Map an LSL stream to signal sources, using its description, its profile and the roster."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.core.signals import (
    DEFAULT_KIND,
    SIGNAL_SPECS,
    SignalKind,
    SignalSpec,
    format_kinds,
    infer_kind,
)
from eccrine.core.transfer_functions import Converter
from eccrine.core.units import create_converter
from eccrine.devices.channel_resolver import ChannelInfo, ChannelResolver, create_settings
from eccrine.devices.lsl.stream_info import ChannelDescription, StreamDescription
from eccrine.devices.profiles import Profile
from eccrine.devices.roster import Roster, StreamRule

_MARKER_WORD = re.compile(r"(?<![a-z])marker|Marker|MARKER")
_EVENT_TYPE = re.compile(r"(event|trigger)s?|stim(ulus|uli)?")
_MAX_RATE_HZ = 200_000  # an inlet reserves memory in proportion to the declared rate


@dataclass(frozen=True, eq=False)
class SignalSource:
    """One signal of one connection to a stream. With an `error_message`, it has no samples."""

    stream: StreamDescription
    wearer: str  # the claimed name; `WearerNameResolver` assigns the final one
    kind: SignalKind = DEFAULT_KIND
    rate_hz: float = 0.0  # 0 is irregular
    columns: tuple[int, ...] = (0,)
    unit: str = ""  # of the samples as they are sent
    channel_names: tuple[str, ...] = ()
    profile: str | None = None
    error_message: str | None = None
    warnings: tuple[str, ...] = ()
    is_named: bool = False  # the roster or the description states the wearer's name
    is_anonymous: bool = False  # another device would claim the same name
    bundle: str = ""  # sources with the same bundle are certainly one wearer's
    bundle_kinds: frozenset[SignalKind] = frozenset()  # the bundle's primary kinds
    device: str = ""  # equal for the streams of one device; empty if unknown
    other_columns: tuple[int, ...] = ()  # those of other wearers, in a stream that they share
    follows_device: bool = False  # a secondary signal whose wearer is that of `device`
    is_unit_assumed: bool = False  # neither the stream nor the roster states it
    joined_streams: tuple[StreamDescription, ...] = ()  # the others, if each sends one channel
    rank: int = 0  # among a wearer's sources of one secondary kind, the lowest is used

    @property
    def name(self) -> str:
        return self.stream.name

    @property
    def spec(self) -> SignalSpec:
        return SIGNAL_SPECS[self.kind]

    @property
    def is_replay(self) -> bool:
        return self.stream.replay_s is not None

    def extract_values(self, samples: NDArray[Any]) -> FloatArray:
        """Return its columns of a stream's (sample_count, channel_count), in the standard unit.

        The result is one-dimensional unless the kind is multichannel.
        """
        values = samples.take(self._column_index, axis=1).astype(np.float64, copy=False)
        return self._converter(values) if self._converter else values

    @cached_property
    def _column_index(self) -> NDArray[np.intp]:
        return np.array(self.columns if self.spec.is_multichannel else self.columns[0], np.intp)

    @cached_property
    def _converter(self) -> Converter | None:
        return create_converter(self.unit, self.kind)


class MarkerSource(NamedTuple):
    """A stream of markers."""

    stream: StreamDescription
    wearers: tuple[str, ...] | None  # None is all wearers


class AuxiliaryStream(NamedTuple):
    """The owner of a stream that has no signal in use, and is only recorded."""

    wearers: tuple[str, ...]  # from the roster or the description; if empty, `device` decides
    device: str  # as `SignalSource.device`


class IgnoredStream(NamedTuple):
    """A stream, or a secondary signal of one, that is not processed."""

    stream: StreamDescription
    reason: str
    profile: str | None = None
    is_rejected: bool = False  # it may hold a signal, and cannot be read
    auxiliary: AuxiliaryStream | None = None


StreamMapping = list[SignalSource] | MarkerSource | IgnoredStream


def map_stream(stream: StreamDescription, roster: Roster) -> StreamMapping:
    """Return the stream's signal sources, or that it holds markers, or why it is ignored."""
    rules = [rule for rule in roster.rules if rule.matches_stream(stream)]
    wearers = [*dict.fromkeys(wearer for rule in rules if (wearer := _get_rule_wearer(rule)))]
    if stream.is_output:
        return IgnoredStream(stream, "it is one of eccrine's own outputs")
    if _get_setting(rules, "ignore") is True:
        return IgnoredStream(stream, "the roster ignores it")
    if not 0 <= stream.rate_hz <= _MAX_RATE_HZ:
        reason = f"it declares a rate of {stream.rate_hz:g} Hz"
        return IgnoredStream(stream, reason, is_rejected=True)
    named_wearers = tuple(wearers or filter(None, [stream.wearer]))
    if _is_marker_stream(stream, rules):
        return MarkerSource(stream, named_wearers or None)
    if stream.is_text:
        reason = "it holds text at a regular rate, and its type is not Markers"
        if not stream.rate_hz:
            reason = "it holds text, and its type is not Markers; to use it as markers, "
            reason += "add a [[stream]] with its name to the roster"
        # Text may be keystrokes or chat, so a catch-all rule does not assign it to a wearer.
        is_assigned = stream.wearer or any(
            rule.is_specific and _get_rule_wearer(rule) for rule in rules
        )
        auxiliary = AuxiliaryStream(named_wearers, stream.bundle) if is_assigned else None
        return IgnoredStream(stream, reason, auxiliary=auxiliary)

    mappers = [
        _ChannelMapper(
            stream,
            [rule for rule in rules if _get_rule_wearer(rule) in (None, wearer)],
            roster,
            is_shared=len(wearers) > 1,
        )
        for wearer in wearers or [""]
    ]
    sources = [source for mapper in mappers for source in mapper.build_sources()]
    if not sources:
        reason = f"it holds no {format_kinds()} that is in use; if it does, set channel"
        mapper, auxiliary = mappers[0], None
        if (named_wearers or mapper.device) and not mapper.has_ignored_signal:
            auxiliary = AuxiliaryStream(named_wearers, mapper.device)
            reason += "; run --record keeps it with its wearer's signals"
        return IgnoredStream(stream, reason, mapper.profile_name, auxiliary=auxiliary)
    if len(wearers) == 1 or not wearers:
        return sources
    columns = [column for source in sources for column in source.columns]
    error_message = None
    if len(set(columns)) < len(columns) or not all(mapper.has_selection for mapper in mappers):
        error_message = (
            f"the roster gives it to {' and '.join(map(repr, wearers))}; narrow the rules, "
            "or give each wearer a channel of their own"
        )
    return [
        replace(
            source,
            error_message=error_message or source.error_message,
            other_columns=tuple(
                sorted(
                    {*columns}.difference(
                        *(s.columns for s in sources if s.wearer == source.wearer)
                    )
                )
            ),
        )
        for source in sources
    ]


def _is_marker_stream(stream: StreamDescription, rules: Sequence[StreamRule]) -> bool:
    """Return whether `stream` declares itself as markers, or is irregular text named by a rule."""
    if normalize_label(stream.type) in ("marker", "markers"):
        return True
    if stream.rate_hz or not stream.is_text:
        return False
    return bool(
        _MARKER_WORD.search(f"{stream.name} {stream.type}")
        or _EVENT_TYPE.fullmatch(normalize_label(stream.type))
        or any(rule.is_specific for rule in rules)
    )


class _ChannelMapper:
    """Classifies a stream's channels, and resolves them under the rules of one wearer."""

    def __init__(
        self,
        stream: StreamDescription,
        rules: Sequence[StreamRule],
        roster: Roster,
        *,
        is_shared: bool,
    ) -> None:
        self._stream, self._rules = stream, rules
        profiles = roster.get_profiles()
        matches = (name for name, p in profiles.items() if p.match_groups(stream) is not None)
        requested = _get_setting(rules, "profile")
        self.profile_name: str | None = requested.casefold() if requested else next(matches, None)
        self._profile = profiles[self.profile_name] if self.profile_name else Profile()
        device_id = self._profile.identify_device(stream)
        self.device = stream.bundle or (f"{stream.host}/{device_id}" if device_id else "")

        title = stream.type or stream.name
        self._stream_kind = _infer_type_kind(title)
        self._labels = [channel.label for channel in stream.channels]
        if self._labels == [""]:
            self._labels = [title]
        self._channels = [*map(self._describe_channel, self._labels, stream.channels)]
        settings = create_settings(rules)
        self._resolver = ChannelResolver(
            self._channels, settings._replace(ignored_kinds=frozenset()), self._infer_selected_kind
        )
        self.has_selection = bool(self._resolver.selected_kinds)
        kinds = set(self._resolver.kinds)
        if is_shared and self.has_selection:
            kinds = set(self._resolver.selected_kinds)
        elif (
            self._stream_kind
            and not any(SIGNAL_SPECS[kind].is_primary for kind in kinds)
            and any(self._profile.find_channel_rule(label) is None for label in self._labels)
        ):
            kinds.add(self._stream_kind)  # its source's error then says what to set
        self.has_ignored_signal = bool(kinds & settings.ignored_kinds)
        self._kinds = [kind for kind in SIGNAL_SPECS if kind in kinds - settings.ignored_kinds]

    def build_sources(self) -> list[SignalSource]:
        stream, roster_name = self._stream, _get_setting(self._rules, "wearer")
        stated_name = stream.wearer if roster_name is None else str(roster_name).strip()
        wearer = (
            stated_name or self._profile.format_wearer_name(stream) or _derive_wearer_name(stream)
        )
        rate_hz = _get_setting(self._rules, "rate_hz")
        bundle_kinds = {*self._kinds, *(stream.bundle_kinds if roster_name is None else ())}
        primary_kinds = {k for k, spec in SIGNAL_SPECS.items() if spec.is_primary} & bundle_kinds
        template = SignalSource(
            stream,
            wearer,
            rate_hz=stream.rate_hz if rate_hz is None else rate_hz,
            columns=(),
            profile=self.profile_name,
            is_named=bool(stated_name),
            is_anonymous=self._profile.anonymous and not stated_name,
            bundle=f"{stream.bundle or stream.uid}/{wearer}",
            bundle_kinds=frozenset(primary_kinds),
            device=self.device,
            follows_device=bool(
                primary_kinds if stream.bundle else self.device and not stated_name
            ),
        )
        return [self._resolve_source(replace(template, kind=kind)) for kind in self._kinds]

    def _resolve_source(self, source: SignalSource) -> SignalSource:
        kind, spec = source.kind, source.spec
        try:
            names = self._resolver.select_channels(kind)
            source = replace(
                source,
                columns=tuple(names),
                channel_names=tuple(names.values()) if spec.is_multichannel else (),
                rate_hz=0.0 if spec.is_event_series else source.rate_hz,
                rank=spec.rank_label(f"{self._labels[next(iter(names))]} {source.name}"),
            )
            stated_unit = self._resolver.get_stated_unit(source.columns[0], kind)
            source = replace(source, unit=stated_unit or "")
            units = {self._resolver.resolve_unit(column, kind) for column in names}
            if len(units) > 1:
                raise InputError(f"declares different units for its {spec.title}; set `unit`")
        except InputError as error:
            # The parameters in backticks are keys of the roster.
            message = re.sub(r"`(\w+)`", r"\1 in the roster", f"it {error}")
            return replace(source, error_message=message)
        source = replace(source, unit=units.pop())
        if source.rate_hz and (rate_error := spec.find_rate_error(source.rate_hz)):
            message = f"{rate_error}; if that is not its true rate, set rate_hz"
            return replace(source, error_message=message)
        declared_unit = self._stream.channels[source.columns[0]].unit
        if declared_unit or self._resolver.get_unit_override(kind) or not spec.units:
            return source
        warning = f"it declares no unit, so it is read as {source.unit}; if not, set unit"
        is_reported = not stated_unit and (kind == DEFAULT_KIND or not self.profile_name)
        return replace(source, is_unit_assumed=True, warnings=(warning,) if is_reported else ())

    def _describe_channel(self, label: str, channel: ChannelDescription) -> ChannelInfo:
        if rule := self._profile.find_channel_rule(label):
            return ChannelInfo(label, channel.unit or rule.unit, rule.kind)
        return ChannelInfo(label, channel.unit or None, self._infer_channel_kind(label, channel))

    def _infer_channel_kind(self, label: str, channel: ChannelDescription) -> SignalKind | None:
        stream_spec = SIGNAL_SPECS[self._stream_kind] if self._stream_kind else None
        type_kind, label_kind = _infer_type_kind(channel.type), _infer_label_kind(label)
        if label_kind and not (
            stream_spec and (stream_spec.is_primary or not SIGNAL_SPECS[label_kind].is_primary)
        ):
            # In a stream of an unrelated type, a label such as `V1` is too little evidence.
            pattern = SIGNAL_SPECS[label_kind].unambiguous_label_pattern
            if not (pattern and re.fullmatch(pattern, normalize_label(label))):
                label_kind = None
        if stream_spec and len(self._labels) == 1 and not stream_spec.is_multichannel:
            return stream_spec.kind if stream_spec.is_primary else label_kind or stream_spec.kind
        for kind in filter(None, (self._stream_kind, type_kind)):
            spec = SIGNAL_SPECS[kind]
            has_fixed_order = len(self._labels) == len(spec.channel_names) and not label_kind
            if spec.parse_channel_name and (spec.parse_channel_name(label) or has_fixed_order):
                return kind
        # Some programs give every channel the stream's type, counters too.
        if (
            not type_kind
            or type_kind == self._stream_kind
            or SIGNAL_SPECS[type_kind].is_multichannel
        ):
            return label_kind
        return label_kind or type_kind

    def _infer_selected_kind(self, index: int | None) -> SignalKind:
        kind = (None if index is None else self._channels[index].kind) or self._stream_kind
        return kind if kind and not SIGNAL_SPECS[kind].is_multichannel else DEFAULT_KIND


def _get_setting(rules: Sequence[StreamRule], key: str) -> Any:
    return next((value for rule in rules if (value := getattr(rule, key)) is not None), None)


def _get_rule_wearer(rule: StreamRule) -> str | None:
    return None if rule.wearer is None else str(rule.wearer).strip()


def _infer_label_kind(label: str) -> SignalKind | None:
    """Return the kind that `label` names, unless that kind's labels are ambiguous."""
    kind = infer_kind(label)
    return None if kind and SIGNAL_SPECS[kind].required_type_pattern else kind


def _infer_type_kind(content_type: str) -> SignalKind | None:
    for spec in SIGNAL_SPECS.values():
        pattern = spec.required_type_pattern
        if pattern and re.fullmatch(pattern, normalize_label(content_type)):
            return spec.kind
    return _infer_label_kind(content_type)


def _derive_wearer_name(stream: StreamDescription) -> str:
    """Some vendors reuse the name across devices and others the source id, so use both."""
    return stream.name if stream.source_id in stream.name else f"{stream.name}-{stream.source_id}"
