"""Beat detection on MIT-BIH, beside two detectors that see the whole record."""

import neurokit2
import numpy as np
import sleepecg
from scipy.signal import resample_poly

from benchmarks import DATA, time_call
from eccrine.models.heart.monitor import Monitor
from tests.models.test_heart import count_hits, read_annotated_beats, read_leads

RATE_HZ = 360
PATHS = sorted(header.with_suffix("") for header in (DATA / "mitdb").glob("*.hea"))


def detect_with_eccrine(times_s, ecg_mv, rate_hz):
    monitor = Monitor(rate_hz, 60)
    monitor.push(times_s, ecg_mv)
    return monitor.new_beats()


def detect_with_sleepecg(times_s, ecg_mv, rate_hz):
    return times_s[sleepecg.detect_heartbeats(ecg_mv, rate_hz)]


def detect_with_neurokit(times_s, ecg_mv, rate_hz):
    clean = neurokit2.ecg_clean(ecg_mv, rate_hz)
    return times_s[neurokit2.ecg_findpeaks(clean, rate_hz)["ECG_R_Peaks"]]


DETECTORS = {
    "eccrine": detect_with_eccrine,
    "SleepECG": detect_with_sleepecg,
    "NeuroKit2": detect_with_neurokit,
}


def compare_detectors(signals, references, rate_hz):
    """Print each detector's F1 by record and pooled, and its best time for a record, on average."""
    for name, detect in DETECTORS.items():
        hits, totals, costs_ms = [], [], []
        for ecg_mv, (beats_s, remove_flutter_beats) in zip(signals, references, strict=True):
            times_s = np.arange(len(ecg_mv)) / rate_hz
            runs = [time_call(detect, times_s, ecg_mv, rate_hz) for _ in range(5)]
            detected_s = remove_flutter_beats(runs[0][1])
            hits.append(count_hits(detected_s, beats_s))
            totals.append(len(detected_s) + len(beats_s))
            costs_ms.append(min(ms for ms, _ in runs))
        record_scores = " ".join(f"{f1:.4f}" for f1 in 2 * np.divide(hits, totals))
        print(
            f"  {name:10} {record_scores}  {2 * sum(hits) / sum(totals):.4f}"
            f" {np.mean(costs_ms):5.1f} ms"
        )


def measure_live_delay(signals):
    def process_hop(monitor, times_s, ecg_mv, end_s):
        monitor.push(times_s, ecg_mv)
        monitor.rhythm(end_s, 60, RATE_HZ)
        return monitor.new_beats()

    delays_s, costs_ms = [], []
    for ecg_mv in signals:
        monitor, times_s = Monitor(RATE_HZ, 60), np.arange(len(ecg_mv)) / RATE_HZ
        for end_s in range(1, len(ecg_mv) // RATE_HZ + 1):
            hop_span = slice((end_s - 1) * RATE_HZ, end_s * RATE_HZ)
            ms, beats_s = time_call(
                process_hop, monitor, times_s[hop_span], ecg_mv[hop_span], end_s
            )
            delays_s.extend(end_s - beats_s)
            costs_ms.append(ms)
    print(
        f"At a 1 s hop: delay median {np.median(delays_s):.2f} s, worst {max(delays_s):.2f} s;"
        f" a hop takes {1000 * np.median(costs_ms):.0f} µs"
    )


def score_gudb():
    print("GUDB, F1 within 100 ms: mean and lowest subject")
    for activity in ("sitting", "jogging"):
        for name, detect in DETECTORS.items():
            scores = []
            for path in sorted((DATA / "gudb").glob(f"*-{activity}.csv")):
                ecg_mv = np.loadtxt(path, skiprows=1)
                times_s = np.arange(len(ecg_mv)) / 250
                expected_s = np.loadtxt(path.with_name(f"{path.stem}-beats.txt")) / 250
                found_s, expected_s = (
                    beats_s[(beats_s > 2) & (beats_s < times_s[-1] - 2)]
                    for beats_s in (detect(times_s, ecg_mv, 250), expected_s)
                )
                hit_count = count_hits(found_s, expected_s, 0.1)
                scores.append(2 * hit_count / (len(found_s) + len(expected_s)))
            print(f"  {activity:8} {name:10} {np.mean(scores):.4f} {min(scores):.4f}")


def main():
    references = [read_annotated_beats(path) for path in PATHS]
    first, second = zip(*map(read_leads, PATHS), strict=True)
    print("F1 within 150 ms, without ventricular flutter")
    print(f"  {'':10} {' '.join(f'{path.name:6}' for path in PATHS)}  pooled")
    print("First lead")
    compare_detectors(first, references, RATE_HZ)
    print("Second lead")
    compare_detectors(second, references, RATE_HZ)
    for rate_hz in (100, 128, 130, 250, 1000):
        print(f"First lead at {rate_hz} Hz")
        compare_detectors(
            [resample_poly(lead, rate_hz, RATE_HZ) for lead in first], references, rate_hz
        )
    measure_live_delay(first)
    score_gudb()


if __name__ == "__main__":
    main()
