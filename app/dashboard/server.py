"""Serve the page on loopback.

The page polls for what it shows, and nothing is queued for it, so a slow tab costs nothing.
"""

import asyncio
import logging
import os
import secrets
import socket
import threading
from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from eccrine.core.errors import InputError
from eccrine.dashboard.console import ControlResult, StudyConsole
from eccrine.dashboard.views import TimeRange
from eccrine.stream.transport.async_subscriber import AsyncSubscriber
from eccrine.stream.transport.control_client import MAX_LABEL_CHARS, Request
from eccrine.stream.transport.subscriber import KINDS

TOKEN_HEADER = "X-Eccrine-Token"

_HOSTS = ("127.0.0.1", "localhost")
_KINDS = [kind for kind in KINDS if kind not in ("arousal", "latent")]
_STATIC_DIRECTORY = Path(__file__).with_name("static")
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_MAX_BODY_BYTES = 2**16
_STOP_POLL_S = 0.05

_UnixTime = Annotated[float, msgspec.Meta(ge=-1e11, le=1e11)]
_BodyT = TypeVar("_BodyT")

log = logging.getLogger(__name__)


class _HistoryQuery(msgspec.Struct):
    start_s: _UnixTime
    end_s: _UnixTime
    bin_count: Annotated[int, msgspec.Meta(ge=1, le=2000)]
    daemon: str = ""
    wearer: str | None = None  # None for the group
    series: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.end_s <= self.start_s:
            raise ValueError(f"end_s must be greater than start_s={self.start_s}, got {self.end_s}")


class _ControlBody(msgspec.Struct, forbid_unknown_fields=True):
    daemon: str
    request: Request


class _StageBody(msgspec.Struct, forbid_unknown_fields=True):
    label: Annotated[str, msgspec.Meta(max_length=16 * MAX_LABEL_CHARS)]
    is_stage: bool


def serve_in_thread(endpoints: Iterable[str], stop: threading.Event, port: int = 0) -> str:
    """Serve until `stop` is set, by default on a free port. The URL works on return."""
    dashboard = Dashboard(endpoints, port)
    threading.Thread(target=dashboard.run, args=[stop], name="dashboard", daemon=True).start()
    return dashboard.url


