"""CREATE, ALTER and DROP TYPE. Whatever uses a type has a copy of its fields, which ALTER TYPE must reach."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.schema.names import check_names
from hypercell.cql.schema.tables import check_table
from hypercell.cql.syntax import ast
from hypercell.cql.types.resolve import check_size, resolve_types
from hypercell.model.data_types import DataType, Kind, user_type
from hypercell.model.typed_schema import Column, Keyspace, TypedTable


def create_type(keyspace: Keyspace, statement: ast.CreateType) -> Keyspace:
    check_names("type", [statement.name.name])
    check_names("field", (field.name for field in statement.fields))
    created = user_type(keyspace.name, statement.name.name, _fields(keyspace, statement.fields))
    return replace(keyspace, types=tuple(sorted([*keyspace.types, *check_size([created])], key=lambda type: type.name)))


def alter_type(
    keyspace: Keyspace,
    tables: Iterable[TypedTable],
    type: DataType,
    change: ast.AddColumns | ast.Rename | ast.ChangeType,
) -> tuple[Keyspace, list[TypedTable]]:
    """Return the keyspace, and the tables that use the type."""
    users = [table for table in tables if _any_uses(table.columns, type)]
    match change:
        case ast.AddColumns():
            altered = _add_field(keyspace, users, type, change)
        case ast.Rename():
            altered = _rename_fields(type, change)
        case ast.ChangeType():
            raise InvalidRequest("a field's type cannot be changed")
    check_names("field", altered.field_names)
    types = tuple(check_size([_updated(other, altered)])[0] for other in keyspace.types)
    return replace(keyspace, types=types), [_updated_table(table, altered) for table in users]


def drop_type(keyspace: Keyspace, tables: Iterable[TypedTable], type: DataType) -> Keyspace:
    others = tuple(other for other in keyspace.types if other is not type)
    users = [f"type {shown(other.name)}" for other in others if _uses(other, type)]
    users += [f"table {table.name}" for table in tables if _any_uses(table.columns, type)]
    if users:
        raise InvalidRequest(f"type {shown(type.name)} cannot be dropped while {users[0]} uses it")
    return replace(keyspace, types=others)


def _fields(keyspace: Keyspace, definitions: Sequence[ast.ColumnDefinition]) -> dict[str, DataType]:
    types = resolve_types((definition.type for definition in definitions), keyspace)
    for type in types:
        if type.kind is Kind.COUNTER:
            raise InvalidRequest("a user type cannot hold counters")
        if type.kind is Kind.USER and not type.frozen:
            raise InvalidRequest("a user type within another must be frozen")
    return {definition.name: type for definition, type in zip(definitions, types, strict=True)}


def _add_field(keyspace: Keyspace, users: Iterable[TypedTable], type: DataType, change: ast.AddColumns) -> DataType:
    [(name, field)] = _fields(keyspace, change.columns).items()
    if name in type.field_names:
        if change.if_not_exists:
            return type
        raise InvalidRequest(f"type {shown(type.name)} already has a field {shown(name)}")
    if _uses(field, type):
        raise InvalidRequest(f"with the field {shown(name)}, type {shown(type.name)} would hold itself")
    for table in users:
        if _any_uses(table.partition_key, type):  # the same key would get other bytes, and so another token
            raise InvalidRequest(f"type {shown(type.name)} is in the partition key of {table.name}, and cannot grow")
    return replace(type, parts=(*type.parts, field), field_names=(*type.field_names, name))


def _rename_fields(type: DataType, change: ast.Rename) -> DataType:
    if (missing := change.names.keys() - type.field_names) and not change.if_exists:
        raise InvalidRequest(f"type {shown(type.name)} has no field {shown(min(missing))}")
    return replace(type, field_names=tuple(change.names.get(name, name) for name in type.field_names))


def _uses(type: DataType, used: DataType) -> bool:
    return any(part.name == used.name for part in type.walk())


def _any_uses(columns: Iterable[Column], used: DataType) -> bool:
    return any(_uses(column.type, used) for column in columns)


def _updated(type: DataType, altered: DataType) -> DataType:
    if type.name == altered.name:
        return replace(altered, frozen=type.frozen)
    return replace(type, parts=tuple(_updated(part, altered) for part in type.parts)) if type.parts else type


def _updated_table(table: TypedTable, altered: DataType) -> TypedTable:
    columns = tuple(replace(column, type=_updated(column.type, altered)) for column in table.columns)
    table = replace(table, columns=columns)
    check_table(table)
    return table
