"""A swap must leave no hop without a state, and publish none twice."""

from dataclasses import replace

import msgspec
import pytest

from eccrine.stream.events import Chunk, Connected, ModelSwapped, Stopped
from eccrine.stream.session import Session
from tests.helpers.support import make_eda


def copy_model(model, **config_changes):
    feature_config = msgspec.structs.replace(model.header.feature_config, **config_changes)
    header = msgspec.structs.replace(model.header, name="new", feature_config=feature_config)
    return replace(model, header=header)


def collect_states(old_model, new_model, swap_s, duration_s, *, is_paused=False):
    eda, session = make_eda(4, duration_s), Session([old_model], phi=False)
    seconds = zip(eda.times_s.reshape(-1, 4), eda.values.reshape(-1, 4), strict=True)
    events = [Connected("w", "eda", 4), *(Chunk("w", "eda", *second) for second in seconds)]
    events.insert(1 + swap_s, ModelSwapped("stress", new_model))
    if is_paused:
        events.insert(1 + swap_s, Stopped("w", "eda", "stale", "silent", 2.0, code="silent"))
    messages = [message for event in events for message in session.apply(event)]
    states = [x for x in messages if x.kind == "state" and x.status != "stale"]
    assert [state.elapsed_s for state in states] == list(range(1, duration_s + 1))
    return states


def test_model_with_equal_features_takes_over_at_next_hop(stress):
    states = collect_states(stress, copy_model(stress), 125, 130)
    assert [(x.model, x.status) for x in states[124:126]] == [("stress", "ok"), ("new", "ok")]


@pytest.mark.parametrize("is_paused", [False, True])
def test_old_model_serves_until_new_features_are_calibrated(stress, is_paused):
    states = collect_states(
        stress, copy_model(stress, scr_threshold=0.05), 125, 260, is_paused=is_paused
    )
    assert {state.status for state in states[124:]} == {"ok"}
    first_s = next(state.elapsed_s for state in states if state.model == "new")
    assert first_s == pytest.approx(125 + 120, abs=1)


def test_model_that_has_no_estimate_is_replaced_immediately(stress):
    states = collect_states(stress, copy_model(stress, scr_threshold=0.05), 30, 35)
    assert [state.model for state in states[29:31]] == ["stress", "new"]
