"""Answers reads of the snapshot from which a consumer of a change feed takes the table's present rows.

A call says where to go on from, so any server can answer it. To find a place inside a row, a read has to go through the
row from its start. So a read is parked between calls, and a huge row takes no more time than its size.
"""

from __future__ import annotations

import asyncio
from dataclasses import dataclass

from hypercell.catalog import records
from hypercell.catalog.records import SnapshotRecord
from hypercell.model.errors import Code, Corrupt, HypercellError
from hypercell.model.kernels.changes import last_row_break, skip_cells
from hypercell.model.ranges import RangeRecord
from hypercell.runtime.budget import Claim
from hypercell_idl.changes import FEED_HOLDER, HOLD_LAPSED, HeldPage, ReadHeldRows
from hypercell_rangeserver.engine.layout import Layout
from hypercell_rangeserver.engine.present_cells import present_cells
from hypercell_rangeserver.engine.tree import LsmTree
from hypercell_rangeserver.lifecycle.host import Host
from hypercell_rangeserver.lifecycle.range import Range

MAX_PARKED_READS = 16  # past this, the one that has waited longest is closed
PARKED_SECONDS = 30

_Place = tuple[str, str, str, bytes, int]  # table, snapshot and part; and `after` and `taken`, as in the call


class _Read:
    def __init__(self, tree: LsmTree, after: bytes, taken: int, now: int) -> None:
        self.tree = tree
        self._pages = present_cells(tree, after, now)
        self._to_skip = taken
        self._after, self._row, self._taken = after, b"", 0  # `_taken` cells of `_row` were read, and follow `_after`
        self._place = after, taken

    async def next_page(self) -> HeldPage:
        if (cells := await anext(self._pages, None)) is None:
            return HeldPage(b"", self.tree.end, 0)
        if cells:
            before, row, count = last_row_break(cells)
            if before or row != self._row:
                self._after, self._taken = before or self._row or self._after, 0
            self._row, self._taken = row, self._taken + count
            cells, self._to_skip = skip_cells(cells, self._to_skip)
            if cells:
                self._place = self._after, self._taken
        return HeldPage(cells, *self._place)


@dataclass
class _Parked:
    read: _Read
    timer: asyncio.TimerHandle


class HeldRows:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._parked: dict[_Place, _Parked] = {}  # oldest first

    async def read(self, range: Range, call: ReadHeldRows) -> HeldPage:
        range.require_current(call.generation)
        part, memory = (range.tree.table, call.snapshot, call.part), self._host.engine.memory
        read = self._unpark((*part, call.after, call.taken)) or await self._open(range.tree.table, call)
        try:
            with Claim(memory.pages) as claim:
                await claim.hold(self._host.settings.scan_page_size)
                page = await read.next_page()
        except BaseException as error:
            read.tree.close()
            if isinstance(error, Corrupt):  # the files of a hold that has lapsed are deleted
                await self._snapshot(range.tree.table, call.snapshot)
            raise
        if page.after == read.tree.end:
            read.tree.close()
        else:
            self._park((*part, page.after, page.taken), read)
        return page

    async def _open(self, table: str, call: ReadHeldRows) -> _Read:
        snapshot, node = await self._snapshot(table, call.snapshot), records.snapshot_node(call.snapshot)
        stored = await self._host.incarnation.catalog.get(f"{node}/{call.part}", RangeRecord)
        if stored is None:
            raise HypercellError(Code.CURSOR_EXPIRED, HOLD_LAPSED)
        part = stored.record
        if not part.start <= call.after < part.end:
            raise HypercellError(Code.INVALID_ARGUMENT, "the row is not in this part of the snapshot")
        tree = LsmTree(self._host.engine, table, part, Layout.of(snapshot.schema), call.part)
        return _Read(tree, call.after, call.taken, max(snapshot.taken_at, part.highest_revision, part.flushed_revision))

    async def _snapshot(self, table: str, id: str) -> SnapshotRecord:
        """The right to read a table does not extend to its other snapshots."""
        await self._host.incarnation.catalog.sync()
        stored = await self._host.incarnation.catalog.get(records.snapshot_node(id), SnapshotRecord)
        record = stored.record if stored else None
        if not (record and record.state == "taken" and record.table == table and record.holder.startswith(FEED_HOLDER)):
            raise HypercellError(Code.CURSOR_EXPIRED, HOLD_LAPSED)
        return record

    def _park(self, place: _Place, read: _Read) -> None:
        self._close(place)
        self._parked[place] = _Parked(read, asyncio.get_running_loop().call_later(PARKED_SECONDS, self._close, place))
        if len(self._parked) > MAX_PARKED_READS:
            self._close(next(iter(self._parked)))

    def _unpark(self, place: _Place) -> _Read | None:
        if (parked := self._parked.pop(place, None)) is None:
            return None
        parked.timer.cancel()
        return parked.read

    def _close(self, place: _Place) -> None:
        if read := self._unpark(place):
            read.tree.close()
