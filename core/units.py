"""Parse units and convert values to a signal kind's standard unit.

A unit may start with a gain: `0.00004 uS` means that one step of the values is 0.00004 µS.
"""

import math
import re
from functools import cache

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.labels import normalize_label, normalize_unit
from eccrine.core.signals import DEFAULT_KIND, SIGNAL_SPECS, SignalKind
from eccrine.core.transfer_functions import Converter

_GAIN_AND_UNIT = re.compile(r"(\d+(?:\.\d+)?(?:e-?\d+)?) +(\S.*)", re.IGNORECASE | re.ASCII)
# pylsl and MNE-LSL write the unit of a voltage as a power of ten.
_VOLTAGE_EXPONENTS = {"-3": "mV", "-6": "uV", "-9": "nV"}


def split_unit_factor(unit: str) -> tuple[float, str]:
    """Return the gain, which is 1 if `unit` has none, and the remaining unit."""
    match = _GAIN_AND_UNIT.fullmatch(unit)
    return (float(match[1]), match[2]) if match else (1.0, _VOLTAGE_EXPONENTS.get(unit, unit))


def is_valid_unit(unit: str, kind: SignalKind) -> bool:
    """Return whether `unit` is one of the units of `kind`, with an optional positive gain."""
    gain, base_unit = split_unit_factor(unit)
    return 0 < gain < math.inf and normalize_unit(base_unit) in _get_conversions(kind)


def is_convertible(unit: str, kind: SignalKind) -> bool:
    """Return whether `unit` is valid for `kind`, or `kind` has an arbitrary unit."""
    return not SIGNAL_SPECS[kind].units or is_valid_unit(unit, kind)


def format_known_units(kind: SignalKind) -> str:
    """List the units of `kind` for an error message, with one bit depth for each ADC."""
    names = [spellings.partition("|")[0] for spellings in SIGNAL_SPECS[kind].units]
    return ", ".join(name for name in names if not re.search(r"-(6|8|12|16)bit$", name))


def check_unit(unit: str, kind: SignalKind | None) -> None:
    """Raise ValueError unless `unit` is valid for `kind`, or for some kind if that is None."""
    if kind and not is_convertible(unit, kind):
        title = SIGNAL_SPECS[kind].title
        raise ValueError(f"{unit!r} is not a unit of {title}: {format_known_units(kind)}")
    if not kind and not any(is_valid_unit(unit, candidate) for candidate in SIGNAL_SPECS):
        title, known_units = SIGNAL_SPECS[DEFAULT_KIND].title, format_known_units(DEFAULT_KIND)
        raise ValueError(f"{unit!r} is not a known unit; {title} may be in {known_units}")


def create_converter(unit: str, kind: SignalKind) -> Converter | None:
    """Return a function from `unit` to the standard unit of `kind`, or None if they are equal."""
    if not SIGNAL_SPECS[kind].units:
        return None
    gain, base_unit = split_unit_factor(unit)
    conversion = _get_conversions(kind)[normalize_unit(base_unit)]
    if gain == 1 and conversion == 1:
        return None

    def convert_values(values: FloatArray) -> FloatArray:
        with np.errstate(all="ignore"):
            scaled = values * gain
            return conversion(scaled) if callable(conversion) else scaled * conversion

    return convert_values


def convert_to_standard_unit(values: FloatArray, unit: str, kind: SignalKind) -> FloatArray:
    """Convert `values` of any shape from a `unit` that `is_convertible` accepts."""
    converter = create_converter(unit, kind)
    return converter(values) if converter else values


def parse_label_unit(label: str, kind: SignalKind) -> str | None:
    """Return the unit that `label` states, as `EDA (kOhm)` and `eda_nS` do, or None."""
    if bracketed := re.search(r"[(\[]([^()[\]]+)[)\]]", label):
        return bracketed[1].strip()
    words = normalize_label(label.replace("\ufffd", "μ"))
    if is_valid_unit(last_word := words.rpartition(" ")[2], kind):
        return last_word
    # These words are no valid unit, and show that the standard unit must not be assumed.
    return next(iter(re.findall("resistance|adc", words)), None)


@cache
def _get_conversions(kind: SignalKind) -> dict[str, float | Converter]:
    return {
        normalize_unit(spelling): conversion
        for spellings, conversion in SIGNAL_SPECS[kind].units.items()
        for spelling in spellings.split("|")
    }
