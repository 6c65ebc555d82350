"""The metrics of one time interval. Consecutive intervals can be merged."""

from __future__ import annotations

import random
from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate, zip_longest

from msgspec import Struct

from hypercell.metrics.totals import total
from hypercell_idl.metrics import LATENCY_BOUNDS, Counts, Gauges, Latency, Lookups, Request, RowSample

SAMPLE_ROWS = 256  # for each of reads and writes


class Point(Struct, array_like=True, frozen=True):
    seconds: float = 0
    counts: Counts = Counts()
    latencies: list[Latency] = []  # by Request
    lookups: Lookups = Lookups()
    gauges: Gauges = Gauges()  # at its end
    read: RowSample = RowSample()
    written: RowSample = RowSample()

    def followed_by(self, later: Point) -> Point:
        return Point(
            self.seconds + later.seconds,
            total(Counts, [self.counts, later.counts]),
            add_latencies([self.latencies, later.latencies]),
            total(Lookups, [self.lookups, later.lookups]),
            later.gauges,
            merge_samples([self.read, later.read]),
            merge_samples([self.written, later.written]),
        )

    def per_second(self, count: float) -> float:
        """Divide by at least a second, or one request in a new interval would look like a spike."""
        return count / max(self.seconds, 1)

    def quantile(self, kind: Request, share: float) -> float | None:
        """Return the seconds within which this share of the requests ended, as Prometheus would estimate them."""
        buckets = self.latencies[kind].buckets if self.latencies else []
        if not any(buckets):
            return None
        below, rank = [0, *accumulate(buckets)], share * sum(buckets)
        bucket = bisect_left(below, rank) - 1
        low, high = [0, *LATENCY_BOUNDS, LATENCY_BOUNDS[-1]][bucket : bucket + 2]
        return low + (high - low) * (rank - below[bucket]) / buckets[bucket]


def add_latencies(parts: Iterable[list[Latency]]) -> list[Latency]:
    return [
        Latency(
            [sum(bucket) for bucket in zip_longest(*(each.buckets for each in kind), fillvalue=0)],
            sum(each.nanoseconds for each in kind),
        )
        for kind in zip_longest(*parts, fillvalue=Latency())
    ]


def negated(latencies: list[Latency]) -> list[Latency]:
    return [Latency([-count for count in each.buckets], -each.nanoseconds) for each in latencies]


def merge_samples(samples: Iterable[RowSample]) -> RowSample:
    """Sample rows at equal steps of cumulative load, in key order, so that each part of the table keeps its share."""
    parts = [sample for sample in samples if sample.rows and sample.cells > 0]
    cells = sum(sample.cells for sample in parts)
    weighted = sorted((row, sample.cells / len(sample.rows)) for sample in parts for row in sample.rows)
    if not weighted:
        return RowSample()
    ends, count, phase = list(accumulate(weight for _, weight in weighted)), min(cells, SAMPLE_ROWS), random.random()
    places = (bisect_left(ends, (number + phase) * cells / count, hi=len(ends) - 1) for number in range(count))
    return RowSample([weighted[place][0] for place in places], cells)
