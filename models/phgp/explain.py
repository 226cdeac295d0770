"""φ of one window with lower and upper bounds."""

import msgspec
import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.models.base import ModelInput
from eccrine.models.phgp.bounds import BoundSolver, Box
from eccrine.models.phgp.model import GpModel, create_sensitivity
from eccrine.models.phgp.sensitivity import FEATURE_STEP, Sensitivity

# A box of features extends past the extremes that the search found by this fraction of its width.
_MARGIN = 0.1

_PROVED = "Real perturbations attain the live and lower values. Every upper bound is proved."
_CONDITIONAL = (
    "Real perturbations attain the live and lower values. Features' upper bounds are proved. A "
    "patch's upper bound is conditional: it is proved only while the features stay in a box that "
    "was found by search."
)


class PhiBounds(msgspec.Struct):
    """`live` ≤ `lower` ≤ φ, since real perturbations attain both. φ ≤ `upper`."""

    live: float
    lower: float
    upper: float


class Explanation(msgspec.Struct, kw_only=True):
    """`live`, `lower` and `upper` have an entry for each patch, oldest first."""

    model: str
    elapsed_s: float
    probabilities: dict[str, float]
    uncertainty: float
    signals: list[str]
    contributions: dict[str, float]
    gamma: float
    patch_s: float
    live: list[float]
    lower: list[float]
    upper: list[float]
    features: dict[str, PhiBounds]
    conditional: bool
    guarantee: str

    @property
    def patch_starts_s(self) -> list[float]:
        return [self.elapsed_s - self.patch_s * k for k in range(len(self.live), 0, -1)]

    @property
    def title(self) -> str:
        probabilities = ", ".join(f"{label} {p:.2f}" for label, p in self.probabilities.items())
        return f"{self.model} at {self.elapsed_s:g} s, γ = {self.gamma:g} µS: {probabilities}"


def explain_window(
    model: GpModel, model_input: ModelInput, gamma: float, tolerance: float
) -> Explanation:
    """Explain one estimate, with φ for perturbations of ±`gamma` µS bounded within `tolerance`."""
    elapsed_s, header = model_input.elapsed_s, model.header
    if rejection := model_input.rejection or (prediction := model.predict(model_input)).rejection:
        raise InputError(f"no estimate at {elapsed_s:g} s ({rejection.reason}); move `at_s`")
    sensitivity = create_sensitivity(model.gp, model_input)
    patches = bound_patches(sensitivity, gamma, header.patches, tolerance) if header.patches else []
    return Explanation(
        model=header.name,
        elapsed_s=elapsed_s,
        probabilities=dict(zip(header.labels, prediction.probabilities[0].tolist(), strict=True)),
        uncertainty=prediction.uncertainties[0],
        signals=list(model_input.signals),
        contributions=prediction.contributions or {},
        gamma=gamma,
        patch_s=header.feature_config.window_s / max(header.patches, 1),
        live=[patch.live for patch in patches],
        lower=[patch.lower for patch in patches],
        upper=[patch.upper for patch in patches],
        features=dict(
            zip(
                header.feature_config.feature_names,
                bound_features(sensitivity, tolerance),
                strict=True,
            )
        ),
        conditional=not _is_upper_bound_proved(sensitivity),
        guarantee=_PROVED if _is_upper_bound_proved(sensitivity) else _CONDITIONAL,
    )


def _is_upper_bound_proved(sensitivity: Sensitivity) -> bool:
    """If not, a patch's upper bound holds only while the features stay in the searched box."""
    return sensitivity.gp.scaling.form == "raw-gp" or not len(sensitivity.eda)


def bound_patches(
    sensitivity: Sensitivity, gamma: float, patch_count: int, tolerance: float
) -> list[PhiBounds]:
    """Bound the φ of each patch, oldest first."""
    eda, log_features = sensitivity.eda, sensitivity.log_features
    offsets = log_features - log_features.mean(axis=0)
    solver = BoundSolver(sensitivity.gp, sensitivity.baseline, offsets)
    visited_features: list[FloatArray] = []
    search = sensitivity.create_search(gamma, patch_count, visited_features)
    live, searched = search.search_corners(), search.search_randomly()
    bounds = []
    for patch, patch_features in enumerate(np.hstack(visited_features)):
        radius = gamma * (np.arange(len(eda)) * patch_count // len(eda) == patch)
        features = np.vstack([*(patch_features - offsets), log_features.mean(axis=0)])
        margin = _MARGIN * np.ptp(features, axis=0)
        low = np.append(eda - radius, features.min(axis=0) - margin)
        high = np.append(eda + radius, features.max(axis=0) + margin)
        attained, upper = solver.bound_range(Box(low, high), tolerance)
        # Otherwise the box holds mixtures of samples and features that no real window has.
        lower = max(searched.item(patch), attained if _is_upper_bound_proved(sensitivity) else 0.0)
        bounds.append(PhiBounds(live.item(patch), lower, upper))
    return bounds


def bound_features(sensitivity: Sensitivity, tolerance: float) -> list[PhiBounds]:
    """Bound the φ of each feature. No decomposition is involved, so these are always proved."""
    log_features = sensitivity.log_features
    centre = np.append(sensitivity.eda, log_features.mean(axis=0))
    solver = BoundSolver(
        sensitivity.gp, sensitivity.baseline, log_features - log_features.mean(axis=0)
    )
    steps = np.pad(
        sensitivity.build_feature_steps(FEATURE_STEP), ((0, 0), (len(sensitivity.eda), 0))
    )
    bounds = []
    for live, step in zip(sensitivity.compute_feature_phi().tolist(), steps, strict=True):
        lower, upper = solver.bound_range(Box(centre - step, centre + step), tolerance)
        bounds.append(PhiBounds(live, max(live, lower), upper))
    return bounds
