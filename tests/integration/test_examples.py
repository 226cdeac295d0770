"""The programs in examples/, and the interface that they use."""

import asyncio
import json
import runpy
from pathlib import Path

import numpy as np
import pytest

from eccrine.core.signals import Recording
from eccrine.devices.simulator import Stage, simulate, simulate_ecg
from eccrine.stream import ArrayPipeline
from eccrine.stream.messages import encode_message
from eccrine.stream.offline import analyze_signals
from tests.helpers.lsl import create_eda_outlet, send_signal
from tests.helpers.support import assert_same_messages, make_eda

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_array_pipeline_matches_analyze(stress):
    stages = [Stage("rest", 125)]
    recording = Recording.from_signals(simulate(stages), simulate_ecg(stages))
    pipeline, actual = ArrayPipeline({"eda": 16, "ecg": 256}, wearer="w"), []
    for kind in ("eda", "ecg"):
        for chunk in np.array_split(recording.signals[kind].values, 17):
            actual += pipeline.push(kind, chunk)
    expected = analyze_signals(recording, [stress], "w")
    assert_same_messages(*([json.loads(encode_message(m)) for m in x] for x in (actual, expected)))


def test_asyncio_example_prints_states(run, capsys):
    daemon, stream = run(), create_eda_outlet("ann")
    send_signal(stream, make_eda(4, 125), 40)
    daemon.listener.wait_for_message(status="ok", elapsed_s=125)
    print_states = runpy.run_path(str(EXAMPLES / "subscribe_async.py"))["print_states"]
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(print_states(daemon.address), 0.7))
    assert capsys.readouterr().out.startswith("ann")


@pytest.mark.parametrize("name", ["arrays", "cross_validate"])
def test_offline_example_prints_high_score(name, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) > 0.7
