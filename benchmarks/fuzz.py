"""Fuzz one parser: `python -m benchmarks.fuzz TARGET SECONDS`.

Anything but a result or an `InputError` is a failure, and its input is saved under build/fuzz.
"""

import importlib
import inspect
import logging
import pkgutil
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

from benchmarks import fuzz_devices, fuzz_formats
from eccrine.devices import formats

PARSERS = ["core.labels", "core.signals", "core.unit_checks", "core.units", "training.manifest"]
PARSERS += [
    f"devices.{name}"
    for name in (
        "bridges.polar_frames",
        "channel_mapping",
        "channel_resolver",
        "profiles",
        "roster",
    )
]
PARSERS += [f"devices.formats.{module.name}" for module in pkgutil.iter_modules(formats.__path__)]
TARGETS = fuzz_formats.TARGETS | {
    "roster": fuzz_devices.create_roster_target,
    "polar": fuzz_devices.create_polar_target,
}


def enable_coverage(name):
    """In place, because the benchmarks' package has imported most of these already."""
    module = importlib.import_module(f"eccrine.{name}")
    members = [x for x in vars(module).values() if getattr(x, "__module__", "") == module.__name__]
    methods = [x for owner in members if inspect.isclass(owner) for x in vars(owner).values()]
    for function in filter(inspect.isfunction, members + methods):
        if function.__code__.co_filename == module.__file__:
            atheris.instrument_func(function)


def main():
    if len(sys.argv) != 3 or sys.argv[1] not in TARGETS:
        sys.exit(f"usage: python -m benchmarks.fuzz {{{','.join(TARGETS)}}} SECONDS")
    target, seconds = sys.argv[1:]
    for name in PARSERS:
        enable_coverage(name)
    logging.disable()
    for category in (RuntimeWarning, UserWarning):
        warnings.simplefilter("error", category)
    # libFuzzer ends the process itself, so nothing would remove a directory elsewhere.
    base_directory = Path("build/fuzz")
    (corpus := base_directory / target).mkdir(parents=True, exist_ok=True)
    seeds, run = TARGETS[target](Path(tempfile.mkdtemp(prefix="scratch-", dir=base_directory)))
    for k, seed in enumerate(seeds):
        (corpus / f"seed-{k}").write_bytes(seed)
    flags = [f"-max_total_time={seconds}", "-timeout=30", f"-artifact_prefix={corpus}-"]
    flags += ["-verbosity=0", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], *flags, str(corpus)], run)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
