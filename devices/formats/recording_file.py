"""Select, convert and validate the channels of one recording."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.core.signals import (
    DEFAULT_KIND,
    SIGNAL_SPECS,
    EventMarker,
    Signal,
    SignalKind,
    format_kinds,
)
from eccrine.core.units import (
    convert_to_standard_unit,
    format_known_units,
    is_convertible,
    is_valid_unit,
)
from eccrine.devices import formats
from eccrine.devices.channel_joiner import ChannelJoiner
from eccrine.devices.channel_resolver import create_settings, parse_option_entries, parse_units
from eccrine.devices.formats.base import ChannelSamples, ReadOptions
from eccrine.devices.formats.channel_selection import create_file_resolver
from eccrine.devices.formats.event_series import extract_events
from eccrine.devices.formats.marker_options import Edge, find_threshold_events
from eccrine.devices.lsl.stream_info import StreamDescription
from eccrine.devices.roster import Roster, StreamRule, load_roster

log = logging.getLogger(__name__)

UNKNOWN_UNIT = "unknown"

_T = TypeVar("_T")


def _find_file_rules(path: Path, roster: Roster) -> list[StreamRule]:
    """Return the rules that name the file, as if it were a stream.

    An XDF file's streams are matched by its reader, and a session's signals are already converted.
    """
    if path.name.lower().endswith(formats.XDF_SUFFIXES) or formats.find_session_files(path):
        return []
    streams = [StreamDescription(path.name), StreamDescription(path.stem)]
    return [r for r in roster.rules if r.is_specific and any(map(r.matches_stream, streams))]


class RecordingFile:
    """The channels of one file, and the options that apply to them."""

    def __init__(
        self,
        paths: Path | Sequence[Path],
        rate_hz: float | None,
        unit: str | None,
        channel: str | None,
        trial: str | None,
        config: Roster | Path | None,
    ) -> None:
        if rate_hz is not None and not 0 < rate_hz < math.inf:
            raise InputError(f"`rate_hz` must be a positive number of Hz, not {rate_hz:g}")
        if not (paths := formats.split_paths(paths)):
            raise InputError("`path` is an empty sequence; give at least one file")
        path = paths[0]
        roster = config if isinstance(config, Roster) else load_roster(config and Path(config))
        rules = _find_file_rules(path, roster)
        settings = create_settings(rules, unit=unit, channel=channel)
        self.path = path
        self._rate_hz = rate_hz or next((rule.rate_hz for rule in rules if rule.rate_hz), None)
        self._required_kinds = {DEFAULT_KIND, *(kind for kind, _ in parse_option_entries(channel))}
        selectors = (str(name) for group in settings.selector_groups for _, name in group)
        options = ReadOptions(self._rate_hz, channel or ";".join(selectors) or None, trial, roster)
        contents = formats.read_contents(paths, options)
        self._load_markers, self.start_time_s = contents.load_markers, contents.start_time_s
        self._channels = [c._replace(load=cache(c.load)) for c in contents.channels]
        self._resolver = create_file_resolver(self._channels, settings)
        self.kinds = self._resolver.kinds
        for kind in self._resolver.selected_kinds:
            self.prefix_errors(lambda: self._resolver.list_candidates(kind))  # noqa: B023
        if not self.kinds:
            labels = ", ".join(filter(None, (c.label for c in self._channels))) or "no channel"
            raise InputError(
                f"{path} holds no usable signal: it has no {format_kinds()}, but {labels}; "
                "if a channel is one of them, name it with `channel`, as NAME or KIND=NAME"
            )
        self.has_primary_kind = any(SIGNAL_SPECS[kind].is_primary for kind in self.kinds)
        self._first_kind = self.kinds[0]
        for unit_kind, name in parse_units(unit).items():
            if not any(k == unit_kind if unit_kind else is_valid_unit(name, k) for k in self.kinds):
                spec = SIGNAL_SPECS[self.kinds[0]]
                raise InputError(
                    f"{name!r} is not a unit of {spec.title}; "
                    f"it may be in {format_known_units(spec.kind)}"
                )

    def read_each_kind(self, read: Callable[[SignalKind], _T]) -> dict[SignalKind, _T]:
        """Call `read` for each kind. One that fails is left out, unless it is required."""
        results, errors = {}, {}
        for kind in self.kinds:
            try:
                results[kind] = read(kind)
            except InputError as error:
                if kind in self._required_kinds:
                    raise
                errors[kind] = error
        if errors and not any(SIGNAL_SPECS[kind].is_standalone for kind in results):
            raise next(iter(errors.values()))
        for kind, failure in errors.items():
            log.warning("leaving out the %s: %s", SIGNAL_SPECS[kind].title, failure)
        return results

    def read_signal(self, kind: SignalKind) -> Signal:
        """Return the one signal of `kind`, validated for the pipeline."""
        spec, names = SIGNAL_SPECS[kind], self._select_channels(kind)
        signals = self._convert_units({index: self._load_channel(index, kind) for index in names})
        signal = signals[0]
        if spec.is_multichannel:
            signal = replace(self._stack_channels(signals), channel_names=tuple(names.values()))
        if error := spec.find_rate_error(signal.rate_hz):
            raise InputError(
                f"{self.path}: {error}; times are read as seconds unless their column names "
                "a unit, as time_ms does, and `rate_hz` replaces times that are wrong"
            )
        return signal

    def read_channels(self) -> list[Signal]:
        """Return every candidate channel, unconverted if its unit is unknown or implausible."""

        def read_kind(kind: SignalKind) -> dict[int, Signal]:
            if SIGNAL_SPECS[kind].is_multichannel:
                groups = [list(self._select_channels(kind))]
            else:
                groups = [[index] for index in self._resolver.list_candidates(kind)]
            signals: dict[int, Signal] = {}
            for indices in groups:
                raw_signals = {index: self._load_channel(index, kind) for index in indices}
                try:
                    signals |= zip(indices, self._convert_units(raw_signals), strict=True)
                except InputError as error:
                    log.warning("%s", error)
                    signals |= {
                        index: replace(s, unit=UNKNOWN_UNIT) if is_convertible(s.unit, kind) else s
                        for index, s in raw_signals.items()
                    }
            return signals

        entries = [
            e for signals in self.read_each_kind(read_kind).values() for e in signals.items()
        ]
        return [signal for _, signal in sorted(entries, key=lambda entry: entry[0])]

    def read_markers(self) -> tuple[EventMarker, ...]:
        """Return the markers in order of time, or none if they cannot be read."""
        try:
            markers = sorted(self._load_markers(), key=lambda marker: marker.time_s)
            times_s = self._apply_rate(np.array([marker.time_s for marker in markers]))
            return tuple(map(EventMarker, times_s.tolist(), (marker.label for marker in markers)))
        except InputError as error:
            log.warning("leaving out the markers: %s", error)
            return ()

    def find_channel_events(
        self, name: str, threshold: float | None, edge: Edge | None
    ) -> tuple[EventMarker, ...]:
        """Return a marker, with the channel's label, at each crossing of the channel `name`."""
        labels = [normalize_label(channel.label) for channel in self._channels]
        positions = [str(position) for position in range(1, len(labels) + 1)]
        keys = labels if normalize_label(name) in labels else positions
        if keys.count(normalize_label(name)) != 1:
            listing = ", ".join(f"{k} {c.label!r}" for k, c in enumerate(self._channels, 1))
            raise InputError(
                f"{self.path} has no single channel {name!r}; "
                f"set `event_channel` to a label or position: {listing}"
            )
        channel = self._channels[keys.index(normalize_label(name))]
        samples = channel.load()
        try:
            times_s = find_threshold_events(samples.values, samples.get_times_s(), threshold, edge)
        except InputError as error:
            raise InputError(f"{self.path}, channel {channel.label!r}: {error}") from None
        if len(times_s) == 0:
            log.warning("%s: the channel %r never crosses the threshold", self.path, channel.label)
        return tuple(EventMarker(t, channel.label) for t in self._apply_rate(times_s).tolist())

    def _load_first_channel(self) -> ChannelSamples:
        """Load the signal whose rate `rate_hz` gives."""
        return self._channels[self._resolver.list_candidates(self._first_kind)[0]].load()

    def _apply_rate(self, times_s: FloatArray) -> FloatArray:
        """Move `times_s` with the first signal's samples, if `rate_hz` has replaced their times."""
        if self._rate_hz is None or not (first := self._load_first_channel()).rate_hz:
            return times_s
        file_times_s = np.maximum.accumulate(first.get_times_s())
        inside_s = times_s.clip(file_times_s[0], file_times_s[-1])
        indices = np.interp(inside_s, file_times_s, np.arange(len(file_times_s)))
        indices += (times_s - inside_s) * first.rate_hz
        return np.asarray(file_times_s[0] + indices / self._rate_hz)

    def prefix_errors(self, call: Callable[[], _T]) -> _T:
        """Make the file the subject of an error message that starts with a verb."""
        try:
            return call()
        except InputError as error:
            raise InputError(f"{self.path} {error}") from None

    def _select_channels(self, kind: SignalKind) -> dict[int, str]:
        spec = SIGNAL_SPECS[kind]
        names = self.prefix_errors(lambda: self._resolver.select_channels(kind))
        if missing := [name for name in spec.channel_names if name not in names.values()]:
            raise InputError(f"{self.path} has no {missing[0]} channel of its {spec.title}")
        return names

    def _load_channel(self, index: int, kind: SignalKind) -> Signal:
        spec, channel = SIGNAL_SPECS[kind], self._channels[index]
        values, rate_hz, times_s = channel.load()
        if len(values) == 0:
            raise InputError(f"{self.path} has no samples of {channel.label!r}")
        if times_s is not None and not np.isfinite(times_s[[0, -1]]).all():
            raise InputError(f"{self.path} has samples of {channel.label!r} without a time")
        if not (0 < rate_hz < math.inf or (spec.is_event_series and times_s is not None)):
            raise InputError(f"{self.path} gives {channel.label!r} a rate of {rate_hz:g} Hz")
        times_s = channel.load().get_times_s()
        if spec.is_event_series:
            times_s = self._apply_rate(times_s)
        elif self._rate_hz is not None:
            # The option is the first signal's rate, and the others keep their ratio to it.
            rate_hz = self._rate_hz * (rate_hz / (self._load_first_channel().rate_hz or rate_hz))
            times_s = self._apply_rate(times_s[:1]) + np.arange(len(values)) / rate_hz
        unit = self._resolver.get_stated_unit(index, kind)
        rate_hz = 0.0 if spec.is_event_series else rate_hz
        return Signal(
            channel.label, kind, spec.unit if unit is None else unit, rate_hz, values, times_s
        )

    def _convert_units(self, signals: dict[int, Signal]) -> list[Signal]:
        """Convert channels of one kind, by index, to its standard unit."""
        index, first = next(iter(signals.items()))
        kind, override = first.kind, self._resolver.get_unit_override(first.kind)
        if not (override and self._resolver.is_override_ambiguous(kind)):
            return self._apply_units(signals, use_override=True)
        # The override may be meant for another kind, so it does not replace a plausible unit.
        try:
            converted = self._apply_units(signals, use_override=False)
        except InputError:
            return self._apply_units(signals, use_override=True)
        unit = self._resolver.resolve_unit(index, kind, use_override=False)
        if len({convert_to_standard_unit(np.ones(1), u, kind)[0] for u in (unit, override)}) > 1:
            log.warning(
                "%s: the %s stays in %s; if it is in %s, set `unit` to %s=%s",
                *(self.path, SIGNAL_SPECS[kind].title, unit, override, kind, override),
            )
        return converted

    def _apply_units(self, signals: dict[int, Signal], *, use_override: bool) -> list[Signal]:
        spec = SIGNAL_SPECS[next(iter(signals.values())).kind]
        units = self.prefix_errors(
            lambda: [
                self._resolver.resolve_unit(index, spec.kind, use_override=use_override)
                for index in signals
            ]
        )
        converted = [
            replace(s, values=convert_to_standard_unit(s.values, unit, spec.kind), unit=spec.unit)
            for s, unit in zip(signals.values(), units, strict=True)
        ]
        if spec.is_event_series:
            converted = [*map(self._extract_events, converted)]
        # Fixed channels are the components of one vector. Of electrodes, one that is implausible
        # is a contact fault, and a majority is a wrong unit.
        checked = [self._stack_channels(converted)] if spec.channel_names else converted
        errors = [e for s in checked if (e := spec.find_unit_error(s.values, s.rate_hz))]
        if 2 * len(errors) > len(checked):
            raise InputError(
                f"{self.path}: its {spec.title}, read as {units[0]}, {errors[0]}; "
                f"set `unit` ({format_known_units(spec.kind)})"
            )
        return converted

    def _extract_events(self, signal: Signal) -> Signal:
        try:
            values, times_s = extract_events(
                signal.values, signal.times_s, is_interval=signal.unit == "s"
            )
            if len(values) == 0:
                raise InputError("it has no valid value")
        except InputError as error:
            raise InputError(f"{self.path}, channel {signal.label!r}: {error}") from None
        return replace(signal, values=values, times_s=times_s)

    def _stack_channels(self, signals: Sequence[Signal]) -> Signal:
        first, spec = signals[0], SIGNAL_SPECS[signals[0].kind]
        first = replace(first, label=spec.kind.upper())
        if all(np.array_equal(signal.times_s, first.times_s) for signal in signals):
            return replace(first, values=np.column_stack([signal.values for signal in signals]))
        if spec.channel_names:
            joiner = ChannelJoiner(len(signals), first.rate_hz)
            for index, signal in enumerate(signals):
                joiner.add_samples(index, signal.times_s, signal.values)
            times_s, values = joiner.pop_rows()
            if 2 * len(values) > max(len(signal.values) for signal in signals):
                return replace(first, values=values, times_s=times_s)
        raise InputError(
            f"{self.path} has {spec.title} channels that differ in rate or time; "
            "choose the channels with `channel`, joined by ;"
        )
