"""Backups and restores, between clusters on the test's event loop and a folder."""

import asyncio
from collections import Counter
from pathlib import Path

import pytest

from hypercell.backup import maintenance, manifest, stores
from hypercell.backup.ownership import choose_backup
from hypercell.backup.repository import Repository
from hypercell.backup.restore import restore_all, restore_table
from hypercell.backup.take import take_backup
from hypercell.catalog.keyspaces import read_keyspaces
from hypercell.model.errors import Code, HypercellError
from hypercell.model.ranges import STORES
from hypercell.model.scanspec import RowInterval
from hypercell_idl.access import Right
from hypercell_idl.backup import HoldTable, ListNames, ReadHold, WriteStore
from hypercell_idl.rangeserver import Compaction
from tests.support.backups import PLAIN, add_files, rows_of, stored
from tests.support.local import LocalCluster, has_no_snapshots, put, scan, schema_of, values
from tests.support.storage import fails_with
from tests.support.waiting import until
from tests.typed.cluster import TypedCluster, pairs

GOLDEN = {version: Path(__file__).with_name(f"backup-v{version}") for version in range(1, manifest.VERSION + 1)}


async def is_untouched(cluster):
    listing = await cluster.client.listing("/")
    return listing == [("sys", True), ("tmp", True)] and not cluster.files(STORES)


async def test_a_backup_under_load_holds_every_write_acknowledged_before_it_began(repository):
    shape = {"servers": 2, "masters": 2, "range_split_size": 6000, "cellcache_flush_size": 1500}
    async with LocalCluster(**shape) as cluster:
        await cluster.client.create_namespace("/a")
        await cluster.client.create_namespace("/a/empty")
        table = await cluster.create(schema_of(event={}, n={"counter": True}), "/a/t")
        await cluster.create(PLAIN, "/tmp/bare")
        acknowledged, stop = [], asyncio.Event()

        async def write(writer):
            while not stop.is_set():
                row, name = b"row%02d" % cluster.rng.randrange(50), b"%d-%d" % (writer, len(acknowledged))
                await put(table, (row, b"event", name, name * 10), (row, b"n", b"", b"1"))
                acknowledged.append((row, name))

        async def copy_slowly(copy, pieces, write_copy=repository.write_copy):
            if "master1" in cluster.processes:
                await cluster.kill("master1", "rs1")
                await table.compact(Compaction.MAJOR)
            await write_copy(copy, pieces)

        writers = asyncio.gather(*map(write, range(3)))
        await until(lambda: len(acknowledged) > 120)
        before, repository.write_copy = {*acknowledged}, copy_slowly
        taken = await take_backup(cluster.client.cluster, repository)
        stop.set()
        await writers
        await until(lambda: has_no_snapshots(cluster))
        await until(cluster.has_no_leaks)
    async with LocalCluster() as elsewhere:
        await restore_all(elsewhere.client.cluster, repository, taken.id)
        cells = await scan(await elsewhere.client.table("/a/t"))
        events = {(cell.row, cell.qualifier) for cell in cells if cell.family == b"event"}
        assert before <= events <= {*acknowledged}
        assert {cell.row: int(cell.value) for cell in cells if cell.family == b"n"} == Counter(row for row, _ in events)
        assert await elsewhere.client.listing("/a") == [("empty", True), ("t", False)]
        assert await rows_of(elsewhere, "/tmp/bare") == []
        await elsewhere.client.drop_table("/a/t")
        await until(lambda: not elsewhere.files(STORES))


async def test_a_backup_keeps_a_range_delete(repository):
    async with LocalCluster() as cluster:
        table = await add_files(cluster, b"a", b"b", b"c", b"d")
        await table.delete_rows([RowInterval.prefix(b"b")])
        taken = await take_backup(cluster.client.cluster, repository)
    async with LocalCluster() as elsewhere:
        await restore_all(elsewhere.client.cluster, repository, taken.id)
        assert await rows_of(elsewhere) == [b"a", b"c", b"d"]
        assert elsewhere.ranges()[0].tree.has_range_tombstones


async def test_a_table_named_as_in_cql_gets_its_path_as_a_hint(repository):
    async with LocalCluster() as cluster:
        await cluster.create(schema_of(f={}), "/tmp/t")
        taken = await take_backup(cluster.client.cluster, repository)
        with fails_with(Code.TABLE_NOT_FOUND, "did you mean /tmp/t"):
            await restore_table(cluster.client.cluster, repository, taken.id, "/tmp.t", "/u")


