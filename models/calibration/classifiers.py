"""A model as a list of binary linear classifiers, whose weights a calibration replaces."""

from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.models.aivae import TargetOutput, VaeModel
from eccrine.models.base import Model, ModelInput
from eccrine.models.baseline import Baseline, compute_prior_inputs
from eccrine.models.calibration.record import Calibration
from eccrine.models.phgp.gp import LatentFunction, PhGP
from eccrine.models.phgp.model import GpModel

# The prior on a person's difference from the population, in log odds.
INTERCEPT_SD = 0.5
# The posterior covariance of the population's weights is that of a mean over subjects. Times their
# count it is the covariance between subjects, of which this fraction persists from task to task.
PERSISTENT_FRACTION = 0.1

PERSONAL_LIMIT = "Calibrated for one person. The scores are those of the model before calibration."


class LinearClassifier(NamedTuple):
    """One label against the rest. A person's weights are `weights + basis @ u`, u ~ N(0, I)."""

    output_index: int
    label_index: int
    weights: FloatArray  # (weight_count,)
    basis: FloatArray  # (weight_count, component_count)
    fallback_index: int | None = None  # the classifier without optional signals, if this has them


class Linearization(NamedTuple):
    """One classifier at one window."""

    log_odds: float
    gradient: FloatArray  # (weight_count,), of `log_odds`


def list_classifiers(model: Model) -> list[LinearClassifier]:
    """Return the classifiers of a model that is not personalized, in their stored order."""
    if isinstance(model, GpModel):
        count, subject_count = len(model.gp.latents), model.header.subject_count
        return [
            LinearClassifier(
                0,
                index if count > 1 else 1,
                latent.parameters,
                _build_gp_basis(latent, subject_count),
                count + index if gp.fallback else None,
            )
            for gp in _list_gps(model)
            for index, latent in enumerate(gp.latents)
        ]
    assert isinstance(model, VaeModel)
    scale, classifiers = np.sqrt(PERSISTENT_FRACTION * (model.header.subject_count or 0)), []
    for output_index, output in enumerate(_compute_outputs_at_zero(model)):
        component_count, count = output.deviations.shape
        weights = np.concatenate([[0.0, 1.0], np.zeros(component_count)])
        basis = np.diag([INTERCEPT_SD, 0.0, *[scale] * component_count])
        for index in range(count) if count > 1 else [1]:
            classifiers.append(LinearClassifier(output_index, index, weights, basis))
    return classifiers


def evaluate_classifiers(model: Model, model_input: ModelInput) -> list[Linearization | None]:
    """Evaluate each of `list_classifiers`; None for one whose optional signal is not present."""
    if isinstance(model, VaeModel):
        outputs = model.compute_outputs(model_input)[1]
        rows = (row for output in outputs for row in output.compute_regressors())
        return [Linearization(row.item(1), row) for row in rows]
    assert isinstance(model, GpModel)
    inputs = compute_prior_inputs(model_input.log_features[None], model_input.baseline)
    gp_inputs = model.gp.scaling.transform(model_input.waveform.samples[None], inputs)
    is_complete = model_input.presence is None or model_input.presence.min() >= 1
    return [
        Linearization(
            latent.compute_moments(gp.prior, gp_inputs, gp.centres).item(0),
            gp.prior.compute_jacobian(latent.parameters, gp_inputs.regressors)[0],
        )
        if is_complete or gp.fallback is None
        else None
        for gp in _list_gps(model)
        for latent in gp.latents
    ]


def has_weights(model: Model) -> bool:
    """Return whether `model` can be calibrated, as all can but a GP with a zero prior mean."""
    return not (isinstance(model, GpModel) and model.header.prior == "zero")


def get_calibration(model: Model) -> Calibration | None:
    """Return the calibration of a personalized model, or None for a population's."""
    return model.header.calibration if isinstance(model, GpModel | VaeModel) else None


def apply_calibration(model: Model, calibration: Calibration) -> GpModel | VaeModel:
    """Return the population's `model` with the weights of `calibration`."""
    return _replace_weights(model, calibration.weights, calibration)


def remove_calibration(model: Model) -> Model:
    """Return the population's model from which `model` was personalized, or else `model`."""
    calibration = get_calibration(model)
    return _replace_weights(model, calibration.population_weights, None) if calibration else model


def validate_calibration(model: Model) -> None:
    """Raise ValueError if a stored calibration does not have the shapes of the model's weights."""
    if calibration := get_calibration(model):
        sizes = [len(classifier.weights) for classifier in list_classifiers(model)]
        for rows in (calibration.weights, calibration.population_weights):
            if [len(row) for row in rows] != sizes:
                raise ValueError(f"the calibration's rows of weights must have the sizes {sizes}")


def is_calibration_of(personal_model: Model, model: Model) -> bool:
    """Return whether `personal_model` was personalized from a model equal to `model`."""
    population = remove_calibration(personal_model)
    arrays, expected_arrays = population.export_arrays(), model.export_arrays()
    return (
        population.header == model.header
        and arrays.keys() == expected_arrays.keys()
        and all(np.array_equal(arrays[name], expected_arrays[name]) for name in arrays)
    )


def _list_gps(model: GpModel) -> list[PhGP]:
    return [model.gp, model.gp.fallback] if model.gp.fallback else [model.gp]


def _build_gp_basis(latent: LatentFunction, subject_count: int | None) -> FloatArray:
    """Formats 1 and 2 have no covariance, so only their intercept is adapted."""
    basis = INTERCEPT_SD * np.eye(len(latent.parameters), 1)
    if latent.covariance is None or subject_count is None:
        return basis
    variances, vectors = np.linalg.eigh(PERSISTENT_FRACTION * subject_count * latent.covariance)
    return np.column_stack([basis, vectors * np.sqrt(variances.clip(0))])


def _compute_outputs_at_zero(model: VaeModel) -> list[TargetOutput]:
    config = model.header.feature_config
    zeros, ones = np.zeros((1, len(config.features))), np.ones(len(config.features))
    baseline, presence = Baseline(ones, ones, ones), ones if config.optional_signals else None
    model_input = ModelInput(config, 0.0, 0.0, None, zeros, baseline, presence=presence)
    return model.compute_outputs(model_input)[1]


def _replace_weights(
    model: Model, weights: list[list[float]], calibration: Calibration | None
) -> GpModel | VaeModel:
    card = model.header.card
    limits = [limit for limit in card.limits if limit != PERSONAL_LIMIT]
    card = msgspec.structs.replace(card, limits=limits + [PERSONAL_LIMIT] * bool(calibration))
    if isinstance(model, VaeModel):
        header = msgspec.structs.replace(model.header, card=card, calibration=calibration)
        return model.replace_header(header)
    assert isinstance(model, GpModel)
    rows = iter(weights)
    gp, *fallbacks = (
        replace(gp, latents=tuple(replace(x, parameters=np.array(next(rows))) for x in gp.latents))
        for gp in _list_gps(model)
    )
    return GpModel(
        msgspec.structs.replace(model.header, card=card, calibration=calibration),
        replace(gp, fallback=next(iter(fallbacks), None)),
    )
