"""Bounds what scanners and mutators keep between calls, however many of them are open."""

from __future__ import annotations

import asyncio
from collections import OrderedDict
from typing import Protocol

from hypercell.runtime.budget import Budget

PLANS_FACTOR = 4  # of the capacity
SHED_SHARE = 0.75  # of the capacity: past it, the holders that were used longest ago give up what they have


class Holder(Protocol):
    def shed(self) -> None:
        """Free what can be read again or sent early, now or soon. Nothing may be lost."""


class Buffers:
    """Nothing waits for room here, since an idle holder would keep it for ever."""

    def __init__(self, capacity: int) -> None:
        self.held = 0
        self.plans = Budget(PLANS_FACTOR * capacity)  # the intervals of open scans, which cannot be shed
        self._capacity = capacity
        self._sizes: dict[Holder, int] = {}
        self._sheddable: OrderedDict[Holder, int] = OrderedDict()  # the one that was used longest ago first
        self._sheddable_bytes = 0
        self._shedding_is_due = False

    @property
    def is_full(self) -> bool:
        """Whether holders are not freeing enough, so that a call should leave nothing behind."""
        return self.held > self._capacity

    def note(self, holder: Holder, size: int, can_shed: bool = True) -> None:
        """Record all that a holder has now."""
        self.held += size - self._sizes.pop(holder, 0)
        self._sheddable_bytes -= self._sheddable.pop(holder, 0)
        if size:
            self._sizes[holder] = size
        if size and can_shed:
            self._sheddable[holder] = size
            self._sheddable_bytes += size
            if self._sheddable_bytes > SHED_SHARE * self._capacity and not self._shedding_is_due:
                self._shedding_is_due = True
                asyncio.get_running_loop().call_soon(self._shed)  # the holder is in the middle of something

    def _shed(self) -> None:
        self._shedding_is_due = False
        while self._sheddable_bytes > SHED_SHARE * self._capacity:
            holder, size = self._sheddable.popitem(last=False)
            self._sheddable_bytes -= size
            holder.shed()
