"""The 488 descriptors of a 60 s window, beside NeuroKit2, AntroPy, SciPy and their like."""

import time
import warnings
from collections import defaultdict

import antropy
import edfio
import neurokit2 as nk
import numpy as np
import pywt
from scipy import signal, special, stats
from statsmodels.regression.linear_model import burg

from benchmarks import DATA
from eccrine.models.descriptors import ecg, eda, eeg
from eccrine.models.eda.cvxeda.decomposer import Decomposer
from eccrine.models.eda.features import FeatureExtractor
from eccrine.models.heart.monitor import Monitor
from tests.helpers.support import sample_real_windows
from tests.models.test_descriptors import (
    compute_reference_functionals,
    label_descriptors,
    load_real_eeg,
)

WINDOW_S, RATE_HZ, EDA_HZ = 60, 128, 4
SUBJECTS = ("00", "01", "03", "04", "05", "06", "07", "08", "09", "10")
REPEATS = 5
TIMES_S = np.arange(WINDOW_S * RATE_HZ) / RATE_HZ

decomposer = Decomposer(WINDOW_S * EDA_HZ, EDA_HZ)
extractor = FeatureExtractor(decomposer.problem, EDA_HZ, 0.02)


def describe_eeg(window):
    return eeg.describe(window, float(RATE_HZ))


def describe_ecg(lead):
    monitor = Monitor(RATE_HZ, WINDOW_S)
    monitor.push(TIMES_S, lead)
    return ecg.describe(*monitor.rhythm(TIMES_S[-1], WINDOW_S, RATE_HZ)[:4])


def describe_eda(conductance):
    decomposition = decomposer.solve(conductance)
    responses = extractor.detect_responses(conductance, decomposition)
    return eda.describe(
        decomposition.tonic, decomposition.phasic, responses.onset_s, responses.amplitude, EDA_HZ
    )


def describe_reference_eeg(window):
    """All channels in one call wherever the library allows it."""
    hz, density = signal.welch(window, RATE_HZ, nperseg=2 * RATE_HZ)
    bands = ((0.1, 3), (3, 7), (7, 12), (12, 30))
    values = [density[:, (hz >= low) & (hz < high)].max(axis=1) for low, high in bands]
    values += [stats.entropy(density, axis=1), window.var(axis=1), antropy.hjorth_params(window)]
    values += [stats.kurtosis(window, axis=1), stats.skew(window, axis=1)]
    for steps in (np.abs(np.diff(window)), np.abs(np.diff(window, 2))):
        values += [steps.mean(axis=1), steps.max(axis=1)]
    for c in pywt.dwt(window, "coif1"):
        squares = c**2
        values += [c.mean(axis=1), c.std(axis=1), squares.mean(axis=1)]
        values += [special.xlogy(squares, squares).mean(axis=1)]
    for x in window:
        extrema = np.sort(np.concatenate([signal.find_peaks(x)[0], signal.find_peaks(-x)[0]]))
        slopes = np.abs(np.diff(x[extrema]) / np.diff(extrema))
        values += [slopes.mean(), slopes.var(), burg(x, 3)]
    return values


