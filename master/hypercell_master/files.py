"""Reads and writes stored files for backups and repairs, since clients cannot reach a DFS broker."""

from __future__ import annotations

import asyncio
from contextlib import closing
from weakref import WeakValueDictionary

from msgspec.structs import replace

from hypercell.catalog import records
from hypercell.catalog.connection import Replace
from hypercell.catalog.records import LogRecord
from hypercell.model.errors import Code, HypercellError
from hypercell.model.ranges import STORES, origin_of
from hypercell.storage.interface import FileWriter
from hypercell_idl import backup as calls
from hypercell_master.context import Context
from hypercell_master.views import Views

MAX_UNFINISHED_FILES = 32  # past it, the upload that has been idle longest is aborted


class Files:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._storage = context.storage
        self._unfinished: dict[str, tuple[FileWriter, int]] = {}  # with its size so far
        self._turns = WeakValueDictionary[str, asyncio.Lock]()

    async def listing(self, call: calls.ListStores) -> list[str]:
        return await self._storage.list_files(STORES)

    async def read(self, call: calls.ReadStore) -> bytes:
        with closing(await self._storage.open(_store(call.path))) as reader:
            return await reader.read(call.offset, call.size)

    async def write(self, call: calls.WriteStore) -> bool:
        async with self._turns.setdefault(_store(call.path), asyncio.Lock()):
            writer, size = self._unfinished.pop(call.path, (None, 0))
            if writer and size != call.offset:
                await writer.abort()
            if call.offset == 0:
                await self._storage.delete([call.path])
                writer = await self._storage.create(call.path)
            elif writer is None or size != call.offset:
                return False
            await writer.append(call.data)
            if call.is_last:
                await writer.finish()
            else:
                self._unfinished[call.path] = writer, call.offset + len(call.data)
        if len(self._unfinished) > MAX_UNFINISHED_FILES:
            await self._unfinished.pop(next(iter(self._unfinished)))[0].abort()
        return True

    async def shorten_log(self, call: calls.ShortenLog, views: Views) -> None:
        """A table and its views may lose different writes, so those views are built anew."""
        node, flaw = records.log_node(call.log), call.flaw
        stored = await self._context.catalog.get(node, LogRecord)
        if stored is None or (ends := stored.record.ends) is None:
            raise HypercellError(Code.INVALID_OPERATION, f"the log {call.log} is not waiting for a recovery")
        kept = {segment: end for segment, end in ends.items() if segment < flaw.segment}
        if flaw.sound_bytes and flaw.segment in ends:
            kept[flaw.segment] = min(flaw.sound_bytes, ends[flaw.segment])
        shortened = replace(stored.record, ends=kept, synced=(0, 0))
        await views.rebuild_with([Replace(node, shortened, stored.version)], lambda range, _: range.log == call.log)


def _store(path: str) -> str:
    if origin_of(path) is None:
        raise HypercellError(Code.INVALID_ARGUMENT, f"{path!r} is not the path of a cell store")
    return path
