"""`summarize` on real recordings: agreement with NeuroKit2, and speed beside it."""

import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import neurokit2 as nk
import numpy as np
import pandas as pd

import eccrine
from benchmarks import DATA, run_parts
from eccrine.analysis.heart import measure_variability

MANIFEST = DATA / "tasks/stress-predict-wrist.csv"
HRV_NAMES = {
    **{"mean_nn_ms": "MeanNN", "rmssd_ms": "RMSSD", "sdnn_ms": "SDNN", "pnn50_percent": "pNN50"},
    **{"lf_ms2": "LF", "hf_ms2": "HF", "lf_hf_ratio": "LFHF"},
}
UNSEATED_PHASES = ("standing", "walking", "jogging", "running")

warnings.simplefilter("ignore")


def read_manifest(subject_count=None):
    rows = pd.read_csv(MANIFEST)
    rows["file"] = [str(MANIFEST.parent / name) for name in rows.file]
    return rows[rows.subject.isin(rows.subject.unique()[:subject_count])]


def iter_galaxy_subjects():
    """Yield each subject's archive, seated phases and reference beats."""
    for path in sorted((DATA / "galaxyppg").glob("P*.zip")):
        phases = pd.read_csv(path.with_name(f"{path.stem}-intervals.csv"))
        beats = pd.read_csv(path.with_name(f"{path.stem}-beats.csv"))
        yield path, phases[~phases.condition.isin(UNSEATED_PHASES)], beats


def measure_level():
    """Skin conductance level against NeuroKit2's mean tonic component, on Stress-Predict"""
    rows = read_manifest()
    table, expected = eccrine.summarize_study(rows), []
    for path, spans in rows.groupby("file", sort=False):
        eda = eccrine.read_recording(path, kinds=["eda"]).signals["eda"].values
        tonic = nk.eda_phasic(eda, 4)["EDA_Tonic"].to_numpy()
        expected += [
            tonic[int(4 * x.start_s) : int(4 * x.end_s)].mean() for x in spans.itertuples()
        ]
    actual, expected = table.scl_us, pd.Series(expected)
    print(
        f"  {actual.count()} of {len(actual)} spans: r {actual.corr(expected):.4f}, of logarithms "
        f"{np.log(actual).corr(np.log(expected)):.4f}; "
        f"median ratio {(actual / expected).median():.3f}"
    )


def measure_hrv():
    """HRV against NeuroKit2 on the same ECG beats: GalaxyPPG phases with only reliable beats"""
    differences = []
    for _, phases, beats in iter_galaxy_subjects():
        for phase in phases[phases.end_s - phases.start_s >= 170].itertuples():
            span = beats[beats.time_s.between(phase.start_s, phase.end_s)]
            if len(span) < 100 or not span.reliable.all():
                continue
            peaks_ms = (1000 * span.time_s).round().astype(int).to_numpy()
            beats_s, intervals_s = peaks_ms[1:] / 1000, np.diff(peaks_ms) / 1000
            actual = measure_variability(beats_s, intervals_s, intervals_s.sum())
            expected = nk.hrv_time(peaks_ms, 1000).join(
                nk.hrv_frequency(peaks_ms, 1000, normalize=False, interpolation_rate=4)
            )
            differences.append(
                {
                    k: actual.get(k, np.nan) / expected[f"HRV_{x}"][0] - 1
                    for k, x in HRV_NAMES.items()
                }
            )
    percent = 100 * pd.DataFrame(differences).abs()
    print(f"  difference in % over {len(percent)} phases\n", percent.quantile([0.5, 1]).round(2).T)


def measure_ppg():
    """RMSSD from wrist PPG against the chest ECG's, in GalaxyPPG's seated phases"""
    tables = []
    for path, phases, beats in iter_galaxy_subjects():
        table = eccrine.summarize_study(phases.assign(file=path))
        ppg = eccrine.read_recording(path).signals["ppg"]
        cleaned = nk.ppg_clean(ppg.values, 64)
        for name, is_corrected in (("neurokit", False), ("corrected", True)):
            peaks = nk.ppg_peaks(cleaned, 64, correct_artifacts=is_corrected)[1]["PPG_Peaks"]
            peer_beats = pd.DataFrame({"time_s": ppg.times_s[peaks], "reliable": 1})
            table[name] = [compute_rmssd_ms(peer_beats, x) for x in phases.itertuples()]
        table["reference"] = [compute_rmssd_ms(beats, x) for x in phases.itertuples()]
        tables.append(table)
    table = pd.concat(tables).dropna(subset="reference")
    errors_ms = table[["rmssd_ms", "neurokit", "corrected"]].sub(table.reference, axis=0).abs()
    print(f"  the ECG's median is {table.reference.median():.1f} ms; absolute errors in ms:")
    for title, rows in (("all phases", errors_ms), ("where eccrine answers", errors_ms.dropna())):
        print(f"  {title}\n", rows.agg(["count", "mean", "median"]).round(1))


def compute_rmssd_ms(beats, phase):
    span = beats[beats.time_s.between(phase.start_s, phase.end_s)]
    differences_s = span.time_s.diff().where(span.reliable == 1).diff()
    return (
        1000 * np.sqrt((differences_s**2).mean())
        if differences_s.count() > len(span) / 2
        else np.nan
    )


def measure_speed():
    """CPU seconds for three whole E4 recordings, after a warm-up, each in this process"""
    rows, totals_s = read_manifest(3), np.zeros(2)
    eccrine.summarize_study(read_manifest(1))
    for path, spans in rows.groupby("file"):
        start_s = time.process_time()
        eccrine.summarize_study(spans)
        middle_s = time.process_time()
        signals = eccrine.read_recording(path).signals
        nk.eda_process(signals["eda"].values, 4, method_phasic="cvxeda")
        nk.ppg_process(signals["ppg"].values, 64)
        totals_s += middle_s - start_s, time.process_time() - middle_s
    print(
        "  eccrine {:.1f}, NeuroKit2 {:.1f}:".format(*totals_s), f"{totals_s[1] / totals_s[0]:.1f}x"
    )


def measure_growth():
    """CPU seconds and peak traced memory for 2 and 20 files, in this process"""
    from joblib import parallel_config

    eda = eccrine.read_recording(DATA / "stress-predict/Raw_data/S02/EDA.csv").to_frame()[:2400]
    with tempfile.TemporaryDirectory() as directory, parallel_config("sequential"):
        paths = [Path(directory, f"{index}.csv") for index in range(20)]
        for path in paths:
            eda.to_csv(path, index=False)
        eccrine.summarize_study(pd.DataFrame({"file": paths[:1]}))
        for file_count in (2, 20):
            manifest, start_s = pd.DataFrame({"file": paths[:file_count]}), time.process_time()
            eccrine.summarize_study(manifest)
            duration_s = time.process_time() - start_s
            tracemalloc.start()
            eccrine.summarize_study(manifest)
            print(f"  {duration_s:.2f} s, {tracemalloc.get_traced_memory()[1] / 2**20:.1f} MiB")
            tracemalloc.stop()


run_parts(measure_level, measure_hrv, measure_ppg, measure_speed, measure_growth)
