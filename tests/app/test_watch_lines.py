"""The lines that `watch` prints for a countdown and for sensor contact."""

import select
from contextlib import closing

from eccrine.stream.messages import Quality, SensorQuality
from eccrine.stream.transport.publisher import Publisher
from tests.stream.test_subscriber import make_envelope, make_state


def test_lines_show_countdown_and_each_change_of_contact_once(start):
    fault = SensorQuality(reason_code="no_contact", reason="no contact", advice="Tighten the band.")
    with closing(Publisher("tcp://127.0.0.1:*")) as publisher:
        publisher.send(make_state(1, status="warming_up", reason="filling", ready_in_s=118.5))
        process = start("watch", "--connect", publisher.endpoint)
        while process.poll() is None and not select.select([process.stdout], [], [], 0.02)[0]:
            publisher.resend_cached_messages()
        for second, sensor in enumerate([SensorQuality(), fault, fault, SensorQuality()], 2):
            publisher.send(Quality(**make_envelope(second), wearer="ann", signals={"eda": sensor}))
        lines = [process.stdout.readline().strip() for _ in range(3)]
    assert lines == [
        "1 s  ann  stress: warming_up: filling (estimate in 119 s)",
        "3 s  ann  EDA: no contact. Tighten the band.",
        "5 s  ann  EDA: good again",
    ]
