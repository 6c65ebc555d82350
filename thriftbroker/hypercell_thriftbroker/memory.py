"""The broker's memory budgets."""

from __future__ import annotations

from typing import NamedTuple

from hypercell.client.buffers import Buffers
from hypercell.runtime.budget import Budget
from hypercell.runtime.settings import Settings

# Of memory.in_flight.
BUFFERS_FACTOR = 2
SPOOL_FACTOR = 16


class Memory(NamedTuple):
    requests: Budget
    overdue: Budget  # for long-running requests, moved here so that they do not block `requests`
    spool: Budget  # on disk, of writes that wait for a stuck range
    replies: Budget
    buffers: Buffers  # what scanners, mutators and futures keep between calls

    @classmethod
    def of(cls, in_flight: int = Settings.memory_in_flight) -> Memory:
        spool, buffers = Budget(SPOOL_FACTOR * in_flight), Buffers(BUFFERS_FACTOR * in_flight)
        return cls(Budget(in_flight), Budget(in_flight), spool, Budget(in_flight), buffers)
