"""Exponential backoff, with a deadline."""

from __future__ import annotations

import asyncio
import time

from hypercell.model.errors import Code, HypercellError

FIRST_PAUSE_SECONDS = 0.002
LONGEST_PAUSE_SECONDS = 0.1
FIRST_ATTEMPT_SECONDS = 2.0
NO_REPLY = "no reply in time"  # how the cause of a call's timeout ends


class Backoff:
    _last_answer = ""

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
        """Wait before the next try, or give up and name the last failure.

        The deadline may have cut the last try short, so if that got no reply, it also names the last that did.
        """
        if not (is_silence := error.cause.endswith(NO_REPLY)):
            self._last_answer = str(error)
        if not self.remaining:
            before = f"; before that: {self._last_answer}" if is_silence and self._last_answer else ""
            raise HypercellError(Code.REQUEST_TIMEOUT, f"gave up after {self._timeout:g} s: {error}{before}") from error
        await asyncio.sleep(self.next_pause())
