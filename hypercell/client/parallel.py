"""Splits a scan at range boundaries, and reads the parts concurrently."""

from __future__ import annotations

import asyncio
from bisect import bisect_left
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from dataclasses import replace
from itertools import chain, starmap
from typing import TypeVar

from hypercell.client.plan import label_of, make_plan
from hypercell.client.table import Table
from hypercell.model.positions import after_row, last_parts, union
from hypercell.model.ranges import END_ROW
from hypercell.model.scanspec import RowInterval, ScanSpec

T = TypeVar("T")


async def parts_of(table: Table, spec: ScanSpec, wanted: int = 1) -> list[ScanSpec]:
    """Return one scan for each range that `spec` touches, in scan order.

    Parts are bounded by rows, so together they return each cell once, even if ranges split or move later. If there are
    fewer than `wanted`, large ones are halved, so that a server builds one half's page while it sends the other's.
    """
    splits = await table.splits()
    scan_filter, passes = make_plan(spec, table.schema)
    if spec.within or spec.has_limits:
        return [spec]  # it is already a part, or its limits and offsets span ranges
    intervals = union(chain(*passes))
    ranges = [(split.start, split.end or END_ROW) for split in splits]
    clipped = {(start, end): last_parts(intervals, after_row(start), after_row(end)) for start, end in ranges}
    touched = {rows: inside for rows, inside in clipped.items() if inside}

    async def halved(start: bytes, end: bytes) -> Iterable[tuple[bytes, bytes]]:
        (first, _, _), (last, _, _) = touched[start, end][0][0], touched[start, end][-1][1]
        middle = await table.middle_row([*scan_filter.families], first, min(last, end))
        return [(start, middle), (middle, end)] if middle and start < middle < end else [(start, end)]

    halves = len(touched) < wanted and not spec.stale  # only an owner knows a middle row, and it may be silent
    bounds = [*(chain(*await asyncio.gather(*starmap(halved, touched))) if halves else touched)]
    shares = _shares(spec.row_intervals, [end for _, end in bounds])
    label = label_of(passes)
    parts = [
        replace(spec, within=rows, row_intervals=share, part_of=(label, number))
        for number, (rows, share) in enumerate(zip(bounds, shares, strict=True))
    ]
    return parts[:: -1 if spec.reverse else 1]


def _shares(intervals: tuple[RowInterval, ...], ends: list[bytes]) -> list[tuple[RowInterval, ...]]:
    """Give each part only the intervals that may overlap it, so that it need not plan all of them."""
    shares: list[list[RowInterval]] = [[] for _ in ends]
    for each in intervals:
        for share in shares[bisect_left(ends, each.start) : bisect_left(ends, each.end or END_ROW) + 1]:
            share.append(each)
    return [tuple(share) or intervals for share in shares]


async def read_concurrently(sources: Iterable[AsyncGenerator[T]], width: int) -> AsyncGenerator[tuple[int, T]]:
    """Yield (source index, item), reading `width` sources at a time. At most 2 * `width` items are buffered."""
    waiting = enumerate(sources)
    ready: asyncio.Queue[tuple[int, T] | Exception | None] = asyncio.Queue(width)

    async def work() -> None:
        try:
            for number, source in waiting:
                async with aclosing(source):
                    async for item in source:
                        await ready.put((number, item))
        except Exception as error:
            await ready.put(error)
        else:
            await ready.put(None)

    workers = [asyncio.create_task(work()) for _ in range(width)]
    try:
        for _ in workers:
            while outcome := await ready.get():
                if isinstance(outcome, Exception):
                    raise outcome
                yield outcome
    finally:
        for worker in workers:
            worker.cancel()
