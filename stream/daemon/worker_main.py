"""A worker process: commands on standard input, and replies on standard output, as pickled lists.

Only the daemon holds the other ends of those pipes. The worker exits when they close.
"""

import gc
import logging
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Collection
from contextlib import suppress
from typing import BinaryIO, NamedTuple, NoReturn

from eccrine.stream.daemon.session_runner import RunnerStatistics, SessionOptions, SessionRunner
from eccrine.stream.daemon.snapshots import WearerModels, WearerSnapshot, create_snapshot
from eccrine.stream.daemon.warmup import warm_up_kernels
from eccrine.stream.events import Chunk, Event, ModelSwapped, WearerRemoved
from eccrine.stream.messages import Message

_STATISTICS_INTERVAL_S = 0.5
_GC_THRESHOLD = 20_000
_GIL_SWITCH_INTERVAL_S = 0.001

log = logging.getLogger(__name__)


class ApplyCommand(NamedTuple):
    """Apply an event. `phi_models` names the models whose φ has a consumer."""

    event: Event
    phi_models: Collection[str] = ()
    sheds_phi: bool = False


class SnapshotCommand(NamedTuple):
    """Acknowledge with a snapshot."""

    wearer: str


class ResumeCommand(NamedTuple):
    """Continue a wearer whose previous worker has ended. It causes no reply."""

    wearer: str
    snapshot: WearerSnapshot


class Acknowledgement(NamedTuple):
    """Follows the messages of a wearer's `ApplyCommand` or `SnapshotCommand`.

    It has a snapshot after every command but a chunk, and after one chunk in each second. The
    snapshot's `models` are empty unless they differ from the last, or at first from the session's.
    """

    snapshot: WearerSnapshot | None


class ErrorReport(NamedTuple):
    """An error that the worker has recovered from."""

    message: str


WorkerCommand = ApplyCommand | SnapshotCommand | ResumeCommand
# The first `RunnerStatistics` shows that the warm-up has ended, and the others are the heartbeat.
WorkerReply = (
    Message | WearerRemoved | Acknowledgement | RunnerStatistics | ErrorReport | logging.LogRecord
)


class _WorkerLoop(logging.Handler):
    """Computes φ only while no command waits, so that no thread competes for the GIL."""

    def __init__(self, options: SessionOptions, output: BinaryIO) -> None:
        super().__init__()
        self._output = output
        self._replies: list[WorkerReply] = []
        self._phi_models: Collection[str] = ()
        self._runner = SessionRunner(
            options,
            self._replies.append,
            lambda _, model_name: model_name in self._phi_models,
            lambda message: self._replies.append(ErrorReport(message)),
            has_phi_threads=False,
        )
        self._snapshots: dict[str, WearerSnapshot] = {}  # the last that each wearer has sent

    def emit(self, record: logging.LogRecord) -> None:
        """Pass a log record to the daemon, without an exception's text, which may quote samples."""
        if record.exc_info and (error_type := record.exc_info[0]):
            record.exc_text = "".join(traceback.format_tb(record.exc_info[2])) + error_type.__name__
        record.msg, record.args, record.exc_info = record.getMessage(), None, None
        self._replies.append(record)

    def run_loop(self, commands: queue.SimpleQueue[WorkerCommand | None]) -> None:
        """Run `commands` until one is None."""
        next_statistics_s = 0.0
        while True:
            if (now_s := time.monotonic()) >= next_statistics_s:
                self._replies.append(self._runner.get_statistics())
                next_statistics_s = now_s + _STATISTICS_INTERVAL_S
            self.send_replies()
            if commands.empty() and self._runner.phi_worker.run_next_job():
                continue
            try:
                command = commands.get(timeout=_STATISTICS_INTERVAL_S)
            except queue.Empty:
                continue
            if command is None:
                return
            self._run_command(command)

    def send_replies(self) -> None:
        """Write the pending replies."""
        if self._replies:
            self._output.write(pickle.dumps(self._replies))
            self._output.flush()
            self._replies.clear()

    def _run_command(self, command: WorkerCommand) -> None:
        session = self._runner.session
        match command:
            case ApplyCommand(event, phi_models, sheds_phi):
                self._phi_models = phi_models
                self._runner.apply_event(event, sheds_phi=sheds_phi)
                if isinstance(event, WearerRemoved):
                    self._snapshots.pop(event.wearer, None)
                    self._replies.append(Acknowledgement(None))
                elif not isinstance(event, ModelSwapped):
                    self._acknowledge_command(event.wearer, is_chunk=isinstance(event, Chunk))
            case SnapshotCommand(wearer):
                self._acknowledge_command(wearer, is_chunk=False)
            case ResumeCommand(wearer, snapshot):
                for event in snapshot.iter_resume_events(wearer):
                    list(session.apply(event))

    def _acknowledge_command(self, wearer: str, *, is_chunk: bool) -> None:
        session, previous = self._runner.session, self._snapshots.get(wearer)
        pipeline = session.pipelines[wearer]
        if (
            is_chunk
            and previous
            and (previous.person, int(previous.end_s)) == (pipeline.person, int(pipeline.end_s))
            and not any(getattr(reply, "kind", None) == "calibration" for reply in self._replies)
        ):
            self._replies.append(Acknowledgement(None))
            return
        snapshot = self._snapshots[wearer] = create_snapshot(session, wearer)
        if snapshot.models.is_identical(
            previous.models if previous else WearerModels(session.models)
        ):
            snapshot = snapshot._replace(models=WearerModels(()))
        self._replies.append(Acknowledgement(snapshot))


def run_worker() -> NoReturn:
    """The entry point. The first list on standard input holds the `SessionOptions`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the daemon ends its workers
    # Libraries may read or print on the standard descriptors, so the pipes move to others.
    source, output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    gc.set_threshold(_GC_THRESHOLD)
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_S)
    commands: queue.SimpleQueue[WorkerCommand | None] = queue.SimpleQueue()
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        (options,) = pickle.load(source)
        threading.Thread(target=_read_commands, args=[source, commands], daemon=True).start()
        worker = _WorkerLoop(options, output)
        logging.basicConfig(handlers=[worker])
        logging.getLogger("eccrine").setLevel(logging.INFO)
        try:
            warm_up_kernels(options.models, phi=options.phi)
            gc.freeze()
            worker.run_loop(commands)
        except Exception:
            log.exception("a worker failed")
            worker.send_replies()
            os._exit(1)
    os._exit(0)


def _read_commands(source: BinaryIO, commands: queue.SimpleQueue[WorkerCommand | None]) -> None:
    """The pipe closes only if the daemon has ended, and then so does this process, in any state."""
    try:
        while True:
            for command in pickle.load(source):
                commands.put(command)
    finally:
        os._exit(0)
