"""A `DashboardState` with an injected clock, and messages for the dashboard's tests."""

from eccrine.dashboard.state import DashboardState
from eccrine.stream.messages import Marker, Quality, SensorQuality
from tests.stream.test_subscriber import make_envelope

NO_CONTACT = {
    "status": "bad_signal",
    "reason_code": "no_contact",
    "reason": "no skin contact; needs 60 s more of good signal",
    "ready_in_s": 60,
}
DETACHED = SensorQuality(reason_code="no_contact", reason="no skin contact", advice="Attach it.")


def make_quality(second, wearer="ann", **signals):
    return Quality(**make_envelope(second), wearer=wearer, signals=signals)


def make_marker(second, label, wearer="ann"):
    return Marker(**make_envelope(second), wearer=wearer, label=label)


class DashboardHarness:
    """Its only daemon has the endpoint "d"."""

    def __init__(self):
        self.state, self.now = DashboardState(["d"]), 0

    def receive(self, now, *messages):
        self.now = now
        for message in messages:
            self.state.add_message("d", message, now)
        return self

    def get_summaries(self):
        return {summary.name: summary for _, summary in self.state.summarize_wearers(self.now)}

    def get_health(self, name="ann"):
        summary = self.get_summaries()[name]
        return summary.level, summary.reason
