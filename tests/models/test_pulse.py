"""PPG heart rate and beats, on synthetic signals with known beat times."""

import numpy as np
import pytest

from eccrine.models.pulse.monitor import PulseMonitor
from eccrine.models.uniform_grid import DELAY_S, UniformGrid


def simulate_ppg(beats_s, duration_s, rate_hz=64):
    """Return times and a pulse wave whose upstroke is steepest at `beats_s`."""
    times_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    lags_s = (times_s[:, None] - beats_s).clip(-2, 5)
    ppg = (np.exp(-lags_s / 0.35) / (1 + np.exp(-lags_s / 0.025))).sum(axis=1)
    return times_s, ppg + 0.005 * np.random.default_rng(0).normal(size=len(times_s))


def simulate_running(duration_s=90):
    """Return times, PPG at 128 bpm under a larger artifact at 162 steps/min, and acceleration."""
    times_s, ppg = simulate_ppg(np.arange(0, duration_s, 60 / 128), duration_s)
    step, stride = 2 * np.pi * 2.7 * times_s, np.pi * 2.7 * times_s
    acceleration_g = np.column_stack([0.8 * np.sin(step), 0.4 * np.sin(stride), 1 + 0 * step])
    return times_s, ppg + np.sin(step + 1) + 0.7 * np.sin(stride + 2), acceleration_g


def estimate_hops(times_s, ppg, acceleration_g=None):
    monitor = PulseMonitor()
    monitor.push_ppg(times_s, ppg)
    if acceleration_g is not None:
        monitor.push_acceleration(times_s, acceleration_g)
    monitor.process(times_s[-1])
    return [monitor.estimate(end_s) for end_s in range(int(times_s[-1]) + 1)]


def get_rates(estimates):
    return np.array([estimate.bpm for estimate in estimates], float)


@pytest.mark.parametrize("bpm", [40, 55, 75, 120, 185])
@pytest.mark.parametrize(
    ("rate_hz", "gain", "offset"), [(25, -3e4, 1e7), (64, 1, 0), (500, 1e-6, 2)]
)
def test_rate_is_independent_of_sampling_polarity_and_scale(bpm, rate_hz, gain, offset):
    times_s, ppg = simulate_ppg(np.arange(0.3, 30, 60 / bpm), 30, rate_hz)
    assert get_rates(estimate_hops(times_s, gain * ppg + offset))[18:] == pytest.approx(bpm, abs=1)


@pytest.mark.parametrize("gain", [1, -1])
def test_beats_intervals_and_rmssd_match_simulation(gain):
    beats_s = np.cumsum(0.85 + 0.05 * np.sin(1.3 * np.arange(110)))
    times_s, ppg = simulate_ppg(beats_s, 90)
    estimates = estimate_hops(times_s, gain * ppg)[20:]
    found_s = np.concatenate([estimate.beats_s for estimate in estimates])
    intervals_s = np.concatenate([estimate.intervals_s for estimate in estimates])
    indices = abs(beats_s - found_s[0]).argmin() + np.arange(len(found_s))
    assert len(found_s) > 80
    assert found_s == pytest.approx(beats_s[indices], abs=0.03)
    assert intervals_s == pytest.approx(np.diff(beats_s)[indices - 1], abs=0.008)
    expected_ms = 1000 * np.sqrt(np.mean(np.diff(beats_s, 2) ** 2))
    assert estimates[-1].rmssd_ms == pytest.approx(expected_ms, abs=2.5)


def test_premature_beat_is_excluded_from_rmssd():
    beats_s = np.arange(0.5, 70, 0.9)
    beats_s[50] -= 0.25
    estimates = estimate_hops(*simulate_ppg(beats_s, 70))
    assert not np.concatenate([estimate.normal for estimate in estimates[44:49]]).all()
    assert estimates[-1].rmssd_ms < 8


