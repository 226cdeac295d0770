"""How a model's windows are cut, and which features are computed from them."""

import hashlib
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Literal

import msgspec

from eccrine.core.signals import SIGNAL_SPECS, SignalKind
from eccrine.models.descriptors import ecg, eda, eeg
from eccrine.models.eda.features import FEATURES
from eccrine.models.heart import rate_features

MIN_WINDOW_S = 4.0
MAX_WINDOW_S = 600.0
MAX_RATE_HZ = 32.0
MAX_DRAWS = 64
MAX_ELECTRODES = 256
EEG_RATE_HZ = 128.0

# Signals that the pipeline derives from several kinds, and those kinds.
HEART, VETOES = "heart", "vetoes"
HEART_SOURCES: tuple[SignalKind, ...] = ("ecg", "ppg", "ibi", "hr")  # best first
VETO_SOURCES: tuple[SignalKind, ...] = ("acc", "ppg", "temp")
Veto = Literal["exercise", "off_body"]

RESOLUTIONS: dict[str, dict[str, float]] = {
    "eda": eda.RESOLUTIONS,
    "ecg": ecg.RESOLUTIONS,
    "eeg": eeg.RESOLUTIONS,
    HEART: rate_features.RESOLUTIONS,
}

_BASELINE_KEY_FIELDS = (
    *("rate_hz", "window_s", "hop_s", "scr_threshold", "features"),
    *("draws", "history", "motion", "electrodes"),
)

_Positive = Annotated[float, msgspec.Meta(gt=0)]


class Feature(msgspec.Struct, frozen=True):
    """Features span orders of magnitude between people, so models read asinh(value / resolution):
    a logarithm that also takes zero and negative values.
    """

    name: str
    resolution: _Positive  # a value too small to matter
    resting: float | None  # a typical wrist's value at rest, where one exists


_FEATURES = (
    Feature("nSCR", 1.0, 0.5),
    Feature("SumAmpSCR", 0.02, 0.01),
    Feature("MaxAmpSCR", 0.02, 0.01),
    Feature("PhasicMean", 0.003, 0.0025),
    Feature("PhasicStd", 0.003, 0.004),
    Feature("TonicMean", 0.05, None),
    Feature("TonicStd", 0.003, 0.015),
    Feature("EDASymp", 1e-5, 1e-5),
    Feature("TonicSlope", 0.01, -0.02),
    Feature("TotalRise", 0.01, 0.02),
    Feature("TotalFall", 0.02, 0.05),
    Feature("LateRise", 0.005, 0.01),
    Feature("RiseShare", 0.3, 0.065),
)

# After "all", these are the paper's ω_EDA, ω_r,p, ω_t and ω_x.
FEATURE_SUBSETS = {
    "all": _FEATURES,
    "paper": _FEATURES[:8],
    "phasic": _FEATURES[:5],
    "tonic": _FEATURES[5:7],
    "spectral": _FEATURES[7:8],
}


def list_descriptors(kind: str, electrodes: Sequence[str] = ()) -> tuple[Feature, ...]:
    """Such as `ecg.RMSSD` and `eeg.F3.Kurtosis`. With no electrode, EEG's is the median of all."""
    prefixes = [f"{kind}.{x}" for x in electrodes] if kind == "eeg" and electrodes else [kind]
    return tuple(
        Feature(f"{prefix}.{name}", resolution, None)
        for prefix in prefixes
        for name, resolution in RESOLUTIONS[kind].items()
    )


def get_feature_signal(name: str) -> str:
    """Return the signal that the feature `name` is computed from."""
    return "eda" if name in FEATURES else name.partition(".")[0]


class BaselineConfig(msgspec.Struct, frozen=True, kw_only=True):
    """How features are compared with the wearer's own past."""

    calibration_s: _Positive = 60.0
    prior_s: Annotated[float, msgspec.Meta(ge=0)] = 60.0
    memory_s: _Positive = 3600.0
    recent_s: _Positive = 60.0
    # On the log scale. Without it, a very steady wearer's noise would look like change.
    deviation_floor: _Positive = 0.3


