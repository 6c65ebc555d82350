"""Changes as records. A kernel makes them as rows of the CQL protocol, which Python objects, Arrow and JSON start from.

docs/changes.md says what each field means.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from hypercell.bulk.kernels.cell_changes import cell_change_rows
from hypercell.bulk.kernels.change_fields import split_fields
from hypercell.bulk.kernels.row_changes import RowChanges
from hypercell.client.feed import Delivery, Position, Stretch
from hypercell.model.cursor import Cursor
from hypercell.model.data_types import BIGINT, BLOB, BOOLEAN, TEXT, DataType, Kind, list_of, user_type
from hypercell.model.limits import MIB
from hypercell.model.schema import Schema
from hypercell.model.typed_schema import Column, TypedTable
from hypercell.typed.kernels.row_layout import RowLayout

if TYPE_CHECKING:
    import pyarrow as pa

RECORDS_BYTES = 4 * MIB  # at a time; a typed change has a field for each column, so it can be far larger than its cells
CACHED_TABLES = 64
PLACE = struct.Struct("3q")  # as the kernels pack a `Place`; a consumer of Arrow batches needs no object for each

Fields = dict[str, DataType]

CELL_FIELDS: Fields = {
    "kind": TEXT,
    **dict.fromkeys(["row", "column", "value", "stop"], BLOB),
    **dict.fromkeys(["timestamp", "revision"], BIGINT),
}


class Records(NamedTuple):
    """One or more changes."""

    table: TypedTable | None
    rows: bytes
    stretch: Stretch
    places: bytes  # the `PLACE` after each
    cursor: Cursor  # after the last; it may lie further on than that one's place

    @property
    def fields(self) -> Fields:
        return _typed_shape(self.table)[1] if self.table else CELL_FIELDS

    def positions(self) -> list[Position | Cursor]:
        """Return what stands for the cursor after each change. Its `str` is that cursor."""
        places = PLACE.iter_unpack(self.places[: -PLACE.size])
        return [*(Position(self.stretch, place) for place in places), self.cursor]

    def split(self) -> list[list[bytes | None]]:
        return split_fields(self.rows, len(self.fields))

    def to_arrow(self) -> pa.RecordBatch:
        from hypercell.bulk.typed.arrow_rows import ArrowColumns  # pyarrow is slow to import

        return ArrowColumns([*self.fields], [*self.fields.values()]).decode((self.rows, len(self.places) // PLACE.size))


def records_of(delivery: Delivery) -> Iterator[Records]:
    cells, view, stretch = delivery
    table, are_present = view.schema.typed, stretch.before.copying is not None
    if table is None:
        rows, places = cell_change_rows(cells, view.families, are_present)
        yield from [Records(None, rows, stretch, places, stretch.after)] * bool(places)
        return
    changes = RowChanges(cells, _typed_shape(table)[0], are_present)
    while not changes.finished:
        rows, places = changes.take(RECORDS_BYTES)
        if places:
            cursor = stretch.after if changes.finished else stretch.cursor_at(PLACE.unpack(places[-PLACE.size :]))
            yield Records(table, rows, stretch, places, cursor)


def fields_of(schema: Schema) -> Fields:
    return _typed_shape(schema.typed)[1] if schema.typed else CELL_FIELDS


@lru_cache(CACHED_TABLES)
def _typed_shape(table: TypedTable) -> tuple[RowLayout, Fields]:
    """A field that this table's changes never have is left out. `RowChanges` writes the others in this order."""
    columns = [column for column in table.columns if not column.is_primary_key]
    multi_cell = [column for column in columns if column.type.is_multi_cell]
    lists = [column for column in multi_cell if column.type.kind is Kind.LIST]
    fields = {"kind": TEXT, "row": _struct("Key", _types((*table.partition_key, *table.clustering_key)))}
    if columns:
        fields["values"] = _struct("Values", _types(columns))
    fields["deleted"] = list_of(TEXT)
    if multi_cell:
        removed = {column.name: list_of(_key_type(column.type)) for column in multi_cell}
        fields |= {"replaced": list_of(TEXT), "removed": _struct("Removed", removed)}
    if lists:
        fields["positions"] = _struct("Positions", {column.name: list_of(BLOB) for column in lists})
    if table.clustering_key:
        bound = _struct("Bound", _types(table.clustering_key))
        fields |= {"start": bound, "start_inclusive": BOOLEAN, "end": bound, "end_inclusive": BOOLEAN}
    return RowLayout(table), fields | dict.fromkeys(["timestamp", "expires", "revision"], BIGINT)


def _types(columns: Iterable[Column]) -> Fields:
    return {column.name: column.type for column in columns}


def _struct(name: str, fields: Fields) -> DataType:
    return user_type("", name, fields)


def _key_type(type: DataType) -> DataType:
    """Of the elements of a column: a position in a list, the name of a field, or a key."""
    return {Kind.LIST: BLOB, Kind.USER: TEXT}.get(type.kind, type.parts[0])
