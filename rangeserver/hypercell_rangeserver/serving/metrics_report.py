"""Answers GetMetrics. Everything but the running totals is computed here, on request."""

from __future__ import annotations

import resource
import sys
import time
from collections import defaultdict
from pathlib import Path

from hypercell.metrics.kernels.meter import TableMeter
from hypercell.metrics.totals import total
from hypercell.model.units import SECOND
from hypercell_idl.metrics import Contents, Gauges, Heat, RangeMetrics, ServerMetrics, TableMetrics
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.lifecycle.host import Host
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.replicas.registry import ReplicaRegistry


def metrics_of(
    host: Host, ranges: list[Range], replicas: ReplicaRegistry, troubles: list[str], heat_for: str
) -> ServerMetrics:
    metrics, stores = host.metrics, defaultdict[str, set[CellStore]](set)
    for tree in (*(range.tree for range in ranges), *replicas.trees()):
        stores[tree.table].update(*tree.stores.values())
    metrics.forget_absent(stores)
    taken = [(table, _take_heat(meter)) for table, meter in metrics.tables.items() if heat_for]
    heat = [(table, each) for table, each in taken if each.read.cells or each.written.cells or each.stretches]
    return ServerMetrics(
        incarnation=host.incarnation.id,
        uptime=time.monotonic() - metrics.began,
        cpu_seconds=time.process_time(),
        counts=metrics.tally.counts(),
        latencies=metrics.tally.latencies(),
        lookups=host.engine.stores.lookups(),
        gauges=_gauges(host, ranges),
        tables={
            table: TableMetrics(meter.tally.counts(), sum(store.memory for store in stores[table]))
            for table, meter in metrics.tables.items()
        },
        ranges={range.id: _range_metrics(range) for range in ranges},
        slow=metrics.slow.slowest(),
        events=list(metrics.events),
        troubles=troubles,
        heat=metrics.heat.share(heat_for, heat, time.monotonic()) if heat_for else [],
        replicas=replicas.metrics(),
        now=metrics.now() / SECOND,
    )


def _range_metrics(range: Range) -> RangeMetrics:
    cached = total(Contents, (Contents(cache.cells, cache.key_bytes, cache.value_bytes) for cache in range.tree.caches))
    return RangeMetrics(range.metrics.meter.tally.counts(), cached, range.memory, range.record_writer.version)


def _gauges(host: Host, ranges: list[Range]) -> Gauges:
    due = [file for range in ranges for file in range.compactor.backlog(host.settings.compaction_min_files)]
    return Gauges(
        resident=_resident_bytes(),
        budget=host.engine.memory.budget,
        cell_caches=host.engine.memory.cells,
        indexes=host.engine.memory.indexes,
        block_cache=host.engine.memory.blocks.size,
        log=host.log.segments.size,
        backlog=sum(file.cell_bytes for file in due),
        backlog_files=len(due),
    )


def _take_heat(meter: TableMeter) -> Heat:
    changed, meter.landmarks.changed = meter.landmarks.changed, False
    stretches, meter.stretches = meter.stretches, {}
    return Heat(meter.read.take(), meter.written.take(), stretches, meter.landmarks.rows() if changed else [])


def _resident_bytes() -> int:
    if sys.platform == "linux":
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # the peak, which is all that macOS tells
