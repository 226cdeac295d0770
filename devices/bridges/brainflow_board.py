"""Stream the signals of a BrainFlow board to LSL."""

import difflib
import logging
import platform
import threading
import time
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pylsl
from brainflow.board_shim import BoardIds, BoardShim, BrainFlowInputParams
from brainflow.exit_codes import BrainFlowError

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label, parse_electrode
from eccrine.core.signals import SIGNAL_SPECS, SignalKind, format_kinds
from eccrine.core.units import create_converter, is_valid_unit
from eccrine.devices.bridges.timestamps import TimestampSmoother
from eccrine.devices.lsl.outlets import OutletGroup

_POLL_S = 0.02
_SILENCE_TIMEOUT_S = 5.0
_UNUSED = "none"
# BrainFlow documents no unit for EDA; these are from its drivers. It gives a Shimmer's EDA in µS,
# but leaves its ECG in ADC counts.
_EDA_UNITS = {"emotibit": "uS", "shimmer3": "uS", "synthetic": "uS"}
# BrainFlow's voltages are in µV, except where a driver passes on its SDK's volts unscaled.
_VOLT_BOARD_PREFIX = "ant-neuro-"
_UNCALIBRATED_ECG = ("shimmer3",)
# By the prefix of a board's name: BrainFlow's key, and the rows of it to use, in standard units.
# It documents neither units nor PPG wavelengths, so only boards whose drivers were read are here.
# Its EmotiBit driver leaves some temperature samples unset.
_SECONDARY_SIGNALS: tuple[tuple[tuple[str, ...], SignalKind, str, slice], ...] = (
    (("cyton", "emotibit", "muse", "synthetic"), "acc", "accel_channels", slice(3)),
    (("emotibit",), "ppg", "ppg_channels", slice(2, 3)),  # green
    (("muse-2", "muse-s", "synthetic"), "ppg", "ppg_channels", slice(1, 2)),  # infrared
    (("synthetic",), "temp", "temperature_channels", slice(1)),
)
_ADDRESSES = ("mac_address", "serial_number", "ip_address", "serial_port")
_BOARDS = {
    normalize_label(board.name.replace("_BOARD", "")).replace(" ", "-"): board.value
    for board in BoardIds
    if board != BoardIds.NO_BOARD
}

log = logging.getLogger(__name__)


class ChannelConfig(NamedTuple):
    """What is attached to the board's inputs, which the board cannot report."""

    electrodes: Sequence[str] | None = None
    ecg_input: int | None = None  # from 1
    eda_unit: str | None = None


class _BoardSignal(NamedTuple):
    kind: SignalKind
    preset: int
    rows: list[int]
    unit: str
    labels: Sequence[str] = ()


def run_bridge(
    name: str,
    params: Mapping[str, str],
    config: ChannelConfig,
    wearer: str | None,
    stop: threading.Event,
) -> None:
    """Stream the board `name`, with BrainFlow's input `params`, until `stop` is set."""
    name, inputs = _parse_board_name(name), _parse_input_params(params)
    # Without an address, the next board that is discovered may be another one.
    address = next((params[key] for key in _ADDRESSES if params.get(key)), uuid.uuid4().hex[:8])
    device_id = f"{name}-{address}"
    if address == params.get("serial_port"):
        device_id += f"-{platform.node()}"
    if name in ("playback-file", "streaming") and "master_board" not in params:
        raise InputError(f"{name} needs the board that made the data: `param` master_board=NAME")
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of pkg_resources
        BoardShim.disable_board_logger()
    board = BoardShim(_BOARDS[name], inputs)
    try:
        signals = _find_signals(board.get_board_id(), config)
        board.prepare_session()
        board.start_stream()
        if name == "playback-file":
            files = (inputs.file, inputs.file_aux, inputs.file_anc)
            signals = [signal for signal in signals if files[signal.preset]]
        if not signals:
            raise InputError(f"{name} gives no {format_kinds()} with these options")
        outlet_group = OutletGroup(
            wearer or device_id, device_id, [signal.kind for signal in signals]
        )
        presets = [_Preset(board, p, signals, outlet_group) for p in {s.preset for s in signals}]
        kinds = ", ".join(signal.kind.upper() for signal in signals)
        log.info("%r is on LSL: %s", wearer or device_id, kinds)
        _forward_samples(presets, stop)
    except BrainFlowError as error:
        raise InputError(
            f"BrainFlow cannot stream from {name}: {error}; check that it is on, and its `param`"
        ) from error
    finally:
        with suppress(BrainFlowError):
            board.release_session()


def _forward_samples(presets: Sequence["_Preset"], stop: threading.Event) -> None:
    last_received_s = time.monotonic()
    while not stop.wait(_POLL_S):
        if sum(preset.forward_samples() for preset in presets):
            last_received_s = time.monotonic()
        elif time.monotonic() - last_received_s > _SILENCE_TIMEOUT_S:
            log.warning("the board has gone silent")
            last_received_s = np.inf


