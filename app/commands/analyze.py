"""`eccrine analyze`"""

import importlib
import logging
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

from eccrine.analysis.recording import RecordingAnalysis, analyze_recording, create_jobs
from eccrine.core.errors import InputError
from eccrine.core.files import write_atomically
from eccrine.core.parallel import run_jobs, use_cluster
from eccrine.options import load_settings, register_compile_notice
from eccrine.output.summary import print_summary
from eccrine.output_formats import is_message_file
from eccrine.paths import check_output, check_plot_path, get_reader_options, get_table_paths
from eccrine.stream.messages import Message, encode_message
from eccrine.stream.tables import TABLE_NAMES, is_parquet, is_table_file, write_table

# For a table: the kind of message that shows that its input exists, and that input's name.
_TABLE_INPUTS = {
    "eda": ("eda", "usable EDA"),
    "scr": ("eda", "usable EDA"),
    "arousal": ("arousal", "EDA"),
    "heart": ("heart", "heart signal"),
    "beat": ("heart", "heart signal"),
    "activity": ("activity", "acceleration"),
    "marker": ("marker", "marker; give markers with --events"),
    "evoked": ("evoked", "marker with EDA; give markers with --events"),
}

_NamedMessages = Iterable[tuple[str, Iterable[Message]]]  # each recording's name and messages

log = logging.getLogger(__name__)


def run_command(args: Namespace) -> None:
    _validate_arguments(args)
    register_compile_notice()
    options: dict[str, Any] = {
        "models": args.model,
        "events": args.events,
        "scr_threshold_us": load_settings(args).scr_threshold_us,
    }
    has_tables = args.out and not _is_json(args)
    if has_tables or args.plot:
        analysis = analyze_recording(
            args.files,
            tables=None if args.plot else args.table or "state",
            phi=args.phi,
            scheduler=args.scheduler,
            **options,
            **get_reader_options(args),
        )
        if args.plot:
            from eccrine.analysis.figures import save_figure

            save_figure(analysis.plot(), args.plot)
        if has_tables:
            _write_tables(analysis, args)
        else:
            _write_messages(analysis.messages.items(), len(analysis.messages), args)
        return
    # Messages are written as they are computed, so memory does not grow with the input.
    jobs = create_jobs(
        args.files,
        phi=bool(args.phi and (args.json or args.out)),
        reader_options=get_reader_options(args),
        is_remote=bool(args.scheduler),
        **options,
    )
    with use_cluster(args.scheduler):
        results: Iterable[Iterable[Message]]
        if len(jobs) == 1 and not args.scheduler:
            is_terminal_busy = args.json and not args.out and sys.stdout.isatty()
            results = [jobs[0].iter_messages(show_progress=not is_terminal_busy)]
        else:
            results = run_jobs(jobs, "Analyzing")
        _write_messages(zip((job.name for job in jobs), results, strict=True), len(jobs), args)


def _validate_arguments(args: Namespace) -> None:
    inputs = [*args.files, *map(Path, args.model or [])]
    inputs += map(Path, filter(None, [args.events, args.config]))
    if args.table and (args.out is None or _is_json(args)):
        raise InputError("--table needs --out with a CSV or Parquet file")
    if args.out and _is_json(args):
        check_output(args.out, inputs, is_message_file)
    elif args.out:
        if is_parquet(args.out):
            importlib.import_module("pyarrow")
        for path in _get_table_paths(args).values():
            check_output(path, inputs, is_table_file)
    if args.plot:
        check_plot_path(args.plot, inputs)
        if args.out and args.out.resolve() == args.plot.resolve():
            raise InputError(f"--out and --plot both name {args.out}; choose two names")
        importlib.import_module("matplotlib")
    if len(args.files) > 1 and args.plot:
        raise InputError("--plot is for one file at a time")


def _is_json(args: Namespace) -> bool:
    return bool(args.json or args.out.suffix.lower() in (".json", ".jsonl"))


def _get_table_paths(args: Namespace) -> dict[str, Path]:
    return get_table_paths(args.out, args.table or ["state"], TABLE_NAMES)


def _write_tables(analysis: RecordingAnalysis, args: Namespace) -> None:
    """Write every table whose input exists, and then raise `InputError` for the others."""
    paths, errors = _get_table_paths(args), []
    kinds = {message.kind for messages in analysis.messages.values() for message in messages}
    for table, path in paths.items():
        input_kind, input_name = _TABLE_INPUTS.get(table, (table, "usable signal"))
        if input_kind not in kinds and table not in kinds:
            errors.append(f"--table {table} is not written to {path}: there is no {input_name}")
            continue
        for name in sorted(analysis.messages.keys() - set(analysis[table].recording)):
            log.warning("%r has no rows for --table %s", name, table)
        with write_atomically(path) as temporary_path:
            write_table(analysis[table], temporary_path)
        if len(paths) > 1:
            log.info("wrote %s", path)
    if errors:
        raise InputError(". ".join(errors))


def _write_messages(recordings: _NamedMessages, recording_count: int, args: Namespace) -> None:
    if args.out:
        with write_atomically(args.out) as temporary_path, temporary_path.open("wb") as file:
            _write_json(recordings, file, add_recording=recording_count > 1)
    elif args.json:
        _write_json(recordings, sys.stdout.buffer, add_recording=recording_count > 1)
    else:
        print_summary(recordings)


def _write_json(recordings: _NamedMessages, file: BinaryIO, *, add_recording: bool) -> None:
    for name, messages in recordings:
        # Appended to the encoded object, which saves converting each message to a dict.
        field = b',"recording":' + encode_message(name) if add_recording else b""
        file.writelines(encode_message(message)[:-1] + field + b"}\n" for message in messages)
