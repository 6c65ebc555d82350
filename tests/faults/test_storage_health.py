"""Health and failover follow storage."""

import asyncio
import errno
import math
import re
from unittest import mock

import pytest

from hypercell.hql.admin import judge
from hypercell.model.errors import Code, HypercellError
from hypercell.storage import health as storage_health
from hypercell_idl.rangeserver import Compaction
from hypercell_master import heartbeats
from tests.support.crashfs import failure
from tests.support.local import LocalCluster, put, schema_of, values
from tests.support.storage import fails_with
from tests.support.waiting import PATIENCE, until

BOTH = [(b"a", b"f", b"", b"v"), (b"z", b"f", b"", b"v")]
FULL = "Hypertable CRITICAL - the storage is full for (rs1, )?master1"  # each finds out in its own time


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    for module in (storage_health, heartbeats):
        monkeypatch.setattr(module, "SLOW_SECONDS", 0.5)
    monkeypatch.setattr(heartbeats, "ROUND_SECONDS", 0.1)


async def verdict(cluster):
    return judge(await cluster.client.status(thorough=True)).lines[0]


async def until_verdict(cluster, pattern):
    async def holds():
        return re.match(pattern, await verdict(cluster))

    return await until(holds)


async def test_a_server_whose_storage_hangs_gives_up_its_ranges_and_rejoins_when_it_is_back():
    async with LocalCluster(servers=2, session_timeout=2) as cluster:
        table = await cluster.create(schema_of(f={}), split_rows=[b"m"])
        await put(table, *BOTH)
        with mock.patch.object(cluster.master._heartbeats, "_grace_seconds", math.inf):  # the fault leaves with rs2
            cluster["rs2"].storage.freeze()
            writing = asyncio.create_task(put(table, *BOTH))
            await until_verdict(cluster, "Hypertable CRITICAL - the storage fails for rs2: it does not answer")
        await writing
        assert [split.server for split in await table.splits()] == ["rs1", "rs1"]
        assert len(await values(table)) == 4
        await until_verdict(cluster, "Hypertable OK")
        cluster["rs2"].storage.thaw()
        await until(lambda: len(cluster.master.context.view.servers.live) == 2)


async def test_ranges_move_even_if_the_only_master_shares_the_dead_broker():
    async with LocalCluster(servers=2, session_timeout=2) as cluster:
        table = await cluster.create(schema_of(f={}), split_rows=[b"m"])
        await put(table, *BOTH)
        for name in ("master1", "rs1"):
            cluster[name].storage.freeze()
        await put(table, *BOTH)
        assert len(await values(table)) == 4
        await until_verdict(cluster, "Hypertable CRITICAL - the storage fails for master1:")


async def test_a_master_whose_storage_hangs_gives_way_to_a_standby():
    async with LocalCluster(masters=2, session_timeout=2) as cluster:
        await cluster.create(schema_of(f={}))
        cluster["master1"].storage.freeze()
        await cluster.create(schema_of(f={}), "/other")
        assert (await cluster.client.status()).master == "master2"


async def test_storage_that_hangs_is_not_taken_for_the_full_disk_that_it_was_before():
    async with LocalCluster(masters=2, session_timeout=2) as cluster:
        await cluster.create(schema_of(f={}))
        cluster.fs.capacity = 0
        await until_verdict(cluster, FULL)
        cluster["master1"].storage.freeze()
        cluster.fs.capacity = None
        await until(cluster["master1"].incarnation.ended.is_set)
        await until_verdict(cluster, "Hypertable OK")


async def test_when_storage_is_away_for_all_no_range_moves_and_the_client_is_told_why():
    async with LocalCluster(servers=2, masters=2, session_timeout=2) as cluster:
        table = await cluster.create(schema_of(f={}), split_rows=[b"m"])
        await put(table, *BOTH)
        members = [process.incarnation for process in cluster.processes.values()]
        for process in cluster.processes.values():
            process.storage.freeze()

        async def is_told_why():
            with pytest.raises(HypercellError) as caught:
                await put(table, *BOTH)
            assert caught.value.code is Code.REQUEST_TIMEOUT
            return "the storage fails for rs1, rs2, master1" in caught.value.cause

        cluster.client.cluster.timeout = 4
        await until(is_told_why)  # the master may not have heard from both servers by the first timeout
        cluster.client.cluster.timeout = PATIENCE
        assert len(await values(table)) == 2
        for process in cluster.processes.values():
            process.storage.thaw()
        await until_verdict(cluster, "Hypertable OK")
        assert not any(incarnation.ended.is_set() for incarnation in members)


