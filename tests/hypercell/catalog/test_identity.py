import asyncio

import pytest

from hypercell.catalog import records
from hypercell.catalog.edit_format import checkpoint_path
from hypercell.catalog.identity import MARKER_FOLDER, join_cluster
from hypercell.catalog.records import ClusterRecord
from hypercell.model.errors import Code, HypercellError
from hypercell.model.ranges import STORES
from tests.support.catalog import Proxy, connected
from tests.support.crashfs import CrashFs
from tests.support.hyperspace import kazoo
from tests.support.local import LocalCluster, put, schema_of, values
from tests.support.storage import DirectStorage, fails_with, write_file


async def join(hosts, fs):
    async with connected(hosts) as catalog:
        await join_cluster(catalog, DirectStorage.over(fs))
        return (await catalog.get(records.CLUSTER, ClusterRecord)).record.id


def files(fs):
    return {path: fs.contents(path) for path in fs.files()}


def nodes(hosts):
    def walk(path):
        yield path, zk.get(path)
        for child in zk.get_children(path):
            yield from walk(f"{path}/{child}")

    server, slash, root = hosts.partition("/")
    with kazoo(server) as zk:
        return dict(walk(slash + root)) if zk.exists(slash + root) else {}


async def assert_refused(hosts, fs, cause, code=Code.BAD_CONFIGURATION):
    """Neither kind of process starts, and nothing changes on either side."""
    before = nodes(hosts), files(fs)
    for counts in ({"masters": 1, "servers": 0}, {"masters": 0, "servers": 1}):
        cluster = LocalCluster(hyperspace=hosts, **counts)
        cluster.fs = fs
        with fails_with(code, cause):
            async with cluster:
                pass
    assert (nodes(hosts), files(fs)) == before


async def storage_with_data(hosts):
    async with LocalCluster(hyperspace=hosts) as cluster:
        await put(await cluster.create(schema_of(f={})), (b"row", b"f", b"", b"value"))
        await cluster.stop("rs1", "master1")
    assert cluster.files(STORES)
    return cluster.fs


async def test_a_catalog_and_storage_that_do_not_belong_together_are_refused_and_left_alone(hosts):
    fs = await storage_with_data(f"{hosts}/own")
    own, other = await join(f"{hosts}/own", fs), await join(f"{hosts}/other", CrashFs())
    await assert_refused(f"{hosts}/empty", fs, f"/empty is empty, but the storage belongs to cluster {own}")
    await assert_refused(f"{hosts}/own", CrashFs(), f"cluster {own}, but the storage is empty. Give the same --dfs")
    await assert_refused(f"{hosts}/other", fs, f"cluster {other}, but the storage belongs to cluster {own}")
    cluster = LocalCluster(hyperspace=f"{hosts}/own")
    cluster.fs = fs
    async with cluster:
        assert await values(await cluster.client.table("/t")) == [(b"row", b"value")]


async def test_storage_that_lost_its_marker_is_not_taken_for_empty(hosts):
    fs = await storage_with_data(f"{hosts}/own")
    storage = DirectStorage.over(fs)
    await storage.delete(await storage.list_files(MARKER_FOLDER))
    await assert_refused(f"{hosts}/empty", fs, "no file in cluster/ says whose they are")


async def test_a_chroot_that_is_someone_elses_is_refused(hosts, zk):
    zk.create(records.TABLES, b"not ours")
    await assert_refused(hosts, CrashFs(), "choose another chroot")


async def test_a_newer_catalog_or_storage_is_refused_by_name(hosts, zk):
    fs, newer = CrashFs(), Code.SERIALIZATION_VERSION_MISMATCH
    cluster = await join(hosts, fs)
    await write_file(DirectStorage.over(fs), f"{MARKER_FOLDER}/{cluster}.v3.0", b"")
    await assert_refused(hosts, fs, "the storage root has format version 3", newer)
    zk.set(records.CLUSTER, b'{"format": 2, "id": ["of", "another", "shape"]}')
    await assert_refused(hosts, fs, "the catalog node /cluster has format version 2", newer)


async def test_racing_first_starts_make_one_cluster(hosts):
    fs = CrashFs()
    (cluster,) = set(await asyncio.gather(*(join(f"{hosts}/a/b", fs) for _ in range(8))))
    assert {path.partition(".")[0] for path in fs.files()} == {f"{MARKER_FOLDER}/{cluster}", checkpoint_path(0)}


async def test_of_first_starts_that_race_with_different_storage_only_one_is_let_in(hosts):
    outcomes = await asyncio.gather(*(join(hosts, CrashFs()) for _ in range(4)), return_exceptions=True)
    refusals = [outcome.code for outcome in outcomes if isinstance(outcome, HypercellError)]
    assert refusals == [Code.BAD_CONFIGURATION] * 3


@pytest.mark.parametrize("what", ["request", "reply"])
@pytest.mark.parametrize("step", [b'"owns_storage":false', b'"owns_storage":true'])
async def test_a_first_start_survives_a_lost_message(coordinator, chroot, what, step):
    fs = CrashFs()
    async with Proxy(coordinator) as proxy:
        lost = proxy.lose(what, step)
        assert await join(proxy.address + chroot, fs) == await join(coordinator + chroot, fs)
        assert lost.is_set()
