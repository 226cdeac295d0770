"""Give each wearer to one session: the daemon's own, or that of a worker process."""

import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress

from eccrine.models.base import Model
from eccrine.models.calibration.classifiers import get_calibration, remove_calibration
from eccrine.stream.daemon.session_runner import RunnerStatistics, SessionOptions, SessionRunner
from eccrine.stream.daemon.snapshots import PipelineView, WearerSnapshot, create_snapshot
from eccrine.stream.daemon.worker import RemoteWearer, Worker
from eccrine.stream.daemon.worker_main import ApplyCommand
from eccrine.stream.events import Event, ModelSwapped, WearerRemoved
from eccrine.stream.messages import Message, WorkerStatus

# By default, another worker starts when every process has this many connected signals.
# One costs about 200 MB and some latency, which fewer signals do not repay.
SIGNALS_PER_PROCESS = 50

_CLOSE_TIMEOUT_S = 0.5

log = logging.getLogger(__name__)


class SessionPool:
    """Applies each event in its wearer's process. A wearer never moves until they are removed.

    Use it from one thread at a time; the callbacks are called from several. `publish`,
    `has_phi_consumer` and `on_error` are those of `SessionRunner`.

    Parameters
    ----------
    is_automatic
        Whether to start workers as wearers join, up to one for each core. Otherwise the workers of
        `start_worker`, if there are any, get every wearer.
    on_acknowledged
        Called with a wearer's name, after `is_busy` may have become False for them.

    Attributes
    ----------
    session
        The daemon's own, whose `models` are those of every session.
    """

    def __init__(
        self,
        options: SessionOptions,
        publish: Callable[[Message | WearerRemoved], None],
        has_phi_consumer: Callable[[str, str], bool],
        on_error: Callable[[str], None],
        on_acknowledged: Callable[[str], None] = lambda _: None,
        *,
        is_automatic: bool = False,
    ) -> None:
        self._options, self._has_phi_consumer = options, has_phi_consumer
        self._callbacks = publish, on_acknowledged, on_error
        self._runner = SessionRunner(options, publish, has_phi_consumer, on_error)
        self.session = self._runner.session
        self._is_automatic = is_automatic
        self._workers: list[Worker] = []
        self._remote_wearers: dict[str, tuple[Worker, RemoteWearer]] = {}

    def apply_event(self, event: Event, *, sheds_phi: bool = False) -> None:
        """Apply `event` now, or queue it for its wearer's worker."""
        if isinstance(event, ModelSwapped):
            self._swap_model(event)
            return
        name = event.wearer
        if name not in self.session.pipelines and name not in self._remote_wearers:
            self._assign_wearer(name)
        if name not in self._remote_wearers:
            self._runner.apply_event(event, sheds_phi=sheds_phi)
            return
        worker, wearer = self._remote_wearers[name]
        # A wearer may lag behind a swap, or their snapshot behind them.
        models = (*self.session.models, *wearer.snapshot.models.running)
        names = {model.header.name for model in models if model.has_phi}
        phi_models = [x for x in names if self._has_phi_consumer(name, x)]
        worker.send_event(wearer, ApplyCommand(event, phi_models, sheds_phi))
        if isinstance(event, WearerRemoved):
            del self._remote_wearers[name]

    def is_busy(self, name: str) -> bool:
        """Return whether the wearer's next events should wait for their worker. Thread-safe."""
        remote = self._remote_wearers.get(name)
        return remote is not None and remote[1].is_busy

    def get_pipeline(self, name: str) -> PipelineView | None:
        """Return the wearer's pipeline, or its latest snapshot. Thread-safe."""
        remote = self._remote_wearers.get(name)
        return remote[1].get_current_snapshot() if remote else self.session.pipelines.get(name)

    def get_pipelines(self) -> dict[str, PipelineView]:
        """Return `get_pipeline` of every wearer."""
        snapshots = {name: self.get_snapshot(name) for name in self._remote_wearers}
        return {**self.session.pipelines, **snapshots}

    def get_snapshot(self, name: str) -> WearerSnapshot:
        """Return the wearer's state. A worker's is up to a second and a few events old."""
        remote = self._remote_wearers.get(name)
        return remote[1].get_current_snapshot() if remote else create_snapshot(self.session, name)

    def request_snapshot(self, name: str) -> Future[WearerSnapshot]:
        """Return the wearer's state after exactly the events so far."""
        if remote := self._remote_wearers.get(name):
            return remote[0].request_snapshot(remote[1])
        future: Future[WearerSnapshot] = Future()
        future.set_result(create_snapshot(self.session, name))
        return future

    def list_statistics(self) -> list[RunnerStatistics]:
        """Return the statistics of every process."""
        return [self._runner.get_statistics(), *(worker.statistics for worker in self._workers)]

    def get_worker_statuses(self) -> list[WorkerStatus]:
        """Return the `workers` field of the `status` message."""
        return [worker.get_status() for worker in self._workers]

    def check_workers(self) -> None:
        """Restart the workers that have failed. Call it at 1 Hz."""
        for worker in self._workers:
            worker.check_process()

    def close(self) -> None:
        """Publish what the workers finish within `_CLOSE_TIMEOUT_S`, and end them."""
        deadline_s = time.monotonic() + _CLOSE_TIMEOUT_S
        for worker in self._workers:
            worker.request_exit()
        self._runner.phi_worker.close()
        while self._workers:
            self._workers.pop().close(max(deadline_s - time.monotonic(), 0))

    def start_worker(self) -> Worker:
        """Start a worker, or raise OSError. Its wearers' events wait until it is ready."""
        options = self._options._replace(models=[*self.session.models])
        self._workers.append(Worker(options, *self._callbacks))
        log.info("worker %d is starting", len(self._workers))
        return self._workers[-1]

    def _assign_wearer(self, name: str) -> None:
        if worker := self._select_worker(name):
            self._remote_wearers[name] = worker, worker.add_wearer(name)
            self.session.calibrations.add_wearer(name)

    def _select_worker(self, name: str) -> Worker | None:
        """Return None for the daemon's own session."""
        local_pipelines = self.session.pipelines
        # That session has the personalized models that await their subject, or an only wearer.
        subjects = self._list_subjects(self.session.calibrations.export_models(self.session.models))
        if name in subjects or (subjects and not local_pipelines and not self._remote_wearers):
            return None
        # The events of "ann-2" are queued under "ann", so both must wait for the same process.
        claimed_name = re.sub(r"-\d+$", "", name)
        if claimed_name in local_pipelines:
            return None
        if remote := self._remote_wearers.get(claimed_name):
            return remote[0]
        if self._is_automatic and _count_signals(local_pipelines.values()) < SIGNALS_PER_PROCESS:
            return None
        counts = {
            worker: _count_signals(wearer.snapshot for wearer in worker.wearers.values())
            for worker in self._workers
        }
        is_full = all(count >= SIGNALS_PER_PROCESS for count in counts.values())
        if self._is_automatic and is_full and len(counts) < (core_count := _count_cores()):
            with suppress(OSError):  # the existing processes then take the wearer
                return self.start_worker() if core_count > 1 else None
        return min(counts, key=counts.__getitem__, default=None)

    def _swap_model(self, event: ModelSwapped) -> None:
        """A personalized model goes to one session, and its population's model to the others."""
        names, subjects = [*self.get_pipelines()], self._list_subjects([event.model])
        owners = [name for name in names if subjects and (name in subjects or len(names) == 1)]
        owner_worker = next((x for x in self._workers if x.wearers.keys() & owners), None)
        population_event = event._replace(model=remove_calibration(event.model))
        self._runner.apply_event(population_event if owner_worker else event)
        for name in self._remote_wearers:
            self.session.calibrations.add_wearer(name)
        for worker in self._workers:
            worker_event = event if worker is owner_worker else population_event
            worker.swap_model(worker_event, [*self.session.models])

    @staticmethod
    def _list_subjects(models: Iterable[Model]) -> list[str]:
        return [calibration.subject for calibration in map(get_calibration, models) if calibration]


def _count_signals(pipelines: Iterable[PipelineView]) -> int:
    """Count the signals that have not stopped. A wearer who has none yet counts as one."""
    return sum(len(x.inputs.keys() - x.stopped.keys()) or not x.stopped for x in pipelines)


def _count_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
