"""Follows a table's changes from a cursor, through splits, moves and failovers.

One task follows each range. It keeps no state in the server, and after a split it hands the second half to a new task.
Its batches are delivered in the order in which it read them, so the changes of each row are in order.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from hypercell.client.locator import Location, Locator, TableView
from hypercell.model.cursor import Cursor, Span
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.kernels.changes import select_changes
from hypercell.model.ranges import END_ROW
from hypercell.model.scanspec import MAX_TIME
from hypercell.runtime.backoff import Backoff
from hypercell.runtime.tasks import map_concurrently
from hypercell_idl.call import Call
from hypercell_idl.changes import FeedBounds, ReadChanges, ReadFeedBounds

T = TypeVar("T")

PAGES_AT_ONCE = 8  # of about a megabyte, being read or waiting for the consumer; and ranges asked for their bounds
WAIT_SECONDS = 2.0  # for a change, in one call
PACE_SECONDS = 0.01  # between the calls to a range that it has caught up with, so that a busy one sends few, full pages


class Batch(NamedTuple):
    """Changes to the rows in (start, span.end]."""

    cells: bytes  # packed, in revision order; there may be none
    view: TableView  # whose schema they follow
    start: bytes
    span: Span  # the place after them


class Follower:
    """With no `until`, it never ends. `rows` limits it to (start, end]. Close it."""

    def __init__(
        self, locator: Locator, cursor: Cursor, until: Cursor | None = None, rows: tuple[bytes, bytes] = (b"", END_ROW)
    ) -> None:
        self.cursor = cursor  # after the batches that `next` has returned
        self._locator = locator
        self._until = until
        self._room = asyncio.Semaphore(PAGES_AT_ONCE)
        self._tasks: set[asyncio.Task[None]] = set()
        self._ready = asyncio.Queue[tuple[Batch, asyncio.Event] | None]()  # at most one batch of each task
        self._failure: BaseException | None = None
        for start, span in cursor.within(*rows):
            self._start(start, span)

    async def next(self) -> Batch | None:
        """Return None at the end. A cancelled call loses nothing."""
        while self._tasks or self._failure:
            if self._failure:
                raise self._failure
            if ready := await self._ready.get():
                batch, is_taken = ready
                is_taken.set()
                self.cursor = self.cursor.moved(batch.start, batch.span)
                return batch
        return None

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    def fail(self, failure: BaseException) -> None:
        """Close it, and have every `next` raise its first failure."""
        self._failure = self._failure or failure
        self.close()

    def _start(self, start: bytes, span: Span) -> None:
        task = self._locator.cluster.tasks.start(self._follow(start, span))
        self._tasks.add(task)
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        failure = HypercellError(Code.CANCELLED, "the feed was closed") if task.cancelled() else task.exception()
        if failure:
            self.fail(failure)
        self._ready.put_nowait(None)

    async def _follow(self, start: bytes, span: Span) -> None:
        goal = self._until.after_row(start) if self._until else Span(END_ROW, MAX_TIME, span.restamps)
        if span.end <= goal.end and span.restamps == goal.restamps and span.revision >= goal.revision:
            return
        wait = 0.0

        def request(view: TableView, place: Location) -> ReadChanges:
            nonlocal span
            if (end := min(place.end, goal.end)) < span.end:
                self._start(end, span)
                span = replace(span, end=end)
            return ReadChanges(place.range, view.schema.generation, start, span.end, span.revision, span.restamps, wait)

        async def step() -> bool:
            """Deliver a page. Return whether it was the last that the range had."""
            nonlocal span
            room = None if wait else self._room
            view, page = await ask_range(self._locator, self.cursor.table, start, request, wait, room)
            if (through := min(page.through, goal.revision)) > span.revision:
                cells = select_changes(page.cells, start, span.end, span.revision, through, span.taken)
                span = Span(span.end, through, span.restamps)
                self._ready.put_nowait((Batch(cells, view, start, span), is_taken := asyncio.Event()))
                await is_taken.wait()
            if room:
                room.release()
            return page.through >= min(page.durable, goal.revision)

        while True:
            has_caught_up = await step()
            if has_caught_up and self._until:
                return
            wait = WAIT_SECONDS if has_caught_up else 0
            await asyncio.sleep(PACE_SECONDS if has_caught_up else 0)


async def bounds_of(locator: Locator) -> tuple[Cursor, Cursor]:
    """Return the cursors before the oldest change that is kept, and after every write that has been acknowledged."""
    table = locator.view.table
    found: dict[bytes, FeedBounds] = {}  # by the end of each range

    async def ask(place: Location) -> None:
        start = place.start
        while start < place.end:  # more than once after a split
            view, bounds = await ask_range(locator, table, start, _bounds_request)
            start = min(place.end, view.locate(start + b"\0").end)  # after a merge, the rest is another's to ask
            found[start] = bounds

    await map_concurrently(ask, locator.view.locations, PAGES_AT_ONCE)
    oldest = tuple(Span(end, found[end].oldest, found[end].restamps) for end in sorted(found))
    latest = tuple(Span(end, found[end].durable, found[end].restamps) for end in sorted(found))
    return Cursor(table, oldest), Cursor(table, latest)


def _bounds_request(view: TableView, place: Location) -> ReadFeedBounds:
    return ReadFeedBounds(place.range, view.schema.generation)


async def ask_range(
    locator: Locator,
    table: str,
    start: bytes,
    request: Callable[[TableView, Location], Call[T]],
    wait: float = 0,
    room: asyncio.Semaphore | None = None,
) -> tuple[TableView, T]:
    """Send a call to the range that has the rows just after `start`, until it is answered.

    It returns with `room` acquired, but does not hold that between attempts, so a range that is away blocks no others.
    """
    backoff = None
    while True:
        if room:
            await room.acquire()
        backoff = backoff or Backoff(locator.cluster.timeout)
        require_same_table(locator, table)
        view = locator.view
        place = view.locate(start + b"\0")
        try:
            return view, await locator.call(place, request(view, place), backoff.attempt_timeout + wait)
        except Unavailable as error:
            if room:
                room.release()
            await locator.recover(error, [place], backoff)


def require_same_table(locator: Locator, table: str) -> None:
    if locator.view.table != table:
        cause = f"the cursor is from before {locator.path} was truncated, restored or created, or from another table"
        raise HypercellError(Code.CURSOR_EXPIRED, cause)
