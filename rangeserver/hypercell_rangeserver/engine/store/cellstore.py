"""An open cell store."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

from hypercell.metrics.totals import total
from hypercell.model.errors import Code, Corrupt, HypercellError, Unavailable
from hypercell.model.ranges import StoreFile
from hypercell.storage.interface import FileReader, Storage
from hypercell_idl.metrics import Lookups
from hypercell_rangeserver.engine.blockcache import Blocks, Use, weight
from hypercell_rangeserver.engine.kernels.blockbuilder import PLACE_SHIFT
from hypercell_rangeserver.engine.kernels.blockreader import Block, BlockIndex, StoreCursor
from hypercell_rangeserver.engine.kernels.hits import StoreHits
from hypercell_rangeserver.engine.kernels.row_store import RowIndex, StoreSource
from hypercell_rangeserver.engine.memory import Memory
from hypercell_rangeserver.engine.range_tombstones import RangeTombstones
from hypercell_rangeserver.engine.store import format
from hypercell_rangeserver.engine.store.format import EXTENT, Extent, TermPage
from hypercell_rangeserver.engine.store.term_directory import TermDirectory


class CellStore:
    """The index is loaded lazily, so damage fails only the reads that need this file."""

    index: BlockIndex  # once `loaded`
    cells: int

    def __init__(self, file: StoreFile, in_memory: bool, storage: Storage, memory: Memory) -> None:
        self.path = file.path
        self.indexes = file.indexes
        self.first_revision, self.last_revision = file.first_revision, file.last_revision
        self.range_tombstones: RangeTombstones | None = None  # once `loaded`, if it has any
        self.in_memory = in_memory
        self.loaded = False
        self.closed = False
        self.damaged = False  # whether a read has met damage
        self.failed_read: tuple[int, int, HypercellError] | None = None  # (offset, size, error), until a retry works
        self.blocks: Blocks = {}
        self.reading_ahead: dict[int, asyncio.Task[None]] = {}  # by the first block of each run
        self.missed_bytes = 0  # of cells, in the blocks that short reads have had to load
        self.large_blocks = memory.large_blocks
        self._tail = file.index_offset, file.size - file.index_offset
        self._storage = storage
        self._memory = memory
        self._reader: FileReader | None = None
        self._extents = b""
        self._scanned = bytearray()  # for each block, whether a long scan has read it
        self._damaged_blocks: list[int] = []
        self._terms_offset = 0
        self._term_pages: tuple[TermPage, ...] = ()
        self._term_counts: tuple[int, ...] = ()
        self._loading: asyncio.Event | None = None

    async def load(self) -> None:
        while self._loading:  # not a lock, which would wake only one waiter per event loop iteration
            await self._loading.wait()
        if self.loaded:
            return
        self._loading = asyncio.Event()
        try:
            with self.noting_damage():
                index = format.decode_tail(self.path, await self.read(*self._tail))
                self.index = format.block_index(self.path, index, self._tail[0])
        finally:
            self._loading.set()
            self._loading = None
        if index.deleted_rows:
            self.range_tombstones = RangeTombstones.of_store([*index.deleted_rows], self.first_revision)
        self._terms_offset, self._term_pages = index.terms_offset, index.term_pages
        self.cells, self._term_counts = index.cells, index.term_counts
        self._extents, self._scanned, self.loaded = index.extents, bytearray(self.index.count), True
        self._memory.charge(indexes=self._tail[1])

    @contextmanager
    def noting_damage(self, block: int | None = None) -> Iterator[None]:
        try:
            yield
        except Corrupt:
            if block is not None and block not in self._damaged_blocks:
                self._damaged_blocks.append(block)
            self.damaged = True
            raise

    def is_damaged_in(self, start: bytes, end: bytes) -> bool:
        """Whether a read has found damage in a part of the file that the rows in (start, end] need."""
        if not self.loaded:
            return self.damaged
        return any(block in self.blocks_of(start, end) for block in self._damaged_blocks)

    def close(self) -> None:
        self.closed = True
        self._memory.drop_blocks(self.blocks)
        self._memory.charge(indexes=-self._tail[1] if self.loaded else 0)
        if self._reader:
            self._reader.close()

    def reopen(self) -> None:
        """Reopen the file on the next read, after a repair has replaced it."""
        reader, self._reader, self.damaged = self._reader, None, False
        self._damaged_blocks = []
        if reader:
            reader.close()

    @property
    def memory(self) -> int:
        return self._tail[1] + sum(map(weight, self.blocks.values())) if self.loaded else 0

    @property
    def lookups(self) -> Lookups:
        if not self.loaded:
            return Lookups()
        return Lookups(self.index.block_hits, self.index.block_misses, self.index.bloom_checks, self.index.bloom_skips)

    def cursor(self, counted: bool = True, is_bulk: bool = False, only_row: bytes = b"") -> StoreCursor:
        return StoreCursor(self, self.index, self.blocks, counted, is_bulk, only_row)

    def row_source(self, counted: bool = True, is_bulk: bool = False) -> StoreSource:
        """The `cursor` of a typed table."""
        return StoreSource(self, self._row_index, self.blocks, counted, is_bulk)

    @cached_property
    def _row_index(self) -> RowIndex:
        return RowIndex(self.index)

    def extent(self, block: int) -> Extent:
        return Extent(*EXTENT.unpack_from(self._extents, block * EXTENT.size))

    def blocks_of(self, start: bytes, end: bytes) -> range:
        """Return the blocks that may hold rows in (start, end]."""
        return range(self.index.find(start + b"\0"), min(self.index.find(end + b"\0") + 1, self.index.count))

    def largest_block(self, start: bytes, end: bytes) -> int:
        """Return the bytes of cells in the largest of `blocks_of`."""
        blocks = self.blocks_of(start, end)
        extents = memoryview(self._extents)[blocks.start * EXTENT.size : blocks.stop * EXTENT.size]
        return max((cell_bytes for _, _, _, cell_bytes in EXTENT.iter_unpack(extents)), default=0)

    async def hits_of(self, term: bytes, exact: bool, start: bytes, most_bytes: int) -> StoreHits | None:
        """Look a term or a prefix up, from the block of the row `start` on. None if that reads over `most_bytes`."""
        reach = None if exact else len(term)
        pages = [page for page in self._term_pages if page.first[:reach] <= term <= page.last]
        if sum(page.size for page in pages) > most_bytes:
            return None
        hits = StoreHits(self.index.find(start) << PLACE_SHIFT)
        for page in pages:
            data = await self.read(self._terms_offset + page.offset, page.size)
            format.add_hits(self.path, data, page, term, exact, hits)
        return hits

    @cached_property
    def terms(self) -> TermDirectory:
        """Of a typed table's store, once it is loaded."""
        if len(self._term_counts) != len(self._term_pages):
            raise format.damage(self.path, "its term pages have no counts")
        return TermDirectory(self._term_pages, self._term_counts)

    async def add_hits_between(self, pages: Sequence[TermPage], low: bytes, high: bytes, hits: StoreHits) -> None:
        """`pages` are from `terms`, and are read at once."""
        start = pages[0].offset
        data = await self.read(self._terms_offset + start, max(pages[-1].offset + pages[-1].size - start, 0))
        for page in pages:
            own = data[page.offset - start : page.offset - start + page.size]
            format.add_hits_between(self.path, own, page, low, high, hits)

    def keep(self, number: int, block: Block, is_bulk: bool) -> None:
        use = Use.IN_MEMORY if self.in_memory else Use.ORDINARY
        if is_bulk and not self.in_memory:
            use = Use.BULK if self._scanned[number] else Use.PASSING
            self._scanned[number] = True
        if not self.closed:
            self._memory.blocks.add(self.blocks, number, block, use)

    async def read(self, offset: int, size: int) -> bytes:
        """Raise Unavailable if the store was replaced: its file may be deleted at any time, so the caller retries."""
        try:
            if not self.closed:
                data = await (self._reader or await self._open()).read(offset, size)
        except HypercellError as error:
            if error.code is Code.STORAGE_FAILED:
                self.failed_read = offset, size, error
            if not self.closed:
                is_missing = error.code is Code.FILE_NOT_FOUND
                raise (format.damage(self.path, "it is missing") if is_missing else error) from None
        if self.closed:
            raise Unavailable(Code.BUSY, f"the cell store {self.path} was replaced")
        return data

    async def retry_failed_read(self) -> None:
        if failed := self.failed_read:
            with suppress(HypercellError):
                await self.read(*failed[:2])
            if self.failed_read is failed:
                self.failed_read = None

    async def _open(self) -> FileReader:
        reader = await self._storage.open(self.path)
        if self.closed:
            reader.close()
            raise Unavailable(Code.BUSY, f"the cell store {self.path} was replaced")
        if self._reader:  # another read opened it meanwhile
            reader.close()
        else:
            self._reader = reader
        return self._reader


