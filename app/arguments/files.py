"""The commands that read recordings."""

from pathlib import Path

from eccrine.arguments.shared import (
    AddCommand,
    inference_options,
    json_options,
    marker_options,
    parse_positive_number,
    reader_options,
    scheduler_options,
)


def add_commands(command: AddCommand) -> None:
    description = "Run the daemon's pipeline on recordings."
    add = command(
        "analyze",
        description,
        reader_options,
        marker_options,
        inference_options,
        json_options,
        scheduler_options,
    ).add_argument
    add("files", nargs="+", type=Path, metavar="FILE")
    add("--out", type=Path, metavar="F", help="write a .csv or .parquet table, or .jsonl")
    add(
        "--table",
        action="append",
        metavar="T",
        help="state (default), eda, scr, arousal, heart, beat, activity, quality, marker or "
        "evoked; if repeated, --out a.csv gives a_TABLE.csv for each",
    )
    add("--events", type=Path, metavar="F", help="markers, from a CSV of time,label")
    add("--plot", type=Path, metavar="F", help="draw it, as .png, .svg or .pdf")

    description = "Write recordings as a BIDS dataset."
    add = command("export", description, reader_options, marker_options).add_argument
    add("files", nargs="+", type=Path, metavar="FILE")
    add("--out", type=Path, required=True, metavar="DIR", help="a new directory")
    add("--task", default="session", metavar="T", help="the task's label (session)")
    add("--author", action="append", metavar="NAME", help="an author of the dataset; repeatable")
    add("--license", metavar="L", help="the dataset's licence, such as CC0")

    description = "Bound φ for one window of a recording."
    add = command("explain", description, reader_options, json_options).add_argument
    add("file", type=Path, metavar="FILE")
    add("--at", type=parse_positive_number, required=True, metavar="S", help="when the window ends")
    add("--model", default="stress", metavar="M", help="a file or shipped name (stress)")
    add(
        "--gamma",
        type=parse_positive_number,
        metavar="US",
        help="how far samples move, in µS (the model's)",
    )
    add(
        "--tolerance",
        type=parse_positive_number,
        default=0.01,
        metavar="T",
        help="for the bounds (0.01)",
    )
    add("--plot", type=Path, metavar="F", help="draw it, as .png, .svg or .pdf")

    description = "Describe recordings or models."
    add = command("info", description, reader_options, json_options).add_argument
    add("files", nargs="+", metavar="FILE")
