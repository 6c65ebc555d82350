"""DUMP TABLE ... BUCKETS n: several ranges read side by side, so that loading the dump keeps many servers busy."""

from __future__ import annotations

import asyncio
import random
from collections import deque
from dataclasses import replace

from hypercell.cells import Cells
from hypercell.client.buffers import Buffers
from hypercell.client.scanner import Scanner
from hypercell.client.table import Table
from hypercell.errors import HypercellError
from hypercell.rpc.budget import Claim
from hypercell.scanspec import RowInterval, ScanSpec

MAX_BUCKETS = 64  # each holds a page that was fetched ahead; more are read as this many


async def interleaved(table: Table, spec: ScanSpec, buckets: int) -> Scanner:
    ranges = [RowInterval(split.start, not split.start, split.end or b"", True) for split in await table.splits()]
    random.shuffle(ranges)
    return _Interleaved([table.scan(replace(spec, row_intervals=(rows,))) for rows in ranges], buckets)


class _Interleaved(Scanner):
    """Takes a page from each of the first scanners in turn. One that ends gives its place to the next."""

    def __init__(self, scanners: list[Scanner], buckets: int) -> None:
        width = min(buckets, MAX_BUCKETS)
        self._reading = deque(scanners[:width])
        self._waiting = scanners[width:]
        self._turn = asyncio.Lock()

    def share(self, buffers: Buffers) -> None:
        for scanner in (*self._reading, *self._waiting):
            scanner.share(buffers)

    def ready_page(self) -> None:
        return None

    async def next_page(self, claim: Claim | None = None, expected: int = 0) -> Cells | None:
        async with self._turn:
            while self._reading:
                try:
                    page = await self._reading[0].next_page(claim)
                except HypercellError:
                    self.close()
                    raise
                if page:
                    self._reading.rotate(-1)
                    return page
                self._replace_first()
            return None

    def close(self) -> None:
        while self._reading:
            self._reading.pop().close()

    def _replace_first(self) -> None:
        if self._reading:  # unless it was closed meanwhile
            self._reading.popleft()
            if self._waiting:
                self._reading.append(self._waiting.pop())
