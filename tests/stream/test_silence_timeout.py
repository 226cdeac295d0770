"""EDA that stays silent is reported once more, which resolves its pending markers."""

from eccrine.devices.lsl import inlet_events
from tests.stream.test_connections import Harness


def test_each_long_silence_ends_eda_once():
    harness = Harness()
    source = harness.open_stream("ann")
    for _ in range(2):
        harness.send_samples(source)
        harness.now_s += 2
        (silent,) = harness.apply_events(
            harness.connections.translate_event(inlet_events.SourceSilent(source))
        )
        events = []
        for _ in range(30):
            harness.now_s += 1
            events += harness.apply_events(
                harness.connections.check_timeouts(harness.session.pipelines)
            )
        assert not silent.is_final
        assert [(event.is_final, event.silent_s) for event in events] == [(True, 15)]
