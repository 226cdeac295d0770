"""Find the conditions under which a model is withheld although its own signals look good."""

import math
from collections import deque
from collections.abc import Container, Iterator, Mapping

from eccrine.core.rejection import Rejection
from eccrine.stream.fusion.joiner import TimeJoiner
from eccrine.stream.processors.base import WindowResult

# Sweat and heart rate outlast exercise. The veto outlasts it by its duration, up to this.
_MAX_RECOVERY_S = 60.0
_EXERCISE = Rejection("bad_signal", "exercise", "exercise changes sweat and heart rate too")

# One cue is not enough: a resting wrist is still, a cold one is cool, and a covered sensor finds
# no pulse.
_MIN_PULSELESS_S = 10.0
_MAX_COOL_C = 27.0
_COOLING_S, _MIN_COOLING_C = 60, 1.0
_OFF_BODY = Rejection("bad_signal", "off_body", "the band is not being worn")


class VetoDetector:
    """Joins acceleration, PPG and temperature each second."""

    def __init__(self) -> None:
        self.joiner = TimeJoiner[WindowResult]()
        self.reset_state()

    def reset_state(self) -> None:
        """Forget the exercise and the temperatures so far."""
        self._recovery_s, self._pulseless_s, self._end_s = 0.0, 0.0, -math.inf
        self._temperatures_c: deque[float] = deque(maxlen=_COOLING_S)

    def iter_results(self, stopped: Container[str]) -> Iterator[WindowResult]:
        """Yield a result each second. Its `window` maps each active veto's name to a rejection."""
        for end_s, results in self.joiner.iter_groups(stopped):
            step_s, self._end_s = end_s - self._end_s, end_s
            if "acc" in results and results["acc"].window.is_exercise:
                self._recovery_s = min(self._recovery_s + 1, _MAX_RECOVERY_S)
            else:
                self._recovery_s = max(self._recovery_s - step_s, 0.0)
            vetoes = {"exercise": _EXERCISE} if self._recovery_s else {}
            if self._is_off_body(results):
                vetoes["off_body"] = _OFF_BODY
            yield WindowResult(0.0, end_s, None, vetoes)

    def _is_off_body(self, results: Mapping[str, WindowResult]) -> bool:
        is_still = "acc" in results and results["acc"].window.is_still
        is_cool = False
        if "temp" in results and not results["temp"].rejection:
            self._temperatures_c.append(celsius := results["temp"].window)
            is_cool = celsius < max(_MAX_COOL_C, self._temperatures_c[0] - _MIN_COOLING_C)
        if "ppg" not in results:
            return is_still and is_cool
        rejection = results["ppg"].rejection
        is_pulseless = rejection is not None and rejection.code in ("no_contact", "flat")
        self._pulseless_s = self._pulseless_s + 1 if is_pulseless else 0.0
        if self._pulseless_s < _MIN_PULSELESS_S:
            return False
        return is_still and (is_cool or "temp" not in results)
