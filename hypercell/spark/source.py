"""The entry point of the Spark data source."""

from __future__ import annotations

from pyspark.sql.datasource import DataSource, DataSourceArrowWriter, DataSourceReader, DataSourceStreamReader
from pyspark.sql.types import StructType

from hypercell.spark.options import FORM, SCAN, TYPED_SCAN, TYPED_WRITE, WRITE, Options
from hypercell.spark.reader import FilteringReader, Reader, default_schema
from hypercell.spark.typed_reader import FilteringTypedReader, TypedReader, table_schema
from hypercell.spark.typed_writer import TypedWriter
from hypercell.spark.writer import Writer


class HypercellSource(DataSource):
    @classmethod
    def name(cls) -> str:
        return "hypercell"

    def schema(self) -> StructType:
        if table := Options(self.options, SCAN, FORM).typed_definition():
            return table_schema(Options(self.options, TYPED_SCAN), table)
        return default_schema(Options(self.options, SCAN, FORM))

    def reader(self, schema: StructType) -> DataSourceReader:
        options = Options(self.options, SCAN, FORM)
        filters = options.of(FORM).get("single_query")
        if options.typed_definition():
            return (FilteringTypedReader if filters else TypedReader)(Options(self.options, TYPED_SCAN), schema)
        return (FilteringReader if filters else Reader)(options, schema)

    def streamReader(self, schema: StructType) -> DataSourceStreamReader:
        raise ValueError('to stream the changes of a table, use the format "hypercell_changes"')

    def writer(self, schema: StructType, overwrite: bool) -> DataSourceArrowWriter:
        if overwrite:
            raise ValueError('data is added to a table, so use mode("append"); to replace it all, TRUNCATE it first')
        if table := Options(self.options, WRITE, TYPED_WRITE).typed_definition():
            return TypedWriter(Options(self.options, TYPED_WRITE), schema, table)
        return Writer(Options(self.options, WRITE), schema)
