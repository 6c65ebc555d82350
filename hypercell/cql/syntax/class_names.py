"""Types written as the names of Cassandra's Java classes, such as 'org.apache.cassandra.db.marshal.Int32Type'."""

from __future__ import annotations

import re

from msgspec.structs import replace

from hypercell.cql.errors import shown
from hypercell.cql.syntax import ast
from hypercell.model.data_types import Kind
from hypercell.model.limits import MAX_NESTING

PACKAGE = "org.apache.cassandra.db.marshal."
CLASSES = {
    Kind.ASCII: "AsciiType",
    Kind.BIGINT: "LongType",
    Kind.BLOB: "BytesType",
    Kind.BOOLEAN: "BooleanType",
    Kind.COUNTER: "CounterColumnType",
    Kind.DATE: "SimpleDateType",
    Kind.DECIMAL: "DecimalType",
    Kind.DOUBLE: "DoubleType",
    Kind.DURATION: "DurationType",
    Kind.FLOAT: "FloatType",
    Kind.INET: "InetAddressType",
    Kind.INT: "Int32Type",
    Kind.SMALLINT: "ShortType",
    Kind.TEXT: "UTF8Type",
    Kind.TIME: "TimeType",
    Kind.TIMESTAMP: "TimestampType",
    Kind.TIMEUUID: "TimeUUIDType",
    Kind.TINYINT: "ByteType",
    Kind.UUID: "UUIDType",
    Kind.VARINT: "IntegerType",
    Kind.LIST: "ListType",
    Kind.SET: "SetType",
    Kind.MAP: "MapType",
    Kind.TUPLE: "TupleType",
    Kind.USER: "UserType",
    Kind.VECTOR: "VectorType",
}
_KINDS = {name: kind for kind, name in CLASSES.items() if kind is not Kind.USER}
_PART_COUNTS = {Kind.LIST: 1, Kind.SET: 1, Kind.MAP: 2}


def parse_class_name(text: str) -> ast.TypeName:
    """Raise ValueError unless the class is that of one of CQL's own types."""
    pieces = re.findall(r"[\w.]+|\S", text)[::-1]
    if not pieces:
        return ast.TypeName(Kind.BLOB)
    parsed = _take(pieces, 0)
    if pieces or not isinstance(parsed, ast.TypeName):
        raise ValueError(f"the custom type {shown(text)} is not supported; use one of CQL's own types")
    return parsed


def _take(pieces: list[str], depth: int) -> ast.TypeName | int | None:
    """Take a class with its parameters, or a vector's dimension, off the end."""
    if not pieces or depth > MAX_NESTING:
        return None
    name, parameters = pieces.pop().removeprefix(PACKAGE), list[ast.TypeName | int | None]()
    if re.fullmatch("[0-9]{1,9}", name):
        return int(name)
    while pieces and pieces[-1] == ("," if parameters else "("):
        pieces.pop()
        parameters.append(_take(pieces, depth + 1))
    if parameters and not (pieces and pieces.pop() == ")"):
        return None
    match name, parameters:
        case "FrozenType", [ast.TypeName() as inner]:
            return replace(inner, frozen=bool(inner.parts))
        case "VectorType", [ast.TypeName() as element, int(dimension)]:
            return ast.TypeName(Kind.VECTOR, (element,), dimension=dimension)
    kind, parts = _KINDS.get(name), tuple(part for part in parameters if isinstance(part, ast.TypeName))
    if kind is None or kind is Kind.VECTOR or len(parts) != len(parameters):
        return None
    fits = bool(parts) if kind is Kind.TUPLE else len(parts) == _PART_COUNTS.get(kind, 0)
    return ast.TypeName(kind, parts) if fits else None
