"""Skin temperature reaches every interface from its specification and processor alone."""

import json
import threading

import numpy as np
import pylsl
import pytest

from eccrine.devices.formats.loader import read_recording
from eccrine.devices.simulator import Stage, simulate, simulate_temperature
from eccrine.stream import ArrayPipeline
from eccrine.stream.events import Chunk, Connected
from tests.helpers.lsl import create_outlet
from tests.helpers.recording_builder import write_recording

STAGES = [Stage("rest", 20)]
EDA, TEMPERATURE = simulate(STAGES, rate_hz=4), simulate_temperature(STAGES)


@pytest.mark.parametrize(("header", "scale", "offset"), [("temp", 1, 0), ("Temp (°F)", 1.8, 32)])
def test_file_is_read_in_celsius_and_listed_by_info(cli, tmp_path, header, scale, offset):
    table = np.column_stack([EDA.times_s, EDA.values, scale * TEMPERATURE.values + offset])
    path = tmp_path / "wrist.csv"
    np.savetxt(
        path, table, delimiter=",", header=f"time,eda,{header}", comments="", encoding="utf-8"
    )
    np.testing.assert_allclose(read_recording(path).signals["temp"].values, TEMPERATURE.values)
    status, output, _ = cli("info", path, "--json")
    assert (status, [x["kind"] for x in json.loads(output)["signals"]]) == (0, ["eda", "temp"])


def test_array_pipeline_reports_the_trace_and_a_wrong_level():
    pipeline = ArrayPipeline({"temp": 4})
    messages = pipeline.push("temp", np.append(TEMPERATURE.values, np.full(8, 3.0)))
    contact = [message.signals["temp"] for message in messages if message.kind == "quality"]
    np.testing.assert_allclose(contact[0].samples, TEMPERATURE.values[:4], atol=1e-4)
    assert [x.reason_code for x in contact] == [None] * 20 + ["out_of_range"] * 2


def test_recording_holds_it(tmp_path):
    events = [Connected("ann", x.kind, x.rate_hz) for x in (EDA, TEMPERATURE)]
    events += [Chunk("ann", x.kind, x.times_s, x.values) for x in (EDA, TEMPERATURE)]
    recording = read_recording(write_recording(tmp_path / "a.eccrine.avro", events))
    np.testing.assert_array_equal(recording.signals["temp"].values, TEMPERATURE.values)


def test_doctor_finds_it_beside_eda(cli):
    outlet = create_outlet("band", "Physio", 4, "", ["EDA", "Skin temperature"], wearer="ann")

    def send_samples():
        if outlet.wait_for_consumers(20):
            samples = np.column_stack([EDA.values, TEMPERATURE.values])
            outlet.push_chunk(samples, list(pylsl.local_clock() + EDA.times_s))

    (sender := threading.Thread(target=send_samples)).start()
    _, output, _ = cli("doctor", "--json", "--duration", 2)
    sender.join()
    streams = [(x["wearer"], x["signal"], x["samples"]) for x in json.loads(output)["streams"]]
    assert streams == [("ann", "eda", 80), ("ann", "temp", 80)]
