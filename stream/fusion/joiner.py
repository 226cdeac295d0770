"""Group the items of several signals by their time, however the signals' chunks interleave."""

import math
from collections import deque
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Generic, TypeVar

MAX_PENDING_ITEMS = 3600  # of one signal, while another is awaited

_EPSILON_S = 1e-6

_ItemT = TypeVar("_ItemT")


class TimeJoiner(Generic[_ItemT]):
    """Holds each signal's items until the other signals have reached their time."""

    def __init__(self) -> None:
        self._queues: dict[str, deque[tuple[float, _ItemT]]] = {}
        self._next_s: dict[str, float] = {}  # the earliest time of each signal's next item
        self._end_s = 0.0

    @property
    def signals(self) -> Container[str]:
        """The signals that have been registered."""
        return self._queues.keys()

    def register_signal(self, name: str) -> None:
        """Wait for signal `name` from now on."""
        self._queues.setdefault(name, deque())
        self._next_s.setdefault(name, 0.0)

    def add_item(self, name: str, time_s: float, hop_s: float, item: _ItemT) -> bool:
        """Queue an item, unless its time has already been yielded.

        Returns False if `iter_groups` can have nothing new to yield, because an earlier item of
        this signal is still waiting for another signal.
        """
        self._next_s[name], queue = time_s + hop_s, self._queues[name]
        if time_s > self._end_s + _EPSILON_S:
            queue.append((time_s, item))
        return len(queue) <= 1 or len(queue) >= MAX_PENDING_ITEMS

    def rewind(self, time_s: float) -> None:
        """Discard what lies after `time_s`."""
        self._end_s = min(self._end_s, time_s)
        for name, queue in self._queues.items():
            self._next_s[name] = min(self._next_s[name], time_s)
            while queue and queue[-1][0] > time_s:
                queue.pop()

    def iter_groups(
        self,
        stopped: Container[str],
        is_needed: Callable[[str, float, Mapping[str, _ItemT]], bool] = lambda *_: True,
    ) -> Iterator[tuple[float, dict[str, _ItemT]]]:
        """Yield (time_s, item by signal) for each time that no awaited signal can still add to.

        A signal is awaited unless it is in `stopped`, or `is_needed(name, time_s, items)` is
        False for the items that have arrived.
        """
        queues = self._queues
        while True:
            time_s = math.inf
            for queue in queues.values():
                if queue and queue[0][0] < time_s:
                    time_s = queue[0][0]
            if time_s == math.inf:
                return
            due_s = time_s + _EPSILON_S
            items = {name: x[0][1] for name, x in queues.items() if x and x[0][0] <= due_s}
            for name, next_s in self._next_s.items():
                if next_s <= due_s and name not in stopped and is_needed(name, time_s, items):
                    if max(map(len, queues.values())) < MAX_PENDING_ITEMS:
                        return
                    break
            for name in items:
                queues[name].popleft()
            self._end_s = time_s
            yield time_s, items
