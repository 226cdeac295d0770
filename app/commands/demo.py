"""`eccrine demo`"""

import math
import time
import webbrowser
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import accumulate

from eccrine import interrupts
from eccrine.core.signals import EventMarker, Recording
from eccrine.devices.lsl.replay import replay_recording, restrict_lsl_to_loopback
from eccrine.devices.roster import Roster
from eccrine.devices.simulator import Stage, simulate_wearer, simulate_wristband
from eccrine.options import load_models, register_compile_notice
from eccrine.output.text import describe_phi
from eccrine.stream import Heart, Message, Phi, State, Subscriber
from eccrine.stream.daemon.main import Daemon, DaemonOptions

_MODELS = ["stress", "workload"]
_INITIAL_STAGES = [Stage("rest", 200)]
_CYCLE = [Stage("stress", 110), Stage("rest", 290), Stage("exercise", 40), Stage("rest", 260)]
_BACKLOG_S = 180
_MAX_CYCLES = 10  # two hours, which take 200 MB
_MAX_LINE_INTERVAL_S = 10


def run_command(args: Namespace) -> None:
    if args.dashboard:
        from eccrine.dashboard.server import serve_in_thread
    restrict_lsl_to_loopback()
    register_compile_notice()
    daemon = Daemon(load_models(_MODELS), args.bind, Roster(), DaemonOptions())
    duration_s = args.duration or (math.inf if args.dashboard else 1)
    cycle_count = min(
        duration_s * args.speed / sum(stage.duration_s for stage in _CYCLE), _MAX_CYCLES
    )
    stages = _INITIAL_STAGES + _CYCLE * math.ceil(cycle_count)
    if not (args.duration or args.dashboard):
        del stages[-2:]  # the default run ends before the exercise
    stop = interrupts.stop
    if args.dashboard:
        print("The dashboard is at", url := serve_in_thread([daemon.endpoint], stop))
        webbrowser.open(url)
    print(
        "The signals are SIMULATED: a wristband's EDA, pulse, movement and temperature, with ECG\n"
        "and EEG. The wearer goes from rest to stress and back; in a longer run, to exercise too.\n"
        f"They travel over LSL to the daemon, which publishes on {daemon.endpoint}.\n"
        f"{_BACKLOG_S} s of backlog come first, then the rest at {args.speed:g}x. "
        "φ's bars span the last minute.\n\n"
        "  time  simulated  p(stress)  p(workload)  bpm",
        flush=True,
    )
    starts_s = accumulate((stage.duration_s for stage in stages), initial=0.0)
    markers = tuple(EventMarker(s, stage.label) for stage, s in zip(stages, starts_s, strict=False))
    with ThreadPoolExecutor() as threads:
        signals = simulate_wristband(stages).signals | simulate_wearer(stages).signals
        daemon_task = threads.submit(daemon.run, stop)
        daemon_task.add_done_callback(lambda _: stop.set())
        replay_task = threads.submit(
            replay_recording,
            Recording(signals, markers),
            "simulated",
            speed=args.speed,
            backlog_s=_BACKLOG_S,
            stop=stop,
        )
        try:
            messages = _receive_messages(daemon.endpoint, replay_task, args.duration or math.inf)
            _print_hops(
                messages, markers, interval_s=min(max(round(args.speed), 1), _MAX_LINE_INTERVAL_S)
            )
        finally:
            stop.set()
        daemon_task.result()
        replay_task.result()


def _receive_messages(
    endpoint: str, replay_task: Future[None], duration_s: float
) -> Iterator[Message]:
    deadline_s = time.monotonic() + duration_s
    with Subscriber(endpoint, kinds=["state", "phi", "heart"]) as subscriber:
        while not interrupts.stop.is_set() and time.monotonic() < deadline_s:
            if message := subscriber.receive(0.25):
                yield message
            elif replay_task.done():
                return


def _print_hops(
    messages: Iterator[Message], markers: tuple[EventMarker, ...], interval_s: int
) -> None:
    """Print a line for a hop once the messages of both models, the heart and φ have arrived."""
    hops: defaultdict[float, dict[str, str]] = defaultdict(dict)
    for message in messages:
        if (end_s := message.elapsed_s) % interval_s:
            continue
        cells = hops[end_s]
        match message:
            case State(probabilities=probabilities):
                *_, probability = probabilities.values() if probabilities else [None]
                cells[message.model] = "-" if probability is None else f"{probability:.2f}"
                if message.model == _MODELS[0] and message.reason_code == "exercise":
                    cells["phi"] = "withheld: exercise"
            case Heart():
                cells["bpm"] = f"{message.bpm:.0f}" if message.bpm else "-"
            case Phi():
                cells["phi"] = describe_phi(message)
        if cells.keys() == {*_MODELS, "bpm", "phi"}:
            stage = max(marker for marker in markers if marker.time_s < end_s).label
            line = "{stress:>9}  {workload:>11}  {bpm:>3}  {phi}".format_map(hops.pop(end_s))
            print(f"{end_s:4.0f} s  {stage:9}  {line}", flush=True)
