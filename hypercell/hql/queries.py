"""Runs SELECT."""

from __future__ import annotations

import gzip
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import BinaryIO, cast

from hypercell.cells import Cells
from hypercell.client.scanner import Scanner
from hypercell.client.table import Table
from hypercell.errors import Code, HypercellError
from hypercell.hql.context import Context
from hypercell.hql.files import FileAccess, file_errors, in_thread
from hypercell.hql.intersections import common_cells, common_rows
from hypercell.hql.places import StatementError
from hypercell.hql.results import Display, Nothing, Scan
from hypercell.hql.statements import Name, Select
from hypercell.kernels.tsv_write import LineWriter
from hypercell.scanspec import RowInterval, ScanSpec

GZIP_LEVEL = 6
NO_ROWS = RowInterval(b"\x01", True, b"\x01", False)


async def select(context: Context, statement: Select) -> Scan | Nothing:
    table = await context.table(statement.table, fresh=len(statement.cell_conditions) > 1)
    if _unknown_family(table, statement):
        await table.refresh()
    if name := _unknown_family(table, statement):
        raise StatementError(Code.RANGESERVER_INVALID_COLUMNFAMILY, f"unknown column family '{name.text}'", name.offset)
    scanner = table.scan(_spec(table, statement))
    if statement.file is None:
        return Scan(scanner, statement.display)
    with closing(scanner):
        await _export(context, scanner, statement.display, statement.file.text)
    return Nothing()


def _unknown_family(table: Table, statement: Select) -> Name | None:
    return next((name for name in statement.families if name.text.encode() not in table.families.ids), None)


def _spec(table: Table, statement: Select) -> ScanSpec:
    if statement.row_conditions and statement.cell_conditions:
        raise HypercellError(Code.BAD_SCAN_SPEC, "ROW and CELL conditions cannot be mixed")
    rows = common_rows(statement.row_conditions)
    cells = common_cells(statement.cell_conditions, table.families.ids)
    if (statement.row_conditions or statement.cell_conditions) and not (rows or cells):
        return replace(statement.spec, row_intervals=(NO_ROWS,), scan_and_filter_rows=False)
    return replace(statement.spec, row_intervals=rows, cell_intervals=cells)


async def _export(context: Context, scanner: Scanner, display: Display, name: str) -> None:
    writer = LineWriter(display, context.nanoseconds)

    def write(page: Cells) -> None:
        file.write(writer.lines(*page))

    page = await scanner.next_page()  # so a query that is refused leaves an existing file as it was
    opened = ExitStack()
    with file_errors(f"cannot write '{name}'"):
        try:
            file = await in_thread(partial(_create, opened, context.files, name, _header(display)))
            while page:
                await in_thread(partial(write, page))
                page = await scanner.next_page()
        finally:
            await in_thread(opened.close)


def _create(opened: ExitStack, files: FileAccess, name: str, header: bytes) -> BinaryIO:
    file = opened.enter_context(files.write(name))
    if name.endswith(".gz"):
        file = opened.enter_context(cast(BinaryIO, gzip.GzipFile("", "wb", GZIP_LEVEL, file)))
    file.write(header)
    return file


def _header(display: Display) -> bytes:
    times = [b"revision"] * display.revisions + [b"timestamp"] * display.timestamps
    return (
        b"#" + display.separator.join([*times, b"row", *([] if display.keys_only else [b"column", b"value"])]) + b"\n"
    )
