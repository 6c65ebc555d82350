"""Range deletes: applied once, kept through every change of a range, skipped by reads, and purged."""

import asyncio

import pytest

from hypercell.model.errors import Code, Unavailable
from hypercell.model.scanspec import Match, Pattern, Predicate, RowInterval, ScanSpec
from hypercell.model.schema import AccessGroup, Family, GroupOptions, Schema
from hypercell_idl.rangeserver import Compaction, DeleteRows
from hypercell_rangeserver.engine import read_view
from hypercell_rangeserver.engine.store.cellstore import CellStore
from tests.support.held_log import appends_held, in_order
from tests.support.local import LocalCluster, pack, put, schema_of, values
from tests.support.storage import fails_with
from tests.support.waiting import until

SCHEMA = schema_of({"blocksize": 1000}, f={}, n={"counter": True})
POLICY = "hypercell_rangeserver.engine.tombstone_compaction"
M = [RowInterval.prefix(b"m")]
RUN = [b"m%05d" % number for number in range(5000)]


@pytest.fixture
def no_purge(monkeypatch):
    monkeypatch.setattr(f"{POLICY}.HIDDEN_SHARE", 99)


async def fill(table, *rows, value=b"v"):
    await put(table, *((row, b"f", b"", value) for row in rows))


async def rows_of(table, **spec):
    return [row for row, _ in await values(table, ScanSpec(**spec))]


@pytest.mark.parametrize("between", ["nothing", "flush", "crash", "move", "split", "alter"])
async def test_a_delete_whose_answer_was_lost_hides_no_later_write(between, no_purge):
    async with LocalCluster(servers=2 if between == "move" else 1, range_split_size=10_000) as cluster:
        table = await cluster.create(SCHEMA)
        await fill(table, b"a", b"m1", b"m5", b"m9", b"z")
        await table.compact(Compaction.MINOR)
        call, lost = table._locator.call, asyncio.Event()

        async def lose_the_answer(*arguments):
            await call(*arguments)
            await fill(table, b"m1", b"m9", value=bytes(6000 if between == "split" else 1))
            if between == "flush":
                await table.compact(Compaction.MINOR)
            elif between == "crash":
                await cluster.crash_and_restart()
            elif between == "move":
                await cluster.client.drain((await table.splits())[0].server)
            elif between == "split":
                await until(lambda: len(cluster.ranges()) == 2)
            elif between == "alter":
                await cluster.client.alter_table("/t", table.schema)
            raise Unavailable(Code.REQUEST_TIMEOUT, "the answer was lost")

        def calling(place, request, timeout):
            if isinstance(request, DeleteRows) and not lost.is_set():
                lost.set()
                return asyncio.ensure_future(lose_the_answer(place, request, timeout))
            return call(place, request, timeout)

        table._locator.call = calling
        await table.delete_rows(M)
        assert lost.is_set()
        assert await rows_of(table) == [b"a", b"m1", b"m9", b"z"]


async def test_a_client_that_has_not_heard_of_splits_deletes_in_every_range():
    async with LocalCluster(range_split_size=10_000) as cluster:
        table = await cluster.create(SCHEMA)
        stale = await (await cluster.connect()).table("/t")
        await fill(table, b"a", *RUN[:8], b"z", value=bytes(3000))
        await until(lambda: len(cluster.ranges()) >= 4)
        await stale.delete_rows(M)
        assert await rows_of(table) == [b"a", b"z"]


async def test_conditional_writes_see_a_delete_that_waits_for_the_log_and_reads_do_not():
    async with LocalCluster() as cluster:
        table = await cluster.create(SCHEMA)
        await put(table, (b"m", b"f", b"", b"old"), (b"m", b"n", b"", b"10"))
        new = await pack(table, [(b"m", b"f", b"", b"new")])
        with appends_held(cluster):
            tasks = await in_order(
                cluster.ranges()[0],
                table.delete_rows([RowInterval.prefix(b"other")]),
                table.increment(b"m", b"n", b""),
                table.delete_rows(M),
                table.check_and_put(b"m", b"f", b"", b"old", new),
                table.increment(b"m", b"n", b""),
                table.check_and_put(b"m", b"f", None, None, new),
            )
            assert await values(table) == [(b"m", b"old"), (b"m", b"10")]
        assert await asyncio.gather(*tasks) == [None, 11, None, False, 1, True]
        assert await values(table) == [(b"m", b"new"), (b"m", b"1")]


async def test_a_delete_that_the_log_refused_hides_nothing():
    async with LocalCluster() as cluster:
        table = await cluster.create(SCHEMA)
        await put(table, (b"m", b"n", b"", b"10"), *((row, b"f", b"", b"v") for row in RUN))
        (range,) = cluster.ranges()
        async with range.host.log.between_commits:  # so that they share a commit, in which the delete starts a cache
            tasks = await in_order(range, fill(table, b"lost"), table.delete_rows(M))
            cluster.fs.fail_next_sync("logs/")
        for task in tasks:
            with fails_with(Code.STORAGE_FAILED):
                await task
        assert await table.increment(b"m", b"n", b"") == 11
        assert await rows_of(table) == [b"m", *RUN]
        await cluster.crash_and_restart()
        assert await rows_of(table) == [b"m", *RUN]


