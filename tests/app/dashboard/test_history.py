"""The history: its timeline, stages, memory bound and restoration."""

import asyncio
import math
import os
import time

import numpy as np
import pytest
from msgspec.structs import replace

from eccrine.dashboard.events import MAX_EVENTS, build_stages
from eccrine.dashboard.history import DaemonHistory
from eccrine.dashboard.restore import RestoreJob, read_history, restore_history
from eccrine.dashboard.series import Series
from eccrine.devices.formats.session_blocks import BlockEncoder
from eccrine.stream.messages import SensorQuality, encode_message
from tests.helpers.dashboard import DETACHED, NO_CONTACT, make_marker, make_quality
from tests.stream.test_subscriber import make_eda_message, make_state, make_status

START_S = 1_800_000_000  # the Unix time at which `t` is 1000
P_KEY = "p", "stress", "stress"


def add_messages(history, *messages):
    for message in messages:
        history.add_message(message, START_S + message.t - 1000)
    return history


def create_history(*messages, **options):
    return add_messages(DaemonHistory(**options), make_status(0), *messages)


def shift_messages(delay_s, *messages):
    return [replace(message, t=message.t + delay_s) for message in messages]


def read_values(history, key, end_s, start_s=0):
    series = history.wearers["ann"].series[key]
    bins = series.reduce_to_bins(START_S + start_s, START_S + end_s, 1000)
    return [None if math.isnan(value) else value for value in bins.values]


def list_events(history):
    events = history.wearers["ann"].event_log.events
    return [(event.kind, event.time_s - START_S) for event in events]


def list_stages(history, **overrides):
    stages = build_stages(history.wearers["ann"].event_log.get_key_events(overrides))
    return [(stage.label, stage.end_s and stage.end_s - START_S) for stage in stages]


@pytest.mark.parametrize("reduction", ["mean", "min", "max"])
def test_bins_equal_numpy_reduction_across_blocks(reduction):
    values = np.random.default_rng(0).normal(size=4096).astype(np.float32)
    series = Series(rate_hz=4)
    series.write_values(1280, 1024, values.tolist())
    bins = series.reduce_to_bins(256, 1280, 64, reduction)
    expected = getattr(np, reduction)(values.reshape(64, -1), axis=1)
    assert (bins.start_s, bins.step_s) == (264, 16)
    np.testing.assert_allclose(bins.values, expected, atol=1e-4)


def test_long_hop_is_filled_and_gap_is_not():
    history = create_history(*map(make_state, (2, 4, 6, 8, 14)))
    assert read_values(history, P_KEY, 14, 3) == [0.8] * 5 + [None] * 4 + [0.8] * 2


def test_withheld_and_stale_states_leave_a_gap():
    stale = make_state(3.5, status="stale")
    history = create_history(make_state(1), make_state(2, **NO_CONTACT), stale, make_state(3))
    assert read_values(history, P_KEY, 3) == [0.8, None, 0.8]


def test_eda_starts_with_the_first_quality_message_and_faults_are_separate():
    history = create_history(
        make_quality(1, eda=SensorQuality(samples=[1, 2, 3, 4])),
        make_quality(2, eda=replace(DETACHED, samples=[0, 0])),
        make_eda_message(3, samples=[5, 6, 7, 8]),
        make_quality(3, eda=SensorQuality(samples=[9])),
    )
    assert read_values(history, ("eda",), 3) == [1, 2, 3, 4, *[None] * 4, 5, 6, 7, 8]
    assert read_values(history, ("fault",), 3) == [None, 1, None]


@pytest.mark.parametrize("status_index", [0, 1])
def test_restart_keeps_the_history_and_is_marked_once(status_index):
    new_run = [make_state(1, p=0.25), make_state(2, p=0.25)]
    new_run.insert(status_index, make_status(0))
    history = create_history(make_status(3), make_state(3), *shift_messages(10, *new_run))
    assert read_values(history, P_KEY, 12, 2) == [0.8, *[None] * 7, 0.25, 0.25]
    assert list_events(history) == [("restart", 10)]


def test_run_after_fast_replay_does_not_overwrite_it():
    new_run = shift_messages(10, make_status(0), make_state(1, p=0.25))
    history = create_history(*map(make_state, range(1, 101)), *new_run)
    assert read_values(history, P_KEY, 101) == [0.8] * 100 + [0.25]


def test_change_of_person_is_marked_and_ends_the_stage():
    history = create_history(make_marker(1, "rest"), make_state(5), make_state(6, person=1))
    assert list_events(history)[-1] == ("person", 5)
    assert list_stages(history) == [("rest", 5)]


