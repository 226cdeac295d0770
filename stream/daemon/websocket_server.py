"""Serve the messages to web pages and game engines, one JSON text frame each."""

import asyncio
import logging
import re
import socket
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import parse_qs, urlsplit

import zmq
import zmq.asyncio
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from eccrine.core.errors import InputError
from eccrine.stream.transport.publisher import INPROC_ENDPOINT
from eccrine.stream.transport.subscriber import KINDS, RepeatFilter, build_prefixes

MAX_CLIENTS = 100

_LOCAL_ORIGIN = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")
_ORIGIN = re.compile(r"null|[a-z][a-z0-9+.-]*://([^\s/?#*]+)?")
_MAX_INCOMING_BYTES = 1024
_CLOSE_TIMEOUT_S = 0.2
_FLUSH_DELAY_S = 0.05  # for the last messages, before the connections close

log = logging.getLogger(__name__)
_library_log = logging.getLogger("websockets.eccrine")
_library_log.setLevel(logging.CRITICAL)  # it logs a traceback for each failed handshake


class WebSocketServer:
    """Listens on loopback, in its own thread.

    Each client has a SUB socket on `INPROC_ENDPOINT` in the publisher's `context`. It therefore
    gets the cached states, and a slow one loses only its own messages, as any subscriber does.
    Pages from localhost and from `origins` may connect, as may clients that are not browsers.
    """

    def __init__(self, port: int, origins: Sequence[str], context: zmq.Context) -> None:  # type: ignore[type-arg]
        self._origins = {_normalize_origin(origin) for origin in origins}
        self._context = zmq.asyncio.Context.shadow(context)
        self._client_count = 0
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            cause = f"cannot serve WebSocket on port {port} (error {error.errno}, is it in use?)"
            raise InputError(f"{cause}; choose another `websocket`") from error
        self.url = f"ws://127.0.0.1:{listener.getsockname()[1]}/"
        self._stop: Future[None] = Future()
        self._thread = threading.Thread(
            target=self._run_loop, args=[listener], name="websocket", daemon=True
        )
        self._thread.start()
        log.info("serving WebSocket on %s", self.url)

    def close(self) -> None:
        """Close every connection. Call it before the publisher closes."""
        self._stop.set_result(None)
        self._thread.join()

    def _run_loop(self, listener: socket.socket) -> None:
        # pyzmq needs a selector event loop, which is not the default on Windows.
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            runner.run(self._serve_clients(listener))

    async def _serve_clients(self, listener: socket.socket) -> None:
        server = await serve(
            self._serve_client,
            sock=listener,
            process_request=self._check_request,
            compression=None,
            # A client that is paused in a debugger answers no ping, and loopback cannot go stale.
            ping_interval=None,
            close_timeout=_CLOSE_TIMEOUT_S,
            max_size=_MAX_INCOMING_BYTES,
            logger=_library_log,
        )
        await asyncio.wrap_future(self._stop)
        await asyncio.sleep(_FLUSH_DELAY_S)
        server.close()
        with suppress(TimeoutError):  # the runner cancels the handlers of stalled clients
            await asyncio.wait_for(server.wait_closed(), _CLOSE_TIMEOUT_S)

    def _check_request(self, connection: ServerConnection, request: Request) -> Response | None:
        for origin in request.headers.get_all("Origin"):
            if not (_LOCAL_ORIGIN.fullmatch(origin) or origin.lower() in self._origins):
                log.warning("a page from %.200r was refused; see `websocket_origin`", origin)
                return connection.respond(HTTPStatus.FORBIDDEN, "this origin is not allowed\n")
        if request.path.partition("?")[0] != "/":
            return connection.respond(HTTPStatus.NOT_FOUND, "messages are served at /\n")
        if self._client_count >= MAX_CLIENTS:
            text = f"the limit is {MAX_CLIENTS} clients\n"
            return connection.respond(HTTPStatus.SERVICE_UNAVAILABLE, text)
        try:
            _parse_filters(request.path)
        except InputError as error:
            return connection.respond(HTTPStatus.BAD_REQUEST, f"{error}\n")
        return None

    async def _serve_client(self, connection: ServerConnection) -> None:
        assert connection.request
        with self._context.socket(zmq.SUB) as subscriber:
            subscriber.linger = 0
            subscriber.connect(INPROC_ENDPOINT)
            for prefix in _parse_filters(connection.request.path):
                subscriber.subscribe(prefix)
            sender = asyncio.create_task(_forward_messages(subscriber, connection))
            self._client_count += 1
            try:
                with suppress(ConnectionClosed):
                    async for _ in connection:  # incoming frames are ignored
                        pass
            finally:
                self._client_count -= 1
                sender.cancel()


async def _forward_messages(subscriber: zmq.asyncio.Socket, connection: ServerConnection) -> None:
    repeat_filter = RepeatFilter()
    with suppress(ConnectionClosed):
        while True:
            topic, body = await subscriber.recv_multipart()
            if repeat_filter.is_new(topic, body):
                await connection.send(body, text=True)
            await asyncio.sleep(0)  # or one client's backlog would starve the others


def _parse_filters(path: str) -> list[bytes]:
    """Return the topic prefixes for a query such as `?kind=arousal,heart&wearer=ann`."""
    query = parse_qs(urlsplit(path).query)
    if unknown := query.keys() - {"kind", "wearer"}:
        raise InputError(f"unknown filter {min(unknown)!r}; use kind or wearer")
    kinds = [kind for text in query.get("kind", []) for kind in text.split(",")] or KINDS
    wearers: Sequence[str | None] = query.get("wearer") or [None]
    return [prefix for wearer in wearers for prefix in build_prefixes(kinds, wearer)]


def _normalize_origin(origin: str) -> str:
    """Return `origin` as a browser sends it: in lower case, with no default port or final slash."""
    normalized = re.sub(r"(?<=[^/])/$", "", origin.lower())
    if not _ORIGIN.fullmatch(normalized):
        raise InputError(f"`websocket_origin` {origin} is not an origin like https://example.org")
    return re.sub(r"^(http://.+):80$|^(https://.+):443$", r"\1\2", normalized)
