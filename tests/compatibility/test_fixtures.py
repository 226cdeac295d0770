"""What users have stored opens in every later release. These files are never regenerated."""

import json
from pathlib import Path

import pytest

from eccrine.core.errors import InputError
from eccrine.devices.channel_mapping import IgnoredStream, map_stream
from eccrine.devices.formats.loader import read_recording
from eccrine.devices.formats.segments import list_segments
from eccrine.devices.formats.session_records import read_records
from eccrine.devices.lsl.stream_info import ChannelDescription, StreamDescription
from eccrine.devices.roster import load_roster
from eccrine.models.artifact import load_model
from eccrine.stream.messages import encode_message
from eccrine.stream.offline import reproduce_session
from tests.helpers.support import assert_same_messages

FIXTURES = Path(__file__).parent / "fixtures"
RECORDING = FIXTURES / "recording-1.eccrine.avro"


def read_published_messages():
    return [json.loads(x["json"]) for name, x in read_records(RECORDING) if name == "Published"]


def reproduce_messages(*models):
    return [json.loads(encode_message(m)) for m in reproduce_session(RECORDING, models, phi=False)]


def test_a_recording_gives_the_messages_that_it_holds():
    stored, current = read_published_messages(), reproduce_messages()
    # The release that stored it published no `eda` before the window was full.
    (window_s,) = {m["window_s"] for m in stored if m["kind"] == "eda"}
    full = [m for m in current if m["kind"] == "eda" and m["window_s"] == window_s]
    new_kinds = ("arousal", "quality")
    others = [m for m in current if m["kind"] not in ("eda", *new_kinds)]
    assert_same_messages(others + [m | {"seq": seq} for seq, m in enumerate(full)], stored)
    assert [part.subject for part in list_segments(RECORDING)] == ["ann", "ann.2"]
    recording = read_recording(RECORDING, trial="part1")
    assert [len(x.values) for x in recording.signals.values()] == [600, 1300]
    assert recording.markers == ((70.0, "tone"),)


@pytest.mark.parametrize("kind", ["phgp", "aivae"])
def test_artifacts_of_format_2_give_the_answers_in_the_recording(kind):
    def get_probabilities(found):
        states = (m for m in found if m["kind"] == "state" and m["model"] == kind)
        return {m["elapsed_s"]: m["probabilities"]["stress"] for m in states if m["probabilities"]}

    then, now = (
        get_probabilities(read_published_messages()),
        get_probabilities(reproduce_messages(load_model(FIXTURES / f"format-2-{kind}.npz"))),
    )
    assert len(then) > 5 and {s: now[s] for s in then} == pytest.approx(then, abs=1e-4)


def test_a_recording_cut_anywhere_gives_a_true_beginning_or_a_message(tmp_path):
    content, whole = RECORDING.read_bytes(), list(read_records(RECORDING))
    counts = []
    for size in range(0, len(content), len(content) // 23):
        (path := tmp_path / RECORDING.name).write_bytes(content[:size])
        try:
            found = list(read_records(path))
        except InputError:
            assert size < 3000
        else:
            assert found == whole[: len(found)]
            counts.append(len(found))
    assert counts == sorted(counts) and counts[-1] > len(whole) / 2


def test_a_roster():
    config = load_roster(FIXTURES / "roster-1.toml")
    hub = StreamDescription(
        "hub7", "EEG", rate_hz=256, channels=tuple(map(ChannelDescription, ["A1", "x", "AUX1"]))
    )
    found = [(x.wearer, x.kind, x.columns, x.unit, x.rate_hz) for x in map_stream(hub, config)]
    assert found == [
        ("ann", "eda", (2,), "0.01 uS", 250),
        ("ann", "ecg", (1,), "uV", 250),
        ("ann", "eeg", (0,), "uV", 250),
    ]
    (glove,) = map_stream(
        StreamDescription("glove3", "x", rate_hz=8, channels=(ChannelDescription("skin"),)), config
    )
    assert (glove.wearer, glove.unit, config.scr_threshold_us) == ("hand3", "nS", 0.03)
    assert isinstance(
        map_stream(StreamDescription("a", "EDA", "spare-1", rate_hz=4), config), IgnoredStream
    )
