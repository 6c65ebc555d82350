"""Compare-and-set and increment-and-return: atomic against every write, and answered once."""

import asyncio

import pytest

from hypercell.model.cells import Flag
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MAX_CHECKED_CELLS
from hypercell.model.scanspec import MAX_TIME
from hypercell.model.units import SECOND
from hypercell.rpc.channel import Channel
from hypercell_idl.rangeserver import CheckAndPut, ColumnCondition, Compaction, Increment
from hypercell_rangeserver.engine.store.cellstore import CellStore
from tests.rangeserver.quiet_log import until_log_is_quiet
from tests.support.clock import START
from tests.support.held_log import appends_held, in_order
from tests.support.local import LocalCluster, pack, put, schema_of, values
from tests.support.storage import fails_with
from tests.support.waiting import until

SCHEMA = schema_of(f={}, n={"counter": True}, first={"time_order_desc": True}, one={"max_versions": 1})


async def swap(table, expected, new, family=b"f"):
    return await table.check_and_put(b"k", family, b"", expected, await pack(table, [(b"k", family, b"", new)]))


async def latest(table):
    return {cell.family: cell.value for cell in (await table.get_row(b"k")).unpack()}


async def test_a_check_tells_no_cell_from_an_empty_value_and_writes_all_or_nothing():
    async with LocalCluster() as cluster:
        table = await cluster.create(SCHEMA)
        assert [await swap(table, *pair) for pair in [(b"", b"x"), (None, b""), (None, b"y")]] == [False, True, False]
        cells = await pack(table, [(b"k", b"f", b"", b"", None, Flag.DELETE_CELL), (b"k", b"n", b"", b"+4")])
        assert not await table.check_and_put(b"k", b"f", b"", b"other", cells)
        assert await latest(table) == {b"f": b""}
        assert await table.check_and_put(b"k", b"f", b"", b"", cells)
        assert await latest(table) == {b"n": b"4"}
        assert await table.check_and_put(b"k", b"n", b"", b"4", cells)
        with fails_with(Code.BAD_KEY, "does not fit"):
            await table.increment(b"k", b"n", b"", 2**63 - 8)
        assert await table.increment(b"k", b"n", b"", 2**63 - 9) == 2**63 - 1


@pytest.mark.parametrize("family", [b"f", b"first", b"one"])
async def test_the_next_read_sees_a_swap_whatever_timestamps_the_cell_had(family):
    async with LocalCluster() as cluster:
        table = await cluster.create(SCHEMA)
        delete = await pack(table, [(b"k", family, b"", b"", None, Flag.DELETE_CELL)])
        for timestamp in (5, cluster.clock.now + 1000 * SECOND, MAX_TIME, -1, -(2**63)):
            await put(table, (b"k", family, b"", b"0", timestamp))
            for old, new in ((b"0", b"1"), (b"1", b"2")):
                assert await swap(table, old, new, family)
                assert await latest(table) == {family: new}
            assert await table.check_and_put(b"k", family, b"", b"2", delete)
            assert await latest(table) == {}


async def test_a_change_sees_the_writes_that_wait_for_the_log_and_shares_their_sync():
    async with LocalCluster() as cluster:
        table = await cluster.create(SCHEMA)
        with appends_held(cluster) as appends:
            tasks = await in_order(
                cluster.ranges()[0],
                put(table, (b"k", b"f", b"", b"sent"), (b"k", b"n", b"", b"10")),
                swap(table, b"sent", b"queued"),
                swap(table, b"sent", b"lost"),
                table.increment(b"k", b"n", b""),
                put(table, (b"k", b"", b"", b"", None, Flag.DELETE_ROW), (b"other", b"n", b"", b"9")),
                table.increment(b"k", b"n", b"", 3),
                swap(table, None, b"last"),
            )
            assert await latest(table) == {}
            assert not any(task.done() for task in tasks)
        assert await asyncio.gather(*tasks) == [None, True, False, 11, None, 3, True]
        assert sum(sync for *_, sync in appends) == 2
        assert await latest(table) == {b"f": b"last", b"n": b"3"}


async def test_an_answer_never_rests_on_a_write_that_the_log_refused():
    async with LocalCluster() as cluster:
        table = await cluster.create(SCHEMA)
        await put(table, (b"k", b"f", b"", b"kept"))
        await until_log_is_quiet(cluster)
        with appends_held(cluster):
            refused, *changes = await in_order(
                cluster.ranges()[0],
                put(table, (b"k", b"f", b"", b"refused"), (b"k", b"one", b"", b"refused"), (b"k", b"n", b"", b"10")),
                swap(table, b"refused", b"wrong"),
                swap(table, None, b"right", b"one"),
                table.increment(b"k", b"n", b""),
            )
            cluster.fs.fail_next_sync("logs/")
        with fails_with(Code.STORAGE_FAILED):
            await refused
        assert await asyncio.gather(*changes) == [False, True, 1]
        for step in (asyncio.sleep(0), cluster.crash_and_restart()):
            await step
            assert await latest(table) == {b"f": b"kept", b"one": b"right", b"n": b"1"}


@pytest.mark.parametrize("held_read", [1, 2], ids=["index", "block"])
async def test_a_write_that_comes_while_a_check_waits_for_storage_is_not_lost(monkeypatch, held_read):
    async with LocalCluster() as cluster:
        table = await cluster.create(SCHEMA)
        await put(table, (b"k", b"f", b"", b"old"))
        await table.compact(Compaction.MINOR)
        read, reads, released = CellStore.read, [], asyncio.Event()

        async def slow_read(store, *extent):
            reads.append(extent)
            if len(reads) == held_read:
                await released.wait()
            return await read(store, *extent)

        monkeypatch.setattr(CellStore, "read", slow_read)
        monkeypatch.setattr(CellStore, "keep", lambda *_: None)  # a block cache with no room at all
        swapping = asyncio.create_task(swap(table, b"old", b"swapped"))
        await until(lambda: len(reads) == held_read)
        await put(table, (b"k", b"f", b"", b"meanwhile"))
        released.set()
        assert not await swapping
        assert await swap(table, b"meanwhile", b"swapped")


