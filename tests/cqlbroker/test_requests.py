"""Requests on the wire, through a gateway to real range servers."""

import asyncio

import pytest

from hypercell.cql import errors
from hypercell.cql.plans import batch_log
from hypercell.cql.session import Session
from hypercell.cql.values import UNSET
from hypercell.model.errors import Code, HypercellError
from hypercell.model.units import SECOND
from hypercell.typed.kernels.write_template import combine
from hypercell_cqlbroker import service
from hypercell_cqlbroker.gateway import Gateway
from hypercell_idl.rangeserver import Compaction
from tests.cqlbroker.rig import INSERT, SELECT, int32, local_gateway
from tests.support import cql_wire as wire
from tests.support.cql_wire import DIALECTS, Prepared, connected
from tests.support.waiting import PATIENCE, until

HAS_MORE_PAGES, NO_METADATA, METADATA_CHANGED = 2, 4, 8


@pytest.mark.parametrize(("version", "compression"), DIALECTS)
async def test_common_prepared_statements_need_no_task(monkeypatch, version, compression):
    monkeypatch.setattr("hypercell.client.typed_reads.FIRST_ATTEMPT_SECONDS", PATIENCE)  # a late lookup gets a task
    async with local_gateway(version, compression) as (_, _, client):
        insert, select = await client.prepared(INSERT), await client.prepared(SELECT)
        claim = await client.prepared(f"{INSERT} IF NOT EXISTS")
        first = [(insert, [int32(-1), int32(0), "v"]), (select, [int32(0)]), (claim, [int32(-1), int32(0), "v"])]
        await client.call([client.execute(*each) for each in first])  # which checks each against the schema
        monkeypatch.delattr(Session, "execute")
        monkeypatch.delattr(Session, "batch")
        values = [[int32(n % 10), int32(n), "v" * n] for n in range(500)]
        writes = [client.execute(insert, each) for each in values[:400]]
        writes.append(client.batch([(insert, each) for each in values[400:]], wire.UNLOGGED, timestamp=1))
        assert [reply.cause for reply in await client.call(writes)] == [""] * 401
        replies = await client.call([client.execute(select, [int32(p)]) for p in range(10)])
        assert [each.rows for each in replies] == [[(p, n, "v" * n) for n in range(p, 500, 10)] for p in range(10)]
        claims = await client.call([client.execute(claim, [int32(10), int32(0), f"{n}"]) for n in range(20)])
        assert sorted(reply.rows[0][0] for reply in claims) == [False] * 19 + [True]


async def test_requests_that_run_together_each_get_their_own_answer_on_their_own_connection():
    async with local_gateway() as (_, address, one), connected(address, 5) as other:
        insert, first = await one.prepared(INSERT), await one.prepared(f"{SELECT} LIMIT ?")
        await one.call([one.execute(insert, [int32(p), int32(c), "v" * 9000 * p]) for p in range(4) for c in range(5)])
        again = await other.prepared(f"{SELECT} LIMIT ?")

        async def check(client, select, page_size):
            asked = [(p, limit) for limit in (1, 3, 9) for p in range(5)]
            requests = [client.execute(select, [int32(p), int32(limit)], page_size=page_size) for p, limit in asked]
            for (p, limit), reply in zip(asked, await client.call(requests), strict=True):
                count = min(limit, page_size, 5) if p < 4 else 0
                assert reply.rows == [(p, c, "v" * 9000 * p) for c in range(count)]
                assert bool(reply.rows_flags & HAS_MORE_PAGES) == (count == page_size < limit)

        for page_size in (2, 100):
            await asyncio.gather(check(one, first, page_size), check(other, again, page_size))


