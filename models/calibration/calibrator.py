"""Fit one person's weights to their labelled windows: the mode of a Gaussian prior's posterior."""

from collections import defaultdict, deque

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.models.aivae import VaeModel
from eccrine.models.base import Model, ModelInput
from eccrine.models.calibration.classifiers import (
    Linearization,
    apply_calibration,
    evaluate_classifiers,
    get_calibration,
    has_weights,
    list_classifiers,
    remove_calibration,
)
from eccrine.models.calibration.record import Calibration
from eccrine.models.phgp.model import GpModel

MIN_LABELLED_S = 30.0  # of window ends, for each label

_MAX_WINDOWS = 1800  # of each label; the latest are kept
_WINDOWS_PER_OBSERVATION = 2.0  # a span of this many window lengths is one independent sample
_MAX_NEWTON_STEPS = 50
_TOLERANCE = 1e-9

_Window = list[Linearization | None]  # an entry for each classifier


class Calibrator:
    """Collects one person's labelled windows for one model.

    Attributes
    ----------
    population
        The model without any calibration.
    model
        The model with the latest accepted weights.
    """

    def __init__(self, model: Model, subject: str) -> None:
        self.model, self.population, self._subject = model, remove_calibration(model), subject
        if not has_weights(model):
            name = model.header.name
            raise InputError(f"the model {name} has a zero prior mean, so no weights to calibrate")
        self._classifiers = list_classifiers(self.population)
        self._windows: defaultdict[tuple[int, str], deque[tuple[float, _Window]]]
        self._windows = defaultdict(lambda: deque(maxlen=_MAX_WINDOWS))

    def add_window(
        self, model_input: ModelInput, output_index: int, label: str, duration_s: float
    ) -> None:
        """Add a window that stands for `duration_s` of `label`, unless it has no estimate."""
        if not (model_input.rejection or self.population.predict(model_input).rejection):
            window = evaluate_classifiers(self.population, model_input)
            self._windows[output_index, label].append((duration_s, window))

    def get_labelled_s(self, output_index: int) -> dict[str, float]:
        """Return the usable seconds of each label."""
        return {
            label: sum(duration_s for duration_s, _ in self._windows[output_index, label])
            for label in self.population.outputs[output_index].labels
        }

    def describe_missing_labels(self, output_index: int) -> str | None:
        """Return which labels have less than `MIN_LABELLED_S`, or None if none has."""
        labelled_s = self.get_labelled_s(output_index)
        if not (missing := [label for label in labelled_s if labelled_s[label] < MIN_LABELLED_S]):
            return None
        span_s = self.population.header.feature_config.window_s + MIN_LABELLED_S
        labels = " and of ".join(missing)
        return f"calibration needs {span_s:g} s of {labels}, with a good signal and a baseline"

    def discard_windows(self, output_index: int) -> None:
        """Discard the labelled windows of one output. The weights do not change."""
        for label in self.population.outputs[output_index].labels:
            self._windows.pop((output_index, label), None)

    def update_weights(self, output_index: int) -> GpModel | VaeModel:
        """Fit one output, starting from the population's weights, and return the new `model`.

        Raises InputError, and changes nothing, if the labels are too few or contradict the model.
        """
        if error_message := self.describe_missing_labels(output_index):
            raise InputError(error_message)
        offsets = {
            index: self._fit_offset(index)
            for index, classifier in enumerate(self._classifiers)
            if classifier.output_index == output_index
        }
        population_weights = [classifier.weights.tolist() for classifier in self._classifiers]
        previous = get_calibration(self.model)
        weights = list(previous.weights if previous else population_weights)
        for index, offset in offsets.items():
            classifier = self._classifiers[index]
            if offset is None and classifier.fallback_index is not None:
                offset = offsets[classifier.fallback_index]
            assert offset is not None  # every window has a classifier without optional signals
            weights[index] = (classifier.weights + offset).tolist()
        calibration = Calibration(
            subject=self._subject, weights=weights, population_weights=population_weights
        )
        self.model = model = apply_calibration(self.population, calibration)
        return model

    def _fit_offset(self, index: int) -> FloatArray | None:
        """Return the change of one classifier's weights, or None if its signals were absent."""
        classifier = self._classifiers[index]
        labels = self.population.outputs[classifier.output_index].labels
        rows = [
            (label_index, duration_s, *linearization)
            for label_index, label in enumerate(labels)
            for duration_s, window in self._windows[classifier.output_index, label]
            if (linearization := window[index])
        ]
        if not rows:
            return None
        truth, durations_s, log_odds, gradients = map(np.array, zip(*rows, strict=True))
        totals_s = np.bincount(truth, durations_s, len(labels))
        if totals_s.min() < MIN_LABELLED_S:
            return None
        is_positive, fractions = truth == classifier.label_index, durations_s / totals_s[truth]
        sign = np.where(is_positive, 1.0, -1 / (len(labels) - 1))
        # The verdict comes from the fit with the most signals, so its fallback is not tested.
        if not self._has_complete_fit(index) and (sign * fractions) @ log_odds <= 0:
            raise InputError(
                f"the windows of {labels[classifier.label_index]} look less like it than the "
                "others do; check that the labels are right, or use a stronger task"
            )
        # The labels are equally likely, as in training, and the shortest limits the evidence.
        span_s = _WINDOWS_PER_OBSERVATION * self.population.header.feature_config.window_s
        weight = fractions * len(labels) / (1 / totals_s).sum() / span_s
        design = gradients @ classifier.basis
        return classifier.basis @ fit_logistic_offset(log_odds, design, is_positive, weight)

    def _has_complete_fit(self, fallback_index: int) -> bool:
        """Whether the classifier with optional signals, of which this is the fallback, has data."""
        return any(
            all(
                sum(s for s, window in self._windows[classifier.output_index, x] if window[index])
                >= MIN_LABELLED_S
                for x in self.population.outputs[classifier.output_index].labels
            )
            for index, classifier in enumerate(self._classifiers)
            if classifier.fallback_index == fallback_index
        )


def fit_logistic_offset(
    log_odds: FloatArray, design: FloatArray, is_positive: FloatArray, weight: FloatArray
) -> FloatArray:
    """Return the most probable u, for the logistic model `log_odds + design @ u` and u ~ N(0, I).

    `design` has shape (row_count, component_count), and `weight` scales each row's likelihood.
    """
    sign, solution = 2.0 * is_positive - 1, np.zeros(design.shape[1])

    def compute_loss(u: FloatArray) -> float:
        return float(weight @ np.logaddexp(0, -sign * (log_odds + design @ u)) + u @ u / 2)

    # Importing scipy.optimize would stall the daemon for longer than all of these steps take.
    for _ in range(_MAX_NEWTON_STEPS):
        probability = np.exp(-np.logaddexp(0, -log_odds - design @ solution))
        gradient = (weight * (probability - is_positive)) @ design + solution
        hessian = design.T * (weight * probability * (1 - probability)) @ design
        step = np.linalg.solve(hessian + np.eye(len(solution)), gradient)
        loss = compute_loss(solution)
        while compute_loss(solution - step) > loss and step @ step > _TOLERANCE**2:
            step /= 2
        solution = solution - step
        if step @ step <= _TOLERANCE**2:
            break
    return solution
