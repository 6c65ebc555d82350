"""Storage can rebuild a lost catalog, and shows up one that is old, or is a copy."""

import asyncio
import contextlib
from dataclasses import replace

import pytest

from hypercell.access.policy import Grant
from hypercell.catalog import copy_detection, edit_format, records
from hypercell.catalog.connection import Create, in_transactions
from hypercell.catalog.edit_format import EditFile
from hypercell.catalog.editlog import publisher
from hypercell.catalog.editlog.checkpoint import read_catalog
from hypercell.catalog.editlog.files import replay, versions_in
from hypercell.model.errors import Code, HypercellError
from hypercell.model.ranges import Record, store_path
from hypercell_idl.access import Right
from hypercell_idl.backup import CheckEditLog
from hypercell_idl.rangeserver import Compaction, Durability
from hypercell_master import pulse
from tests.support.catalog import connected
from tests.support.local import LocalCluster, pack, put, schema_of, values
from tests.support.storage import DirectStorage, fails_with
from tests.support.waiting import PATIENCE, until

PLAIN = schema_of(f={})


@pytest.fixture
def lazy_publishing(monkeypatch):
    """Only what waits for an edit publishes it."""
    monkeypatch.setattr(publisher, "GATHER_SECONDS", 3600)
    monkeypatch.setattr(pulse, "SHORTEST_SECONDS", 3600)
    monkeypatch.setattr(pulse.Pulse, "_is_due", False)


@pytest.fixture
def unpublished_splits(lazy_publishing, monkeypatch):
    """Or else the halves would compact, and the master publish before it deletes their parent's file."""
    monkeypatch.setattr("hypercell_master.garbage_collection.GarbageCollector.step", lambda self: asyncio.sleep(0))


def rows(*numbers):
    return [(b"row%03d" % number, b"value" * 20) for number in numbers]


async def fill(table, *numbers):
    for row, value in rows(*numbers):
        await put(table, (row, b"f", b"", value))


async def copy_catalog(cluster, chroot):
    """Return a cluster, not yet started, whose catalog is as this one's is now."""

    async def edit_log():
        outbox = [f"{records.EDITS}/{name}" for name in await cluster.catalog.children(records.EDITS)]
        return {node: await cluster.catalog.read(node) for node in (records.EDITS, *outbox)}

    async def read_between_edits():
        before, nodes, after = await edit_log(), await read_catalog(cluster.catalog), await edit_log()
        return before == after and nodes | {node: data for node, (data, _) in before.items()}

    nodes = await until(read_between_edits)
    copy = cluster.sharing_storage(chroot)
    async with connected(copy.hyperspace) as catalog:
        await catalog.create_root()
        for batch in in_transactions([Create(node, data) for node, data in sorted(nodes.items())]):
            await catalog.commit(batch)
    return copy


async def assert_refused(cluster, cause, code=Code.BAD_CONFIGURATION):
    before = cluster.files("tables") | cluster.files("logs") | cluster.files("fences")
    with fails_with(code, cause):
        async with cluster:
            pass
    assert cluster.files("tables") | cluster.files("logs") | cluster.files("fences") == before


async def test_all_that_was_acknowledged_comes_back(lazy_publishing):
    async with LocalCluster(servers=2) as cluster:
        client = cluster.client
        await client.create_namespace("/n")
        table = await cluster.create(PLAIN, "/n/t", [b"row002"])
        await fill(table, 1, 2, 3)
        await client.create_snapshot("/n/s", "/n/t")
        await fill(table, 4)
        await cluster.create(PLAIN, "/dropped")
        await client.drop_table("/dropped")
        await client.rename_table("/n/t", "/n/renamed")
        for user in ("ann", "bob"):
            await client.set_right(user, "/n", Right.WRITE)
        await client.set_right("bob", "/n", None)
        cluster.lose_power()
        await cluster.lose_catalog_and_recover()

        assert await client.listing("/") == [("n", True), ("sys", True), ("tmp", True)]
        assert await values(await client.table("/n/renamed")) == rows(1, 2, 3, 4)
        assert await client.grants() == [Grant("ann", Right.WRITE, "/n")]
        await client.clone_snapshot("/n/s", "/clone")
        assert await values(await client.table("/clone")) == rows(1, 2, 3)
        assert all(".e1-" in log for log in await cluster.catalog.children(records.SERVERS))
        await until(cluster.has_no_leaks)


