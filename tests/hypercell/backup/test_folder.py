"""Backups are private, and a location that cannot be read is an error."""

import errno
import os
import shutil
import stat
from contextlib import nullcontext
from pathlib import Path

import pytest

from hypercell.backup.maintenance import prune
from hypercell.backup.ownership import choose_backup, claim
from hypercell.backup.repository import Repository
from hypercell.backup.take import take_backup
from hypercell.bulk.urls import locate
from hypercell.model.errors import Code
from hypercell_idl.rangeserver import Compaction
from tests.support.backups import add_files, stored
from tests.support.hdfs import acting_as
from tests.support.local import LocalCluster
from tests.support.storage import fails_with

GOLDEN = Path(__file__).with_name("backup-v1")
GOLDEN_CLUSTER = "9bb8bc2824788bf8"


@pytest.fixture(autouse=True)
def _lax_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def modes(*paths):
    return {stat.filemode(path.stat().st_mode) for path in paths}


async def back_up(repository):
    async with LocalCluster() as cluster:
        await add_files(cluster, b"a")
        return await take_backup(cluster.client.cluster, repository)


async def test_only_its_owner_can_read_a_backup(tmp_path):
    await back_up(Repository(str(folder := tmp_path / "above" / "nightly")))
    assert modes(folder, *folder.rglob("*")) == {"drwx------", "-rw-------"}
    assert modes(folder.parent) == {"drwxrwxrwx"}


async def test_backups_that_were_left_open_are_closed_and_other_peoples_files_are_not(repository, tmp_path):
    shutil.copytree(GOLDEN, tmp_path, dirs_exist_ok=True)
    (stranger := tmp_path / "backups" / "notes.txt").touch()
    for path in (tmp_path, *tmp_path.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    await claim(repository, GOLDEN_CLUSTER, take_over=False)
    still_open = {path for path in (tmp_path, *tmp_path.rglob("*")) if path.stat().st_mode & 0o77}
    assert still_open == {tmp_path, stranger.parent, stranger}


async def test_a_disk_without_modes_takes_a_backup_with_a_warning(tmp_path, monkeypatch, caplog):
    def refuse(*_):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(os, "chmod", refuse)
    await back_up(Repository(str(tmp_path)))
    assert caplog.text.count(f"cannot make {tmp_path}/") == 1


@pytest.mark.parametrize("target", ["itself", "unmounted"])
@pytest.mark.parametrize("folder", ["backups", "locks", "owner", "stores", "stores/a3723e6e426f6216"])
async def test_a_folder_that_cannot_be_listed_is_not_an_empty_one(repository, tmp_path, folder, target):
    """Root may read any folder, so a broken link stands in for one without permission."""
    shutil.copytree(GOLDEN, tmp_path, dirs_exist_ok=True)
    shutil.rmtree(broken := tmp_path / folder, ignore_errors=True)
    broken.symlink_to(broken if target == "itself" else tmp_path / "unmounted")
    cause = os.strerror(errno.ELOOP) if target == "itself" else f"{broken} is a link to"
    with fails_with(Code.STORAGE_FAILED, cause):
        await prune(repository, keep=1)
    if folder in ("backups", "owner"):
        for refused in (choose_backup(repository, None), claim(repository, "abc", take_over=False)):
            with fails_with(Code.STORAGE_FAILED, cause):
                await refused


async def test_locks_that_cannot_be_listed_stop_a_prune(repository, tmp_path, monkeypatch):
    shutil.copytree(GOLDEN, tmp_path, dirs_exist_ok=True)
    scandir = os.scandir

    def scandir_but_locks(path):
        if path == str(tmp_path / "locks"):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scandir_but_locks)
    with fails_with(Code.STORAGE_FAILED, f"{tmp_path}/locks: Permission denied"):
        await prune(repository, keep=1)
    assert len(stored(tmp_path)) == 2


@pytest.fixture(params=["s3", "hdfs"])
def remote_url(request, tmp_path, monkeypatch):
    server = request.getfixturevalue("minio" if request.param == "s3" else "hdfs")
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    locate(server.url)[0].clear_instance_cache()
    yield f"{server.url}/{tmp_path.name}"
    locate(server.url)[0].clear_instance_cache()


async def test_a_remote_location_is_private_and_a_stranger_is_told_so(remote_url, monkeypatch):
    repository = Repository(remote_url)
    async with LocalCluster() as cluster:
        table = await add_files(cluster, b"a", b"b")
        first = await take_backup(cluster.client.cluster, repository)
        await table.compact(Compaction.MAJOR)
        await take_backup(cluster.client.cluster, repository)
    assert await prune(repository, keep=1) == ([first.id], first.new)

    system, root = locate(remote_url)
    if remote_url.startswith("hdfs"):
        found = system.find(root, withdirs=True, detail=True).values()
        assert {(info["type"], info["mode"]) for info in found} == {("directory", 0o700), ("file", 0o600)}
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "stranger")
    system.clear_instance_cache()
    stranger = acting_as("stranger") if remote_url.startswith("hdfs") else nullcontext()
    with stranger, fails_with(Code.STORAGE_FAILED, f"{remote_url}/backups: "):
        await choose_backup(Repository(remote_url), None)
