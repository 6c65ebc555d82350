"""The gateway as a process of a real cluster."""

from cassandra.cluster import Cluster

from tests.cql.oracle import REPLICATION


def test_a_driver_finds_the_gateway_and_follows_the_schema(cluster):
    with Cluster(port=cluster.cql_port) as driver:
        session = driver.connect()
        session.execute(f"CREATE KEYSPACE followed WITH {REPLICATION}")
        session.execute("CREATE TABLE followed.t (k int PRIMARY KEY, v text)")
        assert [*driver.metadata.keyspaces["followed"].tables["t"].columns] == ["k", "v"]
        assert [(str(host.endpoint), host.datacenter) for host in driver.metadata.all_hosts()] == [
            (cluster.cql_address, "datacenter1")
        ]
        session.execute("DROP KEYSPACE followed")
