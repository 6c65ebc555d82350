"""The only code in a range server that writes a range's record in the catalog."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from hypercell.catalog import records
from hypercell.catalog.connection import Change, Conflict, Create, Delete, Replace, in_transactions
from hypercell.catalog.incarnation import Incarnation
from hypercell.catalog.records import GarbageRecord
from hypercell.model.ranges import RangeRecord
from hypercell_rangeserver.engine.tree import LsmTree


class RecordWriter:
    """Commits changes of one record, and applies them to the tree."""

    def __init__(self, incarnation: Incarnation, tree: LsmTree, id: str, version: int) -> None:
        self.node = records.range_node(tree.table, id)
        self.version = version
        self.pins = dict(tree.record.pins)  # including those that the next commit will record
        self.lock = asyncio.Lock()
        self._incarnation = incarnation
        self._tree = tree
        self._id = id

    async def commit(self, change: Callable[[RangeRecord], RangeRecord]) -> None:
        """Commit a change. The caller resumes before any other task can see the new state."""
        async with self.lock:
            tree = self._tree
            tree.require_open()
            record = change(tree.record)
            self._follow(await self._commit_with_pins(record, _garbage(tree.table, tree.record.paths - record.paths)))

    async def split(self, halves: dict[str, RangeRecord]) -> None:
        """Replace the record with those of the halves, by id. Hold `lock`."""
        self._tree.require_open()
        created = [Create(records.range_node(self._tree.table, id), half) for id, half in halves.items()]
        await self._transact([Delete(self.node, self.version), *created])

    @staticmethod
    async def merge(left: RecordWriter, right: RecordWriter, id: str, merged: RangeRecord) -> None:
        """Replace two records with one. Hold the `lock` of each."""
        table = left._tree.table
        changes: list[Change] = [Delete(each.node, each.version) for each in (left, right)]
        changes.append(Create(records.range_node(table, id), merged))
        changes += _garbage(table, (left._tree.record.paths | right._tree.record.paths) - merged.paths)
        await left._transact(changes)

    def part(self, snapshot: str, record: RangeRecord) -> Create:
        """Return the change that adds a record's files to a snapshot, leaving out files newer than its pin."""
        last = self.pins.get(snapshot, record.flushed_revision)
        files = {group: tuple(f for f in files if f.first_revision <= last) for group, files in record.files.items()}
        part = replace(record, owner="", log="", flushed_revision=last, files=files, pins={}, feed=None)
        part = replace(part, views=None, spoiled_views=(), merged=None)
        return Create(f"{records.snapshot_node(snapshot)}/{self._id}", part)

    @staticmethod
    async def record_pins(writers: Iterable[RecordWriter], after_each: Callable[[], None]) -> None:
        """Add the pins to many records, in as few transactions as they fit. Hold the `lock` of each."""
        wanted = {each.node: (each, replace(each._tree.record, pins=dict(each.pins))) for each in writers}
        changes: list[Change] = [Replace(node, record, each.version) for node, (each, record) in wanted.items()]
        for batch in in_transactions(changes):
            await wanted[batch[0].node][0]._incarnation.commit(batch)
            for each, record in (wanted[change.node] for change in batch):
                each._follow(record)
            after_each()

    def _follow(self, record: RangeRecord) -> None:
        self.version += 1
        self._tree.follow(record)

    async def _commit_with_pins(self, record: RangeRecord, changes: list[Change]) -> RangeRecord:
        """Commit a record. Each pin that is now flushed becomes a snapshot part; the record keeps the others."""
        while True:
            parts = {id: self.part(id, record) for id, last in self.pins.items() if last <= record.flushed_revision}
            record = replace(record, pins={id: last for id, last in self.pins.items() if id not in parts})
            try:
                await self._transact([Replace(self.node, record, self.version), *changes, *parts.values()])
            except Conflict as conflict:
                refused = next((id for id, part in parts.items() if part is conflict.change), None)
                if refused is None:
                    raise
                del self.pins[refused]  # the snapshot was dropped, or has this part already
            else:
                self.pins = {id: last for id, last in self.pins.items() if id not in parts}
                return record

    async def _transact(self, changes: list[Change]) -> None:
        try:
            await self._incarnation.commit(changes)
        except Conflict as conflict:
            if conflict.change.node == self.node:
                self._tree.close()  # no one else writes the node of a live owner, so the table is gone
            raise


def _garbage(table: str, paths: set[str]) -> list[Change]:
    return [Create(f"{records.GARBAGE}/{records.new_id()}", GarbageRecord(table, (*paths,)))] if paths else []
