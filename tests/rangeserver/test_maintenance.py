"""What a range server does by itself: flush, compact, trim its log, and keep to its memory budget."""

import asyncio
import random

import pytest

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import KIB, MIB
from hypercell.model.scanspec import Column, RowInterval, ScanSpec
from hypercell.model.schema import AccessGroup, Family, GroupOptions, Schema
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.engine.tombstone_compaction import LEAST_DEAD_STEPS, note_dead_steps
from tests.support.local import LocalCluster, put, scan, schema_of, values
from tests.support.storage import fails_with
from tests.support.waiting import until

PLAIN = schema_of(f={})


def batch(number, count=20, size=KIB):
    rng = random.Random(number)
    return [(rng.randbytes(8).hex().encode(), b"f", b"", rng.randbytes(size)) for _ in range(count)]


def reads_of(cluster):
    """Start noting the path of each read of a cell store."""
    paths = []
    cluster.fs.before_step = lambda step, path: paths.append(path) if step == "read" and "tables/" in path else None
    return paths


async def test_flushes_and_compactions_keep_files_few_and_replaced_ones_go():
    async with LocalCluster(cellcache_flush_size=10 * KIB) as cluster:
        table, written = await cluster.create(PLAIN), []
        for number in range(100):
            await put(table, *batch(number))
            written += batch(number)
        (range_,) = cluster.ranges()
        await until(lambda: not range_.tree.cached_bytes and len(range_.tree.record.paths) <= 12)
        await until(cluster.has_no_leaks)
        assert await values(table) == sorted((row, value) for row, _, _, value in written)


async def test_dropping_the_table_that_filled_the_disk_frees_its_share_of_the_log():
    async with LocalCluster() as cluster:
        big, small = await cluster.create(PLAIN), await cluster.create(PLAIN, path="/small")
        await put(small, (b"k", b"f", b"", b"v"))
        await put(big, *batch(0, 2000))
        cluster.fs.capacity = sum(cluster.fs.files().values()) + 200 * KIB
        with fails_with(Code.STORAGE_FULL):
            await put(big, *batch(1, 1000))
        await cluster.client.drop_table("/t")
        await until(lambda: cluster.fs.capacity - sum(cluster.fs.files().values()) > MIB, 10)
        await put(small, *batch(1, 1000))
        assert (b"k", b"v") in await values(small)


async def no_room(*_):
    raise HypercellError(Code.STORAGE_FULL, "No space left on device")


async def test_files_are_merged_though_a_major_compaction_keeps_failing(monkeypatch):
    monkeypatch.setattr("hypercell_rangeserver.lifecycle.maintenance.purge", no_room)
    async with LocalCluster(compaction_min_files=4) as cluster:
        table, (range_,) = await cluster.create(PLAIN), cluster.ranges()
        cluster["rs1"].server._maintenance._compactions._rest_seconds = 0.01
        note_dead_steps(range_.tree, 2 * LEAST_DEAD_STEPS)
        for number in range(4):
            await put(table, *batch(number))
            await table.compact(Compaction.MINOR)
        await until(lambda: len(range_.tree.record.paths) == 1, 10)


@pytest.mark.parametrize("merge", [lambda *_: asyncio.sleep(0), no_room], ids=["never catch up", "fail"])
async def test_dead_cells_are_reclaimed_though_merges(monkeypatch, merge):
    monkeypatch.setattr("hypercell_rangeserver.engine.compaction.Compactor.is_due", lambda *_: True)
    monkeypatch.setattr("hypercell_rangeserver.engine.compaction.Compactor.compact", merge)
    async with LocalCluster() as cluster:
        table, (range_,) = await cluster.create(PLAIN), cluster.ranges()
        await put(table, *batch(0))
        note_dead_steps(range_.tree, 2 * LEAST_DEAD_STEPS)
        await until(lambda: not range_.tree.dead_steps)


async def test_the_log_stays_capped_even_when_an_idle_range_holds_its_oldest_segment():
    async with LocalCluster(log_max_size=256 * KIB) as cluster:
        idle, busy = await cluster.create(PLAIN, "/idle"), await cluster.create(PLAIN)
        await put(idle, (b"k", b"f", b"", b"v"))
        for number in range(100):
            await put(busy, *batch(number))
            assert cluster["rs1"].server.host.log.segments.size < (256 + 32) * KIB
        await until(lambda: sum(cluster.fs.files()[path] for path in cluster.files("logs")) < 256 * KIB)
        await cluster.crash_and_restart()
        assert await values(idle) == [(b"k", b"v")]
        assert len(await values(busy)) == 2000


async def test_writers_wait_while_flushes_are_behind_and_memory_keeps_to_its_budget():
    async with LocalCluster(memory_budget=2 * MIB) as cluster:
        table, host = await cluster.create(PLAIN), cluster["rs1"].server.host
        done = []

        async def write():
            for number in range(400):
                await put(table, *batch(number))
                done.append(number)
                assert host.engine.memory.cells + host.engine.memory.blocks.size <= 2 * MIB

        async with cluster.ranges()[0].flushing:
            writing = asyncio.create_task(write())
            await until(lambda: cluster["rs1"].server.writes._stalled_bytes)
            assert len(await values(table)) == 20 * len(done) < 2000
        await writing
        assert len(await values(table)) == 8000
        assert 0 < host.engine.memory.blocks.size <= 2 * MIB - host.engine.memory.cells