async def test_backups_share_files_and_a_prune_keeps_those_of_the_latest(repository, tmp_path):
    async with LocalCluster() as cluster:
        table = await add_files(cluster, b"a", b"b")
        first = await take_backup(cluster.client.cluster, repository)
        await add_files(cluster, b"c")
        second = await take_backup(cluster.client.cluster, repository)
        await table.compact(Compaction.MAJOR)
        third = await take_backup(cluster.client.cluster, repository)
        assert [len(each.new) for each in (first, second, third)] == [2, 1, 1]

        await restore_table(cluster.client.cluster, repository, first.id, "/t", "/tmp/old")
        assert await rows_of(cluster, "/tmp/old") == [b"a", b"b"]
        for path, new_path, code in [
            ("/t", "/t", Code.NAME_ALREADY_IN_USE),
            ("/t", "/no/t", Code.NAMESPACE_DOES_NOT_EXIST),
            ("/u", "/u", Code.TABLE_NOT_FOUND),
        ]:
            with fails_with(code):
                await restore_table(cluster.client.cluster, repository, first.id, path, new_path)
        with fails_with(Code.INVALID_OPERATION, "not empty: it has the table /t"):
            await restore_all(cluster.client.cluster, repository, first.id)

    (stranger := tmp_path / "stores" / "notes.txt").write_text("not ours")
    (copy,) = third.new
    (latest,) = tmp_path.glob(f"stores/{copy.key}.*")
    latest.rename(tmp_path / "mislaid")
    with fails_with(Code.BAD_FORMAT, "is missing"):
        await maintenance.prune(repository, keep=1)
    (tmp_path / "mislaid").rename(latest)
    assert await maintenance.prune(repository, keep=2) == ([first.id], set())
    assert await maintenance.prune(repository, keep=1) == ([second.id], set(second.manifest.stores.values()))
    assert (await repository.ids(), await maintenance.verify_backup(repository, third.manifest)) == ([third.id], [])
    assert (len(stored(tmp_path)), stranger.exists()) == (1, True)


async def test_an_interrupted_backup_is_no_backup_and_the_next_copies_only_the_rest(repository, tmp_path, monkeypatch):
    async with LocalCluster() as cluster:
        await add_files(cluster, b"a", b"b", b"c")
        last, read = max(cluster.files(STORES)), stores.Stores.read

        async def read_until_cut_off(self, file):
            async for piece in read(self, file):
                yield piece
                if file.path == last:
                    await until(lambda: len(stored(tmp_path)) == 2)
                    raise HypercellError(Code.STORAGE_FAILED, "cut off")

        monkeypatch.setattr(stores, "READ_BYTES", 200)
        with monkeypatch.context() as patch:
            patch.setattr(stores.Stores, "read", read_until_cut_off)
            with fails_with(Code.STORAGE_FAILED, "cut off"):
                await take_backup(cluster.client.cluster, repository)
        with fails_with(Code.FILE_NOT_FOUND, "there is no backup"):
            await choose_backup(repository, None)
        left = sorted(path for path in tmp_path.rglob("*") if path.is_file())
        assert left == [*tmp_path.glob("owner/*"), *stored(tmp_path)]
        taken = await take_backup(cluster.client.cluster, repository)
        assert (len(taken.new), len(taken.manifest.stores)) == (1, 3)


async def test_a_damaged_cell_store_is_not_backed_up(repository):
    async with LocalCluster() as cluster:
        await add_files(cluster, b"a")
        (path,) = cluster.files(STORES)
        cluster.fs.damage(path, -1)
        with fails_with(Code.BAD_FORMAT, f"cannot back up /t: the cell store {path} is damaged"):
            await take_backup(cluster.client.cluster, repository)
        assert await repository.copies() == set()


async def test_a_bad_copy_stops_a_restore_that_then_leaves_nothing_and_can_be_run_again(repository, tmp_path):
    async with LocalCluster() as cluster:
        await cluster.client.create_namespace("/n")
        await add_files(cluster, b"a", b"b", b"c", path="/n/t")
        taken = await take_backup(cluster.client.cluster, repository)
    victim = stored(tmp_path)[-1]
    sound = victim.read_bytes()
    async with LocalCluster() as elsewhere:
        for content, cause in [(b"B" + sound[1:], "is damaged"), (sound[:-1], "is missing or has the wrong size")]:
            victim.write_bytes(content)
            with fails_with(Code.BAD_FORMAT, f"{victim} {cause}"):
                await restore_all(elsewhere.client.cluster, repository, taken.id)
            assert await maintenance.verify_backup(repository, taken.manifest) == [
                f"{victim} is damaged: it fails its checksum (of /n/t)"
            ]
            await until(lambda: has_no_snapshots(elsewhere))
            await elsewhere["master1"].server._collector._sweep()
            assert await is_untouched(elsewhere)
        victim.write_bytes(sound)
        await restore_all(elsewhere.client.cluster, repository, taken.id)
        assert await rows_of(elsewhere, "/n/t") == [b"a", b"b", b"c"]


