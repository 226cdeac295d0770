"""Validate calibration requests, and turn them into events."""

from collections.abc import Callable, Iterable

from eccrine.core.errors import InputError
from eccrine.models.base import Model
from eccrine.models.calibration.calibrator import MIN_LABELLED_S
from eccrine.models.calibration.classifiers import get_calibration, has_weights, is_calibration_of
from eccrine.stream.calibration import describe_labels, find_labelled_outputs
from eccrine.stream.daemon.session_pool import SessionPool
from eccrine.stream.events import CalibrationCleared, CalibrationLoaded, CalibrationRequested, Event
from eccrine.stream.transport.control_client import CalibrateRequest, SaveCalibrationRequest

_MAX_DURATION_S = 3600.0


class CalibrationActions:
    """Actions of `RequestHandler`, to be called in the session's thread."""

    def __init__(
        self,
        pool: SessionPool,
        check_wearer: Callable[[str], None],
        apply_events: Callable[[Iterable[Event]], None],
    ) -> None:
        self._pool, self._check_wearer, self._apply_events = pool, check_wearer, apply_events

    def label_span(self, request: CalibrateRequest) -> str:
        """End the wearer's labelled span, and start the next if the request has a label."""
        wearer, duration_s = request.wearer, request.duration_s
        self._check_wearer(wearer)
        if request.label is None:
            self._apply_events([CalibrationRequested(wearer, "", 0.0)])
            return f"Stopped collecting for {wearer}."
        label, running_models = (
            request.label.strip(),
            self._pool.get_snapshot(wearer).models.running,
        )
        models = [x for x in running_models if find_labelled_outputs(x, label, request.model)]
        if not models:
            scope = f"no model named {request.model!r}" if request.model else "no model"
            raise InputError(f"{scope} has the label {label!r} ({describe_labels(running_models)})")
        for model in models:
            name, min_s = model.header.name, model.header.feature_config.window_s + MIN_LABELLED_S
            if len(find_labelled_outputs(model, label, request.model)) > 1:
                raise InputError(f"choose one target with `model` ({describe_labels([model])})")
            if not has_weights(model):
                raise InputError(f"{name} has a zero prior mean, so no weights to calibrate")
            if not min_s <= duration_s <= _MAX_DURATION_S:
                raise InputError(
                    f"`duration_s` must be from {min_s:g} to {_MAX_DURATION_S:g} s for {name}, "
                    f"got {duration_s:g}"
                )
        self._apply_events([CalibrationRequested(wearer, label, duration_s, request.model)])
        names = ", ".join(model.header.name for model in models)
        return f"Collecting {duration_s:g} s of {label} from {wearer}, to calibrate {names}."

    def reset_weights(self, wearer: str) -> str:
        """Discard the wearer's weights and labelled windows."""
        self._check_wearer(wearer)
        self._apply_events([CalibrationCleared(wearer)])
        return f"{wearer} now has the uncalibrated models."

    def load_weights(self, wearer: str, model: Model) -> str:
        """Give the wearer the weights of a personalized `model`."""
        self._check_wearer(wearer)
        if get_calibration(model) is None:
            raise InputError("that model has no calibration; make one with eccrine calibrate")
        if not any(
            is_calibration_of(model, x) for x in self._pool.get_snapshot(wearer).models.running
        ):
            raise InputError(
                f"that file was calibrated from a model {model.header.name} that is not running; "
                "calibrate again, or use control swap"
            )
        self._apply_events([CalibrationLoaded(wearer, model)])
        return f"{wearer} now has the saved calibration of {model.header.name}."

    def find_personal_model(self, request: SaveCalibrationRequest) -> Model:
        """Return the personalized model that the request names."""
        self._check_wearer(request.wearer)
        models = self._pool.get_snapshot(request.wearer).models.personal
        models = [model for model in models if request.model in (None, model.header.name)]
        if not models:
            raise InputError(f"{request.wearer} has no calibration of {request.model or 'a model'}")
        if len(models) > 1:
            raise InputError(
                f"choose with `model` among {', '.join(x.header.name for x in models)}"
            )
        return models[0]
