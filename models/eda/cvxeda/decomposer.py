"""cvxEDA solved by OSQP, warm-started from the optimum that `solver` finds."""

import signal
from typing import NamedTuple

import numpy as np
import osqp
from numpy.typing import ArrayLike
from scipy import sparse

from eccrine.core.arrays import FloatArray
from eccrine.models.eda.cvxeda import solver
from eccrine.models.eda.cvxeda.problem import CvxEdaProblem
from eccrine.models.jit import kernel

MIN_RATE_HZ = 2.0
MAX_RATE_HZ = 2000.0
MIN_DURATION_S = 2.0

_MAX_OSQP_DURATION_S = 600.0
_OPTIMALITY_TOLERANCE = 1e-6
_NO_GUESS = np.empty(0)
_SOLVED = int(osqp.SolverStatus.OSQP_SOLVED)


class SolveError(RuntimeError):
    """OSQP did not certify a solution."""


class Decomposition(NamedTuple):
    """`tonic` and `phasic` in µS, and the sudomotor `driver` in µS/s, each (sample_count,)."""

    tonic: FloatArray
    phasic: FloatArray
    driver: FloatArray


class Decomposer:
    """Decomposes windows of one length. It holds OSQP's factorisation, and is not thread-safe."""

    def __init__(self, sample_count: int, rate_hz: float) -> None:
        self.problem = problem = CvxEdaProblem.build(sample_count, rate_hz)
        fit, constraint = problem.build_matrices()
        ridge = np.zeros(fit.shape[1])
        ridge[sample_count:-2] = problem.gamma
        wrapper = osqp.OSQP(algebra="builtin")
        wrapper.setup(
            sparse.triu(fit.T @ fit + sparse.diags(ridge), format="csc"),
            np.zeros(fit.shape[1]),
            constraint / problem.ar[0],
            np.zeros(sample_count),
            np.full(sample_count, np.inf),
            eps_abs=1e-7,
            eps_rel=1e-8,
            check_termination=1,
            check_dualgap=False,
            # A fixed ρ makes each result independent of the windows that were solved before it.
            adaptive_rho=False,
            scaling=0,
            max_iter=2000,
            verbose=False,
        )
        # The wrapper's bookkeeping for derivatives takes longer than the solve itself.
        self._osqp = wrapper._solver

    def solve(
        self, eda: FloatArray, previous: Decomposition | None = None, hop_samples: int = 0
    ) -> Decomposition:
        """Decompose one window of finite samples in µS, shape (sample_count,).

        `previous` is the result for the window `hop_samples` samples earlier, for a warm start.

        Raises
        ------
        SolveError
            If OSQP does not report the problem solved.
        """
        problem = self.problem
        if eda.shape != (problem.sample_count,):
            raise ValueError(f"expected {problem.sample_count} samples, got shape {eda.shape}")
        start = solver.solve_batch(
            problem, eda[None], previous.driver[hop_samples:] if previous else _NO_GUESS
        )
        linear, primal, dual = _to_osqp(problem, eda, start.driver, start.slack, start.weights)
        osqp_solver = self._osqp
        osqp_solver.update_data_vec(linear, None, None)
        osqp_solver.warm_start(primal, dual)
        osqp_solver.solve()
        if (info := osqp_solver.info).status_val == _SOLVED:
            return Decomposition(*_from_osqp(problem, osqp_solver.solution.x))
        if info.status_val == osqp.SolverStatus.OSQP_SIGINT:
            # OSQP installs its own SIGINT handler while it runs, in any thread.
            signal.raise_signal(signal.SIGINT)
            return self.solve(eda, previous, hop_samples)
        raise SolveError(f"cvxEDA was not solved (OSQP: {info.status})")


def decompose(eda: ArrayLike, rate_hz: float) -> Decomposition:
    """Split a recording into its tonic and phasic components and their driver.

    Parameters
    ----------
    eda
        Skin conductance in µS, at least 2 s of it. It is neither scaled nor resampled.
    rate_hz
        Its sampling rate, from 2 to 2,000 Hz.
    """
    eda = np.array(eda, np.float64, order="C")
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise ValueError(f"rate_hz must be from {MIN_RATE_HZ:g} to {MAX_RATE_HZ:g}, not {rate_hz}")
    if eda.ndim != 1:
        raise ValueError(f"eda must be one-dimensional, not of shape {eda.shape}")
    if len(eda) < MIN_DURATION_S * rate_hz:
        raise ValueError(f"eda must last {MIN_DURATION_S:g} s, not {len(eda) / rate_hz:g} s")
    if not np.isfinite(eda).all():
        raise ValueError(f"eda is not finite at sample {np.argmin(np.isfinite(eda))}")
    if len(eda) > _MAX_OSQP_DURATION_S * rate_hz:
        # OSQP's set-up would take several times as long as the solve that it verifies.
        solution = solver.solve_batch(
            CvxEdaProblem.build(len(eda), float(rate_hz)), eda[None], _NO_GUESS
        )
        # The complementarity residual, which is zero only at the optimum.
        if np.abs(np.minimum(solution.driver, solution.slack)).max() < _OPTIMALITY_TOLERANCE:
            return Decomposition(solution.tonic[0], solution.phasic[0], solution.driver[0].clip(0))
    return Decomposer(len(eda), float(rate_hz)).solve(eda)


@kernel
def _to_osqp(
    problem: CvxEdaProblem,
    y: FloatArray,
    driver: FloatArray,
    slack: FloatArray,
    weights: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the objective's linear term, and row 0 of a solution as OSQP's primal and dual."""
    n = problem.sample_count
    a0, a1, a2 = problem.ar
    unknown_count = n + weights.shape[1]
    linear, primal, dual = np.zeros(unknown_count), np.empty(unknown_count), np.empty(n)
    q1 = q2 = 0.0
    for i in range(n):
        q1, q2 = (driver[0, i] - a1 * q1 - a2 * q2) / a0, q1
        primal[i] = q1
        dual[i] = -slack[0, i] * a0
        for lag in range(min(3, i + 1)):
            linear[i - lag] += problem.alpha * problem.ar[lag] - (2.0 if lag == 1 else 1.0) * y[i]
        for a in range(6):
            linear[problem.columns[i, a]] -= problem.basis[i, a] * y[i]
    for a in range(weights.shape[1]):
        primal[n + a] = weights[0, a]
    return linear, primal, dual


@kernel
def _from_osqp(problem: CvxEdaProblem, x: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return (tonic, phasic, driver) for OSQP's solution `x` = (q, ℓ, d)."""
    n = problem.sample_count
    a0, a1, a2 = problem.ar
    tonic, phasic, driver = np.zeros(n), np.empty(n), np.empty(n)
    q1 = q2 = 0.0
    for i in range(n):
        phasic[i] = x[i] + 2 * q1 + q2
        driver[i] = max(a0 * x[i] + a1 * q1 + a2 * q2, 0.0)
        q1, q2 = x[i], q1
        for a in range(6):
            tonic[i] += problem.basis[i, a] * x[problem.columns[i, a]]
    return tonic, phasic, driver
