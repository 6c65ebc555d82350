"""Positions in a table, and intervals between them (see hypercell_idl/rangeserver.py)."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from hypercell_idl.rangeserver import Interval, Position


def before_row(row: bytes) -> Position:
    return row, 0, b""


def after_row(row: bytes) -> Position:
    """Keys hold no NUL, so no row lies between `row` and this."""
    return row + b"\0", 0, b""


def whole_row(row: bytes) -> Interval:
    return before_row(row), after_row(row)


def row_bound(end: Position) -> bytes:
    """Return the first row that lies entirely at or after `end`."""
    return end[0] if end == before_row(end[0]) else after_row(end[0])[0]


def whole_rows(interval: Interval) -> Interval:
    """Widen an interval to the edges of the rows that it touches."""
    start, end = interval
    return before_row(start[0]), before_row(row_bound(end))


def clip(intervals: Iterable[Interval], start: Position, end: Position) -> list[Interval]:
    parts = ((max(low, start), min(high, end)) for low, high in intervals)
    return [(low, high) for low, high in parts if low < high]


def last_parts(intervals: list[Interval], start: Position, end: Position, most: int = 0) -> list[Interval]:
    """Clip sorted, disjoint intervals, by binary search. If `most` is given, keep only the last `most`."""
    low = bisect_right(intervals, start, key=lambda interval: interval[1])
    high = bisect_left(intervals, end, key=lambda interval: interval[0])
    return clip(intervals[max(low, high - most) if most else low : high], start, end)


def union(intervals: Iterable[Interval]) -> list[Interval]:
    """Merge intervals into sorted ones that neither overlap nor touch."""
    merged: list[Interval] = []
    for start, end in sorted(interval for interval in intervals if interval[0] < interval[1]):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def within(rows: Iterable[bytes], intervals: list[Interval]) -> list[Interval]:
    """Return the parts of sorted, disjoint intervals that lie in some sorted rows."""
    parts, at = [], 0
    for start, end in map(whole_row, rows):
        while at < len(intervals) and intervals[at][1] <= start:
            at += 1
        for number in range(at, len(intervals)):
            low, high = intervals[number]
            if low >= end:
                break
            parts.append((max(low, start), min(high, end)))
    return parts
