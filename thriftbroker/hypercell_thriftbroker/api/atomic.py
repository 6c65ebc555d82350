"""Writes that depend on their row, and answer. Hypertable has neither."""

from __future__ import annotations

from typing import Any

from hypercell.runtime.budget import Claim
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
