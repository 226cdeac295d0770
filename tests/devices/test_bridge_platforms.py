"""Units of BrainFlow's boards, and the Polar H10 on each platform. No hardware, no discovery."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest
from bleak.exc import BleakError

from eccrine.core.errors import InputError
from eccrine.core.units import create_converter
from eccrine.devices.bridges import brainflow_board, polar


@pytest.mark.filterwarnings("ignore:pkg_resources")
@pytest.mark.parametrize(
    ("board", "kind", "value", "expected"),
    [
        ("shimmer3", "eda", 4.25, 4.25),
        ("ant-neuro-ee-411", "eeg", 30e-6, 30),
        ("ant-neuro-ee-211", "ecg", 1e-3, 1),
        ("cyton", "eeg", 30, 30),
        ("cyton", "ecg", 1000, 1),
    ],
)
def test_board_values_convert_to_standard_units(board, kind, value, expected):
    signals = brainflow_board._find_signals(
        brainflow_board._BOARDS[board], brainflow_board.ChannelConfig(ecg_input=1)
    )
    (signal,) = (signal for signal in signals if signal.kind == kind)
    convert = create_converter(signal.unit, kind) or np.asarray
    assert convert(np.array([value])) == pytest.approx(expected)


@pytest.fixture
def connect(monkeypatch):
    """Run the bridge against a mock bleak. Returns (error message, BleakClient's arguments)."""

    def run_bridge(platform, address):
        arguments = {}

        def create_client(device, **options):
            arguments.update(options, device=device)
            raise BleakError("Protocol Error 0x05: Insufficient Authentication")

        async def find_device_by_name(name):
            return {"Polar H10 1A2B3C4D": "the strap"}.get(name)

        scanner = SimpleNamespace(find_device_by_name=find_device_by_name)
        monkeypatch.setattr(polar, "BleakClient", create_client)
        monkeypatch.setattr(polar, "BleakScanner", scanner)
        monkeypatch.setattr(polar, "sys", SimpleNamespace(platform=platform))
        with pytest.raises(InputError) as error:
            polar.run_bridge(address, None, threading.Event())
        return str(error.value), arguments

    return run_bridge


@pytest.mark.parametrize("address", ["1a2b3c4d", "Polar H10 1A2B3C4D"])
def test_printed_id_selects_strap(connect, address):
    assert connect("darwin", address)[1]["device"] == "the strap"


def test_absent_strap_is_named(connect):
    message, arguments = connect("linux", "00000001")
    assert "'Polar H10 00000001'" in message and not arguments


def test_macos_rejects_mac_address_and_accepts_uuid(connect):
    message, arguments = connect("darwin", "AA:BB:CC:DD:EE:FF")
    assert "printed on the strap" in message and not arguments
    uuid = "B9EA5233-37EF-4DD6-87A8-2A875E821C46"
    assert connect("darwin", uuid)[1]["device"] == uuid


@pytest.mark.parametrize(("platform", "pair"), [("win32", True), ("linux", False)])
def test_windows_pairs_and_authentication_error_has_hint(connect, platform, pair):
    message, arguments = connect(platform, "AA:BB:CC:DD:EE:FF")
    assert arguments["pair"] is pair and "pair it again" in message
