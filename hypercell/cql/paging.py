"""Paging states. A client hands one back to any gateway, so it holds all that the next page needs and is never trusted.

    u8 version | the position, in MessagePack | u32 CRC-32 of the subject's id and of the bytes before it

The checksum tells a damaged state, or one for another table, from a good one. It does not stop a forger, who gains
nothing: a position only narrows what the statement itself selects.
"""

from __future__ import annotations

import zlib
from typing import Annotated, TypeVar
from uuid import UUID

import msgspec
from msgspec import Meta, Struct

from hypercell.cql.errors import ProtocolError

VERSION = 1
MAX_STATE_BYTES = 256 * 1024  # the longest row key and clustering key fit

Count = Annotated[int, Meta(ge=0, lt=2**62)]


class Offset(Struct, frozen=True, array_like=True, tag=0):
    """In the rows of DESCRIBE, which mean the same only while the schema does."""

    schema_version: UUID
    rows: Count


class Continuation(Struct, frozen=True, array_like=True, tag=1):
    """After a row of a table. It is made of keys, so it outlasts splits, moves and writes."""

    row_key: bytes
    clustering_key: bytes
    results: Annotated[int, Meta(ge=0, lt=2**31)]  # that the partition has given so far, for PER PARTITION LIMIT
    rows: Count  # that all pages have given, for LIMIT
    storage_id: str  # of the table, so that no page follows one from before a TRUNCATE or a RESTORE


_State = TypeVar("_State", Offset, Continuation)


def encode_state(state: Offset | Continuation, subject: UUID) -> bytes:
    body = bytes([VERSION]) + msgspec.msgpack.encode(state)
    return body + _checksum(body, subject)


def decode_state(data: bytes, kind: type[_State], subject: UUID) -> _State:
    if len(data) > MAX_STATE_BYTES or data[-4:] != _checksum(data[:-4], subject) or len(data) < 5:
        raise bad_state()
    if data[0] != VERSION:
        raise ProtocolError(f"the paging state has version {data[0]}, and this release reads {VERSION}")
    try:
        return msgspec.msgpack.decode(data[1:-4], type=kind)
    except msgspec.DecodeError:
        raise bad_state() from None


def bad_state() -> ProtocolError:
    return ProtocolError("the paging state is damaged, or is not from this query")


def _checksum(body: bytes, subject: UUID) -> bytes:
    return zlib.crc32(body, zlib.crc32(subject.bytes)).to_bytes(4)
