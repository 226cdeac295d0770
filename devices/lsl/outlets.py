"""Create fully described LSL outlets for one wearer's signals."""

import uuid
from collections.abc import Sequence

import pylsl

from eccrine.core.signals import DEFAULT_KIND, SIGNAL_SPECS, SignalKind

_BUFFER_S = 360


class OutletGroup:
    """Creates outlets whose descriptions share a bundle token, which groups them as one wearer's.

    `replay_s` is the duration of a replayed recording, or None for a live device.
    """

    def __init__(
        self,
        wearer: str,
        device_id: str,
        kinds: Sequence[SignalKind],
        *,
        replay_s: float | None = None,
    ) -> None:
        self._wearer, self._device_id = wearer, device_id
        self._kinds, self._replay_s = kinds, replay_s
        self._token = str(uuid.uuid4())

    def create_signal_outlet(
        self, kind: SignalKind, rate_hz: float, labels: Sequence[str] = ()
    ) -> pylsl.StreamOutlet:
        """Create an outlet for values in the standard unit. `rate_hz` is 0 for an event series."""
        spec = SIGNAL_SPECS[kind]
        labels = labels or spec.channel_names or [kind.upper()]
        suffix = "" if kind == DEFAULT_KIND else f"-{kind.upper()}"
        info = self._build_stream_info(suffix, spec.lsl_type, len(labels), rate_hz, "double64")
        info.set_channel_labels(list(labels))
        info.set_channel_types(spec.lsl_type)
        info.set_channel_units(spec.lsl_unit)
        return pylsl.StreamOutlet(info, max_buffered=_BUFFER_S + round(self._replay_s or 0))

    def create_marker_outlet(self) -> pylsl.StreamOutlet:
        """Create an outlet for text markers."""
        return pylsl.StreamOutlet(
            self._build_stream_info("-Markers", "Markers", 1, pylsl.IRREGULAR_RATE, "string")
        )

    def _build_stream_info(
        self, suffix: str, content_type: str, channel_count: int, rate_hz: float, dtype: str
    ) -> pylsl.StreamInfo:
        # Recorders distinguish streams by name, and inlets by source id.
        name, source_id = self._wearer + suffix, self._device_id + suffix
        info = pylsl.StreamInfo(name, content_type, channel_count, rate_hz, dtype, source_id)
        info.desc().append_child_value("wearer", self._wearer)
        extension = info.desc().append_child("eccrine")
        extension.append_child_value("bundle", self._token)
        extension.append_child_value("kinds", " ".join(self._kinds))
        if self._replay_s is not None:
            info.desc().append_child_value("replay", "true")
            extension.append_child_value("duration_s", f"{self._replay_s:.3f}")
        return info
