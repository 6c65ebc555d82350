"""Mutators: writes that wait in the broker until they are flushed."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from hypercell.client.buffers import Buffers
from hypercell.client.mutator import Mutator
from hypercell.client.table import Table
from hypercell.model.cells import Cells
from hypercell.model.errors import Code, HypercellError
from hypercell.runtime.budget import Claim
from hypercell.runtime.tasks import Tasks
from hypercell_idl.rangeserver import Durability
from hypercell_idl.thrift import client as idl
from hypercell_thriftbroker.caller import Caller
from hypercell_thriftbroker.handles import Handle
from hypercell_thriftbroker.intake import Intake
from hypercell_thriftbroker.kernels.thrift_decode import SentCells

logger = logging.getLogger(__name__)


class MutatorHandle(Handle):
    """Calls from several connections, and the flush timer, are serialised by a lock."""

    NOUN = "mutator"
    BAD_ID = Code.THRIFTBROKER_BAD_MUTATOR_ID

    def __init__(
        self, table: Table, mutator: Mutator, tasks: Tasks, buffers: Buffers, flags: int = 0, flush_seconds: float = 0
    ) -> None:
        mutator.share(buffers)
        self._table = table
        self._mutator = mutator
        self._tasks = tasks
        self._flags = flags
        self._flush_seconds = flush_seconds
        self._lock = asyncio.Lock()
        self._timer: asyncio.Task[None] | None = None  # runs only while cells wait for it
        self._timer_error: Exception | None = None  # which the next call raises
        self._closed = False

    @classmethod
    def of(cls, table: Table, flags: int, flush_millis: int, tasks: Tasks, buffers: Buffers) -> MutatorHandle:
        return cls(table, table.mutator(durability_of(flags)), tasks, buffers, flags, flush_millis / 1000)

    async def add(self, intake: Intake) -> None:
        await intake.pack(self._table, skips_unknown(self._flags))
        await intake.wait_for_ranges()
        async with self._turn():
            await intake.hand_to(self._buffer)

    async def add_packed(self, cells: Cells) -> None:
        async with self._turn():
            await self._buffer(cells)

    async def flush(self) -> None:
        async with self._turn():
            await self._mutator.flush()

    async def close(self) -> None:
        """Flush, and stop only if that worked."""
        async with self._turn():
            await self._mutator.flush()
            await self._stop()

    async def release(self) -> None:
        try:
            async with self._lock:
                await self._mutator.flush()
        finally:
            await self._stop()
        if self._timer_error:
            raise self._timer_error

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        async with self._lock:
            if self._closed:
                raise HypercellError(self.BAD_ID, "another connection closed the mutator")
            error, self._timer_error = self._timer_error, None
            if error:
                raise error
            yield

    async def _buffer(self, cells: Cells) -> None:
        await self._mutator.add(cells)
        if self._flush_seconds > 0 and not self._timer:
            self._timer = self._tasks.start(self._flush_later())

    async def _flush_later(self) -> None:
        await asyncio.sleep(self._flush_seconds)
        async with self._lock:
            self._timer = None
            try:
                await self._mutator.flush()
            except Exception as error:
                logger.warning("a timed flush to %s failed: %s", self._table.path, error)  # no call may follow
                self._timer_error = error

    async def _stop(self) -> None:
        self._closed = True
        if self._timer:
            self._timer.cancel()
        await self._mutator.close()


def skips_unknown(flags: int) -> bool:
    return bool(flags & idl.MutatorFlag.IGNORE_UNKNOWN_CFS)


def durability_of(flags: int) -> Durability:
    if flags & idl.MutatorFlag.NO_LOG:
        return Durability.NO_LOG
    return Durability.NO_SYNC if flags & idl.MutatorFlag.NO_LOG_SYNC else Durability.SYNC


async def open_mutator(caller: Caller, ns: int, name: bytes, flags: int, flush_interval: int) -> int:
    table = await caller.table(ns, name)
    return caller.open(lambda: MutatorHandle.of(table, flags, flush_interval, caller.tasks, caller.memory.buffers))


async def set_cells(caller: Caller, mutator: int, sent: SentCells, then_flush: bool = False, *, request: Claim) -> None:
    handle = caller.get(MutatorHandle, mutator)
    await handle.add(Intake(sent, request, caller.memory.spool))
    if then_flush or sent.asks_for_flush:
        await handle.flush()


async def flush(caller: Caller, mutator: int) -> None:
    await caller.get(MutatorHandle, mutator).flush()


async def close(caller: Caller, mutator: int) -> None:
    await caller.get(MutatorHandle, mutator).close()
    caller.pop(MutatorHandle, mutator)
