"""Sends one call's mutations of a typed table until each has been applied once, or refused."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from hypercell.client.locator import Location, TableView
from hypercell.client.typed_locator import TypedLocator
from hypercell.client.writer import REFUSALS, Writer, failure_of, in_doubt
from hypercell.model.errors import Code, HypercellError, Unavailable, error_for
from hypercell.runtime.backoff import Backoff
from hypercell.runtime.eager_future import when_done
from hypercell.typed.kernels.write_template import numbered
from hypercell.typed.requests import Outcome
from hypercell_idl.typed_rows import WriteRows, Written

# One mutation can cause these for its whole call, of which nothing is then applied.
BAD_INPUT = {
    Code.BAD_KEY,
    Code.BAD_VALUE,
    Code.INVALID_ARGUMENT,
    Code.LIMIT_EXCEEDED,
    Code.SERIALIZATION_VERSION_MISMATCH,
}

APPLIED = Outcome(True)


class Piece(Struct, gc=False):
    """What one caller has for one range: a mutation that needs a read, or any number that need none."""

    packed: bytes
    done: asyncio.Future[Any]
    wants_outcome: bool
    number: int = 0  # within its call
    first_sent: int | None = None  # set once a copy may have been applied: all later ones must carry the same
    unfinished: list[int] | None = None  # if a split has cut it up: how many parts are left, in a list that they share
    goes_alone: bool = False  # its call was refused, and it may be the reason

    def succeed(self, outcome: Outcome) -> None:
        if self.unfinished:
            self.unfinished[0] -= 1
        if not (self.done.done() or (self.unfinished and self.unfinished[0])):
            self.done.set_result(outcome if self.wants_outcome else None)

    def fail(self, error: BaseException) -> None:
        if not self.done.done():
            self.done.set_exception(error)


class Delivery:
    """The call keeps its writer and number however its range is split, so each half can tell a repeat.

    Once a mutation may have been applied, the call goes on through an ALTER, since mutations name columns by id.
    `on_end` is never called from `send`. The pieces that are `undone` by then have to go in another call.
    """

    def __init__(
        self,
        locator: TypedLocator,
        writer: Writer,
        reads: bool,
        storage_id: str,
        on_end: Callable[[Delivery], None],
    ) -> None:
        self.writer = writer
        self.storage_id = storage_id  # of a table to which something may have been applied
        self.undone: list[Piece] = []
        self._locator = locator
        self._reads = reads
        self._on_end = on_end
        self._backoff = Backoff(locator.cluster.timeout)
        self._to_retry: list[Piece] = []
        self._failure: HypercellError | None = None  # the latest that is worth a retry
        self._doubted: list[Location] = []

    def send(self, pieces: list[Piece], place: Location | None) -> None:
        locator = self._locator
        self.writer.number += 1
        if self._reads:
            for number, piece in enumerate(pieces):
                piece.packed, piece.number = numbered(piece.packed, number), number
        view = locator.current
        if view and place and view.locate(place.end) == place and (stamp := locator.stamp(place)) is not None:
            when_done(self._send(view, place, pieces, stamp), partial(self.answered, view, place, pieces, stamp))
        else:
            self._to_retry = pieces
            self._start_retrying()

    def _send(self, view: TableView, place: Location, pieces: list[Piece], stamp: int) -> asyncio.Future[Written]:
        packed = pieces[0].packed if len(pieces) == 1 else b"".join([piece.packed for piece in pieces])
        head = place.range, view.schema.generation, self.writer.id, self.writer.number, stamp
        return self._locator.call(
            place, WriteRows(*head, self._reads, memoryview(packed)), self._backoff.attempt_timeout
        )

    def answered(
        self, view: TableView, place: Location, pieces: list[Piece], stamp: int, reply: asyncio.Future[Written]
    ) -> None:
        """Go on from the reply to a first call, which its sender may also have made without this class."""
        if error := failure_of(reply):
            self._take_failure(view, place, pieces, stamp, error)
        else:
            self._take_answer(pieces, reply.result())
        if self._to_retry:
            self._start_retrying()
        else:
            self._on_end(self)

    def _take_answer(self, pieces: list[Piece], written: Written) -> None:
        for piece in pieces:
            if not self._reads or written.applied >> piece.number & 1:
                piece.succeed(APPLIED)
            elif report := written.reports.get(piece.number):
                piece.succeed(Outcome(False, *report))
            elif error := written.errors.get(piece.number):
                piece.fail(error_for(*error))
            else:
                self.undone.append(replace(piece, first_sent=None))

    def _take_failure(
        self, view: TableView, place: Location, pieces: list[Piece], stamp: int, error: HypercellError
    ) -> None:
        may_be_applied = any(piece.first_sent is not None for piece in pieces)
        if error.code is Code.WRITE_TOO_LATE and not may_be_applied:
            self._locator.forget_clock(place)
            self._retry_later(place, pieces, error)
        elif isinstance(error, Unavailable):
            if error.code not in REFUSALS:
                self.storage_id, pieces = view.table, [replace(piece, first_sent=stamp) for piece in pieces]
            self._retry_later(place, pieces, error)
        elif error.code in BAD_INPUT and len(pieces) > 1 and not may_be_applied:
            self.undone += (replace(piece, goes_alone=True) for piece in pieces)
        else:
            for piece in pieces:
                piece.fail(in_doubt(error) if error.code is Code.WRITE_TOO_LATE else error)

    def _retry_later(self, place: Location, pieces: list[Piece], error: HypercellError) -> None:
        self._to_retry += pieces
        self._doubted.append(place)
        self._failure = error.with_traceback(None)  # or a cycle would keep the mutations alive

    def _start_retrying(self) -> None:
        waiting = self._to_retry[:]
        self._locator.cluster.tasks.start(self._retry()).add_done_callback(partial(self._retries_ended, waiting))

    def _retries_ended(self, pieces: list[Piece], retries: asyncio.Task[None]) -> None:
        if error := failure_of(retries):
            for piece in pieces:
                piece.fail(error)
            self.undone.clear()
        self._on_end(self)

    async def _retry(self) -> None:
        """Each round goes by one view, so that a range gets all that it is to have in one call."""
        while self._to_retry:
            if self._failure:
                await self._locator.recover(self._failure, self._doubted, self._backoff)
            view, by_place = await self._locator.require(self.storage_id), defaultdict[Location, list[Piece]](list)
            for piece in self._to_retry:
                parts = view.cut(piece.packed)
                if len(parts) > 1:
                    piece.unfinished = piece.unfinished or [1]
                    piece.unfinished[0] += len(parts) - 1
                for place, packed in parts:
                    by_place[place].append(replace(piece, packed=packed))
            self._to_retry, self._doubted = [], []
            await asyncio.gather(*(self._try(view, place, pieces) for place, pieces in by_place.items()))

    async def _try(self, view: TableView, place: Location, pieces: list[Piece]) -> None:
        stamp = min((piece.first_sent for piece in pieces if piece.first_sent is not None), default=None)
        try:
            while stamp is None and (stamp := self._locator.stamp(place)) is None:
                await self._locator.read_clock(place, self._backoff.attempt_timeout)
        except Unavailable as error:
            self._retry_later(place, pieces, error)
            return
        except HypercellError as error:
            for piece in pieces:
                piece.fail(error)
            return
        try:
            written = await self._send(view, place, pieces, stamp)
        except HypercellError as error:
            self._take_failure(view, place, pieces, stamp, error)
        else:
            if any(piece.unfinished for piece in pieces):
                self.storage_id = view.table
            self._take_answer(pieces, written)
