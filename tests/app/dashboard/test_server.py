"""The HTTP server, against real ZeroMQ sockets."""

import http.client
import json
import re
import signal
import socket
import threading
import time
from contextlib import closing
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
import zmq
from msgspec.structs import replace

from eccrine.dashboard.server import TOKEN_HEADER, Dashboard, serve_in_thread
from eccrine.stream.messages import encode_message
from eccrine.stream.transport.publisher import Publisher
from tests.stream.test_subscriber import ONE_OF_EACH, make_state, make_status

FREE_ENDPOINT = "tcp://127.0.0.1:*"
MARKER_REQUEST = {"command": "marker", "label": "rest", "wearer": None}


def send_http_request(url, path, body=None, **headers):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=10)) as connection:
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def fetch_json(url, path, body=None, **headers):
    status, _, content = send_http_request(url, path, body, **headers)
    assert status == 200, content
    return json.loads(content)


def wait_for_view(url, condition, resend, **query):
    deadline = time.monotonic() + 20
    while not condition(view := fetch_json(url, f"/view?{urlencode(query)}")):
        assert time.monotonic() < deadline, view
        resend()
        time.sleep(0.01)
    return view


@pytest.fixture
def stop():
    event = threading.Event()
    yield event
    event.set()
    for thread in threading.enumerate():
        if thread.name == "dashboard":
            thread.join(5)
            assert not thread.is_alive()


@pytest.fixture
def publisher():
    with closing(Publisher(FREE_ENDPOINT)) as publisher:
        yield publisher


@pytest.fixture
def control_socket():
    with zmq.Context.instance().socket(zmq.REP) as control_socket:
        control_socket.linger = 0
        control_socket.bind(FREE_ENDPOINT)
        yield control_socket


@pytest.fixture
def url(publisher, control_socket, stop):
    """A dashboard whose daemon has `control_socket` as its control address."""
    url = serve_in_thread([publisher.endpoint], stop)
    publisher.send(replace(make_status(0), control=control_socket.last_endpoint.decode()))
    wait_for_view(url, lambda view: view["daemons"][0]["status"], publisher.resend_cached_messages)
    return url


def test_two_daemons_are_merged_and_late_page_gets_the_history(publisher, stop):
    with closing(Publisher(FREE_ENDPOINT)) as second:
        url = serve_in_thread([publisher.endpoint, second.endpoint], stop)
        publisher.send(make_status(0))
        second.send(make_status(0))
        wait_for_view(
            url,
            lambda view: all(daemon["is_alive"] for daemon in view["daemons"]),
            lambda: (publisher.resend_cached_messages(), second.resend_cached_messages()),
        )
        for message in (make_state(8), *ONE_OF_EACH):
            publisher.send(message)
        second.send(make_state(1, p=0.25))
        second.send(make_state(1, "<script>&/?"))
        query = {"daemon": publisher.endpoint, "wearer": "ann"}
        view = wait_for_view(
            url,
            lambda view: len(view["wearers"]) == 3 and view["detail"] and view["detail"]["streams"],
            lambda: None,
            **query,
        )
    summaries = [wearer["summary"] for wearer in view["wearers"]]
    assert [(x["name"], x["daemon"], x["estimates"][0]["p"]) for x in summaries] == [
        ("<script>&/?", second.endpoint, 0.8),
        ("ann", publisher.endpoint, 0.8),
        ("ann", second.endpoint, 0.25),
    ]
    assert fetch_json(url, "/view?wearer=ann")["detail"] is None  # ambiguous
    time_range = {"start_s": view["now_s"] - 100, "end_s": view["now_s"] + 100, "bin_count": 1000}
    values = {
        series["key"][0]: [value for value in series["bins"]["values"] if value is not None]
        for series in fetch_json(url, "/history", query | time_range)["series"]
    }
    assert (values["p"], values["heart"], values["scr"]) == ([0.8, 0.8], [72], [0.3])
    group = fetch_json(url, "/history", time_range)
    assert (group["key"], len(group["rows"])) == (["p", "stress", "stress"], 3)


def test_control_request_is_forwarded_and_its_error_is_returned(url, publisher, control_socket):
    received = []

    def send_error_reply():
        assert control_socket.poll(10_000)
        received.append(control_socket.recv_json())
        control_socket.send_json({"error": "no wearer"})

    (thread := threading.Thread(target=send_error_reply)).start()
    body = {"daemon": publisher.endpoint, "request": MARKER_REQUEST}
    result = fetch_json(url, "/control", body, **{TOKEN_HEADER: fetch_json(url, "/view")["token"]})
    thread.join()
    assert (received, result) == ([MARKER_REQUEST], {"is_ok": False, "message": "no wearer"})


