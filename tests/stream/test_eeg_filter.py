import numpy as np
import pytest
from scipy import signal

from eccrine.stream.preprocessing.filters import design_eeg_filter


@pytest.mark.parametrize("rate_hz", [100, 110, 125, 128, 200, 256, 500, 2048, 16384])
def test_eeg_filter_equals_scipy(rate_hz):
    order, _ = signal.ellipord(45, 49, 0.1, 60, fs=rate_hz)
    highpass = signal.butter(4, 4, "highpass", fs=rate_hz, output="sos")
    lowpass = signal.ellip(order, 0.1, 60, 45, fs=rate_hz, output="sos")
    noise = np.random.default_rng(0).normal(size=2 * rate_hz)
    np.testing.assert_allclose(
        signal.sosfilt(design_eeg_filter(rate_hz, 128).sections, noise),
        signal.sosfilt(np.vstack([highpass, lowpass]), noise),
        rtol=0,
        atol=1e-9,
    )
