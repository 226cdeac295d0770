"""The command that summarizes a study."""

import argparse
from pathlib import Path

from eccrine.arguments.shared import (
    AddCommand,
    config_options,
    marker_options,
    parse_positive_number,
    scheduler_options,
)


def add_commands(command: AddCommand) -> None:
    description = "Measure each span and trial of a study, as tables and a report."
    parents = config_options, marker_options, scheduler_options
    add = command("summarize", description, *parents).add_argument
    add("manifest", type=Path, metavar="MANIFEST", help="a CSV of subject,file,start_s,end_s,label")
    add("--out", type=Path, metavar="F", help="write a .csv or .parquet table (print CSV)")
    add("--report", type=Path, metavar="F", help="write a self-contained HTML page")
    add(
        "--table",
        action="append",
        metavar="T",
        help="span (default), condition, trial, event, epoch or exclusion; if repeated, "
        "--out a.csv gives a_TABLE.csv for each",
    )
    add("--baseline", metavar="LABEL", help="add each measure's change from this condition")
    add("--condition", metavar="COLUMN", help="the column of conditions (condition, or label)")
    add("--model", metavar="M", help="a file or shipped name (stress)")
    add("--min-coverage", type=float, metavar="X", help="the usable fraction of a span (0.25)")
    add(
        "--scr-threshold",
        type=parse_positive_number,
        metavar="US",
        help="the smallest response (0.02 µS)",
    )
    add(
        "--events",
        metavar="F",
        help="markers: a CSV of time,label, optionally with subject or file; or a path with "
        "{directory}, {name} or {subject}",
    )
    add("--event-labels", type=_parse_labels, metavar="LIST", help="the trials' markers (all)")
    add("--latency", type=_parse_window, metavar="S,S", help="the window for an onset (1,4)")


def _parse_labels(text: str) -> list[str]:
    return [label.strip() for label in text.split(",")]


def _parse_window(text: str) -> tuple[float, float]:
    try:
        start_s, end_s = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not two times, such as 1,4") from None
    return start_s, end_s
