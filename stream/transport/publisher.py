"""The ZeroMQ socket that the daemon publishes on."""

import threading
from contextlib import ExitStack

import zmq

from eccrine.core.errors import InputError
from eccrine.stream.messages import Message, State, Status, build_topic, encode_message, get_topic
from eccrine.stream.transport.auth import CurveAuthenticator
from eccrine.stream.transport.endpoints import bind_socket, is_loopback

# Also bound in `Publisher.context`, for subscribers in the daemon's own process.
INPROC_ENDPOINT = "inproc://messages"

_SEND_MORE = int(zmq.SNDMORE)
_SUBSCRIBE = b"\x01"
_MAX_QUEUED_MESSAGES = 20_000  # for each subscriber; past that, only that subscriber loses messages
_LINGER_MS = 200
_MAX_SUBSCRIPTION_BYTES = 4096


class Publisher:
    """Thread-safe, and never blocks. Caches the last `status` and each topic's last `state`."""

    def __init__(self, endpoint: str, authenticator: CurveAuthenticator | None = None) -> None:
        if not (is_loopback(endpoint) or authenticator):
            raise InputError(
                f"{endpoint} is not on loopback, so it needs `key` and `allow`; see eccrine keygen"
            )
        self._lock = threading.Lock()
        self._cached_bodies: dict[bytes, bytes] = {}  # by topic
        self._prefixes: set[bytes] = set()  # those with at least one subscriber
        self._new_prefixes: set[bytes] = set()  # those that await the cached messages
        self.context = zmq.Context()
        self._socket = self.context.socket(zmq.XPUB)
        self._socket.linger = _LINGER_MS
        self._socket.sndhwm = _MAX_QUEUED_MESSAGES
        # Reports every subscription to a prefix, but only its last unsubscription.
        self._socket.xpub_verbose = True
        self._socket.maxmsgsize = _MAX_SUBSCRIPTION_BYTES
        with ExitStack() as stack:
            stack.callback(self.context.destroy)
            if authenticator:
                stack.enter_context(authenticator.authenticate_clients(self._socket))
            stack.callback(self._socket.close)
            self.endpoint = bind_socket(self._socket, endpoint, "bind")
            self._socket.bind(INPROC_ENDPOINT)
            self._resources = stack.pop_all()

    def send(self, message: Message) -> None:
        """Publish `message` under its topic."""
        topic, body = get_topic(message), encode_message(message)
        with self._lock:
            if isinstance(message, (State, Status)):
                self._cached_bodies[topic] = body
            self._send_frames(topic, body)

    def has_subscriber(self, topic: bytes) -> bool:
        """Return whether any subscriber would receive a message with `topic`."""
        with self._lock:
            if not topic.startswith(tuple(self._prefixes)):
                self._read_subscriptions()
            return topic.startswith(tuple(self._prefixes))

    def resend_cached_messages(self) -> None:
        """Repeat the cached messages that match new subscriptions. Call it periodically."""
        with self._lock:
            self._read_subscriptions()
            if prefixes := tuple(self._new_prefixes):
                self._new_prefixes.clear()
                for topic, body in self._cached_bodies.items():
                    if topic.startswith(prefixes):
                        self._send_frames(topic, body)

    def remove_wearer(self, wearer: str) -> None:
        """Drop the cached states of `wearer`."""
        prefix = build_topic("state", wearer)
        with self._lock:
            for topic in [topic for topic in self._cached_bodies if topic.startswith(prefix)]:
                del self._cached_bodies[topic]

    def close(self) -> None:
        """Close the socket, after at most `_LINGER_MS` for queued messages."""
        with self._lock:
            self._resources.close()

    def _read_subscriptions(self) -> None:
        while self._socket.poll(0):
            frame = self._socket.recv()
            if frame.startswith(_SUBSCRIBE):
                self._prefixes.add(frame[1:])
                self._new_prefixes.add(frame[1:])
            else:
                self._prefixes.discard(frame[1:])

    def _send_frames(self, topic: bytes, body: bytes) -> None:
        # send_multipart takes three times as long.
        self._socket.send(topic, _SEND_MORE)
        self._socket.send(body)
