"""Decoded blocks, within whatever part of the memory budget the cell caches and indexes leave."""

from __future__ import annotations

from collections import OrderedDict

from hypercell.kernels.blockreader import Block

BLOCK_OVERHEAD_BYTES = 12 * 1024  # Arrow's objects for the eight columns of a block, as measured
HEAP_WASTE = 1.3  # blocks outlive the buffers around them, and leave holes that the system counts as ours

Blocks = dict[int, Block]  # one store's cached blocks, by number; its cursors look here without calling Python


def weight(block: Block) -> int:
    return int(HEAP_WASTE * block.memory) + BLOCK_OVERHEAD_BYTES


class BlockCache:
    """Evicts by second chance: a block that was read again since it was last considered stays a round longer.

    The blocks of IN_MEMORY groups go only when no others are left.
    """

    def __init__(self, capacity: int) -> None:
        self.size = 0
        self._capacity = capacity
        self._ordinary: OrderedDict[tuple[int, int], Blocks] = OrderedDict()
        self._in_memory: OrderedDict[tuple[int, int], Blocks] = OrderedDict()
        self._in_memory_size = 0

    @property
    def has_room_in_memory(self) -> bool:
        """Whether to load more IN_MEMORY blocks before they are asked for."""
        return self._in_memory_size < self._capacity // 2

    def add(self, blocks: Blocks, number: int, block: Block, in_memory: bool) -> None:
        if number not in blocks:
            blocks[number] = block
            (self._in_memory if in_memory else self._ordinary)[id(blocks), number] = blocks
            self._account(block, in_memory, 1)
            self.resize(self._capacity)

    def remove_all(self, blocks: Blocks, in_memory: bool) -> None:
        for number, block in blocks.items():
            del (self._in_memory if in_memory else self._ordinary)[id(blocks), number]
            self._account(block, in_memory, -1)
        blocks.clear()

    def resize(self, capacity: int) -> None:
        self._capacity = capacity
        while self.size > max(capacity, 0):
            queue = self._ordinary or self._in_memory
            key, blocks = queue.popitem(last=False)
            block = blocks[key[1]]
            if block.used:
                block.used = False
                queue[key] = blocks
            else:
                del blocks[key[1]]
                self._account(block, queue is self._in_memory, -1)

    def _account(self, block: Block, in_memory: bool, sign: int) -> None:
        size = sign * weight(block)
        self.size += size
        self._in_memory_size += size if in_memory else 0
