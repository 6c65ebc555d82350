"""Answers GetFigures. All that is not a running total is worked out here, only when someone asks."""

from __future__ import annotations

import resource
import sys
import time
from collections import defaultdict
from pathlib import Path

from hypercell.figures.totals import total
from hypercell.kernels.meter import TableMeter
from idl.figures import Contents, Gauges, Heat, RangeFigures, ServerFigures, TableFigures
from rangeserver.compaction import backlog
from rangeserver.host import Host
from rangeserver.range import Range
from rangeserver.store.cellstore import CellStore


def figures_of(host: Host, ranges: list[Range], troubles: list[str], take_heat: bool) -> ServerFigures:
    meters, stores = host.meters, defaultdict[str, set[CellStore]](set)
    for range in ranges:
        stores[range.table].update(*range.stores.values())
    meters.forget_absent(stores)
    heat = {table: _take_heat(meter) for table, meter in meters.tables.items() if take_heat}
    return ServerFigures(
        incarnation=host.incarnation.id,
        uptime=time.monotonic() - meters.began,
        cpu_seconds=time.process_time(),
        counts=meters.tally.counts(),
        latencies=meters.tally.latencies(),
        lookups=host.stores.lookups(),
        gauges=_gauges(host, ranges),
        tables={
            table: TableFigures(meter.tally.counts(), sum(store.memory for store in stores[table]))
            for table, meter in meters.tables.items()
        },
        ranges={range.id: _range_figures(range) for range in ranges},
        slow=meters.slowest(),
        events=list(meters.events),
        troubles=troubles,
        heat={table: each for table, each in heat.items() if each.read.cells or each.written.cells or each.stretches},
    )


def _range_figures(range: Range) -> RangeFigures:
    cached = total(Contents, (Contents(cache.cells, cache.key_bytes, cache.value_bytes) for cache in range.caches))
    memory = sum(cache.memory for cache in range.caches)
    return RangeFigures(range.meter.tally.counts(), cached, memory, range.version)


def _gauges(host: Host, ranges: list[Range]) -> Gauges:
    due = [file for range in ranges for file in backlog(range, host.settings.compaction_min_files)]
    return Gauges(
        resident=_resident_bytes(),
        budget=host.memory.budget,
        cell_caches=host.memory.cells,
        indexes=host.memory.indexes,
        block_cache=host.memory.blocks.size,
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