async def test_a_bad_request_among_many_fails_alone_and_names_its_cause():
    async with local_gateway() as (_, _, client):
        insert, select = await client.prepared(INSERT), await client.prepared(SELECT)
        claim = await client.prepared(f"{INSERT} IF NOT EXISTS")
        one = int32(1)
        bad = [
            (client.execute(insert, [one, one]), errors.InvalidRequest, "3 bind markers"),
            (client.execute(insert, [b"123", one, "v"]), errors.InvalidRequest, "int"),
            (client.execute(insert, [one, one, b"\xff"]), errors.InvalidRequest, "invalid text"),
            (client.execute(insert, [None, one, "v"]), errors.InvalidRequest, "null"),
            (client.execute(select, [UNSET]), errors.InvalidRequest, "unset"),
            (client.execute(select, [one], consistency=0), errors.InvalidRequest, "ANY"),
            (client.execute(select, [one], paging_state=b"rubbish"), errors.ProtocolError, "paging state"),
            (client.execute(claim, [one, one, "v"], serial_consistency=1), errors.InvalidRequest, "SERIAL"),
            (client.batch([(insert, [one, one, "v"]), (insert, [one])]), errors.InvalidRequest, "3 bind markers"),
            (client.batch([(select, [one])]), errors.InvalidRequest, "only INSERT"),
            (client.execute(Prepared(b"unknown"), [one]), errors.Unprepared, ""),
            (client.query("SELEKT"), errors.CqlSyntaxError, "line 1"),
            ((wire.EXECUTE, b"\0\x10short"), errors.ProtocolError, "ends before"),
            ((99, b""), errors.ProtocolError, "opcode 99"),
        ]
        for _ in range(2):  # the second time, the statements are known to be current
            good = [client.execute(insert, [int32(0), int32(n), "v"]) for n in range(len(bad))]
            replies = await client.call(
                [each for pair in zip(good, bad, strict=True) for each in (pair[0], pair[1][0])]
            )
            assert [reply.cause for reply in replies[::2]] == [""] * len(bad)
            for reply, (_, error, cause) in zip(replies[1::2], bad, strict=True):
                assert (reply.error, cause in reply.cause) == (error, True), reply.cause
        assert await client.select("SELECT p, count(*) FROM k.t GROUP BY p") == [(0, len(bad))]


async def test_an_id_is_the_same_on_every_gateway_and_unknown_until_it_is_prepared_there():
    async with local_gateway() as (cluster, _, one), connected(await cluster.start_gateway()) as other:
        select = await one.prepared(SELECT)
        assert (await other.ask(other.execute(select, [int32(1)]))).error is errors.Unprepared
        assert await other.prepared(SELECT) == select
        assert (await other.ask(other.execute(select, [int32(1)]))).rows == []


async def test_the_statement_that_was_used_longest_ago_makes_room():
    async with local_gateway(cql_prepared_size=64 * 1024) as (_, _, client):
        old, busy = await client.prepared(f"{SELECT} LIMIT 1"), await client.prepared(SELECT)
        for limit in range(2, 12):
            await client.prepared(f"{SELECT} LIMIT {limit}")
            assert not (await client.ask(client.execute(busy, [int32(1)]))).error
        assert (await client.ask(client.execute(old, [int32(1)]))).error is errors.Unprepared
        assert "cql.prepared_size" in (await client.ask(client.prepare(SELECT + " " * 2000))).cause


@pytest.mark.parametrize("version", [4, 5])
async def test_no_client_decodes_rows_with_the_columns_from_before_an_alter(version):
    async with local_gateway() as (cluster, _, admin), connected(await cluster.start_gateway(), version) as client:
        await admin.run("INSERT INTO k.t (p, c, v) VALUES (1, 2, 'v')")
        select = client.execute(await client.prepared(SELECT), [int32(1)], skip_metadata=True)
        for _ in range(2):
            assert (await client.ask(select)).rows_flags & NO_METADATA
        await admin.run("ALTER TABLE k.t ADD a int")
        reply = await client.ask(select)
        if version == 4:
            assert reply.error is errors.Unprepared
            await client.prepared(SELECT)
            reply = await client.ask(select)
        assert bool(reply.rows_flags & METADATA_CHANGED) == (version == 5)
        assert reply.rows == [(1, 2, None, "v")]
        await admin.run("DROP TABLE k.t")
        assert (await client.ask(select)).error in (errors.Unprepared, errors.InvalidRequest)


async def test_a_page_goes_on_at_another_gateway_after_a_split_and_the_estimates_add_up():
    async with local_gateway(range_split_size=20_000) as (cluster, _, one):
        insert, text = await one.prepared(INSERT), "SELECT p FROM k.t"
        await one.call([one.execute(insert, [int32(p), int32(0), ""]) for p in range(100)])
        whole, first = await one.select(text), await one.run(text, page_size=30)
        await one.call([one.execute(insert, [int32(p), int32(0), "v" * 500]) for p in range(100)])
        table = await cluster.client.any_table("/k/t")
        await table.compact(Compaction.MAJOR)

        async def has_split():
            return len(await table.splits()) > 1

        await until(has_split)
        await table.compact(Compaction.MAJOR)
        async with connected(await cluster.start_gateway()) as other:
            assert first.rows + await other.select(text, paging_state=first.decoded().paging_state) == whole
            await until(lambda: one.select("SELECT peer FROM system.peers_v2"))
            ask = "SELECT partitions_count, mean_partition_size FROM system.size_estimates WHERE keyspace_name = 'k'"
            estimates = await one.select(ask) + await other.select(ask)
        assert sum(count for count, _ in estimates) == pytest.approx(100, rel=0.2)
        assert sum(count * size for count, size in estimates) == pytest.approx(55_000, rel=0.3)


