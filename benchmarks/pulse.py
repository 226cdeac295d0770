"""Heart rate and beats from wrist PPG, beside two NeuroKit2 methods that see the whole recording.

Name parts on the command line to run only those.
"""

import time

import neurokit2
import numpy as np
import pandas as pd

from benchmarks import run_parts
from benchmarks.wrist_data import (
    ACCELERATION_RATE_HZ,
    E4_DIRECTORY,
    GALAXY_HALVES,
    GALAXY_PATHS,
    MOVING_CONDITIONS,
    PPG_RATE_HZ,
    compute_window_rates,
    find_off_wrist_seconds,
    read_conditions,
    read_e4_signal,
    read_reference_beats,
)
from eccrine.models.heart.intervals import compute_rmssd_ms, find_normal
from eccrine.models.pulse.monitor import PulseMonitor
from tests.models.test_heart import count_hits

NEUROKIT_METHODS = {"NeuroKit2, Elgendi": "elgendi", "NeuroKit2, MSPTDfast": "charlton"}
RMSSD_HOP_S, RMSSD_WINDOW_S = 10, 60


def create_monitor(path, use_acceleration=True):
    """Return a monitor that holds the whole recording, and the recording's duration in seconds."""
    monitor, ppg = PulseMonitor(RMSSD_WINDOW_S), read_e4_signal(path, "BVP")
    monitor.push_ppg(np.arange(len(ppg)) / PPG_RATE_HZ, ppg)
    if use_acceleration:
        acceleration_g = read_e4_signal(path, "ACC")
        times_s = np.arange(len(acceleration_g)) / ACCELERATION_RATE_HZ
        monitor.push_acceleration(times_s, acceleration_g)
    return monitor, len(ppg) // PPG_RATE_HZ


def find_neurokit_beats(path, method):
    cleaned = neurokit2.ppg_clean(read_e4_signal(path, "BVP"), PPG_RATE_HZ)
    return neurokit2.ppg_findpeaks(cleaned, PPG_RATE_HZ, method=method)["PPG_Peaks"] / PPG_RATE_HZ


def compute_window_rmssd(beats_s, ends_s, is_reliable=None):
    """Return RMSSD in ms from normal intervals; NaN for a window with an unreliable beat."""
    intervals_s, values_ms = np.diff(beats_s, prepend=np.nan), np.full(len(ends_s), np.nan)
    normal = find_normal(intervals_s, np.ones(len(beats_s)))
    for index, end_s in enumerate(ends_s):
        window = slice(*beats_s.searchsorted((end_s - RMSSD_WINDOW_S, end_s), "right"))
        if is_reliable is None or is_reliable[window].all():
            values_ms[index] = compute_rmssd_ms(intervals_s[window], normal[window])
    return values_ms


def run_method(name, path):
    """Return the rate of seconds 0, 1, ..., the beat times, and RMSSD every `RMSSD_HOP_S`."""
    monitor, duration_s = create_monitor(path, name == "eccrine")
    ends_s = np.arange(0, duration_s + 1, RMSSD_HOP_S)
    if name in NEUROKIT_METHODS:
        beats_s = find_neurokit_beats(path, NEUROKIT_METHODS[name])
        rates_bpm = compute_window_rates(beats_s, np.arange(duration_s + 1))
        return rates_bpm, beats_s, compute_window_rmssd(beats_s, ends_s)
    rates_bpm = monitor.process(duration_s).bpm
    estimates = [monitor.estimate(end_s) for end_s in ends_s]
    beats_s = np.concatenate([estimate.beats_s for estimate in estimates])
    return rates_bpm, beats_s, np.array([estimate.rmssd_ms for estimate in estimates], float)


def score_subject(name, path):
    """Return tables of the subject's seconds, beat counts and RMSSD windows."""
    rates_bpm, beats_s, values_ms = run_method(name, path)
    reference_s, is_reliable = read_reference_beats(path)

    def get_states(times_s):
        conditions = read_conditions(path, times_s)
        states = np.where(np.isin(conditions, MOVING_CONDITIONS), "moving", "not moving")
        is_scored = np.isfinite(compute_window_rates(reference_s, times_s, is_reliable))
        return np.where(is_scored & (conditions != ""), states, None)

    times_s = np.arange(len(rates_bpm))
    errors = abs(rates_bpm - compute_window_rates(reference_s, times_s, is_reliable))
    seconds = pd.DataFrame({"state": get_states(times_s), "error": errors})
    # One constant lag for each subject and method: the one that matches most beats.
    lags_s = np.arange(-0.5, 0.5, 0.02)
    distances_s = [
        abs(beats_s - lag_s - reference_s[np.searchsorted(midpoints_s, beats_s - lag_s)])
        for midpoints_s in [(reference_s[1:] + reference_s[:-1]) / 2]
        for lag_s in lags_s
    ]
    beats_s = beats_s - lags_s[np.argmax(np.mean(np.less(distances_s, 0.05), axis=1))]
    found_states, reference_states, counts = get_states(beats_s), get_states(reference_s), []
    for state in ("moving", "not moving"):
        found_s, expected_s = beats_s[found_states == state], reference_s[reference_states == state]
        counts.append((state, count_hits(found_s, expected_s), len(found_s), len(expected_s)))
    ends_s = times_s[::RMSSD_HOP_S]
    expected_ms = compute_window_rmssd(reference_s, ends_s, is_reliable)
    windows = pd.DataFrame({"state": get_states(ends_s), "error": abs(values_ms - expected_ms)})
    beats = pd.DataFrame(counts, columns=["state", "hits", "found", "expected"])
    return seconds, beats, windows[np.isfinite(expected_ms)]


