"""The wearers of one worker, whose process is restarted if it ends or stops responding."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from eccrine.models.base import Model
from eccrine.stream.daemon.session_runner import RunnerStatistics, SessionOptions
from eccrine.stream.daemon.snapshots import WearerModels, WearerSnapshot
from eccrine.stream.daemon.worker_main import (
    Acknowledgement,
    ApplyCommand,
    ErrorReport,
    ResumeCommand,
    SnapshotCommand,
    WorkerReply,
)
from eccrine.stream.daemon.worker_process import WorkerProcess
from eccrine.stream.events import BaselineReset, Chunk, ModelSwapped, WearerRemoved, WearerResumed
from eccrine.stream.messages import Message, State, WearerMessage, WorkerStatus, get_topic

# Counted in the daemon's heartbeats, so that a suspended system is no timeout.
MAX_SILENT_HEARTBEATS = 15
# A wearer's further events stay in the daemon's queue, which is fair and measures the backlog.
_MAX_PENDING_COMMANDS = 4
_LOSS_REASON = "the worker process has ended, and is restarting; the window will refill"

log = logging.getLogger(__name__)


@dataclass
class RemoteWearer:
    """What outlives a wearer's worker process.

    While the process runs, the daemon's thread writes `person` and `sent_count`, and the reader
    thread the rest.
    """

    name: str
    snapshot: WearerSnapshot
    person: int = 0  # after the last event that was sent to change it
    sent_count: int = 0
    acknowledged_count: int = 0
    next_seqs: dict[bytes, int] = field(default_factory=dict)  # by topic
    seq_offsets: dict[bytes, int] = field(default_factory=dict)  # by topic, after a restart

    def get_current_snapshot(self) -> WearerSnapshot:
        """Return `snapshot`, without what a pending hand-over is about to discard."""
        snapshot = self.snapshot
        if snapshot.person >= self.person:
            return snapshot
        models = WearerModels(snapshot.models.running)
        return snapshot._replace(person=self.person, baselines={}, models=models)

    @property
    def is_busy(self) -> bool:
        """Whether more events should wait until the worker has acknowledged one."""
        return self.sent_count - self.acknowledged_count >= _MAX_PENDING_COMMANDS


_Pending = tuple[RemoteWearer, ApplyCommand | SnapshotCommand, Future[WearerSnapshot] | None]


class Worker:
    """Use it from one thread. The callbacks are also called in its reader thread.

    Parameters
    ----------
    on_acknowledged
        Called with a wearer's name, after their `is_busy` may have become False.
    """

    def __init__(
        self,
        options: SessionOptions,
        publish: Callable[[Message | WearerRemoved], None],
        on_acknowledged: Callable[[str], None],
        on_error: Callable[[str], None],
    ) -> None:
        self.wearers: dict[str, RemoteWearer] = {}
        self.statistics = self._earlier_statistics = RunnerStatistics()
        self._options, self._publish = options, publish
        self._on_acknowledged, self._on_error = on_acknowledged, on_error
        self._pending: deque[_Pending] = deque()  # in the order of the acknowledgements
        self._silent_heartbeats: int | None = None  # None during the warm-up
        self._process: WorkerProcess | None = self._start_process()

    def get_status(self) -> WorkerStatus:
        """Return this worker's entry in the `status` message."""
        process = None if self._silent_heartbeats is None else self._process
        return WorkerStatus(pid=process.pid if process else None, wearers=[*self.wearers])

    def add_wearer(self, name: str) -> RemoteWearer:
        """Register a wearer, whose first event is about to be sent."""
        snapshot = WearerSnapshot(WearerModels(self._options.models))
        self.wearers[name] = RemoteWearer(name, snapshot)
        return self.wearers[name]

    def send_event(self, wearer: RemoteWearer, command: ApplyCommand) -> None:
        """Queue an event of `wearer`."""
        match command.event:
            case BaselineReset():
                wearer.person = max(wearer.person, wearer.snapshot.person) + 1
            case WearerResumed(_, person):
                wearer.person = person
            case WearerRemoved():
                del self.wearers[wearer.name]
        self._send_command((wearer, command, None))

    def request_snapshot(self, wearer: RemoteWearer) -> Future[WearerSnapshot]:
        """Return the state of `wearer` after the events that have been sent so far."""
        future: Future[WearerSnapshot] = Future()
        self._send_command((wearer, SnapshotCommand(wearer.name), future))
        return future

    def swap_model(self, event: ModelSwapped, models: Sequence[Model]) -> None:
        """Apply `event`, after which the running models are `models`."""
        self._options = self._options._replace(models=models)
        if self._process:
            self._process.send_command(ApplyCommand(event))

    def check_process(self) -> None:
        """Restart the process if it has ended or is unresponsive. Call it at 1 Hz."""
        if process := self._process:
            if self._silent_heartbeats is not None:
                self._silent_heartbeats += 1
            is_unresponsive = (self._silent_heartbeats or 0) > MAX_SILENT_HEARTBEATS
            if not (process.has_ended or is_unresponsive):
                return
            status, self._process = process.close(), None
            self._report_loss("did not respond" if is_unresponsive else f"ended (status {status})")
        try:
            self._process = self._start_process()
        except OSError as error:
            self._report_error(f"cannot restart a worker process: {error.strerror}")
        else:
            self._resume_wearers(self._process)

    def request_exit(self) -> None:
        """Make the process exit after the queued events."""
        if self._process:
            self._process.send_command(None)

    def close(self, timeout_s: float) -> None:
        """End the process within `timeout_s`. Pending requests get the latest snapshot."""
        if self._process:
            self._process.close(0.0 if self._silent_heartbeats is None else timeout_s)
        for wearer, _, future in self._pending:
            if future:
                future.set_result(wearer.snapshot)

    def _start_process(self) -> WorkerProcess:
        self._silent_heartbeats, self._earlier_statistics = None, self.statistics
        return WorkerProcess(self._options, self._handle_reply)

    def _send_command(self, pending: _Pending) -> None:
        wearer, command, _ = pending
        wearer.sent_count += 1
        self._pending.append(pending)
        if self._process:
            self._process.send_command(command)

    def _handle_reply(self, reply: WorkerReply) -> None:
        match reply:
            case Acknowledgement(snapshot):
                wearer, _, future = self._pending.popleft()
                if snapshot:
                    models = snapshot.models if snapshot.models.running else wearer.snapshot.models
                    wearer.snapshot = snapshot._replace(models=models)
                if future:
                    future.set_result(wearer.snapshot)
                wearer.acknowledged_count += 1
                self._on_acknowledged(wearer.name)
            case WearerMessage():
                self._publish_message(reply)
            case WearerRemoved():
                self._publish(reply)
            case RunnerStatistics():
                self._silent_heartbeats, earlier = 0, self._earlier_statistics
                self.statistics = reply._replace(
                    phi_dropped=earlier.phi_dropped + reply.phi_dropped,
                    hops_shed=earlier.hops_shed + reply.hops_shed,
                )
            case ErrorReport(message):
                self._on_error(message)
            case logging.LogRecord():
                logging.getLogger(reply.name).handle(reply)

    def _publish_message(self, message: Message) -> None:
        # Only φ is not the reply to the oldest pending command.
        is_phi = message.kind == "phi"
        wearer = self.wearers.get(str(message.wearer)) if is_phi else self._pending[0][0]
        if wearer:
            topic = get_topic(message)
            message.seq += wearer.seq_offsets.get(topic, 0)
            wearer.next_seqs[topic] = message.seq + 1
            self._publish(message)

    def _report_error(self, message: str) -> None:
        log.error("%s", message)
        self._on_error(message)

    def _report_loss(self, cause: str) -> None:
        """Give each wearer a `stale` state, and each of their topics a gap in `seq`."""
        count = len(self.wearers)
        self._report_error(f"a worker process with {count} wearer{'s' * (count != 1)} {cause}")
        for name, wearer in self.wearers.items():
            snapshot = wearer.snapshot
            for output in (output for model in snapshot.models.running for output in model.outputs):
                state = State(
                    t=(snapshot.timeline.origin_s or 0.0) + snapshot.end_s,
                    elapsed_s=snapshot.end_s,
                    wearer=name,
                    person=snapshot.person,
                    model=output.name,
                    status="stale",
                    reason=_LOSS_REASON,
                    reason_code="internal_error",
                )
                state.seq = wearer.next_seqs.get(get_topic(state), 0)
                wearer.next_seqs[get_topic(state)] = state.seq + 1
                self._publish(state)
            wearer.seq_offsets = {topic: seq + 1 for topic, seq in wearer.next_seqs.items()}

    def _resume_wearers(self, process: WorkerProcess) -> None:
        """Restore each snapshot, and repeat the pending commands but chunks.

        A chunk may have caused the failure, whereas a lost hand-over would mix two people's data.
        """
        pending, self._pending = self._pending, deque()
        for name, wearer in self.wearers.items():
            models = WearerModels(self._options.models, wearer.snapshot.models.personal)
            wearer.snapshot = wearer.snapshot._replace(models=models)
            wearer.sent_count = wearer.acknowledged_count = 0
            process.send_command(ResumeCommand(name, wearer.snapshot))
        for wearer, command, future in pending:
            event = command.event if isinstance(command, ApplyCommand) else None
            if self.wearers.get(wearer.name) is wearer:
                if not isinstance(event, Chunk):
                    self._send_command((wearer, command, future))
            elif future:
                future.set_result(wearer.snapshot)
            elif isinstance(event, WearerRemoved):
                self._publish(event)
        for name in {wearer.name for wearer, _, _ in pending}:
            self._on_acknowledged(name)
