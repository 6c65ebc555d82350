"""The changes of one range between two flushes, in memory."""

from __future__ import annotations

import mmap
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter

from hypercell.model.limits import MIB
from hypercell_rangeserver.changes import format
from hypercell_rangeserver.changes.format import Encoded, Entries

ENTRY_OVERHEAD_BYTES = 128  # Python's objects, for each entry or block
PLAIN_BYTES = 4 * MIB  # the newest changes stay as entries, for the readers that keep up
SLAB_BYTES = 32 * MIB  # of address space for blocks; it takes memory as it fills
SLAB_OVERHEAD_BYTES = 2 * MIB  # the huge page that it has begun

_last_revision = attrgetter("last_revision")


class ChangeBuffer:
    """Log entries in revision order. The oldest may have been replaced by the blocks that their change file will hold.

    Encoding them early leaves the flush little to do. It also lets later entries reuse their heap memory, so the event
    loop touches no fresh page. The blocks lie on huge pages, which another thread touches first.
    """

    def __init__(self) -> None:
        self.memory = 0
        self.last_revision = 0
        self._blocks: list[Encoded] = []
        self._entries: list[bytes] = []  # the cells of each entry after those
        self._revisions: list[int] = []  # the last of each entry
        self._offsets = [0]  # a running total of their bytes, before each entry and after the last
        self._room = memoryview(b"")  # the rest of the newest slab

    @property
    def has_block_to_encode(self) -> bool:
        return self._offsets[-1] - self._offsets[0] >= PLAIN_BYTES + format.BLOCK_BYTES

    def add(self, cells: bytes, last_revision: int) -> None:
        self._entries.append(cells)
        self._revisions.append(last_revision)
        self._offsets.append(self._offsets[-1] + len(cells))
        self.last_revision = last_revision
        self.memory += len(cells) + ENTRY_OVERHEAD_BYTES

    def next_to_encode(self) -> tuple[Entries, memoryview]:
        """Return the oldest entries, and room for their block. Pass that to `add_block` before the next call."""
        entries = self._entries_from(0)
        if (size := entries.size) > len(self._room):
            self._room = _new_slab(max(size, SLAB_BYTES))
        return entries, self._room[:size]

    def add_block(self, block: Encoded) -> None:
        count = bisect_right(self._revisions, block.last_revision)
        del self._entries[:count], self._revisions[:count], self._offsets[:count]
        starts_slab = not self._blocks or self._blocks[-1].data.obj is not block.data.obj
        self._blocks.append(block)
        self._room = self._room[len(block.data) :]
        self.memory += len(block.data) + starts_slab * SLAB_OVERHEAD_BYTES + ENTRY_OVERHEAD_BYTES
        self.memory -= block.cell_bytes + count * ENTRY_OVERHEAD_BYTES

    def plain_after(self, revision: int, most_bytes: int) -> list[bytes] | None:
        """Return the entries after a revision, or None if some are in a block, or if they take more than this."""
        first = bisect_right(self._revisions, revision)
        is_encoded = bool(self._blocks) and revision < self._blocks[-1].last_revision
        return None if is_encoded or self._offsets[-1] - self._offsets[first] > most_bytes else self._entries[first:]

    def runs_after(self, revision: int) -> Iterator[Entries | Encoded]:
        """Yield the changes after a revision, a block at a time. An encoded block may start with earlier ones."""
        while revision < self.last_revision:
            at = bisect_right(self._blocks, revision, key=_last_revision)
            is_encoded = at < len(self._blocks)
            run = self._blocks[at] if is_encoded else self._entries_from(bisect_right(self._revisions, revision))
            revision = run.last_revision
            yield run

    def _entries_from(self, first: int) -> Entries:
        end = bisect_left(self._offsets, self._offsets[first] + format.BLOCK_BYTES, first + 1, len(self._entries))
        return Entries(self._entries[first:end], self._revisions[end - 1])


def _new_slab(size: int) -> memoryview:
    """It is unmapped once no view of it is left."""
    slab = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    with suppress(OSError):  # only a hint
        slab.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(slab)
