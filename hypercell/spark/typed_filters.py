"""Turns Spark's filters into conditions of CQL. These let through every row that Spark wants, and Spark tests again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from pyspark.sql import datasource as spark
from pyspark.sql.types import StructType

from hypercell.api.cql_parameters import serialize
from hypercell.cql.errors import InvalidRequest
from hypercell.cql.syntax import quote_name
from hypercell.model.data_types import Kind
from hypercell.model.typed_schema import Column, TypedTable
from hypercell.spark.schemas import column_type

Condition = tuple[str, Any]  # with one marker, and its value
Relation = tuple[str, Any]  # an operator and its operand

MAX_COMBINATIONS = 10_000  # of the values of all IN conditions
MAX_OPERAND_BYTES = 1024

_OPERATORS: dict[type, str] = {
    spark.EqualTo: "=",
    spark.EqualNullSafe: "=",
    spark.GreaterThan: ">",
    spark.GreaterThanOrEqual: ">=",
    spark.LessThan: "<",
    spark.LessThanOrEqual: "<=",
}
_INTEGERS = Kind.TINYINT, Kind.SMALLINT, Kind.INT, Kind.BIGINT, Kind.COUNTER
_SAME_ORDER = {*_INTEGERS, Kind.ASCII, Kind.TEXT, Kind.BLOB, Kind.DATE, Kind.TIMESTAMP, Kind.FLOAT, Kind.DOUBLE}
_SAME_EQUALITY = {*_SAME_ORDER, Kind.BOOLEAN, Kind.UUID, Kind.TIMEUUID}
_FIRST_SURROGATE = 0xD800


def conditions_for(filters: Iterable[spark.Filter], table: TypedTable, schema: StructType) -> list[Condition]:
    """CQL allows a column one = or IN, or else one bound on each side."""
    by_column: dict[Column, dict[str, Relation]] = {}  # then by =, IN, < or >
    for test in filters:
        name, *nested = getattr(test, "attribute", (None,))
        column = table.by_name.get(name or "")
        if column and not nested and name in schema.names and schema[name].dataType == column_type(column.type):
            for operator, value in _relations(test, column.type.kind):
                if all(_is_exact(column, each) for each in (value if operator == "IN" else [value])):
                    by_column.setdefault(column, {}).setdefault(operator.rstrip("=") or "=", (operator, value))
    chosen, combinations = dict[Column, list[Relation]](), 1
    for column, found in by_column.items():
        if "=" in found:
            chosen[column] = [found["="]]
        elif "IN" in found and combinations * len(found["IN"][1]) <= MAX_COMBINATIONS:
            chosen[column], combinations = [found["IN"]], combinations * len(found["IN"][1])
        elif bounds := [found[side] for side in "<>" if side in found]:
            chosen[column] = bounds
    columns = _allowed_together({column: relations[0][0] for column, relations in chosen.items()}, table)
    return [(f"{quote_name(each.name)} {operator} ?", value) for each in columns for operator, value in chosen[each]]


def _allowed_together(operators: dict[Column, str], table: TypedTable) -> list[Column]:
    """CQL refuses IN on the partition key in a query that uses an index. Whole keys win, and else the index."""
    listed = [column for column in table.partition_key if operators.get(column) == "IN"]
    if not (listed and any(map(table.indexes_on, operators))):
        return [*operators]
    if all(operators.get(column) in ("=", "IN") for column in table.partition_key):
        return [*table.partition_key]
    return [column for column in operators if column not in listed]


def _relations(test: spark.Filter, kind: Kind) -> Iterator[Relation]:
    value, operator = getattr(test, "value", None), _OPERATORS.get(type(test))
    if isinstance(test, spark.In) and kind in _SAME_EQUALITY:
        if listed := [each for each in test.value if each is not None]:
            yield "IN", listed
    elif isinstance(test, spark.StringStartsWith) and kind in (Kind.ASCII, Kind.TEXT) and value:
        yield ">=", value
        if (last := ord(value[-1]) + 1) < _FIRST_SURROGATE:
            yield "<", value[:-1] + chr(last)
    elif operator and kind in (_SAME_EQUALITY if operator == "=" else _SAME_ORDER):
        # A time is cut to a millisecond, which moves it earlier.
        yield "<=" if operator == "<" and kind is Kind.TIMESTAMP else operator, value


def _is_exact(column: Column, value: Any) -> bool:
    """CQL tells 0.0 from -0.0, and Spark does not. A key cannot be empty, and a time must say its zone."""
    if isinstance(value, float) and (value == 0 or value != value):
        return False
    if isinstance(value, datetime) and value.tzinfo is None:
        return False
    try:
        return 0 < len(serialize(column.type, value) or b"") <= MAX_OPERAND_BYTES
    except InvalidRequest:
        return False
