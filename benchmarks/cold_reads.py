"""Reads of a table whose files are not in the page cache, and what they do to the reads of a table that is in memory.

The cold table is several times the range server's memory, and its pages are dropped again and again. One reader of the
warm table runs alone, then beside readers of single cold rows, and then beside a scan of the cold table.
"""

import argparse
import asyncio
import os
import random
import statistics
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import uvloop

import hypercell
from benchmarks.common import Times, check, scratch_cluster
from hypercell.model.kernels.packing import Packer
from hypercell.model.limits import MIB

VALUE_BYTES, BATCH_ROWS, WARM_ROWS = 1000, 1000, 1000
BUDGET_BYTES = 32 * MIB
COLD_READERS = 4
DROP_SECONDS = 0.05  # between two drops of the pages

Read = Callable[[], Awaitable[None]]


def _row(number: int) -> bytes:
    return b"%016d" % number


class Table:
    def __init__(self, table: hypercell.AsyncTable, rows: int) -> None:
        self._table, self._rows, self._rng = table, rows, random.Random(0)

    async def load(self) -> None:
        def fill(first: int, packer: Packer) -> None:
            for number in range(first, first + BATCH_ROWS):
                packer.add(_row(number), b"f", b"", _row(number) + self._rng.randbytes(VALUE_BYTES - 16))

        for first in range(0, self._rows, BATCH_ROWS):
            await self._table._table.write(await self._table._table.pack(partial(fill, first)))

    async def get(self) -> None:
        row = _row(self._rng.randrange(self._rows))
        check((await self._table.get(row))["f"].startswith(row), "a row")

    async def count(self) -> None:
        check(await self._table.count() == self._rows, "the count")


def _drop_pages(directory: Path) -> None:
    for path in directory.glob("storage/tables/*/*"):
        with suppress(FileNotFoundError), path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


async def _side_by_side(directory: Path, warm: Read, cold: list[Read], seconds: float) -> tuple[Times, Times]:
    """Return the time of each warm read, and of each cold one."""

    async def repeat(read: Read, times: Times) -> None:
        while time.monotonic() < deadline:
            with times.measure():
                await read()

    async def drop() -> None:
        await asyncio.to_thread(_drop_pages, directory)
        await asyncio.sleep(DROP_SECONDS)

    await drop()
    warm_times, cold_times, deadline = Times(), Times(), time.monotonic() + seconds
    await asyncio.gather(repeat(drop, Times()), repeat(warm, warm_times), *(repeat(each, cold_times) for each in cold))
    return warm_times, cold_times


def _latency(times: Times) -> str:
    p99 = statistics.quantiles(times, n=100, method="inclusive")[98]
    return f"{len(times):,} reads, {1000 * times.median:.2f} ms median, {1000 * p99:.2f} ms at the 99th"


async def _measure(directory: Path, rows: int, seconds: float) -> None:
    async with hypercell.connect_async(dir=directory) as db:
        await db.execute("CREATE TABLE cold (f)")
        await db.execute("CREATE TABLE warm (f)")
        cold, warm = Table(await db.table("cold"), rows), Table(await db.table("warm"), WARM_ROWS)
        await cold.load()
        await db.execute("COMPACT TYPE = MAJOR TABLE cold")
        await warm.load()
        alone, _ = await _side_by_side(directory, warm.get, [], seconds)
        print(f"warm, alone: {_latency(alone)}")
        beside, gets = await _side_by_side(directory, warm.get, [cold.get] * COLD_READERS, seconds)
        print(f"warm, beside {COLD_READERS} cold readers: {_latency(beside)}\ncold: {_latency(gets)}")
        beside, scans = await _side_by_side(directory, warm.get, [cold.count], seconds)
        print(f"warm, beside a cold scan: {_latency(beside)}")
        print(f"cold scan: {rows * VALUE_BYTES / MIB / scans.median:,.0f} MiB/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=200, help="of 1 MB, in the cold table (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=3, help="of each run (default: %(default)s)")
    options = parser.parse_args()
    with scratch_cluster("--range-servers", "1", "--set", f"memory.budget={BUDGET_BYTES}") as cluster:
        uvloop.run(_measure(cluster.dir, options.batches * BATCH_ROWS, options.seconds))


if __name__ == "__main__":
    main()
