"""Split a latent mean into the signed log odds of physiological groups of features."""

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.models.feature_config import FeatureConfig, get_feature_signal
from eccrine.models.phgp.gp import Form

# Any other cvxEDA feature describes the responses, and any other descriptor is named by its signal.
_FEATURE_GROUPS = {
    "TonicMean": "level",
    "TonicStd": "trend",
    "TonicSlope": "trend",
    "TotalFall": "trend",
    "ecg.MeanNN": "heart_rate",
}
_SIGNAL_GROUPS = {"eda": "responses", "heart": "heart_rate", "ecg": "heart_variability"}


def get_feature_group(name: str) -> str:
    """Return the key in `contributions` that the feature `name` counts towards."""
    signal = get_feature_signal(name)
    return _FEATURE_GROUPS.get(name) or _SIGNAL_GROUPS.get(signal, signal)


class ContributionGroups:
    """The feature groups, then "kernel" for the GP's own term, and "intercept"."""

    def __init__(self, feature_config: FeatureConfig, form: Form) -> None:
        groups = [get_feature_group(name) for name in feature_config.feature_names]
        if form == "raw-gp":
            groups = ["waveform"] * feature_config.eda_samples
        elif feature_config.history:
            groups *= 3
        self.names = [*dict.fromkeys(groups), "kernel", "intercept"]
        self._matrix = np.equal.outer(self.names, ["intercept", *groups]).astype(np.float64)
        self._matrix[-2] = -1  # the kernel's term is the latent mean less all the others

    def sum_terms(self, prior_terms: FloatArray, latent_mean: float) -> dict[str, float]:
        """Return the log odds by group, given the result of `Prior.compute_terms`."""
        contributions = dict(zip(self.names, self._matrix.dot(prior_terms).tolist(), strict=True))
        contributions["kernel"] += latent_mean
        return contributions
