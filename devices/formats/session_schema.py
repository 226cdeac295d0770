"""The stored names and types of a recording's records. docs/study.md describes them.

To add a record type, append it to `RECORD_FIELDS`: a type's index is stored, so the order is fixed.
To add a field, increment `REVISION`, and give the `Field` that revision and a default.
"""

from functools import cache
from typing import Any, NamedTuple

VERSION_KEY = "eccrine.format"
VERSION = 2  # of the container
REVISION = 3  # of the table below; each block stores the revision that encoded it

Record = tuple[str, dict[str, Any]]


class Field(NamedTuple):
    avro_type: object
    revision: int = 1  # the first revision with this field
    default: object = None  # its value in earlier revisions


def _create_array_field(item_type: str) -> Field:
    return Field({"type": "array", "items": item_type})


_STRING, _DOUBLE, _BOOLEAN = Field("string"), Field("double"), Field("boolean")
_BYTES, _LONG = Field("bytes"), Field("long")
_DOUBLES, _STRINGS = _create_array_field("double"), _create_array_field("string")
_SIGNAL = {"wearer": _STRING, "kind": _STRING}
_STREAM = {"wearer": _STRING, "stream_id": _STRING}

RECORD_FIELDS: dict[str, dict[str, Field]] = {
    "Started": {
        "unix_s": _DOUBLE,
        "lsl_s": _DOUBLE,
        "scr_threshold": Field(["null", "double"]),
        "models": _create_array_field("bytes"),
        "eccrine_version": Field("string", revision=2, default=""),
    },
    "Connected": _SIGNAL | {"rate_hz": _DOUBLE, "electrodes": _STRINGS},
    "Chunk": _SIGNAL | {"stamps_s": _DOUBLES, "values": _DOUBLES, "shed": _BOOLEAN},
    "Stopped": _SIGNAL
    | {"status": _STRING, "reason": _STRING, "silent_s": _DOUBLE, "lagging": _BOOLEAN}
    | {"code": Field("string", revision=3, default="stopped")},
    "Marked": {"wearer": _STRING, "stamp_s": _DOUBLE, "label": _STRING},
    "Rebaselined": {"wearer": _STRING},
    "Restored": {"wearer": _STRING, "memories": _STRING},  # JSON
    "Swapped": {"old": _STRING, "model": _BYTES},
    "Published": {"json": _STRING},
    # The first record of each block. It is read before the revision is known, so it cannot change.
    "Checksum": {
        "crc32": Field({"type": "fixed", "name": "Crc32", "size": 4}),
        "revision": _LONG,
        "recording_id": _LONG,
        "block_index": _LONG,
    },
    # A copy of one encoded record of an earlier block.
    "Backup": {"block_index": _LONG, "record_index": _LONG, "record": _BYTES},
    "StreamOpened": _STREAM | {"description_xml": _STRING},
    # `samples` is a little-endian, row-major array of `dtype`, or JSON rows if that is "string".
    "RawChunk": _STREAM | {"stamps_s": _DOUBLES, "dtype": _STRING, "samples": _BYTES},
    "Noted": {"wearer": _STRING, "stamp_s": _DOUBLE, "text": _STRING},
    "Removed": {"wearer": _STRING, "cause": _STRING},
    "Resumed": {"wearer": _STRING, "person": _LONG, "origin_s": Field(["null", "double"])},
    "Ended": {"stamp_s": _DOUBLE, "cause": _STRING},
    "Labelled": {"wearer": _STRING, "label": _STRING, "duration_s": _DOUBLE}
    | {"output": Field(["null", "string"])},
    "Personalized": {"wearer": _STRING, "model": _BYTES},
    "Depersonalized": {"wearer": _STRING},
}

# Every other record affects how later blocks are interpreted, and is stored with backups.
BULK_RECORDS = frozenset({"Chunk", "RawChunk", "Published"})


@cache
def build_schema(revision: int) -> list[dict[str, Any]]:
    """Return the Avro union of all record types, with the fields that `revision` has."""
    return [
        {
            "type": "record",
            "name": record_name,
            "fields": [
                {"name": name, "type": field.avro_type}
                for name, field in fields.items()
                if field.revision <= revision
            ],
        }
        for record_name, fields in RECORD_FIELDS.items()
    ]


@cache
def get_defaults(record_name: str) -> dict[str, Any]:
    """Return the values of the fields that a record of an earlier revision may lack."""
    fields = RECORD_FIELDS.get(record_name, {})
    return {name: field.default for name, field in fields.items() if field.revision > 1}
