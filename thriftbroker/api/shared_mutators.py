"""Shared mutators: one for each table and MutateSpec, which all clients fill and a timer flushes."""

from __future__ import annotations

import hashlib
from typing import Any

from hypercell.kernels.thrift_decode import SentCells
from thriftbroker.api.mutators import MutatorHandle
from thriftbroker.caller import Caller


async def set_cells(caller: Caller, ns: int, name: bytes, spec: Any, sent: SentCells) -> None:
    table = await caller.table(ns, name)

    def make() -> MutatorHandle:
        return MutatorHandle.of(table, spec.flags, spec.flush_interval, caller.tasks)

    await caller.shared_mutators.get(_key(table.path, spec), make).add(sent)


async def refresh(caller: Caller, ns: int, name: bytes, spec: Any) -> None:
    """Flush the mutator and forget it. The next cell makes a new one, which sees the table as it is now."""
    await caller.shared_mutators.discard(_key(caller.path(ns, name), spec))
    await (await caller.table(ns, name)).refresh()


def _key(path: str, spec: Any) -> tuple[object, ...]:
    """A digest stands for the application's name, which may be of any size."""
    return path, hashlib.sha256(spec.appname or b"").digest(), spec.flush_interval, spec.flags
