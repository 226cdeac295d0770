"""Event-related measures beside NeuroKit2's, on its own example of four pictures."""

from dataclasses import replace

import neurokit2 as nk

from benchmarks import DATA
from eccrine.core.signals import EventMarker
from eccrine.devices.formats.loader import read_recording
from eccrine.models.artifact import load_model
from tests.helpers.support import collect_messages

ONSETS = [1024, 4958, 9224, 12984]
LABELS = ["negative", "neutral", "neutral", "negative"]

path = DATA / "device-files/neurokit2/bio_eventrelated_100hz.csv"
markers = tuple(EventMarker(k / 100, label) for k, label in zip(ONSETS, LABELS, strict=True))
recording = replace(read_recording(path, rate_hz=100), markers=markers)
signals, _ = nk.eda_process(recording.signals["eda"].values, 100)
epochs = nk.epochs_create(signals, ONSETS, 100, epochs_start=-0.1, epochs_end=7)
peer_rows = nk.eda_eventrelated(epochs, silent=True).itertuples()
for evoked, peer in zip(
    collect_messages(recording, load_model("stress"), "evoked"), peer_rows, strict=True
):
    print(
        f"{evoked.marker_s:6.2f} s {evoked.label:8}"
        f" latency {evoked.latency_s or float('nan'):.2f} s,"
        f" amplitude {evoked.amplitude:.2f} µS, area {evoked.area:.2f} µS·s;"
        f" NeuroKit2 onset {peer.SCR_Peak_Amplitude_Time - peer.SCR_RiseTime:.2f} s,"
        f" peak at {peer.SCR_Peak_Amplitude_Time:.2f} s, amplitude {peer.SCR_Peak_Amplitude:.2f} µS"
    )
