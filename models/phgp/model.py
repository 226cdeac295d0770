"""A PhGP as a `Model`, and its arrays in an artifact."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

import msgspec
import numpy as np

from eccrine.core.arrays import BoolArray
from eccrine.models.artifact_arrays import ArtifactArrays
from eccrine.models.base import UNFAMILIAR_INPUT, ModelInput, OutputSpec, PhiResult, Prediction
from eccrine.models.baseline import compute_prior_inputs
from eccrine.models.calibration.record import Calibration
from eccrine.models.card import Card
from eccrine.models.feature_config import FeatureConfig, get_feature_signal
from eccrine.models.phgp.contributions import ContributionGroups
from eccrine.models.phgp.gp import Form, LatentFunction, PhGP, Scaling
from eccrine.models.phgp.priors import PRIORS, PriorName
from eccrine.models.phgp.sensitivity import Sensitivity


class GpHeader(msgspec.Struct, kw_only=True, tag_field="kind", tag="phgp"):
    """The JSON header of a PhGP artifact."""

    name: Annotated[str, msgspec.Meta(min_length=1)]
    labels: Annotated[tuple[str, ...], msgspec.Meta(min_length=2)]
    form: Form
    prior: PriorName
    feature_config: FeatureConfig = msgspec.field(name="recipe")
    gamma: Annotated[float, msgspec.Meta(gt=0)]  # µS
    patches: Annotated[int, msgspec.Meta(ge=0)]  # 0 without EDA
    card: Card
    # The number of training subjects. Without it, the artifact has no covariance and no domain.
    subject_count: Annotated[int, msgspec.Meta(ge=1)] | None = None
    calibration: Calibration | None = None

    def __post_init__(self) -> None:
        samples = self.feature_config.eda_samples
        if samples % self.patches if samples and self.patches else samples or self.patches:
            raise ValueError(f"patches ({self.patches}) must divide the {samples} EDA samples")
        if not samples and self.form != "feat-gp":
            raise ValueError(f"{self.form} needs EDA")
        if self.feature_config.optional_signals and self.subject_count is None:
            raise ValueError("a model with optional_signals must have a subject_count")


def find_required_inputs(feature_config: FeatureConfig) -> BoolArray | None:
    """Return a mask of the prior inputs that are always present, or None if all of them are."""
    if not (optional := feature_config.optional_signals):
        return None
    mask = [get_feature_signal(name) not in optional for name in feature_config.feature_names]
    return np.tile(mask, 3 if feature_config.history else 1)


def create_sensitivity(gp: PhGP, model_input: ModelInput) -> Sensitivity:
    """Prepare the computation of φ for one window."""
    samples, compute_features = model_input.waveform
    gp = _blend_for_input(gp, model_input)
    return Sensitivity(
        gp, samples, model_input.log_features, model_input.baseline, compute_features
    )


def _blend_for_input(gp: PhGP, model_input: ModelInput) -> PhGP:
    presence = model_input.presence
    return gp if presence is None else gp.blend(min(presence.tolist()))


@dataclass(frozen=True)
class GpModel:
    """Implements `Model`."""

    header: GpHeader
    gp: PhGP

    @property
    def outputs(self) -> list[OutputSpec]:
        return [OutputSpec(self.header.name, self.header.labels)]

    @property
    def has_phi(self) -> bool:
        return True

    @cached_property
    def _groups(self) -> ContributionGroups:
        return ContributionGroups(self.header.feature_config, self.header.form)

    def predict(self, model_input: ModelInput) -> Prediction:
        """With more than two labels, the contributions are those of the likeliest label."""
        gp = _blend_for_input(self.gp, model_input)
        inputs = compute_prior_inputs(model_input.log_features[None], model_input.baseline)
        if gp.compute_novelty(inputs).item() > 1:
            return Prediction([], [], rejection=UNFAMILIAR_INPUT)
        gp_inputs = gp.scaling.transform(model_input.waveform.samples[None], inputs)
        probabilities, uncertainty, moments = gp.predict_scaled(gp_inputs)
        index = int(probabilities.argmax()) if len(gp.latents) > 1 else 0
        terms = gp.prior.compute_terms(gp.latents[index].parameters, gp_inputs.regressors[0])
        contributions = self._groups.sum_terms(terms, moments.item(index, 0, 0))
        return Prediction([probabilities[0]], [uncertainty.item()], contributions=contributions)

    def compute_phi(self, model_input: ModelInput) -> PhiResult:
        """Compute φ by patch and by feature."""
        header, sensitivity = self.header, create_sensitivity(self.gp, model_input)
        feature_names = header.feature_config.feature_names
        return PhiResult(
            header.gamma,
            header.feature_config.window_s / max(header.patches, 1),
            sensitivity.compute_patch_phi(header.gamma, header.patches).tolist(),
            dict(zip(feature_names, sensitivity.compute_feature_phi().tolist(), strict=True)),
        )

    def export_arrays(self) -> dict[str, Any]:
        """Return the arrays by their stored names."""
        gp, scaling = self.gp, self.gp.scaling
        arrays = {
            "centres": gp.centres,
            "input_mean": scaling.input_mean,
            "input_deviation": scaling.input_deviation,
            "raw_mean": scaling.raw_mean,
            "raw_deviation": scaling.raw_deviation,
            "signal_variance": np.array([latent.signal_variance for latent in gp.latents]),
            "length_scales": np.array([latent.length_scales for latent in gp.latents]),
        }
        for prefix, fit in (("", gp), ("fallback_", gp.fallback)):
            if fit is None:
                continue
            arrays[f"{prefix}parameters"] = np.array([x.parameters for x in fit.latents])
            arrays[f"{prefix}coefficients"] = np.array([x.coefficients for x in fit.latents])
            arrays[f"{prefix}shrinkage"] = np.array([x.shrinkage for x in fit.latents])
            if self.header.subject_count:
                arrays[f"{prefix}covariance"] = np.array([x.covariance for x in fit.latents])
                arrays[f"{prefix}domain"] = np.array(fit.domain)
        return arrays

    @classmethod
    def from_arrays(cls, header: GpHeader, stored: ArtifactArrays) -> Self:
        """Read the arrays of `export_arrays`. Raises ValueError if one does not fit `header`."""
        gp = _read_gp(header, stored, "")
        if header.feature_config.optional_signals:
            gp = replace(gp, fallback=_read_gp(header, stored, "fallback_"))
        return cls(header, gp)


def _read_gp(header: GpHeader, stored: ArtifactArrays, prefix: str) -> PhGP:
    feature_config, read, prior = header.feature_config, stored.read_floats, PRIORS[header.prior]
    latent_count = len(header.labels) if len(header.labels) > 2 else 1
    input_count = len(feature_config.features) * (3 if feature_config.history else 1)
    regressor_count = feature_config.eda_samples if header.form == "raw-gp" else input_count
    dimension_count = input_count if header.form == "feat-gp" else feature_config.eda_samples
    parameter_count = len(prior.build_hyperprior(regressor_count, 1.0).mean)
    centre_count = stored.get_size("centres") // dimension_count
    is_per_patch = header.form != "feat-gp" and stored.get_size("length_scales") > latent_count
    columns = [
        read(f"{prefix}parameters", latent_count, parameter_count),
        read("signal_variance", latent_count, positive=True).tolist(),
        read("length_scales", latent_count, header.patches if is_per_patch else 1, positive=True),
        read(f"{prefix}coefficients", latent_count, centre_count),
        read(f"{prefix}shrinkage", latent_count, centre_count, centre_count),
    ]
    domain = None
    if header.subject_count:
        columns.append(read(f"{prefix}covariance", latent_count, parameter_count, parameter_count))
        domain = read(f"{prefix}domain", input_count, input_count)
    scaling = Scaling(
        header.form,
        read("input_mean", input_count),
        read("input_deviation", input_count, positive=True),
        read("raw_mean").item(),
        read("raw_deviation", positive=True).item(),
        find_required_inputs(feature_config),
    )
    latents = tuple(LatentFunction(*row) for row in zip(*columns, strict=True))
    return PhGP(scaling, prior, read("centres", centre_count, dimension_count), latents, domain)
