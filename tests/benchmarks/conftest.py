from dataclasses import replace
from types import SimpleNamespace

import pytest

import hypercell
from benchmarks.suite.chat import KEYSPACE, Chat
from benchmarks.suite.scale import TINY


@pytest.fixture
def chat(cluster):
    """The CQL workloads' keyspace, on the shared cluster."""
    system = SimpleNamespace(cql_port=cluster.cql_port, pids=[process["pid"] for process in cluster.processes()])
    yield Chat(system, replace(TINY, seconds=0.02, messages=300))
    with hypercell.connect(dir=cluster.dir) as database:
        database.cql(f"DROP KEYSPACE {KEYSPACE}")
