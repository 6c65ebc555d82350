"""What the tests and the benchmark of Arrow, Spark and Hadoop streaming share."""

import csv
import os
import sys
from collections import defaultdict
from contextlib import contextmanager
from unittest import mock

import pyarrow as pa
import pyarrow.csv

# A flight's row key ends in the airport that it left from.
DELAYS_SQL = """SELECT right(row, 3) AS airport, avg("actual:dep_delay") FROM flights GROUP BY airport"""
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def mean_delays(path):
    """Return the mean departure delay by airport, from the text of the flights file and with no Arrow."""
    delays = defaultdict(list)
    with open(path, newline="") as file:
        for flight in csv.DictReader(file, delimiter="\t"):
            if flight["actual:dep_delay"]:
                delays[flight["#flight"][-3:]].append(int(flight["actual:dep_delay"]))
    return {airport: sum(minutes) / len(minutes) for airport, minutes in delays.items()}


def read_flights(path):
    nulls = pyarrow.csv.ConvertOptions(strings_can_be_null=True, null_values=[""])
    return pyarrow.csv.read_csv(path, parse_options=pyarrow.csv.ParseOptions(delimiter="\t"), convert_options=nulls)


def duckdb_delays(table):
    import duckdb

    with duckdb.connect() as duck:
        columns = {"actual:dep_delay": pa.int32()}
        duck.register("flights", table.scan_arrow(wide=True, text=True, columns=columns, types=columns))
        return dict(duck.sql(DELAYS_SQL).fetchall())


def spark_delays(spark, table, **where):
    from hypercell.spark import read

    flights = read(spark, table, schema="row string, `actual:dep_delay` int", **where)
    return dict(
        flights.selectExpr("right(row, 3) airport", "`actual:dep_delay` delay").groupBy("airport").avg().collect()
    )


def cql_delays(keyspace):
    """The mean in CQL of whole numbers is whole, and an airport's flights are in twelve partitions."""
    query = "SELECT cast(sum(dep_delay) AS double) / count(dep_delay) FROM flights WHERE origin = ? AND month IN ?"
    airports = {row.origin for row in keyspace.cql("SELECT DISTINCT origin, month FROM flights")}
    return {airport: keyspace.cql(query, [airport, range(1, 13)]).one()[0] for airport in airports}


def typed_duckdb_delays(table):
    import duckdb

    with duckdb.connect() as duck:
        duck.register("flights", table.scan_arrow(columns=["origin", "dep_delay"]))
        return dict(duck.sql("SELECT origin, avg(dep_delay) FROM flights GROUP BY origin").fetchall())


def typed_spark_delays(spark, table, **where):
    from hypercell.spark import read

    return dict(read(spark, table, columns=["origin", "dep_delay"], **where).groupBy("origin").avg().collect())


@contextmanager
def spark_session(scratch):
    """A driver and two executors, each a process of its own, on loopback. A task may be tried twice."""
    import pyspark
    from pyspark.sql import SparkSession

    environment = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "SPARK_HOME": str(_home(scratch, os.path.dirname(pyspark.__file__))),
        "SPARK_SCALA_VERSION": "2.13",
        "PYSPARK_PYTHON": sys.executable,
    }
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
        "spark.master.rest.enabled": "false",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.task.maxFailures": "2",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
        "spark.local.dir": str(scratch),
    }
    with mock.patch.dict(os.environ, environment):
        spark = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
        gateway = spark.sparkContext._gateway
        try:
            yield spark
        finally:
            spark.stop()
            gateway.shutdown()
            gateway.proc.stdin.close()
            gateway.proc.wait(60)


def _home(scratch, installed):
    """Spark's workers write below its home, so it gets one in `scratch`."""
    (home := scratch / "home").mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(os.path.join(installed, name))
    return home
