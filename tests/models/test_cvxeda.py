import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from eccrine.devices.simulator import Stage, simulate
from eccrine.models import SolveError, decompose
from eccrine.models.eda.cvxeda import solver
from eccrine.models.eda.cvxeda.decomposer import Decomposer
from eccrine.models.eda.cvxeda.problem import CvxEdaProblem
from tests.helpers.support import (
    load_real_recordings,
    make_eda,
    sample_real_windows,
    solve_with_reference,
)


@pytest.mark.parametrize(("rate_hz", "count"), [(4, 250), (8, 200), (25, 60)])
def test_real_windows_agree_with_the_reference(data, rate_hz, count):
    for eda, deviation in sample_real_windows(data, rate_hz, count):
        actual, expected = decompose(eda, rate_hz), solve_with_reference(eda, rate_hz)
        np.testing.assert_allclose(actual[:2], expected[:2], rtol=0, atol=1e-3 * deviation)


@given(
    rate_hz=st.sampled_from([2, 4, 5.12, 15, 32]),
    duration_s=st.floats(3, 130),
    scale=st.sampled_from([0.02, 1, 20]),
    seed=st.integers(0, 1000),
)
def test_any_length_rate_and_scale_agree_with_the_reference(rate_hz, duration_s, scale, seed):
    eda = scale * simulate([Stage("stress", duration_s)], rate_hz, seed).values
    actual, expected = decompose(eda, rate_hz), solve_with_reference(eda, rate_hz)
    np.testing.assert_allclose(actual[:2], expected[:2], rtol=0, atol=1e-4 * scale)
    assert actual.driver.min() >= 0


@pytest.mark.parametrize("rate_hz", [4, 25])
def test_a_long_recording_agrees_with_the_reference(data, rate_hz):
    eda = load_real_recordings(data, rate_hz)[0][: 700 * rate_hz]
    actual, expected = decompose(eda, rate_hz), solve_with_reference(eda, rate_hz)
    np.testing.assert_allclose(actual[:2], expected[:2], rtol=0, atol=1e-3 * eda.std())


def test_the_interior_point_path_agrees_with_the_reference():
    # Smooth and fast, so neighbouring samples are nearly interchangeable and pivoting stalls.
    eda = make_eda(100, 40, [(10, 0.5), (25, 1.0)], noise=0).values
    eda += 0.1 * np.sin(np.arange(len(eda)) / 150)
    np.testing.assert_allclose(
        decompose(eda, 100)[:2], solve_with_reference(eda, 100)[:2], atol=1e-3 * eda.std()
    )


def test_every_window_of_a_fast_recording_is_optimal(data):
    # Among these are some where pivoting cycles, and some where it converges slowly.
    decomposer, previous, errors = Decomposer(1500, 25), None, []
    eda = load_real_recordings(data, 25)[0]
    windows = sliding_window_view(eda, 1500)[::50].copy()

    def is_optimal(solution):
        return np.abs(np.minimum(solution.driver, solution.slack)).max() < 1e-10

    for window in windows:
        guess = previous.driver[50:] if previous else np.empty(0)
        optimum = solver.solve_batch(decomposer.problem, window[None], guess)
        previous = decomposer.solve(window, previous, 50)
        if not is_optimal(optimum):
            errors.append(np.abs(previous.phasic - solve_with_reference(window, 25)[1]).max())
            optimum = solver.solve_batch(decomposer.problem, window[None], optimum.driver[0])
        np.testing.assert_allclose(
            previous.phasic, optimum.phasic[0], rtol=0, atol=1e-3 * eda.std()
        )
    assert 0 < len(errors) < 0.02 * len(windows)
    # Not the maximum: on some processors the reference does not converge on one of these windows.
    assert np.quantile(errors, 0.9) < 1e-3 * eda.std()


def test_warm_start_does_not_change_the_solution():
    eda = simulate([Stage("stress", 100)], 4).values
    decomposer, previous = Decomposer(240, 4), None
    for start in range(0, 160, 4):
        window = eda[start : start + 240]
        previous = decomposer.solve(window, previous, hop_samples=4)
        np.testing.assert_allclose(previous, decompose(window, 4), rtol=0, atol=1e-6)
    from_dense_guess = solver.solve_batch(decomposer.problem, window[None], np.ones(240))
    np.testing.assert_allclose(from_dense_guess.phasic[0], previous.phasic, rtol=0, atol=1e-6)


def test_failed_solve_raises_and_does_not_affect_the_next(monkeypatch):
    eda = make_eda(4).values[200:440]
    decomposer, solve = Decomposer(240, 4), solver.solve_batch

    def solve_incorrectly(*args):
        return solver.Solution(*(x + 1e6 for x in solve(*args)))

    with monkeypatch.context() as patch:
        patch.setattr(solver, "solve_batch", solve_incorrectly)
        with pytest.raises(SolveError, match="maximum iterations"):
            decomposer.solve(eda)
    np.testing.assert_allclose(decomposer.solve(eda), decompose(eda, 4), rtol=0, atol=1e-9)


def test_a_constant_is_all_tonic():
    tonic, phasic, _ = decompose([3] * 240, 4)
    np.testing.assert_allclose([tonic - 3, phasic], 0, atol=1e-8)


@pytest.mark.parametrize(
    ("eda", "rate_hz", "cause"),
    [
        ([0.01, 0.2, 0.01], 32, "must last"),
        ([], 4, "must last"),
        ([1.0] * 20 + [np.nan], 4, "sample 20"),
        (np.ones((40, 2)), 4, "one-dimensional"),
        (np.ones(40), 0, "rate_hz"),
        (np.ones(40), np.nan, "rate_hz"),
    ],
)
def test_invalid_input_raises_value_error_with_cause(eda, rate_hz, cause):
    with pytest.raises(ValueError, match=cause):
        decompose(eda, rate_hz)


@pytest.mark.parametrize(("rate_hz", "row_count"), [(4, 1), (4, 61), (8, 10), (25, 2)])
def test_lanes_give_the_scalar_solution(rate_hz, row_count):
    eda = simulate([Stage("stress", 47)], rate_hz).values
    problem = CvxEdaProblem.build(len(eda), rate_hz)
    signals = eda + np.random.default_rng(0).normal(0, 0.02, (row_count, len(eda)))
    guess = decompose(eda, rate_hz).driver
    expected = solver.solve_batch(problem, signals, guess)[:3]
    np.testing.assert_allclose(solver.solve_in_lanes(problem, signals, guess), expected, atol=1e-6)


def test_missing_samples_are_filled_by_a_fit_that_ignores_them():
    eda = make_eda(4, 60, [(10, 0.3), (30, 0.5)]).values
    problem, is_missing = CvxEdaProblem.build(240, 4), np.zeros(240, bool)
    is_missing[[7, 42, *range(126, 146)]] = True
    filled = solver.fill_missing_samples(
        problem, np.where(is_missing, 99.0, eda), is_missing, np.empty(0)
    )
    np.testing.assert_array_equal(filled[~is_missing], eda[~is_missing])
    np.testing.assert_allclose(filled, eda, atol=0.02)
    # No residual at those samples is the optimality condition of the fit without them.
    tonic, phasic, _ = solve_with_reference(filled, 4)
    np.testing.assert_allclose((tonic + phasic)[is_missing], filled[is_missing], atol=1e-4)
