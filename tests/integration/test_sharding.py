"""Several daemons that share the wearers."""

from eccrine.stream import Subscriber
from tests.helpers.lsl import create_eda_outlet, send_signal
from tests.helpers.support import make_eda


def test_two_shards_partition_wearers(run):
    daemons = [run("--share", f"{k}/2", "--no-phi") for k in (1, 2)]
    names = [f"p{k}" for k in range(20)]
    with Subscriber([daemon.address for daemon in daemons], kinds=["state"]) as subscriber:
        streams = [create_eda_outlet(name) for name in names]
        for stream in streams:
            send_signal(stream, make_eda(4, 3), 12)
        received = []
        while message := subscriber.receive(1 if len(received) >= 60 else 30):
            received += [(message.wearer, message.elapsed_s)] * (message.status != "stale")
    assert sorted(received) == sorted((name, s) for name in names for s in (1, 2, 3))
    assert all(daemon.listener.wait_for_message(kind="state", elapsed_s=3) for daemon in daemons)
