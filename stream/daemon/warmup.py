"""Run the pipeline on every simulated signal kind, so that no kernel compiles while live."""

import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numba.core import event

from eccrine.core.signals import EventMarker, Recording, Signal, SignalKind
from eccrine.devices.simulator import ELECTRODES, SIMULATORS, Stage, simulate_wearer
from eccrine.models.artifact import deserialize_model, serialize_model
from eccrine.models.base import Model
from eccrine.models.feature_config import FeatureConfig
from eccrine.stream.offline import iter_event_batches
from eccrine.stream.processors import PROCESSORS
from eccrine.stream.session import PhiJob, Session

_FAULTS_S = 12.0  # at the end of each signal, after the models' first estimates
_SINGLE_SIGNAL_S = 15.0


class _CompileListener(event.Listener):  # type: ignore[misc]
    """If the cache is cold, starts a process that compiles the kernels of `kinds` in parallel."""

    def __init__(self, kinds: Sequence[SignalKind]) -> None:
        self._kinds = kinds
        self.process: subprocess.Popen[bytes] | None = None

    def on_start(self, _: Any) -> None:
        self.process = self.process or _start_subprocess("signals", *self._kinds)

    def on_end(self, _: Any) -> None:
        pass


def warm_up_kernels(models: Sequence[Model], *, phi: bool) -> None:
    """Compile or load the kernels of `models`, and of every signal that a wearer may have."""
    required_kinds = {kind for model in models for kind in model.header.feature_config.signals}
    listener = _CompileListener([kind for kind in PROCESSORS if kind not in required_kinds])
    with event.install_listener("numba:compile", listener):
        _run_models(models, phi)
    if listener.process:
        listener.process.communicate()
    # A signal may be processed differently in the absence of the others.
    _run_single_signals(PROCESSORS)


def warm_up_in_subprocess(model: Model, *, phi: bool) -> None:
    """Load a new model's kernels, which another process compiles, since that holds the GIL."""
    _start_subprocess("model").communicate(serialize_model(model))
    _run_models([model], phi)


def _start_subprocess(*arguments: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *arguments],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )


def _run_models(models: Sequence[Model], phi: bool) -> None:
    configs = [model.header.feature_config for model in models]
    ready_s = max(
        config.window_s + 3 * config.hop_s + (config.history.calibration_s if config.history else 0)
        for config in configs
    )
    # The messages that need no model have the default window.
    stages = [Stage("rest", max(ready_s, FeatureConfig().window_s) + _FAULTS_S)]
    electrodes = tuple({name: None for config in configs for name in config.electrodes})
    signals = simulate_wearer(stages, 0, electrodes or ELECTRODES[:1]).signals
    _run_session(
        models, [signals.get(kind) or SIMULATORS[kind](stages) for kind in PROCESSORS], phi
    )


def _run_single_signals(kinds: Iterable[SignalKind]) -> None:
    for kind in kinds:
        _run_session([], [SIMULATORS[kind]([Stage("rest", _SINGLE_SIGNAL_S + _FAULTS_S)])], False)


def _run_session(models: Sequence[Model], signals: Sequence[Signal], phi: bool) -> None:
    start_s = max(signal.duration_s for signal in signals) - _FAULTS_S
    recording = Recording(
        {signal.kind: _add_faults(signal, start_s) for signal in signals},
        markers=(EventMarker(start_s - 6, "stimulus"), EventMarker(start_s + 4, "stimulus")),
    )
    session, jobs = Session(models, phi=phi), dict[str, list[PhiJob]]()
    for batch in iter_event_batches(recording, "warm-up"):
        for output in (output for item in batch for output in session.apply(item)):
            if isinstance(output, PhiJob):
                jobs.setdefault(output.model.header.name, []).append(output)
    list(session.finish())
    for first, *others in jobs.values():
        for job in (first, *others[-1:]):  # without and with the faults
            job.run()


def _add_faults(signal: Signal, start_s: float) -> Signal:
    """Add an artifact, a gap and invalid samples in the `_FAULTS_S` after `start_s`."""
    times_s, values = signal.times_s - start_s, signal.values.copy()
    values[(times_s > 1) & (times_s < 3)] /= 2
    values[(times_s > 9) & (times_s < 9.5)] = np.nan
    mask = (times_s < 5) | (times_s > 6.5)
    return replace(signal, times_s=signal.times_s[mask], values=values[mask])


if __name__ == "__main__":
    if sys.argv[1] == "signals":
        _run_single_signals(kind for kind in PROCESSORS if kind in sys.argv[2:])
    else:
        _run_models([deserialize_model(sys.stdin.buffer.read(), "the model")], phi=True)
