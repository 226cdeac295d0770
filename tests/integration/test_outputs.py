"""The LSL and OSC outputs of a running daemon."""

import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pylsl
import pytest
from pylsl.util import LostError
from pythonosc.osc_packet import OscPacket

from eccrine.stream.daemon.lsl_output import LslOutput
from eccrine.stream.daemon.osc_output import OscOutput
from eccrine.stream.daemon.session_pool import SessionPool
from eccrine.stream.daemon.session_runner import SessionOptions
from eccrine.stream.events import WearerResumed
from eccrine.stream.messages import Arousal, Scr
from tests.helpers.lsl import create_eda_outlet, send_signal
from tests.helpers.support import make_eda
from tests.stream.test_subscriber import make_heart


def receive_osc_until(receiver, address):
    received = {}
    while address not in received:
        packet = OscPacket(receiver.recv(9999))
        received |= {item.message.address: item.message.params for item in packet.messages}
    return received


def test_states_and_phi_are_sent_as_lsl_and_osc(run):
    with socket.socket(type=socket.SOCK_DGRAM) as osc, ThreadPoolExecutor() as executor:
        osc.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**22)
        osc.bind(("127.0.0.1", 0))
        osc.settimeout(60)
        daemon = run("--lsl-out", "--osc", osc.getsockname()[1])
        # Read at once, or the backlog would overflow the socket's buffer.
        osc_result = executor.submit(receive_osc_until, osc, "/eccrine/a%2Fb/stress/phi")
        stream, eda = create_eda_outlet("a/b"), make_eda(4, 120)
        send_signal(stream, replace(eda, values=eda.values[:400], times_s=eda.times_s[:400]), 40)
        inlets = []
        for content in ("state", "phi"):
            (info,) = pylsl.resolve_byprop("name", f"eccrine/a%2Fb/stress/{content}", 1, 20)
            inlets.append(pylsl.StreamInlet(info))
            inlets[-1].open_stream(10)
        send_signal(stream, replace(eda, values=eda.values[400:], times_s=eda.times_s[400:]), 40)
        state, phi = (
            daemon.listener.wait_for_message(status="ok"),
            daemon.listener.wait_for_message(kind="phi"),
        )
        probability = pytest.approx(state["probabilities"]["stress"], abs=1e-6)
        received = osc_result.result()
    assert received["/eccrine/a%2Fb/stress/p/stress"] == [probability]
    assert inlets[0].info().get_channel_labels() == ["rest", "stress", "uncertainty"]
    while np.isnan((sample := inlets[0].pull_sample(5))[0][0]):
        pass
    assert (sample[0][1], sample[1]) == (probability, state["t"])
    assert inlets[1].pull_sample(5)[0][:10] == pytest.approx(phi["phi"], abs=1e-6)
    assert len(daemon.listener.wait_for_next(kind="status")["streams"]) == 1


AROUSAL = Arousal(t=1009.75, elapsed_s=10, wearer="ann", eda=2.5, phasic=0.25, index=0.5)
NO_AROUSAL = Arousal(t=1010, elapsed_s=10.25, wearer="ann", reason_code="no_contact")
RESPONSE = Scr(t=1009.75, elapsed_s=10, wearer="ann", onset_s=7, amplitude=0.125)
HEART = make_heart(
    10, beats_s=[8.5, 9.25], intervals_s=[None, 0.75], is_normal=[False, True], rmssd_ms=None
)


def test_signals_are_sent_as_osc_without_null_values():
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(10)
        output, received = OscOutput(str(receiver.getsockname()[1])), []
        for message in (AROUSAL, NO_AROUSAL, RESPONSE, HEART):
            output.send(message)
            bundle = [item.message for item in OscPacket(receiver.recv(9999)).messages]
            received += [(x.address.removeprefix("/eccrine/ann/"), *x.params) for x in bundle]
    assert received == [
        *[("arousal/valid", 1), ("arousal/index", 0.5), ("arousal/eda", 2.5)],
        *[("arousal/phasic", 0.25), ("arousal/valid", 0), ("scr", 0.125, 3)],
        *[("heart/valid", 1), ("heart/bpm", 72), ("beat", 0, 1.5, 0), ("beat", 0.75, 0.75, 1)],
    ]


def test_signals_are_sent_as_lsl_at_their_own_times():
    pool = SessionPool(SessionOptions([], phi=False), pytest.fail, None, pytest.fail)
    pool.apply_event(WearerResumed("ann", 0, origin_s=1000.0))
    output, inlets = LslOutput(pool), {}
    output.send(NO_AROUSAL)
    output.send(make_heart(1))
    expected = {
        "arousal": [[1009.75, 0.5, 2.5, 0.25], [1010, np.nan, np.nan, np.nan]],
        "scr": [[1007, 0.125]],
        "heart": [[1010, 72, np.nan, 1]],
        "beats": [[1008.5, np.nan, 0], [1009.25, 0.75, 1]],
    }
    try:
        for name in expected:
            (info,) = pylsl.resolve_byprop("name", f"eccrine/ann/{name}", 1, 20)
            inlets[name] = pylsl.StreamInlet(info, recover=False)
            inlets[name].open_stream(10)
        for message in (AROUSAL, NO_AROUSAL, RESPONSE, HEART):
            output.send(message)
        for name, rows in expected.items():
            samples = [inlets[name].pull_sample(10) for _ in rows]
            np.testing.assert_equal([[t, *values] for values, t in samples], rows)
    finally:
        output.remove_wearer("ann")
    with pytest.raises(LostError):
        inlets["scr"].pull_sample(10)
