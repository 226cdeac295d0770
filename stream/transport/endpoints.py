"""Parse and bind ZeroMQ TCP endpoints."""

import ipaddress
import re
from typing import Any

import zmq

from eccrine.core.errors import InputError
from eccrine.stream.messages import DEFAULT_ENDPOINT


def split_endpoint(endpoint: str) -> tuple[str, str]:
    """Return the host and the port of `endpoint`. The port may be "*"."""
    match = re.fullmatch(r"tcp://([^:;]+):(\d{1,5}|\*)", endpoint)
    if not match or (match[2] != "*" and int(match[2]) > 65535):
        raise InputError(f"{endpoint!r} is not an address like {DEFAULT_ENDPOINT}")
    return "127.0.0.1" if match[1] == "localhost" else match[1], match[2]


def is_loopback(endpoint: str) -> bool:
    """Return whether the host of `endpoint` is a loopback address."""
    host, _ = split_endpoint(endpoint)
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def bind_socket(socket: zmq.Socket[Any], endpoint: str, parameter: str) -> str:
    """Bind `socket`, and return its endpoint with the actual port. An error names `parameter`."""
    try:
        socket.bind("tcp://{}:{}".format(*split_endpoint(endpoint)))
    except zmq.ZMQError as error:
        cause = zmq.strerror(error.errno or 0).lower()
        message = f"cannot bind {endpoint} ({cause}); choose another `{parameter}`"
        raise InputError(message) from error
    return socket.getsockopt_string(zmq.LAST_ENDPOINT)
