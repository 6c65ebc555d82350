"""A broker's memory does not follow the number of its clients, or of their handles."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from hypercell.client.buffers import Buffers
from hypercell.model.cells import Flag
from hypercell.model.limits import KIB, MIB
from hypercell.model.scanspec import CellInterval, RowInterval, ScanSpec
from hypercell.runtime.budget import Budget, Claim
from hypercell.runtime.clock import Clock
from hypercell_thriftbroker.api.scanners import ScannerHandle
from hypercell_thriftbroker.kernels.thrift_call import Call
from hypercell_thriftbroker.kernels.thrift_encode import Encoding, Extent
from tests.support.local import LocalCluster, put, scan, schema_of
from tests.support.thrift import client_on, framed, idl, message, parse_reply, stored
from tests.support.thrift_broker import ThriftBroker

IN_FLIGHT = 4 * MIB
VALUE = bytes(5 * MIB)
CLIENTS = 30
MOST_GROWTH = 100 * MIB  # one copy of every value takes 150; most of this is what one turn of the loop can receive


@pytest.fixture
def small_broker(cluster, dial, namespace, ns):
    """`growth` gives how far its memory has peaked above what it has once it is warm."""
    with ThriftBroker(cluster.hyperspace, "--set", f"memory.in_flight={IN_FLIGHT}", patient=True) as broker:
        broker.client = client_on(dial(port=broker.port))
        broker.ns = broker.client.namespace_open(namespace)
        broker.client.get_row(broker.ns, "t", "warm")
        before = broker.memory("VmHWM")
        broker.growth = lambda: broker.memory("VmHWM") - before
        yield broker


def call_together(wires, call):
    def make(wire):
        wire.write(call)
        return wire.receive()

    with ThreadPoolExecutor(len(wires)) as pool:
        return list(pool.map(make, wires))


def test_many_large_writes_at_once(small_broker, dial):
    wires = [dial(port=small_broker.port) for _ in range(CLIENTS)]
    call = framed(message("set_cell_as_array", small_broker.ns, "t", ["r", "a", "", VALUE, "1"]))
    assert [parse_reply(reply)[2].e for reply in call_together(wires, call)] == [None] * CLIENTS
    assert small_broker.growth() < MOST_GROWTH
    small_broker.client.table_drop(small_broker.ns, "t")


@pytest.mark.parametrize("method", ["get_row_serialized", "get_cell", "get_cells_serialized", "scanner_get_cells"])
def test_many_large_replies_that_are_read_late(small_broker, client, ns, dial, method):
    client.set_cell_as_array(ns, "t", ["r", "a", "", VALUE])
    own, wires = small_broker.client, [dial(port=small_broker.port) for _ in range(CLIENTS)]
    arguments = {"get_row_serialized": ["r"], "get_cell": ["r", "a"], "get_cells_serialized": [idl.ScanSpec()]}
    for wire in wires:
        if method in arguments:
            wire.write(framed(message(method, small_broker.ns, "t", *arguments[method])))
        else:
            wire.write(framed(message(method, own.scanner_open(small_broker.ns, "t", idl.ScanSpec()))))
    assert own.get_cell(small_broker.ns, "t", "absent", "a") == b""  # which the server answers after all of those
    assert [len(reply) // len(VALUE) for reply in call_together(wires, b"")] == [1] * CLIENTS
    assert small_broker.growth() < MOST_GROWTH
    client.table_drop(ns, "t")


def test_many_scanners_and_futures_that_are_read_in_turn(small_broker, client, ns):
    rows = [b"%03d" % number for number in range(300)]
    client.set_cells_as_arrays(ns, "t", [[row, "a", "", bytes(10 * KIB)] for row in rows])
    own, opened = small_broker.client, []
    for _ in range(CLIENTS):
        own.async_scanner_open(small_broker.ns, "t", future := own.future_open(), idl.ScanSpec())
        scanner = own.scanner_open(small_broker.ns, "t", idl.ScanSpec())
        opened += [(lambda future=future: own.future_get_result_as_arrays(future).cells, [])]
        opened += [(lambda scanner=scanner: own.scanner_get_cells_as_arrays(scanner), [])]
    unfinished = opened
    while unfinished:
        batches = [[cell[0] for cell in fetch() or ()] for fetch, _ in unfinished]
        for (_, found), batch in zip(unfinished, batches, strict=True):
            found += batch
        unfinished = [each for each, batch in zip(unfinished, batches, strict=True) if batch]
    assert all(found == rows for _, found in opened)
    assert small_broker.growth() < 10 * IN_FLIGHT


@pytest.mark.parametrize("kind", ["mutator", "async_mutator"])
def test_many_mutators_that_are_not_flushed(small_broker, kind):
    own, ns = small_broker.client, small_broker.ns
    future = [own.future_open()] if kind == "async_mutator" else []
    mutators = [getattr(own, f"{kind}_open")(ns, "t", *future) for _ in range(CLIENTS)]
    for _ in range(3):
        for mutator in mutators:
            cells = [["r", "a", "", bytes(MIB), "1"], ["r", "n", "", "1"]]
            getattr(own, f"{kind}_set_cells_as_arrays")(mutator, cells)
    assert small_broker.growth() < 10 * IN_FLIGHT
    for mutator in mutators:
        getattr(own, f"{kind}_close")(mutator)
    assert [int(entry.value) for entry in stored(own, ns, columns=["n"])] == [3 * CLIENTS]
    own.table_drop(ns, "t")


@pytest.mark.parametrize("reverse", [False, True])
async def test_a_scanner_that_gives_its_pages_back_after_every_fetch_returns_the_same_cells(reverse):
    rng, call = random.Random(reverse), Call(message("scanner_get_cells_as_arrays", 1))
    async with LocalCluster(scan_page_size=300 * KIB) as cluster:
        table = await cluster.create(schema_of(f={}, g={}), split_rows=[b"4"])
        keys = [(b"%d" % row, family, b"%d" % name) for row in range(8) for family in (b"f", b"g") for name in range(4)]
        await put(table, *((*key, bytes(rng.choice([1, 50 * KIB]))) for key in keys for _ in range(rng.randint(0, 2))))
        await put(table, (b"2", b"f", b"", b"", None, Flag.DELETE_FAMILY), (b"5", b"", b"", b"", None, Flag.DELETE_ROW))
        for spec in [
            ScanSpec(),
            ScanSpec(row_offset=1, row_limit=5),
            ScanSpec(cell_offset=7, cell_limit=70),
            ScanSpec(cell_limit_per_family=3, versions=1),
            ScanSpec(return_deletes=True, row_limit=7),
            ScanSpec(row_intervals=(RowInterval(b"3", True, b"7", True), RowInterval(b"0", True, b"4", True))),
            ScanSpec(cell_intervals=(CellInterval(b"1", b"g:1", True, b"6", b"f:2", True),), row_limit=5),
        ]:
            spec, buffers, found = replace(spec, reverse=reverse), Buffers(100 * MIB), []
            handle = ScannerHandle(table.scan(spec), Clock(), buffers)
            while True:
                extent = rng.choice([Extent.BATCH, Extent.BATCH, Extent.ROW])
                reply = handle.fetch(Encoding.ARRAYS, extent, Claim(Budget(100 * MIB)))
                reply = await reply if asyncio.iscoroutine(reply) else reply
                if not (cells := parse_reply(b"".join(reply.frame(call)))[2].success):
                    break
                found += [(*cell[:3], int(cell[4])) for cell in cells]
                await asyncio.sleep(rng.choice([0, 0.005]))
                handle.shed()
                assert sum(len(page.packed) for page in handle._pages) < 500 * KIB
            assert found == [(*cell[:3], cell.timestamp) for cell in await scan(table, spec)]
            assert buffers.held == 0
