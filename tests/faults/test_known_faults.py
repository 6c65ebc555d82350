"""Twelve faults that stores of this kind have had."""

import asyncio
import gc
import random
import time

import pytest

from hypercell.model.cells import Flag
from hypercell.model.errors import Code
from hypercell.model.limits import KIB, MIB
from hypercell.model.scanspec import RowInterval, ScanSpec
from hypercell.model.units import SECOND
from hypercell.rpc.channel import Channel
from hypercell_idl.rangeserver import Compaction, Durability, GetRow, Write
from hypercell_rangeserver.engine.kernels.scan import Scan
from tests.support.local import LocalCluster, pack, put, scan, schema_of, values
from tests.support.storage import fails_with
from tests.support.waiting import until

PLAIN = schema_of(f={})
COUNTER = schema_of(n={"counter": True})


def rows(count, size=100):
    return [(b"row%05d" % number, b"f", b"", b"v" * size) for number in range(count)]


def as_values(cells):
    return [(row, value) for row, _, _, value in cells]


async def test_a_prefix_that_ends_in_0xff_finds_its_own_rows_only():
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN)
        await put(table, *((row, b"f") for row in (b"a", b"a\xff", b"a\xff\x01", b"a\xff\xff", b"b")))
        found = await scan(table, ScanSpec(row_intervals=(RowInterval.prefix(b"a\xff"),)))
        assert [cell.row for cell in found] == [b"a\xff", b"a\xff\x01", b"a\xff\xff"]


async def test_increments_count_once_through_a_resend_and_a_replay():
    async with LocalCluster() as cluster:
        table = await cluster.create(COUNTER)
        for number in range(1000):
            if number == 300:  # the log resends
                cluster["rs1"].storage.lose_next_append_reply()
            if number == 600:  # the client resends, to a server that knows of the first copy only from the log
                await asyncio.gather(put(table, (b"k", b"n", b"", b"1")), crash_after_next_sync(cluster))
            else:
                await put(table, (b"k", b"n", b"", b"1"))
        await cluster.crash_and_restart()
        assert await values(table) == [(b"k", b"1000")]


async def crash_after_next_sync(cluster):
    server = cluster["rs1"]
    append = server.storage.backend.logs.append

    def append_and_die(*arguments):
        append(*arguments)
        if arguments[-1]:
            server.die()

    server.storage.backend.logs.append = append_and_die
    await until(lambda: server.is_dead)
    await cluster.crash_and_restart()


@pytest.mark.parametrize("crash_at", [None, "compaction.committed", "removal.files_deleted"])
async def test_a_deleted_value_stays_deleted_through_partial_merges_and_crashes(crash_at):
    async with LocalCluster(compaction_min_files=100) as cluster:
        table = await cluster.create(PLAIN)
        for cell in [
            (b"k", b"f", b"", b"old"),
            (b"k", b"f", b"", b"", None, Flag.DELETE_CELL),
            (b"z", b"f", b"", b"z"),
        ]:
            await put(table, cell)
            await table.compact(Compaction.MINOR)
        (range,) = cluster.ranges()
        await range.compactor.merge(range.tree.layout.groups[0], slice(1, 3))
        assert len(range.tree.record.paths) == 2
        assert await values(table) == [(b"z", b"z")]

        cluster.fail_at, cluster.on_failure = crash_at, cluster.lose_power
        compacting = asyncio.create_task(table.compact(Compaction.MAJOR))
        if crash_at:
            await until(lambda: cluster.failed)
            await cluster.restart()
        await compacting
        assert await values(table) == [(b"z", b"z")]


async def test_a_ttl_that_overflows_nanoseconds_keeps_fresh_cells():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={"ttl": 3600 * 30 * 86400}))
        await put(table, (b"k", b"f", b"", b"v"))
        assert await values(table) == [(b"k", b"v")]
        await table.compact(Compaction.MAJOR)
        assert await values(table) == [(b"k", b"v")]


