"""Gathers the mutations of a typed table into one call for each range and turn of the event loop."""

from __future__ import annotations

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

from msgspec import Struct

from hypercell.client.locator import Location, TableView
from hypercell.client.typed_delivery import APPLIED, Delivery, Piece
from hypercell.client.typed_locator import TypedLocator
from hypercell.client.writer import Writer, failure_of
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MIB
from hypercell.model.ranges import END_ROW
from hypercell.runtime.backoff import FIRST_ATTEMPT_SECONDS
from hypercell.runtime.eager_future import EagerFuture, when_done
from hypercell.typed.kernels.parcels import each_mutation, mutation_parcels
from hypercell.typed.kernels.write_template import by_need_of_reads, numbered, row_key_of
from hypercell.typed.requests import Outcome
from hypercell_idl.typed_rows import MAX_NUMBERED_MUTATIONS, WriteRows, Written

CALLS_PER_LANE = 16  # under way; further mutations wait, and make larger calls
CALL_BYTES = 4 * MIB  # no mutation is added to a call that would pass this
KEPT_LANES = 8  # with more, a lane is forgotten when it has nothing to do

T = TypeVar("T")
_Answered = Callable[[list[T], Outcome | HypercellError], None]

# A range (None until the table is located), whether the mutations need a read, and `Delivery.storage_id`.
_LaneKey = tuple[Location | None, bool, str]


@dataclass(slots=True)
class _Lane:
    """It has a limit of its own, so that a range which does not answer holds up no other."""

    waiting: deque[Piece] = field(default_factory=deque)
    calls: int = 0


class _Parcel(Struct, Generic[T], gc=False):
    """The mutations of a call of `write_each` that went to one range."""

    key: _LaneKey
    view: TableView
    writer: Writer
    stamp: int
    packed: bytes
    tags: list[T]
    answered: _Answered[T]