async def writes_after_a_split():
    async with LocalCluster(range_split_size=2000) as cluster:
        table = await cluster.create(PLAIN)
        await put(table, *((row, b"f", b"", value) for row, value in rows(*range(20))))
        await until(lambda: len(cluster.ranges()) == 2)
        await fill(table, 20)
        await cluster.lose_catalog_and_recover()
        return await values(table)


async def test_the_halves_of_a_split_take_no_write_until_it_is_published(unpublished_splits):
    assert await writes_after_a_split() == rows(*range(21))


async def test_that_test_fails_if_they_do(unpublished_splits, monkeypatch):
    monkeypatch.setattr("hypercell_rangeserver.lifecycle.split.Range.hold_writes_until_published", lambda self: None)
    assert await writes_after_a_split() != rows(*range(21))


async def test_a_batch_that_was_cut_for_a_split_that_is_then_lost_is_applied_whole(unpublished_splits):
    async with LocalCluster(range_split_size=2000) as cluster:
        table = await cluster.create(PLAIN)
        await put(table, *((row, b"f", b"", value) for row, value in rows(*range(1, 21))))
        await until(lambda: len(cluster.ranges()) == 2)
        await table.refresh()
        cluster["rs1"].storage.freeze()
        writing = asyncio.create_task(put(table, *((row, b"f", b"", value) for row, value in rows(0, 21))))
        await until(lambda: cluster["rs1"].server.host.publisher.publish._lock.locked())
        cluster.settings = replace(cluster.settings, range_split_size=10**6)
        await cluster.lose_catalog_and_recover()
        await writing
        assert len(cluster.ranges()) == 1
        assert await values(table) == rows(*range(22))


async def test_unlogged_cells_outlast_the_catalog_once_a_compaction_is_acknowledged(lazy_publishing):
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN)
        await table._queues[Durability.NO_LOG].submit(await pack(table, [(b"k", b"f", b"", b"v")]))
        await table.compact(Compaction.MINOR)
        await cluster.lose_catalog_and_recover()
        assert await values(table) == [(b"k", b"v")]


async def test_a_recovery_shuts_out_the_old_cluster_and_has_all_that_it_acknowledged():
    async with LocalCluster(session_timeout=2, cellcache_flush_size=3000) as old:
        table, acknowledged = await old.create(PLAIN), []

        async def write():
            with contextlib.suppress(HypercellError):
                for number in range(999):
                    await fill(table, number)
                    acknowledged.append(number)
                    await asyncio.sleep(0.01)

        writing = asyncio.create_task(write())
        await until(lambda: len(acknowledged) > 40)
        old.client.cluster.timeout = 2  # so that the writer gives up; the new cluster's client stays patient
        async with old.sharing_storage("/new", recover_catalog=True) as new:
            recovered = await new.client.table("/t")
            await new.settle()
            await put(recovered, (b"new", b"f", b"", b"v"))
            await recovered.compact(Compaction.MAJOR)
            await writing
            await until(lambda: all(process.dismissed.is_set() for process in old.processes.values()))
            assert {(b"new", b"v"), *rows(*acknowledged)} <= {*await values(recovered)}
            await until(new.has_no_leaks)
        for name in list(old.processes):
            with fails_with(Code.BAD_CONFIGURATION, "another was recovered from the storage"):
                await old.stop(name)


async def test_a_master_that_has_not_noticed_a_recovery_deletes_nothing():
    async with LocalCluster() as old:
        await fill(await old.create(PLAIN), 1)
        await old.kill("rs1")
        master = old.master
        await master.context.tasks.close()
        async with old.sharing_storage("/new", recover_catalog=True) as new:
            assert await values(await new.client.table("/t")) == rows(1)
            await until(new.has_no_leaks)
            files = new.files("tables")
            with fails_with(Code.FENCED, "another was recovered"):
                await master._collector._sweep()
            assert new.files("tables") == files != set()
        await until(old["master1"].dismissed.is_set)
        with fails_with(Code.BAD_CONFIGURATION):
            await old.stop("master1")


@pytest.mark.parametrize("versions_deleted", [False, True])
async def test_an_old_catalog_is_refused_and_deletes_nothing(versions_deleted):
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN)
        await fill(table, 1)
        await cluster.stop("master1", "rs1")
        stale = await copy_catalog(cluster, "/stale")
        await cluster.start("master1", "rs1")
        await fill(table, 2)
        await table.compact(Compaction.MAJOR)
        if versions_deleted:
            await cluster.master.pulse._checkpoint()
        await cluster.stop("master1", "rs1")
        await assert_refused(stale, "is out of date, or is a copy")
        await cluster.start("master1", "rs1")
        assert await values(table) == rows(1, 2)


