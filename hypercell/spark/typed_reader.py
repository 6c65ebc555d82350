"""Reads a typed table, with one partition for each range. The schema says which columns are read, and as what."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql import types
from pyspark.sql.datasource import DataSourceReader, Filter, InputPartition

from hypercell.api.connection import BlockingConnection
from hypercell.api.typed_scan import TypedScan
from hypercell.cql.errors import InvalidRequest, shown
from hypercell.model.typed_schema import TypedTable
from hypercell.spark.options import TYPED_SCAN, Options
from hypercell.spark.schemas import arrow_schema, column_type
from hypercell.spark.typed_filters import conditions_for


def table_schema(options: Options, table: TypedTable) -> types.StructType:
    names = options.of(TYPED_SCAN).get("columns", table.by_name)
    if unknown := [name for name in names if name not in table.by_name]:
        raise InvalidRequest(f"{table.keyspace}.{table.name} has no column {shown(unknown[0])}")
    return types.StructType([types.StructField(name, column_type(table.by_name[name].type)) for name in names])


class TypedReader(DataSourceReader):
    def __init__(self, options: Options, schema: types.StructType) -> None:
        self._options, self._schema = options, schema
        self._where: str | None = None
        self._parameters: list[Any] = []

    def partitions(self) -> list[InputPartition]:
        with self._scan() as (connection, scan):
            return [InputPartition([span]) for span in connection.run(scan.spans())]

    def read(self, partition: InputPartition) -> Iterator[Any]:
        with self._scan() as (connection, scan):
            yield from connection.iterate(scan.batches(arrow_schema(self._schema), partition.value))

    @contextmanager
    def _scan(self) -> Iterator[tuple[BlockingConnection, TypedScan]]:
        wanted = {"columns": self._schema.names, "where": self._where, "parameters": self._parameters}
        with self._options.connected_typed() as (connection, table):
            yield connection, connection.run(table._scan(wanted))


class FilteringTypedReader(TypedReader):
    """Pushes filters down. Safe only if all scans of a load have the same filters; see `hypercell.spark.read`."""

    def pushFilters(self, filters: list[Filter]) -> list[Filter]:
        with self._options.connected_typed() as (connection, table):
            conditions = conditions_for(filters, connection.run(table._definition()), self._schema)
        self._where = " AND ".join(text for text, _ in conditions) or None
        self._parameters = [value for _, value in conditions]
        return filters
