"""Real LSL outlets, and a log of the events of an `InletManager`."""

import queue
import time
import weakref
from contextlib import closing, contextmanager

import numpy as np
import pylsl

from eccrine.devices.lsl.discovery import InletManager
from eccrine.devices.lsl.inlet_events import SourceOpened, SourceSamples, SourceWarning
from eccrine.devices.roster import Roster

OUTLETS = weakref.WeakSet()


def create_outlet(
    name, kind, rate_hz, source_id="", labels=None, unit=None, buffered_s=360, **options
):
    """`labels` may be a count. Unknown `options` become elements of the description."""
    form, key, types = (
        options.pop("form", "double64"),
        options.pop("key", "label"),
        options.pop("types", ""),
    )
    count = labels if isinstance(labels, int) else len(labels or [""])
    info = pylsl.StreamInfo(name, kind, count, rate_hz, form, source_id)
    if isinstance(labels, list):
        channels = info.desc().append_child("channels")
        for label in labels:
            channel = channels.append_child("channel")
            for element, text in {key: label, "unit": unit, "type": types}.items():
                if text:
                    channel.append_child_value(element, text)
    for element, text in options.items():
        info.desc().append_child_value(element, text)
    OUTLETS.add(outlet := pylsl.StreamOutlet(info, max_buffered=buffered_s))
    return outlet


class InletEventLog:
    def __init__(self, inlets):
        self.inlets, self.events = inlets, []

    def wait_until(self, condition, timeout_s=30):
        deadline = time.monotonic() + timeout_s
        while not (result := condition()):
            assert time.monotonic() < deadline, f"the last events were {self.events[-3:]}"
            try:
                self.events.append(self.inlets.events.get(timeout=0.05))
                while True:
                    self.events.append(self.inlets.events.get(0))
            except queue.Empty:
                pass
        return result

    def filter_events(self, event_type, source=None):
        matches = [event for event in self.events if isinstance(event, event_type)]
        return [event for event in matches if source is None or event.source is source]

    def wait_for_source(self, name, kind="eda"):
        def find_source():
            opened = (event.source for event in self.filter_events(SourceOpened))
            return next((s for s in opened if (s.name, s.kind) == (name, kind)), None)

        return self.wait_until(find_source)

    def wait_for_samples(self, source, count):
        """Return (timestamps_s, values) once `count` samples have arrived."""
        self.wait_until(
            lambda: sum(len(e.values) for e in self.filter_events(SourceSamples, source)) >= count
        )
        chunks = self.filter_events(SourceSamples, source)
        return tuple(np.concatenate([chunk[k] for chunk in chunks]) for k in (1, 2))

    def get_warnings(self, source):
        return " ".join(event.text for event in self.filter_events(SourceWarning, source))


@contextmanager
def open_inlets(config=None):
    with closing(InletManager(config or Roster())) as inlets:
        yield InletEventLog(inlets)


def create_eda_outlet(name, rate_hz=4, source_id="", unit=None):
    return create_outlet(name, "EDA", rate_hz, source_id, ["EDA"], unit)


def send_signal(stream, eda, size, start_s=1000.0, convert=lambda values: values):
    assert stream.wait_for_consumers(30)
    for start in range(0, len(eda.values), size):
        chunk = slice(start, start + size)
        stream.push_chunk(convert(eda.values[chunk]), list(start_s + eda.times_s[chunk]))
