"""Play manifests through the live pipeline, and keep the labelled windows."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from eccrine.core.arrays import BoolArray, FloatArray, IntArray
from eccrine.core.errors import InputError, format_for_manifest
from eccrine.core.parallel import run_jobs
from eccrine.core.signals import Recording, SignalKind
from eccrine.models.base import ModelInput, Waveform
from eccrine.models.baseline import Baseline, compute_prior_inputs
from eccrine.models.eda.analyzer import EdaAnalyzer
from eccrine.models.feature_config import Feature, FeatureConfig, get_feature_signal
from eccrine.models.phgp.gp import PhGP
from eccrine.models.phgp.model import create_sensitivity
from eccrine.models.phgp.sensitivity import Sensitivity
from eccrine.stream.offline import RecordingPlayer
from eccrine.training.manifest import Manifest, ManifestRow, RecordingSource

_EPSILON_S = 1e-6
_TRANSITION_DELAYS_S = (15.0, 30.0, 45.0, 60.0)  # from a change of label to a window's end


@dataclass(frozen=True)
class WindowDataset:
    """Arrays with one row for each window. Those not `usable` were withheld, and hold filler."""

    feature_config: FeatureConfig
    targets: tuple[str, ...]
    corpus: IntArray  # an index into the manifests
    subject: IntArray  # unique across manifests
    subject_name: NDArray[np.str_]
    labels: NDArray[np.str_]  # (window_count, target_count); empty where it is not labelled
    elapsed_s: FloatArray
    usable: BoolArray
    windows: FloatArray  # (window_count, sample_count) of EDA in µS; no columns without EDA
    log_features: FloatArray  # (window_count, draw_count, feature_count)
    baselines: FloatArray  # (window_count, 3, feature_count)
    steady_state_baselines: FloatArray  # the same, if the row's state had always lasted
    # The defaults are repeated for every window.
    presence: FloatArray = field(default_factory=lambda: np.array(1.0))  # of the optional signals
    reason_code: NDArray[np.str_] = field(default_factory=lambda: np.array(""))  # if withheld
    is_opening: BoolArray = field(default_factory=lambda: np.array(False))  # in a first row
    is_transition: BoolArray = field(default_factory=lambda: np.array(False))

    def __post_init__(self) -> None:
        for name in ("presence", "reason_code", "is_opening", "is_transition"):
            object.__setattr__(self, name, np.broadcast_to(getattr(self, name), len(self)))

    def __getitem__(self, rows: BoolArray | IntArray) -> "WindowDataset":
        arrays = (getattr(self, array.name)[rows] for array in fields(self)[2:])
        return WindowDataset(self.feature_config, self.targets, *arrays)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def label(self) -> NDArray[np.str_]:
        """The labels of the only target."""
        (label,) = self.labels.T
        return np.asarray(label)

    @property
    def inputs(self) -> FloatArray:
        """The prior mean's inputs, of shape (window_count, draw_count, input_count)."""
        return self.compute_inputs(self.baselines)

    def compute_inputs(self, baselines: FloatArray) -> FloatArray:
        """Return `inputs` as they would be with other `baselines`."""
        baseline = Baseline(*baselines.swapaxes(0, 1)) if self.feature_config.history else None
        return compute_prior_inputs(self.log_features, baseline)

    def select_target(self, target: str) -> "WindowDataset":
        """Return the windows that are labelled for `target`, with that as their only target."""
        labels = self.labels[:, [self.targets.index(target)]]
        return replace(self, targets=(target,), labels=labels)[labels[:, 0] != ""]

    def select_features(self, features: tuple[Feature, ...]) -> "WindowDataset":
        """Return the same windows with only `features`, in that order."""
        config = self.feature_config
        columns = [config.features.index(feature) for feature in features]
        signals = {get_feature_signal(feature.name) for feature in features}
        optional = tuple(name for name in config.optional_signals if name in signals)
        return replace(
            self,
            feature_config=msgspec.structs.replace(
                config, features=features, optional_signals=optional
            ),
            log_features=self.log_features[..., columns],
            baselines=self.baselines[..., columns],
            steady_state_baselines=self.steady_state_baselines[..., columns],
        )

    def build_model_input(self, index: int) -> ModelInput:
        """Rebuild the pipeline's output for one usable window, without φ's feature function."""
        config, end_s, presence = self.feature_config, self.elapsed_s.item(index), None
        if optional := config.optional_signals:
            is_optional = [get_feature_signal(name) in optional for name in config.feature_names]
            presence = np.where(is_optional, self.presence[index], 1.0)
        baseline = Baseline(*self.baselines[index].copy()) if config.history else None
        log_features, waveform = self.log_features[index].copy(), Waveform(self.windows[index])
        return ModelInput(config, end_s, end_s, None, log_features, baseline, waveform, presence)

    def create_sensitivities(self, gp: PhGP, max_count: int) -> list[Sensitivity]:
        """Prepare φ for up to `max_count` evenly spaced windows, which must be usable."""
        analyzer, sensitivities = EdaAnalyzer(self.feature_config), []
        for index in np.unique(np.linspace(0, len(self) - 1, max_count).astype(np.int64)).tolist():
            model_input = self.build_model_input(index)
            if len(eda := self.windows[index].copy()):
                probe = partial(analyzer.compute_perturbed_features, analyzer.analyze(eda))
                model_input = model_input._replace(waveform=Waveform(eda, probe))
            sensitivities.append(create_sensitivity(gp, model_input))
        return sensitivities


