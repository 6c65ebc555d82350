"""Real processes on a ZooKeeper ensemble of three."""

import asyncio
import itertools

import pytest

from hypercell.catalog import records
from hypercell.client.client import Client
from hypercell.model.ranges import RangeRecord
from hypercell.runtime.settings import Settings
from tests.support.catalog import connected
from tests.support.cluster import RealCluster
from tests.support.local import put, schema_of, values
from tests.support.waiting import PATIENCE, until
from tests.support.zookeeper import ZooKeeper

WRITERS = 4
VALUE = b"v" * 200
# So small that flushes and splits keep catalog transactions in flight.
SMALL = ("--set", "cellcache.flush_size=4000", "--set", "range.split_size=40000")

pytestmark = pytest.mark.long


async def range_records(hosts):
    async with connected(hosts) as catalog:
        await catalog.sync()
        nodes = map(records.table_node, await catalog.children(records.TABLES))
        tables = [await catalog.get_each(node, await catalog.children(node), RangeRecord) for node in nodes]
        return {(id, stored.version) for ranges in tables for id, stored in ranges.items()}


async def write_through(fault, client, hosts):
    """Return the rows that were acknowledged. Each came with an increment."""
    table, acknowledged, stopping = await client.table("/t"), [], False

    async def write(writer):
        for n in itertools.takewhile(lambda _: not stopping, itertools.count()):
            row = b"%d-%06d" % (writer, n)
            await put(table, (row, b"f", b"", VALUE), (b"total", b"count", b"", b"1"))
            acknowledged.append(row)

    async def progress():
        """Wait for more writes, and for the servers to commit to the catalog."""
        goal, before = len(acknowledged) + 300, await range_records(hosts)
        await until(lambda: len(acknowledged) >= goal)

        async def has_changed():
            return await range_records(hosts) != before

        await until(has_changed)

    async with asyncio.TaskGroup() as writers:
        for writer in range(WRITERS):
            writers.create_task(write(writer))
        await progress()
        await fault()
        await progress()
        stopping = True
    return acknowledged


async def test_an_ensemble_loses_its_leader_under_writes(tmp_path):
    async def kill_leader():
        ensemble.kill(ensemble.leader())
        await client.create_namespace("/during")

    with ZooKeeper(3) as ensemble:
        hosts = f"{ensemble.hosts}/apps/hypercell"
        with RealCluster(tmp_path, "--zookeeper", hosts, "--range-servers", 2, "--no-restart", *SMALL) as cluster:
            client = await Client.connect(hosts, Settings(request_timeout=PATIENCE))
            try:
                await client.create_table("/t", schema_of(f={}, count={"counter": True}))
                rows = await write_through(kill_leader, client, hosts)
                expected = [*((row, VALUE) for row in sorted(rows)), (b"total", b"%d" % len(rows))]
                assert await values(await client.table("/t")) == expected
                await until(lambda: {node.mode() for node in ensemble.nodes} == {"follower", "leader"})
                assert all(process["pid"] for process in cluster.processes())
                assert "hyperspace" not in {process["role"] for process in cluster.processes()}

                cluster.kill_all()
                cluster.up()
                assert await values(await client.table("/t")) == expected
            finally:
                await client.close()
            hql = "DROP TABLE t; USE during; CREATE TABLE u (a); ALTER TABLE u ADD (b);"
            result = cluster.hsh(f"{hql} INSERT INTO u VALUES ('k', 'b', 'v'); SELECT * FROM u;")
            assert (result.returncode, result.stdout) == (0, b"k\tb\tv\n"), result.stderr
