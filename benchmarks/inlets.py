"""Simulated wearers on loopback: discovery time and the CPU cost of reading."""

import multiprocessing
import queue
import time
from collections import Counter
from contextlib import closing, suppress

import numpy as np
import pylsl

from eccrine.devices.lsl.discovery import InletManager
from eccrine.devices.lsl.inlet_events import SourceOpened, SourceSamples
from eccrine.devices.lsl.outlets import OutletGroup
from eccrine.devices.roster import Roster
from eccrine.stream.daemon.wearer_names import WearerNameResolver

EMOTIV = "AF3 F7 F3 FC5 T7 P7 O1 O2 P8 T8 FC6 F4 F8 AF4".split()  # noqa: SIM905
RATES_HZ = {"eda": 15, "ecg": 256, "eeg": 256}
MEASURED_S = 10
FORK = multiprocessing.get_context("fork")


def send_samples(wearers, kinds, stop):
    streams = []
    for k in range(wearers):
        bundle = OutletGroup(f"p{k}", f"device{k}", kinds)
        for kind in kinds:
            labels = EMOTIV if kind == "eeg" else [kind]
            streams.append(
                (kind, len(labels), bundle.create_signal_outlet(kind, RATES_HZ[kind], labels))
            )
    started_s, sent = pylsl.local_clock(), dict.fromkeys(kinds, 0)
    while not stop.wait(0.015):
        due = {kind: int((pylsl.local_clock() - started_s) * RATES_HZ[kind]) for kind in kinds}
        for kind, channel_count, outlet in streams:
            if due[kind] > sent[kind]:
                outlet.push_chunk(np.ones((due[kind] - sent[kind], channel_count)))
        sent = due


def measure_inlets(wearers, kinds):
    stop, resolver, names, counts = FORK.Event(), WearerNameResolver(), [], Counter()
    sender = FORK.Process(target=send_samples, args=(wearers, kinds, stop))
    sender.start()

    def consume_events(is_done):
        while not is_done():
            with suppress(queue.Empty):
                match inlets.events.get(timeout=0.1):
                    case SourceOpened(source):
                        names.append(resolver.add_source(source))
                    case SourceSamples(_, _, values):
                        counts.update(events=1, samples=len(values))

    try:
        with closing(InletManager(Roster())) as inlets:
            outlets, started = wearers * len(kinds), time.monotonic()
            consume_events(lambda: len(names) == outlets or time.monotonic() > started + 60)
            discovered_s = time.monotonic()
            consume_events(lambda: time.monotonic() > discovered_s + 2)
            counts.clear()
            cpu_s, since = time.process_time(), time.monotonic()
            consume_events(lambda: time.monotonic() > since + MEASURED_S)
            cpu_s = time.process_time() - cpu_s
    finally:
        stop.set()
        sender.join()
    expected = MEASURED_S * wearers * sum(RATES_HZ[kind] for kind in kinds)
    print(
        f"{wearers} wearers with {', '.join(kinds)}: {len(names)} of {outlets} outlets found in "
        f"{discovered_s - started:.1f} s, under {len(set(names))} names; reading "
        f"{counts['samples'] / expected:.1%} of their samples in "
        f"{counts['events'] / MEASURED_S:.0f} "
        f"chunks a second takes {cpu_s / MEASURED_S:.0%} of a core"
    )


if __name__ == "__main__":
    # Each case is forked before LSL starts its threads, and shares this process's LSL session.
    for case in [(40, ["eda", "ecg", "eeg"]), (100, ["eda"])]:
        process = FORK.Process(target=measure_inlets, args=case)
        process.start()
        process.join()
