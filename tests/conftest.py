import os
from pathlib import Path

import pytest
from hypothesis import settings

from eccrine.cli import build_parser, dispatch_command
from eccrine.models.artifact import load_model
from eccrine.models.feature_config import FeatureConfig
from eccrine.training.dataset import build_dataset
from eccrine.training.manifest import read_manifest
from tests.helpers.lsl import OUTLETS
from tests.helpers.support import (
    FREE_PORT,
    CommandProcess,
    MessageListener,
    restrict_lsl_session,
    write_study,
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


def pytest_configure(config):
    restrict_lsl_session()


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("ECCRINE_DATA"):
        pytest.skip("needs real recordings: set ECCRINE_DATA to their directory")
    return Path(os.environ["ECCRINE_DATA"])


@pytest.fixture(scope="session")
def stress():
    return load_model("stress")


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="session")
def dataset(study):
    return build_dataset([read_manifest(study)], FeatureConfig())


@pytest.fixture(autouse=True)
def close_outlets():
    """A failed test's traceback would keep the outlets discoverable during the next test."""
    yield
    for outlet in OUTLETS:
        outlet.__del__()
        outlet.obj = None


@pytest.fixture
def start():
    """Start `eccrine` commands as processes, which end with the test."""
    processes = []

    def start_process(*args, **options):
        processes.append(CommandProcess(*args, **options))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def run(start):
    """Start a daemon, which gains an `address` and a `listener`."""
    listeners = []

    def run_command(*args, setup=""):
        # Tests compare every φ, however busy the machine is.
        no_timeout = (
            "from unittest.mock import patch; from eccrine.stream import phi\n"
            "patch.object(phi, 'QUEUE_TIMEOUT_S', 1e9).start()"
        )
        process = start("run", *FREE_PORT, *args, setup=f"{setup}\n{no_timeout}")
        process.address = process.wait_for_endpoint()
        process.listener = MessageListener(process.address)
        listeners.append(process.listener)
        return process

    yield run_command
    for listener in listeners:
        listener.socket.close(0)


@pytest.fixture
def cli(capfd):
    """Run a command in this process, giving (status, stdout, stderr)."""

    def run_command(*args):
        capfd.readouterr()
        try:
            status = dispatch_command(build_parser().parse_args(list(map(str, args))))
        except SystemExit as stop:
            status = stop.code
        return status, *capfd.readouterr()

    return run_command
