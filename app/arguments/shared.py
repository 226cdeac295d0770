"""Options and types that several commands share."""

import argparse
import math
from pathlib import Path
from typing import NoReturn, Protocol

ENDPOINT = "tcp://127.0.0.1:5556"
EXIT_USAGE_ERROR = 2


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(EXIT_USAGE_ERROR, f"eccrine: {message}; see {self.prog} --help\n")


class AddCommand(Protocol):
    def __call__(
        self, name: str, description: str, *parents: Parser
    ) -> argparse.ArgumentParser: ...


def parse_positive_number(text: str) -> float:
    try:
        if 0 < (number := float(text)) < math.inf:
            return number
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")


def parse_port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


key_options = Parser(add_help=False)
key_options.add_argument(
    "--key", type=Path, metavar="F", help="for a keyed daemon: your secret key"
)
key_options.add_argument("--server-key", type=Path, metavar="F", help="and the daemon's public key")

config_options = Parser(add_help=False)
config_options.add_argument("--config", type=Path, metavar="F", help="a TOML roster and settings")

reader_options = Parser(add_help=False, parents=[config_options])
_add = reader_options.add_argument
_add(
    "--rate",
    type=parse_positive_number,
    metavar="HZ",
    help="the sampling rate; overrides the file's times",
)
_add("--unit", help='UNIT or KIND=UNIT, such as kOhm, or "5 uS" with a gain; several with ;')
_add("--channel", metavar="NAME", help="a label or position, as NAME or KIND=NAME; several with ;")
_add("--trial", metavar="T", help="which trial or wearer, in a file that holds several")

marker_options = Parser(add_help=False)
_add = marker_options.add_argument
_add("--event-channel", metavar="NAME", help="take markers from a channel, such as a photosensor")
_add("--event-threshold", type=float, metavar="X", help="its threshold (between its two levels)")
_add("--event-edge", choices=["rising", "falling"], help="its edge (away from its idle level)")
_add("--marker-names", metavar="LIST", help="rename the markers in order, as in rest,task,-,end")

inference_options = Parser(add_help=False)
_add = inference_options.add_argument
_add("--model", action="append", metavar="M", help="a file or shipped name; repeatable (stress)")
_add(
    "--scr-threshold",
    type=parse_positive_number,
    metavar="US",
    help="the smallest response to report (0.02 µS)",
)
_add("--no-phi", dest="phi", action="store_false", help="do not compute φ")

json_options = Parser(add_help=False)
json_options.add_argument("--json", action="store_true", help="print JSON")

scheduler_options = Parser(add_help=False)
scheduler_options.add_argument(
    "--scheduler", metavar="E", help="a Dask scheduler (this machine's cores)"
)
