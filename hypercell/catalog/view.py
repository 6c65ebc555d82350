"""A copy of the catalog. Watches say which nodes to read again, so a quiet cluster costs nothing."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

from hypercell.catalog import records
from hypercell.catalog.connection import Connection, Stored
from hypercell.catalog.members import Members
from hypercell.catalog.records import LogRecord, R, RangeRecord, Record, SnapshotRecord, TableRecord


class Folder(Generic[R]):
    """The children of one node. With no `on_change` it sets no watches, and so is good for one refresh."""

    def __init__(self, catalog: Connection, node: str, kind: type[R], on_change: Callable[[], None] | None) -> None:
        self.children: dict[str, Stored[R]] = {}
        self._catalog = catalog
        self._node = node
        self._kind = kind
        self._on_change = on_change
        self._listed = False
        self._stale: set[str] = set()

    @property
    def is_stale(self) -> bool:
        return not self._listed or bool(self._stale)

    def doubt(self, name: str | None = None) -> None:
        """Read a child, or the list of them, again; our own changes must not wait for a watch."""
        if name is None:
            self._listed = False
        else:
            self._stale.add(name)
        if self._on_change:
            self._on_change()

    async def refresh(self) -> None:
        listed, stale, self._listed, self._stale = self._listed, self._stale, True, set()
        try:
            watch = self.doubt if self._on_change else None
            names = set(self.children if listed else await self._catalog.children(self._node, watch))
            wanted = [name for name in names if name in stale or name not in self.children]
            found = await asyncio.gather(*map(self._get, wanted))
        except BaseException:
            self._listed = False
            self._stale |= stale
            raise
        known = self.children | dict(zip(wanted, found, strict=True))
        self.children = {name: stored for name, stored in known.items() if stored and name in names}

    async def _get(self, name: str) -> Stored[R] | None:
        return await self._catalog.get(
            f"{self._node}/{name}", self._kind, _Doubt(self, name) if self._on_change else None
        )


@dataclass(frozen=True)
class _Doubt:
    """A watch on one child. Unlike two partials, two of these are equal, so reading a node again adds none."""

    folder: Folder[Any]
    name: str

    def __call__(self) -> None:
        self.folder.doubt(self.name)


class RangeState(NamedTuple):
    table: str
    id: str
    record: RangeRecord
    version: int


class View:
    """It may lag, and need not be of one moment. Transactions check versions, and so are safe all the same."""

    def __init__(self, catalog: Connection, on_change: Callable[[], None] | None) -> None:
        self.tables = Folder(catalog, records.TABLES, TableRecord, on_change)
        self.ranges: dict[str, Folder[RangeRecord]] = {}  # by table
        self.snapshots = Folder(catalog, records.SNAPSHOTS, SnapshotRecord, on_change)
        self.logs = Folder(catalog, records.LOGS, LogRecord, on_change)
        self.draining = Folder(catalog, records.DRAINING, Record, on_change)
        self.servers = Members(catalog, records.SERVERS, on_change)
        self._catalog = catalog
        self._on_change = on_change

    async def refresh(self, *, without: Container[Folder[Any]] = ()) -> None:
        for folder in (self.tables, self.snapshots, self.logs, self.draining):
            if folder.is_stale and folder not in without:
                await folder.refresh()
        self.ranges = {table: self.ranges.get(table) or self._new_folder(table) for table in self.tables.children}
        await asyncio.gather(*(ranges.refresh() for ranges in self.ranges.values() if ranges.is_stale))
        # Last, so that a server that is named above and is missing here has really gone.
        await self.servers.reload()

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

    def open_servers(self) -> list[str]:
        """Those that take ranges. If all are draining, a range is still better served than not."""
        return [id for id in self.servers.live if id not in self.draining.children] or list(self.servers.live)

    def _new_folder(self, table: str) -> Folder[RangeRecord]:
        return Folder(self._catalog, records.table_node(table), RangeRecord, self._on_change)