async def test_every_gateway_tells_of_changes_to_the_schema_and_the_ring():
    async with local_gateway() as (cluster, address, listener):
        await listener.ask(listener.register("SCHEMA_CHANGE", "TOPOLOGY_CHANGE", "STATUS_CHANGE"))
        second = await cluster.start_gateway()
        assert [event["change_type"] for event in await listener.next_events(2)] == ["NEW_NODE", "UP"]
        async with connected(second) as other:
            await other.run("CREATE TABLE k.u (p int PRIMARY KEY)")
            assert await listener.next_events(1) == [
                {"change_type": "CREATED", "target_type": "TABLE", "keyspace": "k", "table": "u"}
            ]
            columns = "host_id, schema_version, tokens, data_center, rack, release_version"
            for one, two in [(listener, other), (other, listener)]:
                [peer] = await one.select(f"SELECT {columns} FROM system.peers_v2")
                assert [peer] == await two.select(f"SELECT {columns} FROM system.local")
                assert all(peer)
            [(host, port)] = await other.select("SELECT native_address, native_port FROM system.peers_v2")
            assert f"{host}:{port}" == address
        await cluster.stop_gateway(second)
        assert [event["change_type"] for event in await listener.next_events(2)] == ["DOWN", "REMOVED_NODE"]
        assert await listener.select("SELECT peer FROM system.peers_v2") == []


async def test_another_gateway_finishes_a_logged_batch(monkeypatch):
    async def write_half(rows, part, may_repeat):
        monkeypatch.setattr(batch_log, "_apply", apply)
        await rows.write(combine([part.mutations])[0])
        raise HypercellError(Code.REQUEST_TIMEOUT, "the test cut it short")

    async def is_whole():
        return await other.select("SELECT count(*) FROM k.t") == [(2,)]

    monkeypatch.setattr(batch_log, "REPLAY_EVERY_SECONDS", 0.01)
    apply = batch_log._apply
    monkeypatch.setattr(batch_log, "_apply", write_half)
    async with local_gateway() as (cluster, address, client), connected(await cluster.start_gateway()) as other:
        assert len(await cluster.range_records()) == 1, "the batch log is made only when it is needed"
        batch = client.batch([(INSERT, [int32(p), int32(0), "v"]) for p in (1, 2)])
        assert (await client.ask(batch)).error is errors.WriteTimeout
        await cluster.stop_gateway(address)
        assert not await is_whole()
        await cluster.let_time_pass(batch_log.REPLAY_AFTER_SECONDS + 1)
        await until(is_whole)


async def test_a_clean_stop_answers_the_requests_under_way():
    async with local_gateway() as (cluster, address, client):
        turn = cluster["rs1"].server.host.log.between_commits
        async with turn:
            client.send([client.query(INSERT, [int32(1), int32(1), "v"]), (wire.OPTIONS, b"")])
            assert [reply.opcode for reply in await client.receive()] == [wire.SUPPORTED]
            stopping = asyncio.create_task(cluster.stop_gateway(address))
            await asyncio.sleep(0)
        assert [reply.opcode for reply in await client.receive()] == [wire.RESULT]
        assert await client.receive() == []
        await stopping


async def test_a_write_that_no_server_answers_times_out(monkeypatch):
    natives = []
    monkeypatch.setattr(service, "Gateway", lambda native, *rest: natives.append(native) or Gateway(native, *rest))
    async with local_gateway() as (cluster, _, client):
        write = client.execute(await client.prepared(INSERT), [int32(1), int32(1), "v"])
        assert not (await client.ask(write)).error
        await cluster.kill("rs1")
        natives[0].cluster.timeout = 1  # only now, since the steps above must not time out
        replies = await client.call([write, client.query(SELECT, [int32(1)])])
        assert [reply.error for reply in replies] == [errors.WriteTimeout, errors.ReadTimeout]


@pytest.mark.parametrize("days", [-365, 365])
async def test_a_gateways_wrong_clock_neither_expires_a_batch_nor_hides_later_writes(days, monkeypatch):
    monkeypatch.setattr("hypercell.cql.native.cluster_clock.PATIENCE_SECONDS", PATIENCE)  # for the master's time
    async with local_gateway() as (cluster, running, _):
        cluster.clock_errors["cqlbroker"] = days * 86400 * SECOND
        for c, address in enumerate([running, await cluster.start_gateway()]):
            async with connected(address) as client:
                batch = [(f"{INSERT} USING TTL 100", [int32(p), int32(c), "v"]) for p in (1, 2)]
                assert not (await client.ask(client.batch(batch))).error
                stamps = await client.select(f"SELECT ttl(v), writetime(v) FROM k.t WHERE p = 1 AND c = {c}")
                [(ttl, timestamp)] = stamps
        assert ttl == 100
        assert 0 < timestamp - cluster.clock.now // 1000 < 10  # the range server's next free microsecond