class RowWrites:
    """Writes that are under way together have no order. A caller that needs one waits for each."""

    def __init__(self, locator: TypedLocator) -> None:
        self._locator = locator
        self._loop = asyncio.get_running_loop()
        self._patience = min(FIRST_ATTEMPT_SECONDS, locator.cluster.timeout)
        self._lanes = defaultdict[_LaneKey, _Lane](_Lane)
        self._idle: list[Writer] = []
        self._dispatch_is_due = False

    def write(self, mutations: bytes) -> asyncio.Future[None]:
        plain, others = by_need_of_reads(mutations)
        if not plain and len(others) == 1:
            return self._submit(self._place_of(mutations), True, mutations)
        if not others and (view := self._locator.current) and len(parts := view.cut(plain)) == 1:
            return self._submit(parts[0][0], False, plain)
        return self._locator.cluster.tasks.start(self._write_apart(plain, others))

    def write_if(self, mutation: bytes) -> asyncio.Future[Outcome]:
        mutation = numbered(mutation, 0)  # which refuses anything but one mutation, before it shares a call
        return self._submit(self._place_of(mutation), True, mutation, wants_outcome=True)

    def write_each(self, mutations: list[bytes], tags: list[T], answered: _Answered[T]) -> None:
        """Each range's parcel goes at once, and is taken apart only if it has to wait or is not simply applied."""
        locator = self._locator
        view = locator.current
        for index, reads, packed, own in mutation_parcels(mutations, tags, view.ends if view else [END_ROW]):
            place = view.locations[index] if view else None
            lane = self._lanes[key := (place, reads, "")]
            is_free = not lane.waiting and lane.calls < CALLS_PER_LANE and len(packed) <= CALL_BYTES
            if not (view and place and is_free) or (stamp := locator.stamp(place)) is None:
                for piece in self._pieces(packed, own, answered):
                    self._enqueue(key, piece)
                continue
            lane.calls += 1
            writer = self._idle.pop() if self._idle else Writer()
            writer.number += 1
            head = place.range, view.schema.generation, writer.id, writer.number, stamp
            reply = locator.call(place, WriteRows(*head, reads, memoryview(packed)), self._patience)
            when_done(reply, partial(self._parcel_answered, _Parcel(key, view, writer, stamp, packed, own, answered)))

    def _parcel_answered(self, parcel: _Parcel[T], reply: asyncio.Future[Written]) -> None:
        (place, reads, _), tags = parcel.key, parcel.tags
        if reply.cancelled() or reply.exception() or (reads and reply.result().applied.bit_count() < len(tags)):
            assert place
            delivery = Delivery(self._locator, parcel.writer, reads, "", partial(self._ended, parcel.key))
            pieces = self._pieces(parcel.packed, tags, parcel.answered)
            delivery.answered(parcel.view, place, pieces, parcel.stamp, reply)
        else:
            parcel.answered(tags, APPLIED)
            self._release(parcel.key, parcel.writer)

    def _pieces(self, packed: bytes, tags: list[T], answered: _Answered[T]) -> list[Piece]:
        pieces = []
        for number, (mutation, tag) in enumerate(zip(each_mutation(packed), tags, strict=True)):
            pieces.append(Piece(mutation, EagerFuture(loop=self._loop), True, number))
            when_done(pieces[-1].done, partial(_pass_on, answered, tag))
        return pieces

    async def _write_apart(self, plain: bytes, others: list[bytes]) -> None:
        """If an ALTER lets only some parts through, the rest follow them: BAD_SCHEMA says that none was applied."""
        view = await self._locator.require()
        parts = [(place, False, packed) for place, packed in view.cut(plain)]
        parts += [(view.locate(row_key_of(mutation)), True, mutation) for mutation in others]
        errors = await asyncio.gather(*(self._submit(*part) for part in parts), return_exceptions=True)
        refused = [part for part, error in zip(parts, errors, strict=True) if _is_stale(error)]
        if 0 < len(refused) < len(parts):
            again = (self._submit(*part, storage_id=view.table) for part in refused)
            errors = [error for error in errors if not _is_stale(error)]
            errors += await asyncio.gather(*again, return_exceptions=True)
        for error in filter(None, errors):
            raise error

    def _place_of(self, mutation: bytes) -> Location | None:
        view = self._locator.current
        if view is None:
            return None
        return view.locations[0] if len(view.locations) == 1 else view.locate(row_key_of(mutation))

    def _submit(
        self, place: Location | None, reads: bool, packed: bytes, wants_outcome: bool = False, storage_id: str = ""
    ) -> asyncio.Future[Any]:
        done: asyncio.Future[Any] = EagerFuture(loop=self._loop)
        self._enqueue((place, reads, storage_id), Piece(packed, done, wants_outcome))
        return done

    def _enqueue(self, key: _LaneKey, piece: Piece) -> None:
        self._lanes[key].waiting.append(piece)
        self._dispatch_soon()

    def _dispatch_soon(self) -> None:
        if not self._dispatch_is_due:
            self._dispatch_is_due = True
            self._loop.call_soon(self._dispatch)

    def _dispatch(self) -> None:
        self._dispatch_is_due = False
        for key, lane in list(self._lanes.items()):
            while lane.waiting and lane.calls < CALLS_PER_LANE:
                self._deliver(key, lane, _take_call(lane.waiting, key[1]))

    def _deliver(self, key: _LaneKey, lane: _Lane, pieces: list[Piece]) -> None:
        lane.calls += 1
        writer = self._idle.pop() if self._idle else Writer()
        Delivery(self._locator, writer, key[1], key[2], partial(self._ended, key)).send(pieces, key[0])

    def _ended(self, key: _LaneKey, delivery: Delivery) -> None:
        for piece in delivery.undone:
            self._enqueue((key[0], key[1], delivery.storage_id), piece)
        self._release(key, delivery.writer)

    def _release(self, key: _LaneKey, writer: Writer) -> None:
        lane = self._lanes[key]
        lane.calls -= 1
        self._idle.append(writer)
        if lane.waiting:
            self._dispatch_soon()
        elif not lane.calls and len(self._lanes) > KEPT_LANES:
            del self._lanes[key]


def _take_call(waiting: deque[Piece], reads: bool) -> list[Piece]:
    pieces = [waiting.popleft()]
    size, most = len(pieces[0].packed), 1 if pieces[0].goes_alone else MAX_NUMBERED_MUTATIONS if reads else CALL_BYTES
    while waiting and len(pieces) < most and not waiting[0].goes_alone:
        if (size := size + len(waiting[0].packed)) > CALL_BYTES:
            break
        pieces.append(waiting.popleft())
    return pieces


def _pass_on(answered: _Answered[T], tag: T, done: asyncio.Future[Outcome]) -> None:
    answered([tag], failure_of(done) or done.result())


def _is_stale(error: BaseException | None) -> bool:
    return isinstance(error, HypercellError) and error.code is Code.BAD_SCHEMA
