"""A delete of a prefix against the number of its rows, the reads that then cross it, and counts.

The rows are in cell stores. Each read runs before any compaction has purged them, which the benchmark checks.
"""

import argparse
from collections.abc import Awaitable
from functools import partial
from typing import TypeVar

import uvloop

from benchmarks.common import Times, check, client_of, scratch_cluster
from hypercell.client.client import Client
from hypercell.client.count import count_rows
from hypercell.client.table import Table
from hypercell.model.cells import Flag
from hypercell.model.kernels.packing import Packer
from hypercell.model.scanspec import RowInterval, ScanSpec
from hypercell.model.schema import AccessGroup, Family, Schema
from hypercell_idl.rangeserver import Compaction
from tests.support.cluster import RealCluster

T = TypeVar("T")

SCHEMA = Schema((AccessGroup("default", (Family("f"),)),))
BATCH = 20_000
RUNS = 5
STEPS = ("count", "delete", "scan across", "reverse scan", "row deletes")


async def timed(times: Times, work: Awaitable[T]) -> T:
    with times.measure():
        return await work


def add_rows(numbers: range, flag: Flag, packer: Packer) -> None:
    for number in numbers:
        packer.add(b"m%09d" % number, b"f", b"", b"value", None, flag)


async def write_rows(table: Table, rows: int, flag: Flag) -> None:
    for first in range(0, rows, BATCH):
        await table.write(await table.pack(partial(add_rows, range(first, min(first + BATCH, rows)), flag)))


async def keys(table: Table, spec: ScanSpec) -> list[bytes]:
    return [cell.row async for page in table.scan(spec) for cell in page.unpack()]


async def measure(client: Client, rows: int) -> dict[str, Times]:
    times = {step: Times() for step in STEPS}
    await client.create_table("/t", SCHEMA)
    table = await client.table("/t")
    await table.write(await table.pack(lambda packer: [packer.add(row, b"f") for row in (b"a", b"z")]))
    await write_rows(table, rows, Flag.INSERT)
    await table.compact(Compaction.MAJOR)
    await client.create_snapshot("/full", "/t")
    for _ in range(RUNS):
        await client.clone_snapshot("/full", "/t", replace=True)
        await table.delete_rows([RowInterval.prefix(b"none")])  # so that the connection and the log are open
        check(await timed(times["count"], count_rows(table, ScanSpec())) == rows + 2, "the count")
        await timed(times["delete"], table.delete_rows([RowInterval.prefix(b"m")]))
        check(await timed(times["scan across"], keys(table, ScanSpec())) == [b"a", b"z"], "the scan")
        check(await timed(times["reverse scan"], keys(table, ScanSpec(reverse=True))) == [b"z", b"a"], "the reverse")
        (report,) = (await client.survey()).tables
        check(report.contents.cells >= rows, "the rows were purged before they were read")
    await client.clone_snapshot("/full", "/t", replace=True)
    await timed(times["row deletes"], write_rows(table, rows, Flag.DELETE_ROW))
    await client.drop_snapshot("/full")
    await client.drop_table("/t")
    return times


async def run(cluster: RealCluster, most_rows: int) -> None:
    print(f"{'rows':>12}" + "".join(f"{step:>14}" for step in STEPS) + f"   (ms; medians of {RUNS}, but the last)")
    async with client_of(cluster) as client:
        for rows in (most_rows // 1000, most_rows // 100, most_rows // 10, most_rows):
            times = await measure(client, rows)
            print(f"{rows:>12,}" + "".join(f"{1000 * times[step].median:>14.2f}" for step in STEPS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="the most; three smaller tables are measured too")
    rows = parser.parse_args().rows
    with scratch_cluster("--range-servers", "1") as cluster:
        uvloop.run(run(cluster, rows))


if __name__ == "__main__":
    main()
