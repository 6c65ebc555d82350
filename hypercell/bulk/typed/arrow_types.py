"""The mapping between CQL's types and Arrow's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from hypercell.model import data_types as cql
from hypercell.model.data_types import DataType, Kind

NUMBERS = Kind.DECIMAL, Kind.VARINT  # of any size, so no decimal type of Arrow holds them all

_PLAIN: dict[Kind, Any] = {
    **dict.fromkeys([Kind.ASCII, Kind.TEXT, Kind.INET, *NUMBERS], pa.string()),
    **dict.fromkeys([Kind.BIGINT, Kind.COUNTER], pa.int64()),
    **dict.fromkeys([Kind.UUID, Kind.TIMEUUID], pa.uuid()),
    Kind.BLOB: pa.binary(),
    Kind.BOOLEAN: pa.bool_(),
    Kind.DATE: pa.date32(),
    Kind.DOUBLE: pa.float64(),
    Kind.DURATION: pa.month_day_nano_interval(),
    Kind.FLOAT: pa.float32(),
    Kind.INT: pa.int32(),
    Kind.SMALLINT: pa.int16(),
    Kind.TIME: pa.time64("ns"),
    Kind.TIMESTAMP: pa.timestamp("ms", "UTC"),
    Kind.TINYINT: pa.int8(),
}


def plain_type(type: DataType) -> Any:
    return arrow_type(type, lambda _: None)


def arrow_type(type: DataType, leaf: Callable[[Kind], Any]) -> Any:
    """`leaf` gives the Arrow type for a native type, or None for its plain one."""
    if not type.parts:
        chosen = leaf(type.kind)
        return _PLAIN[type.kind] if chosen is None else chosen
    parts = [arrow_type(part, leaf) for part in type.parts]
    if type.kind is Kind.MAP:
        return pa.map_(*parts)
    if type.kind in (Kind.TUPLE, Kind.USER):
        return pa.struct(zip(field_names(type), parts, strict=True))
    return pa.list_(parts[0], type.dimension) if type.dimension else pa.list_(parts[0])


def field_names(type: DataType) -> Sequence[str]:
    """A tuple's fields are named as in Spark."""
    return type.field_names or [f"_{number + 1}" for number in range(len(type.parts))]


def is_string(kind: Any) -> bool:
    return bool(kind in (pa.string(), pa.large_string(), pa.string_view()))


def is_bytes(kind: Any) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind)


def is_list(kind: Any) -> bool:
    return hasattr(kind, "value_field") and not pa.types.is_map(kind)


_BY_TYPE: dict[Any, DataType] = {
    **dict.fromkeys([pa.uint8(), pa.int16()], cql.SMALLINT),
    **dict.fromkeys([pa.uint16(), pa.int32()], cql.INT),
    **dict.fromkeys([pa.uint32(), pa.int64()], cql.BIGINT),
    **dict.fromkeys([pa.float16(), pa.float32()], cql.FLOAT),
    pa.bool_(): cql.BOOLEAN,
    pa.float64(): cql.DOUBLE,
    pa.int8(): cql.TINYINT,
    pa.uint64(): cql.VARINT,
}
_BY_TEST: list[tuple[Callable[[Any], bool], DataType]] = [
    (is_string, cql.TEXT),
    (is_bytes, cql.BLOB),
    (pa.types.is_date, cql.DATE),
    (pa.types.is_decimal, cql.DECIMAL),
    (pa.types.is_duration, cql.DURATION),
    (pa.types.is_interval, cql.DURATION),
    (pa.types.is_time, cql.TIME),
    (pa.types.is_timestamp, cql.TIMESTAMP),
]
_BY_EXTENSION = {"arrow.bool8": cql.BOOLEAN, "arrow.json": cql.TEXT, "arrow.uuid": cql.UUID}


def cql_type(kind: Any, keyspace: str, name: str) -> DataType:
    """Return the type for a new column, or raise ValueError. `name` is for the user type that a struct needs.

    Collections are frozen, since only then does an empty one differ from null.
    """
    if isinstance(kind, pa.BaseExtensionType):
        found = _BY_EXTENSION.get(kind.extension_name)
    elif pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        found = cql_type(kind.value_type, keyspace, name)
    elif pa.types.is_map(kind):
        key, value = cql_type(kind.key_type, keyspace, f"{name}_key"), cql_type(kind.item_type, keyspace, name)
        found = cql.map_of(key, value).freeze()
    elif is_list(kind):
        element, size = cql_type(kind.value_type, keyspace, name), getattr(kind, "list_size", 0)
        found = cql.vector_of(element, size) if size else cql.list_of(element).freeze()
    elif pa.types.is_struct(kind) and 0 < kind.num_fields == len({*kind.names}):
        fields = {field.name: cql_type(field.type, keyspace, f"{name}_{field.name}") for field in kind}
        as_tuple = cql.tuple_of(fields.values())
        found = as_tuple if field_names(as_tuple) == kind.names else cql.user_type(keyspace, name, fields).freeze()
    else:
        found = _BY_TYPE.get(kind) or next((type for matches, type in _BY_TEST if matches(kind)), None)
    if found is None:
        raise ValueError("it has only nulls, so its type is unknown" if kind == pa.null() else f"CQL has no {kind}")
    return found
