"""The calls that a replica keeps waiting at its range's owner, so that the owner can send each change at once."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable

from hypercell.catalog import records
from hypercell.rpc.channel import Channel
from hypercell.runtime.tasks import dismiss
from hypercell_idl.replicas import HEARTBEAT_SECONDS, AwaitChanges, NewChanges

MOST_CALLS = 8  # they are topped up once half are answered, so that several share a packet
TIMEOUT_SECONDS = MOST_CALLS * HEARTBEAT_SECONDS + 5  # an idle range answers one call at each heartbeat


class Subscription:
    """Close it after any failure, since the next reply may not follow on from the last."""

    def __init__(self, owner: Channel, range: str, generation: int, now: Callable[[], float]) -> None:
        self.owner = owner
        self._id = records.new_id()
        self._range = range
        self._generation = generation
        self._now = now
        self._calls: deque[tuple[asyncio.Future[NewChanges], float]] = deque()

    def oldest(self, through: int) -> tuple[asyncio.Future[NewChanges], float]:
        """Return the next reply, and when its call was sent. The replica has the changes up to `through`."""
        if len(self._calls) <= MOST_CALLS // 2:
            call, sent = AwaitChanges(self._range, self._generation, self._id, through), self._now()
            while len(self._calls) < MOST_CALLS:
                self._calls.append((self.owner.call(call, TIMEOUT_SECONDS), sent))
        return self._calls[0]

    def drop_oldest(self) -> None:
        self._calls.popleft()

    def close(self) -> None:
        while self._calls:
            self._calls.pop()[0].add_done_callback(dismiss)
