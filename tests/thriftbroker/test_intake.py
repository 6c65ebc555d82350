"""Calls that wait, or that grow as they are decoded, stay within the broker's budgets and leave room for others."""

import asyncio
import contextlib
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from hypercell.model.errors import Code
from hypercell.model.limits import KIB, MIB
from hypercell.model.scanspec import ScanSpec
from hypercell.runtime.budget import Claim
from hypercell.runtime.clock import Clock
from hypercell_thriftbroker.broker import Broker
from hypercell_thriftbroker.connection import Connection
from hypercell_thriftbroker.memory import Memory
from tests.support.local import LocalCluster, schema_of, values
from tests.support.thrift import Entry, Wire, client_on, fails, idl, serialize
from tests.support.waiting import until

IN_FLIGHT = MIB
WRITERS = 12
VALUE_BYTES = 200 * KIB  # the budget has room for two


@contextlib.asynccontextmanager
async def serving():
    """A broker in this process. `start` runs a function of a new client and its namespace handle, on a thread."""
    loop = asyncio.get_running_loop()
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}), split_rows=[b"m"])
        await cluster.settle()
        broker = Broker(cluster.client, "", Clock(), Memory.of(IN_FLIGHT))
        listener = await loop.create_server(lambda: Connection(broker), "127.0.0.1", 0)

        def run(work):
            with contextlib.closing(Wire(listener.sockets[0].getsockname()[1])) as wire:
                client = client_on(wire)
                return work(client, client.namespace_open("/"))

        with ThreadPoolExecutor(WRITERS + 1) as threads:
            try:
                yield cluster, table, broker.memory, lambda work: loop.run_in_executor(threads, run, work)
            finally:
                listener.close()
                await broker.close()


def direct(row, value):
    return lambda client, ns: client.set_cell_as_array(ns, "t", [row, "f", "", value])


def through_mutator(row, value):
    def write(client, ns):
        mutator = client.mutator_open(ns, "t")
        client.mutator_set_cells_serialized(mutator, serialize([Entry(row, b"f", b"", value)]), True)

    return write


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("hypercell.client.writequeue.STUCK_SECONDS", 0)
    monkeypatch.setattr("hypercell_thriftbroker.connection.OVERDUE_SECONDS", 0.5)


@pytest.mark.parametrize("write", [direct, through_mutator])
async def test_writes_that_wait_for_a_stuck_range_leave_room_for_other_ranges(impatient, write):
    cells = [(b"z%02d" % number, bytes([number]) * VALUE_BYTES) for number in range(WRITERS)]
    async with serving() as (cluster, table, memory, start):
        async with next(range for range in cluster.ranges() if range.tree.start).pause():
            waiting = [start(write(*cell)) for cell in cells]
            await until(lambda: memory.spool.held >= (WRITERS - 4) * VALUE_BYTES)
            await start(write(b"a", bytes(VALUE_BYTES)))
            assert not any(call.done() for call in waiting)
        await asyncio.gather(*waiting)
        assert await values(table) == [(b"a", bytes(VALUE_BYTES)), *cells]
        assert memory.requests.held == memory.overdue.held == memory.spool.held == 0


async def test_without_a_temporary_file_they_wait_in_memory(impatient, monkeypatch, tmp_path):
    cells = [(b"z%02d" % number, bytes([number]) * VALUE_BYTES) for number in range(WRITERS)]
    async with serving() as (cluster, table, memory, start):
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
        async with next(range for range in cluster.ranges() if range.tree.start).pause():
            waiting = [start(direct(*cell)) for cell in cells]
            await until(lambda: memory.spool.held and memory.requests.waiting)
        await asyncio.gather(*waiting)
        assert await values(table) == cells


async def held_back(memory, start, work):
    """Run a call whose frame needs no room, and see that it waits for some all the same."""
    with Claim(memory.requests) as other:
        await other.hold(10 * IN_FLIGHT)
        call = start(work)
        await until(lambda: memory.requests.waiting)
    result = await call
    assert memory.requests.held == 0
    return result


async def test_cells_that_share_a_long_row_wait_for_room():
    buffer = serialize([Entry(b"r" * 30_000, b"f", b"%d" % number, b"v") for number in range(100)])
    async with serving() as (_, table, memory, start):
        await held_back(memory, start, lambda client, ns: client.set_cells_serialized(ns, "t", buffer))
        assert len(await values(table, ScanSpec(keys_only=True))) == 100


async def test_a_scan_of_many_intervals_waits_for_room():
    spec = idl.ScanSpec(row_intervals=[idl.RowInterval(None, None, None, None)] * 5000)
    async with serving() as (_, _, memory, start):
        assert await held_back(memory, start, lambda client, ns: client.get_cells(ns, "t", spec)) == []


async def test_open_scanners_hold_only_so_many_intervals():
    spec = idl.ScanSpec(row_intervals=[idl.RowInterval(b"a", True, b"a", True)] * 10_000)

    def open_many(client, ns):
        scanners = [client.scanner_open(ns, "t", spec) for _ in range(2)]
        with fails(Code.LIMIT_EXCEEDED, "too many intervals"):
            client.scanner_open(ns, "t", spec)
        client.scanner_open(ns, "t", idl.ScanSpec())
        client.scanner_close(scanners[0])
        client.scanner_open(ns, "t", spec)

    async with serving() as (_, _, memory, start):
        await start(open_many)
        await until(lambda: memory.buffers.plans.held == 0)
