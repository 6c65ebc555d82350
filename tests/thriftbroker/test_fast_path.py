"""The fast path gives the bytes that the general one gives, and each call in a batch has its own fate."""

import asyncio
import os
import random
from pathlib import Path

import pytest
from msgspec.structs import replace

from hypercell.client.locator import Locator
from hypercell.model.cells import Cells, Flag
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MIB
from hypercell.model.scanspec import RowInterval
from hypercell.model.schema import AccessGroup, Family, Schema
from hypercell.rpc.kernels.message import frame
from hypercell.runtime.budget import FREE_BYTES
from hypercell_idl.rangeserver import MAX_ROWS_PER_GET, Compaction, GetRows, Write
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.metrics import requests
from hypercell_thriftbroker.connection import Connection
from tests.support.broker_in_process import broker_of
from tests.support.local import LocalCluster, put, schema_of, values
from tests.support.thrift import ENCODINGS, Entry, encoded, framed, message, parse_reply
from tests.support.waiting import PATIENCE, until

SCHEMA = schema_of(a={}, b={"max_versions": 2}, n={"counter": True})
ROWS = [b"%c%d" % (letter, number) for letter in b"amz" for number in range(4)] + [b"m"]
BAD_ROWS = [b"", b"a\0", b"\xff\xff", b"\xff\xffz"]
COLUMNS = [b"a", b"a:", b"a:q", b"b", b"b:q", b"b:q:r", b"n", b"n:q", b"", b":", b"x:q", b"a:\0", b"\xff"]


def some_entry(rng, timestamp):
    family = rng.choices([b"a", b"b", b"n", b"x"], [9, 9, 9, 1])[0]
    value = rng.randbytes(rng.choices([0, 9, 25_000], [3, 20, 1])[0])
    if family == b"n":
        value = rng.choices([b"+1", b"-5", b"=7", b"one"], [9, 9, 2, 1])[0]
    flag = rng.choices([Flag.INSERT, Flag.DELETE_CELL, Flag.DELETE_ROW, 77], [60, 3, 1, 1])[0]
    row = rng.choice(BAD_ROWS if rng.random() < 0.02 else ROWS)
    return Entry(row, family, rng.choice([b"", b"q", b"q:r"]), value, timestamp, int(flag))


def some_write(rng, timestamp):
    """Return a method and its cells."""
    encoding, entries = rng.choice(ENCODINGS), [some_entry(rng, timestamp) for _ in range(rng.randrange(4))]
    if len(entries) == 1 and encoding != "_serialized":
        return "set_cell_as_array" if encoding else "set_cell", encoded(encoding, entries)[0]
    return f"set_cells{encoding}", encoded(encoding, entries)


def some_read(rng, ns):
    row = rng.choice([*BAD_ROWS, b"absent", None] if rng.random() < 0.1 else ROWS)
    where = rng.choices([(ns, "t"), (ns, "/t"), (ns + 1, "t"), (ns, "absent"), (ns, b"\xff")], [40, 2, 1, 1, 1])[0]
    header = {"sequence": rng.randrange(-(2**31), 2**31), "strict": rng.random() < 0.8}
    if rng.random() < 0.4:
        return message("get_cell", *where, row, rng.choice(COLUMNS), **header)
    return message(f"get_row{rng.choice(ENCODINGS)}", *where, row, **header)


def set_cell(ns, row, family=b"n", value=b"+1"):
    return message("set_cell_as_array", ns, "t", [row, family, b"", value])


def failure(reply):
    error = parse_reply(reply)[2].e
    return error and error.code


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """On a slow machine, a first try would time out, and its retry be counted too."""
    for module in ("client.table", "runtime.backoff"):
        monkeypatch.setattr(f"hypercell.{module}.FIRST_ATTEMPT_SECONDS", PATIENCE)


@pytest.fixture
def calls(monkeypatch):
    """All that are sent to ranges."""
    sent, call = [], Locator.call
    monkeypatch.setattr(Locator, "call", lambda *arguments: sent.append(arguments[2]) or call(*arguments))
    return sent


