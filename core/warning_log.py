"""Collect the warnings that the library logs during one job."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _ThreadWarningHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        self._thread_id = threading.get_ident()  # a Dask worker runs several jobs at once

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread_id:
            self.messages.append(record.getMessage())


@contextmanager
def capture_warnings() -> Iterator[list[str]]:
    """Yield a list that receives the text of each warning that this thread logs in the block."""
    logger, handler = logging.getLogger("eccrine"), _ThreadWarningHandler()
    logger.addHandler(handler)
    try:
        yield handler.messages
    finally:
        logger.removeHandler(handler)
