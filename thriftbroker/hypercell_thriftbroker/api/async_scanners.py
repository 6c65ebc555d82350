"""Asynchronous scanners: scans that run in the background, and queue their pages on a future."""

from __future__ import annotations

import asyncio
from typing import Any

from hypercell.client.scanner import Scanner
from hypercell.model.errors import Code, HypercellError
from hypercell.runtime.budget import Claim
from hypercell.runtime.clock import Clock
from hypercell.runtime.tasks import Tasks
from hypercell_thriftbroker.api.futures import FutureHandle, Producer, Result
from hypercell_thriftbroker.api.scanners import EXPIRED, MAX_IDLE_SECONDS, ScannerHandle
from hypercell_thriftbroker.caller import BadHandle, Caller
from hypercell_thriftbroker.failures import explain
from hypercell_thriftbroker.memory import Memory
from hypercell_thriftbroker.scan_struct import scan_spec_of

BLOCK_BYTES = 1_000_000  # of cells in one result, about as in Hypertable


class AsyncScannerHandle(Producer):
    """Unless it is cancelled, it gives at least one result, and a scan that is cut short ends in an error."""

    NOUN = "scanner"
    BAD_ID = Code.THRIFTBROKER_BAD_SCANNER_ID

    def __init__(self, future: FutureHandle, scanner: Scanner, clock: Clock, tasks: Tasks, memory: Memory) -> None:
        scanner.share(memory.buffers)
        super().__init__(future)
        self._tasks = tasks
        self._replies = memory.replies
        self._has_failed = False
        self._scanner = scanner
        self._clock = clock
        self._blocked_since: float | None = None
        self._start()

    def cancel(self) -> None:
        super().cancel()
        self._stop()

    def sweep(self) -> None:
        if self._blocked_since is not None and self._clock.monotonic() - self._blocked_since > MAX_IDLE_SECONDS:
            self._fail(HypercellError(Code.RANGESERVER_INVALID_SCANNER_ID, EXPIRED))

    async def release(self) -> None:
        self.cancel()
        await asyncio.wait([self._task])

    def take_back(self, result: Result) -> bool:
        if self._has_failed or result.mark is None:
            return False
        self._task.cancel()
        self._scanner.rewind(result.mark)
        self._start()
        return True

    def _start(self) -> None:
        self._task = self._tasks.start(self._run())
        self.future.expect(self._task)

    async def _run(self) -> None:
        has_delivered = False
        try:
            while not (has_delivered and self._scanner.has_ended):
                self._blocked_since = self._clock.monotonic()
                async with self.future.turn_to_fetch():
                    self._blocked_since = None
                    with Claim(self._replies) as claim:
                        block = await self._next_block(claim)
                    if block.cells or not has_delivered:
                        self.future.put(block)
                    del block  # or it would stay while this waits for its next turn
                has_delivered = True
        except Exception as failure:
            self._fail(explain("an asynchronous scan", failure))

    async def _next_block(self, claim: Claim) -> Result:
        """Join a page of half a block or more with the next. Return a shorter one at once, as the scan may be slow."""
        page = await self._scanner.next_page(claim)
        if page is None:
            return Result(self, is_scan=True, cells=[])
        mark, is_half = self._scanner.mark, BLOCK_BYTES // 2 <= len(page.packed) < BLOCK_BYTES
        pages = [page, second] if is_half and (second := await self._scanner.next_page(claim)) else [page]
        return Result(self, is_scan=True, cells=pages, mark=mark)

    def _fail(self, error: HypercellError) -> None:
        self._has_failed = True
        self.future.put(Result(self, is_scan=True, error=error))
        self._stop()

    def _stop(self) -> None:
        self._blocked_since = None
        self._task.cancel()
        self._scanner.close()


async def open_scanner(caller: Caller, ns: int, name: bytes, future: int, spec: Any) -> int:
    table = await caller.table(ns, name)
    scanner, queue = await table.open_scanner(scan_spec_of(spec)), caller.get(FutureHandle, future)
    return caller.open(lambda: AsyncScannerHandle(queue, scanner, caller.clock, caller.tasks, caller.memory))


def cancel(caller: Caller, scanner: int) -> None:
    caller.get(AsyncScannerHandle, scanner).cancel()


async def close(caller: Caller, scanner: int) -> None:
    """As in Hypertable, this closes an ordinary scanner too."""
    try:
        await caller.pop(ScannerHandle, scanner).release()
    except BadHandle:
        await caller.pop(AsyncScannerHandle, scanner).release()
