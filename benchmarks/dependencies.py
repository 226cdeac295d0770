"""Check the declared dependencies: `dependencies.py [platforms|lowest] [EXTRA...]`.

`platforms` resolves the core and every extra for other systems, and requires a wheel of each
selected version. `lowest` installs the core and each extra in a new environment, with the direct
dependencies at their lowest declared versions, and imports the modules that use them.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
PYPROJECT = ROOT / "pyproject.toml"
PYTHON_VERSIONS = ("3.11", "3.13")
PLATFORMS = {
    "Windows": ("x86_64-pc-windows-msvc", {}),
    "macOS 13, Intel": ("x86_64-apple-darwin", {"MACOSX_DEPLOYMENT_TARGET": "13.0"}),
    "macOS 13, ARM": ("aarch64-apple-darwin", {"MACOSX_DEPLOYMENT_TARGET": "13.0"}),
    "macOS 15, ARM": ("aarch64-apple-darwin", {"MACOSX_DEPLOYMENT_TARGET": "15.0"}),
    "Linux, ARM": ("aarch64-manylinux_2_28", {}),
}
# docopt, which bioread needs, is pure Python and has only a source archive.
WHEELS_ONLY = ["--only-binary", ":all:", "--no-binary", "docopt"]
CORE = "core"
# Python source that uses each extra. It opens no socket and starts no device discovery.
SMOKE_TESTS = {
    CORE: (
        "import bioread, edfio, fastavro, joblib, pandas, pythonosc, pyxdf, rich, wfdb\n"
        "import eccrine.commands.analyze, eccrine.commands.run, eccrine.commands.watch\n"
        "import onnxruntime; from eccrine.models.artifact import load_model; load_model('workload')"
    ),
    "brainflow": (
        "from eccrine.devices.bridges.brainflow_board import BoardShim\n"
        "assert BoardShim.get_board_sampling_rate and BoardShim.get_board_presets(-1)"
    ),
    "dashboard": "import eccrine.dashboard.server",
    "dask": "from distributed import Client",
    "metrics": "import eccrine.stream.daemon.metrics",
    "parquet": "import pandas; pandas.DataFrame({'a': [1]}).to_parquet('table.parquet')",
    "plot": "import eccrine.analysis.timeline_plot",
    "polar": "import eccrine.devices.bridges.polar",
    "train": (
        "import onnxscript, openpyxl, eccrine.commands.train, eccrine.training.phgp.report\n"
        "import eccrine.training.aivae.export"
    ),
}


def run_command(*command, environment=None, directory=None):
    return subprocess.run(
        [*map(str, command)],
        env=os.environ | (environment or {}),
        cwd=directory,
        capture_output=True,
        text=True,
    )


def run_uv(*arguments, environment=None):
    return run_command(sys.executable, "-m", "uv", "--quiet", *arguments, environment=environment)


def get_extras():
    extras = tomllib.loads(PYPROJECT.read_text("utf-8"))["project"]["optional-dependencies"]
    return [extra for extra in extras if extra != "dev"]


def print_result(title, error_message):
    print(f"{title:32} {'FAILED' if error_message else 'ok'}", flush=True)
    if error_message:
        print(*(f"    {line}" for line in error_message.splitlines()[-12:]), sep="\n", flush=True)
    return not error_message


def check_platform(name, python_version, extras):
    """pip prefers a newer source archive to an older wheel, so both resolutions must agree."""
    platform, environment = PLATFORMS[name]
    arguments = ["pip", "compile", PYPROJECT, "--no-header", "--no-annotate"]
    arguments += ["--python-platform", platform, "--python-version", python_version]
    arguments += [f"--extra={extra}" for extra in extras if extra != CORE]
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory) / "requirements.txt"
        resolutions = []
        for options in (WHEELS_ONLY, []):
            result = run_uv(
                *arguments, *options, "--upgrade", "-o", output, environment=environment
            )
            if result.returncode:
                return print_result(f"{name}, Python {python_version}", result.stderr)
            resolutions.append(set(output.read_text().split()))
    without_wheel = sorted(resolutions[1] - resolutions[0])
    error_message = f"no wheel of {', '.join(without_wheel)}" if without_wheel else ""
    return print_result(f"{name}, Python {python_version}", error_message)


def check_lowest_versions(extra, wheel):
    with tempfile.TemporaryDirectory() as directory:
        python = Path(directory) / ("Scripts" if os.name == "nt" else "bin") / "python"
        install = ["pip", "install", "--python", python]
        lowest = ["--resolution", "lowest-direct", *WHEELS_ONLY, "-r", PYPROJECT]
        lowest += [] if extra == CORE else ["--extra", extra]
        steps = [
            ["venv", "--python", sys.executable, directory],
            [*install, *lowest],
            [*install, "--no-deps", wheel],
        ]
        for arguments in steps:
            if (result := run_uv(*arguments)).returncode:
                break
        else:
            result = run_command(python, "-IBc", SMOKE_TESTS[extra], directory=directory)
    return print_result(f"{extra}, lowest versions", result.stderr if result.returncode else "")


def main(check=None, *extras):
    extras = extras or [CORE, *get_extras()]
    results = []
    if check != "lowest":
        for name in PLATFORMS:
            results += [check_platform(name, version, extras) for version in PYTHON_VERSIONS]
    if check != "platforms":
        with tempfile.TemporaryDirectory() as directory:
            # The wheel is built from a source archive, so stale files in build/ stay out of it.
            run_uv("build", "--out-dir", directory, ROOT).check_returncode()
            (wheel,) = Path(directory).glob("*.whl")
            results += [check_lowest_versions(extra, wheel) for extra in extras]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
