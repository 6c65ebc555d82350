"""The flights from Parquet into a typed table and back into pandas, and their mean delays in CQL, DuckDB and Spark.

The cluster has one range server and the default settings. Each time is that of one call, from the application's side.
The first read follows a restart, so it decodes every block; the others find the blocks cached.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

import hypercell
from benchmarks.analytics import check_delays
from benchmarks.common import Times, check, scratch_cluster
from tests.cql.oracle import REPLICATION
from tests.support import analytics, flights
from tests.support.tools import TOOLS


def in_order(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sort_values(flights.TYPED_ORDER, ignore_index=True)


def measure_once(parquet: Path, delays: dict[str, float], times: dict[str, Times], with_spark: bool) -> None:
    source = pq.read_table(parquet)
    expected = in_order(pd.read_parquet(parquet))
    with scratch_cluster("--monitor-port=0") as cluster:
        with hypercell.connect(dir=cluster.dir) as root:
            root.cql(f"CREATE KEYSPACE air WITH {REPLICATION}")
            db = root.namespace("air")
            table, copy = (db.create_table(name, parquet, **flights.TYPED_KEY) for name in ("flights", "copy"))
            with times["load_file, Parquet"].measure():
                table.load_file(parquet)
            with times["load_arrow"].measure():
                copy.load_arrow(source)
            for label in ("to_arrow, just loaded",) * 2:
                with times[label].measure():
                    back = copy.to_arrow()
                check(len(back) == len(source), label)
        cluster.down()
        cluster.up()
        with hypercell.connect(dir=cluster.dir, namespace="air") as db:
            table = db.typed_table("flights")
            for label in ("to_arrow, first read", "to_arrow", "to_arrow", "to_arrow"):
                with times[label].measure():
                    back = table.to_arrow(columns=source.column_names)
            with times["to_arrow and to_pandas"].measure():
                frame = table.to_arrow(columns=source.column_names).to_pandas()
            check(back.schema == source.schema and in_order(frame).equals(expected), "the frame that came back")
            with times["count"].measure():
                count = table.count()
            check(count == len(source), "count")
            with times["mean delays, CQL"].measure():
                found = analytics.cql_delays(db)
            check_delays(found, delays, "CQL")
            with times["mean delays, DuckDB"].measure():
                found = analytics.typed_duckdb_delays(table)
            check_delays(found, delays, "DuckDB")
        if with_spark:
            with tempfile.TemporaryDirectory() as scratch, analytics.spark_session(Path(scratch)) as spark:
                check_delays(analytics.typed_spark_delays(spark, "air/flights", dir=cluster.dir), delays, "Spark")
            print("mean delays, as the file, CQL, DuckDB and Spark give them:", delays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", default=TOOLS / "flights.tsv")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--spark", action="store_true", help="also run a Spark job, in the last run")
    options = parser.parse_args()
    source, times = flights.typed_flights(options.file), defaultdict[str, Times](Times)
    delays = analytics.mean_delays(options.file)
    with tempfile.TemporaryDirectory() as scratch:
        pq.write_table(source, parquet := Path(scratch) / "flights.parquet")
        for run in range(options.runs):
            measure_once(parquet, delays, times, options.spark and run == options.runs - 1)
    print(f"{len(source):,} rows of {source.num_columns} columns; millions of rows a second, in each run:")
    for label, seconds in times.items():
        print(f"{label:24}", *(f"{len(source) / each / 1e6:6.2f}" for each in seconds))


if __name__ == "__main__":
    main()
