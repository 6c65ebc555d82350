"""An incarnation's metrics: totals, the slowest requests, and range events."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Collection
from typing import Literal, NamedTuple

from hypercell.metrics.kernels.meter import RangeMeter, TableMeter, Tally
from hypercell.model.units import SECOND
from hypercell_idl.metrics import RangeEvent, SlowRequest

MAX_EVENTS = 256  # the oldest is dropped
MAX_ABSENT_TABLES = 256  # tables with no range here whose totals are kept; the oldest is dropped
SLOW_MINUTES = 15
SLOW_PER_MINUTE = 10  # of reads, and as many of writes, so that slow storage cannot hide a slow query


class _Minute(NamedTuple):
    number: float
    reads: list[SlowRequest]  # slowest first
    writes: list[SlowRequest]


class MetricsRegistry:
    def __init__(self, now: Callable[[], int]) -> None:
        self.began = time.monotonic()
        self.tally = Tally()
        self.tables: dict[str, TableMeter] = {}
        self.events: deque[RangeEvent] = deque(maxlen=MAX_EVENTS)
        self._now = now
        self._slow: deque[_Minute] = deque(maxlen=SLOW_MINUTES)

    def for_range(self, table: str) -> RangeMeter:
        meter = self.tables[table] = self.tables.pop(table) if table in self.tables else TableMeter()
        return RangeMeter(meter, self.tally)

    def forget_absent(self, present: Collection[str]) -> None:
        for table in [table for table in self.tables if table not in present][:-MAX_ABSENT_TABLES]:
            del self.tables[table]

    def note_event(
        self, kind: Literal["split", "move", "recovery"], table: str, rows: list[bytes], peer: str = "", ranges: int = 1
    ) -> None:
        number = self.events[-1].number + 1 if self.events else 1
        self.events.append(RangeEvent(number, self._now() / SECOND, kind, table, rows, peer, ranges))

    def note_slow(self, table: str, nanoseconds: int, describe: Callable[[], str], is_write: bool = False) -> None:
        now, seconds = self._now() / SECOND, nanoseconds / SECOND
        if not self._slow or self._slow[-1].number != now // 60:
            self._slow.append(_Minute(now // 60, [], []))
        slowest = self._slow[-1].writes if is_write else self._slow[-1].reads
        if len(slowest) < SLOW_PER_MINUTE or seconds > slowest[-1].seconds:
            slowest.append(SlowRequest(now, seconds, table, is_write, describe()))
            slowest.sort(key=lambda request: -request.seconds)
            del slowest[SLOW_PER_MINUTE:]

    def slowest(self) -> list[SlowRequest]:
        since = self._now() / SECOND - 60 * SLOW_MINUTES
        return [request for _, reads, writes in self._slow for request in reads + writes if request.time > since]
