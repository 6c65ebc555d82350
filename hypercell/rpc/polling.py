"""Busy-polls a service's event loop briefly when a message is likely to arrive.

Waking an idle core takes longer than serving a small request, especially in a VM, and a request crosses up to six
sockets. A credit scheme pauses polling when messages are far apart, or when other work needs the core. It also stops
after long work: the next process probably has as much to do, and gets its own core only if one is idle.
"""

from __future__ import annotations

import asyncio
import math
import os
from time import monotonic

REQUEST_POLL_FRACTION = 0.2  # poll for a reply for `poll.time`, and for the next request for this fraction of it
MAX_CREDIT = 32  # each message that arrives during a poll earns one credit
TRIAL_CREDIT = 4  # the credit after a pause
EMPTY_POLL_COST = 2
LONG_WORK_COST = 6
CONTENTION_COST = 12
CONTENTION_SECONDS = 0.001  # a sched_yield that takes this long means that other work needs the core
LONG_WORK_SECONDS = 0.00025  # an event loop iteration that takes this long counts as long work
PAUSE_SECONDS = 0.05
NO_POLL = -1.0  # as a deadline


class Poller:
    """It does nothing until it is enabled, so an application's own loop never polls."""

    _loop: asyncio.AbstractEventLoop

    def __init__(self) -> None:
        self._for_reply = self._for_request = 0.0
        self._paused_until = math.inf
        self._polling = False
        self._renewal = 0.0  # seconds of polling to start when the current work is done
        self._turn_began = self._deadline = 0.0
        self._credit = TRIAL_CREDIT

    def enable(self, seconds: float) -> None:
        if seconds:
            self._loop, self._paused_until = asyncio.get_running_loop(), 0.0
            self._for_reply, self._for_request = seconds, seconds * REQUEST_POLL_FRACTION

    def on_received(self) -> None:
        """Call when bytes arrive."""
        self._renewal = self._for_request
        if self._polling:
            if self._credit < MAX_CREDIT:
                self._credit += 1
        elif (now := monotonic()) > self._paused_until:
            self._polling, self._turn_began = True, now
            self._loop.call_soon(self._poll)

    def on_bulk_received(self) -> None:
        """Call when a large message arrives. It means long work for every process on its path, so polling pauses."""
        if self._for_reply:
            self._deadline, self._renewal, self._paused_until = 0.0, 0.0, monotonic() + PAUSE_SECONDS

    def on_request_sent(self) -> None:
        """Call when a request is sent."""
        self._renewal = self._for_reply

    def on_write_sent(self) -> None:
        """Call when a request is sent whose reply waits for a disk. Polling would only take a core from the others."""
        self._renewal, self._deadline = 0.0, NO_POLL

    def _poll(self) -> None:
        """Reschedules itself: while a callback is ready, the loop polls its sockets without sleeping."""
        now = monotonic()
        if now - self._turn_began > LONG_WORK_SECONDS:
            self._stop(LONG_WORK_COST)
        elif self._renewal:  # do not yield yet: pending output is sent at the end of this iteration
            self._turn_began, self._deadline, self._renewal = now, now + self._renewal, 0.0
        elif self._deadline == NO_POLL:
            self._stop(0)
        elif now > self._deadline:
            self._stop(EMPTY_POLL_COST)
        else:
            os.sched_yield()  # the process that will answer may be waiting for this core
            self._turn_began = monotonic()
            if self._turn_began - now > CONTENTION_SECONDS:
                self._stop(CONTENTION_COST)
        if self._polling:
            self._loop.call_soon(self._poll)

    def _stop(self, cost: int) -> None:
        self._polling = False
        self._credit -= cost
        if self._credit <= 0:
            self._credit, self._paused_until = TRIAL_CREDIT, monotonic() + PAUSE_SECONDS


POLLER = Poller()  # a service has one event loop
