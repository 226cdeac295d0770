"""The fitted AI-VAE, from descriptors to probabilities: the module that is exported to ONNX."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from eccrine.core.arrays import FloatArray
from eccrine.models.aivae import compute_encoder_inputs
from eccrine.models.baseline import Baseline
from eccrine.models.feature_config import get_feature_signal
from eccrine.models.novelty import MAX_NOVELTY, NoveltyDetector
from eccrine.models.phgp.gp import INPUT_LIMIT
from eccrine.training.aivae.fusion import Head
from eccrine.training.aivae.networks import Layer, apply_layers
from eccrine.training.dataset import WindowDataset

_MIN_DEVIATION = 0.05
_TYPICAL_PERCENTILE = 95


def compute_descriptors(dataset: WindowDataset) -> FloatArray:
    """Return the encoder's inputs before scaling, with shape (window_count, feature_count)."""
    has_baseline = dataset.feature_config.history
    baseline = Baseline(*dataset.baselines.swapaxes(0, 1)) if has_baseline else None
    return compute_encoder_inputs(dataset.log_features[:, 0], baseline)


def build_inputs(dataset: WindowDataset) -> Tensor:
    """Return the graph's input: the descriptors, and the presence of any optional signal."""
    presence = [dataset.presence] if dataset.feature_config.optional_signals else []
    return _convert_to_tensor(np.column_stack([compute_descriptors(dataset), *presence]))


def compute_feature_presence(dataset: WindowDataset) -> FloatArray:
    """Return each feature's weight from 0 to 1, with shape (window_count, feature_count)."""
    return np.where(_find_optional_features(dataset), dataset.presence[:, None], 1.0)


def fit_novelty_detector(dataset: WindowDataset) -> NoveltyDetector:
    """Scale the distances by those of subjects who are left out of the moments."""
    views = np.stack([dataset.log_features[:, 0], compute_descriptors(dataset)], axis=1)
    presence = compute_feature_presence(dataset)
    distances = []
    for subject in np.unique(dataset.subject):
        mask = dataset.subject == subject
        moments = _compute_moments(views[~mask], presence[~mask, None])
        detector = NoveltyDetector(*moments, np.ones(2))
        distances.append(detector.compute_distances(views[mask], presence[mask]))
    # Below 1, the expected distance of a Gaussian, a percentile only reflects constant features.
    typical = np.percentile(np.concatenate(distances), _TYPICAL_PERCENTILE, axis=0).clip(1)
    return NoveltyDetector(*_compute_moments(views, presence[:, None]), typical)


