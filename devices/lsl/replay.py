"""Replay a recording as LSL streams."""

import threading
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pylsl
from numpy.typing import NDArray

from eccrine.core.arrays import FloatArray
from eccrine.core.signals import Recording
from eccrine.devices.lsl.outlets import OutletGroup

_POLL_S = 0.02
_CONSUMER_TIMEOUT_S = 3.0  # how long the first consumer has to connect to the other streams
_MIN_PUSH_INTERVAL_S = 0.01
# A larger push would still be in transit when the outlet closes.
_MAX_PUSH_SAMPLES = 2000
# An inlet discards what it has not yet pulled when its outlet closes.
_LINGER_S = 2.0
# A consumer's elapsed time starts at the first sample that it receives, of whichever stream.
_FIRST_SAMPLE_LEAD_S = 0.3


def restrict_lsl_to_loopback() -> None:
    """Confine this process's LSL discovery to itself, over loopback. Call before any other use."""
    pylsl.set_config_content(build_loopback_config(f"eccrine-{uuid.uuid4()}"))


def build_loopback_config(session: str) -> str:
    """Return an lsl_api.cfg that limits discovery to local processes with the same `session`."""
    return (
        "[ports]\nIPv6 = disable\nPortRange = 512\n"
        "[multicast]\nResolveScope = machine\nListenAddress = 127.0.0.1\n"
        "MachineAddresses = {127.0.0.1}\n"
        f"[lab]\nKnownPeers = {{127.0.0.1}}\nSessionID = {session}\n"
        "[log]\nlevel = -3\n"
    )


class _ReplayStream:
    def __init__(
        self, outlet: pylsl.StreamOutlet, times_s: FloatArray, values: NDArray[Any]
    ) -> None:
        self.outlet, self._times_s, self._values = outlet, times_s, values
        self._due_s = np.fmax.accumulate(np.nan_to_num(times_s))  # timestamps may decrease
        self._sent_count = 0

    def get_due_time(self, offset: int = 0) -> float:
        """Return the time of the sample `offset` after the next one, or infinity past the end."""
        index = self._sent_count + offset
        return float(self._due_s[index]) if index < len(self._due_s) else np.inf

    def push_due_samples(self, played_s: float, origin_s: float) -> None:
        due = slice(self._sent_count, int(np.searchsorted(self._due_s, played_s, side="right")))
        if due.stop > due.start:
            self.outlet.push_chunk(self._values[due], (origin_s + self._times_s[due]).tolist())
            self._sent_count = due.stop


def replay_recording(
    recording: Recording,
    wearer: str,
    *,
    speed: float = 1.0,
    backlog_s: float = 0.0,
    stop: threading.Event | None = None,
    progress: Callable[[float], object] = lambda played_s: None,
) -> None:
    """Wait for a consumer, then send every sample, with the recording's own timestamp spacing.

    The first `backlog_s` are sent at once, with timestamps in the past. `progress` receives the
    number of seconds sent.
    """
    stop = stop or threading.Event()
    duration_s = recording.duration_s
    outlets = OutletGroup(wearer, f"eccrine-{wearer}", [*recording.signals], replay_s=duration_s)
    streams = [
        _ReplayStream(
            outlets.create_signal_outlet(kind, signal.rate_hz, signal.channel_names),
            signal.times_s,
            signal.values,
        )
        for kind, signal in recording.signals.items()
    ]
    if recording.markers:
        times_s, labels = zip(*sorted(recording.markers), strict=True)
        # First, so that a marker is sent before the samples that follow it.
        streams.insert(
            0,
            _ReplayStream(
                outlets.create_marker_outlet(), np.array(times_s), np.array(labels, object)
            ),
        )
    _wait_for_consumers([stream.outlet for stream in streams], stop)

    origin_s = pylsl.local_clock() - backlog_s
    start_times_s = {signal.times_s[0] for signal in recording.signals.values()}
    if len(start_times_s) > 1:
        for stream in streams:
            stream.push_due_samples(min(start_times_s), origin_s)
        stop.wait(_FIRST_SAMPLE_LEAD_S)
    started_s = time.monotonic()
    while not stop.is_set():
        clock_s = backlog_s + (time.monotonic() - started_s) * speed
        played_s = min(clock_s, *(stream.get_due_time(_MAX_PUSH_SAMPLES) for stream in streams))
        for stream in streams:
            stream.push_due_samples(played_s, origin_s)
        progress(min(played_s, duration_s))
        next_s = min(stream.get_due_time() for stream in streams)
        if next_s == np.inf:
            stop.wait(_LINGER_S)
            return
        stop.wait(max((next_s - clock_s) / speed, _MIN_PUSH_INTERVAL_S))


def _wait_for_consumers(outlets: Sequence[pylsl.StreamOutlet], stop: threading.Event) -> None:
    deadline_s = np.inf
    while time.monotonic() < deadline_s and not stop.wait(_POLL_S):
        has_consumers = [outlet.have_consumers() for outlet in outlets]
        if all(has_consumers):
            return
        if any(has_consumers):
            deadline_s = min(deadline_s, time.monotonic() + _CONSUMER_TIMEOUT_S)
