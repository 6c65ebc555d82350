"""A schema with a column of each kind of type, and seeded values for any type."""

import struct
from uuid import UUID

from hypercell.cql.schema import Circumstances, Schema, apply
from hypercell.cql.syntax import parse
from hypercell.model.data_types import Kind
from tests.cql import plain
from tests.cql.oracle import REPLICATION

USER_TYPES = [
    "CREATE TYPE IF NOT EXISTS point (x int, y text)",
    'CREATE TYPE IF NOT EXISTS shape ("Name" text, corner frozen<point>, tags frozen<set<int>>)',
]
ORDERED = {  # the types that a key may have, by the name of their column
    **{
        f"c_{name}": name
        for name in (
            *("ascii", "bigint", "blob", "boolean", "date", "decimal", "double", "float", "inet", "int", "smallint"),
            *("text", "time", "timestamp", "timeuuid", "tinyint", "uuid", "varint"),
        )
    },
    "f_list": "frozen<list<int>>",
    "f_set": "frozen<set<text>>",
    "f_map": "frozen<map<int, decimal>>",
    "f_nested": "frozen<map<frozen<set<varint>>, frozen<list<blob>>>>",
    "f_tuple": "tuple<int, text, double>",
    "f_point": "frozen<point>",
    "f_shape": "frozen<shape>",
    "v_float": "vector<float, 2>",
    "v_text": "vector<text, 2>",
    "v_nested": "vector<vector<smallint, 2>, 2>",
}
COLUMNS = ORDERED | {
    "c_duration": "duration",
    "m_list": "list<int>",
    "m_set": "set<text>",
    "m_map": "map<text, int>",
    "m_point": "point",
}


def definitions(columns):
    return ", ".join(f"{name} {type}" for name, type in columns.items())


def table_statement(name):
    return f"CREATE TABLE {name} (k int PRIMARY KEY, {definitions(COLUMNS)})"


def schema_after(statements, keyspace="k"):
    schema = Schema.of()
    for number, statement in enumerate([f"CREATE KEYSPACE {keyspace} WITH {REPLICATION}", *statements]):
        schema = apply(schema, parse(statement).statement, Circumstances(keyspace, 0, UUID(int=number))).schema
    return schema


SCHEMA = schema_after([*USER_TYPES, table_statement("t")])
KEYSPACE, TABLE = SCHEMA.keyspaces["k"], SCHEMA.tables["k"]["t"]
TYPES = {name: TABLE.by_name[name].type for name in COLUMNS}

_EDGE_BYTES = b"\x00\x00\x01\x02\x03\x7f\x80\xfd\xfe\xff\xff"
_FLOATS = [0.0, -0.0, 1.0, -1.0, 1.5, 1e-40, 3e38, float("inf"), float("-inf"), float("nan")]


def some_bytes(rng, size):
    return bytes(rng.choice(_EDGE_BYTES) for _ in range(size)) if rng.random() < 0.7 else rng.randbytes(size)


def some_integer(rng, bits):
    magnitude = (
        (1 << rng.randrange(bits)) - rng.choice([0, 1, 1, 2]) if rng.random() < 0.5 else rng.getrandbits(bits - 1)
    )
    return max(-(1 << bits - 1), min((1 << bits - 1) - 1, rng.choice([magnitude, ~magnitude, rng.randrange(-2, 3)])))


def some_value(rng, type, empty=0.05):
    """Return a valid value, whose sets and maps are in order. Many are equal, or nearly so."""
    kind = type.kind
    if kind in plain.MAY_BE_EMPTY and rng.random() < empty:
        return b""
    if type.parts:
        return _with_parts(rng, type, empty)
    if kind in (Kind.FLOAT, Kind.DOUBLE) and rng.random() < 0.5:
        return struct.pack(">f" if kind is Kind.FLOAT else ">d", rng.choice(_FLOATS))
    if kind in (Kind.UUID, Kind.TIMEUUID):
        value = bytearray(some_bytes(rng, 16) if rng.random() < 0.5 else bytes(8) + some_bytes(rng, 8))
        value[6] = value[6] & 0x0F | (0x10 if kind is Kind.TIMEUUID else rng.choice([0, 0x10, 0x10, 0x40, 0xF0]))
        return bytes(value)
    if kind in plain.WIDTHS:
        return some_integer(rng, 8 * plain.WIDTHS[kind]).to_bytes(plain.WIDTHS[kind], signed=True)
    if kind is Kind.VARINT:
        return bytes(rng.random() < 0.1) + plain.varint(some_integer(rng, rng.choice([8, 64, 72, 200])))
    if kind is Kind.DECIMAL:
        digits = some_integer(rng, rng.choice([4, 4, 40, 130])) * 10 ** rng.choice([0, 0, 1, 2, 20])
        return rng.choice([0, 0, 1, 2, -1, 20, -40]).to_bytes(4, signed=True) + plain.varint(digits)
    if kind is Kind.DURATION:
        negative = rng.random() < 0.3
        fields = [abs(some_integer(rng, bits - 1)) for bits in (32, 32, 64)]
        return b"".join(plain.vint(2 * field - 1 if negative and field else 2 * field) for field in fields)
    if kind in (Kind.ASCII, Kind.TEXT):
        letters = "aab\0\1\2\x1f\x7f\"'\\\n" + ("é€\uffff😀" if kind is Kind.TEXT else "")
        return "".join(rng.choices(letters, k=rng.choice([1, 1, 2, 3, 20, 200]))).encode()
    return some_bytes(rng, rng.choice([4, 16] if kind is Kind.INET else [1, 1, 2, 3, 20]))


def _with_parts(rng, type, empty):
    if type.kind in (Kind.TUPLE, Kind.USER):
        types = type.parts[: rng.choice([1, len(type.parts), len(type.parts)])]
        return plain.join(type, [None if rng.random() < 0.3 else some_value(rng, part, empty) for part in types])
    if type.kind is Kind.VECTOR:
        return plain.join(type, [some_value(rng, type.parts[0], 0) for _ in range(type.dimension)])
    parts = [some_value(rng, part, empty) for _ in range(rng.choice([0, 1, 1, 2, 5])) for part in type.parts]
    return plain.normalise(type, plain.join(type, parts))


def damaged(rng, value):
    at = rng.randrange(len(value) + 1)
    return value[:at] + some_bytes(rng, rng.choice([0, 1, 1, 4])) + value[at + rng.choice([0, 1, 1, 4, 99]) :]
