"""Send messages to tools that do not use ZeroMQ, from a background thread."""

import logging
import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol
from urllib.parse import quote

from eccrine.stream.events import WearerRemoved
from eccrine.stream.messages import Arousal, Heart, Message, Phi, Scr, State

OutputMessage = State | Phi | Arousal | Scr | Heart

_MAX_QUEUED_MESSAGES = 20_000
_CLOSE_TIMEOUT_S = 0.5

log = logging.getLogger(__name__)


class OutputSink(Protocol):
    """One destination. Its methods are called only from the dispatcher's thread."""

    def send(self, message: OutputMessage) -> None:
        """Send the values of `message`."""

    def remove_wearer(self, wearer: str) -> None:
        """Release what is held for `wearer`."""


class OutputDispatcher:
    """Has its own thread, so that opening an LSL outlet never delays a state."""

    def __init__(self, sinks: Sequence[OutputSink], on_error: Callable[[str], None]) -> None:
        self._sinks, self._on_error = sinks, on_error
        self._queue = queue.Queue[OutputMessage | WearerRemoved | None](_MAX_QUEUED_MESSAGES)
        self._thread = threading.Thread(target=self._run_loop, name="outputs", daemon=True)
        self._thread.start()

    def add(self, item: Message | WearerRemoved) -> None:
        """Queue `item` if the sinks take its type. It is dropped if the queue is full."""
        if isinstance(item, OutputMessage | WearerRemoved):
            with suppress(queue.Full):
                self._queue.put_nowait(item)

    def close(self) -> None:
        """Send what is queued, for at most `_CLOSE_TIMEOUT_S`."""
        self._queue.put(None)
        self._thread.join(_CLOSE_TIMEOUT_S)

    def _run_loop(self) -> None:
        logged_errors: set[str] = set()
        while item := self._queue.get():
            for sink in self._sinks:
                try:
                    if isinstance(item, WearerRemoved):
                        sink.remove_wearer(item.wearer)
                    else:
                        sink.send(item)
                except Exception as error:
                    if str(error) not in logged_errors:
                        log.error("an output failed: %s", error)
                        self._on_error(f"an output failed: {error}")
                    logged_errors.add(str(error))


def build_output_name(*parts: str) -> str:
    """Join `parts` under "eccrine", percent-encoded against OSC patterns and LSL queries."""
    return "/".join(["eccrine", *(quote(part, safe="") for part in parts)])
