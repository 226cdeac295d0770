"""The daemon's commands."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

from eccrine.arguments.shared import (
    ENDPOINT,
    AddCommand,
    Parser,
    config_options,
    inference_options,
    json_options,
    key_options,
    parse_port,
    parse_positive_number,
)

_MAX_WORKERS = 64


def add_commands(command: AddCommand) -> None:
    add = command("demo", "Run a simulated wearer through LSL, the daemon and ZeroMQ.").add_argument
    add("--duration", type=parse_positive_number, metavar="S", help="stop after this long")
    add(
        "--speed",
        type=parse_positive_number,
        default=10.0,
        metavar="X",
        help="times real time (10)",
    )
    add("--bind", default="tcp://127.0.0.1:*", metavar="E", help="where to publish (a free port)")
    add("--dashboard", action="store_true", help="also show it in a web browser, until Ctrl-C")

    _add_run_options(
        command("run", "Publish states for every wearer on LSL.", config_options, inference_options)
    )
    description = "Send a request to a running daemon: record, mark, hand over, swap a model."
    _add_control_actions(command("control", description, key_options, json_options))

    add = command("keygen", "Make a pair of keys for a daemon or a client.").add_argument
    add("name", type=Path, metavar="NAME", help="writes NAME.key and NAME.key_secret")


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--bind", default=ENDPOINT, metavar="E", help=f"on loopback, unless keyed ({ENDPOINT})")
    text = "take control requests at this loopback address (a free port)"
    add("--control", default="tcp://127.0.0.1:*", metavar="E", help=text)
    add("--key", type=Path, metavar="F", help="encrypt, with this secret key from keygen")
    text = "a client's public key, or a directory of them; repeatable"
    add("--allow", type=Path, action="append", default=[], metavar="F", help=text)
    add_recording_option = parser.add_mutually_exclusive_group().add_argument
    text = "record samples, markers and messages from the start"
    add_recording_option("--record", type=Path, metavar="DIR", help=text)
    text = "record there only on request (recordings)"
    add_recording_option("--record-dir", type=Path, default="recordings", metavar="DIR", help=text)
    add("--state", type=Path, metavar="DIR", help="keep baselines across a restart")
    text = "compute in N further processes (as wearers join, up to one for each core)"
    add("--workers", type=_parse_worker_count, metavar="N", help=text)
    add("--share", type=_parse_shard, default=(0, 1), metavar="K/N", help="be daemon K of N")
    add("--metrics", type=parse_port, metavar="P", help="serve Prometheus on this loopback port")
    add("--log-json", action="store_true", help="log one JSON object per line")
    text = "also serve the messages as WebSocket on this loopback port"
    add("--websocket", type=parse_port, metavar="PORT", help=text)
    text = "let pages from this origin connect, beside those from localhost; repeatable"
    add("--websocket-origin", action="append", default=[], metavar="URL", help=text)
    text = "also publish states, φ, arousal, responses and beats as LSL streams"
    add("--lsl-out", action="store_true", help=text)
    add("--osc", action="append", default=[], metavar="[HOST:]PORT", help="also send them as OSC")


def _add_control_actions(parser: argparse.ArgumentParser) -> None:
    text = f"the address that the daemon publishes on ({ENDPOINT})"
    parser.add_argument("--connect", default=ENDPOINT, metavar="E", help=text)
    # The same options after the action, where a default would overwrite a value before it.
    shared = Parser(add_help=False, argument_default=argparse.SUPPRESS)
    shared.add_argument("--connect", metavar="E", help=text)
    shared.add_argument("--key", type=Path, metavar="F", help="for a keyed daemon: your secret key")
    shared.add_argument("--server-key", type=Path, metavar="F", help="and the daemon's public key")
    shared.add_argument("--json", action="store_true", help="print JSON")
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def add_action(name: str, description: str) -> Callable[..., argparse.Action]:
        action = actions.add_parser(
            name, help=description, description=description, parents=[shared]
        )
        return action.add_argument

    add_action("wearers", "List the models, the recording and the wearers.")
    add_action("start-recording", "Start a new file in the daemon's recording directory.")
    add_action("stop-recording", "Close the recording.")
    add = add_action("marker", "Add a marker now, such as the start of a stage.")
    add("label", metavar="LABEL")
    add("--wearer", metavar="W", help="for this wearer only (all)")
    add = add_action("note", "Add a comment now. It starts no stage.")
    add("text", metavar="TEXT")
    add("--wearer", metavar="W", help="for this wearer only (all)")
    add_action("baseline", "Hand a wearer's devices to a new person.")("wearer", metavar="WEARER")
    add_action("dismiss", "Remove a wearer who has left.")("wearer", metavar="WEARER")
    add = add_action("calibrate", "Label a wearer's next minutes, to fit the models to them.")
    add("wearer", metavar="WEARER")
    add("label", metavar="LABEL", help="their state from now on, such as rest or stress")
    add("--duration", type=float, default=180.0, metavar="S", help="how long it lasts (180)")
    add("--model", metavar="M", help="calibrate only this model (all that have the label)")
    add_action("stop-calibration", "End a labelled span early.")("wearer", metavar="WEARER")
    add_action("reset-calibration", "Discard a wearer's calibration.")("wearer", metavar="WEARER")
    add = add_action("save-calibration", "Save a model as it is calibrated to a wearer.")
    add("wearer", metavar="WEARER")
    add("--out", type=Path, required=True, metavar="M", help="the model's file")
    add("--model", metavar="M", help="the model's name (the only calibrated one)")
    add = add_action("load-calibration", "Give a wearer a saved calibration.")
    add("wearer", metavar="WEARER")
    add("name", metavar="MODEL", help="a file from calibrate or save-calibration")
    add = add_action("swap", "Replace a running model.")
    add("name", metavar="MODEL", help="a file or shipped name")
    add("--replace", metavar="M", help="the model to replace (the only one, or that of that name)")


def _parse_worker_count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,2}", text) or int(text) > _MAX_WORKERS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count from 0 to {_MAX_WORKERS}")
    return int(text)


def _parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,3})/(\d{1,3})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a share like 1/2 or 2/2")
    return int(match[1]) - 1, int(match[2])