async def test_an_old_catalog_is_refused_though_the_next_version_holds_its_own_edits(lazy_publishing):
    async with LocalCluster(masters=0) as cluster:
        host = cluster["rs1"].server.host
        await host.incarnation.commit([Create("/garbage/first")])
        stale = await copy_catalog(cluster, "/stale")
        stale._names = ["rs1"]
        await host.publisher.publish()
        await host.incarnation.commit([Create("/garbage/second")])
        await host.publisher.publish()
        await assert_refused(stale, "it is at version 0, and the storage is past 1")


async def test_of_two_copies_that_have_both_joined_the_first_to_publish_wins(lazy_publishing, monkeypatch):
    monkeypatch.setattr(publisher, "CHECKS_PER_TIMEOUT", 0.001)  # or the copy might notice before it publishes
    async with LocalCluster(masters=0) as cluster:
        copy = await copy_catalog(cluster, "/copy")
        copy._names = ["rs1"]
        async with copy:
            first, second = (each["rs1"].server.host for each in (cluster, copy))
            for host in (first, second):
                await host.incarnation.commit([Create("/garbage/x")])
            await first.publisher.publish()
            with fails_with(Code.FENCED, "another catalog has published 1"):
                await second.publisher.publish()
            await until(copy["rs1"].dismissed.is_set)
            with fails_with(Code.BAD_CONFIGURATION, "--recover-catalog"):
                await copy.stop("rs1")


async def test_members_that_publish_at_once_store_each_edit_once_and_in_order():
    async with LocalCluster(servers=3, masters=0) as cluster:

        async def edit(name):
            host = cluster[name].server.host
            for number in range(15):
                await host.incarnation.commit([Create(f"/garbage/{name}-{number}")])
                await host.publisher.publish()
                assert f"/garbage/{name}-{number}" in (await replay(host.engine.storage)).nodes

        await asyncio.gather(*map(edit, cluster.processes))
        storage = DirectStorage.over(cluster.fs)
        assert (await replay(storage)).nodes == await read_catalog(cluster.catalog)
        paths = map(edit_format.version_path, await versions_in(storage, edit_format.VERSIONS))
        assert sum(len(edit_format.decode_file(path, cluster.fs.contents(path)).edits) for path in paths) == 45


async def test_checkpoints_under_load_keep_the_edit_log_short_and_true():
    async with LocalCluster(range_split_size=3000, cellcache_flush_size=1000) as cluster:
        table = await cluster.create(PLAIN)
        writing = asyncio.create_task(fill(table, *range(100)))
        while not writing.done():
            await cluster.master.pulse._checkpoint()
        await cluster.master.pulse._checkpoint()
        assert len(cluster.files(edit_format.CHECKPOINTS)) == 1
        assert edit_format.version_path(1) not in cluster.files(edit_format.VERSIONS)
        await cluster.lose_catalog_and_recover()
        assert await values(table) == rows(*range(100))


