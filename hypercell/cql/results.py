"""What a statement gives: one class for each kind of result in the native protocol."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property

import msgspec
from msgspec import Struct

from hypercell.cql.schema import Event
from hypercell.model.data_types import DataType

Row = Sequence[bytes | None]

_NULL = (-1).to_bytes(4, signed=True)


class Columns(Struct, frozen=True, dict=True):
    """The metadata of rows."""

    keyspace: str
    table: str
    names: tuple[str, ...]
    types: tuple[DataType, ...]

    @cached_property
    def id(self) -> bytes:
        """The same on every gateway, and different once a client would decode the rows differently."""
        return hashlib.md5(msgspec.msgpack.encode((self.names, self.types)), usedforsecurity=False).digest()


class Void(Struct, frozen=True):
    warnings: tuple[str, ...] = ()


class Rows(Struct, frozen=True):
    columns: Columns
    count: int
    data: bytes  # as the protocol has them: each value of each row as i32 size | bytes, with -1 for null
    paging_state: bytes | None = None  # if more rows may follow
    warnings: tuple[str, ...] = ()

    def values(self) -> list[list[bytes | None]]:
        return unpack_rows(self.data, len(self.columns.names))


class SetKeyspace(Struct, frozen=True):
    """From USE. The caller keeps the keyspace, and passes it when it prepares later statements."""

    keyspace: str
    warnings: tuple[str, ...] = ()


class SchemaChanged(Struct, frozen=True):
    event: Event
    warnings: tuple[str, ...] = ()


Result = Void | Rows | SetKeyspace | SchemaChanged


def pack_rows(rows: Iterable[Row]) -> bytes:
    return b"".join([_NULL if value is None else len(value).to_bytes(4) + value for row in rows for value in row])


def unpack_rows(data: bytes, width: int) -> list[list[bytes | None]]:
    values: list[bytes | None] = []
    at = 0
    while at < len(data):
        size = int.from_bytes(data[at : at + 4], signed=True)
        values.append(None if size < 0 else data[at + 4 : at + 4 + size])
        at += 4 + max(size, 0)
    return [values[first : first + width] for first in range(0, len(values), width)]
