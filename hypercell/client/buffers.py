"""Bounds the memory that scanners and mutators keep between calls, however many are open."""

from __future__ import annotations

import asyncio
from collections import OrderedDict
from typing import Protocol

from hypercell.runtime.budget import Budget

PLANS_FACTOR = 4  # the budget for scan plans is PLANS_FACTOR * capacity
SHED_SHARE = 0.75  # above SHED_SHARE * capacity, the least recently used holders free their memory


class Holder(Protocol):
    def shed(self) -> None:
        """Free memory, now or soon, by dropping prefetched pages or sending writes early. Lose no data."""


class Buffers:
    """No one waits for memory here, since an idle holder might never release it."""

    def __init__(self, capacity: int) -> None:
        self.held = 0
        self.plans = Budget(PLANS_FACTOR * capacity)  # the intervals of open scans, which cannot be shed
        self._capacity = capacity
        self._sizes: dict[Holder, int] = {}
        self._sheddable: OrderedDict[Holder, int] = OrderedDict()  # least recently used first
        self._sheddable_bytes = 0
        self._shedding_is_due = False

    @property
    def is_full(self) -> bool:
        """Whether usage is over capacity even with shedding, so that a call should buffer nothing."""
        return self.held > self._capacity

    def note(self, holder: Holder, size: int, can_shed: bool = True) -> None:
        """Record a holder's current total size."""
        self.held += size - self._sizes.pop(holder, 0)
        self._sheddable_bytes -= self._sheddable.pop(holder, 0)
        if size:
            self._sizes[holder] = size
        if size and can_shed:
            self._sheddable[holder] = size
            self._sheddable_bytes += size
            if self._sheddable_bytes > SHED_SHARE * self._capacity and not self._shedding_is_due:
                self._shedding_is_due = True
                asyncio.get_running_loop().call_soon(self._shed)  # not now: the holder is mid-operation

    def _shed(self) -> None:
        self._shedding_is_due = False
        while self._sheddable_bytes > SHED_SHARE * self._capacity:
            holder, size = self._sheddable.popitem(last=False)
            self._sheddable_bytes -= size
            holder.shed()
