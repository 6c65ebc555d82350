"""Takes the updates in a range's record of changes to the ranges of the views.

The range keeps its changes until all that are older have been applied. So after a split, a move or a crash the next
owner sends some again, which does no harm (`engine/kernels/view_cells.pxd`).
"""

from __future__ import annotations

import asyncio
import math
import time
from collections import deque
from typing import NamedTuple

from hypercell.client.locator import Location, Locator
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.limits import MIB
from hypercell.model.schema import StoredView
from hypercell.runtime.backoff import Backoff
from hypercell.runtime.eager_future import EagerFuture
from hypercell.runtime.tasks import dismiss
from hypercell_rangeserver.engine.kernels.view_cells import cells_for_view
from hypercell_rangeserver.lifecycle.change_files import next_upkeep
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.serving.views.view_ranges import ViewRanges

MAX_SENDING_BYTES = MIB  # of one range's changes; further ones are read once those are applied
MAX_SENDINGS = 8
PATIENCE_SECONDS = 1  # after a view has failed for this long, the writes that wait for it are told why
LONGEST_ATTEMPT_SECONDS = 30


class _Sending(NamedTuple):
    through: int  # the revision that the views have reached once this and the earlier ones are done
    size: int
    done: asyncio.Future[object]


class _Waiter(NamedTuple):
    revision: int
    answer: asyncio.Future[object]
    result: object  # None for a step of a build or a sweep


class Outbox:
    """The updates of one range that the views may lack: those after `changes.needed_after`, up to `last_update`."""

    def __init__(self, range: Range, view_ranges: ViewRanges) -> None:
        self.last_update = range.changes.durable
        self.failure: HypercellError | None = None  # why it is stuck
        self.moved_at = time.monotonic()  # when it last made progress, or began to have work
        self._range = range
        self._view_ranges = view_ranges
        self._waiters: deque[_Waiter] = deque()
        self._has_news = asyncio.Event()
        self._is_running = False

    @property
    def is_empty(self) -> bool:
        return self._range.changes.needed_after >= self.last_update

    def note_synced(self, revision: int, has_updates: bool) -> None:
        """A change with no updates must be passed too, or its change file would never expire."""
        if has_updates or not self.is_empty:
            self.last_update = revision
        else:
            self._range.changes.needed_after = max(self._range.changes.needed_after, revision)

    def once_shown(self, result: object) -> object:
        """Return the result, or a future that gives it when the views show all that has been synced so far."""
        if self.is_empty:
            return result
        answer: asyncio.Future[object] = EagerFuture(loop=asyncio.get_running_loop())
        self._waiters.append(_Waiter(self.last_update, answer, result))
        self.start()
        return answer

    def start(self) -> None:
        self._has_news.set()
        if not (self._is_running or self.is_empty):
            self._is_running, self.moved_at = True, time.monotonic()
            self._range.host.tasks.spawn(self._run())

    async def _run(self) -> None:
        sendings: deque[_Sending] = deque()
        try:
            while not (self.is_empty or self._range.tree.closed):
                self._has_news.clear()
                if not await self._send_more(sendings):
                    await self._has_news.wait()
                while sendings and sendings[0].done.done():
                    sendings[0].done.result()
                    self._note_applied(sendings.popleft().through)
        except HypercellError:
            if not self._range.tree.closed:
                raise
        finally:
            self._is_running, self.failure = False, None
            self._note_applied(0)
            self._turn_away("the range has moved")

    async def _send_more(self, sendings: deque[_Sending]) -> bool:
        """Return false if there is nothing to do until something changes."""
        range, tree = self._range, self._range.tree
        sent = max(range.changes.needed_after, sendings[-1].through if sendings else 0)
        is_full = len(sendings) >= MAX_SENDINGS or sum(each.size for each in sendings) >= MAX_SENDING_BYTES
        if is_full or sent >= self.last_update:
            return False
        try:
            changes, through = await range.changes.read(tree.start, tree.end, sent)
        except HypercellError as error:
            self._note_failure("its updates cannot be read", error)
            await asyncio.sleep(PATIENCE_SECONDS / 4)
            return True
        parts = [(view, cells) for view in tree.layout.schema.views if (cells := cells_for_view(changes, view.id))]
        done = range.host.tasks.start(self._send_all(parts))
        done.add_done_callback(dismiss)
        sendings.append(_Sending(through, sum(len(cells) for _, cells in parts), done))
        return True

    async def _send_all(self, parts: list[tuple[StoredView, bytes]]) -> object:
        try:
            return await (
                self._send(*parts[0]) if len(parts) == 1 else asyncio.gather(*(self._send(*p) for p in parts))
            )
        finally:
            self._has_news.set()

    async def _send(self, view: StoredView, cells: bytes) -> None:
        """Only the table's own schema can say that a view needs its updates no more."""
        tree, locator, backoff = self._range.tree, self._view_ranges.locator(view), Backoff(math.inf)
        stale: list[Location] | None = None if locator.exists and locator.view.table == view.id else []
        while any(each.id == view.id for each in tree.layout.views):
            tree.require_open()
            try:
                if stale is not None:
                    await locator.refresh(stale)
                    stale = []
                if not (refused := await self._try(view, locator, cells, backoff.attempt_timeout)):
                    return
                stale, cells = [place for place, _, _ in refused], b"".join(part for _, part, _ in refused)
                raise refused[0][2]
            except HypercellError as error:
                self._note_failure(f"the view {view.table.keyspace}.{view.table.name} cannot be reached", error)
            stale = stale or []
            await asyncio.sleep(backoff.next_pause())

    async def _try(
        self, view: StoredView, locator: Locator, cells: bytes, timeout: float
    ) -> list[tuple[Location, bytes, HypercellError]]:
        """Return the parts that may not have been applied."""
        self._range.host.require_lease()  # or these updates may be far older than the view's tombstones last
        if locator.view.table != view.id:
            raise Unavailable(Code.BUSY, "it has been replaced")
        parts, timeout, refused = locator.view.cut(cells), min(timeout, LONGEST_ATTEMPT_SECONDS), []
        replies = [self._view_ranges.send(locator, place, part, timeout) for place, part in parts]
        for reply in replies:
            reply.add_done_callback(dismiss)  # this task may be cancelled before it has awaited them all
        for (place, part), reply in zip(parts, replies, strict=True):
            try:
                await reply
            except HypercellError as error:
                refused.append((place, part, error))
        self._range.host.reach("view.delivered")
        return refused

    def _note_applied(self, revision: int) -> None:
        changes = self._range.changes
        changes.needed_after, self.failure, self.moved_at = max(changes.needed_after, revision), None, time.monotonic()
        while self._waiters and self._waiters[0].revision <= changes.needed_after:
            if not (waiter := self._waiters.popleft()).answer.done():
                waiter.answer.set_result(waiter.result)
        if next_upkeep(self._range) <= 0:
            self._range.host.engine.needs_maintenance.set()

    def _note_failure(self, what: str, error: HypercellError) -> None:
        self.failure = HypercellError(error.code, f"{what}: {error.cause}")
        if time.monotonic() > self.moved_at + PATIENCE_SECONDS:
            self._turn_away(self.failure.cause)

    def _turn_away(self, cause: str) -> None:
        """The error is one after which a client asks again, and knows that its write may have been applied."""
        while self._waiters:
            _, answer, result = self._waiters.popleft()
            state = "the write is stored, but a view lacks it" if result else "a view is behind its table"
            if not answer.done():
                error = Unavailable(Code.COMM_NOT_CONNECTED, f"{state}, as {cause}")
                answer.add_done_callback(dismiss)
                answer.set_exception(error)
