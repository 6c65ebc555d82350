"""Start-up, LOAD DATA and an indexed query, on the file that examples/fetch_flights.py writes.

With --formats, it times only LOAD DATA, of that file as it is and in other formats.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet
import uvloop

from benchmarks.common import Times, check, client_of, scratch_cluster
from hypercell.model.scanspec import Column, Match, Pattern, Predicate, ScanSpec
from tests.support import analytics, flights
from tests.support.cluster import RealCluster

VARIANTS = {"no index": "", "index": ", INDEX plan"}
PLANES = 11


async def query_planes(cluster: RealCluster, planes: dict[bytes, list[bytes]], times: Times) -> None:
    async with client_of(cluster) as client:
        table, tail = await client.table("/flights"), Pattern(Match.EXACT, b"tailnum")
        for plane, rows in planes.items():
            # With an index the predicate picks rows, and with none it picks cells; the selector evens that out.
            selected = (Column("plan", tail),) if table.schema.families[-1].value_index else ()
            spec = ScanSpec(columns=selected, predicates=(Predicate("plan", tail, Pattern(Match.EXACT, plane)),))
            with times.measure():
                pages = [page async for page in table.scan(spec)]
            check([cell.row for page in pages for cell in page.unpack()] == rows, f"the flights of {plane!r}")


def first_planes(path: Path) -> dict[bytes, list[bytes]]:
    header, *lines = (line.split(b"\t") for line in path.read_bytes().splitlines())
    at = header.index(b"plan:tailnum")
    return {first[at]: sorted(line[0] for line in lines if line[at] == first[at]) for first in lines[:PLANES]}


def converted(file: Path, folder: Path) -> dict[str, Path]:
    table = analytics.read_flights(file).rename_columns({"#flight": "flight"})
    pyarrow.csv.write_csv(table, folder / "flights.csv")
    pyarrow.parquet.write_table(table, folder / "flights.parquet")
    return {"TSV": file, "CSV": folder / "flights.csv", "Parquet": folder / "flights.parquet"}


def timed_load(programs: Path, file: Path, times: Times, expected: tuple[int, str] | None) -> None:
    """`programs` is the folder that has `hypercell` and `hsh`. Each load has a new cluster."""
    with tempfile.TemporaryDirectory() as directory:

        def run(program: str, *arguments: str) -> bytes:
            command = [programs / program, *arguments, "--dir", directory]
            return subprocess.run(command, check=True, capture_output=True, cwd=directory).stdout

        try:
            run("hypercell", "up", "--detach", "--thrift-port=0", "--monitor-port=0")
            run("hsh", "-e", flights.CREATE.format("flights", ""))
            with times.measure():
                run("hsh", "-e", f"LOAD DATA INFILE '{file.resolve()}' INTO TABLE flights")
            if expected:
                check(flights.digest(run("hsh", "-e", "SELECT * FROM flights")) == expected, f"the cells of {file}")
        finally:
            run("hypercell", "down")


def compare_formats(file: Path, runs: int, baseline: Path | None) -> None:
    """The runs take turns, so that a change in the machine's load falls on all alike."""
    expected, own = flights.expected_digest(file), Path(sys.executable).parent
    with tempfile.TemporaryDirectory() as folder:
        loads = {"TSV, baseline": (baseline.absolute(), file)} if baseline else {}
        loads |= {name: (own, path) for name, path in converted(file, Path(folder)).items()}
        times = {name: Times() for name in loads}
        for run in range(runs):
            for name, (programs, path) in loads.items():
                timed_load(programs, path, times[name], None if run else expected)
    first = next(iter(times.values())).median
    for name, taken in times.items():
        print(f"LOAD DATA, {name}: {taken}; {taken.median / first:.2f} times the first")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--formats", action="store_true", help="compare loads of TSV, CSV and Parquet")
    parser.add_argument(
        "--baseline", type=Path, metavar="BIN", help="with --formats, another build's hsh and hypercell"
    )
    arguments = parser.parse_args()
    if arguments.formats:
        compare_formats(arguments.file, arguments.runs, arguments.baseline)
        return
    expected, planes = flights.expected_digest(arguments.file), first_planes(arguments.file)
    starts, restarts, selects = Times(), Times(), Times()
    loads, cold, warm = ({name: Times() for name in VARIANTS} for _ in range(3))
    for run in range(arguments.runs):
        for name, index in VARIANTS.items():
            with scratch_cluster() as cluster:
                cluster.down()
                with starts.measure():
                    cluster.up()
                cluster.hsh(flights.CREATE.format("flights", index))
                with loads[name].measure():
                    cluster.hsh(f"LOAD DATA INFILE '{arguments.file}' INTO TABLE flights;")
                cluster.kill_all()
                with restarts.measure():
                    cluster.up()
                uvloop.run(query_planes(cluster, planes, cold[name]))
                uvloop.run(query_planes(cluster, planes, warm[name]))
                if run == 0:
                    with selects.measure():
                        check(flights.stored_digest(cluster, "flights") == expected, "SELECT * after kill -9")
    print(f"start: {starts}\nstart after kill -9: {restarts}\nSELECT * of {expected[0]:,} cells: {selects}")
    for what, times in (("LOAD DATA", loads), ("one plane, first time", cold), ("one plane, again", warm)):
        ratio = times["no index"].median / times["index"].median
        print(f"{what}: no index {times['no index']}; index {times['index']}; ratio {ratio:.2f}")


if __name__ == "__main__":
    main()
