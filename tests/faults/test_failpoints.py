"""A failure at each named point of each operation loses nothing that was acknowledged, and leaks no file.

Each point meets one kind of failure. With HYPERCELL_EVERY_POINT=1 it meets them all, and on S3 too.
"""

import asyncio
import os
import re
from collections import Counter
from contextlib import closing
from itertools import cycle, product
from pathlib import Path

import pytest
from msgspec.structs import replace

import hypercell_master
import hypercell_rangeserver
from hypercell.model.schema import AccessGroup, Family, FamilyOptions, Schema
from hypercell.runtime.settings import Settings
from hypercell_dfsbroker.service import open_backend
from hypercell_idl.rangeserver import Compaction
from tests.support.local import LocalCluster, has_no_snapshots, put, scan
from tests.support.storage import DirectStorage
from tests.support.waiting import PATIENCE, until

PACKAGES = hypercell_master, hypercell_rangeserver
SOURCES = [path for package in PACKAGES for path in Path(package.__path__[0]).rglob("*.py")]
POINTS = sorted({point for path in SOURCES for point in re.findall(r'reach\("([\w.]+)"\)', path.read_text())})
# The others are in test_clocks.py, test_keyspaces.py, tests/feed/, tests/merges/ and tests/views/.
REACHABLE = [
    point for point in POINTS if not point.startswith(("restamp.", "keyspace.", "changes.", "merge.", "view."))
]
FAILURES = "process-dies", "power-fails", "catalog-is-lost"
IS_THOROUGH = bool(os.environ.get("HYPERCELL_EVERY_POINT"))
CASES = [*(product(REACHABLE, FAILURES) if IS_THOROUGH else zip(REACHABLE, cycle(FAILURES)))]
LEDGER = Schema(
    (AccessGroup("events", (Family("event"),)), AccessGroup("counts", (Family("n", FamilyOptions(counter=True)),)))
)
SHAPE = {"servers": 3, "masters": 2, "range_split_size": 6000, "cellcache_flush_size": 1500, "log_segment_size": 1500}


def test_each_kind_of_operation_has_points():
    kinds = {point.split(".")[0] for point in POINTS}
    assert kinds >= {"flush", "compaction", "split", "move", "recovery", "failover", "create", "drop", "removal"}
    assert "snapshot" in kinds


async def events_of(table):
    """Each row's counter must agree with them."""
    cells = await scan(table)
    events = [(cell.row, cell.qualifier) for cell in cells if cell.family == b"event"]
    assert {cell.row: int(cell.value) for cell in cells if cell.family == b"n"} == Counter(row for row, _ in events)
    return events


class Scenario:
    """Goes through every kind of operation, with writers at work and a supervisor that restarts the dead."""

    def __init__(self, cluster, loses_catalog, pause=0.002):
        self.cluster, self.loses_catalog, self.pause = cluster, loses_catalog, pause
        self.begun, self.acknowledged = [], []
        self.writing = True
        self.supervising = asyncio.Lock()

    async def run(self):
        supervisor = asyncio.create_task(self.supervise())
        self.table = await self.cluster.create(LEDGER, split_rows=[b"row08"])
        writers = [asyncio.create_task(self.write(number)) for number in range(3)]
        while not supervisor.done():
            await self.go_round()
        self.writing = False
        await asyncio.gather(supervisor, *writers)

    async def go_round(self):
        client, written = self.cluster.client, len(self.acknowledged)
        await until(lambda: len(self.acknowledged) > written + 60)
        await self.table.refresh()
        events, counts = self.table.schema.groups
        family = replace(events.families[0], options=FamilyOptions(max_versions=len(self.acknowledged)))
        await client.alter_table("/t", replace(self.table.schema, groups=(replace(events, families=(family,)), counts)))
        before = {*self.acknowledged}
        await client.create_snapshot("/s", "/t")
        begun = {*self.begun}
        await self.table.compact(Compaction.MAJOR)
        scratch = await self.cluster.create(LEDGER, "/scratch")
        await put(scratch, (b"row", b"event", b"", b"value"))
        await scratch.compact(Compaction.MINOR)
        await client.clone_snapshot("/s", "/scratch", replace=True)
        await client.drop_snapshot("/s")
        cloned = {*await events_of(scratch)}
        assert (before - cloned, cloned - begun) == (set(), set())
        await client.drop_table("/scratch")
        for leave in (self.cluster.kill, self.cluster.stop):
            busiest = Counter(split.server for split in await self.table.splits() if split.server).most_common(1)
            async with self.supervising:
                if busiest and not self.cluster.failed:
                    await leave(busiest[0][0])
                    await self.cluster.start(busiest[0][0])

    async def write(self, writer):
        for number in range(10**6):
            if not self.writing:
                return
            row, name = b"row%02d" % self.cluster.rng.randrange(16), b"%d-%d" % (writer, number)
            self.begun.append((row, name))
            await put(self.table, (row, b"event", name, name * 10), (row, b"n", b"", b"1"))
            self.acknowledged.append((row, name))
            await asyncio.sleep(self.pause)

    async def supervise(self):
        await until(lambda: self.cluster.failed, 4 * PATIENCE)
        async with self.supervising:
            if self.loses_catalog:
                await self.cluster.lose_catalog_and_recover()
            else:
                await self.cluster.restart(*(name for name, each in self.cluster.processes.items() if each.is_dead))


async def run_and_check(scenario):
    cluster = scenario.cluster
    await scenario.run()

    assert await events_of(scenario.table) == sorted(scenario.acknowledged)
    assert await cluster.client.listing("/") == [("sys", True), ("t", False), ("tmp", True)]
    await until(lambda: has_no_snapshots(cluster))
    await until(cluster.has_no_leaks)


@pytest.mark.long
@pytest.mark.parametrize(("point", "failure"), CASES)
async def test_a_failure_at_a_point_loses_nothing_and_leaks_nothing(point, failure):
    async with LocalCluster(seed=POINTS.index(point), **SHAPE) as cluster:
        cluster.fail_at = point
        if failure != "process-dies":
            cluster.on_failure = cluster.lose_power
        await run_and_check(Scenario(cluster, loses_catalog=failure == "catalog-is-lost"))


class Bucket:
    """Stands in for the cluster's disk."""

    def __init__(self, backend):
        self.files = lambda: backend.list_files("")


@pytest.mark.long
@pytest.mark.parametrize("point", REACHABLE if IS_THOROUGH else ["split.committed"])
async def test_a_catalog_that_is_lost_at_a_point_comes_back_from_s3(point, minio, monkeypatch):
    for name, value in minio.env.items():
        monkeypatch.setenv(name, value)
    with closing(open_backend(f"{minio.url}/{point}", Settings(dfs_cache_size=0))) as backend:
        monkeypatch.setattr(DirectStorage, "over", lambda *_: DirectStorage(backend, is_remote=True))
        async with LocalCluster(seed=POINTS.index(point), session_timeout=60, **SHAPE) as cluster:
            cluster.fs, cluster.fail_at = Bucket(backend), point
            # A request to the bucket blocks the one event loop, so eager writers would starve all else.
            await run_and_check(Scenario(cluster, loses_catalog=True, pause=0.15))
