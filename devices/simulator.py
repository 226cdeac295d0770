"""A simulated wearer, for the demo and for tests. It models no real person."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.signals import SIGNAL_SPECS, Recording, Signal, SignalKind

ELECTRODES = (
    *("AF3", "F7", "F3", "FC5", "T7", "P7", "O1"),
    *("O2", "P8", "T8", "FC6", "F4", "F8", "AF4"),
)


class _Physiology(NamedTuple):
    scr_per_min: float
    scr_amplitude_us: float  # the median
    tonic_rise_us: float
    heart_rate_bpm: float
    respiratory_modulation: float  # of the beat interval, as a fraction
    background_uv: float
    alpha_uv: float
    stride_g: float  # the amplitude of the wrist's acceleration


_PHYSIOLOGY = {
    "rest": _Physiology(0.6, 0.04, 0.0, 70.0, 0.05, 7.0, 9.0, 0.0),
    "stress": _Physiology(10.0, 0.25, 1.2, 88.0, 0.02, 7.5, 3.5, 0.0),
    "exercise": _Physiology(8.0, 0.2, 2.0, 130.0, 0.01, 8.0, 4.0, 0.8),
}
_TONIC_TIME_CONSTANT_S = 60.0
_EDA_NOISE_US = 0.002
# P, Q, R, S and T: the delay from the R wave in s, the width in s, and the height in mV.
_ECG_WAVES = (
    (-0.18, 0.025, 0.12),
    (-0.03, 0.01, -0.1),
    (0, 0.011, 1),
    (0.03, 0.01, -0.2),
    (0.25, 0.05, 0.25),
)
_PPG_WAVES = ((0.3, 0.07, 1.0), (0.5, 0.1, 0.35))  # systolic and diastolic, as above
_STEP_RATE_HZ = 2.7


class Stage(NamedTuple):
    """A period in one state. `label` is "rest", "stress" or "exercise"."""

    label: str
    duration_s: float


def simulate_response(times_s: FloatArray, onset_s: float, amplitude: float) -> FloatArray:
    """Return a Bateman-shaped skin conductance response at `times_s`, peaking at `amplitude`."""
    slow_s, fast_s = 2.0, 0.7
    peak_s = np.log(slow_s / fast_s) * slow_s * fast_s / (slow_s - fast_s)
    age_s = np.append(np.maximum(times_s - onset_s, 0), peak_s)
    shape = np.exp(-age_s / slow_s) - np.exp(-age_s / fast_s)
    scaled: FloatArray = amplitude * shape[:-1] / shape[-1]
    return scaled


def simulate(stages: Sequence[Stage], rate_hz: float = 16.0, seed: int = 0) -> Signal:
    """Return EDA in µS whose level, response rate and response size follow `stages`."""
    rng, times_s = np.random.default_rng(seed), _create_times(stages, rate_hz)
    eda = rng.uniform(1.0, 3.0) + rng.normal(0, _EDA_NOISE_US, len(times_s))
    start_s = rise_us = 0.0
    for label, duration_s in stages:
        physiology, age_s = _PHYSIOLOGY[label], np.maximum(times_s - start_s, 0)
        eda -= (physiology.tonic_rise_us - rise_us) * np.expm1(-age_s / _TONIC_TIME_CONSTANT_S)
        response_count = rng.poisson(physiology.scr_per_min * duration_s / 60)
        for onset_s in start_s + rng.uniform(0, duration_s, response_count):
            span = slice(int(onset_s * rate_hz), int((onset_s + 40) * rate_hz))
            amplitude_us = physiology.scr_amplitude_us * rng.lognormal(0, 0.5)
            eda[span] += simulate_response(times_s[span], onset_s, amplitude_us)
        start_s, rise_us = start_s + duration_s, physiology.tonic_rise_us
    return _create_signal("eda", rate_hz, eda, times_s)


def simulate_beats(stages: Sequence[Stage], seed: int = 0) -> FloatArray:
    """Return the times in s of the R waves, which every heart signal of one `seed` shares."""
    rng, beats_s, end_s = np.random.default_rng(seed), [0.4], 0.0
    for label, duration_s in stages:
        physiology, end_s = _PHYSIOLOGY[label], end_s + duration_s
        while beats_s[-1] < end_s:
            breathing = np.sin(2 * np.pi * 0.25 * beats_s[-1]) + rng.normal(0, 0.4)
            modulation = 1 + physiology.respiratory_modulation * breathing
            beats_s.append(beats_s[-1] + 60 / physiology.heart_rate_bpm * modulation)
    return np.array(beats_s)


def synthesize_ecg(beats_s: FloatArray, duration_s: float, rate_hz: float, seed: int = 0) -> Signal:
    """Return ECG in mV with a 1 mV R wave at each of `beats_s`."""
    times_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    ecg = np.random.default_rng(seed).normal(0, 0.005, len(times_s))
    _add_waves(ecg, rate_hz, beats_s, _ECG_WAVES, (-0.3, 0.5))
    return _create_signal("ecg", rate_hz, ecg, times_s)


def simulate_ecg(stages: Sequence[Stage], rate_hz: float = 256.0, seed: int = 0) -> Signal:
    """Return ECG in mV. Under stress the heart is faster and less variable."""
    duration_s = sum(stage.duration_s for stage in stages)
    return synthesize_ecg(simulate_beats(stages, seed), duration_s, rate_hz, seed)


def simulate_ppg(stages: Sequence[Stage], rate_hz: float = 64.0, seed: int = 0) -> Signal:
    """Return a pulse that peaks 0.3 s after each R wave, with a motion artifact in exercise."""
    times_s = _create_times(stages, rate_hz)
    ppg = np.random.default_rng(seed).normal(0, 0.01, len(times_s))
    _add_waves(ppg, rate_hz, simulate_beats(stages, seed), _PPG_WAVES, (0.0, 0.9))
    ppg += 0.1 * _interpolate_stages(stages, times_s, "stride_g") * _compute_steps(times_s)
    return _create_signal("ppg", rate_hz, 100 * ppg, times_s)


def simulate_intervals(stages: Sequence[Stage], seed: int = 0) -> Signal:
    """Return each beat interval in s, at the time of the beat that ends it."""
    beats_s = simulate_beats(stages, seed)[:-1]
    return _create_signal("ibi", 0.0, np.diff(beats_s), beats_s[1:])


def simulate_heart_rate(stages: Sequence[Stage], seed: int = 0) -> Signal:
    """Return a device's heart rate in bpm: each second, the mean of the last 5 s."""
    beats_s, times_s = simulate_beats(stages, seed), _create_times(stages, 1.0)[6:]
    start_counts, end_counts = (
        np.interp(times_s - delay_s, beats_s, np.arange(len(beats_s))) for delay_s in (5, 0)
    )
    return _create_signal("hr", 0.0, (end_counts - start_counts) * 60 / 5, times_s)