@pytest.mark.long
@pytest.mark.parametrize("seed", range(2))
async def test_reads_get_the_replies_of_the_general_path(seed, calls):
    rng = random.Random(seed)
    async with LocalCluster() as cluster, broker_of(cluster) as broker:
        table = await cluster.create(SCHEMA, split_rows=[b"m"])
        await put(table, (b"z3", b"a", b"q", bytes(FREE_BYTES - 20)), (b"z2", b"b", b"", bytes(2 * FREE_BYTES)))
        for round in range(6):
            writes = [some_write(rng, round * 100 + number + 1) for number in range(20)]
            await broker.ask([message(method, broker.ns, "t", cells) for method, cells in writes])
            if round == 4:
                await table.delete_rows([RowInterval(b"a2", True, b"m1", True)])
            if round % 2:
                await table.compact(Compaction.MINOR)  # so that blocks have to be read
            for count in (1, 80) if (seed + round // 2) % 2 else (80, 1):
                reads = [some_read(rng, broker.ns) for _ in range(count)]
                assert await broker.ask(reads) == await broker.ask(reads, general=True)
        assert sum(len(call.rows) for call in calls if isinstance(call, GetRows)) > 250
        assert broker.memory.replies.held == 0


@pytest.mark.parametrize("seed", range(2))
async def test_writes_get_the_replies_and_have_the_effects_of_the_general_path(seed):
    outcomes = []
    async with LocalCluster() as cluster, broker_of(cluster) as broker:
        for general in (False, True):
            rng, table = random.Random(seed), await cluster.create(SCHEMA, split_rows=[b"m"])
            writes = [some_write(rng, number + 1) for number in range(100)]
            bodies = [message(method, broker.ns, "t", cells) for method, cells in writes]
            outcomes.append((await broker.ask_in_turn(bodies, general), await values(table)))
            await cluster.client.drop_table("/t")
    assert outcomes[0] == outcomes[1]
    assert {None, Code.BAD_KEY.value} <= set(map(failure, outcomes[0][0]))


async def test_the_calls_of_one_turn_share_calls_to_their_ranges_and_are_each_counted(calls, monkeypatch):
    monkeypatch.setattr(requests, "SLOW_READ_NANOSECONDS", 0)
    async with LocalCluster() as cluster, broker_of(cluster) as broker:
        table = await cluster.create(SCHEMA, split_rows=[b"m"])
        bad = message("set_cells_as_arrays", broker.ns, "t", [[b"a", b"n", b"", b"+1"], [b"", b"n"]])
        replies = await broker.ask([set_cell(broker.ns, b"a"), bad, *[set_cell(broker.ns, b"z")] * 50])
        assert list(map(failure, replies)) == [None, Code.BAD_KEY.value, *[None] * 50]
        assert len({(call.writer, call.number) for call in calls if isinstance(call, Write)}) == 1
        await broker.ask([message("get_row", broker.ns, "t", row) for row in [b"a", *[b"z"] * (MAX_ROWS_PER_GET + 2)]])
        assert [len(call.rows) for call in calls if isinstance(call, GetRows)] == [1, MAX_ROWS_PER_GET, 2]
        reads = {range.tree.start: range.metrics.meter.tally.counts().reads for range in cluster.ranges()}
        assert reads == {b"": 1, b"m": MAX_ROWS_PER_GET + 2}
        assert any(each.text == "read row 'z'" for each in cluster["rs1"].server.host.metrics.slow.slowest())
        assert await values(table) == [(b"a", b"1"), (b"z", b"50")]


async def test_a_stuck_range_delays_only_its_own_calls_and_each_is_applied_once():
    async with LocalCluster() as cluster, broker_of(cluster) as broker:
        table = await cluster.create(SCHEMA, split_rows=[b"m"])
        await cluster.settle()
        async with next(range for range in cluster.ranges() if range.tree.start).pause():
            stuck = []
            for _ in range(2):  # before and after the range is known to be slow
                free = [broker.send(set_cell(broker.ns, b"a")), broker.send(message("get_row", broker.ns, "t", b"a"))]
                stuck += [broker.send(set_cell(broker.ns, b"z")), broker.send(message("get_row", broker.ns, "t", b"z"))]
                assert [failure(await peer.reply()) for peer in free] == [None, None]
            assert not any(peer.written for peer in stuck)
        assert [failure(await peer.reply()) for peer in stuck] == [None] * 4
        assert await values(table) == [(b"a", b"2"), (b"z", b"2")]


async def test_a_range_that_fails_a_batch_fails_only_its_own_calls(monkeypatch):
    async with LocalCluster() as cluster, broker_of(cluster) as broker:
        table, writes = await cluster.create(SCHEMA, split_rows=[b"m"]), cluster["rs1"].server.writes
        write = writes.write

        def refuse_z(call):
            if cluster["rs1"].server.registry[call.range].tree.start:
                raise HypercellError(Code.STORAGE_FAILED, "on purpose")
            return write(call)

        monkeypatch.setattr(writes, "write", refuse_z)
        bodies = [set_cell(broker.ns, row) for row in (b"a", b"z", b"a")]
        replies = await broker.ask(bodies)
        assert list(map(failure, replies)) == [None, Code.STORAGE_FAILED.value, None]
        assert replies == await broker.ask(bodies, general=True)
        assert await values(table) == [(b"a", b"4")]


async def test_a_family_that_is_dropped_under_a_batch_fails_only_the_calls_that_use_it():
    async with LocalCluster() as cluster, broker_of(cluster) as broker:
        table = await cluster.create(SCHEMA)
        (group,) = table.schema.groups
        families = tuple(replace(family, deleted=family.name == "a") for family in group.families)
        other = await cluster.connect()
        await other.alter_table("/t", replace(table.schema, groups=(replace(group, families=families),)))
        replies = await broker.ask([set_cell(broker.ns, b"r", family) for family in (b"n", b"a", b"n")])
        assert list(map(failure, replies)) == [None, Code.BAD_KEY.value, None]
        assert await values(table) == [(b"r", b"2")]


async def test_calls_that_are_sent_ahead_run_in_order_and_a_closed_handle_is_refused():
    async with LocalCluster() as cluster, broker_of(cluster) as broker:
        await cluster.create(SCHEMA)
        write, read = set_cell(broker.ns, b"r"), message("get_cell", broker.ns, "t", b"r", b"n")
        peer = broker.send(write, read, write, read, message("namespace_close", broker.ns), read)
        peer.connection.eof_received()
        replies = [await peer.reply() for _ in range(6)]
        assert [parse_reply(reply)[2].success for reply in replies[1:4:2]] == [b"1", b"2"]
        assert failure(replies[5]) == Code.THRIFTBROKER_BAD_NAMESPACE_ID.value
        await until(peer.is_closing)


async def test_a_call_outlives_its_connection_and_then_frees_it():
    async with LocalCluster() as cluster, broker_of(cluster) as broker:
        table = await cluster.create(SCHEMA)
        bodies = set_cell(broker.ns, b"r"), message("get_cell", broker.ns, "t", b"r", b"a")
        peers = [broker.send(body) for body in bodies]
        for peer in peers:
            peer.abort()
        await until(lambda: broker.caller.pool.connections.keys().isdisjoint(peers))
        assert await values(table) == [(b"r", b"1")]
        assert not any(peer.written for peer in peers)


async def test_a_call_that_arrives_in_pieces_is_gathered_too(calls):
    async with LocalCluster() as cluster, broker_of(cluster) as broker:
        await cluster.create(SCHEMA)
        peer = broker.send()
        for byte in framed(message("get_row", broker.ns, "t", b"r")):
            peer.deliver(bytes([byte]))
            await asyncio.sleep(0)
        assert failure(await peer.reply()) is None
        assert [call.rows for call in calls if isinstance(call, GetRows)] == [[b"r"]]


async def test_cells_that_share_a_long_row_are_not_unpacked_without_a_claim(monkeypatch):
    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    entries = [Entry(b"r" * 30_000, b"a", b"%d" % number, b"") for number in range(1000)]
    async with LocalCluster() as cluster, broker_of(cluster) as broker:
        await cluster.create(SCHEMA)
        await broker.ask([set_cell(broker.ns, b"r")])
        call = message("set_cells_serialized", broker.ns, "t", encoded("_serialized", entries))
        assert len(call) < FREE_BYTES
        started = []
        monkeypatch.setattr(Connection, "_start", lambda _, body: started.append(bytes(body)))
        peer, before = broker.send(), resident_bytes()
        peer.deliver(framed(call))
        assert resident_bytes() - before < 10 * MIB  # a third of what they would take
        assert started == [call]


@pytest.mark.parametrize("is_stored", [False, True])
async def test_a_large_value_is_left_to_a_scan(is_stored):
    async with LocalCluster() as cluster, broker_of(cluster) as broker:
        table, value = await cluster.create(SCHEMA), bytes(FREE_BYTES + 1)
        await put(table, (b"r", b"a", b"", value))
        if is_stored:
            await table.compact(Compaction.MINOR)
        assert await table.try_get_rows(table.view, 0, [b"r"], {0: (table.schema.families[0].id, b"")}) == [None]
        (reply,) = await broker.ask([message("get_cell", broker.ns, "t", b"r", b"a")])
        assert parse_reply(reply)[2].success == value


@pytest.mark.parametrize(
    ("sizes", "answered"),
    [([1800] * MAX_ROWS_PER_GET, [*range(MAX_ROWS_PER_GET)]), ([9, FREE_BYTES, 9], [0, 2]), ([30_000] * 4, [0, 1])],
)
async def test_the_reply_to_a_batch_needs_no_claim(sizes, answered):
    async with LocalCluster() as cluster, broker_of(cluster) as broker:
        table, rows = await cluster.create(SCHEMA), [b"%02d" % number for number in range(len(sizes))]
        await put(table, *((row, b"a", b"", bytes(size)) for row, size in zip(rows, sizes, strict=True)))
        found = await table.try_get_rows(table.view, 0, rows, {})
        assert [at for at, cells in enumerate(found) if cells] == answered
        assert len(frame((2**63, 0, found))) <= FREE_BYTES
        reads = [message("get_row", broker.ns, "t", row) for row in rows]
        assert await broker.ask(reads) == await broker.ask(reads, general=True)


async def test_a_read_of_one_column_opens_only_its_group_and_sees_row_deletes(monkeypatch):
    schema = Schema(tuple(AccessGroup(name, (Family(name),)) for name in "ab"))
    async with LocalCluster() as cluster, broker_of(cluster) as broker:
        table = await cluster.create(schema)
        await put(table, *((row, family, b"", family) for row in (b"r", b"s") for family in (b"a", b"b")))
        await table.compact(Compaction.MINOR)
        delete = encoded("", [Entry(b"s", b"", flag=int(Flag.DELETE_ROW))])
        assert failure(*await broker.ask([message("set_cells", broker.ns, "t", delete)])) is None
        opened, cursor = set(), CellStore.cursor
        monkeypatch.setattr(
            CellStore, "cursor", lambda *given, **named: opened.add(given[0]) or cursor(*given, **named)
        )
        replies = await broker.ask_in_turn([message("get_cell", broker.ns, "t", row, b"b:") for row in (b"r", b"s")])
        assert [parse_reply(reply)[2].success for reply in replies] == [b"b", b""]
        assert opened == set(cluster.ranges()[0].tree.stores["b"])


async def test_metadata_answers_a_batch_itself():
    async with LocalCluster() as cluster:
        row = f"{(await cluster.create(SCHEMA, split_rows=[b'm'])).view.number}:m".encode()
        metadata = await cluster.client.table("/sys/METADATA")
        (path,) = [family.id for family in metadata.schema.families if family.name == "Path"]
        found = await metadata.try_get_rows(metadata.view, 0, [row, row, b"absent"], {1: (path, b"")})
        whole, one, absent = (Cells(packed, metadata.families).unpack() for packed in found)
        assert (len(whole), [cell.value for cell in one], absent) == (4, [b"/t"], [])