def detect_reference_beats(lead):
    clean = nk.ecg_clean(lead, RATE_HZ)
    peaks = nk.ecg_peaks(clean, RATE_HZ)[1]["ECG_R_Peaks"]
    # Beat quality is in NumPy, because `nk.ecg_quality` alone would double the peers' time.
    shapes = clean.take(peaks[:, None] + np.arange(-RATE_HZ // 8, RATE_HZ // 4), mode="clip")
    return peaks, compute_reference_functionals(
        "Quality", np.corrcoef(np.median(shapes, 0), shapes)[0, 1:], 0
    )


def describe_reference_ecg(lead):
    return nk.hrv(detect_reference_beats(lead)[0], RATE_HZ)


def describe_reference_ecg_subset(lead):
    """Without the nonlinear indices that `nk.hrv` gives beyond the paper's."""
    peaks, _ = detect_reference_beats(lead)
    nn = np.diff(peaks) * 1000 / RATE_HZ
    return [
        *(nk.hrv_time(peaks, RATE_HZ), nk.hrv_frequency(peaks, RATE_HZ), nk.entropy_shannon(nn)),
        nk.fractal_dfa(nn, scale=np.arange(4, 17), overlap=False),
        nk.entropy_multiscale(nn, scale=[1, 2, 3, 4], dimension=2),
        *(nk.fractal_correlation(nn), nk.fisher_information(nn), antropy.svd_entropy(nn, 2)),
        *(antropy.petrosian_fd(nn), antropy.higuchi_fd(nn)),
    ]


def describe_reference_eda(conductance):
    decomposition = nk.eda_phasic(conductance, EDA_HZ, method="cvxeda")
    responses = nk.eda_peaks(decomposition["EDA_Phasic"], EDA_HZ)[1]
    series = (responses["SCR_Onsets"], responses["SCR_Amplitude"], *decomposition.to_numpy().T)
    return [compute_reference_functionals("", np.asarray(x), 0) for x in series if len(x)]


def measure_cpu_ms(function, values):
    timings = []
    for _ in range(REPEATS):
        started = time.process_time()
        function(values)
        timings.append(1000 * (time.process_time() - started))
    return np.median(timings)


def compute_antropy_error(window):
    """AntroPy takes too long to import for the tests, so it is compared here."""
    actual = label_descriptors(eeg, describe_eeg(window).T)
    mobility, complexity = antropy.hjorth_params(window)
    spectral = antropy.spectral_entropy(window, RATE_HZ, "welch", 2 * RATE_HZ, normalize=True)
    reference = {"HjorthMobility": mobility, "HjorthComplexity": complexity}
    reference["SpectralEntropy"] = spectral
    return max(np.abs(actual[name] / values - 1).max() for name, values in reference.items())


warnings.simplefilter("ignore")  # NeuroKit2 warns of every index that 60 s is too short for
ms, errors = defaultdict(list), []
eda_windows = sample_real_windows(DATA, EDA_HZ, len(SUBJECTS), WINDOW_S)
for subject, (conductance, _) in zip(SUBJECTS, eda_windows, strict=True):
    span = slice(5 * RATE_HZ, (5 + WINDOW_S) * RATE_HZ)
    window = load_real_eeg(DATA, f"Subject{subject}_1")[:, span].copy()
    lead = edfio.read_edf(DATA / f"eegmat/Subject{subject}_1.edf").get_signal("ECG ECG").data
    lead = signal.resample_poly(lead, RATE_HZ, 500)[span]
    assert describe_ecg(lead)[[*ecg.RESOLUTIONS].index("RMSSD")] > 0, "no beats were found"
    errors.append(compute_antropy_error(window))
    for values, functions in (
        (window, (describe_eeg, describe_reference_eeg)),
        (lead, (describe_ecg, describe_reference_ecg, describe_reference_ecg_subset)),
        (conductance, (describe_eda, describe_reference_eda)),
    ):
        for function in functions:
            ms[function].append(measure_cpu_ms(function, values))

print(f"Descriptors of {WINDOW_S} s, median processor time over {len(SUBJECTS)} real windows")
for name, actual, reference in (
    ("EEG, 14 channels", [describe_eeg], [describe_reference_eeg]),
    ("ECG, with beat detection", [describe_ecg], [describe_reference_ecg]),
    ("EDA, with cvxEDA", [describe_eda], [describe_reference_eda]),
    (
        "All 488",
        [describe_eeg, describe_ecg, describe_eda],
        [describe_reference_eeg, describe_reference_ecg, describe_reference_eda],
    ),
    (
        "All 488, the peers skipping nk.hrv's further indices",
        [describe_eeg, describe_ecg, describe_eda],
        [describe_reference_eeg, describe_reference_ecg_subset, describe_reference_eda],
    ),
):
    eccrine_ms, peer_ms = (
        np.median(np.sum([ms[f] for f in side], 0)) for side in (actual, reference)
    )
    print(f"  {name}: {eccrine_ms:.2f} ms; peers {peer_ms:.1f} ms: {peer_ms / eccrine_ms:.0f}x")
print(f"Largest relative difference from AntroPy: {max(errors):.0e}")
