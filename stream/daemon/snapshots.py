"""What the daemon knows of a wearer, whichever process holds their pipeline."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, cast

from eccrine.core.rejection import Rejection
from eccrine.core.signals import SIGNAL_SPECS, SignalKind
from eccrine.models.base import Model
from eccrine.models.baseline import BaselineState
from eccrine.stream.events import (
    BaselineRestored,
    CalibrationLoaded,
    Connected,
    Event,
    Stopped,
    WearerResumed,
)
from eccrine.stream.preprocessing.clock import Timeline
from eccrine.stream.preprocessing.signal_input import SignalInput
from eccrine.stream.session import Session


class InputSnapshot(NamedTuple):
    """The attributes of a `SignalInput` that the daemon reads."""

    rate_hz: float
    channel_names: tuple[str, ...]
    lag_s: float
    gaps: int
    measured_hz: float | None
    error_message: str | None


class PipelineView(Protocol):
    """A `WearerPipeline` or a `WearerSnapshot`. The latter may lack a signal that is very new."""

    @property
    def person(self) -> int: ...
    @property
    def end_s(self) -> float: ...
    @property
    def timeline(self) -> Timeline: ...
    @property
    def inputs(self) -> Mapping[SignalKind, SignalInput | InputSnapshot]: ...
    @property
    def stopped(self) -> Mapping[str, Rejection]: ...
    def get_lag_s(self, kind: SignalKind) -> float: ...
    def export_baselines(self) -> dict[str, BaselineState]: ...


class WearerModels(NamedTuple):
    """A wearer's running models, and those among them that are calibrated to the wearer."""

    running: Sequence[Model]
    personal: Sequence[Model] = ()

    def is_identical(self, other: "WearerModels") -> bool:
        """Compare by identity, since models hold arrays."""
        return all([*map(id, a)] == [*map(id, b)] for a, b in zip(self, other, strict=True))


class WearerSnapshot(NamedTuple):
    """A picklable copy of a wearer's state between two events, without their windows."""

    models: WearerModels
    person: int = 0
    end_s: float = 0.0
    timeline: Timeline = Timeline()
    inputs: dict[SignalKind, InputSnapshot] = {}  # noqa: RUF012
    stopped: dict[str, Rejection] = {}  # noqa: RUF012
    baselines: dict[str, BaselineState] = {}  # noqa: RUF012
    statuses: dict[str, str] = {}  # noqa: RUF012
    has_calibration: bool = False

    def get_lag_s(self, kind: SignalKind) -> float:
        """Return how far one signal is behind the wearer's newest sample."""
        return self.inputs[kind].lag_s

    def export_baselines(self) -> dict[str, BaselineState]:
        """Return what `BaselineRestored` takes."""
        return self.baselines

    def iter_resume_events(self, wearer: str) -> Iterator[Event]:
        """Yield the events that give another session this state, with empty windows."""
        yield WearerResumed(wearer, self.person, self.timeline.origin_s)
        for kind, signal_input in self.inputs.items():
            yield Connected(wearer, kind, signal_input.rate_hz, signal_input.channel_names)
        if self.baselines:
            yield BaselineRestored(wearer, self.baselines)
        for model in self.models.personal:
            yield CalibrationLoaded(wearer, model)
        for name, rejection in self.stopped.items():
            if name in SIGNAL_SPECS:
                kind = cast(SignalKind, name)
                yield Stopped(wearer, kind, rejection.status, rejection.reason, code=rejection.code)


def create_snapshot(session: Session, wearer: str) -> WearerSnapshot:
    """Copy the current state of `wearer`."""
    pipeline = session.pipelines[wearer]
    end_s = pipeline.end_s
    return WearerSnapshot(
        WearerModels(session.get_running_models(wearer), session.list_personal_models(wearer)),
        pipeline.person,
        end_s,
        Timeline(pipeline.timeline.origin_s),
        {
            kind: InputSnapshot(
                x.rate_hz, x.channel_names, end_s - x.end_s, x.gaps, x.measured_hz, x.error_message
            )
            for kind, x in pipeline.inputs.items()
        },
        dict(pipeline.stopped),
        pipeline.export_baselines(),
        session.get_statuses(wearer),
        session.calibrations.has_calibration(wearer),
    )
