"""Split files and directories into segments that each hold one subject's signals."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from eccrine.devices import formats
from eccrine.devices.formats.loader import infer_wearer_name


class RecordingSegment(NamedTuple):
    """What `read_recording` opens as one recording."""

    path: Path
    trial: str | None
    subject: str


class _Identity(NamedTuple):
    """Segments with equal identities are of one subject."""

    name: str
    path: Path | None  # None if the name identifies the person in every file
    wearer: str = ""  # distinguishes a wearer named ann.2 from ann's second person


def list_segments(*paths: Path, include_raw_only: bool = False) -> list[RecordingSegment]:
    """List the segments in the order of recording, with a distinct `subject` for each person.

    A name that occurs in several files becomes `NAME@FILE`, unless it is a BIDS `sub-` label.
    `include_raw_only` adds the segments that have raw streams but no signal.
    """
    identities = {
        (file.resolve(), trial): (file, identity)
        for path in paths
        for file, trial, identity in _identify_segments(path, include_raw_only)
    }
    names = _assign_names([*dict.fromkeys(identity for _, identity in identities.values())])
    return [
        RecordingSegment(file, trial, names[key]) for (_, trial), (file, key) in identities.items()
    ]


def select_segments(
    segments: Sequence[RecordingSegment], trial: str | None
) -> list[RecordingSegment]:
    """Return the segments whose trial or subject is `trial`, or all of them if that is None."""
    return [
        segment
        for segment in segments
        if trial in (None, segment.trial, segment.subject, segment.subject.rpartition("@")[0])
    ]


def _identify_segments(
    path: Path, include_raw_only: bool
) -> Iterator[tuple[Path, str | None, _Identity]]:
    if sessions := formats.find_session_files(path):
        from eccrine.devices.formats.session_parts import read_parts

        for file in sessions:
            for part in read_parts(file):
                if part.signals or include_raw_only:
                    yield file, part.trial, _Identity(part.person_name, file.resolve(), part.wearer)
        return
    files = sorted(path.rglob("[!.]*")) if path.is_dir() else [path]
    xdf_paths = [
        file
        for file in files
        if file.name.lower().endswith(formats.XDF_SUFFIXES) and file.is_file()
    ]
    for file in xdf_paths:
        from eccrine.devices.formats import xdf

        names = xdf.list_subjects(file)
        yield from ((file, name, _Identity(name, file.resolve())) for name in names)
        if not names:
            yield file, None, _identify_file(file)
    if not xdf_paths:
        yield path, None, _identify_file(path)


def _identify_file(path: Path) -> _Identity:
    # LabRecorder's and BIDS file names begin with the participant's label.
    if participant := re.match(r"sub-([^_.]+)", path.name):
        return _Identity(participant[1], None)
    return _Identity(infer_wearer_name(path), path.resolve())


def _assign_names(identities: Sequence[_Identity]) -> dict[_Identity, str]:
    file_counts = Counter(name for name, _ in {(entry.name, entry.path) for entry in identities})
    names: dict[_Identity, str] = {}
    for identity in identities:
        name, path, _ = identity
        if path and file_counts[name] > 1:
            stem = path.name.partition(".")[0]
            name = f"{name}@{path.parent.name if stem == name else stem}"
        candidates = (f"{name}~{number}" if number > 1 else name for number in count(1))
        names[identity] = next(entry for entry in candidates if entry not in names.values())
    return names