class _Preset:
    """BrainFlow's name for the channels that a board samples together."""

    def __init__(
        self,
        board: BoardShim,
        preset: int,
        signals: Sequence[_BoardSignal],
        outlet_group: OutletGroup,
    ) -> None:
        self._board, self._preset = board, preset
        self._timestamp_row = BoardShim.get_timestamp_channel(board.get_board_id(), preset)
        self._rate_hz = float(board.get_board_sampling_rate(preset))
        self._smoother = TimestampSmoother(
            memory_s=2.0, max_drift=0.02, step_s=0.1 + 1 / self._rate_hz
        )
        self._count = 0
        self._outlet_group = outlet_group
        self._signals = [signal for signal in signals if signal.preset == preset]
        self._converters = [create_converter(s.unit, s.kind) for s in self._signals]
        self._outlets: list[pylsl.StreamOutlet] = []
        # A preset of secondary signals may be disabled, as a Muse's PPG is by default.
        if any(SIGNAL_SPECS[signal.kind].is_primary for signal in self._signals):
            self._open_outlets()

    def _open_outlets(self) -> None:
        self._outlets = [
            self._outlet_group.create_signal_outlet(signal.kind, self._rate_hz, signal.labels)
            for signal in self._signals
        ]

    def forward_samples(self) -> int:
        data: FloatArray = self._board.get_board_data(preset=self._preset)
        if not (count := int(data.shape[1])):
            return 0
        now_s = pylsl.local_clock()
        # Most boards' stamps are the Unix time of arrival, and some are the device's own.
        age_s = time.time() - data[self._timestamp_row, -1]
        arrived_s = now_s - age_s if 0 <= age_s < 1 else now_s
        counted_s = (self._count + np.arange(count)) / self._rate_hz
        timestamps_s = self._smoother.compute_timestamps(
            counted_s, 1 / self._rate_hz, arrived_s
        ).tolist()
        self._count += count
        if not self._outlets:
            self._open_outlets()
        for signal, convert, outlet in zip(
            self._signals, self._converters, self._outlets, strict=True
        ):
            values = data[signal.rows].T
            outlet.push_chunk(convert(values) if convert else values, timestamps_s)
        return count


def _find_signals(board_id: int, config: ChannelConfig) -> list[_BoardSignal]:
    """Return the first signal of each kind that the board has."""
    name = next(name for name, number in _BOARDS.items() if number == board_id)
    signals: dict[SignalKind, _BoardSignal] = {}
    for preset in sorted(BoardShim.get_board_presets(board_id)):
        for signal in _iter_preset_signals(
            name, preset, BoardShim.get_board_descr(board_id, preset), config
        ):
            signals.setdefault(signal.kind, signal)
    return list(signals.values())


def _iter_preset_signals(
    name: str, preset: int, layout: dict[str, Any], config: ChannelConfig
) -> Iterator[_BoardSignal]:
    eda, ecg, eeg = (layout.get(f"{kind}_channels", []) for kind in ("eda", "ecg", "eeg"))
    if eda and (unit := config.eda_unit or _EDA_UNITS.get(name)):
        if not is_valid_unit(unit, "eda"):
            raise InputError(f"{unit!r} is not a unit of EDA, such as uS or kOhm")
        yield _BoardSignal("eda", preset, eda[:1], unit)
    elif eda:
        log.warning("leaving out the EDA, whose unit is not documented; give it with `eda_unit`")

    voltage_unit = "V" if name.startswith(_VOLT_BOARD_PREFIX) else "uV"
    # A general amplifier lists every input as both, and only the user knows what is attached.
    lead = [] if ecg == eeg else ecg[:1]
    if config.ecg_input is not None and (inputs := ecg or eeg):
        if not 1 <= config.ecg_input <= len(inputs):
            raise InputError(f"`ecg` must be from 1 to {len(inputs)}")
        lead = [inputs[config.ecg_input - 1]]
    if lead and name not in _UNCALIBRATED_ECG:
        yield _BoardSignal("ecg", preset, lead, voltage_unit)

    labels = config.electrodes or [*filter(None, layout.get("eeg_names", "").split(","))]
    if eeg and config.electrodes:
        _check_electrodes(labels, len(eeg))
    labels = labels or [f"EEG{k}" for k in range(1, len(eeg) + 1)]
    labels_by_row = {
        row: label
        for row, label in zip(eeg, labels, strict=False)
        if row not in lead and label != _UNUSED
    }
    if labels_by_row:
        yield _BoardSignal("eeg", preset, [*labels_by_row], voltage_unit, [*labels_by_row.values()])

    for prefixes, kind, key, selection in _SECONDARY_SIGNALS:
        if name.startswith(prefixes) and (rows := layout.get(key, [])[selection]):
            yield _BoardSignal(kind, preset, rows, SIGNAL_SPECS[kind].unit)


def _check_electrodes(labels: Sequence[str], input_count: int) -> None:
    names = [label for label in labels if label != _UNUSED]
    if invalid_names := [name for name in names if not parse_electrode(name)]:
        raise InputError(f"{invalid_names[0]!r} is not a 10-20 position; {_UNUSED} skips an input")
    if len(labels) > input_count or len({*map(parse_electrode, names)}) < len(names):
        raise InputError(f"`electrodes` needs at most {input_count} positions, all different")


def _parse_board_name(text: str) -> str:
    name = normalize_label(text).replace(" board", "").replace(" ", "-")
    if name not in _BOARDS:
        suggestions = difflib.get_close_matches(name, ["polar-h10", *_BOARDS], cutoff=0.4) or [
            "cyton"
        ]
        raise InputError(
            f"{text!r} is neither polar-h10 nor one of BrainFlow's boards, such as "
            + ", ".join(suggestions)
        )
    return name


def _parse_input_params(params: Mapping[str, str]) -> BrainFlowInputParams:
    inputs = BrainFlowInputParams()
    for key, text in params.items():
        if key not in vars(inputs):
            raise InputError(f"BrainFlow has no parameter {key!r}: {', '.join(vars(inputs))}")
        value: str | int = text
        if key == "master_board":
            value = _BOARDS[_parse_board_name(text)]
        elif isinstance(getattr(inputs, key), int):
            if not (text.isdecimal() and len(text) < 10):
                raise InputError(f"{key} must be a whole number, not {text!r}")
            value = int(text)
        setattr(inputs, key, value)
    return inputs