def test_rate_survives_missing_samples_and_no_interval_spans_a_gap():
    times_s, ppg = simulate_ppg(np.arange(0.3, 60, 0.8), 60)
    ppg[np.random.default_rng(1).random(len(ppg)) < 0.1] = np.nan
    ppg[(times_s > 30) & (times_s < 35)] = np.nan
    estimates = estimate_hops(times_s, ppg)
    assert get_rates(estimates)[15:] == pytest.approx(75, abs=3)
    assert np.nanmax(np.concatenate([estimate.intervals_s for estimate in estimates])) < 0.85


def test_acceleration_separates_pulse_from_cadence():
    assert get_rates(estimate_hops(*simulate_running()))[40:] == pytest.approx(128, abs=3)


@pytest.mark.parametrize(
    ("kind", "reason"),
    [("white", "no pulse"), ("brown", "no pulse"), ("constant", "flat"), ("nan", "missing")],
)
def test_signal_without_pulse_gives_no_rate_and_no_beats(kind, reason):
    white = np.random.default_rng(2).normal(size=300 * 50)
    ppg = {"white": white, "brown": white.cumsum(), "constant": 0 * white + 1234.567}
    estimates = estimate_hops(np.arange(len(white)) / 50, ppg.get(kind, np.nan * white))
    assert all(estimate.bpm is None and not len(estimate.beats_s) for estimate in estimates)
    assert reason in estimates[-1].reason


@pytest.mark.parametrize("noise_level", [0, 0.05, np.nan])
def test_rate_stops_when_sensor_is_removed_and_returns_with_it(noise_level):
    times_s, ppg = simulate_ppg(np.arange(0.3, 100, 0.8), 100)
    is_off = (times_s > 30) & (times_s < 70)
    ppg[is_off] = noise_level * np.random.default_rng(3).normal(size=is_off.sum())
    rates_bpm = get_rates(estimate_hops(times_s, ppg))
    assert np.isnan(rates_bpm[42:70]).all()
    assert rates_bpm[90:] == pytest.approx(75, abs=1)


@pytest.mark.parametrize("seed", range(3))
def test_estimates_are_independent_of_chunks_and_later_samples(seed):
    times_s, ppg, acceleration_g = simulate_running(150)
    rng = np.random.default_rng(seed)
    ppg[rng.integers(len(ppg), size=400)] = ppg[3000:3100] = np.nan
    monitor, ppg_count, motion_count, estimates = PulseMonitor(), 0, 0, []
    for end_s in range(150):
        while ppg_count <= 64 * end_s:
            chunk = slice(ppg_count, ppg_count := ppg_count + rng.integers(1, 40**seed + 1))
            monitor.push_ppg(times_s[chunk], ppg[chunk])
        while motion_count <= 64 * end_s:
            chunk = slice(motion_count, motion_count := motion_count + rng.integers(1, 90))
            monitor.push_acceleration(times_s[chunk], acceleration_g[chunk])
        estimates.append(monitor.estimate(end_s))
    assert estimates[-1].bpm is not None
    np.testing.assert_equal(estimates, estimate_hops(times_s, ppg, acceleration_g))


def test_clock_jump_restarts_tracking():
    times_s, ppg = simulate_ppg(np.arange(0.3, 30, 0.8), 30)
    monitor = PulseMonitor()
    for start_s in (-10, 1.7e9):
        monitor.push_ppg(start_s + times_s, ppg)
        assert monitor.estimate(start_s + 29).bpm == pytest.approx(75, abs=1)


def test_grid_cells_of_a_ramp_equal_their_centre_times():
    times_s, grid = np.cumsum(np.random.default_rng(4).uniform(0.01, 0.1, 200)), UniformGrid(16, 1)
    grid.push(times_s, times_s[:, None])
    assert grid.read(2, 3)[0] == pytest.approx(1 - DELAY_S + (np.arange(48) + 0.5) / 16)


def test_acceleration_with_two_axes_raises_value_error():
    with pytest.raises(ValueError, match=r"shape \(5, 3\)"):
        PulseMonitor().push_acceleration(np.arange(5.0), np.zeros((5, 2)))
