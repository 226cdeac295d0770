"""One wearer's pulse: PPG and optional acceleration in, heart rate and beats out."""

import math
from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import BoolArray, FloatArray, IntArray
from eccrine.models.heart import intervals
from eccrine.models.jit import kernel
from eccrine.models.pulse.beats import DECIDED, IS_CLEAN, TIME, PulseBeatDetector, refine_rates
from eccrine.models.pulse.filters import BEAT_RATE_HZ, HISTORY_S, SPECTRUM_RATE_HZ, SlopeFilter
from eccrine.models.pulse.spectrum import SpectrumAnalyzer
from eccrine.models.pulse.tracker import CONFIDENCE, PRESENCE, RATE, RateTracker
from eccrine.models.uniform_grid import UniformGrid

MIN_RATE_HZ = 25.0
MIN_CONFIDENCE = 0.7
# Indexed by status.
REASONS = (
    None,
    "the PPG is missing",
    "the PPG is flat",
    "too few beats",
    "the PPG has no pulse",
    "the pulse is obscured by movement or noise",
)
_OK, _MISSING, _FLAT, _STARTING, _NO_PULSE, _UNCERTAIN = range(len(REASONS))

_BLOCK_S = 128  # processed at a time, so that the features stay in the processor's cache
_STARTUP_S = 15  # for this long, an undetected pulse is not yet reported as absent
_MIN_PRESENT_FRACTION = 0.3  # of the spectrum's window
_MIN_PRESENCE = 0.95  # probability of a pulse
# After a long absence, a pulse must last up to _CONFIRMATION_S: covered sensors show brief rhythms.
_LONG_ABSENCE_S, _CONFIRMATION_S = 300, 40
_FLAT_S = 2
_MIN_NORMAL_FRACTION = 0.5  # of the window, for RMSSD
_CONTEXT_S = 13.0  # kept before a window: the 10 s of a rate, and a beat's decision delay


class PulseEstimate(NamedTuple):
    """The result of one hop. The three arrays describe the beats that are new in it."""

    bpm: float | None  # over the last 8 to 10 s
    confidence: float  # the probability that the tracked rate is within about 9 bpm
    reason: str | None  # why `bpm` is None: one of REASONS
    rmssd_ms: float | None  # over the window, if at least half of it is normal intervals
    beats_s: FloatArray
    intervals_s: FloatArray  # ending at each beat; NaN after a gap or an undetected beat
    normal: BoolArray  # both of the interval's beats are clean, and neither is ectopic


class PulseTrack(NamedTuple):
    """An entry for each whole second."""

    times_s: FloatArray
    bpm: FloatArray  # NaN where it is withheld
    confidence: FloatArray


