"""Mutators: writes that wait in the broker until they are flushed."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from hypercell.cells import Cells
from hypercell.client.mutator import Mutator
from hypercell.client.table import Table
from hypercell.errors import Code, HypercellError
from hypercell.kernels.packing import Packer
from hypercell.kernels.thrift_decode import SentCells
from hypercell.tasks import Tasks
from idl.rangeserver import Durability
from idl.thrift import client as idl
from thriftbroker.caller import Caller, Handle

_BAD_CELL = {Code.BAD_KEY, Code.BAD_VALUE}


class MutatorHandle(Handle):
    """Calls from several connections, and the timer, take turns."""

    NOUN = "mutator"
    BAD_ID = Code.THRIFTBROKER_BAD_MUTATOR_ID

    def __init__(self, table: Table, mutator: Mutator, tasks: Tasks, flush_seconds: float = 0) -> None:
        self._table = table
        self._mutator = mutator
        self._tasks = tasks
        self._flush_seconds = flush_seconds
        self._lock = asyncio.Lock()
        self._timer: asyncio.Task[None] | None = None  # runs only while cells wait for it
        self._timer_error: Exception | None = None  # which the next call raises
        self._closed = False

    async def add(self, sent: SentCells) -> None:
        """As in Hypertable, the cells before a bad one stay, and those after it are dropped."""
        packers: list[Packer] = []

        def fill(packer: Packer) -> None:
            packers[:] = [packer]
            sent.pack(packer)

        async with self._turn():
            try:
                cells = await self._table.pack(fill)
            except HypercellError as error:
                if error.code in _BAD_CELL and packers:
                    await self._buffer(Cells(packers[0].take(), packers[0].families))
                raise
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
        if cells.packed:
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
                self._timer_error = error

    async def _stop(self) -> None:
        self._closed = True
        if self._timer:
            self._timer.cancel()
        await self._mutator.close()


def durability_of(flags: int) -> Durability:
    if flags & idl.MutatorFlag.NO_LOG:
        return Durability.NO_LOG
    return Durability.NO_SYNC if flags & idl.MutatorFlag.NO_LOG_SYNC else Durability.SYNC


async def open_mutator(caller: Caller, ns: int, name: bytes, flags: int, flush_interval: int) -> int:
    table, durability = await caller.table(ns, name), durability_of(flags)
    return caller.open(lambda: MutatorHandle(table, table.mutator(durability), caller.tasks, flush_interval / 1000))


async def set_cells(caller: Caller, mutator: int, sent: SentCells, then_flush: bool = False) -> None:
    handle = caller.get(MutatorHandle, mutator)
    await handle.add(sent)
    if then_flush or sent.asks_for_flush:
        await handle.flush()


async def flush(caller: Caller, mutator: int) -> None:
    await caller.get(MutatorHandle, mutator).flush()


async def close(caller: Caller, mutator: int) -> None:
    await caller.get(MutatorHandle, mutator).close()
    caller.pop(MutatorHandle, mutator)
