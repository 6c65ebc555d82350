"""A real Cassandra on loopback, which settles what CQL means. HYPERCELL_CASSANDRA=host:port names a running one."""

import contextlib
import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

from hypercell.rpc.address import split_address
from hypercell.supervisor.ports import reserve
from tests.support.tools import TOOLS, find_program, skip_without
from tests.support.waiting import eventually

JARS = TOOLS / "cassandra"
START_SECONDS = 180
# Cassandra reaches into these by reflection.
JDK_PACKAGES = {
    "java.base": [
        *(f"java.{name}" for name in ("io", "lang", "lang.reflect", "math", "net", "nio", "util")),
        *(f"java.util.{name}" for name in ("concurrent", "concurrent.atomic")),
        *("jdk.internal.misc", "jdk.internal.ref", "sun.nio.ch"),
    ],
    "jdk.management": ["com.sun.management.internal"],
}
QUIET_LOG = """<configuration>
  <appender name="console" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%level %logger{0}: %msg%n%ex{3}</pattern></encoder>
  </appender>
  <root level="ERROR"><appender-ref ref="console"/></root>
</configuration>
"""


def node_settings(address, gossip_address):
    """What a lone node needs, whatever it is tuned for."""
    host, port = split_address(address)
    seeds = {"class_name": "org.apache.cassandra.locator.SimpleSeedProvider", "parameters": [{"seeds": gossip_address}]}
    timeouts = ("request", "read_request", "range_request", "write_request", "counter_write_request")
    return {
        "listen_address": host,
        "rpc_address": host,
        "native_transport_port": port,
        "storage_port": split_address(gossip_address)[1],
        "seed_provider": [seeds],
        "endpoint_snitch": "SimpleSnitch",
        "partitioner": "org.apache.cassandra.dht.Murmur3Partitioner",
        "num_tokens": 1,
        "auto_snapshot": False,
        **{f"{name}_timeout": "2m" for name in timeouts},  # for a busy machine
    }


def _settings(address, gossip_address):
    own = {"commitlog_sync": "periodic", "commitlog_sync_period": "1h", "materialized_views_enabled": True}
    return node_settings(address, gossip_address) | own


def _command(directory):
    java, agent = find_program("java", "cassandra"), next(JARS.glob("jamm-*.jar"), None)
    if not (agent and (JARS / "pom.xml").exists()):
        skip_without("Cassandra", "cassandra")
    return [
        *(java, "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", f"-javaagent:{agent}"),
        *(f"--add-opens={module}/{name}=ALL-UNNAMED" for module, names in JDK_PACKAGES.items() for name in names),
        *("-Djava.net.preferIPv4Stack=true", "-Djava.security.manager=allow", "-Duser.timezone=UTC"),
        f"-Djdk.net.hosts.file={directory / 'hosts'}",  # it looks up any inet value that is not an address
        f"-Dlogback.configurationFile={directory / 'logback.xml'}",
        f"-Dcassandra.config={(directory / 'cassandra.yaml').as_uri()}",
        f"-Dcassandra.storagedir={directory}",
        *("-Dcassandra-foreground=yes", "-Dcassandra.skip_wait_for_gossip_to_settle=0"),
        *("-Dcassandra.unsafesystem=true", "-Dcassandra.test.flush_local_schema_changes=false"),  # quick schema changes
        *("-cp", f"{JARS}/*", "org.apache.cassandra.service.CassandraDaemon"),
    ]


@contextlib.contextmanager
def run_cassandra(directory):
    """Give the address of a new node that keeps its data in `directory`, or skip the test."""
    directory = Path(directory)
    command, log = _command(directory), directory / "log"
    with reserve() as address, reserve() as gossip_address, log.open("wb") as output:
        (directory / "cassandra.yaml").write_text(json.dumps(_settings(address, gossip_address)))
        (directory / "logback.xml").write_text(QUIET_LOG)
        (directory / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=directory)

        def is_listening():
            assert process.poll() is None, f"Cassandra has exited:\n{log.read_text()[-3000:]}"
            with socket.socket() as probe:
                return probe.connect_ex(split_address(address)) == 0

        try:
            eventually(is_listening, START_SECONDS)
            yield address
        finally:
            process.kill()
            process.wait()


@pytest.fixture(scope="session")
def cassandra(tmp_path_factory):
    """The address of its native protocol, as host:port. Tests keep to keyspaces of their own, named cql_*."""
    if address := os.environ.get("HYPERCELL_CASSANDRA"):
        yield address
    else:
        with run_cassandra(tmp_path_factory.mktemp("cassandra")) as address:
            yield address
