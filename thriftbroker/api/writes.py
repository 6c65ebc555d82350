"""Writes that take one call. They are durable on return, and one bad cell refuses them all."""

from __future__ import annotations

from collections.abc import Awaitable

from hypercell.cells import Cells
from hypercell.kernels.packing import Packer, SchemaMismatch
from hypercell.kernels.thrift_decode import SentCells
from thriftbroker.caller import Caller


def set_cells(caller: Caller, ns: int, name: bytes, sent: SentCells) -> Awaitable[None]:
    """This is a hot call: once the table and its families are known, it takes no task."""
    path = caller.path(ns, name)
    table = caller.client.cached_table(path)
    if table is None:
        return _set_cells(caller, path, sent)
    families = table.families
    packer = Packer(families)
    try:
        sent.pack(packer)
    except SchemaMismatch:
        return _set_cells(caller, path, sent)
    return table.write(Cells(packer.take(), families))


async def _set_cells(caller: Caller, path: str, sent: SentCells) -> None:
    table = await caller.client.table(path)
    await table.write(await table.pack(sent.pack))