class _LabelledWindow(NamedTuple):
    row: ManifestRow
    model_input: ModelInput | None
    steady_state_baseline: Baseline | None = None
    is_transition: bool = False


def build_dataset(
    manifests: Sequence[Manifest], feature_config: FeatureConfig, *, with_transitions: bool = False
) -> WindowDataset:
    """Take from each row the first window wholly inside it, and then one every half window.

    `with_transitions` adds, for evaluation only, windows that end in the first minute of a row
    whose labels differ from those of the row before it. They have `is_transition` set.
    """
    subjects = [
        (corpus, manifest, sources)
        for corpus, manifest in enumerate(manifests)
        for sources in manifest.group_by_subject().values()
    ]
    jobs = [
        partial(_extract_subject_windows, manifest, sources, feature_config)
        for _, manifest, sources in subjects
    ]
    rows = [
        (subjects[subject][0], subject, *row)
        for subject, subject_rows in enumerate(run_jobs(jobs, "Extracting windows"))
        for row in subject_rows
    ]
    if all(is_transition for *_, is_transition in rows):
        raise InputError(
            f"no row is as long as the {feature_config.window_s:g} s window; shorten `window_s`"
        )
    arrays = map(np.array, zip(*rows, strict=True))
    dataset = WindowDataset(feature_config, manifests[0].targets, *arrays)
    return dataset if with_transitions else dataset[~dataset.is_transition]


def read_source(
    manifest: Manifest, row: ManifestRow, kinds: Collection[SignalKind] | None = None
) -> Recording:
    """Read the signals of `kinds` from a row's recording. An error names the manifest's line."""
    try:
        return row.source.read(kinds)
    except InputError as error:
        raise manifest.create_error(row, format_for_manifest(str(error))) from error


def _extract_subject_windows(
    manifest: Manifest,
    sources: dict[RecordingSource, list[ManifestRow]],
    feature_config: FeatureConfig,
) -> list[tuple[object, ...]]:
    """Return one subject's windows as the fields of `WindowDataset` from `subject_name` on."""
    player = RecordingPlayer(feature_config)
    play = _play_recording if feature_config.history else _play_clips
    opening_row = min(next(iter(sources.values())), key=lambda row: row.start_s)
    return [
        (
            *(window.row.subject, window.row.labels),
            *_get_input_fields(window, feature_config),
            *(window.row is opening_row, window.is_transition),
        )
        for rows in sources.values()
        for window in play(player, read_validated_recording(manifest, rows, feature_config), rows)
    ]


def read_validated_recording(
    manifest: Manifest, rows: list[ManifestRow], feature_config: FeatureConfig
) -> Recording:
    """Read the source of `rows`. Raises InputError if it lacks a signal or a row's span."""
    recording = read_source(manifest, rows[0], feature_config.input_kinds)
    channel_names = {kind: signal.channel_names for kind, signal in recording.signals.items()}
    if missing_input := feature_config.find_missing_inputs(channel_names):
        raise manifest.create_error(
            rows[0], f"the model {missing_input}; choose with `signals` and `electrodes`"
        )
    for row in rows:
        if row.start_s >= recording.duration_s:
            raise manifest.create_error(
                row, f"it starts after its file ends, at {recording.duration_s:g} s"
            )
    return recording


def _get_window_indices(feature_config: FeatureConfig, start_s: float, end_s: float) -> range:
    """Return the hop indices of a span's windows. A file's first full window has index 0."""
    window_s, hop_s = feature_config.window_s, feature_config.hop_s
    first = math.ceil(start_s / hop_s - _EPSILON_S)
    last = math.floor((end_s - window_s) / hop_s + _EPSILON_S)
    return range(first, last + 1, max(round(window_s / 2 / hop_s), 1))


