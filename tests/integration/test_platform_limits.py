"""The defaults of macOS and Windows, imitated on this platform."""

import asyncio
import subprocess
import sys
from contextlib import closing

import pytest

from eccrine.stream import Subscriber
from eccrine.stream.messages import Marker
from eccrine.stream.transport.auth import CurveAuthenticator, generate_key_files
from eccrine.stream.transport.publisher import Publisher
from tests.helpers.lsl import create_eda_outlet

OPEN_STREAMS_SCRIPT = """
import resource, sys, time
from eccrine.devices.roster import Roster
from eccrine.devices.lsl.discovery import InletManager
from eccrine.devices.lsl.inlet_events import SourceOpened

resource.setrlimit(resource.RLIMIT_NOFILE, (100, int(sys.argv[1])))
inlets, opened_count = InletManager(Roster()), 0
while opened_count + len(inlets.get_other_streams()) < 12:
    time.sleep(0.05)
    while not inlets.events.is_empty():
        opened_count += isinstance(inlets.events.get(), SourceOpened)
print(opened_count, *{other.reason for other in inlets.get_other_streams()})
inlets.close()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no RLIMIT_NOFILE")
@pytest.mark.parametrize(
    ("hard_limit", "expected"),
    [(1024, "12\n"), (100, "4 the limit of 100 open files allows only 4 streams")],
)
def test_descriptor_limit_is_raised_or_reported(hard_limit, expected):
    streams = [create_eda_outlet(f"p{index}") for index in range(12)]
    command = [sys.executable, "-c", OPEN_STREAMS_SCRIPT, str(hard_limit)]
    assert subprocess.check_output(command, text=True, timeout=60).startswith(expected)
    del streams


def test_authentication_works_on_an_event_loop_without_add_reader(monkeypatch, tmp_path):
    monkeypatch.setattr(
        asyncio.SelectorEventLoop, "add_reader", asyncio.AbstractEventLoop.add_reader
    )
    server_public, server_secret = generate_key_files(tmp_path / "lab.v1")
    client_public, client_secret = generate_key_files(tmp_path / "ann")
    authenticator, marker = (
        CurveAuthenticator.from_files(server_secret, [client_public]),
        Marker(t=0, elapsed_s=0, wearer="ann", label="go"),
    )
    with (
        closing(Publisher("tcp://127.0.0.1:*", authenticator)) as publisher,
        Subscriber(publisher.endpoint, key=client_secret, server_key=server_public) as subscriber,
    ):
        for _ in range(200):
            publisher.send(marker)
            if received := subscriber.receive(0.05):
                break
    assert received == marker
