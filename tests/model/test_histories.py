"""Seeded histories give the model's answers, whenever flushes, compactions, splits, merges and restarts happen.

Set HYPERCELL_SEEDS=FIRST:STOP to try other seeds.
"""

import os
import random
from contextlib import nullcontext
from itertools import groupby

import pytest

from hypercell.client.count import count_rows
from hypercell.model.conditions import Condition
from hypercell.model.errors import HypercellError
from hypercell.model.scanspec import RowInterval, ScanSpec
from hypercell_idl.rangeserver import Compaction
from tests.support.histories import (
    QUALIFIERS,
    ROWS,
    random_alter,
    random_check,
    random_rows,
    random_schema,
    random_spec,
    random_writes,
)
from tests.support.local import LocalCluster, pack, put, scan
from tests.support.model import Model
from tests.support.waiting import until

SEEDS = range(*map(int, os.environ.get("HYPERCELL_SEEDS", "0:24").split(":")))
STEPS = 175


class History:
    def __init__(self, cluster, table, rng):
        self.cluster, self.table, self.rng = cluster, table, rng
        self.clock = cluster.clock
        self.model = Model(table.schema)
        self.cells_compared = 0
        self.most_ranges = 0  # before a merge

    async def write(self):
        writes = random_writes(self.rng, self.table.schema, self.clock.now, self.model.scan(self.clock.now, ScanSpec()))
        # A call for each row: then the revisions do not depend on where the ranges end.
        for _, of_row in groupby(sorted(writes, key=lambda write: write.row), key=lambda write: write.row):
            of_row = list(of_row)
            for revision, write in enumerate(of_row, self.clock.advance() + 1):
                self.model.write(revision, *write)
            await put(self.table, *(write._replace(family=write.family.encode()) for write in of_row))

    async def check_and_mutate(self):
        now = self.clock.advance()
        check = random_check(self.rng, self.table.schema, now, self.model.scan(now, ScanSpec()))
        row, conditions, writes = check
        conditions = [Condition(family.encode(), *rest) for family, *rest in conditions]
        cells = await pack(self.table, [write._replace(family=write.family.encode()) for write in writes])
        expected = self.model.check_and_mutate(now + 1, *check)
        with pytest.raises(HypercellError, match="does not fit") if expected is None else nullcontext():
            assert await self.table.check_and_mutate(row, conditions, cells) is expected, check

    async def delete_rows(self):
        self.clock.advance()
        self.model.delete_rows(intervals := random_rows(self.rng))
        await self.table.delete_rows(intervals)

    async def increment(self):
        for family in (family.name for family in self.table.schema.families if family.options.counter):
            row, qualifier, amount = (self.rng.choice(each) for each in (ROWS[:3], QUALIFIERS[:2], [1, 0, -7, 2**62]))
            total = self.model.increment(self.clock.advance() + 1, row, family, qualifier, amount)
            with pytest.raises(HypercellError, match="does not fit") if total is None else nullcontext():
                assert await self.table.increment(row, family.encode(), qualifier, amount) == total

    async def wait(self):
        await self.cluster.settle()  # or a new server's first reading of the time could be on its way, and so be stale
        self.clock.advance(self.rng.choice([1, 3, 8, 25, 120]))

    async def alter(self):
        now = self.clock.advance()
        await self.cluster.client.alter_table("/t", random_alter(self.rng, self.table.schema))
        self.model.alter(now + 1, self.table.schema)

    async def read(self):
        for _ in range(4):
            spec = random_spec(self.rng, self.table.schema, self.clock.advance())
            self.compare(await scan(self.table, spec), spec)
        assert await count_rows(self.table, spec) == self.model.count(self.clock.now, spec), spec
        row = self.rng.choice(ROWS)
        latest = ScanSpec(row_intervals=(RowInterval(row, True, row, True),), versions=1)
        self.compare((await self.table.get_row(row)).unpack(), latest)

    async def read_all(self):
        self.clock.advance()
        self.compare(await scan(self.table), ScanSpec())

    async def flush(self):
        await self.table.compact(Compaction.MINOR)

    async def compact(self):
        await self.table.compact(self.rng.choice([Compaction.MERGING, Compaction.MAJOR]))

    async def merge(self):
        self.clock.advance()
        self.most_ranges = max(self.most_ranges, len(self.cluster.ranges()))
        await self.cluster.merge()

    async def crash(self):
        await self.cluster.crash_and_restart()

    async def restart_a_server(self):
        name = self.rng.choice([name for name in self.cluster.processes if name.startswith("rs")])
        await self.rng.choice([self.cluster.kill, self.cluster.stop])(name)
        await self.cluster.start(name)

    def compare(self, cells, spec):
        found = [(cell.row, cell.family.decode(), cell.qualifier, cell.value, cell.timestamp) for cell in cells]
        assert found == [tuple(cell) for cell in self.model.scan(self.clock.now, spec)], spec
        self.cells_compared += len(found)


