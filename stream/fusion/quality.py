"""Build the `quality` message: the present contact of every signal, with a trace of it."""

import math
from collections.abc import Container, Iterator

import msgspec
import numpy as np

from eccrine.core.arrays import FloatArray, IntArray
from eccrine.models.jit import kernel
from eccrine.stream.fusion.joiner import TimeJoiner
from eccrine.stream.messages import Quality, SensorQuality
from eccrine.stream.preprocessing.clock import TimedSamples
from eccrine.stream.preprocessing.faults import FAULT_REJECTIONS, Fault
from eccrine.stream.processors.base import SignalProcessor, WindowResult

_MAX_TRACE_HZ = 64.0
_EPSILON_S = 1e-6
_LINK_ADVICE = "Check the device's battery, and bring it closer to its receiver."
# For the other codes, the advice depends on the kind of sensor.
_ADVICE = {
    "missing_samples": _LINK_ADVICE,
    "clock": "Restart the device's streaming program, and check its sampling rate.",
    "motion": "Ask the wearer to keep that arm still, and tighten the band.",
    "bridged": "Wipe away the gel between neighbouring electrodes.",
    "artefact": "Ask the wearer to sit still and relax their face.",
    "wrong_unit": "Set this stream's unit in the roster.",
    "wrong_signal": "Check that the right channel is selected in the roster.",
}
_NO_SAMPLES = SensorQuality(
    reason_code="missing_samples", reason="no samples arrive", advice=_LINK_ADVICE
)


class _SignalState:
    def __init__(self) -> None:
        self.chunks: list[tuple[FloatArray, FloatArray, IntArray]] = []  # times, values, faults
        self.latest = _NO_SAMPLES
        self.valid_until_s = -math.inf


class QualityReporter:
    """Joins one wearer's signals into a message each hop."""

    def __init__(self, wearer: str) -> None:
        self._wearer = wearer
        self.joiner = TimeJoiner[tuple[float, float, SensorQuality]]()
        self._states: dict[str, _SignalState] = {}

    def register_signal(self, kind: str) -> None:
        """Include a signal in the messages from now on."""
        self.joiner.register_signal(kind)
        self._states.setdefault(kind, _SignalState())

    def add_samples(self, processor: SignalProcessor, samples: TimedSamples) -> None:
        """Buffer samples, before `processor` yields the results that they complete."""
        values = processor.select_trace(samples.values)
        self._states[processor.kind].chunks.append((samples.times_s, values, samples.faults))

    def add_result(self, processor: SignalProcessor, result: WindowResult) -> None:
        """Assess the hop that ends with `result`."""
        state, hop_s = self._states[processor.kind], processor.feature_config.hop_s
        if len(state.chunks) > 1:
            times_s, values, faults = map(np.concatenate, zip(*state.chunks, strict=True))
        else:
            ((times_s, values, faults),) = state.chunks
        # Later samples of the hop may or may not have arrived, depending on the chunk size.
        end_s = result.elapsed_s - 1 / processor.feature_config.rate_hz + _EPSILON_S
        stop, fault, trace = _summarize_hop(times_s, values, faults, end_s, hop_s)
        state.chunks = [(times_s[stop:], values[stop:], faults[stop:])]
        rejection, electrodes = processor.assess_contact(result)
        rejection = FAULT_REJECTIONS[Fault(fault)] if fault else rejection
        samples = [None if math.isnan(value) else value for value in trace.tolist()]
        quality = SensorQuality(electrodes=electrodes, samples=samples)
        if rejection:
            quality.reason_code, quality.reason = rejection.code, rejection.cause
            quality.advice = _ADVICE.get(rejection.code, processor.contact_advice)
        self.joiner.add_item(processor.kind, result.elapsed_s, hop_s, (result.t, hop_s, quality))

    def iter_messages(self, stopped: Container[str]) -> Iterator[Quality]:
        """Yield a message for each hop that all signals, but those in `stopped`, have reached."""
        for time_s, items in self.joiner.iter_groups(stopped):
            signals = {}
            for kind, state in self._states.items():
                if kind in items:
                    _, hop_s, state.latest = items[kind]
                    state.valid_until_s, signals[kind] = time_s + hop_s - _EPSILON_S, state.latest
                elif time_s < state.valid_until_s:  # its hop is longer than another signal's
                    signals[kind] = msgspec.structs.replace(state.latest, samples=[])
                else:
                    signals[kind] = _NO_SAMPLES
            t = max(item[0] for item in items.values())
            yield Quality(t=t, elapsed_s=time_s, wearer=self._wearer, signals=signals)


@kernel
def _summarize_hop(
    times_s: FloatArray, values: FloatArray, faults: IntArray, end_s: float, hop_s: float
) -> tuple[int, int, FloatArray]:
    """Return the count of samples before `end_s`, the fault of most of the hop, and its trace.

    Each point of the trace is its bin's sample that is furthest from the previous point, which
    keeps narrow peaks such as a QRS complex.
    """
    start = stop = 0
    while stop < len(times_s) and times_s[stop] < end_s:
        start += times_s[stop] < end_s - hop_s
        stop += 1
    count, fault, fault_count = stop - start, 0, 0
    for i in range(start, stop):
        if faults[i] > Fault.SHORT_GAP or not np.isfinite(values[i]):
            fault = faults[i] if faults[i] > Fault.SHORT_GAP else Fault.NOT_FINITE.value
            fault_count += 1
    trace = np.empty(min(count, int(_MAX_TRACE_HZ * hop_s)))
    previous = np.nan
    for point in range(len(trace)):
        chosen = np.nan
        for i in range(point * count // len(trace), (point + 1) * count // len(trace)):
            value = values[start + i]
            if np.isfinite(value) and not abs(value - previous) <= abs(chosen - previous):
                chosen = value
        previous = chosen
        trace[point] = np.rint(chosen * 1e4) / 1e4 if abs(chosen) < 1e15 else np.nan
    fault = fault if count else Fault.GAP.value
    return stop, fault if 2 * fault_count >= count else 0, trace