@pytest.mark.parametrize("crash", [False, True])
async def test_a_snapshot_has_the_deletes_before_it_and_no_others(crash):
    async with LocalCluster() as cluster:
        table = await cluster.create(SCHEMA)
        await fill(table, b"a", b"m", b"z")
        await table.compact(Compaction.MINOR)
        async with cluster.ranges()[0].flushing:  # so that one flush, or one replay, meets both deletes
            await table.delete_rows(M)
            await cluster.client.create_snapshot("/s", "/t")
            await table.delete_rows([RowInterval.prefix(b"z")])
            if crash:
                await cluster.crash_and_restart()
        await table.compact(Compaction.MINOR)
        await cluster.client.clone_snapshot("/s", "/copy")
        assert await rows_of(await cluster.client.table("/copy")) == [b"a", b"z"]
        assert await rows_of(table) == [b"a"]


@pytest.mark.parametrize("held_in", ["one cache", "cache over store", "stores"])
async def test_reads_skip_the_deleted_rows(held_in, no_purge, monkeypatch):
    group = AccessGroup("default", (Family("f", value_index=True),), GroupOptions(blocksize=1000))
    async with LocalCluster() as cluster:
        table = await cluster.create(Schema((group,)))
        await fill(table, b"a", *RUN, b"z")
        if held_in != "one cache":
            await table.compact(Compaction.MINOR)
        (range,) = cluster.ranges()
        async with range.flushing:
            await table.delete_rows(M)
            await fill(table, RUN[2500])
            if held_in == "stores":
                await cluster.crash_and_restart()
            work, read, make_scan = [], CellStore.read, read_view.Scan
            monkeypatch.setattr(CellStore, "read", lambda *arguments: work.append(arguments) or read(*arguments))
            monkeypatch.setattr(read_view, "Scan", lambda *arguments: work.append(arguments) or make_scan(*arguments))
            read_view.Scan.page = make_scan.page
            assert await rows_of(table) == [b"a", RUN[2500], b"z"]
            assert await rows_of(table, reverse=True) == [b"z", RUN[2500], b"a"]
            if held_in != "one cache":  # whose index gives at most MOST_CACHE_HITS candidates
                is_v = Predicate("f", value=Pattern(Match.EXACT, b"v"))
                assert await rows_of(table, predicates=(is_v,)) == [b"a", RUN[2500], b"z"]
            assert 0 < len(work) < 25  # scans and reads of storage, where the deleted rows fill 180 blocks
            assert 0 < cluster.ranges()[0].tree.dead_steps < 500


async def test_the_space_comes_back_with_no_command():
    async with LocalCluster() as cluster:
        table = await cluster.create(SCHEMA)
        await fill(table, b"a", *RUN, b"z")
        await table.compact(Compaction.MINOR)
        await table.delete_rows(M)
        await cluster.let_time_pass(61)
        (range,) = cluster.ranges()
        range.host.engine.needs_maintenance.set()  # as happens each minute
        await until(lambda: range.tree.cell_bytes < 100 and not range.tree.has_range_tombstones)
        await until(cluster.has_no_leaks)
        assert await rows_of(table) == [b"a", b"z"]


async def test_many_tombstones_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(f"{POLICY}.CACHED_TOMBSTONE_BYTES", 500)
    monkeypatch.setattr(f"{POLICY}.STORED_TOMBSTONE_BYTES", 2000)
    async with LocalCluster() as cluster:
        table = await cluster.create(SCHEMA)
        await fill(table, *RUN)
        await table.compact(Compaction.MINOR)
        tree = cluster.ranges()[0].tree
        for _ in range(2):
            await table.delete_rows(RowInterval(row, True, row, True) for row in RUN[::10])

        def tombstone_bytes():
            stored = sum(file.range_tombstone_bytes for file in tree.record.files["default"])
            return stored + sum(each.size for each in tree.cached_tombstones.values())

        await until(lambda: tombstone_bytes() < 3500)  # of 14,500
        assert len(tree.record.retries.latest) < 70
        assert await rows_of(table) == [row for row in RUN if not row.endswith(b"0")]


async def test_bad_intervals_are_refused():
    async with LocalCluster() as cluster:
        table = await cluster.create(SCHEMA)
        await fill(table, b"a", b"z")
        with fails_with(Code.BAD_SCAN_SPEC, "after its end"):
            await table.delete_rows([RowInterval.prefix(b"a"), RowInterval(b"z", True, b"a", True)])
        with fails_with(Code.BAD_KEY, "over 64 KiB"):
            await table.delete_rows([RowInterval(b"a" * 70_000)])
        await cluster.client.set_read_only(True)
        with fails_with(Code.RANGESERVER_SERVER_IN_READONLY_MODE):
            await table.delete_rows([RowInterval()])
        assert await rows_of(table) == [b"a", b"z"]
