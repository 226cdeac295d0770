"""Beats, heart rate and HRV descriptors from ECG."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.rejection import Rejection
from eccrine.models.descriptors import ecg
from eccrine.models.heart.intervals import RATE_WINDOW_S, compute_rmssd_ms
from eccrine.models.heart.monitor import Beats, Monitor, Rhythm
from eccrine.stream.messages import Heart
from eccrine.stream.preprocessing.clock import TimedSamples
from eccrine.stream.preprocessing.faults import (
    FAULT_REJECTIONS,
    MAX_GAP_S,
    MAX_LOSS_FRACTION,
    WARMING_UP,
    Fault,
)
from eccrine.stream.preprocessing.signal_input import SignalInput
from eccrine.stream.processors.base import Contact, SignalProcessor, WindowResult

_MIN_QUALITY = 0.6
_GAP_MARGIN_S = 2.5  # the beats beside a gap are lost too
_NOISY_WINDOW = Rejection("bad_signal", "noise", "too much of the window is noise")
_REASON_CODES = {
    "the ECG is missing": "missing_samples",
    "the ECG is flat": "flat",
    "the ECG is railed": "flat",
    "the ECG is noise": "noise",
    FAULT_REJECTIONS[Fault.RATE].reason: FAULT_REJECTIONS[Fault.RATE].code,
}


class _EcgWindow(NamedTuple):
    end_s: float
    rhythm: Rhythm
    new_beats: Beats  # since the previous hop


class EcgProcessor(SignalProcessor):
    """Publishes `heart`."""

    kind = "ecg"
    contact_advice = "Moisten or replace the ECG electrodes, and check their leads."
    max_hop_gap_s = MAX_GAP_S

    def build_messages(self, result: WindowResult) -> list[Heart]:
        _, rhythm, (times_s, intervals_s, is_normal) = result.window
        message = Heart(
            t=result.t,
            elapsed_s=result.elapsed_s,
            wearer=self._options.wearer,
            source="ecg",
            window_s=self.feature_config.window_s,
            beats_s=times_s.tolist(),
            intervals_s=[None if math.isnan(x) else x for x in intervals_s.tolist()],
            is_normal=is_normal.tolist(),
            bpm=rhythm.bpm,
            rmssd_ms=rhythm.rmssd_ms,
            quality=rhythm.quality,
            reason=rhythm.reason,
        )
        return [message]

    def assess_contact(self, result: WindowResult) -> Contact:
        reason = result.window.rhythm.reason
        code = _REASON_CODES.get(reason)
        return Contact(Rejection("bad_signal", code, reason) if code else None)

    def _reset_state(self, signal_input: SignalInput, start_s: float) -> None:
        self._start_s, self._last_gap_s = start_s, -math.inf
        self._monitor = Monitor(signal_input.rate_hz, self.feature_config.window_s)

    def _process_chunk(self, samples: TimedSamples) -> Iterator[WindowResult]:
        for index, _ in self._push_by_hop(samples, self._push_samples):
            yield self._build_result(samples, index)

    def _push_samples(self, times_s: FloatArray, ecg_mv: FloatArray) -> None:
        self._monitor.push(times_s, ecg_mv)
        if len(gap_times_s := times_s[np.isnan(ecg_mv)]):
            self._last_gap_s = gap_times_s.item(-1)

    def _is_tolerated_dropout(self, rhythm: Rhythm) -> bool:
        """Whether only a gap within the limits prevents the rate, which no descriptor needs."""
        window_s = self.feature_config.window_s
        return (
            self._end_s - self._last_gap_s < RATE_WINDOW_S
            and rhythm.reason != FAULT_REJECTIONS[Fault.RATE].reason
            and rhythm.quality >= 1 - MAX_LOSS_FRACTION - _GAP_MARGIN_S / window_s
            and not math.isnan(compute_rmssd_ms(rhythm.intervals_s, rhythm.normal))
            and self._end_s - rhythm.times_s.item(-1) <= MAX_GAP_S + _GAP_MARGIN_S
        )

    def _build_result(self, samples: TimedSamples, index: int) -> WindowResult:
        end_s, window_s = self._end_s, self.feature_config.window_s
        rate_hz = samples.rates_hz.item(index)
        rhythm = self._monitor.rhythm(end_s, window_s, rate_hz)
        if samples.faults[index] == Fault.RATE:
            rhythm = rhythm._replace(reason=FAULT_REJECTIONS[Fault.RATE].reason)
        rejection = None
        if (missing_s := self._start_s + window_s - end_s) > 1e-6:
            rejection = WARMING_UP.add_countdown(missing_s)
        elif rhythm.reason and not self._is_tolerated_dropout(rhythm):
            code = _REASON_CODES.get(rhythm.reason, "too_few_beats")
            rejection = Rejection("bad_signal", code, rhythm.reason)
        elif rhythm.quality < _MIN_QUALITY:
            rejection = _NOISY_WINDOW
        window = _EcgWindow(end_s, rhythm, self._monitor.read_new_beats(rate_hz))
        return WindowResult(samples.timestamps_s.item(index), end_s, rejection, window)

    def _compute_features(self, window: _EcgWindow) -> FloatArray:
        rhythm = window.rhythm
        times_s = rhythm.times_s - window.end_s + self.feature_config.window_s
        return ecg.describe(times_s, rhythm.intervals_s, rhythm.normal, rhythm.similarity)
