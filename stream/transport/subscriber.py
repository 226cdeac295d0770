"""Receive the daemon's messages as typed objects."""

import math
import time
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Self, get_args

import zmq

from eccrine.core.errors import InputError
from eccrine.stream.messages import DEFAULT_ENDPOINT, Message, build_topic, decode_message
from eccrine.stream.transport.auth import KeyFile, configure_client_keys

KINDS = tuple(str(message_type.__struct_config__.tag) for message_type in get_args(Message))

_CACHED_PREFIXES = (b"state/", b"status/")  # the topics that `Publisher` repeats
_MAX_CACHED_TOPICS = 20_000
_POLL_INTERVAL_S = 0.1


def build_prefixes(kinds: Iterable[str], wearer: str | None) -> list[bytes]:
    """Return the subscriptions to `kinds` of messages about `wearer`, or about all if None."""
    kinds = [kinds] if isinstance(kinds, str) else list(kinds)
    if unknown := set(kinds) - set(KINDS):
        raise InputError(f"unknown kind {unknown.pop()!r}; choose from {', '.join(KINDS)}")
    return [
        build_topic(kind) if wearer is None or kind == "status" else build_topic(kind, str(wearer))
        for kind in kinds
    ]


class RepeatFilter:
    """Detects the cached messages that the daemon resends to everyone when a subscriber joins."""

    def __init__(self) -> None:
        self._last_bodies: dict[bytes, bytes] = {}  # by topic, least recently updated first

    def is_new(self, topic: bytes, body: bytes) -> bool:
        """Return False if `body` equals the previous message of a cached `topic`."""
        if not topic.startswith(_CACHED_PREFIXES):
            return True
        last_body, self._last_bodies[topic] = self._last_bodies.pop(topic, None), body
        if len(self._last_bodies) > _MAX_CACHED_TOPICS:
            del self._last_bodies[next(iter(self._last_bodies))]
        return body != last_body


class Subscription:
    """The SUB socket of `Subscriber` and `AsyncSubscriber`."""

    _socket_class: ClassVar[Any] = zmq.Socket

    def __init__(
        self,
        endpoint: str | Iterable[str] = DEFAULT_ENDPOINT,
        *,
        kinds: Iterable[str] = KINDS,
        wearer: str | None = None,
        key: KeyFile | None = None,
        server_key: KeyFile | None = None,
    ) -> None:
        prefixes = build_prefixes(kinds, wearer)
        self._socket: Any = zmq.Context.instance().socket(zmq.SUB, self._socket_class)
        self._socket.setsockopt(zmq.LINGER, 0)
        self._repeat_filter = RepeatFilter()
        try:
            configure_client_keys(self._socket, key, server_key)
            for address in [endpoint] if isinstance(endpoint, str) else dict.fromkeys(endpoint):
                self._socket.connect(address)
        except zmq.ZMQError as error:
            self.close()
            raise InputError(f"{address!r} is not an address like {DEFAULT_ENDPOINT}") from error
        except InputError:
            self.close()
            raise
        for prefix in prefixes:
            self._socket.subscribe(prefix)

    def _decode_if_new(self, frames: list[bytes]) -> Message | None:
        topic, body = frames
        return decode_message(body) if self._repeat_filter.is_new(topic, body) else None

    def close(self) -> None:
        """Close the socket, and discard unread messages."""
        self._socket.close()


class Subscriber(Subscription):
    """Iterates over messages. It connects when the daemon starts, and again after a restart.

    Parameters
    ----------
    endpoint
        The address that the daemon publishes on, or a list of several daemons' addresses.
    kinds
        The kinds of message to receive.
    wearer
        Receive only this wearer's messages, and the daemon's `status` if `kinds` has it.
    key, server_key
        For a keyed daemon: the files of your secret key and of its public key.
    """

    def receive(self, timeout_s: float | None = None) -> Message | None:
        """Return the next message, or None after `timeout_s` seconds."""
        deadline = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
        while True:
            # Short polls, since a blocked poll ignores KeyboardInterrupt on Windows.
            remaining_s = deadline - time.monotonic()
            if self._socket.poll(math.ceil(1000 * min(max(remaining_s, 0), _POLL_INTERVAL_S))):
                if message := self._decode_if_new(self._socket.recv_multipart()):
                    return message
            elif remaining_s <= 0:
                return None

    def __iter__(self) -> Iterator[Message]:
        while (message := self.receive()) is not None:
            yield message

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
