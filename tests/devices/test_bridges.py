"""BrainFlow's synthetic and playback boards, and a fake Polar H10. No hardware, no discovery."""

import asyncio
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pylsl
import pytest

from eccrine.core.errors import InputError
from eccrine.devices.bridges import brainflow_board, polar
from eccrine.devices.bridges.polar_frames import FrameDecoder, FrameError, HeartRateDecoder
from eccrine.devices.bridges.timestamps import TimestampSmoother
from eccrine.stream.daemon.wearer_names import WearerNameResolver
from tests.helpers.lsl import open_inlets

EPOCH_NS = 599_616_000 * 10**9


def build_frame(last_s, uv, measurement=0, frame_type=0):
    header = struct.pack("<BQB", measurement, EPOCH_NS + round(last_s * 1e9), frame_type)
    return bytearray(header + b"".join(struct.pack("<i", value)[:3] for value in uv))


class FakeStrap:
    """Stands in for BleakClient. Each connection sends a stray frame and good ones, then drops."""

    error = 0
    is_sending_acceleration = False

    def __init__(self, address, **options):
        self.callbacks, self.is_connected = {}, True

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        pass

    async def start_notify(self, characteristic, callback):
        self.callbacks[characteristic] = callback

    async def write_gatt_char(self, characteristic, data, response):
        assert characteristic == polar.CONTROL
        self.is_sending_acceleration |= data == bytes([2, 2, 0, 1, 50, 0, 1, 1, 16, 0, 2, 1, 8, 0])
        if data == bytes([2, 0, 0, 1, 130, 0, 1, 1, 14, 0]):
            self.callbacks[polar.CONTROL](None, bytearray([0xF0, 2, 0, self.error, 0]))
            self.sending = None if self.error else asyncio.ensure_future(self.send_frames())

    async def send_frames(self):
        self.callbacks[polar.DATA](None, build_frame(0, [1, 2], measurement=2))
        for k in range(4):
            await asyncio.sleep(0.1)
            self.callbacks[polar.DATA](None, build_frame(k / 10, [-1500] * 13))
            if polar.HEART_RATE in self.callbacks:
                self.callbacks[polar.HEART_RATE](None, bytearray([0x16, 60, 0, 4]))
            if self.is_sending_acceleration:
                header = build_frame(k / 10, [], measurement=2, frame_type=1)
                self.callbacks[polar.DATA](None, header + struct.pack("<3h", -1000, 0, 250) * 5)
        self.is_connected = False


@contextmanager
def run_bridges(*jobs):
    stop = threading.Event()
    with ThreadPoolExecutor() as threads:
        futures = [threads.submit(*job, stop) for job in jobs]
        try:
            yield
        finally:
            stop.set()
            for future in futures:
                future.result()


def test_timestamps_keep_device_spacing_under_jitter_drift_and_loss():
    decoder, rng, errors_s, steps_s = FrameDecoder(), np.random.default_rng(0), [], []
    for k in range(3000):
        true_s = (73 * k + np.arange(73)) / 129
        uv = rng.integers(-(2**23), 2**23, 73)
        arrived_s = 500 + true_s[-1] + 0.01 + rng.uniform(0, 0.06)
        if k % 100 == 50:
            continue
        timestamps_s, mv = decoder.decode(
            build_frame(true_s[-1] * (1 + 1e-4), uv.tolist()), arrived_s
        )
        assert np.array_equal(mv, uv / 1000)
        errors_s += list(timestamps_s - 500 - true_s)
        steps_s += list(np.diff(timestamps_s))
    assert np.abs(errors_s).max() < 0.08
    assert np.abs(129 * np.array(steps_s[72:]) - 1).max() < 0.003


@pytest.mark.parametrize(
    "bad",
    [
        b"",
        build_frame(1, []),
        build_frame(1, [1])[:-1],
        build_frame(1, [1], 2),
        build_frame(1, [1], 0, 0x80),
    ],
)
def test_unsupported_frame_raises(bad):
    with pytest.raises(FrameError):
        FrameDecoder().decode(bad, 0.0)


def test_smoother_spaces_timestamps_evenly_and_preserves_gaps():
    smoother = TimestampSmoother(memory_s=2, max_drift=0.02, step_s=0.1)
    rng, timestamps_s = np.random.default_rng(0), []
    for k in range(120):
        counted_s = (125 * k + np.arange(125)) / 250
        arrived_s = counted_s[-1] * 1.002 + 5 * (k >= 60) + rng.uniform(0, 0.05)
        timestamps_s += list(smoother.compute_timestamps(counted_s, 1 / 250, arrived_s))
    steps_s = np.sort(np.diff(timestamps_s))
    assert steps_s[-1] == pytest.approx(5, abs=0.06)
    assert steps_s[[0, -2]] == pytest.approx([1 / 250] * 2, rel=0.021)
    assert timestamps_s[-1] == pytest.approx(arrived_s, abs=0.06)


