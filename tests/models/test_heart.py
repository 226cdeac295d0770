import json
from itertools import pairwise

import edfio
import numpy as np
import pytest
import wfdb
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from eccrine.models.heart.monitor import Monitor

# Waves as (offset in s, height in mV, width in s).
QRS = [(-0.025, -0.1, 0.01), (0, 1, 0.01), (0.028, -0.2, 0.01)]
SINUS = [(-0.16, 0.12, 0.022), *QRS, (0.28, 0.3, 0.04)]
FAST = [(-0.08, 0.1, 0.012), *QRS, (0.15, 0.3, 0.02)]
VENTRICULAR = [(0, -2, 0.025), (0.28, 0.7, 0.06)]
PACED = [(-0.04, 3, 0.002), (0, -1, 0.03), (0.3, 0.5, 0.06)]
BEAT_SYMBOLS = list("NLRBAaJSVrFejnE/fQ?")


def synthesize_ecg(beats_s, duration_s, rate_hz=130, waves=SINUS):
    times_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    ecg_mv = np.zeros_like(times_s)
    for beat_s in beats_s:
        beat_span = slice(max(int((beat_s - 0.4) * rate_hz), 0), int((beat_s + 0.8) * rate_hz))
        for offset_s, height_mv, width_s in waves:
            ecg_mv[beat_span] += height_mv * compute_gaussian(
                (times_s[beat_span] - beat_s - offset_s) / width_s
            )
    return ecg_mv


def compute_gaussian(z):
    return np.exp(-0.5 * z**2)


def process_one_chunk(ecg_mv, rate_hz=130, window_s=60):
    """(beats, the last rhythm), from one chunk."""
    monitor = Monitor(rate_hz, window_s)
    monitor.push(np.arange(len(ecg_mv)) / rate_hz, ecg_mv)
    return monitor.new_beats(), monitor.rhythm(len(ecg_mv) / rate_hz, window_s, rate_hz)


def process_hops(ecg_mv, rate_hz=130, window_s=60, cuts=()):
    """{second: (new beats, rhythm)}, with further chunk boundaries at `cuts`."""
    monitor, times_s, results = Monitor(rate_hz, window_s), np.arange(len(ecg_mv)) / rate_hz, {}
    for start, stop in pairwise(sorted({*range(0, len(ecg_mv) + 1, rate_hz), *cuts})):
        monitor.push(times_s[start:stop], ecg_mv[start:stop])
        if stop % rate_hz == 0:
            end_s = stop // rate_hz
            results[end_s] = monitor.new_beats(), monitor.rhythm(end_s, window_s, rate_hz)
    return results


def assert_beats_detected(detected_s, beats_s, duration_s, start_s=0.0, tolerance_s=0.005):
    """There is no false beat, and none is missed from `start_s` until the last second."""
    errors_s = np.abs(detected_s[:, None] - beats_s)
    assert errors_s.min(axis=1).max() < tolerance_s
    is_expected = (beats_s >= start_s) & (beats_s < duration_s - 1)
    assert errors_s.min(axis=0)[is_expected].max() < tolerance_s
    assert np.diff(detected_s).min() > 0.1


def read_annotated_beats(path):
    """(the annotated beats, a function that drops the times in ventricular flutter)"""
    annotations = wfdb.read_annotations(path, annotator="atr")
    times_s, symbols = annotations.sample / 360, np.array(annotations.symbol)
    edges_s = times_s[np.isin(symbols, ["[", "]"])]

    def remove_flutter_beats(beats_s):
        return beats_s[edges_s.searchsorted(beats_s) % 2 == 0]

    return remove_flutter_beats(times_s[np.isin(symbols, BEAT_SYMBOLS)]), remove_flutter_beats


def read_leads(path):
    return wfdb.read_record(path, layout="uniform").to_legacy_record().p_signal.T.copy()


def count_hits(detected_s, beats_s, tolerance_s=0.15):
    """Count pairs of a detected and an annotated beat, each used once."""
    hits = i = j = 0
    while i < len(detected_s) and j < len(beats_s):
        error_s = detected_s[i] - beats_s[j]
        hits += abs(error_s) <= tolerance_s
        i, j = i + (error_s <= tolerance_s), j + (error_s >= -tolerance_s)
    return hits


@pytest.mark.parametrize("rate_hz", [100, 128, 130, 199, 250, 1000, 16384])
@pytest.mark.parametrize("gain", [1, -1])
def test_beat_times_have_subsample_accuracy(rate_hz, gain):
    beats_s = np.arange(0.5, 15, 0.8237)
    detected_s, rhythm = process_one_chunk(gain * synthesize_ecg(beats_s, 15, rate_hz), rate_hz)
    assert_beats_detected(detected_s, beats_s, 15, tolerance_s=0.002)
    assert rhythm.bpm == pytest.approx(60 / 0.8237, abs=0.02)
    assert rhythm.rmssd_ms < 1
    assert rhythm.normal[1:].all()
    assert rhythm.similarity.min() > 0.99
    assert (rhythm.quality, rhythm.reason) == (1, None)


