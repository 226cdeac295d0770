"""How often invalid EDA and EEG are accepted, and how often real signals are rejected."""

import zipfile
from collections import Counter

import numpy as np

from benchmarks import DATA, TASKS, read_task_manifest, run_parts
from eccrine.core.signals import Signal
from eccrine.devices.formats.loader import read_eda, read_recording
from eccrine.models.feature_config import FeatureConfig
from eccrine.stream.preprocessing.faults import Fault
from eccrine.stream.preprocessing.signal_input import SignalInput
from eccrine.stream.processors.base import ReportOptions
from eccrine.stream.processors.eda import EdaProcessor
from eccrine.stream.processors.eeg import EegProcessor
from eccrine.training.dataset import read_source
from tests.helpers.invalid_signals import generate_invalid_eda, generate_invalid_eeg

WINDOW_S = 60


def find_window_faults(values, rate_hz):
    """The highest fault code in each window of EDA, every half window."""
    faults = (
        SignalInput("eda", rate_hz, create_validators=EdaProcessor.create_validators)
        .push(np.arange(len(values)) / rate_hz, values)
        .faults
    )
    length = round(WINDOW_S * rate_hz)
    starts = range(0, len(faults) - length + 1, length // 2)
    return [Fault(faults[start : start + length].max()) for start in starts]


def print_eda_counts(title, signals):
    counts = Counter(fault for signal in signals for fault in find_window_faults(*signal))
    accepted = counts.pop(Fault.NONE, 0)
    causes = ", ".join(f"{fault.name} {count}" for fault, count in counts.most_common())
    print(f"  {title}: {accepted} of {accepted + counts.total()} windows accepted ({causes})")


def print_eeg_counts(title, signals):
    accepted = []
    for signal in signals:
        signal_input = SignalInput("eeg", signal.rate_hz, signal.channel_names)
        track = EegProcessor(
            FeatureConfig(window_s=20, hop_s=10, electrodes=signal.channel_names), ReportOptions()
        )
        timed = signal_input.push(np.arange(len(signal.values)) / signal.rate_hz, signal.values)
        accepted += [
            x.rejection is None
            for x in track.process_samples(signal_input, timed)
            if x.elapsed_s >= 20
        ]
    print(f"  {title}: {sum(accepted)} of {len(accepted)} windows accepted")


def read_task_signals(task, kind):
    study = read_task_manifest(task)
    rows = {row.source: row for row in study.rows}.values()
    return [read_source(study, row).signals[kind] for row in rows]


def read_temperature(path):
    with zipfile.ZipFile(path) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("TEMP.csv"))
        return np.loadtxt(archive.read(name).decode().splitlines()[2:])


def measure_real_eda():
    """Real EDA, and real signals that are sent in its place"""
    rescaled = []
    for task in TASKS:
        signals = read_task_signals(task, "eda")
        print_eda_counts(task, [(x.values, x.rate_hz) for x in signals])
        for signal in signals:
            if np.quantile(values := signal.values[40:], 0.1) > 0.5:
                rescaled.append((np.interp(values, (0, values.max()), (10, 25)), signal.rate_hz))
    dry = read_eda(DATA / "noneeg/Subject18_AccTempEDA.hea", unit="uS")
    print_eda_counts("dry skin", [(dry.values, dry.rate_hz)])
    print_eda_counts("rescaled into 10 to 25 uS", rescaled)
    print_eda_counts("the same in kilohms", [(1000 / x, rate_hz) for x, rate_hz in rescaled])
    paths = sorted(DATA.glob("e4-archives/*/*.zip"))
    print_eda_counts("skin temperature", [(read_temperature(path), 4) for path in paths])


def measure_real_eeg():
    """Real EEG"""
    print_eeg_counts("eegmat", read_task_signals("eegmat-arithmetic", "eeg"))
    muse = read_recording(DATA / "device-files/muse/data_2017-09-13-15.55.05.csv")
    print_eeg_counts("raw Muse", [muse.signals["eeg"]])


def measure_generated_signals():
    """Generated invalid signals"""
    eda = [
        (values, rate_hz)
        for rate_hz in (2, 4, 8, 15, 51.2, 128)
        for seed in range(10, 15)
        for values, _ in generate_invalid_eda(rate_hz, seed=seed).values()
    ]
    print_eda_counts("EDA", eda)
    eeg = (
        Signal("EEG", "eeg", "uV", rate_hz, values, np.arange(len(values)) / rate_hz, electrodes)
        for rate_hz in (128, 250, 500)
        for count in (2, 4, 14)
        for electrodes in [tuple(f"E{k}" for k in range(count))]
        for values, _ in generate_invalid_eeg(rate_hz, count, 60, seed=10).values()
    )
    print_eeg_counts("EEG", eeg)


run_parts(measure_real_eda, measure_real_eeg, measure_generated_signals)
