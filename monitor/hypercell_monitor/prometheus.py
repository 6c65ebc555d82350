"""`/metrics`. Each counter has a `server` label, so that a restart resets whole series, as Prometheus expects."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeVar

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from hypercell.metrics.reports import TableReport
from hypercell.model.units import SECOND
from hypercell_idl.metrics import LATENCY_BOUNDS, Counts, Request, ServerMetrics
from hypercell_monitor.cluster_state import LEVELS, ClusterState

T = TypeVar("T")
Labels = tuple[str, ...]
# The name of each metric, with its meaning and how to read it. One that ends in `_total` is a counter.
Definitions = Mapping[str, tuple[str, Callable[[T], float | None]]]

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_CLUSTER: Definitions[ClusterState] = {
    "health": ("0 if the cluster is well, 1 for a warning, 2 if critical.", lambda p: LEVELS.index(p.health.level)),
    "catalog_up": ("Whether the catalog can be read.", lambda p: not p.catalog_error),
    "master_up": ("Whether there is an active master that answers.", lambda p: p.master_answers),
    "storage_up": ("Whether storage works for every master and range server.", lambda p: not p.storage_faults),
    "clocks_agree": ("Whether every wall clock agrees with the cluster's time.", lambda p: not p.clock_faults),
    "redundancy_faults": ("ZooKeeper's absent nodes, and the store's faults.", lambda p: len(p.redundancy_faults)),
    "masters": ("Masters, active or standing by.", lambda p: len(p.masters)),
    "range_servers": ("Live range servers.", lambda p: len(p.servers)),
    "ranges": ("Ranges of all tables.", lambda p: p.ranges),
    "ranges_waiting": ("Ranges that no server serves.", lambda p: p.waiting),
    "read_only": ("Whether SET READONLY is in force.", lambda p: p.read_only),
}
_SERVER: Definitions[ServerMetrics] = {
    "uptime_seconds": ("Time since the server joined.", lambda s: s.uptime),
    "cpu_seconds_total": ("CPU time of the process.", lambda s: s.cpu_seconds),
    "ranges": ("Ranges that it serves.", lambda s: len(s.ranges)),
    "replicas": ("Read replicas that it keeps.", lambda s: len(s.replicas)),
    "troubles": ("Background jobs that fail, damaged files, and stalled writes.", lambda s: len(s.troubles)),
    "resident_bytes": ("Resident memory of the process.", lambda s: s.gauges.resident),
    "budget_bytes": ("The setting memory.budget.", lambda s: s.gauges.budget),
    "cell_cache_bytes": ("Memory of cells that are not flushed yet.", lambda s: s.gauges.cell_caches),
    "index_bytes": ("Memory of block indexes and Bloom filters.", lambda s: s.gauges.indexes),
    "block_cache_bytes": ("Memory of cached blocks.", lambda s: s.gauges.block_cache),
    "log_bytes": ("Commit log that a recovery would replay.", lambda s: s.gauges.log),
    "backlog_bytes": ("Cells in the files that are due for a compaction.", lambda s: s.gauges.backlog),
    "backlog_files": ("Files that are due for a compaction.", lambda s: s.gauges.backlog_files),
    "block_hits_total": ("Blocks that reads found in the cache.", lambda s: s.lookups.block_hits),
    "block_misses_total": ("Blocks that reads had to fetch.", lambda s: s.lookups.block_misses),
    "bloom_checks_total": ("Times that a Bloom filter was asked.", lambda s: s.lookups.bloom_checks),
    "bloom_skips_total": ("Times that a Bloom filter spared reading a file.", lambda s: s.lookups.bloom_skips),
}
_TABLE: Definitions[TableReport] = {
    "ranges": ("Ranges of the table.", lambda t: len(t.ranges)),
    "files": ("Cell stores.", lambda t: t.stored.files),
    "cells": ("Stored cells, with old versions and deletes that await a compaction.", lambda t: t.contents.cells),
    "key_bytes": ("Row keys and qualifiers of those cells.", lambda t: t.contents.key_bytes),
    "value_bytes": ("Values of those cells.", lambda t: t.contents.value_bytes),
    "disk_bytes": ("Size of its cell stores.", lambda t: t.stored.disk_bytes),
    "change_file_bytes": ("Size of the files that its change feed keeps.", lambda t: t.change_file_bytes),
    "replicas": ("Read replicas of its ranges that can answer.", lambda t: len(t.replicas)),
    "replicas_wanted": ("Read replicas that it asks for, over all its ranges.", lambda t: t.replicas_wanted),
    "replica_lag_seconds": ("The longest time since one of them was known to be current.", lambda t: t.replica_lag),
    "memory_bytes": ("Its cell caches, indexes and cached blocks.", lambda t: t.memory_bytes),
    "compression_ratio": ("Size of its flushed cells, over that on disk.", lambda t: t.stored.compression),
}
_COUNTS: Definitions[Counts] = {
    "reads_total": ("Reads within one row.", lambda c: c.reads),
    "scans_total": ("Scans that began here.", lambda c: c.scans),
    "writes_total": ("Batches written.", lambda c: c.writes),
    "read_cells_total": ("Cells returned.", lambda c: c.cells_read),
    "written_cells_total": ("Cells written.", lambda c: c.cells_written),
    "read_bytes_total": ("Keys and values returned.", lambda c: c.bytes_read),
    "written_bytes_total": ("Keys and values written.", lambda c: c.bytes_written),
}


class _Metrics(NamedTuple):
    cluster: ClusterState
    tables: list[TableReport]

    def collect(self) -> Iterable[Metric]:
        cluster, tables = self
        servers: dict[Labels, ServerMetrics] = {(each.name,): each.metrics for each in cluster.servers if each.metrics}
        by_table: dict[Labels, Counts] = {
            (table.path, server): metrics.counts for table in tables for server, metrics in table.by_server.items()
        }
        yield from _families("", _CLUSTER, (), {(): cluster})
        up: Definitions[bool] = {"up": ("Whether the process answers.", float)}
        yield from _families("process_", up, ("role", "name"), {(p.role, p.name): p.is_up for p in cluster.processes})
        info: Definitions[int] = {"info": ("Always 1. Its label has the release that the process runs.", float)}
        versions: dict[Labels, int] = {(p.role, p.name, p.version): 1 for p in cluster.processes if p.version}
        yield from _families("process_", info, ("role", "name", "version"), versions)
        yield from _families("server_", _SERVER, ("server",), servers)
        yield from _families("server_", _COUNTS, ("server",), {name: each.counts for name, each in servers.items()})
        yield _latencies(servers)
        yield from _families("table_", _TABLE, ("table",), {(table.path,): table for table in tables})
        yield from _families("table_", _COUNTS, ("table", "server"), by_table)


def metrics_of(cluster: ClusterState, tables: list[TableReport]) -> bytes:
    return generate_latest(_Metrics(cluster, tables))


def _families(
    prefix: str, definitions: Definitions[T], labels: Sequence[str], subjects: Mapping[Labels, T]
) -> Iterator[Metric]:
    for name, (meaning, read) in definitions.items():
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"hypercell_{prefix}{name}", meaning, labels=labels)
        for values, subject in subjects.items():
            if (value := read(subject)) is not None:
                family.add_metric(values, value)
        yield family


def _latencies(servers: Mapping[Labels, ServerMetrics]) -> Metric:
    meaning = "Time that requests took in the range server."
    family = HistogramMetricFamily("hypercell_request_duration_seconds", meaning, labels=["server", "kind"])
    bounds = [*map(str, LATENCY_BOUNDS), "+Inf"]
    for labels, metrics in servers.items():
        for kind, latency in zip(Request, metrics.latencies, strict=False):
            buckets = list(zip(bounds, accumulate(latency.buckets), strict=True))
            family.add_metric([*labels, kind.name.lower()], buckets, latency.nanoseconds / SECOND)
    return family
