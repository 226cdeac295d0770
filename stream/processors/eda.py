"""Motion correction, cvxEDA and features of EDA."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

import msgspec
import numpy as np

from eccrine.core.arrays import BoolArray, FloatArray
from eccrine.core.rejection import Rejection
from eccrine.models import SolveError
from eccrine.models.base import Waveform
from eccrine.models.descriptors import eda
from eccrine.models.eda.analyzer import EdaAnalysis, EdaAnalyzer
from eccrine.models.eda.gaps import WindowGaps, interpolate_gaps, remove_unobserved_responses
from eccrine.models.eda.motion import Lookahead, correct_motion_artifacts
from eccrine.models.eda.partial_window import analyze_partial_window
from eccrine.models.feature_config import Feature, FeatureConfig
from eccrine.stream.messages import Marker, SignalMessage
from eccrine.stream.preprocessing.clock import TOLERANCE_S, TimedSamples
from eccrine.stream.preprocessing.filters import design_eda_filter, is_filtered
from eccrine.stream.preprocessing.signal_input import SampleValidator, SignalInput
from eccrine.stream.preprocessing.windows import SignalSegment, Window, Windower
from eccrine.stream.processors.arousal_reporter import ArousalReporter
from eccrine.stream.processors.base import (
    OVERLOADED,
    FeatureFunction,
    ReportOptions,
    SignalProcessor,
    WindowResult,
)
from eccrine.stream.processors.eda_levels import EdaLevelValidator
from eccrine.stream.processors.eda_messages import build_eda_message
from eccrine.stream.processors.eda_quality import EdaStructureValidator
from eccrine.stream.processors.evoked_tracker import EvokedTracker
from eccrine.stream.processors.scr_deduplicator import ResponseWindow, ScrDeduplicator

_MAX_MOTION_FRACTION = 1 / 3
_MOTION = Rejection("bad_signal", "motion", "motion artefacts fill over a third of the window")
# Correction needs an artefact's end, so a window with a recent one stays out of the baseline.
_MOTION_SETTLING_S = 5.0
_MIN_GROWING_WINDOW_S = 8.0


class _Decomposed(NamedTuple):
    end_s: float
    analysis: EdaAnalysis
    raw: FloatArray  # before motion correction
    motion: BoolArray | None  # which samples are artefacts, if any is
    gaps: WindowGaps | None


class _EdaWindow(NamedTuple):
    window: Window
    decomposed: _Decomposed | None = None
    lookahead: float | None = None


class EdaProcessor(SignalProcessor):
    """Publishes `arousal`, `eda`, `scr` and `evoked`.

    The last three use a growing window until the model's is full, and a final window where good EDA
    ends.
    """

    kind = "eda"
    contact_advice = "Press both electrodes against the skin, and tighten the band or replace them."
    max_bridged_gap_s = TOLERANCE_S

    def __init__(self, feature_config: FeatureConfig, options: ReportOptions) -> None:
        super().__init__(feature_config, options)
        self._analyzer = EdaAnalyzer(feature_config)
        self._deduplicator, self._evoked = ScrDeduplicator(options.wearer), EvokedTracker()
        self._arousal = ArousalReporter(options.wearer)
        self._unreported_samples: TimedSamples | None = None  # only a reporter reads them
        self._end_times = (0.0, 0.0)  # the newest sample's timestamp, and its end as elapsed_s
        self._has_ended = False
        self._unusable_s = 0.0  # the duration of the latest hops that had no window

    @classmethod
    def extract_config(cls, feature_config: FeatureConfig) -> FeatureConfig:
        return msgspec.structs.replace(
            super().extract_config(feature_config),
            features=feature_config.eda_features,
            scr_threshold=feature_config.scr_threshold,
            draws=feature_config.draws,
            motion=feature_config.motion,
        )

    @classmethod
    def select_report_config(
        cls, model_configs: Sequence[FeatureConfig], channel_names: tuple[str, ...]
    ) -> FeatureConfig:
        return model_configs[0] if model_configs else FeatureConfig()

    @classmethod
    def create_validators(cls, rate_hz: float) -> Sequence[SampleValidator]:
        return EdaLevelValidator(rate_hz), EdaStructureValidator(rate_hz)

    def create_feature_function(self, features: Sequence[Feature]) -> FeatureFunction:
        descriptors = features[len(self.feature_config.features) :]
        if not descriptors:
            return lambda window: window.decomposed.analysis.log_features
        compute_descriptors = super().create_feature_function(descriptors)

        def compute_features(window: _EdaWindow) -> FloatArray:
            assert window.decomposed
            draws = window.decomposed.analysis.log_features
            return np.hstack([draws, compute_descriptors(window).repeat(len(draws), axis=0)])

        return compute_features

    def build_messages(self, result: WindowResult) -> Iterator[SignalMessage]:
        if self._options.is_minimal:
            return
        t, end_s, (window, decomposed, lookahead) = result.t, result.elapsed_s, result.window
        self._has_ended = False
        for segment in window.ended_segments:
            yield from self._report_final_window(segment, t, end_s)
        is_growing = window.partial and window.partial.duration_s >= _MIN_GROWING_WINDOW_S
        if is_growing and not self._skip_features:
            decomposed = self._decompose_segment(window.partial, lookahead)
        cause = result.rejection.cause if result.rejection else None
        if not isinstance(decomposed, _Decomposed):
            self._unusable_s += self.feature_config.hop_s
            # A few timestamps far in the future must not expire the markers that they skip.
            if self._unusable_s > _MIN_GROWING_WINDOW_S:
                start_s = end_s - self.feature_config.window_s - self._windower.delay_s
                yield from self._evoked.expire_markers(start_s, t, end_s, cause)
            return
        self._unusable_s = 0.0
        yield build_eda_message(self._options.wearer, self.feature_config, t, *decomposed)
        responses = self._detect_responses(decomposed)
        yield from self._deduplicator.build_messages(responses, t, end_s)
        yield from self._evoked.measure_markers(responses, t, end_s, cause)

    def build_interim_messages(self, before: WindowResult | None) -> Iterator[SignalMessage]:
        if self._options.is_minimal:
            return iter(())
        if self._unreported_samples and self._signal_input:
            self._arousal.add_samples(self._signal_input, self._unreported_samples)
            self._unreported_samples = None
        # The point that completes a hop follows that hop's state.
        before_s = before.elapsed_s - 1 / self.feature_config.rate_hz if before else math.inf
        return self._arousal.iter_messages(before_s)

    def reset_person(self) -> None:
        self._arousal.reset_person()

    def add_marker(self, marker: Marker) -> Iterator[SignalMessage]:
        yield from self._evoked.add_marker(marker)
        if self._has_ended:
            yield from self.flush_messages(is_final=True)

    def flush_messages(self, *, is_final: bool) -> Iterator[SignalMessage]:
        if self._options.is_minimal:
            return
        self._has_ended = is_final
        for segment in self._windower.get_unreported_segments() if self._signal_input else ():
            yield from self._report_final_window(segment, *self._end_times)
        if is_final:
            yield from self._evoked.expire_markers(np.inf, *self._end_times, "the EDA ended")

    def inherit_messages(self, previous: Self) -> None:
        self._deduplicator, self._evoked = previous._deduplicator, previous._evoked
        self._arousal = previous._arousal

    def _reset_state(self, signal_input: SignalInput, start_s: float) -> None:
        config, rate_hz = self.feature_config, signal_input.rate_hz
        design = design_eda_filter(rate_hz, config.rate_hz)
        self._windower = Windower(config, rate_hz, config.rate_hz, design, start_s)
        self._previous: EdaAnalysis | None = None
        self._period_s = 1 / rate_hz
        has_delay = config.motion and is_filtered(rate_hz, config.rate_hz)
        self._lookahead = Lookahead(rate_hz, config.rate_hz) if has_delay else None

    def _process_chunk(self, samples: TimedSamples) -> Iterator[WindowResult]:
        self._unreported_samples = samples
        if self._lookahead:
            self._lookahead.push(samples.values)
        yield from map(self._build_result, self._windower.push(samples, samples.values[:, None]))
        self._end_times = samples.timestamps_s.item(-1), samples.times_s.item(-1) + self._period_s

    def _build_result(self, window: Window) -> WindowResult:
        t, end_s, previous, self._previous = window.t, window.elapsed_s, self._previous, None
        if self._skip_features:
            return WindowResult(t, end_s, OVERLOADED, _EdaWindow(window))
        lookahead = (
            self._lookahead.get_mean_at(window.last_sample_index) if self._lookahead else None
        )
        if isinstance(window.samples, Rejection):
            return WindowResult(t, end_s, window.samples, _EdaWindow(window, None, lookahead))
        analyze = partial(self._analyzer.analyze, previous=previous)
        decomposed = self._decompose(end_s, window.samples[0], window.losses, lookahead, analyze)
        if isinstance(decomposed, Rejection):
            return WindowResult(t, end_s, decomposed, _EdaWindow(window))
        self._previous = analysis = decomposed.analysis
        waveform = Waveform(
            analysis.eda, partial(self._analyzer.compute_perturbed_features, analysis)
        )
        settling_count = round(_MOTION_SETTLING_S * self.feature_config.rate_hz)
        is_settled = decomposed.motion is None or not decomposed.motion[-settling_count:].any()
        return WindowResult(t, end_s, None, _EdaWindow(window, decomposed), waveform, is_settled)

    def _decompose(
        self,
        end_s: float,
        raw: FloatArray,
        losses: FloatArray | None,
        lookahead: float | None,
        analyze: Callable[[FloatArray, BoolArray | None], EdaAnalysis],
    ) -> _Decomposed | Rejection:
        gaps = is_missing = None
        if losses is not None:
            raw, gaps = interpolate_gaps(raw, losses)
            is_missing = gaps.is_excluded if gaps.is_excluded.any() else None
        corrected, motion = self._correct_motion(raw, gaps, lookahead)
        if motion is not None and motion.mean() > _MAX_MOTION_FRACTION:
            return _MOTION
        try:
            return _Decomposed(end_s, analyze(corrected, is_missing), raw, motion, gaps)
        except SolveError as error:
            return Rejection("bad_signal", "not_solved", str(error))

    def _correct_motion(
        self, raw: FloatArray, gaps: WindowGaps | None, lookahead: float | None
    ) -> tuple[FloatArray, BoolArray | None]:
        """Return the corrected window and its artefact mask, or `raw` and None without any."""
        if not self.feature_config.motion:
            return raw, None
        # The constant that fills a trailing gap would resemble an artefact.
        padding = (0, len(raw) - gaps.known_count if gaps else 0)
        known = raw[: len(raw) - padding[1]]
        if padding[1] or (lookahead is not None and not math.isfinite(lookahead)):
            lookahead = None
        corrected, flags = correct_motion_artifacts(known, self.feature_config.rate_hz, lookahead)
        if corrected is known:
            return raw, None
        return (
            (np.pad(corrected, padding, "edge"), np.pad(flags, padding))
            if padding[1]
            else (corrected, flags)
        )

    def _decompose_segment(
        self, segment: SignalSegment, lookahead: float | None = None
    ) -> _Decomposed | Rejection:
        """Decompose a window that no model reads. It changes no state."""
        rate_hz, threshold = self.feature_config.rate_hz, self.feature_config.scr_threshold
        analyze = partial(analyze_partial_window, rate_hz=rate_hz, scr_threshold=threshold)
        return self._decompose(
            segment.end_s, segment.samples[0], segment.losses, lookahead, analyze
        )

    def _report_final_window(
        self, segment: SignalSegment, t: float, elapsed_s: float
    ) -> Iterator[SignalMessage]:
        if isinstance(decomposed := self._decompose_segment(segment), _Decomposed):
            responses = self._detect_responses(decomposed)
            yield from self._deduplicator.build_messages(responses, t, elapsed_s)
            yield from self._evoked.measure_final_window(responses, t, elapsed_s)

    def _detect_responses(self, decomposed: _Decomposed) -> ResponseWindow:
        analysis, rate_hz = decomposed.analysis, self.feature_config.rate_hz
        start_s = decomposed.end_s - len(analysis.eda) / rate_hz - self._windower.delay_s
        responses = self._analyzer.detect_responses(analysis, self._options.scr_threshold)
        phasic, is_unknown = analysis.decomposition.phasic, None
        if gaps := decomposed.gaps:
            responses = remove_unobserved_responses(responses, gaps, rate_hz)
            phasic, is_unknown = phasic[: gaps.known_count], gaps.is_unknown
        return ResponseWindow(start_s, rate_hz, phasic, responses, decomposed.motion, is_unknown)

    def _compute_features(self, window: _EdaWindow) -> FloatArray:
        assert window.decomposed
        analysis = window.decomposed.analysis
        (tonic, phasic, _), responses = (
            analysis.decomposition,
            self._analyzer.detect_responses(analysis),
        )
        rate_hz = self.feature_config.rate_hz
        return eda.describe(tonic, phasic, responses.onset_s, responses.amplitude, rate_hz)
