"""Heart rate and beats from an optical pulse."""

import math
from collections import deque
from collections.abc import Iterator

from eccrine.core.rejection import Rejection
from eccrine.models.feature_config import FeatureConfig
from eccrine.models.pulse.monitor import REASONS, PulseMonitor
from eccrine.stream.fusion.joiner import MAX_PENDING_ITEMS
from eccrine.stream.messages import Heart
from eccrine.stream.preprocessing.clock import TimedSamples
from eccrine.stream.processors.base import (
    Contact,
    ReportOptions,
    SignalProcessor,
    WindowResult,
    mask_faults,
)

_CODES = ("missing_samples", "flat", "too_few_beats", "no_contact", "motion")
_REJECTIONS: dict[str | None, Rejection] = {
    reason: Rejection("bad_signal", code, reason or "")
    for code, reason in zip(_CODES, REASONS[1:], strict=True)
}


class PpgProcessor(SignalProcessor):
    """A result's `window` is a `Heart`. Each second waits for the acceleration up to it."""

    kind = "ppg"
    auxiliary_kind = "acc"
    contact_advice = (
        "Put the band a finger's width above the wrist bone, snug, with a clean sensor."
    )

    def __init__(self, feature_config: FeatureConfig, options: ReportOptions) -> None:
        super().__init__(feature_config, options)
        self._pending: deque[tuple[float, float]] = deque()  # t and elapsed_s of each hop
        self._auxiliary_end_s = math.inf
        self.discard_window()

    def discard_window(self) -> None:
        super().discard_window()
        self._monitor = PulseMonitor(self.feature_config.window_s)
        self._pending.clear()

    def process_auxiliary(
        self, samples: TimedSamples | None, end_s: float
    ) -> Iterator[WindowResult]:
        if samples:
            self._monitor.push_acceleration(samples.times_s, mask_faults(samples))
        self._auxiliary_end_s = end_s
        return self._iter_results()

    def build_messages(self, result: WindowResult) -> list[Heart]:
        return [result.window]

    def assess_contact(self, result: WindowResult) -> Contact:
        rejection = _REJECTIONS.get(result.window.reason)
        return Contact(None if rejection and rejection.code == "too_few_beats" else rejection)

    def _process_chunk(self, samples: TimedSamples) -> Iterator[WindowResult]:
        self._monitor.push_ppg(samples.times_s, mask_faults(samples))
        for index, end_s in self._iter_hop_ends(samples):
            self._pending.append((samples.timestamps_s.item(index), end_s))
        return self._iter_results()

    def _iter_results(self) -> Iterator[WindowResult]:
        pending, ready = self._pending, []
        while pending and (
            pending[0][1] <= self._auxiliary_end_s + 1e-6 or len(pending) > MAX_PENDING_ITEMS
        ):
            ready.append(pending.popleft())
        if len(ready) > 1:
            self._monitor.process(ready[-1][1])
        for t, end_s in ready:
            estimate = self._monitor.estimate(end_s)
            reason = estimate.reason
            if reason is None and estimate.rmssd_ms is None:
                reason = "too few normal beats in a row"
            intervals_s = estimate.intervals_s
            message = Heart(
                t=t,
                elapsed_s=end_s,
                wearer=self._options.wearer,
                source="ppg",
                window_s=self.feature_config.window_s,
                beats_s=estimate.beats_s.tolist(),
                intervals_s=[None if math.isnan(x) else x for x in intervals_s.tolist()],
                is_normal=estimate.normal.tolist(),
                bpm=estimate.bpm,
                rmssd_ms=estimate.rmssd_ms,
                quality=estimate.confidence,
                reason=reason,
            )
            yield WindowResult(t, end_s, _REJECTIONS.get(estimate.reason), message)
