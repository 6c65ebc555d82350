"""Intersects ROW or CELL conditions that are joined by AND.

A bound is compared as a *cut*, a point between keys: the path of a row or column, followed by BEFORE or AFTER.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import TypeVar

from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.scanspec import CellInterval, RowInterval

Interval = TypeVar("Interval", RowInterval, CellInterval)
Cut = tuple[tuple[object, ...], ...]

MAX_PAIRS = 20_000  # the most pairs of intervals that one AND may compare
BEFORE, INSIDE, AFTER = range(3)


def common_rows(conditions: Sequence[Sequence[RowInterval]]) -> tuple[RowInterval, ...]:
    def cuts(interval: RowInterval) -> tuple[Cut, Cut]:
        start, end = [interval.start] if interval.start else [], [interval.end] if interval.end else []
        return _start(start, interval.start_inclusive), _end(end, interval.end_inclusive)

    def join(start: RowInterval, end: RowInterval) -> RowInterval:
        return replace(start, end=end.end, end_inclusive=end.end_inclusive)

    return _common(conditions, cuts, join)


def common_cells(conditions: Sequence[Sequence[CellInterval]], ids: Mapping[bytes, int]) -> tuple[CellInterval, ...]:
    def path(row: bytes, column: bytes) -> list[object]:
        family, colon, qualifier = column.partition(b":")
        if not (row and column):
            return [row] if row else []
        if family not in ids:
            raise HypercellError(Code.RANGESERVER_BAD_SCAN_SPEC, f"unknown column family {quote(family)}")
        return [row, ids[family], qualifier] if colon else [row, ids[family]]

    def cuts(interval: CellInterval) -> tuple[Cut, Cut]:
        start, end = path(interval.start_row, interval.start_column), path(interval.end_row, interval.end_column)
        return (
            _start(start, interval.start_inclusive or not interval.start_column),
            _end(end, interval.end_inclusive or not interval.end_column),
        )

    def join(start: CellInterval, end: CellInterval) -> CellInterval:
        return replace(start, end_row=end.end_row, end_column=end.end_column, end_inclusive=end.end_inclusive)

    return _common(conditions, cuts, join)


def _common(
    conditions: Sequence[Sequence[Interval]],
    cuts: Callable[[Interval], tuple[Cut, Cut]],
    join: Callable[[Interval, Interval], Interval],
) -> tuple[Interval, ...]:
    def overlaps(these: Sequence[Interval], those: Sequence[Interval]) -> list[Interval]:
        if len(these) * len(those) > MAX_PAIRS:
            raise HypercellError(Code.BAD_SCAN_SPEC, f"an AND may join at most {MAX_PAIRS} pairs of intervals")
        pairs = [(a, b) for a in these for b in those]
        joined = (join(max(pair, key=lambda i: cuts(i)[0]), min(pair, key=lambda i: cuts(i)[1])) for pair in pairs)
        return [interval for interval in joined if cuts(interval)[0] < cuts(interval)[1]]

    if len(conditions) < 2:  # nothing to intersect; the client validates a single condition
        return tuple(conditions[0]) if conditions else ()
    if any(start > end for condition in conditions for start, end in map(cuts, condition)):
        raise HypercellError(Code.BAD_SCAN_SPEC, "an interval starts after its end")
    return tuple(reduce(overlaps, conditions))


def _start(path: Sequence[object], inclusive: bool) -> Cut:
    return _cut(path, BEFORE if inclusive or not path else AFTER)


def _end(path: Sequence[object], inclusive: bool) -> Cut:
    return _cut(path, AFTER if inclusive or not path else BEFORE)


def _cut(path: Sequence[object], side: int) -> Cut:
    return (*((INSIDE, step) for step in path), (side,))
