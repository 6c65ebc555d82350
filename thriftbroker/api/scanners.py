"""Scanners: a scan that the client fetches batch by batch, or row by row."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable
from typing import Any, NamedTuple

from hypercell.client.scanner import Scanner
from hypercell.clock import Clock
from hypercell.errors import Code, HypercellError
from hypercell.kernels.thrift_encode import CellsReply, Encoding, Extent, Page
from thriftbroker.caller import Caller, Handle
from thriftbroker.scan_struct import scan_spec_of

MAX_IDLE_SECONDS = 30 * 60  # after this, a scanner gives up the pages that it holds
PAGES_AT_HAND = 3  # a batch can reach from the end of one, through the next, into a third
EXPIRED = f"the scanner expired after {MAX_IDLE_SECONDS // 60} idle minutes"


class _HeadStart(NamedTuple):
    """The next batch, encoded before it is asked for. It is dropped if the client asks for anything else."""

    encoding: Encoding
    reply: CellsReply
    rest: deque[Page]


class ScannerHandle(Handle):
    """Several connections may fetch at once; each reply is a run of consecutive cells."""

    NOUN = "scanner"
    BAD_ID = Code.THRIFTBROKER_BAD_SCANNER_ID

    def __init__(self, scanner: Scanner, clock: Clock) -> None:
        self._scanner: Scanner | None = scanner  # None once it has ended, failed or been abandoned
        self._pages: deque[Page] = deque()
        self._abandoned = ""  # why cells were left unread; without this, the scan would seem complete
        self._clock = clock
        self._last_used = clock.monotonic()
        self._turn = asyncio.Lock()
        self._fetches = 0  # that hold the turn, or wait for it
        self._head_start: _HeadStart | None = None

    def fetch(self, encoding: Encoding, extent: Extent) -> CellsReply | Awaitable[CellsReply]:
        """Return the next reply: at once, if the pages at hand are enough."""
        self._last_used = self._clock.monotonic()
        guess, self._head_start = self._head_start, None
        if guess and guess.encoding == encoding and extent == Extent.BATCH:
            reply, self._pages = guess.reply, guess.rest
        else:
            reply = CellsReply(encoding, extent)
        if self._fetches or not self._fill(reply):
            self._fetches += 1
            return self._fetch_pages(reply, encoding, extent)
        self._expect(encoding, extent)
        return reply

    def sweep(self) -> None:
        if not self._fetches and self._clock.monotonic() - self._last_used > MAX_IDLE_SECONDS:
            self.abandon(EXPIRED)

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
        if extent == Extent.BATCH and self._pages:
            loop = asyncio.get_running_loop()
            loop.call_soon(loop.call_soon, self._start_batch, encoding)  # two turns, so that the reply has gone out

    def _start_batch(self, encoding: Encoding) -> None:
        """While the client reads one batch, encode as much of the next as the pages at hand have."""
        if self._scanner is None or self._fetches or self._head_start:
            return
        while len(self._pages) < PAGES_AT_HAND and (cells := self._scanner.ready_page()):
            self._pages.append(Page(*cells))
        guess = _HeadStart(encoding, CellsReply(encoding, Extent.BATCH), deque(page.copy() for page in self._pages))
        _fill_from(guess.rest, guess.reply)
        self._head_start = guess

    async def _fetch_pages(self, reply: CellsReply, encoding: Encoding, extent: Extent) -> CellsReply:
        try:
            async with self._turn:
                while not self._fill(reply):
                    await self._turn_page()
            self._expect(encoding, extent)
            return reply
        finally:
            self._fetches -= 1

    async def _turn_page(self) -> None:
        assert self._scanner
        try:
            cells = await self._scanner.next_page()
        except BaseException:
            self._end()
            raise
        if cells is None:
            self._end()
        else:
            self._pages.append(Page(*cells))

    def _end(self) -> None:
        if self._scanner:
            self._scanner.close()
        self._scanner = self._head_start = None
        self._pages.clear()


def _fill_from(pages: deque[Page], reply: CellsReply) -> bool:
    """Return whether the reply is full. If it is not, the pages are used up."""
    while pages and not reply.fill(pages[0]):
        pages.popleft()
    return bool(pages)


async def open_scanner(caller: Caller, ns: int, name: bytes, spec: Any) -> int:
    table = await caller.table(ns, name)
    scanner = await table.open_scanner(scan_spec_of(spec))
    return caller.open(lambda: ScannerHandle(scanner, caller.clock))


def close(caller: Caller, scanner: int) -> None:
    caller.pop(ScannerHandle, scanner).abandon("the scanner was closed")


def next_batch(caller: Caller, scanner: int, *, encoding: Encoding) -> CellsReply | Awaitable[CellsReply]:
    return caller.get(ScannerHandle, scanner).fetch(encoding, Extent.BATCH)


def next_row(caller: Caller, scanner: int, *, encoding: Encoding) -> CellsReply | Awaitable[CellsReply]:
    return caller.get(ScannerHandle, scanner).fetch(encoding, Extent.ROW)
