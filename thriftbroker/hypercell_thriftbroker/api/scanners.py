"""Scanners: a scan that the client fetches batch by batch, or row by row."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable
from typing import Any, NamedTuple

from hypercell.client.buffers import Buffers
from hypercell.client.scanner import Scanner
from hypercell.client.walk import Mark
from hypercell.model.cells import Cells
from hypercell.model.errors import Code, HypercellError
from hypercell.runtime.budget import SMALL_BYTES, Claim
from hypercell.runtime.clock import Clock
from hypercell_thriftbroker.caller import Caller
from hypercell_thriftbroker.handles import Handle
from hypercell_thriftbroker.kernels.thrift_encode import CellsReply, Encoding, Extent, Page
from hypercell_thriftbroker.scan_struct import scan_spec_of

MAX_IDLE_SECONDS = 30 * 60  # after this, a scanner gives up the pages that it holds
PAGES_AT_HAND = 3  # a batch can reach from the end of one, through the next, into a third
BATCH_BYTES = 512_000  # the approximate size of a pre-encoded batch
EXPIRED = f"the scanner expired after {MAX_IDLE_SECONDS // 60} idle minutes"
CROWDED_OUT = "the scanner held megabytes of one cell or row, and the broker needed that memory; see memory.in_flight"


class _PreparedBatch(NamedTuple):
    """The next batch, encoded before it is asked for. It is dropped if the client asks for anything else."""

    encoding: Encoding
    reply: CellsReply
    rest: deque[Page]


class ScannerHandle(Handle):
    """Several connections may fetch at once; each reply is a run of consecutive cells."""

    NOUN = "scanner"
    BAD_ID = Code.THRIFTBROKER_BAD_SCANNER_ID

    def __init__(self, scanner: Scanner, clock: Clock, buffers: Buffers) -> None:
        scanner.share(buffers)
        self._buffers = buffers
        self._scanner: Scanner | None = scanner  # None once it has ended, failed or been abandoned
        self._pages: deque[Page] = deque()
        self._marks: deque[Mark | None] = deque(maxlen=PAGES_AT_HAND)  # of the latest pages
        self._abandoned = ""  # why cells were left unread; without this, the scan would seem complete
        self._clock = clock
        self._last_used = clock.monotonic()
        self._turn = asyncio.Lock()
        self._fetches = 0  # that hold the turn, or wait for it
        self._prepared: _PreparedBatch | None = None

    def fetch(self, encoding: Encoding, extent: Extent, claim: Claim) -> CellsReply | Awaitable[CellsReply]:
        """Return the next reply: directly if the buffered pages are enough, and otherwise as an awaitable."""
        self._last_used = self._clock.monotonic()
        prepared, self._prepared = self._prepared, None
        if prepared and prepared.encoding == encoding and extent == Extent.BATCH:
            reply, self._pages = prepared.reply, prepared.rest
        else:
            reply = CellsReply(encoding, extent)
        if self._fetches or not self._fill(reply):
            self._fetches += 1
            return self._fetch_pages(reply, encoding, extent, claim)
        self._expect(encoding, extent)
        return reply

    def sweep(self) -> None:
        if not self._fetches and self._clock.monotonic() - self._last_used > MAX_IDLE_SECONDS:
            self.abandon(EXPIRED)

    def shed(self) -> None:
        """Free memory: drop the unread cells, except the rest of the current column, and rewind to read them again."""
        self._prepared = None
        if self._scanner is None or self._fetches or not self._pages:
            return
        first, (mark, *later) = self._pages[0], [*self._marks][-len(self._pages) :]
        end = self._scanner.rewind_into(mark, first.packed, first.offset) if mark else None
        if end is None and later and later[0]:
            self._scanner.rewind(later[0])
        self._pages.clear()
        if rest := first.packed[first.offset : end]:
            self._pages.append(Page(rest, first.families))
            self._marks.append(None)
        self._buffers.note(self, len(rest), can_shed=False)
        if len(rest) > SMALL_BYTES and self._buffers.is_full:
            self.abandon(CROWDED_OUT)

    def abandon(self, why: str) -> None:
        if self._scanner:
            self._abandoned = why
            self._end()

    async def release(self) -> None:
        self.abandon("the scanner was closed")

    def _fill(self, reply: CellsReply) -> bool:
        """Return whether the reply is complete."""
        if self._abandoned:
            raise HypercellError(Code.RANGESERVER_INVALID_SCANNER_ID, self._abandoned)
        try:
            return self._scanner is None or _fill_from(self._pages, reply)
        except HypercellError:
            self._end()
            raise

    def _expect(self, encoding: Encoding, extent: Extent) -> None:
        self._note_size()
        if extent == Extent.BATCH and self._pages:
            loop = asyncio.get_running_loop()
            loop.call_soon(loop.call_soon, self._start_batch, encoding)  # two turns, so that the reply has gone out

    def _start_batch(self, encoding: Encoding) -> None:
        """While the client reads one batch, encode as much of the next as the buffered pages hold."""
        if self._scanner is None or self._fetches or self._prepared:
            return
        while len(self._pages) < PAGES_AT_HAND and (cells := self._scanner.ready_page()):
            self._keep(cells, self._scanner.mark)
        prepared = _PreparedBatch(
            encoding, CellsReply(encoding, Extent.BATCH), deque(page.copy() for page in self._pages)
        )
        _fill_from(prepared.rest, prepared.reply)
        self._prepared = prepared
        self._note_size()

    def _keep(self, cells: Cells, mark: Mark | None) -> None:
        self._pages.append(Page(*cells))
        self._marks.append(mark)

    def _note_size(self) -> None:
        size = sum(len(page.packed) for page in self._pages)
        self._buffers.note(self, size + min(size, BATCH_BYTES) if self._prepared else size)

    async def _fetch_pages(self, reply: CellsReply, encoding: Encoding, extent: Extent, claim: Claim) -> CellsReply:
        try:
            async with self._turn:
                while not self._fill(reply):
                    self._note_size()
                    await self._fetch_page(claim)
            self._expect(encoding, extent)
            return reply
        finally:
            self._fetches -= 1

    async def _fetch_page(self, claim: Claim) -> None:
        scanner = self._scanner
        assert scanner
        try:
            cells = await scanner.next_page(claim)
        except BaseException:
            self._end()
            raise
        if cells is None:
            self._end()
        elif self._scanner:
            self._keep(cells, scanner.mark)

    def _end(self) -> None:
        if self._scanner:
            self._scanner.close()
        self._scanner = self._prepared = None
        self._pages.clear()
        self._note_size()


def _fill_from(pages: deque[Page], reply: CellsReply) -> bool:
    """Return whether the reply is full. If it is not, the pages are used up."""
    while pages and not reply.fill(pages[0]):
        pages.popleft()
    return bool(pages)


async def open_scanner(caller: Caller, ns: int, name: bytes, spec: Any) -> int:
    table = await caller.table(ns, name)
    scanner = await table.open_scanner(scan_spec_of(spec))
    return caller.open(lambda: ScannerHandle(scanner, caller.clock, caller.memory.buffers))


def close(caller: Caller, scanner: int) -> None:
    caller.pop(ScannerHandle, scanner).abandon("the scanner was closed")


def next_batch(caller: Caller, scanner: int, *, encoding: Encoding, claim: Claim) -> CellsReply | Awaitable[CellsReply]:
    return caller.get(ScannerHandle, scanner).fetch(encoding, Extent.BATCH, claim)


def next_row(caller: Caller, scanner: int, *, encoding: Encoding, claim: Claim) -> CellsReply | Awaitable[CellsReply]:
    return caller.get(ScannerHandle, scanner).fetch(encoding, Extent.ROW, claim)
