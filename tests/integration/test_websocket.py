"""The WebSocket server, on a real publisher."""

import json
import socket
import threading
from contextlib import closing

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from eccrine.core.errors import InputError
from eccrine.stream.daemon.websocket_server import WebSocketServer
from eccrine.stream.messages import Arousal, encode_message
from eccrine.stream.transport.publisher import Publisher
from tests.stream.test_subscriber import make_eda_message, make_envelope, make_state, make_status


@pytest.fixture
def publisher():
    def resend_periodically():
        while not stop.wait(0.01):
            publisher.resend_cached_messages()

    with closing(Publisher("tcp://127.0.0.1:*")) as publisher:
        stop, thread = threading.Event(), threading.Thread(target=resend_periodically)
        publisher.send(make_status(0))
        thread.start()
        yield publisher
        stop.set()
        thread.join()


@pytest.fixture
def server(publisher):
    with closing(WebSocketServer(0, ["https://Lab.example:443/"], publisher.context)) as server:
        yield server


def open_client(server, query="", **options):
    return connect(server.url + query, proxy=None, close_timeout=0.1, **options)


def test_client_gets_cached_status_and_then_filtered_text_frames(publisher, server):
    expected = Arousal(**make_envelope(1), wearer="a/b é", index=0.5)
    with open_client(server, "?kind=arousal,state&kind=status&wearer=a%2Fb%20%C3%A9") as client:
        assert json.loads(client.recv(10))["kind"] == "status"
        with open_client(server) as other:  # its subscription resends the status
            other.recv(10)
        for message in (make_state(1, "a"), make_eda_message(1, "a/b é"), expected):
            publisher.send(message)
        assert client.recv(10) == encode_message(expected).decode()


@pytest.mark.parametrize(
    "origin", [None, "http://localhost:8000", "http://127.0.0.1", "https://lab.example"]
)
def test_allowed_origin_connects(server, origin):
    with open_client(server, origin=origin) as client:
        assert client.recv(10)


@pytest.mark.parametrize(
    ("query", "origin", "status_code"),
    [
        ("", "https://other.example", 403),
        ("", "http://localhost.other.example", 403),
        ("", "null", 403),
        ("?kind=arousel", None, 400),
        ("?wearers=ann", None, 400),
        ("other", None, 404),
    ],
)
def test_invalid_request_is_rejected(server, query, origin, status_code):
    with pytest.raises(InvalidStatus) as error:
        open_client(server, query, origin=origin)
    assert error.value.response.status_code == status_code


def test_stalled_client_does_not_delay_others_or_shutdown(publisher, server):
    with open_client(server, max_queue=1) as stalled, open_client(server) as client:
        stalled.recv(10), client.recv(10)
        for second in range(300):  # 30 MB, far more than the socket buffers hold
            publisher.send(make_state(second, status="bad_signal", reason="x" * 100_000))
            assert json.loads(client.recv(10))["seq"] == second


def test_phi_has_subscriber_only_while_client_is_connected(publisher, server):
    with open_client(server, "?kind=phi,status&wearer=ann") as client:
        client.recv(10)
        assert publisher.has_subscriber(b"phi/ann/stress/")
        assert not publisher.has_subscriber(b"phi/anna/stress/")
    assert any(
        not publisher.has_subscriber(b"phi/ann/stress/") or threading.Event().wait(0.02)
        for _ in range(500)
    )


@pytest.mark.parametrize("origin", ["*", "example.org", "https://example.org/page"])
def test_invalid_origin_option_is_rejected(publisher, origin):
    with pytest.raises(InputError, match="is not an origin"):
        WebSocketServer(0, [origin], publisher.context)


def test_port_in_use_is_rejected(publisher):
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(InputError):
        WebSocketServer(listener.getsockname()[1], [], publisher.context)
