"""`up --listen`. Whatever listens beyond loopback does so in a network namespace that the test makes."""

import argparse
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from hypercell.cli import _parser
from hypercell.cluster_dir.state import read_state
from hypercell.model.errors import Code
from hypercell.rpc.address import split_address
from hypercell.supervisor.listening import PUBLIC_ROLES, Listening
from hypercell.supervisor.plan import make_plan
from tests.support.cluster import RealCluster
from tests.support.netns import Network, obstacle
from tests.support.secure import Certs
from tests.support.storage import fails_with
from tests.support.waiting import PATIENCE


@pytest.fixture(scope="module")
def network():
    if reason := obstacle():
        pytest.skip(reason)
    with Network("server", "client") as made:
        yield made


def on(host, work):
    with ThreadPoolExecutor(1, initializer=host.move_in) as thread:
        return thread.submit(work).result()


def commands(directory, *flags):
    options = _parser().parse_args(["up", "--dir", str(directory), "--thrift-port", "0", *flags])
    with ExitStack() as held:
        plan = make_plan(options, {}, held)
    return {process.role: " ".join(plan.command(process, "")) for process in plan.state.processes[1:]}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--listen 0.0.0.0", "hypercell certs --dir"),
        ("--listen [::] --advertise ::1", "or add --insecure"),
        ("--listen 192.0.2.1", "or add --insecure"),
        ("--listen 192.0.2.2 --insecure", "cannot listen at 192.0.2.2"),
        ("--listen 127.0.0.1:9042", "with no port"),
        ("--listen=", "with no port"),
    ],
)
def test_a_bad_address_is_refused_with_its_cause(network, tmp_path, flags, cause):
    with fails_with(Code.BAD_CONFIGURATION, cause):
        on(network["server"], lambda: commands(tmp_path, *flags.split()))


def test_only_the_ports_for_clients_leave_loopback(network, tmp_path):
    flags = ("--listen", "0.0.0.0", "--insecure", "--advertise", "127.0.0.1:19042")
    for role, command in on(network["server"], lambda: commands(tmp_path, *flags)).items():
        is_public = role in PUBLIC_ROLES
        assert f"--listen={'0.0.0.0' if is_public else '127.0.0.1'}:" in command
        assert ("--insecure" in command) == is_public
        assert ("--advertise=127.0.0.1:19042" in command) == (role == "cqlbroker")


def test_any_loopback_address_needs_no_tls():
    options = argparse.Namespace(listen="127.0.0.2", insecure=False, advertise="")
    assert Listening.chosen(options, has_tls=False) == Listening("127.0.0.2")


@pytest.mark.long
def test_another_machine_reaches_a_cluster_under_tls(network, tmp_path):
    driver = pytest.importorskip("cassandra.cluster", reason="cassandra-driver is not installed")
    server, certs = network["server"], Certs(tmp_path / "certs")
    context = certs.context(certs.service)
    context.check_hostname = False

    def visit():
        for process in read_state(tmp_path).processes[1:]:
            address = (server.address, split_address(process.address)[1])
            if process.role in PUBLIC_ROLES:
                context.wrap_socket(socket.create_connection(address, PATIENCE)).close()
            else:
                with pytest.raises(ConnectionRefusedError):
                    socket.create_connection(address, PATIENCE)
        timeouts = {"connect_timeout": PATIENCE, "control_connection_timeout": PATIENCE}
        with driver.Cluster([server.address], cluster.cql_port, ssl_context=context, **timeouts) as remote:
            return remote.connect().execute("SELECT rpc_address FROM system.local", timeout=PATIENCE).one()[0]

    cluster = RealCluster(tmp_path, "--listen", "0.0.0.0")
    try:
        assert "dashboard at https://127.0.0.1:" in on(server, cluster.up).stdout
        assert on(network["client"], visit) == server.address
    finally:
        on(server, cluster.down)
