"""Indexes over the master's view, so that work on one table or snapshot does not grow with the number of others."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import chain

from hypercell.catalog.records import SnapshotRecord, TableRecord
from hypercell.catalog.view import RangeState, View


class Borrowers:
    """The tables, or the snapshots, that may have files in each table's folder."""

    def __init__(self) -> None:
        self._by_folder = defaultdict[str, set[str]](set)

    def of(self, folders: Collection[str]) -> set[str]:
        return {id for folder in folders for id in self._by_folder.get(folder, ())}

    def update(
        self, id: str, old: TableRecord | SnapshotRecord | None, new: TableRecord | SnapshotRecord | None
    ) -> None:
        for folder in old.borrows if old else ():
            self._by_folder[folder].discard(id)
            if not self._by_folder[folder]:
                del self._by_folder[folder]
        for folder in new.borrows if new else ():
            self._by_folder[folder].add(id)


class Inventory:
    """Table and snapshot indexes are updated with the view. Range indexes are updated by `recount`."""

    def __init__(self, view: View) -> None:
        self.dropped_tables: set[str] = set()
        self.replicated_tables: set[str] = set()  # the live ones that ask for read replicas
        self.tables_with_views: set[str] = set()
        self.untaken_snapshots: set[str] = set()  # being taken, or dropped
        self.named_snapshots: dict[str, str] = {}  # the id of each that a user has taken, by path
        self.borrowing_tables = Borrowers()
        self.borrowing_snapshots = Borrowers()
        self.range_counts = Counter[str]()  # by owner, alive or not
        self.range_bytes = Counter[str]()
        self._view = view
        self._counted: dict[str, list[RangeState]] = {}  # by live table
        self._unserved: dict[str, list[RangeState]] = {}  # by table, if it has any
        self._changed_tables: set[str] = set()
        self._servers: list[str] = []
        view.on_table_update = self._table_updated
        view.snapshots.on_update = self._snapshot_updated
        view.on_ranges_update = self._changed_tables.add

    def unserved(self) -> Iterator[RangeState]:
        return chain.from_iterable(self._unserved.values())

    def ranges_of(self, table: str) -> list[RangeState]:
        return self._counted.get(table, [])

    def recount(self) -> None:
        view = self._view
        if self._servers != (servers := [*view.servers.live]):
            self._servers = servers
            self._changed_tables.update(self._counted)
        while self._changed_tables:
            table = self._changed_tables.pop()
            self._count(self._counted.pop(table, []), -1)
            self._unserved.pop(table, None)
            if table in view.tables.children and table not in self.dropped_tables:
                self._count(self._counted.setdefault(table, view.ranges_of(table)), 1)
                if unserved := [range for range in self._counted[table] if not view.is_served(range)]:
                    self._unserved[table] = unserved

    def _count(self, ranges: list[RangeState], sign: int) -> None:
        for range in ranges:
            owner = range.record.owner
            self.range_counts[owner] += sign
            self.range_bytes[owner] += sign * range.record.cell_bytes
            if not self.range_counts[owner]:
                del self.range_counts[owner], self.range_bytes[owner]

    def _table_updated(self, id: str, old: TableRecord | None, new: TableRecord | None) -> None:
        self._changed_tables.add(id)
        self.borrowing_tables.update(id, old, new)
        (self.dropped_tables.add if new and new.dropped else self.dropped_tables.discard)(id)
        has_replicas = new and not new.dropped and new.schema.replica_count
        (self.replicated_tables.add if has_replicas else self.replicated_tables.discard)(id)
        has_views = new and not new.dropped and new.schema.views
        (self.tables_with_views.add if has_views else self.tables_with_views.discard)(id)

    def _snapshot_updated(self, id: str, old: SnapshotRecord | None, new: SnapshotRecord | None) -> None:
        self.borrowing_snapshots.update(id, old, new)
        (self.untaken_snapshots.add if new and new.state != "taken" else self.untaken_snapshots.discard)(id)
        if old and self.named_snapshots.get(old.path) == id:
            del self.named_snapshots[old.path]
        if new and new.state == "taken" and new.path:
            self.named_snapshots[new.path] = id
