"""Fit a PhGP to labelled windows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from eccrine.core.arrays import BoolArray, FloatArray, IntArray
from eccrine.core.errors import InputError
from eccrine.models.feature_config import HEART, FeatureConfig, get_feature_signal
from eccrine.models.phgp.gp import Form, GpInputs, LatentFunction, PhGP, Scaling
from eccrine.models.phgp.model import find_required_inputs
from eccrine.models.phgp.priors import PRIORS, PriorName
from eccrine.models.phgp.sensitivity import choose_patch_count
from eccrine.training.dataset import WindowDataset
from eccrine.training.evaluation.tuning import BinaryDataset, ProbabilityFunction, get_tuning_groups
from eccrine.training.phgp.inducing_points import compute_inducing_points
from eccrine.training.phgp.marginal_likelihood import MarginalLikelihood
from eccrine.training.phgp.uncertainty import compute_parameter_covariance, fit_domain

MIN_SUBJECTS = 2
MAX_EXACT_WINDOWS = 3000

# An input that never varied in training must not become huge when it does.
_MIN_DEVIATION = 0.05
# Windows overlap by half, and neighbours are correlated beyond that. At full weight they overstate
# the evidence, and the kernel learns to recognize the subjects of the training set.
WINDOW_WEIGHT = 0.25
# Laboratory states last minutes. So each window is repeated, at this fraction of its weight, as if
# its state had lasted so long that it has become the baseline.
_STEADY_STATE_WEIGHT = 0.2
_SPREADS = (0.7, 2.0, 6.0, 18.0)
# A wider hyperprior must gain more than this AUC on held-out groups, whose estimate is noisy.
_AUC_TOLERANCE = 0.01
# These differ more between wearers and devices than between states. Beside their z-scores, their
# absolute values get a narrow hyperprior.
_LEVEL_FEATURES, _LEVEL_SPREAD = ("TonicMean", "heart.RecentRate", "heart.Rate"), 0.2
_HEART_SPREAD = 2.0  # the heart rate has a quarter as many features as EDA

_TITLES: dict[Form, str] = {"phgp": "PhGP", "raw-gp": "Raw-GP", "feat-gp": "Feat-GP"}


@dataclass(frozen=True)
class GpConfig:
    """Which GP to fit. An exact one contains its training windows, so it is never exported."""

    form: Form = "phgp"
    prior: PriorName = "linear"
    per_patch: bool = False  # a length scale for each patch of a raw window
    exact: bool = False
    kernel: bool = True

    @property
    def title(self) -> str:
        flags = {"per-patch": self.per_patch, "exact": self.exact, "no kernel": not self.kernel}
        return ", ".join([_TITLES[self.form], self.prior, *(name for name in flags if flags[name])])


class TrainingSet(NamedTuple):
    """The rows that the latent functions are fitted to."""

    gp_inputs: GpInputs
    targets: Sequence[BoolArray]  # the positive rows of each latent function
    weight: FloatArray
    subject: IntArray  # the independent units
    group: IntArray  # the units that tuning holds out
    relative_spread: float | FloatArray = 1.0  # of the hyperprior on each regressor's weight


def select_trainable(dataset: WindowDataset, labels: Sequence[str]) -> WindowDataset:
    """Return the usable windows. Raises InputError if they are too few to train on."""
    usable = dataset[dataset.usable]
    if missing := sorted(set(labels) - set(usable.label.tolist())):
        raise InputError(
            f"no usable window is left to learn {missing[0]!r} from: its rows are shorter than the "
            "window, come before calibration ends, hold bad signal, or are all one subject's"
        )
    if len(np.unique(usable.subject)) < MIN_SUBJECTS:
        raise InputError(f"training needs usable windows from at least {MIN_SUBJECTS} subjects")
    return usable


def has_enough_optional_data(dataset: WindowDataset, labels: Sequence[str]) -> bool:
    """Return whether the optional signals are present in enough subjects, for every label."""
    complete = dataset[dataset.usable & (dataset.presence == 1)]
    return all(len(set(complete.subject[complete.label == x])) >= MIN_SUBJECTS for x in labels)


def fit_phgp(dataset: WindowDataset, labels: Sequence[str], config: GpConfig) -> PhGP:
    """Fit to the usable windows.

    With optional signals, the fallback is fitted to all windows without those signals, and then
    the GP itself, with the fallback's kernel, to the windows that have them.
    """
    dataset = select_trainable(dataset, labels)
    if config.exact and len(dataset) > MAX_EXACT_WINDOWS:
        raise InputError(f"`exact` takes {MAX_EXACT_WINDOWS} windows at most, not {len(dataset)}")
    scaling = fit_phgp_scaling(config.form, dataset)
    points = scaling.transform(dataset.windows, dataset.inputs).points
    centres = None if config.exact else compute_inducing_points(points, dataset.subject)
    gp = _fit_to_windows(dataset, labels, config, scaling, centres, scaling.is_required)
    if scaling.is_required is None:
        return gp
    if config.form == "raw-gp" or not has_enough_optional_data(dataset, labels):
        return replace(gp, fallback=gp)
    complete = dataset[dataset.presence == 1]
    full = _fit_to_windows(complete, labels, config, scaling, gp.centres, None, gp.latents)
    return replace(full, fallback=gp)


def _fit_to_windows(
    dataset: WindowDataset,
    labels: Sequence[str],
    config: GpConfig,
    scaling: Scaling,
    centres: FloatArray | None,
    is_used: BoolArray | None,
    kernels: Sequence[LatentFunction] | None = None,
) -> PhGP:
    """Fit with only the inputs that `is_used` selects, or with all of them."""
    inputs, weight = dataset.inputs, WINDOW_WEIGHT * compute_window_weights(dataset)
    rows = np.arange(len(dataset))
    if dataset.feature_config.history and config.form != "raw-gp":
        inputs = np.concatenate([inputs, dataset.compute_inputs(dataset.steady_state_baselines)])
        weight, rows = np.concatenate([weight, _STEADY_STATE_WEIGHT * weight]), np.tile(rows, 2)
    mask = np.ones(inputs.shape[-1], np.bool_) if is_used is None else is_used
    inputs = np.where(mask, inputs, scaling.input_mean)
    training_set = TrainingSet(
        scaling.transform(dataset.windows[rows], inputs),
        [dataset.label[rows] == label for label in get_positive_labels(labels)],
        weight,
        dataset.subject[rows],
        get_tuning_groups(dataset)[rows],
        1.0 if config.form == "raw-gp" else _compute_relative_spreads(dataset.feature_config, mask),
    )
    gp = fit_latents(scaling, training_set, centres, config, kernels)
    z = (inputs.mean(axis=1) - scaling.input_mean) / scaling.input_deviation
    domain = np.zeros((len(mask), len(mask)))
    domain[np.ix_(mask, mask)] = fit_domain(z[:, mask])
    if is_used is not None and config.form != "raw-gp":
        gp = replace(gp, latents=tuple(_restrict_covariance(gp, x, is_used) for x in gp.latents))
    return replace(gp, domain=domain)


def _compute_relative_spreads(feature_config: FeatureConfig, is_used: BoolArray) -> FloatArray:
    """Return a factor on the hyperprior's deviation for each input."""
    names = feature_config.feature_names
    spreads = np.array([_HEART_SPREAD if get_feature_signal(x) == HEART else 1.0 for x in names])
    if feature_config.history:
        absolute = np.where(np.isin(names, _LEVEL_FEATURES), _LEVEL_SPREAD, 1.0)
        spreads = np.concatenate([absolute * spreads, spreads, spreads])
    # The hyperprior is divided among all inputs, and the unused ones must not take from it.
    return np.asarray(spreads / np.sqrt(is_used.mean()))


