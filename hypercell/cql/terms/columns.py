"""Finds columns and fields by name, and says what receives a value for a part of one."""

from __future__ import annotations

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.missing_names import no_column
from hypercell.cql.terms.markers import Receiver
from hypercell.cql.types import format_type
from hypercell.model.data_types import INT, DataType, Kind
from hypercell.model.typed_schema import Column, TypedTable


def column_named(table: TypedTable, name: str) -> Column:
    if name not in table.by_name:
        raise no_column(table, name)
    return table.by_name[name]


def described(whole: Column | Receiver) -> str:
    return f"{shown(whole.name)}, of type {format_type(whole.type)},"


def has_duration(type: DataType) -> bool:
    """Such a type has no order."""
    return any(part.kind is Kind.DURATION for part in type.walk())


def field_index(whole: Column | Receiver, field: str) -> int:
    if field not in whole.type.field_names:
        raise InvalidRequest(f"{described(whole)} has no field {shown(field)}")
    return whole.type.field_names.index(field)


def field_receiver(whole: Column | Receiver, index: int) -> Receiver:
    return Receiver(f"{whole.name}.{whole.type.field_names[index]}", whole.type.parts[index])


def key_receiver(whole: Column | Receiver) -> Receiver:
    """For what picks an element: a list's index, a set's element or a map's key."""
    if whole.type.kind is Kind.LIST:
        return Receiver(f"idx({whole.name})", INT)
    return Receiver(f"{'key' if whole.type.kind is Kind.MAP else 'value'}({whole.name})", whole.type.parts[0])


def value_receiver(whole: Column | Receiver) -> Receiver:
    return Receiver(f"value({whole.name})", whole.type.parts[-1])


def contained_receiver(column: Column, is_key: bool) -> Receiver:
    """For the right side of CONTAINS or CONTAINS KEY."""
    if is_key and column.type.kind is not Kind.MAP:
        raise InvalidRequest(f"CONTAINS KEY needs a map, which {described(column)} is not")
    if not column.type.is_collection:
        raise InvalidRequest(f"CONTAINS needs a collection, which {described(column)} is not")
    return key_receiver(column) if is_key else value_receiver(column)


def required(value: object, what: str) -> bytes:
    """Refuse null and unset."""
    if not isinstance(value, bytes):
        raise InvalidRequest(f"{what} cannot be {'null' if value is None else 'unset'}")
    return value
