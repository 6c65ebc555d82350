"""Runs SELECT and DUMP TABLE."""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace

from hypercell.bulk.export import Target, export
from hypercell.bulk.scan_order import open_copy_scanner
from hypercell.client.count import count_rows
from hypercell.client.table import Table
from hypercell.hql.context import Context
from hypercell.hql.hints import family_hint
from hypercell.hql.intersections import common_cells, common_rows
from hypercell.hql.located_errors import StatementError
from hypercell.hql.results import Lines, Scan
from hypercell.hql.statements import Name, Select
from hypercell.model.errors import Code, HypercellError
from hypercell.model.scanspec import NO_ROWS, ScanSpec


async def select(context: Context, statement: Select) -> Scan | Lines | None:
    table, spec = await prepare(context, statement)
    if spec.counts_rows:
        return Lines.of_one("count", await count_rows(table, spec))
    output, display = statement.output, statement.display
    if output or statement.is_dump:
        scanner = await open_copy_scanner(table, spec, has_timestamps=display.timestamps, buckets=statement.buckets)
    else:
        scanner = await table.open_scanner(spec)
    if output is None:
        return Scan(scanner, display, spec.return_deletes)
    with closing(scanner):
        target = Target(output.file.text, output.format, spec.return_deletes)
        await export(context.files, target, scanner, display, context.nanoseconds)
    return None


async def prepare(context: Context, statement: Select) -> tuple[Table, ScanSpec]:
    table = await context.table(statement.table, fresh=len(statement.cell_conditions) > 1)
    if _unknown_family(table, statement):
        await table.refresh()
    if name := _unknown_family(table, statement):
        cause = f"unknown column family '{name.text}'{family_hint(name.text.encode(), table.families)}"
        raise StatementError(Code.RANGESERVER_INVALID_COLUMNFAMILY, cause, name.offset)
    return table, _spec(table, statement)


def _unknown_family(table: Table, statement: Select) -> Name | None:
    return next((name for name in statement.families if name.text.encode() not in table.families.ids), None)


def _spec(table: Table, statement: Select) -> ScanSpec:
    if statement.row_conditions and statement.cell_conditions:
        raise HypercellError(Code.BAD_SCAN_SPEC, "ROW and CELL conditions cannot be mixed")
    rows = common_rows(statement.row_conditions)
    cells = common_cells(statement.cell_conditions, table.families.ids)
    if statement.has_zero_limit or ((statement.row_conditions or statement.cell_conditions) and not (rows or cells)):
        return replace(statement.spec, row_intervals=(NO_ROWS,), scan_and_filter_rows=False)
    return replace(statement.spec, row_intervals=rows, cell_intervals=cells)
