"""The commands on a platform for which pylsl bundles no usable liblsl."""

import os
import subprocess
import sys

import pytest

from tests.helpers.support import make_eda, write_csv


@pytest.fixture
def run_without_liblsl(tmp_path):
    (library := tmp_path / "liblsl.so").write_text("not a shared library")
    environment = os.environ | {"PYLSL_LIB": str(library)}
    return lambda *args: subprocess.run(
        [sys.executable, *args], env=environment, capture_output=True, text=True
    )


def test_offline_commands_import_without_liblsl(run_without_liblsl):
    commands = ["analyze", "dataset", "explain", "export", "info", "keygen", "watch"]
    modules = ", ".join(f"eccrine.commands.{command}" for command in commands)
    result = run_without_liblsl(
        "-c", f"import {modules}, eccrine.training.experiment, eccrine.stream.array_pipeline"
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_live_command_explains_missing_liblsl(run_without_liblsl, tmp_path):
    recording = write_csv(tmp_path / "ann.csv", make_eda(4, 10))
    result = run_without_liblsl("-m", "eccrine", "replay", recording)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1) and "liblsl" in result.stderr
