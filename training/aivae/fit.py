"""Fit the AI-VAE and its reference models. Hyperparameters are chosen on the training subjects."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice, product

import numpy as np
import torch
from torch import Tensor

from eccrine.core.arrays import BoolArray, FloatArray, IntArray
from eccrine.core.parallel import run_jobs
from eccrine.training.aivae.attributes import Attribute
from eccrine.training.aivae.classifier import (
    Scaler,
    VaeClassifier,
    build_inputs,
    fit_novelty_detector,
)
from eccrine.training.aivae.fusion import TargetTask
from eccrine.training.aivae.networks import Autoencoders, Family, Layer, LossWeights, apply_layers
from eccrine.training.dataset import WindowDataset
from eccrine.training.evaluation.tuning import INNER_FOLDS

# The first of each is the setting of the shared training, and wins a tie.
ALPHAS = (200.0, 100.0, 400.0)
LAMBDAS = (2000.0, 1000.0, 500.0)
MAX_VALIDATION_ROUNDS = 100

_MIN_ENCODER_COUNT = 2  # for an estimate of the variance among encoders
STEPS_PER_ROUND = 20
_PATIENCE = 2  # rounds
_MIN_IMPROVEMENT = 0.005  # relative
_RIDGE = 1e-3  # relative to the latent's mean variance

_Targets = Mapping[str, Sequence[str]]


class Trainer:
    """Fits classifiers on subsets of the subjects of `dataset`, for all `targets` at once."""

    def __init__(
        self,
        dataset: WindowDataset,
        targets: _Targets,
        attributes: Sequence[Attribute],
        seed: int = 0,
    ) -> None:
        self.dataset, self.targets, self.attributes = dataset, targets, attributes
        self.usable, self._seed = dataset[dataset.usable], seed
        self._cache: dict[tuple[Family, int, tuple[int, ...]], VaeClassifier] = {}

    def fit_classifiers(
        self, family: Family, subject_sets: Sequence[IntArray], resample_count: int = 0
    ) -> list[VaeClassifier]:
        """Return a classifier for each set of training subjects. The results are cached.

        The uncertainty comes from `resample_count` bootstrap samples; probabilities need none.
        """
        keys = [(family, resample_count, tuple(np.unique(x).tolist())) for x in subject_sets]
        datasets = {
            key: self.usable[np.isin(self.usable.subject, key[-1])]
            for key in keys
            if key not in self._cache
        }
        for dataset in datasets.values():
            for task in _create_tasks(dataset, self.targets):
                task.check_subjects()
        attributes = self._list_encoder_attributes(family)
        jobs = [
            partial(_fit_encoder, family, dataset, self.targets, attribute, (self._seed, index))
            for dataset in datasets.values()
            for index, attribute in enumerate(attributes)
        ]
        encoders = iter(list(run_jobs(jobs, family)))
        for key, dataset in datasets.items():
            dataset_encoders = list(islice(encoders, len(attributes)))
            self._cache[key] = self._build_classifier(dataset, dataset_encoders, resample_count)
        return [self._cache[key] for key in keys]

    def _list_encoder_attributes(self, family: Family) -> list[Attribute | None]:
        """Each attribute gets an encoder. A single one gets two, with different seeds."""
        if family in ("SVM", "VAE"):
            return [] if family == "SVM" else [None]
        attributes: list[Attribute | None] = [*self.attributes] or [None]
        return attributes * (_MIN_ENCODER_COUNT if len(attributes) == 1 else 1)

    def _build_classifier(
        self, dataset: WindowDataset, encoders: list[list[Layer]], resample_count: int
    ) -> VaeClassifier:
        layers_by_depth = zip(*encoders, strict=True)
        layers = [Layer(*map(torch.cat, zip(*x, strict=True))) for x in layers_by_depth]
        scaler = Scaler(dataset)
        latents = [_compute_latents(layers, inputs) for inputs, _ in scaler(build_inputs(dataset))]
        heads = [
            [task.fit_head(z, resample_count) for z in latents]
            for task in _create_tasks(dataset, self.targets)
        ]
        latent_count = max(len(self.attributes), 1)
        return VaeClassifier(scaler, layers, heads, latent_count, fit_novelty_detector(dataset))


def _create_tasks(dataset: WindowDataset, targets: _Targets) -> list[TargetTask]:
    return [TargetTask(dataset, target, labels) for target, labels in targets.items()]


def _compute_latents(layers: Sequence[Layer], inputs: Tensor) -> FloatArray:
    return apply_layers(layers, inputs).double().numpy()


def _fit_encoder(
    family: Family,
    dataset: WindowDataset,
    targets: _Targets,
    attribute: Attribute | None,
    seeds: tuple[int, int],
) -> list[Layer]:
    """Train one network with early stopping, branch it for each α and λ, and continue the best.

    The settings differ little in reconstruction, so they share most of their training.
    """
    torch.set_num_threads(1)  # the order of a multithreaded sum would depend on the machine
    seed = int(np.random.SeedSequence(seeds).generate_state(1)[0])
    (inputs, _), *_ = Scaler(dataset)(build_inputs(dataset))
    window_groups = np.zeros(len(dataset))
    if attribute:
        window_groups = attribute.assign_groups(dataset.subject)
    groups = torch.tensor(window_groups, dtype=torch.float32)
    is_held_out = torch.tensor(_select_validation_rows(dataset.subject, window_groups))
    training_data = inputs[~is_held_out], groups[~is_held_out]
    lambdas = LAMBDAS if family == "AI-VAE" and attribute else (0.0,)
    settings = [LossWeights(alpha, invariance) for invariance, alpha in product(lambdas, ALPHAS)]

    network = _train_until_converged(
        Autoencoders(family, inputs.shape[1], settings[:1], seed),
        training_data,
        (inputs[is_held_out], groups[is_held_out]),
    )
    branches = network.copy_network(0, settings)
    branches.train(*training_data, STEPS_PER_ROUND)
    tasks = _create_tasks(dataset, targets)

    def compute_total_auc(index: int) -> float:
        (z,) = _compute_latents(branches.copy_encoder(index), inputs)
        return sum(task.compute_validation_auc(z) for task in tasks)

    best_index = max(range(len(settings)), key=compute_total_auc)
    network = branches.copy_network(best_index, [settings[best_index]])
    network.train(inputs, groups, STEPS_PER_ROUND)
    encoder = network.copy_encoder(0)
    return _erase_attribute(encoder, inputs, window_groups) if family == "AI-VAE" else encoder


def _train_until_converged(
    network: Autoencoders,
    training_data: tuple[Tensor, Tensor],
    validation_data: tuple[Tensor, Tensor],
) -> Autoencoders:
    """Return the checkpoint with the lowest reconstruction error on `validation_data`."""
    best_network, best_error, best_round = network, np.inf, 0
    for round_index in range(MAX_VALIDATION_ROUNDS):
        network.train(*training_data, STEPS_PER_ROUND)
        error = network.compute_validation_error(*validation_data).item()
        if error < (1 - _MIN_IMPROVEMENT) * best_error:
            best_network = network.copy_network(0, network.settings)
            best_error, best_round = error, round_index
        if round_index - best_round >= _PATIENCE:
            break
    return best_network


def _erase_attribute(encoder: list[Layer], inputs: Tensor, groups: FloatArray) -> list[Layer]:
    """Equalize the two groups' mean latents by the least linear change (Belrose et al., 2023).

    The loss only shrinks their difference, and a probe that rescales the latent still finds it.
    """
    if not groups.any():
        return encoder
    (z,) = _compute_latents(encoder, inputs)
    difference, identity = z[groups > 0].mean(0) - z[groups < 0].mean(0), np.eye(z.shape[1])
    covariance = np.cov(z.T)
    covariance += _RIDGE * covariance.trace() / len(identity) * identity
    direction = np.linalg.solve(covariance, difference)
    projection = torch.tensor(identity - np.outer(direction, difference) / (direction @ difference))
    *hidden_layers, (weight, bias) = encoder
    return [*hidden_layers, Layer(weight @ projection.float(), bias @ projection.float())]


def _select_validation_rows(subject: IntArray, groups: FloatArray) -> BoolArray:
    """Select every fifth subject, stratified by the attribute's groups."""
    subjects, first_rows = np.unique(subject, return_index=True)
    return np.isin(subject, subjects[np.argsort(groups[first_rows], kind="stable")][::INNER_FOLDS])
