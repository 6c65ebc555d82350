"""The units in deploy/systemd. Their command lines are run as they stand, on three test hosts."""

import contextlib
import os
import re
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cluster import HSH, HYPERCELL, hypercell
from tests.support.netns import Network, obstacle
from tests.support.waiting import PATIENCE, eventually

UNITS = Path(__file__).resolve().parents[2] / "deploy" / "systemd"
INSTALLED = "/opt/hypercell/bin/hypercell"
ROWS = [f"row{number}" for number in range(10)]
TLS = """
import os, ssl, sys

context = ssl.create_default_context(cafile=os.environ["HYPERCELL_CERT"])
context.load_cert_chain(os.environ["HYPERCELL_CERT"])
"""
SHOW_THROUGH_THRIFT = """
from thriftpy2.rpc import make_client
from thriftpy2.transport import TFramedTransportFactory
from hypercell_idl.thrift import client

framed = TFramedTransportFactory()
broker = make_client(client.ClientService, sys.argv[1], 15867, trans_factory=framed, timeout=0, ssl_context=context)
print(*sorted({f"{s.location}@{s.ip_address}" for s in broker.table_get_splits(broker.namespace_open("/"), "t")}))
"""
SHOW_GATEWAYS = """
from cassandra.cluster import Cluster

with Cluster([sys.argv[1]], ssl_context=context) as driver:
    driver.connect()
    print(*sorted(str(host.endpoint) for host in driver.metadata.all_hosts()))
"""
SHOW_MASTER = """
import json, urllib.request

direct = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
print(json.load(direct.open(f"https://{sys.argv[1]}:15860/api/status"))["master"])
"""


class Unit:
    """Stands in for systemd, for one start of one unit."""

    def __init__(self, host, file, variables, specifiers):
        self._host = host
        self._text = (UNITS / file).read_text().replace("\\\n", " ")
        self._variables = variables | {"INVOCATION_ID": secrets.token_hex(16)}
        self._specifiers = specifiers
        self._env = os.environ | self._variables
        self.process = subprocess.Popen(self._command("ExecStart"), stdout=subprocess.PIPE, env=self._env)

    def wait_until_started(self):
        assert b"listens at" in self.process.stdout.readline()

    def crash(self):
        self.end()
        subprocess.run(self._command("ExecStopPost"), check=True, env=self._env, timeout=PATIENCE)

    def end(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def _command(self, key):
        line = re.search(f"(?m)^{key}=-?(.*)", self._text)[1].replace(INSTALLED, HYPERCELL)
        line = re.sub(r"%(\w)", lambda found: self._specifiers[found[1]], line)
        return self._host.command(*re.sub(r"\$\{?(\w+)\}?", lambda found: self._variables[found[1]], line).split())


@pytest.mark.long
def test_a_cluster_spreads_over_three_machines(tmp_path):
    if why_not := obstacle():
        pytest.skip(why_not)
    with Network("a", "b", "c") as network, contextlib.ExitStack() as stack:
        hyperspace = f"{network['a'].address}:15861"
        variables = dict(re.findall(r"(?m)^(\w+)=(.*)", (UNITS / "hypercell.env").read_text()))
        # So long a timeout that only an eviction can end a session while the test runs.
        variables |= {"HYPERSPACE": hyperspace, "DFS": f"{tmp_path}/storage", "SETTINGS": "--set session.timeout=600"}
        assert hypercell("certs", "--dir", tmp_path, "--host", network["c"].address, "alice").returncode == 0
        variables["HYPERCELL_CERT"] = f"{tmp_path}/certs/hypercell-service.pem"

        def start(machine, *names):
            host, specifiers = network[machine], {"l": machine, "i": "15865", "S": str(tmp_path)}
            for name in names:
                unit = Unit(host, f"hypercell-{name}.service", variables | {"ADVERTISE": host.address}, specifiers)
                stack.callback(unit.end)
                units[machine, name] = unit

        def run(machine, *command):
            as_alice = os.environ | {"HYPERCELL_CERT": f"{tmp_path}/certs/alice.pem"}
            command = network[machine].command(*command)
            done = subprocess.run(command, capture_output=True, text=True, env=as_alice, timeout=PATIENCE)
            assert done.returncode == 0, done.stderr
            return done.stdout

        def holders():
            return run("a", sys.executable, "-c", TLS + SHOW_THROUGH_THRIFT, network["c"].address).split()

        def gateways():
            return run("b", sys.executable, "-c", TLS + SHOW_GATEWAYS, network["c"].address).split()

        def servers(*machines):
            return [f"{machine}-15865@{network[machine].address}" for machine in machines]

        def hql(machine, text):
            return run(machine, HSH, "--hyperspace", hyperspace, "-e", text)

        def write_and_read(qualifier):
            hql("a", "INSERT INTO t VALUES " + ", ".join(f"('{row}', 'f:{qualifier}', 'v')" for row in ROWS) + ";")
            written.extend(f"{row}\tf:{qualifier}\tv" for row in ROWS)
            assert hql("c", "SELECT * FROM t;").splitlines() == sorted(written)

        units, written = {}, []
        start("a", "hyperspace", "dfsbroker", "master", "rangeserver@", "cqlbroker@")
        start("b", "dfsbroker", "rangeserver@")
        start("c", "dfsbroker", "thriftbroker@", "cqlbroker@", "monitor")
        for unit in units.values():
            unit.wait_until_started()
        as_service = ["--hyperspace", hyperspace, "--cert", variables["HYPERCELL_CERT"]]
        run("b", HYPERCELL, "grant", *as_service, "alice", "admin", "/")
        hql("b", f"CREATE TABLE t (f) SPLIT AT {tuple(ROWS)};")
        eventually(lambda: holders() == servers("a", "b"))
        write_and_read("first")
        assert gateways() == [f"{network[machine].address}:9042" for machine in "ac"]

        start("c", "rangeserver@", "master")
        eventually(lambda: holders() == servers("a", "b", "c"))
        write_and_read("grown")

        units["a", "master"].crash()
        units["a", "rangeserver@"].crash()
        units["a", "cqlbroker@"].crash()
        write_and_read("crashed")
        assert gateways() == [f"{network['c'].address}:9042"]
        assert holders() == servers("b", "c")
        eventually(lambda: run("b", sys.executable, "-c", TLS + SHOW_MASTER, network["c"].address).startswith("c"))

        run("a", HYPERCELL, "drain", "--hyperspace", hyperspace, "b-15865")
        eventually(lambda: holders() == servers("c"))
        with network.cut([("a", "b"), ("c", "b")]):
            write_and_read("drained")


def test_systemd_accepts_the_units(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is missing: apt-get install systemd")
    for unit in UNITS.glob("*.service"):
        (tmp_path / unit.name).write_text(unit.read_text().replace(INSTALLED, HYPERCELL))
    names = [name.replace("@", "@15865") for name in os.listdir(tmp_path)]
    result = subprocess.run(["systemd-analyze", "verify", *names], cwd=tmp_path, capture_output=True, text=True)
    assert len(names) == 7
    assert (result.returncode, [line for line in result.stderr.splitlines() if "hypercell" in line]) == (0, [])
