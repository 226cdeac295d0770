"""A queue in which one key's backlog does not delay the items of another key."""

import queue
import threading
from collections import deque
from typing import Generic, TypeVar

_Item = TypeVar("_Item")


class FairQueue(Generic[_Item]):
    """Thread-safe. Items are FIFO within a key, and the keys are served round-robin."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queues: dict[str, deque[tuple[_Item, int]]] = {}
        self._queued_sizes: dict[str, int] = {}
        self._ready_keys: queue.SimpleQueue[str] = queue.SimpleQueue()

    def put(self, key: str, item: _Item, weight: int = 1) -> None:
        """Append `item` to those of `key`."""
        with self._lock:
            if key not in self._queues:
                self._queues[key], self._queued_sizes[key] = deque(), 0
                self._ready_keys.put(key)
            self._queues[key].append((item, weight))
            self._queued_sizes[key] += weight

    def get(self, timeout: float | None = None) -> _Item:
        """Remove and return the next item, or raise `queue.Empty` after `timeout` s."""
        return self.take(self.wait_for_key(timeout))

    def wait_for_key(self, timeout: float | None = None) -> str:
        """Return the key to pass to `take` next, or raise `queue.Empty` after `timeout` s."""
        return self._ready_keys.get(timeout=timeout)

    def return_key(self, key: str) -> None:
        """Give back a `key` that `wait_for_key` returned. Until then, its items stay queued."""
        self._ready_keys.put(key)

    def take(self, key: str) -> _Item:
        """Remove and return the oldest item of a `key` that `wait_for_key` returned."""
        with self._lock:
            item, weight = self._queues[key].popleft()
            self._queued_sizes[key] -= weight
            if self._queues[key]:
                self._ready_keys.put(key)
            else:
                del self._queues[key], self._queued_sizes[key]
        return item

    def get_queued_size(self, key: str) -> int:
        """Return the total weight of the items of `key`."""
        return self._queued_sizes.get(key, 0)

    def is_empty(self) -> bool:
        """Return whether no key has an item."""
        return not self._queues