class OpenStores:
    """Reference-counts open stores. The halves of a split share their parent's, with indexes and cached blocks."""

    def __init__(self, storage: Storage, memory: Memory) -> None:
        self._storage = storage
        self._memory = memory
        self._open: dict[str, tuple[CellStore, int]] = {}
        self._past_lookups = Lookups()

    def lookups(self) -> Lookups:
        return total(Lookups, [self._past_lookups, *(store.lookups for store, _ in self._open.values())])

    def troubles(self) -> list[str]:
        stores = [store for store, _ in self._open.values()]
        damaged = [f"the cell store {store.path} is damaged" for store in stores if store.damaged]
        return sorted(damaged + [f"a read failed: {store.failed_read[2]}" for store in stores if store.failed_read])

    async def retry_failed_reads(self) -> None:
        for store, _ in list(self._open.values()):
            await store.retry_failed_read()

    def acquire(self, file: StoreFile, in_memory: bool) -> CellStore:
        store, users = self._open.get(file.path) or (CellStore(file, in_memory, self._storage, self._memory), 0)
        self._open[file.path] = store, users + 1
        return store

    def reopen(self, path: str) -> None:
        if path in self._open:
            self._open[path][0].reopen()

    def release(self, store: CellStore) -> None:
        _, users = self._open.pop(store.path)
        if users > 1:
            self._open[store.path] = store, users - 1
        else:
            self._past_lookups = total(Lookups, [self._past_lookups, store.lookups])
            store.close()