class PulseMonitor:
    """Takes PPG at `MIN_RATE_HZ` or more, with any polarity, offset and scale.

    Chunks may have any size, and those of the two signals may interleave in any order. Timestamps
    of both are on one clock. NaN, or a jump in the timestamps, marks missing samples.
    """

    def __init__(self, window_s: float = 60.0) -> None:
        self._window_s = window_s
        self._ppg = UniformGrid(BEAT_RATE_HZ, 1)
        self._acceleration = UniformGrid(SPECTRUM_RATE_HZ, 3)
        self._next_second: int | None = None
        self._reported_s = -math.inf
        self._beats = np.empty((4, 0))
        self._seconds = np.empty((4, 0))  # rows: time, rate, confidence, status

    def push_ppg(self, times_s: FloatArray, ppg: FloatArray) -> None:
        """Append `ppg` of shape (n,) at increasing `times_s` of shape (n,)."""
        self._ppg.push(times_s, np.reshape(ppg, (-1, 1)))

    def push_acceleration(self, times_s: FloatArray, acceleration_g: FloatArray) -> None:
        """Append `acceleration_g` of shape (n, 3) at increasing `times_s` of shape (n,)."""
        self._acceleration.push(times_s, acceleration_g)

    def process(self, end_s: float) -> PulseTrack:
        """Advance to `end_s`, and return the new seconds. Both signals must be pushed up to it.

        `estimate` does this itself. Calling it first for a long chunk is faster, and changes no
        estimate.
        """
        known_count = self._seconds.shape[1]
        self._advance(end_s)
        return PulseTrack(*self._seconds[:3, known_count:])

    def estimate(self, end_s: float) -> PulseEstimate:
        """Return the result at the last whole second up to `end_s`, which must not decrease.

        It depends on no sample after `end_s`, even if one has been pushed or processed.
        """
        self._advance(end_s)
        index = int(self._seconds[0].searchsorted(end_s, "right")) - 1
        self._seconds = self._seconds[:, max(index, 0) :]
        bpm, confidence, status = math.nan, 0.0, _MISSING
        if index >= 0 and end_s - self._seconds[0, 0] < 1:
            _, bpm, confidence, status = self._seconds[:, 0].tolist()
        start_s = end_s - self._window_s
        oldest_s = min(start_s, self._reported_s) - _CONTEXT_S
        self._beats = self._beats[:, self._beats[TIME].searchsorted(oldest_s) :]
        first_new, stop = self._beats[DECIDED].searchsorted((self._reported_s, end_s), "right")
        self._reported_s = end_s
        times_s, intervals_s, is_clean = self._beats[: IS_CLEAN + 1, :stop].copy()
        normal = intervals.find_normal(intervals_s, is_clean)
        start, rmssd_ms = times_s.searchsorted(start_s, "right"), math.nan
        normal_s = intervals_s[start:][normal[start:]].sum()
        if status == _OK and normal_s >= _MIN_NORMAL_FRACTION * self._window_s:
            rmssd_ms = intervals.compute_rmssd_ms(intervals_s[start:], normal[start:])
        return PulseEstimate(
            None if math.isnan(bpm) else bpm,
            confidence,
            REASONS[int(status)],
            None if math.isnan(rmssd_ms) else rmssd_ms,
            times_s[first_new:],
            intervals_s[first_new:],
            normal[first_new:],
        )

    def _advance(self, end_s: float) -> None:
        for first, stop in self._ppg.iterate_spans(self._next_second, end_s):
            self._process_span(first, stop)
        if self._next_second is None or self._next_second <= end_s:
            self._acceleration.read(math.floor(end_s), 1)  # bounds its buffer while PPG is absent

    def _process_span(self, first: int, stop: int) -> None:
        if first != self._next_second:
            self._filter, self._spectrum = SlopeFilter(), SpectrumAnalyzer()
            self._tracker, self._detector = RateTracker(), PulseBeatDetector()
            self._start_second, self._absence_s = first, np.zeros(1)
        starts = range(first, stop, _BLOCK_S)
        blocks = [self._process_block(start, min(_BLOCK_S, stop - start)) for start in starts]
        self._beats = np.concatenate([self._beats, *(beats for _, beats in blocks)], axis=1)
        known_count = self._seconds.shape[1]
        self._seconds = np.concatenate([self._seconds, *(rows for rows, _ in blocks)], axis=1)
        _, rates_bpm, _, statuses = self._seconds[:, known_count:]
        refine_rates(self._beats, first, rates_bpm)
        statuses[np.isnan(rates_bpm) & (statuses == _OK)] = _UNCERTAIN
        self._next_second = stop

    def _process_block(self, first: int, count: int) -> tuple[FloatArray, FloatArray]:
        """Return the columns of `_seconds` and `_beats` for `count` seconds from `first`."""
        self._filter.push(self._ppg.read(first, count)[0], self._acceleration.read(first, count))
        statuses = _check_signal(self._filter.slope)
        features = self._spectrum.compute_features(self._filter.channels)
        track = self._tracker.update(*features, statuses == _OK)
        seconds = _withhold_rates(track, statuses, first, self._start_second, self._absence_s)
        trusted = seconds[3] == _OK
        return seconds, self._detector.detect(self._filter.slope, first, track[RATE], trusted)


@kernel
def _check_signal(slope: FloatArray) -> IntArray:
    """Return `_OK`, `_MISSING` or `_FLAT` for each new second of `slope`."""
    window = HISTORY_S * BEAT_RATE_HZ
    statuses = np.empty((len(slope) - window) // BEAT_RATE_HZ, np.int64)
    for i in range(len(statuses)):
        values = slope[(i + 1) * BEAT_RATE_HZ : (i + 1) * BEAT_RATE_HZ + window]
        missing_count = zero_count = 0
        for k in range(len(values)):
            missing_count += np.isnan(values[k])
        recent = values[window - _FLAT_S * BEAT_RATE_HZ :]
        for k in range(len(recent)):
            zero_count += recent[k] == 0
        statuses[i] = _FLAT if zero_count == len(recent) else _OK
        if missing_count > (1 - _MIN_PRESENT_FRACTION) * window:
            statuses[i] = _MISSING
    return statuses


@kernel
def _withhold_rates(
    track: FloatArray, statuses: IntArray, first: int, start_second: int, absence_s: FloatArray
) -> FloatArray:
    seconds = np.empty((4, len(statuses)))
    for i in range(len(statuses)):
        status, confidence = statuses[i], track[CONFIDENCE, i] if statuses[i] == _OK else 0.0
        if status == _OK and (confidence < MIN_CONFIDENCE or track[PRESENCE, i] < _MIN_PRESENCE):
            status = _NO_PULSE if track[PRESENCE, i] < 0.5 else _UNCERTAIN
        has_pulse = track[PRESENCE, i] >= _MIN_PRESENCE
        absence_s[0] = min(absence_s[0] + 1, 2 * _CONFIRMATION_S + _LONG_ABSENCE_S)
        if has_pulse:
            absence_s[0] = absence_s[0] - 3 if absence_s[0] > _LONG_ABSENCE_S else 0.0
        if status == _OK and absence_s[0] > 0:
            status = _NO_PULSE
        if status != _OK and status != _FLAT and first + i - start_second < _STARTUP_S:
            status = _STARTING
        seconds[0, i], seconds[1, i] = first + i, track[RATE, i] if status == _OK else np.nan
        seconds[2, i], seconds[3, i] = confidence, status
    return seconds
