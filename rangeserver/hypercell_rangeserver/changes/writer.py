"""Writes one change file."""

from __future__ import annotations

import asyncio

from hypercell.model.limits import MIB
from hypercell.model.ranges import ChangeFile
from hypercell.storage.interface import FileWriter
from hypercell_rangeserver.changes import format
from hypercell_rangeserver.changes.format import Block

BLOCK_BYTES = MIB  # of cells; a block ends with the log entry that reaches this


class ChangeFileWriter:
    def __init__(self, path: str, file: FileWriter) -> None:
        self._path = path
        self._file = file
        self._blocks: list[Block] = []
        self._size = 0
        self._entries: list[bytes] = []  # of the next block
        self._entry_bytes = 0
        self._last_revision = 0

    async def add(self, entries: list[bytes], last_revision: int) -> None:
        """Add the cells of whole log entries, which end at or before `last_revision`. They go into one block."""
        self._entries += entries
        self._entry_bytes += sum(map(len, entries))
        self._last_revision = last_revision
        if self._entry_bytes >= BLOCK_BYTES:
            await self._end_block()

    async def finish(self) -> ChangeFile:
        """Return the file, durable but not yet committed."""
        await self._end_block()
        await self._file.append(index := format.encode_index(self._blocks))
        await self._file.finish()
        return ChangeFile(self._path, self._size + len(index), self._size, self._last_revision)

    async def _end_block(self) -> None:
        if self._entry_bytes:
            data, block = await asyncio.to_thread(self._encode)
            for start in range(0, len(data), 2 * BLOCK_BYTES):  # an append blocks the event loop while it is copied
                await self._file.append(data[start : start + 2 * BLOCK_BYTES])
            self._blocks.append(block)
            self._size += len(data)
        self._entries, self._entry_bytes = [], 0

    def _encode(self) -> tuple[bytes, Block]:
        return format.encode_block(b"".join(self._entries), self._size, self._last_revision)
