"""Events in, numbered messages out: every wearer's pipeline, and the models that they share."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from eccrine.core.rejection import WearerStatus
from eccrine.models.base import Model, ModelInput
from eccrine.models.feature_config import FeatureConfig
from eccrine.stream.calibration import CalibrationManager
from eccrine.stream.events import (
    CalibrationEvent,
    Chunk,
    Connected,
    Event,
    ModelSwapped,
    NoteReceived,
    Stopped,
    WearerRemoved,
    WearerResumed,
)
from eccrine.stream.messages import Arousal, Latent, Message, Note, Phi, State, WearerMessage
from eccrine.stream.pipeline import PipelineOutput, WearerPipeline
from eccrine.stream.processors.base import ReportOptions

# A configuration that has just taken over may repeat hops. One that is further back was rewound.
_MAX_REPEAT_S = 60.0

_SessionEvent = NoteReceived | WearerRemoved | WearerResumed | CalibrationEvent
_MessageT = TypeVar("_MessageT", bound=WearerMessage)

log = logging.getLogger(__name__)


class PhiJob(NamedTuple):
    """A `phi` message that is yet to be computed, in any thread. Dropping it skips a `seq`."""

    state: State
    seq: int
    model: Model
    model_input: ModelInput

    @property
    def elapsed_s(self) -> float:
        return self.state.elapsed_s

    def run(self) -> Phi:
        """Compute the message."""
        state = self.state
        return Phi(
            seq=self.seq,
            t=state.t,
            elapsed_s=state.elapsed_s,
            wearer=state.wearer,
            person=state.person,
            model=self.model.header.name,
            **self.model.compute_phi(self.model_input)._asdict(),
        )


SessionOutput = Message | PhiJob


@dataclass
class _ModelSlot:
    """One model of one wearer. `pending` takes over once its window and baseline are ready."""

    active: Model
    pending: Model | None = None
    # The objects that identify the two models' inputs.
    active_config: FeatureConfig | None = None
    pending_config: FeatureConfig | None = None
    end_s: float = 0.0
    status: WearerStatus = "warming_up"

    @property
    def is_serving(self) -> bool:
        """Whether `active` has estimates, or may resume them after a pause of the stream."""
        return self.status in ("ok", "stale")


class Session:
    """Applies events. The same events always give the same messages.

    Parameters
    ----------
    models
        Their names must differ. `eda` and `scr` use the first window of EDA among them.
    scr_threshold
        The smallest response to report, in µS. By default, that of the window's model.
    is_live
        Whether an error in one wearer's pipeline is reported to `on_error` instead of raised.
    is_minimal
        Whether to omit the messages that `ReportOptions.is_minimal` lists.
    is_shard
        Whether other sessions have wearers too, so that a personalized model must match by name.
    """

    def __init__(
        self,
        models: Sequence[Model],
        *,
        phi: bool = True,
        scr_threshold: float | None = None,
        is_live: bool = False,
        is_minimal: bool = False,
        is_shard: bool = False,
        on_error: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.calibrations = CalibrationManager(match_by_name_only=is_shard)
        self.models = [self.calibrations.register_model(*x, ()) for x in enumerate(models)]
        self.phi, self.scr_threshold = phi, scr_threshold
        self.pipelines: dict[str, WearerPipeline] = {}
        self._is_live, self._is_minimal, self._on_error = is_live, is_minimal, on_error
        self._slots: dict[str, list[_ModelSlot]] = {}
        self._seq: defaultdict[str, Counter[tuple[str, str]]] = defaultdict(Counter)

    def apply(self, event: Event) -> Iterator[SessionOutput]:
        """Yield the outputs of `event`. In each hop the states come first."""
        if isinstance(event, ModelSwapped):
            self._swap_model(event.old_name, event.model)
            return
        wearer = event.wearer
        if wearer not in self.pipelines:
            self.pipelines[wearer] = WearerPipeline(
                ReportOptions(wearer, self.scr_threshold, self._is_minimal)
            )
            self._slots[wearer] = [_ModelSlot(model) for model in self.models]
            self._bind_models(wearer)
            self.calibrations.add_wearer(wearer)
        if isinstance(event, _SessionEvent):
            yield from self._apply_session_event(event)
            return
        try:
            yield from self._build_outputs(wearer, self.pipelines[wearer].apply(event))
        except Exception as error:
            if not (self._is_live and isinstance(event, Chunk | Connected | Stopped)):
                raise
            yield from self._recover_from_error(event, error)

    def finish(self) -> Iterator[SessionOutput]:
        """Yield what is still pending, since no more events will come."""
        for wearer, pipeline in self.pipelines.items():
            yield from self._build_outputs(wearer, pipeline.finish())

    def get_statuses(self, wearer: str) -> dict[str, str]:
        """Return the status of the wearer's latest state, by model name."""
        return {slot.active.header.name: slot.status for slot in self._slots[wearer]}

    def get_running_models(self, wearer: str) -> list[Model]:
        """Return the models in use for the wearer, who may lag behind a swap in `models`."""
        return [slot.active for slot in self._slots[wearer]]

    def list_personal_models(self, wearer: str) -> list[Model]:
        """Return the models that are calibrated to the wearer."""
        models, pipeline = self.get_running_models(wearer), self.pipelines[wearer]
        return self.calibrations.list_personal_models(wearer, models, pipeline)

    def _apply_session_event(self, event: _SessionEvent) -> Iterator[SessionOutput]:
        wearer, pipeline = event.wearer, self.pipelines[event.wearer]
        match event:
            case NoteReceived(_, t, text):
                origin_s = pipeline.timeline.origin_s
                elapsed_s = 0.0 if origin_s is None else t - origin_s
                yield self._assign_seq(Note(t=t, elapsed_s=elapsed_s, wearer=wearer, text=text))
            case WearerResumed():
                pipeline.person, pipeline.timeline.origin_s = event.person, event.origin_s
            case WearerRemoved():
                yield from self._build_outputs(wearer, pipeline.finish())
                del self.pipelines[wearer], self._slots[wearer]
                self._seq.pop(wearer, None)
                self.calibrations.remove_wearer(wearer)
            case _:
                models = self.get_running_models(wearer)
                yield from map(
                    self._assign_seq, self.calibrations.apply_event(event, models, pipeline)
                )

    def _recover_from_error(
        self, event: Chunk | Connected | Stopped, error: Exception
    ) -> Iterator[SessionOutput]:
        """Refill one signal's windows, so that one wearer's failure does not end the session."""
        wearer, kind, pipeline = event.wearer, event.kind, self.pipelines[event.wearer]
        log.exception("the pipeline failed for %r", wearer, extra={"wearer": wearer})
        self._on_error(f"the pipeline failed for {wearer!r}")
        pipeline.discard_windows(kind)
        events: list[Chunk | Connected | Stopped] = [event]
        if isinstance(event, Chunk):
            reason, signal_input = f"internal error: {type(error).__name__}", pipeline.inputs[kind]
            events = [
                Stopped(wearer, kind, "bad_signal", reason, code="internal_error"),
                Connected(wearer, kind, signal_input.rate_hz, signal_input.channel_names),
            ]
        for retried in events:
            yield from self._build_outputs(wearer, pipeline.apply(retried))

    def _swap_model(self, old_name: str, model: Model) -> None:
        for index, old_model in enumerate(self.models):
            if old_model.header.name == old_name:
                model = self.calibrations.register_model(index, model, self.pipelines)
                self.models[index] = model
        for wearer, slots in self._slots.items():
            for slot in slots:
                if (slot.pending or slot.active).header.name != old_name:
                    continue
                if slot.is_serving and model.header.feature_config != slot.active_config:
                    slot.pending = model
                else:
                    slot.active, slot.pending = model, None
            self._bind_models(wearer)

    def _bind_models(self, wearer: str) -> None:
        slots = self._slots[wearer]
        models = [slot.active for slot in slots] + [slot.pending for slot in slots if slot.pending]
        feature_configs = [model.header.feature_config for model in models]
        bound_configs = iter(self.pipelines[wearer].set_feature_configs(feature_configs))
        for slot in slots:
            slot.active_config = next(bound_configs)
        for slot in slots:
            slot.pending_config = next(bound_configs) if slot.pending else None

    def _build_outputs(
        self, wearer: str, outputs: Iterable[PipelineOutput]
    ) -> Iterator[SessionOutput]:
        deferred: list[Latent | PhiJob] = []  # until the other models' states of that hop are out
        for output in outputs:
            is_next_hop = deferred and deferred[0].elapsed_s != output.elapsed_s
            if is_next_hop and isinstance(output, ModelInput | Arousal):
                yield from deferred
                deferred.clear()
            if not isinstance(output, ModelInput):
                yield self._assign_seq(output)
                continue
            for index, slot in enumerate(self._slots[wearer]):
                if self._update_slot(wearer, slot, output):
                    person = self.pipelines[wearer].person
                    model, progress = self.calibrations.process_input(
                        wearer, index, slot.active, person, output
                    )
                    yield from self._build_states(wearer, slot, model, output, deferred)
                    yield from map(self._assign_seq, progress)
        yield from deferred

    def _update_slot(self, wearer: str, slot: _ModelSlot, model_input: ModelInput) -> bool:
        """Advance `slot` to `model_input`, and return whether that gets a state."""
        feature_config = model_input.feature_config
        is_ready = not model_input.rejection or not slot.is_serving
        if slot.pending and slot.pending_config is feature_config and is_ready:
            slot.active, slot.pending = slot.pending, None
            self._bind_models(wearer)
        if slot.active_config is not feature_config:
            return False
        if model_input.is_scheduled:
            if 0 <= slot.end_s - model_input.elapsed_s < _MAX_REPEAT_S:
                return False
            slot.end_s = model_input.elapsed_s
        return True

    def _build_states(
        self,
        wearer: str,
        slot: _ModelSlot,
        model: Model,
        model_input: ModelInput,
        deferred: list[Latent | PhiJob],
    ) -> Iterator[State]:
        rejection = model_input.rejection
        t, end_s, name = model_input.t, model_input.elapsed_s, model.header.name
        prediction = None if rejection else model.predict(model_input)
        if prediction and prediction.rejection:
            rejection, prediction = prediction.rejection, None
        slot.status = rejection.status if rejection else "ok"
        for index, output in enumerate(model.outputs):
            state = State(
                t=t, elapsed_s=end_s, wearer=wearer, model=output.name, status=slot.status
            )
            if rejection:
                state.reason_code, state.reason = rejection.code, rejection.reason
                state.ready_in_s = rejection.missing_s
            elif prediction:
                probabilities = prediction.probabilities[index].tolist()
                state.probabilities = dict(zip(output.labels, probabilities, strict=True))
                state.uncertainty = prediction.uncertainties[index]
                state.is_personalized = model is not slot.active
                state.signals = list(model_input.signals)
                state.contributions = prediction.contributions
            yield self._assign_seq(state, output.name)
        if prediction and prediction.z:
            latent = Latent(t=t, elapsed_s=end_s, wearer=wearer, model=name, z=dict(prediction.z))
            deferred.append(self._assign_seq(latent, name))
        if prediction and self.phi and model.has_phi:
            seq = self._increment_seq(wearer, "phi", name)
            deferred.append(PhiJob(state, seq, model, model_input))

    def _assign_seq(self, message: _MessageT, model_name: str = "") -> _MessageT:
        message.seq = self._increment_seq(message.wearer, message.kind, model_name)
        message.person = self.pipelines[message.wearer].person
        return message

    def _increment_seq(self, wearer: str, kind: str, model_name: str) -> int:
        counts = self._seq[wearer]
        counts[kind, model_name] += 1
        return counts[kind, model_name] - 1
