"""The write path: stamp a batch, insert it while the log syncs, and then let it be seen."""

from __future__ import annotations

import asyncio

from hypercell.errors import Code, HypercellError
from hypercell.kernels.batch import stamp
from hypercell.limits import KIB
from hypercell.prompt import Prompt
from idl.rangeserver import Durability, Write
from rangeserver.log.format import Entry
from rangeserver.range import Range

BYTES_PER_LOAD = 4 * KIB  # moving this much costs about as much as one small request


def earlier_outcome(range: Range, call: Write) -> asyncio.Future[str] | str | None:
    """If this batch has come before, return what the first copy got or will get."""
    if range.retries.has_applied(call.writer, call.number, call.first_sent):
        return _ticket(range, call.durability)
    for write in range.unsettled:
        if write.writer == call.writer and write.number >= call.number:
            return write.done
    return None


class PendingWrite:
    """Reads do not see it until it is settled, because it holds the range's `now` back."""

    def __init__(self, range: Range, call: Write) -> None:
        host = range.host
        after = host.clock.now()
        try:
            cells, last = stamp(call.cells, range.layout.families, range.start, range.end, after)
        except ValueError as error:
            raise HypercellError(Code.INVALID_ARGUMENT, str(error)) from error
        host.clock.observe(last)
        self.writer, self.number, self.durability = call.writer, call.number, call.durability
        self.first_revision = after + 1
        self.done: asyncio.Future[str] = Prompt(loop=asyncio.get_running_loop())
        self._entry = Entry(range.id, call.writer, call.number, call.first_sent, last, cells)
        self.entry: Entry | None = self._entry
        self._range = range
        self._inserted = False
        if call.durability is Durability.NO_LOG:
            range.last_unlogged = last
        range.unsettled.append(self)
        range.load += 1 + len(cells) / BYTES_PER_LOAD
        host.memory.charge(cells=len(cells))
        host.log.append(self)

    def sent(self) -> None:
        if not self._range.closed:
            self._range.insert(self._entry.cells)
            self._inserted = True

    def settle(self, error: HypercellError | None) -> None:
        range = self._range
        range.unsettled.popleft()
        range.host.memory.charge(cells=-len(self._entry.cells))
        if error is None:
            range.retries.note(self.writer, self.number, self._entry.first_sent)
            self.done.set_result(_ticket(range, self.durability))
            return
        if self._inserted:
            range.caches[-1].retract(self._entry.cells)
        self.done.set_exception(error)


def _ticket(range: Range, durability: Durability) -> str:
    return range.host.incarnation.id if durability is Durability.NO_SYNC else ""
