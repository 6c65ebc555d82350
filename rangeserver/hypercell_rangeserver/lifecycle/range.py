"""A range that is being served: its parts, and whether it takes requests."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from hypercell.catalog.connection import Stored
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.ranges import RangeRecord
from hypercell_rangeserver.engine.compaction import Compactor
from hypercell_rangeserver.engine.layout import Layout
from hypercell_rangeserver.engine.read_view import ReadView
from hypercell_rangeserver.engine.row_view import RowView
from hypercell_rangeserver.engine.tree import LsmTree
from hypercell_rangeserver.lifecycle.change_record import ChangeRecord
from hypercell_rangeserver.lifecycle.host import Host
from hypercell_rangeserver.lifecycle.pending_writes import PendingWrites
from hypercell_rangeserver.lifecycle.record_writer import RecordWriter
from hypercell_rangeserver.lifecycle.retries import RetryTable
from hypercell_rangeserver.metrics.requests import RequestMetrics


class Range:
    """Locks are taken in this order: `compactor.lock`, `flushing`, `record_writer.lock`."""

    def __init__(self, host: Host, table: str, id: str, stored: Stored[RangeRecord], layout: Layout) -> None:
        self.host = host
        self.id = id
        self.tree = LsmTree(host.engine, table, stored.record, layout, id)
        self.pending = PendingWrites(host.clock)
        self.retries = RetryTable(stored.record.retries, host.clock.now())
        self.record_writer = RecordWriter(host.incarnation, self.tree, id, stored.version)
        self.changes = ChangeRecord(self.tree, host.change_files, self.record_writer.lock)
        self.compactor = Compactor(self.tree, self.record_writer.commit, self.pending.now)
        self.metrics = RequestMetrics(host.metrics, self.tree)
        self.flushing = asyncio.Lock()
        self.quiet_since = host.clock.now()  # when it was opened, or last found to be busy
        self.work = 0.0  # its load since then is this plus `tree.load`
        self.alter_failure: HypercellError | None = None  # why it lags behind the table's schema
        self._writable_after = 0  # writes wait until this many of the incarnation's edits are published
        self._paused = False

    @property
    def memory(self) -> int:
        """The bytes that a flush would free."""
        return sum(cache.memory for cache in self.tree.caches) + self.changes.memory

    def require_serving(self, generation: int, typed: bool = False) -> None:
        """For a read or a write. `typed` says for which kind of table it is."""
        self.require_current(generation)
        if typed == (self.tree.layout.rows is None):
            kind = "a cell table, which CQL does not reach" if typed else "a typed table, which only CQL reaches"
            raise HypercellError(Code.INVALID_OPERATION, f"this is {kind}")

    def require_current(self, generation: int) -> None:
        if self._paused or self.tree.closed:
            raise Unavailable(Code.BUSY, f"the range {self.id} is being split, merged, moved or altered")
        if generation != self.tree.layout.generation:
            if generation > self.tree.layout.generation and (failure := self.alter_failure):
                raise HypercellError(failure.code, f"an ALTER of this table cannot be finished: {failure.cause}")
            raise Unavailable(Code.RANGESERVER_GENERATION_MISMATCH, "the table was altered")

    def read_view(self) -> ReadView:
        return ReadView(self.tree, self._moment_to_read())

    def row_view(self) -> RowView:
        return RowView(self.tree, self._moment_to_read())

    def _moment_to_read(self) -> int:
        self.host.require_lease()
        return self.pending.now()

    def hold_writes_until_published(self) -> None:
        """Call after a commit that changes the range's id, log or schema.

        A recovered catalog that lacked the commit would not replay the writes that follow it.
        """
        self._writable_after = self.host.incarnation.edits

    @property
    def awaits_publication(self) -> bool:
        return self._writable_after > self.host.publisher.published

    @asynccontextmanager
    async def pause(self) -> AsyncIterator[None]:
        """Refuse reads and writes, and enter once the pending writes are settled. The caller holds `flushing`."""
        self._paused = True
        self.changes.wake_readers()
        try:
            await self.pending.settled()
            yield
        finally:
            self._paused = False
