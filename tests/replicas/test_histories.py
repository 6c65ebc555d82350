"""Each answer of a replica is a state that the row really had, and no older than was asked.

One task writes and disturbs the cluster, and after each step notes what the owners show. Meanwhile a client that hears
only from replicas reads without a pause.
"""

import asyncio
import itertools
import random
import time
from collections import defaultdict
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from hypercell.cql.native.runner import Runner
from hypercell.model.scanspec import RowInterval, ScanSpec
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.replicas.commons import Commons
from tests.replicas.cluster import ReplicaCluster, cut_off_from_owners, objects_of
from tests.support.local import put, scan
from tests.support.waiting import until
from tests.views.cluster import BY_V, TABLE

WRITES_PER_DISTURBANCE = 5
STALENESSES = (0.05, 0.3, 60)


class Timed(NamedTuple):
    began: float
    ended: float
    rows: dict  # for a step, as they were after it


def wrong_rows(steps, read, stale):
    """A row may show the last step that had ended `stale` before the read, or any that began before the read ended."""
    first = max((at for at, step in enumerate(steps) if step.ended <= read.began - stale), default=0)
    possible = [step.rows for step in steps[first:] if step.began <= read.ended]
    keys = {*read.rows, *possible[0]}
    return {key for key in keys if all(rows.get(key) != read.rows.get(key) for rows in possible)}


def test_the_checker_refuses_an_old_state_an_early_one_and_one_that_never_was():
    steps = [Timed(0, 1, {"a": 1}), Timed(2, 3, {"a": 2, "b": 1}), Timed(9, 10, {})]
    assert not wrong_rows(steps, Timed(5, 6, {"a": 1, "b": 1}), stale=3)
    assert wrong_rows(steps, Timed(5, 6, {"a": 1}), stale=1) == {"a", "b"}
    assert wrong_rows(steps, Timed(5, 6, {"b": 7}), stale=3) == {"a", "b"}


class CellTable:
    path = "/t"

    def __init__(self, cluster, reader):
        self._cluster, self._reader = cluster, reader

    async def create(self):
        families = {"a": {"max_versions": 2}, "brief": {"ttl": 5}, "n": {"counter": True}}
        self._table = await self._cluster.create_cells(2, [b"4"], **families)

    async def write(self, rng):
        row, table, dice = b"%d" % rng.randrange(10), self._table, rng.random()
        if dice < 0.5:
            await put(table, *((row, family, b"", rng.randbytes(8)) for family in (b"a", b"brief")))
        elif dice < 0.85:
            await table.increment(row, b"n", b"", rng.randrange(1, 1000))
        else:
            await table.delete_rows([RowInterval(row, True, b"%d" % min(9, int(row) + 2), True)])

    async def alter(self):
        schema = self._table.schema
        await self._cluster.client.alter_table("/t", replace(schema, keep_changes=3600 - schema.keep_changes))

    async def read(self, stale):
        rows, table = defaultdict(list), await self._reader.table("/t") if stale else self._table
        for cell in await scan(table, ScanSpec(stale=stale)):
            rows[cell.row].append((cell.family, cell.timestamp, cell.value))
        return dict(rows)


class TypedTableWithView:
    path = "/k/t"

    def __init__(self, cluster, reader):
        self._cluster, self._runner, self._alters = cluster, Runner(reader, cluster.clock), itertools.count()

    async def create(self):
        await self._cluster.run(
            f"{TABLE} WITH read_replicas = 2", "CREATE INDEX ON t (v)", f"{BY_V} WITH read_replicas = 1"
        )

    async def write(self, rng):
        k, c, v = rng.randrange(6), rng.randrange(3), rng.randrange(3)
        statements = {
            f"INSERT INTO t (k, c, v, w) VALUES ({k}, {c}, {v}, '{rng.random()}')": 4,
            f"UPDATE t USING TTL 5 SET v = {v}, w = '{rng.random()}' WHERE k = {k} AND c = {c}": 3,
            f"UPDATE t SET e = e + {{{rng.randrange(99)}}} WHERE k = {k} AND c = {c}": 2,
            f"DELETE FROM t WHERE k = {k} AND c >= {c}": 1,
        }
        await self._cluster.cql(*rng.choices([*statements], [*statements.values()]))

    async def alter(self):
        await self._cluster.run(f"ALTER TABLE t WITH comment = '{next(self._alters)}'")

    async def read(self, stale):
        runner, rows = self._runner if stale else self._cluster.runner, {}
        for source in ("t", "t WHERE v = 1", "by_v"):
            result = await runner.run(f"SELECT k, c, v, w, e FROM {source}", "k", stale=stale)
            assert len(result.warnings) == bool(stale)
            rows |= {(source, *row[: 3 if source == "by_v" else 2]): row for row in objects_of(result)}
        return rows


async def move_a_range(cluster, path):
    table = await cluster.client.any_table(path)
    await table.move(cluster.rng.choice(await table.splits()), cluster.rng.choice([*cluster.servers()]))


@pytest.mark.long
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", [CellTable, TypedTableWithView])
async def test_a_replica_gives_states_that_the_rows_had_and_none_older_than_asked(kind, seed, monkeypatch):
    async with ReplicaCluster(servers=3, seed=seed) as cluster:
        rng, steps, reads = random.Random(seed), [Timed(0, 0, {})], []
        cut_off_from_owners(monkeypatch, reader := await cluster.connect())
        await (table := kind(cluster, reader)).create()

        async def step(work):
            began = time.monotonic()
            await work
            steps.append(Timed(began, time.monotonic(), await table.read(None)))

        async def crash():
            await cluster.kill(name := rng.choice([*cluster.servers()]))
            await cluster.start(name)

        async def let_values_expire():
            cluster.clock.advance(3)

        async def fall_behind():
            with monkeypatch.context() as patch:
                patch.setattr(Commons, "is_full", True)
                for _ in range(3):
                    await step(table.write(rng))
                    await asyncio.sleep(STALENESSES[0])

        async def keep_reading(stale):
            while True:
                began = time.monotonic()
                rows = await table.read(stale)
                reads.append((Timed(began, time.monotonic(), rows), stale))
                await asyncio.sleep(0.02)

        disturbances = [
            *(crash, cluster.split, table.alter, fall_behind, let_values_expire, let_values_expire, cluster.compact),
            cluster.merge,
            lambda: cluster.compact(Compaction.MINOR),
            lambda: move_a_range(cluster, table.path),
        ]
        async with asyncio.TaskGroup() as group:
            readers = [group.create_task(keep_reading(stale)) for stale in STALENESSES]
            for disturb in rng.sample(disturbances, len(disturbances)):
                for _ in range(WRITES_PER_DISTURBANCE):
                    await step(table.write(rng))
                count = len(reads)
                await until(lambda count=count: len(reads) > count)
                await (disturb() if disturb is fall_behind else step(disturb()))
            await until(lambda: reads[-1][0].rows == steps[-1].rows)
            for task in readers:
                task.cancel()
        assert len({repr(read.rows) for read, _ in reads}) > 5
        assert [(read, stale, wrong) for read, stale in reads if (wrong := wrong_rows(steps, read, stale))] == []
