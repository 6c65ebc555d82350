"""Waiting for a condition. Both functions return its value once that is true."""

import asyncio
import time

PATIENCE = 60


def _pauses(pause, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield pause
    raise AssertionError(f"the condition was still false after {seconds} s")


async def until(condition, seconds=PATIENCE):
    """The condition may be async."""
    pauses = _pauses(0.005, seconds)
    while True:
        outcome = condition()
        if outcome := await outcome if asyncio.iscoroutine(outcome) else outcome:
            return outcome
        await asyncio.sleep(next(pauses))


def eventually(condition, seconds=PATIENCE):
    """This blocks the thread, and any event loop on it."""
    pauses = _pauses(0.02, seconds)
    while not (outcome := condition()):
        time.sleep(next(pauses))
    return outcome
