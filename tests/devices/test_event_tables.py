from dataclasses import replace

import numpy as np
import pytest

from eccrine.core.errors import InputError
from eccrine.core.signals import Recording, Signal
from eccrine.devices.formats.events import read_events, read_recording_events
from eccrine.devices.formats.loader import read_recording
from tests.helpers import formats
from tests.helpers.formats import write_lines

RECORDING = Recording.from_signals(
    Signal.from_regular_samples("eda", "eda", "uS", 4, np.full(800, 2.0))
)


@pytest.mark.parametrize(
    "rows",
    [
        ["time,event", "70,tone", "100,shock"],
        ["Time (ms);Event", "70000;tone", "100000;shock"],
        ["onset,duration,CS type", "70,1,tone", "100,1,shock"],
        ["Event Type\tName\tTime", "key\ttone\t70", "key\tshock\t100"],
    ],
)
def test_header_variants_yield_labels_and_seconds(tmp_path, rows):
    assert read_events(write_lines(tmp_path / "e.csv", rows)) == ((70, "tone"), (100, "shock"))


@pytest.mark.parametrize("times", [(70_000, 100_000), (0, 100_000), (1.7e9, 1.7e9 + 1), (-90, -60)])
def test_events_on_another_time_scale_are_rejected(tmp_path, times):
    path = write_lines(tmp_path / "e.csv", ["time,label"], (f"{time},tone" for time in times))
    with pytest.raises(InputError, match="lie outside the recording"):
        read_recording_events(path, RECORDING)


def test_analyze_exits_with_usage_error_for_events_in_milliseconds(cli, tmp_path):
    events = write_lines(tmp_path / "e.csv", ["time,label", "2000,tone"])
    status, _, stderr = cli(
        "analyze", formats.write_plain_csv(tmp_path, [2.0] * 96), "--events", events
    )
    assert status == 2 and "time_ms" in stderr


def test_events_after_a_truncated_recording_log_a_warning(tmp_path, caplog):
    path = write_lines(tmp_path / "e.csv", ["time,label", "70,a", "300,b"])
    assert len(read_recording_events(path, RECORDING)) == 2
    assert "1 of 2 markers lie outside" in caplog.text


@pytest.mark.parametrize(("column", "expected_s"), [("onset", 100), ("time", 80)])
def test_start_time_applies_only_to_bids_onsets(tmp_path, column, expected_s):
    path = write_lines(tmp_path / "e.tsv", [f"{column}\ttrial_type", "80\ttone"])
    recording = replace(RECORDING, start_time_s=-20)
    assert read_recording_events(path, recording) == ((expected_s, "tone"),)


def test_e4_tags_before_the_recording_log_a_warning(tmp_path, caplog):
    directory = formats.write_e4_directory(tmp_path, [2.0] * 96)
    write_lines(directory / "tags.csv", [formats.UNIX_S - 11 * 3600])
    read_recording(directory)
    assert "1 of 1 markers lie outside" in caplog.text
