"""Turn labelled windows into a PhGP that can be deployed."""

from collections.abc import Sequence

import numpy as np

from eccrine.models.card import Card
from eccrine.models.phgp.gp import PhGP
from eccrine.models.phgp.model import GpHeader, GpModel
from eccrine.models.phgp.sensitivity import choose_patch_count
from eccrine.training.dataset import WindowDataset
from eccrine.training.phgp.fit import GpConfig, fit_phgp

_GAMMAS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)  # µS
_TYPICAL_PHI = 0.02
_GAMMA_WINDOWS = 40


def build_model(
    dataset: WindowDataset, labels: Sequence[str], config: GpConfig, name: str, card: Card
) -> GpModel:
    """Fit to all subjects."""
    gp = fit_phgp(dataset, labels, config)
    header = GpHeader(
        name=name,
        labels=tuple(labels),
        form=config.form,
        prior=config.prior,
        feature_config=dataset.feature_config,
        gamma=choose_gamma(gp, dataset[dataset.usable]),
        patches=choose_patch_count(dataset.feature_config.eda_samples),
        card=card,
        subject_count=len(np.unique(dataset.subject[dataset.usable])),
    )
    return GpModel(header, gp)


def choose_gamma(gp: PhGP, usable: WindowDataset) -> float:
    """Return the γ, in µS, at which φ on training windows is legible and far from saturation."""
    if not (patch_count := choose_patch_count(usable.feature_config.eda_samples)):
        return _GAMMAS[0]
    sensitivities = usable.create_sensitivities(gp, _GAMMA_WINDOWS)

    def compute_log_error(gamma: float) -> float:
        median_phi = np.median([x.compute_patch_phi(gamma, patch_count) for x in sensitivities])
        return float(abs(np.log((median_phi + 1e-12) / _TYPICAL_PHI)))

    return min(_GAMMAS, key=compute_log_error)
