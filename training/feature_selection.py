"""Choose a model's signals, features, baseline and vetoes."""

from collections.abc import Sequence
from typing import get_args

from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label, parse_electrode
from eccrine.core.signals import Recording
from eccrine.models.feature_config import (
    FEATURE_SUBSETS,
    HEART,
    HEART_SOURCES,
    RESOLUTIONS,
    BaselineConfig,
    Feature,
    FeatureConfig,
    Veto,
    list_descriptors,
)
from eccrine.training.dataset import read_source
from eccrine.training.manifest import Manifest
from eccrine.training.options import ModelOptions, split_names

# Descriptors have no typical resting value to start from, so the first minute is the baseline.
_DESCRIPTOR_BASELINE = BaselineConfig(calibration_s=40.0, prior_s=0.0, deviation_floor=0.05)

# An interpretable prior mean needs a small number of well-known features.
_PRIOR_DESCRIPTORS = (
    *("ecg.MeanNN", "ecg.SDNN", "ecg.RMSSD", "ecg.LF", "ecg.HF"),
    *("eeg.HjorthActivity", "eeg.HjorthMobility", "eeg.HjorthComplexity"),
)

FeatureSelection = tuple[tuple[Feature, ...], BaselineConfig]


def create_feature_config(manifests: Sequence[Manifest], options: ModelOptions) -> FeatureConfig:
    """Complete `options` with defaults that suit the first recording of each manifest."""
    recordings = [read_source(manifest, manifest.rows[0]) for manifest in manifests]
    signals = _select_signals(options, recordings)
    electrodes = _select_electrodes(options, recordings[0]) if "eeg" in signals else ()
    features, baseline_config = (
        select_aivae_features(signals, electrodes)
        if options.kind == "aivae"
        else select_phgp_features(signals)
    )
    default_window_s = 20.0 if {"ecg", "eeg"} & set(signals) else 60.0
    try:
        return FeatureConfig(
            window_s=default_window_s if options.window_s is None else float(options.window_s),
            hop_s=float(options.hop_s),
            features=features,
            draws=options.draws,
            history=baseline_config if options.history == "running" else None,
            electrodes=electrodes,
            optional_signals=_select_optional_signals(options, signals),
            vetoes=_select_vetoes(options, signals),
        )
    except ValueError as error:
        raise InputError(str(error)) from error


def select_aivae_features(signals: Sequence[str], electrodes: Sequence[str]) -> FeatureSelection:
    """Return every descriptor of `signals`, in the paper's order."""
    kinds = sorted(signals, key=("eeg", "ecg", "eda", HEART).index)
    features = tuple(feature for kind in kinds for feature in list_descriptors(kind, electrodes))
    return features, _DESCRIPTOR_BASELINE


def select_phgp_features(signals: Sequence[str]) -> FeatureSelection:
    """Return the cvxEDA features, followed by a few descriptors of each other signal."""
    features = tuple(
        feature
        for kind in signals
        if kind != "eda"
        for feature in list_descriptors(kind)
        if kind == HEART or feature.name in _PRIOR_DESCRIPTORS
    )
    if "eda" in signals:
        return FEATURE_SUBSETS["all"] + features, BaselineConfig()
    return features, _DESCRIPTOR_BASELINE


def _has_feature_prior(options: ModelOptions) -> bool:
    """Whether the model is a PhGP whose prior mean, which alone reads optional inputs, has any."""
    reads_features = options.form != "raw-gp" and options.prior not in ("zero", "constant")
    return options.kind == "phgp" and reads_features


def _select_signals(options: ModelOptions, recordings: Sequence[Recording]) -> list[str]:
    if options.signals is None:
        if options.kind != "phgp" or "eda" not in recordings[0].signals:
            signals: list[str] = [kind for kind in RESOLUTIONS if kind in recordings[0].signals]
            if not signals:
                raise InputError(
                    "the first recording has no EDA, ECG or EEG, and a model needs one"
                )
            return signals
        has_heart = any(kind in x.signals for x in recordings for kind in HEART_SOURCES)
        # A subset of the features is the paper's, and a clip is too short for heart rate features.
        is_full_model = options.features in (None, "all") and options.history == "running"
        return (
            ["eda", HEART]
            if has_heart and is_full_model and _has_feature_prior(options)
            else ["eda"]
        )
    names = normalize_label(" ".join(split_names(options.signals))).split()
    requested = {HEART if name in HEART_SOURCES and name != "ecg" else name for name in names}
    if not requested - {HEART} or not requested <= RESOLUTIONS.keys():
        raise InputError(
            f"`signals` {options.signals} must list some of eda, ecg and eeg, and may add heart"
        )
    return [name for name in RESOLUTIONS if name in requested]


def _select_optional_signals(options: ModelOptions, signals: Sequence[str]) -> tuple[str, ...]:
    if HEART in signals:
        return (HEART,)
    is_supported = options.kind == "aivae" or _has_feature_prior(options)
    return ("ecg",) if is_supported and "ecg" in signals and len(signals) > 1 else ()


def _select_vetoes(options: ModelOptions, signals: Sequence[str]) -> tuple[Veto, ...]:
    if options.vetoes is None:
        # Only a model of EDA is likely to be worn on the band that off_body describes.
        return ("exercise", "off_body") if "eda" in signals else ("exercise",)
    requested = {normalize_label(x).replace(" ", "_") for x in split_names(options.vetoes)}
    if not (requested == {"none"} or requested <= set(get_args(Veto))):
        raise InputError(f"`vetoes` {options.vetoes} must list exercise or off_body, or be none")
    return tuple(veto for veto in get_args(Veto) if veto in requested)


def _select_electrodes(options: ModelOptions, recording: Recording) -> tuple[str, ...]:
    if options.electrodes:
        names = split_names(options.electrodes, r"[^,;\s]+")
        return tuple(parse_electrode(name) or name for name in names)
    if "eeg" not in recording.signals:
        raise InputError("the first recording has no EEG; choose other `signals`")
    return recording.signals["eeg"].channel_names
