"""The warm-up must compile every kernel that live signals need."""

import gc
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numba
import numpy as np
import pytest

from eccrine.core.signals import Recording
from eccrine.devices.formats.loader import read_recording
from eccrine.devices.simulator import SIMULATORS, Stage
from eccrine.stream.offline import analyze_signals
from eccrine.stream.processors import PROCESSORS
from tests.helpers.support import make_eda, truncate_signal

SCRIPT = """
import sys
from eccrine.models.artifact import load_model
from eccrine.stream.daemon.warmup import warm_up_kernels
models = [load_model(sys.argv[2])]
warm_up_kernels(models, phi=True)
assert "scipy.signal" not in sys.modules, "its import would double the start-up time"
from tests.integration.test_warmup import print_late_kernels
print_late_kernels(sys.argv[1], models)
"""
REAL_RECORDINGS = {
    "noneeg/Subject1_AccTempEDA.hea": "eda=uS",
    "eegmat/Subject00_1.edf": None,
    "eegmat/Subject02_1.edf": None,
}


def count_signatures():
    kernels = (x for x in gc.get_objects() if isinstance(x, numba.core.registry.CPUDispatcher))
    return {kernel.py_func: len(kernel.signatures) for kernel in kernels if kernel.signatures}


def iter_recordings(data):
    for name, unit in REAL_RECORDINGS.items():
        signals = read_recording(data / name, unit=unit).signals.values()
        yield Recording.from_signals(*(truncate_signal(signal, 135) for signal in signals))
    stages = [Stage("stress", 135)]
    for kind in PROCESSORS.keys() - {"eda", "ecg", "eeg"}:
        yield Recording.from_signals(make_eda(4, 135), SIMULATORS[kind](stages, seed=1))
    yield Recording.from_signals(make_eda(500, 135))


def print_late_kernels(data, models):
    counts = count_signatures()
    for recording in iter_recordings(Path(data)):
        for signal in recording.signals.values():
            signal.values[signal.times_s.searchsorted(100) :][:2] = np.nan
            signal.values[(signal.times_s > 123) & (signal.times_s < 125)] = np.nan
            signal.values[signal.times_s > 131] = 0
        marked = replace(recording, markers=[(70.0, "tone")])
        assert list(analyze_signals(marked, models, "w"))
    print([x.__name__ for x, count in count_signatures().items() if count != counts.get(x)])


@pytest.mark.parametrize("model_name", ["stress", "workload"])
def test_no_kernel_is_compiled_after_warm_up(data, model_name):
    command = [sys.executable, "-c", SCRIPT, data, model_name]
    assert subprocess.check_output(command, text=True, cwd=Path(__file__).parents[2]) == "[]\n"
