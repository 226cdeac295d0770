"""The current state of every wearer of one or more daemons, for the dashboard and `watch`."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from eccrine.dashboard.health import WearerSummary, summarize_wearer
from eccrine.dashboard.wearer_state import WearerState
from eccrine.stream.messages import Message, Status

MAX_WEARERS = 1000  # of one daemon

_HEARTBEAT_TIMEOUT_S = 2.5  # the heartbeat's period is 1 s
_EXPIRY_S = 900.0


@dataclass
class DaemonState:
    """One daemon's latest status and its wearers."""

    last_received_s: float = -math.inf
    status: Status | None = None
    wearers: dict[str, WearerState] = field(default_factory=dict)
    missing_names: set[str] = field(default_factory=set)  # with no message since a restart

    def is_alive(self, now_s: float) -> bool:
        """Return whether a message has arrived within the heartbeat's timeout."""
        return now_s - self.last_received_s <= _HEARTBEAT_TIMEOUT_S

    def remove_wearer(self, name: str) -> None:
        """Discard the wearer's state. Their next message adds them again."""
        self.wearers.pop(name, None)
        self.missing_names.discard(name)


class DashboardState:
    """Its size depends on the number of wearers, and not on time. `now_s` is monotonic."""

    def __init__(self, endpoints: Iterable[str]) -> None:
        self.daemons = {endpoint: DaemonState() for endpoint in endpoints}

    def add_message(self, endpoint: str, message: Message, now_s: float) -> None:
        """Apply a message of the daemon at `endpoint`."""
        self.daemons[endpoint].last_received_s = now_s
        if isinstance(message, Status):
            self._apply_status(endpoint, message, now_s)
            return
        if self._register_wearer(endpoint, message.wearer, now_s).is_from_new_run(message):
            self.daemons[endpoint].remove_wearer(message.wearer)
        self._register_wearer(endpoint, message.wearer, now_s).add_message(message, now_s)

    def get_daemon_liveness(self, now_s: float) -> dict[str, bool]:
        """Return whether each daemon is publishing, by endpoint."""
        return {endpoint: daemon.is_alive(now_s) for endpoint, daemon in self.daemons.items()}

    def find_wearer(self, endpoint: str, name: str) -> WearerState | None:
        """Return None if the daemon or the wearer is unknown."""
        return self.daemons[endpoint].wearers.get(name) if endpoint in self.daemons else None

    def summarize_wearers(
        self, now_s: float, *, attention_first: bool = True
    ) -> list[tuple[WearerState, WearerSummary]]:
        """Return every wearer in natural order of name, after those who need attention."""
        wearers = [wearer for daemon in self.daemons.values() for wearer in daemon.wearers.values()]
        wearers.sort(key=lambda wearer: _get_natural_sort_key(wearer.name))
        pairs = [(wearer, self._summarize_wearer(wearer, now_s)) for wearer in wearers]
        return sorted(pairs, key=lambda pair: attention_first and not pair[1].is_prioritized)

    def _summarize_wearer(self, wearer: WearerState, now_s: float) -> WearerSummary:
        daemon, outage = self.daemons[wearer.daemon], None
        if not daemon.is_alive(now_s):
            outage = "the daemon is silent"
        elif wearer.name in daemon.missing_names:
            outage = "not seen since the daemon restarted"
        return summarize_wearer(wearer, now_s, outage)

    def _register_wearer(self, endpoint: str, name: str, now_s: float) -> WearerState:
        daemon = self.daemons[endpoint]
        wearers = daemon.wearers
        if name in daemon.missing_names or name not in wearers:
            daemon.missing_names.discard(name)
            wearers[name] = WearerState(endpoint, name, now_s)
            if len(wearers) > MAX_WEARERS:
                daemon.remove_wearer(min(wearers, key=lambda key: wearers[key].last_seen_s))
        return wearers[name]

    def _apply_status(self, endpoint: str, status: Status, now_s: float) -> None:
        daemon = self.daemons[endpoint]
        previous, daemon.status = daemon.status or status, status
        if status is not previous and status.seq <= previous.seq:
            daemon.missing_names = set(daemon.wearers)
        listed_names = None if status.wearers is None else set(status.wearers)
        streams = defaultdict(list)
        for stream in status.streams:
            if listed_names is None or stream.wearer in listed_names:
                self._register_wearer(endpoint, stream.wearer, now_s)
                streams[stream.wearer].append(stream)
        retired_models = set(previous.models) - set(status.models)
        for name, wearer in list(daemon.wearers.items()):
            wearer.update_streams(streams[name], now_s)
            for model in retired_models:
                wearer.remove_model(model)
            is_dismissed = (
                listed_names is not None
                and name not in listed_names
                and name not in daemon.missing_names
                and now_s - wearer.last_data_s > 1  # the list may predate a first message
            )
            if is_dismissed or now_s - wearer.last_seen_s > _EXPIRY_S:
                daemon.remove_wearer(name)


def _get_natural_sort_key(name: str) -> str:
    """Sort p2 before p10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())
