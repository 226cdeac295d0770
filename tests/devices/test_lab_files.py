"""Generated files with the layouts of real recordings. EDA is 2 µS, with responses of 0.3 µS."""

import numpy as np
import pandas as pd
import pytest

from eccrine.core.errors import InputError
from eccrine.devices.formats.loader import read_recording
from tests.helpers.support import parse_strict_json


@pytest.fixture
def inputs(data):
    return data / "failing-inputs"


@pytest.mark.parametrize(
    ("name", "sample_count", "rate_hz", "response_s"),
    [
        ("emotibit-slow-clock_EA.csv", 1125, 15, 66),
        ("emotibit-slow-clock-raw.csv", 2700, 15, 102),
        ("biopac-eda100c.acq", 9000, 100, 72),
        ("biopac-microsiemen.acq", 1500, 10, None),
        ("biopac-same-names.acq", 1500, 10, None),
        ("imotions-shimmer.txt", 600, 8, None),
        ("imotions-two-sensors.txt", 320, 8, 20),
        ("acqknowledge-export.txt", 1500, 10, 72),
        ("brainvision/skin.vhdr", 1500, 10, 72),
        ("sheet.xlsx", 600, 4, None),
        ("zero-tail.xdf", 1500, 10, None),
    ],
)
def test_eda_has_expected_samples_and_timing(inputs, name, sample_count, rate_hz, response_s):
    eda = read_recording(inputs / name).signals["eda"]
    assert (len(eda.values), eda.rate_hz) == (sample_count, pytest.approx(rate_hz, rel=2e-4))
    assert eda.duration_s == pytest.approx(sample_count / rate_hz, abs=0.02)
    assert np.median(eda.values) == pytest.approx(2, abs=0.03) and eda.values.max() < 2.4
    if response_s is not None:
        assert eda.times_s[np.argmax(eda.values > 2.02)] == pytest.approx(response_s, abs=0.3)


@pytest.mark.parametrize(
    ("name", "events"),
    [
        ("bids-start-time/sub-01_task-tones_physio.tsv.gz", "sub-01_task-tones_events.tsv"),
        ("bids-start-time/sub-01_task-tones_physio.tsv.gz", None),
        ("emotibit-slow-clock-raw.csv", "emotibit-slow-clock-events.csv"),
        ("status-triggers.bdf", None),
        ("biopac-trigger.acq", None),
    ],
)
def test_evoked_table_has_three_responses(cli, inputs, tmp_path, name, events):
    options = ["--events", (inputs / name).with_name(events)] if events else []
    output = tmp_path / "evoked.csv"
    status, _, stderr = cli(
        "analyze", inputs / name, "--no-phi", "--table", "evoked", "--out", output, *options
    )
    assert status == 0, stderr
    table = pd.read_csv(output)
    assert table.filter(like="latency").iloc[:, 0].tolist() == pytest.approx([1.85] * 3, abs=0.2)
    assert table.filter(like="amplitude").iloc[:, 0].tolist() == pytest.approx([0.3] * 3, abs=0.02)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("status-triggers.bdf", [(70, "1"), (100, "2"), (130, "3")]),
        ("biopac-trigger.acq", [(70, "5"), (100, "5"), (130, "5")]),
        ("biopac-eda100c.acq", [(70, "event")]),
        ("brainvision/skin.vhdr", [(70, "S  1"), (100, "S  1"), (130, "S  1")]),
    ],
)
def test_markers_have_expected_times_and_labels(inputs, name, expected):
    assert list(read_recording(inputs / name).markers) == expected


def test_imotions_options_do_not_add_samples(inputs):
    path, channel = inputs / "imotions-two-sensors.txt", "GSR CAL (µSiemens) (Shimmer Sensor)"
    assert len(read_recording(path, channel=channel, rate_hz=8).signals["eda"].values) == 320


def test_biopac_ecg_is_read_beside_eda100c(inputs):
    assert list(read_recording(inputs / "biopac-eda100c.acq").signals) == ["eda", "ecg"]


def test_eda_in_volts_is_rejected_without_suggesting_microsiemens_option(inputs):
    with pytest.raises(InputError, match="gain is unknown"):
        read_recording(inputs / "biopac-volts-trigger.acq")


def test_xdf_zero_tail_logs_one_warning_without_traceback(inputs, caplog):
    read_recording(inputs / "zero-tail.xdf")
    assert [(record.levelname, record.exc_info) for record in caplog.records] == [("WARNING", None)]


def test_info_reads_workbook_as_recording(cli, inputs):
    status, stdout, stderr = cli("info", inputs / "sheet.xlsx", "--json")
    assert status == 0, stderr
    assert parse_strict_json(stdout)["signals"][0]["samples"] == 600
