import numpy as np
import pytest

from eccrine.devices.lsl.clock_offset import ClockOffsetEstimator

NOW_S, UNIX_S = 71_359.0, 1_688_462_154.0


def simulate_arrivals(
    first_s, duration_s, *, burst_s=0.25, delay_s=0.03, drift=0.0, speed=1.0, reset_s=None
):
    """The clock, and the error of each burst's moved stamp once the offset is known."""
    clock, rng, errors_s = ClockOffsetEstimator(), np.random.default_rng(0), []
    for true_s in np.arange(0, duration_s, burst_s):
        timestamp_s = first_s + true_s * (1 + drift)
        if reset_s is not None and true_s >= reset_s:
            timestamp_s = true_s - reset_s
        arrived_s = NOW_S + true_s / speed + delay_s + rng.exponential(0.02)
        clock.observe(np.array([timestamp_s - burst_s / 2, timestamp_s]), arrived_s, NOW_S - UNIX_S)
        if clock.offset_s is not None:
            errors_s.append(timestamp_s + clock.offset_s - NOW_S - true_s)
    return clock, np.array(errors_s)


def test_unix_offset_is_exact_at_any_latency():
    clock, errors_s = simulate_arrivals(UNIX_S, 60, delay_s=1.5)
    assert "Unix" in clock.warning and len(errors_s) == 240
    assert np.abs(errors_s).max() < 1e-3


@pytest.mark.parametrize("first_s", [3.0, 5e5, UNIX_S + 3600, UNIX_S - 20])
@pytest.mark.parametrize(("burst_s", "drift"), [(0.25, 2e-4), (0.56, -2e-4), (1.5, 0)])
def test_a_drifting_device_clock_stays_within_100_ms_for_an_hour(first_s, burst_s, drift):
    clock, errors_s = simulate_arrivals(first_s, 3600, burst_s=burst_s, drift=drift)
    assert "foreign clock" in clock.warning and len(errors_s) > 3597 / burst_s
    assert np.abs(errors_s).max() < 0.1


def test_offset_recovers_after_device_clock_reset():
    _, errors_s = simulate_arrivals(9000.0, 100, reset_s=50)
    assert np.abs(errors_s[-100:]).max() < 0.1


@pytest.mark.parametrize(
    ("first_s", "speed"), [(NOW_S, 1), (NOW_S, 30), (1000.0, 1.3), (1000.0, 500), (NOW_S - 600, 30)]
)
def test_local_clock_and_backlog_get_zero_offset(first_s, speed):
    clock, _ = simulate_arrivals(first_s, 600, speed=speed)
    assert (clock.offset_s, clock.warning) == (0, None)


def test_constant_lag_after_backlog_causes_warning():
    clock = ClockOffsetEstimator()
    clock.observe(np.arange(1000.0, 1120), NOW_S, NOW_S - UNIX_S)
    for k in range(25):
        clock.observe(np.array([1120.0 + k]), NOW_S + 1 + k, NOW_S - UNIX_S)
    assert clock.offset_s == 0 and "cannot be aligned" in clock.warning


def test_single_sample_bursts_are_classified_within_probe_time():
    clock = ClockOffsetEstimator()
    for burst in range(3):
        for k in range(73):
            timestamp_s = (73 * burst + k) / 130
            clock.observe(
                np.array([timestamp_s]), NOW_S + 73 * (burst + 1) / 130 + k * 1e-4, -UNIX_S
            )
    assert clock.offset_s == pytest.approx(NOW_S, abs=0.1)
