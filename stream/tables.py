"""Messages as tidy tables. The columns follow the fields of the message classes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import msgspec
from msgspec import inspect

from eccrine.core.errors import InputError
from eccrine.models.base import Model
from eccrine.models.eda.features import FEATURES
from eccrine.stream.messages import (
    Heart,
    Message,
    Phi,
    Quality,
    SensorQuality,
    SignalMessage,
    State,
    Status,
)

if TYPE_CHECKING:
    import pandas as pd


class _Beat(msgspec.Struct):
    beat_s: float
    interval_s: float | None
    is_normal: bool
    source: str


class _SensorRow(SensorQuality, kw_only=True):
    elapsed_s: float
    signal: str


_ROW_TYPES: dict[str, Any] = {
    **{str(cls.__struct_config__.tag): cls for cls in (State, *get_args(SignalMessage))},
    "beat": _Beat,
    "quality": _SensorRow,
}
TABLE_NAMES = tuple(_ROW_TYPES)

# These follow `wearer` in a fixed order, as programs rely on it. Other fields come after them.
_LEADING_COLUMNS = {
    "state": ("model", "elapsed_s", "status", "reason", "uncertainty"),
    "eda": ("elapsed_s", "tonic", "phasic", "quality", "artefact", *FEATURES),
    "scr": ("onset_s", "amplitude"),
    "heart": ("elapsed_s", "bpm", "rmssd_ms", "quality", "reason"),
    "evoked": ("label", "marker_s", "latency_s", "amplitude", "area", "reason"),
    "beat": ("beat_s",),
    "marker": ("elapsed_s", "label"),
    "quality": ("elapsed_s", "signal", "reason_code"),
}
_TRAILING_COLUMNS = {"recording": "string", "person": "int64"}
_OMITTED_FIELDS = ("schema", "seq", "t", "wearer", "person")
# A mapping field has a column for each key. The default prefix is the field's name and "_".
_COLUMN_PREFIXES = {"probabilities": "p_", "features": "", "contributions": "contribution_"}
_DTYPES: dict[type, str] = {
    inspect.FloatType: "float64",
    inspect.IntType: "Int64",
    inspect.BoolType: "boolean",
    inspect.StrType: "string",
    inspect.LiteralType: "string",
}
_LIST_SEPARATOR = ";"


class _TableSchema:
    """The columns that a row type's fields give: scalars, lists of text, and mappings."""

    def __init__(self, table: str) -> None:
        self.dtypes = {"wearer": "string"} | dict.fromkeys(
            _LEADING_COLUMNS.get(table, ()), "float64"
        )
        self._table = table
        self.prefixes: dict[str, str] = {}
        self._scalar_fields: list[str] = []
        self._list_fields: list[str] = []
        struct: Any = inspect.type_info(_ROW_TYPES[table])
        for field in struct.fields:
            name, field_type = field.name, getattr(field.type, "types", [field.type])[0]
            if name in _OMITTED_FIELDS:
                continue
            if type(field_type) in _DTYPES:
                self._scalar_fields.append(name)
                self.dtypes[name] = _DTYPES[type(field_type)]
            elif isinstance(field_type, inspect.DictType):
                self.prefixes[name] = _COLUMN_PREFIXES.get(name, f"{name}_")
            elif _DTYPES.get(type(getattr(field_type, "item_type", None))) == "string":
                self._list_fields.append(name)
                self.dtypes[name] = "string"

    def build_row(self, struct: msgspec.Struct) -> dict[str, Any]:
        row = {name: getattr(struct, name) for name in self._scalar_fields}
        for name in self._list_fields:
            row[name] = _LIST_SEPARATOR.join(getattr(struct, name) or ()) or None
        for name, prefix in self.prefixes.items():
            row |= {prefix + key: value for key, value in (getattr(struct, name) or {}).items()}
        return row

    def matches_header(self, names: Sequence[str]) -> bool:
        """Whether `names` start as this table does, and are all columns that it can have."""
        prefixes = ("phi_", *filter(None, self.prefixes.values()))
        signature = ["wearer", *_LEADING_COLUMNS.get(self._table, list(self.dtypes)[1:])[:3]]
        return list(names[: len(signature)]) == signature and all(
            name in self.dtypes or name in _TRAILING_COLUMNS or name.startswith(prefixes)
            for name in names
        )


def check_table_names(tables: Iterable[str], valid_names: Sequence[str] = TABLE_NAMES) -> list[str]:
    """Return `tables` without duplicates, or raise `InputError` for an unknown name."""
    names = list(dict.fromkeys(tables))
    if unknown := [name for name in names if name not in valid_names]:
        raise InputError(f"`tables` must be among {', '.join(valid_names)}, not {unknown[0]!r}")
    return names


