"""Gathers the mutations of a typed table into one call for each range and turn of the event loop."""

from __future__ import annotations

import asyncio
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from hypercell.client.locator import Location
from hypercell.client.typed_delivery import Delivery, Piece
from hypercell.client.typed_locator import TypedLocator
from hypercell.client.writer import Writer
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MIB
from hypercell.runtime.eager_future import EagerFuture
from hypercell.typed.kernels.write_template import by_need_of_reads, numbered, row_key_of
from hypercell.typed.requests import Outcome
from hypercell_idl.typed_rows import MAX_NUMBERED_MUTATIONS

CALLS_PER_LANE = 16  # under way; further mutations wait, and make larger calls
CALL_BYTES = 4 * MIB  # no mutation is added to a call that would pass this

# A range (None until the table is located), whether the mutations need a read, and `Delivery.storage_id`.
_LaneKey = tuple[Location | None, bool, str]


@dataclass(slots=True)
class _Lane:
    """It has a limit of its own, so that a range which does not answer holds up no other."""

    waiting: deque[Piece] = field(default_factory=deque)
    calls: int = 0


class RowWrites:
    """Writes that are under way together have no order. A caller that needs one waits for each."""

    def __init__(self, locator: TypedLocator) -> None:
        self._locator = locator
        self._loop = asyncio.get_running_loop()
        self._lanes: dict[_LaneKey, _Lane] = {}  # those with anything waiting or under way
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
        if (lane := self._lanes.get(key)) is None:
            lane = self._lanes[key] = _Lane()
        lane.waiting.append(piece)
        if not self._dispatch_is_due:
            self._dispatch_soon()

    def _dispatch_soon(self) -> None:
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
        Delivery(self._locator, writer, pieces, *key, partial(self._ended, key, lane))

    def _ended(self, key: _LaneKey, lane: _Lane, delivery: Delivery) -> None:
        lane.calls -= 1
        self._idle.append(delivery.writer)
        for piece in delivery.undone:
            self._enqueue((key[0], key[1], delivery.storage_id), piece)
        if not (lane.waiting or lane.calls):
            del self._lanes[key]
        elif lane.waiting and not self._dispatch_is_due:
            self._dispatch_soon()


def _take_call(waiting: deque[Piece], reads: bool) -> list[Piece]:
    pieces = [waiting.popleft()]
    size, most = len(pieces[0].packed), 1 if pieces[0].goes_alone else MAX_NUMBERED_MUTATIONS if reads else CALL_BYTES
    while waiting and len(pieces) < most and not waiting[0].goes_alone:
        if (size := size + len(waiting[0].packed)) > CALL_BYTES:
            break
        pieces.append(waiting.popleft())
    return pieces


def _is_stale(error: BaseException | None) -> bool:
    return isinstance(error, HypercellError) and error.code is Code.BAD_SCHEMA
