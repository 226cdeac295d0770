"""Beats, heart rate and variability from one wearer's ECG."""

import math
from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import BoolArray, FloatArray
from eccrine.models.heart import intervals
from eccrine.models.heart.detector import DECISION_S, INTERVAL, SIMILARITY, TIME, BeatDetector

_BLOCK_POINTS = (
    16384  # points filtered at a time, so that a long chunk stays in the processor's cache
)
_CONTEXT_S = 3.0  # includes the beat at which a window's first interval starts
_DIAGNOSIS_S = 2.0  # the span from which a missing rate is diagnosed
_CONTEXT_BEATS = 60  # the earlier beats that a new one is classified against
_FLAT_MV = 0.005
_RAIL_MV = 2.0  # a flat line this far from zero is a saturated amplifier


class Rhythm(NamedTuple):
    """The beats of one window, with arrays of shape (beat_count,), and their summary."""

    times_s: FloatArray  # the beats decided so far in the window
    intervals_s: FloatArray  # the interval that ends at each beat; NaN if a gap or noise lies in it
    normal: BoolArray  # that interval has no ectopic, missed or doubtful beat at either end
    similarity: FloatArray  # each beat's correlation with the wearer's running template
    quality: float  # the fraction of the window, or of the signal so far, that has trusted beats
    bpm: float | None  # over the last 10 s
    rmssd_ms: float | None  # over the window, from adjacent normal intervals
    reason: str | None  # why `bpm` or `rmssd_ms` is None


class Beats(NamedTuple):
    """Beats in time order, with the meanings of `Rhythm`'s fields."""

    times_s: FloatArray
    intervals_s: FloatArray
    is_normal: BoolArray


class Monitor:
    """Takes ECG at 100 Hz or more, in chunks of any size. NaN marks a missing sample or a break."""

    def __init__(self, rate_hz: float, memory_s: float) -> None:
        self._detector, self._rate_hz = BeatDetector(rate_hz), rate_hz
        self._memory_s = max(memory_s, intervals.RATE_WINDOW_S) + _CONTEXT_S + DECISION_S
        self._beats = np.empty((3, 0))
        self._unread: list[FloatArray] = []
        self._context = np.empty((3, 0))
        self._first_s, self._newest_s = math.inf, -math.inf

    def push(self, times_s: FloatArray, ecg_mv: FloatArray) -> None:
        """Add samples in mV and their times, both of shape (sample_count,)."""
        if not len(times_s):
            return
        self._first_s, self._newest_s = min(self._first_s, times_s[0]), times_s[-1]
        # One layout and type, so the kernels compile once.
        times_s = np.require(times_s, np.float64, ("C", "W"))
        ecg_mv = np.require(ecg_mv, np.float64, ("C", "W"))
        block_size = _BLOCK_POINTS * self._detector.filters.step
        detected = [
            self._detector.push(times_s[k : k + block_size], ecg_mv[k : k + block_size]).T
            for k in range(0, len(times_s), block_size)
        ]
        self._unread += [beats for beats in detected if beats.size]
        retained = self._beats[:, self._find_index_after(self._newest_s - self._memory_s) :]
        self._beats = np.ascontiguousarray(np.concatenate([retained, *detected], axis=1))

    def new_beats(self) -> FloatArray:
        """Return the times in seconds of the trusted beats decided since the last call."""
        return self.read_new_beats(self._rate_hz).times_s

    def read_new_beats(self, rate_hz: float) -> Beats:
        """Return `new_beats` with their intervals at the measured `rate_hz`. Both consume the
        beats.
        """
        new_span = slice(self._context.shape[1], None)
        beats = np.ascontiguousarray(np.concatenate([self._context, *self._unread], axis=1))
        self._context, self._unread = beats[:, -_CONTEXT_BEATS:], []
        intervals_s = beats[INTERVAL] / rate_hz
        is_normal = intervals.find_normal(intervals_s, beats[SIMILARITY])
        return Beats(beats[TIME, new_span], intervals_s[new_span], is_normal[new_span])

    def rhythm(self, end_s: float, window_s: float, rate_hz: float) -> Rhythm:
        """Summarise the `window_s` that end at `end_s`. `rate_hz` is the measured sampling rate."""
        start_s, stop = max(end_s - window_s, self._first_s), self._find_index_after(end_s)
        start, recent_start = (
            self._find_index_after(start_s),
            self._find_index_after(end_s - intervals.RATE_WINDOW_S),
        )
        times_s, similarity = self._beats[TIME, start:stop], self._beats[SIMILARITY, start:stop]
        all_intervals_s = self._beats[INTERVAL] / rate_hz
        intervals_s = all_intervals_s[start:stop]
        context = slice(self._find_index_after(start_s - _CONTEXT_S), stop)
        normal = intervals.find_normal(all_intervals_s[context], self._beats[SIMILARITY, context])
        normal = normal[start - context.start :]
        quality = intervals.compute_quality(times_s, intervals_s, start_s, end_s, DECISION_S)
        recent_s = self._beats[TIME, recent_start:stop]
        bpm = intervals.compute_bpm(
            recent_s, all_intervals_s[recent_start:stop], end_s - DECISION_S
        )
        beats = (times_s, intervals_s, normal, similarity, quality)
        if math.isnan(bpm):
            return Rhythm(*beats, None, None, self._diagnose_missing_rate(end_s, recent_s))
        rmssd_ms = intervals.compute_rmssd_ms(intervals_s, normal)
        if math.isnan(rmssd_ms):
            return Rhythm(*beats, bpm, None, "too few normal beats in a row")
        return Rhythm(*beats, bpm, rmssd_ms, None)

    def _find_index_after(self, time_s: float) -> int:
        return int(self._beats[TIME].searchsorted(time_s, "right"))

    def _diagnose_missing_rate(self, end_s: float, recent_s: FloatArray) -> str:
        """Return the reason for a missing heart rate."""
        ecg_mv = self._detector.filters.get_latest_samples(_DIAGNOSIS_S)
        present = ecg_mv[~np.isnan(ecg_mv)]
        if end_s - self._newest_s > DECISION_S or len(present) < 0.9 * len(ecg_mv):
            return "the ECG is missing"
        if not len(present):
            return "too few beats"
        low, high = present.min(), present.max()
        if high - low < _FLAT_MV:
            return "the ECG is railed" if abs(high) > _RAIL_MV else "the ECG is flat"
        last_s = recent_s[-1] if len(recent_s) else self._first_s
        if end_s - last_s < _CONTEXT_S + DECISION_S:
            return "too few beats"
        if np.mean((present == low) | (present == high)) > 0.25:
            return "the ECG is railed"
        return "the ECG is missing" if len(present) < len(ecg_mv) else "the ECG is noise"
