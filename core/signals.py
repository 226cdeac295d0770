"""The specification of each signal kind, and the types that hold recorded samples.

No other module of `core` or `devices` branches on a kind: add one to `SignalKind`, and give it a
row in `SIGNAL_SPECS`.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.labels import (
    ELECTRODE_LABEL_PATTERN,
    ELECTRODE_PATTERN,
    find_socket_label_error,
    normalize_label,
    parse_axis,
    parse_electrode,
)
from eccrine.core.transfer_functions import Converter, convert_shimmer_words, create_adc_units
from eccrine.core.unit_checks import (
    UnitCheck,
    create_amplitude_check,
    create_level_check,
    find_conductance_error,
)

SignalKind = Literal["eda", "ecg", "eeg", "ppg", "acc", "temp", "ibi", "hr"]

# The kind of a channel that the user selects without a kind, if its label names none.
DEFAULT_KIND: SignalKind = "eda"


@dataclass(frozen=True, kw_only=True)
class SignalSpec:
    """How one signal kind is recognized and converted. Patterns match normalized labels."""

    kind: SignalKind
    title: str  # in messages to the user
    unit: str  # the standard unit, in which every reader returns the signal
    lsl_type: str
    lsl_unit: str
    # "name|alias|..." → a factor or a function to `unit`. Empty if the unit is arbitrary.
    units: Mapping[str, float | Converter] = field(default_factory=dict)
    default_unit: str | None = None  # assumed if none is stated; None is `unit`
    unit_check: UnitCheck | None = None
    rate_range_hz: tuple[float, float] | None  # None for an event series
    label_pattern: str  # searched for in a label
    # Matches a whole label that identifies the kind even in a stream of an unrelated type.
    unambiguous_label_pattern: str | None = None
    # Set if labels are ambiguous (P1 may be a participant): a stream's or channel's type must
    # then match it too.
    required_type_pattern: str | None = None
    # Matches a whole unit, with its letter case, that identifies the kind without a label.
    unambiguous_unit_pattern: str | None = None
    # Given several channels: "single" is an error, "best" selects one and "all" stacks them.
    channel_policy: Literal["single", "best", "all"] = "best"
    preferred_label_patterns: tuple[str, ...] = ()  # the order for "best"; ties go to the first
    parse_channel_name: Callable[[str], str | None] | None = None  # required for "all"
    channel_names: tuple[str, ...] = ()  # for "all", if the channels and their order are fixed
    # Maps all of a source's labels, and the selected ones, to why their names are misleading.
    label_check: Callable[[Sequence[str], Sequence[str]], str | None] | None = None
    # Two streams of a primary kind are two wearers. Any other kind is secondary: it follows the
    # wearer of its device's primary signal, and is left out if it is unusable or redundant.
    is_primary: bool = False
    # False for a secondary kind that means nothing alone, and so never creates a wearer.
    is_standalone: bool = True

    @property
    def is_multichannel(self) -> bool:
        """Whether values have the shape (sample_count, channel_count)."""
        return self.channel_policy == "all"

    @property
    def has_electrodes(self) -> bool:
        """Whether channel names are 10-20 positions, which a roster's `electrodes` can set."""
        return self.parse_channel_name is parse_electrode

    @property
    def is_event_series(self) -> bool:
        """Whether samples are irregular events, with a `rate_hz` of 0."""
        return self.rate_range_hz is None

    def rank_label(self, label: str) -> int:
        """Return the index of the first of `preferred_label_patterns` that `label` matches."""
        patterns, words = (*self.preferred_label_patterns, ""), normalize_label(label)
        return next(rank for rank, pattern in enumerate(patterns) if re.search(pattern, words))

    def find_rate_error(self, rate_hz: float) -> str | None:
        """Return why `rate_hz` is not a supported sampling rate, or None."""
        if self.rate_range_hz is None:
            return None
        low_hz, high_hz = self.rate_range_hz
        if 0.99 * low_hz <= rate_hz <= 1.01 * high_hz:  # a measured rate is never exactly nominal
            return None
        return (
            f"its rate is {rate_hz:g} Hz, and {self.title} must be "
            f"from {low_hz:g} to {high_hz:g} Hz"
        )

    def find_unit_error(self, values: FloatArray, rate_hz: float) -> str | None:
        """Return why a whole recording's `values` cannot be in the standard unit, or None."""
        with np.errstate(all="ignore"):
            return self.unit_check(values, rate_hz) if self.unit_check else None


