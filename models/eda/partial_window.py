"""cvxEDA and features for a window that is shorter than `FeatureConfig.window_s`.

No model reads these windows. Their length changes every hop, so they skip OSQP, whose set-up would
cost more than the solve, and the optimality conditions are checked directly.
"""

from functools import lru_cache

import numpy as np

from eccrine.core.arrays import BoolArray, FloatArray
from eccrine.models.eda.analyzer import EdaAnalysis
from eccrine.models.eda.cvxeda import solver
from eccrine.models.eda.cvxeda.decomposer import Decomposition, SolveError
from eccrine.models.eda.cvxeda.problem import CvxEdaProblem
from eccrine.models.eda.features import FeatureExtractor

_MAX_CACHED_SAMPLES = 512  # bounds the cache to about 20 MB
_OPTIMALITY_TOLERANCE = 1e-6
_EMPTY = np.empty(0)


def analyze_partial_window(
    eda: FloatArray, is_missing: BoolArray | None, *, rate_hz: float, scr_threshold: float
) -> EdaAnalysis:
    """Decompose at least 4 s of EDA in µS, shape (samples,). `log_features` is left empty.

    `is_missing` is as in `EdaAnalyzer.analyze`. Raises `SolveError` if the solution is not optimal.
    """
    get_problem = _get_cached_problem if len(eda) <= _MAX_CACHED_SAMPLES else _build_problem
    problem, extractor = get_problem(len(eda), rate_hz, scr_threshold)
    if is_missing is not None:
        eda = solver.fill_missing_samples(problem, eda, is_missing, _EMPTY)
    solution = solver.solve_batch(problem, eda[None], _EMPTY)
    if not np.abs(np.minimum(solution.driver, solution.slack)).max() < _OPTIMALITY_TOLERANCE:
        raise SolveError("cvxEDA was not solved")
    rows = Decomposition(solution.tonic, solution.phasic, np.maximum(solution.driver, 0.0))
    features = extractor.extract_features(eda[None], rows)[0]
    return EdaAnalysis(eda, Decomposition(*(row[0] for row in rows)), features, _EMPTY)


def _build_problem(
    sample_count: int, rate_hz: float, scr_threshold: float
) -> tuple[CvxEdaProblem, FeatureExtractor]:
    problem = CvxEdaProblem.build(sample_count, rate_hz)
    return problem, FeatureExtractor(problem, rate_hz, scr_threshold)


# Both objects are read-only, so all wearers share them.
_get_cached_problem = lru_cache(maxsize=256)(_build_problem)
