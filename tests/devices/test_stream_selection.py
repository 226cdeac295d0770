"""Which streams are markers, which are recorded with a wearer, and which units are assumed."""

import pytest

from eccrine.devices.channel_mapping import MarkerSource, map_stream
from eccrine.devices.lsl.markers import MarkerDecoder
from eccrine.devices.lsl.stream_info import ChannelDescription, StreamDescription
from eccrine.devices.roster import Roster, StreamRule
from eccrine.stream.daemon.wearer_names import WearerNameResolver

KEYBOARD = StreamDescription("Keyboard", "Text", host="pc", is_text=True)
EMOTIBIT, SHIMMER = "MD-V5-0000123", "SendData_Device_Shimmer_6A1F_"


def describe_stream(name, content_type, source_id="", **fields):
    return StreamDescription(name, content_type, source_id, **{"rate_hz": 25, "uid": name} | fields)


def find_owners(auxiliary_stream, signal_streams, *rules):
    config, resolver = Roster(rules=rules), WearerNameResolver()
    for stream in signal_streams:
        resolver.add_source(map_stream(stream, config)[0])
    auxiliary = map_stream(auxiliary_stream, config).auxiliary
    return resolver.find_owners(auxiliary) if auxiliary else None


@pytest.mark.parametrize(
    ("name", "content_type", "expected"),
    [
        ("cues", "markers", True),
        ("Unity", "LSL_Marker_Strings", True),
        ("MyMarkerStream", "", True),
        ("task", "Events", True),
        ("Keyboard", "Text", False),
        ("chat", "", False),
        ("biomarkers", "Log", False),
    ],
)
def test_text_stream_is_markers_only_if_declared(name, content_type, expected):
    mapping = map_stream(StreamDescription(name, content_type, is_text=True), Roster())
    assert isinstance(mapping, MarkerSource) == expected


def test_roster_rule_with_a_name_includes_text_stream():
    assert "add a [[stream]] with its name" in map_stream(KEYBOARD, Roster()).reason
    assert map_stream(KEYBOARD, Roster(rules=(StreamRule(name="keyboard"),))) == MarkerSource(
        KEYBOARD, None
    )


@pytest.mark.parametrize(
    "rule", [StreamRule(name="*", wearer="ann"), StreamRule(host="pc", wearer="ann")]
)
def test_catch_all_rule_neither_publishes_nor_records_text_stream(rule):
    mapping = map_stream(KEYBOARD, Roster(rules=(rule,)))
    assert not isinstance(mapping, MarkerSource) and mapping.auxiliary is None


def test_trigger_code_repeats_only_after_a_long_gap():
    decoder = MarkerDecoder(describe_stream("trigger", "Markers"))
    assert [marker.time_s for marker in decoder.decode_markers([0, 3, 500], [[7]] * 3)] == [0, 500]


@pytest.mark.parametrize(
    ("signal", "auxiliary"),
    [
        (("EDA", "EDA", EMOTIBIT), ("GYRO_X", "GyroscopeX", EMOTIBIT)),
        (("gsr", "GSR", "GSR-empatica_e4"), ("bat", "Battery", "BAT-empatica_e4")),
        (("Muse", "EEG", "Muse00:55"), ("Muse", "GYRO", "Muse00:55")),
        ((SHIMMER + "GSR", "GSR", "test"), (SHIMMER + "Gyro_X", "Gyro_X", "test")),
    ],
)
def test_auxiliary_stream_follows_the_wearer_of_its_device(signal, auxiliary):
    signals, rule = [describe_stream(*signal)], StreamRule(type=signal[1], wearer="ann")
    assert find_owners(describe_stream(*auxiliary), signals, rule) == ["ann"]
    assert not find_owners(describe_stream(*auxiliary, host="other"), signals, rule)


def test_auxiliary_stream_of_identical_devices_has_no_owner():
    signals = [describe_stream("gsr", "GSR", "GSR-empatica_e4", uid=uid) for uid in "ab"]
    assert find_owners(describe_stream("bat", "Battery", "BAT-empatica_e4"), signals) == []


def test_auxiliary_stream_follows_its_bundle_when_the_name_is_contested():
    signals = [describe_stream("ann", "EDA", wearer="ann", bundle=bundle) for bundle in "ab"]
    auxiliary = describe_stream("ann-GYRO", "GYRO", wearer="ann", bundle="b")
    assert find_owners(auxiliary, signals) == ["ann-2"]


@pytest.mark.parametrize("ignore", [True, ["ecg"]])
def test_ignored_stream_is_not_auxiliary(ignore):
    rule = StreamRule(name="chest", wearer="ann", ignore=ignore)
    assert find_owners(describe_stream("chest", "ECG"), [], rule) is None


@pytest.mark.parametrize(
    ("channel", "source_id", "is_assumed"),
    [
        (ChannelDescription("EDA"), "", True),
        (ChannelDescription("EDA", unit="kOhm"), "", False),
        (ChannelDescription("EDA (uS)"), "", False),
        (ChannelDescription("EDA"), EMOTIBIT, False),
    ],
)
def test_assumed_eda_unit_is_reported(channel, source_id, is_assumed):
    (source,) = map_stream(describe_stream("s", "EDA", source_id, channels=(channel,)), Roster())
    assert any("declares no unit" in warning for warning in source.warnings) == is_assumed
