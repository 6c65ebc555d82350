"""A location belongs to one cluster."""

import asyncio
import copy
import shutil

from hypercell.backup.maintenance import prune, verify_backup
from hypercell.backup.ownership import choose_backup, claim
from hypercell.backup.restore import restore_all
from hypercell.backup.take import cluster_id, take_backup
from hypercell.model.errors import Code
from tests.support.backups import add_files, rows_of
from tests.support.local import LocalCluster
from tests.support.storage import fails_with


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


async def test_another_clusters_backup_is_refused_and_changes_nothing(repository, tmp_path):
    async with LocalCluster() as first, LocalCluster() as empty:
        await add_files(first, b"a")
        taken = await take_backup(first.client.cluster, repository)
        assert [path.name for path in tmp_path.glob("owner/*")] == [f"{taken.manifest.cluster}.v1"]
        for _ in ("with a record of the owner", "without one"):
            before = contents(tmp_path)
            with fails_with(Code.INVALID_OPERATION, f"{tmp_path} belongs to cluster {taken.manifest.cluster}"):
                await take_backup(empty.client.cluster, repository)
            assert contents(tmp_path) == before
            shutil.rmtree(tmp_path / "owner", ignore_errors=True)
        assert await prune(repository, keep=1) == ([], set())
        await restore_all(empty.client.cluster, repository, await choose_backup(repository, None))
        assert await rows_of(empty) == [b"a"]


async def test_a_copy_of_the_cluster_and_its_storage_is_another_cluster(repository):
    async with LocalCluster() as cluster:
        await add_files(cluster, b"a")
        await take_backup(cluster.client.cluster, repository)
        await cluster.restart()
        await take_backup(cluster.client.cluster, repository)
        await cluster.stop("master1", "rs1")
        original, cluster.fs = cluster.fs, copy.deepcopy(cluster.fs)
        assert cluster.fs is not original
        await cluster.start("master1", "rs1")
        with fails_with(Code.INVALID_OPERATION, "belongs to cluster"):
            await take_backup(cluster.client.cluster, repository)


async def test_a_restored_cluster_takes_the_location_over_and_the_old_ones_last_backup_stays(repository):
    async with LocalCluster() as old, LocalCluster() as new:
        await add_files(old, b"a")
        surplus, last = [await take_backup(old.client.cluster, repository) for _ in range(2)]
        await restore_all(new.client.cluster, repository, last.id)
        with fails_with(Code.INVALID_OPERATION, "add --take-over"):
            await take_backup(new.client.cluster, repository)
        first = await take_backup(new.client.cluster, repository, take_over=True)
        second = await take_backup(new.client.cluster, repository)
        with fails_with(Code.INVALID_OPERATION, f"belongs to cluster {await cluster_id(new.client.cluster)}"):
            await take_backup(old.client.cluster, repository)
    assert await prune(repository, keep=1) == ([surplus.id, first.id], set())
    assert (await repository.ids(), await choose_backup(repository, None)) == ([last.id, second.id], second.id)
    assert await verify_backup(repository, last.manifest) == []


async def test_a_location_that_two_clusters_filled_before_it_had_an_owner(repository, tmp_path):
    async with LocalCluster() as real, LocalCluster() as stray:
        await add_files(real, b"a")
        wanted = await take_backup(real.client.cluster, repository)
        mistake = await take_backup(stray.client.cluster, repository, take_over=True)
        shutil.rmtree(tmp_path / "owner")

        assert await prune(repository, keep=1) == ([], set())
        with fails_with(Code.INVALID_ARGUMENT, f"choose with --backup. The latest are {wanted.id} of cluster"):
            await choose_backup(repository, None)
        assert await choose_backup(repository, wanted.id) == wanted.id
        with fails_with(Code.INVALID_OPERATION, "belongs to cluster"):
            await claim(repository, "0123456789abcdef", take_over=False)

        await claim(repository, wanted.manifest.cluster, take_over=False)  # by a backup that then fails
        assert await choose_backup(repository, None) == wanted.id
        with fails_with(Code.INVALID_OPERATION, f"belongs to cluster {wanted.manifest.cluster}"):
            await take_backup(stray.client.cluster, repository)
        latest = await take_backup(real.client.cluster, repository)
    await prune(repository, keep=1)
    assert await repository.ids() == [mistake.id, latest.id]


async def test_two_clusters_that_claim_at_once_do_not_both_win(repository):
    both_looked, add_owner = asyncio.Barrier(2), repository.add_owner

    async def add_together(cluster):
        await both_looked.wait()
        await add_owner(cluster)

    repository.add_owner = add_together
    outcomes = await asyncio.gather(*(claim(repository, id, take_over=False) for id in "ab"), return_exceptions=True)
    winners = {id for id, outcome in zip("ab", outcomes, strict=True) if outcome is None}
    assert len(winners) <= 1
    assert await repository.owners() == winners


async def test_a_backup_that_is_under_way_stops_when_the_location_is_taken_over(repository):
    async with LocalCluster() as cluster:
        await add_files(cluster, b"a")

        async def copy_and_meddle(copy, pieces, write_copy=repository.write_copy):
            await write_copy(copy, pieces)
            await claim(repository, "abc", take_over=True)

        repository.write_copy = copy_and_meddle
        with fails_with(Code.INVALID_OPERATION, "belongs to cluster abc"):
            await take_backup(cluster.client.cluster, repository)
    assert await repository.ids() == []


async def test_backups_whose_cluster_is_unknown_are_not_taken_for_none(repository, tmp_path):
    (tmp_path / "backups").mkdir()
    (tmp_path / "backups" / "20260101T000000.000Z.manifest").write_text("damaged")
    with fails_with(Code.BAD_FORMAT, f"cannot tell which cluster {tmp_path} belongs to"):
        await claim(repository, "abc", take_over=False)
    await claim(repository, "abc", take_over=True)

    (tmp_path / "owner" / "abc.v1").rename(tmp_path / "owner" / "abc.v2")
    for refused in (claim(repository, "abc", take_over=True), prune(repository, keep=1)):
        with fails_with(Code.SERIALIZATION_VERSION_MISMATCH, f"{tmp_path} has format version 2"):
            await refused
