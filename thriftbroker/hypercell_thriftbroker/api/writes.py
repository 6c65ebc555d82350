"""Writes that take one call. They are durable on return, and one bad cell refuses them all."""

from __future__ import annotations

from collections.abc import Awaitable

from hypercell.model.cells import Cells
from hypercell.model.kernels.packing import Packer, SchemaMismatch
from hypercell.runtime.budget import FREE_BYTES, Claim
from hypercell_thriftbroker.caller import Caller
from hypercell_thriftbroker.intake import UNCOUNTED_GROWTH, Intake
from hypercell_thriftbroker.kernels.thrift_decode import SentCells

UNCOUNTED_BYTES = UNCOUNTED_GROWTH * FREE_BYTES


def set_cells(caller: Caller, ns: int, name: bytes, sent: SentCells, *, request: Claim) -> Awaitable[None]:
    """A hot path: once the table and its families are cached, a small write starts no task."""
    path = caller.path(ns, name)
    table = caller.client.cached_table(path)
    if table and not request.size:
        families = table.families
        packer = Packer(families)
        try:
            sent.pack(packer)
        except SchemaMismatch:
            pass
        else:
            if len(packed := packer.take()) <= UNCOUNTED_BYTES:
                return table.write(Cells(packed, families))
    return _set_cells(caller, path, Intake(sent, request, caller.memory.spool))


async def _set_cells(caller: Caller, path: str, intake: Intake) -> None:
    table = await caller.client.table(path)
    await intake.pack(table)
    await intake.wait_for_ranges()
    await table.write(intake.take())
