"""Reads that take one call."""

from __future__ import annotations

from collections.abc import Awaitable
from contextlib import closing
from typing import Any

from hypercell.cells import Cells
from hypercell.client.scanner import Scanner
from hypercell.errors import Code, HypercellError, quote
from hypercell.kernels.thrift_encode import CellsReply, Encoding, Extent, Page
from hypercell.scanspec import CellInterval, ScanSpec
from thriftbroker.caller import Caller
from thriftbroker.scan_struct import scan_spec_of


def get_row(caller: Caller, ns: int, name: bytes, row: bytes, *, encoding: Encoding) -> Awaitable[Cells | CellsReply]:
    """This is a hot call: once the table is known, it takes no task."""
    path = caller.path(ns, name)
    _refuse_nul(row)
    table = caller.client.cached_table(path)
    return table.get_row(row) if table and row else _get_row(caller, path, row, encoding)


async def _get_row(caller: Caller, path: str, row: bytes, encoding: Encoding) -> Cells | CellsReply:
    table = await caller.client.table(path)
    if not row:  # as in Hypertable, this is every row
        return await read_all(table.scan(ScanSpec(versions=1)), encoding)
    return await table.get_row(row)


async def get_cell(caller: Caller, ns: int, name: bytes, row: bytes, column: bytes) -> bytes:
    """A bare family gives its first cell, whatever the qualifier. A missing cell gives an empty value."""
    table = await caller.table(ns, name)
    if not row:
        raise HypercellError(Code.BAD_KEY, "the row key is empty")
    _refuse_nul(row)
    _refuse_nul(column)
    if not column:
        raise HypercellError(Code.RANGESERVER_BAD_SCAN_SPEC, "the column is empty")
    spec = ScanSpec(cell_intervals=(CellInterval(row, column, True, row, column, True),), versions=1, cell_limit=1)
    with closing(table.scan(spec)) as scanner:
        page = await scanner.next_page()
    return b"" if page is None else page.unpack()[0].value


async def get_cells(caller: Caller, ns: int, name: bytes, spec: Any, *, encoding: Encoding) -> CellsReply:
    table = await caller.table(ns, name)
    return await read_all(await table.open_scanner(scan_spec_of(spec)), encoding)


async def read_all(scanner: Scanner, encoding: Encoding) -> CellsReply:
    """Return a whole scan as one reply, and close it."""
    reply = CellsReply(encoding, Extent.ALL)
    with closing(scanner):
        async for cells in scanner:
            reply.fill(Page(*cells))
    return reply


def _refuse_nul(key: bytes) -> None:
    """Hypertable would cut the key there, and so an empty answer would mislead."""
    if 0 in key:
        raise HypercellError(Code.BAD_KEY, f"the key {quote(key)} contains a NUL")
