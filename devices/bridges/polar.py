"""Stream a Polar H10's ECG, acceleration, heart rate and beat intervals from Bluetooth to LSL."""

import asyncio
import logging
import re
import sys
import threading
import time

import pylsl
from bleak import BleakClient, BleakScanner
from bleak.backends.device import BLEDevice
from bleak.exc import BleakError

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.signals import SIGNAL_SPECS, SignalKind
from eccrine.devices.bridges.polar_frames import (
    ACCELERATION,
    ECG,
    FrameDecoder,
    FrameError,
    HeartRateDecoder,
    Measurement,
)
from eccrine.devices.lsl.outlets import OutletGroup

CONTROL = "fb005c81-02e7-f387-1cad-8acd2d8df0c8"
DATA = "fb005c82-02e7-f387-1cad-8acd2d8df0c8"
HEART_RATE = "00002a37-0000-1000-8000-00805f9b34fb"

_START_OPCODE, _STOP_OPCODE = 2, 3
_START_REPLY = bytes([0xF0, _START_OPCODE])
_STARTED_CODES = (0, 6)  # success, and "already in that state"
_REPLY_DELAY_S = 0.2
_POLL_S = 0.05
_SILENCE_TIMEOUT_S = 20.0  # the strap can take many seconds to send its first frame
_RETRY_S = 1.0
_CONNECT_TIMEOUT_S = 30.0  # pairing included
_DEVICE_ID = re.compile(r"(?:Polar H10 )?([0-9A-F]{8})", re.IGNORECASE)
_MAC_ADDRESS = re.compile(r"([0-9A-F]{2}[:-]){5}[0-9A-F]{2}", re.IGNORECASE)
_PAIRING_ERROR = re.compile(r"authenticat|encrypt|pair|access (is )?denied", re.IGNORECASE)

log = logging.getLogger(__name__)


def run_bridge(address: str, wearer: str | None, stop: threading.Event) -> None:
    """Stream until `stop` is set. After the first samples, a lost connection is retried.

    `address` is the ID printed on the strap, a Bluetooth address, or the UUID that macOS assigns.
    """
    if sys.platform == "darwin" and _MAC_ADDRESS.fullmatch(address):
        raise InputError(
            f"macOS hides Bluetooth addresses such as {address}; "
            "set `address` to the 8-character ID that is printed on the strap"
        )
    if match := _DEVICE_ID.fullmatch(address):
        address = match[1].upper()
    asyncio.run(_PolarBridge(address, wearer, stop).run())


