"""Time, behind an interface, so that tests can move it by hand."""

from __future__ import annotations

import time

SECOND = 1_000_000_000


class Clock:
    """The machine's clocks."""

    def wall_ns(self) -> int:
        """Return nanoseconds since the epoch. This may jump either way."""
        return time.time_ns()

    def monotonic(self) -> float:
        """Return seconds from an arbitrary start, for deadlines and leases."""
        return time.monotonic()


class HybridClock:
    """Wall time that never goes back: the source of revisions, and the "now" of expiry."""

    def __init__(self, clock: Clock) -> None:
        self._wall_ns = clock.wall_ns
        self._latest = 0

    def observe(self, revision: int) -> None:
        """Stay ahead of a revision that an earlier owner of a range gave out."""
        self._latest = max(self._latest, revision)

    def now(self) -> int:
        """Return a time at or after every revision so far, and before every later one."""
        self._latest = max(self._latest, self._wall_ns())
        return self._latest

    def reserve(self, count: int) -> int:
        """Return the first of `count` new, consecutive revisions."""
        first = self.now() + 1
        self._latest += count
        return first
