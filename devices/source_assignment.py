"""Assign secondary signals, such as pulse and acceleration, to the wearers of primary ones."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from eccrine.core.signals import DEFAULT_KIND
from eccrine.devices.channel_mapping import SignalSource

_AMBIGUOUS = "it could be of several wearers; give each device its own name or source id"
_UNOWNED = "it is of no wearer; to use it, set its wearer in the roster"


class Assignment(NamedTuple):
    """A secondary signal that is in use."""

    parts: tuple[SignalSource, ...]  # one source, or one for each of the kind's fixed channels
    owner: SignalSource | None  # the primary source whose wearer it has; None if it stands alone

    @property
    def wearer(self) -> str:
        return (self.owner or self.parts[0]).wearer

    def create_source(self) -> SignalSource:
        """Return the source of the whole signal, with the owner's identity."""
        source = self.parts[0]
        if len(self.parts) > 1:
            streams = tuple(part.stream for part in self.parts[1:])
            source = replace(
                source, channel_names=source.spec.channel_names, joined_streams=streams
            )
        owner = self.owner or source
        return replace(
            source,
            wearer=owner.wearer,
            is_named=owner.is_named,
            bundle=owner.bundle,
            bundle_kinds=owner.bundle_kinds,
        )


def assign_sources(
    sources: Iterable[SignalSource], previous_owners: Mapping[SignalSource, SignalSource]
) -> tuple[list[Assignment], dict[SignalSource, str]]:
    """Return the assignments of the secondary `sources`, and why each of the others is unused.

    A wearer gets at most one signal of each kind. A source whose owner is no longer among
    `sources` keeps it through `previous_owners`.
    """
    index, secondaries, reasons = _PrimaryIndex(), [], {}
    for source in sources:
        if source.spec.is_primary:
            index.add_source(source)
        elif source.error_message:
            reasons[source] = source.error_message
        else:
            secondaries.append(source)

    identity_counts = Counter(map(_get_identity, secondaries))
    standalone_bundles = {source.bundle for source in secondaries if source.spec.is_standalone}
    candidates: list[Assignment] = []
    for parts in _group_parts(secondaries, reasons):
        source = parts[0]
        owners = index.by_bundle.get(source.bundle)
        if not owners:
            owners = index.find_owners(source)
            if _has_several_wearers(owners) or identity_counts[_get_identity(source)] > 1:
                reasons |= dict.fromkeys(parts, _AMBIGUOUS)
                continue
        owner = previous_owners.get(source)
        if owners and owner not in owners:
            owner = owners[0]
        can_stand_alone = source.is_named or source.bundle in standalone_bundles
        if owner or (can_stand_alone and not source.follows_device):
            candidates.append(Assignment(parts, owner))
        else:
            reasons |= dict.fromkeys(parts, _UNOWNED)

    selected: dict[tuple[str, str, str], Assignment] = {}
    for assignment in sorted(candidates, key=index.rank_assignment):
        source, owner = assignment.parts[0], assignment.owner
        is_contested = _has_several_wearers(index.by_wearer.get(assignment.wearer, []))
        key = (assignment.wearer, source.kind, owner.bundle if owner and is_contested else "")
        if (preferred := selected.setdefault(key, assignment)) is not assignment:
            reason = f"{assignment.wearer!r} has that from {preferred.parts[0].name!r}"
            reasons |= dict.fromkeys(assignment.parts, reason)
    return list(selected.values()), reasons


class _PrimaryIndex:
    def __init__(self) -> None:
        self.by_bundle: dict[str, list[SignalSource]] = {}
        self.by_wearer: dict[str, list[SignalSource]] = {}
        self._by_device: dict[str, list[SignalSource]] = {}

    def add_source(self, source: SignalSource) -> None:
        self.by_bundle.setdefault(source.bundle, []).append(source)
        self.by_wearer.setdefault(source.wearer, []).append(source)
        self._by_device.setdefault(source.device, []).append(source)

    def find_owners(self, source: SignalSource) -> list[SignalSource]:
        """Return the primary sources of the same device, or else of the same claimed wearer."""
        if source.follows_device:
            return self._by_device.get(source.device, [])
        owners = [
            primary
            for primary in self.by_wearer.get(source.wearer, [])
            if (primary.is_named and source.is_named)
            or (primary.stream.host == source.stream.host and not primary.is_anonymous)
        ]
        return [owner for owner in owners if owner.device == source.device != ""] or owners

    def rank_assignment(self, assignment: Assignment) -> tuple[bool, int, str]:
        """Prefer the device that measures `DEFAULT_KIND`, whose site the other signals describe."""
        source = assignment.parts[0]
        peers = self._by_device.get(source.device, []) if source.device else []
        peers = peers or self.by_bundle.get(source.bundle, [])
        return all(peer.kind != DEFAULT_KIND for peer in peers), source.rank, source.name


def _get_identity(source: SignalSource) -> tuple[str, ...]:
    stream = source.stream
    return stream.host, stream.name, stream.type, stream.source_id, source.wearer, source.kind


def _has_several_wearers(primaries: Sequence[SignalSource]) -> bool:
    has_duplicate_kind = len({source.kind for source in primaries}) < len(primaries)
    return has_duplicate_kind or len({source.wearer for source in primaries}) > 1


def _group_parts(
    sources: Sequence[SignalSource], reasons: dict[SignalSource, str]
) -> list[tuple[SignalSource, ...]]:
    """Group one sensor's single-channel sources. Add those of incomplete groups to `reasons`."""
    groups: list[tuple[SignalSource, ...]] = []
    sensors: defaultdict[tuple[object, ...], list[SignalSource]] = defaultdict(list)
    for source in sources:
        names = source.spec.channel_names
        if len(source.channel_names) >= len(names):
            groups.append((source,))
            continue
        # The names of one sensor's streams differ only by the channel, as ACC_X and ACC_Y do.
        sensor_name = source.name.casefold().translate(dict.fromkeys(map(ord, "".join(names))))
        owner_key = source.device if source.follows_device else source.wearer
        sensors[source.kind, source.stream.host, owner_key, sensor_name].append(source)
    for parts in sensors.values():
        names = parts[0].spec.channel_names
        by_names = {part.channel_names: part for part in parts}
        if len(parts) == len(names) and all((name,) in by_names for name in names):
            groups.append(tuple(by_names[name,] for name in names))
        else:
            reasons |= dict.fromkeys(parts, f"it needs one channel for each of {', '.join(names)}")
    return groups
