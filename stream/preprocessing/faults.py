"""The reasons for which a sample is rejected."""

from enum import IntEnum

from eccrine.core.arrays import IntArray
from eccrine.core.rejection import Rejection
from eccrine.models.jit import kernel

MIN_CONDUCTANCE_US = 0.005
MAX_CONDUCTANCE_US = 100.0
# A window is usable if no gap in it is longer than MAX_GAP_S, and at most this fraction is missing.
MAX_GAP_S, MAX_LOSS_FRACTION = 5.0, 0.1


class Fault(IntEnum):
    NONE = 0
    SHORT_GAP = 1  # this and GAP mark the valid sample that follows absent timestamps
    GAP = 2
    CLOCK = 3
    RATE = 4
    NOT_FINITE = 5
    NO_CONTACT = 6
    TOO_HIGH = 7
    FLAT = 8
    # Found by `eda_quality`, from the structure and history of the signal.
    SENSOR_FLOOR = 9
    CONTACT_LOST = 10
    FROZEN = 11
    NOISE = 12
    PERIODIC = 13
    TEMPERATURE = 14
    INVERTED = 15


_CAUSES = {
    Fault.GAP: ("missing_samples", "samples are missing"),
    Fault.CLOCK: ("clock", "the time stamps jump or disagree with the declared rate"),
    Fault.RATE: (
        "clock",
        "samples are being lost, or the time stamps disagree with the declared rate",
    ),
    Fault.NOT_FINITE: ("missing_samples", "samples are missing or not finite"),
    Fault.NO_CONTACT: ("no_contact", f"no skin contact: under {MIN_CONDUCTANCE_US:g} µS"),
    Fault.TOO_HIGH: ("out_of_range", f"railed or not in µS: over {MAX_CONDUCTANCE_US:g} µS"),
    Fault.FLAT: ("flat", "the signal is flat or railed"),
    Fault.SENSOR_FLOOR: ("no_contact", "no skin contact: the signal stays at the sensor's floor"),
    Fault.CONTACT_LOST: ("no_contact", "no skin contact: the signal dropped to the sensor's floor"),
    Fault.FROZEN: ("flat", "the signal is flat: only its last digit changes"),
    Fault.NOISE: ("noise", "the signal is noise, with no drift or response"),
    Fault.PERIODIC: (
        "wrong_signal",
        "not EDA: the signal is a sinusoid, such as aliased mains hum",
    ),
    Fault.TEMPERATURE: (
        "wrong_signal",
        "not EDA: the signal resembles skin temperature in °C, and has no response",
    ),
    Fault.INVERTED: (
        "wrong_unit",
        "not in µS: the signal resembles a resistance, such as kΩ; set its unit",
    ),
}
FAULT_REJECTIONS = {fault: Rejection("bad_signal", *cause) for fault, cause in _CAUSES.items()}
WARMING_UP = Rejection("warming_up", "warming_up", "filling the window")


@kernel
def count_gaps(faults: IntArray) -> tuple[int, int]:
    """Return the gap count, and the index of the last fault other than a short gap, or −1."""
    gap_count, last_index = 0, -1
    for i in range(len(faults)):
        gap_count += int(faults[i] == Fault.GAP)
        last_index = i if faults[i] > Fault.SHORT_GAP else last_index
    return gap_count, last_index
