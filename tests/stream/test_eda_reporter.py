"""`eda`, `scr` and `evoked` at the start and end of a signal, and around faults."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eccrine.core.signals import EventMarker, Recording
from eccrine.devices.formats.loader import read_eda, read_recording
from eccrine.models.eda.partial_window import analyze_partial_window
from eccrine.stream import ArrayPipeline
from eccrine.stream.events import (
    SILENCE_TIMEOUT_S,
    BaselineReset,
    Chunk,
    Connected,
    MarkerReceived,
    Stopped,
)
from eccrine.stream.offline import analyze_signals
from eccrine.stream.processors.eda_messages import (
    bound_components,
)
from eccrine.stream.session import Session
from tests.helpers.support import collect_messages, make_eda, solve_with_reference, truncate_signal

PICTURE_MARKS = tuple(EventMarker(time_s, "picture") for time_s in (10.24, 49.58, 92.24, 129.84))
PICTURE_ONSETS_S = [9.8, 13.5, 21.8, 26.3, 45.8]  # in the first 50 s


@pytest.fixture(scope="module")
def pictures(data):
    path = data / "device-files/neurokit2/bio_eventrelated_100hz.csv"
    return read_recording(path, rate_hz=100).signals["eda"]


def add_marks(eda, *times_s):
    return replace(
        Recording.from_signals(eda),
        markers=tuple(EventMarker(time_s, "tone") for time_s in times_s),
    )


def apply_events(model, events):
    session = Session([model], phi=False)
    return [m for event in events for m in session.apply(event) if m.kind in ("scr", "evoked")]


def create_chunk(eda, start_s, end_s):
    mask = (eda.times_s >= start_s) & (eda.times_s < end_s)
    return Chunk("w", "eda", eda.times_s[mask], eda.values[mask])


@pytest.mark.parametrize("duration_s", [4, 8, 13.25, 59])
def test_partial_window_matches_reference_solver(duration_s):
    eda = make_eda(4, duration_s, [(2.5, 0.3), (30, 0.5)]).values
    parts = analyze_partial_window(eda, None, rate_hz=4.0, scr_threshold=0.02).decomposition
    np.testing.assert_allclose(parts[:2], solve_with_reference(eda, 4)[:2], atol=1e-4)


def test_eda_window_grows_at_start_and_after_fault(stress):
    eda = make_eda(4, 100)
    eda.values[70 * 4 - 1] = 0.0
    lengths_s = {m.elapsed_s: m.window_s for m in collect_messages(eda, stress, "eda")}
    expected = {s: min(s, 60) for s in range(8, 70)} | {s: s - 70 for s in range(78, 101)}
    assert lengths_s == expected


def test_growing_window_publishes_responses_promptly(stress):
    responses = collect_messages(make_eda(15, 30, [(5, 0.3), (20, 0.5)]), stress, "scr")
    assert [m.onset_s for m in responses] == pytest.approx([5, 20], abs=0.5)
    assert [m.amplitude for m in responses] == pytest.approx([0.3, 0.5], rel=0.15)
    assert all(m.elapsed_s - m.onset_s <= 4 for m in responses)


def test_file_shorter_than_window_keeps_its_responses(stress, pictures):
    recording = replace(
        Recording.from_signals(truncate_signal(pictures, 50)), markers=PICTURE_MARKS
    )
    onsets_s = [m.onset_s for m in collect_messages(recording, stress, "scr")]
    assert onsets_s == pytest.approx(PICTURE_ONSETS_S, abs=0.3)
    measured, *unmeasured = collect_messages(recording, stress, "evoked")
    assert (measured.amplitude, measured.reason) == (pytest.approx(3.56, rel=0.01), None)
    assert [(m.amplitude, "ended" in m.reason) for m in unmeasured] == [(None, True)] * 3


def test_file_cut_after_last_marker_gives_latency_and_amplitude(stress, pictures):
    recording = replace(
        Recording.from_signals(truncate_signal(pictures, 137.84)), markers=PICTURE_MARKS
    )
    *complete, last = collect_messages(recording, stress, "evoked")
    assert [m.reason for m in complete] == [None] * 3
    assert (last.latency_s, last.amplitude) == pytest.approx((1.46, 1.73), rel=0.05)
    assert last.area is None and "no area" in last.reason


def test_blank_sample_loses_no_earlier_response(stress, pictures):
    eda = replace(truncate_signal(pictures, 75), values=pictures.values[:7500].copy())
    eda.values[5800] = np.nan
    onsets_s = [m.onset_s for m in collect_messages(eda, stress, "scr")]
    assert onsets_s == pytest.approx([*PICTURE_ONSETS_S, 63.0, 68.8], abs=0.3)


@pytest.mark.parametrize(("duration_s", "amplitude"), [(23, None), (25.5, None), (26.5, 0.0)])
def test_absence_of_response_needs_whole_latency_range(stress, duration_s, amplitude):
    (evoked,) = collect_messages(add_marks(make_eda(4, duration_s, []), 20), stress, "evoked")
    assert evoked.amplitude == amplitude and (evoked.reason is None) == (amplitude == 0)


def test_saturation_is_not_flushed_as_response(stress):
    eda = make_eda(15, 50, [])
    eda.values[30 * 15 :] = 25.0
    assert collect_messages(eda, stress, "scr") == []
    (evoked,) = collect_messages(add_marks(eda, 27), stress, "evoked")
    assert evoked.amplitude is None and evoked.reason


@pytest.mark.parametrize(
    "event",
    [
        Stopped("w", "eda", "stale", "the stream has closed"),
        Stopped("w", "eda", "stale", "silent", SILENCE_TIMEOUT_S, code="silent"),
        Connected("w", "eda", 4),
        BaselineReset("w"),
    ],
)
def test_interrupted_stream_flushes_pending_marker(stress, event):
    eda = make_eda(4, 27, [(22, 0.3)])
    events = [
        Connected("w", "eda", 4),
        MarkerReceived("w", 20, "tone"),
        create_chunk(eda, 0, 27),
        event,
    ]
    _, evoked = apply_events(stress, events)
    assert (evoked.latency_s, evoked.amplitude) == pytest.approx((2, 0.3), rel=0.15)


def test_marker_after_stream_closed_gets_reason(stress):
    closed = Stopped("w", "eda", "stale", "the stream has closed")
    events = [Connected("w", "eda", 4), create_chunk(make_eda(4), 0, 20), closed]
    (evoked,) = apply_events(stress, [*events, MarkerReceived("w", 30, "tone")])
    assert evoked.amplitude is None and "ended" in evoked.reason


def test_brief_silence_and_backlog_change_no_message(stress):
    eda = make_eda(4, 40, [(22, 0.3)])
    before = [Connected("w", "eda", 4), MarkerReceived("w", 20, "tone"), create_chunk(eda, 0, 23)]
    silence, backlog = (
        Stopped("w", "eda", "stale", "silent", 2.0, code="silent"),
        create_chunk(eda, 23, 40),
    )
    expected = apply_events(stress, [*before, backlog])
    assert len(expected) == 2 and apply_events(stress, [*before, silence, backlog]) == expected


def test_response_after_two_markers_is_credited_once_and_flagged(stress):
    eda = make_eda(4, 60, [(23, 0.3), (42, 0.3)])
    earlier, later, single = collect_messages(add_marks(eda, 21, 20, 40), stress, "evoked")
    assert (earlier.marker_s, earlier.amplitude) == (20, pytest.approx(0.3, rel=0.15))
    assert later.amplitude is None and "earlier marker" in later.reason
    assert [m.is_ambiguous for m in (earlier, later, single)] == [True, True, False]


@settings(max_examples=15)
@given(seed=st.integers(0, 1000), rate_hz=st.sampled_from([4, 15]), size=st.integers(1, 200))
def test_every_marker_gets_one_message_at_any_chunk_size(stress, seed, rate_hz, size):
    rng = np.random.default_rng(seed)
    eda = make_eda(rate_hz, rng.uniform(3, 90), [(s, 0.3) for s in rng.uniform(0, 90, 8)])
    eda.values[rng.integers(len(eda.values), size=2)] = rng.choice([np.nan, 0.0])
    eda.times_s[rng.integers(len(eda.values)) + 1 :] += rng.choice([0, 5])
    recording = add_marks(eda, *rng.uniform(-5, 100, 12))
    pipeline = ArrayPipeline({"eda": rate_hz}, wearer="w", phi=False)
    actual = [m for time_s, label in recording.markers for m in pipeline.mark(label, time_s)]
    for k in range(0, len(eda.values), size):
        actual += pipeline.push("eda", eda.values[k : k + size], eda.times_s[k : k + size])
    actual += pipeline.finish()
    for message in actual:
        message.t = message.elapsed_s
    expected = list(analyze_signals(recording, [stress], "w", phi=False))
    for kind in ("eda", "scr", "evoked"):
        assert [m for m in actual if m.kind == kind] == [m for m in expected if m.kind == kind]
    evoked = [m for m in expected if m.kind == "evoked"]
    assert sorted(m.marker_s for m in evoked) == sorted(time_s for time_s, _ in recording.markers)
    assert all(m.reason or m.area is not None for m in evoked)


def test_published_components_lie_between_zero_and_signal(stress, data):
    eda = read_eda(data / "stress-predict/Raw_data/S07/EDA.csv")
    hops = collect_messages(truncate_signal(eda, 1700), stress, "eda")
    assert 1636 in {m.elapsed_s for m in hops}
    for m in hops:
        assert m.tonic > 0 and m.phasic >= 0 and m.features["TonicMean"] >= 0
        assert m.tonic + m.phasic <= m.samples[-1] * 1.02 + 0.021


@pytest.mark.parametrize(
    ("components", "expected"),
    [((-0.1, 2.5), (0.5, 1.9)), ((2.0, -0.1), (1.9, 0)), ((3.0, 1.0), (2.5, 0)), ((1, 1), (1, 1))],
)
def test_bound_components_moves_excess_to_other_component(components, expected):
    assert bound_components(*components, floor=0.5, ceiling=2.5) == pytest.approx(expected)
