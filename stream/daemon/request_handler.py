"""Carry out control requests."""

import queue
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import TypeVar

import pylsl

from eccrine.core.errors import InputError
from eccrine.models.artifact import deserialize_model, serialize_model
from eccrine.models.base import Model
from eccrine.stream.daemon.calibration_requests import CalibrationActions
from eccrine.stream.daemon.connections import ConnectionManager
from eccrine.stream.daemon.recording_manager import RecordingManager
from eccrine.stream.daemon.session_pool import SessionPool
from eccrine.stream.daemon.warmup import warm_up_in_subprocess
from eccrine.stream.events import BaselineReset, Event, ModelSwapped, NoteReceived
from eccrine.stream.recording import Recorder
from eccrine.stream.transport import control_client as requests
from eccrine.stream.transport.control_client import Reply, Request, WearerInfo

_MAX_LISTED_WEARERS = 20

_Result = TypeVar("_Result")


class RequestHandler:
    """Does slow work in the request's thread, and changes state in the session's, between chunks.

    To add a request, add a case to `handle_request`. An action raises `InputError` to refuse, and
    otherwise returns the reply's `message`.
    """

    def __init__(
        self,
        pool: SessionPool,
        connections: ConnectionManager,
        recordings: RecordingManager,
        apply_events: Callable[[Iterable[Event]], None],
    ) -> None:
        self._pool, self._connections, self._recordings = pool, connections, recordings
        self._apply_events = apply_events
        self._calibrations = CalibrationActions(pool, self._check_wearer, apply_events)
        self._pending_calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._recording_lock = threading.Lock()

    def handle_request(self, request: Request) -> Reply:
        """Return the reply, once `process_pending_calls` has applied the request."""
        now_s = pylsl.local_clock()
        match request:
            case requests.BaselineRequest(wearer):
                return self._run_action(partial(self._reset_baseline, wearer))
            case requests.DismissRequest(wearer):
                return self._run_action(partial(self._dismiss_wearer, wearer))
            case requests.MarkerRequest(label, target):
                return self._run_action(partial(self._add_marker, label.strip(), now_s, target))
            case requests.NoteRequest(text, target):
                return self._run_action(partial(self._add_note, text.strip(), now_s, target))
            case requests.StartRecordingRequest():
                return self._start_recording()
            case requests.StopRecordingRequest():
                return self._stop_recording()
            case requests.SwapRequest(content, old_name):
                model = deserialize_model(content, "the model")
                warm_up_in_subprocess(model, phi=self._pool.session.phi)
                return self._run_action(partial(self._swap_model, model, old_name))
            case requests.CalibrateRequest():
                return self._run_action(partial(self._calibrations.label_span, request))
            case requests.ResetCalibrationRequest(wearer):
                return self._run_action(partial(self._calibrations.reset_weights, wearer))
            case requests.LoadCalibrationRequest(wearer, content):
                model = deserialize_model(content, "the model")
                return self._run_action(partial(self._calibrations.load_weights, wearer, model))
            case requests.SaveCalibrationRequest():
                find_model = partial(self._calibrations.find_personal_model, request)
                return Reply(artifact=serialize_model(self._call_in_session_thread(find_model)))
            case requests.WearersRequest():
                return self._run_action(lambda: None)

    def process_pending_calls(self) -> None:
        """Run the queued actions. Call it periodically, from the thread that owns the session."""
        while not self._pending_calls.empty():
            self._pending_calls.get()()

    def _call_in_session_thread(self, function: Callable[[], _Result]) -> _Result:
        future: Future[_Result] = Future()

        def set_result() -> None:
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

        self._pending_calls.put(set_result)
        return future.result()

    def _run_action(self, action: Callable[[], str | None]) -> Reply:
        return self._call_in_session_thread(lambda: self._build_reply(action()))

    def _reset_baseline(self, wearer: str) -> str:
        self._check_wearer(wearer)
        self._apply_events([BaselineReset(wearer)])
        return f"{wearer} is now a new person, with a new baseline."

    def _dismiss_wearer(self, wearer: str) -> str:
        self._check_wearer(wearer)
        self._apply_events([self._connections.dismiss_wearer(wearer, self._pool.get_pipelines())])
        return f"{wearer} is dismissed."

    def _add_marker(self, label: str, timestamp_s: float, wearer: str | None) -> str:
        if not label:
            raise InputError("the marker's label is empty")
        if wearer is not None:
            self._check_wearer(wearer)
        events = self._connections.add_marker(label, timestamp_s, wearer)
        self._apply_events(events)
        if not events:
            return f"The marker {label} is held until {wearer or 'a wearer'} connects."
        return self._describe_addition(f"the marker {label}", wearer, len(events))

    def _add_note(self, text: str, timestamp_s: float, wearer: str | None) -> str:
        if not text:
            raise InputError("the note is empty")
        if wearer is not None:
            self._check_wearer(wearer)
        wearers = self._connections.list_connected_wearers() if wearer is None else [wearer]
        if not wearers:
            raise InputError("no wearer is connected; a note for one who has left needs their name")
        self._apply_events(
            NoteReceived(name, self._connections.get_wearer_time(name, timestamp_s), text)
            for name in wearers
        )
        return self._describe_addition("the note", wearer, len(wearers))

    def _describe_addition(self, item: str, wearer: str | None, wearer_count: int) -> str:
        target = wearer or f"{wearer_count} wearer{'s' * (wearer_count != 1)}"
        warning = "" if self._recordings.is_recording else " The daemon is not recording."
        return f"Added {item} for {target}.{warning}"

    def _start_recording(self) -> Reply:
        recordings = self._recordings
        with self._recording_lock:
            if recordings.is_recording:
                raise InputError(f"the daemon is already recording to {recordings.file_name}")
            if failed_recorder := self._call_in_session_thread(recordings.detach_recorder):
                failed_recorder.close()
            recorder = self._call_in_session_thread(recordings.start_recording)
            return self._run_action(lambda: f"Recording to {self._format_path(recorder)}.")

    def _stop_recording(self) -> Reply:
        with self._recording_lock:
            recorder = self._call_in_session_thread(self._recordings.detach_recorder)
            if recorder is None:
                raise InputError("the daemon is not recording")
            recorder.close()
            if recorder.has_failed:
                raise InputError(f"cannot write {recorder.path.name}: {recorder.error_message}")
            return self._run_action(lambda: f"Saved {self._format_path(recorder)}.")

    def _format_path(self, recorder: Recorder) -> str:
        return str(Path(self._recordings.directory_name, recorder.path.name))

    def _swap_model(self, model: Model, old_name: str | None) -> str:
        names, new_name = [x.header.name for x in self._pool.session.models], model.header.name
        old_name = old_name or (names[0] if len(names) == 1 else new_name)
        if old_name not in names:
            raise InputError(f"say with `replace` which of {', '.join(names)} it replaces")
        if new_name != old_name and new_name in names:
            raise InputError(f"another running model is named {new_name!r}")
        self._apply_events([ModelSwapped(old_name, model)])
        return f"The model {new_name} replaces {old_name}."

    def _check_wearer(self, wearer: str) -> None:
        if wearer not in self._pool.get_pipelines():
            names = [*map(repr, self._pool.get_pipelines())][-_MAX_LISTED_WEARERS:] or ["none"]
            raise InputError(f"there is no wearer {wearer!r}; the daemon has {', '.join(names)}")

    def _build_reply(self, message: str | None) -> Reply:
        session, recordings = self._pool.session, self._recordings
        snapshots = {name: self._pool.get_snapshot(name) for name in self._pool.get_pipelines()}
        return Reply(
            message=message,
            models=[model.header.name for model in session.models],
            wearers=[
                WearerInfo(
                    wearer,
                    snapshot.end_s,
                    [kind for kind in snapshot.inputs if kind not in snapshot.stopped],
                    snapshot.statuses,
                )
                for wearer, snapshot in snapshots.items()
            ],
            recording=recordings.file_name if recordings.is_recording else None,
        )
