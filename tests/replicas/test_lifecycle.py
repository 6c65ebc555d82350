"""Where replicas are, when they answer, and when they must not."""

import asyncio
import random
import re
import weakref

import pytest
from msgspec.structs import replace

from hypercell.access.rights import Denied
from hypercell.bulk.files import LocalFiles
from hypercell.client.replica_reads import ReplicaReads
from hypercell.cql.errors import ConfigurationError
from hypercell.cql.options import STALENESS_AT_ONE, Consistency, Options
from hypercell.hql.schema_text import to_hql
from hypercell.hql.session import Session
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.limits import KIB, MIB
from hypercell.model.positions import whole_row
from hypercell.runtime.tasks import outcome_of
from hypercell_idl.access import Right
from hypercell_idl.rangeserver import Compaction, Progress, ScanFilter, ScanPage
from hypercell_idl.replicas import HoldReplicas, ScanReplica
from hypercell_master import replicas as placing
from hypercell_rangeserver import service
from hypercell_rangeserver.lifecycle import range_registry
from hypercell_rangeserver.replicas.commons import FULL_SHARE, Commons
from tests.replicas.cluster import ANY_AGE, ReplicaCluster, cut_off_from_owners
from tests.support import cql_wire as wire
from tests.support.local import put, schema_of, values
from tests.support.monitor import monitor_of
from tests.support.waiting import PATIENCE, until


async def one_replicated_row(cluster, count=1, **families):
    """Return the table, the name of the server with its replica, and a function that asks that replica for the row."""
    table = await cluster.create_cells(count, **families)
    await put(table, (b"r", b"a", b"", b"old"))
    await cluster.until_replicated()
    [range] = cluster.ranges()
    [holder], generation = cluster.holders_of(range), table.schema.generation
    read = ScanPage(range.id, generation, ScanFilter({1: []}), [whole_row(b"r")], Progress())
    channel = cluster.client.cluster.servers.live[cluster[holder].incarnation.id].channel

    async def ask(max_age=3600):
        try:
            return b"old" in (await channel.call(ScanReplica(range.id, generation, max_age, read), 60))[1].cells
        except Unavailable:
            return None

    assert await ask()
    return table, holder, ask


async def until_balanced_and_replicated(cluster):
    """Then the balancer has no move left to make, which would take replicas along."""
    await until(lambda: len(cluster.master.context.open_servers()) == len(cluster.servers()))
    await cluster.client.balance()
    await cluster.until_replicated()


async def test_replicas_follow_the_servers_that_come_and_go_and_the_option(monkeypatch):
    monkeypatch.setattr("hypercell.metrics.collection.ANSWER_SECONDS", PATIENCE)
    async with ReplicaCluster() as cluster:
        table = await cluster.create_cells(2, [b"b", b"c", b"d"])
        await put(table, (b"a", b"a", b"", b"1"))
        assert await values(table, ANY_AGE) == [(b"a", b"1")]
        assert not cluster.replicas()
        await cluster.start("rs2", "rs3", "rs4")
        await until_balanced_and_replicated(cluster)
        assert len(cluster.replicas()) == 8
        await cluster.kill("rs1", "rs2")
        await until_balanced_and_replicated(cluster)
        [report] = (await cluster.client.survey()).tables
        assert (len(report.replicas), report.replicas_wanted) == (4, 8)
        assert all(server != range.server for range in report.ranges for server, _ in range.replicas)
        await cluster.client.alter_table("/t", replace(table.schema, read_replicas=0))
        assert not cluster.replicas()
        assert not any(range.tree.record.feed for range in cluster.ranges())


async def test_a_table_without_replicas_has_no_record_of_changes_and_no_bookkeeping():
    async with ReplicaCluster(servers=2) as cluster:
        table = await cluster.create(schema_of(a={}))
        await put(table, (b"r", b"a", b"", b"1"))
        assert await values(table, ANY_AGE) == [(b"r", b"1")]
        assert (cluster.replicas(), table._locator.silences, cluster.ranges()[0].tree.record.feed) == ([], None, None)


async def test_a_flush_does_not_make_the_master_rank_the_servers_again(monkeypatch):
    async with ReplicaCluster(servers=2) as cluster:
        await one_replicated_row(cluster)
        ranked, rank = [], placing.ranked_servers
        monkeypatch.setattr(placing, "ranked_servers", lambda *given: ranked.append(given) or rank(*given))
        await cluster.compact(Compaction.MINOR)
        await cluster.create(schema_of(a={}), "/other")  # by its return, the master has seen the flush
        assert not ranked


