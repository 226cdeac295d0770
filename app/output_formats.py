"""Recognise, by content, the files that commands write. Only these may be replaced."""

import mmap
from pathlib import Path

import msgspec

PLOT_METADATA = {"Creator": "eccrine"}

_HEAD_BYTES = 2**16
# How Matplotlib starts each format, and how it stores `PLOT_METADATA` there. The first excludes a
# document that embeds a plot with its metadata, and a plot that was saved by an editor.
_PLOT_SIGNATURES = {
    b"\x89PNG": b"tEXtCreator\0eccrine",
    b"%PDF-1.4\n%\xac\xdc \xab\xba": b"/Creator (eccrine)",
    b'<?xml version="1.0" encoding="utf-8" standalone="no"?>': b"<dc:title>eccrine</dc:title>",
}
_REPORT_SIGNATURE = b'<meta name="generator" content="eccrine">'


class _MessageHeader(msgspec.Struct):
    kind: str
    schema: int
    t: float
    elapsed_s: float


def is_message_file(path: Path) -> bool:
    """Whether `analyze` wrote it. A capture of live messages has LSL times in `t`, and is not."""
    try:
        header = msgspec.json.decode(_read_head(path).partition(b"\n")[0], type=_MessageHeader)
    except ValueError:
        return False
    return header.t == header.elapsed_s


def is_plot_file(path: Path) -> bool:
    """Whether it is a PNG, PDF or SVG that was saved with `PLOT_METADATA`."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(
            content[: len(prefix)] == prefix and content.find(creator) >= 0
            for prefix, creator in _PLOT_SIGNATURES.items()
        )


def is_report_file(path: Path) -> bool:
    """Whether it is an HTML page whose head names eccrine as its generator."""
    return _REPORT_SIGNATURE in _read_head(path).partition(b"<title>")[0]


def is_model_file(path: Path) -> bool:
    """Whether it loads as a model artifact."""
    from eccrine.models.artifact import ArtifactError, load_model

    try:
        load_model(path)
    except ArtifactError:
        return False
    return True


def _read_head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)
