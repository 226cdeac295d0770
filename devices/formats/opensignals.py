"""An OpenSignals text export, from a BITalino or a biosignalsplux."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.signals import SIGNAL_SPECS
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents, ReadOptions
from eccrine.devices.formats.delimited import TableHeader, read_first_lines, read_table
from eccrine.devices.formats.triggers import decode_digital_port

_BOARDS = {
    "bitalino": "bitalino-v1",
    "bitalino_rev": "bitalino",
    "biosignalsplux": "plux",
    "channeller": "plux",
}
_DIGITAL_INPUTS = ("DI", "I1", "I2", "I3", "I4")


def _convert_thermistor(fraction: FloatArray) -> FloatArray:
    """The Steinhart-Hart equation for the maker's thermistor in a 10 kΩ divider, in °C."""
    log_ohm = np.log(1e4 * fraction / (1 - fraction))
    kelvin = 1 / (1.12764514e-3 + 2.34282709e-4 * log_ohm + 8.77303013e-8 * log_ohm**3)
    return np.asarray(kelvin - 273.15)


# (board, sensor) → the unit, and the maker's function to it from the fraction of the ADC's range.
_CONVERSIONS: dict[tuple[str | None, str], tuple[str, Callable[[FloatArray], FloatArray]]] = {
    ("plux", "TEMP"): ("°C", _convert_thermistor),
    ("bitalino", "NTC"): ("°C", _convert_thermistor),
    # The nominal calibration: -1 g and 1 g are 28,000 and 38,000 of 65,536 counts.
    ("plux", "XYZ"): ("g", lambda fraction: (fraction * 2**16 - 33_000) / 5000),
}


class _Device(msgspec.Struct):
    device: str
    column: list[str]
    sensor: list[str]  # these describe the last columns, as `resolution` does
    resolution: list[int]
    rate_hz: float = msgspec.field(name="sampling rate")
    is_converted: int = msgspec.field(name="convertedValues", default=0)
    position: int = 0


def read_contents(path: Path, options: ReadOptions) -> FileContents | None:
    """Return None unless the first line is the OpenSignals signature."""
    lines = read_first_lines(path)
    if not lines or not lines[0].startswith("# OpenSignals"):
        return None
    try:
        devices_by_address = msgspec.json.decode(
            "".join(lines[1:2]).lstrip("#"), type=dict[str, _Device]
        )
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}, line 2: not an OpenSignals header: {error}") from error
    devices = sorted(devices_by_address.items(), key=lambda item: item[1].position)
    names = [name for _, device in devices for name in device.column]
    table = read_table(path, TableHeader(names, "\t", 3))

    def load_samples(device: _Device, first_column: int, column: int) -> ChannelSamples:
        values = table.parse_numbers(first_column + column)
        if device.column[0] != "nSeq":
            return ChannelSamples(values, device.rate_hz)
        return ChannelSamples(
            values,
            device.rate_hz,
            _unwrap_counter(table.parse_numbers(first_column)) / device.rate_hz,
        )

    channels, digital_inputs, first_column = [], [], 0
    for address, device in devices:
        sensor_count = len(device.sensor)
        if (
            sensor_count > min(len(device.column), len(device.resolution))
            or not device.rate_hz >= 1
        ):
            raise InputError(f"{path}, line 2: invalid columns or rate for {address}")
        axes = iter("XYZ")
        for k, sensor in enumerate(device.sensor, -sensor_count):
            name = re.sub(
                "^BVP", "PPG", re.sub("^XYZ", "ACC", re.sub("^(TMP|NTC)", "TEMP", sensor))
            )
            kind = next((kind for kind in SIGNAL_SPECS if name.lower().startswith(kind)), None)
            board = "bitalino" if "BITREV" in sensor else _BOARDS.get(device.device)
            if not kind or not (board or device.is_converted):
                unit = "counts"
            else:
                unit = (
                    SIGNAL_SPECS[kind].unit
                    if device.is_converted
                    else f"{board}-{device.resolution[k]}bit"
                )
            label = device.column[k] if len(devices) == 1 else f"{address} {device.column[k]}"
            column = len(device.column) + k
            label += f" {next(axes, '')}" if name.startswith("ACC") else ""
            load = partial(load_samples, device, first_column, column)
            conversion = _CONVERSIONS.get((board, sensor.removesuffix("BITREV")))
            if conversion and not device.is_converted:
                unit, convert = conversion
                load = partial(_load_converted, load, convert, device.resolution[k])
            channels.append(FileChannel(label, unit, load, kind))
        digital_inputs += [
            FileChannel(name, None, partial(load_samples, device, first_column, column))
            for column, name in enumerate(device.column)
            if name in _DIGITAL_INPUTS
        ]
        first_column += len(device.column)
    return FileContents(channels, partial(decode_digital_port, digital_inputs))


def _load_converted(
    load: Callable[[], ChannelSamples], convert: Callable[[FloatArray], FloatArray], bit_count: int
) -> ChannelSamples:
    samples = load()
    with np.errstate(all="ignore"):
        return samples._replace(values=convert(samples.values * np.exp2(-float(bit_count))))


def _unwrap_counter(sequence: FloatArray) -> FloatArray:
    """Return each sample's index, from a sequence number that wraps and skips lost samples."""
    if not ((sequence >= 0) & (sequence < 2**32)).all():
        return np.arange(len(sequence), dtype=np.float64)
    period = 2 ** int(sequence.max()).bit_length()
    return np.concatenate([[0.0], np.cumsum(np.maximum(np.diff(sequence) % period, 1))])
