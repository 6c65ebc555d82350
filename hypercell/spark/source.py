"""The entry point of the Spark data source."""

from __future__ import annotations

from pyspark.sql.datasource import DataSource, DataSourceArrowWriter, DataSourceReader
from pyspark.sql.types import StructType

from hypercell.spark.options import FORM, SCAN, WRITE, Options
from hypercell.spark.reader import FilteringReader, Reader, default_schema
from hypercell.spark.writer import Writer


class HypercellSource(DataSource):
    @classmethod
    def name(cls) -> str:
        return "hypercell"

    def schema(self) -> StructType:
        return default_schema(Options(self.options, SCAN, FORM))

    def reader(self, schema: StructType) -> DataSourceReader:
        options = Options(self.options, SCAN, FORM)
        return (FilteringReader if options.of(FORM).get("single_query") else Reader)(options, schema)

    def writer(self, schema: StructType, overwrite: bool) -> DataSourceArrowWriter:
        if overwrite:
            raise ValueError('cells are added to a table, so use mode("append"); to replace one, drop and create it')
        return Writer(Options(self.options, WRITE), schema)