def simulate_acceleration(stages: Sequence[Stage], rate_hz: float = 32.0, seed: int = 0) -> Signal:
    """Return wrist acceleration in g, of shape (sample_count, 3): gravity, and running steps."""
    times_s = _create_times(stages, rate_hz)
    acc = np.random.default_rng(seed).normal((0.0, 0.6, 0.8), 0.01, (len(times_s), 3))
    steps, arm_swing = _compute_steps(times_s), _compute_steps(times_s / 2)
    stride_g = _interpolate_stages(stages, times_s, "stride_g")
    acc += stride_g[:, None] * np.column_stack((0.5 * arm_swing, 0.6 * steps, 0.8 * steps))
    return _create_signal("acc", rate_hz, acc, times_s)


def simulate_eeg(
    stages: Sequence[Stage],
    rate_hz: float = 128.0,
    seed: int = 0,
    electrodes: tuple[str, ...] = ELECTRODES,
) -> Signal:
    """Return EEG in µV, a column for each electrode: 1/f noise, and alpha that stress weakens."""
    rng, times_s = np.random.default_rng(seed), _create_times(stages, rate_hz)
    hz = np.fft.rfftfreq(len(times_s), 1 / rate_hz)
    eeg = np.zeros((len(times_s), len(electrodes)))
    spectra = (1 / np.maximum(hz, 4) * (hz < 45), np.exp(-0.5 * (hz - 10) ** 2))
    for spectrum, parameter in zip(spectra, ("background_uv", "alpha_uv"), strict=True):
        white = np.fft.rfft(rng.normal(size=eeg.shape), axis=0)
        noise = np.fft.irfft(white * spectrum[:, None], len(times_s), axis=0)
        eeg += noise / noise.std() * _interpolate_stages(stages, times_s, parameter)[:, None]
    return Signal("EEG", "eeg", "uV", rate_hz, eeg, times_s, electrodes)


