"""A BIDS physiological recording: columns with no header, described by JSON sidecars."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from eccrine.core.errors import InputError
from eccrine.core.signals import SIGNAL_SPECS, EventMarker, infer_kind
from eccrine.devices.formats.archives import decompress_gzip
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents, ReadOptions
from eccrine.devices.formats.delimited import TableHeader, read_table
from eccrine.devices.formats.events import read_events
from eccrine.devices.formats.triggers import find_trigger_markers

_INHERITANCE_DEPTH = 4  # datatype, session, subject and dataset


class _Sidecar(msgspec.Struct, rename="pascal"):
    sampling_frequency: float
    columns: list[str]
    start_time: float = 0.0
    units: list[str] = []  # not in the standard, but phys2bids writes it


class _SidecarColumn(msgspec.Struct, rename="pascal"):
    units: str | None = None


def read_contents(path: Path, options: ReadOptions) -> FileContents:
    """Read a `physio` file with its sidecars, and the task's events beside it."""
    merged_fields: dict[str, Any] = {}
    try:
        for source in _find_sidecars(path):
            merged_fields = (
                msgspec.json.decode(source.read_text("utf-8-sig"), type=dict) | merged_fields
            )
        if not merged_fields:
            raise ValueError("none is beside it or in a directory above")
        sidecar = msgspec.convert(merged_fields, _Sidecar)
        listed_units = dict(zip(sidecar.columns, sidecar.units, strict=False))
        units = [
            msgspec.convert(merged_fields.get(name, {}), _SidecarColumn).units
            or listed_units.get(name)
            for name in sidecar.columns
        ]
    except (msgspec.DecodeError, RecursionError, ValueError) as error:
        raise InputError(f"{path} needs a valid _physio.json sidecar: {error}") from error
    content = decompress_gzip(path) if path.suffix.lower() == ".gz" else None
    table = read_table(path, TableHeader(sidecar.columns, "\t", 0), content=content)
    if sidecar.columns and table.cells[len(sidecar.columns) - 1].isna().all():
        raise InputError(f"{path} has fewer columns than its sidecar names")

    def load_samples(column: int) -> ChannelSamples:
        values, kind = table.parse_numbers(column), infer_kind(sidecar.columns[column])
        if kind and SIGNAL_SPECS[kind].is_event_series and "time" in sidecar.columns:
            # `export_bids` stores each event's exact time, and n/a in the rows between events.
            times_s = table.parse_numbers(sidecar.columns.index("time")) - sidecar.start_time
            is_event = np.isfinite(values) & np.isfinite(times_s)
            return ChannelSamples(values[is_event], 0.0, times_s[is_event])
        return ChannelSamples(values, sidecar.sampling_frequency)

    indexed_columns = enumerate(zip(sidecar.columns, units, strict=True))
    channels = [
        FileChannel(name, unit, partial(load_samples, k)) for k, (name, unit) in indexed_columns
    ]

    def load_markers() -> list[EventMarker]:
        # The task's events take precedence: `trigger` is often an MRI scanner's volume pulse.
        entities = [part for part in path.name.split("_")[:-1] if not part.startswith("recording-")]
        events_path = path.with_name("_".join([*entities, "events.tsv"]))
        if events_path.is_file():
            return [*read_events(events_path, sidecar.start_time)]
        return find_trigger_markers(channels)

    return FileContents(channels, load_markers, sidecar.start_time, lambda: sidecar.start_time)


def _find_sidecars(path: Path) -> Iterator[Path]:
    """Yield the sidecars whose entities are a subset of the recording's, most specific first."""
    entities = set(path.name.partition(".")[0].split("_"))
    for directory in path.absolute().parents[:_INHERITANCE_DEPTH]:
        sidecar_paths = [
            sidecar_path
            for sidecar_path in directory.glob("*physio.json")
            if {*sidecar_path.stem.split("_")} <= entities
        ]
        yield from sorted(sidecar_paths, key=lambda sidecar_path: -len(sidecar_path.name))
        if (directory / "dataset_description.json").exists():
            return