class _PolarBridge:
    def __init__(self, address: str, wearer: str | None, stop: threading.Event) -> None:
        self._address, self._stop = address, stop
        device_id = f"polar-h10-{address.upper()}"
        self._wearer = wearer or device_id
        self._outlet_group = OutletGroup(self._wearer, device_id, ["ecg", "acc", "ibi", "hr"])
        self._outlets: dict[SignalKind, pylsl.StreamOutlet] = {}
        self._last_logged: str | None = None

    async def run(self) -> None:
        while not self._stop.is_set():
            try:
                await self._stream_connection()
            except (BleakError, OSError, EOFError) as error:
                reason = str(error) or "it does not answer"
                if not self._outlets:
                    hint = (
                        "remove the strap in the system's Bluetooth settings, and pair it again"
                        if _PAIRING_ERROR.search(reason)
                        else "the strap must be worn, in range and free of other apps, "
                        "and Bluetooth on"
                    )
                    message = f"cannot stream from {self._address}: {reason}; {hint}"
                    raise InputError(message) from error
                self._log_once(f"lost the strap ({reason}); trying again")
                await asyncio.sleep(_RETRY_S)

    async def _find_device(self) -> BLEDevice | str:
        if not _DEVICE_ID.fullmatch(self._address):
            return self._address
        name = f"Polar H10 {self._address}"
        if device := await BleakScanner.find_device_by_name(name):
            return device
        raise ConnectionError(f"no device advertises the name {name!r}")

    async def _stream_connection(self) -> None:
        decoders = {m.type_code: (m, FrameDecoder(m)) for m in (ECG, ACCELERATION)}
        heart_rate_decoder = HeartRateDecoder()
        last_ecg_s, has_ecg, error_message = time.monotonic(), False, None

        def handle_reply(_: object, reply: bytearray) -> None:
            nonlocal error_message
            if reply.startswith(_START_REPLY) and len(reply) > 3 and reply[3] not in _STARTED_CODES:
                if reply[2] == ECG.type_code:
                    error_message = f"it rejects the request for ECG, with error {reply[3]}"
                else:
                    self._log_once(f"continuing without acceleration: error {reply[3]}")

        def handle_frame(_: object, frame: bytearray) -> None:
            nonlocal last_ecg_s, has_ecg
            measurement, decoder = decoders.get(frame[0] if frame else -1, decoders[ECG.type_code])
            try:
                samples = decoder.decode(bytes(frame), pylsl.local_clock())
            except FrameError as error:
                self._log_once(f"skipping an unsupported frame: {error}")
                return
            self._push_samples(measurement.kind, measurement.rate_hz, *samples)
            if measurement is ECG:
                last_ecg_s, has_ecg = time.monotonic(), True

        def handle_heart_rate(_: object, packet: bytearray) -> None:
            try:
                events = heart_rate_decoder.decode(bytes(packet), pylsl.local_clock())
            except FrameError as error:
                self._log_once(f"skipping a notification: {error}")
                return
            for kind, samples in events.items():
                self._push_samples(kind, pylsl.IRREGULAR_RATE, *samples)

        # Without pairing, Windows fails the first write with "Insufficient Authentication".
        device, pair = await self._find_device(), sys.platform == "win32"
        async with BleakClient(device, timeout=_CONNECT_TIMEOUT_S, pair=pair) as client:
            await client.start_notify(CONTROL, handle_reply)
            await client.start_notify(DATA, handle_frame)
            await client.write_gatt_char(CONTROL, _build_start_command(ECG), response=True)
            last_ecg_s, started = time.monotonic(), [ECG]
            while not self._stop.is_set():
                if error_message or not client.is_connected:
                    raise ConnectionError(error_message or "it has disconnected")
                if time.monotonic() - last_ecg_s > _SILENCE_TIMEOUT_S:
                    raise TimeoutError("it sends no ECG")
                if has_ecg and ACCELERATION not in started:  # one command may be pending at a time
                    started.append(ACCELERATION)
                    try:
                        await client.start_notify(HEART_RATE, handle_heart_rate)
                        command = _build_start_command(ACCELERATION)
                        await client.write_gatt_char(CONTROL, command, response=True)
                    except BleakError as error:
                        self._log_once(f"continuing without some signals: {error}")
                await asyncio.sleep(_POLL_S)
            # A measurement that is left running drains the battery.
            for measurement in started:
                command = bytes([_STOP_OPCODE, measurement.type_code])
                await client.write_gatt_char(CONTROL, command, response=True)
                await asyncio.sleep(_REPLY_DELAY_S)

    def _push_samples(
        self, kind: SignalKind, rate_hz: float, timestamps_s: FloatArray, values: FloatArray
    ) -> None:
        if kind not in self._outlets:
            self._outlets[kind] = self._outlet_group.create_signal_outlet(kind, rate_hz)
            log.info("%r is on LSL: %s", self._wearer, SIGNAL_SPECS[kind].title)
        self._outlets[kind].push_chunk(values, timestamps_s.tolist())

    def _log_once(self, text: str) -> None:
        if text != self._last_logged:
            log.info("%s", text)
        self._last_logged = text


def _build_start_command(measurement: Measurement) -> bytes:
    return bytes([_START_OPCODE, measurement.type_code]) + measurement.settings
