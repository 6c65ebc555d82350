"""What a batch over several partitions needs of a typed table: one time for all its parts, and writes that any process
can repeat.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from hypercell.client.locator import Location, TableView
from hypercell.client.typed_locator import TypedLocator
from hypercell.client.writer import Writer
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.limits import MAX_KEY_BYTES
from hypercell.runtime.backoff import Backoff
from hypercell.typed.rows import Ticket
from hypercell_idl.typed_rows import CheckForViews, ReserveTime, WriteRows

T = TypeVar("T")

LEAST_CHECKED_BYTES = MAX_KEY_BYTES // 2  # smaller mutations hold no key that is too long for a view


class BatchWrites:
    def __init__(self, locator: TypedLocator, write: Callable[[bytes], Awaitable[None]]) -> None:
        self._locator = locator
        self._write = write
        self._idle: list[Writer] = []  # a range remembers each writer, so they are used again

    async def reserve_time(self, mutations: bytes, at_least: int = 0) -> list[int]:
        def reserve(view: TableView, place: Location, packed: bytes, timeout: float) -> Awaitable[int]:
            return self._locator.call(place, ReserveTime(place.range, view.schema.generation, at_least), timeout)

        return await self._in_each_range(self._locator.require, mutations, reserve)

    async def check_for_views(self, mutations: bytes) -> None:
        def check(view: TableView, place: Location, packed: bytes, timeout: float) -> Awaitable[None]:
            call = CheckForViews(place.range, view.schema.generation, memoryview(packed))
            return self._locator.call(place, call, timeout)

        if len(mutations) >= LEAST_CHECKED_BYTES and (await self._locator.require()).schema.views:
            await self._in_each_range(self._locator.require, mutations, check)

    async def ticket(self, mutations: bytes) -> Ticket:
        """The cached storage id is still right if any of its ranges answers, since TRUNCATE closes them all."""
        locator, backoff, tries = self._locator, Backoff(self._locator.cluster.timeout), 0
        while True:
            view = await locator.require()
            place, tries = view.locations[tries % len(view.locations)], tries + 1
            try:
                await locator.read_clock(place, backoff.attempt_timeout)
                break
            except Unavailable as error:
                await locator.recover(error, [place], backoff)
        # Any stamp is safe, but a range refuses one that is far behind its own retry clock.
        stamp = max(locator.stamp(each) or 0 for each in (place, *dict(view.cut(mutations))))
        writer = self._idle.pop() if self._idle else Writer()
        return Ticket(view.table, writer.id, writer.number + 1, stamp)

    def give_back(self, ticket: Ticket) -> None:
        self._idle.append(Writer(ticket.writer, ticket.number))

    async def write_once(self, ticket: Ticket, mutations: bytes, may_repeat: bool) -> None:
        async def send(view: TableView, place: Location, packed: bytes, timeout: float) -> None:
            head = place.range, view.schema.generation, ticket.writer, ticket.number, ticket.first_sent
            try:
                await self._locator.call(place, WriteRows(*head, False, memoryview(packed)), timeout)
            except HypercellError as error:
                if error.code is not Code.WRITE_TOO_LATE or not may_repeat:
                    raise
                await self._write(packed)

        await self._in_each_range(partial(self._view_of, ticket.storage_id), mutations, send)

    async def _view_of(self, storage_id: str) -> TableView:
        """Mutations name columns by their ids, so they suit the table after any ALTER."""
        locator = self._locator
        if not locator.exists or locator.view.table != storage_id:
            await locator.refresh()
        if locator.view.table != storage_id:
            raise HypercellError(Code.TABLE_NOT_FOUND, f"the table {locator.path} was truncated or replaced")
        return locator.view

    async def _in_each_range(
        self,
        locate: Callable[[], Awaitable[TableView]],
        mutations: bytes,
        call: Callable[[TableView, Location, bytes, float], Awaitable[T]],
    ) -> list[T]:
        """A range that is away, or that refuses, holds up no other. The first refusal is raised at the end."""
        backoff, answers, refusals = Backoff(self._locator.cluster.timeout), list[T](), list[BaseException]()
        while mutations:
            parts = (view := await locate()).cut(mutations)
            calls = (call(view, *part, backoff.attempt_timeout) for part in parts)
            away: dict[Location, tuple[bytes, Unavailable]] = {}
            for (place, packed), answer in zip(
                parts, await asyncio.gather(*calls, return_exceptions=True), strict=True
            ):
                if isinstance(answer, Unavailable):
                    away[place] = packed, answer
                elif isinstance(answer, BaseException):
                    refusals.append(answer)
                else:
                    answers.append(answer)
            if mutations := b"".join(packed for packed, _ in away.values()):
                await self._locator.recover(next(iter(away.values()))[1], away, backoff)
        for refusal in refusals:
            raise refusal
        return answers
