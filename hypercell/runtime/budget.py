"""Bounds the memory that a process holds for requests in flight, however many clients it has.

A request takes a `Claim` on a `Budget` before it holds more than FREE_BYTES, and grows the claim as needed. Claims that
do not fit wait, oldest first. These rules prevent deadlock and starvation:

- One claim at a time may overdraw the budget. So partly filled claims cannot block each other, and a claim larger than
  the whole budget is still served.
- Claims of up to SMALL_BYTES have a separate pool, and never wait for larger ones.
- Requests and replies have separate budgets. A request may wait for memory for its reply, but never the reverse.
- Replies from other processes are always read, so two processes never wait for each other.
- A peer that stops sending or reading while others wait for its memory is disconnected (see `Pace`).

It does no I/O and takes no locks.
"""

from __future__ import annotations

import asyncio
import heapq
import itertools
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

from hypercell.model.limits import KIB, MIB
from hypercell.runtime.settings import Settings

FREE_BYTES = 64 * KIB  # a request or reply of this size needs no claim, and never waits
SMALL_BYTES = 2 * MIB
SMALL_SHARE = 0.25  # the pool for small claims has SMALL_SHARE * capacity, in addition to the capacity

TICK_SECONDS = 1.0
STALL_TICKS = 5
LEAST_PROGRESS_BYTES = 256 * KIB  # a peer that moves less than this in STALL_TICKS has stalled

_AGES = itertools.count()


class _Pool:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.used = 0  # by all claims except `overdrawn`
        self.overdrawn: Claim | None = None
        self.waiting: list[tuple[int, Claim]] = []  # a heap, by age
        self._granting = False

    def admits(self, claim: Claim, size: int) -> bool:
        """Whether a claim may grow to this size now. If it needs the overdraft and that is free, it takes it."""
        held = claim._held if claim._pool is self else 0
        if size <= held or claim is self.overdrawn:
            return True
        if self.waiting and self.waiting[0][0] < claim._age:
            return False
        if self.used - held + size <= self.capacity:
            return True
        if self.overdrawn is None:
            self.overdrawn, self.used = claim, self.used - held
            return True
        return False

    def count(self, claim: Claim, change: int) -> None:
        if claim is not self.overdrawn:
            self.used += change

    def remove(self, claim: Claim, held: int) -> None:
        self.count(claim, -held)
        if claim is self.overdrawn:
            self.overdrawn = None
        elif self.overdrawn and self.used + self.overdrawn._held <= self.capacity:
            self.used, self.overdrawn = self.used + self.overdrawn._held, None
        self.grant()

    def grant(self) -> None:
        if self._granting:  # re-entered: a callback has released a claim
            return
        self._granting = True
        try:
            while self.waiting and self.admits(claim := self.waiting[0][1], claim._wanted):
                heapq.heappop(self.waiting)
                claim._granted()
        finally:
            self._granting = False


class Budget:
    """Holds at most `capacity` for large claims and `capacity` / 4 for small ones, plus one overdrawn claim of each."""

    def __init__(self, capacity: int) -> None:
        self._small, self._large = _Pool(int(capacity * SMALL_SHARE)), _Pool(capacity)

    @property
    def held(self) -> int:
        return sum(pool.used + (pool.overdrawn._held if pool.overdrawn else 0) for pool in (self._small, self._large))

    @property
    def waiting(self) -> int:
        return len(self._small.waiting) + len(self._large.waiting)

    def has_room(self, size: int) -> bool:
        """Whether a new claim could hold this much now. Work that ends in the same turn then needs none."""
        pool = self._large if size > SMALL_BYTES else self._small
        return not pool.waiting and (pool.overdrawn is None or pool.used + size <= pool.capacity)


class Budgets(NamedTuple):
    """The budgets of one server."""

    requests: Budget
    replies: Budget

    @classmethod
    def of(cls, capacity: int = Settings.memory_in_flight) -> Budgets:
        return cls(Budget(capacity), Budget(capacity))