async def test_an_idle_scanner_holds_nothing_in_the_server_and_is_never_cut_short():
    def scans():
        return {id(thing): thing for thing in gc.get_objects() if isinstance(thing, Scan)}

    of_other_tests = scans()
    async with LocalCluster(scan_page_size=KIB) as cluster:
        table = await cluster.create(PLAIN)
        await put(table, *rows(200))
        scanner = table.scan(ScanSpec())
        found = (await scanner.next_page()).unpack()
        cluster.clock.advance(7 * 86400)
        await table.compact(Compaction.MAJOR)
        gc.collect()
        assert scans().keys() == of_other_tests.keys()
        found += [cell async for page in scanner for cell in page.unpack()]
        assert [(cell.row, cell.value) for cell in found] == as_values(rows(200))


async def test_a_row_of_a_million_cells_stays_whole_and_comes_in_bounded_pages():
    async with LocalCluster(
        range_split_size=4 * MIB, cellcache_flush_size=16 * MIB, scan_page_size=64 * KIB
    ) as cluster:
        table = await cluster.create(PLAIN)
        await put(table, (b"a", b"f"), (b"z", b"f"))
        for start in range(0, 10**6, 10**5):
            await put(table, *((b"huge", b"f", b"%07d" % number) for number in range(start, start + 10**5)))

        async def is_alone():
            return [split.end for split in await table.splits()] == [b"a", b"huge", None]

        await until(is_alone)
        await table.compact(Compaction.MAJOR)
        before, expected = {range.id for range in cluster.ranges()}, 0
        async for page in table.scan(ScanSpec(row_intervals=(RowInterval(b"huge", True, b"huge", True),))):
            assert len(page.packed) < 1.1 * MIB
            cells = page.unpack()
            assert (cells[0].qualifier, cells[-1].qualifier) == (
                b"%07d" % expected,
                b"%07d" % (expected + len(cells) - 1),
            )
            expected += len(cells)
        assert expected == 10**6
        assert {range.id for range in cluster.ranges()} == before


async def test_a_scan_gives_each_cell_once_while_its_range_splits_and_moves():
    async with LocalCluster(servers=2, range_split_size=100 * KIB, scan_page_size=KIB) as cluster:
        table = await cluster.create(PLAIN)
        await put(table, *rows(500))
        (only,) = await table.splits()
        scanner = table.scan(
            ScanSpec(row_intervals=(RowInterval(b"row", True, b"s", True),), row_offset=3, row_limit=480)
        )
        found = [cell for _ in range(20) for cell in (await scanner.next_page()).unpack()]

        await put(table, *((row, b"f", b"padding", b"p" * 999, None, Flag.DELETE_CELL) for row, *_ in rows(500) * 4))
        await put(table, *((b"s" + row, b"f", b"", b"p" * 50) for row, *_ in rows(500)))
        await until(lambda: any(b"row" < range.tree.end < b"s" for range in cluster.ranges()))
        await cluster.client.drain(only.server)

        found += [cell async for page in scanner for cell in page.unpack()]
        assert [(cell.row, cell.value) for cell in found] == as_values(rows(500)[3:483])


async def test_a_client_with_locations_from_before_a_move_looks_them_up_again():
    async with LocalCluster(servers=2) as cluster:
        table = await cluster.create(PLAIN)
        reader, scanner, writer = [await (await cluster.connect()).table("/t") for _ in range(3)]
        await put(table, (b"a", b"f", b"", b"1"))
        (before,) = await table.splits()
        await cluster.client.drain(before.server)
        assert (await table.splits())[0].server != before.server

        await put(writer, (b"b", b"f", b"", b"2"))
        assert [cell.value for cell in (await reader.get_row(b"b")).unpack()] == [b"2"]
        assert await values(scanner) == [(b"a", b"1"), (b"b", b"2")]


