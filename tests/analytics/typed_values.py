"""Seeded rows of every CQL type, and what Arrow should make of them."""

import math
import random
from decimal import Decimal
from ipaddress import ip_address

import pyarrow as pa

from hypercell.cql import values
from hypercell.model.data_types import Kind
from tests.cql.samples import COLUMNS, TYPES, USER_TYPES, definitions, some_value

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


def fill_with_every_type(keyspace, name, count):
    """Create a table, and write rows with CQL. If any, two more partitions have only a static value."""
    for statement in USER_TYPES:
        keyspace.cql(statement)
    keyspace.cql(f"CREATE TABLE {name} (k int, c int, s int STATIC, {definitions(COLUMNS)}, PRIMARY KEY (k, c))")
    rng, runner = random.Random(count), keyspace._connection.run(_runner_of(keyspace))
    insert = f"INSERT INTO {name} (k, c, s, {', '.join(TYPES)}) VALUES ({', '.join('?' * (len(TYPES) + 3))})"
    for number in range(count):
        row = [each.to_bytes(4) for each in (number % 5, number, number % 5)]
        row += [None if rng.random() < 0.2 else readable_value(rng, type) for type in TYPES.values()]
        keyspace._connection.run(runner.run(insert, keyspace.path[1:], lambda _, row=row: row))
    for key in (100, 101) if count else ():
        keyspace.cql(f"INSERT INTO {name} (k, s) VALUES ({key}, 1)")
    return keyspace.table(name)


async def _runner_of(keyspace):
    return keyspace._database._connection.runner()


def raw_rows(keyspace, name):
    rows = keyspace.cql(f"SELECT * FROM {name}")
    return [dict(zip(rows.columns, row, strict=True)) for page in rows._pages() for row in page.values()]
