"""Write a recording's Avro container, and read every intact block of a damaged one.

In format 2, a block starts with a `Checksum` record, and the sync marker is constant. So a block
can be found, verified and decoded without the file's header or any other block.
"""

import bz2
import heapq
import io
import lzma
import mmap
import secrets
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import fastavro
import numpy as np

from eccrine.core.errors import InputError
from eccrine.devices.formats.session_schema import (
    BULK_RECORDS,
    RECORD_FIELDS,
    REVISION,
    VERSION,
    VERSION_KEY,
    Record,
    build_schema,
    get_defaults,
)

SYNC_MARKER = bytes.fromhex("e7c5a1d93b8f4e62b10d7ac4965f28f3")

_SYNC_SIZE = len(SYNC_MARKER)
_TARGET_BLOCK_SIZE = 2**18  # bytes before compression
_MAX_BLOCK_SIZE = 2**28 - 1
_BACKUP_DISTANCES = (2**13, 2**18)  # bytes after the original; both exceed a disk sector
_CRC_SLICE = slice(1, 5)  # follows the one-byte union index of `Checksum`
_SYNC_SEARCH_SIZE = 2**18
_MAX_SYNC_CANDIDATES = 5000
# Avro encodes a union index as a zigzag varint, which is one byte for up to 64 types.
_TYPE_TAGS = {name: bytes([2 * index]) for index, name in enumerate(RECORD_FIELDS)}

_T = TypeVar("_T")


class Damage(NamedTuple):
    """A byte range that holds no intact block."""

    start_offset: int
    end_offset: int


class _ContainerHeader(NamedTuple):
    size: int = 0  # 0 if the header is unreadable
    version: int = 0
    codec: str = "deflate"
    schema: Any = None


class _Block(NamedTuple):
    """A verified block of format 2."""

    revision: int
    recording_id: int
    block_index: int
    encoded_records: bytes


class BlockEncoder:
    """Encodes records as the bytes of a format 2 file."""

    def __init__(self) -> None:
        header = io.BytesIO()
        metadata = {VERSION_KEY: str(VERSION)}
        schema = build_schema(REVISION)
        fastavro.writer(header, schema, [], "deflate", metadata=metadata, sync_marker=SYNC_MARKER)
        self._output = bytearray(header.getvalue())
        self._file_size = len(self._output)
        self._recording_id = secrets.randbits(31)
        self._block_index = 0
        self._records: list[bytes] = []
        self._records_size = 0
        self._backup_indices: list[int] = []
        # A heap of (file size at which it is due, block index, record index, encoded record).
        self._backups: list[tuple[int, int, int, bytes]] = []

    def add_record(self, name: str, fields: dict[str, Any]) -> None:
        """Append a record of `RECORD_FIELDS` to the current block."""
        if name not in BULK_RECORDS:
            self._backup_indices.append(len(self._records))
        self._records.append(_encode_record(name, fields))
        self._records_size += len(self._records[-1])
        if self._records_size >= _TARGET_BLOCK_SIZE:
            self._end_block()

    def take_bytes(self, *, is_final: bool = False) -> bytes:
        """End the current block, and return the bytes to append to the file."""
        self._end_block()
        due = {}
        while self._backups and (is_final or self._backups[0][0] <= self._file_size):
            _, block_index, record_index, record = heapq.heappop(self._backups)
            fields = {"block_index": block_index, "record_index": record_index, "record": record}
            due[block_index, record_index] = _encode_record("Backup", fields)
        self._write_block(list(due.values()))
        output, self._output = self._output, bytearray()
        return bytes(output)

    def _end_block(self) -> None:
        block_index = self._block_index
        self._write_block(self._records)
        for index in self._backup_indices:
            for distance in _BACKUP_DISTANCES:
                backup = (self._file_size + distance, block_index, index, self._records[index])
                heapq.heappush(self._backups, backup)
        self._records, self._records_size, self._backup_indices = [], 0, []

    def _write_block(self, records: Sequence[bytes]) -> None:
        if not records:
            return
        fields = {
            "crc32": bytes(4),
            "revision": REVISION,
            "recording_id": self._recording_id,
            "block_index": self._block_index,
        }
        payload = bytearray().join([_encode_record("Checksum", fields), *records])
        payload[_CRC_SLICE] = _compute_crc(payload)
        block = io.BytesIO()
        fastavro.schemaless_writer(block, "long", len(records) + 1)
        fastavro.schemaless_writer(block, "bytes", zlib.compress(payload, 1, wbits=-15))
        block.write(SYNC_MARKER)
        self._output += block.getvalue()
        self._file_size += block.tell()
        self._block_index += 1


