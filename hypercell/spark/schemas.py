"""Maps between Spark's types and Arrow's, and from CQL's to Spark's."""

from __future__ import annotations

from typing import Any

import pyarrow as pa
from pyspark.sql import types

from hypercell.bulk.typed.arrow_types import field_names, plain_type
from hypercell.model.data_types import DataType, Kind

_ARROW_TYPES: dict[types.DataType, Any] = {
    types.BinaryType(): pa.binary(),
    types.StringType(): pa.string(),
    types.BooleanType(): pa.bool_(),
    types.ByteType(): pa.int8(),
    types.ShortType(): pa.int16(),
    types.IntegerType(): pa.int32(),
    types.LongType(): pa.int64(),
    types.FloatType(): pa.float32(),
    types.DoubleType(): pa.float64(),
    types.DateType(): pa.date32(),
    types.TimestampType(): pa.timestamp("us", "UTC"),
    types.TimestampNTZType(): pa.timestamp("us"),
    types.NullType(): pa.null(),
}
_SPARK_TYPES = {arrow: spark for spark, arrow in _ARROW_TYPES.items()}
_NOT_PLAIN: dict[Kind, types.DataType] = {
    **dict.fromkeys([Kind.DURATION, Kind.TIME, Kind.TIMEUUID, Kind.UUID], types.StringType()),
    Kind.DECIMAL: types.DecimalType(38, 18),
    Kind.TIMESTAMP: types.TimestampType(),
    Kind.VARINT: types.DecimalType(38, 0),
}


def arrow_schema(schema: types.StructType) -> pa.Schema:
    return pa.schema(
        [pa.field(field.name, _arrow_type(field.dataType, field.name), field.nullable) for field in schema.fields]
    )


def spark_schema(schema: pa.Schema) -> types.StructType:
    return types.StructType(
        [types.StructField(field.name, _SPARK_TYPES[field.type], field.nullable) for field in schema]
    )


def column_type(type: DataType) -> types.DataType:
    parts = [*map(column_type, type.parts)]
    if type.kind is Kind.MAP:
        return types.MapType(parts[0], parts[1])
    if type.kind in (Kind.TUPLE, Kind.USER):
        return types.StructType([*map(types.StructField, field_names(type), parts)])
    return types.ArrayType(parts[0]) if parts else _NOT_PLAIN.get(type.kind) or _SPARK_TYPES[plain_type(type)]


def _arrow_type(kind: types.DataType, name: str) -> Any:
    """`name` is the enclosing top-level field, for error messages."""
    match kind:
        case types.DecimalType():
            return pa.decimal128(kind.precision, kind.scale)
        case types.StringType():  # of any collation
            return pa.string()
        case types.DayTimeIntervalType():
            return pa.duration("us")
        case types.TimeType():
            return pa.time64("ns")
        case types.ArrayType():
            return pa.list_(pa.field("element", _arrow_type(kind.elementType, name), kind.containsNull))
        case types.MapType():
            values = pa.field("value", _arrow_type(kind.valueType, name), kind.valueContainsNull)
            return pa.map_(_arrow_type(kind.keyType, name), values)
        case types.StructType():
            return pa.struct([pa.field(each.name, _arrow_type(each.dataType, name), each.nullable) for each in kind])
    if kind not in _ARROW_TYPES:
        raise TypeError(f"the field '{name}' has the type {kind.simpleString()}, which a table cannot hold")
    return _ARROW_TYPES[kind]
