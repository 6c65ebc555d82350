"""Reads one partition for each range. The schema says which form is wanted, and which columns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import pyarrow as pa
from pyspark.sql.datasource import DataSourceReader, Filter, InputPartition
from pyspark.sql.types import StructType

from hypercell.api.analytics import ArrowOptions, arrow_scan
from hypercell.api.options import ScanOptions, scan_spec
from hypercell.bulk.arrow_scan import ArrowScan, Form
from hypercell.bulk.shapes import CELL_FIELDS, cell_schema, check_type, field_name
from hypercell.client.parallel import parts_of
from hypercell.spark.filters import Pushdown
from hypercell.spark.options import FORM, SCAN, Options
from hypercell.spark.schemas import arrow_schema, spark_schema


def default_schema(options: Options) -> StructType:
    """Timestamps are nanoseconds: Spark's own have microseconds, which would merge versions."""
    form = options.of(FORM)
    wide, text = form.get("wide", False), form.get("text", False)
    wanted = {**options.of(SCAN), "wide": wide, "text": text, "types": None if wide else {"timestamp": pa.int64()}}
    with options.connected() as (connection, table):
        return spark_schema(connection.run(arrow_scan(table, cast(ArrowOptions, wanted)).schema()))


class Reader(DataSourceReader):
    def __init__(self, options: Options, schema: StructType) -> None:
        self._options = options
        self._fields = arrow_schema(schema)
        scan, names = options.of(SCAN), schema.names
        self._wide = options.of(FORM).get("wide", not set(names) <= set(CELL_FIELDS))
        columns = [name for name in names if name != "row"]
        for field in self._fields:
            check_type(field.name, self._type_in_scan(field.name), field.type)
        if self._wide and columns:
            scan["columns"] = [name if ":" in name else f"{name}:" for name in columns]
        scan["keys_only"] = not columns if self._wide else "value" not in names
        self._spec = scan_spec(cast(ScanOptions, scan))
        # If the records are written back without their exact times, a cell's last record becomes its latest version.
        has_exact_times = "timestamp" in names and self._fields.field("timestamp").type == pa.int64()
        self._form = Form(self._wide, oldest_first=not (self._wide or has_exact_times or scan["keys_only"]))

    def partitions(self) -> list[InputPartition]:
        with self._options.connected() as (connection, table):
            return [InputPartition(part.within) for part in connection.run(parts_of(table, self._spec))]

    def read(self, partition: InputPartition) -> Iterator[Any]:
        if partition is None or partition.value is None:  # Spark's stand-in for no partitions
            return
        with self._options.connected() as (connection, table):
            scan = ArrowScan(table, replace(self._spec, within=partition.value), self._form, parallel=1)
            yield from connection.iterate(scan.batches(self._fields))

    def _type_in_scan(self, name: str) -> Any:
        if not self._wide:
            if name not in CELL_FIELDS:
                raise ValueError(f"the schema has the field '{name}', but a cell has only {', '.join(CELL_FIELDS)}")
            return cell_schema().field(name).type
        family, _, qualifier = name.encode().partition(b":")
        if name != "row" and name != (usual := field_name(family, qualifier)):
            raise ValueError(f"the wide form has no field '{name}'; the column of that name is '{usual}'")
        return pa.binary()


class FilteringReader(Reader):
    """Pushes filters down. Safe only if all scans of a load have the same filters; see `hypercell.spark.read`."""

    def pushFilters(self, filters: list[Filter]) -> list[Filter]:
        with self._options.connected() as (_, table):
            pushdown = Pushdown(self._spec, self._fields, table.schema, self._wide)
        left = [each for each in filters if not pushdown.enforce(each)]
        self._spec = pushdown.spec()
        return left
