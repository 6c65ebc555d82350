"""Buffered writes, for loading."""

from __future__ import annotations

import asyncio
import time
from functools import partial

from hypercell.catalog.clean_shutdowns import shut_down_cleanly
from hypercell.client.buffers import Buffers
from hypercell.client.cluster import Cluster
from hypercell.client.writequeue import WriteQueue
from hypercell.model.cells import Cells
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.limits import MIB
from hypercell.runtime.backoff import Backoff
from hypercell.runtime.tasks import dismiss
from hypercell_idl.rangeserver import SyncLog

BUFFER_BYTES = 10_000_000
LOAD_BYTES = MIB  # a loader's packing unit; a server's copies of larger ones would page-fault in fresh memory
LOAD_BYTES_PER_SECOND = 100 * MIB  # a load's batch size = this * the fastest round trip, up to BUFFER_BYTES


class Mutator:
    """Keeps cells in order, and never splits those of one call. One batch is sent while the next fills."""

    def __init__(self, cluster: Cluster, queue: WriteQueue) -> None:
        self._cluster = cluster
        self._queue = queue
        self._buffer: list[Cells] = []  # all packed for one schema
        self._size = 0
        self._sending: asyncio.Future[None] | None = None
        self._sending_size = 0
        self._buffers: Buffers | None = None
        self._quickest: float | None = None  # the fastest round trip of a batch, in seconds
        self._unsynced: set[str] = set()
        self._lock = asyncio.Lock()

    def share(self, buffers: Buffers) -> None:
        """Account for its memory in `buffers`, and send early when memory is short."""
        self._buffers = buffers
        self._note_size()

    def shed(self) -> None:
        self._cluster.tasks.spawn(self._send_early())

    async def add(self, cells: Cells) -> None:
        """If this raises the error of an earlier batch, these cells were not added."""
        await self._add(cells, BUFFER_BYTES)

    async def load(self, cells: Cells) -> None:
        """Like `add`, but batches are only as large as needed to hide the round-trip time."""
        await self._add(cells, min(BUFFER_BYTES, int((self._quickest or 0) * LOAD_BYTES_PER_SECOND)))

    async def flush(self) -> None:
        """Send everything, and make it durable unless it skips the log."""
        async with self._lock:
            if self._buffer:
                await self._send()
            await self._await_batch()
            for ticket in sorted(self._unsynced):
                try:
                    await self._sync(ticket)
                except HypercellError as error:
                    if error.code is Code.WRITE_IN_DOUBT:  # after any other failure, the next flush has to try again
                        self._unsynced.remove(ticket)
                    raise
                self._unsynced.remove(ticket)

    async def close(self) -> None:
        """Drop what is buffered, and wait for the batch in flight."""
        self._buffer, self._size = [], 0
        self._note_size()
        if self._sending:
            await asyncio.wait([self._sending])

    async def _add(self, cells: Cells, most_bytes: int) -> None:
        async with self._lock:
            if self._buffer and (self._size > most_bytes or cells.families is not self._buffer[0].families):
                await self._send()
            self._buffer.append(cells)
            self._size += len(cells.packed)
            self._note_size()
        if self._buffers and self._buffers.is_full:
            await self._send_early()
            if self._sending:
                await asyncio.wait([self._sending])

    async def _send_early(self) -> None:
        """Send the buffer now. If an earlier batch failed, leave its error for the next caller."""
        async with self._lock:
            if self._sending:
                await asyncio.wait([self._sending])
            if not (self._sending and self._sending.exception()):
                await self._send()

    def _note_size(self) -> None:
        if self._buffers:
            self._buffers.note(self, self._size + self._sending_size, can_shed=self._size > 0)

    async def _send(self) -> None:
        await self._await_batch()
        if self._buffer:
            batch = Cells(b"".join(cells.packed for cells in self._buffer), self._buffer[0].families)
            self._buffer, self._size, self._sending_size = [], 0, self._size
            self._note_size()
            self._sending = self._queue.submit(batch, self._unsynced)
            self._sending.add_done_callback(partial(self._sent, time.monotonic()))

    def _sent(self, began: float, sending: asyncio.Future[None]) -> None:
        dismiss(sending)
        self._sending_size = 0
        self._note_size()
        seconds = time.monotonic() - began
        self._quickest = min(seconds, self._quickest or seconds)

    async def _await_batch(self) -> None:
        if sending := self._sending:
            await asyncio.wait([sending])
            self._sending = None
            sending.result()

    async def _sync(self, ticket: str) -> None:
        backoff = Backoff(self._cluster.timeout)
        while server := self._cluster.servers.live.get(ticket):
            try:
                await server.channel.call(SyncLog(ticket), backoff.attempt_timeout)
                return
            except Unavailable as error:
                await backoff.pause(error)
            except HypercellError as error:
                if error.code is not Code.WRITE_IN_DOUBT:
                    raise
                break  # a newer incarnation answered on its port
        if not await self._cluster.retry(partial(shut_down_cleanly, self._cluster.catalog, ticket)):
            raise HypercellError(Code.WRITE_IN_DOUBT, f"the server {ticket} ended before it had synced its log")
