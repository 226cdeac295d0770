"""The paper's 1D-CNN on raw windows: convolution, max pooling and a dense layer."""

import copy
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from eccrine.core.arrays import BoolArray, FloatArray

_MAX_EPOCHS = 40
_PATIENCE = 6  # epochs
_BATCH_SIZE = 64
_RESOLUTION_US = 0.005


def fit_cnn(
    windows: FloatArray, positive: BoolArray, weight: FloatArray, validation_mask: BoolArray
) -> Callable[[FloatArray], FloatArray]:
    """Train with early stopping on the rows of `validation_mask`.

    `windows` has shape (window_count, sample_count), in µS. The result maps such windows to the
    probability of the positive class.
    """
    inputs, targets = _build_channels(windows), torch.tensor(positive, dtype=torch.float32)
    weights = torch.tensor(weight, dtype=torch.float32)
    training_rows = validation_rows = torch.tensor(np.flatnonzero(~validation_mask))
    if validation_mask.any():
        validation_rows = torch.tensor(np.flatnonzero(validation_mask))
    batch_count = math.ceil(len(training_rows) / _BATCH_SIZE)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = nn.Sequential(
            *(nn.Conv1d(3, 8, 7, padding=3), nn.ReLU(), nn.MaxPool1d(4)),
            *(nn.Conv1d(8, 16, 5, padding=2), nn.ReLU(), nn.AdaptiveMaxPool1d(5)),
            *(nn.Flatten(), nn.Linear(16 * 5, 1), nn.Flatten(0)),
        )
        optimizer = torch.optim.Adam(network.parameters(), 3e-3, weight_decay=1e-3)

        def compute_loss(rows: torch.Tensor) -> torch.Tensor:
            logits = network(inputs[rows])
            return nn.functional.binary_cross_entropy_with_logits(
                logits, targets[rows], weights[rows]
            )

        best_network, best_loss, best_epoch = network, np.inf, 0
        for epoch in range(_MAX_EPOCHS):
            for rows in training_rows[torch.randperm(len(training_rows))].tensor_split(batch_count):
                optimizer.zero_grad()
                torch.autograd.backward(compute_loss(rows))
                optimizer.step()
            with torch.no_grad():
                if (loss := compute_loss(validation_rows).item()) < best_loss:
                    best_network, best_loss, best_epoch = copy.deepcopy(network), loss, epoch
            if epoch - best_epoch >= _PATIENCE:
                break

    @torch.no_grad()
    def predict_probabilities(test_windows: FloatArray) -> FloatArray:
        return torch.sigmoid(best_network(_build_channels(test_windows))).double().numpy()

    return predict_probabilities


def _build_channels(windows: FloatArray) -> torch.Tensor:
    """Return the level, the centred signal and its differences, on the features' log scale."""
    centred = windows - windows.mean(axis=1, keepdims=True)
    differences = np.diff(windows, prepend=windows[:, :1])
    scaled = np.arcsinh(np.stack([windows / 100, centred, differences], axis=1) / _RESOLUTION_US)
    return torch.tensor(scaled / 2, dtype=torch.float32)
