"""The command that turns a device into LSL streams."""

import argparse

from eccrine.arguments.shared import AddCommand, parse_positive_number


def _parse_setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key.strip().replace("-", "_"), value


def _parse_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def add_commands(command: AddCommand) -> None:
    add = command("bridge", "Stream a Polar H10 or a BrainFlow board to LSL.").add_argument
    add("device", metavar="DEVICE", help="polar-h10, or a board such as cyton or synthetic")
    add("--wearer", metavar="W", help="the wearer's name (from the device's address)")
    add("--address", metavar="A", help="the Bluetooth address, or the ID printed on a Polar H10")
    add("--duration", type=parse_positive_number, metavar="S", help="stop after this long")
    add(
        "--param",
        type=_parse_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="one of BrainFlow's input parameters, such as serial_port=COM3; repeatable",
    )
    add(
        "--electrodes",
        type=_parse_names,
        metavar="A,B",
        help="each input's 10-20 position, or none",
    )
    add("--ecg", type=int, metavar="N", help="the board's input that has ECG, from 1")
    add("--eda-unit", metavar="U", help="the unit of a board's EDA, where it is not known")
