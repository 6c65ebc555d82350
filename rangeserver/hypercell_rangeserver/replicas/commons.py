"""What the replicas on one server share: channels to the owners, and a part of the memory budget.

Their unflushed changes count as cell caches, but only an owner's flush frees them. So they are kept well below the
share at which this server's own writers would wait.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from hypercell.catalog import records
from hypercell.catalog.members import Members
from hypercell.rpc.channel import Channel
from hypercell.runtime.tasks import SharedRun
from hypercell_rangeserver.lifecycle.host import Host

FLUSH_SHARE = 0.15  # of the budget: with more, the owner of the largest replica is asked to flush
FULL_SHARE = 0.25  # with more, every owner is, and the replicas take no changes meanwhile
PAGES_AT_ONCE = 4  # of about a megabyte, from one owner


class Commons:
    def __init__(self, host: Host, now: Callable[[], float]) -> None:
        self.host = host
        self.now = now
        self._servers = Members(host.incarnation.catalog, records.SERVERS, None)
        self._reload_servers = SharedRun(self._servers.reload, host.tasks)
        self._turns: dict[str, asyncio.Semaphore] = {}  # by owner, so that a silent one holds up no other's replicas
        self._memory: dict[str, int] = {}  # by range, if it has any
        self._total = 0

    @property
    def is_full(self) -> bool:
        return self._total > FULL_SHARE * self.host.engine.memory.budget

    def note_memory(self, range: str, size: int) -> None:
        self._total += size - self._memory.pop(range, 0)
        if size:
            self._memory[range] = size

    def should_be_flushed(self, range: str) -> bool:
        if range not in self._memory or self._total <= FLUSH_SHARE * self.host.engine.memory.budget:
            return False
        return self.is_full or self._memory[range] == max(self._memory.values())

    async def look_up(self, owner: str) -> None:
        if owner and owner not in self._servers.live:
            await self._reload_servers()
            self._turns = {id: turn for id, turn in self._turns.items() if id in self._servers.live}

    def channel_to(self, owner: str) -> Channel | None:
        """Return None for an owner that `look_up` found to be dead."""
        return server.channel if (server := self._servers.live.get(owner)) else None

    def turn_at(self, owner: str) -> asyncio.Semaphore:
        return self._turns.setdefault(owner, asyncio.Semaphore(PAGES_AT_ONCE))

    def close(self) -> None:
        self._servers.close()
