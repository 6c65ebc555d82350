"""Reads that take one call."""

from __future__ import annotations

from collections.abc import Awaitable
from contextlib import closing
from typing import Any

from hypercell.client.scanner import Scanner
from hypercell.model.cells import Cells
from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.scanspec import CellInterval, ScanSpec
from hypercell.runtime.budget import Claim
from hypercell_thriftbroker.caller import Caller
from hypercell_thriftbroker.kernels.thrift_encode import CellsReply, Encoding, Extent, Page
from hypercell_thriftbroker.scan_struct import scan_spec_of


def get_row(caller: Caller, ns: int, name: bytes, row: bytes, *, claim: Claim) -> Awaitable[Cells]:
    """A hot path: once the table is cached, it starts no task."""
    path = caller.path(ns, name)
    _check_row(row)
    table = caller.client.cached_table(path)
    return table.get_row(row, claim) if table else _get_row(caller, path, row, claim)


async def _get_row(caller: Caller, path: str, row: bytes, claim: Claim) -> Cells:
    return await (await caller.client.table(path)).get_row(row, claim)


async def get_cell(caller: Caller, ns: int, name: bytes, row: bytes, column: bytes, *, claim: Claim) -> bytes:
    """A missing cell is empty. A bare family with only qualified columns is an error, unlike in Hypertable."""
    table = await caller.table(ns, name)
    _check_row(row)
    _refuse_nul(column)
    if not column:
        raise HypercellError(Code.RANGESERVER_BAD_SCAN_SPEC, "the column is empty")
    spec = ScanSpec(cell_intervals=(CellInterval(row, column, True, row, column, True),), versions=1, cell_limit=1)
    with closing(table.scan(spec)) as scanner:
        page = await scanner.next_page(claim)
    if page is None:
        return b""
    cell = page.unpack()[0]
    if cell.qualifier and b":" not in column:
        first, unqualified = quote(column + b":" + cell.qualifier), quote(column + b":")
        cause = f"in this row, every column of {quote(column)} has a qualifier; ask for {first}, or {unqualified}"
        raise HypercellError(Code.RANGESERVER_BAD_SCAN_SPEC, cause)
    return cell.value


async def get_cells(caller: Caller, ns: int, name: bytes, spec: Any, *, encoding: Encoding, claim: Claim) -> CellsReply:
    table = await caller.table(ns, name)
    return await read_all(caller, await table.open_scanner(scan_spec_of(spec)), encoding, claim)


async def read_all(caller: Caller, scanner: Scanner, encoding: Encoding, claim: Claim) -> CellsReply:
    """Return a whole scan as one reply, and close it."""
    reply = CellsReply(encoding, Extent.ALL)
    scanner.share(caller.memory.buffers)
    with closing(scanner):
        while cells := await scanner.next_page(claim):
            reply.fill(Page(*cells))
    return reply


def _check_row(row: bytes) -> None:
    if not row or 0 in row:
        _refuse_nul(row)
        raise HypercellError(Code.BAD_KEY, "the row key is empty")


def _refuse_nul(key: bytes) -> None:
    """Hypertable would truncate the key at the NUL, so an empty answer would mislead."""
    if 0 in key:
        raise HypercellError(Code.BAD_KEY, f"the key {quote(key)} contains a NUL")
