"""Every descriptor against an independent reference on real signals, then on edge cases."""

import re
from pathlib import Path

import edfio
import neurokit2 as nk
import numpy as np
import pytest
import pywt
import wfdb
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import interpolate, signal, spatial, special, stats
from statsmodels.regression.linear_model import burg

from eccrine.models import decompose
from eccrine.models.descriptors import ecg, eda, eeg

EMPTY = np.empty(0)
NOISE_ENTROPY = -np.log(special.erf(0.1))
FINITE = st.floats(allow_nan=False, allow_infinity=False)


def load_real_eeg(data, name="Subject00_1", rate_hz=128):
    """Fourteen channels, band-passed as the descriptors expect."""
    channels = np.array([x.data for x in edfio.read_edf(data / f"eegmat/{name}.edf").signals[:14]])
    band = signal.butter(4, (4, 45), "bandpass", fs=rate_hz, output="sos")
    return signal.sosfilt(band, signal.resample_poly(channels, rate_hz, 500, axis=1))


def read_lead(path, **options):
    record = wfdb.read_record(path.with_suffix(".hea"), layout="expanded", **options)
    return record.signals.values[0]


def load_real_beats(data, record, start_s, duration_s):
    """The arguments of `ecg.describe`, from annotated beats."""
    path = data / "mitdb" / record
    start, stop = 360 * start_s, 360 * (start_s + duration_s)
    annotations = wfdb.read_annotations(path.with_suffix(".atr"), start=start, stop=stop)
    kinds = np.array(annotations.symbol)
    is_beat = np.isin(kinds, [*"NLRAVFaEJjS"])
    peaks, sinus = annotations.sample[is_beat], kinds[is_beat] == "N"
    lead = read_lead(path, stop=stop + 90, channels=[0])
    shapes = lead[peaks[1:, None] + np.arange(-36, 90)]
    similarity = np.corrcoef(np.median(shapes, axis=0), shapes)[0, 1:]
    return peaks[1:] / 360, np.diff(peaks) / 360, sinus[1:] & sinus[:-1], similarity


def load_real_eda(data, subject, start_s, duration_s):
    """The arguments of `eda.describe`. Responses are the peaks of the phasic component."""
    conductance = read_lead(data / f"noneeg/Subject{subject}_AccTempEDA", channel_names=["EDA"])
    decomposition = decompose(conductance[8 * start_s : 8 * (start_s + duration_s)], 8)
    peaks, properties = signal.find_peaks(
        decomposition.phasic, prominence=0.01, width=0, rel_height=0.9
    )
    return (
        decomposition.tonic,
        decomposition.phasic,
        properties["left_ips"] / 8,
        decomposition.phasic[peaks],
        8.0,
    )


def label_descriptors(module, values):
    return dict(zip(module.RESOLUTIONS, values, strict=True))


def describe_intervals(intervals_s, normal=None):
    normal = np.isfinite(intervals_s) if normal is None else normal
    times_s = np.cumsum(np.nan_to_num(intervals_s, nan=3.0))
    return label_descriptors(ecg, ecg.describe(times_s, intervals_s, normal, np.ones(len(times_s))))


def compute_reference_functionals(series, x, flat, first=1, step=1):
    p1, p25, p75, p99 = np.percentile(x, [1, 25, 75, 99])
    values = {
        **{"Max": x.max(), "Min": x.min(), "Mean": x.mean(), "Median": np.median(x)},
        **{"Std": x.std(), "Skewness": stats.skew(x), "Kurtosis": stats.kurtosis(x)},
        "MinPosition": first + step * np.argmax(x <= x.min() + flat),
        "MaxPosition": first + step * np.argmax(x >= x.max() - flat),
        **{"P25": p25, "P75": p75, "IQR": stats.iqr(x), "P1": p1, "P99": p99, "Range": p99 - p1},
    }
    return {series + name: value for name, value in values.items()}


