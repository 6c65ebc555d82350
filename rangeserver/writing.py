"""The write path: stamp a batch, insert it while the log syncs, and then let it be seen."""

from __future__ import annotations

import asyncio
from time import perf_counter_ns

from hypercell.errors import Code, HypercellError
from hypercell.kernels.batch import stamp
from hypercell.limits import KIB
from hypercell.prompt import Prompt
from idl.rangeserver import Durability, RowChange, Write
from rangeserver.log.format import Entry
from rangeserver.metering import written
from rangeserver.range import Range

BYTES_PER_LOAD = 4 * KIB  # moving this much costs about as much as one small request


def earlier_outcome(range: Range, call: Write | RowChange) -> asyncio.Future[str | int] | str | int | None:
    """If this batch has come before, return what the first copy got or will get."""
    if range.retries.has_applied(call.writer, call.number, call.first_sent):
        return _ticket(range, call.durability) if isinstance(call, Write) else range.retries.answer(call.writer)
    write = range.unsettled_by_writer.get(call.writer)
    return write.done if write and write.number >= call.number else None


def begin_write(range: Range, call: Write) -> PendingWrite:
    after = range.host.clock.now()
    cells, last = stamped(range, call.cells, after)
    entry = Entry(range.id, call.writer, call.number, call.first_sent, last, cells)
    return PendingWrite(range, entry, after + 1, call.durability)


def stamped(range: Range, cells: bytes | memoryview, after: int) -> tuple[bytes, int]:
    try:
        return stamp(cells, range.layout.families, range.start, range.end, after)
    except ValueError as error:
        raise HypercellError(Code.INVALID_ARGUMENT, str(error)) from error


class PendingWrite:
    """Reads do not see it until it is settled, because it holds the range's `now` back."""

    def __init__(self, range: Range, entry: Entry, first_revision: int, durability: Durability) -> None:
        host, cells = range.host, entry.cells
        host.clock.observe(entry.last_revision)
        self.writer, self.number, self.durability = entry.writer, entry.number, durability
        self.first_revision = first_revision
        self.done: asyncio.Future[str | int] = Prompt(loop=asyncio.get_running_loop())
        self.entry: Entry | None = entry
        self.inserted = False
        self._entry = entry
        self._range = range
        self._began = perf_counter_ns()
        if durability is Durability.NO_LOG:
            range.last_unlogged = entry.last_revision
        range.unsettled.append(self)
        range.unsettled_by_writer[self.writer] = self
        range.load += 1 + len(cells) / BYTES_PER_LOAD
        host.memory.charge(cells=len(cells))
        host.log.append(self)

    def sent(self) -> None:
        self._range.queued = None
        if not self._range.closed:
            self._range.insert(self._entry.cells)
            self.inserted = True

    def doubt(self) -> None:
        """A plain write depends on no other."""

    def settle(self, error: HypercellError | None) -> None:
        range, entry = self._range, self._entry
        range.unsettled.popleft()
        range.queued = None
        if range.unsettled_by_writer[self.writer] is self:
            del range.unsettled_by_writer[self.writer]
        range.host.memory.charge(cells=-len(entry.cells))
        if error is None:
            range.retries.note(self.writer, self.number, entry.first_sent, entry.answer)
            self.done.set_result(_ticket(range, self.durability) if entry.answer is None else entry.answer)
            written(range, entry.cells, self._began)  # last, since the reply is on its way by now
            return
        range.host.needs_upkeep.set()
        if self.inserted:
            range.caches[-1].retract(entry.cells)
        if self.entry:
            for later in range.unsettled:
                later.doubt()
        self.done.set_exception(error)


def _ticket(range: Range, durability: Durability) -> str:
    return range.host.incarnation.id if durability is Durability.NO_SYNC else ""
