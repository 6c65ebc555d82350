"""Fetches blocks for cursors, with read-ahead that grows while a cursor reads sequentially."""

from __future__ import annotations

from typing import NamedTuple

from hypercell.runtime.budget import Claim
from hypercell_rangeserver.engine.kernels.blockreader import Block
from hypercell_rangeserver.engine.store import format
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.engine.store.format import Extent


class Run(NamedTuple):
    """Neighbouring blocks of one store, as they are in the file."""

    store: CellStore
    first: int
    extents: list[Extent]
    data: bytes
    cell_bytes: int

    def decode(self) -> list[Block]:
        """Return the blocks before any damaged one, and at least the first. This may run on any thread."""
        with self.store.noting_damage(self.first):
            return format.decode_run(self.store.path, self.data, self.extents)


class Feeder:
    """A run has at most `read_ahead` bytes of cells, or is one block.

    Unless the reader `is_bulk`, a run is also no longer than what has been read sequentially just before it.
    """

    def __init__(self, read_ahead: int, is_bulk: bool = False, claim: Claim | None = None) -> None:
        """`claim` reserves memory for a reader that holds one block of each store."""
        self.is_bulk = is_bulk
        self.claim = claim
        self.large: dict[CellStore, int] = {}  # the size of each store's latest large block
        self._read_ahead = read_ahead
        self._sequential: dict[CellStore, tuple[int, int]] = {}  # (next block, bytes read sequentially)

    def has_read(self, store: CellStore) -> bool:
        return store in self._sequential

    async def fetch(self, store: CellStore, number: int) -> Run:
        following, sequential = self._sequential.get(store, (number, self._read_ahead if self.is_bulk else 0))
        sequential = sequential if following == number else 0
        extents, goal = [store.extent(number)], min(sequential, self._read_ahead)
        size, cell_bytes = extents[0].size, extents[0].cell_bytes
        while cell_bytes < goal and (after := number + len(extents)) < store.index.count and after not in store.blocks:
            extent = store.extent(after)
            if cell_bytes + extent.cell_bytes > goal:
                break
            extents.append(extent)
            size, cell_bytes = size + extent.size, cell_bytes + extent.cell_bytes
        self._sequential[store] = number + len(extents), sequential + cell_bytes
        return Run(store, number, extents, await store.read(extents[0].offset, size), cell_bytes)
