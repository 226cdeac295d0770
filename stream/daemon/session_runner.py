"""Run a live `Session` and its φ. The daemon's own process and each worker have one runner."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from eccrine.models.base import Model
from eccrine.stream.events import Chunk, Event, WearerRemoved
from eccrine.stream.messages import Message, State
from eccrine.stream.phi import PhiWorker
from eccrine.stream.session import PhiJob, Session


class SessionOptions(NamedTuple):
    """The arguments of a live `Session`, and the `queue_timeout_s` of its `PhiWorker`."""

    models: Sequence[Model]
    phi: bool = True
    scr_threshold: float | None = None
    is_shard: bool = False
    phi_timeout_s: float | None = None


class RunnerStatistics(NamedTuple):
    """Counts since the start, and the latest computation times."""

    phi_dropped: int = 0
    hops_shed: int = 0
    state_timings_s: Sequence[float] = ()
    phi_timings_s: Sequence[float] = ()


class SessionRunner:
    """Passes each message to `publish`, and a `WearerRemoved` after that wearer's last one.

    `has_phi_consumer` takes a wearer and a model's name. Without `has_phi_threads`, the caller
    computes φ by `phi_worker.run_next_job`.
    """

    def __init__(
        self,
        options: SessionOptions,
        publish: Callable[[Message | WearerRemoved], None],
        has_phi_consumer: Callable[[str, str], bool],
        on_error: Callable[[str], None],
        *,
        has_phi_threads: bool = True,
    ) -> None:
        self.session = Session(
            options.models,
            phi=options.phi,
            scr_threshold=options.scr_threshold,
            is_live=True,
            is_shard=options.is_shard,
            on_error=on_error,
        )
        self.phi_worker = PhiWorker(
            publish,
            queue_timeout_s=options.phi_timeout_s,
            on_error=on_error,
            has_threads=has_phi_threads and options.phi,
        )
        self._publish, self._has_phi_consumer = publish, has_phi_consumer
        self._state_timings_s: deque[float] = deque(maxlen=100)
        self._shed_hop_count = 0

    def apply_event(self, event: Event, *, sheds_phi: bool = False) -> None:
        """Publish the messages of `event`, and queue its φ jobs."""
        jobs = []
        start_s = time.perf_counter()
        for output in self.session.apply(event):
            if isinstance(output, PhiJob):
                jobs.append(output)
                continue
            self._publish(output)
            if isinstance(output, State):
                if output.status == "ok":
                    self._state_timings_s.append(time.perf_counter() - start_s)
                self._shed_hop_count += isinstance(event, Chunk) and event.shed
                start_s = time.perf_counter()
        for job in jobs:
            if self._has_phi_consumer(job.state.wearer, job.model.header.name):
                self.phi_worker.submit(job, shed=sheds_phi)
        if isinstance(event, WearerRemoved):
            self.phi_worker.remove_wearer(event.wearer)
            self._publish(event)

    def get_statistics(self) -> RunnerStatistics:
        """Return this runner's part of the `status` message."""
        return RunnerStatistics(
            self.phi_worker.dropped_count,
            self._shed_hop_count,
            self._state_timings_s.copy(),
            self.phi_worker.timings_s.copy(),
        )
