"""The gateway as a process, beside the other services."""

import asyncio
import itertools
import os
import signal

import pytest
from cassandra.cluster import Cluster
from cassandra.query import SimpleStatement

import hypercell as api
from hypercell.model.errors import Code
from hypercell_idl.thrift import client as idl
from tests.cql.client import Client
from tests.cql.oracle import REPLICATION
from tests.cqlbroker.rig import DRIVER_TIMEOUTS, KEYSPACE, gateway_process
from tests.support.cluster import RealCluster, hypercell
from tests.support.cql_wire import connected
from tests.support.local import LocalCluster
from tests.support.secure import denied, thrift
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def session(cluster):
    with Cluster(port=cluster.cql_port, **DRIVER_TIMEOUTS) as driver:
        session = driver.connect()
        session.execute(f"CREATE KEYSPACE mixed WITH {REPLICATION}")
        session.execute("CREATE TABLE mixed.t (k int PRIMARY KEY, v text)")
        session.execute("INSERT INTO mixed.t (k, v) VALUES (1, 'kept')")
        yield session
        assert session.execute("SELECT * FROM mixed.t").all() == [(1, "kept")]
        session.execute("DROP KEYSPACE mixed")


def test_a_driver_finds_the_gateway_and_follows_the_schema(cluster, session):
    metadata = session.cluster.metadata
    assert [*metadata.keyspaces["mixed"].tables["t"].columns] == ["k", "v"]
    assert (metadata.get_host("127.0.0.1", cluster.cql_port).datacenter, metadata.cluster_name) == (
        "datacenter1",
        "Hypercell",
    )
    assert cluster.process("cqlbroker")["address"] == cluster.cql_address


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT * FROM t",
        "INSERT INTO t VALUES ('r', 'rows', 'v')",
        "DELETE * FROM t WHERE ROW = 'r'",
        "DUMP TABLE t",
        "SHOW CREATE TABLE t",
        "CREATE TABLE u LIKE t",
        "ALTER TABLE t ADD (c)",
        "DROP TABLE t",
    ],
)
def test_hql_refuses_a_typed_table(cluster, session, statement):
    with api.connect(dir=cluster.dir, namespace="/mixed") as db, denied("/mixed/t is a typed", Code.INVALID_OPERATION):
        db.execute(statement)


def test_thrift_refuses_a_typed_table(cluster, session):
    with thrift(f"127.0.0.1:{cluster.thrift_port}", None) as client:
        ns, cell = client.namespace_open("/mixed"), idl.Cell(idl.Key(b"r", b"rows"), b"v")
        for method, *arguments in [("get_row", b"r"), ("set_cell", cell), ("scanner_open", idl.ScanSpec())]:
            with pytest.raises(idl.ClientException) as caught:
                getattr(client, method)(ns, "t", *arguments)
            assert b"/mixed/t is a typed table" in caught.value.message


def test_a_handle_of_a_cell_table_does_not_reach_the_typed_table_that_took_its_name(cluster, session):
    with api.connect(dir=cluster.dir, namespace="/mixed") as db:
        db.execute("CREATE TABLE replaced (rows)")
        table = db.table("replaced")
        table.put(b"r", {"rows": b"v"})
        assert cluster.hsh("DROP TABLE 'mixed/replaced';").returncode == 0
        session.execute("CREATE TABLE mixed.replaced (k int PRIMARY KEY)")
        for _ in range(2):
            with denied("/mixed/replaced is a typed table", Code.INVALID_OPERATION):
                table.put(b"r", {"rows": b"v"})
    assert session.execute("SELECT * FROM mixed.replaced").all() == []


def test_hql_compacts_and_measures_a_typed_table(cluster, session):
    done = cluster.hsh("USE '/mixed'; COMPACT TABLE t; SHOW TABLE STATS t;")
    assert done.stdout.splitlines()[1].split()[:4] == [b"/mixed/t", b"1", b"1", b"1"], done.stderr


def test_a_gateway_must_say_where_drivers_reach_it():
    done = hypercell("serve", "cqlbroker", "--listen", "0.0.0.0:0", "--insecure")
    assert (done.returncode, "give that in --advertise" in done.stderr) == (1, True)


async def test_a_replaced_gateway_serves_its_connections_and_ends_with_the_last():
    async with LocalCluster() as cluster:
        address = await cluster.start_gateway(dismissed=(dismissed := asyncio.Event()))
        async with connected(address) as early:
            await cluster.start_gateway(address, take_over=True)
            async with connected(address) as late:
                await late.run(KEYSPACE)
                await early.run("USE k")
                assert await late.select("SELECT peer FROM system.peers_v2") == []
                assert not dismissed.is_set()
                early.writer.close()
                await dismissed.wait()
                await late.run("USE k")


@pytest.mark.long
def test_a_driver_carries_on_when_one_of_two_gateways_is_killed(tmp_path):
    cluster = RealCluster(tmp_path, "--no-restart")
    with (
        cluster,
        gateway_process(cluster.hyperspace) as (_, second),
        Cluster(port=cluster.cql_port, **DRIVER_TIMEOUTS) as driver,
    ):
        with Client(cluster.cql_address) as client:  # the driver learns of the second gateway from the first
            eventually(lambda: client.run("SELECT peer FROM system.peers_v2").rows)
        session = driver.connect(wait_for_all_pools=True)
        session.execute(KEYSPACE)
        session.execute("CREATE TABLE k.t (p int PRIMARY KEY)")
        insert = session.prepare("INSERT INTO k.t (p) VALUES (?)")
        keys = itertools.count()

        def write_some():
            return [session.execute_async(insert, [next(keys)]) for _ in range(200)]

        def coordinators(writes):
            return {str(write.result().response_future.coordinator_host.endpoint) for write in writes}

        assert coordinators(write_some()) == {cluster.cql_address, second}
        first = cluster.process("cqlbroker")["pid"]
        os.kill(first, signal.SIGSTOP)  # so that it dies with requests unanswered
        under_way = write_some()
        os.kill(first, signal.SIGKILL)
        assert coordinators(under_way + write_some()) == {second}
        eventually(lambda: len(driver.metadata.all_hosts()) == 1)
        session.execute("ALTER TABLE k.t ADD v int")
        assert "v" in driver.metadata.keyspaces["k"].tables["t"].columns
        assert session.execute(SimpleStatement("SELECT count(*) FROM k.t")).one() == (600,)
