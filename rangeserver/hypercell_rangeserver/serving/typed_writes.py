"""Turns the mutations of a typed table into cells, and logs them.

Conditions, counters and some operations on lists depend on a read. They follow the rules of `conditional_writes`: they
are decided in one turn of the event loop, see every write that has a revision, and are answered only after the log has
all of those. Which of them were applied is logged with their cells, so a repeat of the call applies none again.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MIB
from hypercell.runtime.clock import TOLERANCE
from hypercell.typed.kernels.write_template import without_reads
from hypercell_idl.rangeserver import Durability
from hypercell_idl.typed_rows import ReserveTime, ResolveMutation, WriteRows, Written
from hypercell_rangeserver.engine.kernels.row_writer import RowWriter, blank, cells_of_partitions
from hypercell_rangeserver.engine.row_view import RowView
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.engine.store.feeder import Feeder
from hypercell_rangeserver.engine.store.loading import blocks_from
from hypercell_rangeserver.engine.tombstone_compaction import note_dead_steps
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.log.format import Entry
from hypercell_rangeserver.serving.conditional_writes import (
    MAX_HELD_BYTES,
    Held,
    NotInMemory,
    PendingChange,
    once_fetched,
)
from hypercell_rangeserver.serving.writes import PendingWrite

LONGEST_RUN_BYTES = 16 * MIB  # of cells, read at once for a call that keeps asking for the next block

_ALL_APPLIED = Written()


class HeldBlocks:
    """The blocks that a call has had to wait for. The block cache cannot take them away before its next try."""

    def __init__(self) -> None:
        self.blocks: Held = {}
        self._feeder = Feeder(LONGEST_RUN_BYTES)  # its runs double, so a long read starts over only a few times

    @property
    def memory(self) -> int:
        return sum(block.memory for block in self.blocks.values())

    async def fetch(self, view: RowView, needs: set[tuple[CellStore, int]]) -> None:
        await view.load()
        await asyncio.gather(*(self._fetch_run(store, first) for store, first in needs))
        if self.memory > MAX_HELD_BYTES:
            raise HypercellError(Code.LIMIT_EXCEEDED, f"a write would have to read over {MAX_HELD_BYTES // MIB} MiB")

    async def _fetch_run(self, store: CellStore, first: int) -> None:
        for number, block in enumerate(await blocks_from(self._feeder, store, first), first):
            self.blocks[store, number] = block


def earlier_answer(range: Range, call: WriteRows) -> object:
    """If this call has come before, return what the first copy got or will get. Otherwise return None."""
    if range.retries.has_applied(call.writer, call.number, call.first_sent):
        return Written(range.retries.answer(call.writer) if call.are_numbered else 0)
    return range.pending.outcome_of(call.writer, call.number)


def write_rows(range: Range, call: WriteRows) -> object:
    """Return a future of the answer to mutations that need no read."""
    after = range.host.clock.now()
    entry, reply = stamped_entry(range, call, after)
    write = PendingWrite(range, entry, after + 1, Durability.SYNC)
    write.reply = reply
    return write.done


def change_rows(range: Range, call: WriteRows, held: HeldBlocks, start_over: Callable[[], object]) -> object:
    """The same for numbered mutations. If storage has to be read first, it is whatever `start_over` returns then."""
    after = range.host.clock.now()
    try:
        entry, reply = resolved_entry(range, call, after, held)
    except NotInMemory as missing:
        return range.host.tasks.start(once_fetched(missing.fetch, start_over))
    change = PendingChange(range, entry, after + 1, Durability.SYNC)
    change.reply = reply
    return change.done


def stamped_entry(range: Range, call: WriteRows, after: int) -> tuple[Entry, Written]:
    """Return what to log for mutations that need no read, and what to answer once that is done."""
    tree = range.tree
    assert tree.layout.rows, "the table is typed"
    writer = RowWriter(tree.layout.rows, tree.start, tree.end, after)
    try:
        cells = writer.stamp(call.mutations)
    except ValueError as error:
        raise HypercellError(Code.INVALID_ARGUMENT, str(error)) from error
    return _entry(range, call, cells, after, writer, None), _ALL_APPLIED


def resolved_entry(range: Range, call: WriteRows, after: int, held: HeldBlocks) -> tuple[Entry, Written]:
    """The same for numbered mutations. It may raise `NotInMemory`."""
    writer, cells = _resolved(range, call.mutations, after, held)
    errors = {number: (error.code.value, error.cause) for number, error in writer.errors.items()}
    return _entry(range, call, cells, after, writer, writer.applied), Written(writer.applied, writer.reports, errors)


def reserve_time(range: Range, call: ReserveTime) -> int:
    range.require_serving(call.generation, typed=True)
    clock, furthest = range.host.clock, range.host.engine.time.now() + 2 * TOLERANCE
    time = max(clock.now() + 1000, min(call.at_least, furthest)) // 1000 * 1000
    clock.observe(time)
    return time


async def resolve_mutation(range: Range, call: ResolveMutation) -> bytes:
    held = HeldBlocks()
    while True:
        range.require_serving(call.generation, typed=True)
        try:
            writer, cells = _resolved(range, call.mutation, range.host.clock.now(), held)
        except NotInMemory as missing:
            await missing.fetch
            continue
        for error in writer.errors.values():
            raise error
        if not writer.applied:
            raise HypercellError(Code.INVALID_ARGUMENT, "only one mutation, with no conditions, can be resolved")
        return without_reads(call.mutation, cells)


def _resolved(range: Range, mutations: bytes | memoryview, after: int, held: HeldBlocks) -> tuple[RowWriter, bytes]:
    """Work out the cells of mutations against the range as it will be once the log has taken all that waits for it."""
    tree, view = range.tree, range.row_view()
    if (sources := view.sources()) is None:
        raise NotInMemory(held.fetch(view, set()))
    writer = RowWriter(view.layout, tree.start, tree.end, after)
    try:
        queued = cells_of_partitions(range.pending.not_inserted(), mutations)
        cells = writer.resolve(mutations, view.lifetimes, sources, queued, held.blocks)
    except ValueError as error:
        raise HypercellError(Code.INVALID_ARGUMENT, str(error)) from error
    if writer.needs:
        raise NotInMemory(held.fetch(view, writer.needs))
    tree.load += writer.applied.bit_count() + len(writer.reports)
    note_dead_steps(tree, writer.dead_steps)
    return writer, cells


def _entry(range: Range, call: WriteRows, cells: bytes, after: int, writer: RowWriter, answer: int | None) -> Entry:
    """It ends with a cell of its last revision, which a flush takes for the place in the log that it has reached."""
    last = max(writer.last_revision, after + 1)
    if writer.last_cell_revision < last:
        cells += blank(last)
    return Entry(range.id, call.writer, call.number, call.first_sent, last, cells, answer)
