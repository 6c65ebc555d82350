"""Fetches the blocks that cursors wait for, reading further ahead the longer a cursor goes straight on."""

from __future__ import annotations

from dataclasses import dataclass

from hypercell.kernels.blockreader import Block, StoreCursor
from rangeserver.store import format
from rangeserver.store.cellstore import CellStore


@dataclass(slots=True)
class _Run:
    """Neighbouring blocks of one store, as they are in the file."""

    blocks: range
    offset: int
    data: memoryview


class Feeder:
    """Holds at most `read_ahead` bytes, or one block, for each store."""

    def __init__(self, read_ahead: int) -> None:
        self._read_ahead = read_ahead
        self._runs: dict[CellStore, _Run] = {}

    def holds(self, store: CellStore, number: int) -> bool:
        return store in self._runs and number in self._runs[store].blocks

    async def fetch(self, store: CellStore, number: int) -> None:
        if self.holds(store, number):
            return
        before = self._runs.get(store)
        goal = min(4 * len(before.data), self._read_ahead) if before and before.blocks.stop == number else 0
        first, end = store.extent(number), number + 1
        size = first.size
        while end < store.index.count and end not in store.blocks and size + store.extent(end).size <= goal:
            size += store.extent(end).size
            end += 1
        self._runs[store] = _Run(range(number, end), first.offset, memoryview(await store.read(first.offset, size)))

    def decode(self, store: CellStore, number: int) -> Block:
        """Decode a block that it `holds`. This may run on any thread."""
        run, extent = self._runs[store], store.extent(number)
        at = extent.offset - run.offset
        with store.noting_damage():
            return format.decode_block(store.path, run.data[at : at + extent.size], extent)

    def try_feed(self, cursor: StoreCursor) -> bool:
        if held := self.holds(cursor.store, cursor.needs):
            cursor.feed(self.decode(cursor.store, cursor.needs))
        return held
