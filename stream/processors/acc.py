"""Movement and exercise from acceleration."""

from collections.abc import Iterator

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.models.activity import ActivityMonitor
from eccrine.stream.messages import Activity
from eccrine.stream.preprocessing.clock import TimedSamples
from eccrine.stream.preprocessing.signal_input import SignalInput
from eccrine.stream.processors.base import SignalProcessor, WindowResult, mask_faults


class AccelerationProcessor(SignalProcessor):
    """Publishes `activity`. A result's `window` is an `ActivityEstimate`."""

    kind = "acc"
    shows_presence = False

    def build_messages(self, result: WindowResult) -> list[Activity]:
        message = Activity(
            t=result.t,
            elapsed_s=result.elapsed_s,
            wearer=self._options.wearer,
            level_g=result.window.level_g,
            is_exercise=result.window.is_exercise,
        )
        return [message]

    def select_trace(self, values: FloatArray) -> FloatArray:
        magnitudes_g: FloatArray = np.sqrt(np.einsum("ij,ij->i", values, values))
        return magnitudes_g

    def _reset_state(self, signal_input: SignalInput, start_s: float) -> None:
        self._monitor = ActivityMonitor()

    def _process_chunk(self, samples: TimedSamples) -> Iterator[WindowResult]:
        self._monitor.push(samples.times_s, mask_faults(samples))
        if hops := list(self._iter_hop_ends(samples)):
            estimates = self._monitor.estimate_seconds([end_s for _, end_s in hops])
            for (index, end_s), estimate in zip(hops, estimates, strict=True):
                yield WindowResult(samples.timestamps_s.item(index), end_s, None, estimate)
