"""Build the `eda` message of a decomposed window."""

import math

import numpy as np

from eccrine.core.arrays import BoolArray, FloatArray
from eccrine.models.eda.analyzer import EdaAnalysis
from eccrine.models.eda.features import FEATURES
from eccrine.models.eda.gaps import WindowGaps
from eccrine.models.feature_config import FeatureConfig
from eccrine.stream.messages import Eda

# A sample is well explained if cvxEDA's fit is within 0.02 µS or 1% of it.
_FIT_TOLERANCE = (0.02, 0.01)
_MIN_TONIC_FRACTION = 0.5  # of the window's lowest sample


def build_eda_message(
    wearer: str,
    feature_config: FeatureConfig,
    t: float,
    elapsed_s: float,
    analysis: EdaAnalysis,
    raw: FloatArray,
    motion: BoolArray | None,
    gaps: WindowGaps | None,
) -> Eda:
    """`raw` is the window in µS before motion correction, and `motion` marks its artefacts."""
    tonic, phasic, _ = analysis.decomposition
    tolerance = max(_FIT_TOLERANCE[0], _FIT_TOLERANCE[1] * abs(analysis.eda.item(-1)))
    is_good = np.abs(analysis.eda - tonic - phasic) <= tolerance
    if motion is not None:
        is_good &= ~motion
    good_count = np.count_nonzero(is_good) - (gaps.losses @ is_good if gaps else 0)
    features = dict(zip(FEATURES, analysis.features.tolist(), strict=True))
    floor = _MIN_TONIC_FRACTION * max(float(analysis.eda.min()), 0.0)
    features["TonicMean"], features["PhasicMean"] = bound_components(
        features["TonicMean"], features["PhasicMean"], floor, math.inf
    )
    ceiling = max(raw.item(-1), 0.0) + tolerance
    level, response = bound_components(tonic.item(-1), phasic.item(-1), floor, ceiling)
    newest = slice(-feature_config.hop_samples, None)
    return Eda(
        t=t,
        elapsed_s=elapsed_s,
        wearer=wearer,
        window_s=len(raw) / feature_config.rate_hz,
        tonic=level,
        phasic=response,
        features=features,
        quality=max(float(good_count), 0.0) / len(tonic),
        samples=[] if gaps and gaps.is_unknown[newest].any() else raw[newest].tolist(),
        artefact=motion is not None and bool(motion[newest].any()),
    )


def bound_components(
    tonic: float, phasic: float, floor: float, ceiling: float
) -> tuple[float, float]:
    """Limit (tonic, phasic), in µS, to floor ≤ tonic ≤ tonic + phasic ≤ ceiling.

    cvxEDA does not constrain its tonic spline. It follows a steep fall by lowering the spline and
    raising the phasic component, so a correction of one is taken from the other.
    """
    if floor <= tonic <= tonic + phasic <= ceiling:
        return tonic, phasic
    total = min(max(tonic + phasic, floor), ceiling)
    tonic = min(max(tonic, floor), total)
    return tonic, total - tonic
