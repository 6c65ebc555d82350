"""A range that is being served: its catalog record, its cell caches and its open stores."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Protocol

from msgspec.structs import replace

from hypercell.catalog import records
from hypercell.catalog.connection import Change, Conflict, Create, Replace, Stored
from hypercell.catalog.records import GarbageRecord, RangeRecord
from hypercell.errors import Code, HypercellError, Unavailable
from hypercell.kernels.cellcache import CellCache
from hypercell.kernels.retention import Retention
from rangeserver.host import Host
from rangeserver.layout import Layout
from rangeserver.log.format import Entry
from rangeserver.queued import QueuedCells
from rangeserver.retries import RetryTable
from rangeserver.store.cellstore import CellStore


class Unsettled(Protocol):
    """A write that has its revisions, and waits for the log."""

    writer: int
    number: int
    first_revision: int
    done: asyncio.Future[str | int]
    entry: Entry | None  # None once it is withdrawn
    inserted: bool  # in the cell cache

    def doubt(self) -> None:
        """Called when the log has refused an earlier write to the range."""


class Range:
    """Between any two awaits, `stores` and `caches` together hold each operation of the range once.

    Locks are taken in this order: `compacting`, `flushing`, `committing`.
    """

    def __init__(self, host: Host, table: str, id: str, stored: Stored[RangeRecord], layout: Layout) -> None:
        self.host = host
        self.table = table
        self.id = id
        self.record, self.version = stored
        self.start, self.end = self.record.start, self.record.end
        self.layout = layout
        self.retention = Retention(self.record.rules, host.time.credits)
        self.retries = RetryTable(self.record.retries, host.clock.now())
        self.caches = [self._new_cache()]  # oldest first; only the last takes writes
        self.stores: dict[str, list[CellStore]] = {}  # as `record.files` has them
        self.unsettled: deque[Unsettled] = deque()
        self.unsettled_by_writer: dict[int, Unsettled] = {}  # the latest of each
        self.queued: QueuedCells | None = None  # made when a conditional write needs it
        self.pins = dict(self.record.pins)  # with those that the next commit will record
        self.last_unlogged = 0  # the latest revision that is in no log
        self.meter = host.meters.for_range(table)
        self.load = 0.0  # work since the master last asked
        self.dead_steps = 0  # of reads over deleted and expired cells, since it was last compacted in full
        self.interruptions = 0  # tasks that want a compaction to give up
        self.alter_failure: HypercellError | None = None  # why it lags behind the table's schema
        self.writable_after = 0  # this many of the incarnation's edits are published
        self.paused = False
        self.closed = False
        self.compacting = asyncio.Lock()
        self.flushing = asyncio.Lock()
        self.committing = asyncio.Lock()
        self._open_stores()

    @property
    def node(self) -> str:
        return records.range_node(self.table, self.id)

    @property
    def now(self) -> int:
        """The moment at which to read: each revision up to it is settled, and none will be given out."""
        return self.unsettled[0].first_revision - 1 if self.unsettled else self.host.clock.now()

    @property
    def oldest_unflushed(self) -> int | None:
        return next((cache.first_revision for cache in self.caches if cache.size), None)

    @property
    def cached_bytes(self) -> int:
        return sum(cache.size for cache in self.caches)

    @property
    def cell_bytes(self) -> int:
        return self.record.cell_bytes + self.cached_bytes

    def require_open(self) -> None:
        if self.closed:
            raise Unavailable(Code.NOT_SERVING, f"the range {self.id} has left this server")

    def require_serving(self, generation: int) -> None:
        if self.paused:
            raise Unavailable(Code.BUSY, f"the range {self.id} is being split, moved or altered")
        if generation != self.layout.generation:
            if generation > self.layout.generation and (failure := self.alter_failure):
                raise HypercellError(failure.code, f"an ALTER of this table cannot be finished: {failure.cause}")
            raise Unavailable(Code.RANGESERVER_GENERATION_MISMATCH, "the table was altered")

    def hold_writes_until_published(self) -> None:
        """Call after a commit that changes the range's id, log or schema.

        A recovered catalog that lacked the commit would not replay the writes that follow it.
        """
        self.writable_after = self.host.incarnation.edits

    def insert(self, cells: bytes) -> None:
        host, cache = self.host, self.caches[-1]
        before = cache.memory
        cache.insert(cells)
        if grown := cache.memory - before:
            host.memory.grow_cells(grown)
        if cache.size >= min(host.settings.cellcache_flush_size, host.settings.range_split_size) or host.wants_flush:
            host.needs_upkeep.set()

    def freeze(self) -> list[CellCache]:
        """Send later writes to a new cache, and return the others. No write may be inserted but unsettled."""
        if self.caches[-1].size:
            self.caches.append(self._new_cache())
        return self.caches[:-1]

    def drop_caches(self, count: int) -> None:
        if not self.closed:
            self.host.memory.charge(cells=-sum(cache.memory for cache in self.caches[:count]))
            del self.caches[:count]

    def change_layout(self, layout: Layout) -> None:
        assert not self.cached_bytes, "a cache is laid out for one schema"
        self.layout = layout
        self.caches = [self._new_cache()]
        if not self.closed:
            self._open_stores()

    @asynccontextmanager
    async def undisturbed(self) -> AsyncIterator[None]:
        """Hold `compacting`, without waiting for a long compaction: that one gives up."""
        self.interruptions += 1
        try:
            await self.compacting.acquire()
        finally:
            self.interruptions -= 1
        try:
            yield
        finally:
            self.compacting.release()

    @asynccontextmanager
    async def pause(self) -> AsyncIterator[None]:
        """Turn reads and writes away, and enter once the writes under way are settled. Hold `flushing`."""
        self.paused = True
        try:
            if self.unsettled:
                await asyncio.wait([self.unsettled[-1].done])
            yield
        finally:
            self.paused = self.closed

    async def commit(self, change: Callable[[RangeRecord], RangeRecord]) -> None:
        """Change the record, and follow it. The caller goes on before any other task can see the new state."""
        async with self.committing:
            self.require_open()
            record = change(self.record)
            changes: list[Change] = []
            if dropped := self.record.paths - record.paths:
                changes.append(Create(f"{records.GARBAGE}/{records.new_id()}", GarbageRecord(self.table, (*dropped,))))
            record = await self._commit_with_pins(record, changes)
            self.record, self.version = record, self.version + 1
            self.retention = Retention(record.rules, self.host.time.credits)
            if not self.closed:
                self._open_stores()

    async def transact(self, changes: list[Change]) -> None:
        try:
            await self.host.incarnation.commit(changes)
        except Conflict as conflict:
            if conflict.change.node == self.node:
                self.close()  # no one else writes the node of a live owner, so the table is gone
            raise

    def part(self, snapshot: str, record: RangeRecord) -> Create:
        """Put the files of a record into a snapshot, but for those after its pin."""
        last = self.pins.get(snapshot, record.flushed_revision)
        files = {group: tuple(f for f in files if f.first_revision <= last) for group, files in record.files.items()}
        part = replace(record, owner="", log="", flushed_revision=last, files=files, pins={})
        return Create(f"{records.snapshot_node(snapshot)}/{self.id}", part)

    async def _commit_with_pins(self, record: RangeRecord, changes: list[Change]) -> RangeRecord:
        """Each pin that the files have reached becomes a part, and the record keeps the others."""
        while True:
            parts = {id: self.part(id, record) for id, last in self.pins.items() if last <= record.flushed_revision}
            record = replace(record, pins={id: last for id, last in self.pins.items() if id not in parts})
            try:
                await self.transact([Replace(self.node, record, self.version), *changes, *parts.values()])
            except Conflict as conflict:
                refused = next((id for id, part in parts.items() if part is conflict.change), None)
                if refused is None:
                    raise
                del self.pins[refused]  # the snapshot was dropped, or has this part already
            else:
                self.pins = {id: last for id, last in self.pins.items() if id not in parts}
                return record

    def close(self) -> None:
        """Let go of memory and files. Whatever was not flushed is left to the log."""
        if not self.closed:
            self.closed = self.paused = True
            self.host.memory.charge(cells=-sum(cache.memory for cache in self.caches))
            self.caches = [self._new_cache()]
            self._release(self.stores)
            self.stores = {}
            self.host.needs_upkeep.set()

    def _new_cache(self) -> CellCache:
        return CellCache([list(group.ids) for group in self.layout.groups], self.layout.indexes)

    def _open_stores(self) -> None:
        before, acquire = self.stores, self.host.stores.acquire
        self.stores = {
            group.name: [acquire(file, group.format.in_memory) for file in self.record.files.get(group.name, ())]
            for group in self.layout.groups
        }
        self._release(before)

    def _release(self, stores: dict[str, list[CellStore]]) -> None:
        for of_group in stores.values():
            for store in of_group:
                self.host.stores.release(store)
