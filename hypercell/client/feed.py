"""A table's change feed: if the cursor asks for them its present rows, and then its changes."""

from __future__ import annotations

import asyncio
from bisect import bisect_right
from contextlib import suppress
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from hypercell.catalog.records import new_id
from hypercell.client.cluster import Cluster
from hypercell.client.follower import Follower, ask_range, bounds_of, require_same_table
from hypercell.client.locator import Location, Locator, TableView
from hypercell.model.cursor import Copying, Cursor, Span
from hypercell.model.errors import Code, HypercellError
from hypercell.model.ranges import END_ROW
from hypercell.runtime.tasks import dismiss
from hypercell_idl.changes import HeldPage, Hold, HoldRows, ReadHeldRows, RenewHold

RENEWALS_PER_LEASE = 6

Start = Literal["oldest", "now", "rows"]
Rows = tuple[bytes, bytes]  # (start, end]
# The place after a change: how many cells of its delivery are done; the revision of the last of them; and if more cells
# have that revision, how many of those are done.
Place = tuple[int, int, int]


class Stretch(Struct, frozen=True):
    """Where a delivery lies in the feed. Changes are to the rows in (start, end]."""

    before: Cursor
    after: Cursor
    start: bytes = b""
    end: bytes = END_ROW

    def cursor_at(self, place: Place) -> Cursor:
        (done, revision, taken), before = place, self.before
        if copying := before.copying:
            return replace(before, copying=replace(copying, taken=copying.taken + done))
        old = before.after_row(self.start)
        taken += old.taken if taken and revision - 1 == old.revision else 0
        return before.moved(self.start, Span(self.end, revision - bool(taken), old.restamps, taken))


class Position(Struct, frozen=True):
    """Stands for the cursor at a place. A cursor is as long as the table has ranges, so it is made on demand."""

    stretch: Stretch
    place: Place

    def __str__(self) -> str:
        return str(self.stretch.cursor_at(self.place))


class Delivery(NamedTuple):
    cells: bytes  # packed; there may be none
    view: TableView  # whose schema they follow
    stretch: Stretch


async def locate_feed(cluster: Cluster, path: str) -> Locator:
    await (locator := Locator(cluster, path)).refresh()
    if not locator.view.schema.feed_seconds:
        raise _not_kept(locator.view, path)
    return locator


async def first_cursor(locator: Locator, start: Start) -> Cursor:
    if start != "rows":
        return (await bounds_of(locator))[start == "now"]
    hold = await locator.cluster.call_master(HoldRows(new_id(), locator.path))
    spans = tuple(Span(part.end, part.revision, part.restamps) for part in hold.parts)
    await locator.refresh()
    return Cursor(hold.table, spans, Copying(hold.snapshot))


class Feed:
    """With no `until`, it never ends. `rows` limits it to those of some spans of the cursor. Close it."""

    def __init__(self, locator: Locator, cursor: Cursor, until: Cursor | None, rows: Rows = (b"", END_ROW)) -> None:
        require_same_table(locator, cursor.table)
        if cursor.copying and cursor.copying.after < rows[0]:
            cursor = replace(cursor, copying=Copying(cursor.copying.snapshot, rows[0]))
        self.cursor = cursor  # after what `next` has returned
        self._locator = locator
        self._until = until
        self._rows = rows
        self._follower: Follower | None = None
        self._hold: Hold | None = None
        self._renewing: asyncio.Task[None] | None = None
        self._next_page: asyncio.Task[tuple[TableView, HeldPage]] | None = None

    @classmethod
    async def open(cls, cluster: Cluster, path: str, after: Cursor | None, start: Start, follow: bool) -> Feed:
        """Unless it is to `follow`, it ends after the writes that have been acknowledged by now."""
        locator = await locate_feed(cluster, path)
        cursor = after or await first_cursor(locator, start)
        return cls(locator, cursor, None if follow else (await bounds_of(locator))[1])

    async def next(self) -> Delivery | None:
        """Return None at the end. A cancelled call loses nothing."""
        before = self.cursor
        if before.copying and before.copying.after < self._rows[1]:
            return await self._next_rows(before.copying)
        if self._follower is None:
            self.close()
            before = self.cursor = replace(before, copying=None)
            self._follower = Follower(self._locator, before, self._until, self._rows)
        if (batch := await self._follower.next()) is None:
            return None
        if not batch.view.schema.feed_seconds:  # its ranges may still record their changes, for other uses
            self._follower.fail(_not_kept(batch.view, self._locator.path))
            return await self.next()
        self.cursor = self._follower.cursor
        return Delivery(batch.cells, batch.view, Stretch(before, self.cursor, batch.start, batch.span.end))

    def close(self) -> None:
        for task in filter(None, (self._renewing, self._next_page)):
            task.cancel()
        if self._follower:
            self._follower.close()

    async def _next_rows(self, copying: Copying) -> Delivery:
        """The next page is read while the consumer works on this one."""
        cluster, before = self._locator.cluster, self.cursor
        if self._hold is None:
            self._hold = await cluster.call_master(RenewHold(copying.snapshot, self._locator.path))
            self._renewing = cluster.tasks.start(self._keep_renewing(self._hold))
        self._next_page = self._next_page or self._start_reading(self._hold, copying)
        await asyncio.wait([self._next_page])
        if self._next_page.cancelled():
            raise HypercellError(Code.CANCELLED, "the feed was closed")
        view, page = self._next_page.result()
        copying = Copying(copying.snapshot, page.after, page.taken)
        self._next_page = self._start_reading(self._hold, copying) if page.after < self._rows[1] else None
        self.cursor = replace(before, copying=copying if page.after < END_ROW else None)
        return Delivery(page.cells, view, Stretch(before, self.cursor))

    def _start_reading(self, hold: Hold, copying: Copying) -> asyncio.Task[tuple[TableView, HeldPage]]:
        part = hold.parts[bisect_right(hold.parts, copying.after, key=lambda part: part.end)]

        def request(view: TableView, place: Location) -> ReadHeldRows:
            generation = view.schema.generation
            return ReadHeldRows(place.range, generation, hold.snapshot, part.id, copying.after, copying.taken)

        task = self._locator.cluster.tasks.start(ask_range(self._locator, self.cursor.table, copying.after, request))
        task.add_done_callback(dismiss)
        return task

    async def _keep_renewing(self, hold: Hold) -> None:
        while True:
            await asyncio.sleep(hold.seconds / RENEWALS_PER_LEASE)
            with suppress(HypercellError):  # if the hold lapses, the next read says so
                await self._locator.cluster.call_master(RenewHold(hold.snapshot, self._locator.path))


def _not_kept(view: TableView, path: str) -> HypercellError:
    if view.schema.typed and view.schema.typed.view:
        return HypercellError(Code.INVALID_OPERATION, f"{path} is a materialized view; follow the changes of its table")
    advice = "ALTER TABLE ... WITH cdc = true" if view.schema.typed else "ALTER TABLE ... KEEP CHANGES 7 DAYS"
    return HypercellError(Code.INVALID_OPERATION, f"{path} does not keep its changes; turn that on with {advice}")
