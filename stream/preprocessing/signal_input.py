"""One connection's samples of one signal, on the wearer's timeline and validated."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from eccrine.core.arrays import FloatArray, IntArray
from eccrine.core.signals import SIGNAL_SPECS, SignalKind
from eccrine.stream.preprocessing.clock import (
    Clock,
    TimedSamples,
    Timeline,
    measure_rate,
    replace_invalid_timestamps,
)
from eccrine.stream.preprocessing.faults import FAULT_REJECTIONS, Fault, count_gaps

_MEASURE_S = 3.0
_MAX_UNMEASURED = 100_000  # samples
_RECENT_S = 5.0
_MAX_OVERLAP_S = 30.0
# An event series continues after a longer jump only once this many events have confirmed it.
_MAX_EVENT_JUMP_S, _MIN_EVENTS_AFTER_JUMP = 900.0, 10


class SampleValidator(Protocol):
    """A causal check of raw samples."""

    def mark_faults(self, values: FloatArray, faults: IntArray) -> None:
        """Add a `Fault` for each bad sample of `values` to `faults`, in place."""


class SignalInput:
    """Repairs the clock of one connection, and marks its faults.

    Parameters
    ----------
    rate_hz
        0 for an irregular stream, whose rate is measured before any sample is returned.
        An event series needs none.
    create_validators
        Called with the rate once it is known.
    previous
        The same signal's earlier connection, whose time this one continues.
    """

    def __init__(
        self,
        kind: SignalKind,
        rate_hz: float,
        channel_names: tuple[str, ...] = (),
        timeline: Timeline | None = None,
        create_validators: Callable[[float], Sequence[SampleValidator]] = lambda _: (),
        previous: "SignalInput | None" = None,
    ) -> None:
        self.kind, self.rate_hz, self.channel_names = kind, rate_hz, channel_names
        self._create_validators = create_validators
        self._rate_range_hz = SIGNAL_SPECS[kind].rate_range_hz
        self.end_s: float = previous.end_s if previous else -math.inf  # of the newest sample
        self.timestamp_s, self._jump_count = 0.0, 0
        self.gaps: int = previous.gaps if previous else 0
        self.has_rewound = False  # whether the latest samples returned from a false jump in time
        self.timeline = timeline or Timeline()
        self._clock: Clock | None = None
        self._unmeasured: list[tuple[FloatArray, FloatArray]] = []
        self._fault, self._fault_s = Fault.NONE, -math.inf

    @property
    def measured_hz(self) -> float | None:
        return self._clock.measured_hz if self._clock else None

    @property
    def error_message(self) -> str | None:
        """What was wrong with the samples of the last few seconds."""
        if not self._fault or self._fault_s < self.end_s - _RECENT_S:
            return None
        if self._fault == Fault.RATE and self.measured_hz:
            return f"{self.measured_hz:.3g} samples arrive each second, not {self.rate_hz:g}"
        return FAULT_REJECTIONS[self._fault].reason

    def push(self, timestamps_s: FloatArray, values: FloatArray) -> TimedSamples | None:
        """Take samples of shape (sample_count,) or (sample_count, channel_count).

        Returns those whose times are now settled, if any.
        """
        if not len(values):
            return None
        # Any other layout would be compiled for, while live.
        timestamps_s, values = np.array(timestamps_s, float), np.array(values, float, order="C")
        timestamps_s = replace_invalid_timestamps(timestamps_s, self.timestamp_s)
        self.timestamp_s = timestamps_s.item(-1)
        if self._rate_range_hz is None:
            return self._align_events(timestamps_s, values)
        if self._clock is None:
            self._unmeasured.append((timestamps_s, values))
            timestamps_s, values = (np.concatenate(x) for x in zip(*self._unmeasured, strict=True))
            self._unmeasured = [(timestamps_s, values)]
            self.rate_hz = self.rate_hz or self._measure(timestamps_s)
            if not self.rate_hz:
                return None
            self._clock = Clock(self.rate_hz, self.timeline, self.end_s - 1 / self.rate_hz)
            self._validators, self._unmeasured = self._create_validators(self.rate_hz), []
        return self._validate(self._clock.advance(timestamps_s, values))

    def flush(self) -> TimedSamples | None:
        """Return the samples that the clock holds after a jump, since the stream has stopped."""
        return self._validate(self._clock.flush()) if self._clock else None

    def _align_events(self, timestamps_s: FloatArray, values: FloatArray) -> TimedSamples | None:
        """An event series has no rate to repair its clock by, so timestamp outliers are dropped."""
        if self.timeline.origin_s is None:
            self.timeline.origin_s = timestamps_s.item(0)
        times_s, indices = timestamps_s - self.timeline.origin_s, []
        for index, time_s in enumerate(times_s.tolist()):
            if time_s < self.end_s:
                continue
            is_jump = time_s > max(self.end_s, 0.0) + _MAX_EVENT_JUMP_S
            self._jump_count = self._jump_count + 1 if is_jump else 0
            if not is_jump or self._jump_count >= _MIN_EVENTS_AFTER_JUMP:
                self.end_s = time_s
                indices.append(index)
        if not indices:
            return None
        faults, rates_hz = np.zeros(len(indices), np.int64), np.zeros(len(indices))
        return TimedSamples(
            times_s[indices], timestamps_s[indices], values[indices], faults, rates_hz
        )

    def _validate(self, timed: TimedSamples | None) -> TimedSamples | None:
        if timed is None:
            return None
        self.has_rewound = timed.times_s.item(0) < self.end_s - _MAX_OVERLAP_S
        for validator in self._validators:
            validator.mark_faults(timed.values, timed.faults)
        self.end_s = timed.times_s.item(-1) + 1 / self.rate_hz
        gaps, last = count_gaps(timed.faults)
        if last >= 0:
            self.gaps += gaps
            self._fault, self._fault_s = Fault(timed.faults[last]), timed.times_s[last]
        return timed

    def _measure(self, timestamps_s: FloatArray) -> float:
        """A rate that is out of range is taken as the nearest in range, and then shows as wrong."""
        assert self._rate_range_hz
        low_hz, high_hz = self._rate_range_hz
        if rate_hz := measure_rate(timestamps_s[:_MAX_UNMEASURED], _MEASURE_S):
            return min(max(rate_hz, low_hz), high_hz)
        return low_hz if len(timestamps_s) >= _MAX_UNMEASURED else 0.0
