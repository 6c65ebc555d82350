"""`up --embed-gateways`."""

import os
import signal

import pytest
from cassandra import Unauthorized
from cassandra.cluster import Cluster

from hypercell.cluster_dir.pidfile import living
from hypercell.cluster_dir.state import read_state
from hypercell_idl.thrift import client as idl
from tests.cql.oracle import REPLICATION
from tests.cqlbroker.rig import DRIVER_TIMEOUTS
from tests.support.cluster import RealCluster, hypercell
from tests.support.secure import Certs, thrift
from tests.support.waiting import PATIENCE, eventually

NAMES = ("rs1", "rs1-thriftbroker", "rs1-cqlbroker")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--cql-listen 192.0.2.1:9042", "anyone who can reach 192.0.2.1:9042"),
        ("--thrift-listen 192.0.2.1:15867", "anyone who can reach 192.0.2.1:15867"),
        ("--insecure --cql-listen 0.0.0.0:9042", "give that in --cql-advertise"),
        ("--cql-advertise 192.0.2.1", "--cql-advertise needs --cql-listen"),
    ],
)
def test_a_bad_address_is_refused_before_anything_listens(flags, cause):
    done = hypercell("serve", "rangeserver", *flags.split())
    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr


@pytest.mark.long
def test_they_serve_with_the_users_rights_and_come_back_with_their_range_server(tmp_path):
    certs = Certs(tmp_path / "certs")

    def driver(user):
        return Cluster(port=cluster.cql_port, ssl_context=certs.context(certs[user]), **DRIVER_TIMEOUTS)

    def broker(user):
        return thrift(read_state(tmp_path).address_of("thriftbroker"), certs.context(certs[user]))

    def pids():
        return {each["pid"] for each in cluster.processes() if each["name"] in NAMES}

    def starts():
        return (tmp_path / "logs/rs1.log").read_text().count("rs1 has started")

    with RealCluster(tmp_path, "--embed-gateways", "--monitor-port", "0") as cluster:
        for user, right in [("owner", "admin"), ("reader", "read")]:
            assert hypercell("grant", "--dir", tmp_path, user, right, "/").returncode == 0
        with driver("owner") as owner, broker("owner") as client:
            session, ns = owner.connect(), client.namespace_open("/")
            session.default_timeout = PATIENCE
            session.execute(f"CREATE KEYSPACE k WITH {REPLICATION}")
            session.execute("CREATE TABLE k.t (p int PRIMARY KEY)")
            session.execute(session.prepare("INSERT INTO k.t (p) VALUES (?)"), [7])
            client.hql_query(ns, "CREATE TABLE t (c)")
            client.set_cell_as_array(ns, "t", [b"r", b"c", b"", b"v"])

        [first] = pids()
        os.kill(first, signal.SIGKILL)
        eventually(lambda: starts() == 2)
        [second] = pids()
        assert hypercell("restart", "--dir", tmp_path).returncode == 0
        (tmp_path / "run/rangeserver.rs1.pid").unlink()
        [third] = pids()
        assert len({first, second, third} - {None}) == 3
        with driver("reader") as reader, broker("reader") as client:
            session, ns = reader.connect(), client.namespace_open("/")
            session.default_timeout = PATIENCE
            assert session.execute(session.prepare("SELECT p FROM k.t WHERE p = ?"), [7]).all() == [(7,)]
            assert client.get_cell(ns, "t", b"r", "c") == b"v"
            with pytest.raises(Unauthorized):
                session.execute("INSERT INTO k.t (p) VALUES (8)")
            with pytest.raises(idl.ClientException, match="reader has no write right"):
                client.set_cell_as_array(ns, "t", [b"r", b"c", b"", b"w"])
    assert living(tmp_path) == []