async def test_a_recovery_that_is_cut_short_can_be_run_again(monkeypatch):
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN)
        await fill(table, 1)

        def half(changes):
            yield changes[: len(changes) // 2]
            raise HypercellError(Code.EXTERNAL, "cut short")

        with monkeypatch.context() as patch, fails_with(Code.EXTERNAL):
            patch.setattr("hypercell.catalog.editlog.recovery.in_transactions", half)
            await cluster.lose_catalog_and_recover()
        reading = asyncio.create_task(values(table))
        await cluster.start("master1", "rs1")
        assert await reading == rows(1)


@pytest.mark.parametrize("harm", ["is missing", "is damaged"])
async def test_a_flaw_in_the_edit_log_stops_a_recovery_by_name_and_a_check_mends_it(harm):
    async with LocalCluster() as cluster:
        table, path = await cluster.create(PLAIN), edit_format.version_path(1)
        await fill(table, 1)
        if harm == "is missing":
            await DirectStorage.over(cluster.fs).delete([path])
        else:
            cluster.fs.damage(path, 13)  # in its format's version
        await assert_refused(cluster.sharing_storage("/new", recover_catalog=True), f"{path} {harm}", Code.BAD_FORMAT)
        (flaw,) = await cluster.client.cluster.call_master(CheckEditLog())
        assert f"{path} {harm}" in flaw
        assert await cluster.client.cluster.call_master(CheckEditLog()) == []
        await cluster.lose_catalog_and_recover()
        assert await values(table) == rows(1)


async def test_storage_that_is_behind_its_catalog_is_refused_until_its_edit_log_is_moved_aside():
    async with LocalCluster() as cluster:
        table, storage = await cluster.create(PLAIN), DirectStorage.over(cluster.fs)
        await fill(table, 1)
        await cluster.stop("master1")
        await cluster.stop("rs1")
        await storage.delete([last := max(cluster.files(edit_format.VERSIONS))])
        await assert_refused(cluster.sharing_storage(""), f"{last} is missing")
        await storage.delete(sorted(cluster.files(edit_format.FOLDER)))
        await cluster.start("master1", "rs1")
        await fill(table, 2)
        await until(lambda: cluster.files(edit_format.CHECKPOINTS))
        await cluster.lose_catalog_and_recover()
        assert await values(table) == rows(1, 2)


@pytest.mark.parametrize("since", ["a restart", "a new table", "a compaction"])
async def test_an_old_catalog_is_refused_even_if_the_edit_log_is_gone(since):
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN)
        await fill(table, 1)
        await table.compact(Compaction.MINOR)
        stale = await copy_catalog(cluster, "/stale")
        if since == "a new table":
            table = await cluster.create(PLAIN, "/new")
        await fill(table, 2)
        await table.compact(Compaction.MAJOR)
        await until(cluster.has_no_leaks)
        await cluster.stop("master1", "rs1")
        await DirectStorage.over(cluster.fs).delete(sorted(cluster.files(edit_format.FOLDER)))
        if since != "a restart":  # the copy has started as many servers as the original
            async with connected(stale.hyperspace) as catalog:
                await catalog.create_member(f"{records.SERVERS}/rs1-", Record())
        why = {
            "a restart": "never started",
            "a new table": "a table that it does not know",
            "a compaction": "lacks files",
        }
        await assert_refused(stale, why[since])


async def test_a_copy_is_refused_while_the_original_runs_without_a_master(monkeypatch):
    monkeypatch.setattr(copy_detection, "ANSWER_SECONDS", PATIENCE)
    async with LocalCluster() as cluster:
        await fill(await cluster.create(PLAIN), 1)
        await cluster.stop("master1")
        copy = await copy_catalog(cluster, "/copy")
        node = f"{records.SERVERS}/{cluster['rs1'].incarnation.id}"
        async with connected(copy.hyperspace) as catalog:
            await catalog.commit([Create(node, (await cluster.catalog.read(node))[0])])
        await assert_refused(copy, "its member rs1-0000000000 is running on another catalog")


async def test_there_is_nothing_to_recover_from_empty_storage():
    cluster = LocalCluster()
    cluster.recover_catalog = True
    await assert_refused(cluster, "there is no catalog to recover: the storage is empty")


async def test_a_table_can_be_dropped_on_a_disk_without_a_free_byte():
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN)
        await fill(table, *range(50))
        await table.compact(Compaction.MAJOR)
        await until(lambda: len(cluster.files(edit_format.RESERVE)) == 16)
        cluster.fs.capacity = sum(cluster.fs.files().values())
        await cluster.client.drop_table("/t")
        assert not cluster.files("tables")


async def test_a_stray_file_is_kept_while_its_table_lacks_another():
    async with LocalCluster() as cluster:
        table, storage = await cluster.create(PLAIN), DirectStorage.over(cluster.fs)
        await fill(table, 1)
        await table.compact(Compaction.MINOR)
        (needed,) = cluster.files("tables")
        data, stray = cluster.fs.contents(needed), store_path(needed.split("/")[1], "old-0000000009", 1)
        await storage.delete([needed])
        await storage.put(stray, data)
        await cluster.master._collector._sweep()
        assert cluster.files("tables") == {stray}
        await storage.put(needed, data)
        await cluster.master._collector._sweep()
        assert cluster.files("tables") == {needed}


def test_the_golden_file(request):
    path, nodes = edit_format.version_path(42), {"/gone": b"{}"}
    data = (request.path.parent / "golden" / "edits-v1.bin").read_bytes()
    file = edit_format.decode_file(path, data)
    edit_format.apply_edits(file, nodes)
    assert (file, nodes) == (EditFile("0123456789abcdef", 1, 42, file.edits, 43), {"/names": b'{"number":""}'})
    assert edit_format.encode_file(file) == data


def test_a_newer_format_is_refused_by_name(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(edit_format, "FORMAT", 2)
        data = edit_format.encode_file(EditFile("c", 0, 1, []))
    with fails_with(Code.SERIALIZATION_VERSION_MISMATCH, "has format version 2"):
        edit_format.decode_file(edit_format.version_path(1), data)
