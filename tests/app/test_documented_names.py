"""Every Python name that the docs and examples use can be imported."""

import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import eccrine

ROOT = Path(__file__).parents[2]
# What the docs of release 0.2.0 named, which must stay even if a page is rewritten.
RELEASED_NAMES = [
    *("eccrine.stream.ArrayPipeline", "eccrine.stream.AsyncSubscriber"),
    *("eccrine.stream.Subscriber", "eccrine.stream.State", "eccrine.stream.json_schema"),
    *("eccrine.devices.simulator.Stage", "eccrine.devices.simulator.simulate"),
    *("eccrine.models.decompose", "eccrine.training.estimator.PhGPClassifier"),
    *("eccrine.models.descriptors.eeg.describe", "eccrine.models.heart.monitor.Monitor"),
]


def find_documented_names():
    names = set()
    for path in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")]:
        text = path.read_text("utf-8")
        for module, members in re.findall(r"from (eccrine[\w.]*) import (\([^)]*|[\w, ]+)", text):
            names |= {f"{module}.{member}" for member in re.findall(r"\w+", members)}
        # Not a file suffix, nor the metadata key of a recording.
        names |= set(re.findall(r"(?<![\w./-])eccrine(?!\.format\b)(?:\.\w+)+", text))
    return sorted(names)


@pytest.mark.parametrize("name", sorted({*find_documented_names(), *RELEASED_NAMES}))
def test_documented_name_can_be_imported(name):
    assert pkgutil.resolve_name(name) is not None


def test_exported_functions_document_their_parameters():
    functions = [
        getattr(eccrine, name) for name in dir(eccrine) if re.match("(?!import)[a-z]", name)
    ]
    docstrings = [function.__doc__ for function in functions if inspect.isfunction(function)]
    assert len(docstrings) >= 2 and all("Parameters\n" in text for text in docstrings)


def test_help_imports_no_numerical_library():
    script = "import sys, eccrine.cli; eccrine.cli.build_parser(); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
