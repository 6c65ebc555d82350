"""Admits a write, stalls it until a flush, or answers it as a retry. `writes` then logs and applies it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial

from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.limits import MIB
from hypercell.runtime.budget import FREE_BYTES, Budget, Claim
from hypercell.runtime.tasks import outcome_of
from hypercell.typed.kernels.mutation_size import growth_of
from hypercell.typed.requests import check_growth
from hypercell_idl import rangeserver as calls
from hypercell_idl.typed_rows import UpdateView, WriteRows
from hypercell_rangeserver.lifecycle.host import Host
from hypercell_rangeserver.lifecycle.maintenance import Maintenance
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.lifecycle.range_registry import RangeRegistry
from hypercell_rangeserver.serving import typed_writes
from hypercell_rangeserver.serving.conditional_writes import Held, change_row, size_of
from hypercell_rangeserver.serving.read_only import ReadOnly
from hypercell_rangeserver.serving.views.upkeep import Views
from hypercell_rangeserver.serving.views.view_ranges import apply_updates
from hypercell_rangeserver.serving.writes import begin_write, earlier_outcome

MAX_STALLED_BYTES = 32 * MIB  # of writes that wait here for a flush; further ones wait at their clients


class WriteAdmission:
    def __init__(
        self, host: Host, registry: RangeRegistry, maintenance: Maintenance, read_only: ReadOnly, views: Views
    ) -> None:
        self._host = host
        self._registry = registry
        self._maintenance = maintenance
        self._read_only = read_only
        self._views = views
        self._stalled_bytes = 0
        self._grown = Budget(host.settings.memory_in_flight)  # of writes that take far more than their requests did

    def write(self, call: calls.Write) -> object:
        range = self._registry[call.range]
        if (outcome := earlier_outcome(range, call)) is not None:
            return outcome
        self._require_writable(range, call.generation)
        if range.awaits_publication:
            return self._host.tasks.start(self._once_published(partial(self.write, call)))
        if self._host.is_full or self._maintenance.throttle.delay(len(call.cells)):
            return self._host.tasks.start(self._when_there_is_room(len(call.cells), partial(self.write, call)))
        return begin_write(range, call).done

    def change_row(self, call: calls.RowChange, held: Held | None = None) -> object:
        range, held = self._registry[call.range], held or {}
        if (outcome := earlier_outcome(range, call)) is not None:
            return outcome
        self._require_writable(range, call.generation)
        start_over = partial(self.change_row, call, held)
        if range.awaits_publication:
            return self._host.tasks.start(self._once_published(start_over))
        if self._host.is_full:
            return self._host.tasks.start(self._when_there_is_room(size_of(call), start_over))
        return change_row(range, call, held, start_over)

    def write_rows(self, call: WriteRows, held: typed_writes.HeldBlocks | None = None, growth: int = -1) -> object:
        """`growth` is given once it has been counted: the bytes by which the mutations grow as they become cells."""
        range, size = self._registry[call.range], len(call.mutations)
        has_views = range.tree.record.views is not None
        if (answer := typed_writes.earlier_answer(range, call)) is not None:
            return self._views.of(range).answer_again(answer) if has_views else answer
        self._require_writable(range, call.generation, typed=True)
        if range.tree.layout.is_view:
            raise HypercellError(Code.INVALID_OPERATION, "a materialized view cannot be written; write to its table")
        if growth < 0 and (growth := _checked_growth(call)) > FREE_BYTES + size:
            return self._host.tasks.start(self._holding(growth, partial(self.write_rows, call, held, growth)))
        if (call.are_numbered or has_views) and held is None:
            held = typed_writes.HeldBlocks()
        start_over = partial(self.write_rows, call, held, growth)
        if range.awaits_publication:
            return self._host.tasks.start(self._once_published(start_over))
        if self._host.is_full or self._maintenance.throttle.delay(size + growth):
            return self._host.tasks.start(self._when_there_is_room(size + growth, start_over))
        if held and has_views:
            return self._views.of(range).write(call, held, start_over)
        if held and call.are_numbered:
            return typed_writes.change_rows(range, call, held, start_over)
        return typed_writes.write_rows(range, call)

    def update_view(self, call: UpdateView) -> asyncio.Future[object]:
        """The table has taken the write already, so this is allowed even while the cluster is read-only."""
        range, size = self._registry[call.range], len(call.cells)
        range.require_current(range.tree.layout.generation)
        if range.awaits_publication:
            return self._host.tasks.start(self._once_published(partial(self.update_view, call)))
        if self._host.is_full or self._maintenance.throttle.delay(size):
            return self._host.tasks.start(self._when_there_is_room(size, partial(self.update_view, call)))
        return apply_updates(range, call)

    def sync_log(self, call: calls.SyncLog) -> object:
        if call.ticket != self._host.incarnation.id:
            raise HypercellError(Code.WRITE_IN_DOUBT, f"the server {call.ticket} ended before it had synced its log")
        return self._host.log.sync()

    async def reload_read_only(self) -> None:
        await self._read_only.reload()
        await asyncio.gather(*(range.pending.settled() for range in self._registry.all() if range.pending.queue))

    def _require_writable(self, range: Range, generation: int, typed: bool = False) -> None:
        range.require_serving(generation, typed)
        self._read_only.require_writes_allowed()

    async def _holding(self, size: int, write: Callable[[], object]) -> object:
        with Claim(self._grown) as claim:
            await claim.hold(size)
            return await outcome_of(write())

    async def _once_published(self, write: Callable[[], object]) -> object:
        await self._host.publisher.publish()
        return await outcome_of(write())

    async def _when_there_is_room(self, size: int, write: Callable[[], object]) -> object:
        if self._stalled_bytes > MAX_STALLED_BYTES:
            raise Unavailable(Code.BUSY, "the range server is flushing")
        self._stalled_bytes += size
        try:
            await asyncio.sleep(self._maintenance.throttle.delay(size))
            while self._host.is_full:
                if failure := self._maintenance.failure_of_all_flushes():
                    raise HypercellError(failure.code, f"memory is full, and a flush failed: {failure.cause}")
                self._host.engine.needs_maintenance.set()
                await self._maintenance.pass_ended.wait()
        finally:
            self._stalled_bytes -= size
        outcome = write()
        del write  # frees the request frame, which may be huge
        return await outcome_of(outcome)


def _checked_growth(call: WriteRows) -> int:
    try:
        growth = growth_of(call.mutations)
    except ValueError as error:
        raise HypercellError(Code.INVALID_ARGUMENT, str(error)) from error
    check_growth(growth)
    return growth
