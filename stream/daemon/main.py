"""The daemon: every discovered LSL stream, through its wearer's pipeline, to ZeroMQ."""

import queue
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

import pylsl

from eccrine.devices.channel_mapping import IgnoredStream
from eccrine.devices.lsl.discovery import InletManager
from eccrine.devices.lsl.inlet_events import InletEvent, RawSamples, SourceSamples
from eccrine.devices.roster import Roster
from eccrine.models.base import Model
from eccrine.stream import phi
from eccrine.stream.daemon.baseline_store import BaselineFile, BaselineStore
from eccrine.stream.daemon.connections import ConnectionManager
from eccrine.stream.daemon.control_server import ControlServer
from eccrine.stream.daemon.error_counter import ErrorCounter
from eccrine.stream.daemon.lsl_output import LslOutput
from eccrine.stream.daemon.outputs import OutputDispatcher, OutputSink
from eccrine.stream.daemon.recording_manager import RecordingManager
from eccrine.stream.daemon.request_handler import RequestHandler
from eccrine.stream.daemon.session_pool import SessionPool
from eccrine.stream.daemon.session_runner import SessionOptions
from eccrine.stream.daemon.warmup import warm_up_kernels
from eccrine.stream.events import BaselineReset, Event, WearerRemoved
from eccrine.stream.messages import Message, Status, build_topic
from eccrine.stream.transport.auth import CurveAuthenticator
from eccrine.stream.transport.publisher import Publisher

_HEARTBEAT_INTERVAL_S = 1.0
_HEARTBEATS_PER_SAVE = 10
_POLL_INTERVAL_S = 0.1
# At shutdown, queued samples are processed for this long. The rest are only recorded.
_DRAIN_PROCESSING_S = 0.1


class DaemonOptions(NamedTuple):
    """The settings of `eccrine run`, which docs/operations.md and docs/study.md describe."""

    phi: bool = True
    record: bool = False  # from the start
    recording_directory: Path = Path("recordings")
    state_directory: Path | None = None
    control: str = "tcp://127.0.0.1:*"
    lsl_out: bool = False
    osc: Sequence[str] = ()
    websocket_port: int | None = None
    websocket_origins: Sequence[str] = ()
    authenticator: CurveAuthenticator | None = None
    shard: tuple[int, int] = (0, 1)  # index and count
    metrics_port: int | None = None
    worker_count: int | None = None  # None starts them as wearers join


