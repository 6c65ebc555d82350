"""The rows of the keyspace `system`, from which drivers learn the ring, and jobs the sizes of tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from ipaddress import ip_address
from typing import Any
from uuid import UUID

from hypercell.cql.native.extents import Extent
from hypercell.cql.native.ring import MIN_TOKEN, RING_SIZE, Node, Ring
from hypercell.cql.results import Row
from hypercell.cql.schema import Schema
from hypercell.cql.values import from_python
from hypercell.model.typed_schema import TypedTable

CLUSTER_NAME = "Hypercell"
PARTITIONER = "org.apache.cassandra.dht.Murmur3Partitioner"
DATA_CENTER = "datacenter1"
RELEASE_VERSION = "5.0.9"  # of the Cassandra that we behave as; drivers and cqlsh choose their features by it
CQL_VERSION = "3.4.7"
NEWEST_PROTOCOL = 5
ESTIMATE_TABLES = ("size_estimates", "table_estimates")

_Entries = dict[str, Any]  # a table takes those for which it has columns


def node_rows(table: TypedTable, ring: Ring, schema_version: UUID, started_at: int) -> list[Row]:
    """For every table but the estimates and "IndexInfo". The one that lists views is empty.

    A gateway catches up with the catalog before it acts on an old schema, so every node is shown with one version.
    """
    nodes: Sequence[Node] = []
    if table.name == "local":
        nodes = [ring.local]
    elif table.name == "peers_v2":
        nodes = ring.peers
    elif table.name == "peers":  # which has no ports, so that a driver takes them all to be this node's
        nodes = [node for node in ring.peers if node.port == ring.local.port]
    shared = {"schema_version": schema_version, "gossip_generation": started_at}
    return rows_of(table, (_node(node) | shared for node in nodes))


def index_rows(table: TypedTable, schema: Schema) -> list[Row]:
    """It lists those that can be queried, which is all. As in Cassandra, `table_name` is the keyspace's name."""
    subjects = (subject for tables in schema.tables.values() for subject in tables.values())
    return rows_of(table, ({"table_name": s.keyspace, "index_name": i.name} for s in subjects for i in s.indexes))


def estimate_rows(table: TypedTable, ring: Ring, subject: TypedTable, extents: Sequence[Extent]) -> list[Row]:
    """As in Cassandra, a node gives the ranges that it owns."""
    kinds = ("local_primary", "primary") if table.name == "table_estimates" else ("",)
    names = {"keyspace_name": subject.keyspace, "table_name": subject.name}
    estimates = [*_estimates(ring, extents)]
    return rows_of(table, (names | estimate | {"range_type": kind} for kind in kinds for estimate in estimates))


def _node(node: Node) -> _Entries:
    addresses = ("peer", "broadcast_address", "listen_address", "native_address", "rpc_address")
    ports = ("peer_port", "broadcast_port", "listen_port", "native_port", "rpc_port")
    return {
        **dict.fromkeys(addresses, ip_address(node.host)),
        **dict.fromkeys(ports, node.port),
        "key": "local",
        "bootstrapped": "COMPLETED",
        "cluster_name": CLUSTER_NAME,
        "cql_version": CQL_VERSION,
        "data_center": DATA_CENTER,
        "host_id": node.id,
        "native_protocol_version": str(NEWEST_PROTOCOL),
        "partitioner": PARTITIONER,
        "rack": "rack1",
        "release_version": RELEASE_VERSION,
        "tokens": map(str, node.tokens),
    }


def _estimates(ring: Ring, extents: Sequence[Extent]) -> Iterator[_Entries]:
    for start, end in ring.local_ranges():
        last = end + RING_SIZE - 1 if end == MIN_TOKEN else end
        partitions = size = 0.0
        for extent in extents:
            shared = min(last, extent.last_token) - max(start + 1, extent.first_token) + 1
            share = max(shared, 0) / (extent.last_token - extent.first_token + 1)
            partitions, size = partitions + share * extent.partitions, size + share * extent.bytes
        yield {
            "range_start": str(start),
            "range_end": str(end),
            "partitions_count": max(round(partitions), bool(size)),
            "mean_partition_size": round(size / max(partitions, 1)),
        }


def rows_of(table: TypedTable, rows: Iterable[_Entries]) -> list[Row]:
    return [[from_python(c.type, row[c.name]) if c.name in row else None for c in table.columns] for row in rows]
