"""A roster of the streams that `eccrine doctor` discovered, for the user to edit."""

from collections import defaultdict
from collections.abc import Iterator

from eccrine.devices.roster import VERSION
from eccrine.output.text import escape_unprintable
from eccrine.stream.daemon.diagnostics import DiagnosticReport, StreamDiagnosis


def build_roster_template(report: DiagnosticReport) -> str:
    """Return TOML with a rule for each group of streams that a rule can distinguish."""
    groups: defaultdict[tuple[str, ...], defaultdict[str, list[StreamDiagnosis]]]
    groups = defaultdict(lambda: defaultdict(list))
    for stream in report.streams:
        # It follows its device's primary signal, whose wearer may then be renamed alone.
        if stream.follows_device:
            continue
        key = tuple(
            text.strip().casefold() for text in (stream.name, stream.type, stream.source_id)
        )
        groups[key][stream.host.casefold()].append(stream)
    lines = ["# Give each person's streams the same wearer.", f"version = {VERSION}"]
    for hosts in groups.values():
        for signals in hosts.values():
            lines += _format_rule(signals, by_host=len(hosts) > 1)
    return "\n".join(lines) + "\n"


def _format_rule(signals: list[StreamDiagnosis], *, by_host: bool) -> Iterator[str]:
    first = signals[0]
    yield from ("", "[[stream]]")
    for key in ("name", "type", "source_id", *["host"] * by_host):
        yield f"{key} = {_quote_toml_string(getattr(first, key))}"
    if len({signal.wearer for signal in signals}) > 1:
        yield "# Several wearers' streams look like this. Give each its own name or source id."
    elif first.wearer.strip():
        yield f"wearer = {_quote_toml_string(first.wearer)}"
    for message in dict.fromkeys(text for signal in signals for text in signal.problems):
        yield f"# {escape_unprintable(message)}"


def _quote_toml_string(text: str) -> str:
    characters = (c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08X}" for c in text)
    return f'"{"".join(characters)}"'
