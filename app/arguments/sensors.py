"""The commands that make or check LSL streams."""

from pathlib import Path

from eccrine.arguments.shared import (
    AddCommand,
    config_options,
    json_options,
    parse_positive_number,
    reader_options,
)


def add_commands(command: AddCommand) -> None:
    add = command("replay", "Play a recording as LSL streams.", reader_options).add_argument
    add("file", type=Path, metavar="FILE")
    add("--wearer", metavar="W", help="the wearer's name (from the file's)")
    add("--speed", type=parse_positive_number, default=1.0, metavar="X", help="times real time (1)")

    description = "Show how the daemon would interpret each discovered LSL stream."
    add = command("doctor", description, config_options, json_options).add_argument
    add("--model", action="append", metavar="M", help="a file or name; repeatable (all shipped)")
    add(
        "--duration",
        type=parse_positive_number,
        default=8.0,
        metavar="S",
        help="how long to collect samples (8)",
    )
    add("--write-roster", type=Path, metavar="F", help="write a starting roster to a new file")
