"""The kinds of service. Each is the package `hypercell_ROLE`, and runs as a module."""

from __future__ import annotations

import sys

LOOPBACK = "127.0.0.1"
DISMISSED_STATUS = 3  # the exit status of a service that an operator stopped, and that is not to be restarted
MEMBER_ROLES = ("master", "rangeserver")  # these use storage, and count as running only while the catalog says so
GATEWAY_ROLES = ("thriftbroker", "cqlbroker")
REGISTERED_ROLES = (*MEMBER_ROLES, "cqlbroker")  # these have a node in the catalog while they live

DEFAULT_PORTS = {
    "monitor": 15860,
    "hyperspace": 15861,
    "dfsbroker": 15863,
    "master": 15864,
    "rangeserver": 15865,
    "thriftbroker": 15867,
    "cqlbroker": 9042,
}

PURPOSES = {
    "hyperspace": "Keeps the catalog and the sessions, as a single ZooKeeper node would.",
    "dfsbroker": "Reads and writes the storage for the other services.",
    "master": "Changes schemas and assigns ranges. One is active, and the others stand by.",
    "rangeserver": "Serves reads and writes for the ranges assigned to it.",
    "thriftbroker": "Serves Hypertable's Thrift API.",
    "cqlbroker": "Serves Cassandra's native protocol, for CQL.",
    "monitor": "Serves the dashboard, and the status and metrics of the cluster.",
}


def embedded_name(range_server: str, role: str) -> str:
    """Return the name of a gateway that runs inside a range server."""
    return f"{range_server}-{role}"


def command_for(role: str) -> list[str]:
    # -P keeps a folder of the same name in the working directory from being run instead.
    return [sys.executable, "-P", "-m", f"hypercell_{role}"]
