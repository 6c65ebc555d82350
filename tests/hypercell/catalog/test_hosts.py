import subprocess

import pytest

from hypercell.catalog.hosts import ensemble_warning, split_hosts
from hypercell.model.errors import Code
from tests.support.cluster import HYPERCELL, RealCluster, hypercell
from tests.support.storage import fails_with

WARNING = "an ensemble of two stops when either does"


@pytest.mark.parametrize(("chroot", "root"), [("", "/hypercell"), ("/", "/hypercell"), ("/a/b.c/", "/a/b.c")])
def test_the_root(chroot, root):
    assert split_hosts(f"a:1,[::1]:2{chroot}") == ("a:1,[::1]:2", root)


@pytest.mark.parametrize("chroot", ["//a", "/a//b", "/a/..", "/.", "/a\x01", "/zookeeper/a", "/" + "é" * 100])
def test_a_bad_chroot_is_refused(chroot):
    with fails_with(Code.BAD_CONFIGURATION, "the chroot"):
        split_hosts(f"a:1{chroot}")


def test_only_two_nodes_get_a_warning():
    assert WARNING in ensemble_warning("a:1,b:1/x")
    assert [ensemble_warning(hosts) for hosts in ("a:1", "a:1/x,y", "a:1,a:1", "a:1,b:1,c:1")] == [None] * 4


@pytest.fixture
def two_hosts(zookeeper, chroot):
    """Two spellings of one node's address, which count as two nodes."""
    return f"{zookeeper},{zookeeper.replace(':', ':0')}{chroot}"


def test_up_warns_of_two_nodes_and_starts(tmp_path, two_hosts):
    cluster = RealCluster(tmp_path, "--zookeeper", two_hosts)
    try:
        assert cluster.up().stderr.count(WARNING) == 1
    finally:
        cluster.down()


def test_serve_warns_of_two_nodes(two_hosts):
    command = [HYPERCELL, "serve", "thriftbroker", "--listen", "127.0.0.1:0", "--hyperspace", two_hosts]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert WARNING in process.stderr.readline()
        finally:
            process.kill()


def test_up_refuses_a_bad_chroot_before_it_starts_anything(tmp_path, zookeeper):
    result = hypercell("up", "--dir", tmp_path, "--detach", "--thrift-port", 0, "--zookeeper", f"{zookeeper}/a//b")
    assert (result.returncode, list(tmp_path.glob("logs/*"))) == (1, [])
    assert "the chroot '/a//b'" in result.stderr
