"""The data of one range: cell caches in memory, over cell stores in storage."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from hypercell.model.errors import Code, Unavailable
from hypercell.model.range_deletes import DELETE_ROWS, RangeDelete, range_delete_in
from hypercell.model.ranges import RangeRecord
from hypercell_rangeserver.engine.context import Engine
from hypercell_rangeserver.engine.kernels.cellcache import CellCache
from hypercell_rangeserver.engine.kernels.lifetimes import Lifetimes
from hypercell_rangeserver.engine.kernels.retention import Retention
from hypercell_rangeserver.engine.kernels.row_cache import RowCache
from hypercell_rangeserver.engine.layout import Layout, graces_of
from hypercell_rangeserver.engine.range_tombstones import NO_TOMBSTONES, Mask, RangeTombstones, masks_of
from hypercell_rangeserver.engine.store.cellstore import CellStore

Cache = CellCache | RowCache  # of a cell table, or of a typed one
CachedTombstones = Mapping[Cache, RangeTombstones]

MOST_STEPPED_OVER = 1024  # cells of the cache in a range delete's rows; with more, the delete starts a new cache
MOST_CACHES = 8  # unless flushes are this far behind


class LsmTree:
    """Opens the files that a record lists. Between two awaits, `stores` and `caches` hold each operation once."""

    lifetimes: Lifetimes  # of a typed table, which has no use for `retention`

    def __init__(self, engine: Engine, table: str, record: RangeRecord, layout: Layout, id: str = "") -> None:
        self.engine = engine
        self.table = table
        self.id = id  # of the range, for messages
        self.start, self.end = record.start, record.end
        self.layout = layout
        self.caches = [self._new_cache()]  # oldest first; only the last takes writes
        self.stores: dict[str, list[CellStore]] = {}  # by access group, in the order of `record.files`
        self.cached_tombstones: CachedTombstones = {}  # of settled range deletes; replaced, never changed
        self.has_range_tombstones = False  # there, or in a store
        self.load = 0.0  # work since the master last asked, in units of one small request
        self.dead_steps = 0  # scan steps over deleted and expired cells since the last major compaction
        self.closed = False
        self.on_close: list[Callable[[], None]] = []
        self.follow(record)

    @property
    def oldest_unflushed(self) -> int | None:
        return next((cache.first_revision for cache in self.caches if cache.size), None)

    @property
    def last_written(self) -> int:
        return max(self.record.flushed_revision, *(cache.last_revision for cache in self.caches))

    @property
    def cached_bytes(self) -> int:
        return sum(cache.size for cache in self.caches)

    @property
    def cell_bytes(self) -> int:
        return self.record.cell_bytes + self.cached_bytes

    @property
    def is_damaged(self) -> bool:
        """Whether a read has found damage in a part of a store that this range needs."""
        return any(store.is_damaged_in(self.start, self.end) for stores in self.stores.values() for store in stores)

    def require_open(self) -> None:
        if self.closed:
            raise Unavailable(Code.NOT_SERVING, f"the range {self.id} has left this server")

    def follow(self, record: RangeRecord) -> None:
        """Switch to the files and retention rules of a newer record."""
        self.record: RangeRecord = record
        self.retention = Retention(record.rules, self.engine.time.credits)
        if self.layout.rows:
            self.lifetimes = Lifetimes(graces_of(record.rules, self.layout.schema), self.engine.time.credits)
        self._open_stores()
        self._set_tombstones(self.cached_tombstones)

    def insert(self, cells: bytes) -> None:
        engine, cache = self.engine, self.caches[-1]
        before, settings = cache.memory, engine.settings
        cache.insert(cells)
        if cells and cells[0] == DELETE_ROWS and not self.layout.rows and (delete := range_delete_in(cells)):
            self.delete_rows(cache, delete)
        if grown := cache.memory - before:
            engine.memory.grow_cells(grown)
        if cache.size >= min(settings.cellcache_flush_size, settings.range_split_size) or engine.memory.wants_flush:
            engine.needs_maintenance.set()

    def make_way_for(self, delete: RangeDelete) -> None:
        """A cursor can seek past a tombstone's rows only in an older cache. If that matters, start a new one."""
        cache = self.caches[-1]
        assert isinstance(cache, CellCache), "the table is not typed"
        rows = (cache.row_before(group.number, delete.stop, MOST_STEPPED_OVER) for group in self.layout.groups)
        if len(self.caches) < MOST_CACHES and any(row and row >= delete.start for row in rows):
            self.caches.append(self._new_cache())

    def delete_rows(self, cache: Cache, delete: RangeDelete) -> None:
        """Apply a range delete that is settled. `cache` has its revision, so a flush of that includes it."""
        before = self.cached_tombstones.get(cache, NO_TOMBSTONES)
        self._set_tombstones({**self.cached_tombstones, cache: before.adding(delete)})
        self.engine.needs_maintenance.set()

    def freeze(self) -> list[Cache]:
        """Send later writes to a new cache, and return the others. Every inserted write must be settled."""
        if self.caches[-1].size:
            self.caches.append(self._new_cache())
        return self.caches[:-1]

    def drop_caches(self, count: int) -> None:
        if not self.closed:
            self.engine.memory.charge(cells=-sum(cache.memory for cache in self.caches[:count]))
            del self.caches[:count]
            self._set_tombstones(
                {cache: each for cache, each in self.cached_tombstones.items() if cache in self.caches}
            )

    def change_layout(self, layout: Layout) -> None:
        assert not self.cached_bytes, "a cache is laid out for one schema"
        self.layout = layout
        self.caches = [self._new_cache()]
        self._open_stores()

    def close(self) -> None:
        """Release memory and files. Cells that were not flushed are left to the log."""
        if not self.closed:
            self.drop_caches(len(self.caches))
            self.closed, self.caches = True, [self._new_cache()]
            self._open_stores()
            while self.on_close:
                self.on_close.pop()()
            self.engine.needs_maintenance.set()

    def _set_tombstones(self, cached: CachedTombstones) -> None:
        in_stores = (file.range_tombstone_bytes for files in self.record.files.values() for file in files)
        self.cached_tombstones, self.has_range_tombstones = cached, bool(cached) or any(in_stores)

    def _new_cache(self) -> Cache:
        if self.layout.rows:
            return RowCache(self.layout.new_terms())
        return CellCache([list(group.ids) for group in self.layout.groups], self.layout.indexes)

    def _open_stores(self) -> None:
        """Acquire the new stores before the old are released, so that those which stay keep their cached blocks."""
        before, open_stores, files = self.stores, self.engine.stores, self.record.files
        self.stores = {
            group.name: [open_stores.acquire(file, group.format.in_memory) for file in files.get(group.name, ())]
            for group in self.layout.groups
            if not self.closed
        }
        for of_group in before.values():
            for store in of_group:
                open_stores.release(store)


def masks_for(stores: Sequence[CellStore], caches: Sequence[Cache], cached: CachedTombstones) -> list[Mask]:
    """Return the mask of each store, and then of each cache. They are adjacent in age, and the stores are loaded."""
    of_stores = ((store.range_tombstones, store.last_revision) for store in stores)
    return masks_of([*of_stores, *((cached.get(cache), cache.last_revision) for cache in caches)])
