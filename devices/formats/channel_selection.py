"""Classify a file's channels by signal kind, for `ChannelResolver`."""

import re
from collections.abc import Sequence

from eccrine.core.labels import normalize_label
from eccrine.core.signals import DEFAULT_KIND, SIGNAL_SPECS, SignalKind, infer_kind
from eccrine.core.units import is_valid_unit
from eccrine.devices.channel_resolver import ChannelInfo, ChannelResolver, ChannelSettings
from eccrine.devices.formats.base import FileChannel

# Columns that software derives from a signal and saves beside it.
_DERIVED_LABEL = re.compile(
    r"\b(differentiated|derivative|phasic|tonic|range|status\d*|quality|(?<!heart )rate|peaks"
    r"|resistance|uncal|amplitude)\b"
)


def create_file_resolver(
    channels: Sequence[FileChannel], settings: ChannelSettings
) -> ChannelResolver:
    """Create the resolver of a file's `channels`."""
    label_kinds = [None if channel.kind else infer_kind(channel.label) for channel in channels]
    kinds = {
        index: kind
        for kind in SIGNAL_SPECS
        for index in _find_measured_channels(channels, label_kinds, kind)
    }
    return ChannelResolver(
        [ChannelInfo(c.label, c.unit, kinds.get(index)) for index, c in enumerate(channels)],
        settings,
        lambda index: DEFAULT_KIND if index is None else _infer_selected_kind(channels[index]),
    )


def _infer_selected_kind(channel: FileChannel) -> SignalKind:
    spec = SIGNAL_SPECS[channel.kind or infer_kind(channel.label) or DEFAULT_KIND]
    if spec.required_type_pattern and spec.rate_range_hz and not channel.kind:
        # The label is ambiguous, so the rate and the unit must not contradict it.
        is_too_slow = channel.load().rate_hz < 0.99 * spec.rate_range_hz[0]
        if is_too_slow or is_valid_unit(channel.unit or "", DEFAULT_KIND):
            return DEFAULT_KIND
    return spec.kind


def _find_measured_channels(
    channels: Sequence[FileChannel], label_kinds: Sequence[SignalKind | None], kind: SignalKind
) -> list[int]:
    """Select by the format's own classification, or else by label, or else by unit."""

    def exclude_derived(indices: list[int]) -> list[int]:
        return [i for i in indices if not _DERIVED_LABEL.search(normalize_label(channels[i].label))]

    matches = [i for i, channel in enumerate(channels) if channel.kind == kind] or [
        i for i, label_kind in enumerate(label_kinds) if label_kind == kind
    ]
    unit_pattern = SIGNAL_SPECS[kind].unambiguous_unit_pattern
    unit_matches = [
        i
        for i, channel in enumerate(channels)
        if unit_pattern
        and not (channel.kind or label_kinds[i])
        and re.fullmatch(unit_pattern, channel.unit or "")
    ]
    return exclude_derived(matches) or exclude_derived(unit_matches) or matches