@given(
    bpm=st.floats(30, 220),
    gain=st.sampled_from([0.05, -0.3, 1, -8]),
    offset_mv=st.floats(-300, 300),
    mains_hz=st.sampled_from([49.9, 50, 60.1]),
    rate_hz=st.sampled_from([100, 130, 256, 500]),
)
def test_rate_amplitude_offset_and_hum_do_not_matter(bpm, gain, offset_mv, mains_hz, rate_hz):
    beats_s = np.arange(0.5, 20, 60 / bpm)
    ecg_mv = synthesize_ecg(beats_s, 20, rate_hz, SINUS if bpm < 110 else FAST)
    ecg_mv += 0.5 * np.sin(2 * np.pi * mains_hz * np.arange(len(ecg_mv)) / rate_hz)
    detected_s, rhythm = process_one_chunk(gain * ecg_mv + offset_mv, rate_hz)
    assert_beats_detected(detected_s, beats_s, 20, start_s=beats_s[4])
    assert rhythm.bpm == pytest.approx(bpm, abs=0.2)


@pytest.mark.parametrize("period_s", [0.7, 1.0, 2.0])
@pytest.mark.parametrize("first_s", [0.05, 0.5])
@pytest.mark.parametrize(
    "waves",
    [
        [*QRS, (0.28, 1.2, 0.045)],
        [*QRS, (0.41, 0.8, 0.03)],
        [(-0.22, 0.4, 0.022), *QRS],
        [(0, 1, 0.01), (0.028, -1, 0.01)],
        PACED,
    ],
    ids=["tall T", "late peaked T", "tall P", "R as tall as S", "paced"],
)
def test_each_beat_counts_once_whatever_its_shape(waves, first_s, period_s):
    beats_s = np.arange(first_s, 30, period_s + 0.001)
    detected_s, rhythm = process_one_chunk(synthesize_ecg(beats_s, 30, 360, waves), 360, 15)
    assert_beats_detected(detected_s, beats_s, 30, start_s=beats_s[6], tolerance_s=0.05)
    assert rhythm.rmssd_ms < 2


def test_transition_to_paced_beats_is_tracked():
    beats_s = np.arange(0.5, 40, 0.85)
    ecg_mv = synthesize_ecg(beats_s[:22], 40, 360) + synthesize_ecg(beats_s[22:], 40, 360, PACED)
    assert_beats_detected(process_one_chunk(ecg_mv, 360)[0], beats_s, 40, tolerance_s=0.05)


@pytest.mark.parametrize("gain", [0.1, 10])
def test_a_change_of_amplitude_is_followed(gain):
    beats_s = np.arange(0.5, 40, 0.8)
    ecg_mv = synthesize_ecg(beats_s[:20], 40) + gain * synthesize_ecg(beats_s[20:], 40)
    assert_beats_detected(process_one_chunk(ecg_mv)[0], beats_s, 40, start_s=20)


def test_beats_are_detected_in_fibrillation():
    beats_s = np.cumsum(np.random.default_rng(0).uniform(0.35, 1.2, 70))
    ripple_mv = 0.08 * np.sin(2 * np.pi * 6 * np.arange(40 * 130) / 130)
    detected_s, rhythm = process_one_chunk(synthesize_ecg(beats_s, 40, waves=SINUS[1:]) + ripple_mv)
    assert_beats_detected(detected_s, beats_s, 40, start_s=3)
    assert rhythm.bpm == pytest.approx(60 / np.diff(detected_s)[detected_s[1:] > 30].mean())


@pytest.mark.parametrize("gain", [0.5, 2])
def test_bigeminy_has_a_rate_but_no_rmssd(gain):
    sinus_s = np.arange(0.5, 40, 1.6)
    ecg_mv = synthesize_ecg(sinus_s, 40) + gain * synthesize_ecg(
        sinus_s + 0.55, 40, waves=VENTRICULAR
    )
    detected_s, rhythm = process_one_chunk(ecg_mv)
    assert_beats_detected(
        detected_s, np.sort([*sinus_s, *sinus_s + 0.55]), 40, start_s=5, tolerance_s=0.02
    )
    assert rhythm.bpm == pytest.approx(75, abs=3)
    assert rhythm.rmssd_ms is None
    assert "normal" in rhythm.reason


