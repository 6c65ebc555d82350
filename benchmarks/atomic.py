"""Atomic changes of one hot row beside plain writes, and reverse scans beside forward ones."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

import uvloop

from benchmarks.common import Times, check, client_of, scratch_cluster
from hypercell.bulk.kernels.tsv_write import measure as measure_cells
from hypercell.client.table import Table
from hypercell.model.cells import Cells
from hypercell.model.kernels.packing import Packer
from hypercell.model.scanspec import ScanSpec
from hypercell.model.schema import AccessGroup, Family, FamilyOptions, Schema
from hypercell_idl.rangeserver import Compaction
from tests.support.cluster import RealCluster

SCHEMA = Schema(
    (AccessGroup("default", (Family("f", FamilyOptions(max_versions=1)), Family("n", FamilyOptions(counter=True)))),)
)
SECONDS = 1.0  # for each rate
ROWS, BATCH = 1_000_000, 10_000

Results = dict[str, dict[str, list[float]]]


def measure(runs: int) -> Results:
    with scratch_cluster("--range-servers", "1") as cluster:
        return uvloop.run(_measure(cluster, runs))


async def _measure(cluster: RealCluster, runs: int) -> Results:
    async with client_of(cluster) as client:
        for path in ("/hot", "/long"):
            await client.create_table(path, SCHEMA)
        return await _hot_row(await client.table("/hot"), runs) | await _scans(await client.table("/long"), runs)


async def _rate(call: Callable[[int], Awaitable[object]], clients: int) -> float:
    async def repeat(client: int) -> int:
        done = 0
        while time.perf_counter() < started + SECONDS:
            await call(client)
            done += 1
        return done

    started = time.perf_counter()
    return sum(await asyncio.gather(*map(repeat, range(clients)))) / (time.perf_counter() - started)


async def _hot_row(table: Table, runs: int) -> Results:
    totals: list[int] = []
    values: dict[int, int] = {}

    def cell(client: int, value: int) -> Awaitable[Cells]:
        return table.pack(lambda packer: packer.add(b"row", b"f", b"%d" % client, b"%d" % value))

    async def put(client: int) -> None:
        values[client] = values.get(client, 0) + 1
        await table.write(await cell(client, values[client]))

    async def swap(client: int) -> None:
        old, values[client] = values[client], values[client] + 1
        swapped = await table.check_and_put(b"row", b"f", b"%d" % client, b"%d" % old, await cell(client, old + 1))
        check(swapped, "a check of a client's own column failed")

    async def increment(_client: int) -> None:
        totals.append(await table.increment(b"row", b"n", b""))

    results: Results = {}
    for name, call in [("put", put), ("check_and_put", swap), ("increment", increment)]:
        results[f"{name} on one row, calls/s"] = {
            label: [await _rate(call, clients) for _ in range(runs)]
            for label, clients in [("1 client", 1), ("64 clients", 64)]
        }
    check(sorted(totals) == list(range(1, len(totals) + 1)), "the totals are not 1, 2, 3...")
    return results


def _scattered_rows(first: int, packer: Packer) -> None:
    for number in range(first, first + BATCH):
        packer.add(row := b"%010d" % (number * 7919 % ROWS), b"f", b"", row)


async def _scans(table: Table, runs: int) -> Results:
    for first in range(0, ROWS, BATCH):
        await table.write(await table.pack(partial(_scattered_rows, first)))
        if first + BATCH in (ROWS // 2, ROWS * 9 // 10):
            await table.compact(Compaction.MINOR)

    async def milliseconds(spec: ScanSpec, repeats: int) -> float:
        with (times := Times()).measure():
            for _ in range(repeats):
                cells = sum([measure_cells(page.packed)[0] async for page in table.scan(spec)])
                check(cells == (spec.row_limit or ROWS), f"a scan gave {cells} cells")
        return 1000 * times[0] / repeats

    await milliseconds(ScanSpec(), 1)  # fills the block cache
    return {
        f"{name}, ms": {
            label: [await milliseconds(ScanSpec(row_limit=limit, reverse=reverse), repeats) for _ in range(runs)]
            for label, reverse in [("forward", False), ("reverse", True)]
        }
        for name, limit, repeats in [("LIMIT 1", 1, 500), ("LIMIT 100", 100, 500), (f"scan of {ROWS:,} rows", 0, 1)]
    }


if __name__ == "__main__":
    for row, columns in measure(3).items():
        figures = (
            f"{label} {sorted(runs)[1]:.5g} ({min(runs):.5g} to {max(runs):.5g})" for label, runs in columns.items()
        )
        print(f"{row}: {'; '.join(figures)}")
