"""Real processes, one of which is stopped with SIGSTOP."""

import asyncio
import os
import signal
from datetime import timedelta

import pytest

import hypercell
from hypercell.client.client import Client
from hypercell.cql.options import Consistency
from tests.cql.oracle import REPLICATION
from tests.support import cql_wire as wire
from tests.support.cluster import RealCluster
from tests.support.waiting import until

KEYS = range(20)  # enough for every range to have some


async def until_replicas_have_every_write(client):
    """A replica's lag says up to when it has them all."""
    loop = asyncio.get_running_loop()
    written = loop.time()

    async def are_current():
        asked = loop.time()
        tables = [table for table in (await client.survey()).tables if table.replicas_wanted]
        return all(len(t.replicas) == t.replicas_wanted and asked - t.replica_lag > written for t in tables)

    await until(are_current)


@pytest.mark.long
async def test_reads_at_one_outlast_a_frozen_server_and_reads_at_quorum_wait_for_it(tmp_path):
    with RealCluster(tmp_path, "--range-servers", "2", "--set", "session.timeout=120") as cluster:
        async with (
            hypercell.connect_async(dir=tmp_path) as db,
            wire.connected(cluster.cql_address) as one,
            wire.connected(cluster.cql_address) as quorum,
        ):
            await db.execute("CREATE TABLE notes (a) READ REPLICAS 1")
            await one.run(f"CREATE KEYSPACE k WITH {REPLICATION}")
            await one.run("CREATE TABLE k.t (k int PRIMARY KEY, v int) WITH read_replicas = 1")
            cells, typed = await db.table("notes"), await db.typed_table("k/t")
            select = await one.prepared("SELECT v FROM k.t WHERE k = ?")

            async def write(value):
                for k in KEYS:
                    await one.run(f"INSERT INTO k.t (k, v) VALUES ({k}, {value})")

            async def read_each(client, level):
                replies = await client.call([client.execute(select, [k.to_bytes(4)], consistency=level) for k in KEYS])
                return {reply.rows[0][0] for reply in replies}, any(reply.warnings for reply in replies)

            await write(1)
            await cells.put("r", {"a": "1"})
            client = await Client.connect(cluster.hyperspace)
            try:
                await until_replicas_have_every_write(client)
                [split] = await (await client.table("/notes")).splits()
                assert split.server in {each.server for each in await (await client.any_table("/k/t")).splits()}
            finally:
                await client.close()

            os.kill(pid := cluster.process(split.server)["pid"], signal.SIGSTOP)
            try:
                strong = [read_each(quorum, Consistency.QUORUM), cells.get("r"), cells.get("r", stale=0.001)]
                waiting = [*map(asyncio.ensure_future, strong)]
                assert await read_each(one, Consistency.ONE) == ({1}, True)
                assert await read_each(one, Consistency.LOCAL_ONE) == ({1}, True)
                assert await cells.get("r", stale=600) == {"a": b"1"}
                assert [row async for row in cells.scan(stale=timedelta(minutes=10))] == [(b"r", {"a": b"1"})]
                assert await cells.count(stale=600) == (await cells.to_arrow(stale=600)).num_rows == 1
                assert await typed.count(stale=600) == (await typed.to_arrow(stale=600)).num_rows == len(KEYS)
                rows = await db.cql("SELECT v FROM k.t", stale=600)
                assert (len(await rows.all()), len(rows.warnings)) == (len(KEYS), 1)
                assert not any(each.done() for each in waiting)
            finally:
                os.kill(pid, signal.SIGCONT)

            assert await asyncio.gather(*waiting) == [({1}, False), {"a": b"1"}, {"a": b"1"}]
            await write(2)
            assert await read_each(quorum, Consistency.QUORUM) == ({2}, False)

            async def is_back_at_the_owner():
                return await read_each(one, Consistency.ONE) == ({2}, False)

            await until(is_back_at_the_owner)
            for bad, error in (("1", TypeError), (True, TypeError), (-1, ValueError), (float("nan"), ValueError)):
                with pytest.raises(error, match="stale"):
                    await cells.get("r", stale=bad)