@pytest.mark.parametrize(
    ("early_s", "waves", "abnormal"),
    [(0.2, SINUS, 2), (0.4, VENTRICULAR, 2), (0.05, VENTRICULAR, 2), (0, [], 1)],
    ids=["atrial", "ventricular", "late ventricular", "dropped"],
)
def test_ectopic_beat_is_excluded_from_rmssd(early_s, waves, abnormal):
    beats_s = np.arange(0.5, 30)
    ecg_mv = synthesize_ecg(np.delete(beats_s, 24), 30) + synthesize_ecg(
        [24.5 - early_s], 30, waves=waves
    )
    rhythm = process_one_chunk(ecg_mv)[1]
    assert (~rhythm.normal[1:]).sum() == abnormal
    assert rhythm.rmssd_ms < 1
    assert rhythm.bpm == pytest.approx(60, abs=0.1)
    assert not process_one_chunk(ecg_mv, window_s=5)[1].normal[
        0
    ]  # the ectopic beat is just before the window


def test_deep_breathing_is_normal():
    intervals_s = 0.9 + 0.15 * np.sin(2 * np.pi * np.arange(70) / 7)
    beats_s = np.cumsum(intervals_s)
    detected_s, rhythm = process_one_chunk(synthesize_ecg(beats_s, 55))
    assert rhythm.normal[1:].all()
    steps_s = np.diff(beats_s[: len(detected_s)], 2)
    assert rhythm.rmssd_ms == pytest.approx(1000 * np.sqrt(np.mean(steps_s**2)), abs=0.5)


def test_rmssd_follows_the_heart_within_a_window():
    beats_s = np.cumsum([0.98, 1.02] * 60 + [1.0] * 62)
    results = process_hops(synthesize_ecg(beats_s, 182))
    assert results[120][1].rmssd_ms == pytest.approx(40, abs=1)
    assert results[182][1].rmssd_ms < 1


def test_intervals_come_from_the_measured_rate_and_times_from_the_clock():
    ecg_mv, monitor = synthesize_ecg(np.arange(0.5, 20), 20), Monitor(130, 60)
    monitor.push(5000 + np.arange(len(ecg_mv)) / 129, ecg_mv)
    assert monitor.new_beats()[:19] == pytest.approx(
        5000 + np.arange(0.5, 19) * 130 / 129, abs=2e-3
    )
    assert len(monitor.new_beats()) == 0
    assert monitor.rhythm(5020.2, 60, 128).intervals_s[1:] == pytest.approx(130 / 128)


@pytest.mark.parametrize("invalid_value", [np.nan, np.inf, 1e300])
def test_gap_contains_no_beat_and_no_interval(invalid_value):
    beats_s = np.arange(0.5, 130)
    ecg_mv = synthesize_ecg(beats_s, 130)
    ecg_mv[60 * 130 : 70 * 130] = invalid_value
    results = process_hops(ecg_mv)
    assert_beats_detected(
        np.concatenate([new_beats for new_beats, _ in results.values()]),
        beats_s[abs(beats_s - 65) > 5],
        130,
    )
    assert (results[65][1].bpm, results[65][1].reason) == (None, "the ECG is missing")
    after = results[80][1]
    assert np.nanmax(after.intervals_s) < 1.01
    assert after.quality == pytest.approx(50 / 60, abs=0.02)
    assert after.bpm == pytest.approx(60)
    assert after.rmssd_ms < 1
    json.dumps([rhythm[4:] for _, rhythm in results.values()], allow_nan=False)


def test_no_interval_spans_a_clock_jump():
    ecg_mv, times_s = synthesize_ecg(np.arange(0.5, 40), 40), np.arange(40 * 130) / 130
    ecg_mv[20 * 130], times_s[20 * 130 :] = np.nan, times_s[20 * 130 :] + 10
    monitor = Monitor(130, 60)
    monitor.push(times_s, ecg_mv)
    rhythm = monitor.rhythm(50, 60, 130)
    assert rhythm.times_s[np.isnan(rhythm.intervals_s)] == pytest.approx([0.5, 30.5], abs=0.002)
    assert rhythm.quality == pytest.approx(0.8, abs=0.01)
    assert monitor.rhythm(56, 60, 130)[5:] == (None, None, "the ECG is missing")


def test_too_few_beats_give_a_reason():
    results = process_hops(np.concatenate([synthesize_ecg([0.3, 1.3, 2.3], 2.5), np.zeros(1300)]))
    assert all(r.bpm is None and r.rmssd_ms is None for _, r in results.values())
    assert (results[3][1].reason, results[12][1].reason) == ("too few beats", "the ECG is flat")
    assert Monitor(130, 60).rhythm(1, 60, 130)[4:] == (0, None, None, "the ECG is missing")


