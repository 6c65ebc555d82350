"""Sends a batch to the ranges that it touches, until each has applied its part exactly once."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from hypercell.client.locator import Location, Locator
from hypercell.model.cells import Cells
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.kernels.packing import repack
from hypercell.runtime.backoff import Backoff
from hypercell.runtime.eager_future import when_done
from hypercell_idl.rangeserver import Durability, Write

# These codes guarantee that the attempt was not applied. After any other failure, it may have been.
REFUSALS = {Code.BUSY, Code.NOT_SERVING, Code.RANGESERVER_GENERATION_MISMATCH}


@dataclass(slots=True)
class Writer:
    """A sender's identity, by which ranges detect retries (see `RetryTable`). It has one batch in flight at a time."""

    id: int = field(default_factory=lambda: secrets.randbits(63))
    number: int = 0  # the sequence number of its latest batch


def in_doubt(too_late: HypercellError) -> HypercellError:
    return HypercellError(Code.WRITE_IN_DOUBT, f"an earlier copy got no answer, and {too_late.cause}")


@dataclass(slots=True, eq=False)
class Part:
    """The cells of a batch that lie in one range."""

    place: Location
    packed: bytes
    first_sent: int | None = None  # set once an attempt may have been applied; retries must send the same value


class Batch:
    """Each part is retried separately, so an unresponsive range delays no other.

    All parts carry the batch's sequence number, so a range detects a retry even after a split. `on_end` is called once
    no part is pending. If `needs_repacking` is then set, nothing was applied.
    """

    def __init__(
        self, locator: Locator, writer: Writer, cells: Cells, durability: Durability, on_end: Callable[[Batch], None]
    ) -> None:
        writer.number += 1
        self.writer = writer
        self.pending: set[Part] = set()
        self.tickets: set[str] = set()  # the ids of the logs that have not synced it
        self.failures: list[tuple[Location, HypercellError]] = []
        self.needs_repacking = self.has_ended_parts = False
        self._locator = locator
        self._durability = durability
        self._on_end = on_end
        self._families, self._table = cells.families, locator.view.table
        self._untouched = True  # true while it is certain that no range has applied any of it
        self._outdated: list[Part] = []  # pending parts that were built for an old schema or old range boundaries
        self._backoff = Backoff(locator.cluster.timeout)
        self._cut(cells.packed)

    def _cut(self, packed: bytes, earlier: tuple[Part, ...] = ()) -> None:
        """Partition cells by the latest view and send them, replacing the `earlier` parts."""
        self.pending.difference_update(earlier)
        for place, cells in self._locator.view.cut(packed):
            stamps = (old.first_sent for old in earlier if old.place.start < place.end and place.start < old.place.end)
            part = Part(place, cells, min((stamp for stamp in stamps if stamp is not None), default=None))
            self.pending.add(part)
            self._send(part)

    def _send(self, part: Part) -> None:
        locator, place = self._locator, part.place
        stamp = locator.stamp(place) if part.first_sent is None else part.first_sent
        if stamp is None:
            self._retry(part, None)
            return
        head = place.range, locator.view.schema.generation, self.writer.id, self.writer.number, stamp
        call = Write(*head, self._durability, memoryview(part.packed))
        when_done(locator.call(place, call, self._backoff.attempt_timeout), partial(self._answered, part, stamp))

    def _answered(self, part: Part, stamp: int, reply: asyncio.Future[str]) -> None:
        if (error := failure_of(reply)) is None:
            self._untouched = False
            if ticket := reply.result():
                self.tickets.add(ticket)
            self._end(part, None)
        elif error.code is Code.WRITE_TOO_LATE and part.first_sent is None:
            self._locator.forget_clock(part.place)
            self._retry(part, error)
        elif isinstance(error, Unavailable):
            if error.code not in REFUSALS:
                self._untouched, part.first_sent = False, stamp
            self._retry(part, error)
        else:
            self._untouched = False
            self._end(part, in_doubt(error) if error.code is Code.WRITE_TOO_LATE else error)

    def _retry(self, part: Part, error: HypercellError | None) -> None:
        ready = self._locator.cluster.tasks.start(self._prepare(part, error))
        ready.add_done_callback(partial(self._resend, part))

    async def _prepare(self, part: Part, error: HypercellError | None) -> None:
        """Recover from `error` or, if it is None, read the range's retry clock."""
        if error is None:
            try:
                await self._locator.read_clock(part.place, self._backoff.attempt_timeout)
                return
            except Unavailable as failure:
                error = failure.with_traceback(None)  # else a reference cycle would keep the cells alive
        await self._locator.recover(error, [part.place], self._backoff)

    def _resend(self, part: Part, ready: asyncio.Task[None]) -> None:
        view = self._locator.view
        if error := failure_of(ready):
            self._end(part, error)
        elif view.families is not self._families or not view.has_edges_of(part.place):
            self._outdated.append(part)
            self._settle()
        elif view.locate(part.place.end) == part.place:
            self._send(part)
        else:
            self._cut(part.packed, (part,))

    def _end(self, part: Part, failure: HypercellError | None) -> None:
        self.pending.remove(part)
        self.has_ended_parts = True
        if failure:
            self.failures.append((part.place, failure))
        if self._outdated:
            self._settle()
        elif not self.pending:
            self._on_end(self)

    def _settle(self) -> None:
        """Resend the outdated parts together, once no other part is pending.

        After a merge, a RESTORE or a catalog recovery, several may map to one range, which would drop all but one.
        """
        if len(self.pending) > len(self._outdated):
            return
        parts, self._outdated = (*self._outdated,), []
        if parts and self._untouched and not self.failures:
            self.needs_repacking = True
            self.pending.clear()
        elif parts:
            # The write is concurrent with the ALTER, so it may be ordered before it.
            view, packed = self._locator.view, b"".join(part.packed for part in parts)
            same_ids = view.table == self._table
            packed = repack(packed, self._families, view.families, skip_dropped=True, same_ids=same_ids)
            self._families, self._table = view.families, view.table
            self._cut(packed, parts)
        if not self.pending:
            self._on_end(self)


def failure_of(outcome: asyncio.Future[Any]) -> HypercellError | None:
    if outcome.cancelled():
        return HypercellError(Code.CANCELLED, "the client was closed")
    error = outcome.exception()
    if error is None or isinstance(error, HypercellError):
        return error
    return HypercellError(Code.FAILED_EXPECTATION, f"internal error: {error!a}")
