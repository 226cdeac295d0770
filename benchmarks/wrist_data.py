"""Empatica E4 archives and GalaxyPPG's ECG reference, as arrays."""

import zipfile
from functools import cache

import numpy as np
import pandas as pd

from benchmarks import DATA

PPG_RATE_HZ, ACCELERATION_RATE_HZ = 64, 32
MOVING_CONDITIONS = ("walking", "jogging", "running")
GALAXY_PATHS = sorted((DATA / "galaxyppg").glob("P*.zip"))
GALAXY_HALVES = {"fitted": GALAXY_PATHS[::2], "held out": GALAXY_PATHS[1::2]}
E4_DIRECTORY = DATA / "e4-archives"


@cache
def read_e4_signal(path, name):
    """Return the samples of `name`.csv in an archive. Acceleration is converted to g."""
    with zipfile.ZipFile(path) as archive, archive.open(f"{name}.csv") as file:
        try:
            table = pd.read_csv(file, header=None, skiprows=1 if name == "IBI" else 2)
        except pd.errors.EmptyDataError:
            return np.empty((0, 2))
    values = table.to_numpy(float) / (64 if name == "ACC" else 1)
    return np.ascontiguousarray(values[:, 0] if values.shape[1] == 1 else values)


def read_reference_beats(path):
    """Return the times of a GalaxyPPG subject's R peaks, and whether each is reliable."""
    beats = pd.read_csv(path.with_name(f"{path.stem}-beats.csv"))
    return beats["time_s"].to_numpy(), beats["reliable"].to_numpy() == 1


def read_conditions(path, times_s):
    """Return the GalaxyPPG condition at `times_s`: empty in a phase's first 10 s and between."""
    conditions = np.full(len(times_s), "", object)
    for phase in pd.read_csv(path.with_name(f"{path.stem}-intervals.csv")).itertuples():
        conditions[(times_s >= phase.start_s + 10) & (times_s <= phase.end_s)] = phase.condition
    return conditions


def compute_window_rates(beats_s, times_s, is_reliable=None):
    """Return 60 × intervals / span over the 10 s before each time; NaN with an unreliable beat."""
    first = beats_s.searchsorted(times_s - 10, "right").clip(max=len(beats_s) - 1)
    last = beats_s.searchsorted(times_s, "right") - 1
    is_valid = last - first >= 2
    if is_reliable is not None:
        unreliable_counts = np.concatenate([[0], np.cumsum(~is_reliable)])
        is_valid &= unreliable_counts[last + 1] == unreliable_counts[first]
    return 60 * (last - first) / np.where(is_valid, beats_s[last] - beats_s[first], np.nan)


def find_off_wrist_seconds(path, times_s):
    """Mark the `times_s` at which EDA has been under 0.01 µS and the band under 28 °C for 30 s."""
    eda_us, temperature_c = read_e4_signal(path, "EDA"), read_e4_signal(path, "TEMP")
    count = min(len(eda_us), len(temperature_c))
    is_off = pd.Series((eda_us[:count] < 0.01) & (temperature_c[:count] < 28)).rolling(120).min()
    return is_off.to_numpy()[(4 * times_s).astype(int).clip(0, count - 1)] == 1
