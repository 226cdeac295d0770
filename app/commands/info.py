"""`eccrine info`"""

import zipfile
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eccrine.core.errors import InputError
from eccrine.core.signals import Signal
from eccrine.devices.formats import (
    WORKBOOK_SUFFIXES,
    find_session_files,
)
from eccrine.devices.formats.loader import read_signals
from eccrine.devices.formats.segments import list_segments, select_segments
from eccrine.flags import format_for_command
from eccrine.output.text import escape_unprintable, print_json
from eccrine.paths import get_reader_options

if TYPE_CHECKING:
    from eccrine.devices.formats.session_parts import RawStream


def run_command(args: Namespace) -> None:
    """Describe each file. With `--json`, print one JSON object a line."""
    if len(args.files) == 1:
        _show_file(args.files[0], args)
        return
    error_count = 0
    for name in args.files:
        if not args.json:
            print(escape_unprintable(f"{name}:"))
        try:
            _show_file(name, args)
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            error_count += 1
            message = format_for_command(str(error), args)
            if args.json:
                print_json({"file": name, "error": message})
            else:
                print(escape_unprintable(f"error: {message}"))
    if error_count:
        raise InputError(f"{error_count} of {len(args.files)} files cannot be read")


def _show_file(name: str, args: Namespace) -> None:
    path = Path(name)
    if find_session_files(path):
        _show_sessions(name, args)
    elif _is_model(path):
        from eccrine.output.model_card import show_model  # models are slow to import

        show_model(name, as_json=args.json)
    elif args.json:
        signals = read_signals(path, **get_reader_options(args))
        print_json({"file": name, "signals": [*map(_describe_signal, signals)]})
    else:
        for signal in read_signals(path, **get_reader_options(args)):
            print(escape_unprintable(_format_signal(signal)))


def _is_model(path: Path) -> bool:
    """Whether `path` is an artifact, which is a zip file, or may be a shipped model's name."""
    if not path.exists() and str(path).isidentifier():
        return True
    is_recording = path.suffix.lower() in (".zip", *WORKBOOK_SUFFIXES)
    return path.suffix == ".npz" or (
        not is_recording and path.is_file() and zipfile.is_zipfile(path)
    )


def _show_sessions(name: str, args: Namespace) -> None:
    """List each part of what `run --record` wrote, with its signals and its raw streams."""
    from eccrine.devices.formats.session_parts import read_parts

    segments = select_segments(list_segments(Path(name), include_raw_only=True), args.trial)
    if not segments:
        cause = f"it has no trial {args.trial!r}" if args.trial else "no samples were recorded"
        raise InputError(f"{name} holds no usable signal: {cause}")
    entries, lines = [], []
    for file, trial, person in segments:
        part = next(candidate for candidate in read_parts(file) if candidate.trial == trial)
        signals = (
            read_signals(file, **get_reader_options(args, trial))
            if part.signals or args.channel
            else []
        )
        streams = list(map(_describe_stream, part.streams))
        entry = {"file": str(file), "trial": trial, "person": person}
        entries.append(entry | {"signals": [*map(_describe_signal, signals)], "streams": streams})
        lines.append(f"{person!r}, {trial} of {file.name}")
        lines += (f"  {_format_signal(signal)}" for signal in signals)
        lines += (f"  {_format_stream(stream)}" for stream in streams)
    if args.json:
        only_part = {"signals": entries[0]["signals"]} if len(entries) == 1 else {}
        print_json({"file": name, **only_part, "parts": entries})
    else:
        print("\n".join(map(escape_unprintable, lines)))


def _describe_signal(signal: Signal) -> dict[str, Any]:
    return {
        "kind": signal.kind,
        "label": signal.label,
        "rate_hz": signal.rate_hz,
        "samples": len(signal.values),
        "duration_s": signal.duration_s,
        "unit": signal.unit,
        "first": signal.values.item(0),
    }


def _format_signal(signal: Signal) -> str:
    timing = f"samples at {signal.rate_hz:g} Hz" if signal.rate_hz else "events"
    return (
        f"{signal.kind} {signal.label!r}: {len(signal.values)} {timing}, "
        f"{signal.duration_s:g} s, first {signal.values.item(0):g} {signal.unit}"
    )


def _describe_stream(stream: "RawStream") -> dict[str, Any]:
    description = stream.description
    return {
        "name": description.name,
        "type": description.type,
        "source_id": description.source_id,
        "rate_hz": description.rate_hz,
        "samples": len(stream.samples),
        "channels": [
            {"label": label, "type": channel.type, "unit": channel.unit}
            for label, channel in zip(stream.labels, description.channels, strict=True)
        ],
        "description_xml": stream.description_xml,
    }


def _format_stream(stream: dict[str, Any]) -> str:
    rate = f"{stream['rate_hz']:g} Hz" if stream["rate_hz"] else "an irregular rate"
    channels = ", ".join(
        f"{channel['label']} ({channel['unit']})" if channel["unit"] else channel["label"]
        for channel in stream["channels"]
    )
    return (
        f"raw stream {stream['name']!r} (source_id {stream['source_id']!r}): "
        f"{stream['samples']} samples at {rate}, of {channels}"
    )