_SPECS = (
    SignalSpec(
        kind="eda",
        title="EDA",
        unit="uS",
        lsl_type="EDA",
        lsl_unit="microsiemens",
        units={
            "uS": 1,
            "nS": 1e-3,
            "mS": 1e3,
            "S": 1e6,
            "kOhm": lambda kohm: 1 / (kohm * 1e-3),
            "Ohm": lambda ohm: 1 / (ohm * 1e-6),
            "shimmer-raw": convert_shimmer_words,
            **create_adc_units("bitalino", lambda fraction: 3.3 * fraction / 0.132),
            **create_adc_units("bitalino-v1", lambda fraction: 1 / (1 - fraction)),
            **create_adc_units("plux", lambda fraction: 3.0 * fraction / 0.12),
        },
        unit_check=find_conductance_error,
        rate_range_hz=(2.0, 16384.0),
        label_pattern=r"\b(eda|gsr|electrodermal|skin ?conductance)(\d*|100[cd])\b",
        unambiguous_label_pattern=r"(eda|gsr|skin conductance) ?\d*( [uμnmk]?(s|v|ohm))?",
        # "us" and "µs" are microseconds.
        unambiguous_unit_pattern=r"[uµμ\ufffd]S|(?i:(micro|[uµμ\ufffd]) ?(siemens?|mhos?))",
        channel_policy="single",  # two channels are two recording sites or two wearers
        is_primary=True,
    ),
    SignalSpec(
        kind="ecg",
        title="ECG",
        unit="mV",
        lsl_type="ECG",
        lsl_unit="millivolts",
        units={
            "mV": 1,
            "uV": 1e-3,
            "V": 1e3,
            **create_adc_units("bitalino", lambda fraction: 3.3 * (fraction - 0.5) / 1.1),
            **create_adc_units("bitalino-v1", lambda fraction: 3.3 * (fraction - 0.5) / 1.1),
            **create_adc_units("plux", lambda fraction: 3.0 * (fraction - 0.5) / 1.019),
        },
        unit_check=create_amplitude_check(0.01, 30.0, "mV"),
        rate_range_hz=(100.0, 16384.0),
        # The lookahead excludes derived measures, such as Consensys's ECG_IBI_LL_RA.
        label_pattern=r"^(?!.*\b(ibi|rri?|r r|hrv?|bpm|rate|intervals?|resp|respiration)\b)"
        r"(.*\b(ecg|ekg)(\d*|100[cd])\b|(ml|lead )?(i|ii|iii)$|(v[1-6]|av[rlf])$)",
        unambiguous_label_pattern=r"(ecg|ekg) ?\d*( [uμnmk]?v)?",
        is_primary=True,
    ),
    SignalSpec(
        kind="eeg",
        title="EEG",
        unit="uV",
        lsl_type="EEG",
        lsl_unit="microvolts",
        units={"uV": 1, "mV": 1e3, "V": 1e6, "nV": 1e-3},
        unit_check=create_amplitude_check(1.0, 5000.0, "uV"),
        rate_range_hz=(100.0, 16384.0),
        # A position, or a numbered or bipolar channel. Exports also prefix counters, ear
        # references and AUX inputs with "EEG".
        label_pattern=rf"^{ELECTRODE_LABEL_PATTERN}$|^(raw )?eeg\d*( (ch|channel|left|right|raw"
        rf"|[nuμm]?v|(ch)?\d+)| {ELECTRODE_PATTERN}( [a-z]{{1,2}}(z|\d+))?){{0,4}}$",
        required_type_pattern="eeg|exg",
        channel_policy="all",
        parse_channel_name=parse_electrode,
        label_check=find_socket_label_error,
        is_primary=True,
    ),
    SignalSpec(
        kind="ppg",
        title="PPG",
        unit="a.u.",
        lsl_type="PPG",
        lsl_unit="arbitrary",
        rate_range_hz=(24.0, 16384.0),  # a nominal 25 Hz can be 3% slow
        label_pattern=r"^(?!.*\b(ibi|rr|ppi|hrv?|bpm|rate|quality|peaks|spo2|ambient)\b)"
        r".*\b(ppg|bvp|pleth|photoplethysmogra\w+|blood volume pulse)"
        r"(\d*|100[cd]|red|infrared|ir|green|grn)\b",
        unambiguous_label_pattern=r"(ppg|bvp|pleth) ?(\d*|red|infrared|ir|green|grn|a\d+)",
        # Green light is the least disturbed by motion.
        preferred_label_patterns=("green|grn", r"infrared|(\b|ppg)ir\b"),
    ),
    SignalSpec(
        kind="acc",
        title="acceleration",
        unit="g",
        lsl_type="Accelerometer",
        lsl_unit="g",
        units={"g": 1, "mg": 1e-3, "m/s2|m/s/s|m/sec2|m s-2": 1 / 9.80665, "e4-counts": 1 / 64},
        unit_check=create_level_check(0.3, 4, "g"),  # it includes gravity
        rate_range_hz=(4.0, 16384.0),
        label_pattern=r"^(?!.*\b(mag|magnitude|norm|gyro\w*|angular|linear)\b)"
        r".*\b(acc|accel|accelerometer|acceleration)[xyz]?\d*\b|^a[xyz]$",
        unambiguous_label_pattern=r"(acc|accel|accelerometer|acceleration) ?(ln |wr )?[xyz]( .*)?",
        channel_policy="all",
        parse_channel_name=parse_axis,
        channel_names=("x", "y", "z"),
        is_standalone=False,
    ),
    SignalSpec(
        kind="temp",
        title="skin temperature",
        unit="degC",
        lsl_type="Temperature",
        lsl_unit="celsius",
        units={
            "degC|celsius|oC": 1,
            "degF|fahrenheit|oF": lambda fahrenheit: (fahrenheit - 32) / 1.8,
            "K|kelvin": lambda kelvin: kelvin - 273.15,
        },
        unit_check=create_level_check(5, 50, "degC"),
        rate_range_hz=(0.01, 16384.0),
        label_pattern=r"^(?!.*\b(ambient|room|air|board|cpu|bmp\d*)\b)"
        r".*\b(skin ?)?(temp|temperature|skt)(\d*|100[cd])\b",
        unambiguous_label_pattern=r"(skin ?)?temp(erature)?( (deg ?)?[cfk])?",
        is_standalone=False,
    ),
    SignalSpec(
        kind="ibi",
        title="beat intervals",
        unit="s",
        lsl_type="IBI",
        lsl_unit="seconds",
        units={
            "s|sec|second|seconds": 1,
            "ms|msec|millisecond|milliseconds": 1e-3,
            # No interval is both: 20 s is too long, and 20 ms too short.
            "s-or-ms": lambda intervals: np.where(intervals > 20, intervals / 1000, intervals),
        },
        default_unit="s-or-ms",
        unit_check=create_level_check(0.25, 2.5, "s"),
        rate_range_hz=None,
        label_pattern=r"^(?!.*\b(mean|sd|std|rmssd|resp\w*|status)\b)"
        r"(.*\b(ibi|rri|ppi|(rr|r r|pp|inter ?beat) ?intervals?)\b|(ecg )?r ?r( m?s| sec)?$)",
        # "RR" alone may be a respiration rate.
        unambiguous_label_pattern=r"(ibi|rri|(rr|inter ?beat) ?intervals?)( m?s)?",
    ),
    SignalSpec(
        kind="hr",
        title="heart rate",
        unit="bpm",
        lsl_type="HeartRate",
        lsl_unit="bpm",
        units={"bpm|beats/min|beats/minute|beats per minute|1/min|/min": 1, "Hz": 60},
        unit_check=create_level_check(25, 240, "bpm"),
        rate_range_hz=None,
        label_pattern=r"^(?!.*\b(variability|confidence|quality|accuracy|status|zone|time)\b)"
        r"(.*\b(hr|heart ?rate|pulse ?rate|(ppg|ecg)tohr)\b|bpm$)",
        unambiguous_label_pattern=r"(hr|heart ?rate)( bpm)?",
    ),
)

