"""Detection of simulated, overlapping skin conductance responses, beside NeuroKit2 and Ledapy.

Each recording has its own response shape, which no method is told. Every peer gets the best of
several amplitude thresholds and of matching by onset or by peak; eccrine runs with its defaults.
Ledapy is included if it is installed.
"""

import importlib.util
import warnings
from functools import partial

import neurokit2 as nk
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import linear_sum_assignment

from eccrine.analysis.responses import decompose_responses

RATE_HZ, DURATION_S = 8, 300
SEEDS = range(100, 112)  # the detector was developed on seeds 0 to 11
NOISE_LEVELS_US = (0.002, 0.01, 0.03)
PEER_THRESHOLDS_US = (0.01, 0.02, 0.03, 0.05, 0.08, 0.12)
TOLERANCE_S = 1.0


def simulate_responses(seed, noise_us):
    """Return EDA in µS, and rows of (onset_s, peak_s, amplitude_us): about 10 a minute."""
    rng, times_s = np.random.default_rng(seed), np.arange(DURATION_S * RATE_HZ) / RATE_HZ
    drift = gaussian_filter1d(rng.normal(size=len(times_s)), 30 * RATE_HZ)
    eda = rng.uniform(2, 10) + 0.2 * (drift - drift.mean()) / drift.std()
    slow_s, fast_s, burst_s = rng.uniform(2, 6), rng.uniform(0.5, 1.0), rng.uniform(0.1, 0.4)
    onsets_s, rows = 5 + np.cumsum(1.5 + rng.exponential(4.5, 100)), []
    for onset_s in onsets_s[onsets_s < DURATION_S - 10]:
        age_s, stretch = np.maximum(times_s - onset_s, 0), rng.lognormal(0, 0.15)
        shape = np.exp(-age_s / (slow_s * stretch)) - np.exp(-age_s / (fast_s * stretch))
        shape = gaussian_filter1d(shape, burst_s * RATE_HZ)
        amplitude_us = max(0.2 * rng.lognormal(0, 0.7), 0.05)
        eda += amplitude_us * shape / shape.max()
        rows.append((onset_s, times_s[shape.argmax()], amplitude_us))
    return eda + rng.normal(0, noise_us, len(eda)), np.array(rows)


def detect_with_eccrine(eda):
    result = decompose_responses(eda, RATE_HZ, 0.02)
    return np.column_stack([result.onsets_s, np.nan * result.onsets_s, result.amplitudes_us])


def detect_with_neurokit(phasic_method, peak_method, eda):
    cleaned = nk.eda_clean(eda, RATE_HZ)
    phasic = nk.eda_phasic(cleaned, RATE_HZ, phasic_method)["EDA_Phasic"].to_numpy()
    _, info = nk.eda_peaks(phasic, RATE_HZ, peak_method, amplitude_min=0.01)
    times_s = [np.asarray(info[name], float) / RATE_HZ for name in ("SCR_Onsets", "SCR_Peaks")]
    return np.column_stack([*times_s, info["SCR_Amplitude"]])


def detect_with_ledapy(eda):
    import ledapy

    ledapy.runner.getResult(eda, "phasicdata", RATE_HZ, downsample=1, optimisation=2)
    analysis = ledapy.leda2.analysis
    return np.column_stack([analysis.impulsePeakTime, analysis.peakTime, analysis.amp])


def score_detections(truths, detections, column, threshold_us):
    """Return F1, and the mean absolute amplitude error in µS of the matched responses."""
    errors_us, total_count = [], 0
    for truth, rows in zip(truths, detections, strict=True):
        rows = rows[(rows[:, 2] >= threshold_us) & np.isfinite(rows[:, column])]
        distances_s = np.abs(truth[:, column, None] - rows[:, column])
        pairs = linear_sum_assignment(np.where(distances_s <= TOLERANCE_S, distances_s, 1e3))
        is_match = distances_s[pairs] <= TOLERANCE_S
        errors_us += list(np.abs(truth[pairs[0], 2] - rows[pairs[1], 2])[is_match])
        total_count += len(truth) + len(rows)
    return 2 * len(errors_us) / total_count, np.mean(errors_us) if errors_us else np.nan


def list_methods():
    methods = {"eccrine": detect_with_eccrine}
    for phasic_method in ("highpass", "cvxeda"):
        for peak_method in ("neurokit", "gamboa2008", "kim2004", "vanhalem2020", "nabian2018"):
            name = f"NeuroKit2 {phasic_method}, {peak_method}"
            methods[name] = partial(detect_with_neurokit, phasic_method, peak_method)
    if importlib.util.find_spec("ledapy"):
        methods["Ledapy"] = detect_with_ledapy
    return methods


def print_scores(methods, seeds=SEEDS):
    print(f"F1 and amplitude error (µS) at a noise of {NOISE_LEVELS_US} µS, on simulated EDA")
    for name, detect in methods.items():
        thresholds_us, cells = (0,) if name == "eccrine" else PEER_THRESHOLDS_US, []
        for noise_us in NOISE_LEVELS_US:
            signals, truths = zip(*(simulate_responses(x, noise_us) for x in seeds), strict=True)
            try:
                with warnings.catch_warnings(action="ignore"):
                    detections = [detect(eda) for eda in signals]
            except (ValueError, IndexError, TypeError, AttributeError) as error:
                cells.append(f"raises {type(error).__name__}")
                continue
            f1, error_us = max(
                score_detections(truths, detections, column, threshold_us)
                for column in (0, 1)
                for threshold_us in thresholds_us
            )
            cells.append(f"{f1:.3f} {error_us:.4f}")
        print(f"  {name:<36}", " | ".join(cells), flush=True)


if __name__ == "__main__":
    print_scores(list_methods())
