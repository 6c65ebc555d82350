"""Follows docs/three-machines.md, and then destroys and replaces each machine under load."""

import subprocess
import sys
import time

import pytest

from hypercell.rpc.credentials import Credentials
from tests.deploy.three_machines import ThreeMachines, blocks, obstacle
from tests.deploy.writers import PATIENCE, Writers
from tests.support.machines import CHECKOUT
from tests.support.waiting import eventually

ASK_EVERY_SECONDS = 1
WRITE_EVERY_SECONDS = 0.2
SHOW_GATEWAYS_AND_SERVERS = """
import ssl, sys
from cassandra.cluster import Cluster
from thriftpy2.rpc import make_client
from thriftpy2.transport import TFramedTransportFactory
from hypercell_idl.thrift import client

address, certificate = sys.argv[1:]
context = ssl.create_default_context(cafile=certificate)
context.load_cert_chain(certificate)
with Cluster([address], ssl_context=context, connect_timeout=60, control_connection_timeout=60) as driver:
    driver.connect()
    print(*sorted(str(host.endpoint) for host in driver.metadata.all_hosts()))
framed = TFramedTransportFactory()
broker = make_client(client.ClientService, address, 15867, trans_factory=framed, timeout=0, ssl_context=context)
print(*sorted({split.ip_address for split in broker.table_get_splits(broker.namespace_open("/"), "load")}))
"""


def patiently(condition):
    return eventually(lambda: condition() or time.sleep(ASK_EVERY_SECONDS), PATIENCE)


def has_faults(cluster, machine, *parts):
    status = cluster.status(machine)
    assert status["health"] != "ok"
    return all(any(part in fault for fault in status["faults"]) for part in parts)


def lose_and_replace(cluster, lost, writers, watch_healing):
    witness, address = cluster.others(lost)[0], lost.host.address
    lost.destroy()
    assert not cluster.health(witness).startswith("ok")
    writers.wait_for_progress()
    patiently(lambda: has_faults(cluster, witness, f"{lost.name}-15865", f"ZooKeeper at {address}", "Ceph's osd."))
    if watch_healing:
        witness.run("ceph osd set norecover; ceph osd set nobackfill")
    cluster.replace(lost)
    if watch_healing:  # all processes are back, and only the copies are missing
        patiently(lambda: has_faults(cluster, witness, "lack a copy") and len(cluster.status(witness)["faults"]) == 1)
        witness.run("ceph osd unset norecover; ceph osd unset nobackfill")
    patiently(lambda: cluster.health(witness).startswith("ok"))


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_the_page_leads_to_a_cluster_that_outlives_each_of_its_machines(tmp_path):
    if why_not := obstacle():
        pytest.skip(why_not)
    with ThreeMachines(tmp_path) as cluster:
        first, alice = cluster.machines[0], cluster.secrets / "certs/alice.pem"
        addresses = [machine.host.address for machine in cluster.machines]
        patiently(lambda: cluster.health(first).startswith("ok"))
        [query] = blocks("The first query")
        assert first.run(query).endswith("first\ttext\thello\n")

        with Writers(cluster.hyperspace, Credentials(alice), WRITE_EVERY_SECONDS) as writers:
            writers.wait_for_progress()
            for machine in cluster.machines:
                lose_and_replace(cluster, machine, writers, watch_healing=machine is first)
            writers.wait_for_progress()
            assert writers.finish() == set()
            print(f"the longest pause was {writers.longest_pause(0):.1f} s")

        def log_of(unit):
            return (first.logs / f"{unit}.log").read_text() if (first.logs / f"{unit}.log").exists() else ""

        def gateways_and_servers():
            command = [sys.executable, "-c", SHOW_GATEWAYS_AND_SERVERS, addresses[0], alice]
            return subprocess.check_output(command, text=True, timeout=PATIENCE).splitlines()

        patiently(lambda: [bool(server["ranges"]) for server in cluster.status(first)["servers"]] == [True] * 3)
        patiently(lambda: gateways_and_servers()[0].split() == cluster.addresses(9042))
        assert set(gateways_and_servers()[1].split()) & set(addresses)

        # The units' other commands: the eviction after a crash, and the stand-in for ZooKeeper.
        before = len(log_of("hypercell-rangeserver@15865"))
        first.run("systemctl stop --signal 9 hypercell-rangeserver@15865; systemctl start hypercell-hyperspace")
        patiently(lambda: "ExecStopPost ended" in log_of("hypercell-rangeserver@15865")[before:])
        assert "ExecStopPost ended with status 0" in log_of("hypercell-rangeserver@15865")[before:]
        patiently(lambda: has_faults(cluster, first, "node1-15865 is down"))
        patiently(lambda: "listens at" in log_of("hypercell-hyperspace"))
        select = query.split("CREATE TABLE")[0] + 'SELECT * FROM greetings;"'
        assert first.run(select).endswith("first\ttext\thello\n")


@pytest.mark.parametrize(
    ("machines", "cause"),
    [
        ("a=192.0.2.1 b=192.0.2.2", "usage"),
        ("a=192.0.2.1 b=192.0.2.2 c.example.com=192.0.2.3", "is not a short host name and an IPv4 address"),
        ("a=192.0.2.1 b=192.0.2.2 c=192.0.2.1", "given twice"),
    ],
)
def test_configure_refuses_wrong_machines(tmp_path, machines, cause):
    command = [CHECKOUT / "deploy/three-machines/configure", tmp_path / "cluster", *machines.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, cause in done.stderr, [*tmp_path.iterdir()]) == (1, True, [])
