"""The loopback socket on which a daemon receives requests."""

import logging
import queue
import threading
from collections.abc import Callable
from contextlib import ExitStack

import msgspec
import zmq

from eccrine.core.errors import InputError
from eccrine.models.artifact import MAX_BYTES, ArtifactError
from eccrine.stream.transport.auth import CurveAuthenticator
from eccrine.stream.transport.control_client import Reply, Request
from eccrine.stream.transport.endpoints import bind_socket, is_loopback

_IDLE_POLL_MS = 100
_BUSY_POLL_MS = 5
_MAX_PENDING_REQUESTS = 16

log = logging.getLogger(__name__)


class ControlServer:
    """Calls `handle_request` in a thread for each request, so a swap never delays a marker."""

    def __init__(
        self,
        endpoint: str,
        authenticator: CurveAuthenticator | None,
        handle_request: Callable[[Request], Reply],
        on_error: Callable[[str], None],
    ) -> None:
        if not is_loopback(endpoint):
            raise InputError(
                f"`control` must be on loopback, like tcp://127.0.0.1:5566: {endpoint}"
            )
        self._handle_request, self._on_error = handle_request, on_error
        self._replies: queue.SimpleQueue[list[bytes]] = queue.SimpleQueue()
        with ExitStack() as stack:
            self._socket = stack.enter_context(zmq.Context()).socket(zmq.ROUTER)
            self._socket.linger, self._socket.maxmsgsize = 0, 2 * MAX_BYTES
            # A ZAP domain disables ZMTP 1.0, which a web page's HTTP request could imitate.
            self._socket.zap_domain = b"eccrine"
            if authenticator:
                stack.enter_context(authenticator.authenticate_clients(self._socket))
            stack.callback(self._socket.close)
            self.endpoint = bind_socket(self._socket, endpoint, "control")
            self._resources = stack.pop_all()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="control", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Close the socket. Pending requests get no reply."""
        self._closing.set()
        self._thread.join()

    def _run_loop(self) -> None:
        pending_count = 0
        with self._resources:
            while not self._closing.is_set():
                if pending_count >= _MAX_PENDING_REQUESTS:
                    self._closing.wait(_BUSY_POLL_MS / 1000)
                elif self._socket.poll(_BUSY_POLL_MS if pending_count else _IDLE_POLL_MS):
                    frames, pending_count = self._socket.recv_multipart(), pending_count + 1
                    threading.Thread(target=self._queue_reply, args=[frames], daemon=True).start()
                while not self._replies.empty():
                    self._socket.send_multipart(self._replies.get())
                    pending_count -= 1

    def _queue_reply(self, frames: list[bytes]) -> None:
        *envelope, body = frames
        try:
            reply = self._handle_request(msgspec.json.decode(body, type=Request))
        except (ValueError, ArtifactError) as error:
            reply = Reply(error=str(error))
        except Exception as error:  # a model's ONNX graph may raise anything
            log.exception("a control request failed")
            self._on_error("a control request failed")
            reply = Reply(error=f"the request failed: {error}")
        self._replies.put([*envelope, msgspec.json.encode(reply)])