def read_container(path: Path) -> Iterator[Record | Damage]:
    """Yield the records of every intact block in order, and a `Damage` where blocks are lost.

    A lost block's records follow its `Damage` if they have an intact backup.
    """
    if not path.stat().st_size:
        raise InputError(f"{path} is not a recording of eccrine's: the file is empty")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        header = _read_header(data)
        if data.find(SYNC_MARKER, 0) >= 0:
            items = _read_verified_blocks(path, data)
        elif header.version > VERSION:
            raise InputError(f"{path} has the newer format {header.version}; upgrade eccrine")
        else:
            items = _read_unverified_blocks(path, data, header)
        for item in items:
            if isinstance(item, Damage):
                yield item
            elif item[0] not in ("Checksum", "Backup"):
                yield item[0], get_defaults(item[0]) | item[1]


def _read_verified_blocks(path: Path, data: mmap.mmap) -> Iterator[Record | Damage]:
    """Read format 2, whose block indices show exactly which blocks are lost."""
    recording_id, backups, next_index, offset = None, None, 0, 0
    for start, end, block in _scan_blocks(data, SYNC_MARKER, _verify_block):
        recording_id = block.recording_id if recording_id is None else recording_id
        # After a power cut, a file can expose stale sectors of a deleted recording.
        if block.recording_id != recording_id or block.block_index < next_index:
            continue
        if block.revision > REVISION:
            raise InputError(f"{path} has the newer revision {block.revision}; upgrade eccrine")
        if block.block_index > next_index:
            yield Damage(offset, start)
            backups = _collect_backups(data, recording_id) if backups is None else backups
            for index in sorted(i for i in backups if next_index <= i < block.block_index):
                yield from (record for _, record in sorted(backups[index].items()))
        try:
            records = _decode_records(block.encoded_records, _parse_schemas(block.revision))
        except Exception as error:
            raise InputError(f"{path} has an unknown record type; upgrade eccrine") from error
        yield from records
        next_index, offset = block.block_index + 1, end
    if offset < len(data) and data.find(SYNC_MARKER, 0) + _SYNC_SIZE < len(data):
        yield Damage(offset, len(data))


def _collect_backups(data: mmap.mmap, recording_id: int) -> dict[int, dict[int, Record]]:
    """Return the records that have a backup, by block index and record index."""
    backups: dict[int, dict[int, Record]] = defaultdict(dict)
    for _, _, block in _scan_blocks(data, SYNC_MARKER, _verify_block):
        is_backup = block.encoded_records.startswith(_TYPE_TAGS["Backup"])
        if is_backup and block.recording_id == recording_id:
            schemas = _parse_schemas(block.revision)
            for _, fields in _decode_records(block.encoded_records, schemas):
                (record,) = _decode_records(fields["record"], schemas)
                backups[fields["block_index"]][fields["record_index"]] = record
    return backups


def _read_unverified_blocks(
    path: Path, data: mmap.mmap, header: _ContainerHeader
) -> Iterator[Record | Damage]:
    """Read format 1, or a copy that another Avro library wrote. Neither has usable checksums."""
    schemas = _parse_schemas(1)
    if header.version == VERSION:
        schemas = [fastavro.parse_schema(schema) for schema in header.schema]
    codecs: dict[str, Callable[[bytes], bytes]] = {
        "null": bytes,
        "bzip2": bz2.decompress,
        "xz": lzma.decompress,
    }
    decompress = codecs.get(header.codec, _decompress_block)
    sync_marker = data[header.size - _SYNC_SIZE : header.size] if header.size else b""
    if not sync_marker or data.find(sync_marker, header.size) < 0:
        sync_marker = _infer_sync_marker(data)
    offset, is_recording = header.size, header.version > 0
    blocks = _scan_blocks(data, sync_marker, lambda x: _decode_records(decompress(x), schemas))
    for start, end, records in blocks:
        if start > offset and records[0][0] != "Started":
            yield Damage(offset, start)
        yield from records
        offset, is_recording = end, True
    if not is_recording:
        raise InputError(f"{path} is not a recording of eccrine's: it has no valid header or block")
    if offset < len(data):
        yield Damage(offset, len(data))


def _read_header(data: mmap.mmap) -> _ContainerHeader:
    try:
        reader: Any = fastavro.reader(data)  # type: ignore[arg-type]
        version = int(reader.metadata[VERSION_KEY])
        return _ContainerHeader(data.tell(), version, reader.codec, reader.writer_schema)
    except Exception:  # fastavro raises many exception types for corrupt input
        return _ContainerHeader()