def _restrict_covariance(gp: PhGP, latent: LatentFunction, is_used: BoolArray) -> LatentFunction:
    """Zero the parameters of the unused inputs, and their variance."""
    assert latent.covariance is not None
    probe = is_used.astype(np.float64)[None, None]
    is_active = gp.prior.compute_jacobian(np.ones_like(latent.parameters), probe)[0] != 0
    covariance = latent.covariance * np.outer(is_active, is_active)
    return replace(latent, parameters=latent.parameters * is_active, covariance=covariance)


def fit_latents(
    scaling: Scaling,
    training_set: TrainingSet,
    centres: FloatArray | None,
    config: GpConfig,
    kernels: Sequence[LatentFunction] | None = None,
) -> PhGP:
    """Fit a latent function for each target: exactly, or else projected onto `centres`.

    If `kernels` is given, each latent function keeps the kernel parameters of its entry there.
    """
    gp_inputs, targets, weight, subject, group, relative_spread = training_set
    prior, is_per_patch = PRIORS[config.prior], config.per_patch and config.form != "feat-gp"
    scale_count = choose_patch_count(gp_inputs.points.shape[1]) if is_per_patch else 1
    all_centres, latents = gp_inputs.points if centres is None else centres, []
    for index, positive in enumerate(targets):
        spread: float | FloatArray = 1.0
        if config.prior not in ("zero", "constant"):
            regressors = gp_inputs.regressors.mean(axis=1) * relative_spread
            binary = BinaryDataset(regressors, positive, weight, group)
            best = binary.select_best_setting(_SPREADS, _fit_logistic, _AUC_TOLERANCE)
            spread = best * relative_spread
        likelihood = MarginalLikelihood(gp_inputs, positive, weight, prior, centres, scale_count)
        latent = likelihood.fit(
            spread, kernel=config.kernel, fixed_kernel=kernels[index] if kernels else None
        )
        probability = expit(latent.compute_moments(prior, gp_inputs, all_centres)[0])
        covariance = compute_parameter_covariance(
            prior.compute_jacobian(latent.parameters, gp_inputs.regressors),
            weight * (positive - probability),
            weight * probability * (1 - probability),
            subject,
            prior.build_hyperprior(gp_inputs.regressors.shape[-1], spread).deviation,
        )
        latents.append(replace(latent, covariance=covariance))
    return PhGP(scaling, prior, all_centres, tuple(latents))


