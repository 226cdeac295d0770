"""Estimate the offset from a Unix or device clock to the LSL clock."""

import math

from eccrine.core.arrays import FloatArray

PROBE_S = 2.0  # how long a stream on another clock is observed before it is classified

# Timestamps are of a clock if, by that clock, they arrive within these limits.
_EARLY_S, _LATE_S = 0.1, 5.0
_DAY_S = 86_400.0
_STEADY_S = 1.0
_MAX_GAIN = 1 / 6  # the apparent rate error that jitter can cause
_REVIEW_S = 10.0
_MAX_DRIFT = 1e-3


class ClockOffsetEstimator:
    """Estimates the offset to add to a stream's timestamps, from their arrival times.

    Timestamps at a constant distance from the local clock are of a foreign clock. Those that
    advance faster come from a backlog or an accelerated replay, and get no offset.
    """

    def __init__(self) -> None:
        self.offset_s: float | None = None  # None until it is known
        self.warning: str | None = None
        self._follows_arrival = self._follows_unix = False
        self._since_s = self._last_s = self._oldest_s = math.nan
        self._first_lag_s = self._min_lag_s = self._target_s = math.nan

    def observe(self, timestamps_s: FloatArray, now_s: float, unix_offset_s: float) -> None:
        """Update from a chunk that arrived at `now_s`. `unix_offset_s` is that of Unix time."""
        lag_s = now_s - float(timestamps_s[-1])
        if not math.isfinite(lag_s):
            return
        if math.isnan(self._since_s):
            self._oldest_s = float(timestamps_s[0])
            self._restart_window(now_s, lag_s)
        self._min_lag_s = min(self._min_lag_s, lag_s)
        if now_s - self._since_s < _EARLY_S:  # a burst can come in parts
            self._first_lag_s = self._min_lag_s
        if self.offset_s is None:
            self._classify_clock(lag_s, now_s - float(timestamps_s[0]), now_s, unix_offset_s)
        elif self._follows_unix:
            self._adjust_offset(unix_offset_s, now_s)
        elif now_s - self._since_s >= _REVIEW_S:
            self._update_offset(lag_s, now_s)
        elif self._follows_arrival:
            self._adjust_offset(self._target_s, now_s)
        self._last_s = now_s

    def assume_zero_offset(self) -> None:
        """Use an offset of 0, since too few timestamps have arrived to classify the clock."""
        self.offset_s = 0.0

    def _classify_clock(
        self, lag_s: float, oldest_lag_s: float, now_s: float, unix_s: float
    ) -> None:
        observed_s, gained_s = now_s - self._since_s, self._first_lag_s - lag_s
        is_accelerated = now_s - lag_s - self._oldest_s > observed_s + _LATE_S
        is_unix = lag_s - unix_s < _LATE_S and oldest_lag_s - unix_s > -_EARLY_S
        if lag_s < _LATE_S and oldest_lag_s > -_LATE_S:
            self.offset_s = 0.0
        elif is_unix or (is_accelerated and abs(lag_s - unix_s) < _DAY_S):
            self.offset_s, self._follows_unix = unix_s, True
            self.warning = (
                "its timestamps are of a foreign clock, Unix time, and are moved to LSL's"
            )
        elif is_accelerated:
            self.offset_s = 0.0
        elif observed_s >= _STEADY_S and abs(gained_s) < min(_MAX_GAIN * observed_s, _STEADY_S):
            self.offset_s = self._target_s = self._min_lag_s
            self._follows_arrival = True
            self.warning = (
                f"its timestamps are of a foreign clock, {-self.offset_s:+.0f} s from LSL's, "
                "and are aligned by arrival"
            )

    def _update_offset(self, lag_s: float, now_s: float) -> None:
        assert self.offset_s is not None
        if self._follows_arrival:
            # The smallest lag of a window includes the least transport delay.
            self._target_s = self._min_lag_s
            if abs(self._target_s - self.offset_s) > _LATE_S:  # the device's clock was reset
                self.offset_s = self._target_s
        elif abs(self._min_lag_s) > _LATE_S and abs(self._first_lag_s - lag_s) < _STEADY_S:
            self.warning = self.warning or (
                f"its timestamps stay {-lag_s:+.0f} s from LSL's clock, so it cannot be aligned "
                "with other streams; use local_clock()"
            )
        self._restart_window(now_s, lag_s)

    def _adjust_offset(self, target_s: float, now_s: float) -> None:
        assert self.offset_s is not None
        error_s, step_s = target_s - self.offset_s, _MAX_DRIFT * (now_s - self._last_s)
        # Smaller errors are the noise of reading two clocks, and larger ones a clock being set.
        if abs(error_s) > _LATE_S:
            self.offset_s = target_s
        elif abs(error_s) > _EARLY_S / 10:
            self.offset_s += math.copysign(min(step_s, abs(error_s)), error_s)

    def _restart_window(self, now_s: float, lag_s: float) -> None:
        self._since_s, self._first_lag_s, self._min_lag_s = now_s, lag_s, lag_s


def estimate_offset(span_s: tuple[float, float], reference_s: tuple[float, float]) -> float | None:
    """Return the offset from a recorded stream to a reference, if their starts and ends agree.

    A file keeps no arrival times, but a recorder starts and stops its streams together.
    """
    at_start_s, at_end_s = reference_s[0] - span_s[0], reference_s[1] - span_s[1]
    return (at_start_s + at_end_s) / 2 if abs(at_start_s - at_end_s) <= 2 * _EARLY_S else None
