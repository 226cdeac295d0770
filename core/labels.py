"""Normalize and parse the text of channel labels and units."""

import re
import unicodedata
from collections.abc import Sequence

ELECTRODE_PATTERN = r"(?:(?:fp|af|fc|ft|cp|tp|po|[fctpo])(?:z|10|[1-9])|iz)"
_IGNORED_WORD = "(?:eeg|raw|v|mv|uv|μv|nv|microvolts)"
_REFERENCE = "(?:ref|le|ar|avg|a1|a2|m1|m2)"
# A normalized label that names one 10-20 position against a common reference.
ELECTRODE_LABEL_PATTERN = (
    rf"(?:{_IGNORED_WORD} )*(?P<position>{ELECTRODE_PATTERN})(?: {_IGNORED_WORD}| {_REFERENCE})*"
)
_MODERN_ELECTRODE_NAMES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}

_UNIT_SUBSTITUTIONS = [
    (r"[\s_^*()-]", ""),
    (r"^(micro|μ|\ufffd)", "u"),  # U+FFFD replaces a µ that was not saved as UTF-8
    (r"^milli", "m"),
    (r"^nano", "n"),
    (r"^kilo", "k"),
    (r"^(°|deg(rees?)?)(?=.)", ""),
    (r"siemens?$|mhos?$", "s"),
    (r"ohms$|ω$", "ohm"),
    (r"volts?$", "v"),
]


def normalize_label(label: str) -> str:
    """Return the words of `label` in lower case, separated by single spaces."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", label).casefold()))


def normalize_unit(unit: str) -> str:
    """Return a key that is equal for the spellings of one unit, such as µS and microsiemens."""
    key = unicodedata.normalize("NFKC", unit).casefold()
    for pattern, replacement in _UNIT_SUBSTITUTIONS:
        key = re.sub(pattern, replacement, key)
    return key


def parse_electrode(label: str) -> str | None:
    """Return the 10-20 position that `label` names, in modern spelling: `EEG T3-Ref` is T7."""
    if not (match := re.fullmatch(ELECTRODE_LABEL_PATTERN, normalize_label(label))):
        return None
    name = match["position"].upper().replace("Z", "z").replace("FP", "Fp")
    return _MODERN_ELECTRODE_NAMES.get(name, name)


def find_socket_label_error(labels: Sequence[str], selected_labels: Sequence[str]) -> str | None:
    """Return an error if selected labels such as C3 are BioSemi's socket numbers (A1 to H32)."""
    has_sockets = "a3" in map(normalize_label, labels) and all(
        re.fullmatch(r"[a-h]\d\d?", normalize_label(label))
        for label in labels
        if parse_electrode(label)
    )
    if has_sockets and any(map(parse_electrode, selected_labels)):
        return (
            "labels its EEG by BioSemi socket (A1, A2, A3, ...), so C3 or F3 is not a 10-20 "
            'position; list the positions in a roster, as in electrodes = ["Fp1", "AF7"]'
        )
    return None


def parse_axis(label: str) -> str | None:
    """Return the axis, "x", "y" or "z", that a label such as `ACC_X`, `AccelY` or `az` names."""
    match = re.search(
        r"\b(?:a|acc|accel|accelerometer|acceleration)?([xyz])\d*\b", normalize_label(label)
    )
    return match[1] if match else None
