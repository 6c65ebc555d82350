"""A lost catalog, a copied directory and a wrong clock, with real processes and the commands that operators use."""

import shutil
import subprocess

import pytest

import hypercell as api
from tests.formats.test_killed_cluster import V1
from tests.support.cluster import HYPERCELL, RealCluster, hypercell
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

QUICK = ("--monitor-port", "0", "--set", "session.timeout=6")


def fill(directory, *rows):
    with api.connect(dir=directory) as db:
        db.execute("CREATE TABLE IF NOT EXISTS t (f)")
        for row in rows:
            db.table("t").put(row, {"f": "v"})


def rows_of(**cluster):
    with api.connect(**cluster) as db:
        return [row.decode() for row, _ in db.table("t").scan()]


def try_up(directory, *options):
    return hypercell("up", "--dir", directory, "--detach", "--thrift-port", "0", *QUICK, *options)


@pytest.fixture(params=["disk", "s3"])
def dfs(request, tmp_path, monkeypatch):
    if request.param == "disk":
        return str(tmp_path / "storage")
    minio = request.getfixturevalue("minio")
    for name, value in minio.env.items():
        monkeypatch.setenv(name, value)
    return f"{minio.url}/lost-machine"


def test_a_cluster_that_lost_its_machine_comes_back_from_storage(tmp_path, dfs):
    with RealCluster(tmp_path / "lost", "--dfs", dfs, *QUICK) as lost:
        fill(lost.dir, "a")
        assert lost.hsh("COMPACT TABLE t;").returncode == 0
        fill(lost.dir, "b")
        lost.kill_all()
    shutil.rmtree(lost.dir)
    refused = try_up(tmp_path / "new", "--dfs", dfs)
    assert refused.returncode == 1
    assert "--recover-catalog" in refused.stderr
    with RealCluster(tmp_path / "new", "--dfs", dfs, *QUICK, "--recover-catalog") as new:
        fill(new.dir, "c")
        assert rows_of(dir=new.dir) == ["a", "b", "c"]
        assert hypercell("check", "--dir", new.dir).returncode == 0


def test_a_master_under_serve_recovers_into_zookeeper(tmp_path, zookeeper):
    dfs, hosts = ("--dfs", tmp_path / "storage"), f"{zookeeper}/recovered"
    with RealCluster(tmp_path / "old", *dfs, *QUICK) as old:
        fill(old.dir, "a")
        broker = old.process("dfsbroker")["address"]
        options = "--listen", "127.0.0.1:0", "--hyperspace", hosts, "--dfs-broker", broker, "--recover-catalog"
        with subprocess.Popen([HYPERCELL, "serve", "master", *options], stdout=subprocess.PIPE) as master:
            started = master.stdout.readline()
            master.terminate()
        assert b"listens" in started
        eventually(lambda: "another was recovered" in (old.dir / "logs" / "rs1.log").read_text())
    with RealCluster(tmp_path / "new", *dfs, *QUICK, "--zookeeper", hosts):
        assert rows_of(hyperspace=hosts) == ["a"]


def test_a_copy_of_a_running_clusters_directory_is_refused(tmp_path):
    dfs = "--dfs", tmp_path / "storage"
    with RealCluster(tmp_path / "original", *dfs, *QUICK) as original:
        fill(original.dir, "a")
        shutil.copytree(original.dir, tmp_path / "copy")
        try:
            refused = try_up(tmp_path / "copy", *dfs)
        finally:
            hypercell("down", "--dir", tmp_path / "copy")
        assert refused.returncode == 1
        assert "is out of date, or is a copy" in refused.stderr
        fill(original.dir, "b")
        assert rows_of(dir=original.dir) == ["a", "b"]
        assert not list((tmp_path / "storage" / "fences").iterdir())


def test_an_old_catalog_of_the_last_release_is_refused_at_the_upgrade(tmp_path):
    copy = shutil.copytree(V1, tmp_path / "data")
    (copy / "storage" / "logs" / "rs1-0000000000").rename(copy / "storage" / "logs" / "rs1-0000000001")
    refused = try_up(copy)
    assert refused.returncode == 1
    assert "written by rs1-0000000001, which it never started" in refused.stderr


def test_the_clock_command_shows_a_wrong_clock_and_accepts_it(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, time\nreal = time.time_ns\n"
        f"time.time_ns = lambda: real() + os.path.exists('{tmp_path}/jump') * 40 * 86400 * 10**9\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with RealCluster(tmp_path / "data", *QUICK) as cluster:
        assert "the clock of rs1 agrees with it" in hypercell("clock", "--dir", cluster.dir).stdout
        (tmp_path / "jump").touch()
        assert " d ahead of it" in hypercell("clock", "--dir", cluster.dir).stdout
        assert b"WARNING - the clock is " in cluster.hsh("STATUS;").stdout
        assert "; it was " in hypercell("clock", "--dir", cluster.dir, "--accept").stdout
        assert cluster.hsh("STATUS;").stdout == b"Hypertable OK\n"
