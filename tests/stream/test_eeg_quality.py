import numpy as np
import pytest

from eccrine.devices.formats.loader import read_recording
from eccrine.devices.simulator import ELECTRODES, Stage, simulate_eeg
from eccrine.models.feature_config import FeatureConfig
from eccrine.stream.preprocessing.signal_input import SignalInput
from eccrine.stream.processors.base import ReportOptions
from eccrine.stream.processors.eeg import EegProcessor
from eccrine.stream.processors.eeg_quality import ELECTRODE_CAUSES
from tests.helpers.invalid_signals import generate_invalid_eeg


def get_reasons(values, rate_hz, chunk_size=10**9):
    """The reason for each complete window, or None where it is valid."""
    electrodes, times_s = ELECTRODES[: values.shape[1]], np.arange(len(values)) / rate_hz
    signal_input = SignalInput("eeg", rate_hz, electrodes)
    track = EegProcessor(FeatureConfig(window_s=20, electrodes=electrodes), ReportOptions())
    parts = (slice(k, k + chunk_size) for k in range(0, len(values), chunk_size))
    chunks = (signal_input.push(times_s[part], values[part]) for part in parts)
    results = [
        result for timed in chunks if timed for result in track.process_samples(signal_input, timed)
    ]
    return [x.rejection and x.rejection.reason for x in results if x.elapsed_s >= 20]


@pytest.mark.parametrize(("rate_hz", "electrode_count"), [(128, 14), (250, 2), (500, 4)])
def test_invalid_eeg_is_rejected_with_its_cause(rate_hz, electrode_count):
    for kind, (values, fault) in generate_invalid_eeg(rate_hz, electrode_count).items():
        reasons = get_reasons(values, rate_hz)
        assert reasons and all(ELECTRODE_CAUSES[fault][1] in (x or "") for x in reasons), kind


def test_reason_names_every_bad_electrode():
    eeg, rng = simulate_eeg([Stage("rest", 22)], 256), np.random.default_rng(1)
    values = eeg.values
    values[:, :5] = 0
    values[:, 5] = 2000 * np.sin(2 * np.pi * 60 * eeg.times_s) + rng.normal(0, 2, len(values))
    values[:, 6] = rng.normal(0, 20, len(values))
    values[:, 7] = values[:, 8]
    assert get_reasons(values, 256)[-1].split("; ") == [
        "the signal at AF3, F7, F3, FC5, T7 is flat, railed or not in µV",
        "the signal at P7 is only mains hum, so it has no contact",
        "the signal at O1 is white noise, not EEG",
        "the signal at O2, P8 is bridged to another electrode",
    ]


def test_hum_verdict_does_not_depend_on_chunk_size_and_recovers():
    eeg = simulate_eeg([Stage("rest", 60)], 128, electrodes=ELECTRODES[:2])
    envelope = 5000 * np.exp(-(((eeg.times_s - 30) / 5) ** 2))
    values = eeg.values + (envelope * np.sin(2 * np.pi * 50 * eeg.times_s))[:, None]
    values[100] = np.nan
    expected = get_reasons(values, 128)
    assert "mains hum" in expected[10] and expected[-1] is None
    assert get_reasons(values, 128, 37) == expected


@pytest.mark.parametrize("hum_uv", [0, 500])
def test_raw_consumer_eeg_with_hum_is_valid(data, hum_uv):
    eeg = read_recording(data / "device-files/muse/data_2017-09-13-15.55.05.csv").signals["eeg"]
    values = (
        eeg.values + hum_uv * np.sin(2 * np.pi * 50 * np.arange(len(eeg.values)) / 256)[:, None]
    )
    assert set(get_reasons(values, 256)) == {None}
