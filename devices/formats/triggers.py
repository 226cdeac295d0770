"""Decode sampled trigger channels into markers, identically for every file format."""

import logging
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.core.signals import EventMarker
from eccrine.devices.formats.base import ChannelSamples, FileChannel

log = logging.getLogger(__name__)

_TRIGGER_LABEL = re.compile(
    r"(?:(?:experiment|event|stim|stimulus|ttl|hardware|digital|eeg) ?)?"
    r"(?:trig|triggers?|ttl|stim|sti|markers?|events?)(?: ?(?:channel|stream|code|input|in))?"
    r"(?: ?\d+)?(?: (?:v|volts|custom|[a-z]+\d+[a-z]?))*"
)
_DIGITAL_LABEL = re.compile(r"digital (?:stp )?input(?: (\d\d?))?")
_SAME_EVENT_S = 0.002
_MIN_IDLE_FRACTION = 0.9
_INTEGER_TOLERANCE = 0.02
_MAX_CODE_CHANGE_FRACTION = 0.3  # integers that change more often are noisy ADC counts
_MIN_SETTLING_RATE_HZ = 500.0  # from this rate, a one-sample code can be a port's bits settling
_MIN_ANALOG_AMPLITUDE = 0.1
# Schmitt trigger levels, as fractions of the largest pulse.
_ON_LEVEL, _OFF_LEVEL = 0.15, 0.075
_MAX_TRANSITION_FRACTION = 0.02


def is_trigger_label(label: str) -> bool:
    """Whether `label` names a trigger channel or one line of a digital port."""
    return bool(
        _TRIGGER_LABEL.fullmatch(normalize_label(label))
        or _DIGITAL_LABEL.fullmatch(normalize_label(label))
    )


def find_trigger_markers(channels: Sequence[FileChannel]) -> list[EventMarker]:
    """Return the markers of those `channels` that have a trigger's label.

    The lines of a digital port are read only if no trigger channel, often their sum, has a pulse.
    """
    markers = decode_trigger_channels(
        [
            channel
            for channel in channels
            if _TRIGGER_LABEL.fullmatch(normalize_label(channel.label))
        ]
    )
    lines = [
        channel for channel in channels if _DIGITAL_LABEL.fullmatch(normalize_label(channel.label))
    ]
    return markers or decode_digital_port(lines)


def decode_trigger_channels(channels: Sequence[FileChannel]) -> list[EventMarker]:
    """Return a marker for each pulse or code change, labelled with its value."""
    markers = []
    for channel in channels:
        try:
            markers += _decode_samples(channel.load())
        except InputError as error:
            log.warning("ignoring the trigger channel %r: %s", channel.label, error)
    return markers


def decode_digital_port(lines: Sequence[FileChannel]) -> list[EventMarker]:
    """Combine two-level `lines` into codes. A line's bit is its label's number, or its index."""
    if not lines:
        return []
    loaded = [line.load() for line in lines]
    if len({len(samples.values) for samples in loaded}) > 1:
        return decode_trigger_channels(lines)
    codes = np.zeros(len(loaded[0].values))
    for index, (line, samples) in enumerate(zip(lines, loaded, strict=True)):
        match = _DIGITAL_LABEL.fullmatch(normalize_label(line.label))
        is_high = (samples.values > 0.5).astype(np.float64)
        bit = int(match[1]) if match and match[1] else index
        codes += 2.0**bit * (is_high != _find_idle_code(is_high))
    return _create_markers(loaded[0], *_find_code_onsets(codes, 0.0, loaded[0].rate_hz))


def merge_trigger_markers(
    markers: Sequence[EventMarker], trigger_markers: Sequence[EventMarker]
) -> list[EventMarker]:
    """Return `markers` and the other `trigger_markers`: software often stores an event as both."""
    times_s = np.array([marker.time_s for marker in markers])
    return [
        *markers,
        *(
            marker
            for marker in trigger_markers
            if not (abs(times_s - marker.time_s) < _SAME_EVENT_S).any()
        ),
    ]