def _infer_sync_marker(data: mmap.mmap) -> bytes:
    """Return the most frequent 16 bytes near the end of the file that enclose a block."""
    end = len(data)
    while end > _SYNC_SEARCH_SIZE and not any(data[end - _SYNC_SEARCH_SIZE // 2 : end]):
        end -= _SYNC_SEARCH_SIZE // 2
    tail = data[max(end - _SYNC_SEARCH_SIZE, 0) : end]
    counts = Counter(tail[i : i + _SYNC_SIZE] for i in range(len(tail) - _SYNC_SIZE + 1))
    for candidate, count in counts.most_common(_MAX_SYNC_CANDIDATES):
        if count == 1:
            break
        for offset in (tail.find(candidate), tail.rfind(candidate, 0, tail.rfind(candidate))):
            if data_range := _locate_block_data(tail, candidate, offset + _SYNC_SIZE):
                with suppress(ValueError, zlib.error):
                    _decompress_block(tail[slice(*data_range)])
                    return candidate
    return SYNC_MARKER


def _locate_block_data(
    data: mmap.mmap | bytes, sync_marker: bytes, offset: int
) -> tuple[int, int] | None:
    """Return the data range of the block at `offset`, if its size leads to `sync_marker`."""
    prefix, count, size = io.BytesIO(data[offset : offset + 20]), 0, 0
    with suppress(Exception):
        read_long: Any = partial(fastavro.schemaless_reader, prefix, "long", None)
        count, size = read_long(), read_long()
    start = offset + prefix.tell()
    end = start + size
    is_block = min(count, size) > 0 and data[end : end + _SYNC_SIZE] == sync_marker
    return (start, end) if is_block else None


def _scan_blocks(
    data: mmap.mmap, sync_marker: bytes, decode: Callable[[bytes], _T]
) -> Iterator[tuple[int, int, _T]]:
    """Yield (start offset, end offset, decoded data) of each block that `decode` accepts."""
    offset = 0
    while offset < len(data):
        for start, data_start, data_end in _find_block_candidates(data, sync_marker, offset):
            try:
                decoded = decode(data[data_start:data_end])
            except Exception:  # zlib and fastavro raise many exception types for corrupt input
                continue
            offset = data_end + _SYNC_SIZE
            yield start, offset, decoded
            break
        else:
            if (marker_offset := data.find(sync_marker, offset)) < 0:
                return
            offset = marker_offset + _SYNC_SIZE


def _find_block_candidates(
    data: mmap.mmap, sync_marker: bytes, offset: int
) -> Iterator[tuple[int, int, int]]:
    """Yield (start, data start, data end) of each possible first block from `offset` on."""
    if data_range := _locate_block_data(data, sync_marker, offset):
        yield offset, *data_range
    # The preceding marker may be destroyed: find a size varint that points at the next marker.
    end = data.find(sync_marker, offset)
    if end < 0:
        return
    first = max(offset, end - _MAX_BLOCK_SIZE // 16)
    content = np.frombuffer(data[first:end], np.uint8)
    for width in range(1, min(5, len(content))):
        sizes = np.arange(len(content) - width, 0, -1, dtype=np.int32)
        matches = (2 * sizes) >> (7 * width) == 0
        for index in range(width):
            expected = (2 * sizes) >> (7 * index) & 0x7F | (0x80 if index < width - 1 else 0)
            matches &= content[index : index + len(sizes)] == expected
        for size in sizes[matches].tolist():
            yield end - size - width - 1, end - size, end


def _verify_block(compressed: bytes) -> _Block:
    payload = _decompress_block(compressed)
    if payload[:1] != _TYPE_TAGS["Checksum"] or payload[_CRC_SLICE] != _compute_crc(payload):
        raise ValueError("CRC mismatch")
    stream = io.BytesIO(payload)
    _, fields = _decode_record(stream, _parse_schemas(REVISION))
    return _Block(fields["revision"], fields["recording_id"], fields["block_index"], stream.read())


def _decompress_block(compressed: bytes) -> bytes:
    inflater = zlib.decompressobj(-15)
    payload = inflater.decompress(compressed, _MAX_BLOCK_SIZE)
    if not inflater.eof or not payload:
        raise ValueError("incomplete deflate stream")
    # Some fastavro releases leave a prefix of zlib's checksum after the stream.
    trailer = inflater.unused_data
    if trailer and not zlib.adler32(payload).to_bytes(4).startswith(trailer):
        raise ValueError("Adler-32 mismatch")
    return payload


def _compute_crc(payload: bytes | bytearray) -> bytes:
    return zlib.crc32(memoryview(payload)[_CRC_SLICE.stop :]).to_bytes(4)


@cache
def _parse_schemas(revision: int) -> list[Any]:
    return [fastavro.parse_schema(schema) for schema in build_schema(revision)]


def _encode_record(name: str, fields: dict[str, Any]) -> bytes:
    stream, tag = io.BytesIO(), _TYPE_TAGS[name]
    stream.write(tag)
    fastavro.schemaless_writer(stream, _parse_schemas(REVISION)[tag[0] // 2], fields)
    return stream.getvalue()


def _decode_record(stream: io.BytesIO, schemas: Sequence[Any]) -> Record:
    schema = schemas[stream.read(1)[0] // 2]
    fields: Any = fastavro.schemaless_reader(stream, schema, None)
    return schema["name"], fields


def _decode_records(payload: bytes, schemas: Sequence[Any]) -> list[Record]:
    stream = io.BytesIO(payload)
    records = [_decode_record(stream, schemas)]
    while stream.tell() < len(payload):
        records.append(_decode_record(stream, schemas))
    return records