def test_three_bridges_give_streams_that_need_no_roster(tmp_path, monkeypatch):
    monkeypatch.setattr(polar, "BleakClient", FakeStrap)
    monkeypatch.setattr(polar, "_RETRY_S", 0)
    # A Cyton's 24 rows: a counter, eight inputs in µV, and the Unix time in row 22.
    rows = np.zeros((250 * 60, 24))
    rows[:, 1:9] = np.arange(len(rows))[:, None] + np.arange(8) / 10
    rows[:, 22] = 1.7e9 + np.arange(len(rows)) / 250
    np.savetxt(tmp_path / "cyton.csv", rows, "%.4f", "\t")
    playback = {"file": str(tmp_path / "cyton.csv"), "master_board": "cyton"}
    jobs = [
        (polar.run_bridge, "aa:bb", "ann"),
        (brainflow_board.run_bridge, "SYNTHETIC_BOARD", {}, brainflow_board.ChannelConfig(), "ann"),
        (
            brainflow_board.run_bridge,
            "playback-file",
            playback,
            brainflow_board.ChannelConfig(["T3", "none", "Cz"], 8),
            "bob",
        ),
    ]
    with run_bridges(*jobs), open_inlets() as received:
        streams = ["ann", "ann-ECG", "ann-EEG", "bob-ECG", "bob-EEG"]
        sources = [received.wait_for_source(x, (x[4:] or "eda").lower()) for x in streams]
        resolver = WearerNameResolver()
        assert [resolver.add_source(source) for source in sources] == [x[:3] for x in streams]
        assert len({source.stream.source_id for source in sources}) == len(sources)
        assert not any(source.error_message or source.warnings for source in sources)
        eda, strap, eeg, lead, scalp = (
            received.wait_for_samples(source, 100) for source in sources
        )
        now_s = pylsl.local_clock()
    assert np.abs(eda[1] - 1).max() <= 0.1
    assert set(strap[1]) == {-1.5}  # more than one connection gives
    assert eeg[1].shape[1] == 16 and sources[4].channel_names == ("T7", "Cz")
    assert np.diff(scalp[1], axis=0) == pytest.approx(1) and np.diff(scalp[1]) == pytest.approx(0.2)
    assert 1000 * lead[1] % 1 == pytest.approx(0.7)
    for timestamps_s, _ in (eda, strap, eeg, lead, scalp):
        assert now_s - 3 < timestamps_s[-1] < now_s + 0.1
    assert np.quantile(np.diff(scalp[0]), [0.05, 0.95]) == pytest.approx(0.004, rel=0.03)


def test_polar_bridge_streams_acceleration_heart_rate_and_intervals(monkeypatch):
    monkeypatch.setattr(polar, "BleakClient", FakeStrap)
    monkeypatch.setattr(polar, "_RETRY_S", 0)
    with run_bridges((polar.run_bridge, "aa:bb", "ann")), open_inlets() as received:
        for kind, expected in {"acc": [-1, 0, 0.25], "hr": 60, "ibi": 1}.items():
            source = received.wait_for_source(f"ann-{kind.upper()}", kind)
            assert received.wait_for_samples(source, 1)[1][0].tolist() == expected


def test_synthetic_board_has_wristband_signals():
    signals = brainflow_board._find_signals(-1, brainflow_board.ChannelConfig())
    row_counts = {signal.kind: len(signal.rows) for signal in signals}
    assert row_counts == {"eda": 1, "eeg": 16, "acc": 3, "ppg": 1, "temp": 1}


def test_consecutive_intervals_get_consecutive_beat_times():
    decoder = HeartRateDecoder()
    first = decoder.decode(struct.pack("<BBH", 0x10, 80, 768), 10.0)
    # With a 16-bit rate, and the energy field before the intervals.
    second = decoder.decode(struct.pack("<BHHHH", 0x19, 300, 7, 512, 256), 11.0)
    np.testing.assert_equal(first["ibi"], ([10], [0.75]))
    np.testing.assert_equal(second, {"hr": ([11], [300]), "ibi": ([10.5, 10.75], [0.5, 0.25])})


def test_heart_rate_without_skin_contact_is_dropped():
    assert HeartRateDecoder().decode(bytes([0x14, 70, 0, 4]), 0.0) == {}


def test_rejected_start_command_raises_with_address(monkeypatch):
    monkeypatch.setattr(polar, "BleakClient", FakeStrap)
    monkeypatch.setattr(FakeStrap, "error", 3)
    with pytest.raises(InputError, match=r"aa:bb.*error 3"):
        polar.run_bridge("aa:bb", None, threading.Event())


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["polar-h10"], "--address"),
        (["synthetik"], "synthetic"),
        (["synthetic", "--param", "port=1"], "serial_port"),
        (["synthetic", "--param", "timeout=soon"], "whole number"),
        (["synthetic", "--ecg", "17"], "1 to 16"),
        (["synthetic", "--electrodes", "Cz,nose"], "'nose'"),
        (["synthetic", "--eda-unit", "V"], "'V'"),
        (["playback-file"], "master_board"),
    ],
)
def test_invalid_argument_prints_one_line(cli, args, expected):
    status, _, errors = cli("bridge", *args)
    assert status == 2 and expected in errors and errors.count("\n") == 1
