"""The types of the columns of typed tables. They are stored in the catalog as JSON.

A value is always the bytes that Cassandra's native protocol gives it. Numbers are big-endian.

    list, set    i32 count, then each element as i32 size | bytes
    map          i32 count, then each key and each value in the same way
    tuple, user  each field in the same way, with size -1 for null; fields at the end may be left out
    vector       the elements, bare if their type has a `fixed_size`, and otherwise each after its size as a vint
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from hypercell.model.limits import KIB

MAX_TYPE_PARTS = 10_000  # of a type, or of all of a table's; a user type's fields count wherever it is used
MAX_NUMBER_BYTES = 16 * KIB  # of a varint, or a decimal's digits: converting them to base ten takes quadratic time


class Kind(StrEnum):
    ASCII = "ascii"
    BIGINT = "bigint"
    BLOB = "blob"
    BOOLEAN = "boolean"
    COUNTER = "counter"
    DATE = "date"
    DECIMAL = "decimal"
    DOUBLE = "double"
    DURATION = "duration"
    FLOAT = "float"
    INET = "inet"
    INT = "int"
    SMALLINT = "smallint"
    TEXT = "text"
    TIME = "time"
    TIMESTAMP = "timestamp"
    TIMEUUID = "timeuuid"
    TINYINT = "tinyint"
    UUID = "uuid"
    VARINT = "varint"

    LIST = "list"
    SET = "set"
    MAP = "map"
    TUPLE = "tuple"
    USER = "user"
    VECTOR = "vector"


_COLLECTIONS = frozenset({Kind.LIST, Kind.SET, Kind.MAP})
_FREEZABLE = _COLLECTIONS | {Kind.USER}
_FIXED_SIZES = {
    Kind.BOOLEAN: 1,
    **dict.fromkeys([Kind.INT, Kind.FLOAT], 4),
    **dict.fromkeys([Kind.BIGINT, Kind.DOUBLE, Kind.TIMESTAMP], 8),
    **dict.fromkeys([Kind.UUID, Kind.TIMEUUID], 16),
}


class DataType(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """Make one with the constants and functions below, so that equal types compare equal."""

    kind: Kind
    parts: tuple[DataType, ...] = ()  # the element, the key and the value, or the fields; none for a native type
    frozen: bool = False  # only of a collection or a user type; tuples and vectors are always stored whole
    dimension: int = 0  # of a vector
    keyspace: str = ""  # this and the rest are a user type's
    name: str = ""
    field_names: tuple[str, ...] = ()

    @property
    def is_collection(self) -> bool:
        return self.kind in _COLLECTIONS

    @property
    def is_multi_cell(self) -> bool:
        """Whether a column of this type has a timestamp for each element or field, which can be written alone."""
        return self.kind in _FREEZABLE and not self.frozen

    @property
    def fixed_size(self) -> int | None:
        """As Cassandra counts it, which leaves out tinyint, smallint, counter, date and time."""
        if self.kind is Kind.VECTOR:
            size = self.parts[0].fixed_size
            return size and size * self.dimension
        return _FIXED_SIZES.get(self.kind)

    def freeze(self) -> DataType:
        if not self.is_multi_cell:
            return self
        if self.kind is Kind.USER:  # its fields stay as they were declared
            return replace(self, frozen=True)
        return replace(self, frozen=True, parts=tuple(part.freeze() for part in self.parts))

    def walk(self) -> Iterator[DataType]:
        """Yield every type within this one, each after its own parts, and this one last."""
        for part in self.parts:
            yield from part.walk()
        yield self


def list_of(element: DataType) -> DataType:
    return DataType(Kind.LIST, (element,))


def set_of(element: DataType) -> DataType:
    return DataType(Kind.SET, (element,))


def map_of(key: DataType, value: DataType) -> DataType:
    return DataType(Kind.MAP, (key, value))


def tuple_of(fields: Iterable[DataType]) -> DataType:
    return DataType(Kind.TUPLE, tuple(field.freeze() for field in fields))


def vector_of(element: DataType, dimension: int) -> DataType:
    return DataType(Kind.VECTOR, (element,), dimension=dimension)


def user_type(keyspace: str, name: str, fields: dict[str, DataType]) -> DataType:
    return DataType(Kind.USER, tuple(fields.values()), keyspace=keyspace, name=name, field_names=tuple(fields))


ASCII = DataType(Kind.ASCII)
BIGINT = DataType(Kind.BIGINT)
BLOB = DataType(Kind.BLOB)
BOOLEAN = DataType(Kind.BOOLEAN)
COUNTER = DataType(Kind.COUNTER)
DATE = DataType(Kind.DATE)
DECIMAL = DataType(Kind.DECIMAL)
DOUBLE = DataType(Kind.DOUBLE)
DURATION = DataType(Kind.DURATION)
FLOAT = DataType(Kind.FLOAT)
INET = DataType(Kind.INET)
INT = DataType(Kind.INT)
SMALLINT = DataType(Kind.SMALLINT)
TEXT = DataType(Kind.TEXT)
TIME = DataType(Kind.TIME)
TIMESTAMP = DataType(Kind.TIMESTAMP)
TIMEUUID = DataType(Kind.TIMEUUID)
TINYINT = DataType(Kind.TINYINT)
UUID = DataType(Kind.UUID)
VARINT = DataType(Kind.VARINT)

NATIVE_TYPES = {  # by their names in CQL
    **{kind.value: DataType(kind) for kind in Kind if kind not in {*_FREEZABLE, Kind.TUPLE, Kind.VECTOR}},
    "varchar": TEXT,
}
