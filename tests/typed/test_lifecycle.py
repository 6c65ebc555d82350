"""Snapshots, backups, `check`, wrong clocks, memory and metrics, for typed tables."""

import asyncio
from itertools import product

import pytest
from msgspec.structs import replace

from hypercell.backup.check import check
from hypercell.backup.repository import Repository
from hypercell.backup.restore import restore_all
from hypercell.backup.take import take_backup
from hypercell.model.errors import Code
from hypercell.model.limits import MIB
from hypercell.model.ranges import STORES
from hypercell.model.units import SECOND
from hypercell.typed.requests import Aspect, Change, Query, Read, Selector, Write
from hypercell_idl.master import AcceptClock
from hypercell_idl.metrics import GetMetrics
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.engine.tombstone_compaction import is_worth_purging
from tests.support.local import LocalCluster
from tests.support.storage import fails_with
from tests.support.waiting import PATIENCE, until
from tests.typed.cluster import COUNTERS, PAIRS, TypedCluster, claim, counts, increment, insert, int32, pairs
from tests.typed.histories import mutation_of, read_all, row_key

YEAR = 365 * 86_400 * SECOND


def delete_partition(rows, k, timestamp=None):
    return mutation_of(rows.table, Write(Change.DELETE_PARTITION, (int32(k),), timestamp=timestamp))


async def accept_clock(cluster):
    await cluster.client.cluster.call_master(AcceptClock(cluster.clock.now))


async def test_a_snapshot_has_the_rows_and_tombstones_of_its_moment():
    async with TypedCluster(servers=2) as cluster:
        rows = await cluster.create_typed(PAIRS)
        await rows.write(b"".join(insert(rows, k, 0, b"flushed", timestamp=10) for k in range(8)))
        await cluster.compact(Compaction.MINOR)
        await rows.write(insert(rows, 0, 1, b"cached") + delete_partition(rows, 1, timestamp=20))
        expected = await pairs(rows)
        await cluster.client.create_snapshot("/k/s", "/k/t")
        await rows.write(insert(rows, 0, 2, b"later") + delete_partition(rows, 2))
        await cluster.crash_and_restart()
        await cluster.compact()
        await cluster.client.clone_snapshot("/k/s", "/k/copy")
        await cluster.client.clone_snapshot("/k/s", "/k/t", replace=True)
        for each in (await cluster.open("copy"), rows):
            await each.write(insert(each, 1, 0, b"too late", timestamp=15))
            assert await pairs(each) == expected


async def test_a_backup_is_restored_into_an_empty_cluster(tmp_path):
    repository = Repository(str(tmp_path))
    async with TypedCluster(servers=2) as cluster:
        rows, counters = await cluster.create_typed(PAIRS), await cluster.create_typed(COUNTERS, "n")
        await rows.write(b"".join(insert(rows, k, 0, b"%d" % k) for k in range(8)))
        await counters.write(increment(counters, 1, 5))
        taken = await take_backup(cluster.client.cluster, repository)
    async with LocalCluster() as cluster:
        await restore_all(cluster.client.cluster, repository, taken.id)
        rows, counters = [await TypedCluster.open(cluster, name) for name in ("t", "n")]
        await counters.write(increment(counters, 1))
        assert await pairs(rows) == {(k, 0): b"%d" % k for k in range(8)}
        assert await counts(counters) == {1: 6}


async def test_damage_is_found_by_check_and_fails_the_reads_and_conditions_that_meet_it():
    async with TypedCluster() as cluster:
        rows = await cluster.create_typed(PAIRS)
        await rows.write(insert(rows, 0, 0, b"v" * 1000))
        await cluster.compact(Compaction.MINOR)
        assert (await check(cluster.client.cluster)).faults == []
        [path], [store] = cluster.files(STORES), cluster.ranges()[0].tree.stores["default"]
        await store.load()
        cluster.fs.damage(path, store.extent(0).offset + 100)
        [fault] = (await check(cluster.client.cluster)).faults
        assert path in repr(fault)
        for call in (pairs(rows), claim(rows, 0, 0, b"mine")):
            with fails_with(Code.BAD_FORMAT, "is damaged"):
                await call


async def test_rows_that_were_written_under_a_wrong_clock_come_back_from_the_future():
    async with TypedCluster() as cluster:
        rows, counters = await cluster.create_typed(PAIRS), await cluster.create_typed(COUNTERS, "n")
        await rows.write(insert(rows, 0, 0, b"before"))
        cluster.clock.now += YEAR
        await accept_clock(cluster)
        await rows.write(insert(rows, 0, 1, b"future") + insert(rows, 0, 2, b"expiring", ttl=100))
        await counters.write(increment(counters, 0, 5))
        cluster.clock.now -= YEAR - 60 * SECOND
        await accept_clock(cluster)
        await until(
            lambda: len(ranges := cluster.ranges()) == 2 and ranges[0].host.clock.now() < cluster.clock.now + YEAR // 2
        )
        await rows.write(insert(rows, 0, 1, b"now"))
        await counters.write(increment(counters, 0))
        found = await read_all(rows, Read(Query((Selector(3), Selector(3, aspect=Aspect.TTL)))))
        assert found == [(b"before", None), (b"now", None), (b"expiring", int32(100))]
        assert await counts(counters) == {0: 6}


async def test_no_row_is_destroyed_that_the_machines_own_clock_has_not_expired():
    async with TypedCluster() as cluster:
        rows = await cluster.create_typed(PAIRS)
        await rows.write(insert(rows, 0, 0, b"v", ttl=1000))
        cluster.clock.now += YEAR
        await accept_clock(cluster)
        cluster.clock.now -= YEAR
        await cluster.compact()
        assert await pairs(rows) == {}
        await accept_clock(cluster)
        await until(lambda: pairs(rows))


