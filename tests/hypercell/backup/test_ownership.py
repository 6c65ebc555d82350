"""A location belongs to one cluster."""

import asyncio
import copy
import shutil

from hypercell.backup.ownership import choose_backup, claim
from hypercell.backup.restore import restore_all
from hypercell.backup.take import cluster_id, take_backup
from hypercell.backup.upkeep import prune, verify_backup
from hypercell.errors import Code
from tests.support.backups import add_files, rows_of
from tests.support.local import LocalCluster
from tests.support.storage import fails_with


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


async def test_another_clusters_backup_is_refused_and_changes_nothing(vault, tmp_path):
    async with LocalCluster() as first, LocalCluster() as empty:
        await add_files(first, b"a")
        taken = await take_backup(first.client.cluster, vault)
        assert [path.name for path in tmp_path.glob("owner/*")] == [f"{taken.manifest.cluster}.v1"]
        for _ in ("with a record of the owner", "without one"):
            before = contents(tmp_path)
            with fails_with(Code.INVALID_OPERATION, f"{tmp_path} belongs to cluster {taken.manifest.cluster}"):
                await take_backup(empty.client.cluster, vault)
            assert contents(tmp_path) == before
            shutil.rmtree(tmp_path / "owner", ignore_errors=True)
        assert await prune(vault, keep=1) == ([], set())
        await restore_all(empty.client.cluster, vault, await choose_backup(vault, None))
        assert await rows_of(empty) == [b"a"]


async def test_a_copy_of_the_cluster_and_its_storage_is_another_cluster(vault):
    async with LocalCluster() as cluster:
        await add_files(cluster, b"a")
        await take_backup(cluster.client.cluster, vault)
        await cluster.restart()
        await take_backup(cluster.client.cluster, vault)
        await cluster.stop("master1", "rs1")
        original, cluster.fs = cluster.fs, copy.deepcopy(cluster.fs)
        assert cluster.fs is not original
        await cluster.start("master1", "rs1")
        with fails_with(Code.INVALID_OPERATION, "belongs to cluster"):
            await take_backup(cluster.client.cluster, vault)


async def test_a_restored_cluster_takes_the_location_over_and_the_old_ones_last_backup_stays(vault):
    async with LocalCluster() as old, LocalCluster() as new:
        await add_files(old, b"a")
        surplus, last = [await take_backup(old.client.cluster, vault) for _ in range(2)]
        await restore_all(new.client.cluster, vault, last.id)
        with fails_with(Code.INVALID_OPERATION, "add --take-over"):
            await take_backup(new.client.cluster, vault)
        first = await take_backup(new.client.cluster, vault, take_over=True)
        second = await take_backup(new.client.cluster, vault)
        with fails_with(Code.INVALID_OPERATION, f"belongs to cluster {await cluster_id(new.client.cluster)}"):
            await take_backup(old.client.cluster, vault)
    assert await prune(vault, keep=1) == ([surplus.id, first.id], set())
    assert (await vault.ids(), await choose_backup(vault, None)) == ([last.id, second.id], second.id)
    assert await verify_backup(vault, last.manifest) == []


async def test_a_location_that_two_clusters_filled_before_it_had_an_owner(vault, tmp_path):
    async with LocalCluster() as real, LocalCluster() as stray:
        await add_files(real, b"a")
        wanted = await take_backup(real.client.cluster, vault)
        mistake = await take_backup(stray.client.cluster, vault, take_over=True)
        shutil.rmtree(tmp_path / "owner")

        assert await prune(vault, keep=1) == ([], set())
        with fails_with(Code.INVALID_ARGUMENT, f"choose with --backup. The latest are {wanted.id} of cluster"):
            await choose_backup(vault, None)
        assert await choose_backup(vault, wanted.id) == wanted.id
        with fails_with(Code.INVALID_OPERATION, "belongs to cluster"):
            await claim(vault, "0123456789abcdef", take_over=False)

        await claim(vault, wanted.manifest.cluster, take_over=False)  # by a backup that then fails
        assert await choose_backup(vault, None) == wanted.id
        with fails_with(Code.INVALID_OPERATION, f"belongs to cluster {wanted.manifest.cluster}"):
            await take_backup(stray.client.cluster, vault)
        latest = await take_backup(real.client.cluster, vault)
    await prune(vault, keep=1)
    assert await vault.ids() == [mistake.id, latest.id]


async def test_two_clusters_that_claim_at_once_do_not_both_win(vault):
    both_looked, add_owner = asyncio.Barrier(2), vault.add_owner

    async def add_together(cluster):
        await both_looked.wait()
        await add_owner(cluster)

    vault.add_owner = add_together
    outcomes = await asyncio.gather(*(claim(vault, id, take_over=False) for id in "ab"), return_exceptions=True)
    winners = {id for id, outcome in zip("ab", outcomes, strict=True) if outcome is None}
    assert len(winners) <= 1
    assert await vault.owners() == winners


async def test_a_backup_that_is_under_way_stops_when_the_location_is_taken_over(vault):
    async with LocalCluster() as cluster:
        await add_files(cluster, b"a")

        async def copy_and_meddle(copy, pieces, write_copy=vault.write_copy):
            await write_copy(copy, pieces)
            await claim(vault, "abc", take_over=True)

        vault.write_copy = copy_and_meddle
        with fails_with(Code.INVALID_OPERATION, "belongs to cluster abc"):
            await take_backup(cluster.client.cluster, vault)
    assert await vault.ids() == []


async def test_backups_whose_cluster_is_unknown_are_not_taken_for_none(vault, tmp_path):
    (tmp_path / "backups").mkdir()
    (tmp_path / "backups" / "20260101T000000.000Z.manifest").write_text("damaged")
    with fails_with(Code.BAD_FORMAT, f"cannot tell which cluster {tmp_path} belongs to"):
        await claim(vault, "abc", take_over=False)
    await claim(vault, "abc", take_over=True)

    (tmp_path / "owner" / "abc.v1").rename(tmp_path / "owner" / "abc.v2")
    for refused in (claim(vault, "abc", take_over=True), prune(vault, keep=1)):
        with fails_with(Code.SERIALIZATION_VERSION_MISMATCH, f"{tmp_path} has format version 2"):
            await refused
