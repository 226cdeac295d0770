"""`eccrine summarize`"""

import importlib
import logging
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from eccrine.analysis.study import analyze_study
from eccrine.analysis.study_tables import TABLE_NAMES, TRIAL_TABLES, is_study_header
from eccrine.core.errors import InputError
from eccrine.core.files import write_atomically
from eccrine.options import load_settings, register_compile_notice
from eccrine.output_formats import is_report_file
from eccrine.paths import check_output, get_table_paths
from eccrine.stream.tables import format_csv, is_parquet, read_column_names, write_table

# Other options are omitted unless they are given, so that the library's defaults apply.
_OPTION_NAMES = (
    *("model", "baseline", "condition", "min_coverage", "events", "event_labels", "scheduler"),
    *("event_channel", "event_threshold", "event_edge", "marker_names"),
)

log = logging.getLogger(__name__)


def run_command(args: Namespace) -> None:
    tables = args.table or ["span"]
    paths = get_table_paths(args.out, tables, TABLE_NAMES) if args.out else {}
    _validate_arguments(args, paths)
    register_compile_notice()
    options: dict[str, Any] = {name: getattr(args, name) for name in _OPTION_NAMES} | {
        "latency_s": args.latency,
        "scr_threshold_us": load_settings(args).scr_threshold_us,
        "config": args.config,
    }
    study = analyze_study(
        args.manifest,
        tables=None if args.report else tables,
        **{name: value for name, value in options.items() if value is not None},
    )
    if args.report:
        study.write_report(args.report)
    elif not args.out and not study[tables[0]].empty:
        sys.stdout.buffer.write(format_csv(study[tables[0]]).encode())
    missing_tables = [name for name in tables if name in TRIAL_TABLES and study[name].empty]
    for name, path in paths.items():
        if name not in missing_tables:
            with write_atomically(path) as temporary_path:
                write_table(study[name], temporary_path)
            if len(paths) > 1:
                log.info("wrote %s", path)
    if missing_tables:
        raise InputError(
            f"--table {missing_tables[0]} is not written: no span has a marker with usable EDA; "
            "give markers with --events or --event-channel"
        )


def _validate_arguments(args: Namespace, table_paths: dict[str, Path]) -> None:
    inputs = [Path(x) for x in (args.manifest, args.events, args.config, args.model) if x]
    if args.table and not args.out and (len(args.table) > 1 or args.report):
        raise InputError("--table needs --out, unless it is the only output")
    for path in table_paths.values():
        check_output(path, inputs, lambda path: is_study_header(read_column_names(path)))
        if is_parquet(path):
            importlib.import_module("pyarrow")
        elif path.suffix.lower() in (".xlsx", ".xls", ".json", ".jsonl", ".html"):
            raise InputError(f"--out {path} must be a .csv or .parquet file")
    if args.report:
        check_output(args.report, inputs, is_report_file)
        if args.report.resolve() in map(Path.resolve, table_paths.values()):
            raise InputError(f"--out and --report both name {args.report}; choose two names")
        importlib.import_module("eccrine.analysis.report")
