"""Answers reads from replicas, by the same code as those from ranges."""

from __future__ import annotations

from hypercell.runtime.tasks import outcome_of
from hypercell_idl.replicas import ReadReplicaRows, ScanReplica
from hypercell_rangeserver.lifecycle.host import Host
from hypercell_rangeserver.replicas.registry import ReplicaRegistry
from hypercell_rangeserver.serving.read_admission import admitted_page
from hypercell_rangeserver.serving.reads import read_scan_page
from hypercell_rangeserver.serving.typed_reads import read_rows


async def read_replica(host: Host, replicas: ReplicaRegistry, call: ScanReplica | ReadReplicaRows) -> object:
    """The rights were checked for `call.range`, so the range that the inner call names plays no part."""
    replica = replicas.no_older_than(call.max_age, call.range)
    age = replica.age
    if isinstance(call, ScanReplica):
        answer = await outcome_of(admitted_page(host, call.read, lambda read: read_scan_page(replica, read)))
    else:
        answer = await outcome_of(read_rows(replica, call.read))
    replica.reads += 1
    return age, answer
