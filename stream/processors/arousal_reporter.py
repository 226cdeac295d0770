"""Build one wearer's `arousal` messages, on a grid that is independent of any model's."""

import math
from collections import deque
from collections.abc import Iterator

from eccrine.models.eda.arousal import RATE_HZ, ArousalEstimator
from eccrine.stream.messages import Arousal
from eccrine.stream.preprocessing.clock import TimedSamples
from eccrine.stream.preprocessing.faults import FAULT_REJECTIONS, WARMING_UP, Fault
from eccrine.stream.preprocessing.filters import design_eda_filter
from eccrine.stream.preprocessing.resampler import Resampler
from eccrine.stream.preprocessing.signal_input import SignalInput

# Conductance rises for a moment after contact is made, which is not a response.
_SETTLING_POINTS = round(2 * RATE_HZ)
_EPSILON_S = 1e-6


class ArousalReporter:
    """Resamples EDA, and passes it through an `ArousalEstimator` as its messages are read."""

    def __init__(self, wearer: str) -> None:
        self._wearer = wearer
        self._signal_input: SignalInput | None = None
        self._points: deque[tuple[int, float, float, int]] = deque()  # index, t, µS, fault
        self._newest_s = -math.inf
        self._next_index = 0
        self.reset_person()

    def reset_person(self) -> None:
        """Discard the range that has been learnt."""
        self._estimator, self._valid_count = ArousalEstimator(), 0

    def add_samples(self, signal_input: SignalInput, samples: TimedSamples) -> None:
        """Queue the grid points that `samples` complete."""
        start_s = samples.times_s.item(0)
        if signal_input is not self._signal_input or start_s < self._newest_s:
            design = design_eda_filter(signal_input.rate_hz, RATE_HZ)
            self._resampler = Resampler(signal_input.rate_hz, RATE_HZ, design, 1, start_s)
            self._signal_input, self._valid_count = signal_input, 0
        self._newest_s = samples.times_s.item(-1)
        points = self._resampler.push(samples, samples.values[:, None])
        if len(points.indices):
            self._points += zip(
                points.indices.tolist(),
                samples.timestamps_s[points.last_sample_indices].tolist(),
                points.values[:, 0].tolist(),
                points.faults.tolist(),
                strict=True,
            )

    def iter_messages(self, before_s: float) -> Iterator[Arousal]:
        """Yield a message for each queued point that starts before `before_s`."""
        points = self._points
        while points and points[0][0] / RATE_HZ < before_s - _EPSILON_S:
            index, t, eda, fault = points.popleft()
            message = Arousal(t=t, elapsed_s=(index + 1) / RATE_HZ, wearer=self._wearer)
            message.reason_code = self._add_point(index, eda, fault)
            if not message.reason_code:
                estimator = self._estimator
                message.eda, message.phasic, message.index = eda, estimator.phasic, estimator.index
            yield message

    def _add_point(self, index: int, eda: float, fault: int) -> str | None:
        """Update the estimator, or return the reason code of a point that it cannot use."""
        if fault:
            self._valid_count = 0
            return FAULT_REJECTIONS[Fault(fault)].code
        if math.isnan(eda):
            return FAULT_REJECTIONS[Fault.GAP].code
        self._valid_count += 1
        if self._valid_count <= _SETTLING_POINTS:
            return WARMING_UP.code
        if index != self._next_index:
            self._estimator.skip_samples(abs(index - self._next_index))
        self._next_index = index + 1
        self._estimator.add_sample(eda)
        return "motion" if self._estimator.has_motion else None
