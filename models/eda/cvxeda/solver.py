"""Solve cvxEDA by its structure, in time linear in its length.

The driver is the input of a system with two decaying modes. Given the set of samples where it is
zero (pinned), the rest is a linear-quadratic control problem, which one Riccati sweep solves. Block
pivoting finds that set, in about five sweeps from a neighbouring window's. If it may be cycling, it
takes Lawson-Hanson steps. If it converges slowly, an interior-point method uses the same sweep.

The sweep and the pivot step compile both for floats and for SIMD vectors of several signals.
"""

from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import BoolArray, FloatArray
from eccrine.models.eda.cvxeda.problem import CvxEdaProblem
from eccrine.models.jit import inner_kernel, leaf_kernel, nogil_kernel
from eccrine.models.lanes import LANE_COUNT, all_lanes, any_lane, get_vector_dtype, select_lanes

_MIN_DRIVER = 1e-7  # µS/s; a smaller driver is rounding error

_MAX_PIVOTS = 40
# At most _MAX_CYCLING_VIOLATIONS that remain after _MAX_BLOCK_PIVOTS may be a cycle.
_MAX_BLOCK_PIVOTS, _MAX_CYCLING_VIOLATIONS = 16, 8
# Above 10 Hz, neighbouring samples are nearly collinear. So the first sweeps have a proximal term,
# whose stiffness decays to zero: slowly, or quickly once there are few violations.
_DAMPED_KNOT_SAMPLES = 100
_DAMPING, _MIN_DAMPING = 1e-3, 1e-9
_DAMPING_DECAY, _FEW_VIOLATIONS = (0.3, 0.02), 4
# The interior-point method starts near the last pivot, at a fraction of the cold duality gap. If
# that stalls, it restarts cold.
_WARM_STEPS, _COLD_STEPS = 40, 100
_WARM_GAP, _SLACK_WEIGHT = 1e-5, 100.0
_GAP_REDUCTION = 1e-13
_FRACTION_TO_BOUNDARY = 0.95
_SLACK_TOLERANCE = 1e-11
_GAP_RIDGE = 1e-4  # on the driver at a sample of weight 0, where it is not unique otherwise

# A sweep carries a quadratic in eight unknowns, the front: the two modes, the four non-zero
# splines, and the drift. A ninth column holds its linear term.
_FRONT = 8
_OLDEST_SPLINE, _NEWEST_SPLINE = 2, 5
_LAST_UNKNOWNS = 5  # three splines and the drift remain when a sweep reaches the first sample

_Row = tuple[float, float, float, float, float, float, float]


class Solution(NamedTuple):
    """One row for each signal. `slack` is the multiplier of driver ≥ 0; `weights` is (ℓ, d)."""

    tonic: FloatArray
    phasic: FloatArray
    driver: FloatArray
    slack: FloatArray
    weights: FloatArray


class _Workspace(NamedTuple):
    gram: FloatArray  # (span_count, 6, 7): `problem.gram`, and the signal's linear term
    gains: FloatArray  # (sample_count, 9): the feedback gains of each free sample
    rules: FloatArray  # for each eliminated unknown, its value in terms of the front
    front: FloatArray  # (_FRONT, _FRONT + 1)
    state: FloatArray  # (_FRONT + 1,): the front's values in the forward pass


def solve_batch(problem: CvxEdaProblem, signals: FloatArray, guess: FloatArray) -> Solution:
    """Decompose each row of `signals`, in µS and of shape (signal_count, sample_count).

    `guess` is a driver to start from, which may be shorter than the signals.
    """
    return Solution(*_solve_rows(problem, signals, guess))


def fill_missing_samples(
    problem: CvxEdaProblem, eda: FloatArray, is_missing: BoolArray, guess: FloatArray
) -> FloatArray:
    """Fit `eda` (µS, shape (sample_count,)) without its missing samples, and fill them by the fit.

    The filled samples have no residual, so the result has the same decomposition as that fit.
    """
    observed = np.where(is_missing, 0.0, eda)
    solution = solve_batch(problem.exclude_samples(is_missing), observed[None], guess)
    tonic = (problem.basis * solution.weights[0, problem.columns - problem.sample_count]).sum(1)
    return np.where(is_missing, tonic + solution.phasic[0], eda)