async def test_flushes_wait_while_compaction_is_behind_so_that_files_stay_few():
    async with LocalCluster(memory_budget=2 * MIB, cellcache_flush_size=10 * KIB, compaction_min_files=2) as cluster:
        table, (range_,) = await cluster.create(PLAIN), cluster.ranges()

        async def write():
            for number in range(150):
                await put(table, *batch(number))
                if number < 8:
                    await until(lambda: not range_.tree.cached_bytes)

        async with range_.compactor.lock:
            writing = asyncio.create_task(write())
            await until(lambda: cluster["rs1"].server.writes._stalled_bytes)
            assert len(range_.tree.record.paths) == 8
        await writing
        assert len(await values(table)) == 3000


async def test_writers_are_told_when_memory_is_full_and_flushes_fail():
    async with LocalCluster(memory_budget=MIB) as cluster:
        table = await cluster.create(PLAIN)
        cluster.fs.before_step = lambda step, path: cluster.fs.fail_next_write("tables/") if step == "create" else None

        async def fill():
            for number in range(100):
                await put(table, *batch(number))

        with fails_with(Code.STORAGE_FAILED, "memory is full, and a flush failed"):
            await fill()


async def test_memory_is_given_back_when_a_table_is_dropped():
    async with LocalCluster() as cluster:
        table, memory = await cluster.create(PLAIN), cluster["rs1"].server.host.engine.memory
        await put(table, *batch(1))
        await table.compact(Compaction.MINOR)
        await put(table, *batch(2))
        await values(table)
        assert min(memory.cells, memory.indexes, memory.blocks.size) > 0
        await cluster.client.drop_table("/t")
        assert (memory.cells, memory.indexes, memory.blocks.size) == (0, 0, 0)
        assert not cluster.files("tables")


async def test_an_oldest_file_that_has_wholly_expired_is_dropped_unread():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={"ttl": 100}))
        await put(table, (b"old", b"f"))
        await table.compact(Compaction.MINOR)
        (old,), reads = cluster.files("tables"), reads_of(cluster)
        cluster.clock.advance(101)
        await put(table, (b"new", b"f"))
        await table.compact(Compaction.MINOR)
        await until(lambda: old not in cluster.fs.files())
        assert not reads
        assert await values(table) == [(b"new", b"")]


async def test_a_scan_reads_only_the_access_groups_that_it_needs():
    async with LocalCluster() as cluster:
        table = await cluster.create(Schema((AccessGroup("one", (Family("a"),)), AccessGroup("two", (Family("b"),)))))
        await put(table, (b"k", b"a"), (b"k", b"b"))
        await table.compact(Compaction.MINOR)
        reads = reads_of(cluster)
        assert len(await scan(table, ScanSpec(columns=(Column("b"),)))) == 1
        assert {path.rpartition("/")[2] for path in reads} == {
            cluster.ranges()[0].tree.record.files["two"][0].path.rpartition("/")[2]
        }


async def test_bloom_filters_spare_the_reads_of_absent_rows_and_the_cache_those_of_known_blocks():
    counts = {}
    for bloom_filter in ("rows", "rows+cols", "none"):
        async with LocalCluster() as cluster:
            table = await cluster.create(schema_of({"bloom_filter": bloom_filter, "blocksize": 2000}, f={}))
            await put(table, *((b"row%04d" % number, b"f") for number in range(0, 8000, 2)))
            await table.compact(Compaction.MINOR)
            reads = reads_of(cluster)
            for number in range(1, 8000, 80):
                assert not (await table.get_row(b"row%04d" % number)).packed
            counts[bloom_filter] = len(reads)
            await values(table)
            del reads[:]
            assert len(await values(table)) == 4000
            assert not reads
    assert max(counts["rows"], counts["rows+cols"]) < 10 < 60 < counts["none"]


async def test_an_in_memory_group_is_read_from_memory_after_a_restart_and_outlasts_other_blocks():
    groups = AccessGroup("hot", (Family("hot"),), GroupOptions(in_memory=True)), AccessGroup("cold", (Family("f"),))
    async with LocalCluster(memory_budget=MIB) as cluster:
        table = await cluster.create(Schema(groups))
        for number in range(100):
            await put(table, *batch(number), (b"k%d" % number, b"hot"))
        await table.compact(Compaction.MAJOR)
        await cluster.crash_and_restart()
        await until(lambda: cluster.ranges() and cluster.ranges()[0].tree.stores["hot"][0].blocks)
        await scan(table, ScanSpec(columns=(Column("f"),)))
        reads = reads_of(cluster)
        assert len(await scan(table, ScanSpec(columns=(Column("hot"),)))) == 100
        assert not reads


async def test_a_scan_with_a_limit_or_a_narrow_interval_reads_few_blocks():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of({"blocksize": 1000}, f={}))
        await put(table, *((b"row%d" % (number // 10_000), b"f", b"%05d" % number) for number in range(30_000)))
        await table.compact(Compaction.MINOR)
        reads = reads_of(cluster)
        assert len(await scan(table, ScanSpec(cell_limit=1))) == 1
        assert len(await scan(table, ScanSpec(cell_limit_per_family=1))) == 3
        assert len(await scan(table, ScanSpec(row_intervals=(RowInterval(b"row0", False, b"row1", False),)))) == 0
        assert len(reads) < 10


async def test_the_write_that_makes_the_log_long_starts_a_flush():
    async with LocalCluster(log_max_size=MIB) as cluster:
        table = await cluster.create(PLAIN)
        (range_,) = cluster.ranges()
        await until(lambda: not range_.host.engine.needs_maintenance.is_set())
        await put(table, *batch(0, 1, 600 * KIB))
        await until(lambda: not range_.tree.cached_bytes, 10)


async def test_a_range_that_has_left_is_named_in_the_error():
    async with LocalCluster() as cluster:
        await cluster.create(PLAIN)
        (range_,) = cluster.ranges()
        await cluster.client.drop_table("/t")
        with pytest.raises(HypercellError, match=f"the range {range_.id} has left"):
            await range_.record_writer.commit(lambda record: record)
