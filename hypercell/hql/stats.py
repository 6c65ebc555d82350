"""Runs SHOW TABLE STATS and SHOW SERVER STATS."""

from __future__ import annotations

from collections.abc import Sequence

from hypercell.catalog.paths import resolve
from hypercell.figures import units
from hypercell.figures.reports import ServerReport, TableReport
from hypercell.hql.context import Context
from hypercell.hql.results import Lines, Rows
from hypercell.hql.statements import ServerStats, TableStats
from hypercell.keytext import printable
from idl.figures import Counts

_TABLE_HEADS = "TABLE RANGES FILES CELLS DISK MEMORY COMPRESSION AVG_KEY AVG_VALUE"
_SERVER_HEADS = "SERVER STATE RANGES MEMORY CELL_CACHE BLOCK_CACHE CACHE_HITS BLOOM_HITS LOG BACKLOG"
_COUNT_HEADS = "READS SCANS WRITES CELLS_READ CELLS_WRITTEN"


async def table_stats(context: Context, statement: TableStats) -> Lines:
    wanted = (await context.table(statement.table, fresh=True)).path if statement.table else None
    below = resolve("/", context.namespace).rstrip("/") + "/"
    tables = (await context.client.survey()).tables
    chosen = [table for table in tables if (table.path == wanted if wanted else table.path.startswith(below))]
    return _aligned(_TABLE_HEADS, [_table_row(table) for table in chosen])


async def server_stats(context: Context, statement: ServerStats) -> Lines:
    return _aligned(_SERVER_HEADS, [_server_row(server) for server in (await context.client.survey()).servers])


def _table_row(table: TableReport) -> list[str]:
    return [
        printable(table.path, len(table.path.encode())),
        *map(units.exact, (len(table.ranges), table.stored.files, table.contents.cells)),
        *map(units.size, (table.stored.disk_bytes, table.memory_bytes)),
        units.factor(table.stored.compression),
        *map(units.size, (table.average_key, table.average_value)),
        *_counts(table.counts),
    ]


def _server_row(server: ServerReport) -> list[str]:
    known = [server.name, server.state, units.exact(server.ranges)]
    if server.figures is None:
        return known
    gauges = server.figures.gauges
    return [
        *known,
        *map(units.size, (gauges.resident, gauges.cell_caches, gauges.block_cache)),
        *map(units.percent, (server.block_hit_rate, server.bloom_hit_rate)),
        *map(units.size, (gauges.log, gauges.backlog)),
        *_counts(server.figures.counts),
    ]


def _counts(counts: Counts) -> Sequence[str]:
    return [
        units.exact(n) for n in (counts.reads, counts.scans, counts.writes, counts.cells_read, counts.cells_written)
    ]


def _aligned(heads: str, rows: list[list[str]]) -> Lines:
    """Names go to the left, and figures to the right, with at least two spaces between."""
    names = f"{heads} {_COUNT_HEADS}".split()
    lines = [names, *(row + [units.ABSENT] * (len(names) - len(row)) for row in rows)]
    first, *rest = (max(map(len, column)) for column in zip(*lines, strict=True))
    aligned = tuple("  ".join([line[0].ljust(first), *map(str.rjust, line[1:], rest)]) for line in lines)
    return Lines(aligned, rows=Rows([name.lower() for name in names], lines[1:]))