def solve_in_lanes(
    problem: CvxEdaProblem, signals: FloatArray, guess: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the tonic, phasic and driver of `solve_batch`, solving `LANE_COUNT` rows at a time.

    `guess` has shape (sample_count,).
    """
    if problem.knot_samples > _DAMPED_KNOT_SAMPLES:
        return solve_batch(problem, signals, guess)[:3]
    components, is_solved = _pivot_rows_in_lanes(problem, signals, guess)
    if not is_solved.all():
        components[:, ~is_solved] = solve_batch(problem, signals[~is_solved], guess)[:3]
    return components[0], components[1], components[2]


@nogil_kernel
def _pivot_rows_in_lanes(
    problem: CvxEdaProblem, signals: FloatArray, guess: FloatArray
) -> tuple[FloatArray, BoolArray]:
    """Run block pivoting alone. A lane takes the next row as soon as its own has converged."""
    row_count, n = signals.shape
    components, is_solved = np.empty((3, row_count, n)), np.zeros(row_count, np.bool_)
    vectors = np.zeros((8, n + problem.spline_count + 2), get_vector_dtype())
    y, stiffness, linear_term, violation_counts = vectors[4, :n], vectors[5], vectors[6], vectors[7]
    out = Solution(vectors[0, :n], vectors[1], vectors[2, :n], vectors[3], vectors[7, 1:])
    floats, workspace = vectors.view(np.float64), _allocate_workspace(problem, y)
    rows, pivot_counts = np.zeros((2, LANE_COUNT), np.int64)
    for i in range(n):
        stiffness[i] = np.inf
    next_row = finished_count = 0
    while finished_count < row_count:
        first_row = next_row
        for lane in range(LANE_COUNT):
            if pivot_counts[lane] == 0 and next_row < row_count:
                for i in range(n):
                    index = np.uint64(i * LANE_COUNT + lane)
                    floats[4, index] = signals[next_row, i]
                    floats[5, index] = 0.0 if guess[i] > _MIN_DRIVER else np.inf
                rows[lane], pivot_counts[lane], next_row = next_row, 1, next_row + 1
        if next_row > first_row:
            _fill_gram(problem, y, workspace.gram)
        _run_riccati_sweep(problem, y, stiffness, linear_term, workspace, out)
        violation_counts[0] = _pivot_block(out.driver, out.slack, stiffness, 0.0)
        for lane in range(LANE_COUNT):
            if pivot_counts[lane] == 0:
                continue
            row, pivot_counts[lane] = rows[lane], pivot_counts[lane] + 1
            is_solved[row] = floats[7, lane] == 0
            if is_solved[row] or pivot_counts[lane] > _MAX_BLOCK_PIVOTS:
                for k in range(3):
                    for i in range(n):
                        components[k, row, i] = floats[k, np.uint64(i * LANE_COUNT + lane)]
                pivot_counts[lane], finished_count = 0, finished_count + 1
    return components, is_solved


@nogil_kernel
def _solve_rows(
    problem: CvxEdaProblem, signals: FloatArray, guess: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray, FloatArray]:
    row_count, n = signals.shape
    series = np.empty((4, row_count, n))
    weights = np.empty((row_count, problem.spline_count + 2))
    workspace = _allocate_workspace(problem, guess)
    for row in range(row_count):
        _fill_gram(problem, signals[row], workspace.gram)
        out = Solution(series[0, row], series[1, row], series[2, row], series[3, row], weights[row])
        _solve_row(problem, signals[row], guess, workspace, out)
    return series[0], series[1], series[2], series[3], weights


@inner_kernel
def _allocate_workspace(problem: CvxEdaProblem, like: FloatArray) -> _Workspace:
    span_count, dtype = len(problem.gram), like.dtype
    squares = np.empty((span_count + _LAST_UNKNOWNS + _FRONT + 1, _FRONT + 1), dtype)
    return _Workspace(
        np.empty((span_count, 6, 7), dtype),
        np.empty((problem.sample_count, 9), dtype),
        squares[_FRONT + 1 :],
        squares[:_FRONT],
        squares[_FRONT],
    )


@leaf_kernel
def _fill_gram(problem: CvxEdaProblem, y: FloatArray, gram: FloatArray) -> None:
    for span in range(len(gram)):
        zero = 0.0 * y[0]  # has the type of a sample
        linear = (zero, zero, zero, zero, zero, zero, zero)
        for i in range(span * problem.knot_samples, min(len(y), (span + 1) * problem.knot_samples)):
            linear = _combine_rows(1.0, linear, y[i], _get_row(problem.basis, i, 0, 0.0))
        for a in range(6):
            for b in range(6):
                gram[span, a, b] = problem.gram[span, a, b]
            gram[span, a, 6] = 0.0 - linear[a]


@inner_kernel
def _solve_row(
    problem: CvxEdaProblem,
    y: FloatArray,
    guess: FloatArray,
    workspace: _Workspace,
    out: Solution,
) -> None:
    """Pivot, or else follow the central path. Both share one inlined call of the sweep."""
    n = len(y)
    stiffness, linear_term, path = np.empty(n), np.empty(n), np.empty((2, n))
    damping = _DAMPING if problem.knot_samples > _DAMPED_KNOT_SAMPLES else 0.0
    for i in range(n):
        initial = guess[i] if i < len(guess) else 0.0
        stiffness[i], linear_term[i] = (
            damping if initial > _MIN_DRIVER else np.inf,
            damping * initial,
        )
    is_monotone = False  # Lawson-Hanson steps, with the last feasible driver in path[0]
    gap = target_gap = centring = 0.0
    for sweep_count in range(1, _MAX_PIVOTS + _WARM_STEPS + _COLD_STEPS):
        _run_riccati_sweep(problem, y, stiffness, linear_term, workspace, out)
        if sweep_count <= _MAX_PIVOTS and not (
            is_monotone and _take_lawson_hanson_step(out.driver, path[0], stiffness)
        ):
            violation_count = _pivot_block(out.driver, out.slack, stiffness, damping)
            if damping:
                damping *= _DAMPING_DECAY[int(violation_count <= _FEW_VIOLATIONS)]
                damping = damping if damping > _MIN_DAMPING else 0.0
                for i in range(n):
                    stiffness[i] = np.inf if stiffness[i] == np.inf else damping
                    linear_term[i] = damping * max(out.driver[i], 0.0)
            elif not violation_count:
                return
            elif is_monotone or (
                sweep_count >= _MAX_BLOCK_PIVOTS and violation_count <= _MAX_CYCLING_VIOLATIONS
            ):
                is_monotone = True
                for i in range(n):
                    path[0, i] = max(out.driver[i], 0.0)
        if sweep_count < _MAX_PIVOTS:
            continue
        if sweep_count == _MAX_PIVOTS or sweep_count == _MAX_PIVOTS + _WARM_STEPS:
            gap, centring = _initialize_path(y, problem.alpha, path), 0.2
            target_gap = gap * _GAP_REDUCTION
            if sweep_count == _MAX_PIVOTS:
                gap *= _WARM_GAP
                _warm_start_path(out.driver, out.slack, gap, path)
        else:
            is_last = gap < target_gap
            step, gap = _take_path_step(out.driver, out.slack, stiffness, linear_term, path)
            centring = min(0.5, max(0.02, 2 * (1 - step) ** 2))
            if is_last:
                return
        for i in range(n):
            driver, slack = path[0, i], path[1, i]
            stiffness[i], linear_term[i] = slack / driver, centring * gap / driver + slack


@leaf_kernel
def _pivot_block(
    driver: FloatArray, slack: FloatArray, stiffness: FloatArray, damping: float
) -> float:
    """Take one step of block principal pivoting, and return the count of violations."""
    last, violation_count = len(driver) - 1, 0.0
    for i in range(len(driver)):
        is_negative = driver[i] < 0.0
        is_releasable = (slack[i] < -_SLACK_TOLERANCE) & (stiffness[i] == np.inf)
        if not any_lane(is_negative | is_releasable):
            continue
        violation_count += select_lanes(is_negative | is_releasable, 1.0, 0.0)
        # Undamped, a free run oscillates, and pinning all its negative samples leads to cycles.
        if not damping:
            for j in range(max(i - 2, 0), min(i + 2, last) + 1):
                is_negative = is_negative & (driver[i] <= driver[j])
        # Neighbours explain the same residual, so releasing them all would overshoot.
        is_minimum = (slack[i] <= slack[max(i - 1, 0)]) & (slack[i] <= slack[min(i + 1, last)])
        released = select_lanes(is_releasable & is_minimum, 0.0, stiffness[i])
        stiffness[i] = select_lanes(is_negative, np.inf, released)
    return violation_count


@leaf_kernel
def _take_lawson_hanson_step(
    driver: FloatArray, feasible: FloatArray, stiffness: FloatArray
) -> bool:
    """Pin only the first sample to reach zero, which cannot cycle. Returns whether there is one."""
    step = np.inf
    for i in range(len(driver)):
        if driver[i] < 0:
            step = min(step, feasible[i] / (feasible[i] - driver[i]))
    if step == np.inf:
        return False
    for i in range(len(driver)):
        if driver[i] < 0 and feasible[i] / (feasible[i] - driver[i]) <= step:
            stiffness[i], feasible[i] = np.inf, 0.0
        else:
            feasible[i] = max(feasible[i] + step * (driver[i] - feasible[i]), 0.0)
    return True


@leaf_kernel
def _initialize_path(y: FloatArray, alpha: float, path: FloatArray) -> float:
    """Fill `path` with a cold driver and slack, and return their duality gap."""
    low = high = y[0]
    for value in y:
        low, high = min(low, value), max(high, value)
    scale = max(high - low, 1e-3)
    driver, slack = scale, max(alpha, 0.001 * scale)
    for i in range(len(y)):
        path[0, i], path[1, i] = driver, slack
    return driver * slack


@leaf_kernel
def _warm_start_path(driver: FloatArray, slack: FloatArray, gap: float, path: FloatArray) -> None:
    """Set `path` to the point near `driver` and `slack` where every product is `gap`."""
    weight = _SLACK_WEIGHT * path[0, 0] / path[1, 0]
    for i in range(len(driver)):
        difference = max(driver[i], 0.0) - weight * max(slack[i], 0.0)
        larger = (abs(difference) + np.sqrt(difference * difference + 4 * weight * gap)) / 2
        path[0, i] = larger if difference > 0 else weight * gap / larger
        path[1, i] = gap / path[0, i]


@leaf_kernel
def _take_path_step(
    driver: FloatArray,
    slack: FloatArray,
    stiffness: FloatArray,
    linear_term: FloatArray,
    path: FloatArray,
) -> tuple[float, float]:
    """Take a primal-dual step towards `driver`, and return its length and the new duality gap."""
    n, step, gap = len(driver), 1.0, 0.0
    for i in range(n):
        slack[i] = linear_term[i] - stiffness[i] * driver[i]
        if driver[i] < 0:
            step = min(step, _FRACTION_TO_BOUNDARY * path[0, i] / (path[0, i] - driver[i]))
        if slack[i] < 0:
            step = min(step, _FRACTION_TO_BOUNDARY * path[1, i] / (path[1, i] - slack[i]))
    for i in range(n):
        path[0, i] += step * (driver[i] - path[0, i])
        path[1, i] += step * (slack[i] - path[1, i])
        gap += path[0, i] * path[1, i]
    return step, gap / n


@leaf_kernel
def _run_riccati_sweep(
    problem: CvxEdaProblem,
    y: FloatArray,
    stiffness: FloatArray,
    linear_term: FloatArray,
    workspace: _Workspace,
    out: Solution,
) -> None:
    """Minimise the objective + Σ(½·stiffness·driver² − linear_term·driver), unconstrained.

    An infinite stiffness pins that sample of the driver at zero.
    """
    gram, gains, rules, front, state = workspace
    for a in range(_FRONT):
        for b in range(_FRONT + 1):
            front[a, b] = 0.0
    for span in range(len(gram) - 1, -1, -1):
        _accumulate_span(problem, span, y, stiffness, linear_term, gram[span], front, gains)
        # The newest spline is zero at all earlier samples, so it leaves the front.
        _eliminate_unknown(front, _NEWEST_SPLINE, problem.gamma, rules[span + _LAST_UNKNOWNS])
        for a in range(_NEWEST_SPLINE, _OLDEST_SPLINE - 1, -1):
            for b in range(_FRONT + 1):
                front[a, b] = front[a - 1, b] if a > _OLDEST_SPLINE else 0.0
        for a in range(_FRONT):
            for b in range(_NEWEST_SPLINE, _OLDEST_SPLINE - 1, -1):
                front[a, b] = front[a, b - 1] if b > _OLDEST_SPLINE else 0.0
    for rule in range(_LAST_UNKNOWNS):
        a = _OLDEST_SPLINE + 1 + rule
        _eliminate_unknown(front, a, problem.gamma if a <= _NEWEST_SPLINE else 0.0, rules[rule])

    _run_forward_pass(problem, stiffness, gains, rules, state, out)

    pole0, pole1, gain0, gain1, direct = problem.modes
    adjoint0 = adjoint1 = 0.0
    for index in range(len(y) - 1, -1, -1):
        i = np.uint64(index)
        error = problem.sample_weights[i] * (out.phasic[i] + out.tonic[i] - y[i])
        out.slack[i] = problem.alpha + direct * error + gain0 * adjoint0 + gain1 * adjoint1
        adjoint0, adjoint1 = pole0 * adjoint0 + error, pole1 * adjoint1 + error


@leaf_kernel
def _accumulate_span(
    problem: CvxEdaProblem,
    span: int,
    y: FloatArray,
    stiffness: FloatArray,
    linear_term: FloatArray,
    gram: FloatArray,
    front: FloatArray,
    gains: FloatArray,
) -> None:
    """Add the samples between two knots to the front, newest first: the Riccati recursion."""
    pole0, pole1, gain0, gain1, direct_gain = problem.modes
    basis = problem.basis
    # The modes' rows of the front live in registers: p is their 2×2 block, u and v the remainder.
    p00, p01, p11 = front[0, 0], front[0, 1], front[1, 1]
    u, v = _get_row(front, 0, 2, front[0, _FRONT]), _get_row(front, 1, 2, front[1, _FRONT])
    first = span * problem.knot_samples
    for index in range(min(len(y), first + problem.knot_samples) - 1, first - 1, -1):
        i = np.uint64(index)  # which needs no check for a negative index
        t, weight = _get_row(basis, i, 0, 0.0 - y[i]), problem.sample_weights[i]
        c0, c1 = p00 * gain0 + p01 * gain1, p01 * gain0 + p11 * gain1
        p00, p01 = weight + pole0 * pole0 * p00, weight + pole0 * pole1 * p01
        p11 = weight + pole1 * pole1 * p11
        if all_lanes(stiffness[i] == np.inf):
            u, v = _combine_rows(1.0, t, pole0, u), _combine_rows(1.0, t, pole1, v)
            continue
        direct = weight * direct_gain
        curvature = direct * direct if weight else _GAP_RIDGE
        # In a pinned lane this is zero, and so are the gains.
        inverse = 1.0 / (curvature + gain0 * c0 + gain1 * c1 + stiffness[i])
        g0, g1 = direct + pole0 * c0, direct + pole1 * c1
        k0, k1 = g0 * inverse, g1 * inverse
        q = _combine_rows(direct, t, 1.0, _combine_rows(gain0, u, gain1, v))
        q = (q[0], q[1], q[2], q[3], q[4], q[5], q[6] + problem.alpha - linear_term[i])
        gains[i, 0], gains[i, 1] = k0, k1
        for a in range(7):
            gains[i, 2 + a] = q[a] * inverse
        for a in range(6):
            for b in range(a, 7):
                front[2 + a, 2 + b] -= q[a] * inverse * q[b]
        p00, p01, p11 = p00 - k0 * g0, p01 - k0 * g1, p11 - k1 * g1
        u = _combine_rows(1.0, _combine_rows(1.0, t, pole0, u), 0.0 - k0, q)
        v = _combine_rows(1.0, _combine_rows(1.0, t, pole1, v), 0.0 - k1, q)

    front[0, 0], front[0, 1], front[1, 1] = p00, p01, p11
    for b in range(7):
        front[0, 2 + b], front[1, 2 + b] = u[b], v[b]
        for a in range(6):
            front[2 + a, 2 + b] += gram[a, b]
    for a in range(_FRONT):
        for b in range(a):
            front[a, b] = front[b, a]


@leaf_kernel
def _eliminate_unknown(front: FloatArray, unknown: int, ridge: float, rule: FloatArray) -> None:
    """Minimise over one unknown. Its optimum is then −rule · (the other unknowns, 1)."""
    # The floor only acts when a guess frees so many samples that the drift is undetermined.
    pivot = front[unknown, unknown] + ridge
    inverse = 1.0 / select_lanes(pivot < 1e-12, 1e-12, pivot)
    for b in range(_FRONT + 1):
        rule[b] = front[unknown, b] * inverse
        front[unknown, b] = 0.0
    rule[unknown] = 0.0
    for a in range(_FRONT):
        factor = front[a, unknown]
        front[a, unknown] = 0.0
        for b in range(_FRONT + 1):
            front[a, b] -= factor * rule[b]


@leaf_kernel
def _run_forward_pass(
    problem: CvxEdaProblem,
    stiffness: FloatArray,
    gains: FloatArray,
    rules: FloatArray,
    state: FloatArray,
    out: Solution,
) -> None:
    """Simulate from rest, applying the gains and rules of the backward pass."""
    pole0, pole1, gain0, gain1, direct = problem.modes
    for a in range(_FRONT + 1):
        state[a] = 1.0 if a == _FRONT else 0.0
    for rule in range(_LAST_UNKNOWNS - 1, -1, -1):
        state[_OLDEST_SPLINE + 1 + rule] = _apply_rule(rules[rule], state)
    out.weights[0], out.weights[1] = state[4], state[5]
    for span in range(len(problem.gram)):
        state[2], state[3], state[4] = state[3], state[4], state[5]
        state[5] = _apply_rule(rules[span + _LAST_UNKNOWNS], state)
        if span + 2 < problem.spline_count:
            out.weights[span + 2] = state[5]
        mode0, mode1 = state[0], state[1]
        w = (state[2], state[3], state[4], state[5], state[6], state[7], 1.0)
        first = span * problem.knot_samples
        for index in range(first, min(problem.sample_count, first + problem.knot_samples)):
            i = np.uint64(index)
            driver = 0.0
            if not all_lanes(stiffness[i] == np.inf):
                driver = 0.0 - _compute_dot_product(_get_row(gains, i, 2, gains[i, 8]), w)
                driver -= gains[i, 0] * mode0 + gains[i, 1] * mode1
            out.tonic[i] = _compute_dot_product(_get_row(problem.basis, i, 0, 0.0), w)
            out.driver[i] = driver
            out.phasic[i] = mode0 + mode1 + direct * driver
            mode0, mode1 = pole0 * mode0 + gain0 * driver, pole1 * mode1 + gain1 * driver
        # Without a driver, the modes would decay into denormals, which are very slow.
        state[0] = select_lanes(mode0 * mode0 > 1e-200, mode0, 0.0)
        state[1] = select_lanes(mode1 * mode1 > 1e-200, mode1, 0.0)
    out.weights[-2], out.weights[-1] = state[6], state[7]


@leaf_kernel
def _apply_rule(rule: FloatArray, state: FloatArray) -> float:
    value = 0.0
    for b in range(_FRONT + 1):
        value -= rule[b] * state[b]
    return value


@leaf_kernel
def _get_row(matrix: FloatArray, i: int | np.uint64, j: int, last: float) -> _Row:
    return (
        matrix[i, j],
        matrix[i, j + 1],
        matrix[i, j + 2],
        matrix[i, j + 3],
        matrix[i, j + 4],
        matrix[i, j + 5],
        last,
    )


@leaf_kernel
def _combine_rows(a: float, x: _Row, b: float, y: _Row) -> _Row:
    return (
        a * x[0] + b * y[0],
        a * x[1] + b * y[1],
        a * x[2] + b * y[2],
        a * x[3] + b * y[3],
        a * x[4] + b * y[4],
        a * x[5] + b * y[5],
        a * x[6] + b * y[6],
    )


@leaf_kernel
def _compute_dot_product(x: _Row, y: _Row) -> float:
    head = x[0] * y[0] + x[1] * y[1] + x[2] * y[2]
    return head + (x[3] * y[3] + x[4] * y[4] + x[5] * y[5] + x[6] * y[6])
