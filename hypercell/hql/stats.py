"""Runs SHOW TABLE STATS and SHOW SERVER STATS."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hypercell.hql.context import Context
from hypercell.hql.results import Figure, Lines, Rows
from hypercell.hql.statements import ServerStats, TableStats
from hypercell.metrics.reports import ServerReport, TableReport
from hypercell.model import units
from hypercell.model.key_text import printable
from hypercell.model.paths import resolve
from hypercell_idl.metrics import Counts

Row = list[str | Figure]

_TABLE_HEADS = "TABLE RANGES FILES CELLS DISK MEMORY COMPRESSION AVG_KEY AVG_VALUE"
_SERVER_HEADS = "SERVER STATE RANGES MEMORY CELL_CACHE BLOCK_CACHE CACHE_HITS BLOOM_HITS LOG BACKLOG"
_COUNT_HEADS = "READS SCANS WRITES CELLS_READ CELLS_WRITTEN"


async def table_stats(context: Context, statement: TableStats) -> Lines:
    wanted = (await context.any_table(statement.table)).path if statement.table else None
    below = resolve("/", context.namespace).rstrip("/") + "/"
    tables = (await context.client.survey()).tables
    chosen = [table for table in tables if (table.path == wanted if wanted else table.path.startswith(below))]
    return _aligned(_TABLE_HEADS, [_table_row(table) for table in chosen])


async def server_stats(context: Context, statement: ServerStats) -> Lines:
    return _aligned(_SERVER_HEADS, [_server_row(server) for server in (await context.client.survey()).servers])


def _table_row(table: TableReport) -> Row:
    return [
        table.path,
        *_metrics(units.exact, len(table.ranges), table.stored.files, table.contents.cells),
        *_metrics(units.size, table.stored.disk_bytes, table.memory_bytes),
        *_metrics(units.factor, table.stored.compression),
        *_metrics(units.size, table.average_key, table.average_value),
        *_counts(table.counts),
    ]


def _server_row(server: ServerReport) -> Row:
    known: Row = [server.name, server.state, *_metrics(units.exact, server.ranges)]
    if server.metrics is None:
        return known
    gauges = server.metrics.gauges
    return [
        *known,
        *_metrics(units.size, gauges.resident, gauges.cell_caches, gauges.block_cache),
        *_metrics(units.percent, server.block_hit_rate, server.bloom_hit_rate),
        *_metrics(units.size, gauges.log, gauges.backlog),
        *_counts(server.metrics.counts),
    ]


def _counts(counts: Counts) -> list[Figure]:
    return _metrics(units.exact, counts.reads, counts.scans, counts.writes, counts.cells_read, counts.cells_written)


def _metrics(text_of: Callable[[Any], str], *numbers: float | None) -> list[Figure]:
    return [Figure(number, text_of(number)) for number in numbers]


def _aligned(heads: str, rows: list[Row]) -> Lines:
    """Left-align the names and right-align the numbers, with at least two spaces between columns."""
    names = f"{heads} {_COUNT_HEADS}".split()
    rows = [row + [Figure(None, units.ABSENT)] * (len(names) - len(row)) for row in rows]
    lines = [names, *([_text(field) for field in row] for row in rows)]
    first, *rest = (max(map(len, column)) for column in zip(*lines, strict=True))
    aligned = tuple("  ".join([line[0].ljust(first), *map(str.rjust, line[1:], rest)]) for line in lines)
    return Lines(aligned, rows=Rows([name.lower() for name in names], rows))


def _text(field: str | Figure) -> str:
    return field.text if isinstance(field, Figure) else printable(field, len(field.encode()))
