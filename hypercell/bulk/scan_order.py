"""Scanners that reorder their output for exports and copies."""

from __future__ import annotations

import asyncio
import random
from collections import deque
from dataclasses import replace

from hypercell.bulk.kernels.version_order import VersionReverser
from hypercell.client.buffers import Buffers
from hypercell.client.scanner import Scanner
from hypercell.client.table import Table
from hypercell.model.cells import Cells
from hypercell.model.errors import Code, HypercellError
from hypercell.model.kernels.packing import Families
from hypercell.model.limits import MAX_FRAME_BYTES, MIB
from hypercell.model.scanspec import RowInterval, ScanSpec
from hypercell.runtime.budget import Claim

MAX_BUCKETS = 64  # each bucket holds a prefetched page, so larger requests are capped


async def open_copy_scanner(table: Table, spec: ScanSpec, *, has_timestamps: bool, buckets: int = 0) -> Scanner:
    """With `buckets`, that many ranges are interleaved, so that loading the copy keeps many servers busy."""

    def ordered(scanner: Scanner) -> Scanner:
        return scanner if has_timestamps or spec.keys_only or spec.versions == 1 else OldestFirst(scanner)

    if buckets <= 1:
        return ordered(await table.open_scanner(spec))
    ranges = [RowInterval(split.start, not split.start, split.end or b"", True) for split in await table.splits()]
    random.shuffle(ranges)
    return _Interleaved([ordered(table.scan(replace(spec, row_intervals=(rows,)))) for rows in ranges], buckets)


class OldestFirst(Scanner):
    """Returns each cell's versions oldest first. A load timestamps cells in input order, so the newest still wins."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._reverser = VersionReverser()
        self._families: Families | None = None  # while a cell is held
        self._lock = asyncio.Lock()

    async def next_page(self, claim: Claim | None = None, expected: int = 0) -> Cells | None:
        async with self._lock:
            while page := await self._scanner.next_page(claim):
                earlier, self._families = self._families, page.families
                if earlier and not earlier.ids.items() <= page.families.ids.items():  # the held cell may be affected
                    self.close()
                    raise HypercellError(
                        Code.INVALID_OPERATION, "a column family was dropped or renamed under the scan"
                    )
                if packed := self._reverser.add(page.packed):
                    return Cells(packed, page.families)
                if self._reverser.held_bytes > MAX_FRAME_BYTES:
                    self.close()
                    cause = f"one cell has over {MAX_FRAME_BYTES // MIB} MiB of versions; copy it with its timestamps"
                    raise HypercellError(Code.LIMIT_EXCEEDED, cause)
            families, self._families = self._families, None
            return Cells(self._reverser.finish(), families) if families else None

    def share(self, buffers: Buffers) -> None:
        self._scanner.share(buffers)

    def ready_page(self) -> None:
        return None

    def close(self) -> None:
        self._scanner.close()
        self._families = None


class _Interleaved(Scanner):
    """Reads the first `buckets` scanners round-robin. When one ends, a waiting one replaces it."""

    def __init__(self, scanners: list[Scanner], buckets: int) -> None:
        width = min(buckets, MAX_BUCKETS)
        self._reading = deque(scanners[:width])
        self._waiting = scanners[width:]
        self._lock = asyncio.Lock()

    async def next_page(self, claim: Claim | None = None, expected: int = 0) -> Cells | None:
        async with self._lock:
            while self._reading:
                try:
                    page = await self._reading[0].next_page(claim)
                except HypercellError:
                    self.close()
                    raise
                if page:
                    self._reading.rotate(-1)
                    return page
                if self._reading:  # unless it was closed meanwhile
                    self._reading.popleft()
                    if self._waiting:
                        self._reading.append(self._waiting.pop())
            return None

    def share(self, buffers: Buffers) -> None:
        for scanner in (*self._reading, *self._waiting):
            scanner.share(buffers)

    def ready_page(self) -> None:
        return None

    def close(self) -> None:
        while self._reading:
            self._reading.pop().close()