def test_foreign_or_tokenless_control_request_is_not_forwarded(url, publisher, control_socket):
    token = {TOKEN_HEADER: fetch_json(url, "/view")["token"]}
    bodies = {
        "/control": {"daemon": publisher.endpoint, "request": MARKER_REQUEST},
        "/stage-label": {"label": "tone", "is_stage": True},
    }
    for headers in (
        {},
        {TOKEN_HEADER: "wrong"},
        {TOKEN_HEADER: "é"},
        token | {"Origin": "http://example.org"},
        token | {"Origin": "http://127.0.0.1:1"},
        token | {"Origin": "null"},
        token | {"Host": "localhost.example.org"},
    ):
        for path, body in bodies.items():
            assert send_http_request(url, path, body, **headers)[0] == 403
    assert send_http_request(url, "/control", **token)[0] == 404
    assert not control_socket.poll(100)


def test_swap_unknown_daemon_and_invalid_body_are_not_forwarded(url, publisher, control_socket):
    token = {TOKEN_HEADER: fetch_json(url, "/view")["token"]}
    for body in (
        {"daemon": publisher.endpoint, "request": {"command": "swap", "model": ""}},
        {"daemon": control_socket.last_endpoint.decode(), "request": MARKER_REQUEST},
    ):
        assert not fetch_json(url, "/control", body, **token)["is_ok"]
    body = {"daemon": publisher.endpoint, "request": {"command": "start-recording", "path": "x"}}
    assert send_http_request(url, "/control", body, **token)[0] == 400
    assert send_http_request(url, "/history", {"start_s": 1, "end_s": 0, "bin_count": 1})[0] == 400
    assert not control_socket.poll(100)


def test_token_of_keyed_dashboard_is_only_in_its_url(publisher, stop, tmp_path):
    public_key, secret_key = pytest.importorskip("zmq.auth").create_certificates(tmp_path, "lab")
    dashboard = Dashboard([publisher.endpoint], 0, secret_key, public_key)
    threading.Thread(target=dashboard.run, args=[stop], name="dashboard").start()
    (token,) = parse_qs(urlsplit(dashboard.url).query)["token"]
    assert token.encode() not in send_http_request(dashboard.url, "/view")[2]
    body = {"label": "tone", "is_stage": True}
    assert fetch_json(dashboard.url, "/stage-label", body, **{TOKEN_HEADER: token})["is_ok"]


def test_view_is_served_only_to_its_own_origin(url):
    for headers in ({"Host": "example.org"}, {"Origin": "http://example.org"}):
        assert send_http_request(url, "/view", **headers)[0] == 403
    assert send_http_request(url, "/view", Origin=url.rstrip("/"))[0] == 200
    assert send_http_request(url, "/view", Host="localhost:9000")[0] == 200  # through a tunnel


def test_only_the_files_of_the_page_are_served_and_none_parses_html(url):
    for path in ("/server.py", "/../server.py", "/..%2Fserver.py"):
        assert send_http_request(url, path)[0] == 404
    required_names, served_names = {""}, set()
    while names := required_names - served_names:
        served_names.add(name := names.pop())
        status, headers, content = send_http_request(url, f"/{name}")
        assert status == 200 and "script-src 'self';" in headers["Content-Security-Policy"]
        assert not re.search(rb"https?:|(inner|outer|Adjacent)HTML", content)
        required_names |= set(re.findall(r'"(?:\./)?([\w.]+\.(?:js|css))"', content.decode()))
    assert {"plot.js", "style.css"} < served_names


def test_invalid_message_and_stalled_client_do_not_stop_the_server(stop, caplog):
    with zmq.Context.instance().socket(zmq.PUB) as raw_publisher:
        raw_publisher.bind(FREE_ENDPOINT)
        url = serve_in_thread([raw_publisher.last_endpoint.decode()], stop)
        valid_frames = [b"state/ann/", encode_message(make_state(1))]

        def send_frames():
            for frames in ([b"state/"], [b"state/", b"{"], valid_frames):
                raw_publisher.send_multipart(frames)

        with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as stalled_client:
            stalled_client.sendall(500 * b"GET /style.css HTTP/1.1\r\nHost: localhost\r\n\r\n")
            wait_for_view(url, lambda view: view["wearers"], send_frames)
    assert caplog.text.count("skipping invalid messages") == 1


def test_command_serves_rejects_invalid_options_and_ends_on_signal(publisher, start, cli):
    connect = ("--connect", publisher.endpoint)
    process = start("dashboard", *connect, "--port", 0)
    url = process.wait_for(r"http://127\.0\.0\.1:\d+/")
    assert not fetch_json(url, "/view")["daemons"][0]["is_alive"]
    for args, cause in [
        (("--port", urlsplit(url).port), "already in use); choose another --port"),
        (("--port", 65536), "not a port"),
        (("--connect", 5556), "not an address"),
    ]:
        status, _, error = cli("dashboard", *connect, *args)
        assert (status, error.count("\n")) == (2, 1) and cause in error
    process.send_signal(signal.SIGINT)
    assert process.wait(5) == 0 and process.stderr.read() == ""
