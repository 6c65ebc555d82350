"""Consumers rebuild tables exactly, while they and the servers are killed, and ranges flush, split and move.

Set HYPERCELL_FEED_SEEDS to try more seeds.
"""

import asyncio
import os
import random
from contextlib import suppress
from itertools import chain, islice

import pytest
from msgspec.structs import replace

from hypercell.api.connection import ClientConnection
from hypercell.api.database import AsyncDatabase
from hypercell.api.table import AsyncTable
from hypercell.model.errors import HypercellError
from hypercell.model.units import SECOND
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.changes import buffer, format
from hypercell_rangeserver.engine import present_cells
from hypercell_rangeserver.lifecycle import change_files
from tests.cql.samples import USER_TYPES
from tests.feed.mirrors import CellMirror, FeedOf, RowMirror
from tests.support.histories import ROWS, random_check, random_schema, random_writes
from tests.support.local import pack, put, scan, schema_of
from tests.support.waiting import until
from tests.typed.cluster import TypedCluster
from tests.typed.histories import DEFINITIONS, History, mutation_of

pytestmark = pytest.mark.long

SEEDS = int(os.environ.get("HYPERCELL_FEED_SEEDS", "1"))
POINTS = [
    *("flush.written", "flush.committed", "split.flushed", "split.committed", "move.flushed", "move.committed"),
    *("recovery.replayed", "recovery.flushed", "changes.merged", "changes.expired"),
]
LEAST_STEPS = 120


class Consumer:
    """Reads a few changes at a time. Now and then it is killed, and goes on from the cursor of its last change."""

    def __init__(self, feed, mirror, rng):
        self.feed, self.mirror, self.rng = feed, mirror, rng
        self.changes, self.applied = None, 0

    async def start(self, start):
        self.changes = await self.feed.changes(start=start, follow=True)
        self.cursor = self.changes.cursor

    async def step(self):
        for _ in range(self.rng.choice([1, 3, 40])):
            try:
                self.apply(await asyncio.wait_for(anext(self.changes), 0.005))
            except TimeoutError:
                break
        if self.rng.random() < 0.4:
            await self.changes.aclose()
            self.changes = await self.feed.changes(after=self.cursor, follow=True)

    async def finish(self):
        await self.changes.aclose()
        async for change in self.feed.changes(after=self.cursor):
            self.apply(change)
        assert self.applied

    def apply(self, change):
        self.mirror.apply(change)
        self.cursor, self.applied = change.cursor, self.applied + 1