# In order of precedence: a label that matches several kinds is of the first.
SIGNAL_SPECS: Mapping[SignalKind, SignalSpec] = {spec.kind: spec for spec in _SPECS}


def format_kinds() -> str:
    """List the titles of all kinds for an error message."""
    *titles, last_title = (spec.title for spec in SIGNAL_SPECS.values())
    return f"{', '.join(titles)} or {last_title}"


def infer_kind(label: str, channel: str | None = None) -> SignalKind | None:
    """Return the kind that `label` names, or else `DEFAULT_KIND` if it equals `channel`."""
    words = normalize_label(label)
    for spec in SIGNAL_SPECS.values():
        if re.search(spec.label_pattern, words):
            return spec.kind
    return DEFAULT_KIND if channel is not None and words == normalize_label(channel) else None


@dataclass(frozen=True)
class Signal:
    """The samples of one signal, at its source's rate.

    `values` has the shape (sample_count,), or (sample_count, channel_count) with `channel_names`.
    `times_s` has the shape (sample_count,), and counts from the recording's first sample.
    `rate_hz` is 0 for an event series.
    """

    label: str
    kind: SignalKind
    unit: str
    rate_hz: float
    values: FloatArray
    times_s: FloatArray
    channel_names: tuple[str, ...] = ()

    @classmethod
    def from_regular_samples(
        cls, label: str, kind: SignalKind, unit: str, rate_hz: float, values: FloatArray
    ) -> "Signal":
        """Create a signal whose samples are `1 / rate_hz` apart, from time 0."""
        return cls(label, kind, unit, rate_hz, values, np.arange(len(values)) / rate_hz)

    @property
    def duration_s(self) -> float:
        """The time at which the last sample's period ends."""
        return float(self.times_s[-1]) + (1 / self.rate_hz if self.rate_hz else 0.0)


class EventMarker(NamedTuple):
    """A labelled instant, on the clock of `Signal.times_s`."""

    time_s: float
    label: str


@dataclass(frozen=True)
class Recording:
    """One wearer's signals, on one clock and in their standard units.

    `start_time_s` is the time of the first sample on the clock of BIDS event onsets.
    """

    signals: dict[SignalKind, Signal]
    markers: tuple[EventMarker, ...] = ()
    start_time_s: float = 0.0

    @classmethod
    def from_signals(cls, *signals: Signal) -> "Recording":
        """Create a recording without markers from signals of distinct kinds."""
        return cls({signal.kind: signal for signal in signals})

    @property
    def duration_s(self) -> float:
        """The duration of the longest signal."""
        return max(signal.duration_s for signal in self.signals.values())
