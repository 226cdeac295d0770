"""Assign a wearer name to other source, so that two people never share one."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from eccrine.core.signals import SIGNAL_SPECS, SignalKind
from eccrine.devices.channel_mapping import AuxiliaryStream, SignalSource

_HINT = "tell them apart in a roster (--config), or give each stream its own source id"


class WearerNameResolver:
    """Sources that claim one name share it, also after a reconnection, unless that is ambiguous.

    A name that two devices have claimed is contested: only the outlets that had it get it back.
    """

    def __init__(self) -> None:
        self._names: dict[str, str] = {}  # by bundle
        # For each assigned name, the source that last held each kind under it.
        self._holders: dict[str, dict[SignalKind, SignalSource]] = {}
        self._connected: defaultdict[str, set[SignalSource]] = defaultdict(set)  # by name
        self._joined: dict[SignalSource, str] = {}
        self._contested: set[str] = set()
        self._inherited: set[SignalSource] = set()
        self._device_sources: dict[str, dict[str, SignalSource]] = {}  # by device, then by name

    def add_source(self, source: SignalSource) -> str:
        """Register a newly opened `source`, and return its wearer's name."""
        name = self._names.get(source.bundle)
        if name is not None and not self._is_name_owner(source, name):
            self._contested.add(name)
            name = None
        if name is None:
            name = self._names[source.bundle] = self._allocate_name(source)
            holders = self._holders.setdefault(name, {})
            if source.is_anonymous and holders:
                self._inherited.add(source)
            # Reserve its other kinds, which an identical device could otherwise claim first.
            holders |= dict.fromkeys(_get_kinds(source), source)
        self._joined[source] = name
        self._connected[name].add(source)
        if source.device:
            self._device_sources.setdefault(source.device, {})[name] = source
        return name

    def remove_source(self, source: SignalSource) -> None:
        """Register that `source` has closed. Its name stays reserved until `release_name`."""
        self._connected[self._joined.pop(source)].discard(source)
        self._inherited.discard(source)

    def release_name(self, name: str) -> None:
        """Delete all that is known of `name`, unless a source is still open under it."""
        if self._connected.get(name):
            return
        self._connected.pop(name, None)
        self._holders.pop(name, None)
        self._names = {bundle: other for bundle, other in self._names.items() if other != name}
        for device, sources in list(self._device_sources.items()):
            if sources.pop(name, None) and not sources:
                del self._device_sources[device]
        # A name stays contested while a wearer who claimed it has another.
        claimed = {x.wearer for holders in self._holders.values() for x in holders.values()}
        self._contested &= claimed | self._holders.keys()

    def get_warning(self, source: SignalSource) -> str | None:
        """Return why the name of an open `source` is uncertain, if so. It can change later."""
        name = self._joined[source]
        if name != source.wearer:
            return (
                f"ambiguous wearer: more than one stream claims to be {source.wearer!r}, "
                f"so this one is {name!r}; {_HINT}"
            )
        if name in self._contested:
            return f"ambiguous wearer: another stream has also claimed to be {name!r}; {_HINT}"
        if source in self._inherited:
            return (
                "such devices have no identifier, so this one is assumed to be the one that left; "
                "if it is on another person, run eccrine control baseline"
            )
        return None

    def get_name(self, source: SignalSource) -> str:
        """Return the name under which `source` has joined."""
        return self._joined[source]

    def resolve_names(self, claimed_names: Iterable[str], bundle: str) -> list[str]:
        """Return the names that the signals of `bundle` were given for `claimed_names`."""
        return [self._names.get(f"{bundle}/{name}", name) for name in claimed_names]

    def find_owners(self, auxiliary: AuxiliaryStream) -> list[str]:
        """Return the wearers of an auxiliary stream, or an empty list if that is ambiguous."""
        sources = {
            name: source
            for name, source in self._device_sources.get(auxiliary.device, {}).items()
            if not auxiliary.wearers or source.wearer in auxiliary.wearers
        }
        if len(auxiliary.wearers) > 1 or not sources:
            return [name for name in auxiliary.wearers if name not in self._contested]
        if len(sources) > 1 and not any(source.is_anonymous for source in sources.values()):
            sources = {name: source for name, source in sources.items() if self._connected[name]}
        return [*sources] if len(sources) == 1 else []

    def _is_name_owner(self, source: SignalSource, name: str) -> bool:
        if any(other.kind == source.kind for other in self._connected[name]):
            return False
        # A bundle reserves only its primary kinds.
        holder = self._holders[name].get(source.kind)
        return not source.spec.is_primary or (holder is not None and holder.bundle == source.bundle)

    def _allocate_name(self, source: SignalSource) -> str:
        name = source.wearer
        holders = self._holders.get(name, {})
        if any(self._has_conflict(source, name, kind, holder) for kind, holder in holders.items()):
            self._contested.add(name)
        if name in self._contested:
            candidates = (f"{source.wearer}-{number}" for number in count(2))
            name = next(candidate for candidate in candidates if candidate not in self._holders)
            self._contested.add(name)
        return name

    def _has_conflict(
        self, source: SignalSource, name: str, kind: SignalKind, holder: SignalSource
    ) -> bool:
        is_other_host = holder.stream.host != source.stream.host
        if kind in _get_kinds(source) and SIGNAL_SPECS[kind].is_primary:
            return is_other_host or any(
                other.bundle == holder.bundle for other in self._connected[name]
            )
        if source.is_named and holder.is_named:
            return False
        return is_other_host or source.is_anonymous or holder.is_anonymous


def _get_kinds(source: SignalSource) -> frozenset[SignalKind]:
    return source.bundle_kinds | {source.kind}