def compute_reference_eeg(x, rate_hz):
    first, second = np.diff(x), np.diff(x, 2)
    complexity, hjorth = nk.complexity_hjorth(x)
    extrema = np.sort(np.concatenate([*signal.argrelmax(x), *signal.argrelmin(x)]))
    slopes = np.abs(np.diff(x[extrema]) / np.diff(extrema / rate_hz))
    hz, density = signal.welch(x, rate_hz, nperseg=2 * rate_hz)
    values = {
        **{"HjorthActivity": x.var(), "HjorthMobility": hjorth["Mobility"]},
        **{"HjorthComplexity": complexity, "Kurtosis": stats.kurtosis(x)},
        **{"Skewness": stats.skew(x), "SlopeMean": slopes.mean(), "SlopeVar": slopes.var()},
        **{"FirstDiffMean": np.abs(first).mean(), "FirstDiffMax": np.abs(first).max()},
        **{"SecondDiffMean": np.abs(second).mean(), "SecondDiffMax": np.abs(second).max()},
        "SpectralEntropy": stats.entropy(density, base=len(density)),
        **dict(zip(("Burg1", "Burg2", "Burg3"), burg(x, 3)[0], strict=True)),
    }
    for part, c in zip(("Approx", "Detail"), pywt.dwt(x, "coif1"), strict=True):
        values |= {f"{part}Mean": c.mean(), f"{part}Std": c.std(), f"{part}Energy": np.mean(c**2)}
        values[f"{part}Entropy"] = special.xlogy(c**2, c**2).mean()
    for band, low, high in (("Delta", 0.1, 3), ("Theta", 3, 7), ("Alpha", 7, 12), ("Beta", 12, 30)):
        values[f"MaxPower{band}"] = density[(hz >= low) & (hz < high)].max()
    return values


def compute_reference_spectrum(runs):
    """From a list of (times_s, intervals_ms)."""
    times_s, nn = np.concatenate(runs, axis=1)
    grid_s = np.arange(times_s[0], times_s[-1], 0.25)
    series = np.interp(grid_s, times_s, nn)
    for t, x in runs:
        if len(t) > 2:
            inside = (grid_s >= t[0]) & (grid_s <= t[-1])
            series[inside] = interpolate.CubicSpline(t, x, bc_type="natural")(grid_s[inside])
    taper = np.sin(np.pi * (grid_s - times_s[0]) / np.ptp(times_s)) ** 2
    series -= np.average(series, weights=taper)
    hz, density = signal.periodogram(series, 4, taper, 4096, detrend=False)
    edges = {"VLF": (0.0033, 0.04), "LF": (0.04, 0.15), "HF": (0.15, 0.4), "VHF": (0.4, 0.5)}
    bands = {name: density[(hz >= low) & (hz < high)] for name, (low, high) in edges.items()}
    values = {name: bins.sum() * hz[1] for name, bins in bands.items()}
    total, lf, hf = sum(values.values()), values["LF"], values["HF"]
    values |= {"TotalPower": total, "LFn": lf / (lf + hf), "HFn": hf / (lf + hf), "LFHF": lf / hf}
    values |= {"LFP": lf / total, "HFP": hf / total}
    for name in ("VLF", "LF", "HF"):
        values[f"Entropy{name}"] = stats.entropy(bands[name], base=len(bands[name]))
    return values


