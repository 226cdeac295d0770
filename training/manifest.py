"""A manifest: a CSV file that assigns labels to time spans of recordings."""

import math
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from unicodedata import normalize

import numpy as np

from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.core.signals import Recording, SignalKind
from eccrine.devices.formats import FILE_SEPARATOR
from eccrine.devices.formats.delimited import DelimitedTable, find_table
from eccrine.devices.formats.loader import read_recording

PLAIN_TARGET = "label"

_REQUIRED = ("subject", "file", "start_s", "end_s")
_OPTIONAL = (
    "trial",
    "channel",
    "unit",
    "rate_hz",
    "event_channel",
    "event_threshold",
    "marker_names",
)
_NUMBERS = ("start_s", "end_s", "rate_hz", "event_threshold")
_REST_LABELS = ("rest", "baseline", "relax", "neutral", "none", "no pain", "low")


@dataclass(frozen=True)
class RecordingSource:
    """A recording's files, and the reader options that the manifest gives for them."""

    paths: tuple[Path, ...]  # recorded simultaneously; times count from the start of the first
    trial: str | None
    channel: str | None
    unit: str | None
    rate_hz: float | None
    event_channel: str | None = None
    event_threshold: float | None = None
    marker_names: str | None = None

    @property
    def path(self) -> Path:
        """The first file, which names the recording."""
        return self.paths[0]

    def read(self, kinds: Collection[SignalKind] | None = None) -> Recording:
        """Read the signals of `kinds` that the files have, or all of them."""
        return read_recording(
            self.paths,
            rate_hz=self.rate_hz,
            unit=self.unit,
            channel=self.channel,
            trial=self.trial,
            kinds=kinds,
            event_channel=self.event_channel,
            event_threshold=self.event_threshold,
            marker_names=self.marker_names,
        )


@dataclass(frozen=True)
class ManifestRow:
    line: int
    subject: str
    source: RecordingSource
    start_s: float
    end_s: float
    labels: tuple[str, ...]  # for each target; empty where it is not labelled
    attributes: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Manifest:
    path: Path
    targets: tuple[str, ...]  # a plain label column is `PLAIN_TARGET`
    attributes: tuple[str, ...]
    rows: list[ManifestRow]

    def create_error(self, row: ManifestRow, error_message: str) -> InputError:
        """Return an InputError that names the manifest and the line of `row`."""
        return InputError(f"{self.path}, line {row.line}: {error_message}")

    def group_by_subject(self) -> dict[str, dict[RecordingSource, list[ManifestRow]]]:
        """Return each subject's rows by source, in the order of playback."""
        subjects: dict[str, dict[RecordingSource, list[ManifestRow]]] = {}
        for row in self.rows:
            subjects.setdefault(row.subject, {}).setdefault(row.source, []).append(row)
        return subjects


def read_manifest(path: Path) -> Manifest:
    """Read and check a manifest, without opening its recordings."""
    if not path.is_file():
        raise InputError(f"the manifest {path} does not exist")
    table = find_table(
        path, lambda cell: _normalize_column_name(cell) in (*_REQUIRED, PLAIN_TARGET), as_text=True
    )
    names = [_normalize_column_name(cell) for cell in table.header] if table else []
    label_columns = sorted(name for name in names if name.partition(":")[0] == PLAIN_TARGET)
    missing = [name for name in _REQUIRED if name not in names] + (
        [] if label_columns else [PLAIN_TARGET]
    )
    if table is None or missing:
        raise InputError(f"{path} lacks the column {', '.join(missing)}")
    if duplicates := [
        name for name in (*_REQUIRED, *_OPTIONAL, *label_columns) if names.count(name) > 1
    ]:
        raise InputError(f"{path} has the column {duplicates[0]} twice")
    known_columns = ("", *_REQUIRED, *_OPTIONAL, *label_columns)
    attributes = [name for name in names if name not in known_columns and names.count(name) == 1]
    targets = tuple(name.rpartition(":")[2] or PLAIN_TARGET for name in label_columns)
    manifest = Manifest(
        path, targets, tuple(attributes), _parse_rows(table, names, label_columns, attributes)
    )
    _check_conflicts(manifest)
    return manifest


def check_study(manifests: Sequence[Manifest], min_subjects: int) -> dict[str, list[str]]:
    """Raise InputError unless the manifests can be trained on together.

    Returns each target's labels, with the resting label first.
    """
    manifest_by_path: dict[Path, Manifest] = {}
    for manifest in manifests:
        if manifest.targets != manifests[0].targets:
            raise InputError(
                f"{manifest.path} and {manifests[0].path} have different label columns"
            )
        for row in manifest.rows:
            # Subjects are distinct between manifests, so this would leak across a split.
            if (owner := manifest_by_path.setdefault(row.source.path, manifest)) is not manifest:
                raise manifest.create_error(
                    row, f"{owner.path} has this file too; merge the two manifests"
                )
    paths = ", ".join(str(manifest.path) for manifest in manifests)
    rows = [row for manifest in manifests for row in manifest.rows]
    labels = {
        target: _sort_labels({row.labels[k] for row in rows} - {""}, paths, target)
        for k, target in enumerate(manifests[0].targets)
    }
    subjects = sum(len(manifest.group_by_subject()) for manifest in manifests)
    if subjects < min_subjects:
        raise InputError(f"{paths}: at least {min_subjects} subjects are needed, not {subjects}")
    return labels