async def test_a_restore_outlasts_its_master_and_the_next_ones_sweep(repository, monkeypatch):
    async with LocalCluster() as cluster:
        await add_files(cluster, b"a")
        taken = await take_backup(cluster.client.cluster, repository)
    monkeypatch.setattr("hypercell.backup.folder.BLOCK_BYTES", 300)
    async with LocalCluster(masters=2) as elsewhere:
        call_master = elsewhere.client.cluster.call_master

        async def call_with_mishaps(call):
            if isinstance(call, WriteStore) and call.offset and "master1" in elsewhere.processes:
                await elsewhere.kill("master1")
            reply = await call_master(call)
            if isinstance(call, WriteStore) and call.is_last:
                await elsewhere["master2"].server._collector._sweep()
            return reply

        elsewhere.client.cluster.call_master = call_with_mishaps
        await restore_all(elsewhere.client.cluster, repository, taken.id)
        assert ("master1" in elsewhere.processes, await rows_of(elsewhere)) == (False, [b"a"])


async def test_the_hold_of_a_backup_that_was_killed_lapses():
    async with LocalCluster() as cluster:
        await add_files(cluster, b"a")
        call_master = cluster.client.cluster.call_master
        hold = await call_master(HoldTable("killed", (await call_master(ListNames())).tables["/t"], "/t"))
        await cluster.client.drop_table("/t")
        await cluster["master1"].server.holds.step()
        assert cluster.files(STORES)
        assert await cluster.client.snapshots("/") == []
        cluster["master1"].clock.frozen_for += 61
        await until(lambda: not cluster.files(STORES))
        with fails_with(Code.SNAPSHOT_NOT_FOUND, "lapsed"):
            await call_master(ReadHold(hold))


async def test_a_table_that_is_renamed_replaced_or_dropped_as_a_backup_begins(repository):
    async with LocalCluster() as cluster:
        client, call_master = cluster.client, cluster.client.cluster.call_master
        for path in ("/renamed", "/replaced", "/dropped"):
            await add_files(cluster, b"a", path=path)
        await client.create_snapshot("/s", "/replaced")

        async def call_and_meddle(call):
            reply = await call_master(call)
            if isinstance(call, ListNames):
                await client.rename_table("/renamed", "/new")
                await client.clone_snapshot("/s", "/replaced", replace=True)
                await client.drop_table("/dropped")
            return reply

        client.cluster.call_master = call_and_meddle
        tables = (await take_backup(client.cluster, repository)).manifest.tables
        assert {path: len(table.files) for path, table in tables.items()} == {"/renamed": 1, "/replaced": 1}


async def test_grants_come_back_with_a_whole_restore_and_replace_none(repository):
    async with LocalCluster() as cluster:
        await add_files(cluster, b"a")
        await cluster.client.set_right("app", "/a", Right.WRITE)
        await cluster.client.set_right("boss", "/", Right.READ)
        taken = await take_backup(cluster.client.cluster, repository)
    async with LocalCluster() as elsewhere:
        client = elsewhere.client
        await client.set_right("boss", "/", Right.ADMIN)
        for restore in (
            lambda: restore_table(client.cluster, repository, taken.id, "/t", "/t"),
            lambda: restore_all(client.cluster, repository, taken.id, with_grants=False),
        ):
            assert (await restore()).grants == ()
            assert await client.grants() == [("boss", Right.ADMIN, "/")]
            await client.drop_table("/t")
        assert (await restore_all(client.cluster, repository, taken.id)).grants == (("app", Right.WRITE, "/a"),)
        assert await client.grants() == [("app", Right.WRITE, "/a"), ("boss", Right.ADMIN, "/")]
    assert b'"grants":[["app",2,"/a"],["boss",1,"/"]]' in manifest.encode(taken.manifest)


@pytest.mark.parametrize("version", GOLDEN)
async def test_the_golden_backup_restores(version):
    repository = Repository(str(GOLDEN[version]))
    async with LocalCluster() as cluster:
        await restore_all(cluster.client.cluster, repository, await choose_backup(repository, None))
        assert await values(await cluster.client.table("/n/t")) == [(b"a", b"first"), (b"z", b"last")]
        if version >= 3:
            assert await pairs(await TypedCluster.open(cluster)) == {(1, 2): b"typed"}
            assert (await read_keyspaces(cluster.catalog))["k"].types_by_name["unused"].field_names == ("x", "y")


@pytest.mark.parametrize("version", GOLDEN)
def test_any_change_to_a_manifest_is_damage(version):
    (data,) = (path.read_bytes() for path in GOLDEN[version].glob("backups/*"))
    assert manifest.decode("m", manifest.encode(golden := manifest.decode("m", data))) == golden
    changes = [data.replace(b"backup %d " % version, b"backup %d " % other) for other in range(10) if other != version]
    for at in range(len(data)):
        changes += [data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]]
    for changed in changes:
        with fails_with(Code.BAD_FORMAT, "the manifest m is damaged"):
            manifest.decode("m", changed)


def test_a_newer_manifest_is_refused_by_name(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(manifest, "VERSION", newer := manifest.VERSION + 1)
        data = manifest.encode(manifest.Manifest("abc", [], {}, {}))
    with fails_with(Code.SERIALIZATION_VERSION_MISMATCH, f"the manifest m has format version {newer}"):
        manifest.decode("m", data)