def _play_recording(
    player: RecordingPlayer, recording: Recording, rows: list[ManifestRow]
) -> Iterator[_LabelledWindow]:
    """Play the whole file, so that each window has the baseline that it would have had live."""
    config = player.feature_config
    spans = [
        _get_window_indices(config, row.start_s, min(row.end_s, recording.duration_s))
        for row in rows
    ]
    transitions = [
        (row, math.floor((row.start_s + delay_s - config.window_s) / config.hop_s + _EPSILON_S))
        for previous, row in pairwise(sorted(rows, key=lambda row: row.start_s))
        for delay_s in _TRANSITION_DELAYS_S
        if row.labels != previous.labels
        and row.start_s + delay_s <= min(row.end_s, recording.duration_s)
    ]
    required = {index for span in spans for index in span} | {index for _, index in transitions}
    model_inputs, log_features = {}, {}
    for index, model_input in _enumerate_model_inputs(player, recording):
        if len(model_input.log_features):
            log_features[index] = model_input.log_features.mean(axis=0)
            if model_input.presence is not None:
                log_features[index][model_input.presence == 0] = np.nan
        if index in required:
            model_inputs[index] = model_input
    for row, span in zip(rows, spans, strict=True):
        row_features = {
            k: log_features[k] for k in range(span.start, span.stop) if k in log_features
        }
        baselines = _compute_steady_state_baselines(config, row_features, span)
        yield from (_LabelledWindow(row, model_inputs.get(k), baselines.get(k)) for k in span)
    for row, index in transitions:
        yield _LabelledWindow(row, model_inputs.get(index), is_transition=True)


def _compute_steady_state_baselines(
    feature_config: FeatureConfig, log_features: dict[int, FloatArray], indices: range
) -> dict[int, Baseline]:
    """Return the baselines of a wearer whose whole past was like this row. Only fitting reads them.

    `log_features` has the row's features by hop index, with NaN for an absent signal.
    """
    assert feature_config.history is not None
    if not log_features:
        return {}
    values = np.array(list(log_features.values()))
    present = np.ma.masked_invalid(values)
    mean = present.mean(axis=0).filled(0)
    deviation = np.hypot(present.std(axis=0).filled(0), feature_config.history.deviation_floor)
    values = np.where(np.isnan(values), mean, values)
    recent_count = max(round(2 * feature_config.history.recent_s / feature_config.hop_s), 1)
    return {
        index: Baseline(
            mean, deviation, values.take(range(k - recent_count, k), axis=0, mode="wrap").mean(0)
        )
        for k, index in enumerate(log_features)
        if index in indices
    }


def _play_clips(
    player: RecordingPlayer, recording: Recording, rows: list[ManifestRow]
) -> Iterator[_LabelledWindow]:
    """Play each window as a separate recording."""
    config = player.feature_config
    for row in rows:
        duration_s = min(row.end_s, recording.duration_s) - row.start_s
        for index in _get_window_indices(config, 0, duration_s):
            start_s = row.start_s + index * config.hop_s - _EPSILON_S
            clip = _crop_recording(recording, start_s, config.window_s)
            model_input = dict(_enumerate_model_inputs(player, clip)).get(0)
            end_s = start_s + config.window_s
            yield _LabelledWindow(row, model_input and model_input._replace(elapsed_s=end_s))


def _crop_recording(recording: Recording, start_s: float, duration_s: float) -> Recording:
    clips = []
    for signal in recording.signals.values():
        first = int(np.searchsorted(signal.times_s, start_s))
        if signal.rate_hz:
            part = slice(first, first + math.ceil(duration_s * signal.rate_hz - _EPSILON_S))
        else:
            part = slice(first, int(np.searchsorted(signal.times_s, start_s + duration_s)))
        if len(times_s := signal.times_s[part]):
            origin_s = times_s[0] if signal.rate_hz else start_s
            clips.append(replace(signal, times_s=times_s - origin_s, values=signal.values[part]))
    return Recording.from_signals(*clips)


def _enumerate_model_inputs(
    player: RecordingPlayer, recording: Recording
) -> Iterator[tuple[int, ModelInput]]:
    config = player.feature_config
    for model_input in player.play(recording):
        start_s = model_input.elapsed_s - player.start_s - config.window_s
        yield round(start_s / config.hop_s), model_input


def _get_input_fields(window: _LabelledWindow, config: FeatureConfig) -> tuple[object, ...]:
    """Return the fields of `WindowDataset` from `elapsed_s` to `reason_code`."""
    model_input, filler = window.model_input, np.ones((3, len(config.features)))
    if model_input is None or model_input.rejection:
        draw_count = max(config.draws, 1) if "eda" in config.signals else 1
        samples, features = np.zeros(config.eda_samples), np.zeros((draw_count, filler.shape[1]))
        rejection = model_input and model_input.rejection
        code = rejection.code if rejection else "missing_signal"
        return 0.0, False, samples, features, filler, filler, 0.0, code
    return (
        model_input.elapsed_s,
        True,
        model_input.waveform.samples,
        model_input.log_features,
        np.array(model_input.baseline or filler),
        np.array(window.steady_state_baseline or filler),
        1.0 if model_input.presence is None else model_input.presence.min(),
        "",
    )
