"""Each reader's CPU time for an hour of generated EDA, and for ten."""

import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import DATA
from eccrine.devices.formats.loader import read_recording
from tests.helpers import formats

REAL = [
    "eegmat/Subject00_1.edf",
    "mitdb/100.hea",
    "e4-archives/stress-predict/S02.zip",
    "device-files/biopac/physio-5.0.1.acq",
    "device-files/muse/data_2017-09-13-15.55.05.csv",
]


def measure_cpu_ms(path, **options):
    """The second reading, as the first imports the format's library."""
    read_recording(path, **options)
    started_s = time.process_time()
    read_recording(path, **options)
    return 1000 * (time.process_time() - started_s)


print(f"{'format':16} {'Hz':>5} {'1 h, ms':>9} {'10 h, ms':>9} {'ratio':>6}")
for write, rate_hz in {**formats.WRITERS, formats.write_wesad: 700}.items():
    options = {"channel": "chest EDA;ecg=none"} if write is formats.write_wesad else {}
    times_ms = []
    for hours in (1, 10):
        eda = np.random.default_rng(0).uniform(2, 3, round(hours * 3600 * rate_hz)).round(6)
        with tempfile.TemporaryDirectory() as directory:
            times_ms.append(measure_cpu_ms(write(Path(directory), eda), **options))
    one_hour_ms, ten_hours_ms = times_ms
    ratio = ten_hours_ms / one_hour_ms
    print(f"{write.__name__:16} {rate_hz:5g} {one_hour_ms:9.0f} {ten_hours_ms:9.0f} {ratio:6.1f}")
for name in REAL:
    print(f"{name}: {measure_cpu_ms(DATA / name):.0f} ms")
