"""One subject's pickle from WESAD: a wristband and a chest strap on one clock."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.signals import SIGNAL_SPECS, SignalKind
from eccrine.devices.formats import restricted_pickle
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents, ReadOptions

CONDITION_RATE_HZ = 700.0

_CHANNELS: list[tuple[str, SignalKind, float]] = [
    ("wrist", "eda", 4.0),
    ("chest", "eda", 700.0),
    ("chest", "ecg", 700.0),
]
# Key → the labels of its columns, their unit, the rate in Hz, and the factor that gives that unit.
_WRIST_SENSORS = {
    "BVP": (("BVP",), "arbitrary", 64.0, 1.0),
    "ACC": (("ACC_X", "ACC_Y", "ACC_Z"), "g", 32.0, 1 / 64),
    "TEMP": (("TEMP",), "°C", 4.0, 1.0),
}


def read_contents(path: Path, options: ReadOptions) -> FileContents:
    """Read the channels of both devices, labelled `wrist ...` and `chest ...`."""
    channels = []
    with _open_pickle(path) as content:
        for site, kind, stated_hz in _CHANNELS:
            values = restricted_pickle.decode_array(content["signal"][site][kind.upper()])
            label = f"{site} {kind.upper()}"
            channels.append(
                FileChannel(
                    label, SIGNAL_SPECS[kind].unit, partial(ChannelSamples, values, stated_hz)
                )
            )
        wrist = content["signal"]["wrist"]
        channels += [
            FileChannel(
                f"wrist {label}", unit, partial(_load_wrist_column, path, wrist[key], key, k)
            )
            for key, (labels, unit, _, _) in _WRIST_SENSORS.items()
            if key in wrist
            for k, label in enumerate(labels)
        ]
    return FileContents(channels)


def _load_wrist_column(path: Path, array: Any, key: str, column: int) -> ChannelSamples:
    labels, _, rate_hz, factor = _WRIST_SENSORS[key]
    try:
        return ChannelSamples(
            factor * restricted_pickle.decode_array(array, column, len(labels)), rate_hz
        )
    except ValueError as error:
        raise InputError(f"{path}: wrist {key} is not readable: {error}") from error


def read_conditions(path: Path) -> FloatArray:
    """Return the protocol's condition code, with shape (sample_count,), at `CONDITION_RATE_HZ`."""
    with _open_pickle(path) as content:
        return restricted_pickle.decode_array(content["label"])


@contextmanager
def _open_pickle(path: Path) -> Iterator[Any]:
    content = restricted_pickle.load_pickle(path)
    try:
        yield content
    except KeyError as error:
        raise InputError(f"{path} is not a WESAD recording: it has no {error}") from error
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a WESAD recording: {error}") from error
