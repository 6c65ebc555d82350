"""The block cache: decoded blocks, in the part of the memory budget that cell caches and indexes leave free."""

from __future__ import annotations

from collections import OrderedDict
from enum import Enum, auto

from hypercell.model.limits import MIB
from hypercell_rangeserver.engine.kernels.blockreader import Block

BLOCK_OVERHEAD_BYTES = 512  # the Python object, and its entries in the cache's dicts
HEAP_WASTE = 1.3  # allows for heap fragmentation: blocks outlive the buffers around them
BULK_SHARE = 0.2  # the fraction of the capacity that long scans can take from other reads
PASSING_BYTES = 32 * MIB

Blocks = dict[int, Block]  # one store's cached blocks, by number; its cursors look here without calling Python


class Use(Enum):
    """Why a block was read, from the lowest cache priority to the highest."""

    PASSING = auto()  # by a long scan, for the first time
    BULK = auto()  # by a long scan, again
    ORDINARY = auto()
    IN_MEMORY = auto()


class _Queue(OrderedDict[tuple[int, int], Blocks]):
    """Blocks in eviction order, keyed by (id of their store's `Blocks`, block number)."""

    size = 0

    def push(self, blocks: Blocks, number: int) -> None:
        self[id(blocks), number] = blocks
        self.size += weight(blocks[number])

    def remove(self, blocks: Blocks, number: int) -> None:
        if self.pop((id(blocks), number), None) is not None:
            self.size -= weight(blocks[number])


class BlockCache:
    """Evicts by second chance (CLOCK): a block that was read again since its last turn is requeued.

    Blocks of long scans have their own queues and are evicted first, unless another kind of read has used them. A first
    scan keeps only its latest PASSING_BYTES, because faulting in fresh memory costs more than reading a block again.
    Blocks of IN_MEMORY groups are evicted last.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._queues = {use: _Queue() for use in Use}
        self._passing, self._bulk, self._ordinary, self._in_memory = self._queues.values()

    @property
    def size(self) -> int:
        return self._passing.size + self._bulk.size + self._ordinary.size + self._in_memory.size

    @property
    def has_room_in_memory(self) -> bool:
        """Whether there is room to preload more IN_MEMORY blocks."""
        return self._in_memory.size < self._capacity // 2

    @property
    def is_half_empty(self) -> bool:
        return self.size < self._capacity // 2

    def can_keep_passing(self, size: int) -> bool:
        """Whether this much read-ahead is likely to stay cached until the scan reaches it, despite other scans."""
        return 2 * size <= min(PASSING_BYTES, BULK_SHARE * self._capacity)

    def add(self, blocks: Blocks, number: int, block: Block, use: Use) -> None:
        if number not in blocks:
            blocks[number] = block
            self._queues[use].push(blocks, number)
            while self._passing.size > PASSING_BYTES:
                self._evict_or_requeue(self._passing)
            self.resize(self._capacity)

    def remove_all(self, blocks: Blocks) -> list[Block]:
        for queue in self._queues.values():
            for number in blocks if queue else ():
                queue.remove(blocks, number)
        removed = list(blocks.values())
        blocks.clear()
        return removed

    def resize(self, capacity: int) -> int:
        """Return how many bytes were evicted."""
        self._capacity, before = max(capacity, 0), self.size
        if before <= self._capacity:
            return 0
        while self.size > self._capacity:
            self._evict_or_requeue(self._queue_to_evict())
        return before - self.size

    def _queue_to_evict(self) -> _Queue:
        if self._passing.size + self._bulk.size > BULK_SHARE * self._capacity:
            return self._bulk or self._passing
        return self._ordinary or self._bulk or self._passing or self._in_memory

    def _evict_or_requeue(self, queue: _Queue) -> None:
        (_, number), blocks = next(iter(queue.items()))
        queue.remove(blocks, number)
        if blocks[number].used:
            blocks[number].used = False
            (queue if queue is self._in_memory else self._ordinary).push(blocks, number)
        else:
            del blocks[number]


def weight(block: Block) -> int:
    return int(HEAP_WASTE * block.memory) + BLOCK_OVERHEAD_BYTES
