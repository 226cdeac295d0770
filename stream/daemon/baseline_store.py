"""Store wearers' baselines in a directory, so that a restarted daemon need not recalibrate."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import msgspec

from eccrine.core.errors import InputError
from eccrine.core.files import write_atomically
from eccrine.models.baseline import BASELINE_TIMEOUT_S, BaselineState
from eccrine.stream.daemon.snapshots import PipelineView
from eccrine.stream.events import BaselineReset, BaselineRestored

VERSION = 1

log = logging.getLogger(__name__)


class StoredBaseline(msgspec.Struct):
    """One wearer's entry in the file."""

    host: str
    unix_s: float  # when the wearer's last sample arrived
    baselines: dict[str, BaselineState] = msgspec.field(name="memories")

    @property
    def is_expired(self) -> bool:
        return abs(time.time() - self.unix_s) >= BASELINE_TIMEOUT_S


class _StateDocument(msgspec.Struct):
    version: int
    wearers: dict[str, StoredBaseline]


class BaselineFile:
    """The JSON file of one shard, which is written in a background thread."""

    def __init__(
        self, directory: Path, shard_index: int, on_error: Callable[[str], None] = lambda _: None
    ) -> None:
        self._on_error = on_error
        self._path = directory / f"baselines-{shard_index + 1}.json"
        self._entries: dict[str, StoredBaseline] = {}  # by wearer
        try:
            directory.mkdir(0o700, parents=True, exist_ok=True)
            if self._path.exists():
                document = msgspec.json.decode(self._path.read_bytes(), type=_StateDocument)
                if document.version > VERSION:
                    raise InputError(f"{self._path} has a newer format; upgrade eccrine")
                self._entries = document.wearers
            self._write_entries(self._entries)
        except msgspec.DecodeError as error:
            raise InputError(f"{self._path} is damaged ({error}); delete it") from error
        except OSError as error:
            raise InputError(f"cannot store baselines in {directory}: {error.strerror}") from error
        self._executor = ThreadPoolExecutor(1, "baselines")
        self._pending_write: Future[None] | None = None

    def load_baseline(self, wearer: str, host: str) -> dict[str, BaselineState]:
        """Return the baselines of `wearer`, or {} if they have expired or are another host's."""
        entry = self._entries.get(wearer)
        return entry.baselines if entry and entry.host == host and not entry.is_expired else {}

    def save(self, updates: Mapping[str, StoredBaseline | None]) -> None:
        """Write `updates`, by wearer, where None deletes. Other entries stay until they expire."""
        self._entries = {
            wearer: entry
            for wearer, entry in {**self._entries, **updates}.items()
            if entry and not entry.is_expired
        }
        if self._pending_write:
            self._pending_write.cancel()
        self._pending_write = self._executor.submit(self._try_write_entries, self._entries)

    def close(self) -> None:
        """Wait for the last write."""
        self._executor.shutdown()

    def _try_write_entries(self, entries: dict[str, StoredBaseline]) -> None:
        try:
            self._write_entries(entries)
        except OSError as error:
            log.error("cannot write %s: %s", self._path, error.strerror)
            self._on_error(f"cannot write {self._path}: {error.strerror}")

    def _write_entries(self, entries: dict[str, StoredBaseline]) -> None:
        with write_atomically(self._path) as temporary_path:
            temporary_path.touch(0o600)
            temporary_path.write_bytes(msgspec.json.encode(_StateDocument(VERSION, entries)))


class BaselineStore:
    """Stores and restores a baseline only under a name that one device has claimed."""

    def __init__(self, baseline_file: BaselineFile) -> None:
        self._file = baseline_file
        # The host and Unix time of each wearer's last sample, or None if the name is ambiguous.
        self._last_seen: dict[str, tuple[str, float] | None] = {}
        self._restored_wearers: set[str] = set()

    def register_wearer(
        self, wearer: str, claimed_name: str, host: str
    ) -> Iterator[BaselineRestored | BaselineReset]:
        """Yield a new connection's events. The names differ if another device has the claimed."""
        if wearer != claimed_name:
            self._last_seen[wearer] = None
            if claimed_name in self._last_seen:
                self._last_seen[claimed_name] = None
            if claimed_name in self._restored_wearers:
                self._restored_wearers.remove(claimed_name)
                yield BaselineReset(claimed_name)
        elif wearer not in self._last_seen:
            self._last_seen[wearer] = host, time.time()
            if baselines := self._file.load_baseline(wearer, host):
                log.info("%r keeps the stored baseline", wearer, extra={"wearer": wearer})
                self._restored_wearers.add(wearer)
                yield BaselineRestored(wearer, baselines)

    def update_last_seen(self, wearer: str, host: str) -> None:
        """Record that samples of `wearer` have just arrived from `host`."""
        if self._last_seen[wearer]:
            self._last_seen[wearer] = host, time.time()

    def remove_wearer(self, wearer: str) -> None:
        """Delete the stored baseline of `wearer`."""
        del self._last_seen[wearer]
        self._restored_wearers.discard(wearer)
        self._file.save({wearer: None})

    def save(self, pipelines: Mapping[str, PipelineView]) -> None:
        """Store every registered wearer's current baselines."""
        self._file.save(
            {
                wearer: StoredBaseline(*last_seen, pipelines[wearer].export_baselines())
                if last_seen
                else None
                for wearer, last_seen in self._last_seen.items()
            }
        )
