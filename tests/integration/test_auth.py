"""CURVE keys on the publishing and control sockets."""

import stat

import pytest
import zmq

from eccrine.stream import Subscriber
from tests.helpers.support import FREE_PORT


def test_only_allowed_keys_can_subscribe_or_control(start, cli, tmp_path):
    for name in ("lab", "ann", "eve"):
        assert cli("keygen", tmp_path / name)[0] == 0
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}
    assert "never replaced" in cli("keygen", tmp_path / "lab")[2]
    secret = ("--key", tmp_path / "lab.key_secret")
    assert "go together" in cli("run", *FREE_PORT, *secret)[2]
    address = start("run", *FREE_PORT, *secret, "--allow", tmp_path / "ann.key").wait_for_endpoint()

    def get_key_options(name):
        return {"key": tmp_path / f"{name}.key_secret", "server_key": tmp_path / "lab.key"}

    with Subscriber(address) as plain, Subscriber(address, **get_key_options("eve")) as eve:
        with Subscriber(address, **get_key_options("ann")) as ann:
            statuses = [ann.receive(10) for _ in range(2)]
        assert plain.receive(0.2) is None and eve.receive(0.2) is None
    with zmq.Context.instance().socket(zmq.REQ) as request:
        request.linger = 0
        request.connect(statuses[1].control)
        request.send(b'{"command": "wearers"}')
        assert not request.poll(500)
    options = ("--key", get_key_options("ann")["key"], "--server-key", tmp_path / "lab.key")
    assert cli("control", "wearers", "--connect", address, *options)[1] == "Models: stress\n"
    with pytest.raises(ValueError, match="is a public key"):
        Subscriber(address, key=tmp_path / "ann.key", server_key=tmp_path / "lab.key")
