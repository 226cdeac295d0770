"""The Prometheus endpoint of a running daemon."""

import urllib.request

from eccrine.stream import Subscriber
from tests.helpers.lsl import create_eda_outlet
from tests.helpers.support import FREE_PORT


def test_metrics_count_wearers_without_names(start):
    daemon = start("run", *FREE_PORT, "--metrics", 0)
    url = daemon.wait_for(r"http://127.0.0.1:\d+/metrics")
    stream = create_eda_outlet("ann")
    with Subscriber(daemon.wait_for_endpoint(), kinds=["status"]) as subscriber:
        next(status for status in subscriber if status.streams)
        subscriber.receive(5)
    text = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read().decode()
    assert "eccrine_wearers 1.0" in text and "eccrine_hops_shed_total 0.0" in text
    assert stream.get_info().name() not in text.split()
    other = start("run", *FREE_PORT, "--metrics", url.split(":")[2].removesuffix("/metrics"))
    assert other.wait(30) == 2 and "choose another --metrics" in other.stderr.read()