class Dashboard:
    """Creating it subscribes to `endpoints` and binds `port`.

    With `key`, the page is not sent its control token, which is then only in `url`. Otherwise any
    user of the machine could control a keyed daemon through the dashboard.
    """

    def __init__(
        self,
        endpoints: Iterable[str],
        port: int,
        key: Path | None = None,
        server_key: Path | None = None,
    ) -> None:
        with ExitStack() as stack:
            self._subscribers = {
                endpoint: stack.enter_context(
                    closing(AsyncSubscriber(endpoint, kinds=_KINDS, key=key, server_key=server_key))
                )
                for endpoint in dict.fromkeys(endpoints)
            }
            try:
                self._listener = stack.enter_context(socket.create_server((_HOSTS[0], port)))
            except OSError as error:
                cause = os.strerror(error.errno or 0).lower()
                message = f"cannot serve on port {port} ({cause}); choose another `port`"
                raise InputError(message) from error
            self._sockets = stack.pop_all()
        self._console = StudyConsole(self._subscribers, key, server_key)
        self._files = {path.name: path for path in _STATIC_DIRECTORY.iterdir()}
        self._token, self._is_token_public = secrets.token_urlsafe(24), key is None
        query = "" if self._is_token_public else f"?token={self._token}"
        self.url = f"http://{_HOSTS[0]}:{self._listener.getsockname()[1]}/{query}"

    def run(self, stop: threading.Event) -> None:
        """Serve until `stop` is set, and then close the sockets."""
        # pyzmq cannot use Windows' default loop.
        with self._sockets, asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            runner.run(self._serve(stop))

    async def _serve(self, stop: threading.Event) -> None:
        app = web.Application(middlewares=[_reject_foreign_origin], client_max_size=_MAX_BODY_BYTES)
        app.on_response_prepare.append(_add_security_headers)
        app.router.add_get("/view", self._handle_view)
        app.router.add_post("/history", self._handle_history)
        app.router.add_post("/control", self._handle_control)
        app.router.add_post("/stage-label", self._handle_stage_label)
        app.router.add_get("/{name:[^/]*}", self._handle_file)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
        await runner.setup()
        try:
            await web.SockSite(runner, self._listener).start()
            async with asyncio.TaskGroup() as group:
                tasks = [
                    group.create_task(self._receive_messages(key)) for key in self._subscribers
                ]
                while not stop.is_set():
                    await asyncio.sleep(_STOP_POLL_S)
                for task in tasks:
                    task.cancel()
        finally:
            await runner.cleanup()

    async def _receive_messages(self, endpoint: str) -> None:
        has_warned = False
        while True:
            try:
                if message := await self._subscribers[endpoint].receive():
                    self._console.add_message(endpoint, message)
            except (msgspec.DecodeError, ValueError, ArithmeticError) as error:
                if not has_warned:
                    log.warning("skipping invalid messages from %s: %r", endpoint, str(error))
                has_warned = True

    async def _handle_view(self, request: web.Request) -> web.Response:
        view = self._console.build_view(
            request.query.get("daemon", ""), request.query.get("wearer")
        )
        return _create_json_response(
            view | {"token": self._token if self._is_token_public else None}
        )

    async def _handle_history(self, request: web.Request) -> web.Response:
        query = await _decode_body(request, _HistoryQuery)
        time_range = TimeRange(query.start_s, query.end_s, query.bin_count)
        if query.wearer is None:
            return _create_json_response(
                self._console.build_group_history(query.series, time_range)
            )
        history = self._console.build_wearer_history(query.daemon, query.wearer, time_range)
        return _create_json_response(history)

    async def _handle_control(self, request: web.Request) -> web.Response:
        self._check_token(request)
        body = await _decode_body(request, _ControlBody)
        return _create_json_response(await self._console.send_request(body.daemon, body.request))

    async def _handle_stage_label(self, request: web.Request) -> web.Response:
        self._check_token(request)
        body = await _decode_body(request, _StageBody)
        self._console.override_stage(body.label, body.is_stage)
        role = "a stage" if body.is_stage else "a stimulus"
        return _create_json_response(ControlResult(True, f"{body.label!r} is shown as {role}."))

    async def _handle_file(self, request: web.Request) -> web.Response:
        path = self._files.get(request.match_info["name"] or "index.html")
        if path is None or path.suffix not in _CONTENT_TYPES:
            raise web.HTTPNotFound
        content_type = _CONTENT_TYPES[path.suffix]
        return web.Response(body=path.read_bytes(), content_type=content_type, charset="utf-8")

    def _check_token(self, request: web.Request) -> None:
        token = request.headers.get(TOKEN_HEADER, "")
        if not (token.isascii() and secrets.compare_digest(token, self._token)):
            text = "this page has no valid token; open the address that eccrine dashboard printed"
            raise web.HTTPForbidden(text=text)


async def _decode_body(request: web.Request, body_type: type[_BodyT]) -> _BodyT:
    try:
        return msgspec.json.decode(await request.read(), type=body_type)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise web.HTTPBadRequest(text=f"invalid request: {error}") from error


def _create_json_response(content: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(content), content_type="application/json")


@web.middleware
async def _reject_foreign_origin(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Any site can make a browser send requests to loopback, even under that site's host name."""
    host = request.headers.get("Host", "")
    origin = f"http://{host}"
    if host.partition(":")[0] not in _HOSTS or request.headers.get("Origin", origin) != origin:
        raise web.HTTPForbidden(text="Open the dashboard as 127.0.0.1 or localhost.")
    return await handler(request)


async def _add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_SECURITY_HEADERS | {"Cache-Control": "no-store"})
