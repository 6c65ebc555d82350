"""A batch is applied once, whatever happens to its range between two copies of it."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from hypercell.model.errors import Code, Unavailable
from hypercell.model.ranges import Retries
from hypercell.model.units import SECOND
from hypercell.rpc.channel import Channel
from hypercell_idl.rangeserver import Compaction, Durability, Write
from hypercell_rangeserver.lifecycle import retries
from hypercell_rangeserver.lifecycle.retries import RetryTable
from tests.support.clock import START
from tests.support.local import LocalCluster, pack, put, schema_of, values
from tests.support.storage import fails_with
from tests.support.waiting import until

SCHEMA = schema_of(n={"counter": True}, f={})
YEAR = 365 * 86400 * SECOND


async def send(cluster, table, row, number=1):
    """Send one increment straight to its server, as writer 7."""
    await cluster.settle()
    (range,) = (range for range in cluster.ranges() if range.tree.start < row <= range.tree.end)
    cells = await pack(table, [(row, b"n", b"", b"1")])
    channel = Channel(cluster[range.host.incarnation.id.rpartition("-")[0]].address)
    try:
        await channel.call(
            Write(range.id, table.schema.generation, 7, number, START, Durability.SYNC, cells.packed), 30
        )
    finally:
        channel.close()


@pytest.mark.parametrize("between", ["nothing", "flush", "crash", "move", "split"])
async def test_a_repeat_is_acknowledged_and_not_applied(between):
    async with LocalCluster(servers=2 if between == "move" else 1, range_split_size=10_000) as cluster:
        table = await cluster.create(SCHEMA)
        await send(cluster, table, b"k")
        if between == "flush":
            await table.compact(Compaction.MINOR)
        elif between == "crash":
            await cluster.crash_and_restart()
        elif between == "move":
            await cluster.client.drain((await table.splits())[0].server)
        elif between == "split":
            await put(table, (b"x", b"f", b"", bytes(6000)), (b"y", b"f", b"", bytes(6000)))
            await until(lambda: len(cluster.ranges()) == 2)
        await send(cluster, table, b"k")
        assert (await values(table))[0] == (b"k", b"1")
        await send(cluster, table, b"k", number=2)
        assert (await values(table))[0] == (b"k", b"2")


async def test_copies_that_arrive_together_count_once():
    async with LocalCluster() as cluster:
        table = await cluster.create(SCHEMA)
        async with cluster["rs1"].server.host.log.between_commits:
            copies = [asyncio.create_task(send(cluster, table, b"k")) for _ in range(5)]
            await until(lambda: cluster.ranges()[0].pending.queue)
            await cluster.settle()
            assert not any(copy.done() for copy in copies)
        await asyncio.gather(*copies)
        assert await values(table) == [(b"k", b"1")]


def test_a_retry_from_a_forgotten_writer_is_refused_even_if_its_stamps_went_back():
    table = RetryTable(Retries(), start=1000)
    table.note(1, 5, first_sent=100)
    table.note(1, 6, first_sent=50)
    table.note(2, 9, first_sent=1000)
    table = RetryTable(table.snapshot(keep_ns=500), start=0)
    assert table.has_applied(2, 9, first_sent=1000)
    assert not table.has_applied(1, 7, first_sent=table.now())
    with fails_with(Code.WRITE_TOO_LATE):
        table.has_applied(1, 5, first_sent=100)


def test_the_table_is_bounded():
    table = RetryTable(Retries(), start=0)
    for writer in range(1, retries.MAX_WRITERS + 11):
        table.note(writer, 1, first_sent=writer)
    stored = table.snapshot(keep_ns=10**12)
    assert (len(stored.latest), stored.forgotten_until) == (retries.MAX_WRITERS, 10)


def test_the_retry_clock_starts_after_what_was_forgotten_and_forgets_by_elapsed_time():
    clock = SimpleNamespace(monotonic=lambda: seconds)
    seconds = 5
    table = RetryTable(Retries(forgotten_until=YEAR), 0, clock)
    table.note(1, 1, table.now())
    seconds += 10
    table.note(2, 1, table.now())
    assert table.snapshot(keep_ns=9 * SECOND) == Retries({2: (1, YEAR + 1 + 10 * SECOND)}, YEAR + 1)


async def count_twice(table):
    await put(table, (b"k", b"n", b"", b"1"))
    return await table.increment(b"k", b"n", b"")


def forget_until(range, stamp):
    """Leave the table as a writer with that stamp does, once it has been forgotten."""
    range.retries = RetryTable(Retries(forgotten_until=stamp), 0)


@pytest.mark.parametrize("error", [-YEAR, YEAR])
async def test_a_clients_wall_clock_plays_no_part(monkeypatch, error):
    async with LocalCluster() as cluster:
        table = await cluster.create(SCHEMA)
        await cluster.settle()
        forget_until(range := cluster.ranges()[0], cluster.clock.now)
        monkeypatch.setattr(time, "time_ns", lambda: cluster.clock.now + error)
        assert await count_twice(table) == 2
        stamps = [stamp for _, stamp in range.retries.snapshot(YEAR).latest.values()]
        assert [0 < stamp - cluster.clock.now < 600 * SECOND for stamp in stamps] == [True, True]


async def test_a_range_that_has_forgotten_writers_from_the_future_takes_writes_and_so_does_its_clone():
    async with LocalCluster() as cluster:
        table = await cluster.create(SCHEMA)
        assert await count_twice(table) == 2
        forget_until(cluster.ranges()[0], cluster.clock.now + YEAR)
        await put(table, (b"k", b"n", b"", b"1"))  # with a reading of the clock that is a year old now
        forget_until(cluster.ranges()[0], cluster.clock.now + 2 * YEAR)
        assert await table.increment(b"k", b"n", b"") == 4
        await cluster.restart()
        assert [record.retries.forgotten_until for record in await cluster.range_records()] == [
            cluster.clock.now + 2 * YEAR
        ]
        await cluster.client.create_snapshot("/s", "/t")
        await cluster.client.clone_snapshot("/s", "/clone")
        for path in ("/t", "/clone"):
            assert await count_twice(await (await cluster.connect()).table(path)) == 6


@pytest.mark.parametrize("conditional", [False, True])
async def test_a_write_whose_answer_was_lost_is_not_applied_again_once_it_is_forgotten(monkeypatch, conditional):
    async with LocalCluster() as cluster:
        table = await cluster.create(SCHEMA)
        await count_twice(table)
        call, (range,) = table._locator.call, cluster.ranges()

        async def lose_the_answer(*arguments):
            monkeypatch.undo()
            await call(*arguments)
            forget_until(range, range.retries.now())
            raise Unavailable(Code.COMM_BROKEN_CONNECTION, "the answer was lost")

        monkeypatch.setattr(table._locator, "call", lambda *given: asyncio.ensure_future(lose_the_answer(*given)))
        with fails_with(Code.WRITE_IN_DOUBT, "repeat"):
            await (table.increment(b"k", b"n", b"") if conditional else put(table, (b"k", b"n", b"", b"1")))
        assert await count_twice(table) == 5