def _fit_logistic(train: BinaryDataset, spread: float) -> ProbabilityFunction:
    """Fit the linear prior mean alone, which is fast enough to choose `spread` with."""
    model = LogisticRegression(solver="newton-cholesky")
    # Scaling the weights is equivalent to setting C, which newer releases deprecate.
    model.fit(train.inputs, train.positive, train.weight * spread**2 / train.inputs.shape[1])
    return lambda inputs: np.asarray(model.predict_proba(inputs)[:, 1])


def fit_scaling(form: Form, windows: FloatArray, inputs: FloatArray) -> Scaling:
    """Compute the moments of the training windows and of their prior inputs."""
    deviation = np.maximum(inputs.std(axis=(0, 1)), _MIN_DEVIATION)
    raw = windows if windows.size else np.zeros(1)
    raw_deviation = max(float(raw.std()), _MIN_DEVIATION)
    return Scaling(form, inputs.mean(axis=(0, 1)), deviation, float(raw.mean()), raw_deviation)


def fit_phgp_scaling(form: Form, dataset: WindowDataset) -> Scaling:
    """`fit_scaling` for usable windows. Optional inputs count only where they are present."""
    inputs, is_required = dataset.inputs, find_required_inputs(dataset.feature_config)
    scaling = replace(fit_scaling(form, dataset.windows, inputs), is_required=is_required)
    if is_required is None or not (is_present := dataset.presence == 1).any():
        return scaling
    optional = fit_scaling(form, dataset.windows, inputs[is_present])
    return replace(
        scaling,
        input_mean=np.where(is_required, scaling.input_mean, optional.input_mean),
        input_deviation=np.where(is_required, scaling.input_deviation, optional.input_deviation),
    )


def get_positive_labels(labels: Sequence[str]) -> Sequence[str]:
    """Return the labels that each get a one-against-the-rest classifier."""
    return labels if len(labels) > 2 else labels[1:]


def compute_window_weights(dataset: WindowDataset) -> FloatArray:
    """Return `compute_balancing_weights` for the windows of a dataset with one target."""
    label_index = np.unique(dataset.label, return_inverse=True)[1]
    return compute_balancing_weights(dataset.corpus, label_index)


def compute_balancing_weights(corpus: IntArray, label: IntArray) -> FloatArray:
    """Return weights of mean 1 that make the labels equally likely, in each corpus and over all.

    Otherwise a model could learn which corpus a window is from, and answer with its class balance.
    """
    counts = np.zeros((corpus.max() + 1, label.max() + 1))
    np.add.at(counts, (corpus, label), 1)
    weight = counts.sum(axis=1)[corpus] / counts[corpus, label]
    weight /= np.bincount(label, weight)[label]
    normalized: FloatArray = weight / weight.mean()
    return normalized
