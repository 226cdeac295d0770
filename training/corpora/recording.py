"""A lab's own sessions, from `run --record` or LabRecorder, labelled by their markers."""

import logging
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from eccrine.core.errors import InputError
from eccrine.core.signals import EventMarker
from eccrine.core.stage_labels import parse_stage_label
from eccrine.devices.formats import find_session_files
from eccrine.devices.formats.loader import read_recording
from eccrine.devices.formats.segments import list_segments
from eccrine.training.corpora.corpus import ExcludedTrial, Span

log = logging.getLogger(__name__)


def iter_spans(
    path: Path, labels: Collection[str] = (), marker_names: Sequence[str] | str | None = None
) -> Iterator[Span | ExcludedTrial]:
    """Yield a span from each marker to the next.

    If `labels` is given, other markers are ignored, unless they mark the end of a stage.
    """
    requested_labels = {label.casefold() for label in labels}
    carried_markers: dict[tuple[Path, str], list[EventMarker]] = {}
    segments = list_segments(path)
    if (
        any("@" in segment.subject for segment in segments)
        and len({segment.path for segment in segments}) > 1
    ):
        log.warning(
            "a name in several files is a separate subject in each, as NAME@FILE; if one person "
            "was recorded twice, give their rows one subject before you evaluate"
        )
    for file, trial, subject in segments:
        try:
            recording = read_recording(file, trial=trial, marker_names=marker_names)
        except InputError as error:
            if len(segments) == 1 or not find_session_files(file):
                raise
            log.warning("leaving out %r (%s): %s", subject, trial, error)
            yield ExcludedTrial("with no usable signal")
            continue
        markers = carried_markers.get((file, subject), []) + [
            EventMarker(max(time_s, 0.0), label)
            for time_s, text in recording.markers
            if (label := _parse_stage_label(text)) == ""
            or not requested_labels
            or label.casefold() in requested_labels
        ]
        # A stream that returns at another rate begins a new part, in the same stage.
        carried_markers[file, subject] = [EventMarker(0.0, label) for _, label in markers[-1:]]
        ends_s = [min(marker.time_s, recording.duration_s) for marker in markers[1:]] + [
            recording.duration_s
        ]
        spans: list[Span | ExcludedTrial] = [
            Span(_escape_formula(subject), file, start_s, end_s, label, {"trial": trial or ""})
            for (start_s, label), end_s in zip(markers, ends_s, strict=False)
            if label and end_s > start_s
        ]
        yield from spans or [ExcludedTrial("with no marker")]
    if not segments:
        raise InputError(f"{path} holds no usable signal: no samples were recorded")


def _parse_stage_label(text: str) -> str:
    """Return the stage that the marker `text` starts, or "" if it ends one."""
    label = parse_stage_label(text)
    return label and _escape_formula(label)


def _escape_formula(name: str) -> str:
    """Prefix a name that a spreadsheet could evaluate as a formula."""
    return name if name[:1].isalnum() else f"x{name}"