class Daemon:
    """The constructor binds every socket and compiles every kernel, so none compiles while live."""

    def __init__(
        self, models: Sequence[Model], endpoint: str, config: Roster, options: DaemonOptions
    ) -> None:
        self._config, self._options = config, options
        self._errors = ErrorCounter()
        on_error = self._errors.record_error
        self._session_lock = threading.Lock()  # held by the one thread that may use the pool
        self._deferred_keys: dict[str, bool] = {}  # of the event queue, whose wearers are busy
        self._heartbeat_count = 0
        self._baseline_store: BaselineStore | None = None
        self._outputs: OutputDispatcher | None = None
        with ExitStack() as stack:
            publisher = Publisher(endpoint, options.authenticator)
            self._publisher, self.endpoint = publisher, publisher.endpoint
            stack.callback(publisher.close)
            is_shard = options.shard[1] > 1
            self._pool = pool = SessionPool(
                SessionOptions(
                    models, options.phi, config.scr_threshold_us, is_shard, phi.QUEUE_TIMEOUT_S
                ),
                self._send_message,
                self._has_phi_consumer,
                on_error,
                self._return_deferred_key,
                is_automatic=options.worker_count is None,
            )
            stack.callback(pool.close)
            if options.state_directory:
                baseline_file = BaselineFile(options.state_directory, options.shard[0], on_error)
                self._baseline_store = BaselineStore(stack.enter_context(closing(baseline_file)))
            self._connections = connections = ConnectionManager(self._baseline_store)
            self._recordings = recordings = RecordingManager(
                options.recording_directory, pool, connections.name_resolver, on_error
            )
            self._requests = RequestHandler(pool, connections, recordings, self._apply_events)
            self._control = ControlServer(
                options.control, options.authenticator, self._requests.handle_request, on_error
            )
            stack.callback(self._control.close)
            self._sinks: list[Callable[[Message], None]] = [publisher.send, recordings.add_message]
            self._open_outputs(stack)
            warm_up_kernels(models, phi=options.phi)
            stack.callback(recordings.close)
            for _ in range(options.worker_count or 0):
                pool.start_worker()
            if options.record:
                recordings.start_recording()
            self._resources = stack.pop_all()

    def run(self, stop: threading.Event) -> None:
        """Publish until `stop` is set, and then close everything."""
        on_error = self._errors.record_error
        with self._resources as stack:
            self._session_lock.acquire()  # for good, since a reader may outlast `close`
            stack.callback(self._pool.close)  # before the sinks of its messages
            self._inlets = InletManager(
                self._config,
                self._options.shard,
                self._try_process_inline,
                is_capturing=self._recordings.is_recording,
                on_error=on_error,
            )
            with closing(self._inlets):
                self._run_loop(stop)
            self._drain_events()
            self._pool.close()
            self._save_baselines()

    def has_unsaved_data(self) -> bool:
        """Return whether a recording is open, or still being written. Thread-safe."""
        return self._recordings.has_unsaved_data

    def _open_outputs(self, stack: ExitStack) -> None:
        """Each import is deferred, since it is slow or needs an extra."""
        options = self._options
        outputs: list[OutputSink] = [LslOutput(self._pool)] if options.lsl_out else []
        if options.osc:
            from eccrine.stream.daemon.osc_output import OscOutput

            outputs += [OscOutput(address) for address in options.osc]
        if outputs:
            self._outputs = OutputDispatcher(outputs, self._errors.record_error)
            self._sinks.append(stack.enter_context(closing(self._outputs)).add)
        if options.websocket_port is not None:
            from eccrine.stream.daemon.websocket_server import WebSocketServer

            port, origins = options.websocket_port, options.websocket_origins
            stack.callback(WebSocketServer(port, origins, self._publisher.context).close)
        if options.metrics_port is not None:
            from eccrine.stream.daemon.metrics import MetricsExporter

            exporter = MetricsExporter(options.metrics_port)
            self._sinks.append(stack.enter_context(closing(exporter)).add)

    def _run_loop(self, stop: threading.Event) -> None:
        events = self._inlets.events
        start_s = next_heartbeat_s = next_poll_s = time.monotonic()
        while not stop.is_set():
            self._session_lock.release()
            try:
                key = events.wait_for_key(_POLL_INTERVAL_S)
            except queue.Empty:
                key = None
            finally:
                self._session_lock.acquire()
            if key is not None and self._pool.is_busy(key):
                self._deferred_keys[key] = True
                self._return_deferred_key(key)  # its worker may have replied in the meantime
            elif key is not None:
                self._process_inlet_event(events.take(key))
            if events.is_empty():
                self._connections.mark_caught_up()
            now_s = time.monotonic()
            if now_s >= next_poll_s:
                self._publisher.resend_cached_messages()
                self._requests.process_pending_calls()
                self._inlets.is_capturing = self._recordings.is_recording
                next_poll_s = now_s + 0.9 * _POLL_INTERVAL_S
            if now_s >= next_heartbeat_s:
                self._pool.check_workers()
                self._apply_events(self._connections.check_timeouts(self._pool.get_pipelines()))
                self._publish_status(now_s - start_s)
                if self._heartbeat_count % _HEARTBEATS_PER_SAVE == 0:
                    self._save_baselines()
                next_heartbeat_s = now_s + _HEARTBEAT_INTERVAL_S

    def _return_deferred_key(self, key: str, *, is_forced: bool = False) -> None:
        """Serve `key` again, unless its wearer is still busy. Thread-safe: `pop` is atomic."""
        if (is_forced or not self._pool.is_busy(key)) and self._deferred_keys.pop(key, False):
            self._inlets.events.return_key(key)

    def _drain_events(self) -> None:
        """Empty the queue of the closed inlets, so that the recording lacks no received sample."""
        self._connections.close_reason = "the daemon has stopped"
        self._connections.mark_caught_up()
        for key in [*self._deferred_keys]:
            self._return_deferred_key(key, is_forced=True)
        deadline_s = time.monotonic() + _DRAIN_PROCESSING_S
        with suppress(queue.Empty):
            while True:
                inlet_event = self._inlets.events.get(0)
                if isinstance(inlet_event, SourceSamples) and time.monotonic() > deadline_s:
                    *others, chunk = self._connections.translate_event(inlet_event)
                    self._apply_events(others)
                    self._recordings.add_event(chunk)
                else:
                    self._process_inlet_event(inlet_event)
        self._apply_events(self._connections.stop_all())

    def _try_process_inline(self, samples: SourceSamples) -> bool:
        """Process `samples` in the calling reader thread, to avoid a context switch.

        Returns False if the session lock is held, the event queue is not empty or the wearer's
        worker is behind; the caller must then enqueue `samples`.
        """
        if not self._session_lock.acquire(blocking=False):
            return False
        try:
            is_busy = self._pool.is_busy(samples.source.wearer)
            if is_idle := self._inlets.events.is_empty() and not is_busy:
                self._process_inlet_event(samples)
        finally:
            self._session_lock.release()
        return is_idle

    def _process_inlet_event(self, inlet_event: InletEvent) -> None:
        if isinstance(inlet_event, RawSamples):
            self._recordings.add_raw_samples(inlet_event)
        else:
            self._apply_events(self._connections.translate_event(inlet_event))

    def _apply_events(self, events: Iterable[Event]) -> None:
        for event in events:
            self._recordings.add_event(event)
            self._pool.apply_event(event, sheds_phi=self._connections.sheds_phi)
            if isinstance(event, BaselineReset):
                self._save_baselines()

    def _has_phi_consumer(self, wearer: str, model_name: str) -> bool:
        if self._outputs or self._recordings.is_recording:
            return True
        return self._publisher.has_subscriber(build_topic("phi", wearer, model_name))

    def _send_message(self, message: Message | WearerRemoved) -> None:
        if isinstance(message, WearerRemoved):
            self._publisher.remove_wearer(message.wearer)
            if self._outputs:
                self._outputs.add(message)
            return
        for sink in self._sinks:
            sink(message)

    def _save_baselines(self) -> None:
        if self._baseline_store:
            self._baseline_store.save(self._pool.get_pipelines())

    def _publish_status(self, uptime_s: float) -> None:
        pool, recordings = self._pool, self._recordings
        pipelines, parts = pool.get_pipelines(), pool.list_statistics()
        recording_error = recordings.check_recorder()
        status = Status(
            seq=self._heartbeat_count,
            t=pylsl.local_clock(),
            elapsed_s=uptime_s,
            models=[output.name for model in pool.session.models for output in model.outputs],
            streams=self._connections.get_statuses(pipelines),
            wearers=list(pipelines),
            phi_dropped=sum(part.phi_dropped for part in parts),
            hops_shed=sum(part.hops_shed for part in parts),
            state_ms=_compute_median_ms(part.state_timings_s for part in parts),
            phi_ms=_compute_median_ms(part.phi_timings_s for part in parts),
            control=self._control.endpoint,
            is_recording=recordings.is_recording,
            recording=recordings.file_name,
            recording_directory=recordings.directory_name,
            recording_problem=recording_error,
            refused={
                other.stream.name: other.reason
                for other in self._inlets.get_other_streams()
                if isinstance(other, IgnoredStream) and other.is_rejected
            },
            workers=pool.get_worker_statuses(),
            errors=self._errors.count,
            last_error=self._errors.last_message,
        )
        self._send_message(status)
        self._heartbeat_count += 1


def _compute_median_ms(groups: Iterable[Sequence[float]]) -> float | None:
    timings_s = [timing_s for group in groups for timing_s in group]
    return 1000 * statistics.median(timings_s) if timings_s else None
