"""A cache of the catalog. Watches invalidate single nodes, so an idle cluster causes no reads."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple

from hypercell.catalog import records
from hypercell.catalog.connection import Connection, Stored
from hypercell.catalog.members import Members
from hypercell.catalog.records import LogRecord, R, SnapshotRecord, TableRecord
from hypercell.model.ranges import RangeRecord, Record


class Folder(Generic[R]):
    """Caches the children of one node. Without `on_change` it sets no watches, and is valid for one refresh only.

    `is_ours` means that only this process creates children. They are then listed once, and the process must
    `invalidate` each child that it creates.
    """

    def __init__(
        self, catalog: Connection, node: str, kind: type[R], on_change: Callable[[], None] | None, is_ours: bool = False
    ) -> None:
        self.children: dict[str, Stored[R]] = {}
        self.updates = 0
        self.on_update: Callable[[str, R | None, R | None], None] = lambda name, old, new: None
        self._catalog = catalog
        self._node = node
        self._kind = kind
        self._on_change = on_change
        self._is_ours = is_ours
        self._listed = False
        self._stale: set[str] = set()
        self._refreshing = asyncio.Lock()

    @property
    def is_stale(self) -> bool:
        return not self._listed or bool(self._stale) or self._refreshing.locked()

    def invalidate(self, name: str | None = None) -> None:
        """Mark a child, or the list of children, as stale. Our own changes call this instead of awaiting a watch."""
        if name is None:
            self._listed = False
        else:
            self._stale.add(name)
        if self._on_change:
            self._on_change()

    async def refresh(self) -> None:
        async with self._refreshing:
            listed, wanted, self._listed, self._stale = self._listed, self._stale, True, set()
            try:
                if not listed:
                    watch = self.invalidate if self._on_change and not self._is_ours else None
                    wanted |= self.children.keys() ^ await self._catalog.children(self._node, watch)
                found = await asyncio.gather(*map(self._get, wanted))
            except BaseException:
                self._listed &= listed
                self._stale |= wanted
                raise
            for name, new in zip(wanted, found, strict=True):
                self._store(name, new)

    def _store(self, name: str, new: Stored[R] | None) -> None:
        if (old := self.children.get(name)) != new:
            if new:
                self.children[name] = new
            else:
                del self.children[name]
            self.updates += 1
            self.on_update(name, old.record if old else None, new.record if new else None)

    async def _get(self, name: str) -> Stored[R] | None:
        return await self._catalog.get(
            f"{self._node}/{name}", self._kind, _ChildWatch(self, name) if self._on_change else None
        )


@dataclass(frozen=True)
class _ChildWatch:
    """A watch on one child. Unlike partials, these compare equal, so reading a node again adds no second watch."""

    folder: Folder[Any]
    name: str

    def __call__(self) -> None:
        self.folder.invalidate(self.name)


class RangeState(NamedTuple):
    table: str
    id: str
    record: RangeRecord
    version: int


class View:
    """The view may be stale, and is not an atomic snapshot. That is safe, because transactions check versions."""

    def __init__(self, catalog: Connection, on_change: Callable[[], None] | None, *, is_masters: bool = False) -> None:
        self.tables = Folder(catalog, records.TABLES, TableRecord, on_change, is_masters)
        self.ranges: dict[str, Folder[RangeRecord]] = {}  # by table
        self.snapshots = Folder(catalog, records.SNAPSHOTS, SnapshotRecord, on_change, is_masters)
        self.logs = Folder(catalog, records.LOGS, LogRecord, on_change)
        self.draining = Folder(catalog, records.DRAINING, Record, on_change)
        self.servers = Members(catalog, records.SERVERS, on_change)
        self.on_table_update: Callable[[str, TableRecord | None, TableRecord | None], None] = lambda id, old, new: None
        self.on_ranges_update: Callable[[str], None] = lambda table: None
        self._catalog = catalog
        self._on_change = on_change
        self._stale_tables: set[str] = set()  # whose ranges need a refresh
        self.tables.on_update = self._table_updated

    async def refresh(self, *, without: Container[Folder[Any]] = ()) -> None:
        for folder in (self.tables, self.snapshots, self.logs, self.draining):
            if folder.is_stale and folder not in without:
                await folder.refresh()
        stale, self._stale_tables = self._stale_tables, set()
        try:
            await asyncio.gather(*(self.ranges[table].refresh() for table in stale if table in self.ranges))
        except BaseException:
            self._stale_tables |= stale
            raise
        # Last, so that a server that the records above name, but that is not in this list, is really gone.
        await self.servers.reload()

    def invalidate_range(self, table: str, range: str) -> None:
        if table in self.ranges:
            self.ranges[table].invalidate(range)

    def table(self, table: str) -> TableRecord:
        return self.tables.children[table].record

    def ranges_of(self, table: str) -> list[RangeState]:
        children = self.ranges[table].children if table in self.ranges else {}
        return [RangeState(table, id, *stored) for id, stored in children.items()]

    def live_ranges(self) -> Iterator[RangeState]:
        for table, stored in self.tables.children.items():
            if not stored.record.dropped:
                yield from self.ranges_of(table)

    def is_served(self, range: RangeState) -> bool:
        """Whether a live server has opened it, under the table's current schema."""
        record = range.record
        current = record.generation == self.table(range.table).schema.generation
        return current and record.log == record.owner and record.owner in self.servers.live

    def _table_updated(self, table: str, old: TableRecord | None, new: TableRecord | None) -> None:
        if new is None:
            del self.ranges[table]
        elif old is None:
            on_change = partial(self._ranges_invalidated, table) if self._on_change else None
            self.ranges[table] = Folder(self._catalog, records.table_node(table), RangeRecord, on_change)
            self.ranges[table].on_update = lambda *_: self.on_ranges_update(table)
            self._stale_tables.add(table)
        self.on_table_update(table, old, new)

    def _ranges_invalidated(self, table: str) -> None:
        self._stale_tables.add(table)
        if self._on_change:
            self._on_change()
