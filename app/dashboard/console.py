"""The state behind the page: what the daemons publish, and the requests sent to them."""

import asyncio
import logging
import time
from collections.abc import Iterable
from typing import Any

import msgspec

from eccrine.core.errors import InputError
from eccrine.dashboard import views
from eccrine.dashboard.history import MAX_HISTORY_BYTES, DaemonHistory
from eccrine.dashboard.restore import restore_history
from eccrine.dashboard.state import DashboardState
from eccrine.stream.messages import Message, Status
from eccrine.stream.transport.auth import KeyFile
from eccrine.stream.transport.control_client import (
    DismissRequest,
    LoadCalibrationRequest,
    Request,
    SwapRequest,
    send_to_control,
)
from eccrine.stream.transport.endpoints import is_loopback

_CONTROL_TIMEOUT_S = 10.0
_MAX_STAGE_OVERRIDES = 1000

log = logging.getLogger(__name__)


class ControlResult(msgspec.Struct):
    """The outcome of one request to one daemon."""

    is_ok: bool
    message: str


class StudyConsole:
    """All methods run in the thread of one event loop."""

    def __init__(
        self, endpoints: Iterable[str], key: KeyFile | None, server_key: KeyFile | None
    ) -> None:
        self._state = DashboardState(endpoints)
        self._key, self._server_key = key, server_key
        self._max_bytes = MAX_HISTORY_BYTES // len(self._state.daemons)
        self._histories = {
            endpoint: DaemonHistory(self._max_bytes) for endpoint in self._state.daemons
        }
        self._restore_tasks: dict[str, asyncio.Task[None]] = {}
        self._restore_errors: dict[str, str] = {}
        self._stage_overrides: dict[str, bool] = {}

    def add_message(self, endpoint: str, message: Message) -> None:
        """Apply `message`. A daemon's first status starts the restoration of its history."""
        self._state.add_message(endpoint, message, time.monotonic())
        self._histories[endpoint].add_message(message, time.time())
        if isinstance(message, Status) and endpoint not in self._restore_tasks:
            self._restore_tasks[endpoint] = asyncio.create_task(self._restore(endpoint, message))

    def build_view(self, endpoint: str, name: str | None) -> dict[str, Any]:
        """Return the overview, with the detail of the wearer `name` or else of a sole wearer."""
        now_s, unix_s = time.monotonic(), time.time()
        entries = self._list_entries()
        selected = _find_entry(entries, endpoint, name)
        daemons = [
            views.build_daemon_view(key, daemon, now_s)
            | {
                "is_restoring": key in self._restore_tasks and not self._restore_tasks[key].done(),
                "restore_error": self._restore_errors.get(key),
            }
            for key, daemon in self._state.daemons.items()
        ]
        return views.build_overview(entries, unix_s) | {
            "now_s": unix_s,
            "daemons": daemons,
            "detail": selected and views.build_detail(selected, now_s),
        }

    def build_wearer_history(
        self, endpoint: str, name: str, time_range: views.TimeRange
    ) -> dict[str, Any] | None:
        """Return None if the wearer is unknown."""
        entry = _find_entry(self._list_entries(), endpoint, name)
        return views.build_wearer_history(entry, time_range) if entry else None

    def build_group_history(
        self, key: tuple[str, ...], time_range: views.TimeRange
    ) -> dict[str, Any]:
        """Return the series `key` of every wearer."""
        return views.build_group_history(self._list_entries(), key, time_range)

    def override_stage(self, label: str, is_stage: bool) -> None:
        """Set whether markers with `label` delimit stages on the page."""
        if len(self._stage_overrides) >= _MAX_STAGE_OVERRIDES:
            del self._stage_overrides[next(iter(self._stage_overrides))]
        self._stage_overrides[label] = is_stage

    async def send_request(self, endpoint: str, request: Request) -> ControlResult:
        """Send `request` to the daemon that publishes on `endpoint`."""
        if isinstance(request, SwapRequest | LoadCalibrationRequest):
            return ControlResult(False, "the page cannot send a model; use eccrine control")
        if not (daemon := self._state.daemons.get(endpoint)):
            return ControlResult(False, f"the dashboard is not connected to {endpoint}")
        status = daemon.status if daemon.is_alive(time.monotonic()) else None
        if isinstance(request, DismissRequest) and (
            status is None or request.wearer not in (status.wearers or ())
        ):
            daemon.remove_wearer(request.wearer)  # only the page still lists this wearer
            return ControlResult(True, f"{request.wearer} is dismissed.")
        if not (status and status.control):
            return ControlResult(False, f"nothing from {endpoint}; is eccrine run running?")
        try:
            # A remote daemon's loopback control address would reach another program here.
            if not is_loopback(endpoint):
                raise InputError(f"{endpoint} takes requests only from its own machine")
            reply = await asyncio.to_thread(
                send_to_control,
                request,
                status.control,
                key=self._key,
                server_key=self._server_key,
                timeout_s=_CONTROL_TIMEOUT_S,
            )
        except InputError as error:
            return ControlResult(False, str(error))
        if isinstance(request, DismissRequest):
            daemon.remove_wearer(request.wearer)
        return ControlResult(True, reply.message or "Done.")

    def _list_entries(self) -> list[views.WearerEntry]:
        return [
            views.WearerEntry.create(
                wearer,
                summary,
                self._histories[wearer.daemon].wearers.get(wearer.name),
                self._stage_overrides,
            )
            for wearer, summary in self._state.summarize_wearers(
                time.monotonic(), attention_first=False
            )
        ]

    async def _restore(self, endpoint: str, status: Status) -> None:
        try:
            if is_loopback(endpoint) and (
                earlier := await restore_history(status, self._max_bytes)
            ):
                self._histories[endpoint].merge_earlier_history(earlier)
        except InputError as error:
            log.warning("the history is not restored: %s", error)
            self._restore_errors[endpoint] = str(error)


def _find_entry(
    entries: list[views.WearerEntry], endpoint: str, name: str | None
) -> views.WearerEntry | None:
    """An empty `endpoint` or a `name` of None matches any. The match must be unique."""
    matches = [
        entry
        for entry in entries
        if endpoint in ("", entry.state.daemon) and name in (None, entry.state.name)
    ]
    return matches[0] if len(matches) == 1 else None
