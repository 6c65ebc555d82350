"""What receives a term, and what a statement's bind markers turn out to stand for."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.types import format_type
from hypercell.model.data_types import DataType, tuple_of
from hypercell.model.typed_schema import Column, TypedTable


class Receiver(Struct, frozen=True):
    """A bind marker without a name takes its receiver's. Cassandra has, for instance, [limit], [ttl] and key(m)."""

    name: str
    type: DataType
    columns: tuple[Column, ...] = ()  # if it is a whole column, or the left side of `(a, b) > ?`

    @staticmethod
    def of(column: Column) -> Receiver:
        return Receiver(column.name, column.type, (column,))

    @staticmethod
    def of_tuple(columns: Sequence[Column]) -> Receiver:
        name = f"({','.join(column.name for column in columns)})"
        return Receiver(name, tuple_of(column.type for column in columns), tuple(columns))

    @property
    def is_tuple_of_columns(self) -> bool:
        return bool(self.columns) and self.type != self.columns[0].type

    def refuse(self, what: str) -> InvalidRequest:
        return InvalidRequest(f"{what} cannot be given for {shown(self.name)}, of type {format_type(self.type)}")


class MarkerSpec(Struct, frozen=True):
    keyspace: str
    table: str
    name: str
    type: DataType


class Markers:
    def __init__(self, names: Sequence[str | None]) -> None:
        self._names = names
        self._specs: dict[int, MarkerSpec] = {}
        self._by_column: dict[tuple[str, str, int], int] = {}

    @property
    def count(self) -> int:
        return len(self._names)

    def add(self, index: int, table: TypedTable, receiver: Receiver) -> MarkerSpec:
        spec = MarkerSpec(table.keyspace, table.name, self._names[index] or receiver.name, receiver.type)
        self._specs[index] = spec
        if receiver.columns and not receiver.is_tuple_of_columns:
            key = table.keyspace, table.name, receiver.columns[0].id
            self._by_column[key] = max(index, self._by_column.get(key, 0))
        return spec

    def specs(self) -> list[MarkerSpec]:
        for index in range(len(self._names)):
            if index not in self._specs:
                raise InvalidRequest(f"bind marker {index + 1} has no use, as what it stands for is given again later")
        return [self._specs[index] for index in range(len(self._names))]

    def partition_key_indexes(self, table: TypedTable) -> list[int]:
        """Return the marker for each column of the partition key, by which drivers route, or none if one has none."""
        keys = [(table.keyspace, table.name, column.id) for column in table.partition_key]
        return [self._by_column[key] for key in keys] if all(key in self._by_column for key in keys) else []
