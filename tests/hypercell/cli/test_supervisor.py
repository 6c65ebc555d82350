"""Whole clusters. Their sessions outlast any test, so only an eviction can remove a dead process from the catalog."""

import asyncio
import os
import signal
import socket
import subprocess

import pytest

from hypercell.client.client import Client
from hypercell.cluster_dir.pidfile import living
from hypercell.rpc.address import split_address
from hypercell.supervisor.ports import is_free
from tests.support.cluster import HYPERCELL, RealCluster, hypercell
from tests.support.hyperspace import hyperspace_thread
from tests.support.waiting import PATIENCE, eventually

pytestmark = pytest.mark.long

LONG_SESSIONS = ("--set", "session.timeout=600")


def registered(cluster):
    async def ask():
        client = await Client.connect(cluster.hyperspace)
        try:
            return await client.status()
        finally:
            await client.close()

    return asyncio.run(ask())


def kill(cluster, name, number=signal.SIGKILL):
    process = cluster.process(name)
    os.kill(process["pid"], number)
    return process


def restarted(cluster, old):
    eventually(lambda: cluster.process(old["name"])["pid"] not in (None, old["pid"]))
    return cluster.process(old["name"])


def write(cluster):
    result = cluster.hsh("CREATE TABLE t (f); INSERT INTO t VALUES ('k', 'f:q', 'v');")
    assert result.returncode == 0, result.stderr


def read(cluster):
    return cluster.hsh("SELECT * FROM t;", "--batch").stdout


def test_up_status_and_down(tmp_path):
    with RealCluster(tmp_path / "new", "--range-servers", "2", "--masters", "2", "--monitor-port", "0") as cluster:

        def with_a_standby():
            """`status` shows none if the catalog is slow to answer."""
            found = cluster.processes()
            return not all(process["active"] for process in found) and found

        processes = eventually(with_a_standby)
        names = [
            "supervisor",
            "hyperspace",
            "dfsbroker",
            "master1",
            "master2",
            "rs1",
            "rs2",
            "thriftbroker",
            "cqlbroker",
        ]
        names.append("monitor")
        assert [process["name"] for process in processes] == names
        assert len({process["pid"] for process in processes} - {None}) == len(names)
        standbys = {process["name"] for process in processes if not process["active"]}
        assert standbys == {"master1", "master2"} - {registered(cluster).master}
        assert eventually(lambda: hypercell("status", "--dir", cluster.dir).stdout.count("standby")) == 1
        socket.create_connection(("127.0.0.1", cluster.thrift_port)).close()
        second = hypercell("up", "--dir", cluster.dir, "--detach", "--thrift-port", "0")
        assert (second.returncode, "is in use" in second.stderr) == (1, True)
        assert eventually(with_a_standby) == processes
    # At once, since another test may soon be given one of these ports.
    assert all(is_free(split_address(process["address"])[1]) for process in processes[1:])
    assert [process["pid"] for process in cluster.processes()] == [None] * len(names)


def test_a_dead_process_comes_back_on_its_port(tmp_path):
    with RealCluster(tmp_path, *LONG_SESSIONS) as cluster:
        write(cluster)
        for name in ["rs1", "master1", "dfsbroker", "hyperspace", "thriftbroker", "cqlbroker", "monitor"]:
            old = kill(cluster, name)
            assert restarted(cluster, old)["address"] == old["address"]
            assert read(cluster) == b"k\tf:q\tv\n"


def test_without_restarts_the_dead_stay_down_and_are_evicted(tmp_path):
    with RealCluster(tmp_path, "--range-servers", "2", "--masters", "2", "--no-restart", *LONG_SESSIONS) as cluster:
        leader = registered(cluster).master
        kill(cluster, leader)
        kill(cluster, "rs1")
        eventually(lambda: registered(cluster).servers == ["rs2"])
        assert registered(cluster).masters == list({"master1", "master2"} - {leader})
        assert {process["name"] for process in cluster.processes() if not process["pid"]} == {leader, "rs1"}
        assert all(process["active"] for process in cluster.processes())


def test_a_death_while_hyperspace_is_away_is_reported_later_and_spares_the_successor(tmp_path):
    with RealCluster(tmp_path, *LONG_SESSIONS) as cluster:
        write(cluster)
        hyperspace = kill(cluster, "hyperspace", signal.SIGSTOP)
        successor = restarted(cluster, kill(cluster, "rs1"))
        os.kill(hyperspace["pid"], signal.SIGKILL)
        assert read(cluster) == b"k\tf:q\tv\n"
        assert registered(cluster).servers == ["rs1"]
        assert cluster.process("rs1") == successor


def test_up_after_kill_9_of_everything_does_not_wait_for_the_old_sessions(tmp_path):
    with RealCluster(tmp_path, "--range-servers", "2", *LONG_SESSIONS) as cluster:
        write(cluster)
        cluster.kill_all()
        cluster.options = LONG_SESSIONS
        cluster.up()
        assert registered(cluster).servers == ["rs1"]
        assert read(cluster) == b"k\tf:q\tv\n"


def test_orphans_keep_the_directory_until_down_stops_them(tmp_path):
    with RealCluster(tmp_path) as cluster:
        kill(cluster, "supervisor")
        eventually(lambda: not cluster.process("supervisor")["pid"])
        assert "supervisor died" in hypercell("up", "--dir", tmp_path, "--detach", "--thrift-port", "0").stderr
        write(cluster)
    assert living(tmp_path) == []


def test_status_and_down_work_on_a_frozen_cluster(tmp_path):
    with RealCluster(tmp_path, *LONG_SESSIONS) as cluster:
        processes = cluster.processes()
        for process in processes:
            os.kill(process["pid"], signal.SIGSTOP)
        assert cluster.processes() == processes
    assert living(tmp_path) == []


def test_ctrl_c_stops_a_foreground_cluster_through_its_supervisor(tmp_path):
    command = [HYPERCELL, "up", "--dir", tmp_path, "--thrift-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as up:
        try:
            assert up.stdout.readline().startswith(b"ready")
            assert [file.name for file in living(tmp_path) if os.getpgid(file.pid()) == up.pid] == ["supervisor"]
            os.killpg(up.pid, signal.SIGINT)
            assert up.wait(PATIENCE) == 0
            assert living(tmp_path) == []
        finally:
            hypercell("down", "--dir", tmp_path)


@pytest.mark.parametrize("mode", [[], ["--detach"]])
def test_an_interrupted_start_leaves_nothing_running(tmp_path, mode):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        options = ["--thrift-port", "0", "--zookeeper", f"127.0.0.1:{mute.getsockname()[1]}", *mode]
        with subprocess.Popen([HYPERCELL, "up", "--dir", tmp_path, *options], stderr=subprocess.PIPE) as up:
            try:
                eventually(lambda: living(tmp_path, "thriftbroker"))
                up.terminate()
                assert b"stopped before the cluster was ready" in up.communicate(timeout=PATIENCE)[1]
                assert (up.returncode, living(tmp_path)) == (1, [])
            finally:
                hypercell("down", "--dir", tmp_path)


def test_the_catalog_and_the_storage_can_be_elsewhere(tmp_path):
    with hyperspace_thread(tmp_path / "ensemble") as hosts:
        with RealCluster(tmp_path / "data", "--zookeeper", hosts, "--dfs", tmp_path / "disk") as cluster:
            write(cluster)
            assert cluster.hyperspace == hosts
            assert "hyperspace" not in [process["role"] for process in cluster.processes()]
        assert sorted(os.listdir(tmp_path / "data")) == ["logs", "monitor", "run"]
        assert os.listdir(tmp_path / "disk")
