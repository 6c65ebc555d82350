"""Conditional writes and increment-and-return: writes that depend on a read of their row.

There are no locks. The read, the decision and the stamping happen in one turn of the event loop, and the read sees
every write that has a revision, synced or not. So each change has one position in the range's order, and any number of
changes to one row can share a sync. That is safe because:

- the answer waits for the log, and so for all the writes that it saw;
- if the log refuses one of those, the change is withdrawn before it is logged, and its client sends it again;
- a read that misses a block decides nothing. It continues only to load its blocks, and the change then starts over.

The answer is logged with the cells and kept in the retry table, so a retry gets the same one. That includes a failed
check, or else a late retry of it could succeed. A failed check logs a no-op cell, which keeps its log segment until the
next flush.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from hypercell.model.conditions import holds, require_comparable, require_few
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.limits import MIB
from hypercell.model.positions import whole_row
from hypercell.model.regexps import compile_regex
from hypercell.model.schema import Family
from hypercell.runtime.tasks import outcome_of
from hypercell_idl.rangeserver import CheckAndPut, DeleteRows, Durability, Increment, Interval, RowChange, ScanFilter
from hypercell_rangeserver.engine.kernels.blockreader import Block, StoreCursor
from hypercell_rangeserver.engine.kernels.rowchange import (
    addition,
    blank,
    by_column,
    columns_to_read,
    prevailing,
    refuse_overflow,
)
from hypercell_rangeserver.engine.kernels.scan import Scan
from hypercell_rangeserver.engine.kernels.selection import Selection
from hypercell_rangeserver.engine.range_tombstones import dead_steps_of
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.engine.store.feeder import Feeder
from hypercell_rangeserver.engine.store.loading import cached_block
from hypercell_rangeserver.engine.tombstone_compaction import note_dead_steps
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.log.format import Entry
from hypercell_rangeserver.serving.range_deletes import delete_rows
from hypercell_rangeserver.serving.writes import PendingWrite, stamped

MAX_HELD_BYTES = 512 * MIB  # of blocks, for one change
ONE_PAGE_BYTES = 2**48  # no read reaches this, so none is cut into pages

Column = tuple[int, bytes]  # family id and qualifier
Held = dict[tuple[CellStore, int], Block]  # blocks pinned between attempts, so that they cannot be evicted


class PendingChange(PendingWrite):
    """A conditional write. If withdrawn, it keeps its place in the queue, but logs and inserts nothing."""

    def withdraw(self) -> None:
        self.entry = None

    def sent(self) -> None:
        if self.entry:
            super().sent()

    def settle(self, error: HypercellError | None) -> None:
        if self.entry is None and error is None:
            error = Unavailable(Code.BUSY, "the log refused an earlier write, on which the answer may have depended")
        super().settle(error)


class NotInMemory(Exception):
    """The write must await `fetch`, and then start over."""

    def __init__(self, fetch: Coroutine[Any, Any, object]) -> None:
        self.fetch = fetch


def size_of(call: RowChange) -> int:
    """Return the bytes of its cells and values, which it holds while it waits."""
    if not isinstance(call, CheckAndPut):
        return 0
    return len(call.cells) + sum(len(each.value) for each in call.conditions if isinstance(each.value, bytes))


def change_row(range: Range, call: RowChange, held: Held, start_over: Callable[[], object]) -> object:
    """Return a future of the answer. If storage has to be read first, that is whatever `start_over` returns then."""
    if isinstance(call, DeleteRows):
        return delete_rows(range, call)
    if not range.tree.start < call.row <= range.tree.end:
        raise Unavailable(Code.NOT_SERVING, "the row is not in this range")
    after = range.host.clock.now()
    try:
        if isinstance(call, CheckAndPut):
            answer, cells = _check_and_put(range, call, after + 1, held)
        else:
            answer, cells = _increment(range, call, after + 1, held)
    except NotInMemory as missing:
        return range.host.tasks.start(once_fetched(missing.fetch, start_over))
    except ValueError as error:
        raise HypercellError(Code.INVALID_ARGUMENT, str(error)) from error
    cells, last = stamped(range, cells, after) if cells else (blank(call.row, after + 1), after + 1)
    entry = Entry(range.id, call.writer, call.number, call.first_sent, last, cells, answer)
    return PendingChange(range, entry, after + 1, Durability.SYNC).done


def _check_and_put(range: Range, call: CheckAndPut, revision: int, held: Held) -> tuple[int, bytes]:
    row, changed = call.row, columns_to_read(call.cells, call.row)  # bad input is an error whatever the answer
    require_few(len(call.conditions))
    for each in call.conditions:
        require_comparable(_family(range, each.family), each.relation, each.value)
    tested = {(each.family, each.qualifier) for each in call.conditions if each.qualifier is not None}
    current = by_column(_latest(range, row, tested | changed, revision, held))
    for each in call.conditions:
        if each.qualifier is None:
            found = b"" if _has_cell(range, row, each.family, revision, held) else None
        else:
            _, found = current.get((each.family, each.qualifier), (0, None))
        if not holds(found, each.relation, each.value):
            return 0, b""
    refuse_overflow(call.cells, current)
    return 1, prevailing(call.cells, current, revision)


def _family(range: Range, id: int) -> Family:
    if family := range.tree.layout.by_id.get(id):
        return family
    raise HypercellError(Code.BAD_KEY, f"the table has no column family {id}")


def _increment(range: Range, call: Increment, revision: int, held: Held) -> tuple[int, bytes]:
    if not _family(range, call.family).options.counter:
        raise HypercellError(Code.BAD_KEY, f"the column family {call.family} is not a counter")
    column = call.family, call.qualifier
    current = by_column(_latest(range, call.row, {column}, revision, held))
    refuse_overflow(cell := addition(call.row, *column, call.amount), current)
    _, total = current.get(column, (0, b"0"))
    return int(total) + call.amount, cell


def _has_cell(range: Range, row: bytes, family: int, moment: int, held: Held) -> bool:
    first_key = Selection(ScanFilter({family: []}, cell_limit=1, keys_only=True), compile_regex)
    return bool(_read(range, first_key, [((row, family, b""), (row, family + 1, b""))], moment, held))


def _latest(range: Range, row: bytes, columns: set[Column], moment: int, held: Held) -> bytes:
    """Return the version of each column that a read would return."""
    intervals: list[Interval] = [((row, family, name), (row, family, name + b"\0")) for family, name in sorted(columns)]
    return _read(range, range.tree.layout.latest_versions, intervals, moment, held) if columns else b""


def _read(range: Range, selection: Selection, intervals: list[Interval], moment: int, held: Held) -> bytes:
    """Read within one row, including the pending writes."""
    view, row, families = range.read_view(), intervals[0][0][0], sorted({start[1] for start, _ in intervals})
    cursors = view.cursors(families, [whole_row(row)])
    if cursors is None:
        raise NotInMemory(view.load(families))
    if cursor := range.pending.cursor(range.tree.layout, row):
        cursors.append(cursor)
    if range.pending.range_deletes and (mask := range.pending.mask(row)):
        cursors = [mask.over(cursor, row) for cursor in cursors]
    scan = Scan(cursors, view.retention, selection, intervals, None, moment, ONE_PAGE_BYTES)
    while not scan.finished:
        if hungry := scan.run():
            if (block := held.get((hungry.store, hungry.needs))) is None:
                raise NotInMemory(_gather_blocks(scan, hungry, held))
            hungry.feed(block)
    note_dead_steps(range.tree, scan.dead_steps + (0 if view.tombstones is None else dead_steps_of(cursors)))
    return scan.page().cells


async def _gather_blocks(scan: Scan, hungry: StoreCursor | None, held: Held) -> None:
    feeder, size = Feeder(0), sum(block.memory for block in held.values())
    while not scan.finished:
        if hungry:
            key = hungry.store, hungry.needs
            if key not in held:
                held[key] = await cached_block(feeder, *key)
                size += held[key].memory
            if size > MAX_HELD_BYTES:
                raise HypercellError(Code.LIMIT_EXCEEDED, "the cells that this would replace take over 512 MiB")
            hungry.feed(held[key])
        await asyncio.sleep(0)
        hungry = scan.run()


async def once_fetched(fetch: Coroutine[Any, Any, object], start_over: Callable[[], object]) -> object:
    await fetch
    return await outcome_of(start_over())
