"""Each wearer's own weights: fitted to labelled spans of their live signal, or loaded."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.models.base import Model, ModelInput
from eccrine.models.baseline import BASELINE_TIMEOUT_S
from eccrine.models.calibration.calibrator import MIN_LABELLED_S, Calibrator
from eccrine.models.calibration.classifiers import (
    get_calibration,
    has_weights,
    is_calibration_of,
    remove_calibration,
)
from eccrine.stream.events import (
    CalibrationCleared,
    CalibrationEvent,
    CalibrationLoaded,
    CalibrationRequested,
)
from eccrine.stream.messages import CalibrationProgress, CalibrationStatus
from eccrine.stream.pipeline import WearerPipeline

_EPSILON_S = 1e-6

_Time = tuple[float, float]


class _UnassignedModel(NamedTuple):
    model: Model
    population: Model
    subject: str
    wearers: set[str]  # those that the session has had since the model came; two are enough


class LabelledSpan(NamedTuple):
    """A span of elapsed time in which one output of a model has a known label."""

    output_index: int
    label: str
    start_s: float
    end_s: float

    def contains_window(self, model_input: ModelInput) -> bool:
        """Return whether the whole window lies inside the span."""
        start_s = model_input.elapsed_s - model_input.feature_config.window_s
        return min(start_s - self.start_s, self.end_s - model_input.elapsed_s) >= -_EPSILON_S


def find_labelled_outputs(
    model: Model, label: str, output_name: str | None = None
) -> list[tuple[int, str]]:
    """Return (index, the model's spelling of `label`) for each output that has that label."""
    return [
        (index, spelling)
        for index, output in enumerate(model.outputs)
        if output_name in (None, output.name, model.header.name)
        for spelling in output.labels
        if label == spelling
        or (
            label not in output.labels and normalize_label(label) == normalize_label(spelling) != ""
        )
    ]


def describe_labels(models: Sequence[Model]) -> str:
    """List each output's labels, for an error message."""
    outputs = (output for model in models for output in model.outputs)
    return "; ".join(f"{output.name} has {', '.join(output.labels)}" for output in outputs)


class _LiveCalibration:
    """The state of one person and one running model. `time` is the latest (`t`, `elapsed_s`)."""

    def __init__(
        self, running_model: Model, model: Model, wearer: str, person: int, time: _Time
    ) -> None:
        self.calibrator = Calibrator(model, wearer)
        self.span: LabelledSpan | None = None
        self._running_model, self._wearer, self._person = running_model, wearer, person
        self.time, self._last_good_s = time, math.inf

    def find_expiry_cause(self, running_model: Model, person: int, elapsed_s: float) -> str | None:
        if running_model is not self._running_model:
            return "The model was replaced"
        if person != self._person or elapsed_s - self._last_good_s > BASELINE_TIMEOUT_S:
            return "The device may be on another person"
        return None

    def add_input(self, model_input: ModelInput) -> Iterator[CalibrationProgress]:
        self.time = model_input.t, model_input.elapsed_s
        if len(model_input.log_features) or self._last_good_s == math.inf:
            self._last_good_s = model_input.elapsed_s
        if span := self.span:
            if span.contains_window(model_input):
                hop_s = model_input.feature_config.hop_s
                self.calibrator.add_window(model_input, span.output_index, span.label, hop_s)
            if model_input.elapsed_s >= span.end_s - _EPSILON_S:
                yield from self.end_span()
            else:
                yield self.report_collection(span)

    def end_span(self) -> Iterator[CalibrationProgress]:
        span, self.span = self.span, None
        if span is None:
            return
        index, calibrator = span.output_index, self.calibrator
        if missing := calibrator.describe_missing_labels(index):
            yield self._create_message(index, "incomplete", f"The {missing}.")
            return
        try:
            calibrator.update_weights(index)
        except InputError as error:
            calibrator.discard_windows(index)
            yield self._create_message(index, "refused", f"The weights are unchanged: {error}.")
        else:
            yield self._create_message(index, "applied", "The model is calibrated to this person.")

    def report_collection(self, span: LabelledSpan) -> CalibrationProgress:
        remaining_s = span.end_s - max(self.time[1], span.start_s)
        reason = f"Collecting {span.label} for {math.ceil(remaining_s)} s more."
        message = self._create_message(span.output_index, "collecting", reason)
        message.label, message.remaining_s = span.label, remaining_s
        return message

    def report_loading(self) -> Iterator[CalibrationProgress]:
        for index in range(len(self._running_model.outputs)):
            yield self._create_message(index, "applied", "A saved calibration is loaded.")

    def report_clearing(self, cause: str, time: _Time) -> Iterator[CalibrationProgress]:
        self.time = time
        for index in range(len(self._running_model.outputs)):
            self.calibrator.discard_windows(index)
            yield self._create_message(index, "cleared", f"{cause}, so the calibration is cleared.")

    def _create_message(
        self, output_index: int, status: CalibrationStatus, reason: str
    ) -> CalibrationProgress:
        return CalibrationProgress(
            t=self.time[0],
            elapsed_s=self.time[1],
            wearer=self._wearer,
            model=self._running_model.outputs[output_index].name,
            status=status,
            reason=reason,
            labelled_s=self.calibrator.get_labelled_s(output_index),
            required_s=MIN_LABELLED_S,
        )


class CalibrationManager:
    """The calibrations of a session's wearers. Its messages have no `seq` or `person` yet.

    A session runs populations' models only. If it is given a personalized one, the weights go once
    to the wearer who is named as their subject, or else to the session's only wearer.
    `model_index` is a position in the session's list of models.
    """

    def __init__(self, *, match_by_name_only: bool = False) -> None:
        self._match_by_name_only = match_by_name_only
        self._calibrations: dict[str, dict[int, _LiveCalibration]] = {}  # by wearer and model index
        self._unassigned: dict[int, _UnassignedModel] = {}

    def register_model(self, model_index: int, model: Model, wearers: Iterable[str]) -> Model:
        """Return the model to run for everyone, and keep its calibration for one wearer."""
        self._unassigned.pop(model_index, None)
        population = remove_calibration(model)
        if calibration := get_calibration(model):
            unassigned = _UnassignedModel(model, population, calibration.subject, set(wearers))
            self._unassigned[model_index] = unassigned
        return population

    def export_models(self, models: Sequence[Model]) -> list[Model]:
        """Return the session's `models`, with the calibrations that no wearer has yet received."""
        unassigned = self._unassigned
        return [unassigned[k].model if k in unassigned else x for k, x in enumerate(models)]

    def add_wearer(self, wearer: str) -> None:
        """Note a new wearer."""
        for unassigned in self._unassigned.values():
            if len(unassigned.wearers) < 2:
                unassigned.wearers.add(wearer)

    def remove_wearer(self, wearer: str) -> None:
        """Release the wearer's calibrations."""
        self._calibrations.pop(wearer, None)

    def has_calibration(self, wearer: str) -> bool:
        """Return whether the wearer has weights, labelled windows or an open span."""
        return bool(self._calibrations.get(wearer))

    def list_personal_models(
        self, wearer: str, running_models: Sequence[Model], pipeline: WearerPipeline
    ) -> list[Model]:
        """Return the personalized models that the wearer's next estimates will use."""
        return [
            state.calibrator.model
            for index, state in self._calibrations.get(wearer, {}).items()
            if get_calibration(state.calibrator.model)
            and not state.find_expiry_cause(running_models[index], pipeline.person, pipeline.end_s)
        ]

    def apply_event(
        self, event: CalibrationEvent, running_models: Sequence[Model], pipeline: WearerPipeline
    ) -> Iterator[CalibrationProgress]:
        """Apply `event` at the time of the wearer's newest sample."""
        wearer, person, now_s = event.wearer, pipeline.person, pipeline.end_s
        time = (pipeline.timeline.origin_s or 0.0) + now_s, now_s
        states = self._calibrations.setdefault(wearer, {})
        for index, model in enumerate(running_models):
            yield from self._clear_if_expired(wearer, index, model, person, time)
            match event:
                case CalibrationCleared() if index in states:
                    yield from states.pop(index).report_clearing("A reset was requested", time)
                case CalibrationLoaded() if is_calibration_of(event.model, model):
                    states[index] = _LiveCalibration(model, event.model, wearer, person, time)
                    yield from states[index].report_loading()
                case CalibrationRequested(_, label, duration_s, output_name):
                    if index in states:
                        states[index].time = time
                        yield from states[index].end_span()
                    outputs = find_labelled_outputs(model, label, output_name) if label else []
                    if len(outputs) == 1 and has_weights(model):
                        if index not in states:
                            states[index] = _LiveCalibration(model, model, wearer, person, time)
                        states[index].span = span = LabelledSpan(
                            *outputs[0], now_s, now_s + duration_s
                        )
                        yield states[index].report_collection(span)

    def process_input(
        self, wearer: str, model_index: int, model: Model, person: int, model_input: ModelInput
    ) -> tuple[Model, Sequence[CalibrationProgress]]:
        """Return the model that estimates `model_input`, and the messages that follow its state."""
        if not (self._unassigned or self._calibrations.get(wearer)):
            return model, ()
        time = model_input.t, model_input.elapsed_s
        messages = list(self._clear_if_expired(wearer, model_index, model, person, time))
        states, unassigned = self._calibrations[wearer], self._unassigned.get(model_index)
        if unassigned and unassigned.population is model and not model_input.rejection:
            is_only_wearer = unassigned.wearers == {wearer} and not self._match_by_name_only
            if is_only_wearer or wearer == unassigned.subject:
                del self._unassigned[model_index]
                states[model_index] = _LiveCalibration(
                    model, unassigned.model, wearer, person, time
                )
                messages += states[model_index].report_loading()
        if state := states.get(model_index):
            # The weights are read first, so a window's own label never affects its estimate.
            if get_calibration(state.calibrator.model):
                model = state.calibrator.model
            messages += state.add_input(model_input)
        return model, messages

    def _clear_if_expired(
        self, wearer: str, model_index: int, model: Model, person: int, time: _Time
    ) -> Iterator[CalibrationProgress]:
        states = self._calibrations.setdefault(wearer, {})
        state = states.get(model_index)
        if state and (cause := state.find_expiry_cause(model, person, time[1])):
            yield from states.pop(model_index).report_clearing(cause, time)
