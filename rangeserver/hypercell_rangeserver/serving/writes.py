"""The write path: give a batch its revisions, append it to the commit log, and insert it while the log syncs."""

from __future__ import annotations

import asyncio
from time import perf_counter_ns

from hypercell.model.errors import Code, HypercellError
from hypercell.model.kernels.batch import stamp
from hypercell.model.limits import KIB
from hypercell.runtime.eager_future import EagerFuture
from hypercell.runtime.tasks import dismiss
from hypercell_idl.rangeserver import Durability, RowChange, Write
from hypercell_rangeserver.engine.tree import Cache
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.log.format import Entry

BYTES_PER_LOAD = 4 * KIB  # writing this much costs about as much as one small request


def earlier_outcome(range: Range, call: Write | RowChange) -> object:
    """If this batch is a retry, return the result of the first attempt, or a future of it."""
    if range.retries.has_applied(call.writer, call.number, call.first_sent):
        return _ticket(range, call.durability) if isinstance(call, Write) else range.retries.answer(call.writer)
    return range.pending.outcome_of(call.writer, call.number)


def begin_write(range: Range, call: Write) -> PendingWrite:
    after = range.host.clock.now()
    cells, last = stamped(range, call.cells, after)
    entry = Entry(range.id, call.writer, call.number, call.first_sent, last, cells)
    return PendingWrite(range, entry, after + 1, call.durability)


def stamped(range: Range, cells: bytes | memoryview, after: int) -> tuple[bytes, int]:
    try:
        return stamp(cells, range.tree.layout.families, range.tree.start, range.tree.end, after)
    except ValueError as error:
        raise HypercellError(Code.INVALID_ARGUMENT, str(error)) from error


class PendingWrite:
    """Reads do not see it until it is settled, because it holds `PendingWrites.now` back."""

    def __init__(self, range: Range, entry: Entry, first_revision: int, durability: Durability) -> None:
        host, cells = range.host, entry.cells
        host.clock.observe(entry.last_revision)
        if range.tree.record.feed:
            durability = Durability.SYNC
        self.writer, self.number, self.durability = entry.writer, entry.number, durability
        self.first_revision = first_revision
        self.done: asyncio.Future[object] = EagerFuture(loop=asyncio.get_running_loop())
        self.reply: object = _ticket(range, durability) if entry.answer is None else entry.answer
        self.entry: Entry | None = entry
        self.inserted = False
        self._cache: Cache | None = None  # that it went into; a range delete may start another before it settles
        self._entry = entry
        self._counted = cells  # in the metrics
        self._range = range
        self._began = perf_counter_ns()
        if durability is Durability.NO_LOG:
            range.pending.last_unlogged = entry.last_revision
        range.pending.add(self)
        range.tree.load += 1 + len(cells) / BYTES_PER_LOAD
        host.engine.memory.charge(cells=len(cells))
        host.log.append(self)

    def sent(self) -> None:
        self._range.pending.note_sent()
        if self._range.host.log_is_long:  # checked here, where the log's size includes this write
            self._range.host.engine.needs_maintenance.set()
        if not self._range.tree.closed:
            self.insert()
            self.inserted, self._cache = True, self._range.tree.caches[-1]
            if self._range.tree.record.feed:
                self._range.changes.unsynced.append(self._entry)

    def insert(self) -> None:
        self._range.tree.insert(self._entry.cells)

    def withdraw(self) -> None:
        """A plain write depends on no other."""

    def settle(self, error: HypercellError | None) -> None:
        range, entry = self._range, self._entry
        range.pending.remove_first()
        range.host.engine.memory.charge(cells=-len(entry.cells))
        if error is None:
            range.retries.note(self.writer, self.number, entry.first_sent, entry.answer)
            if range.changes.unsynced:
                range.changes.add_synced()
            self.done.set_result(self.reply)
            range.metrics.written(self._counted, self._began)  # last, so that it does not delay the reply
            return
        range.host.engine.needs_maintenance.set()
        if self._cache:
            self._cache.retract(entry.cells)
        if self.entry:
            range.changes.unsynced.clear()
            for later in range.pending.queue:
                later.withdraw()
        self.done.set_exception(error)
        dismiss(self.done)  # the log has reported it, and a task that waited for it may have been cancelled


def _ticket(range: Range, durability: Durability) -> str:
    """Return the reply to a write: for NO_SYNC, the id of the log that the client must later ask to sync."""
    return range.host.incarnation.id if durability is Durability.NO_SYNC else ""
