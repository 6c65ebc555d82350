"""The change feed: the time from a write to a consumer, what the feed costs writers, and how fast it is read."""

import argparse
import asyncio
import multiprocessing
import random
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import uvloop

import hypercell
from benchmarks.common import check, cpu_seconds, scratch_cluster
from hypercell.cql.native.runner import Runner
from hypercell.model.kernels.packing import Packer
from hypercell.typed import requests
from hypercell.typed.kernels.row_layout import RowLayout
from hypercell.typed.kernels.write_template import WriteTemplate
from hypercell.typed.requests import Action, Assignment, Change, Marker

REPLICATION = "replication = {'class': 'SimpleStrategy', 'replication_factor': 1}"
WRITES_PER_SECOND = 1000  # while the delay is measured
VALUE_BYTES, BATCH_ROWS, BATCHES = 100, 1000, 64
INSERT = requests.Write(Change.INSERT, (Marker(0),), (), (Assignment(2, Action.SET, Marker(1)),))
SHAPES = {
    "cell-rows": (False, False),
    "typed-rows": (True, False),
    "cell-batches": (False, True),
    "typed-batches": (True, True),
}
SETUPS = ("no feed", "feed", "feed and consumer")

Write = Callable[[int], Awaitable[int]]  # takes a serial number, and returns how many rows it wrote
Batches = tuple[Callable[[Any], Awaitable[object]], list[Any]]  # how to write one, and the batches


def _consume(directory: Path, name: str, pipe: Connection, timed: int) -> None:
    """Send back the delays of the first `timed` changes; with none, read Arrow batches until it is killed."""
    with hypercell.connect(dir=directory, namespace="/k") as db:
        table = db.table(name)
        feed = table.changes(start="now", follow=True) if timed else table.change_batches(start="now", follow=True)
        for module in ("changes", "typed.arrow_rows"):  # which the first change would import
            import_module(f"hypercell.bulk.{module}")
        pipe.send(None)
        delays = []
        for change in feed:
            if timed:
                delays.append(time.monotonic() - float(getattr(change, "value", None) or change.values["v"]))
                if len(delays) == timed:
                    pipe.send(delays)


@contextmanager
def _consumer(directory: Path, name: str, timed: int = 0) -> Iterator[Connection]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    (process := context.Process(target=_consume, args=(directory, name, theirs, timed))).start()
    theirs.close()
    try:
        ours.recv()
        yield ours
    finally:
        process.kill()
        process.join()


