"""`/api/status`. Fields may be added; none is ever renamed or dropped."""

from __future__ import annotations

from msgspec.structs import asdict

from hypercell.metrics.reports import ServerReport, TableReport
from hypercell_monitor.cluster_state import ClusterState
from hypercell_monitor.points import Point
from hypercell_monitor.timeline import Timeline


def status_of(cluster: ClusterState, tables: list[TableReport], timeline: Timeline) -> dict[str, object]:
    return {
        "health": cluster.health.level,
        "summary": cluster.health.sentence,
        "faults": cluster.health.faults,
        "master": cluster.master,
        "standbys": cluster.standbys,
        "read_only": cluster.read_only,
        "ranges": cluster.ranges,
        "ranges_waiting": cluster.waiting,
        "processes": [process._asdict() for process in cluster.processes],
        "servers": [_server(server, timeline.recent(f"server:{server.name}")) for server in cluster.servers],
        "tables": [_table(table, timeline.recent(f"table:{table.key}")) for table in tables],
    }


def _server(server: ServerReport, recent: Point) -> dict[str, object]:
    known = {"name": server.name, "address": server.address, "state": server.state, "ranges": server.ranges}
    if server.metrics is None:
        return known
    gauges = server.metrics.gauges
    return known | {
        "uptime_seconds": server.metrics.uptime,
        "resident_bytes": gauges.resident,
        "budget_bytes": gauges.budget,
        "cell_cache_bytes": gauges.cell_caches,
        "index_bytes": gauges.indexes,
        "block_cache_bytes": gauges.block_cache,
        "log_bytes": gauges.log,
        "backlog_bytes": gauges.backlog,
        "backlog_files": gauges.backlog_files,
        "block_hit_rate": server.block_hit_rate,
        "bloom_hit_rate": server.bloom_hit_rate,
        "counts": asdict(server.metrics.counts),
        "rates": _rates(recent),
    }


def _table(table: TableReport, recent: Point) -> dict[str, object]:
    return {
        "path": table.path,
        "ranges": len(table.ranges),
        "files": table.stored.files,
        "cells": table.contents.cells,
        "disk_bytes": table.stored.disk_bytes,
        "change_files": len(table.change_files),
        "change_file_bytes": table.change_file_bytes,
        "replicas": len(table.replicas),
        "replicas_wanted": table.replicas_wanted,
        "replica_lag_seconds": table.replica_lag,
        "memory_bytes": table.memory_bytes,
        "compression": table.stored.compression,
        "average_key_bytes": table.average_key,
        "average_value_bytes": table.average_value,
        "counts": asdict(table.counts),
        "rates": _rates(recent),
    }


def _rates(recent: Point) -> dict[str, float]:
    return {name: recent.per_second(count) for name, count in asdict(recent.counts).items()}
