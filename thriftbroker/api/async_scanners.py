"""Asynchronous scanners: scans that run by themselves, and queue their pages on a future."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import Any

from hypercell.cells import Cells
from hypercell.client.scanner import Scanner
from hypercell.clock import Clock
from hypercell.errors import Code, HypercellError
from hypercell.tasks import Tasks
from thriftbroker.api.futures import FutureHandle, Producer, Result
from thriftbroker.api.scanners import EXPIRED, MAX_IDLE_SECONDS, ScannerHandle
from thriftbroker.caller import BadHandle, Caller
from thriftbroker.failures import explain
from thriftbroker.scan_struct import scan_spec_of

BLOCK_BYTES = 1_000_000  # of cells in one result, about as in Hypertable


class AsyncScannerHandle(Producer):
    """Unless it is cancelled, it gives at least one result, and a scan that is cut short ends in an error."""

    NOUN = "scanner"
    BAD_ID = Code.THRIFTBROKER_BAD_SCANNER_ID

    def __init__(self, future: FutureHandle, scanner: Scanner, clock: Clock, tasks: Tasks) -> None:
        super().__init__(future)
        self._scanner = scanner
        self._clock = clock
        self._blocked_since: float | None = None
        self._task = tasks.start(self._run())
        future.expect(self._task)

    def cancel(self) -> None:
        super().cancel()
        self._stop()

    def sweep(self) -> None:
        if self._blocked_since is not None and self._clock.monotonic() - self._blocked_since > MAX_IDLE_SECONDS:
            self._fail(HypercellError(Code.RANGESERVER_INVALID_SCANNER_ID, EXPIRED))

    async def release(self) -> None:
        self.cancel()
        await asyncio.wait([self._task])

    async def _run(self) -> None:
        try:
            await self._deliver(await self._next_block())
            while block := await self._next_block():
                await self._deliver(block)
        except Exception as failure:
            self._fail(explain("an asynchronous scan", failure))

    async def _next_block(self) -> list[Cells]:
        """A page that is about half a block waits for the next. A short one does not, since that may take long."""
        page = await self._scanner.next_page()
        if page is None:
            return []
        is_half = BLOCK_BYTES // 2 <= len(page.packed) < BLOCK_BYTES
        return [page, second] if is_half and (second := await self._scanner.next_page()) else [page]

    async def _deliver(self, block: Sequence[Cells]) -> None:
        self._blocked_since = self._clock.monotonic()
        await self.future.put_when_there_is_room(Result(self, is_scan=True, cells=block))
        self._blocked_since = None

    def _fail(self, error: HypercellError) -> None:
        self.future.put(Result(self, is_scan=True, error=error))
        self._stop()

    def _stop(self) -> None:
        self._blocked_since = None
        self._task.cancel()
        self._scanner.close()


async def open_scanner(caller: Caller, ns: int, name: bytes, future: int, spec: Any) -> int:
    table = await caller.table(ns, name)
    scanner, queue = await table.open_scanner(scan_spec_of(spec)), caller.get(FutureHandle, future)
    return caller.open(lambda: AsyncScannerHandle(queue, scanner, caller.clock, caller.tasks))


def cancel(caller: Caller, scanner: int) -> None:
    caller.get(AsyncScannerHandle, scanner).cancel()


async def close(caller: Caller, scanner: int) -> None:
    """As in Hypertable, this closes an ordinary scanner too."""
    try:
        await caller.pop(ScannerHandle, scanner).release()
    except BadHandle:
        await caller.pop(AsyncScannerHandle, scanner).release()
