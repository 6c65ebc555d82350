"""A snapshot straight after LOAD DATA, and its restore, on the file that examples/fetch_flights.py writes.

Between the two, the cluster is killed, and the table is overwritten, split and compacted until it has none of its
old files. Then the restored table is backed up, and brought into a new cluster. Each copy must hold exactly the file.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import uvloop

from benchmarks.common import Times, check, client_of, scratch_cluster
from hypercell.backup.required_files import Survey, take_survey
from hypercell.catalog.contents import read_ranges
from hypercell.model.limits import MIB
from tests.support import flights
from tests.support.cluster import RealCluster, hypercell
from tests.support.waiting import eventually

SPLIT_SIZE = 48 * MIB
OVERWRITTEN_EVERY = 3  # rows


def hql(cluster: RealCluster, statements: str) -> None:
    outcome = cluster.hsh(statements, "--batch")
    check(outcome.returncode == 0, f"{statements} failed: {outcome.stderr!r}")


def command(*arguments: object) -> None:
    outcome = hypercell(*arguments)
    check(outcome.returncode == 0, f"hypercell {arguments[0]} failed: {outcome.stdout}{outcome.stderr}")


async def load_and_snapshot(cluster: RealCluster, file: Path, times: dict[str, Times]) -> None:
    async with client_of(cluster) as client:
        hql(cluster, f"{flights.CREATE.format('flights', '')} LOAD DATA INFILE '{file}' INTO TABLE flights;")
        with times["CREATE SNAPSHOT, straight after LOAD DATA"].measure():
            await client.create_snapshot("/loaded", "/flights")
        ranges = await read_ranges(client.cluster.catalog, (await client.table("/flights"))._locator.view.table)
    cluster.kill_all()
    print(f"{sum(bool(range.pins) for range in ranges)} of {len(ranges)} ranges still owed the snapshot a flush")


async def restore(cluster: RealCluster, times: dict[str, Times]) -> None:
    async with client_of(cluster) as client:
        with times["RESTORE TABLE"].measure():
            await client.clone_snapshot("/loaded", "/flights", replace=True)
        with times["CREATE SNAPSHOT, with nothing to flush"].measure():
            await client.create_snapshot("/quiet", "/flights")


async def survey(cluster: RealCluster) -> Survey:
    async with client_of(cluster) as client:
        return await take_survey(client.cluster)


def files_of(cluster: RealCluster, kind: str) -> set[str]:
    found = uvloop.run(survey(cluster))
    return {path for path in found.stores if any(rows.kind == kind for rows in found.users[path])}


def stored_files(cluster: RealCluster) -> set[str]:
    root = cluster.dir / "storage"
    return {str(path.relative_to(root)) for path in root.glob("tables/*/*")}


def spoil(cluster: RealCluster, file: Path, scratch: Path) -> None:
    header, *lines = file.read_bytes().splitlines()
    spoilt = (line.partition(b"\t")[0] + b"\t?" * header.count(b"\t") for line in lines[::OVERWRITTEN_EVERY])
    (scratch / "spoilt.tsv").write_bytes(b"\n".join([header, *spoilt, b""]))
    hql(cluster, f"LOAD DATA INFILE '{scratch / 'spoilt.tsv'}' INTO TABLE flights;")
    hql(cluster, f"DELETE * FROM flights WHERE ROW = '{lines[1].split()[0].decode()}'; COMPACT TABLE flights;")
    eventually(lambda: stored_files(cluster) == files_of(cluster, "table") | files_of(cluster, "snapshot"), 300)
    check(not files_of(cluster, "table") & files_of(cluster, "snapshot"), "the table still has an old file")
    check(len(files_of(cluster, "table")) > 4, "the table did not split")


def run(file: Path, expected: tuple[int, str], scratch: Path, times: dict[str, Times]) -> None:
    with scratch_cluster() as cluster:
        uvloop.run(load_and_snapshot(cluster, file, times))
        cluster.options = ("--set", f"range.split_size={SPLIT_SIZE}")
        cluster.up()
        spoil(cluster, file, scratch)
        check(flights.stored_digest(cluster, "flights") != expected, "the overwrites")
        cluster.down()
        cluster.options = ()
        cluster.up()
        uvloop.run(restore(cluster, times))
        check(flights.stored_digest(cluster, "flights") == expected, "SELECT * after RESTORE TABLE")
        hql(cluster, "COMPACT TYPE=MERGING TABLE flights;")
        for what in ("hypercell backup", "hypercell backup, again"):
            with times[what].measure():
                command("backup", "--dir", cluster.dir, scratch / "backups")
        with times["hypercell check"].measure():
            command("check", "--dir", cluster.dir)
    with scratch_cluster() as cluster:
        with times["hypercell restore"].measure():
            command("restore", "--dir", cluster.dir, scratch / "backups")
        check(flights.stored_digest(cluster, "flights") == expected, "SELECT * after hypercell restore")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    expected, times = flights.expected_digest(arguments.file), defaultdict[str, Times](Times)
    for _ in range(arguments.runs):
        with tempfile.TemporaryDirectory() as scratch:
            run(arguments.file.absolute(), expected, Path(scratch), times)
    print(f"each restore gave exactly the {expected[0]:,} cells of the file")
    for what, seconds in times.items():
        print(f"{what}: {seconds}")


if __name__ == "__main__":
    main()
