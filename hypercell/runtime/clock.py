"""Time: the machine's clocks, the cluster's time, and the revisions that are made from it."""

from __future__ import annotations

import functools
import socket
import time
from pathlib import Path

from msgspec.structs import replace

from hypercell.model.units import SECOND, age
from hypercell_idl.rangeserver import ClusterTime, Credit

TOLERANCE = 5 * SECOND  # a wall clock that is further than this from the cluster's time is not followed
FAR_AHEAD = 60 * SECOND  # if revisions are ahead of the cluster's time by less than this, just wait

_BOOTTIME = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # macOS's monotonic clock counts a suspend


class Clock:
    """The machine's clocks, behind an interface, so that tests can move them by hand."""

    def wall_ns(self) -> int:
        """Return nanoseconds since the epoch. This may jump either way."""
        return time.time_ns()

    def boot_ns(self) -> int:
        """Return nanoseconds since the machine started, a suspend included. This never jumps."""
        return time.clock_gettime_ns(_BOOTTIME)

    def monotonic(self) -> float:
        """Return the boot clock in seconds, for deadlines and leases."""
        return time.clock_gettime(_BOOTTIME)

    def boot(self) -> str:
        """Return an id that changes at each reboot; "" if the system has none."""
        return boot_id()

    def machine(self) -> str:
        """Return a name that all processes with these clocks share."""
        return self.boot() or socket.gethostname()


@functools.cache
def boot_id() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except (FileNotFoundError, PermissionError):
        return ""


def describe_lead(lead: int) -> str:
    return f"{age(abs(lead) / SECOND)} {'ahead of' if lead > 0 else 'behind'}"


class TrustedClock:
    """The cluster's time in one process. The master sets and distributes it (hypercell_master/timekeeper.py).

    Between updates it advances with the boot clock. The wall clock is used instead while it is within TOLERANCE.
    """

    def __init__(self, clock: Clock) -> None:
        self.wall_ns = clock.wall_ns
        self._boot_ns = clock.boot_ns
        self._last_set: ClusterTime | None = None
        self._was_told_earlier = False
        self._offset = self.wall_ns() - self._boot_ns()

    @property
    def reading(self) -> ClusterTime | None:
        """The cluster's time now; None until it has been set."""
        last = self._last_set
        return replace(last, ns=self.now()) if last else None

    @property
    def credits(self) -> tuple[Credit, ...]:
        return self._last_set.credits if self._last_set else ()

    def now(self) -> int:
        wall, expected = self.wall_ns(), self._boot_ns() + self._offset
        return wall if -TOLERANCE <= wall - expected <= TOLERANCE else expected

    def set(self, time: ClusterTime) -> None:
        self._last_set, self._offset = time, time.ns - self._boot_ns()

    def follow(self, time: ClusterTime) -> None:
        """Take the time from a heartbeat. A heartbeat may be delayed, so a step back needs two in a row."""
        own = self.reading
        is_earlier = own is not None and own.era == time.era and time.ns < own.ns - TOLERANCE
        if self._was_told_earlier or not is_earlier:
            self.set(time)
        self._was_told_earlier = is_earlier


class HybridClock:
    """A monotonic version of the cluster's time. It is the source of revisions, and the "now" for TTLs."""

    def __init__(self, clock: TrustedClock) -> None:
        self._now = clock.now
        self._latest = 0

    def observe(self, revision: int) -> None:
        """Record a revision that was assigned, here or by an earlier owner of a range."""
        self._latest = max(self._latest, revision)

    def now(self) -> int:
        """Return a time >= every revision so far, and < every later one.

        The caller numbers new revisions from `now() + 1`, and must `observe` the last of them at once.
        """
        self._latest = max(self._latest, self._now())
        return self._latest
