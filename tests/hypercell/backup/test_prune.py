"""A prune removes nothing that is needed, whatever is wrong with the clocks, the files or its lock."""

import asyncio
import shutil
from pathlib import Path

import pytest

from hypercell.backup import lock, take
from hypercell.backup.maintenance import prune, verify_backup
from hypercell.backup.ownership import choose_backup
from hypercell.backup.take import take_backup
from hypercell.model.errors import Code
from hypercell_idl.rangeserver import Compaction
from tests.support.backups import add_files, stored
from tests.support.local import LocalCluster
from tests.support.storage import fails_with


@pytest.mark.parametrize("wrong", ["29990101T000000.000Z", "19700101T000000.000Z"])
async def test_backups_keep_their_order_whatever_the_clock_says(repository, monkeypatch, wrong):
    async with LocalCluster() as cluster:
        taken = []
        for row in (b"a", b"b", b"c"):
            await add_files(cluster, row)
            with monkeypatch.context() as patch:
                if row == b"b":
                    patch.setattr(take, "time_now", lambda: wrong)
                taken.append(await take_backup(cluster.client.cluster, repository))
            assert await choose_backup(repository, None) == taken[-1].id
    assert (await repository.read_manifest(taken[1].id)).began == wrong
    assert await prune(repository, keep=1) == ([taken[0].id, taken[1].id], set())
    assert await repository.ids() == [taken[2].id]


async def test_backups_that_begin_at_the_same_time_get_an_id_each(repository, monkeypatch):
    monkeypatch.setattr(take, "time_now", lambda: "20261231T235959.999Z")
    async with LocalCluster() as cluster:
        await add_files(cluster, b"a")

        async def copy_after_another_backup(copy, pieces):
            del repository.write_copy
            await take_backup(cluster.client.cluster, repository)
            await repository.write_copy(copy, pieces)

        repository.write_copy = copy_after_another_backup
        await take_backup(cluster.client.cluster, repository)
    assert await repository.ids() == ["20261231T235959.999Z", "20270101T000000.000Z"]


async def test_a_version_1_backup_with_a_future_id_does_not_push_out_the_real_latest(repository, tmp_path):
    shutil.copytree(Path(__file__).with_name("backup-v1"), tmp_path, dirs_exist_ok=True)
    (golden,) = tmp_path.glob("backups/*")
    ids = ["20010101T000000.000Z", "20020101T000000.000Z", "29990101T000000.000Z"]
    for id in ids:
        shutil.copy(golden, golden.with_stem(id))
    golden.unlink()
    assert await prune(repository, keep=1) == (ids[:1], set())


async def test_an_old_backup_stays_until_a_sound_one_replaces_it(repository, tmp_path):
    async with LocalCluster() as cluster:
        table = await add_files(cluster, b"a", b"b")
        sound = await take_backup(cluster.client.cluster, repository)
        await table.compact(Compaction.MAJOR)
        rotten = await take_backup(cluster.client.cluster, repository)
        (victim,) = tmp_path.glob(f"stores/{min(rotten.new, key=str).key}.*")
        victim.write_bytes(bytes(victim.stat().st_size))
        with fails_with(Code.BAD_FORMAT, f"nothing was pruned, because {victim} is damaged"):
            await prune(repository, keep=1)
        assert await verify_backup(repository, sound.manifest) == []

        await add_files(cluster, b"c")
        await table.compact(Compaction.MAJOR)
        await take_backup(cluster.client.cluster, repository)
    assert await prune(repository, keep=2) == ([sound.id], sound.new)


async def test_a_damaged_manifest_stops_a_prune_since_it_may_be_a_clusters_last(repository, tmp_path):
    async with LocalCluster() as cluster:
        table = await add_files(cluster, b"a", b"b")
        await take_backup(cluster.client.cluster, repository)
        await table.compact(Compaction.MAJOR)
        await take_backup(cluster.client.cluster, repository)
    (oldest := min(tmp_path.glob("backups/*"))).write_text("damaged")
    with fails_with(Code.BAD_FORMAT, f"nothing was pruned, because the manifest {oldest} is damaged"):
        await prune(repository, keep=1)
    assert (len(await repository.ids()), len(stored(tmp_path))) == (2, 3)


@pytest.mark.parametrize(("first", "second"), [("backup", "prune"), ("prune", "backup"), ("prune", "prune")])
async def test_a_prune_overlaps_with_nothing(repository, tmp_path, monkeypatch, first, second):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr(lock, "LOOKS", 3000)
    async with repository.locked(first):
        with fails_with(Code.INVALID_OPERATION, f"a {first} is under way"):
            async with repository.locked(second):
                pass
    assert not [*(tmp_path / "locks").iterdir()]


@pytest.mark.usefixtures("quick_locks")
async def test_the_locks_of_killed_commands_are_broken_whatever_their_age(repository, tmp_path):
    (tmp_path / "locks").mkdir()
    for name in ("backup.0.ab", "backup.7.ab", "backup.1000.cd", "prune.99999999999.ef"):
        (tmp_path / "locks" / name).touch()
    async with repository.locked("prune"):
        pass
    assert not [*(tmp_path / "locks").iterdir()]


@pytest.mark.usefixtures("quick_locks")
@pytest.mark.parametrize("pause_before", ["require", "write_manifest"])
async def test_a_backup_that_sleeps_through_a_prune_fails_and_leaves_no_manifest(repository, monkeypatch, pause_before):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 1000)
    async with LocalCluster() as cluster:
        await add_files(cluster, b"a")
        first = await take_backup(cluster.client.cluster, repository)
        await add_files(cluster, b"b")
        step = getattr(repository, pause_before)

        async def prune_meanwhile(*arguments):
            delattr(repository, pause_before)
            if pause_before == "require":
                await step(*arguments)
            assert len((await prune(repository, keep=1))[1]) == 1
            if pause_before != "require":
                await step(*arguments)

        setattr(repository, pause_before, prune_meanwhile)
        with fails_with(Code.INVALID_OPERATION, "this backup has lost its lock"):
            await take_backup(cluster.client.cluster, repository)
    assert await repository.ids() == [first.id]


@pytest.mark.usefixtures("quick_locks")
async def test_a_prune_that_sleeps_through_a_backup_removes_none_of_its_files(repository, monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 1000)
    async with LocalCluster() as cluster:
        await add_files(cluster, b"a")
        await take_backup(cluster.client.cluster, repository)
        await add_files(cluster, b"b")
        await repository.remove_manifest(
            (await take_backup(cluster.client.cluster, repository)).id
        )  # its file is left unused
        asleep, wake = asyncio.Event(), asyncio.Event()

        async def read_and_sleep(id):
            del repository.read_manifest
            asleep.set()
            await wake.wait()
            return await repository.read_manifest(id)

        repository.read_manifest = read_and_sleep
        pruning = asyncio.create_task(prune(repository, keep=1))
        await asleep.wait()
        latest = await take_backup(cluster.client.cluster, repository)
        wake.set()
        with fails_with(Code.INVALID_OPERATION, "this prune has lost its lock"):
            await pruning
    assert (latest.new, await verify_backup(repository, latest.manifest)) == (set(), [])