class FeatureConfig(msgspec.Struct, frozen=True, kw_only=True):
    """All that lies between the signals and a model's inputs. Equal configurations share that work.

    `features` has any of `FEATURES` first, and then any of `list_descriptors`.
    """

    rate_hz: float = 4.0  # of the EDA
    window_s: float = 60.0
    hop_s: float = 1.0
    scr_threshold: _Positive = 0.02  # µS
    features: tuple[Feature, ...] = _FEATURES
    draws: int = 0  # for a Monte Carlo prior mean; with none, it reads the decomposition itself
    history: BaselineConfig | None = BaselineConfig()
    motion: bool = True  # whether motion artefacts are taken out of the EDA
    electrodes: tuple[str, ...] = ()  # three or more are re-referenced to their average
    optional_signals: tuple[str, ...] = ()  # those of the features' signals that may be absent
    vetoes: tuple[Veto, ...] = ()  # the conditions under which there is no estimate

    def __post_init__(self) -> None:
        if not 2 <= self.rate_hz <= MAX_RATE_HZ:
            raise ValueError(f"rate_hz must be from 2 to {MAX_RATE_HZ:g}, got {self.rate_hz:g}")
        if not MIN_WINDOW_S <= self.window_s <= MAX_WINDOW_S:
            raise ValueError(f"the window must be from {MIN_WINDOW_S:g} to {MAX_WINDOW_S:g} s")
        if not 0 < self.hop_s <= self.window_s:
            raise ValueError("the hop must be positive and no longer than the window")
        for name, span_s in (("window", self.window_s), ("hop", self.hop_s)):
            if not math.isclose(span_s * self.rate_hz, round(span_s * self.rate_hz)):
                raise ValueError(f"the {name} must be a multiple of {1 / self.rate_hz:g} s")
        if len(self.electrodes) > min(len(set(self.electrodes)), MAX_ELECTRODES):
            raise ValueError(f"the electrodes must differ, and be {MAX_ELECTRODES} at most")
        described = self.feature_names[len(self.eda_features) :]
        if described and (unknown := set(described) - set(self.descriptor_names)):
            raise ValueError(f"unknown features: {', '.join(sorted(unknown))}")
        if self.electrodes and any(x * EEG_RATE_HZ % 1 for x in (self.window_s, self.hop_s)):
            raise ValueError(f"with EEG, spans must be multiples of 1/{EEG_RATE_HZ:g} s")
        if not set(self.optional_signals) <= set(self.all_signals) - {"eda", "eeg"} or (
            self.optional_signals and not self.signals
        ):
            raise ValueError(
                f"optional_signals {self.optional_signals} must be among {self.all_signals}, "
                "other than eda and eeg, and leave one signal that is required"
            )
        if HEART in self.all_signals and HEART not in self.optional_signals:
            raise ValueError(f"with {HEART} features, optional_signals must contain {HEART!r}")
        if not 0 <= self.draws <= MAX_DRAWS:
            raise ValueError(f"the draws must be from 0 to {MAX_DRAWS}")

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def eda_features(self) -> tuple[Feature, ...]:
        """Those that φ's probes of the EDA window move."""
        return tuple(feature for feature in self.features if feature.name in FEATURES)

    @property
    def descriptor_names(self) -> list[str]:
        """All that it could read, in the order in which they are computed."""
        descriptors = list_descriptors("eda") + list_descriptors("ecg") + list_descriptors(HEART)
        if self.electrodes:
            descriptors += list_descriptors("eeg", self.electrodes) + list_descriptors("eeg")
        return [feature.name for feature in descriptors]

    @property
    def all_signals(self) -> tuple[str, ...]:
        """The signals that the features come from."""
        names = set(map(get_feature_signal, self.feature_names))
        return tuple(kind for kind in RESOLUTIONS if kind in names)

    @property
    def signals(self) -> tuple[SignalKind, ...]:
        """The signals without which there is no estimate."""
        names = set(self.all_signals) - set(self.optional_signals)
        return tuple(kind for kind in SIGNAL_SPECS if kind in names)

    @property
    def input_kinds(self) -> tuple[SignalKind, ...]:
        """Every kind that can affect an estimate."""
        names = {*self.all_signals, *(VETO_SOURCES if self.vetoes else ())}
        names.update(HEART_SOURCES if HEART in names else ())
        return tuple(kind for kind in SIGNAL_SPECS if kind in names)

    def compute_baseline_key(self) -> str:
        """Return the key of stored baselines. A field that is added later must not change it."""
        fields = msgspec.to_builtins(self)
        stored = {name: x for name, x in fields.items() if name in _BASELINE_KEY_FIELDS}
        if self.optional_signals:
            stored["optional_signals"] = self.optional_signals
        return hashlib.sha256(msgspec.json.encode(stored)).hexdigest()[:16]

    def find_missing_inputs(
        self, present: Mapping[SignalKind, Collection[str] | None]
    ) -> str | None:
        """Why it cannot run on these signals, given with their electrodes (None if unknown)."""
        if absent := [kind.upper() for kind in self.signals if kind not in present]:
            return f"needs {' and '.join(absent)}, which this wearer does not have"
        known = present.get("eeg")
        if known is not None and (absent := [x for x in self.electrodes if x not in known]):
            return f"needs EEG at {', '.join(absent)}, which this wearer does not have"
        return None

    @property
    def log_resting(self) -> list[float]:
        """NaN for a feature that has no typical value."""
        return [
            math.nan if x.resting is None else math.asinh(x.resting / x.resolution)
            for x in self.features
        ]

    @property
    def window_samples(self) -> int:
        return round(self.window_s * self.rate_hz)

    @property
    def eda_samples(self) -> int:
        """The length of the raw window that a GP may read."""
        return self.window_samples if "eda" in self.signals else 0

    @property
    def hop_samples(self) -> int:
        return round(self.hop_s * self.rate_hz)