class Bench:
    def __init__(self, db: hypercell.AsyncDatabase, directory: Path, server: int, seconds: float) -> None:
        self._db, self._directory, self._server, self._seconds = db, directory, server, seconds
        rng = random.Random(0)
        words = [rng.randbytes(rng.randint(1, 4)).hex() for _ in range(5000)]
        self._values = [" ".join(rng.choices(words, k=40)).encode()[:VALUE_BYTES] for _ in range(BATCH_ROWS * BATCHES)]

    async def create(self, typed: bool, has_feed: bool) -> None:
        if typed:
            await self._db.cql(f"CREATE TABLE t (k bigint PRIMARY KEY, v blob) WITH cdc = {has_feed}")
        else:
            await self._db.execute(f"CREATE TABLE t (f) KEEP CHANGES {int(has_feed)} DAYS")

    async def drop(self, typed: bool) -> None:
        await (self._db.cql if typed else self._db.execute)("DROP TABLE t")

    async def delays(self, typed: bool) -> list[float]:
        """From just before a write is sent until a consumer in another process has it, so with the write's sync."""
        await self.create(typed, has_feed=True)
        count, write = int(2 * self._seconds * WRITES_PER_SECOND), await self._one_row(typed)
        with _consumer(self._directory, "t", count + 1) as pipe:
            await write(-1, b"%f" % time.monotonic())  # which prepares the statement, and is not counted
            started = time.monotonic()
            async with asyncio.TaskGroup() as writes:
                for number in range(count):
                    await asyncio.sleep(started + number / WRITES_PER_SECOND - time.monotonic())
                    writes.create_task(write(number, b"%f" % time.monotonic()))
            delays: list[float] = await asyncio.to_thread(pipe.recv)
        await self.drop(typed)
        return delays[1:]

    async def rate(self, typed: bool, in_batches: bool, setup: str) -> tuple[float, float]:
        """Return rows a second, and the range server's CPU seconds for each. Both include the flush of all of them."""
        await self.create(typed, has_feed=setup != "no feed")
        write, rows = await (self._batches(typed) if in_batches else self._single_rows(typed)), 0
        numbers = iter(range(2**62))

        async def repeat() -> None:
            nonlocal rows
            while time.monotonic() < started + self._seconds:
                written = await write(next(numbers))
                rows += written

        with _consumer(self._directory, "t") if setup == "feed and consumer" else nullcontext():
            started, cpu = time.monotonic(), cpu_seconds(self._server)
            await asyncio.gather(*(repeat() for _ in range(4 if in_batches else 64)))
            await self._db.execute("COMPACT TYPE = MINOR TABLE t")
            result = rows / (time.monotonic() - started), (cpu_seconds(self._server) - cpu) / rows
        if setup == "feed":
            began, table = time.monotonic(), await self._db.table("t")
            read = sum([len(batch.records) async for batch in table.change_batches()])
            self.read_rate = read / (time.monotonic() - began)
            check(read == rows, f"{rows} rows were written, and the feed has {read} changes")
        await self.drop(typed)
        return result

    async def _one_row(self, typed: bool) -> Callable[[int, bytes], Awaitable[object]]:
        if typed:
            return lambda number, value: self._db.cql("INSERT INTO t (k, v) VALUES (?, ?)", [number, value])
        table = await self._db.table("t")
        return lambda number, value: table.put(b"%016d" % (number * 7919), {"f": value})

    async def _single_rows(self, typed: bool) -> Write:
        write = await self._one_row(typed)

        async def one(number: int) -> int:
            await write(number, self._values[number % len(self._values)])
            return 1

        return one

    async def _batches(self, typed: bool) -> Write:
        """They are packed beforehand, so that the range server sets the pace."""
        write, batches = await (self._typed_batches() if typed else self._cell_batches())

        async def many(number: int) -> int:
            await write(batches[number % BATCHES])
            return BATCH_ROWS

        return many

    async def _typed_batches(self) -> Batches:
        runner = Runner(self._db._connection.client())
        table = (await runner.schema()).tables["k"]["t"]
        template = WriteTemplate(RowLayout(table), INSERT)
        rows = [template.bind([number.to_bytes(8), value]) for number, value in enumerate(self._values)]
        batches = [b"".join(rows[first : first + BATCH_ROWS]) for first in range(0, len(rows), BATCH_ROWS)]
        return runner.backend.rows(table).write, batches

    async def _cell_batches(self) -> Batches:
        table = await self._db.table("t")

        def fill(first: int, packer: Packer) -> None:
            for number in range(first, first + BATCH_ROWS):
                packer.add(b"%016d" % (number * 7919 % 10**6), b"f", b"", self._values[number])

        return table._table.write, [await table._table.pack(partial(fill, n * BATCH_ROWS)) for n in range(BATCHES)]


async def _measure(directory: Path, server: int, seconds: float, runs: int, only: list[str]) -> None:
    async with hypercell.connect_async(dir=directory) as root:
        await root.cql(f"CREATE KEYSPACE k WITH {REPLICATION}")
        bench = Bench(await root.namespace("k"), directory, server, seconds)
        for kind, typed in [("cell", False), ("typed", True)] * (not only):
            delays = await bench.delays(typed)
            p50, p99 = (1000 * statistics.quantiles(delays, n=100)[at] for at in (49, 98))
            print(
                f"write to consumer, {kind} table, {len(delays)} writes: {p50:.1f} ms median, {p99:.1f} ms at the 99th"
            )
        for name in only or SHAPES:
            results = [[await bench.rate(*SHAPES[name], setup) for setup in SETUPS] for _ in range(runs)]
            medians = [
                [*map(statistics.median, zip(*of_setup, strict=True))] for of_setup in zip(*results, strict=True)
            ]
            for setup, (rate, cpu) in zip(SETUPS, medians, strict=True):
                change = f"{rate / medians[0][0] - 1:+.0%}", f"{cpu / medians[0][1] - 1:+.0%}"
                print(
                    f"{name}, {setup}: {rate:,.0f} rows/s ({change[0]}); server {1e6 * cpu:.2f} us a row ({change[1]})"
                )
            print(f"{name}, read from change files as Arrow: {bench.read_rate:,.0f} changes/s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="of each run (default: %(default)s)")
    parser.add_argument("--runs", type=int, default=3, help="whose median is taken (default: %(default)s)")
    parser.add_argument("--only", choices=SHAPES, action="append", default=[], help="measure just these writers")
    options = parser.parse_args()
    with scratch_cluster("--range-servers", "1") as cluster:
        server = cluster.process("rs1")["pid"]
        uvloop.run(_measure(cluster.dir, server, options.seconds, options.runs, options.only))


if __name__ == "__main__":
    main()
