"""The procedures of docs/operations.md, with the installed commands on real processes."""

import os
import shutil
import signal
import subprocess

import pytest

from tests.chaos.disks import Disks
from tests.support.cluster import HYPERCELL, RealCluster, hypercell
from tests.support.netns import obstacle
from tests.support.waiting import PATIENCE, eventually


def hql(cluster, statements):
    outcome = cluster.hsh(statements, "--batch")
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    return outcome.stdout.decode()


def output(*arguments, status=0):
    outcome = hypercell(*arguments)
    assert outcome.returncode == status, outcome.stderr
    return outcome.stdout + outcome.stderr


@pytest.mark.long
def test_a_lost_server_a_lost_catalog_and_a_damaged_file(minio, tmp_path, monkeypatch):
    data = tmp_path / "data"
    with RealCluster(data, "--range-servers", "2", "--no-restart") as cluster:
        for name, value in minio.env.items():
            monkeypatch.setenv(name, value)
        url, rows = f"{minio.url}/nightly", "a\tf\t1\nz\tf\t2\n"
        hql(cluster, "CREATE TABLE t (f) SPLIT AT ('m'); INSERT INTO t VALUES ('a', 'f', '1'), ('z', 'f', '2');")

        os.kill(cluster.process("rs1")["pid"], signal.SIGKILL)
        assert hql(cluster, "SELECT * FROM t;") == rows
        assert "copied 2 files" in output("backup", "--dir", data, url)

        cluster.kill_all()
        shutil.rmtree(data / "hyperspace")
        cluster.options = ()
        (data / "storage").rename(tmp_path / "old-storage")
        cluster.up()
        restored = output("restore", "--dir", data, url)
        assert restored.startswith("restored 1 table in 2 files")
        assert "--take-over" in restored
        assert "--take-over" in output("backup", "--dir", data, url, status=1)
        assert "copied 2 files" in output("backup", "--dir", data, url, "--take-over")
        assert "would be lost with it" in output("backup", "--dir", data, data / "backups")
        url = tmp_path / "backups"
        output("backup", "--hyperspace", cluster.hyperspace, url)

        victim = min((data / "storage").glob("tables/*/*"))
        path = str(victim.relative_to(data / "storage"))
        victim.write_bytes(victim.read_bytes()[:-1] + b"?")
        assert path.encode() in cluster.hsh("SELECT * FROM t;", "--batch").stdout
        found = output("check", "--dir", data, status=1).splitlines()
        assert found[:2] == [
            f"the cell store {path} is damaged: its index fails its checksum",
            "    table /t, rows up to 'm'",
        ]
        output("repair", "--dir", data, path, "--from", url)
        assert hql(cluster, "SELECT * FROM t;") == rows
        assert "is sound: 1 table in 2 files" in output("backups", "verify", url)
        assert output("backups", "prune", url, "--keep", "1") == "removed 0 backups and 0 files (0 bytes)\n"
        assert "1 table in 2 files" in output("backups", "list", url)


class OnOneSmallDisk(RealCluster):
    """Its processes see the disk. Its directory is outside, but for the storage and the catalog."""

    def __init__(self, dir, disks):
        super().__init__(dir)
        self.disks = disks
        dir.mkdir()
        for name in ("storage", "hyperspace"):
            folder = disks.data("hyperspace") / name
            subprocess.run(disks.command("mkdir", "-p", folder), check=True)
            (dir / name).symlink_to(folder)

    def up(self):
        command = [HYPERCELL, "up", "--dir", self.dir, "--detach", "--thrift-port", "0", "--monitor-port", "0"]
        subprocess.run(self.disks.command(*command), check=True, timeout=PATIENCE)

    def fill(self):
        ballast = self.disks.data("hyperspace") / "ballast"
        assert subprocess.run(self.disks.command("sh", "-c", 'cat /dev/zero >> "$0"', ballast)).returncode


@pytest.mark.long
def test_a_full_disk_that_the_catalog_shares_is_freed_by_dropping_a_snapshot(tmp_path):
    if why := obstacle():
        pytest.skip(why)
    with Disks(tmp_path) as disks, OnOneSmallDisk(tmp_path / "cluster", disks) as cluster:
        large = f"INSERT INTO {{}} VALUES ('large', 'f', '{os.urandom(200_000).hex()}');"
        hql(cluster, "CREATE TABLE t (f); INSERT INTO t VALUES ('r', 'f', 'v');")
        hql(cluster, f"CREATE TABLE old (f) COMPRESSOR 'none'; {large.format('old')}")
        hql(cluster, "CREATE SNAPSHOT s FROM TABLE old; DROP TABLE old;")
        cluster.fill()
        write = f"INSERT INTO t VALUES ('w', 'f', '{'x' * 20_000}');"
        assert b"storage is full" in cluster.hsh(write, "--batch").stdout
        cluster.fill()
        assert hql(cluster, "SELECT * FROM t;") == "r\tf\tv\n"
        hql(cluster, "".join(f"CREATE NAMESPACE {'n' * 200}{number};" for number in range(5)))  # over a page's worth
        hql(cluster, "DROP SNAPSHOT s;")
        eventually(lambda: cluster.hsh(write, "--batch").returncode == 0)