async def send(cluster, table, kind, writer, *fields):
    """Send a change of row `k` straight to its server, as that writer's first."""
    await cluster.settle()
    (range,) = (range for range in cluster.ranges() if range.tree.start < b"k" <= range.tree.end)
    channel = Channel(cluster[range.host.incarnation.id.rpartition("-")[0]].address)
    try:
        return await channel.call(kind(range.id, table.schema.generation, writer, 1, START, b"k", *fields), 30)
    finally:
        channel.close()


@pytest.mark.parametrize("between", ["nothing", "flush", "crash", "two crashes", "move", "split", "alter", "restore"])
async def test_a_repeat_gets_the_first_answer(between):
    async with LocalCluster(servers=2 if between == "move" else 1, range_split_size=10_000) as cluster:
        table = await cluster.create(SCHEMA)
        ids = {family.name: family.id for family in table.schema.families}
        new = (await pack(table, [(b"k", b"f", b"", b"new")])).packed
        calls = [
            (Increment, 1, ids["n"], b"", 5),
            (CheckAndPut, 2, [ColumnCondition(ids["f"], b"", "=", None)], new),
            (CheckAndPut, 3, [ColumnCondition(ids["f"], b"", "=", b"later")], new),
        ]
        assert [await send(cluster, table, *call) for call in calls[:2]] == [5, 1]
        await table.compact(Compaction.MINOR)  # so that the failed check is all that the next flush has to keep
        assert await send(cluster, table, *calls[2]) == 0
        if between == "flush":
            await table.compact(Compaction.MINOR)
        elif between == "move":
            await cluster.client.drain((await table.splits())[0].server)
        elif between == "split":
            await put(table, (b"x", b"f", b"", bytes(6000)), (b"y", b"f", b"", bytes(6000)))
            await until(lambda: len(cluster.ranges()) == 2)
        elif between == "alter":
            await cluster.client.alter_table("/t", table.schema)
        elif between == "restore":
            await cluster.client.create_snapshot("/s", "/t")
            await cluster.client.clone_snapshot("/s", "/t", replace=True)
        for _ in range({"crash": 1, "two crashes": 2}.get(between, 0)):
            await cluster.crash_and_restart()
            await cluster.settle()
        await put(table, (b"k", b"f", b"", b"later"), (b"k", b"n", b"", b"100"))
        assert [await send(cluster, table, *call) for call in calls] == [5, 1, 0]
        assert await latest(table) == {b"f": b"later", b"n": b"105"}


async def test_each_total_is_returned_once_through_power_failures():
    async with LocalCluster(cellcache_flush_size=10_000) as cluster:
        table, totals = await cluster.create(SCHEMA), []

        async def count():
            for _ in range(10):
                totals.append(await table.increment(b"k", b"n", b""))

        counting = asyncio.gather(*(count() for _ in range(100)))
        for goal in (100, 400, 700):
            await until(lambda goal=goal: len(totals) >= goal)
            await cluster.crash_and_restart()
        await counting
        assert sorted(totals) == list(range(1, 1001))


async def test_checks_that_keep_stepping_over_deletes_get_them_compacted(monkeypatch):
    monkeypatch.setattr("hypercell_rangeserver.engine.tombstone_compaction.LEAST_DEAD_STEPS", 5000)
    async with LocalCluster() as cluster:
        table = await cluster.create(SCHEMA)
        await put(table, *[(b"k", b"f", b"", b"held"), (b"k", b"f", b"", b"", None, Flag.DELETE_CELL)] * 1000)
        assert not any([await swap(table, b"held", b"mine") for _ in range(10)])
        await until(lambda: cluster.ranges()[0].tree.cell_bytes < 1000)


async def test_bad_changes_are_refused_by_name():
    async with LocalCluster() as cluster:
        table = await cluster.create(SCHEMA)
        for code, cause, cells in [
            (Code.BAD_KEY, "not to 'other'", [(b"k", b"f"), (b"other", b"f")]),
            (Code.BAD_KEY, "takes no timestamps", [(b"k", b"f", b"", b"v", 5)]),
            (Code.LIMIT_EXCEEDED, "at most 10,000", [(b"k", b"f")] * (MAX_CHECKED_CELLS + 1)),
        ]:
            with fails_with(code, cause):
                await table.check_and_put(b"k", b"f", b"", None, await pack(table, cells))
        for code, cause, arguments in [
            (Code.BAD_KEY, "'f' is not a COUNTER", (b"k", b"f", b"")),
            (Code.BAD_KEY, "unknown column family 'nope'", (b"k", b"nope", b"")),
            (Code.BAD_KEY, "is empty", (b"", b"n", b"")),
            (Code.BAD_KEY, "NUL", (b"k", b"n", b"\0")),
            (Code.BAD_VALUE, "64 bits", (b"k", b"n", b"", 2**63)),
        ]:
            with fails_with(code, cause):
                await table.increment(*arguments)
        for call in [
            (Increment, 1, 1, b"", 1),
            (CheckAndPut, 1, [ColumnCondition(99, b"", "=", None)], b""),
            (CheckAndPut, 1, [], b"x"),
        ]:
            with pytest.raises(HypercellError, match=r"not a counter|no column family 99|middle of a cell"):
                await send(cluster, table, *call)
        assert await values(table) == []
