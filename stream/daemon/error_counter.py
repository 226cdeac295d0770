"""Count the errors that the daemon has recovered from, for the `status` message."""

import threading


class ErrorCounter:
    """Thread-safe. Components receive `record_error` as their `on_error` callback."""

    def __init__(self) -> None:
        self.count = 0
        self.last_message: str | None = None
        self._lock = threading.Lock()

    def record_error(self, message: str) -> None:
        """Count one failure. `message` is published, so it must not contain sample values."""
        with self._lock:
            self.count, self.last_message = self.count + 1, message
