"""Generated signals that come from no skin or scalp, for the tests and the benchmarks."""

import numpy as np

from eccrine.devices.simulator import Stage, simulate, simulate_eeg
from eccrine.stream.preprocessing.faults import Fault
from eccrine.stream.processors.eeg_quality import ElectrodeFault


def generate_invalid_eda(rate_hz, duration_s=180, seed=0):
    """A mapping from a name to (values in µS, the faults that describe them)."""
    rng, times_s = np.random.default_rng(seed), np.arange(round(duration_s * rate_hz)) / rate_hz
    noise, flicker = rng.normal(size=len(times_s)), rng.integers(-1, 2, len(times_s))
    skin = simulate([Stage("stress", duration_s)], rate_hz, seed).values
    temperature = 33 + 0.4 * np.sin(times_s / 70 + seed) + 0.01 * noise

    def generate_sine(frequency_hz):
        return np.sin(2 * np.pi * frequency_hz * times_s + seed)

    floor, frozen, periodic = {Fault.SENSOR_FLOOR}, {Fault.FROZEN}, {Fault.PERIODIC}
    return {
        "floor 0.03": (0.030319 + 2e-6 * noise, floor),
        "floor 0.01": (0.01 + 3e-4 * noise, floor),
        "floor 0.02, quantised": (np.round(0.02 + 1e-3 * noise, 3), floor),
        "floor 0.05, drifting": (0.05 + 2e-4 * noise + 2e-6 * times_s, floor),
        "frozen 1e-6": (2.345678 + 1e-6 * flicker, frozen),
        "frozen 1e-3": (2.345 + 1e-3 * flicker, frozen),
        "frozen 1e-2": (0.8 + 1e-2 * (flicker > 0), frozen),
        "frozen, rare flicker": (7 + 1e-3 * (noise > 1), frozen | {Fault.FLAT}),
        "noise 0.02": (5 + 0.02 * noise, {Fault.NOISE}),
        "noise 0.007": (1 + 0.007 * noise, {Fault.NOISE}),
        "noise 0.5": (12 + 0.5 * noise, {Fault.NOISE}),
        "sine 0.03 Hz": (5 + generate_sine(0.03), periodic),
        "sine 0.1 Hz": (2 + 0.5 * generate_sine(0.1) + 0.01 * noise, periodic),
        "sine 0.7 Hz": (8 + 0.1 * generate_sine(0.7) + 0.01 * noise, periodic),
        "hum": (3 + 0.2 * generate_sine(49.93) + 0.003 * noise, periodic | {Fault.NOISE}),
        "temperature": (np.round(temperature, 2), {Fault.TEMPERATURE}),
        "kilohms, 12 uS": (1000 / (10 + skin), {Fault.INVERTED}),
        "kilohms, 22 uS": (1000 / (20 + skin), {Fault.INVERTED}),
    }


def generate_invalid_eeg(rate_hz, electrode_count, duration_s=30, seed=0):
    """A mapping from a name to ((samples, electrodes) in µV, the fault that describes them)."""
    names = tuple(map(str, range(electrode_count)))
    scalp = simulate_eeg([Stage("rest", duration_s)], rate_hz, seed, names)
    rng = np.random.default_rng(seed + 1)
    noise = rng.normal(size=scalp.values.shape)
    phases = rng.uniform(0, 2 * np.pi, electrode_count)

    def generate_hum(frequency_hz):
        return np.sin(2 * np.pi * frequency_hz * scalp.times_s[:, None] + phases)

    return {
        "0.5 mV of 50 Hz": (500 * generate_hum(50) + 2 * noise, ElectrodeFault.MAINS_HUM),
        "3 mV of 50 Hz": (3000 * generate_hum(50) + 2 * noise, ElectrodeFault.MAINS_HUM),
        "1 mV of 60 Hz": (1000 * generate_hum(60) + scalp.values / 5, ElectrodeFault.MAINS_HUM),
        "noise 1": (noise, ElectrodeFault.NOISE),
        "noise 20": (800 + 20 * noise, ElectrodeFault.NOISE),
        "noise 100": (100 * noise, ElectrodeFault.NOISE),
        "bridged": (scalp.values[:, :1] + 0 * noise, ElectrodeFault.BRIDGED),
        "bridged, with noise": (scalp.values[:, :1] + 2 * noise, ElectrodeFault.BRIDGED),
    }
