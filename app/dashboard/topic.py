"""The latest message of a periodic topic, and the topic's period."""

import math
from collections import deque
from statistics import median_low
from typing import Generic, TypeVar

from eccrine.stream.messages import State, WearerMessage

GRACE_S = 2.0  # after a hop was due

_MessageT = TypeVar("_MessageT", bound=WearerMessage)


class PeriodicTopic(Generic[_MessageT]):
    """A topic with one message for each hop. Every `now_s` is on one monotonic clock."""

    def __init__(self) -> None:
        self.latest: _MessageT | None = None
        self.hop_s = 1.0
        self._steps_s: deque[float] = deque(maxlen=5)
        self._received_s = -math.inf

    def add_message(self, message: _MessageT, now_s: float = 0.0) -> None:
        """Store `message`, and update `hop_s`."""
        # A stale state has the time at which the silence was detected, which is not on a hop.
        if self.latest and not (is_stale(message) or is_stale(self.latest)):
            step_s = message.elapsed_s - self.latest.elapsed_s
            if step_s > 0:
                # The median ignores a gap, and a fault that is reported between two hops.
                self._steps_s.append(step_s)
                if step_s != self.hop_s:
                    self.hop_s = median_low(self._steps_s)
        self.latest, self._received_s = message, now_s

    def get_current_message(self, now_s: float) -> _MessageT | None:
        """Return the latest message, or None if the next one is overdue."""
        return self.latest if now_s - self._received_s <= self.hop_s + GRACE_S else None


def is_stale(message: WearerMessage) -> bool:
    """Return whether `message` is a state with the status "stale"."""
    return isinstance(message, State) and message.status == "stale"
