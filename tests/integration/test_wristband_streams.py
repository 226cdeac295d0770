"""A wristband's secondary signals, over real LSL sockets."""

from zipfile import ZipFile

import numpy as np
import pylsl

from eccrine.devices.formats.loader import read_recording
from eccrine.devices.lsl.inlet_events import SourceClosed, SourceOpened
from eccrine.stream.daemon.wearer_names import WearerNameResolver
from tests.helpers.lsl import create_outlet, open_inlets

SERIAL = "MD-V5-0000123"


def test_one_axis_outlets_join_the_wearer_once_its_eda_appears():
    axes = [create_outlet(f"ACC_{axis}", f"Accelerometer{axis}", 25, SERIAL) for axis in "XYZ"]
    with open_inlets() as received:
        received.wait_until(lambda: len(received.inlets.get_other_streams()) == 3)
        assert not received.events and not any(axis.have_consumers() for axis in axes)
        eda = create_outlet("EDA", "EDA", 15, SERIAL)
        assert all(outlet.wait_for_consumers(30) for outlet in (eda, *axes))
        expected = np.random.default_rng(0).normal((0, 0, 1), 0.1, (60, 3))
        timestamps_s = pylsl.local_clock() - np.arange(60)[::-1] / 25
        for axis, values in zip(axes, expected.T, strict=True):
            axis.push_chunk(values.copy(), list(timestamps_s))
        source = received.wait_for_source("ACC_X", "acc")
        np.testing.assert_array_equal(received.wait_for_samples(source, 60)[1], expected)
    resolver = WearerNameResolver()
    names = [resolver.add_source(event.source) for event in received.filter_events(SourceOpened)]
    assert names == [f"EDA-{SERIAL}"] * 2 and source.channel_names == ("x", "y", "z")


def test_acceleration_that_contradicts_its_assumed_unit_is_closed():
    band = create_outlet("band", "Physio", 32, "", ["EDA", "ACC_X", "ACC_Y", "ACC_Z"])
    with open_inlets() as received:
        assert band.wait_for_consumers(30)
        band.push_chunk(np.tile([2.0, 0.0, 0.0, 9.8], (96, 1)))
        received.wait_for_samples(received.wait_for_source("band"), 96)
        (closed,) = received.wait_until(lambda: received.filter_events(SourceClosed))
        (unused,) = received.wait_until(received.inlets.get_other_streams)
    assert closed.source.kind == "acc" and "9.8 g" in unused.reason


def test_replayed_e4_recording_matches_analyze(run, start, data, stress, tmp_path):
    directory, duration_s = tmp_path / "S03", 150
    directory.mkdir()
    with ZipFile(data / "e4-archives/stress-predict/S03.zip") as archive:
        for name in ("EDA", "BVP", "ACC", "TEMP", "HR", "IBI"):
            lines = archive.read(f"{name}.csv").decode().splitlines(keepends=True)
            if name == "IBI":
                lines[1:] = [line for line in lines[1:] if float(line.split(",")[0]) < duration_s]
            elif name == "HR":
                del lines[2 + duration_s - 10 :]  # 1 Hz, from 10 s
            else:
                del lines[2 + round(float(lines[1].split(",")[0]) * duration_s) :]
            (directory / f"{name}.csv").write_text("".join(lines))
    recording, daemon = read_recording(directory), run()
    assert {*recording.signals} == {"eda", "ppg", "acc", "temp", "ibi", "hr"}
    replay = start("replay", directory, "--speed", 60)
    daemon.listener.assert_equal_to_analyze("S03", recording, stress)
    assert replay.wait(10) == 0
