"""Compute φ in worker threads, so that it never delays a state."""

import logging
import os
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import cycle

from eccrine.core.fair_queue import FairQueue
from eccrine.stream.messages import Phi
from eccrine.stream.session import PhiJob

# Much of φ's time holds the GIL, so more threads would only queue for it.
PHI_THREADS = min(os.cpu_count() or 1, 4)
QUEUE_TIMEOUT_S = 3.0

_MAX_QUEUED_JOBS = 1024  # of one wearer
_POLL_INTERVAL_S = 0.1
_NICENESS = 5

log = logging.getLogger(__name__)


class PhiWorker:
    """Serves wearers round-robin, and passes each result to `publish` in a worker thread.

    A job that has waited for over `queue_timeout_s` is dropped if its wearer has a newer one.
    Without `has_threads`, jobs run only in `run_next_job`.
    """

    def __init__(
        self,
        publish: Callable[[Phi], None],
        *,
        queue_timeout_s: float | None = None,
        on_error: Callable[[str], None] = lambda _: None,
        has_threads: bool = True,
    ) -> None:
        queue_count = PHI_THREADS if has_threads else 1
        self.timings_s: deque[float] = deque(maxlen=100)
        self._publish, self._on_error = publish, on_error
        self._queue_timeout_s = QUEUE_TIMEOUT_S if queue_timeout_s is None else queue_timeout_s
        self._queues = [FairQueue[tuple[float, PhiJob]]() for _ in range(queue_count)]
        # Each wearer's jobs go to one thread, so that they are published in order.
        self._thread_indices: dict[str, int] = {}
        self._next_indices = cycle(range(queue_count))
        self._dropped_counts = [0] * (queue_count + 1)  # by thread; the last is the submitter's
        self._is_closing = False
        self._threads = [
            threading.Thread(target=self._run_loop, args=[index], name="phi", daemon=True)
            for index in range(queue_count if has_threads else 0)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def dropped_count(self) -> int:
        """The jobs that were shed, timed out or found their queue full."""
        return sum(self._dropped_counts)

    def submit(self, job: PhiJob, *, shed: bool) -> None:
        """Queue `job` or, if `shed`, count it as dropped."""
        wearer = job.state.wearer
        if wearer not in self._thread_indices:
            self._thread_indices[wearer] = next(self._next_indices)
        jobs = self._queues[self._thread_indices[wearer]]
        if shed or jobs.get_queued_size(wearer) >= _MAX_QUEUED_JOBS:
            self._dropped_counts[-1] += 1
        else:
            jobs.put(wearer, (time.monotonic(), job))

    def remove_wearer(self, wearer: str) -> None:
        """Release the thread assignment of `wearer`."""
        self._thread_indices.pop(wearer, None)

    def run_next_job(self, queue_index: int = 0, timeout_s: float = 0.0) -> bool:
        """Run or drop one job, and return False if none is queued within `timeout_s`."""
        jobs = self._queues[queue_index]
        try:
            submitted_s, job = jobs.get(timeout_s)
        except queue.Empty:
            return False
        is_expired = time.monotonic() - submitted_s > self._queue_timeout_s
        if is_expired and jobs.get_queued_size(job.state.wearer):
            self._dropped_counts[queue_index] += 1
        else:
            self._run_job(job)
        return True

    def close(self) -> None:
        """Finish the running jobs, and discard the queued ones."""
        self._is_closing = True
        for thread in self._threads:
            thread.join()

    def _run_loop(self, thread_index: int) -> None:
        if sys.platform == "linux":  # where niceness is per thread
            os.nice(_NICENESS)
        while not self._is_closing:
            self.run_next_job(thread_index, _POLL_INTERVAL_S)

    def _run_job(self, job: PhiJob) -> None:
        start_s, wearer = time.perf_counter(), job.state.wearer
        try:
            self._publish(job.run())
        except Exception:
            log.exception("φ failed for %r", wearer, extra={"wearer": wearer})
            self._on_error(f"φ failed for {wearer!r}")
        self.timings_s.append(time.perf_counter() - start_s)
