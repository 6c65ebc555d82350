"""Asynchronous mutators: a flush does not wait, and the outcome of each batch goes to a future."""

from __future__ import annotations

import asyncio
from collections import deque

from hypercell.client.buffers import Buffers
from hypercell.client.mutator import BUFFER_BYTES
from hypercell.client.table import Table
from hypercell.model.cells import Cells
from hypercell.model.errors import Code, HypercellError
from hypercell.runtime.budget import Claim
from hypercell.runtime.tasks import Tasks
from hypercell_thriftbroker.api.futures import FutureHandle, Producer, Result
from hypercell_thriftbroker.api.mutators import durability_of, skips_unknown
from hypercell_thriftbroker.caller import Caller
from hypercell_thriftbroker.failures import explain
from hypercell_thriftbroker.intake import Intake
from hypercell_thriftbroker.kernels.thrift_decode import SentCells

# While this much has been flushed and is not yet stored, new cells wait.
MAX_FLUSHED_BYTES = 50_000_000
MAX_FLUSHED_BATCHES = 1000


class AsyncMutatorHandle(Producer):
    """Batches are stored one at a time, in order, and each gives one result. One that fails does not stop the next."""

    NOUN = "mutator"
    BAD_ID = Code.THRIFTBROKER_BAD_MUTATOR_ID

    def __init__(self, future: FutureHandle, table: Table, flags: int, tasks: Tasks, buffers: Buffers) -> None:
        super().__init__(future)
        self._buffers = buffers
        self._table = table
        self._flags = flags
        self._tasks = tasks
        self._buffer: list[Cells] = []
        self._buffered_bytes = 0
        self._batches: deque[tuple[list[Cells], int]] = deque()  # flushed, but not yet sent; with their sizes
        self._flushed_bytes = 0
        self._sender: asyncio.Task[None] | None = None
        self._progress = asyncio.Event()
        self._turn = asyncio.Lock()
        self._closed = False

    async def add(self, intake: Intake) -> None:
        await intake.pack(self._table, skips_unknown(self._flags))
        if self._is_backed_up() or self._buffers.is_full:
            await intake.wait_for_ranges()
        async with self._turn:
            while self._is_backed_up():
                self._progress.clear()
                await self._progress.wait()
            self._require_usable()
            self.future.refuse_backlog()
            await intake.hand_to(self._take)
            if self._buffers.is_full:
                self.flush()
                if self._sender:
                    await asyncio.wait([self._sender])

    def shed(self) -> None:
        self.flush()

    def flush(self) -> None:
        if not self._buffer:
            return
        self._batches.append((self._buffer, self._buffered_bytes))
        self._flushed_bytes += self._buffered_bytes
        self._buffer, self._buffered_bytes = [], 0
        self._note_size()
        if self._sender is None or self._sender.done():
            self._sender = self._tasks.start(self._send_batches())
            self.future.expect(self._sender)

    def cancel(self) -> None:
        """A batch that is already being sent cannot be cancelled."""
        super().cancel()
        self._flushed_bytes -= sum(size for _, size in self._batches)
        self._batches.clear()
        self._buffer, self._buffered_bytes = [], 0
        self._note_size()
        self._progress.set()

    async def release(self) -> None:
        async with self._turn:
            self._closed = True
            self.flush()
        if self._sender:
            await asyncio.wait([self._sender])
        self.future.producers.discard(self)

    def _is_backed_up(self) -> bool:
        return self._flushed_bytes >= MAX_FLUSHED_BYTES or len(self._batches) >= MAX_FLUSHED_BATCHES

    def _note_size(self) -> None:
        self._buffers.note(self, self._buffered_bytes + self._flushed_bytes, can_shed=bool(self._buffer))

    def _require_usable(self) -> None:
        if self._closed:
            raise HypercellError(self.BAD_ID, "another connection closed the mutator")
        if self.cancelled:
            raise HypercellError(Code.CANCELLED, "the mutator was cancelled, and takes no more cells")

    async def _take(self, cells: Cells) -> None:
        self._require_usable()
        self._buffer.append(cells)
        self._buffered_bytes += len(cells.packed)
        self._note_size()
        if self._buffered_bytes > BUFFER_BYTES:
            self.flush()

    async def _send_batches(self) -> None:
        while self._batches:
            batch, size = self._batches.popleft()
            self.future.put(await self._send(batch))
            self._flushed_bytes -= size
            self._note_size()
            self._progress.set()

    async def _send(self, batch: list[Cells]) -> Result:
        mutator = self._table.mutator(durability_of(self._flags))
        try:
            for cells in batch:
                await mutator.add(cells)
            await mutator.flush()
        except Exception as failure:
            return Result(self, is_scan=False, cells=batch, error=explain("an asynchronous write", failure))
        return Result(self, is_scan=False)


async def open_mutator(caller: Caller, ns: int, name: bytes, future: int, flags: int) -> int:
    table, queue = await caller.table(ns, name), caller.get(FutureHandle, future)
    return caller.open(lambda: AsyncMutatorHandle(queue, table, flags, caller.tasks, caller.memory.buffers))


async def set_cells(caller: Caller, mutator: int, sent: SentCells, then_flush: bool = False, *, request: Claim) -> None:
    handle = caller.get(AsyncMutatorHandle, mutator)
    await handle.add(Intake(sent, request, caller.memory.spool))
    if then_flush or sent.asks_for_flush:
        handle.flush()


def flush(caller: Caller, mutator: int) -> None:
    caller.get(AsyncMutatorHandle, mutator).flush()


def cancel(caller: Caller, mutator: int) -> None:
    caller.get(AsyncMutatorHandle, mutator).cancel()


async def close(caller: Caller, mutator: int) -> None:
    """It stays in the pool until its cells are stored, so that its opener's client stays open."""
    await caller.get(AsyncMutatorHandle, mutator).release()
    caller.pop(AsyncMutatorHandle, mutator)
