"""Clients that send rubbish, send too much, or do not read. None of them harms another."""

import asyncio
import random

import pytest

from hypercell.cql import errors
from hypercell.model.limits import KIB, MAX_FRAME_BYTES, MAX_STATEMENT_BYTES, MIB
from hypercell.runtime.budget import SMALL_SHARE
from hypercell_cqlbroker import gateway
from hypercell_cqlbroker.memory import Memory
from tests.cqlbroker.rig import INSERT, SELECT, int32, local_gateway
from tests.support import cql_wire as wire
from tests.support.budgets import be_patient, lose_patience, narrow_socket, peak_of
from tests.support.cql_wire import HEADER, Dialect, connected
from tests.support.held_log import appends_held
from tests.support.waiting import until

pytestmark = pytest.mark.long

IN_FLIGHT = 2 * MIB


@pytest.fixture
def memory(monkeypatch):
    """That of the test's gateway."""
    made = Memory(IN_FLIGHT)
    monkeypatch.setattr(gateway, "Memory", lambda _: made)
    return made


def is_all_free(memory):
    unused = Memory(IN_FLIGHT)
    held = memory.requests.held + memory.trees.held + memory.grown.held + memory.replies.held
    return (held, memory.spare_bytes, memory.spare_jobs) == (0, unused.spare_bytes, unused.spare_jobs)


async def test_a_connection_that_breaks_the_protocol_is_told_why_and_closed(memory):
    async with local_gateway() as (_, address, steady):
        for data, cause in [
            (b"GET / HTTP/1.1\r\n\r\n", "unsupported protocol version"),
            (HEADER.pack(3, 0, 0, wire.OPTIONS, 0), "unsupported protocol version (3)"),
            (Dialect().envelope(steady.query(SELECT)), "begins with OPTIONS or STARTUP"),
        ]:
            async with connected(address, start=False) as client:
                client.writer.write(data)
                [reply] = await client.receive()
                assert (reply.error, cause in reply.cause, await client.receive()) == (errors.ProtocolError, True, [])
        async with connected(address, 5) as client:
            client.writer.write(random.Random(0).randbytes(100))
            [reply] = await client.receive()
            assert (reply.error, await client.receive()) == (errors.ProtocolError, [])
        assert await steady.select(SELECT, [int32(1)]) == []
        await until(lambda: is_all_free(memory))


async def test_input_past_a_limit_is_refused_and_the_connection_goes_on(memory):
    async with local_gateway() as (_, address, client):
        await client.run("CREATE TABLE k.b (p blob, c blob, PRIMARY KEY (p, c))")
        insert = await client.prepared("INSERT INTO k.b (p, c) VALUES (?, ?)")
        for request, cause in [
            (client.query(" " * (MAX_STATEMENT_BYTES + 1)), f"the limit is {MAX_STATEMENT_BYTES}"),
            (client.execute(insert, [bytes(64 * KIB), b"c"]), "65535"),
            (client.execute(insert, [b"p", bytes(64 * KIB)]), "65535"),
        ]:
            reply = await client.ask(request)
            assert (reply.error, cause in reply.cause) == (errors.InvalidRequest, True), reply.cause
        assert not (await client.ask(client.execute(insert, [bytes(64 * KIB - 1)] * 2))).error
        async with connected(address) as boaster:
            boaster.writer.write(HEADER.pack(4, 0, 0, wire.QUERY, MAX_FRAME_BYTES + 1))
            assert str(MAX_FRAME_BYTES) in (await boaster.collect(1))[0].cause
        await until(lambda: is_all_free(memory))


async def test_large_requests_and_replies_take_turns(memory, monkeypatch):
    size, crowd = 400 * KIB, 24
    peaks = [peak_of(monkeypatch, budget) for budget in (memory.requests, memory.replies)]

    async def write_and_read(p):
        async with connected(address, 4 + p % 2) as client:
            insert, select = await client.prepared(INSERT), await client.prepared(SELECT)
            value = chr(ord("a") + p) * size
            assert not (await client.ask(client.execute(insert, [int32(p), int32(0), value]))).error
            replies = await client.call([client.execute(select, [int32(p)])] * 3)
            assert [reply.rows for reply in replies] == [[(p, 0, value)]] * 3

    async with local_gateway() as (_, address, _):
        await asyncio.gather(*map(write_and_read, range(crowd)))
        assert all(size < peak() <= IN_FLIGHT for peak in peaks)
        await until(lambda: is_all_free(memory))


@pytest.mark.parametrize("size", [20 * KIB, 400 * KIB])
async def test_a_client_that_does_not_read_holds_little_and_is_dropped_for_others(memory, monkeypatch, size):
    be_patient(monkeypatch)
    peak = peak_of(monkeypatch, memory.replies)
    async with local_gateway() as (_, address, steady):
        await steady.run(INSERT, [int32(1), int32(1), "v" * size])
        await steady.run(INSERT, [int32(3), int32(1), large := "v" * (400 * KIB)])
        read = steady.execute(await steady.prepared(SELECT), [int32(1)])
        await steady.ask(read)
        with narrow_socket(address) as deaf:
            deaf.sendall(steady.envelope(steady.startup()))
            await asyncio.to_thread(deaf.recv, HEADER.size)
            deaf.sendall(b"".join(steady.envelope(read, stream) for stream in range(20 * MIB // size)))
            await until(lambda: memory.replies.held > IN_FLIGHT * SMALL_SHARE)
            assert await steady.select(SELECT, [int32(2)]) == []
            lose_patience(monkeypatch)
            assert await steady.select(SELECT, [int32(3)]) == [(3, 1, large)]
            await until(lambda: is_all_free(memory))
        assert peak() <= IN_FLIGHT


@pytest.mark.parametrize("condition", ["", "IF NOT EXISTS"])
@pytest.mark.parametrize("is_batch", [False, True])
async def test_small_requests_that_make_large_writes_take_turns(memory, condition, is_batch):
    size, count = 200 * KIB, 60
    async with local_gateway() as (cluster, address, client), connected(address) as client_of_reads:
        insert = await client.prepared(f"INSERT INTO k.t (p, c, v) VALUES (?, 0, '{'v' * size}') {condition}")
        requests = [
            client.batch([(insert, [int32(p)])]) if is_batch else client.execute(insert, [int32(p)])
            for p in range(count)
        ]
        await client.ask(requests.pop())
        with appends_held(cluster):
            writing = asyncio.create_task(client.call(requests))
            await until(lambda: memory.grown.waiting > count - 5)
            assert size < memory.grown.held <= IN_FLIGHT
            assert await client_of_reads.select(SELECT, [int32(count - 1)]) == [(count - 1, 0, "v" * size)]
        assert not any(reply.error for reply in await writing)
        assert await client.select("SELECT count(*), min(v) FROM k.t") == [(count, "v" * size)]
        await until(lambda: is_all_free(memory))


async def test_writes_are_applied_though_their_client_has_gone(memory):
    async def are_applied():
        return await steady.select("SELECT count(*) FROM k.t") == [(100,)]

    async with local_gateway() as (_, address, steady):
        async with connected(address) as hasty:
            insert = await hasty.prepared(INSERT)
            await hasty.ask(hasty.execute(insert, [int32(0), int32(0), "v"]))
            hasty.send([hasty.execute(insert, [int32(p), int32(0), "v"]) for p in range(100)])
        await until(are_applied)
        await until(lambda: is_all_free(memory))