def compute_reference_rhythm(times_s, nn):
    """NeuroKit2's values for an unbroken run of intervals."""
    # Rounding keeps a step of exactly 50 ms from counting as more.
    hrv = nk.hrv_time({"RRI": np.round(nn * 2**20) / 2**20, "RRI_Time": times_s}).iloc[0]
    names = ("RMSSD", "MeanNN", "SDNN", "CVNN", "CVSD", "MedianNN", "MadNN", "MCVNN")
    r = 0.2 * nn.std(ddof=1)
    coarse = [nk.complexity_coarsegraining(nn, scale) for scale in (1, 2, 3, 4)]
    entropies = np.array([nk.entropy_sample(x, tolerance=r)[0] for x in coarse])
    entropies[~np.isfinite(entropies)] = NOISE_ENTROPY
    distances = spatial.distance.pdist(np.c_[nn[:-1], nn[1:]])
    radii = np.geomspace(0.025, 0.5, 64) * distances.max()
    pair_counts = np.sort(distances).searchsorted(radii * (1 - 1e-9))
    counts, _ = np.histogram(nn + 1e-9, np.arange(0, 2000, 1000 / 128))
    return {
        **{name: hrv[f"HRV_{name}"] for name in names},
        **{name: hrv[f"HRV_{name}"] * len(nn) / (len(nn) - 1) for name in ("pNN50", "pNN20")},
        "Triang": hrv["HRV_HTI"],
        "HistogramEntropy": stats.entropy(counts, base=2),
        "DFA1": nk.fractal_dfa(nn, scale=np.arange(4, 17), overlap=False)[0],
        "Shannon": nk.entropy_shannon(np.round(nn))[0],
        "SampleEntropy": entropies[0],
        "CorrelationDimension": np.polyfit(
            *np.log([radii[pair_counts > 0], pair_counts[pair_counts > 0]]), 1
        )[0],
        "MultiscaleEntropy": np.trapezoid(entropies),
        "SVDEntropy": nk.entropy_svd(nn)[0],
        "FisherInformation": nk.fisher_information(nn)[0],
        "Petrosian": nk.fractal_petrosian(nn)[0],
        "Higuchi": nk.fractal_higuchi(nn, k_max=10)[0],
    }


def test_the_papers_configuration_has_488_named_descriptors():
    assert [len(module.RESOLUTIONS) for module in (eeg, ecg, eda)] == [27, 50, 60]
    for module in (eeg, ecg, eda):
        assert all(name.isidentifier() and size > 0 for name, size in module.RESOLUTIONS.items())


def test_docs_list_every_descriptor():
    manual = (Path(__file__).parents[2] / "docs/descriptors.md").read_text(encoding="utf-8")
    words = set(re.findall(r"`(\w+)`", manual))
    words |= {a + b for a in words for b in words}  # a series and a functional
    assert {*eeg.RESOLUTIONS, *ecg.RESOLUTIONS, *eda.RESOLUTIONS} <= words


@pytest.mark.parametrize(
    ("samples", "rate_hz"), [(512, 128), (2561, 128), (7680, 128), (2500, 125)]
)
def test_eeg_agrees_with_the_peers(data, samples, rate_hz):
    window = load_real_eeg(data, rate_hz=rate_hz)[::3, 500 : 500 + samples].copy()
    window[0] += 3
    for x, row in zip(window, eeg.describe(window, rate_hz), strict=True):
        assert label_descriptors(eeg, row) == pytest.approx(
            compute_reference_eeg(x, rate_hz), rel=1e-5
        )


@pytest.mark.parametrize(
    ("record", "start_s", "duration_s"), [("100", 20, 20), ("100", 60, 60), ("100", 480, 280)]
)
def test_ecg_agrees_with_the_peers(data, record, start_s, duration_s):
    times_s, intervals_s, normal, similarity = beats = load_real_beats(
        data, record, start_s, duration_s
    )
    assert normal.all()
    expected = {
        "Artifacts": 0,
        **compute_reference_rhythm(times_s, 1000 * intervals_s),
        **compute_reference_spectrum([(times_s, 1000 * intervals_s)]),
        **compute_reference_functionals("Quality", similarity, 1e-6),
    }
    actual = label_descriptors(ecg, ecg.describe(*beats))
    # NeuroKit2 leaves out boxes that a line fits exactly, which sampled beat times can give.
    assert actual.pop("DFA1") == pytest.approx(expected.pop("DFA1"), rel=0.01)
    assert actual == pytest.approx(expected, rel=1e-6)


