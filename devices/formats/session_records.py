"""A recording's records in a consistent order, with a warning for each span that is lost."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from eccrine.core.signals import SIGNAL_SPECS
from eccrine.devices.formats.session_blocks import Damage, read_container
from eccrine.devices.formats.session_schema import Record

log = logging.getLogger(__name__)

_NUMERIC_DTYPE = re.compile(r"u?int(8|16|32|64)|float(16|32|64)")


def read_records(path: Path) -> Iterator[Record]:
    """Yield the records of every intact block. Each `Chunk` follows a `Connected` that fits it."""
    channel_counts: dict[tuple[str, str], int] = {}  # 0 if `Connected` names no electrodes
    losses = _LossReporter(path)
    for item in read_container(path):
        if isinstance(item, Damage):
            losses.add_damage(item)
            continue
        name, fields = item
        if not _is_well_formed(name, fields):
            log.warning("%s has a corrupt %s record, which is skipped", path, name)
            continue
        if name == "Connected":
            channel_counts[fields["wearer"], fields["kind"]] = len(fields["electrodes"])
        elif name == "Chunk" and (timestamps_s := fields["stamps_s"]):
            losses.add_timestamps(timestamps_s[0], timestamps_s[-1])
            key = fields["wearer"], fields["kind"]
            channel_count = len(fields["values"]) // len(timestamps_s)
            if channel_counts.get(key) not in (0, channel_count):
                log.warning("%s: the rate and channel names of %r (%s) are lost", path, *key)
                channel_counts[key] = channel_count
                yield _create_connected_record(*key, channel_count)
        yield item
    losses.report_damage(None)


def create_channel_labels(kind: str, channel_count: int) -> list[str]:
    """Return labels for a signal whose channels have no names."""
    if channel_count == 1:
        return [kind.upper()]
    return [f"{kind.upper()} {number}" for number in range(1, channel_count + 1)]


def encode_raw_samples(samples: NDArray[Any]) -> dict[str, Any]:
    """Return `RawChunk`'s fields `dtype` and `samples`, for shape (sample_count, channel_count)."""
    if samples.dtype.kind in "iuf":
        little_endian = samples.astype(samples.dtype.newbyteorder("<"), copy=False)
        return {"dtype": samples.dtype.name, "samples": little_endian.tobytes()}
    rows = [
        [
            cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)
            for cell in row
        ]
        for row in samples.tolist()
    ]
    return {"dtype": "string", "samples": msgspec.json.encode(rows)}


def decode_raw_samples(fields: dict[str, Any]) -> NDArray[Any]:
    """Return a non-empty `RawChunk`'s samples, with shape (sample_count, channel_count)."""
    if fields["dtype"] == "string":
        return np.array(msgspec.json.decode(fields["samples"]), object)
    dtype = np.dtype(fields["dtype"]).newbyteorder("<")
    return np.frombuffer(fields["samples"], dtype).reshape(len(fields["stamps_s"]), -1)


def _is_well_formed(name: str, fields: dict[str, Any]) -> bool:
    """Format 1 has no checksums, so a corrupt record can still decode."""
    if "kind" in fields and fields["kind"] not in SIGNAL_SPECS:
        return False
    if name == "Chunk" and (sample_count := len(fields["stamps_s"])):
        return bool(fields["values"]) and len(fields["values"]) % sample_count == 0
    if name == "RawChunk" and fields["stamps_s"]:
        if fields["dtype"] != "string" and not _NUMERIC_DTYPE.fullmatch(fields["dtype"]):
            return False
        try:
            samples = decode_raw_samples(fields)
        except (ValueError, RecursionError, msgspec.DecodeError):
            return False
        return samples.ndim == 2 and len(samples) == len(fields["stamps_s"]) and samples.size > 0
    return name != "Connected" or 0 <= fields["rate_hz"] < np.inf


def _create_connected_record(wearer: str, kind: str, channel_count: int) -> Record:
    """A `rate_hz` of 0 makes the reader measure the rate."""
    electrodes = create_channel_labels(kind, channel_count) if channel_count > 1 else []
    return "Connected", {"wearer": wearer, "kind": kind, "rate_hz": 0.0, "electrodes": electrodes}


class _LossReporter:
    """Logs each damaged byte range, with the times of the samples on either side of it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._origin_s: float | None = None
        self._latest_s = 0.0
        self._damage: Damage | None = None

    def add_damage(self, damage: Damage) -> None:
        self._damage = Damage((self._damage or damage).start_offset, damage.end_offset)

    def add_timestamps(self, first_s: float, last_s: float) -> None:
        if self._damage:
            self.report_damage(first_s)
        self._origin_s = first_s if self._origin_s is None else self._origin_s
        self._latest_s = last_s

    def report_damage(self, resumed_s: float | None) -> None:
        """`resumed_s` is the first timestamp after the damage, or None at the end of the file."""
        damage, self._damage = self._damage, None
        if damage is None:
            return
        if self._origin_s is None:
            span = "before its first readable sample"
        else:
            end = "the end" if resumed_s is None else f"{resumed_s - self._origin_s:.2f} s"
            span = f"from {self._latest_s - self._origin_s:.2f} s to {end}"
        message = "%s is damaged or truncated in bytes %d to %d: the data %s is lost"
        log.warning(message, self._path, *damage, span)