def _sort_labels(label_set: set[str], paths: str, target: str) -> list[str]:
    """Sort alphabetically, with resting labels first."""
    labels = sorted(
        label_set, key=lambda label: (normalize_label(label) not in _REST_LABELS, label.casefold())
    )
    for previous, label in pairwise(labels):
        if previous.casefold() == label.casefold():
            raise InputError(f"{paths}: {previous!r} and {label!r} are one label; spell them alike")
    if len(labels) < 2:
        only_label = repr(labels[0]) if labels else "empty"
        raise InputError(
            f"{paths}: every {target} is {only_label}, and at least two labels are needed"
        )
    return labels


def _normalize_column_name(cell: str) -> str:
    return ":".join(normalize_label(part).replace(" ", "_") for part in cell.split(":", 1))


def _parse_rows(
    table: DelimitedTable, names: list[str], label_columns: list[str], attributes: list[str]
) -> list[ManifestRow]:
    row_count = len(table.cells)
    text = {
        name: table.get_text(names.index(name)).tolist() if name in names else [""] * row_count
        for name in (*_REQUIRED, *_OPTIONAL, *label_columns, *attributes)
    }
    numbers = {
        name: table.parse_numbers(names.index(name))
        if name in names
        else np.full(row_count, np.nan)
        for name in _NUMBERS
    }
    # One subject spelled S1 and s1 would be on both sides of a split by subject.
    for name in ("subject", *label_columns, *attributes):
        spellings: dict[str, str] = {}
        text[name] = [
            spellings.setdefault(normalize("NFKC", item).casefold(), item) for item in text[name]
        ]
    rows = []
    for k, line in enumerate(table.cells.index):
        labels = tuple(text[name][k] for name in label_columns)
        if empty_columns := [item for item in _REQUIRED if not text[item][k]] + (
            [] if any(labels) else label_columns
        ):
            raise table.create_error(line, f"{empty_columns[0]} is empty")
        start_s, end_s, rate_hz, threshold = (float(numbers[name][k]) for name in _NUMBERS)
        if not 0 <= start_s < end_s < math.inf:
            raise table.create_error(
                line, f"start_s {start_s:g} must be from 0 up to end_s {end_s:g}"
            )
        paths = []
        for name in map(str.strip, text["file"][k].split(FILE_SEPARATOR)):
            path = table.path.parent / name.replace("\\", "/")
            if not (name and os.path.exists(path)):  # noqa: PTH110 (Path.exists raises for a NUL)
                raise table.create_error(line, f"{name} does not exist beside the manifest")
            paths.append(path.resolve())
        trial, channel, unit = (text[name][k] or None for name in ("trial", "channel", "unit"))
        source = RecordingSource(
            tuple(paths),
            trial,
            channel,
            unit,
            None if math.isnan(rate_hz) else rate_hz,
            text["event_channel"][k] or None,
            None if math.isnan(threshold) else threshold,
            text["marker_names"][k] or None,
        )
        attribute_values = {name: text[name][k] for name in attributes}
        rows.append(
            ManifestRow(line, text["subject"][k], source, start_s, end_s, labels, attribute_values)
        )
    return rows


def _check_conflicts(manifest: Manifest) -> None:
    first_rows: dict[Path, ManifestRow] = {}
    for row in manifest.rows:
        for path in row.source.paths[1:]:
            if (first := first_rows.setdefault(path, row)).subject != row.subject:
                message = f"line {first.line} gives {path.name} to another subject"
                raise manifest.create_error(row, message)
    rows_by_source: dict[tuple[Path, str | None, str | None], list[ManifestRow]] = {}
    for row in manifest.rows:
        rows_by_source.setdefault(
            (row.source.path, row.source.trial, row.source.channel), []
        ).append(row)
    for rows in rows_by_source.values():
        for earlier, row in pairwise(sorted(rows, key=lambda row: row.start_s)):
            if row.subject != earlier.subject:
                raise manifest.create_error(
                    row, f"line {earlier.line} gives this file to another subject"
                )
            if row.source != earlier.source:
                raise manifest.create_error(
                    row, f"line {earlier.line} gives this file another unit, rate or marker option"
                )
            if row.start_s < earlier.end_s:
                raise manifest.create_error(row, f"its span overlaps that of line {earlier.line}")