def test_ectopic_beats_break_the_series(data):
    times_s, intervals_s, normal, _ = beats = load_real_beats(data, "119", 60, 120)
    index_runs = np.split(np.arange(len(normal)), np.flatnonzero(np.diff(normal)) + 1)
    runs = [(times_s[k], 1000 * intervals_s[k]) for k in index_runs if normal[k[0]]]
    assert len(runs) > 10
    steps = np.concatenate([np.diff(x) for _, x in runs])
    triples = np.array([x[i : i + 3] for _, x in runs for i in range(len(x) - 2)])
    std = 1000 * intervals_s[normal].std(ddof=1)
    is_match = np.abs(triples[:, None] - triples)[np.triu_indices(len(triples), 1)] <= 0.2 * std
    expected = {
        **{"Artifacts": 1 - normal.mean(), "SDNN": std, "RMSSD": np.sqrt(np.mean(steps**2))},
        "pNN20": 100 * np.mean(np.abs(steps) > 20),
        "SampleEntropy": np.log(is_match[:, :2].all(axis=1).sum() / is_match.all(axis=1).sum()),
        **compute_reference_spectrum(runs),
    }
    actual = label_descriptors(ecg, ecg.describe(*beats))
    assert {name: actual[name] for name in expected} == pytest.approx(expected, rel=1e-6)


def test_no_difference_spans_two_runs():
    """If one did, the order or the levels of the runs would matter."""
    rng = np.random.default_rng(0)
    a, b, c = (level + 0.03 * rng.normal(size=n) for level, n in ((0.7, 37), (0.8, 2), (0.9, 45)))
    original = describe_intervals(np.r_[a, np.nan, b, np.nan, c])
    reordered = describe_intervals(np.r_[c, np.nan, a, np.nan, b])
    for name in (
        *("RMSSD", "pNN50", "DFA1", "SampleEntropy", "CorrelationDimension", "MultiscaleEntropy"),
        *("SVDEntropy", "FisherInformation", "Petrosian"),
    ):
        assert original[name] == pytest.approx(reordered[name]), name
    raised = describe_intervals(np.r_[a, np.nan, b, np.nan, c + 0.2])
    assert original["Higuchi"] == pytest.approx(raised["Higuchi"])
    assert original["Artifacts"] == 0


@pytest.mark.parametrize(("band", "hz"), [("LF", 0.1), ("HF", 0.25)])
def test_a_sine_in_the_intervals_has_its_power_in_its_band(band, hz):
    actual = describe_intervals(0.8 + 0.03 * np.sin(2 * np.pi * hz * 0.8 * np.arange(75)))
    assert actual[band] == pytest.approx(30**2 / 2, rel=0.02)
    assert actual[f"{band}P"] > 0.99


@pytest.mark.parametrize(("subject", "start_s", "duration_s"), [(10, 930, 60), (10, 900, 300)])
def test_eda_agrees_with_scipy(data, subject, start_s, duration_s):
    tonic, phasic, onsets_s, amplitudes, _ = parts = load_real_eda(
        data, subject, start_s, duration_s
    )
    assert len(onsets_s) > 2
    expected = {
        **compute_reference_functionals("Onset", onsets_s, 0),
        **compute_reference_functionals("Amplitude", amplitudes, 1e-4),
        **compute_reference_functionals("Phasic", phasic, 1e-4, 0, 1 / 8),
        **compute_reference_functionals("Tonic", tonic, 1e-4, 0, 1 / 8),
    }
    assert label_descriptors(eda, eda.describe(*parts)) == pytest.approx(expected)


def test_rounding_of_the_input_moves_no_descriptor(data):
    rng = np.random.default_rng(0)
    for module, inputs, size in (
        (eeg, (load_real_eeg(data)[:, 500:3060].copy(), 128.0), 1e-6),
        (ecg, load_real_beats(data, "100", 5, 60), 1e-10),
        (eda, load_real_eda(data, 10, 930, 60), 1e-8),
    ):
        perturbed = [
            x + size * rng.normal(size=x.shape) if np.ndim(x) and x.dtype == float else x
            for x in inputs
        ]
        scale = np.array([*module.RESOLUTIONS.values()])
        before, after = (np.arcsinh(module.describe(*x) / scale) for x in (inputs, perturbed))
        np.testing.assert_allclose(after, before, rtol=0, atol=1e-5)


