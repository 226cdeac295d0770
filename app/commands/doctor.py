"""`eccrine doctor`"""

import logging
from argparse import Namespace
from collections.abc import Iterator

from eccrine.core.errors import InputError
from eccrine.core.signals import SIGNAL_SPECS
from eccrine.devices.roster import load_roster
from eccrine.models.artifact import SHIPPED_DIRECTORY
from eccrine.options import load_models, register_compile_notice
from eccrine.output.roster_template import build_roster_template
from eccrine.output.text import escape_unprintable, print_json
from eccrine.paths import check_output
from eccrine.stream.daemon.diagnostics import (
    DiagnosticReport,
    StreamDiagnosis,
    StreamIdentity,
    diagnose_streams,
)

log = logging.getLogger(__name__)


def run_command(args: Namespace) -> None:
    roster, output_path = load_roster(args.config), args.write_roster
    if output_path:
        check_output(output_path, [])
        if output_path.exists() or output_path.is_symlink():
            raise InputError(f"{output_path} exists, and is not overwritten; choose another name")
    models = load_models(
        args.model or sorted(path.stem for path in SHIPPED_DIRECTORY.glob("*.npz"))
    )
    register_compile_notice()
    log.info("listening to LSL for about %g s", args.duration)
    report = diagnose_streams(roster, models, args.duration)
    if args.json:
        print_json(report)
    else:
        print(*map(escape_unprintable, _format_report(report)), sep="\n")
    if output_path:
        with output_path.open("x", encoding="utf-8") as file:
            file.write(build_roster_template(report))
        log.info("wrote %s; edit it, and give it to --config", output_path)


def _format_report(report: DiagnosticReport) -> Iterator[str]:
    for wearer in report.wearers:
        yield wearer.wearer
        for stream in report.streams:
            if stream.wearer == wearer.wearer:
                yield f"  {stream.signal.upper()} from {_format_stream_title(stream)}"
                yield f"    {', '.join(_format_stream_details(stream))}"
                yield from (f"    PROBLEM: {problem}" for problem in stream.problems)
                yield from (f"    note: {remark}" for remark in stream.remarks)
        yield from (
            f"  model {name} {reason or 'can run'}" for name, reason in wearer.models.items()
        )
        yield ""
    for markers in report.markers:
        yield (
            f"markers for {', '.join(markers.wearers or ['everyone'])}: "
            f"{_format_stream_title(markers)}"
        )
    yield from (
        f"ignored: {_format_stream_title(unused)}: {unused.reason}" for unused in report.ignored
    )
    yield from (f"PROBLEM: no stream matches the roster's {rule}" for rule in report.missing)
    yield from (f"note: {advice}" for advice in report.advice)
    problem_count = len(report.missing) + sum(len(stream.problems) for stream in report.streams)
    yield (
        f"Wearers: {len(report.wearers)}. Signals: {len(report.streams)}. "
        f"Problems: {problem_count}."
    )


def _format_stream_title(stream: StreamIdentity) -> str:
    return f"{stream.name!r} (type {stream.type!r}, source id {stream.source_id!r}, {stream.host})"


def _format_stream_details(stream: StreamDiagnosis) -> Iterator[str]:
    yield f"profile {stream.profile}" if stream.profile else "no profile"
    if SIGNAL_SPECS[stream.signal].is_event_series:
        yield f"{stream.samples} events"
    else:
        yield f"declared {stream.rate_hz:g} Hz" if stream.rate_hz else "declared irregular"
        yield f"measured {stream.measured_hz:.4g} Hz" if stream.measured_hz else "rate not measured"
    yield f"unit {stream.unit or 'unknown'}"
    yield {True: "contact good", False: "contact bad", None: "contact not judged"}[stream.contact]
    if stream.electrodes:
        yield f"electrodes {' '.join(stream.electrodes)}"
