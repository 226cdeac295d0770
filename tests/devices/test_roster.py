"""The roster file, and what it makes of a stream's description."""

import numpy as np
import pytest

from eccrine.core.errors import InputError
from eccrine.devices.channel_mapping import IgnoredStream, map_stream
from eccrine.devices.lsl.stream_info import ChannelDescription, StreamDescription
from eccrine.devices.roster import Roster, load_roster

CLEAN = """version = 1
scr_threshold_us = 0.03

[[stream]]
source_id = "1234"
wearer = "Zoë"
unit = "kOhm"
"""


@pytest.fixture
def load(tmp_path):
    def load_text(text):
        path = tmp_path / "roster.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_roster(path)

    return load_text


def make_description(name="s", kind="EDA", labels=("",), unit="", rate_hz=250.0, **fields):
    channels = tuple(ChannelDescription(label, "", unit) for label in labels)
    return StreamDescription(name, kind, rate_hz=rate_hz, channels=channels, **fields)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        "# Study 2\n\n\n" + CLEAN.replace("version = 1", "").replace("\n", " \t\n\n"),
        CLEAN.replace("wearer", "Wearer").replace("stream", "STREAM").replace("kOhm", "KOHM"),
        CLEAN.replace('"1234"', "1234").replace("0.03", '"0.03"').replace("kOhm", "kΩ"),
        CLEAN.replace('"Zoë"', "' Zoë '"),
    ],
)
def test_encoding_case_and_whitespace_do_not_change_the_roster(load, text):
    config = load(text)
    (source,) = map_stream(make_description(source_id="1234"), config)
    assert (config.scr_threshold_us, source.wearer) == (0.03, "Zoë")
    assert source.extract_values(np.array([[500]])) == pytest.approx([2])
    assert map_stream(make_description(source_id="12345"), config)[0].wearer == "s-12345"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CLEAN.replace("wearer", "waerer"), "unknown key `waerer`, in [[stream]] number 1"),
        (CLEAN + "scr_threshold_us = 1", "unknown key `scr_threshold_us`"),
        (CLEAN.replace("[[stream]]", "[stream]"), "write [[stream]]"),
        (CLEAN.replace("version = 1", "version = 2\nnew = 1"), "version is 2"),
        (CLEAN.replace("0.03", "0,03"), "decimals a point"),
        (CLEAN.replace("0.03", '"0,03"'), "scr_threshold_us"),
        (CLEAN.replace("0.03", "nan"), "positive"),
        (CLEAN.replace('"Zoë"', "“Zoë”"), "straight"),
        (CLEAN.replace('"kOhm"', '"counts"'), "'counts' is not a known unit"),
        (CLEAN.replace('source_id = "1234"', ""), "needs one of name"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN + 'Wearer = "Bob"', "twice"),
        (CLEAN + 'profile = "shimer"', "no profile is named 'shimer'"),
        (CLEAN + 'electrodes = ["T3", "T7"]', "twice"),
        (CLEAN + 'electrodes = ["nose"]', "'nose'"),
        (CLEAN + "rate_hz = -4", "rate_hz"),
        ('[profiles.a]\nmatch = [{name = "("}]', "not a regular expression"),
        ('[profiles.a]\nwearer = "{name.__class__}"', "neither a field"),
        ("a = " + "[" * 5000, "nested"),
    ],
)
def test_invalid_roster_error_names_the_cause(load, text, expected):
    with pytest.raises(InputError, match=r"roster\.toml") as error:
        load(text)
    assert expected in str(error.value)


def test_rules_merge_and_the_first_takes_precedence(load):
    config = load("""
        [[stream]]
        name = "band [*]"
        host = "LAB-?"
        wearer = 7
        rate_hz = 4
        [[stream]]
        type = "eda"
        rate_hz = 25
        unit = "nS"
    """)
    (source,) = map_stream(make_description("Band [left]", host="lab-1"), config)
    assert (source.wearer, source.rate_hz, source.unit) == ("7", 4, "nS")
    (source,) = map_stream(make_description("Band l", host="lab-1"), config)
    assert (source.wearer, source.rate_hz) == ("Band l", 25)


