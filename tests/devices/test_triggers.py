import gzip
import json

import edfio
import numpy as np
import pytest
import wfdb

from eccrine.devices.formats.base import ChannelSamples, FileChannel
from eccrine.devices.formats.loader import read_recording
from eccrine.devices.formats.triggers import find_trigger_markers
from tests.devices import test_xdf
from tests.helpers import formats
from tests.helpers.formats import write_lines

RATE_HZ = 100
TIMES_S = np.arange(20 * RATE_HZ) / RATE_HZ
EDA = 2 + 0.1 * np.sin(TIMES_S)
NOISE = np.random.default_rng(0).normal(0, 0.02, len(TIMES_S))


def create_pulses(levels=(5, 5, 5), idle=0.0, length=10):
    values = np.full(len(TIMES_S), float(idle))
    for start_s, level in zip((3, 8, 13), levels, strict=True):
        values[start_s * RATE_HZ : start_s * RATE_HZ + length] = level
    return values


def create_channel(label, values, rate_hz=RATE_HZ):
    return FileChannel(label, None, lambda: ChannelSamples(values, rate_hz))


def write_csv(directory, trigger):
    rows = (f"{t},{x},{y}" for t, x, y in zip(TIMES_S, EDA, trigger, strict=True))
    return write_lines(directory / "a.csv", ["time,eda,trigger"], rows)


def write_edf(directory, trigger):
    eda = edfio.EdfSignal(EDA, RATE_HZ, label="GSR", physical_dimension="uS")
    edfio.Edf([eda, edfio.EdfSignal(trigger, RATE_HZ, label="TRIG")]).write(directory / "a.edf")
    return directory / "a.edf"


def write_wfdb(directory, trigger):
    options = {"formats": ["16"] * 2, "channel_names": ["EDA", "marker"], "units": ["uS", "V"]}
    values = np.column_stack([EDA, trigger])
    wfdb.write_signals(directory / "a", values, fs=RATE_HZ, kind="physical", **options)
    return directory / "a.hea"


def write_bids(directory, trigger):
    sidecar = {"SamplingFrequency": RATE_HZ, "StartTime": -7, "Columns": ["eda", "trigger"]}
    write_lines(directory / "sub-1_physio.json", [json.dumps(sidecar)])
    text = "".join(f"{x}\t{y}\n" for x, y in zip(EDA, trigger, strict=True))
    (path := directory / "sub-1_physio.tsv.gz").write_bytes(gzip.compress(text.encode()))
    return path


def write_acqknowledge_text(directory, trigger):
    preamble = ["a.acq", "10 msec/sample", "2 channels", "EDA100C", "microsiemens", "Trigger"]
    preamble += ["Volts", "sec,CH1,CH9,", ",2000 samples,2000 samples,"]
    rows = (f"{t},{x},{y}," for t, x, y in zip(TIMES_S, EDA, trigger, strict=True))
    return write_lines(directory / "a.txt", preamble, rows)


def write_xdf(directory, trigger):
    values, timestamps_s = np.column_stack([EDA, trigger]), test_xdf.START_S + TIMES_S
    stream = test_xdf.make_stream(
        "amp", "Physio", RATE_HZ, timestamps_s, values, ["EDA", "Trigger"]
    )
    (path := directory / "a.xdf").write_bytes(
        b"XDF:" + test_xdf.pack_chunk(1, b"<info/>") + stream(1)
    )
    return path


@pytest.mark.parametrize("noise", [0, NOISE], ids=["digital", "analog"])
@pytest.mark.parametrize(
    "write", [write_csv, write_edf, write_wfdb, write_bids, write_acqknowledge_text, write_xdf]
)
def test_every_format_yields_one_marker_per_pulse(tmp_path, write, noise):
    marks = read_recording(write(tmp_path, create_pulses((5, 2, 5)) + noise)).markers
    assert [(round(time_s, 3), label) for time_s, label in marks] == [(3, "5"), (8, "2"), (13, "5")]


@pytest.mark.parametrize(
    "values",
    [
        create_pulses((0, 0, 0), idle=5),
        create_pulses((0, 0, 0), idle=5) + NOISE,
        create_pulses(idle=-1),
        create_pulses(length=450) + NOISE,
        create_pulses((-5, -5, -5)) + NOISE,
        create_pulses(length=1) + NOISE,
    ],
    ids=["active-low", "noisy-active-low", "idle-code", "blocks", "negative", "one-sample"],
)
def test_onset_is_departure_from_idle_level(values):
    marks = find_trigger_markers([create_channel("Trigger", values)])
    assert [mark.time_s for mark in marks] == [3, 8, 13]


@pytest.mark.parametrize("values", [NOISE / 10, NOISE * 50, np.sin(TIMES_S), np.full(99, 5.0)])
def test_channel_without_pulses_yields_no_markers(values):
    assert find_trigger_markers([create_channel("Trigger", values)]) == []


def test_settling_bits_yield_no_extra_markers():
    values = np.array([0.0] * 10 + [1, 3, 3, 3, 2] + [0] * 10)
    assert find_trigger_markers([create_channel("STI 014", values, 1000)]) == [(0.011, "3")]


def test_digital_lines_are_combined_into_codes():
    channels = [
        create_channel("Digital (STP Input 0)", create_pulses((5, 0, 5))),
        create_channel("Digital (STP Input 2)", create_pulses((0, 5, 5))),
    ]
    assert find_trigger_markers(channels) == [(3, "1"), (8, "4"), (13, "5")]


def test_opensignals_digital_input_yields_markers(tmp_path):
    header = formats.build_opensignals_header({"sensor": ["EDA"], "column": ["nSeq", "DI", "CH1"]})
    rows = (f"{k}\t{level:g}\t9000\t" for k, level in enumerate(create_pulses((1, 1, 1))))
    marks = read_recording(write_lines(tmp_path / "a.txt", header, rows)).markers
    assert marks == ((3, "1"), (8, "1"), (13, "1"))


def test_bdf_status_ignores_amplifier_bits_and_unconnected_inputs(tmp_path):
    status = create_pulses((1, 2, 3)) + 0xFF00 + 2**16 * (TIMES_S < 1) + 2**20
    limits = (-(2**23), 2**23 - 1)
    signals = [
        edfio.BdfSignal(EDA, RATE_HZ, label="GSR1", physical_dimension="uS"),
        edfio.BdfSignal(status, RATE_HZ, label="Status", physical_range=limits),
    ]
    edfio.Bdf(signals).write(tmp_path / "a.bdf")
    assert read_recording(tmp_path / "a.bdf").markers == ((3, "1"), (8, "2"), (13, "3"))
