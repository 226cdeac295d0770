"""Files take gains, channel positions and roster rules, as live streams do."""

import json

import numpy as np
import pytest

from eccrine.cli import main
from eccrine.core.errors import InputError
from eccrine.devices.formats.loader import read_recording
from eccrine.devices.roster import Roster, StreamRule


def assert_two_microsiemens(signal, sample_count, rate_hz):
    assert (len(signal.values), signal.rate_hz) == (sample_count, pytest.approx(rate_hz))
    assert np.median(signal.values) == pytest.approx(2, abs=0.01)


@pytest.fixture
def amplifier_csv(tmp_path):
    path = tmp_path / "amplifier.csv"
    path.write_text("time,in,in\n" + "".join(f"{k / 4},9,0.4\n" for k in range(40)))
    return path


def test_roster_selects_channel_and_gain_of_xdf_stream(data):
    path = data / "failing-inputs/brain-products.xdf"
    eda = read_recording(path, config=path.with_suffix(".toml")).signals["eda"]
    assert_two_microsiemens(eda, 9000, 100)
    assert eda.times_s[np.argmax(eda.values > 2.03)] == pytest.approx(72, abs=0.2)


def test_unit_option_replaces_roster_gain(data):
    path = data / "failing-inputs/brain-products.xdf"
    recording = read_recording(path, unit="0.00004 uS", config=path.with_suffix(".toml"))
    assert_two_microsiemens(recording.signals["eda"], 9000, 100)


def test_info_applies_config(data, capsys):
    path = data / "failing-inputs/brain-products.xdf"
    with pytest.raises(SystemExit, match="0"):
        main(["info", str(path), "--config", str(path.with_suffix(".toml")), "--json"])
    (signal,) = json.loads(capsys.readouterr().out)["signals"]
    assert (signal["kind"], signal["unit"]) == ("eda", "uS")


def test_gain_converts_volts(data):
    path = data / "failing-inputs/biopac-volts-trigger.acq"
    with pytest.raises(InputError, match=r'gain.*"5 uS"'):
        read_recording(path)
    assert_two_microsiemens(read_recording(path, unit="5 uS").signals["eda"], 1500, 10)


def test_position_selects_among_equal_labels(data):
    path = data / "failing-inputs/biopac-same-names.acq"
    assert_two_microsiemens(read_recording(path, channel="2").signals["eda"], 1500, 10)


def test_position_out_of_range_lists_channels(amplifier_csv):
    with pytest.raises(InputError, match=r"no channel '4'.*2 'in', 3 'in'"):
        read_recording(amplifier_csv, channel="4")


def test_rule_that_names_a_file_applies_to_it(amplifier_csv):
    roster = Roster(rules=(StreamRule(name="amp*.csv", channel=3, unit="5 uS"),))
    assert_two_microsiemens(read_recording(amplifier_csv, config=roster).signals["eda"], 40, 4)


def test_catch_all_rule_does_not_rescale_a_file(amplifier_csv):
    roster = Roster(rules=(StreamRule(name="*", unit="kOhm"),))
    assert read_recording(amplifier_csv, channel="3", config=roster).signals["eda"].values[0] == 0.4
