"""All that bounds a broker's memory."""

from __future__ import annotations

from typing import NamedTuple

from hypercell.client.buffers import Buffers
from hypercell.rpc.budget import Budget
from hypercell.settings import Settings

BUFFERS_FACTOR = 2  # of memory.in_flight


class Memory(NamedTuple):
    requests: Budget
    replies: Budget
    buffers: Buffers  # what scanners, mutators and futures keep between calls

    @classmethod
    def of(cls, in_flight: int = Settings.memory_in_flight) -> Memory:
        return cls(Budget(in_flight), Budget(in_flight), Buffers(BUFFERS_FACTOR * in_flight))
