"""Writes one change file."""

from __future__ import annotations

import asyncio

from hypercell.model.limits import MIB
from hypercell.model.ranges import ChangeFile
from hypercell.storage.interface import FileWriter
from hypercell_rangeserver.changes import format
from hypercell_rangeserver.changes.format import Block, Encoded, Entries

APPEND_BYTES = 2 * MIB  # an append through the broker blocks the event loop while it is copied


class ChangeFileWriter:
    def __init__(self, path: str, file: FileWriter) -> None:
        self._path = path
        self._file = file
        self._blocks: list[Block] = []
        self._size = 0
        self._entries: list[bytes] = []  # of the next block
        self._entry_bytes = 0
        self._last_revision = 0

    async def add(self, run: Entries | Encoded) -> None:
        """The cells of a run all go into one block."""
        if isinstance(run, Encoded):
            await self._end_block()
            await self._append(run)
        else:
            self._entries += run.cells
            self._entry_bytes += run.size
        self._last_revision = run.last_revision
        if self._entry_bytes >= format.BLOCK_BYTES:
            await self._end_block()

    async def finish(self) -> ChangeFile:
        """Return the file, durable but not yet committed."""
        await self._end_block()
        await self._file.append(index := format.encode_index(self._blocks))
        await self._file.finish()
        return ChangeFile(self._path, self._size + len(index), self._size, self._last_revision)

    async def _end_block(self) -> None:
        if self._entry_bytes:
            await self._append(await asyncio.to_thread(self._encode))
        self._entries, self._entry_bytes = [], 0

    def _encode(self) -> Encoded:
        return Entries(self._entries, self._last_revision).encoded(memoryview(bytearray(self._entry_bytes)))

    async def _append(self, block: Encoded) -> None:
        for start in range(0, len(block.data), APPEND_BYTES):
            await self._file.append(block.data[start : start + APPEND_BYTES])
        self._blocks.append(block.at(self._size))
        self._size += len(block.data)