async def test_a_full_disk_is_critical_before_any_write_has_failed_and_until_there_is_room():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))
        await put(table, *BOTH)
        cluster.fs.capacity = 0
        await until_verdict(cluster, FULL)
        with pytest.raises(HypercellError, match="storage is full"):
            await put(table, *BOTH)
        assert "the storage is full for rs1, master1" in await verdict(cluster)
        cluster.fs.capacity = None
        await until_verdict(cluster, "Hypertable OK")


async def test_one_ranges_failing_flush_is_not_hidden_by_anothers_success():
    async with LocalCluster(cellcache_flush_size=1) as cluster:
        bad, good = [await cluster.create(schema_of(f={}), path) for path in ("/bad", "/good")]
        storage, folder = cluster["rs1"].storage, f"tables/{bad._locator.view.table}/"
        create = storage.create

        async def refuse_some(path):
            if path.startswith(folder):
                raise HypercellError(Code.STORAGE_FAILED, f"{path}: Permission denied")
            return await create(path)

        storage.create = refuse_some
        await put(bad, *BOTH)
        await until_verdict(cluster, "Hypertable WARNING - rs1: a flush failed")
        await put(good, *BOTH)
        await until(lambda: cluster.files("tables"))
        assert folder in await verdict(cluster)
        storage.create = create
        await until_verdict(cluster, "Hypertable OK")


def refuse(cluster, steps, prefix):
    """Have the disk fail these steps on some of its files, until `before_step` is reset."""

    def before_step(step, path):
        if step in steps and path.startswith(prefix):
            raise failure(errno.EIO)

    cluster.fs.before_step = before_step


@pytest.mark.parametrize(
    ("step", "folder", "told"),
    [
        ("write", "logs/", "CRITICAL - the storage fails for rs1: logs/"),
        ("write", "catalog/", "CRITICAL - the storage fails for master1: catalog/"),
        ("read", "tables/", "WARNING - rs1: a read failed"),
    ],
)
async def test_one_kind_of_call_that_fails_is_not_hidden_by_the_others(step, folder, told):
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))
        await put(table, *BOTH)
        await table.compact(Compaction.MINOR)
        refuse(cluster, {step}, folder)
        calls = {"logs/": lambda: put(table, *BOTH), "tables/": lambda: values(table)}
        with fails_with(Code.STORAGE_FAILED):
            await calls.get(folder, lambda: cluster.client.create_namespace("/n"))()
        healths = [cluster["rs1"].server.host.storage_health, cluster.master.context.storage_health]
        await until(lambda: not any(health.is_failing(storage_health.Operation.PROBE) for health in healths))
        assert told in await verdict(cluster)
        cluster.fs.before_step = None
        await until_verdict(cluster, "Hypertable OK")


async def test_storage_that_no_one_can_write_to_moves_no_range_and_serves_reads():
    async with LocalCluster(servers=2, session_timeout=2) as cluster:
        table = await cluster.create(schema_of(f={}))
        await put(table, *BOTH)
        refuse(cluster, {"write", "create"}, "")
        with fails_with(Code.STORAGE_FAILED):
            await put(table, *BOTH)
        await until(lambda: len(cluster.master.context.without_storage) == 2)
        assert not cluster.master._heartbeats._stranded_since
        assert len(await values(table)) == 2


async def test_a_server_that_refuses_the_masters_calls_is_reported():
    async with LocalCluster() as cluster:
        await cluster.create(schema_of(f={}))
        service = cluster["rs1"].service
        server, service.server = service.server, None
        await until_verdict(cluster, "Hypertable WARNING - rs1 does not answer")
        service.server = server
        await until_verdict(cluster, "Hypertable OK")