class Trial:
    def __init__(self, cluster, name, seed):
        self.cluster, self.name, self.rng = cluster, name, random.Random(f"{name}/{seed}")
        self.history = History(seed, name, 0)
        self.consumers = {"/cells": [], "/k/t": []}

    async def create(self):
        cluster, definition = self.cluster, DEFINITIONS[self.name]
        await cluster.run(*USER_TYPES)
        self.rows = await cluster.create_typed(f"{definition} {'AND' if 'WITH' in definition else 'WITH'} cdc = true")
        self.cells = await cluster.create(replace(random_schema(self.rng), keep_changes=10**6), "/cells")
        self.brief = await cluster.create(replace(schema_of(f={}), keep_changes=1), "/brief")

    async def add_consumers(self, start):
        for path, mirror in {"/cells": CellMirror(self.cells.schema), "/k/t": RowMirror(self.rows.table)}.items():
            self.consumers[path].append(consumer := Consumer(FeedOf(self.cluster.client, path), mirror, self.rng))
            await consumer.start(start)

    async def write_cells(self):
        schema, now = self.cells.schema, self.cluster.clock.now
        existing = self.consumers["/cells"][0].mirror.cells(now)
        if self.rng.random() < 0.1:
            start, stop = sorted(self.rng.sample(ROWS, 2))
            await AsyncTable(ClientConnection(self.cluster.client), self.cells).delete_rows(start=start, stop=stop)
        elif self.rng.random() < 0.8:
            await put(self.cells, *map(_encoded, random_writes(self.rng, schema, now, existing)))
        else:
            row, _, writes = random_check(self.rng, schema, now, [])
            cells = await pack(self.cells, [*map(_encoded, writes)])
            await self.cells.check_and_put(row, schema.families[0].name.encode(), b"", None, cells)

    async def write_rows(self):
        writes = self.history.next_writes()
        is_conditional = any(write.tests or write.exists is not None for write in writes)
        try:
            await (self.rows.write_if if is_conditional else self.rows.write)(mutation_of(self.rows.table, *writes))
        except HypercellError as error:
            if "out of bounds" not in error.cause:
                raise

    async def consume(self):
        await self.rng.choice([*chain(*self.consumers.values())]).step()

    async def disturb(self):
        """Do what leads to the failpoint that is set."""
        cluster, kind = self.cluster, (self.cluster.fail_at or "").partition(".")[0]
        table = await cluster.client.any_table(self.rng.choice([*self.consumers]))
        if kind == "move":
            with suppress(HypercellError):  # the range may have split, or the server be dead
                await table.move(self.rng.choice(await table.splits()), self.rng.choice(["rs1", "rs2"]))
        elif kind == "split":
            await cluster.split()
        elif kind == "recovery":
            await self.restart(self.rng.choice(["rs1", "rs2"]))
        elif cluster.fail_at == "changes.expired" and len(self.consumers["/k/t"]) > 1:
            cluster.clock.advance(10)  # past every TTL, so that no two expiries tie
            await put(self.brief, (b"row", b"f"))
            await self.brief.compact(Compaction.MINOR)
        elif kind or self.rng.random() < 0.15:
            await table.compact(self.rng.choice([Compaction.MINOR] * 3 + [Compaction.MAJOR]), self.rng.choice(ROWS))

    async def restart(self, *names):
        async with self.restarting:
            await self.cluster.kill(*names)
            await self.cluster.start(*names)

    async def fail_at(self, points):
        cluster = self.cluster
        for point in points:
            cluster.fail_at, cluster.failed = point, None
            cluster.on_failure = cluster.lose_power if self.rng.random() < 0.3 else lambda: None
            await until(lambda: cluster.failed)
            await self.restart(*(name for name, process in cluster.processes.items() if process.is_dead))

    async def run(self, points):
        self.restarting = asyncio.Lock()
        await self.create()
        await self.add_consumers("oldest")
        failures = asyncio.create_task(self.fail_at(points))
        steps = iter(lambda: self.rng.choice([self.write_cells, self.write_rows, self.write_rows, self.consume]), None)
        for count, step in enumerate(steps):
            await step()
            if count % 4 == 3:
                await self.disturb()
            if count == LEAST_STEPS // 2:
                await self.add_consumers("rows")
            if count >= LEAST_STEPS and failures.done():
                break
        await failures

    async def compare(self):
        now = self.cluster.clock.advance(self.rng.choice([0, 2]))
        cells = [(c.row, c.family.decode(), c.qualifier, c.value, c.timestamp) for c in await scan(self.cells)]
        width = len(self.rows.table.partition_key) + len(self.rows.table.clustering_key)
        selected = await AsyncDatabase(ClientConnection(self.cluster.client), "/k").cql("SELECT * FROM t")
        rows = {tuple(row[:width]): [*islice(row, width, None)] async for row in selected}
        await self.add_consumers("rows")
        for consumer in chain(*self.consumers.values()):
            await consumer.finish()
        for consumer in self.consumers["/cells"]:
            assert consumer.mirror.cells(now) == cells
        for consumer in self.consumers["/k/t"]:
            rebuilt = consumer.mirror.rows(now // SECOND)
            for key in rebuilt.keys() | rows.keys():
                assert rebuilt.get(key) == rows.get(key), (key, self.consumers["/k/t"].index(consumer))


def _encoded(write):
    return write._replace(family=write.family.encode())


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("name", DEFINITIONS)
async def test_consumers_rebuild_both_kinds_of_table(name, seed, monkeypatch):
    rng = random.Random(f"{seed}/{name}")
    monkeypatch.setattr(change_files, "MAX_FILES", 3)
    monkeypatch.setattr(change_files, "MERGED_FILES", 2)
    monkeypatch.setattr(present_cells, "BLOCK_BYTES", rng.choice([1, 10**5]))
    monkeypatch.setattr(format, "BLOCK_BYTES", rng.choice([1, 500, 10**6]))
    monkeypatch.setattr(buffer, "PLAIN_BYTES", rng.choice([0, 1000]))
    first = 2 * ([*DEFINITIONS].index(name) + seed) % len(POINTS)  # so that each seed has every point
    async with TypedCluster(
        servers=2, seed=seed, range_split_size=7000, scan_page_size=rng.choice([100, 10**6])
    ) as cluster:
        trial = Trial(cluster, name, seed)
        await trial.run(POINTS[first : first + 2])
        await trial.compare()
