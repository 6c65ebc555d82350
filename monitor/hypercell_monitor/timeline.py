"""One window of the history, as rates and as the data of charts."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from hypercell.metrics.totals import ratio
from hypercell_idl.metrics import Counts, Request
from hypercell_monitor.history import CLUSTER, WINDOWS, History, Window
from hypercell_monitor.points import Point
from hypercell_monitor.table_text import Words

LEAST_SLOTS = 12  # that a window shows, however young the history is
RECENT_SLOTS = 3  # the current rates cover this many whole slots, and the one in progress

READ, SCAN, WRITE = Request
Measure = Callable[[Point], float | None]


class Chart(NamedTuple):
    title: str
    unit: str  # amount, size, duration or percent
    lines: dict[str, Measure]


def _rate(counter: str) -> Measure:
    return lambda point: point.per_second(getattr(point.counts, counter))


def _latency(kind: Request, quantile: float) -> Measure:
    return lambda point: point.quantile(kind, quantile)


def _gauge(name: str) -> Measure:
    return attrgetter(f"gauges.{name}")


def loads(words: Words) -> tuple[Chart, Chart]:
    reads = {words.cells: _rate("cells_read"), words.reads: _rate("reads"), "scans": _rate("scans")}
    writes = {words.cells: _rate("cells_written"), "batches": _rate("writes")}
    return Chart("Reads per second", "amount", reads), Chart("Writes per second", "amount", writes)


TRAFFIC = Chart("Bytes per second", "size", {"read": _rate("bytes_read"), "written": _rate("bytes_written")})
READ_LATENCY = Chart(
    "Read latency",
    "duration",
    {"median": _latency(READ, 0.5), "p99": _latency(READ, 0.99), "scan p99": _latency(SCAN, 0.99)},
)
WRITE_LATENCY = Chart("Write latency", "duration", {"median": _latency(WRITE, 0.5), "p99": _latency(WRITE, 0.99)})
MEMORY = Chart(
    "Memory",
    "size",
    {"resident": _gauge("resident"), "unflushed": _gauge("cell_caches"), "blocks": _gauge("block_cache")},
)
HIT_RATES = Chart(
    "Hit rates",
    "percent",
    {
        "block cache": lambda p: ratio(p.lookups.block_hits, p.lookups.block_hits + p.lookups.block_misses),
        "Bloom filters": lambda p: ratio(p.lookups.bloom_skips, p.lookups.bloom_checks),
    },
)
LOG = Chart("Commit log", "size", {"size": _gauge("log")})
BACKLOG = Chart("Compaction backlog", "size", {"to merge": _gauge("backlog")})


class Timeline:
    def __init__(self, history: History, window: Window, now: float) -> None:
        self.window = window
        self._history = history
        self._now = now
        last = int(now // window.step)
        self._watched = history.points(CLUSTER, window, last - window.slots + 1)
        was_busy = self._watched.get(last - 1, Point()).counts != Counts()
        # A slot under a second old would look like a dip.
        last -= was_busy and self._watched.get(last, Point()).seconds < 1
        self.slots = range(min([*self._watched, last - LEAST_SLOTS + 1]), last + 1)
        self.times = [slot * window.step for slot in self.slots]

    def points(self, subject: str) -> list[Point | None]:
        """Return a point for each slot; None where no monitor was running."""
        found = self._history.points(subject, self.window, self.slots.start)
        if subject.startswith(("table:", "heat:")):
            found = _spread(found, self._watched)
        return [found.get(slot) for slot in self.slots]

    def charts(self, subject: str, *charts: Chart) -> list[dict[str, object]]:
        points = self.points(subject)
        return [
            {
                "title": title,
                "unit": unit,
                "times": self.times,
                "lines": [[name, [point and measure(point) for point in points]] for name, measure in lines.items()],
            }
            for title, unit, lines in charts
        ]

    def recent(self, subject: str) -> Point:
        """The last quarter of a minute or so, whatever the window."""
        first = int(self._now // WINDOWS[0].step) - RECENT_SLOTS
        found, watched = (self._history.points(each, WINDOWS[0], first) for each in (subject, CLUSTER))
        return reduce(Point.followed_by, _spread(found, watched).values(), Point())

    def latest(self, subject: str) -> list[Point]:
        """The last few points of the last minute, whatever the window."""
        first = int((self._now - 60) // WINDOWS[0].step)
        return [*self._history.points(subject, WINDOWS[0], first).values()][-RECENT_SLOTS:]


def _spread(found: dict[int, Point], watched: dict[int, Point]) -> dict[int, Point]:
    """Give the subject a point in every slot that was monitored, so that idle time counts as zero load."""
    return {slot: replace(found.get(slot, Point()), seconds=point.seconds) for slot, point in watched.items()}
