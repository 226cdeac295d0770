"""Markers from LSL to a manifest, across reconnections."""

import numpy as np
import pandas as pd
import pylsl

from eccrine.devices.lsl.inlet_events import StreamMarkers
from tests.helpers.lsl import create_eda_outlet, create_outlet, open_inlets
from tests.helpers.support import make_eda


def test_absent_and_late_wearers_get_the_same_manifest_labels(run, cli, tmp_path):
    daemon, eda = run("--record", tmp_path, "--no-phi"), make_eda(4, 130)
    listener, origin_s = daemon.listener, pylsl.local_clock()
    streams = {name: create_eda_outlet(name) for name in ("stays", "returns")}
    keyboard = create_outlet("Keyboard", "Text", 0, form="string")

    def send_eda(wearer, start_s, end_s):
        assert streams[wearer].wait_for_consumers(30)
        span = slice(4 * start_s, 4 * end_s)
        streams[wearer].push_chunk(eda.values[span], list(origin_s + eda.times_s[span]))
        elapsed_s = end_s - start_s if wearer == "late" else end_s
        listener.wait_for_message(wearer=wearer, kind="state", elapsed_s=elapsed_s)

    def send_markers(markers):
        cues = create_outlet("cues", "Markers", 0, form="string")  # a new connection each time
        assert cues.wait_for_consumers(30)
        for label, time_s in markers.items():
            cues.push_sample([label], origin_s + time_s)
            listener.wait_for_message(wearer="stays", kind="marker", label=label)

    for wearer in streams:
        send_eda(wearer, 0, 40)
    send_markers({"rest": 5})
    del streams["returns"]
    listener.wait_for_message(wearer="returns", reason="the stream has closed")
    send_markers({"task": 41, "tone": 49})
    streams |= {name: create_eda_outlet(name) for name in ("returns", "late")}
    for wearer, start_s in {"stays": 40, "returns": 42, "late": 50}.items():
        send_eda(wearer, start_s, 130)
    assert not keyboard.have_consumers()
    daemon.terminate()
    listener.wait_for_message(wearer="late", reason="the daemon has stopped")
    assert daemon.wait(10) == 0

    evoked = [
        m for m in listener.received_messages if (m["kind"], m["wearer"]) == ("evoked", "late")
    ]
    assert all(message["amplitude"] is None and message["reason"] for message in evoked)
    assert cli("dataset", "recording", tmp_path, "--labels", "rest,task")[0] == 0
    rows = pd.read_csv(tmp_path / "manifest.csv").round(1)
    spans = {
        subject: group[["label", "start_s", "end_s"]].to_numpy().tolist()
        for subject, group in rows.groupby("subject")
    }
    assert spans["stays"] == spans["returns"] == [["rest", 5, 41], ["task", 41, 130]]
    assert spans["late"] == [["task", 0, 80]]


def test_reconnected_trigger_line_does_not_repeat_its_marker():
    with open_inlets() as received:
        for count, codes in enumerate([[0, 3, 3], [3, 3, 5]], 1):
            line = create_outlet("trigger", "Markers", 50, form="float32")
            assert line.wait_for_consumers(30)
            line.push_chunk(np.array(codes, np.float32))
            received.wait_until(
                lambda count=count: len(received.filter_events(StreamMarkers)) >= count
            )
            del line
    assert [
        label for markers in received.filter_events(StreamMarkers) for label in markers.labels
    ] == [
        "3",
        "5",
    ]