@pytest.mark.parametrize(
    ("labels", "interval_s"),
    [
        (["tone"] * 15, 2),
        (["tone"] * 15, 45),
        ([f"image_{index}" for index in range(15)], 1),
        (["cat", "dog", "sun", "map", "cup"], 3),
        (["stim_onset", "stim_offset"] * 8, 2),
    ],
)
@pytest.mark.parametrize("stage_label", ["stroop", "stroop_start"])
def test_stimuli_do_not_end_the_stage(stage_label, labels, interval_s):
    stimuli = [make_marker(60 + interval_s * k, label) for k, label in enumerate(labels, 1)]
    history = create_history(make_marker(0, "rest"), make_marker(60, stage_label), *stimuli)
    assert list_stages(history) == [("rest", 60), ("stroop", None)]


def test_explicit_stages_can_repeat_quickly():
    labels = ["rest", "task", "rest", "task", "rest", "task", "task_end", "stop signal_start"]
    history = create_history(*(make_marker(k, label) for k, label in enumerate(labels)))
    assert [label for label, _ in list_stages(history)] == [*labels[:6], "stop signal"]


def test_override_replaces_the_inference():
    history = create_history(make_marker(0, "a"), make_marker(5, "b"))
    assert list_stages(history) == [("a", None)]
    assert list_stages(history, a=False, b=True) == [("b", None)]


def test_event_limit_keeps_the_stage():
    stimuli = (make_marker(1 + k / 10, "tone") for k in range(MAX_EVENTS + 1))
    history = create_history(make_marker(0, "stroop"), *stimuli)
    assert len(list_events(history)) < MAX_EVENTS
    assert list_stages(history) == [("stroop", None)]


def test_byte_limit_discards_the_oldest_values():
    history = create_history(*map(make_state, range(1, 3001)), max_bytes=15_000)
    history.enforce_limits()
    assert history.wearers["ann"].count_bytes() <= 15_000
    assert read_values(history, P_KEY, 900) == [None] * 900
    assert read_values(history, P_KEY, 3000, 2500) == [0.8] * 500


def test_overlapping_restored_history_is_merged_without_duplicates():
    marker = make_marker(3, "rest")
    restored = create_history(make_state(1), make_state(2), marker, make_state(3))
    live = create_history(marker, make_state(3), make_state(4, p=0.25))
    live.merge_earlier_history(restored)
    add_messages(live, make_state(5, p=0.5))
    assert read_values(live, P_KEY, 5) == [0.8, 0.8, 0.8, 0.25, 0.5]
    assert list_events(live) == [("marker", 3)]


def test_restored_history_of_an_earlier_run_ends_with_a_restart():
    live = add_messages(DaemonHistory(), *shift_messages(20, make_status(0), make_state(1)))
    live.merge_earlier_history(create_history(make_marker(0, "rest"), make_state(1)))
    assert list_events(live) == [("marker", 0), ("restart", 20)]


def write_recording(path, control, *messages):
    encoder = BlockEncoder()
    started = {"unix_s": START_S, "lsl_s": 1000, "scr_threshold": None, "eccrine_version": ""}
    encoder.add_record("Started", started | {"models": []})
    for message in [messages[0], replace(make_status(1), control=control), *messages[1:]]:
        encoder.add_record("Published", {"json": encode_message(message).decode()})
    path.write_bytes(encoder.take_bytes() + b"truncated block")
    return str(path)


def test_concurrent_recording_of_another_daemon_and_invalid_file_are_skipped(tmp_path):
    (invalid_path := tmp_path / "a").write_text("not a recording")
    paths = [
        str(invalid_path),
        write_recording(tmp_path / "b", "ours", make_state(1)),
        write_recording(tmp_path / "c", "theirs", make_state(1, "bob")),
    ]
    assert list(read_history(RestoreJob(paths, "ours", 0, 10**6)).wearers) == ["ann"]


def test_child_process_restores_only_recent_recordings(tmp_path):
    old_path = write_recording(tmp_path / "1.eccrine.avro", "ours", make_state(1, "bob"))
    os.utime(old_path, (0, time.time() - 86_400))
    write_recording(tmp_path / "2.eccrine.avro", "ours", make_state(1), make_state(2, p=0.25))
    status = replace(make_status(5), control="ours", recording_directory=str(tmp_path))
    history = asyncio.run(restore_history(status, 10**6))
    assert list(history.wearers) == ["ann"]
    assert read_values(history, P_KEY, 2) == [0.8, 0.25]
