"""Record a session's events and messages in a background thread, and read the events back."""

import logging
import os
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, get_args

import msgspec
import numpy as np

from eccrine.core.errors import InputError
from eccrine.devices.formats import SESSION_SUFFIX
from eccrine.devices.formats.session_blocks import BlockEncoder
from eccrine.devices.formats.session_records import encode_raw_samples, read_records
from eccrine.devices.formats.session_schema import Record
from eccrine.models import artifact
from eccrine.models.base import Model
from eccrine.models.baseline import BaselineState
from eccrine.stream.events import (
    BaselineReset,
    BaselineRestored,
    CalibrationCleared,
    CalibrationLoaded,
    CalibrationRequested,
    Chunk,
    Connected,
    Event,
    MarkerReceived,
    ModelSwapped,
    NoteReceived,
    RawChunk,
    RecordingEnded,
    Stopped,
    StreamOpened,
    WearerRemoved,
    WearerResumed,
)
from eccrine.stream.messages import Message, encode_message

_FLUSH_INTERVAL_S = 0.25
_SYNC_INTERVAL_S = 5.0
# Buffer limits while the disk is full or stalled. If either is exceeded, the recording ends.
_MAX_UNWRITTEN_BYTES = 256 * 2**20
_MAX_QUEUED = 500_000  # events and messages

# Each type's stored name, and the stored names of its fields in the tuple's order. They are part of
# the file format, so they do not follow a Python name. `session_schema` has the fields' types.
_STORED_NAMES: dict[type[Any], tuple[str, tuple[str, ...]]] = {
    Connected: ("Connected", ("wearer", "kind", "rate_hz", "electrodes")),
    Chunk: ("Chunk", ("wearer", "kind", "stamps_s", "values", "shed")),
    Stopped: ("Stopped", ("wearer", "kind", "status", "reason", "silent_s", "lagging", "code")),
    MarkerReceived: ("Marked", ("wearer", "stamp_s", "label")),
    BaselineReset: ("Rebaselined", ("wearer",)),
    BaselineRestored: ("Restored", ("wearer", "memories")),
    ModelSwapped: ("Swapped", ("old", "model")),
    StreamOpened: ("StreamOpened", ("wearer", "stream_id", "description_xml")),
    RawChunk: ("RawChunk", ("wearer", "stream_id", "stamps_s", "samples")),
    NoteReceived: ("Noted", ("wearer", "stamp_s", "text")),
    WearerRemoved: ("Removed", ("wearer", "cause")),
    WearerResumed: ("Resumed", ("wearer", "person", "origin_s")),
    RecordingEnded: ("Ended", ("stamp_s", "cause")),
    CalibrationRequested: ("Labelled", ("wearer", "label", "duration_s", "output")),
    CalibrationLoaded: ("Personalized", ("wearer", "model")),
    CalibrationCleared: ("Depersonalized", ("wearer",)),
}
_EVENT_TYPES = {
    name: (event_type, field_names)
    for event_type, (name, field_names) in _STORED_NAMES.items()
    if event_type in get_args(Event)
}

Recordable = Event | Message | StreamOpened | RawChunk | RecordingEnded
# Called in the recorder's thread, where it may wait for a worker process.
DeferredItems = Callable[[], Iterable[Recordable]]

log = logging.getLogger(__name__)


class SessionStarted(NamedTuple):
    models: Sequence[Model]
    scr_threshold: float | None


class Recorder:
    """Writes a recording without blocking the caller.

    While the disk is full, it buffers the records and sets `error_message`.
    """

    def __init__(self, directory: Path, started: SessionStarted) -> None:
        self.error_message: str | None = None
        self.has_failed = False  # whether an error has ended the recording
        self._unwritten = bytearray()
        self._encoder = BlockEncoder()
        self._encoder.add_record(*_create_started_record(started))
        try:
            self.path, self._file = _create_file(directory)
            self._flush()
        except OSError as error:
            raise InputError(f"cannot record in {directory}: {error.strerror}") from error
        self._queue: queue.SimpleQueue[Recordable | DeferredItems] = queue.SimpleQueue()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="recorder", daemon=True)
        self._thread.start()

    def add(self, item: Recordable | DeferredItems) -> None:
        """Enqueue an event, a message, or a function that returns some."""
        if self._closing.is_set():
            return
        self._queue.put(item)
        if self._queue.qsize() > _MAX_QUEUED:
            self._abort_recording("the disk is too slow; the recording has ended")

    def close(self) -> None:
        """Write the queued items, and close the file."""
        self._closing.set()
        self._thread.join()

    def _run_loop(self) -> None:
        try:
            self._write_until_closed()
        except Exception as error:
            self._abort_recording(
                f"internal error ({type(error).__name__}); the recording has ended"
            )
        finally:
            os.close(self._file)

    def _write_until_closed(self) -> None:
        synced_s, is_last = time.monotonic(), False
        while not is_last:
            is_last = self._closing.wait(_FLUSH_INTERVAL_S)
            with suppress(queue.Empty):
                for _ in range(self._queue.qsize()):
                    entry = self._queue.get_nowait()
                    for item in entry() if callable(entry) else (entry,):
                        self._encoder.add_record(*_create_record(item))
            try:
                self._flush(is_final=is_last)
                if is_last or time.monotonic() - synced_s > _SYNC_INTERVAL_S:
                    os.fsync(self._file)
                    synced_s = time.monotonic()
                self.error_message = self.error_message if self._closing.is_set() else None
            except OSError as error:
                if is_last or len(self._unwritten) > _MAX_UNWRITTEN_BYTES:
                    self._abort_recording(
                        f"{error.strerror}; the recording has ended, and lacks its last part"
                    )
                    break
                self._report_error(
                    f"{error.strerror}; free some disk space, and nothing will be lost"
                )

    def _flush(self, *, is_final: bool = False) -> None:
        self._unwritten += self._encoder.take_bytes(is_final=is_final)
        while self._unwritten:
            del self._unwritten[: os.write(self._file, self._unwritten)]

    def _abort_recording(self, error_message: str) -> None:
        self.has_failed = True
        self._closing.set()
        self._report_error(error_message)

    def _report_error(self, error_message: str) -> None:
        if error_message != self.error_message:
            log.error("cannot write %s: %s", self.path, error_message)
        self.error_message = error_message


