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
        """Note a revision that was given out, here or by an earlier owner of a range."""
        self._latest = max(self._latest, revision)

    def now(self) -> int:
        """Return a time at or after every revision so far, and before every later one.

        New revisions count up from `now() + 1`, and the last of them is observed at once.
        """
        self._latest = max(self._latest, self._wall_ns())
        return self._latest
