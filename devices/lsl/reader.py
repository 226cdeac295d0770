"""Pull the samples of one LSL stream, in a thread of its own."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pylsl
from numpy.typing import NDArray

from eccrine.core.arrays import FloatArray
from eccrine.devices.channel_mapping import AuxiliaryStream, MarkerSource, SignalSource
from eccrine.devices.lsl.clock_offset import PROBE_S, ClockOffsetEstimator
from eccrine.devices.lsl.inlet_events import EVENT_BYTES, SourceSamples, StreamMarkers
from eccrine.devices.lsl.markers import MarkerDecoder
from eccrine.devices.lsl.source_router import SourceRouter
from eccrine.devices.lsl.stream_info import StreamDescription

STALE_S = 2.0
POLL_S = 0.25
CONNECT_TIMEOUT_S = 3.0

_MAX_CHUNK_SAMPLES = 1024
# A faster stream is pulled at intervals, since a thread wake-up costs more than its samples do.
_MAX_LOW_LATENCY_HZ = 64
_MIN_PULL_INTERVAL_S, _MAX_PULL_INTERVAL_S = 0.02, 0.4
_PULL_INTERVAL_PER_STREAM_S = 0.003  # such streams then give about 300 chunks a second in all
_MAX_INLINE_S = 0.5  # a longer chunk is a backlog, and is queued so that it is measured as one
_MAX_EVENT_S, _MIN_EVENT_SAMPLES = 16.0, 64  # short events keep the queue fair during a backlog
_MAX_QUEUED_BYTES = 16 * 2**20  # of one wearer
# An inlet drops its buffer when the outlet closes, so a replay must not wait for the queue.
_MAX_QUEUED_REPLAY_BYTES = 2**30
# liblsl drops the oldest samples when its buffer is full, as in a backlog or a fast replay.
_MIN_BUFFER_S, _MIN_BUFFER_SAMPLES, _MAX_BUFFER_SAMPLES = 360, 20_000, 2_000_000

_Chunk = tuple[NDArray[Any], FloatArray]  # (sample_count, channel_count) samples, and timestamps

log = logging.getLogger(__name__)


class ReaderContext(NamedTuple):
    """What every reader shares with `InletManager`."""

    router: SourceRouter
    closing: threading.Event
    try_process_inline: Callable[[SourceSamples], bool]
    is_capturing: Callable[[], bool]
    is_visible: Callable[[str], bool]  # by the stream's uid
    count_readers: Callable[[], int]


class StreamReader:
    """One inlet. Its methods raise pylsl's `LostError` and `TimeoutError`."""

    def __init__(
        self, info: pylsl.StreamInfo, stream: StreamDescription, context: ReaderContext
    ) -> None:
        self._stream, self._context = stream, context
        # For an irregular stream, LSL measures the buffer in hundreds of samples.
        rate_hz = max(stream.rate_hz, 1) if stream.rate_hz else 100
        buffer_s = max(_MIN_BUFFER_S, _MIN_BUFFER_SAMPLES / rate_hz, (stream.replay_s or 0) + 1)
        self._inlet = pylsl.StreamInlet(
            info,
            round(min(buffer_s, _MAX_BUFFER_SAMPLES / rate_hz)),
            # Recovery would hide a loss, and could reconnect to another wearer's identical stream.
            recover=False,
            processing_flags=pylsl.proc_clocksync,
            as_numpy=True,
        )
        # Measured before subscribing, since the first pull would block on it while samples pile up.
        self._correction_s = self._inlet.time_correction(CONNECT_TIMEOUT_S)
        self._clock = ClockOffsetEstimator()
        if stream.replay_s is not None:
            self._clock.assume_zero_offset()

    def read_signals(
        self,
        sources: Sequence[SignalSource],
        find_auxiliary: Callable[[], tuple[str, AuxiliaryStream] | None] = lambda: None,
    ) -> bool:
        """Queue the samples of `sources` and, while capturing, the raw samples.

        `find_auxiliary` returns the queue key and owner of the raw samples while no source is open.
        Returns True when the samples are no longer needed, and False when the stream has ended.
        """
        context, clock, router = self._context, self._clock, self._context.router
        usable = [source for source in sources if not source.error_message]
        primaries = [source for source in usable if source.spec.is_primary]
        is_low_latency = bool(primaries) and all(map(_is_slow, primaries))
        rate_hz = min((source.rate_hz for source in primaries or usable), default=0)
        event_size = max(round(_MAX_EVENT_S * rate_hz), _MIN_EVENT_SAMPLES)
        pending: list[_Chunk] = []  # until the clock's offset is known
        last_received_s, is_silent, probe_deadline_s = time.monotonic(), False, math.inf
        reported_warning = None

        def flush_pending_chunks() -> None:
            for samples, sent_s in pending:
                timestamps_s = sent_s + clock.offset_s if clock.offset_s else sent_s
                is_inline = is_low_latency and len(samples) <= _MAX_INLINE_S * rate_hz + 1
                for start in range(0, len(samples), event_size):
                    span = slice(start, start + event_size)
                    for source in usable:
                        values = source.extract_values(samples[span])
                        event = SourceSamples(source, timestamps_s[span], values)
                        is_offered = is_inline and source in primaries
                        if not (is_offered and context.try_process_inline(event)):
                            router.put_samples(event)
                if context.is_capturing():
                    router.put_raw_samples(
                        self._stream, sources, find_auxiliary(), timestamps_s, samples
                    )
            pending.clear()

        queue_keys = router.list_wearers(primaries)
        try:
            for chunk in self._iter_chunks(is_low_latency):
                now_s = time.monotonic()
                if len(chunk[1]):
                    pending.append(chunk)
                    last_received_s, is_silent = now_s, False
                    probe_deadline_s = min(probe_deadline_s, now_s + PROBE_S)
                has_timed_out = not is_silent and now_s - last_received_s >= STALE_S - POLL_S
                if (
                    clock.offset_s is None
                    and pending
                    and (has_timed_out or now_s >= probe_deadline_s)
                ):
                    clock.assume_zero_offset()
                if clock.warning and clock.warning != reported_warning:
                    reported_warning = clock.warning
                    for source in usable:
                        router.put_warning(source, clock.warning)
                if clock.offset_s is not None:
                    flush_pending_chunks()
                if has_timed_out:
                    is_silent = True
                    for source in usable:
                        router.put_silence(source)
                if not primaries:
                    queue_keys = router.list_wearers(usable)
                    if not queue_keys and context.is_capturing():
                        auxiliary = find_auxiliary()
                        queue_keys = [s.wearer for s in sources if s.spec.is_primary]
                        queue_keys += auxiliary[:1] if auxiliary else ()
                    if not queue_keys:
                        return True
                self._wait_for_queue_capacity(queue_keys)
        finally:
            flush_pending_chunks()
        return False

    def read_markers(self, source: MarkerSource, decoder: MarkerDecoder) -> None:
        """Queue the stream's markers until it ends."""
        clock, stream, queue_key = self._clock, self._stream, (source.wearers or [""])[0]
        reported_warning = None
        for samples, timestamps_s in self._iter_chunks(stream.rate_hz <= _MAX_LOW_LATENCY_HZ):
            if clock.warning != reported_warning:
                log.warning("%r: %s", stream.name, reported_warning := clock.warning)
            if markers := decoder.decode_markers(timestamps_s + (clock.offset_s or 0.0), samples):
                times_s, labels = zip(*markers, strict=True)
                event = StreamMarkers(source.wearers, np.array(times_s), [*labels], stream.bundle)
                self._context.router.events.put(queue_key, event, EVENT_BYTES * len(labels))
            self._wait_for_queue_capacity([queue_key])

    def _iter_chunks(self, is_low_latency: bool) -> Iterator[_Chunk]:
        """Yield what has arrived, or an empty chunk after `POLL_S`, until the stream ends."""
        context, inlet = self._context, self._inlet
        inlet.open_stream(CONNECT_TIMEOUT_S)
        last_received_s = time.monotonic()
        while not context.closing.is_set():
            if not is_low_latency:
                samples, timestamps_s = inlet.pull_chunk(0.0, _MAX_CHUNK_SAMPLES)
            if is_low_latency or not len(timestamps_s):
                samples, timestamps_s = self._wait_for_chunk()
            if len(timestamps_s):
                last_received_s = time.monotonic()
                if self._stream.replay_s is None:
                    # LSL adds the other host's correction to Unix timestamps too, wrongly.
                    now_s = pylsl.local_clock()
                    self._clock.observe(
                        timestamps_s, now_s, now_s - time.time() - self._correction_s
                    )
            elif time.monotonic() - last_received_s > STALE_S and not context.is_visible(
                self._stream.uid
            ):
                return  # a host that loses power never closes its connection
            yield samples, timestamps_s
            if not is_low_latency and 0 < len(timestamps_s) < _MAX_CHUNK_SAMPLES:
                interval_s = _PULL_INTERVAL_PER_STREAM_S * context.count_readers()
                time.sleep(min(max(interval_s, _MIN_PULL_INTERVAL_S), _MAX_PULL_INTERVAL_S))
        # What arrived since the last pull still belongs in a recording.
        yield inlet.pull_chunk(0.0, max(inlet.samples_available(), _MAX_CHUNK_SAMPLES))

    def _wait_for_chunk(self) -> _Chunk:
        """Pull as pylsl's `min_samples=1` does, but without its second pull for a single sample."""
        samples, timestamps_s = self._inlet.pull_chunk(POLL_S, 1)
        if len(timestamps_s) and self._inlet.samples_available():
            rest, rest_s = self._inlet.pull_chunk(0.0, _MAX_CHUNK_SAMPLES - 1)
            return np.concatenate((samples, rest)), np.concatenate((timestamps_s, rest_s))
        return samples, timestamps_s

    def _wait_for_queue_capacity(self, queue_keys: Sequence[str]) -> None:
        limit = _MAX_QUEUED_BYTES if self._stream.replay_s is None else _MAX_QUEUED_REPLAY_BYTES
        events, closing = self._context.router.events, self._context.closing
        while max(map(events.get_queued_size, queue_keys)) > limit:
            if closing.wait(_MIN_PULL_INTERVAL_S):
                return


def _is_slow(source: SignalSource) -> bool:
    """Return whether the rate, or the kind's least for an irregular stream, allows low latency."""
    min_rate_hz, _ = source.spec.rate_range_hz or (0.0, 0.0)
    return (source.rate_hz or min_rate_hz) <= _MAX_LOW_LATENCY_HZ
