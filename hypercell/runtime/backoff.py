"""Exponential backoff, with a deadline."""

from __future__ import annotations

import asyncio
import time

from hypercell.model.errors import Code, HypercellError

FIRST_PAUSE_SECONDS = 0.002
LONGEST_PAUSE_SECONDS = 0.1
FIRST_ATTEMPT_SECONDS = 2.0


class Backoff:
    def __init__(
        self, timeout: float, first: float = FIRST_PAUSE_SECONDS, longest: float = LONGEST_PAUSE_SECONDS
    ) -> None:
        self._timeout = timeout
        self._started = time.monotonic()
        self._pause, self._longest = first, longest

    @property
    def remaining(self) -> float:
        return max(0.0, self._started + self._timeout - time.monotonic())

    @property
    def attempt_timeout(self) -> float:
        """One attempt's timeout: 2 s + elapsed time / 2, up to the deadline. It grows so that slow calls finish."""
        return min(self.remaining, FIRST_ATTEMPT_SECONDS + (time.monotonic() - self._started) / 2)

    def next_pause(self) -> float:
        """Return the delay before the next attempt, in seconds. It doubles each time, up to a maximum."""
        pause, self._pause = self._pause, min(2 * self._pause, self._longest)
        return pause

    async def pause(self, error: HypercellError) -> None:
        """Wait before the next try, or give up and name the last failure."""
        if not self.remaining:
            raise HypercellError(Code.REQUEST_TIMEOUT, f"gave up after {self._timeout:g} s: {error}") from error
        await asyncio.sleep(self.next_pause())