def extract_biosemi_codes(status: NDArray[np.number]) -> FloatArray:
    """Return the 16 trigger bits of BioSemi status words, without unconnected (high) inputs."""
    codes = np.nan_to_num(status).astype(np.int64) & 0xFFFF
    unconnected_bits = np.bitwise_and.reduce(codes) & 0xFF00
    return np.asarray(codes & ~unconnected_bits, np.float64)


def _decode_samples(samples: ChannelSamples) -> list[EventMarker]:
    values = np.where(np.isfinite(samples.values), samples.values, 0.0)
    if len(values) == 0 or values.min() == values.max():
        return []
    codes = values.round()
    change_count = np.count_nonzero(np.diff(codes))
    is_integer = np.abs(values - codes).max() < _INTEGER_TOLERANCE
    if is_integer and change_count <= max(_MAX_CODE_CHANGE_FRACTION * len(codes), 100):
        onsets = _find_code_onsets(codes, _find_idle_code(codes), samples.rate_hz)
    else:
        onsets = _find_analog_onsets(values)
    return _create_markers(samples, *onsets)


def _create_markers(
    samples: ChannelSamples, indices: NDArray[np.intp], levels: FloatArray
) -> list[EventMarker]:
    times_s = indices / samples.rate_hz if samples.times_s is None else samples.times_s[indices]
    return [*map(EventMarker, times_s.tolist(), (f"{level + 0.0:.10g}" for level in levels))]


def _find_idle_code(codes: FloatArray) -> float:
    """0, unless the channel starts, ends and nearly always stays at another code (active low)."""
    is_idle = codes == codes[0]
    return float(codes[0]) if is_idle[-1] and is_idle.mean() >= _MIN_IDLE_FRACTION else 0.0


def _find_code_onsets(
    codes: FloatArray, idle_code: float, rate_hz: float
) -> tuple[NDArray[np.intp], FloatArray]:
    starts = np.flatnonzero(np.diff(codes, prepend=np.nan) != 0)
    is_onset = codes[starts] != idle_code
    if rate_hz >= _MIN_SETTLING_RATE_HZ:
        lengths = np.diff(starts, append=len(codes))
        is_settled = np.pad(is_onset & (lengths > 1), 1)
        is_onset &= (lengths > 1) | ~(is_settled[:-2] | is_settled[2:])
    return starts[is_onset], codes[starts[is_onset]]


def _find_analog_onsets(values: FloatArray) -> tuple[NDArray[np.intp], FloatArray]:
    """Return each pulse's first index and its median level, rounded to 0.1."""
    low, median, high = np.quantile(values, [0.01, 0.5, 0.99])
    is_idle = np.abs(values - median) < _ON_LEVEL * np.ptp(values)
    if is_idle[0] and is_idle[-1] and is_idle.mean() >= _MIN_IDLE_FRACTION:
        deviation = values - median
    else:
        deviation = values - min(low, high, key=abs)
    peak = deviation[np.argmax(np.abs(deviation))]
    if abs(peak) < _MIN_ANALOG_AMPLITUDE:
        return np.empty(0, np.intp), np.empty(0)
    is_on, is_off = deviation / peak > _ON_LEVEL, deviation / peak < _OFF_LEVEL
    decided = np.flatnonzero(is_on | is_off)
    if len(decided) < (1 - _MAX_TRANSITION_FRACTION) * len(values):
        raise InputError("its values are continuous, with no distinct pulses")
    edges = np.flatnonzero(np.diff(is_on[decided], prepend=False, append=False))
    starts, ends = decided[edges[::2]], decided[edges[1::2] - 1] + 1
    levels = [np.median(values[start:end]) for start, end in zip(starts, ends, strict=True)]
    return starts, np.round(levels, 1)
