"""A table from a snapshot or a backup, as it is to be in a keyspace that may have changed, or may be another."""

from __future__ import annotations

from msgspec.structs import replace

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.schema.names import check_table_name
from hypercell.cql.schema.tables import check_table
from hypercell.model.data_types import DataType, Kind
from hypercell.model.typed_schema import Keyspace, TypedTable


def move_table(table: TypedTable, keyspace: Keyspace, name: str) -> tuple[Keyspace, TypedTable]:
    """The keyspace gains the user types that it lacks. The table takes the present form of those that it has."""
    check_table_name(name)
    types = dict(keyspace.types_by_name)

    def moved(type: DataType) -> DataType:
        if type.kind is not Kind.USER:
            return replace(type, parts=tuple(map(moved, type.parts)))
        wanted = replace(type, parts=tuple(map(moved, type.parts)), keyspace=keyspace.name, frozen=False)
        present = types.setdefault(type.name, wanted)
        may_be_renamed = type.keyspace == keyspace.name
        has_names = may_be_renamed or present.field_names[: len(type.parts)] == type.field_names
        if not has_names or present.parts[: len(type.parts)] != wanted.parts:
            raise InvalidRequest(f"keyspace {keyspace.name} has a type {shown(type.name)} with other fields")
        return replace(present, frozen=type.frozen)

    columns = tuple(replace(column, type=moved(column.type)) for column in table.columns)
    result = replace(table, keyspace=keyspace.name, name=name, columns=columns)
    for old, new in zip(table.partition_key, result.partition_key, strict=True):
        if len([*old.type.walk()]) != len([*new.type.walk()]):  # the same key would get another token
            raise InvalidRequest(f"the type of {shown(old.name)}, in the partition key, has more fields now")
    check_table(result)
    return replace(keyspace, types=tuple(types[name] for name in sorted(types))), result
