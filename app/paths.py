"""The files that a command reads and writes."""

import re
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from eccrine.core.errors import InputError
from eccrine.output_formats import is_plot_file

_MARKER_OPTIONS = ("event_channel", "event_threshold", "event_edge", "marker_names")


def get_reader_options(args: Namespace, trial: str | None = None) -> dict[str, Any]:
    """Return the keyword arguments of `read_recording` and `read_signals`."""
    return {
        "rate_hz": args.rate,
        "unit": args.unit,
        "channel": args.channel,
        "trial": trial or args.trial,
        "config": args.config and args.config.absolute(),
    } | {name: getattr(args, name) for name in _MARKER_OPTIONS if name in args}


def get_table_paths(
    out: Path, tables: Sequence[str], valid_names: Sequence[str]
) -> dict[str, Path]:
    """Return each table's path: `out` for one table, and a_TABLE.csv for a.csv with several."""
    from eccrine.stream.tables import check_table_names

    tables = check_table_names(tables, valid_names)
    if len(tables) == 1 or out.is_dir():
        return dict.fromkeys(tables, out)
    suffix = match[0] if (match := re.search(r"(?i)(\.csv)?\.\w+$", out.name)) else ""
    stem = out.name.removesuffix(suffix)
    return {table: out.with_name(f"{stem}_{table}{suffix}") for table in tables}


def check_output(
    out: Path, inputs: Iterable[Path], is_own_output: Callable[[Path], bool] | None = None
) -> None:
    """Reject, before the long work, an output path that would fail or destroy data.

    An existing file may be replaced only if it is empty or `is_own_output` recognises its content.
    """
    if out.is_dir():
        raise InputError(f"{out} is a directory; name a file")
    if not out.parent.is_dir():
        raise InputError(f"{out}: the directory {out.parent} does not exist")
    if not out.exists():
        return
    if any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out} is also an input; choose another name")
    if not out.is_file() or (out.stat().st_size and not (is_own_output and is_own_output(out))):
        raise InputError(
            f"{out} exists and is not overwritten, as it is not this option's own kind of output; "
            "choose another name"
        )


def check_plot_path(out: Path, inputs: Iterable[Path]) -> None:
    """Run `check_output` for `--plot`, and check the suffix."""
    check_output(out, inputs, is_plot_file)
    if out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot {out} must end in .png, .svg or .pdf")
