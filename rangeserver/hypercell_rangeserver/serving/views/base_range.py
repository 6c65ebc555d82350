"""A range of a table that has views: its writes, and the builds of the views.

A write is logged in one entry with its updates. But a deletion of a partition or a slice may reach more rows than
memory holds. It is then preceded by a *sweep*, which takes those rows out of the views in steps, while other writes to
its partitions are refused. The deletion itself is logged last, so the table has all of it or none. The range's record
says what is being swept, and if the deletion is never logged, those rows are sent to the views again, as in a build.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.ranges import RangeRecord, RowSpan
from hypercell.runtime.tasks import outcome_of
from hypercell_idl.typed_rows import WriteRows, Written
from hypercell_rangeserver.engine.kernels.row_writer import cells_of_partitions
from hypercell_rangeserver.engine.kernels.view_cells import postponed
from hypercell_rangeserver.engine.kernels.view_projection import Projection
from hypercell_rangeserver.engine.kernels.view_updater import ViewUpdater
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.lifecycle.view_progress import with_progress
from hypercell_rangeserver.log.format import Entry
from hypercell_rangeserver.serving.conditional_writes import NotInMemory, once_fetched
from hypercell_rangeserver.serving.read_only import ReadOnly
from hypercell_rangeserver.serving.typed_writes import HeldBlocks, resolved_entry, stamped_entry
from hypercell_rangeserver.serving.views import steps
from hypercell_rangeserver.serving.views.delivery import Outbox
from hypercell_rangeserver.serving.views.steps import START, ChangeWithUpdates, Position, open_updater, take_step

STINT_SECONDS = 1.0  # a build records its progress this often, and lets a sweep or another range go first

logger = logging.getLogger(__name__)


class _Sweep(NamedTuple):
    entry: Entry  # of the write
    answer: asyncio.Future[object]  # done already, and gives a future: a call that waits for it holds no memory


class BaseRange:
    def __init__(self, range: Range, outbox: Outbox, read_only: ReadOnly) -> None:
        self.outbox = outbox
        self._range = range
        self._read_only = read_only
        self._sweep: _Sweep | None = None
        self._walking = asyncio.Lock()  # a build must not put back the rows that a sweep has taken out

    @property
    def has_rows_to_send(self) -> bool:
        progress = self._range.tree.record.views
        return bool(progress and not self._sweep and (progress.swept or any(progress.builds.values())))

    def answer_again(self, answer: object) -> object:
        """The first copy of a call may have been applied on another server, which did not reach the views."""
        return answer if isinstance(answer, asyncio.Future) else _given(self.outbox.once_shown(answer))

    def write(self, call: WriteRows, held: HeldBlocks, start_over: Callable[[], object]) -> object:
        """As `typed_writes.change_rows`, but the answer waits until the views show the write."""
        range, sweep, after = self._range, self._sweep, self._range.host.clock.now()
        if sweep and (sweep.entry.writer, sweep.entry.number) == (call.writer, call.number):
            return sweep.answer
        try:
            if call.are_numbered:
                entry, reply = resolved_entry(range, call, after, held)
            else:
                entry, reply = stamped_entry(range, call, after)
            if sweep and cells_of_partitions([sweep.entry.cells], call.mutations):
                raise Unavailable(Code.BUSY, "a large deletion in this partition is being applied to the views")
            updater = open_updater(range, range.tree.layout.views, entry.cells, entry.last_revision, held)
            updater.written_rows()
            is_large = _walk_deleted(updater, START) is not None
            if updater.needs and not (is_large and held.memory > steps.MAX_STEP_BLOCKS_BYTES):
                raise NotInMemory(held.fetch(range.row_view(), updater.needs))
        except NotInMemory as missing:
            return range.host.tasks.start(once_fetched(missing.fetch, start_over))
        if is_large:
            return self._begin_sweep(entry, after, reply, updater.deleted_partitions)
        return ChangeWithUpdates(range, self.outbox, entry, after + 1, updater.take(), reply).done

    async def build(self) -> None:
        """Send rows for a while: those of a sweep that was cut short, or else those that a new view lacks."""
        range = self._range
        await outcome_of(self.outbox.once_shown(None))  # or each try would log its step again while a view is away
        async with self._walking:
            if (progress := range.tree.record.views) is None:
                return
            if progress.swept:
                rest = await self._send_rows(range.tree.layout.views, progress.swept)
                await range.record_writer.commit(lambda record: with_progress(record, swept=rest))
            elif span := next(filter(None, progress.builds.values()), None):
                built = {
                    view.id: view.build
                    for view in range.tree.layout.schema.views
                    if progress.builds[view.build] == span
                }
                rest = await self._send_rows([view for view in range.tree.layout.views if view.id in built], span)
                await range.record_writer.commit(lambda record: _with_builds(record, {*built.values()}, rest))

    async def _send_rows(self, views: list[Projection], span: RowSpan) -> RowSpan | None:
        """Return what is left of the span."""
        range, tree, deadline = self._range, self._range.tree, time.monotonic() + STINT_SECONDS
        generation, stop = tree.layout.generation, min(span.stop, tree.end + b"\0")
        position: Position | None = max((span.first, span.bound), (tree.start + b"\0", b""))

        def walk(updater: ViewUpdater, start: Position) -> Position | None:
            end = updater.all_rows(*start, stop, steps.STEP_BYTES)
            if updater.long_keys and not updater.needs:
                logger.warning("%d rows of the range %s have keys too long for a view", updater.long_keys, range.id)
            return end

        while position and position[0] < stop:
            position = await take_step(range, self.outbox, generation, views, None, position, walk)
            range.host.reach("view.rows_sent")
            if position and time.monotonic() > deadline:
                return RowSpan(*position, span.stop)
        return None

    def _begin_sweep(self, entry: Entry, after: int, reply: Written, partitions: list[bytes]) -> object:
        range = self._range
        if self._sweep:
            raise Unavailable(Code.BUSY, "another large deletion is being applied to the views")
        range.host.clock.observe(entry.last_revision)
        decided = steps.log_updates(range, self.outbox, entry.last_revision + 1, b"")
        span = RowSpan(partitions[0], b"", partitions[-1] + b"\0")
        sweeping = self._sweep_and_write(entry, after, reply, span, range.tree.layout.generation, decided)
        self._sweep = _Sweep(entry, _given(range.host.tasks.start(sweeping)))
        return self._sweep.answer

    async def _sweep_and_write(
        self, entry: Entry, after: int, reply: Written, span: RowSpan, generation: int, decided: asyncio.Future[object]
    ) -> object:
        range = self._range
        try:
            await steps.until_shown(decided)
            async with self._walking:
                await steps.until_writable(range, generation)
                earlier = progress.swept if (progress := range.tree.record.views) else None
                await range.record_writer.commit(lambda record: with_progress(record, swept=_around(span, earlier)))
                await range.host.publisher.publish()
                views, position = range.tree.layout.views, START
                while rest := await take_step(
                    range, self.outbox, generation, views, entry.cells, position, _walk_deleted
                ):
                    position = rest
                    range.host.reach("view.rows_swept")
                answer = await self._log_after_sweep(entry, after, reply, generation)
                range.host.reach("view.sweep_logged")
                with suppress(HypercellError):  # then the rows that are left are sent again, which changes nothing
                    await range.record_writer.commit(lambda record: with_progress(record, swept=earlier))
                return answer
        finally:
            self._sweep = None
            range.host.engine.needs_maintenance.set()

    async def _log_after_sweep(self, entry: Entry, after: int, reply: Written, generation: int) -> object:
        """Log the write with the updates for the rows that it names. Return its answer, or a future of that."""
        range, held = self._range, HeldBlocks()
        while True:
            await steps.until_writable(range, generation)
            self._read_only.require_writes_allowed()
            delay = range.host.clock.now() - after
            late = replace(entry, last_revision=entry.last_revision + delay, cells=postponed(entry.cells, delay))
            try:
                updates = steps.updates_of_written_rows(range, late, held)
            except NotInMemory as missing:
                await missing.fetch
                continue
            change = ChangeWithUpdates(range, self.outbox, late, after + delay + 1, updates, reply)
            return await asyncio.shield(change.done)


def _walk_deleted(updater: ViewUpdater, start: Position) -> Position | None:
    return updater.deleted_rows(*start, steps.STEP_BYTES)


def _given(result: object) -> asyncio.Future[object]:
    future = asyncio.get_running_loop().create_future()
    future.set_result(result)
    return future


def _around(span: RowSpan, other: RowSpan | None) -> RowSpan:
    return RowSpan(min(span.first, other.first), b"", max(span.stop, other.stop)) if other else span


def _with_builds(record: RangeRecord, builds: set[str], rest: RowSpan | None) -> RangeRecord:
    before = record.views.builds if record.views else {}
    return with_progress(record, builds={build: rest if build in builds else span for build, span in before.items()})