class Claim:
    """A memory reservation for one request. It only grows until it is released, and can then be reused."""

    __slots__ = ("_age", "_budget", "_expected", "_held", "_pool", "_then", "_wanted", "size")

    def __init__(self, budget: Budget, expected: int = 0) -> None:
        """`expected` is the final size, if known. It keeps a large claim from starting in the pool for small ones."""
        self.size = 0
        self._budget, self._expected = budget, expected
        self._age = next(_AGES)
        self._pool: _Pool | None = None
        self._held = self._wanted = 0  # `_held` equals `size` once that exceeds FREE_BYTES
        self._then: Callable[[], object] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    @property
    def is_waiting(self) -> bool:
        return self._then is not None

    @property
    def is_in_the_way(self) -> bool:
        """Whether others are waiting for its pool, or the pool is over capacity."""
        pool = self._pool
        return pool is not None and (bool(pool.waiting) or pool.used > pool.capacity)

    def try_hold(self, size: int) -> bool:
        """Grow to a total of `size` bytes, if that is possible without waiting."""
        if size <= FREE_BYTES:
            self.size = max(self.size, size)
            return True
        if size <= self._held or self._pool_for(size).admits(self, size):
            self.charge(size)
            return True
        return False

    def hold_then(self, size: int, callback: Callable[[], object]) -> None:
        """Queue up after `try_hold` has failed. The callback runs inside another claim's `release`."""
        self._wanted, self._then = size, callback
        heapq.heappush(self._pool_for(size).waiting, (self._age, self))

    async def hold(self, size: int) -> None:
        """Grow to a total of `size` bytes, waiting if needed."""
        if not self.try_hold(size):
            granted = asyncio.get_running_loop().create_future()
            self.hold_then(size, lambda: None if granted.done() else granted.set_result(None))
            try:
                await granted
            finally:
                self._leave_line()

    def charge(self, size: int) -> None:
        """Grow to a total of `size` bytes, even over the budget. For bytes that are already in memory."""
        if size > self.size:
            self.size = size
            if size > FREE_BYTES:
                old, held, pool = self._pool, self._held, self._pool_for(size)
                self._pool, self._held = pool, size
                pool.count(self, size - held if old is pool else size)
                if old and old is not pool:
                    old.remove(self, held)

    def release(self) -> None:
        if self._then:
            self._leave_line()
        pool, held = self._pool, self._held
        self._pool, self._held, self.size = None, 0, 0
        if pool:
            self._age = next(_AGES)
            pool.remove(self, held)

    def _pool_for(self, size: int) -> _Pool:
        return self._budget._large if max(size, self._expected) > SMALL_BYTES else self._budget._small

    def _granted(self) -> None:
        then, self._then = self._then, None
        self.charge(self._wanted)
        if then:
            then()

    def _leave_line(self) -> None:
        if self._then:
            self._then, pool = None, self._pool_for(self._wanted)
            pool.waiting.remove((self._age, self))
            heapq.heapify(pool.waiting)
            pool.grant()


class Pace:
    """Detects a stalled peer. The owner adds transferred bytes to `moved`, and calls `tick` while it waits.

    It counts ticks, not elapsed time, so that a pause of this process is not blamed on the peer.
    """

    __slots__ = ("_slow_ticks", "moved")

    def __init__(self) -> None:
        self.moved = self._slow_ticks = 0

    def reset(self) -> None:
        self.moved = self._slow_ticks = 0

    def tick(self, claims: Iterable[Claim]) -> bool:
        """Return whether the peer, which holds these claims, should lose its connection."""
        if self.moved >= LEAST_PROGRESS_BYTES:
            self.reset()
        self._slow_ticks += 1
        return self._slow_ticks > STALL_TICKS and any(claim.is_in_the_way for claim in claims)
