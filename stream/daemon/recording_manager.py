"""Start and stop recordings while the daemon runs."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import pylsl

from eccrine.devices.lsl.inlet_events import RawSamples
from eccrine.stream.daemon.marker_router import MAX_STORED_MARKERS
from eccrine.stream.daemon.raw_router import RawRouter
from eccrine.stream.daemon.session_pool import SessionPool
from eccrine.stream.daemon.snapshots import WearerSnapshot
from eccrine.stream.daemon.wearer_names import WearerNameResolver
from eccrine.stream.events import (
    BaselineRestored,
    CalibrationLoaded,
    Chunk,
    Event,
    MarkerReceived,
    RecordingEnded,
    WearerRemoved,
)
from eccrine.stream.messages import CalibrationProgress, Message
from eccrine.stream.recording import Recorder, SessionStarted

# When the baselines are recorded, relative to the time at which a reproduction's window is full.
_CHECKPOINT_OFFSETS_S = range(-2, 8)

log = logging.getLogger(__name__)


class RecordingManager:
    """Owns the current `Recorder`, if any. Only `add_message` may be called from any thread.

    A recording that starts mid-run begins with each wearer's timeline, signals and current stages.
    It has no earlier samples, so a reproduction must refill its windows while the live baselines
    continue to change. They are therefore recorded as those windows become full, and from then on
    the reproduced states equal the published ones.
    """

    def __init__(
        self,
        directory: Path,
        pool: SessionPool,
        name_resolver: WearerNameResolver,
        on_error: Callable[[str], None],
    ) -> None:
        self._directory = directory.absolute()
        # A path that is not UTF-8 could not be encoded in a message.
        self.directory_name = str(self._directory).encode(errors="replace").decode()
        self._pool, self._name_resolver, self._on_error = pool, name_resolver, on_error
        self._recorder: Recorder | None = None
        self._is_closing = False
        self._raw_router = RawRouter(name_resolver)
        self._error_message: str | None = None
        # By wearer and then label: the wearer's `person` and latest marker, oldest first.
        self._latest_markers: defaultdict[str, dict[str, tuple[int, MarkerReceived]]]
        self._latest_markers = defaultdict(dict)
        self._checkpoints_s: dict[str, list[float]] = {}  # by wearer, as increasing `elapsed_s`
        # Those with labelled windows from before the recording, which a reproduction cannot refit.
        self._calibrated_wearers: set[str] = set()
        self._recalibrated_wearers: set[str] = set()  # those whose new weights are not yet recorded

    @property
    def is_recording(self) -> bool:
        """Whether a recording is open, and has not been ended by a write error."""
        recorder = self._recorder
        return recorder is not None and not recorder.has_failed

    @property
    def has_unsaved_data(self) -> bool:
        """Whether ending the process now would truncate a recording."""
        return self.is_recording or self._is_closing

    @property
    def file_name(self) -> str | None:
        recorder = self._recorder
        return recorder.path.name if recorder else None

    def start_recording(self) -> Recorder:
        """Create a file with the wearers' current state, or raise InputError."""
        session, pipelines = self._pool.session, self._pool.get_pipelines()
        models = session.calibrations.export_models(session.models)
        recorder = Recorder(self._directory, SessionStarted(models, session.scr_threshold))
        self._calibrated_wearers = {
            wearer for wearer in pipelines if self._pool.get_snapshot(wearer).has_calibration
        }
        windows_s = {model.header.feature_config.window_s for model in session.models}
        for wearer, pipeline in pipelines.items():
            markers = [*self._latest_markers.get(wearer, {}).values()]
            self._record_snapshot(recorder, wearer, partial(_list_resume_events, wearer, markers))
            self._checkpoints_s[wearer] = sorted(
                pipeline.end_s + window_s + offset_s
                for window_s in windows_s
                for offset_s in _CHECKPOINT_OFFSETS_S
            )
        self._recorder, self._raw_router = recorder, RawRouter(self._name_resolver)
        log.info("recording to %s", recorder.path)
        return recorder

    def detach_recorder(self, cause: str = "request") -> Recorder | None:
        """End the recording, and return its recorder, which the caller must close."""
        recorder, self._recorder = self._recorder, None
        self._checkpoints_s.clear()
        if recorder:
            recorder.add(RecordingEnded(pylsl.local_clock(), cause))
            log.info("the recording %s has ended", recorder.path)
        return recorder

    def add_event(self, event: Event) -> None:
        """Record `event`. Call it before the session applies it."""
        if isinstance(event, MarkerReceived):
            self._update_latest_markers(event)
        elif isinstance(event, WearerRemoved):
            self._latest_markers.pop(event.wearer, None)
            self._checkpoints_s.pop(event.wearer, None)
            self._recalibrated_wearers.discard(event.wearer)
            self._raw_router.remove_wearer(event.wearer)
        if self._recorder:
            if self._recalibrated_wearers and isinstance(event, Chunk):
                self._record_new_weights(self._recorder, event.wearer)
            if self._checkpoints_s and isinstance(event, Chunk):
                self._record_due_baselines(self._recorder, event.wearer)
            self._recorder.add(event)

    def add_message(self, message: Message) -> None:
        """Record a published message."""
        if recorder := self._recorder:
            recorder.add(message)
            is_applied = isinstance(message, CalibrationProgress) and message.status == "applied"
            if is_applied and message.wearer in self._calibrated_wearers:
                self._recalibrated_wearers.add(str(message.wearer))

    def add_raw_samples(self, raw: RawSamples) -> None:
        """Record a stream's raw samples under each of its wearers."""
        if self._recorder:
            for item in self._raw_router.route_samples(raw):
                self._recorder.add(item)

    def check_recorder(self) -> str | None:
        """Return why the recording cannot be written, if so. A new cause goes to `on_error`."""
        recorder, previous_message = self._recorder, self._error_message
        self._error_message = recorder.error_message if recorder else None
        if recorder and self._error_message not in (None, previous_message):
            self._on_error(f"cannot write {recorder.path}: {self._error_message}")
        return self._error_message

    def close(self) -> None:
        """End the recording, and wait until it is written."""
        self._is_closing = True
        if recorder := self.detach_recorder("shutdown"):
            recorder.close()
        self._is_closing = False

    def _record_snapshot(
        self,
        recorder: Recorder,
        wearer: str,
        create_events: Callable[[WearerSnapshot], Iterable[Event]],
    ) -> None:
        """Record events of the wearer's state at this position, without waiting for a worker."""
        future = self._pool.request_snapshot(wearer)
        recorder.add(lambda: create_events(future.result()))

    def _record_new_weights(self, recorder: Recorder, wearer: str) -> None:
        if wearer in self._recalibrated_wearers:
            self._recalibrated_wearers.remove(wearer)
            self._record_snapshot(
                recorder,
                wearer,
                lambda snapshot: [CalibrationLoaded(wearer, x) for x in snapshot.models.personal],
            )

    def _update_latest_markers(self, marker: MarkerReceived) -> None:
        """The latest marker of each label gives the current stage, whichever labels are stages."""
        markers = self._latest_markers[marker.wearer]
        markers.pop(marker.label, None)
        pipeline = self._pool.get_pipeline(marker.wearer)
        markers[marker.label] = pipeline.person if pipeline else 0, marker
        if len(markers) > MAX_STORED_MARKERS:
            del markers[next(iter(markers))]

    def _record_due_baselines(self, recorder: Recorder, wearer: str) -> None:
        times_s, pipeline = self._checkpoints_s.get(wearer), self._pool.get_pipeline(wearer)
        if times_s and pipeline and times_s[0] <= pipeline.end_s:
            self._record_snapshot(
                recorder, wearer, lambda snapshot: [BaselineRestored(wearer, snapshot.baselines)]
            )
            times_s[:] = [time_s for time_s in times_s if time_s > pipeline.end_s]


def _list_resume_events(
    wearer: str, markers: Iterable[tuple[int, MarkerReceived]], snapshot: WearerSnapshot
) -> list[Event]:
    current_markers = (marker for person, marker in markers if person == snapshot.person)
    return [*snapshot.iter_resume_events(wearer), *current_markers]
