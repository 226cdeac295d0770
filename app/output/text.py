"""Messages and scores as lines for a terminal."""

import sys
from collections.abc import Sequence

from eccrine.stream.messages import Evoked, Heart, Phi, State, encode_message

_BARS = "▁▂▃▄▅▆▇█"


def print_json(value: object) -> None:
    """Print `value` as one line of JSON, in UTF-8 regardless of the terminal's encoding."""
    sys.stdout.buffer.write(encode_message(value) + b"\n")


def escape_unprintable(text: str) -> str:
    """Escape control characters, so that a name from the network cannot control the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def describe_state(state: State) -> str:
    """Return the probabilities, or the reason that there are none."""
    if state.probabilities is None:
        return f"{state.status}: {state.reason}"
    probabilities = "  ".join(f"{label} {p:.2f}" for label, p in state.probabilities.items())
    return f"{probabilities}  uncertainty {state.uncertainty:.2f}"


def format_bars(values: Sequence[float]) -> str:
    """Return a bar for each value, scaled to the largest."""
    peak = max(values, default=0)
    return "".join(_BARS[round(value / peak * (len(_BARS) - 1)) if peak else 0] for value in values)


def describe_phi(phi: Phi) -> str:
    """Return a bar for each patch, oldest first, and the feature with the largest φ."""
    feature = max(phi.feature_phi, key=phi.feature_phi.__getitem__, default="")
    peak = max(phi.phi or phi.feature_phi.values(), default=0)
    return " ".join(filter(None, ("φ", format_bars(phi.phi), f"peak {peak:.3f}  {feature}")))


def describe_heart(heart: Heart) -> str:
    """Return the heart rate and RMSSD, or the reason that there are none."""
    if heart.bpm is None:
        return f"no heart rate: {heart.reason}"
    variability = "" if heart.rmssd_ms is None else f"  RMSSD {heart.rmssd_ms:.0f} ms"
    return f"{heart.bpm:.0f} bpm{variability}  quality {heart.quality:.2f}"


def describe_evoked(evoked: Evoked) -> str:
    """Return the measures of the response to a marker."""
    measures = (
        ("latency {:.1f} s", evoked.latency_s),
        ("amplitude {:.2f} µS", evoked.amplitude),
        ("area {:.2f} µS·s", evoked.area),
        ("{}", evoked.reason),
    )
    text = "  ".join(spec.format(value) for spec, value in measures if value is not None)
    return f"after {evoked.label} at {evoked.marker_s:.1f} s: {text or 'no response'}"
