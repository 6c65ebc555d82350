"""Keeps a service's event loop awake for a moment when a message is likely to come.

Waking a core that has gone idle takes longer than serving a small request, above all in a virtual
machine, and a request crosses up to six sockets. Polling has to earn its keep: the loop rests from
it when messages are far apart, and when other work wants the core. Nor does it poll after long work:
the next process probably has as much to do, and the kernel gives it a core of its own only if one is idle.
"""

from __future__ import annotations

import asyncio
import math
import os
from time import monotonic

UNASKED_SHARE = 0.2  # of the time for which a reply is awaited, that for which the next request is
MAX_CREDIT = 32  # each message that comes during a poll earns one
TRIAL_CREDIT = 4  # after a rest
FRUITLESS_COST = 2
LONG_WORK_COST = 6
CROWDED_COST = 12
CROWDED_SECONDS = 0.001  # a yield that takes this long gave the core to work that does not give it back
LONG_WORK_SECONDS = 0.00025  # in one turn of the loop
REST_SECONDS = 0.05


class Poller:
    """It does nothing until it is enabled, so an application's own loop never polls."""

    _loop: asyncio.AbstractEventLoop

    def __init__(self) -> None:
        self._for_reply = self._for_request = 0.0
        self._resting_until = math.inf
        self._polling = False
        self._renewal = 0.0  # seconds, to be counted from when the work at hand is done
        self._turn_began = self._deadline = 0.0
        self._credit = TRIAL_CREDIT

    def enable(self, seconds: float) -> None:
        if seconds:
            self._loop, self._resting_until = asyncio.get_running_loop(), 0.0
            self._for_reply, self._for_request = seconds, seconds * UNASKED_SHARE

    def heard(self) -> None:
        """Note that bytes have come in."""
        self._renewal = self._for_request
        if self._polling:
            if self._credit < MAX_CREDIT:
                self._credit += 1
        elif (now := monotonic()) > self._resting_until:
            self._polling, self._turn_began = True, now
            self._loop.call_soon(self._poll)

    def heard_bulk(self) -> None:
        """Note that a large message has come in, which means long work for every process on its way."""
        if self._for_reply:
            self._deadline, self._renewal, self._resting_until = 0.0, 0.0, monotonic() + REST_SECONDS

    def called(self) -> None:
        """Note that a reply is due."""
        self._renewal = self._for_reply

    def _poll(self) -> None:
        """While a callback is ready, the loop looks at its sockets without sleeping."""
        now = monotonic()
        if now - self._turn_began > LONG_WORK_SECONDS:
            self._stop(LONG_WORK_COST)
        elif self._renewal:  # and no yield yet, since what that work wrote is sent at the end of this turn
            self._turn_began, self._deadline, self._renewal = now, now + self._renewal, 0.0
        elif now > self._deadline:
            self._stop(FRUITLESS_COST)
        else:
            os.sched_yield()  # the process that is to answer may be waiting for this very core
            self._turn_began = monotonic()
            if self._turn_began - now > CROWDED_SECONDS:
                self._stop(CROWDED_COST)
        if self._polling:
            self._loop.call_soon(self._poll)

    def _stop(self, cost: int) -> None:
        self._polling = False
        self._credit -= cost
        if self._credit <= 0:
            self._credit, self._resting_until = TRIAL_CREDIT, monotonic() + REST_SECONDS


POLLER = Poller()  # a service has one event loop
