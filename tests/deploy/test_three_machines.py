"""Follows docs/three-machines.md, and then destroys and replaces each machine under load."""

import re
import subprocess
import sys
import time

import pytest

from hypercell.rpc.credentials import Credentials
from tests.deploy.three_machines import ThreeMachines, blocks, obstacle, patiently
from tests.deploy.writers import PATIENCE, Writers
from tests.support.tools import CHECKOUT

SERVER = "hypercell-rangeserver@15865"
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


def note(step):
    print(time.strftime("%T"), step)


def has_faults(cluster, machine, *parts):
    status = cluster.status(machine)
    assert status["health"] != "ok"
    return all(any(part in fault for fault in status["faults"]) for part in parts)


def log_of(machine, unit):
    return log.read_text() if (log := machine.logs / f"{unit}.log").exists() else ""


def run_client(machine, commands):
    """On a busy machine, a client's few seconds to connect may not do. It has changed nothing by then."""

    def attempt():
        try:
            return machine.run(commands)
        except AssertionError as error:
            if not re.search(r"no answer from \S+ in \d+ s", str(error)):
                raise

    return patiently(attempt)


def lose(cluster, lost, writers):
    witness, disk = cluster.others(lost)[0], f"osd.{cluster.machines.index(lost)}"
    lost.destroy()
    assert patiently(lambda: cluster.health(witness)).startswith(("warning:", "critical:"))
    writers.wait_for_progress()
    parts = f"{lost.name}-15865", f"{lost.name}-monitor", f"ZooKeeper at {lost.host.address}", disk
    patiently(lambda: has_faults(cluster, witness, *parts))
    note(f"{lost.name} is lost, and writes go on")


def replace_step_by_step(cluster, lost):
    witness, commands = cluster.others(lost)[0], cluster.commands_to_replace(lost)
    witness.run("ceph osd set norecover; ceph osd set nobackfill")
    lost.boot()
    with pytest.raises(AssertionError, match="use 'replace'"):
        lost.run(commands.replace("install replace", "install new"))
    assert not [*lost.file("/var/lib/zookeeper").glob("[iv]*")]  # neither `initialize` nor `version-2`
    lost.run(commands)
    # All processes are back, and only the copies are missing.
    patiently(lambda: has_faults(cluster, witness, "lack a copy") and len(cluster.status(witness)["faults"]) == 1)
    witness.run("ceph osd unset norecover; ceph osd unset nobackfill")


def gateways_lead_to_every_machine(cluster, certificate):
    addresses = [machine.host.address for machine in cluster.machines]
    command = [sys.executable, "-c", SHOW_GATEWAYS_AND_SERVERS, addresses[0], certificate]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=PATIENCE)
    if done.returncode:  # the driver has short timeouts of its own
        return False
    gateways, servers = map(str.split, done.stdout.splitlines())
    return gateways == cluster.addresses(9042) and set(servers) & set(addresses)


def evicts_after_a_crash(cluster, machine):
    """`evict` gives up after a few seconds, so a busy machine may need another crash."""
    machine.run(f"systemctl start {SERVER}")
    patiently(lambda: cluster.health(machine).startswith("ok"))
    before = len(log_of(machine, SERVER))
    machine.run(f"systemctl stop --signal 9 {SERVER}")
    patiently(lambda: "ExecStopPost ended" in log_of(machine, SERVER)[before:])
    return "ExecStopPost ended with status 0" in log_of(machine, SERVER)[before:]


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_the_page_leads_to_a_cluster_that_outlives_each_of_its_machines(tmp_path):
    if why_not := obstacle():
        pytest.skip(why_not)
    note("the first command")
    with ThreeMachines(tmp_path) as cluster:
        note("installed")
        first, alice = cluster.machines[0], cluster.secrets / "certs/alice.pem"
        patiently(lambda: cluster.health(first).startswith("ok"))
        [query] = blocks("The first query")
        assert run_client(first, query).endswith("first\ttext\thello\n")
        note("the first query is answered")

        with Writers(cluster.hyperspace, Credentials(alice), WRITE_EVERY_SECONDS) as writers:
            writers.wait_for_progress()
            for machine in cluster.machines:
                lose(cluster, machine, writers)
                if machine is first:
                    replace_step_by_step(cluster, machine)
                else:
                    cluster.replace(machine)
                note(f"{machine.name} is replaced")
                witness = cluster.others(machine)[0]
                patiently(lambda: cluster.health(witness).startswith("ok"))  # noqa: B023 - called at once
                note("the cluster is whole")
            writers.wait_for_progress()
            assert writers.finish() == set()
            note(f"the longest pause was {writers.longest_pause(0):.1f} s")

        patiently(lambda: [bool(server["ranges"]) for server in cluster.status(first)["servers"]] == [True] * 3)
        patiently(lambda: gateways_lead_to_every_machine(cluster, alice))
        note("every machine serves")

        # The units' other commands: the eviction after a crash, and the stand-in for ZooKeeper.
        patiently(lambda: evicts_after_a_crash(cluster, first))
        first.run("systemctl start hypercell-hyperspace")
        patiently(lambda: has_faults(cluster, first, "node1-15865 is down"))
        patiently(lambda: "listens at" in log_of(first, "hypercell-hyperspace"))
        select = query.split("CREATE TABLE")[0] + 'SELECT * FROM greetings;"'
        assert run_client(first, select).endswith("first\ttext\thello\n")
        note("done")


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
