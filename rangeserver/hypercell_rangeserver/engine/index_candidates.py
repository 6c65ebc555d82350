"""Candidate rows from secondary indexes, in order. Data blocks are read lazily."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from hypercell.model.limits import KIB
from hypercell_idl.rangeserver import RowTest
from hypercell_rangeserver.engine.kernels.blockbuilder import PLACE_SHIFT
from hypercell_rangeserver.engine.kernels.hits import CacheHits, StoreHits
from hypercell_rangeserver.engine.kernels.terms import term_of
from hypercell_rangeserver.engine.range_tombstones import Mask
from hypercell_rangeserver.engine.read_view import ReadView
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.engine.store.feeder import Feeder
from hypercell_rangeserver.engine.store.format import damage
from hypercell_rangeserver.engine.store.loading import cached_block

# With more than these, a scan of the tested family is quicker. They also bound what one page spends on the index.
MOST_CACHE_HITS = 20_000
MOST_INDEX_BYTES = 256 * KIB  # of one store's term pages

BLOCKS_PER_PAGE = 256  # of one store; the scan then resumes after the last of them


class Source:
    """The hits of one test in one cell cache or cell store."""

    hits: CacheHits | StoreHits  # those that are not in `rows` yet
    at_limit = False  # whether it has read as many blocks as one page may

    def __init__(self, hits: CacheHits | StoreHits) -> None:
        self.hits = hits
        self.rows: list[bytes] = []  # sorted and distinct, with no gaps up to the last

    async def fill(self, start: bytes, count: int) -> None:
        """Forget the rows before `start`, and try to have `count` after it."""
        raise NotImplementedError


class CacheSource(Source):
    hits: CacheHits

    async def fill(self, start: bytes, count: int) -> None:
        del self.rows[: bisect_left(self.rows, start)]
        while self.hits and len(self.rows) < count:
            rows = self.hits.take_rows(count)
            self.rows += rows[bisect_left(rows, start) :]


class StoreSource(Source):
    hits: StoreHits

    def __init__(self, store: CellStore, hits: StoreHits, mask: Mask) -> None:
        super().__init__(hits)
        self._store = store
        self._mask = mask
        self._blocks_read = 0

    async def fill(self, start: bytes, count: int) -> None:
        del self.rows[: bisect_left(self.rows, start)]
        self.hits.take_below(self._store.index.find(start) << PLACE_SHIFT)
        while self.hits and len(self.rows) < count and not (self.at_limit and self.rows):
            if self._mask.layers and self._skip_hidden_blocks():
                continue
            rows = await self._rows_in(self.hits.first >> PLACE_SHIFT)
            self.rows += rows[bisect_right(rows, self.rows[-1]) if self.rows else bisect_left(rows, start) :]
            self._blocks_read += 1
            self.at_limit = self._blocks_read >= BLOCKS_PER_PAGE

    def _skip_hidden_blocks(self) -> bool:
        """If a range tombstone covers the block of the next hit, drop the hits of all the blocks that it covers."""
        index, number = self._store.index, self.hits.first >> PLACE_SHIFT
        if not 0 < number < index.count:
            return False
        visible = index.find(self._mask.end_of_hidden(index.last_row(number - 1)))
        return visible > number and bool(self.hits.take_below(visible << PLACE_SHIFT))

    async def _rows_in(self, number: int) -> list[bytes]:
        store, base = self._store, number << PLACE_SHIFT
        if number >= store.index.count:
            raise damage(store.path, "a secondary index points past its last block")
        block = await cached_block(Feeder(0), store, number)
        try:
            return sorted({block.row_at(place - base) for place in self.hits.take_below(number + 1 << PLACE_SHIFT)})
        except (IndexError, OverflowError) as error:
            raise damage(store.path, "a secondary index points past the end of a block") from error


class Candidates:
    """A superset of the rows that pass any of some tests: index entries may be stale."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self.sources = [*sources]

    @property
    def hits(self) -> int:
        return sum(len(source.hits) for source in self.sources)

    @property
    def at_limit(self) -> bool:
        return any(source.at_limit for source in self.sources)

    async def next_rows(self, start: bytes, count: int) -> tuple[list[bytes], bool]:
        """Return at most `count` of the first rows from `start` on, and whether there are more."""
        for source in self.sources:
            await source.fill(start, count)
        rows = sorted({row for source in self.sources for row in source.rows[:count]})
        known_until = [source.rows[-1] for source in self.sources if source.hits]
        taken = rows[: min(count, bisect_right(rows, min(known_until))) if known_until else count]
        return taken, bool(known_until) or any(source.rows[-1:] > taken[-1:] for source in self.sources)


async def candidates_for(view: ReadView, test: RowTest, start: bytes) -> Candidates | None:
    """Return the candidates from the row `start` on. None if an index is missing, or has too many hits to help."""
    if test.kind is None:
        return None
    term, sources = term_of(test.family, test.kind, test.text), list[Source]()
    for cache in view.caches:
        if (in_cache := cache.hits_of(term, test.exact, start, MOST_CACHE_HITS)) is None:
            return None
        sources.append(CacheSource(in_cache))
    stores = await view.load([test.family])
    masks = next((view.masks(group) for group in view.groups if test.family in group.ids), {})
    for store in stores:
        if (test.family, test.kind) not in store.indexes:
            return None
        if (in_store := await store.hits_of(term, test.exact, start, MOST_INDEX_BYTES)) is None:
            return None
        sources.append(StoreSource(store, in_store, masks[store]))
    return Candidates(source for source in sources if source.hits)