def simulate_temperature(stages: Sequence[Stage], rate_hz: float = 4.0, seed: int = 0) -> Signal:
    """Return skin temperature in °C, which drifts slowly whatever the stage."""
    rng, times_s = np.random.default_rng(seed), _create_times(stages, rate_hz)
    celsius = rng.uniform(31, 34) + 0.3 * np.sin(times_s / 200) + rng.normal(0, 0.01, len(times_s))
    return _create_signal("temp", rate_hz, celsius, times_s)


# Each is callable as `simulator(stages, seed=0)`.
SIMULATORS: Mapping[SignalKind, Callable[..., Signal]] = {
    "eda": simulate,
    "ecg": simulate_ecg,
    "eeg": simulate_eeg,
    "ppg": simulate_ppg,
    "acc": simulate_acceleration,
    "temp": simulate_temperature,
    "ibi": simulate_intervals,
    "hr": simulate_heart_rate,
}


def simulate_wearer(
    stages: Sequence[Stage], seed: int = 0, electrodes: tuple[str, ...] = ELECTRODES
) -> Recording:
    """Return a laboratory recording: EDA, ECG and EEG."""
    return Recording.from_signals(
        simulate(stages, seed=seed),
        simulate_ecg(stages, seed=seed),
        simulate_eeg(stages, seed=seed, electrodes=electrodes),
    )


def simulate_wristband(stages: Sequence[Stage], seed: int = 0) -> Recording:
    """Return a wristband's recording: EDA, PPG, acceleration and skin temperature."""
    simulators = (simulate, simulate_ppg, simulate_acceleration, simulate_temperature)
    return Recording.from_signals(*(simulator(stages, seed=seed) for simulator in simulators))


def _create_times(stages: Sequence[Stage], rate_hz: float) -> FloatArray:
    return np.arange(round(sum(stage.duration_s for stage in stages) * rate_hz)) / rate_hz


def _create_signal(
    kind: SignalKind, rate_hz: float, values: FloatArray, times_s: FloatArray
) -> Signal:
    spec = SIGNAL_SPECS[kind]
    return Signal(kind.upper(), kind, spec.unit, rate_hz, values, times_s, spec.channel_names)


def _interpolate_stages(stages: Sequence[Stage], times_s: FloatArray, parameter: str) -> FloatArray:
    """Return the value of a `_Physiology` field at each of `times_s`."""
    values = np.array([getattr(_PHYSIOLOGY[stage.label], parameter) for stage in stages])
    return values[np.cumsum([stage.duration_s for stage in stages]).searchsorted(times_s)]


def _compute_steps(times_s: FloatArray) -> FloatArray:
    return np.sin(2 * np.pi * _STEP_RATE_HZ * times_s)


def _add_waves(
    values: FloatArray,
    rate_hz: float,
    beats_s: FloatArray,
    waves: Sequence[tuple[float, float, float]],
    span_s: tuple[float, float],
) -> None:
    """Add Gaussian `waves` in place, over `span_s` relative to each beat."""
    times_s = np.arange(len(values)) / rate_hz
    for beat_s in beats_s:
        span = slice(*(max(int((beat_s + offset_s) * rate_hz), 0) for offset_s in span_s))
        for delay_s, width_s, height in waves:
            values[span] += height * np.exp(
                -0.5 * ((times_s[span] - beat_s - delay_s) / width_s) ** 2
            )
