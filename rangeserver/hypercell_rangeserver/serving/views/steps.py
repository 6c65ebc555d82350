"""Makes updates for the views of a range, and logs them.

Updates depend on a read, so they follow the rules of `conditional_writes`: they are made in one turn of the event loop,
see every write that has a revision, and are withdrawn if the log refuses one of those.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from hypercell.model.errors import HypercellError
from hypercell.model.limits import MIB
from hypercell.runtime.tasks import outcome_of
from hypercell_idl.rangeserver import Durability
from hypercell_idl.typed_rows import CheckForViews, WriteRows
from hypercell_rangeserver.engine.kernels.row_writer import blank, cells_of_partitions
from hypercell_rangeserver.engine.kernels.view_projection import Projection
from hypercell_rangeserver.engine.kernels.view_updater import ViewUpdater
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.log.format import Entry
from hypercell_rangeserver.serving.conditional_writes import NotInMemory, PendingChange
from hypercell_rangeserver.serving.typed_writes import HeldBlocks, stamped_entry
from hypercell_rangeserver.serving.views.delivery import Outbox
from hypercell_rangeserver.serving.views.view_ranges import NO_WRITER

STEP_BYTES = MIB  # of rows, each counted as 256 bytes and its values
MAX_STEP_BLOCKS_BYTES = 8 * MIB  # once a step holds this much, it ends where it lacks a block
FULL_PAUSE_SECONDS = 0.02

Position = tuple[bytes, bytes]  # a partition, and a bound within it
START: Position = b"", b""


class ChangeWithUpdates(PendingChange):
    """Its `done` gives the reply, or a future of it if that has to wait for the views."""

    def __init__(
        self, range: Range, outbox: Outbox, entry: Entry, first_revision: int, updates: bytes, reply: object
    ) -> None:
        super().__init__(range, replace(entry, cells=entry.cells + updates), first_revision, Durability.SYNC)
        self._counted = entry.cells
        self.reply, self._outbox, self._has_updates = reply, outbox, bool(updates)

    def settle(self, error: HypercellError | None) -> None:
        if self.entry and error is None:
            self._outbox.note_synced(self.entry.last_revision, self._has_updates)
            self.reply = self._outbox.once_shown(self.reply)
        super().settle(error)


def open_updater(
    range: Range, views: list[Projection], cells: bytes | None, version: int, held: HeldBlocks
) -> ViewUpdater:
    """`cells` are those of a write, or None for a walk through any partitions. It may raise `NotInMemory`."""
    rows, progress, queued = range.row_view(), range.tree.record.views, range.pending.not_inserted()
    assert progress, "the table has views"
    if not all(store.loaded for store in rows.stores):
        raise NotInMemory(held.fetch(rows, set()))
    incomplete = (view.id for view in range.tree.layout.schema.views if progress.swept or progress.builds[view.build])
    unseen = b"".join(queued) if cells is None else cells_of_partitions(queued, cells)
    table, revisions = (rows.layout, rows.lifetimes, views), (version, range.changes.needed_after)
    return ViewUpdater(*table, frozenset(incomplete), rows.sources, unseen, held.blocks, cells or b"", *revisions)


def updates_of_written_rows(range: Range, entry: Entry, held: HeldBlocks) -> bytes:
    """They leave out the other rows that its deletions reach. It may raise `NotInMemory`."""
    updater = open_updater(range, range.tree.layout.views, entry.cells, entry.last_revision, held)
    updater.written_rows()
    if updater.needs:
        raise NotInMemory(held.fetch(range.row_view(), updater.needs))
    return updater.take()


async def check_for_views(range: Range, call: CheckForViews) -> None:
    write, held = WriteRows(call.range, call.generation, NO_WRITER, 0, 0, False, call.mutations), HeldBlocks()
    while True:
        range.require_serving(call.generation, typed=True)
        try:
            if range.tree.record.views:
                updates_of_written_rows(range, stamped_entry(range, write, range.host.clock.now())[0], held)
            return
        except NotInMemory as missing:
            await missing.fetch


async def until_writable(range: Range, generation: int) -> None:
    """Wait as a client's write does. Raise if the range has paused or been altered."""
    host = range.host
    while True:
        range.require_current(generation)
        if range.awaits_publication:
            await host.publisher.publish()
        elif host.is_full:
            host.engine.needs_maintenance.set()
            await asyncio.sleep(FULL_PAUSE_SECONDS)
        else:
            return


def log_updates(range: Range, outbox: Outbox, version: int, updates: bytes) -> asyncio.Future[object]:
    """Log updates that come with no write. With none, this still tells whether the log has taken the earlier writes."""
    entry = Entry(range.id, NO_WRITER, 0, 0, version, b"" if updates else blank(version))
    return ChangeWithUpdates(range, outbox, entry, version, updates, None).done


async def until_shown(logged: asyncio.Future[object]) -> object:
    return await outcome_of(await asyncio.shield(logged))


async def take_step(
    range: Range,
    outbox: Outbox,
    generation: int,
    views: list[Projection],
    cells: bytes | None,
    start: Position,
    walk: Callable[[ViewUpdater, Position], Position | None],
) -> Position | None:
    """Update the views for some rows from `start` on, and wait until they show that. Return the next position."""
    held = HeldBlocks()
    while True:
        await until_writable(range, generation)
        version = range.host.clock.now() + 1
        try:
            updater = open_updater(range, views, cells, version, held)
        except NotInMemory as missing:
            await missing.fetch
            continue
        position = walk(updater, start)
        if not updater.needs or (position != start and held.memory > MAX_STEP_BLOCKS_BYTES):
            await until_shown(log_updates(range, outbox, version, updater.take()))
            return position
        await held.fetch(range.row_view(), updater.needs)
