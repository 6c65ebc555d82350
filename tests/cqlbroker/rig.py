"""Gateways for tests: on the test's own event loop, or as one more process of a real cluster."""

import contextlib
import subprocess

from tests.cql.oracle import REPLICATION
from tests.support.cluster import HYPERCELL
from tests.support.cql_wire import connected
from tests.support.local import LocalCluster
from tests.support.waiting import PATIENCE

KEYSPACE = f"CREATE KEYSPACE k WITH {REPLICATION}"
TABLE = "CREATE TABLE k.t (p int, c int, v text, PRIMARY KEY (p, c))"
INSERT = "INSERT INTO k.t (p, c, v) VALUES (?, ?, ?)"
SELECT = "SELECT * FROM k.t WHERE p = ?"
# For the Python driver, which by default gives up on reading the ring or the schema after 2 s.
DRIVER_TIMEOUTS = {"connect_timeout": PATIENCE, "control_connection_timeout": PATIENCE}


def int32(number):
    return number.to_bytes(4, signed=True)


@contextlib.asynccontextmanager
async def local_gateway(*dialect, **settings):
    """Give a cluster with the table k.t, its gateway's address, and a connection to that."""
    async with LocalCluster(**settings) as cluster:
        address = await cluster.start_gateway()
        async with connected(address, *dialect) as client:
            await client.run(KEYSPACE)
            await client.run(TABLE)
            yield cluster, address, client


@contextlib.contextmanager
def gateway_process(hyperspace, *options):
    """Give the process and its address."""
    command = [HYPERCELL, "serve", "cqlbroker", "--listen", "127.0.0.1:0", "--hyperspace", hyperspace, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            _, listens, address = process.stdout.readline().partition(" listens at ")
            assert listens, "the gateway did not start; see its stderr"
            yield process, address.strip()
        finally:
            process.kill()
