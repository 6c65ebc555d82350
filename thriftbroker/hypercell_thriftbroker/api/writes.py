"""Writes that take one call. They are durable on return, and one bad cell refuses them all."""

from __future__ import annotations

from hypercell.runtime.budget import Claim
from hypercell_thriftbroker.caller import Caller
from hypercell_thriftbroker.intake import Intake
from hypercell_thriftbroker.kernels.thrift_decode import SentCells


async def set_cells(caller: Caller, ns: int, name: bytes, sent: SentCells, *, request: Claim) -> None:
    table, intake = await caller.table(ns, name), Intake(sent, request, caller.memory.spool)
    await intake.pack(table)
    await intake.wait_for_ranges()
    await table.write(intake.take())
