"""Movement level, exercise and stillness, on synthetic acceleration."""

import numpy as np
import pytest

from eccrine.models.activity import ActivityMonitor


def simulate_rest(duration_s, rate_hz=32):
    times_s = np.arange(duration_s * rate_hz) / rate_hz
    return times_s, np.random.default_rng(0).normal((0, 0, 1), 0.003, (len(times_s), 3))


def estimate_hops(times_s, acceleration_g):
    monitor = ActivityMonitor()
    monitor.push(times_s, acceleration_g)
    return [monitor.estimate(end_s) for end_s in range(int(times_s[-1]) + 1)]


@pytest.mark.parametrize("rate_hz", [10, 32, 200])
@pytest.mark.parametrize(("amplitude_g", "cadence_hz"), [(0.08, 1.2), (0.3, 1.8), (1.2, 2.7)])
def test_periodic_movement_is_exercise_while_it_lasts(rate_hz, amplitude_g, cadence_hz):
    times_s, acceleration_g = simulate_rest(150, rate_hz)
    is_moving = (times_s > 30) & (times_s < 90)
    acceleration_g[:, 0] += is_moving * amplitude_g * np.sin(2 * np.pi * cadence_hz * times_s)
    estimates = estimate_hops(times_s, acceleration_g)
    assert not any(estimate.is_exercise for estimate in estimates[:31] + estimates[130:])
    assert all(estimate.is_exercise for estimate in estimates[39:91])
    assert estimates[60].level_g == pytest.approx(amplitude_g / np.sqrt(2), rel=0.3)


def test_under_five_percent_of_irregular_gesturing_is_exercise():
    times_s, acceleration_g = simulate_rest(900)
    rng = np.random.default_rng(1)
    for centre_s in np.cumsum(rng.exponential(1.2, 750)):
        shape = np.exp(-(((times_s - centre_s) / rng.uniform(0.1, 0.6)) ** 2))
        acceleration_g += np.outer(shape, rng.normal(0, 0.3, 3))
    estimates = estimate_hops(times_s, acceleration_g)
    assert np.mean([estimate.is_exercise for estimate in estimates]) < 0.05


def test_stillness_needs_20_s_without_movement_or_tilt():
    times_s, acceleration_g = simulate_rest(100)
    acceleration_g[:, 1] += 0.01 * (times_s - 70).clip(0)
    estimates = estimate_hops(times_s, acceleration_g)
    assert [estimates[end_s].is_still for end_s in (15, 69, 80)] == [False, True, False]


def test_missing_samples_give_no_level_and_no_stillness():
    times_s, acceleration_g = simulate_rest(100)
    acceleration_g[times_s > 70] = np.nan
    assert estimate_hops(times_s, acceleration_g)[-1] == (None, False, 0)


def test_estimates_are_independent_of_chunks_and_later_samples():
    times_s, acceleration_g = simulate_rest(60)
    acceleration_g[:, 0] += (times_s > 20) * np.sin(12 * times_s)
    acceleration_g[900:1000] = np.nan
    monitor, estimates = ActivityMonitor(), []
    for index, time_s in enumerate(times_s):
        monitor.push(times_s[index : index + 1], acceleration_g[index : index + 1])
        if time_s % 1 == 0:
            estimates.append(monitor.estimate(time_s))
    assert estimates == estimate_hops(times_s, acceleration_g)
    batch = ActivityMonitor()
    batch.push(times_s, acceleration_g)
    assert batch.estimate(59) == estimates[-1]
