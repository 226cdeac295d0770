"""MMD-VAEs that differ only in their loss weights, trained as one batched network."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

LATENT_SIZE = 100
LEAKY_SLOPE = 0.2

Family = Literal["SVM", "VAE", "A-VAE", "C-VAE", "AI-VAE"]  # "SVM" has no network

_BATCH_SIZE = 64
_LEARNING_RATE = 2e-3
_DISCRIMINATOR_WIDTHS = (LATENT_SIZE, 10, 1)
_INITIAL_LOG_DEVIATION = -1.0


class LossWeights(NamedTuple):
    """The paper's α and λ."""

    prior: float  # of the MMD from the prior
    invariance: float  # of the MMD between the attribute's two groups


class Layer(NamedTuple):
    """One linear layer of each network."""

    weight: Tensor  # (network_count, input_count, output_count)
    bias: Tensor  # (network_count, 1, output_count)


def apply_layers(layers: Sequence[Layer], inputs: Tensor) -> Tensor:
    """Return (network_count, window_count, output_count). A leaky ReLU separates the layers."""
    values = inputs.expand(len(layers[0].weight) if layers else 1, -1, -1)
    for depth, (weight, bias) in enumerate(layers):
        activations = functional.leaky_relu(values, LEAKY_SLOPE) if depth else values
        values = torch.baddbmm(bias, activations, weight)
    return values


def compute_kernel(z: Tensor, other_z: Tensor) -> Tensor:
    """Return the paper's exp(−‖z − z′‖ / dim) for each pair of rows."""
    norms = z.square().sum(-1)[..., None] + other_z.square().sum(-1)[..., None, :]
    # The square root has no derivative at zero.
    return torch.exp((norms - 2 * z @ other_z.mT).clamp(min=1e-6).sqrt() / -z.shape[-1])


def compute_group_mmd(kernels: Tensor, groups: Tensor) -> Tensor:
    """Return the unbiased squared MMD between the windows whose `groups` entry is 1 and −1."""
    high, low = (groups > 0).float(), (groups < 0).float()
    if min(high.sum().item(), low.sum().item()) < 2:
        return torch.zeros(())
    within = _average_pairs(kernels, high, high) + _average_pairs(kernels, low, low)
    return within - 2 * _average_pairs(kernels, high, low)


def _average_pairs(kernels: Tensor, row_mask: Tensor, column_mask: Tensor) -> Tensor:
    """The diagonal is excluded. With it, an MMD would reward a latent that collapses to a point."""
    pairs = torch.outer(row_mask, column_mask).fill_diagonal_(0)
    return (kernels * pairs).sum((-2, -1)) / pairs.sum()


