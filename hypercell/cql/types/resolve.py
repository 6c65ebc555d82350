"""From a type as it was written to the type itself."""

from __future__ import annotations

from collections.abc import Iterable

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.syntax import ast
from hypercell.model.data_types import MAX_TYPE_PARTS, NATIVE_TYPES, DataType, Kind, tuple_of, vector_of
from hypercell.model.limits import MAX_NESTING
from hypercell.model.spelling import did_you_mean
from hypercell.model.typed_schema import Keyspace

_USUAL_NAMES = {  # of SQL, Arrow and programming languages
    **dict.fromkeys(["char", "nvarchar", "str", "string", "utf8"], "text"),
    **dict.fromkeys(["binary", "bytea", "bytes", "varbinary"], "blob"),
    **dict.fromkeys(["int32", "integer"], "int"),
    **dict.fromkeys(["int64", "long"], "bigint"),
    **dict.fromkeys(["float32", "real"], "float"),
    **dict.fromkeys(["datetime", "timestamptz"], "timestamp"),
    **dict.fromkeys(["number", "numeric"], "decimal"),
    "bool": "boolean",
    "float64": "double",
    "guid": "uuid",
    "short": "smallint",
}


def resolve_type(written: ast.TypeName, keyspace: Keyspace) -> DataType:
    type = _resolve(written, keyspace, frozen=False)
    check_size([type])
    return type


def resolve_types(written: Iterable[ast.TypeName], keyspace: Keyspace) -> list[DataType]:
    """For the columns of a table or the fields of a type, which share one limit."""
    return check_size(_resolve(type, keyspace, frozen=False) for type in written)


def check_size(types: Iterable[DataType]) -> list[DataType]:
    """Each use of a user type repeats its fields, so a few statements could make a type of any size."""
    checked, count = [], 0
    for type in types:
        level, depth, count = [type], 0, count + 1
        while level:
            count += sum(len(member.parts) for member in level)
            if count > MAX_TYPE_PARTS:
                raise InvalidRequest(f"a table or a type can have {MAX_TYPE_PARTS} columns, fields and elements in all")
            if depth > MAX_NESTING:
                raise InvalidRequest(f"a type can be nested {MAX_NESTING} deep, counting the user types within it")
            level, depth = [part for member in level for part in member.parts], depth + 1
        checked.append(type)
    return checked


def _resolve(written: ast.TypeName, keyspace: Keyspace, frozen: bool) -> DataType:
    kind, frozen = written.kind, frozen or written.frozen
    if written.user_type:
        found = _find(written.user_type, keyspace)
        return found.freeze() if frozen else found
    if kind is Kind.VECTOR:
        if written.dimension < 1:
            raise InvalidRequest(f"a vector must have at least one element, not {written.dimension}")
        return vector_of(_resolve(written.parts[0], keyspace, frozen=False), written.dimension)
    parts = tuple(_resolve(part, keyspace, frozen or kind is Kind.TUPLE) for part in written.parts)
    if any(part.kind is Kind.COUNTER for part in parts):
        raise InvalidRequest(f"a {kind} cannot hold counters")
    if kind is Kind.TUPLE:
        return tuple_of(parts)
    if any(part.is_multi_cell for part in parts):
        raise InvalidRequest(f"a collection or a user type within a {kind} must be frozen")
    if kind in (Kind.SET, Kind.MAP) and parts[0].kind is Kind.DURATION:
        raise InvalidRequest("durations have no order, so they cannot be a set's elements or a map's keys")
    return DataType(kind, parts, frozen and bool(parts))


def _find(name: ast.Name, keyspace: Keyspace) -> DataType:
    if name.keyspace is not None and name.keyspace != keyspace.name:
        raise InvalidRequest(f"a user type of keyspace {shown(name.keyspace)} cannot be used in {keyspace.name}")
    if name.name not in keyspace.types_by_name:
        hint = did_you_mean(name.name, [*NATIVE_TYPES, *keyspace.types_by_name], quoted=False)
        hint = f"; CQL calls it {_USUAL_NAMES[name.name]}" if name.name in _USUAL_NAMES else hint
        raise InvalidRequest(f"keyspace {keyspace.name} has no type {shown(name.name)}{hint}")
    return keyspace.types_by_name[name.name]