def test_undefined_descriptors_have_their_stated_values():
    def select_nonzero(values):
        return {name: value for name, value in values.items() if abs(value) > 1e-9}

    assert select_nonzero(label_descriptors(eeg, eeg.describe(np.zeros((1, 512)), 128.0)[0])) == {}

    lines = {"Petrosian": 1, "Higuchi": 1}
    assert select_nonzero(describe_intervals(EMPTY)) == lines
    quality = ("Max", "Min", "Mean", "Median", "MinPosition", "MaxPosition")
    lines |= {f"Quality{name}": 1 for name in (*quality, "P25", "P75", "P1", "P99")}
    assert select_nonzero(describe_intervals(np.ones(9), np.zeros(9, bool))) == {
        "Artifacts": 1,
        **lines,
    }
    paced = {"MeanNN": 750, "MedianNN": 750, "Triang": 1, **lines}
    for count in (1, 40):
        assert select_nonzero(
            describe_intervals(np.diff(0.1 + 0.75 * np.arange(count + 1)))
        ) == pytest.approx(paced)
    unmatched = describe_intervals(np.array([0.8, 0.9, 0.7, 1.0]))
    assert unmatched["SampleEntropy"] == pytest.approx(NOISE_ENTROPY)
    assert unmatched["MultiscaleEntropy"] == pytest.approx(3 * NOISE_ENTROPY)
    assert unmatched["DFA1"] == 0

    ripple = 1e-6 * np.random.default_rng(0).exponential(size=80)
    quiet = label_descriptors(eda, eda.describe(2 + ripple, ripple, EMPTY, EMPTY, 4.0))
    for name, value in quiet.items():
        if name.startswith(("Onset", "Amplitude")) or name.endswith(("ness", "osis", "Position")):
            assert value == 0, name


def test_burg_poles_of_a_pure_tone_match_its_frequency():
    step = 2 * np.pi * 10 / 128
    actual = label_descriptors(
        eeg, eeg.describe(20 * np.sin(step * np.arange(7680))[None], 128.0)[0]
    )
    assert actual["HjorthActivity"] == pytest.approx(200)
    assert actual["HjorthMobility"] == pytest.approx(2 * np.sin(step / 2), rel=1e-3)
    assert actual["Kurtosis"] == pytest.approx(-1.5)
    poles = np.roots([1, -actual["Burg1"], -actual["Burg2"], -actual["Burg3"]])
    assert np.abs(poles - np.exp(1j * step)).min() < 1e-3


def test_eeg_window_shorter_than_a_segment_raises():
    with pytest.raises(ValueError, match="at least 2 s"):
        eeg.describe(np.zeros((1, 255)), 128.0)


@given(arrays(float, (2, 512), elements=FINITE), st.sampled_from([1, 1e-300]))
def test_any_eeg_gives_finite_values(window, scale):
    assert np.isfinite(eeg.describe(window * scale, 128.0)).all()


@given(st.lists(st.tuples(FINITE, st.floats(0.01, 3) | st.floats(), st.booleans(), FINITE)))
def test_any_beats_give_finite_values(beats):
    times_s, intervals_s, normal, similarity = np.reshape(beats, (-1, 4)).T.copy()
    assert np.isfinite(ecg.describe(times_s, intervals_s, normal > 0, similarity)).all()


@given(st.lists(st.sampled_from([0.5, 0.75, 0.75 + 1e-12, 0.750002, 1.0, np.nan]), max_size=40))
def test_tied_and_broken_intervals_give_finite_values(intervals_s):
    assert np.isfinite([*describe_intervals(np.array(intervals_s)).values()]).all()


@given(arrays(float, 16, elements=FINITE), arrays(float, st.integers(0, 4), elements=FINITE))
def test_any_eda_gives_finite_values(series, responses):
    assert np.isfinite(eda.describe(series, series, responses, responses, 4.0)).all()
