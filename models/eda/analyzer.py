"""Decomposition and features of a window of EDA, and of φ's perturbed copies."""

from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import BoolArray, FloatArray
from eccrine.models.eda.cvxeda import solver
from eccrine.models.eda.cvxeda.decomposer import Decomposer, Decomposition
from eccrine.models.eda.features import FEATURES, FeatureExtractor, Responses, apply_log_scale
from eccrine.models.feature_config import FeatureConfig


class EdaAnalysis(NamedTuple):
    """One decomposed window.

    `eda` is (sample_count,), in µS. `features` holds all of `FEATURES` in their own units.
    `log_features` holds the configuration's, with shape (draw_count or 1, feature_count).
    """

    eda: FloatArray
    decomposition: Decomposition
    features: FloatArray
    log_features: FloatArray


class EdaAnalyzer:
    """Analyses windows of one configuration. Every method except `analyze` is thread-safe."""

    def __init__(self, feature_config: FeatureConfig) -> None:
        sample_count = feature_config.window_samples
        self._hop_samples = feature_config.hop_samples
        self._decomposer = Decomposer(sample_count, feature_config.rate_hz)
        self._extractor = FeatureExtractor(
            self._decomposer.problem, feature_config.rate_hz, feature_config.scr_threshold
        )
        self._feature_indices = np.array(
            [FEATURES.index(feature.name) for feature in feature_config.eda_features], np.int64
        )
        self._resolutions = np.array(
            [feature.resolution for feature in feature_config.eda_features]
        )
        # The same draws for every window, from the one generator whose stream NumPy never changes.
        self._draws = np.random.RandomState(0).randint(
            sample_count, size=(feature_config.draws, sample_count)
        )

    def analyze(
        self,
        eda: FloatArray,
        is_missing: BoolArray | None = None,
        *,
        previous: EdaAnalysis | None = None,
    ) -> EdaAnalysis:
        """Decompose `eda` (µS, shape (sample_count,)), or raise `SolveError`.

        `previous`, the window one hop earlier, gives a warm start and does not change the result.
        The samples in `is_missing` are left out of the fit, and replaced by it.
        """
        if is_missing is not None:
            guess = previous.decomposition.driver[self._hop_samples :] if previous else np.empty(0)
            eda = solver.fill_missing_samples(self._decomposer.problem, eda, is_missing, guess)
        decomposition = self._decomposer.solve(
            eda, previous.decomposition if previous else None, self._hop_samples
        )
        windows, decompositions = (
            eda[None],
            Decomposition(*[array[None] for array in decomposition]),
        )
        features = self._extractor.extract_features(windows, decompositions)
        log_features = (
            self._sample_features(decomposition, windows, decompositions)[0]
            if len(self._draws)
            else self._scale_features(features)
        )
        return EdaAnalysis(eda, decomposition, features[0], log_features)

    def detect_responses(self, analysis: EdaAnalysis, threshold: float | None = None) -> Responses:
        """Return the responses of at least `threshold` µS (default: `scr_threshold`)."""
        return self._extractor.detect_responses(analysis.eda, analysis.decomposition, threshold)

    def compute_perturbed_features(
        self, unperturbed: EdaAnalysis, windows: FloatArray
    ) -> FloatArray:
        """Return the log features of `windows`, shape (window_count, draw_count, feature_count).

        `windows` is (window_count, sample_count), in µS. They are not published, so OSQP is
        skipped.
        """
        decompositions = self._solve(unperturbed.decomposition, windows)
        if len(self._draws):
            return self._sample_features(unperturbed.decomposition, windows, decompositions)
        return self._scale_features(self._extractor.extract_features(windows, decompositions))[
            :, None
        ]

    def _sample_features(
        self, unperturbed: Decomposition, windows: FloatArray, decompositions: Decomposition
    ) -> FloatArray:
        """Draw from p(s|x) by decomposing each fit again with its residuals resampled."""
        fit = decompositions.tonic + decompositions.phasic
        resampled = (fit[:, None] + (windows - fit)[:, self._draws]).reshape(-1, windows.shape[1])
        features = self._extractor.extract_features(resampled, self._solve(unperturbed, resampled))
        return self._scale_features(features).reshape(len(windows), len(self._draws), -1)

    def _solve(self, unperturbed: Decomposition, windows: FloatArray) -> Decomposition:
        problem = self._decomposer.problem
        return Decomposition(*solver.solve_in_lanes(problem, windows, unperturbed.driver))

    def _scale_features(self, features: FloatArray) -> FloatArray:
        return apply_log_scale(features, self._feature_indices, self._resolutions)