async def test_watching_over_a_read_does_not_keep_its_reply_in_memory():
    async with ReplicaCluster() as cluster:
        locator, reply = (await cluster.create_cells())._locator, asyncio.Future()
        ReplicaReads.of(locator).cancel_if_silent(locator.view.locations[0], reply)
        reply.set_result(None)
        reply = weakref.ref(reply)
        assert reply() is None


STATEMENTS = {
    "drop": lambda client, schema: client.drop_table("/t"),
    "truncate": lambda client, schema: client.truncate_table("/t"),
    "restore": lambda client, schema: client.clone_snapshot("/s", "/t", replace=True),
    "rename": lambda client, schema: client.rename_table("/t", "/u"),
    "alter": lambda client, schema: client.alter_table("/t", replace(schema, keep_changes=60)),
}


@pytest.mark.parametrize("statement", STATEMENTS)
async def test_a_statement_returns_only_once_no_replica_answers_for_the_old_table(statement, monkeypatch):
    async with ReplicaCluster(servers=2) as cluster:
        table, holder, ask = await one_replicated_row(cluster)
        await cluster.client.create_snapshot("/s", "/t")
        await cluster.compact(Compaction.MINOR)
        registry, refusals = cluster[holder].server.replicas, []

        def refuse(call):
            refusals.append(call)
            raise Unavailable(Code.BUSY, "not yet")

        with monkeypatch.context() as patch:
            cluster.replicas()[0]._task.cancel()  # so that it learns nothing by itself
            patch.setattr(registry, "hold", refuse)
            running = asyncio.ensure_future(STATEMENTS[statement](cluster.client, table.schema))
            await until(lambda: len(refusals) > 2)
            assert await ask()
            assert not running.done()
        await running
        assert await ask() is None


async def test_a_replica_refuses_when_it_is_too_old_or_has_lost_its_lease_and_ignores_a_late_list():
    async with ReplicaCluster(servers=2) as cluster:
        _, holder, ask = await one_replicated_row(cluster)
        process = cluster[holder]
        with pytest.raises(Unavailable):
            process.server.replicas.hold(HoldReplicas(process.incarnation.id, (-1, 0), {}))
        assert await ask()
        assert await ask(max_age=0) is None
        await process.freeze()
        assert await ask() is None
        process.thaw()


async def test_a_replica_shows_no_write_before_it_is_synced():
    async with ReplicaCluster(servers=2) as cluster:
        table, _, ask = await one_replicated_row(cluster, a={"max_versions": 1})
        [range], [replica] = cluster.ranges(), cluster.replicas()
        async with range.host.log.between_commits:
            writing = asyncio.ensure_future(put(table, (b"r", b"a", b"", b"new")))
            await until(lambda: range.pending.queue)
            confirmed = replica._current_at
            range.changes.wake_readers()
            await until(lambda: replica._current_at > confirmed)
            assert await ask()
        await writing
        await cluster.until_replicated()
        assert await ask() is False


async def test_a_value_does_not_expire_in_a_replica_that_may_lack_its_renewal():
    async with ReplicaCluster(servers=2) as cluster:
        _, _, ask = await one_replicated_row(cluster, a={"ttl": 5})
        with cluster.owners_away():
            cluster.clock.advance(10)
            assert await ask()

        async def has_expired():
            return await ask() is False

        await until(has_expired)


async def test_a_replica_changes_to_new_files_without_the_owner_and_writes_none(monkeypatch):
    async with ReplicaCluster(servers=2) as cluster:
        table, holder, _ = await one_replicated_row(cluster, a={}, n={"counter": True})
        await cluster.compact(Compaction.MINOR)
        await table.increment(b"r", b"n", b"", 5)
        await cluster.until_replicated()
        monkeypatch.setattr(Commons, "channel_to", lambda *_: None)
        await cluster.compact()
        await cluster.until_replicated()
        await until(cluster.has_no_leaks)
        cut_off_from_owners(monkeypatch, cluster.client)
        assert await values(table, ANY_AGE) == [(b"r", b"old"), (b"r", b"5")]
        assert not any(holder in path for path in cluster.files("tables"))


