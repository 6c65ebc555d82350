"""Decodes and packs the cells of a write, within the broker's memory budget.

The ranges that a call writes to are known only once it has been read. So calls to a stuck range could fill the budget
for requests, and block all other large calls. To prevent that, they wait here, and spill to disk if others need their
memory.
"""

from __future__ import annotations

import asyncio
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from typing import IO

from hypercell.client.table import Table
from hypercell.model.cells import Cells
from hypercell.model.errors import Code, HypercellError
from hypercell.model.kernels.packing import Packer, SchemaMismatch
from hypercell.runtime.budget import FREE_BYTES, Budget, Claim
from hypercell_thriftbroker.kernels.thrift_decode import SentCells

UNCOUNTED_GROWTH = 2  # packed cells replace their frame, and need no larger claim up to this * its size
POLL_SECONDS = 0.1

_BAD_CELL = {Code.BAD_KEY, Code.BAD_VALUE}


class Intake:
    """Call `pack`, perhaps `wait_for_ranges`, and then `take` or `hand_to`.

    The first two may wait for memory, so the caller must hold no lock for which another call could be waiting.
    """

    _table: Table

    def __init__(self, sent: SentCells, request: Claim, spool: Budget) -> None:
        self.sent = sent
        self._request = request
        self._spool = spool
        self._packed = b""
        self._refusal: HypercellError | None = None  # of the cell at which packing stopped

    async def pack(self, table: Table, skip_unknown: bool = False) -> None:
        """Pack the cells. A serialized buffer names a row once for many cells, so they may need a larger claim."""
        self._table = table
        await self._pack(skip_unknown)
        while (size := len(self._packed)) > UNCOUNTED_GROWTH * self._request.size and not self._request.try_hold(size):
            self._packed = b""
            await self._request.hold(size)
            await self._pack(skip_unknown)
        self.sent.discard()

    async def wait_for_ranges(self) -> None:
        """Wait while earlier writes to the cells' ranges are stuck."""
        if self._request.size <= FREE_BYTES or not (is_held_up := self._table.obstacle_to(self._packed)):
            return
        with Claim(self._spool) as on_disk, ExitStack() as files:
            while is_held_up() and not (self._request.is_in_the_way and on_disk.try_hold(len(self._packed))):
                await asyncio.sleep(POLL_SECONDS)
            file = await self._move_to_disk(files) if is_held_up() else None
            while is_held_up():
                await asyncio.sleep(POLL_SECONDS)
            if file:
                await self._request.hold(on_disk.size)
                await self._read_back(file)

    def take(self) -> Cells:
        """Return all the cells, or refuse them all."""
        if self._refusal:
            raise self._refusal
        return Cells(self._packed, self._families)

    async def hand_to(self, take: Callable[[Cells], Awaitable[None]]) -> None:
        """As in Hypertable, a mutator gets the cells before a bad one, and not the rest."""
        if self._packed:
            await take(Cells(self._packed, self._families))
        if self._refusal:
            raise self._refusal

    async def _pack(self, skip_unknown: bool) -> None:
        if isinstance(self._pack_once(False), SchemaMismatch):  # the cached schema may be stale
            self._packed = b""
            await self._table.refresh()
            self._pack_once(skip_unknown)

    def _pack_once(self, skip_unknown: bool) -> HypercellError | None:
        self._families, self._refusal = self._table.families, None
        packer = Packer(self._families)
        try:
            self.sent.pack(packer, skip_unknown)
        except HypercellError as error:
            self._refusal = error.with_traceback(None)
        self._packed = packer.take() if self._refusal is None or self._refusal.code in _BAD_CELL else b""
        return self._refusal

    async def _move_to_disk(self, files: ExitStack) -> IO[bytes] | None:
        """If the disk has no room, the cells stay in memory."""
        with suppress(OSError):
            file = files.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115 - the stack closes it
            if await asyncio.to_thread(file.write, self._packed) == len(self._packed):
                self._packed = b""
                self._request.release()
                return file
        files.close()
        return None

    async def _read_back(self, file: IO[bytes]) -> None:
        try:
            file.seek(0)
            self._packed = await asyncio.to_thread(file.read)
        except OSError as error:
            cause = f"the cells waited in a temporary file, which cannot be read: {error}; none was written"
            raise HypercellError(Code.STORAGE_FAILED, cause) from error
