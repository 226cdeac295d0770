"""To which wearer each secondary signal is assigned. The streams imitate published metadata."""

import numpy as np
import pytest

from eccrine.core.signals import infer_kind
from eccrine.core.units import convert_to_standard_unit
from eccrine.devices.channel_joiner import ChannelJoiner
from eccrine.devices.channel_mapping import map_stream
from eccrine.devices.lsl.stream_info import ChannelDescription, StreamDescription
from eccrine.devices.roster import Roster, StreamRule
from eccrine.devices.source_assignment import assign_sources
from eccrine.stream.daemon.wearer_names import WearerNameResolver

SHIMMER = "SendData_Device_Shimmer_6A1F_"


def describe_stream(name, content_type, source_id="", labels=("",), unit="", **fields):
    channels = tuple(ChannelDescription(label, "", unit) for label in labels)
    defaults = {"rate_hz": 128, "uid": f"{name}/{content_type}/{source_id}", "channels": channels}
    return StreamDescription(name, content_type, source_id, **defaults | fields)


def describe_emotibit(serial="MD-V5-1"):
    types = {"EDA": "EDA", "PPG_RED": "PPGRed", "PPG_GRN": "PPGGreen", "PPG_IR": "PPGInfrared"}
    types |= {"HR": "HeartRate", "TEMP1": "Temperature", "THERM": "Thermopile"}
    types |= {f"ACC_{axis}": f"Accelerometer{axis}" for axis in "ZXY"}
    return [describe_stream(name, content_type, serial) for name, content_type in types.items()]


def describe_e4(uid=""):
    types = {"gsr": "GSR", "bvp": "BVP", "acc": "ACC", "tmp": "Temp", "ibi": "IBI"}
    return [
        describe_stream(n, t, f"{t}-empatica_e4", [""] * (3 if n == "acc" else 1), uid=uid + n)
        for n, t in types.items()
    ]


def describe_muse():
    labels = {"EEG": ["TP9", "AF7"], "PPG": ["PPG1", "PPG2", "PPG3"], "ACC": ["X", "Y", "Z"]}
    units = {"EEG": "microvolts", "PPG": "mmHg", "ACC": "g"}
    return [describe_stream("Muse", t, "Muse00:55", labels[t], units[t]) for t in labels]


def list_sources(streams, *rules):
    mappings = (map_stream(stream, Roster(rules=rules)) for stream in streams)
    return [source for mapping in mappings if isinstance(mapping, list) for source in mapping]


def assign_streams(streams, *rules):
    """Return {(final wearer name, kind): assignment}."""
    sources, resolver = list_sources(streams, *rules), WearerNameResolver()
    for source in sources:
        if source.spec.is_primary:
            resolver.add_source(source)
    return {
        (resolver.add_source(assignment.create_source()), assignment.parts[0].kind): assignment
        for assignment in assign_sources(sources, {})[0]
    }


def test_emotibit_outlets_follow_the_renamed_eda_of_their_serial():
    streams = describe_emotibit() + describe_emotibit("MD-V5-2")
    assignments = assign_streams(streams, StreamRule(name="EDA", source_id="*-1", wearer="ann"))
    expected = {
        "ppg": ["PPG_GRN"],
        "acc": ["ACC_X", "ACC_Y", "ACC_Z"],
        "temp": ["TEMP1"],
        "hr": ["HR"],
    }
    assert {
        key: [(p.name, p.stream.source_id) for p in a.parts] for key, a in assignments.items()
    } == {
        (wearer, kind): [(name, serial) for name in names]
        for wearer, serial in [("ann", "MD-V5-1"), ("EDA-MD-V5-2", "MD-V5-2")]
        for kind, names in expected.items()
    }


def test_e4_outlets_follow_its_eda_and_counts_become_g():
    assignments = assign_streams(describe_e4())
    assert {*assignments} == {("gsr-GSR-empatica_e4", k) for k in ("ppg", "acc", "temp", "ibi")}
    (acc,) = assignments["gsr-GSR-empatica_e4", "acc"].parts
    assert acc.extract_values(np.array([[64, -32, 0]])).tolist() == [[1, -0.5, 0]]


def test_shimmer_uses_one_accelerometer_and_not_the_board_temperature():
    channels = ["GSR_Skin_Conductance", "PPG_A13", "Temperature_BMP280"]
    channels += [f"Accel_{sensor}_{axis}" for sensor in ("WR", "LN") for axis in "XYZ"]
    assignments = assign_streams([describe_stream(SHIMMER + c, c, "test") for c in channels])
    assert {*assignments} == {("Shimmer_6A1F", "ppg"), ("Shimmer_6A1F", "acc")}
    parts = assignments["Shimmer_6A1F", "acc"].parts
    assert [(p.name[-4:], p.unit) for p in parts] == [(f"LN_{axis}", "m/s2") for axis in "XYZ"]


