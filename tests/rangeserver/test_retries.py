"""A batch is applied once, whatever happens to its range between two copies of it."""

import asyncio
import time

import pytest

from hypercell.catalog.records import Retries
from hypercell.errors import Code
from hypercell.rpc.channel import Channel
from idl.rangeserver import Compaction, Durability, Write
from rangeserver import retries
from rangeserver.retries import RetryTable
from tests.support.local import LocalCluster, pack, put, schema_of, until, values
from tests.support.storage import fails_with

SCHEMA = schema_of(n={"counter": True}, f={})


async def send(cluster, table, row, number=1):
    """Send one increment straight to its server, as writer 7."""
    await cluster.settle()
    (range,) = (range for range in cluster.ranges() if range.start < row <= range.end)
    cells = await pack(table, [(row, b"n", b"", b"1")])
    channel = Channel(cluster[range.host.incarnation.id.rpartition("-")[0]].address)
    try:
        await channel.call(
            Write(range.id, table.schema.generation, 7, number, time.time_ns(), Durability.SYNC, cells.packed), 30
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
            await until(lambda: cluster.ranges()[0].unsettled)
            await cluster.settle()
            assert not any(copy.done() for copy in copies)
        await asyncio.gather(*copies)
        assert await values(table) == [(b"k", b"1")]


def test_a_retry_from_a_forgotten_writer_is_refused():
    table = RetryTable(Retries())
    table.note(1, 5, first_sent=100)
    table.note(2, 9, first_sent=1000)
    table = RetryTable(table.snapshot(now=1000, keep_ns=500))
    assert table.has_applied(2, 9, first_sent=1000)
    assert not table.has_applied(1, 6, first_sent=1001)
    with fails_with(Code.WRITE_IN_DOUBT, "too late"):
        table.has_applied(1, 5, first_sent=100)


def test_the_table_is_bounded():
    table = RetryTable(Retries())
    for writer in range(1, retries.MAX_WRITERS + 11):
        table.note(writer, 1, first_sent=writer)
    stored = table.snapshot(now=0, keep_ns=10**9)
    assert (len(stored.latest), stored.forgotten_until) == (retries.MAX_WRITERS, 10)