class Autoencoders:
    """A network for each of `settings`. All get the same initial weights and the same batches.

    `inputs` has shape (window_count, input_count). `groups` has each window's group of the
    attribute: 1, −1, or 0 if it is unknown.
    """

    def __init__(
        self, family: Family, input_count: int, settings: Sequence[LossWeights], seed: int
    ) -> None:
        self._family, self._generator = family, torch.Generator().manual_seed(seed)
        self.settings, hidden_size = list(settings), input_count // 2
        decoder_widths = (LATENT_SIZE + (family == "C-VAE"), hidden_size, input_count)
        self._parts = {
            "encoder": self._create_layers(input_count, hidden_size, 2 * LATENT_SIZE),
            "decoder": self._create_layers(*decoder_widths),
            "discriminator": self._create_layers(*_DISCRIMINATOR_WIDTHS * (family == "A-VAE")),
        }
        self._optimizer = self._create_optimizer()

    def copy_network(self, index: int, settings: Sequence[LossWeights]) -> Self:
        """Return a copy of network `index`, with its optimizer state, for each of `settings`."""
        rows, branch = [index] * len(settings), copy.copy(self)
        branch.settings = list(settings)
        branch._generator = torch.Generator().set_state(self._generator.get_state())
        branch._parts = {name: _copy_layers(part, rows) for name, part in self._parts.items()}
        branch._optimizer = branch._create_optimizer()
        checkpoint = self._optimizer.state_dict()
        checkpoint["state"] = {
            key: {name: x[rows] if x.ndim else x.clone() for name, x in state.items()}
            for key, state in checkpoint["state"].items()
        }
        branch._optimizer.load_state_dict(checkpoint)
        return branch

    def copy_encoder(self, index: int) -> list[Layer]:
        """Return a copy of the layers that compute the latent mean of network `index`."""
        hidden_layer, (weight, bias) = _copy_layers(self._parts["encoder"], [index])
        return [hidden_layer, Layer(weight[..., :LATENT_SIZE], bias[..., :LATENT_SIZE])]

    def train(self, inputs: Tensor, groups: Tensor, step_count: int) -> None:
        """Run `step_count` steps of Adam."""
        for _ in range(step_count):
            rows = torch.randint(len(inputs), (_BATCH_SIZE,), generator=self._generator)
            torch.autograd.backward(self._compute_loss(inputs[rows], groups[rows]).sum())
            self._optimizer.step()
            self._optimizer.zero_grad()

    @torch.no_grad()
    def compute_validation_error(self, inputs: Tensor, groups: Tensor) -> Tensor:
        """Return each network's mean squared error of reconstruction from the latent mean."""
        z = apply_layers(self._parts["encoder"], inputs)[..., :LATENT_SIZE]
        return self._compute_error(inputs, z, groups)

    def _compute_loss(self, inputs: Tensor, groups: Tensor) -> Tensor:
        prior_weight, invariance_weight = torch.tensor(self.settings).T
        mean, log_deviation = apply_layers(self._parts["encoder"], inputs).chunk(2, dim=-1)
        noise, prior = torch.randn((2, len(inputs), LATENT_SIZE), generator=self._generator)
        z = mean + noise * torch.exp((log_deviation + _INITIAL_LOG_DEVIATION).clamp(max=2))
        kernels, all_rows = compute_kernel(z, z), torch.ones(len(inputs))
        within = _average_pairs(kernels + compute_kernel(prior, prior), all_rows, all_rows)
        loss: Tensor = self._compute_error(inputs, z, groups)
        loss = loss + prior_weight * (within - 2 * compute_kernel(z, prior).mean((1, 2)))
        if self._family == "AI-VAE":
            loss = loss + invariance_weight * compute_group_mmd(kernels, groups)
        if self._family == "A-VAE":
            # Gradient reversal: the encoder maximizes the discriminator's loss.
            logits = apply_layers(self._parts["discriminator"], 2 * z.detach() - z)[..., 0]
            loss = loss + (functional.softplus(-groups * logits) * groups.abs()).mean(1)
        return loss

    def _compute_error(self, inputs: Tensor, z: Tensor, groups: Tensor) -> Tensor:
        if self._family == "C-VAE":
            z = torch.cat([z, groups[:, None].expand(len(z), -1, -1)], dim=-1)
        return (apply_layers(self._parts["decoder"], z) - inputs).square().mean((1, 2))

    def _create_layers(self, *widths: int) -> list[Layer]:
        count, layers = len(self.settings), []
        for shape in pairwise(widths):
            weight = torch.randn(shape, generator=self._generator) / (3 * shape[0]) ** 0.5
            layers.append(Layer(weight.repeat(count, 1, 1), torch.zeros(count, 1, shape[1])))
        return layers

    def _create_optimizer(self) -> torch.optim.Adam:
        layers = [layer for part in self._parts.values() for layer in part]
        tensors = [tensor.requires_grad_() for layer in layers for tensor in layer]
        return torch.optim.Adam(tensors, _LEARNING_RATE, fused=True)


def _copy_layers(layers: Sequence[Layer], rows: list[int]) -> list[Layer]:
    return [Layer(weight.detach()[rows], bias.detach()[rows]) for weight, bias in layers]
