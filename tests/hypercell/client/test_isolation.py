"""A range that does not answer holds up the calls that need it, and no others."""

import asyncio
import contextlib

import pytest

from hypercell.client import writequeue
from hypercell.client.atomic import MAX_CHANGES
from hypercell.client.writequeue import MAX_BATCHES
from hypercell_idl.rangeserver import Write
from tests.support.local import LocalCluster, pack, put, schema_of, values
from tests.support.waiting import until

SCHEMA = schema_of(n={"counter": True})


def one(row):
    return row, b"n", b"", b"1"


@contextlib.asynccontextmanager
async def stuck(cluster, row, how):
    (range,) = (range for range in cluster.ranges() if range.tree.start < row <= range.tree.end)
    async with range.pause() if how == "refusing" else range.host.log.between_commits:
        yield


@contextlib.asynccontextmanager
async def two_servers():
    async with LocalCluster(servers=2) as cluster:
        table = await cluster.create(SCHEMA, split_rows=[b"m"])
        await cluster.settle()
        assert len({split.server for split in await table.splits()}) == 2
        yield cluster, table


@pytest.mark.parametrize("how", ["silent", "refusing"])
async def test_writes_to_a_stuck_range_hold_up_no_others_and_are_applied_once_in_the_end(how):
    async with two_servers() as (cluster, table):
        async with stuck(cluster, b"z", how):
            waiting = [asyncio.create_task(table.increment(b"z", b"n", b"")) for _ in range(2 * MAX_CHANGES)]
            for _ in range(3 * MAX_BATCHES):
                waiting += [table.write(await pack(table, cells)) for cells in ([one(b"z")], [one(b"b"), one(b"z")])]
                await put(table, one(b"a"))  # which at first shares a batch with those two
            mutator = table.mutator()
            await mutator.add(await pack(table, [one(b"a")]))
            await mutator.flush()
            assert await table.increment(b"a", b"n", b"") == 3 * MAX_BATCHES + 2
            assert (await table.get_row(b"a")).unpack()
            assert not any(write.done() for write in waiting)
        await asyncio.gather(*waiting)
        totals = [3 * MAX_BATCHES + 2, 3 * MAX_BATCHES, 6 * MAX_BATCHES + 2 * MAX_CHANGES]
        assert [int(value) for _, value in await values(table)] == totals


async def test_a_stuck_range_gets_a_bounded_number_of_batches(monkeypatch):
    monkeypatch.setattr(writequeue, "SLOW_SECONDS", 0.001)
    async with two_servers() as (cluster, table):
        await put(table, one(b"z"))
        send, batches = table._locator.call, set()

        def counted(place, call, timeout):
            if isinstance(call, Write) and place.start:
                batches.add((call.writer, call.number))
            return send(place, call, timeout)

        monkeypatch.setattr(table._locator, "call", counted)
        async with stuck(cluster, b"z", "silent"):
            waiting = []
            for _ in range(10 * MAX_BATCHES):
                waiting.append(table.write(await pack(table, [one(b"z")])))
                await put(table, one(b"a"))
            await until(lambda: len(batches) >= MAX_BATCHES)
            assert len(batches) <= 2 * MAX_BATCHES
        await asyncio.gather(*waiting)
        assert (await values(table))[1] == (b"z", b"%d" % (10 * MAX_BATCHES + 1))
