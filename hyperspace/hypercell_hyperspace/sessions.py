"""Which sessions are alive.

Clients count their leases from when they sent a request, so a session must never expire sooner than its
timeout after the last one arrived. Later is safe, and time in which this process did not run is not counted.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from hypercell.runtime.clock import Clock
from hypercell_hyperspace.tree import Session

MIN_TIMEOUT_MS = 500
MAX_TIMEOUT_MS = 600_000
TICK_SECONDS = 0.1


@dataclass
class Lease:
    session: Session
    hang_up: Callable[[], None] | None = None  # closes the session's connection
    heard: bool = True  # since the last tick
    silent_seconds: float = 0


class Sessions:
    def __init__(self, restored: Iterable[Session], clock: Clock) -> None:
        self._leases = {session.id: Lease(session) for session in restored}
        self._clock = clock
        self._last_tick = clock.monotonic()

    def __contains__(self, session: int) -> bool:
        return session in self._leases

    def __len__(self) -> int:
        return len(self._leases)

    def open(self, timeout_ms: int) -> Lease:
        # A random id is not given out again, even by a server that lost its directory.
        timeout_ms = min(max(timeout_ms, MIN_TIMEOUT_MS), MAX_TIMEOUT_MS)
        session = Session(1 + secrets.randbits(62), secrets.token_bytes(16), timeout_ms)
        lease = self._leases[session.id] = Lease(session)
        return lease

    def resume(self, session: int, password: bytes) -> Lease | None:
        lease = self._leases.get(session)
        return lease if lease and secrets.compare_digest(lease.session.password, password) else None

    def end(self, session: int) -> None:
        self._leases.pop(session, None)

    def tick(self) -> list[Lease]:
        """End and return the leases that ran out. Call it every TICK_SECONDS."""
        now = self._clock.monotonic()
        elapsed, self._last_tick = now - self._last_tick, now
        expired = []
        for lease in self._leases.values():
            timeout = lease.session.timeout_ms / 1000
            # A long stall makes clients hang up and back off, so they get a whole timeout to return.
            if lease.heard or elapsed > TICK_SECONDS + timeout / 3:
                lease.heard, lease.silent_seconds = False, 0
            else:
                lease.silent_seconds += min(elapsed, 2 * TICK_SECONDS)
            if lease.silent_seconds >= timeout:
                expired.append(lease)
        for lease in expired:
            self.end(lease.session.id)
        return expired
