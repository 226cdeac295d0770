"""Fit the weights in `eccrine.models.eda.motion` to experts' labels of the Non-EEG recordings.

    python -m eccrine.training.fit_motion_weights SIGNALS LABELS

SIGNALS is PhysioNet's `noneeg` directory. LABELS is the `UTDallas` directory of
github.com/IdeasLabUT/EDA-Artifact-Detection, which marks each 5 s as clean or artefact.
"""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp

from eccrine.core.arrays import BoolArray, FloatArray, IntArray
from eccrine.devices.formats.loader import read_eda
from eccrine.models.eda.motion import Lookahead, compute_log_odds, compute_motion_evidence
from eccrine.models.feature_config import FeatureConfig
from eccrine.stream.preprocessing import filters
from eccrine.stream.preprocessing.clock import TimedSamples
from eccrine.stream.preprocessing.resampler import Resampler

EPOCH_S = 5.0
FEATURE_CONFIG = FeatureConfig()


class ResampledEda(NamedTuple):
    """A gapless signal in µS, as the pipeline resamples it."""

    eda: FloatArray
    lookaheads: FloatArray | None  # for the window that ends at each point; None if unfiltered
    delay_s: float

    def get_window(self, stop: int, sample_count: int) -> tuple[FloatArray, float | None]:
        """Return the `sample_count` points before index `stop`, and their lookahead."""
        lookahead = None if self.lookaheads is None else self.lookaheads[stop - 1]
        return self.eda[max(stop - sample_count, 0) : stop], lookahead


class Epochs(NamedTuple):
    """Labelled epochs of `EPOCH_S`. Each field has one entry for each epoch."""

    subject: IntArray
    artefact: BoolArray
    windows: list[tuple[FloatArray, float | None]]  # each ends with its epoch
    features: FloatArray  # (epoch_count, sample_count, feature_count)
    has_negative_drive: BoolArray  # (epoch_count, sample_count)


def resample_to_grid(eda: FloatArray, rate_hz: float, grid_hz: float) -> ResampledEda:
    """Resample `eda` (µS, shape (sample_count,)) from `rate_hz` to `grid_hz`."""
    resampler = Resampler(rate_hz, grid_hz, filters.design_eda_filter(rate_hz, grid_hz), 1, 0.0)
    times_s, faults = np.arange(len(eda)) / rate_hz, np.zeros(len(eda), np.int64)
    points = resampler.push(
        TimedSamples(times_s, times_s, eda, faults, times_s), eda.reshape(-1, 1)
    )
    lookaheads = None
    if filters.is_filtered(rate_hz, grid_hz):
        lookahead = Lookahead(rate_hz, grid_hz)
        lookahead.push(eda)
        lookaheads = np.array(
            [lookahead.get_mean_at(index) for index in points.last_sample_indices.tolist()]
        )
    return ResampledEda(points.values[:, 0].copy(), lookaheads, resampler.delay_s)


def read_epochs(signal_directory: Path, label_directory: Path) -> Epochs:
    """Read the Non-EEG recordings and their labels, and compute the detector's inputs."""
    subject = np.loadtxt(label_directory / "UTD_groups.csv").astype(np.int64)
    artefact = np.loadtxt(label_directory / "UTD_label.csv").astype(np.bool_)
    windows, features, has_negative_drive = zip(
        *(
            epoch
            for k, count in enumerate(np.bincount(subject))
            for epoch in _iter_epochs(signal_directory / f"Subject{k + 1}_AccTempEDA.hea", count)
        ),
        strict=True,
    )
    return Epochs(
        subject, artefact, list(windows), np.array(features), np.array(has_negative_drive)
    )


def _iter_epochs(path: Path, count: int) -> Iterator[tuple[object, FloatArray, BoolArray]]:
    eda = read_eda(path, unit="uS")
    grid = resample_to_grid(eda.values, eda.rate_hz, FEATURE_CONFIG.rate_hz)
    epoch_samples = round(EPOCH_S * FEATURE_CONFIG.rate_hz)
    # The filter's delay moves the previous epoch into the first samples; the lookahead adds one.
    evidence_count = epoch_samples - math.ceil(grid.delay_s * FEATURE_CONFIG.rate_hz) + 1
    for stop in range(epoch_samples, (count + 1) * epoch_samples, epoch_samples):
        window, lookahead = grid.get_window(stop, FEATURE_CONFIG.window_samples)
        yield (
            (window, lookahead),
            *compute_motion_evidence(window, FEATURE_CONFIG.rate_hz, lookahead, evidence_count),
        )


def fit_weights(features: FloatArray, artefact: BoolArray) -> FloatArray:
    """Fit a logistic regression with a unit ridge, in which an epoch's odds sum its samples' odds.

    `features` is (epoch_count, sample_count, feature_count). Returns the intercept, then the
    weights.
    """
    centre = features[artefact].mean(axis=(0, 1))  # improves the conditioning
    features = features - centre

    def compute_loss(weights: FloatArray) -> tuple[float, FloatArray]:
        sample_log_odds, slopes = compute_log_odds(features, weights), weights[1:]
        epoch_log_odds = logsumexp(sample_log_odds, axis=1)
        error = expit(epoch_log_odds) - artefact
        sample_gradients = error[:, None] * np.exp(sample_log_odds - epoch_log_odds[:, None])
        value = (
            np.sum(np.logaddexp(0, epoch_log_odds) - artefact * epoch_log_odds)
            + slopes @ slopes / 2
        )
        return value, np.append(error.sum(), np.tensordot(sample_gradients, features) + slopes)

    weights: FloatArray = minimize(
        compute_loss, np.zeros(1 + features.shape[2]), jac=True, method="BFGS"
    ).x
    weights[0] -= centre @ weights[1:]
    return weights


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("signals", type=Path)
    parser.add_argument("labels", type=Path)
    epochs = read_epochs(*vars(parser.parse_args()).values())
    print(f"WEIGHTS = np.array({fit_weights(epochs.features, epochs.artefact).round(2).tolist()})")
