"""Calibration of a running daemon, through `eccrine control`."""

import msgspec
import pytest

from eccrine.devices.lsl.outlets import OutletGroup
from eccrine.devices.simulator import Stage, simulate
from eccrine.stream.offline import reproduce_session
from tests.helpers.support import assert_same_messages


@pytest.mark.parametrize("worker_count", [0, 1])
def test_live_calibration_is_saved_loaded_and_reproduced(run, cli, tmp_path, worker_count):
    daemon = run("--record", tmp_path, "--no-phi", "--workers", worker_count)
    eda = simulate([Stage("rest", 210), Stage("stress", 130)], rate_hz=4)
    outlet = OutletGroup("ann", "band", ["eda"], replay_s=340).create_signal_outlet("eda", 4, ())
    assert outlet.wait_for_consumers(30)
    listener, path = daemon.listener, tmp_path / "ann.npz"

    def send_eda(start_s, end_s):
        span = slice(4 * start_s, 4 * end_s)
        outlet.push_chunk(eda.values[span], list(1000 + eda.times_s[span]))
        return listener.wait_for_message(kind="state", elapsed_s=end_s)

    def send_request(*args):
        _, output, errors = cli("control", *args, "--connect", daemon.address)
        return output or errors

    send_eda(0, 100)
    assert "stress has rest, stress" in send_request("calibrate", "ann", "calm")
    assert "from 90 to" in send_request("calibrate", "ann", "rest", "--duration", 10)
    assert "no calibration" in send_request("save-calibration", "ann", "--out", path)
    assert "Collecting" in send_request("calibrate", "ann", "rest")
    send_eda(100, 210)
    send_request("calibrate", "ann", "stress")
    assert not send_eda(210, 320)["is_personalized"]
    send_request("stop-calibration", "ann")
    assert send_eda(320, 325)["is_personalized"]
    assert "Saved" in send_request("save-calibration", "ann", "--out", path)
    send_request("reset-calibration", "ann")
    assert not send_eda(325, 330)["is_personalized"]
    assert "has no calibration" in send_request("load-calibration", "ann", "stress")
    send_request("load-calibration", "ann", path)
    assert send_eda(330, 340)["is_personalized"]
    send_request("stop-recording")

    def select_messages(messages):
        kinds = ("state", "calibration")
        return [x for x in messages if x["kind"] in kinds and x["status"] != "stale"]

    (recording,) = tmp_path.glob("*.avro")
    reproduced = map(msgspec.to_builtins, reproduce_session(recording, phi=False))
    assert_same_messages(select_messages(listener.received_messages), select_messages(reproduced))
