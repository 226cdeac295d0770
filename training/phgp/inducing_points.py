"""The sparse GP's centres, which must not reveal any subject's recording."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from eccrine.core.arrays import FloatArray, IntArray
from eccrine.models.phgp.gp import compute_squared_distances

INDUCING_POINT_COUNT = 32
POOLED_SUBJECTS = 5
_POOLED_WINDOWS = 3  # of each subject


def compute_inducing_points(windows: FloatArray, subject: IntArray) -> FloatArray:
    """Cluster the windows, then replace each cluster's mean by an average over several subjects.

    A cluster can hold one subject alone. So each centre weights equally the five subjects who are
    closest to it, or all if there are fewer. `windows` has shape (window_count, dimension_count).
    """
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        clusters = KMeans(min(INDUCING_POINT_COUNT, len(windows)), n_init=1, random_state=0).fit(
            windows
        )
    distances = compute_squared_distances(clusters.cluster_centers_, windows)[0]
    subject_distances, subject_means = [], []
    for subject_id in np.unique(subject):
        rows = np.flatnonzero(subject == subject_id)
        nearest = rows[np.argsort(distances[:, rows], axis=1)[:, :_POOLED_WINDOWS]]
        subject_distances.append(np.take_along_axis(distances, nearest, axis=1).mean(axis=1))
        subject_means.append(windows[nearest].mean(axis=1))
    closest = np.argsort(subject_distances, axis=0)[:POOLED_SUBJECTS]
    centres = np.take_along_axis(np.array(subject_means), closest[:, :, None], axis=0).mean(axis=0)
    return np.unique(centres, axis=0)