def get_message_kinds(tables: Iterable[str]) -> frozenset[str]:
    """Return the kinds of message that `tables` need, or that show that their signal exists."""
    other_kinds = {"state": "phi", "beat": "heart", "scr": "eda"}
    return frozenset(kind for table in tables for kind in (table, other_kinds.get(table, table)))


def build_table(
    recordings: Iterable[tuple[str, Iterable[Message]]],
    table: str,
    models: Sequence[Model],
    *,
    phi: bool,
) -> "pd.DataFrame":
    """Return the rows of `table` in (recording name, messages) pairs.

    The probability and φ columns of `models` exist even if they never gave an estimate.
    """
    import pandas as pd

    schema = _TableSchema(table)
    rows = [row for name, x in recordings for row in _iter_rows(x, table, schema, name)]
    frame = pd.DataFrame(rows)
    columns = ["wearer", *_LEADING_COLUMNS.get(table, ())]
    if table == "state":
        patch_count = max((getattr(x.header, "patches", 0) for x in models), default=0) * phi
        columns += (f"p_{label}" for model in models for x in model.outputs for label in x.labels)
        columns += (f"phi_{index + 1}" for index in range(patch_count))
        columns += (name for name in frame if re.match("p_|phi_", name))
    columns += (name for name in (*schema.dtypes, *frame) if name not in _TRAILING_COLUMNS)
    frame = frame.reindex(columns=[*dict.fromkeys(columns), *_TRAILING_COLUMNS])
    return frame.astype(schema.dtypes | _TRAILING_COLUMNS)


def is_parquet(path: Path) -> bool:
    """Whether `path` has the suffix of a Parquet file."""
    return path.suffix.lower() == ".parquet"


def read_column_names(path: Path) -> list[str]:
    """Return the header of a CSV or Parquet file, or an empty list if it is neither."""
    import pandas as pd

    try:
        if is_parquet(path):
            from pyarrow.parquet import read_schema

            return list(read_schema(path).names)
        return list(pd.read_csv(path, nrows=0).columns)
    except Exception:  # any error of a parser or a decompressor
        return []


def is_table_file(path: Path) -> bool:
    """Whether its header is that of one of these tables, with no column added by a user."""
    names = read_column_names(path)
    return any(_TableSchema(table).matches_header(names) for table in TABLE_NAMES)


def write_table(frame: "pd.DataFrame", path: Path) -> None:
    """Write `frame` as Parquet if `path` has that suffix, and otherwise as CSV."""
    if is_parquet(path):
        frame.to_parquet(path, index=False)
        return
    _escape_table(frame).to_csv(path, index=False, lineterminator="\r\n")


def format_csv(frame: "pd.DataFrame") -> str:
    """Return `frame` as the text of a CSV, for standard output."""
    return str(_escape_table(frame).to_csv(index=False, lineterminator="\n"))


def _escape_table(frame: "pd.DataFrame") -> "pd.DataFrame":
    escaped = frame.copy()
    for name in frame.select_dtypes(["string", "object"]):
        escaped[name] = escape_formulas(frame[name].astype("string"))
    escaped.columns = escape_formulas(frame.columns.astype("string"))
    return escaped


def escape_formulas(column: Any) -> Any:
    """Prefix each text of a pandas column that a spreadsheet would run as a formula with `'`."""
    return column.str.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)


def _iter_rows(
    messages: Iterable[Message], table: str, schema: _TableSchema, recording: str
) -> Iterator[dict[str, Any]]:
    """Yield the rows. A state's row gains its φ after it has been yielded."""
    latest_states: dict[tuple[str, str], dict[str, Any]] = {}
    for message in messages:
        if isinstance(message, Status):
            continue
        if isinstance(message, Phi) and table == "state":
            patches = {f"phi_{index}": value for index, value in enumerate(message.phi, 1)}
            latest_states[message.wearer, message.model].update(patches)
        for struct in _split_message(message, table):
            row = schema.build_row(struct)
            row |= {"wearer": message.wearer, "recording": recording, "person": message.person}
            if isinstance(message, State) and message.probabilities:
                latest_states[message.wearer, message.model] = row
            yield row


def _split_message(message: Message, table: str) -> Sequence[msgspec.Struct]:
    """Return one struct for each row that `message` adds to `table`."""
    if isinstance(message, Heart) and table == "beat":
        beats = zip(message.beats_s, message.intervals_s, message.is_normal, strict=True)
        return [_Beat(*beat, message.source) for beat in beats]
    if isinstance(message, Quality) and table == "quality":
        return [
            _SensorRow(elapsed_s=message.elapsed_s, signal=kind, **msgspec.structs.asdict(sensor))
            for kind, sensor in message.signals.items()
        ]
    return [message] if message.kind == table else []
