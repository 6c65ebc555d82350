"""An incarnation's metrics: totals, the slowest requests, and range events."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Collection
from typing import Literal

from hypercell.metrics.kernels.meter import RangeMeter, TableMeter, Tally
from hypercell.model.units import SECOND
from hypercell_idl.metrics import RangeEvent
from hypercell_rangeserver.metrics.heat_queues import HeatQueues
from hypercell_rangeserver.metrics.slow_log import SlowLog

MAX_EVENTS = 256  # the oldest is dropped
MAX_ABSENT_TABLES = 256  # tables with no range here whose totals are kept; the oldest is dropped


class MetricsRegistry:
    def __init__(self, now: Callable[[], int]) -> None:
        self.began = time.monotonic()
        self.tally = Tally()
        self.tables: dict[str, TableMeter] = {}
        self.events: deque[RangeEvent] = deque(maxlen=MAX_EVENTS)
        self.now = now
        self.slow = SlowLog(now)
        self.heat = HeatQueues()

    def for_range(self, table: str) -> RangeMeter:
        meter = self.tables[table] = self.tables.pop(table) if table in self.tables else TableMeter()
        return RangeMeter(meter, self.tally)

    def forget_absent(self, present: Collection[str]) -> None:
        for table in [table for table in self.tables if table not in present][:-MAX_ABSENT_TABLES]:
            del self.tables[table]

    def note_event(
        self,
        kind: Literal["split", "merge", "move", "recovery"],
        table: str,
        rows: list[bytes],
        peer: str = "",
        ranges: int = 1,
    ) -> None:
        number = self.events[-1].number + 1 if self.events else 1
        self.events.append(RangeEvent(number, self.now() / SECOND, kind, table, rows, peer, ranges))
