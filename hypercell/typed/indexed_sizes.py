"""Cassandra's limit on the size of what is written to a column with a plain index. The engine can index any size."""

from __future__ import annotations

from hypercell.model.data_types import Kind
from hypercell.model.errors import Code, HypercellError
from hypercell.model.typed_schema import IndexTarget, TypedTable

MAX_BYTES = 0xFFFE
ENTRY_OVERHEAD_BYTES = 6
ALWAYS_ALLOWED_BYTES = MAX_BYTES - ENTRY_OVERHEAD_BYTES  # of an element's key and value together


def check_indexed_size(table: TypedTable, column_id: int, key_size: int, value_size: int) -> None:
    """`key_size` is that of a set's element or a map's key, and otherwise 0."""
    column = table.by_id[column_id]
    for index in table.indexes_on(column):
        size = value_size
        if index.target is IndexTarget.ENTRIES:
            size += key_size + ENTRY_OVERHEAD_BYTES
        elif index.target is IndexTarget.KEYS or (index.target is IndexTarget.VALUES and column.type.kind is Kind.SET):
            size = key_size
        if size > MAX_BYTES and not index.is_sai:
            cause = f"the index {index.name} takes up to {MAX_BYTES} bytes, and a value for {column.name} has {size}"
            raise HypercellError(Code.BAD_VALUE, cause)