class Scaler:
    """Standardizes the result of `build_inputs`."""

    def __init__(self, dataset: WindowDataset) -> None:
        moments = _compute_moments(compute_descriptors(dataset), compute_feature_presence(dataset))
        self._mean, self._deviation = map(_convert_to_tensor, moments)
        self._is_required = _convert_to_tensor(1.0 - _find_optional_features(dataset))
        self._has_optional = bool(dataset.feature_config.optional_signals)

    def __call__(self, inputs: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return (scaled inputs, blend weight) with all signals, and without the optional ones.

        An absent feature has its training mean. Without optional signals there is one pair.
        """
        descriptors = inputs[:, : len(self._mean)]
        scaled = ((descriptors - self._mean) / self._deviation).clamp(-INPUT_LIMIT, INPUT_LIMIT)
        if not self._has_optional:
            return [(scaled, torch.ones(1, 1))]
        presence, required = inputs[:, -1:], scaled * self._is_required
        return [(required + presence * (scaled - required), presence), (required, 1 - presence)]


class VaeClassifier(torch.nn.Module):
    """The graph that `VaeModel` describes.

    `layers` has all encoders, of which the first `latent_count` are published. `heads` has, for
    each target, a head for each pair that `scaler` returns.
    """

    def __init__(
        self,
        scaler: Scaler,
        layers: Sequence[Layer],
        heads: Sequence[Sequence[Head]],
        latent_count: int,
        novelty_detector: NoveltyDetector,
    ) -> None:
        super().__init__()
        self._scaler, self._layers, self._latent_count = scaler, layers, latent_count
        self._heads = [[_TensorHead(head) for head in target_heads] for target_heads in heads]
        self.novelty_detector = novelty_detector

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        """Return the graph's outputs for the result of `build_inputs`."""
        variants = self._encode_variants(inputs)
        outputs = [variants[0][0][: self._latent_count].transpose(0, 1)]
        for target, heads in enumerate(self._heads):
            deviations = [
                blend[..., None] * head.compute_deviations(z)
                for head, (z, blend) in zip(heads, variants, strict=True)
            ]
            outputs += [self._combine_heads(variants, target), torch.stack(deviations).sum(0)]
        return tuple(outputs)

    def predict_probabilities(
        self, dataset: WindowDataset, target: int, encoder: int | None = None
    ) -> FloatArray:
        """Return (window_count, label_count), fused or from one `encoder`; NaN where withheld."""
        variants = self._encode_variants(build_inputs(dataset))
        probabilities = self._combine_heads(variants, target, encoder).double().numpy()
        novelty = self.novelty_detector.compute_novelty(
            dataset.log_features[:, 0],
            compute_descriptors(dataset),
            compute_feature_presence(dataset),
        )
        return np.where(novelty[:, None] > MAX_NOVELTY, np.nan, probabilities)

    def _encode_variants(self, inputs: Tensor) -> list[tuple[Tensor, Tensor]]:
        return [(apply_layers(self._layers, x), blend) for x, blend in self._scaler(inputs)]

    def _combine_heads(
        self, variants: list[tuple[Tensor, Tensor]], target: int, encoder: int | None = None
    ) -> Tensor:
        pairs = zip(self._heads[target], variants, strict=True)
        scores = [blend * head.compute_scores(z, encoder) for head, (z, blend) in pairs]
        return torch.stack(scores).sum(0).softmax(-1)


class _TensorHead:
    def __init__(self, head: Head) -> None:
        self._weight, self._bias = map(_convert_to_tensor, head.scores)
        self._limits = _convert_to_tensor(head.min_scores), _convert_to_tensor(head.max_scores)
        self._deviation_weight, self._deviation_bias = (
            _build_deviations(values, [resample[index] for resample in head.resampled_scores])
            for index, values in enumerate(head.scores)
        )

    def compute_scores(self, z: Tensor, encoder: int | None) -> Tensor:
        scores = z @ self._weight + self._bias
        scores = scores.mean(0) if encoder is None else scores[encoder]
        return scores.maximum(self._limits[0]).minimum(self._limits[1])

    def compute_deviations(self, z: Tensor) -> Tensor:
        deviations = (z[:, None] @ self._deviation_weight + self._deviation_bias).mean(0)
        return deviations.transpose(0, 1)


def _build_deviations(values: FloatArray, resampled_values: list[FloatArray]) -> Tensor:
    """Return a square root of the covariance of a head's weights or biases, in log odds.

    `values` has shape (encoder_count, row_count, label_count). The result has shape
    (encoder_count, component_count, row_count, classifier_count), with a component for each
    resample of subjects and one for each encoder's difference from the mean of the encoders.
    """
    encoder_count, _, label_count = values.shape
    components = [(x - values) / np.sqrt(len(resampled_values)) for x in resampled_values]
    scale = np.sqrt(max(encoder_count * (encoder_count - 1), 1))
    contrasts = (encoder_count * np.eye(encoder_count) - 1) / scale
    components += [contrast[:, None, None] * values for contrast in contrasts]
    scores = np.stack(components, axis=1)
    log_odds = (scores - scores.mean(axis=-1, keepdims=True)) * label_count / (label_count - 1)
    return _convert_to_tensor(log_odds[..., 1:] if label_count == 2 else log_odds)


def _find_optional_features(dataset: WindowDataset) -> FloatArray:
    config = dataset.feature_config
    names = config.feature_names
    return np.array([get_feature_signal(name) in config.optional_signals for name in names], float)


def _compute_moments(values: FloatArray, weight: FloatArray) -> tuple[FloatArray, FloatArray]:
    total_weight = weight.sum(axis=0).clip(1e-9)
    mean = (weight * values).sum(axis=0) / total_weight
    variance = (weight * (values - mean) ** 2).sum(axis=0) / total_weight
    return mean, np.sqrt(variance).clip(_MIN_DEVIATION)


def _convert_to_tensor(values: FloatArray) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)
