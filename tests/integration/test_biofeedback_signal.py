"""`arousal` and dropouts, from an LSL outlet to a ZeroMQ subscriber."""

import json

import pylsl

from tests.helpers.lsl import create_outlet
from tests.helpers.support import make_eda


def connect_outlet(daemon, rate_hz):
    outlet = create_outlet("band", "EDA", rate_hz, "band", ["EDA"], "uS")
    daemon.wait_for("has joined")
    assert outlet.wait_for_consumers(20)
    return outlet


def test_index_starts_within_5_s_and_rises_within_1_5_s_of_an_onset(run):
    daemon, eda, onset_s = run("--no-phi"), make_eda(16, 6, [(4, 0.3)]), 4
    outlet, listener = connect_outlet(daemon, 16), daemon.listener
    start_s, arrivals = pylsl.local_clock(), []
    for time_s, value in zip(eda.times_s, eda.values, strict=True):
        outlet.push_sample([value], start_s + time_s)
        while (remaining_s := start_s + time_s + 1 / 16 - pylsl.local_clock()) > 0:
            if listener.socket.poll(1000 * remaining_s):
                topic, body = listener.socket.recv_multipart()
                if topic.startswith(b"arousal/"):
                    arrivals.append((pylsl.local_clock() - start_s, json.loads(body)["index"]))
    first_s = next(time_s for time_s, index in arrivals if index is not None)
    risen_s = next(time_s for time_s, index in arrivals if (index or 0) > 0.2)
    print(f"first index after {first_s:.2f} s; over 0.2 {risen_s - onset_s:.2f} s after the onset")
    assert first_s < 5 and 0 < risen_s - onset_s < 1.5


def test_silence_with_lost_samples_does_not_empty_the_window(run):
    daemon, eda = run("--no-phi"), make_eda(4, 140)
    outlet, start_s = connect_outlet(daemon, 4), pylsl.local_clock() - 130
    outlet.push_chunk(eda.values[:520, None].tolist(), list(start_s + eda.times_s[:520]))
    daemon.listener.wait_for_message(kind="state", status="stale")
    outlet.push_chunk(eda.values[536:, None].tolist(), list(start_s + eda.times_s[536:]))
    for elapsed_s in (135, 140):
        assert daemon.listener.wait_for_message(kind="state", elapsed_s=elapsed_s)["status"] == "ok"
