"""Send each message as one OSC bundle. docs/study.md lists the addresses."""

import re
from collections.abc import Iterator

from pythonosc.osc_bundle_builder import IMMEDIATELY, OscBundleBuilder
from pythonosc.osc_message_builder import build_msg
from pythonosc.udp_client import UDPClient

from eccrine.core.errors import InputError
from eccrine.stream.daemon.outputs import OutputMessage, build_output_name
from eccrine.stream.messages import Arousal, Heart, Phi, Scr, State

# The parts of an address after the wearer, and its argument or list of arguments.
_OscValue = tuple[tuple[str, ...], object]


class OscOutput:
    """Sends to `address`, which is PORT on loopback or HOST:PORT, over UDP."""

    def __init__(self, address: str) -> None:
        match = re.fullmatch(r"(?:([\w.-]+):)?(\d{1,5})", address)
        if not match or not 0 < int(match[2]) < 65536:
            raise InputError(f"`osc` {address} is not a port or an address like 127.0.0.1:9000")
        try:
            self._client = UDPClient(match[1] or "127.0.0.1", int(match[2]))
        except (OSError, UnicodeError) as error:
            raise InputError(f"`osc` {address}: {error}") from error

    def send(self, message: OutputMessage) -> None:
        """Send the values of `message`. A null value is omitted."""
        bundle = OscBundleBuilder(IMMEDIATELY)
        for parts, value in _iter_values(message):
            if value is not None:
                address = f"/{build_output_name(message.wearer, *parts)}"
                bundle.add_content(build_msg(address, value))  # type: ignore[arg-type]
        self._client.send(bundle.build())

    def remove_wearer(self, wearer: str) -> None:
        """Do nothing, since OSC has no state."""


def _iter_values(message: OutputMessage) -> Iterator[_OscValue]:
    """Signals have `valid` where models have `ok`, since a model may be named "arousal"."""
    match message:
        case State(model=model):
            yield (model, "ok"), int(message.status == "ok")
            yield (model, "status"), message.status
            for label, probability in (message.probabilities or {}).items():
                yield (model, "p", label), probability
            yield (model, "uncertainty"), message.uncertainty
        case Phi(model=model):
            for feature_name, phi in message.feature_phi.items():
                yield (model, "phi", feature_name), phi
            yield (model, "phi"), message.phi or None
        case Arousal():
            yield ("arousal", "valid"), int(message.index is not None)
            yield ("arousal", "index"), message.index
            yield ("arousal", "eda"), message.eda
            yield ("arousal", "phasic"), message.phasic
        case Scr():
            yield ("scr",), [message.amplitude, message.elapsed_s - message.onset_s]
        case Heart():
            yield ("heart", "valid"), int(message.bpm is not None)
            yield ("heart", "bpm"), message.bpm
            yield ("heart", "rmssd_ms"), message.rmssd_ms
            beats = zip(message.beats_s, message.intervals_s, message.is_normal, strict=True)
            for beat_s, interval_s, is_normal in beats:
                yield ("beat",), [interval_s or 0.0, message.elapsed_s - beat_s, int(is_normal)]
