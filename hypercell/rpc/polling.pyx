"""Busy-polls a service's event loop briefly while small reads follow each other closely.

Waking an idle core takes longer than serving a small request, especially in a VM, and a request crosses up to six
sockets. A credit scheme pauses polling when messages are far apart, or when other work needs the core. It also stops
after long work: the next process probably has as much to do, and gets its own core only if one is idle.
"""

cimport cython

import asyncio
import math
import os
from time import monotonic

REQUEST_POLL_FRACTION = 0.2  # poll for a reply for `poll.time`, and for the next request for this fraction of it
CONTENTION_SECONDS = 0.001  # a sched_yield that takes this long means that other work needs the core
LONG_WORK_SECONDS = 0.00025  # an event loop iteration that takes this long counts as long work
PAUSE_SECONDS = 0.05

cdef enum:
    MAX_CREDIT = 32  # each message that arrives during a poll earns one credit
    TRIAL_CREDIT = 4  # the credit after a pause
    EMPTY_POLL_COST = 2
    LONG_WORK_COST = 6
    CONTENTION_COST = 12
    NO_POLL = -1  # as a deadline


@cython.final
cdef class Poller:
    """It does nothing until it is enabled, so an application's own loop never polls."""

    def __cinit__(self):
        self.paused_until, self.credit = math.inf, TRIAL_CREDIT

    def enable(self, double seconds):
        if seconds:
            self.loop, self.paused_until = asyncio.get_running_loop(), 0.0
            self.for_reply, self.for_request = seconds, seconds * REQUEST_POLL_FRACTION

    cpdef on_received(self):
        """Call when bytes arrive."""
        if self.is_polling and self.credit < MAX_CREDIT:
            self.credit += 1
        if not self.is_writing:
            self.poll_for(self.for_request)

    def pause(self):
        """Call for a large message, or for requests that overlap. The cores then have enough to do."""
        if self.for_reply:
            self.deadline, self.renewal, self.paused_until = 0.0, 0.0, monotonic() + PAUSE_SECONDS

    cpdef on_request_sent(self):
        """Call when a request that only reads is sent."""
        self.poll_for(self.for_reply)

    cpdef on_read_answered(self):
        self.poll_for(self.for_request)

    cpdef on_write_sent(self):
        """Call when a request is sent whose reply waits for a disk. Beside that wait, polling gains nothing."""
        self.renewal, self.deadline, self.is_writing = 0.0, NO_POLL, True

    cdef void poll_for(self, double seconds) except *:
        self.renewal, self.is_writing = seconds, False
        if not self.is_polling and (now := monotonic()) > self.paused_until:
            self.is_polling, self.turn_began = True, now
            self.loop.call_soon(self._poll)

    def _poll(self):
        """Reschedules itself: while a callback is ready, the loop polls its sockets without sleeping."""
        cdef double now = monotonic()
        if now - self.turn_began > LONG_WORK_SECONDS:
            self.stop(LONG_WORK_COST)
        elif self.renewal:  # do not yield yet: pending output is sent at the end of this iteration
            self.turn_began, self.deadline, self.renewal = now, now + self.renewal, 0.0
        elif self.deadline == NO_POLL:
            self.stop(0)
        elif now > self.deadline:
            self.stop(EMPTY_POLL_COST)
        else:
            os.sched_yield()  # the process that will answer may be waiting for this core
            self.turn_began = monotonic()
            if self.turn_began - now > CONTENTION_SECONDS:
                self.stop(CONTENTION_COST)
        if self.is_polling:
            self.loop.call_soon(self._poll)

    cdef void stop(self, int cost) except *:
        self.is_polling = False
        self.credit -= cost
        if self.credit <= 0:
            self.credit, self.paused_until = TRIAL_CREDIT, monotonic() + PAUSE_SECONDS


POLLER = Poller()  # a service has one event loop
