"""Conditional writes and increments."""

from __future__ import annotations

from typing import Any

from hypercell.client.table import Table
from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.schema import Family
from hypercell.runtime.budget import Claim
from hypercell_thriftbroker.api.reads import get_cell
from hypercell_thriftbroker.api.utilities import generate_guid
from hypercell_thriftbroker.caller import Caller
from hypercell_thriftbroker.intake import Intake
from hypercell_thriftbroker.kernels.thrift_decode import SentCells


async def check_and_put(caller: Caller, ns: int, name: bytes, check: Any, sent: SentCells, *, request: Claim) -> bool:
    table = await caller.table(ns, name)
    family, colon, qualifier = (check.column or b"").partition(b":")
    intake = Intake(sent, request, caller.memory.spool)
    await intake.pack(table)
    await intake.wait_for_ranges()
    return await table.check_and_put(check.row or b"", family, qualifier if colon else None, check.value, intake.take())


async def increment(caller: Caller, ns: int, name: bytes, row: bytes, column: bytes, amount: int) -> int:
    table = await caller.table(ns, name)
    family, _, qualifier = column.partition(b":")
    return await table.increment(row, family, qualifier, amount)


async def create_cell_unique(caller: Caller, ns: int, name: bytes, key: Any, value: bytes, *, claim: Claim) -> bytes:
    """Write a cell if it has no value yet. To ask again with the value that it has succeeds too."""
    table = await caller.table(ns, name)
    row, family, qualifier = key.row or b"", key.column_family or b"", key.column_qualifier or b""
    await _require_oldest_first(table, family)
    value = value or generate_guid(caller).encode()
    cells = await table.pack(lambda packer: packer.add(row, family, qualifier, value, key.timestamp))
    if key.timestamp is None:
        await table.check_and_put(row, family, qualifier, None, cells)
    else:  # a check-and-put takes no timestamps; under TIME_ORDER DESC, the oldest version wins
        await table.write(cells)
    winner = await get_cell(caller, ns, name, row, family + b":" + qualifier, claim=claim)
    if not winner:
        raise HypercellError(Code.FAILED_EXPECTATION, "the cell was written, but it is gone or its value is empty")
    if winner != value:
        raise HypercellError(Code.ALREADY_EXISTS, f"the cell of row {quote(row)} already has another value")
    return value


async def _require_oldest_first(table: Table, name: bytes) -> None:
    """Hypertable needs that order to find the first value, and refuses any other family."""
    family = _family(table, name)
    if not (family and family.options.time_order_desc):
        await table.refresh()
        family = _family(table, name)
    if family is None:
        raise HypercellError(Code.FAILED_EXPECTATION, f"unknown column family {quote(name)}")
    if not family.options.time_order_desc:
        raise HypercellError(Code.BAD_SCAN_SPEC, f"column family {quote(name)} is not TIME_ORDER DESC")


def _family(table: Table, name: bytes) -> Family | None:
    return next((family for family in table.schema.families if family.name.encode() == name), None)
