"""Gathers the writes to one table that arrive together into one batch."""

from __future__ import annotations

import asyncio
from collections import deque

from hypercell.cells import Cells
from hypercell.client.locator import Locator
from hypercell.client.writer import SchemaChanged, Writer
from hypercell.errors import Code, HypercellError
from hypercell.kernels.packing import UnknownFamily, repack
from hypercell.limits import MIB
from hypercell.prompt import Prompt
from idl.rangeserver import Durability

MAX_WRITERS = 16  # batches in flight; further writes wait, and make the next batches larger
BATCH_BYTES = 4 * MIB  # no write is added to a batch that would pass this

# The cells of one call, who waits for them, and where the tickets of unsynced logs go.
_Call = tuple[Cells, asyncio.Future[None], set[str] | None]


class WriteQueue:
    """Writes that are under way together have no order. A caller that needs one waits for each."""

    def __init__(self, locator: Locator, durability: Durability) -> None:
        self._locator = locator
        self._durability = durability
        self._loop = asyncio.get_running_loop()
        self._queue: deque[_Call] = deque()
        self._idle = [Writer(locator) for _ in range(MAX_WRITERS)]
        self._starting = False  # whether a task is about to look at the queue

    def submit(self, cells: Cells, tickets: set[str] | None = None) -> asyncio.Future[None]:
        done: asyncio.Future[None] = Prompt(loop=self._loop)
        self._queue.append((cells, done, tickets))
        self._start_writer()
        return done

    def _start_writer(self) -> None:
        if self._queue and self._idle and not self._starting:
            self._starting = True
            self._locator.cluster.tasks.start(self._drain(self._idle.pop()))

    async def _drain(self, writer: Writer) -> None:
        self._starting = False
        while self._queue:
            calls = self._take_batch()
            self._start_writer()
            try:
                await self._send(writer, calls)
            except Exception as error:
                _fail(calls, error)
            except asyncio.CancelledError:
                _fail([*calls, *self._queue], HypercellError(Code.CANCELLED, "the client was closed"))
                raise
        self._idle.append(writer)

    def _take_batch(self) -> list[_Call]:
        calls: list[_Call] = []
        size = 0
        while self._queue and (not calls or size + len(self._queue[0][0].packed) <= BATCH_BYTES):
            calls.append(self._queue.popleft())
            size += len(calls[-1][0].packed)
        return calls

    async def _send(self, writer: Writer, calls: list[_Call]) -> None:
        while True:
            families, parts = self._locator.view.families, []
            for call in calls:
                packed, packed_for = call[0]
                try:
                    if not call[1].done():
                        parts.append(packed if packed_for is families else repack(packed, packed_for, families))
                except UnknownFamily as error:
                    _fail([call], error)
            try:
                outcome = await writer.write(Cells(b"".join(parts), families), self._durability)
                break
            except SchemaChanged:
                continue
        for cells, done, tickets in calls:
            if tickets is not None:
                tickets.update(outcome.tickets)
            if done.done():
                continue
            if outcome.failures and (failure := outcome.failure_of(cells.packed)):
                done.set_exception(failure)
            else:
                done.set_result(None)


def _fail(calls: list[_Call], error: Exception) -> None:
    for _, done, _ in calls:
        if not done.done():
            done.set_exception(error)
