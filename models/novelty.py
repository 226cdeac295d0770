"""How far an AI-VAE's descriptors are from those of its training data."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.models.artifact_arrays import ArtifactArrays

MAX_NOVELTY = 2.0  # above it, the estimate is withheld

_MAX_Z_SCORE = 20.0  # so that a few heavy-tailed descriptors cannot dominate


@dataclass(frozen=True)
class NoveltyDetector:
    """The training moments of two views: the log features, and their z-scores against a baseline.

    A different device shows in the first view only, since the baseline removes its offset.
    """

    mean: FloatArray  # (2, feature_count)
    deviation: FloatArray  # (2, feature_count)
    typical_distance: FloatArray  # (2,): the 95th percentile for subjects left out of the moments

    def compute_distances(self, views: FloatArray, presence: FloatArray) -> FloatArray:
        """Return each view's root mean square z-score, with shape (window_count, 2).

        `views` has shape (window_count, 2, feature_count), and `presence` weights the features.
        """
        squares = np.minimum(((views - self.mean) / self.deviation) ** 2, _MAX_Z_SCORE**2)
        weight = presence / presence.sum(axis=-1, keepdims=True)
        return np.asarray(np.sqrt(np.vecdot(squares, weight[:, None])))

    def compute_novelty(
        self, log_features: FloatArray, encoder_inputs: FloatArray, presence: FloatArray
    ) -> FloatArray:
        """Return each window's distance as a multiple of the typical one.

        The arguments have shape (window_count, feature_count).
        """
        distances = self.compute_distances(np.stack([log_features, encoder_inputs], 1), presence)
        return np.asarray((distances / self.typical_distance).max(axis=1))

    def export_arrays(self) -> dict[str, Any]:
        """Return the arrays that an artifact stores."""
        return {
            "novelty_mean": self.mean,
            "novelty_deviation": self.deviation,
            "novelty_distance": self.typical_distance,
        }

    @classmethod
    def from_arrays(cls, stored: ArtifactArrays, feature_count: int) -> Self:
        """Read what `export_arrays` returned."""
        return cls(
            stored.read_floats("novelty_mean", 2, feature_count),
            stored.read_floats("novelty_deviation", 2, feature_count, positive=True),
            stored.read_floats("novelty_distance", 2, positive=True),
        )
