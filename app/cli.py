"""The command line."""

import argparse
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from eccrine import interrupts, logs
from eccrine.arguments import bridges, corpora, files, learning, live, sensors, studies, viewing
from eccrine.arguments.shared import EXIT_USAGE_ERROR, Parser
from eccrine.core.errors import InputError
from eccrine.flags import format_for_command

_EXTRAS = {
    "brainflow": ("brainflow",),
    "dashboard": ("aiohttp", "plotly"),
    "dask": ("dask", "distributed"),
    "metrics": ("prometheus_client",),
    "parquet": ("pyarrow",),
    "plot": ("jinja2", "matplotlib"),
    "polar": ("bleak",),
    "train": ("onnx", "onnxscript", "sklearn", "torch"),
}
_GC_THRESHOLD = 20_000
_STOPPABLE_COMMANDS = ("bridge", "dashboard", "demo", "replay", "run", "watch")


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of every command."""
    parser = Parser(
        prog="eccrine",
        description="Live, explained state estimates from wearable EDA, ECG and EEG.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, description: str, *parents: Parser) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=description, description=description, parents=parents)

    for group in (live, viewing, sensors, bridges, files, studies, corpora, learning):
        group.add_commands(add_command)
    return parser


def main(argv: Sequence[str] | None = None) -> NoReturn:
    """Run the command in `argv`, and exit with its status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    args = build_parser().parse_args(argv)
    interrupts.install_handlers(watches_stop=args.command in _STOPPABLE_COMMANDS)
    # The matrices are small: BLAS threads would only spin, and occupy the core that φ needs.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # Imports and Numba make many objects and little garbage, so collecting often only costs time.
    gc.set_threshold(_GC_THRESHOLD)
    logs.configure_logging(
        as_json=getattr(args, "log_json", False),
        format_message=lambda message: format_for_command(message, args),
    )
    try:
        sys.exit(dispatch_command(args))
    except KeyboardInterrupt:
        sys.exit(interrupts.EXIT_INTERRUPTED)
    except BrokenPipeError:
        # The reader, such as `head`, has closed the pipe. Python would try to flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(0)


def dispatch_command(args: argparse.Namespace) -> int:
    """Run a parsed command. Invalid input prints one line and returns the status 2."""
    try:
        importlib.import_module(f"eccrine.commands.{args.command}").run_command(args)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except ModuleNotFoundError as error:
        module_name = (error.name or "").partition(".")[0]
        extra = next((extra for extra, modules in _EXTRAS.items() if module_name in modules), None)
        if extra is None:
            raise
        error_message = f'this needs the {extra} extra; in a clone, run pip install ".[{extra}]"'
        if module_name == "torch" and sys.platform == "darwin":
            error_message += " (PyTorch has no release for Intel Macs)"
    except RuntimeError as error:
        # pylsl raises this on import if its native library is absent or cannot be loaded.
        if "liblsl" not in str(error):
            raise
        error_message = (
            "live streams need liblsl, which pylsl could not load; install it with "
            "conda install -c conda-forge liblsl, or set PYLSL_LIB to the library's path"
        )
    except (InputError, OSError) as error:
        error_message = format_for_command(str(error), args)
    else:
        return 0
    print("eccrine:", *error_message.splitlines(), file=sys.stderr)
    return EXIT_USAGE_ERROR