def generate_noise(kind, rate_hz, duration_s=60):
    times_s = np.arange(duration_s * rate_hz) / rate_hz
    white = np.random.default_rng(0).normal(size=len(times_s))

    def generate_band_noise(*edges_hz):
        values = signal.sosfilt(signal.butter(4, edges_hz, "band", fs=rate_hz, output="sos"), white)
        return values / values.std()

    return {
        "white": lambda: white,
        "brown": lambda: 0.05 * np.cumsum(white),
        "in band": lambda: 0.3 * generate_band_noise(5, 20),
        "alpha": lambda: 0.1 * generate_band_noise(8, 12),
        "motion": lambda: generate_band_noise(0.5, 6),
        "mains": lambda: 2 * np.sin(2 * np.pi * 50.05 * times_s),
        "sine": lambda: 2 * np.sin(2 * np.pi * 1.2 * times_s),
        "muscle": lambda: (
            0.01 * white + 0.5 * generate_band_noise(20, 0.45 * rate_hz) * (times_s % 0.9 > 0.7)
        ),
        "flat": lambda: 0 * white,
        "railed": lambda: 0 * white - 10,
        "railed by turns": lambda: 5 * np.sign(np.sin(2 * np.pi * 0.6 * times_s)),
    }[kind]()


STATIONARY_NOISES = ["white", "brown", "in band", "alpha", "motion", "mains", "sine", "muscle"]
NOISES = dict.fromkeys(STATIONARY_NOISES, "noise") | {
    "flat": "flat",
    "railed": "railed",
    "railed by turns": "railed",
}


@pytest.mark.parametrize("rate_hz", [130, 500])
@pytest.mark.parametrize("kind", NOISES)
def test_noise_has_no_beats(kind, rate_hz):
    detected_s, rhythm = process_one_chunk(generate_noise(kind, rate_hz), rate_hz)
    assert len(detected_s) == 0
    assert rhythm[4:] == (0, None, None, f"the ECG is {NOISES[kind]}")


@pytest.mark.parametrize("kind", NOISES)
def test_rate_is_null_during_noise_and_recovers(kind):
    ecg_mv = synthesize_ecg(np.arange(0.5, 20, 0.8), 20)
    rhythms = process_hops(np.concatenate([ecg_mv, generate_noise(kind, 130, 20), ecg_mv]))
    assert all(rhythms[second][1].bpm is None for second in range(25, 41))
    assert all(rhythms[second][1].bpm == pytest.approx(75, abs=1) for second in range(47, 61))
    assert rhythms[60][1].quality == pytest.approx(2 / 3, abs=0.05)


@given(
    cuts=st.lists(st.integers(0, 2000), max_size=60),
    rate_hz=st.sampled_from([130, 360]),
    seed=st.integers(0, 99),
)
def test_results_are_chunk_invariant_and_delayed_under_2_s(cuts, rate_hz, seed):
    random = np.random.default_rng(seed)
    ecg_mv = synthesize_ecg(np.cumsum(random.uniform(0.5, 1.1, 40)), 20, rate_hz)
    ecg_mv += 0.03 * random.normal(size=len(ecg_mv)) + synthesize_ecg(
        [9, 14], 20, rate_hz, VENTRICULAR
    )
    ecg_mv[random.integers(len(ecg_mv), size=2)] = np.nan
    cuts = [*range(700, 800), *(cut * len(ecg_mv) // 2000 for cut in cuts)]
    results = process_hops(ecg_mv, rate_hz, 10)
    np.testing.assert_equal(process_hops(ecg_mv, rate_hz, 10, cuts), results)
    detected_s = np.concatenate([new_beats for new_beats, _ in results.values()])
    np.testing.assert_equal(process_one_chunk(ecg_mv, rate_hz, 10), (detected_s, results[20][1]))
    assert len(detected_s) > 12
    assert all((second - new_beats < 2).all() for second, (new_beats, _) in results.items())


def test_beats_agree_with_cardiologists(data):
    hits = total = 0
    for header in (data / "mitdb").glob("*.hea"):
        beats_s, remove_flutter_beats = read_annotated_beats(header.with_suffix(""))
        ecg_mv = read_leads(header)[0]
        detected_s = remove_flutter_beats(process_one_chunk(ecg_mv, 360)[0])
        hits, total = hits + count_hits(detected_s, beats_s), total + len(detected_s) + len(beats_s)
    assert 2 * hits / total >= 0.98


def test_only_the_two_eegmat_files_without_ecg_have_no_rate(data):
    files_without_rate = set()
    for path in (data / "eegmat").glob("*.edf"):
        ecg_mv = edfio.read_edf(path).get_signal("ECG ECG").data
        rhythm = process_one_chunk(ecg_mv[: 20 * 500], 500, 20)[1]
        if rhythm.bpm is None:
            files_without_rate.add(path.stem)
            assert len(process_one_chunk(ecg_mv, 500)[0]) == 0
        else:
            assert rhythm.quality > 0.75, path.stem
            assert rhythm.rmssd_ms is not None, path.stem
    assert files_without_rate == {"Subject02_1", "Subject13_1"}