def _create_file(directory: Path) -> tuple[Path, int]:
    """Create a file with a unique name and owner-only permissions. Return its descriptor too."""
    directory.mkdir(0o700, parents=True, exist_ok=True)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    stem = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    for number in count(1):
        path = directory / f"{stem}{f'_{number}' * (number > 1)}{SESSION_SUFFIX}"
        with suppress(FileExistsError):
            return path, os.open(path, flags, 0o600)
    raise AssertionError


def _create_started_record(started: SessionStarted) -> Record:
    import pylsl  # loads liblsl, which reading a recording does not need

    return "Started", {
        "unix_s": time.time(),
        "lsl_s": pylsl.local_clock(),
        "scr_threshold": started.scr_threshold,
        "models": [artifact.serialize_model(model) for model in started.models],
        "eccrine_version": version("eccrine"),
    }


def _create_record(item: Recordable) -> Record:
    if not isinstance(item, tuple):
        return "Published", {"json": encode_message(item).decode()}
    name, field_names = _STORED_NAMES[type(item)]
    fields: dict[str, Any] = dict(zip(field_names, item, strict=True))
    match name:
        case "Chunk":
            fields["stamps_s"] = fields["stamps_s"].tolist()
            fields["values"] = fields["values"].ravel().tolist()
        case "RawChunk":
            fields["stamps_s"] = fields["stamps_s"].tolist()
            fields |= encode_raw_samples(fields["samples"])
        case "Restored":
            fields["memories"] = encode_message(fields["memories"]).decode()
        case "Swapped" | "Personalized":
            fields["model"] = artifact.serialize_model(fields["model"])
    return name, fields


def read_session_events(path: Path) -> Iterator[SessionStarted | Event]:
    """Yield `SessionStarted`, and then the events in the order in which they were processed."""
    has_started = False
    named_signals: dict[tuple[str, str], bool] = {}  # whether `Connected` named the channels
    for name, fields in read_records(path):
        try:
            if name == "Started" and not has_started:
                models = [
                    artifact.deserialize_model(content, str(path)) for content in fields["models"]
                ]
                has_started = True
                yield SessionStarted(models, fields["scr_threshold"])
            if name not in _EVENT_TYPES:
                continue
            event = _create_event(path, name, fields, named_signals)
        except (artifact.ArtifactError, msgspec.DecodeError) as error:
            log.warning("%s: its %s record is skipped: %s", path, name, error)
            continue
        if not has_started:
            log.warning("%s: its models are lost; for states, name one with --model", path)
            has_started = True
            yield SessionStarted([], None)
        yield event


def _create_event(
    path: Path, name: str, fields: dict[str, Any], named_signals: dict[tuple[str, str], bool]
) -> Event:
    match name:
        case "Swapped" | "Personalized":
            fields["model"] = artifact.deserialize_model(fields["model"], str(path))
        case "Restored":
            fields["memories"] = msgspec.json.decode(
                fields["memories"], type=dict[str, BaselineState]
            )
        case "Connected":
            fields["electrodes"] = tuple(fields["electrodes"])
            named_signals[fields["wearer"], fields["kind"]] = bool(fields["electrodes"])
        case "Chunk":
            timestamps_s, values = np.array(fields["stamps_s"]), np.array(fields["values"])
            is_named = named_signals.get((fields["wearer"], fields["kind"]))
            if len(values) and (is_named or len(values) > len(timestamps_s)):
                values = values.reshape(len(timestamps_s), -1)
            fields |= {"stamps_s": timestamps_s, "values": values}
    event_type, field_names = _EVENT_TYPES[name]
    event: Event = event_type(*(fields[field_name] for field_name in field_names))
    return event