async def test_a_full_disk_refuses_writes_serves_reads_and_mends_itself():
    async with LocalCluster(cellcache_flush_size=20 * KIB) as cluster:
        table = await cluster.create(PLAIN)
        cluster.fs.capacity = sum(cluster.fs.files().values()) + 100 * KIB
        rng, stored = random.Random(1), []

        async def fill():
            for number in range(1000):
                cell = b"row%04d" % number, b"f", b"", rng.randbytes(KIB)
                await put(table, cell)
                stored.append(cell)

        with fails_with(Code.STORAGE_FULL):
            await fill()
        assert len(stored) > 20
        assert await values(table) == as_values(stored)

        cluster.fs.capacity = None
        await put(table, last := (b"z", b"f", b"", b"after"))
        await table.compact(Compaction.MAJOR)
        await cluster.crash_and_restart()
        assert await values(table) == as_values([*stored, last])
        await until(cluster.has_no_leaks)


@pytest.mark.parametrize("seed", range(4))
async def test_torn_tails_lose_no_whole_record_and_earlier_damage_is_an_error(seed):
    async with LocalCluster(seed=seed) as cluster:
        table, cells = await cluster.create(PLAIN), rows(30)
        for batch in (cells[:10], cells[10:20]):
            for cell in batch:
                await put(table, cell)
            log, size = log_segment(cluster)
            cluster["rs1"].storage.backend.logs.append(
                log.split("/")[1], 1, size, memoryview(b"HCLR half a record"), True
            )
            await cluster.crash_and_restart()
        assert await values(table) == as_values(cells[:20])

        for cell in cells[20:]:
            await put(table, cell)
        log, size = log_segment(cluster)
        cluster.fs.damage(log, cluster.rng.randrange(size // 2))
        await cluster.crash_and_restart()
        with fails_with(Code.BAD_FORMAT, log):
            await values(table)
        await until(lambda: has_problem(cluster, log))


async def has_problem(cluster, text):
    return any(text in problem for problem in (await cluster.client.status()).problems)


def log_segment(cluster):
    (path,) = cluster.files(f"logs/{cluster['rs1'].incarnation.id}")
    return path, cluster.fs.files()[path]


@pytest.mark.parametrize("change", ["crash", "flush and crash", "move"])
async def test_new_writes_and_deletes_win_when_the_clock_is_behind(change):
    async with LocalCluster(servers=2) as cluster:
        table = await cluster.create(schema_of(f={"max_versions": 1}))
        await put(table, (b"kept", b"f", b"", b"old"), (b"deleted", b"f", b"", b"old"))
        (split,) = await table.splits()
        cluster.clock.now -= 86400 * SECOND
        if change == "move":
            await cluster.restart(other := "rs1" if split.server == "rs2" else "rs2")
            await cluster.client.drain(split.server)
            assert (await table.splits())[0].server == other
        else:
            if change == "flush and crash":
                await table.compact(Compaction.MINOR)
            await cluster.crash_and_restart()
        await put(table, (b"kept", b"f", b"", b"new"), (b"deleted", b"", b"", b"", None, Flag.DELETE_ROW))
        assert await values(table) == [(b"kept", b"new")]


async def test_a_server_that_wakes_after_its_recovery_acknowledges_and_answers_nothing():
    async with LocalCluster(servers=2) as cluster:
        table = await cluster.create(PLAIN)
        await put(table, (b"k", b"f", b"", b"before"))
        frozen = cluster[(await table.splits())[0].server]
        (range,), incarnation = frozen.server.registry.all(), frozen.incarnation

        await frozen.freeze()
        await put(await (await cluster.connect()).table("/t"), (b"k", b"f", b"", b"after"))
        await until(cluster.has_no_leaks)
        assert not incarnation.ended.is_set()

        stale, generation = Channel(frozen.address), table.schema.generation
        with fails_with(Code.NOT_SERVING):
            await stale.call(GetRow(range.id, generation, b"k"), 10)
        cells = await pack(table, [(b"k", b"f", b"", b"lost")])
        writing = stale.call(Write(range.id, generation, 1, 1, time.time_ns(), Durability.SYNC, cells.packed), 10)
        await until(lambda: range.pending.queue)
        frozen.thaw()
        with fails_with(Code.FENCED):
            await writing
        stale.close()
        assert await values(table) == [(b"k", b"after"), (b"k", b"before")]
        await until(lambda: frozen.server and frozen.incarnation.id != incarnation.id)
