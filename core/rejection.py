"""Why a window has no estimate."""

import math
from typing import Literal, NamedTuple

WearerStatus = Literal["ok", "warming_up", "calibrating", "bad_signal", "stale"]

_COUNTDOWN = "; needs "


class Rejection(NamedTuple):
    """`code` is a stable word for programs, and `reason` is text for people."""

    status: WearerStatus
    code: str
    reason: str
    missing_s: float | None = None  # good signal that is still required, if that is known

    @property
    def cause(self) -> str:
        """`reason` without its countdown."""
        return self.reason.partition(_COUNTDOWN)[0]

    def add_countdown(self, missing_s: float) -> "Rejection":
        """Return a copy that states how many seconds of good signal are still required."""
        reason = f"{self.reason}{_COUNTDOWN}{math.ceil(missing_s)} s more of good signal"
        return Rejection(self.status, self.code, reason, missing_s)
