import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from eccrine.core.rejection import Rejection
from eccrine.models.feature_config import FeatureConfig
from eccrine.stream.preprocessing import filters
from eccrine.stream.preprocessing.ring_buffer import RingBuffer
from eccrine.stream.preprocessing.signal_input import SignalInput
from eccrine.stream.preprocessing.windows import Windower
from eccrine.stream.processors.eda_levels import EdaLevelValidator


def cut_windows(rate_hz, timestamps_s, values):
    signal_input = SignalInput("eda", rate_hz, create_validators=lambda x: [EdaLevelValidator(x)])
    # These tests measure resampling with sinusoids, which the full validation rejects as not EDA.
    timed = signal_input.push(timestamps_s, values)
    design = filters.design_eda_filter(signal_input.rate_hz, 4.0)
    windower = Windower(FeatureConfig(), signal_input.rate_hz, 4.0, design, timed.times_s[0])
    windower.gaps = signal_input.gaps
    return windower, list(windower.push(timed, timed.values[:, None]))


def make_sinusoid(times_s):
    return 2 + 0.5 * np.sin(2 * np.pi * 0.1 * times_s)


def assert_matches_sinusoid(windower, window, atol):
    times_s = window.elapsed_s - 60 + np.arange(240) / 4 - windower.delay_s
    np.testing.assert_allclose(window.samples[0], make_sinusoid(times_s), rtol=0, atol=atol)


@given(st.lists(st.integers(0, 30), max_size=20))
def test_the_ring_holds_the_newest_samples(sizes):
    ring, all_values = RingBuffer(7), np.zeros(7)
    for size in sizes:
        chunk = len(all_values) + np.arange(size, dtype=float)
        ring.extend(chunk[:, None])
        all_values = np.append(all_values, chunk)
        np.testing.assert_array_equal(ring.read()[0], all_values[-7:])


@given(grid_hz=st.floats(2, 32), ratio=st.floats(1.02, 500))
def test_eda_filter_equals_scipy_cheby2(grid_hz, ratio):
    rate_hz, noise = grid_hz * ratio, np.random.default_rng(0).normal(size=5000)
    actual = filters.design_eda_filter(rate_hz, grid_hz).sections
    expected = signal.cheby2(8, 60, grid_hz / 2, fs=rate_hz, output="sos")
    np.testing.assert_allclose(
        signal.sosfilt(actual, noise), signal.sosfilt(expected, noise), atol=1e-9
    )


@given(rate_hz=st.floats(2, 2000) | st.floats(2, 10))
def test_any_rate_is_resampled_causally(rate_hz):
    times_s = np.arange(int(70 * rate_hz) + 1) / rate_hz
    windower, windows = cut_windows(rate_hz, times_s, make_sinusoid(times_s))
    assert [w.elapsed_s for w in windows] == list(range(1, 71))
    assert all(w.t < w.elapsed_s + 1e-5 for w in windows)
    assert_matches_sinusoid(windower, windows[-1], atol=0.01)


@pytest.mark.parametrize(
    ("rate_hz", "tone_hz"), [(8, 3.9), (15, 2.05), (51.2, 8.1), (1000, 50), (2000, 60.1)]
)
def test_a_tone_above_the_grid_s_nyquist_frequency_does_not_alias(rate_hz, tone_hz):
    times_s = np.arange(int(90 * rate_hz)) / rate_hz
    _, windows = cut_windows(rate_hz, times_s, 2 + np.sin(2 * np.pi * tone_hz * times_s))
    assert np.abs(windows[-1].samples - 2).max() < 1.1e-3


def test_signal_at_the_grid_rate_is_unchanged():
    values = np.random.default_rng(0).uniform(1, 1.1, 400)
    _, windows = cut_windows(4, 1.7e9 + 0.1 + np.arange(400) / 4, values)
    np.testing.assert_array_equal(windows[-1].samples[0], values[-240:])


def test_a_drifting_jittery_clock_is_followed():
    times_s = np.arange(600 * 129) / 129
    timestamps_s = times_s + np.random.default_rng(0).uniform(-0.03, 0.03, len(times_s))
    timestamps_s[0] = 0
    windower, windows = cut_windows(130, timestamps_s, make_sinusoid(times_s))
    assert not any(isinstance(w.samples, Rejection) for w in windows[60:])
    assert_matches_sinusoid(windower, windows[-1], atol=0.02)


def test_bursts_stamped_on_arrival_are_not_gaps():
    times_s = np.arange(100 * 130) / 130
    windower, windows = cut_windows(
        130, np.arange(len(times_s)) // 73 * 73 / 130, make_sinusoid(times_s)
    )
    assert windower.gaps == 0
    assert not any(isinstance(w.samples, Rejection) for w in windows[60:])


@pytest.mark.parametrize(("true_hz", "declared_hz"), [(4, 25), (25, 4), (110, 200)])
def test_a_wrongly_declared_rate_gives_no_window(true_hz, declared_hz):
    times_s = np.arange(200 * true_hz) / true_hz
    _, windows = cut_windows(declared_hz, times_s, make_sinusoid(times_s))
    assert all(isinstance(w.samples, Rejection) for w in windows)
    assert "declared rate" in windows[-1].samples.reason


@pytest.mark.parametrize("start_s", [np.nan, np.inf, 1.8e12])
def test_invalid_timestamps_are_reported(start_s):
    times_s = np.arange(400) / 4
    _, windows = cut_windows(4, start_s + times_s, make_sinusoid(times_s))
    assert (windows[-1].samples.status, windows[-1].t) == ("bad_signal", 0)
    assert "time stamps" in windows[-1].samples.reason


@pytest.mark.parametrize("jump_s", [10, 1e5, 1e9, -500])
def test_elapsed_time_is_monotonic_across_a_clock_jump(jump_s):
    times_s = np.arange(150 * 8) / 8
    windower, windows = cut_windows(8, times_s + jump_s * (times_s >= 80), make_sinusoid(times_s))
    assert len(windows) <= 151
    assert np.diff([w.elapsed_s for w in windows]).min() > 0
    is_gap = 0 < jump_s < 1e9
    assert windows[-1].elapsed_s == 150 + jump_s * is_gap
    assert [w.samples.status for w in windows[81:139]] == ["bad_signal"] * 58
    assert not isinstance(windows[-1].samples, Rejection)
    assert windower.gaps == is_gap


def test_quiet_skin_on_a_coarse_converter_is_not_flat():
    times_s = np.arange(300 * 8) / 8
    noise = np.random.default_rng(0).normal(0, 0.0003, len(times_s))
    _, windows = cut_windows(8, times_s, np.round((0.2 + 0.0003 * times_s + noise) / 0.003) * 0.003)
    assert not any(isinstance(w.samples, Rejection) for w in windows[100:])


def test_leading_zeros_are_reported_as_warming_up():
    values = make_sinusoid(np.arange(400) / 4)
    values[:2] = 0
    _, windows = cut_windows(4, np.arange(400) / 4, values)
    assert {w.samples.status for w in windows[:60]} == {"warming_up"}
    np.testing.assert_array_equal(windows[60].samples[0], values[4:244])
