"""Claims: a cell that keeps the first value ever written to it."""

from __future__ import annotations

from typing import Any

from hypercell.client.table import Table
from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.schema import Family
from hypercell.runtime.budget import Claim
from hypercell_thriftbroker.api.reads import get_cell
from hypercell_thriftbroker.api.utilities import generate_guid
from hypercell_thriftbroker.caller import Caller


async def create_cell(caller: Caller, ns: int, name: bytes, key: Any, value: bytes, *, claim: Claim) -> bytes:
    """Everyone writes, and then reads the oldest version. TIME_ORDER DESC makes that the same for all."""
    table = await caller.table(ns, name)
    row, family, qualifier = key.row or b"", key.column_family or b"", key.column_qualifier or b""
    await _require_oldest_first(table, family)
    value = value or generate_guid(caller).encode()
    await table.write(await table.pack(lambda packer: packer.add(row, family, qualifier, value, key.timestamp)))
    winner = await get_cell(caller, ns, name, row, family + b":" + qualifier, claim=claim)
    if not winner:
        raise HypercellError(Code.FAILED_EXPECTATION, "the cell was written, but it is gone or its value is empty")
    if winner != value:
        raise HypercellError(Code.ALREADY_EXISTS, f"the cell of row {quote(row)} already has another value")
    return value


async def _require_oldest_first(table: Table, name: bytes) -> None:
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
