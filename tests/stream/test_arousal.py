import numpy as np
import pytest

from eccrine.stream.events import BaselineReset, Chunk, Connected
from eccrine.stream.session import Session
from tests.helpers.support import collect_messages, make_eda, process_in_chunks


def get_column(messages, name):
    return np.array([getattr(message, name) for message in messages], float)


@pytest.mark.parametrize("rate_hz", [2, 4, 15, 128])
def test_messages_come_at_4_hz_with_an_index_within_3_s(stress, rate_hz):
    messages = collect_messages(make_eda(rate_hz, 10), stress, "arousal")
    assert [m.elapsed_s for m in messages] == list(np.arange(1, 41) / 4)
    assert [m.reason_code for m in messages] == ["warming_up"] * 8 + [None] * 32
    assert get_column(messages[8:], "eda") == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize("rate_hz", [4, 15, 128])
def test_index_rises_within_1_5_s_of_an_onset_and_recovers(stress, rate_hz):
    messages = collect_messages(make_eda(rate_hz, 80, [(30, 0.3)]), stress, "arousal")
    index = {m.elapsed_s: m.index for m in messages}
    assert index[30] < 0.1 and index[31.5] > 0.4 and index[80] < 0.1
    assert np.nanmax(get_column(messages, "phasic")) == pytest.approx(0.3, rel=0.15)


@pytest.mark.parametrize("rate_hz", [4, 8, 64])
@pytest.mark.parametrize("noise", [0.001, 0.004, 0.03])
def test_index_stays_under_0_2_on_noise(stress, rate_hz, noise):
    messages = collect_messages(make_eda(rate_hz, 120, [], noise), stress, "arousal")
    assert np.nanmax(get_column(messages, "index")) < 0.2


def test_fields_are_null_without_contact_and_its_return_is_no_response(stress):
    eda = make_eda(4, 60, [])
    eda.values[80:120] = 0
    messages = collect_messages(eda, stress, "arousal")
    fields = {(m.eda, m.phasic, m.index, m.reason_code) for m in messages[80:120]}
    assert fields == {(None, None, None, "no_contact")}
    assert get_column(messages[130:], "index").max() < 0.1


def test_rebound_of_a_motion_artefact_is_no_response(stress):
    eda = make_eda(15, 50, [])
    eda.values[30 * 15 : 34 * 15] -= 1
    messages = collect_messages(eda, stress, "arousal")
    assert "motion" in {m.reason_code for m in messages}
    assert np.nanmax(get_column(messages, "index")) < 0.2


@pytest.mark.parametrize("rate_hz", [4, 15])
def test_messages_are_in_time_order_for_any_chunk_size(stress, rate_hz):
    eda = make_eda(rate_hz, 20, [(9, 0.3)])
    single, whole = (process_in_chunks([stress], eda, size) for size in (1, 1000))
    assert single == whole
    assert np.diff(get_column(whole, "elapsed_s")).min() >= 0


def test_index_is_scaled_by_the_person_s_range_until_a_reset():
    active = make_eda(4, 200, [(onset_s, 1.0) for onset_s in range(10, 140, 10)])
    quiet = make_eda(4, 30, [(20, 0.1)])

    def get_peak_index(*events):
        session = Session([])
        for event in (Connected("w", "eda", 4), *events):
            list(session.apply(event))
        outputs = session.apply(Chunk("w", "eda", 200 + quiet.times_s, quiet.values))
        return np.nanmax(get_column([m for m in outputs if m.kind == "arousal"], "index"))

    history = Chunk("w", "eda", active.times_s, active.values)
    assert get_peak_index(history, BaselineReset("w")) == pytest.approx(get_peak_index())
    assert get_peak_index(history) < get_peak_index() / 3
