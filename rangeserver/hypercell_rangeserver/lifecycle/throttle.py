"""Slows bulk writers gradually while compaction is behind, to avoid a write stall of seconds later."""

from __future__ import annotations

import time

from hypercell.model.limits import KIB

# Files in one access group, as multiples of `compaction.min_files`.
BEHIND = 1.5  # from here, bulk writers are delayed for a growing fraction of each cycle
CROWDED = 4  # from here, the range's flushes wait too

GREATEST_SHARE = 0.8  # that fraction at CROWDED; it grows linearly from 0 at BEHIND
CYCLE_SECONDS = 0.1
BULK_BYTES = 64 * KIB  # smaller writes rarely outrun compaction, and are often latency-sensitive


class Throttle:
    def __init__(self, min_files: int) -> None:
        self.behind, self.crowded = BEHIND * min_files, CROWDED * min_files
        self._share = 0.0

    def follow(self, files: int) -> None:
        """`files` is the largest file count of any group that awaits a compaction."""
        self._share = GREATEST_SHARE * min(max(files - self.behind, 0) / (self.crowded - self.behind), 1)

    def delay(self, size: int) -> float:
        """Return the seconds for which a write of this size has to wait."""
        if size < BULK_BYTES or not self._share:
            return 0
        return max(self._share * CYCLE_SECONDS - time.monotonic() % CYCLE_SECONDS, 0)
