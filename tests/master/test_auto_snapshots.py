"""DROP and TRUNCATE of a typed table can be undone for a while, and the room still comes back."""

import pytest

from hypercell.cql.schema_calls import change_schema, truncate
from hypercell.model.ranges import STORES
from hypercell_master.auto_snapshots import KEPT_PER_TABLE
from tests.cql.oracle import REPLICATION
from tests.support.waiting import until
from tests.typed.cluster import PAIRS, TypedCluster, insert, pairs


async def with_a_row(cluster, options=""):
    rows = await cluster.create_typed(PAIRS + options)
    await rows.write(insert(rows, 1, 2, b"kept"))
    return rows


async def names(cluster):
    return [snapshot.name for snapshot in await cluster.client.snapshots("/k")]


@pytest.mark.parametrize("statement", ["TRUNCATE", "DROP TABLE t", "DROP KEYSPACE k"])
async def test_it_can_be_undone_until_the_snapshot_expires(statement):
    async with TypedCluster() as cluster:
        rows = await with_a_row(cluster)
        if statement == "TRUNCATE":
            assert await truncate(cluster.client.cluster, rows.table) == ()
        else:
            assert (await change_schema(cluster.client.cluster, statement, "k", "k")).warnings == ()
        assert await cluster.client.namespace_exists("/k") == ("KEYSPACE" not in statement)
        await cluster.run(f"CREATE KEYSPACE IF NOT EXISTS k WITH {REPLICATION}")
        await cluster.let_time_pass(86_000)
        await cluster.master.auto_snapshots.drop_expired()
        [name] = await names(cluster)
        await cluster.client.clone_snapshot(f"/k/{name}", "/k/t", replace=True)
        assert await pairs(await cluster.open()) == {(1, 2): b"kept"}
        await cluster.run("DROP TABLE t")
        await cluster.let_time_pass(87_000)
        await cluster.master.auto_snapshots.drop_expired()
        await until(lambda: not cluster.files(STORES))


async def test_none_is_kept_of_a_table_that_is_empty_or_wants_none_and_a_few_of_any():
    async with TypedCluster() as cluster:
        await with_a_row(cluster, " WITH allow_auto_snapshot = false")
        await cluster.run("DROP TABLE t", f"CREATE TABLE t {PAIRS}", "DROP TABLE t")
        assert await names(cluster) == []
        rows = await with_a_row(cluster)
        for number in range(KEPT_PER_TABLE + 2):
            await cluster.let_time_pass(1)
            await rows.write(insert(rows, 1, 2, b"%d" % number))
            await truncate(cluster.client.cluster, rows.table)
        await cluster.master.auto_snapshots.drop_expired()
        kept = []
        for name in await names(cluster):
            await cluster.client.clone_snapshot(f"/k/{name}", "/k/t", replace=True)
            kept.append((await pairs(rows))[1, 2])
        assert sorted(kept) == [b"2", b"3", b"4"]


async def test_a_retry_after_a_failover_takes_no_second_one():
    async with TypedCluster(masters=2) as cluster:
        await with_a_row(cluster)
        cluster.fail_at = "create.ranges_made"
        await truncate(cluster.client.cluster, (await cluster.open()).table)
        assert cluster.failed
        assert len(await names(cluster)) == 1


@pytest.mark.long
async def test_full_storage_gets_its_room_back_and_a_drop_then_warns():
    async with TypedCluster(request_timeout=10) as cluster:
        rows, other = await with_a_row(cluster), await cluster.create_typed(PAIRS, "other")
        await truncate(cluster.client.cluster, rows.table)
        for each in (rows, other):
            await each.write(insert(each, 0, 0, cluster.rng.randbytes(500_000)))
        cluster.fs.capacity = sum(cluster.fs.files().values()) + 100_000
        [warning] = (await change_schema(cluster.client.cluster, "DROP TABLE t", "k", "k")).warnings
        assert warning.startswith("no snapshot was kept of /k/t: ")
        assert "full" in warning
        cluster.fs.capacity = sum(cluster.fs.files().values()) + 100_000
        await cluster.client.create_snapshot("/k/own", "/k/other")  # whose flush keeps failing

        async def only_the_users_own():
            return await names(cluster) == ["own"]

        await until(only_the_users_own)
