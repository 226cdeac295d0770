"""The commands for those who subscribe to a daemon."""

from eccrine.arguments.shared import (
    ENDPOINT,
    AddCommand,
    Parser,
    json_options,
    key_options,
    parse_port,
)

_PORT = 8556


def add_commands(command: AddCommand) -> None:
    viewing = Parser(add_help=False, parents=[key_options])
    add = viewing.add_argument
    add("--connect", action="append", metavar="E", help=f"a daemon; repeatable ({ENDPOINT})")

    command("watch", "Show what a daemon publishes.", viewing, json_options)

    description = "Serve the page from which a study is watched and controlled."
    add = command("dashboard", description, viewing).add_argument
    add("--port", type=parse_port, default=_PORT, metavar="P", help=f"0 takes a free one ({_PORT})")

    command("schema", "Print the JSON Schema of the messages.")