async def run_history(seed, monkeypatch, **shape):
    rng = random.Random(seed)
    monkeypatch.setattr("hypercell_rangeserver.engine.index_candidates.BLOCKS_PER_PAGE", rng.choice([1, 256]))
    monkeypatch.setattr("hypercell_rangeserver.engine.index_candidates.MOST_CACHE_HITS", rng.choice([3, 20_000]))
    monkeypatch.setattr("hypercell_rangeserver.engine.index_scan.FIRST_ROUND_ROWS", [1, 16][seed % 2])
    monkeypatch.setattr("hypercell_rangeserver.engine.store.encoder.TERM_RUN_BYTES", rng.choice([0, 10**7]))
    monkeypatch.setattr("hypercell.client.walk.INTERVALS_PER_CALL", rng.choice([1, 4096]))
    monkeypatch.setattr("hypercell_rangeserver.engine.store_writer.STEP_BYTES", [1, 500, 10**6][seed % 3])
    monkeypatch.setattr("hypercell_rangeserver.engine.tree.MOST_STEPPED_OVER", rng.choice([2, 1024]))
    monkeypatch.setattr("hypercell_rangeserver.engine.tombstone_compaction.HIDDEN_SHARE", rng.choice([1 / 3, 99, 99]))
    settings = {
        "cellcache_flush_size": rng.choice([500, 5000, 10**8]),
        "compaction_min_files": rng.choice([2, 4, 10]),
        "scan_page_size": rng.choice([1, 10, 300, 10**6]),
        "log_segment_size": rng.choice([1, 2000, 10**8]),
    }
    async with LocalCluster(seed=seed, remote=rng.random() < 0.5, **settings, **shape) as cluster:
        history = History(cluster, await cluster.create(random_schema(rng)), rng)
        weights = {
            history.write: 40,
            history.check_and_mutate: 12,
            history.increment: 4,
            history.delete_rows: [0, 3, 10, 3][seed % 4],
            history.wait: rng.choice([2, 12]),
            history.read: 12,
            history.read_all: 10,
            history.alter: rng.choice([0, 2, 8]),
            history.flush: rng.choice([1, 12]),
            history.compact: rng.choice([1, 4]),
            history.merge: 5 if "range_split_size" in shape else 0,
            history.crash: 1,
            history.restart_a_server: 1,
        }
        for step in rng.choices(list(weights), list(weights.values()), k=STEPS):
            await step()
        if (count := len(await history.table.splits())) > 1:
            await until(cluster.merge)
        await history.read_all()
        assert history.cells_compared > 0
        return max(count, history.most_ranges)


@pytest.mark.parametrize("seed", SEEDS)
async def test_one_range_gives_the_models_answers(seed, monkeypatch):
    assert await run_history(seed, monkeypatch) == 1


@pytest.mark.long
@pytest.mark.parametrize("seed", SEEDS[::3])
async def test_ranges_of_two_kilobytes_on_three_servers_give_the_models_answers(seed, monkeypatch):
    assert await run_history(10**6 + seed, monkeypatch, servers=3, range_split_size=2000) > 1
