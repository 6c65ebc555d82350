"""Arrow in and out, DuckDB and Spark, on the file that examples/fetch_flights.py writes.

The cluster has one range server and the default settings. Each time is that of one call, from the application's side.
The first read follows a restart, so it decodes every block; the others find the blocks cached.
"""

import argparse
import hashlib
import math
import tempfile
from collections import defaultdict
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

import hypercell
from benchmarks.common import Times, check, scratch_cluster
from tests.support import analytics, flights
from tests.support.tools import TOOLS


def digest(cells: pa.Table) -> tuple[int, str]:
    """The same as `flights.expected_digest` gives."""
    hashed = hashlib.sha256()
    for batch in cells.to_batches():
        lines = pc.binary_join_element_wise(batch["row"], b"\t", batch["column"], b"\t", batch["value"], b"\n", b"")
        hashed.update(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])
    return len(cells), hashed.hexdigest()


def check_delays(found: dict[str, float], expected: dict[str, float], who: str) -> None:
    same = found.keys() == expected.keys() and all(math.isclose(found[key], expected[key]) for key in found)
    check(same, f"{who} gives {found}, and the file {expected}")


def measure_once(file: Path, expected: tuple[int, str], times: dict[str, Times], with_spark: bool) -> None:
    delays, source = analytics.mean_delays(file), analytics.read_flights(file)
    with scratch_cluster("--monitor-port=0") as cluster:
        with hypercell.connect(dir=cluster.dir) as db:
            db.execute(flights.CREATE.format("flights", "").removesuffix(";"))
            with times["load_arrow, wide"].measure():
                db.table("flights").load_arrow(source, key="#flight")
        cluster.down()
        cluster.up()
        with hypercell.connect(dir=cluster.dir) as db:
            table = db.table("flights")
            for label in ("to_arrow, first read", "to_arrow", "to_arrow", "to_arrow"):
                cells = None
                with times[label].measure():
                    cells = table.to_arrow()
                check(digest(cells) == expected, label)
            with times["scan_arrow"].measure():
                count = sum(map(len, table.scan_arrow()))
            check(count == len(cells), "scan_arrow")
            with times["to_arrow, wide"].measure():
                wide = table.to_arrow(wide=True)
            rows = source.rename_columns({"#flight": "row"}).sort_by("row").select(wide.schema.names)
            check(wide.num_columns == source.num_columns and wide.cast(rows.schema) == rows, "the wide form")
            with times["DuckDB"].measure():
                found = analytics.duckdb_delays(table)
            check_delays(found, delays, "DuckDB")
            db.execute("CREATE TABLE copied LIKE flights")
            with times["load_arrow, long"].measure():
                db.table("copied").load_arrow(cells)
            check(db.table("copied").to_arrow() == cells, "the copy")
        if with_spark:
            with tempfile.TemporaryDirectory() as scratch, analytics.spark_session(Path(scratch)) as spark:
                for label in ("Spark, first job", "Spark"):
                    with times[label].measure():
                        found = analytics.spark_delays(spark, "flights", dir=cluster.dir)
                    check_delays(found, delays, "Spark")
            print("mean delays, as the file, DuckDB and Spark give them:", delays)


def measure(runs: int) -> dict[str, dict[str, list[float]]]:
    """The rates of the Arrow calls, for `make bench`."""
    file, times = TOOLS / "flights.tsv", defaultdict[str, Times](Times)
    expected = flights.expected_digest(file)
    for _ in range(runs):
        measure_once(file, expected, times, with_spark=False)
    rates = {label: [expected[0] / each for each in seconds] for label, seconds in times.items() if "arrow" in label}
    return {label: {"Cells a second": figures} for label, figures in rates.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--spark", action="store_true", help="also run a Spark job, in the last run")
    arguments = parser.parse_args()
    times: dict[str, Times] = defaultdict(Times)
    expected = flights.expected_digest(arguments.file)
    for run in range(1, arguments.runs + 1):
        measure_once(arguments.file, expected, times, arguments.spark and run == arguments.runs)
    for label, seconds in times.items():
        rate = f"; {expected[0] / seconds.median / 1e6:.1f} million cells a second" if "arrow" in label else ""
        print(f"{label}: {seconds}{rate}")


if __name__ == "__main__":
    main()