def test_muse_uses_the_infrared_channel():
    assignments = assign_streams(describe_muse())
    assert {kind: a.parts[0].columns for (_, kind), a in assignments.items()} == {
        "ppg": (1,),
        "acc": (0, 1, 2),
    }


@pytest.mark.parametrize("rules", [(), (StreamRule(name="*", wearer="ann"),)])
@pytest.mark.parametrize("missing_count", [0, 1])
def test_outlets_of_indistinguishable_devices_are_unassigned(rules, missing_count):
    assert not assign_streams(describe_e4("a") + describe_e4("b")[missing_count:], *rules)


def test_outlets_on_another_host_are_unassigned():
    gsr, bvp = describe_e4()[0], describe_stream("bvp", "BVP", "BVP-empatica_e4", host="other")
    assert not assign_streams([gsr, bvp])


def test_stray_acceleration_and_temperature_create_no_wearer():
    streams = [describe_stream("band", "EDA"), describe_stream("room", "Temperature")]
    assert not assign_streams([*streams, describe_stream("phone", "ACC", labels=[""] * 3)])


def test_heart_rate_alone_creates_a_wearer():
    assert [*assign_streams([describe_stream("strap", "HeartRate")])] == [("strap", "hr")]


def test_redundant_signal_comes_from_the_eda_device_and_keeps_the_name():
    assignments = assign_streams(
        describe_muse() + describe_e4(), StreamRule(name="*", wearer="ann")
    )
    assert {wearer for wearer, _ in assignments} == {"ann"}
    assert [assignments["ann", kind].parts[0].name for kind in ("ppg", "acc")] == ["bvp", "acc"]


def test_unknown_secondary_unit_leaves_eda_usable():
    labels = ["EDA", "TEMP (counts)"]
    eda, temp = list_sources([describe_stream("band", "EDA", labels=labels)])
    assignments, reasons = assign_sources([eda, temp], {})
    assert eda.error_message is None and not assignments and "set unit" in reasons[temp]


def test_signal_keeps_its_owner_after_the_owner_closes():
    gsr, bvp = list_sources(describe_e4()[:2])
    assert assign_sources([bvp], {bvp: gsr})[0][0].owner is gsr


def test_joiner_drops_rows_that_a_channel_lacks():
    joiner, times_s = ChannelJoiner(3, 25), np.arange(50) / 25
    indices = [np.arange(50), np.arange(5, 50), np.delete(np.arange(48), [20, 21])]
    for channel, rows in enumerate(indices):
        joiner.add_samples(channel, times_s[rows] + channel / 1000, rows + channel / 10)
    timestamps_s, values = joiner.pop_rows()
    expected = np.setdiff1d(np.arange(5, 48), [20, 21])
    np.testing.assert_array_equal(timestamps_s, times_s[expected])
    np.testing.assert_allclose(values, expected[:, None] + [0, 0.1, 0.2])


@pytest.mark.parametrize(
    ("kind", "labels"),
    [
        ("ppg", ["BVP", "wrist BVP", "PPG_GRN", "PLETH", "Shimmer_X_PPG_A13_CAL"]),
        ("acc", ["ACC_X", "az", "Accel_LN_Y_CAL", "AccelerometerX"]),
        ("ibi", ["IBI", "rr", "RR-interval [ms]", "PPI", "ECG_IBI_LL_RA"]),
        ("hr", ["HR", "Heart Rate (bpm)", "PPGtoHR", "HeartRate"]),
        (None, ["PPG_Rate", "time (hr)", "Gyro_X", "Temperature_BMP280", "Heart rate variability"]),
    ],
)
def test_labels_name_their_kind(kind, labels):
    assert [infer_kind(label) for label in labels] == [kind] * len(labels)


@pytest.mark.parametrize(
    ("kind", "unit", "value", "expected"),
    [
        ("acc", "m/s²", 9.80665, 1),
        ("acc", "m/(s^2)", 9.80665, 1),
        ("acc", "mG", 500, 0.5),
        ("temp", "°F", 91.4, 33),
        ("temp", "Degrees Celsius", 33, 33),
        ("temp", "0.02 K", 15307.5, 33),
        ("ibi", "milliseconds", 800, 0.8),
        ("ibi", "s-or-ms", 800, 0.8),
        ("ibi", "s-or-ms", 0.8, 0.8),
        ("ppg", "mmHg", 7, 7),
    ],
)
def test_units_convert_to_the_standard_unit(kind, unit, value, expected):
    assert convert_to_standard_unit(np.array([value]), unit, kind) == pytest.approx([expected])
