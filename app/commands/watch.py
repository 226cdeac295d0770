"""`eccrine watch`"""

import logging
import math
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

from eccrine import interrupts
from eccrine.dashboard.state import DashboardState
from eccrine.output.text import (
    describe_evoked,
    describe_heart,
    describe_phi,
    describe_state,
    escape_unprintable,
    print_json,
)
from eccrine.stream import (
    CalibrationProgress,
    Eda,
    Evoked,
    Heart,
    Latent,
    Marker,
    Message,
    Note,
    Phi,
    Quality,
    Scr,
    State,
    Subscriber,
)
from eccrine.stream.messages import DEFAULT_ENDPOINT

_SILENCE_TIMEOUT_S = 3.0
_REDRAW_INTERVAL_S = 0.5
_POLL_INTERVAL_S = 0.05

log = logging.getLogger(__name__)


def run_command(args: Namespace) -> None:
    """Show a live table on a terminal, or else print one line for each message."""
    endpoints = list(dict.fromkeys(args.connect or [DEFAULT_ENDPOINT]))
    subscribe = partial(Subscriber, key=args.key, server_key=args.server_key)
    if args.json or not (sys.stdout.isatty() and _show_table(subscribe, endpoints)):
        with subscribe(endpoints) as subscriber:
            _print_lines(subscriber, ", ".join(endpoints), as_json=args.json)


def _show_table(subscribe: Callable[[str], Subscriber], endpoints: list[str]) -> bool:
    """Return True when interrupted, or False immediately if the terminal cannot redraw."""
    from rich.console import Console
    from rich.live import Live

    from eccrine.output.watch_table import render_screen

    console, dashboard_state = Console(), DashboardState(endpoints)
    if not console.is_interactive:
        return False
    with ExitStack() as stack:
        subscribers = {endpoint: stack.enter_context(subscribe(endpoint)) for endpoint in endpoints}
        live = stack.enter_context(Live(console=console, screen=True, auto_refresh=False))
        while not interrupts.stop.is_set():
            live.update(
                render_screen(dashboard_state, time.monotonic(), *console.size), refresh=True
            )
            redraw_time_s = time.monotonic() + _REDRAW_INTERVAL_S
            while time.monotonic() < redraw_time_s and not interrupts.stop.wait(_POLL_INTERVAL_S):
                for endpoint, subscriber in subscribers.items():
                    deadline_s = time.monotonic() + _REDRAW_INTERVAL_S
                    while time.monotonic() < deadline_s and (message := subscriber.receive(0)):
                        dashboard_state.add_message(endpoint, message, time.monotonic())
    return True


def _print_lines(subscriber: Subscriber, endpoint: str, *, as_json: bool) -> None:
    last_received_s: float | None = time.monotonic()
    contact_codes: dict[tuple[str, str], str] = {}  # by wearer and signal, while it has a fault
    while not interrupts.stop.is_set():
        if message := subscriber.receive(0.1):
            last_received_s = time.monotonic()
            if as_json:
                print_json(message)
            else:
                for line in _format_lines(message, contact_codes):
                    prefix = f"{message.elapsed_s:6.0f} s  {message.wearer}"
                    print(escape_unprintable(f"{prefix}  {line}"))
            sys.stdout.flush()
        elif (
            last_received_s is not None and time.monotonic() - last_received_s > _SILENCE_TIMEOUT_S
        ):
            log.warning("nothing from %s; is eccrine run running?", endpoint)
            last_received_s = None


def _format_lines(message: Message, contact_codes: dict[tuple[str, str], str]) -> Iterator[str]:
    """A `quality` message gives a line only for a signal whose contact has changed."""
    if not isinstance(message, Quality):
        yield from filter(None, [_format_message(message)])
        return
    for kind, sensor in message.signals.items():
        previous_code = contact_codes.pop((message.wearer, kind), None)
        if sensor.reason_code:
            contact_codes[message.wearer, kind] = sensor.reason_code
        if sensor.reason_code != previous_code:
            text = f"{sensor.reason}. {sensor.advice}" if sensor.reason_code else "good again"
            yield f"{kind.upper()}: {text}"


def _format_message(message: Message) -> str | None:
    match message:
        case State(ready_in_s=ready_in_s) if ready_in_s is not None:
            countdown = f"estimate in {math.ceil(ready_in_s)} s"
            return f"{message.model}: {describe_state(message)} ({countdown})"
        case State():
            return f"{message.model}: {describe_state(message)}"
        case Phi():
            return f"{message.model}: {describe_phi(message)}"
        case Latent():
            sizes = "  ".join(f"{name} ({len(z)})" for name, z in message.z.items())
            return f"{message.model}: latent {sizes}"
        case Eda(artefact=True):
            return "motion artefact"
        case Scr():
            return f"response of {message.amplitude:.2f} µS at {message.onset_s:.1f} s"
        case Heart():
            return describe_heart(message)
        case Marker():
            return f"marker {message.label}"
        case CalibrationProgress():
            return f"{message.model}: {message.reason}"
        case Note():
            return f"note {message.text}"
        case Evoked():
            return describe_evoked(message)
    return None