def test_shared_stream_requires_distinct_channels(load):
    rules = '[[stream]]\nname="s"\nwearer="ann"\n{}\n[[stream]]\nname="s"\nwearer="bob"\n{}'
    hub = make_description(labels=["EDA1", "EDA2", "ECG"])
    sources = map_stream(hub, load(rules.format('channel = "eda1"', "channel = 2")))
    assert [(s.wearer, s.kind, s.columns, s.error_message) for s in sources] == [
        ("ann", "eda", (0,), None),
        ("bob", "eda", (1,), None),
    ]
    for first, second in [("", ""), ("channel = 1", "channel = 1"), ("channel = 1", "")]:
        assert all(
            "'ann' and 'bob'" in s.error_message
            for s in map_stream(hub, load(rules.format(first, second)))
        )
    assert map_stream(make_description(kind="Markers"), load(rules.format("", ""))).wearers == (
        "ann",
        "bob",
    )


def test_user_profile_precedes_shipped_profiles(load):
    config = load(r"""
        [profiles.Glove]
        match = [{ name = 'Muse|glove(?P<n>\d+)' }]
        wearer = "hand{n}"
        channels = [{ label = "skin", kind = "eda", unit = "0.01 uS" }]
    """)
    (source,) = map_stream(make_description("glove3", "Other", ["x", "Skin"]), config)
    assert (source.wearer, source.profile) == ("hand3", "glove")
    assert source.extract_values(np.array([[0, 250]])) == pytest.approx([2.5])
    assert (
        map_stream(make_description("Muse", "EEG", ["Cz"], source_id="Muse1"), config)[0].profile
        == "glove"
    )


def test_a_stream_or_one_of_its_signals_can_be_ignored(load):
    mixed = make_description(kind="EEG", labels=["Cz", "EDA"])
    assert isinstance(
        map_stream(mixed, load('[[stream]]\nname = "*"\nignore = true')), IgnoredStream
    )
    (source,) = map_stream(mixed, load('[[stream]]\nname = "*"\nignore = ["eeg"]'))
    assert source.kind == "eda"


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        (
            make_description(kind="Physio", labels=["n", "GSR (kOhm)", "ECG"]),
            {"eda": (1,), "ecg": (2,)},
        ),
        (make_description("gsr", "", ["anything"]), {"eda": (0,)}),
        (make_description(kind="ECG", labels=["counter", "II", "V1"]), {"ecg": (1,)}),
        (
            make_description(kind="EEG", labels=["T3", "A1", "EEG Cz-Ref"], unit="-6"),
            {"eeg": (0, 2)},
        ),
        (make_description(kind="Mocap", labels=["V1", "P1", "ECG_HR"]), None),
        (make_description("HR", "HeartRate", rate_hz=0), {"hr": (0,)}),
        (make_description("ann", "State", ["EDA"], is_output=True), None),
    ],
)
def test_signals_are_found_without_a_profile(description, expected):
    mapping = map_stream(description, Roster())
    if expected is None:
        assert isinstance(mapping, IgnoredStream)
    else:
        assert {s.kind: s.columns for s in mapping if not s.error_message} == expected


@pytest.mark.parametrize(
    ("description", "setting"),
    [
        (make_description(unit="counts"), "set unit"),
        (make_description(kind="GSR_Skin_Resistance"), "set unit"),
        (make_description(kind="ECG", unit="0"), "set unit"),
        (make_description(labels=["EDA1", "EDA2"]), "set channel"),
        (make_description(kind="ECG", labels=["", ""]), "set channel"),
        (make_description(kind="EEG", labels=["T3", "T7"]), "electrodes ="),
        (make_description(kind="ECG", rate_hz=1.0), "set rate_hz"),
    ],
)
def test_unresolvable_stream_error_names_the_setting(description, setting):
    (source,) = map_stream(description, Roster())
    assert setting in source.error_message


def test_fractional_shimmer_values_are_not_unpacked():
    (source,) = map_stream(make_description("SendData_Device_A_GSR", "GSR"), Roster())
    values = source.extract_values(np.array([[45000], [1000.3]]))
    assert values == pytest.approx([4.92, np.nan], abs=5e-3, nan_ok=True)
