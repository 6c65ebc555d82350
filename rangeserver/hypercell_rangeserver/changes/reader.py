"""Reads and verifies change files."""

from __future__ import annotations

import asyncio
from contextlib import closing

from xxhash import xxh3_128

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import KIB
from hypercell.model.ranges import ChangeFile
from hypercell.storage.interface import Storage
from hypercell_rangeserver.changes import format
from hypercell_rangeserver.changes.format import Block

CACHED_INDEXES = 256  # each takes about 200 bytes for a megabyte of cells
INLINE_BYTES = 64 * KIB  # a larger block is decoded off the event loop


class ChangeFileReader:
    """One for each server. A file is opened for each read, since a read takes a megabyte or all that is left."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._indexes: dict[str, list[Block]] = {}  # by path, least recently used first

    async def blocks(self, file: ChangeFile) -> list[Block]:
        if (blocks := self._indexes.pop(file.path, None)) is None:
            blocks = format.decode_index(file.path, await self._read_index(file), file.index_offset)
        self._indexes[file.path] = blocks
        if len(self._indexes) > CACHED_INDEXES:
            del self._indexes[next(iter(self._indexes))]
        return blocks

    async def cells(self, file: ChangeFile, block: Block) -> bytes:
        data = await self._read(file.path, block.offset, block.size)
        if block.cell_bytes <= INLINE_BYTES:
            return format.decode_block(file.path, block, data)
        return await asyncio.to_thread(format.decode_block, file.path, block, data)

    async def verify(self, file: ChangeFile) -> str:
        """Return the digest of an intact file, or raise `Corrupt`."""
        index, digest = await self._read_index(file), xxh3_128()
        for block in format.decode_index(file.path, index, file.index_offset):
            digest.update(data := await self._read(file.path, block.offset, block.size))
            await asyncio.to_thread(format.decode_block, file.path, block, data)
        digest.update(index)
        return digest.hexdigest()

    async def _read_index(self, file: ChangeFile) -> bytes:
        size = file.size - file.index_offset
        if len(data := await self._read(file.path, file.index_offset, size + 1)) != size:
            raise format.damage(file.path, f"it is {'longer' if len(data) > size else 'shorter'} than it was written")
        return data

    async def _read(self, path: str, offset: int, size: int) -> bytes:
        try:
            with closing(await self._storage.open(path)) as reader:
                return await reader.read(offset, size)
        except HypercellError as error:
            if error.code is Code.FILE_NOT_FOUND:
                raise format.damage(path, "it is missing") from None
            raise
