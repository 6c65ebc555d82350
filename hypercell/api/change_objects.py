"""What a change feed yields. docs/changes.md says what each field means."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from hypercell.api.cql_objects import decoder
from hypercell.bulk.changes import Records
from hypercell.client.feed import Position
from hypercell.cql.values import split
from hypercell.model.cursor import Cursor
from hypercell.model.data_types import DataType

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(slots=True)
class _Change:
    _position: Position | Cursor = field(repr=False, compare=False)

    @property
    def cursor(self) -> str:
        """Pass it as `after` to go on with the next change."""
        return str(self._position)


@dataclass(slots=True)
class Change(_Change):
    """One put, increment or delete in a cell table."""

    kind: Literal["put", "add", "set", "delete_row", "delete_rows", "delete_family", "delete_column", "delete_version"]
    row: bytes
    column: str | None
    value: bytes | None
    stop: bytes | None  # of `delete_rows`: the first row that it leaves
    timestamp: int | None  # nanoseconds; None for a delete of every version
    revision: int | None  # None for the present rows


@dataclass(slots=True)
class RowChange(_Change):
    """What one statement wrote to one row of a typed table, or deleted."""

    kind: Literal["insert", "update", "delete_row", "delete_range", "delete_partition"]
    row: Any  # the primary key, as a named tuple
    timestamp: int  # microseconds
    values: dict[str, Any] = field(default_factory=dict)
    deleted: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    removed: dict[str, list[Any]] = field(default_factory=dict)
    positions: dict[str, list[bytes]] = field(default_factory=dict)
    start: tuple[Any, ...] | None = None
    start_inclusive: bool | None = None
    end: tuple[Any, ...] | None = None
    end_inclusive: bool | None = None
    expires: int | None = None  # the second since 1970 at which its values are gone
    revision: int | None = None


class ChangeBatch(NamedTuple):
    records: pa.RecordBatch
    cursor: str  # after the last of them


def changes_of(records: Records) -> list[Any]:
    rows = zip(records.positions(), records.split(), strict=True)
    if records.table is None:
        return [_cell_change(position, *row) for position, row in rows]
    decoders = {name: _field_decoder(name, type) for name, type in records.fields.items()}
    return [
        RowChange(
            position, **{name: decode(value) for (name, decode), value in zip(decoders.items(), row, strict=True)}
        )
        for position, row in rows
    ]


def _cell_change(position: Position | Cursor, *fields: Any) -> Change:
    kind, row, column, value, stop, timestamp, revision = fields
    column = column and column.decode(errors="surrogateescape")
    timestamp, revision = timestamp and int.from_bytes(timestamp, signed=True), revision and int.from_bytes(revision)
    return Change(position, kind.decode(), row, column, value, stop, timestamp, revision)


def _field_decoder(name: str, type: DataType) -> Callable[[Any], Any]:
    """Keys can be hashed. Columns that a change does not mention are left out, and so is the rest of a bound."""
    if name in ("values", "removed", "positions"):
        columns = [*zip(type.field_names, (_column_decoder(name, part) for part in type.parts), strict=True)]
        return lambda value: {
            column: decode(part)
            for (column, decode), part in zip(columns, split(type, value), strict=True)
            if part is not None
        }
    if name in ("start", "end"):
        return lambda value: value and tuple(decoder(type, True)(value)[: len(split(type, value))])
    return decoder(type, name == "row")


def _column_decoder(name: str, type: DataType) -> Callable[[Any], Any]:
    return decoder(type) if name == "values" else lambda value: [*decoder(type, True)(value)]
