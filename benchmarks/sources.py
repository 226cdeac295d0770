"""Send real recordings over LSL in real time, as any number of wearers."""

import heapq
import threading
from functools import cache

import numpy as np
import pylsl
from scipy.signal import resample_poly

from benchmarks import DATA
from eccrine.devices.formats.loader import read_recording
from eccrine.devices.lsl.outlets import OutletGroup
from eccrine.devices.simulator import ELECTRODES
from tests.helpers.support import load_real_recordings

BACKLOG_S = 125
_SUBSTITUTE_ELECTRODES = {"AF3": "Fp1", "AF4": "Fp2", "FC5": "C3", "FC6": "C4"}
_PUSHES_HZ = 8
_WRISTBAND_COUNT = 10


@cache
def _load_eda():
    return [x for x in load_real_recordings(DATA, 4) if len(x) > 4 * 1500]


@cache
def _load_ecg_and_eeg():
    signals = read_recording(DATA / "eegmat/Subject00_1.edf").signals
    columns = [
        signals["eeg"].channel_names.index(_SUBSTITUTE_ELECTRODES.get(x, x)) for x in ELECTRODES
    ]
    pair = signals["ecg"].values[:90_000], signals["eeg"].values[:90_000, columns]
    return [resample_poly(values, 256, 500) for values in pair]


@cache
def load_wristband(index):
    """Return (rate_hz, values, channel_names) of an Empatica E4, by kind."""
    path = sorted(DATA.glob("e4-archives/stress-predict/*.zip"))[index]
    signals = read_recording(path, kinds=("eda", "ppg", "acc", "temp")).signals
    return {
        kind: (round(x.rate_hz), x.values[round(200 * x.rate_hz) :], x.channel_names)
        for kind, x in signals.items()
    }


class Sender:
    """Loops one signal. Each sample's timestamp is its scheduled time."""

    def __init__(self, outlet, rate_hz, values):
        self.outlet, self.rate_hz, self.values, self.sent_count = outlet, rate_hz, values, 0

    def push(self, origin_s):
        """Send the samples that are due, and return the LSL time of the next push."""
        due = int((pylsl.local_clock() - origin_s) * self.rate_hz + 1e-6) + 1
        index, self.sent_count = np.arange(self.sent_count, due), due
        if len(index):
            samples = self.values[index % len(self.values)]
            self.outlet.push_chunk(samples, (origin_s + index / self.rate_hz).tolist())
        size = max(self.rate_hz // _PUSHES_HZ, 1)
        return origin_s + ((due // size + 1) * size - 1) / self.rate_hz


def create_senders(k, *, all_signals=False):
    """Create wearer `k`'s senders: EDA and, with `all_signals`, ECG and EEG."""
    signals = {"eda": (4, _load_eda()[k % len(_load_eda())][4 * 200 :], ())}
    if all_signals:
        ecg, eeg = _load_ecg_and_eeg()
        signals |= {"ecg": (256, ecg, ()), "eeg": (256, eeg, ELECTRODES)}
    return _create_group(k, signals)


def create_wristband_senders(k):
    """Create wearer `k`'s senders of an Empatica E4's EDA, PPG, acceleration and temperature."""
    return _create_group(k, load_wristband(k % _WRISTBAND_COUNT))


def _create_group(k, signals):
    group = OutletGroup(f"p{k}", f"device-{k}", list(signals))
    return [
        Sender(group.create_signal_outlet(kind, rate_hz, channel_names), rate_hz, values)
        for kind, (rate_hz, values, channel_names) in signals.items()
    ]


def run_senders(wearers, stop: threading.Event, backlog_s=BACKLOG_S, stagger_s=0.2):
    """Send until `stop` is set. Each wearer starts with a backlog, at a random phase."""
    senders, rng = [], np.random.default_rng(0)
    for k, wearer_senders in enumerate(wearers):
        assert all(x.outlet.wait_for_consumers(120) for x in wearer_senders), (
            f"wearer {k} was not found"
        )
    now_s, due = pylsl.local_clock(), []
    for k, wearer_senders in enumerate(wearers):
        start_s = now_s + k * stagger_s + rng.random()
        for sender in wearer_senders:
            heapq.heappush(due, (start_s, len(senders), start_s - backlog_s))
            senders.append(sender)
    while not stop.wait(max(due[0][0] - pylsl.local_clock(), 0)):
        _, k, origin_s = due[0]
        heapq.heapreplace(due, (senders[k].push(origin_s), k, origin_s))
