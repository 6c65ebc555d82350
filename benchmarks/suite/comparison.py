"""Hypercell's results, set against its peers'."""

from statistics import median
from typing import NamedTuple

from benchmarks.suite.results import Results, Workload

THROUGH_THRIFT = "bulk", "scans", "ycsb", "counters", "large", "cold"
THROUGH_CQL = "cql_reads", "cql_writes"
PEERS = {"hbase": "HBase", "cassandra": "Cassandra, as shipped", "cassandra_synced": "Cassandra, synced"}


class Comparison(NamedTuple):
    name: str
    ours: Workload
    peer: Workload

    @property
    def ratio(self) -> float:
        return ratio_of(self.ours["rate"], self.peer["rate"])


def ratio_of(above: list[float], below: list[float]) -> float:
    return median(above) / median(below)


def comparisons(results: Results, peer: str) -> list[Comparison]:
    ours, theirs = (results.of(system, *THROUGH_THRIFT, *THROUGH_CQL) for system in ("hypercell", peer))
    return [Comparison(name, ours[name], theirs[name]) for name in ours if name in theirs]


def peak_memory(compared: list[Comparison]) -> tuple[float, float]:
    """The most MiB that Hypercell had resident in any run, and that the peer had."""
    return max(max(c.ours["resident_mib"]) for c in compared), max(max(c.peer["resident_mib"]) for c in compared)