async def test_an_idle_table_frees_the_room_of_what_has_expired():
    async with TypedCluster() as cluster:
        rows = await cluster.create_typed(f"{PAIRS} WITH gc_grace_seconds = 0")
        await rows.write(b"".join(insert(rows, k, 0, b"v", ttl=10) for k in range(20)))
        await cluster.compact(Compaction.MINOR)
        await cluster.let_time_pass(100)
        await cluster.restart("rs1")
        await until(lambda: not cluster.files(STORES))


async def test_a_server_whose_clock_is_behind_does_not_purge_what_it_would_have_to_keep():
    async with TypedCluster() as cluster:
        rows = await cluster.create_typed(f"{PAIRS} WITH gc_grace_seconds = 0")
        await rows.write(b"".join(insert(rows, k, 0, b"v", ttl=10) for k in range(20)))
        await cluster.compact(Compaction.MINOR)
        cluster.clock_errors["rs1"] = -YEAR
        await cluster.let_time_pass(100)
        [range_] = cluster.ranges()
        assert not is_worth_purging(range_.tree, range_.pending.now())
        cluster.clock_errors.clear()
        assert is_worth_purging(range_.tree, range_.pending.now())


async def test_a_longer_grace_period_does_not_reach_back_to_a_value_that_was_written_before_it():
    async with TypedCluster() as cluster:
        rows = await cluster.create_typed(f"{PAIRS} WITH gc_grace_seconds = 0")
        await rows.write(insert(rows, 0, 0, b"expiring", timestamp=20, ttl=10))
        await cluster.let_time_pass(2)
        await cluster.run("ALTER TABLE t WITH gc_grace_seconds = 1000")
        await cluster.let_time_pass(2)
        await cluster.compact()
        await cluster.let_time_pass(10)
        await (rows := await cluster.open()).write(insert(rows, 0, 0, b"late", timestamp=10))
        assert await pairs(rows) == {(0, 0): b"late"}


async def test_one_partition_may_be_many_times_the_memory_budget():
    async with TypedCluster(memory_budget=4 * MIB) as cluster:
        rows, memory, peak = await cluster.create_typed(PAIRS), cluster["rs1"].server.host.engine.memory, 0

        def note_peak():
            nonlocal peak
            peak = max(peak, memory.cells + memory.indexes + memory.blocks.size)

        for c in range(0, 400, 4):
            await asyncio.gather(*(rows.write(insert(rows, 0, c + at, bytes(50_000))) for at in range(4)))
            note_peak()
        read = Read(Query((Selector(3),), reversed=True), (row_key(int32(0)),), max_bytes=MIB)
        assert len(await read_all(rows, read)) == 400
        note_peak()
        assert MIB < peak < 5 * MIB


async def test_reads_and_writes_are_counted(monkeypatch):
    monkeypatch.setattr("hypercell.runtime.backoff.FIRST_ATTEMPT_SECONDS", PATIENCE)  # a retry would be counted too
    async with TypedCluster() as cluster:
        rows = await cluster.create_typed(PAIRS)
        await rows.write(b"".join(insert(rows, k, c) for k in range(2) for c in range(3)))
        await pairs(rows)
        await rows.read(Read(Query((Selector(3),)), (row_key(int32(1)),)))
        metrics = cluster["rs1"].server.get_metrics(GetMetrics(heat_for="monitor"))
        counted, [(_, heat)] = metrics.counts, metrics.heat
        assert (counted.writes, counted.cells_written) == (1, 6)
        assert (counted.scans, counted.reads, counted.cells_read) == (1, 1, 9)
        assert (heat.read.cells, heat.written.cells) == (9, 6)


async def test_the_longest_keys_last_through_a_split_a_crash_and_a_backup(tmp_path):
    keys = [bytes([byte]) * 65_535 for byte in (0, 1, 255)]
    everything, repository = Read(Query((Selector(1), Selector(2)))), Repository(str(tmp_path))
    async with TypedCluster() as cluster:
        rows = await cluster.create_typed("(k blob, c blob, PRIMARY KEY (k, c))")
        for k, c in product(keys, keys):
            await rows.write(mutation_of(rows.table, Write(Change.INSERT, (k,), (c,))))
        assert await cluster.split()
        await cluster.crash_and_restart()
        await cluster.compact()
        taken = await take_backup(cluster.client.cluster, repository)
    async with LocalCluster() as cluster:
        await restore_all(cluster.client.cluster, repository, taken.id)
        rows = await TypedCluster.open(cluster)
        assert sorted(await read_all(rows, replace(everything, limit=2))) == [*product(keys, keys)]


@pytest.mark.parametrize("change", ["DROP v", "WITH gc_grace_seconds = 0"])
async def test_an_idle_table_frees_the_room_that_an_alter_lets_go(change):
    async with TypedCluster() as cluster:
        rows = await cluster.create_typed(PAIRS)
        writes = (insert(rows, k, 0, bytes(1000)) if "DROP" in change else delete_partition(rows, k) for k in range(50))
        await rows.write(b"".join(writes))
        await cluster.compact()
        [range_] = cluster.ranges()
        before = range_.tree.cell_bytes
        await cluster.let_time_pass(1)
        await cluster.run(f"ALTER TABLE t {change}")
        await cluster.let_time_pass(100)
        await cluster.restart("rs1")
        [range_] = await until(cluster.ranges)
        await until(lambda: range_.tree.cell_bytes < before / 10)
        await cluster.run("ALTER TABLE t ADD other int")
        await cluster.let_time_pass(100)
        assert not is_worth_purging(range_.tree, range_.pending.now())
