"""Seeded rows of every CQL type, and what Arrow should make of them."""

import math
from decimal import Decimal
from ipaddress import ip_address

import pyarrow as pa

from hypercell.cql import values
from hypercell.model.data_types import Kind
from tests.cql.samples import some_value

_DAYS_WITH_TEXT = 2_000_000


def readable_value(rng, type):
    """A value that is not empty in any part, and whose dates and times have a text."""
    if type.parts:
        if type.kind in (Kind.TUPLE, Kind.USER):
            return values.join(type, [None if rng.random() < 0.3 else readable_value(rng, p) for p in type.parts])
        count = type.dimension or rng.choice([0, 1, 2, 5])
        return values.join(type, [readable_value(rng, part) for _ in range(count) for part in type.parts])
    limit = {Kind.DATE: _DAYS_WITH_TEXT, Kind.TIMESTAMP: _DAYS_WITH_TEXT * 86_400_000, Kind.TIME: 86_400 * 10**9}
    if type.kind in limit:
        least = 0 if type.kind is Kind.TIME else -limit[type.kind] // 3
        return values.from_python(type, rng.randrange(least, limit[type.kind]))
    if type.kind in (Kind.TEXT, Kind.BLOB) and rng.random() < 0.3:
        return rng.choice([b"", b"NULL", b"\\N", b" a ", b"a,b\r\n", b"\t", b'"', b"0x", b"#"])
    given = values.to_python(type, some_value(rng, type, empty=0))
    return values.from_python(type, math.nan if given != given else given)  # in its usual bytes


def from_cql(type, value):
    return _comparable(type, values.to_python(type, value))


def _comparable(type, given):
    if given is None:
        return None
    if type.kind is Kind.MAP:
        return [tuple(map(_comparable, type.parts, entry)) for entry in given]
    if type.kind in (Kind.TUPLE, Kind.USER):
        return [*map(_comparable, type.parts, given)]
    if type.parts:
        return [_comparable(type.parts[0], item) for item in given]
    return repr(given) if isinstance(given, float) else given


def from_arrow(type, scalar):
    if not scalar.is_valid:
        return None
    if type.kind is Kind.MAP:
        return [tuple(map(from_arrow, type.parts, entry.values())) for entry in scalar.values]
    if type.kind in (Kind.TUPLE, Kind.USER):
        return [*map(from_arrow, type.parts, scalar.values())]
    if type.parts:
        return [from_arrow(type.parts[0], item) for item in scalar.values]
    if pa.types.is_temporal(scalar.type) and type.kind is not Kind.DURATION:
        return scalar.value
    parse = {Kind.DECIMAL: Decimal, Kind.VARINT: Decimal, Kind.INET: ip_address, Kind.FLOAT: repr, Kind.DOUBLE: repr}
    return parse.get(type.kind, lambda given: given)(scalar.as_py())