def score_galaxy():
    """GalaxyPPG against its ECG. Errors in bpm and ms; `wrong` is over 10 bpm, of all seconds"""
    tables = {}
    for name in ("eccrine", "eccrine, no acceleration", *NEUROKIT_METHODS):
        for half, paths in GALAXY_HALVES.items():
            parts = zip(*(score_subject(name, path) for path in paths), strict=True)
            seconds, beats, windows = (pd.concat(part).groupby("state") for part in parts)
            beats = beats.sum()
            columns = {
                "MAE": seconds["error"].mean(),
                "coverage": seconds["error"].count() / seconds.size(),
                "wrong": seconds["error"].agg(lambda errors: (errors > 10).mean()),
                "beat F1": 2 * beats["hits"] / (beats["found"] + beats["expected"]),
                "precision": beats["hits"] / beats["found"],
                "RMSSD MAE": windows["error"].mean(),
                "RMSSD coverage": windows["error"].count() / windows.size(),
            }
            tables[name, half] = pd.DataFrame(columns)
    table = pd.concat(tables).reorder_levels([2, 0, 1]).sort_index(level=0, sort_remaining=False)
    print(table.round(3).to_string(), flush=True)


def score_e4_intervals():
    """Against the E4's own IBI.csv, where it has 7 s of the last 10 s. No fit saw these corpora"""
    for corpus in ("hongn-stress", "stress-predict", "hongn-aerobic", "hongn-anaerobic", "nurses"):
        rates, errors = [], []
        for path in sorted((E4_DIRECTORY / corpus).glob("*.zip")):
            if (corpus, path.stem) in (("hongn-stress", "f07"), ("hongn-stress", "S02")):
                continue  # no pulse; doubled signals
            monitor, duration_s = create_monitor(path)
            track, (beats_s, intervals_s) = (
                monitor.process(duration_s),
                read_e4_signal(path, "IBI").T,
            )
            first, stop = beats_s.searchsorted([track.times_s - 10, track.times_s], "right")
            totals_s = np.concatenate([[0], np.cumsum(intervals_s)])
            spans_s = totals_s[stop] - totals_s[first]
            is_scored = spans_s >= 7
            errors.append(
                track.bpm[is_scored] - 60 * (stop - first)[is_scored] / spans_s[is_scored]
            )
            rates.append(track.bpm)
        errors = abs(np.concatenate(errors))
        print(
            f"  {corpus:16} MAE {np.nanmean(errors):.2f} bpm, wrong {np.mean(errors > 10):.3f},"
            f" coverage {np.isfinite(errors).mean():.3f} of {len(errors)} s;"
            f" coverage of all seconds {np.isfinite(np.concatenate(rates)).mean():.3f}"
        )


def score_absent_pulse():
    """Seconds with a rate where there is no pulse"""
    covered_path = E4_DIRECTORY / "hongn-stress/f07.zip"
    for path in (covered_path, *sorted((E4_DIRECTORY / "nurses").glob("*.zip"))):
        counts = {}
        for name in ("eccrine", "eccrine, no acceleration", "NeuroKit2, Elgendi"):
            rates_bpm = run_method(name, path)[0]
            if path != covered_path:
                rates_bpm = rates_bpm[find_off_wrist_seconds(path, np.arange(len(rates_bpm)))]
            counts[name] = int(np.isfinite(rates_bpm).sum())
        print(f"  {path.stem}, {len(rates_bpm)} s: {counts}")


def measure_speed():
    """CPU time for an hour of PPG, in ms: the best of five runs"""
    path = GALAXY_PATHS[0]

    def process_recording():
        monitor, duration_s = create_monitor(path)
        return monitor.estimate(duration_s)

    def process_hops():
        monitor, duration_s = create_monitor(path)
        return [monitor.estimate(end_s) for end_s in range(duration_s + 1)]

    runs = {"eccrine": process_recording, "eccrine, estimate() each second": process_hops}
    for name, method in NEUROKIT_METHODS.items():
        runs[name] = lambda method=method: find_neurokit_beats(path, method)
    for name, run in runs.items():
        costs_s = []
        for _ in range(5):
            start_s = time.process_time()
            run()
            costs_s.append(time.process_time() - start_s)
        print(f"  {name:32} {1000 * min(costs_s) * 3600 / create_monitor(path)[1]:7.1f}")


if __name__ == "__main__":
    run_parts(score_galaxy, score_e4_intervals, score_absent_pulse, measure_speed)