async def test_replicas_stay_within_their_share_of_memory_and_give_it_back():
    async with ReplicaCluster(servers=2, memory_budget=8 * MIB) as cluster:
        table, holder, _ = await one_replicated_row(cluster)
        memory, rng, most = cluster[holder].server.host.engine.memory, random.Random(0), 0
        cluster.ranges()[0].host.engine.memory.budget = 1024 * MIB  # so only a replica's request makes it flush
        for number in range(60):
            await put(table, (b"%d" % number, b"a", b"", rng.randbytes(100 * KIB)))
            await cluster.until_replicated()
            most = max(most, memory.cells)
        assert MIB < most < FULL_SHARE * memory.budget + 2 * MIB
        await cluster.client.drop_table("/t")
        assert (memory.cells, memory.indexes) == (0, 0)


async def test_only_reads_at_one_are_answered_for_a_silent_owner_and_then_it_takes_over_again():
    async with ReplicaCluster(servers=2) as cluster:
        for name, count in ("t", 1), ("plain", 0):
            await cluster.run(f"CREATE TABLE {name} (k int, c int, PRIMARY KEY (k, c)) WITH read_replicas = {count}")
            for k in range(6):
                await cluster.cql(f"INSERT INTO {name} (k, c) VALUES ({k % 3}, {k})")
        await cluster.until_replicated()
        async with wire.connected(address := await cluster.start_gateway()) as client:
            select = "SELECT c FROM k.t WHERE k = 1"
            prepared = await client.prepared(select)

            async def warnings_of(request):
                reply = await client.ask(request)
                assert not reply.error, reply.cause
                return reply.warnings

            assert not await warnings_of(client.execute(prepared))
            with cluster.owners_away():
                [warning] = await warnings_of(client.execute(prepared, consistency=Consistency.LOCAL_ONE))
                assert warning.startswith("A read replica answered")
                strong = [
                    *(client.execute(prepared, consistency=level) for level in (Consistency.QUORUM, Consistency.TWO)),
                    client.query(select, consistency=Consistency.SERIAL),
                    client.query("SELECT c FROM k.plain WHERE k = 1"),
                    client.query("INSERT INTO k.t (k, c) VALUES (1, 1) IF NOT EXISTS"),
                ]
                waiting = [asyncio.ensure_future(ask_alone(address, request)) for request in strong]
                waiting.append(asyncio.ensure_future(cluster.cql(select)))  # as in hsh
                found, state = [], None
                while state or not found:
                    reply = await client.ask(client.query("SELECT c FROM k.t", page_size=2, paging_state=state))
                    assert reply.warnings
                    found, state = found + reply.decoded().parsed_rows, reply.decoded().paging_state
                assert sorted(found) == [(c,) for c in range(6)]
                assert await client.select("SELECT count(*) FROM k.t") == [(6,)]
                assert not any(each.done() for each in waiting)
            assert not any(reply.warnings or getattr(reply, "error", None) for reply in await asyncio.gather(*waiting))
            assert not await warnings_of(client.execute(prepared))


async def ask_alone(address, request):
    async with wire.connected(address) as client:
        return await client.ask(request)


async def test_a_replica_obeys_a_revocation_and_reads_only_the_range_whose_rights_were_checked():
    async with ReplicaCluster(servers=2) as cluster:
        table, holder, _ = await one_replicated_row(cluster)
        [range], generation = cluster.ranges(), table.schema.generation
        read = ScanPage("another range", generation, ScanFilter({1: []}), [whole_row(b"r")], Progress())
        as_user = cluster[holder].service._handlers_for("ann")[ScanReplica]
        await cluster.client.set_right("ann", "/", Right.READ)
        _, page = await outcome_of(as_user(ScanReplica(range.id, generation, 3600, read)))
        assert b"old" in page.cells
        await cluster.client.set_right("ann", "/", None)
        with pytest.raises(Denied):
            await outcome_of(as_user(ScanReplica(range.id, generation, 3600, read)))


async def test_a_replica_that_lags_behind_what_the_client_has_seen_is_not_used_at_one():
    async with ReplicaCluster(servers=2) as cluster:
        await cluster.run("CREATE TABLE t (k int PRIMARY KEY) WITH read_replicas = 1")
        await cluster.until_replicated()
        prepared = await cluster.runner.prepare("SELECT * FROM k.t WHERE k = 1")
        for replica in cluster.replicas():
            replica._task.cancel()
            replica._current_at -= 10
        await cluster.cql("INSERT INTO t (k) VALUES (1)")
        with cluster.owners_away():
            at_one = asyncio.ensure_future(
                cluster.runner.session.execute(prepared, Options(staleness=STALENESS_AT_ONE))
            )
            for _ in range(3):
                assert (await cluster.runner.run(prepared.text, stale=60)).count == 0
            assert not at_one.done()
        assert (await at_one).count == 1


