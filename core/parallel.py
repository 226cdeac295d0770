"""Run independent jobs on this machine's cores, or on a Dask cluster."""

import logging
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from tqdm import tqdm

from eccrine.core.errors import InputError
from eccrine.core.warning_log import capture_warnings

# A worker process needs 2 to 3 s to import NumPy and load the kernels, which is longer than
# analyzing an hour of EDA. A pool that always started would double the time of small commands.
_MIN_PARALLEL_S = 6.0
_CONNECT_TIMEOUT_S = 5.0

_Result = TypeVar("_Result")
_client: ContextVar[Any] = ContextVar("client", default=None)

log = logging.getLogger(__name__)


@contextmanager
def use_cluster(scheduler: str | None) -> Iterator[None]:
    """Within this block, `run_jobs` uses the workers of the Dask scheduler at that address."""
    if scheduler is None:
        yield
        return
    from distributed import Client

    try:
        client = Client(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}") from error
    with client:
        token = _client.set(client)
        try:
            yield
        finally:
            _client.reset(token)


def run_jobs(jobs: Sequence[Callable[[], _Result]], title: str) -> Iterator[_Result]:
    """Yield the jobs' results in order, with a progress bar. Their warnings are logged here."""
    client = _client.get()
    results = _run_on_cluster(client, jobs) if client else _run_locally(jobs)
    is_hidden = True if len(jobs) < 2 else None
    return iter(tqdm(results, title, len(jobs), disable=is_hidden, leave=False))


def _run_locally(jobs: Sequence[Callable[[], _Result]]) -> Iterator[_Result]:
    """Run jobs in this process until the remaining ones are worth starting a pool for."""
    for done_count, job in enumerate(jobs, 1):
        start_s = time.monotonic()
        result = job()
        duration_s, remaining_jobs = time.monotonic() - start_s, jobs[done_count:]
        yield result
        if len(remaining_jobs) > 1 and duration_s * len(remaining_jobs) > _MIN_PARALLEL_S:
            from joblib import Parallel, delayed

            # joblib mistakes the import of torch for a memory leak, and replaces the worker.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            calls = (delayed(_run_in_worker)(job) for job in remaining_jobs)
            yield from _log_worker_warnings(Parallel(-1, return_as="generator")(calls))
            return


def _run_on_cluster(client: Any, jobs: Sequence[Callable[[], _Result]]) -> Iterator[_Result]:
    # Each job carries its own data, so the scheduler can run it again if its worker dies.
    futures = [client.submit(_run_in_worker, job, key=f"eccrine-{uuid.uuid4()}") for job in jobs]
    futures.reverse()
    yield from _log_worker_warnings(futures.pop().result() for _ in jobs)


def _run_in_worker(job: Callable[[], _Result]) -> tuple[_Result, list[str]]:
    with capture_warnings() as messages:
        return job(), messages


def _log_worker_warnings(results: Iterable[tuple[_Result, list[str]]]) -> Iterator[_Result]:
    for result, messages in results:
        for message in messages:
            log.warning("%s", message)
        yield result
