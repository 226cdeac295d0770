"""The fuzzer's targets for the roster and for Polar's frames."""

from contextlib import suppress
from functools import partial

import numpy as np

from eccrine.core.errors import InputError
from eccrine.devices.bridges.polar_frames import FrameDecoder, FrameError, HeartRateDecoder
from eccrine.devices.channel_mapping import map_stream
from eccrine.devices.lsl.stream_info import ChannelDescription, StreamDescription
from eccrine.devices.roster import load_roster

ROSTER = rb"""version = 1
scr_threshold_us = 0.03
[[stream]]
name = "hub*"
wearer = "ann"
channel = { eda = "AUX1", ecg = 2 }
unit = { eda = "0.01 uS" }
electrodes = { A3 = "Cz" }
[[stream]]
type = "E?G"
wearer = 7
profile = "glove"
channel = "skin"
unit = "kOhm"
electrodes = ["", "T3"]
rate_hz = 250
ignore = ["ecg"]
[profiles.glove]
match = [{ name = 'hub(?P<n>\d+)' }]
wearer = "hand{n}-{host}"
anonymous = true
channels = [{ label = "skin", kind = "eda", unit = "nS" }]
"""
FRAME = b"\x13\x00" + (10**9).to_bytes(8, "little") + b"\x00" + bytes(range(9))
STREAMS = [
    StreamDescription(name, kind, rate_hz=250, channels=tuple(map(ChannelDescription, labels)))
    for name, kind, labels in [
        ("hub1", "EEG", ["A3", "Cz", "AUX1", "skin"]),
        ("hub2", "EDA", [""]),
        ("cap", "ECG", ["II", "skin"]),
    ]
]


def create_roster_target(directory):
    return [ROSTER], partial(_fuzz_roster, directory)


def create_polar_target(directory):
    return [2 * FRAME], _fuzz_polar


def _fuzz_roster(directory, data):
    (directory / "roster.toml").write_bytes(data)
    try:
        config = load_roster(directory / "roster.toml")
    except InputError:
        return
    for stream in STREAMS:
        mapping = map_stream(stream, config)
        for source in mapping if isinstance(mapping, list) else []:
            if source.error_message is None:
                assert len(source.extract_values(np.ones((2, len(stream.channels))))) == 2


def _fuzz_polar(data):
    """Frames, each after a byte that gives its length."""
    decoder, start = FrameDecoder(), 0
    while start < len(data):
        frame = data[start + 1 : start + 1 + data[start]]
        start += 1 + len(frame)
        with suppress(FrameError):
            HeartRateDecoder().decode(frame, start / 100)
        try:
            timestamps_s, mv = decoder.decode(frame, start / 100)
        except FrameError:
            continue
        assert len(timestamps_s) == len(mv) and np.isfinite(timestamps_s).all()
        assert np.abs(mv).max() <= 2**23 / 1000 and (np.diff(timestamps_s) > 0).all()