async def test_the_next_owner_answers_from_its_replica_while_it_replays_and_then_as_the_owner(monkeypatch):
    replayed, replay = asyncio.Event(), range_registry.replay

    async def slow_replay(*arguments):
        await replayed.wait()
        await replay(*arguments)

    async with ReplicaCluster(servers=2) as cluster:
        table, holder, _ = await one_replicated_row(cluster)
        [replica] = cluster.replicas()
        monkeypatch.setattr(range_registry, "replay", slow_replay)
        await cluster.kill(cluster.owner_of(*cluster.ranges()))
        await until(lambda: replica.tree.record.owner == cluster[holder].incarnation.id)
        reads = replica.reads
        assert await values(table, ANY_AGE) == [(b"r", b"old")]
        assert replica.reads == reads + 1
        replayed.set()
        await put(table, (b"s", b"a", b"", b"new"))
        assert await values(table, ANY_AGE) == [(b"r", b"old"), (b"s", b"new")]
        assert replica.reads == reads + 1
        await until(lambda: not cluster.replicas())


async def test_a_slow_read_of_an_owner_that_answers_its_probes_is_left_to_the_owner(monkeypatch):
    async with ReplicaCluster(servers=2) as cluster:
        table, _, _ = await one_replicated_row(cluster)
        [range], [replica] = cluster.ranges(), cluster.replicas()
        replica._task.cancel()
        await put(table, (b"s", b"a", b"", b"new"))
        reads, probes = cluster[cluster.owner_of(range)].server.reads, []
        scan_page, feed_bounds = reads.scan_page, service.feed_bounds

        async def after_some_probes(call):
            await until(lambda: len(probes) > 2)
            return await outcome_of(scan_page(call))

        send = table._locator.call  # a probe that timed out in a stall would count as unanswered
        monkeypatch.setattr(table._locator, "call", lambda place, call, _: send(place, call, PATIENCE))
        monkeypatch.setattr(reads, "scan_page", after_some_probes)
        monkeypatch.setattr(service, "feed_bounds", lambda *call: probes.append(call) or feed_bounds(*call))
        assert await values(table, ANY_AGE) == [(b"r", b"old"), (b"s", b"new")]


async def test_the_monitor_shows_replicas_and_their_lag(monkeypatch):
    monkeypatch.setattr("hypercell.metrics.collection.ANSWER_SECONDS", PATIENCE)
    async with ReplicaCluster(servers=2) as cluster, monitor_of(cluster.hyperspace) as monitor:
        _, holder, _ = await one_replicated_row(cluster, count=2)
        cluster.replicas()[0]._task.cancel()
        cluster.replicas()[0]._current_at -= 100
        [table] = (await monitor.status())["tables"]
        assert (table["replicas"], table["replicas_wanted"], table["replica_lag_seconds"] > 100) == (1, 2, True)
        assert await monitor.metric("hypercell_table_replica_lag_seconds", table="/t") > 100
        assert await monitor.metric("hypercell_server_replicas", server=holder) == 1
        page = await monitor.page("/table", name="/t")
        assert "1 of 2" in page.text
        assert re.fullmatch(rf"{holder} 1\d\d\.\d s", page.rows("ranges")[0]["Replicas and their lag"])


async def test_the_option_is_checked_kept_and_shown():
    async with ReplicaCluster() as cluster:
        session = Session(cluster.client, "/", LocalFiles())
        await session.execute(b"CREATE TABLE t (a) READ REPLICAS 2")
        await session.execute(b"ALTER TABLE t ADD (b)")
        assert to_hql("t", (await cluster.client.any_table("/t")).schema).endswith(" READ REPLICAS 2;\n")
        await session.execute(b"ALTER TABLE t read  replicas 0")
        assert "REPLICAS" not in to_hql("t", (await cluster.client.any_table("/t")).schema)
        with pytest.raises(HypercellError, match="READ REPLICAS"):
            await session.execute(b"ALTER TABLE t READ REPLICAS 4")

        await cluster.run("CREATE TABLE t (k int PRIMARY KEY)")
        assert "read_replicas" not in (await cluster.select("DESCRIBE TABLE t"))[0][-1]
        await cluster.cql("ALTER TABLE t WITH read_replicas = 3")
        assert (await cluster.select("DESCRIBE TABLE t"))[0][-1].endswith("AND read_replicas = 3;")
        for count in (-1, 4):
            with pytest.raises(ConfigurationError, match="read_replicas"):
                await cluster.cql(f"ALTER TABLE t WITH read_replicas = {count}")
