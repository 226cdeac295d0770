"""Whole commands: start-up, and how their time grows with their input."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

import eccrine
from benchmarks import DATA, run_parts, time_call
from eccrine.core.signals import Signal
from tests.helpers.support import (
    FREE_PORT,
    CommandProcess,
    load_real_recordings,
    write_csv,
    write_study,
)

RECORDING = DATA / "stress-predict/Raw_data/S02/EDA.csv"


def time_command(*args):
    ms, (_, errors) = time_call((process := CommandProcess(*args)).communicate)
    assert process.returncode == 0, errors
    return ms / 1000


def time_startup(**options):
    with CommandProcess("run", *FREE_PORT, **options) as daemon:
        ms, _ = time_call(daemon.wait_for_endpoint)
        daemon.kill()
    return ms / 1000


def measure_startup():
    """Start-up"""
    time_startup()
    print(f"  --help: {np.median([time_command('--help') for _ in range(5)]):.2f} s")
    print(f"  run is ready: {np.median([time_startup() for _ in range(5)]):.2f} s")
    with tempfile.TemporaryDirectory() as directory:
        ignore = shutil.ignore_patterns("__pycache__")
        copy = shutil.copytree(
            Path(eccrine.__file__).parent, Path(directory, "eccrine"), ignore=ignore
        )
        # With a file named __pycache__, not even root can write beside the code.
        for package in list(copy.rglob("__init__.py")):
            package.with_name("__pycache__").touch()
        setup = (
            f"sys.path.insert(0, {directory!r}); import os; "
            f"os.environ['XDG_CACHE_HOME'] = {directory!r}"
        )
        first_s, second_s = time_startup(setup=setup), time_startup(setup=setup)
    print(f"  from a new, read-only install: {first_s:.0f} s, and then {second_s:.1f} s")


def measure_typical():
    """Commands on real files; the recording lasts 59 minutes"""
    for options in (["--no-phi"], []):
        duration_s = time_command("analyze", RECORDING, "--json", *options)
        print("  analyze --json", *options, f"{duration_s:.1f} s")
    print(
        "  evaluate phgp: "
        f"{time_command('evaluate', 'phgp', DATA / 'tasks/noneeg-cognitive.csv'):.0f} s"
    )


def measure_growth():
    """Seconds for 1 and 10 hours, or for 4 and 40 simulated subjects"""
    concatenated, durations_s = np.concatenate(load_real_recordings(DATA, 4)), {}
    for size in (1, 10):
        with tempfile.TemporaryDirectory() as name:
            directory, eda = Path(name), concatenated[: size * 14400]
            path = write_csv(
                directory / "a.csv", Signal.from_regular_samples("EDA", "eda", "uS", 4.0, eda)
            )
            study, folds = write_study(directory, 4 * size), ("--folds", 4)
            for title, args in {
                "info": ("info", path),
                "explain": ("explain", path, "--at", 3600 * size - 600),
                "train aivae": ("train", "aivae", study, "--folds", 0, "--out", directory / "m"),
                "report": ("evaluate", "phgp", study, *folds, "--report", directory / "r.html"),
            }.items():
                durations_s.setdefault(title, []).append(time_command(*args))
    for title, (small_s, large_s) in durations_s.items():
        print(f"  {title}: {small_s:.1f} and {large_s:.1f}")


run_parts(measure_startup, measure_typical, measure_growth)
