"""A data source for PySpark, which the extra `spark` installs. What `__all__` names is public."""

from __future__ import annotations

import uuid
from weakref import WeakSet

from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql.types import StructType

from hypercell.spark.changes import ChangeSource
from hypercell.spark.source import HypercellSource

__all__ = ["read", "register"]

_registered: WeakSet[SparkSession] = WeakSet()


def register(spark: SparkSession) -> None:
    """Let this session read and write the format "hypercell", and stream the format "hypercell_changes"."""
    if spark not in _registered:
        spark.dataSource.register(HypercellSource)
        spark.dataSource.register(ChangeSource)
        spark.conf.set("spark.sql.python.filterPushdown.enabled", "true")
        _registered.add(spark)


def read(
    spark: SparkSession,
    table: str,
    *,
    schema: StructType | str | None = None,
    where: Column | str | None = None,
    **options: object,
) -> DataFrame:
    """Return a table's records that meet `where`, of which the range servers test as much as they can."""
    register(spark)
    given = {name: ",".join(value) if isinstance(value, list | tuple) else value for name, value in options.items()}
    reader = spark.read.format("hypercell").options(**{name: str(v) for name, v in given.items() if v is not None})
    if schema is not None:
        reader = reader.schema(schema)
    if where is None:
        return reader.load(table)
    # Spark caches one plan per `load` of a Python source, and reuses it for every scan, even with other filters. It
    # pushes no filter below an `observe`, so adding one gives all scans of this load the same filters.
    filtered = reader.option("single_query", "true").load(table).filter(where)
    return filtered.observe(f"hypercell-{uuid.uuid4().hex}", functions.count(functions.lit(1)))
