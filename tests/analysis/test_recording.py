"""`read_recording` and `analyze_recording`."""

import numpy as np
import pandas as pd
import pytest

import eccrine
from eccrine.devices.simulator import Stage, simulate
from eccrine.stream.tables import TABLE_NAMES

EVENTS = pd.DataFrame({"time": [70.0], "label": ["tone"]})


@pytest.fixture(scope="module")
def frame():
    eda = simulate([Stage("stress", 125)], rate_hz=4)
    return pd.DataFrame({"time": eda.times_s, "eda": eda.values})


@pytest.fixture(scope="module")
def analysis(frame):
    return eccrine.analyze_recording(frame, events=EVENTS)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.set_index("time"),
        lambda frame: frame.set_index("time").rename_axis(None),
        lambda frame: frame.assign(time=pd.to_timedelta(frame.time, "s")),
        lambda frame: frame[["eda"]].set_axis(pd.to_datetime(frame.time.to_numpy(), unit="s")),
        lambda frame: pd.DataFrame({"time_ms": 1000 * frame.time, "EDA (kOhm)": 1000 / frame.eda}),
    ],
)
def test_data_frame_is_read_in_seconds_and_microsiemens(frame, convert):
    actual = eccrine.read_recording(convert(frame)).to_frame()
    assert list(actual) == ["time_s", "eda"]
    np.testing.assert_allclose(actual, frame, atol=1e-9)


def test_to_frames_includes_markers(frame):
    frames = eccrine.read_recording(frame, events=EVENTS).to_frames()
    assert frames["markers"].to_dict("records") == [{"time_s": 70, "label": "tone"}]


def test_error_names_python_parameter(frame):
    with pytest.raises(eccrine.InputError, match=r"^the DataFrame has no time column.*rate"):
        eccrine.read_recording(frame[["eda"]])


def test_tables_equal_those_of_the_command(cli, frame, analysis, tmp_path):
    frame.to_csv(tmp_path / "ann.csv", index=False)
    assert cli("analyze", tmp_path / "ann.csv", "--out", tmp_path / "out.parquet")[0] == 0
    expected, names = pd.read_parquet(tmp_path / "out.parquet"), ["wearer", "recording"]
    pd.testing.assert_frame_equal(
        analysis["state"].drop(columns=names), expected.drop(columns=names), check_dtype=False
    )


def test_every_table_exists_and_is_empty_without_its_signal(analysis):
    assert list(analysis) == list(TABLE_NAMES)
    assert all(list(table)[-2:] == ["recording", "person"] for table in analysis.values())
    assert analysis["heart"].empty and "bpm" in analysis["heart"]
    assert analysis["evoked"].label.tolist() == ["tone"]


def test_new_fields_follow_released_columns(analysis):
    released = ["wearer", "model", "elapsed_s", "status", "reason", "uncertainty", "p_rest"]
    released += ["p_stress", *(f"phi_{index}" for index in range(1, 11))]
    state = analysis["state"]
    assert list(state)[: len(released)] == released
    assert state.reason_code[0] == "warming_up" and state.signals.iloc[-1] == "eda"


def test_result_of_read_recording_is_accepted(frame, analysis):
    actual = eccrine.analyze_recording(eccrine.read_recording(frame), tables="scr")
    assert list(actual) == ["scr"] and actual["scr"].equals(analysis["scr"])


def test_analysis_displays_in_a_notebook(analysis):
    assert analysis.plot()._repr_png_().startswith(b"\x89PNG")


def test_help_lists_every_table(cli):
    assert all(name in cli("analyze", "--help")[1] for name in TABLE_NAMES)
