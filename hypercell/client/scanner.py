"""Hands out the pages of a scan, and reads a few ahead."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncIterator

from hypercell.client.buffers import Buffers
from hypercell.client.locator import Locator
from hypercell.client.walk import Mark, Walk
from hypercell.model.cells import Cells
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MIB
from hypercell.model.scanspec import ScanSpec
from hypercell.runtime.budget import SMALL_BYTES, Claim

MAX_PAGES_AHEAD = 4
INTERVAL_BYTES = 512  # the memory of one interval in a plan, not counting its row keys
UNANNOUNCED_BYTES = 10 * MIB  # under memory accounting, a larger page is sent only after we reserve memory for it


class Scanner:
    """After a failure, every later call fails, so a truncated scan never looks complete."""

    mark: Mark | None = None  # where the last returned page began; None if the scan cannot rewind there

    def __init__(self, locator: Locator, spec: ScanSpec) -> None:
        self._walk = Walk(locator, spec)
        self._spec = spec
        self._plan_claim: Claim | None = None
        self._tasks = locator.cluster.tasks
        self._closed = False
        self._failure: BaseException | None = None  # raised after the prefetched pages
        self._ahead: deque[tuple[Cells, Mark]] = deque()  # prefetched pages
        self._prefetch_depth = 0  # how many pages to prefetch; it grows as the caller keeps reading
        self._last_size = 0  # of the latest page, even if the server withheld it
        self._buffers: Buffers | None = None
        self._fetcher: asyncio.Task[None] | None = None
        self._arrival: asyncio.Future[None] | None = None
        self._lock = asyncio.Lock()

    @property
    def has_ended(self) -> bool:
        """Whether it is already known that no page is left."""
        return self._walk.is_done and not (self._ahead or self._failure)

    def share(self, buffers: Buffers) -> None:
        """Account for the plan and prefetched pages in `buffers`. With claims, prefetching starts only after this."""
        claim = Claim(buffers.plans, expected=2 * SMALL_BYTES)  # always the large pool; this never waits
        if not claim.try_hold(_plan_bytes(self._spec)):
            cause = "the open scans have too many intervals between them; close some, or raise memory.in_flight"
            raise HypercellError(Code.LIMIT_EXCEEDED, cause)
        self._buffers, self._plan_claim = buffers, claim

    async def next_page(self, claim: Claim | None = None, expected: int = 0) -> Cells | None:
        """Return some cells, or None at the end. A page ends between rows, unless a row is huge.

        `claim` grows by the page's size, and the call waits for that memory; before fetching, if `expected` gives the
        size. It is safe to cancel the call and repeat it.
        """
        async with self._lock:
            if claim is None or self._buffers:
                self._prefetch_depth = min(self._prefetch_depth + 1, MAX_PAGES_AHEAD)
            held = claim.size if claim else 0
            while self._fetcher or self._ahead:
                if not self._ahead:
                    self._arrival = asyncio.get_running_loop().create_future()
                    await self._arrival
                elif claim is None or claim.try_hold(size := held + len(self._ahead[0][0].packed)):
                    return self._take_ahead()
                else:
                    await claim.hold(size)
            if self._failure:
                raise self._failure
            try:
                page = await self._fetch(claim, held, expected)
            except HypercellError as error:
                self._failure = HypercellError(error.code, error.cause)  # a copy: the traceback would keep pages alive
                raise
            if self._prefetch_depth > 0:
                self._keep_fetching()
            return page

    def ready_page(self) -> Cells | None:
        """Return the next page if it is prefetched. Do not call this during a `next_page`."""
        if not self._ahead:
            return None
        self._prefetch_depth = min(self._prefetch_depth + 1, MAX_PAGES_AHEAD)
        return self._take_ahead()

    async def __aiter__(self) -> AsyncIterator[Cells]:
        try:
            while page := await self.next_page():
                yield page
        finally:
            self.close()

    def rewind(self, mark: Mark) -> None:
        """Go back to the start of a page, which will be read again. Cancel any `next_page` that is fetching."""
        self._drop_ahead()
        self._walk.rewind(mark)

    def rewind_into(self, mark: Mark, packed: bytes, offset: int) -> int | None:
        """Rewind to the first possible point at or after `offset` in the page. Return that offset, or None."""
        if offset == 0:
            self.rewind(mark)
            return 0
        if (cut := self._walk.rewind_into(mark, packed, offset)) is not None:
            self._drop_ahead()
        return cut

    def shed(self) -> None:
        if self._ahead:
            self.rewind(self._ahead[0][1])

    def close(self) -> None:
        self._closed = True
        if self._plan_claim:
            self._plan_claim.release()
        if self._fetcher or self._ahead or self._failure:
            self._drop_ahead()

    def _take_ahead(self) -> Cells:
        page, self.mark = self._ahead.popleft()
        self._note_ahead()
        self._keep_fetching()
        return page

    def _drop_ahead(self) -> None:
        """Drop prefetched pages, and pause prefetching for a few pages so that little is read twice under pressure."""
        fetcher, self._fetcher, self._failure, self._prefetch_depth = self._fetcher, None, None, -MAX_PAGES_AHEAD
        if fetcher:
            fetcher.cancel()
        self._ahead.clear()
        self._note_ahead()
        self._announce()

    def _note_ahead(self) -> None:
        if self._buffers:
            self._buffers.note(self, sum(len(page.packed) for page, _ in self._ahead))

    def _keep_fetching(self) -> None:
        if self._wants_more_ahead() and not (self._fetcher or self._failure):
            self._fetcher = self._tasks.start(self._fetch_ahead())
            self._fetcher.add_done_callback(self._fetcher_ended)

    def _wants_more_ahead(self) -> bool:
        is_large = self._buffers is not None and self._last_size > UNANNOUNCED_BYTES
        return len(self._ahead) < self._prefetch_depth and not (self._closed or self._walk.is_done or is_large)

    async def _fetch_ahead(self) -> None:
        """Request each page before waking the caller for the previous one, so that the server stays busy."""
        while self._wants_more_ahead():
            page, mark, self._last_size = await self._walk.step(UNANNOUNCED_BYTES if self._buffers else 0)
            if page.packed:
                self._ahead.append((page, mark))
                self._note_ahead()
                self._announce()

    def _fetcher_ended(self, fetcher: asyncio.Task[None]) -> None:
        failure = (
            HypercellError(Code.CANCELLED, "the client was closed") if fetcher.cancelled() else fetcher.exception()
        )
        if fetcher is self._fetcher:
            self._fetcher, self._failure = None, failure
            self._announce()

    def _announce(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    async def _fetch(self, claim: Claim | None, held: int, wanted: int) -> Cells | None:
        """Claim memory only once the page's size is known, so that an unresponsive range holds none."""
        wanted = self._last_size if self._last_size > UNANNOUNCED_BYTES else wanted
        while not (self._closed or self._walk.is_done):
            if claim and wanted:
                await claim.hold(held + wanted)
            page, mark, size = await self._walk.step(max(UNANNOUNCED_BYTES, 2 * wanted) if claim else 0)
            self._last_size = wanted = size
            if page.packed and (claim is None or claim.try_hold(held + size)):
                self.mark = mark
                return page
            if page.packed:
                self._walk.rewind(mark)
            del page
        return None


def _plan_bytes(spec: ScanSpec) -> int:
    keys = sum(len(each.start) + len(each.end) for each in spec.row_intervals)
    keys += sum(len(each.start_row) + len(each.end_row) for each in spec.cell_intervals)
    return 2 * keys + INTERVAL_BYTES * (len(spec.row_intervals) + len(spec.cell_intervals) + len(spec.columns))
