"""Values as Python objects.

    integers, counter, varint   int                 ascii, text       str
    float, double               float               blob              bytes
    decimal                     Decimal             boolean           bool
    timestamp                   int: ms from 1970   uuid, timeuuid    UUID
    date                        int: days from 1970 inet              IPv4Address or IPv6Address
    time                        int: ns from 00:00  duration          Duration
    list, set, vector           tuple               map               tuple of pairs; a Mapping is taken too
    tuple, user type            tuple of the fields

Times are numbers because `datetime` cannot hold them all. The empty value of a type other than text or blob is None.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping
from functools import partial
from ipaddress import ip_address
from itertools import chain, cycle
from typing import Any
from uuid import UUID

from hypercell.cql.values import numbers
from hypercell.cql.values.durations import pack_duration, unpack_duration
from hypercell.cql.values.serialized import BadValue, join, typed_parts, validate
from hypercell.cql.values.temporal import EPOCH_DAY, date_text
from hypercell.model.data_types import DataType, Kind

STRING_KINDS = frozenset({Kind.ASCII, Kind.TEXT, Kind.BLOB})  # for which the empty value is an ordinary one


def _pack_text(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # which validation then refuses


def _pack_date(days: int) -> bytes:
    if not -EPOCH_DAY <= days < EPOCH_DAY:
        raise BadValue(f"a date must lie between {date_text(-EPOCH_DAY)} and {date_text(EPOCH_DAY - 1)}")
    return (days + EPOCH_DAY).to_bytes(4)


_CODECS: dict[Kind, tuple[Callable[[Any], bytes], Callable[[bytes], Any]]] = {
    **{
        kind: (partial(numbers.pack_integer, size=size), numbers.unpack_integer)
        for kind, size in {**numbers.INTEGER_BYTES, Kind.TIME: 8, Kind.TIMESTAMP: 8}.items()
    },
    **dict.fromkeys([Kind.ASCII, Kind.TEXT], (_pack_text, bytes.decode)),
    **dict.fromkeys([Kind.UUID, Kind.TIMEUUID], (lambda uuid: uuid.bytes, lambda value: UUID(bytes=value))),
    Kind.BLOB: (bytes, bytes),
    Kind.BOOLEAN: (lambda truth: bytes([truth]), lambda value: value != b"\0"),
    Kind.DATE: (_pack_date, lambda value: int.from_bytes(value) - EPOCH_DAY),
    Kind.DECIMAL: (numbers.pack_decimal, numbers.unpack_decimal),
    Kind.DOUBLE: (struct.Struct(">d").pack, lambda value: struct.unpack(">d", value)[0]),
    Kind.DURATION: (pack_duration, unpack_duration),
    Kind.FLOAT: (
        lambda number: struct.pack(">f", numbers.to_float(number)),
        lambda value: struct.unpack(">f", value)[0],
    ),
    Kind.INET: (lambda address: address.packed, ip_address),
    Kind.VARINT: (numbers.pack_varint, numbers.unpack_integer),
}
_CHECKED = frozenset({Kind.ASCII, Kind.BLOB, Kind.DURATION, Kind.TEXT, Kind.TIMEUUID})  # packing alone does not


def from_python(type: DataType, given: Any) -> bytes:
    """The object must be of the class that the type has above."""
    if not type.parts:
        value = _CODECS[type.kind][0](given)
        return validate(type, value) if type.kind in _CHECKED else value
    if type.kind is Kind.MAP:
        given = chain.from_iterable(given.items() if isinstance(given, Mapping) else given)
    parts = zip(cycle(type.parts), given)
    return join(type, [None if item is None else from_python(part, item) for part, item in parts])


def to_python(type: DataType, value: bytes | None) -> Any:
    if value is None or not (value or type.kind in STRING_KINDS):
        return None
    if not type.parts:
        return _CODECS[type.kind][1](value)
    items = tuple(to_python(*part) for part in typed_parts(type, value))
    if type.kind is Kind.MAP:
        return tuple(zip(items[::2], items[1::2], strict=True))
    return items + (None,) * (len(type.parts) - len(items)) if type.kind in (Kind.TUPLE, Kind.USER) else items
