"""The end of each request's way: it is counted and, if it was slow, described. `began` is a `perf_counter_ns`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from time import perf_counter_ns
from types import CoroutineType
from typing import Any

from hypercell.catalog.records import END_ROW
from hypercell.kernels.batch import rows_of
from hypercell.keytext import printable
from hypercell.positions import after_row
from hypercell.row_tests import clauses_of
from idl.figures import Request
from idl.rangeserver import Page, ScanPage
from rangeserver.range import Range

SLOW_READ_NANOSECONDS = 1_000_000
SLOW_WRITE_NANOSECONDS = 50_000_000  # every write waits for a disk
MAX_TEXT_CHARACTERS = 400
READ, SCAN, WRITE = (kind.value for kind in Request)


def row_read(range: Range, row: bytes, began: int, cells: Any) -> object:
    """Pass on the cells of a row, or a coroutine that gives them."""
    if type(cells) is CoroutineType:
        return _later(row_read, range, row, began, cells)
    took = perf_counter_ns() - began
    range.meter.count(READ, row, cells, took)
    if took > SLOW_READ_NANOSECONDS:
        _note_read(range, row, took)
    return cells


def page_read(range: Range, call: ScanPage, began: int, page: Any) -> object:
    """Pass on a page, or a coroutine that gives one."""
    if type(page) is CoroutineType:
        return _later(page_read, range, call, began, page)
    if intervals := call.intervals:
        row, took = intervals[0][0][0], perf_counter_ns() - began
        if intervals[-1][1] <= after_row(row):
            range.meter.count(READ, row, page.cells, took)
        elif page.resume and len(intervals) == 1 and not call.filter.reverse:
            cells = page.progress.cells_returned - call.progress.cells_returned
            range.meter.count_stretch(row, page.resume[0], page.cells, cells, took)
        else:
            range.meter.count(SCAN, row, page.cells, took)
        if took > SLOW_READ_NANOSECONDS:
            _note_scan(range, call, page, took)
    return page


def written(range: Range, cells: bytes, began: int) -> None:
    took = perf_counter_ns() - began
    range.meter.count(WRITE, range.end, cells, took)
    if took > SLOW_WRITE_NANOSECONDS:
        _note_write(range, cells, took)


async def _later(
    meter: Callable[..., object], range: Range, what: object, began: int, result: Awaitable[Any]
) -> object:
    return meter(range, what, began, await result)


# The closures have functions of their own, since they would slow down every call of the ones above.


def _note_read(range: Range, row: bytes, took: int) -> None:
    range.host.meters.note_slow(range.table, took, lambda: f"read row '{printable(row)}'")


def _note_scan(range: Range, call: ScanPage, page: Page, took: int) -> None:
    def describe() -> str:
        text = ", ".join(_parts_of_scan(range, call))[:MAX_TEXT_CHARACTERS]
        return f"{text}; {len(page.cells):,} bytes returned"

    range.host.meters.note_slow(range.table, took, describe)


def _note_write(range: Range, cells: bytes, took: int) -> None:
    def describe() -> str:
        rows = rows_of(cells) or {range.end}
        first, last = printable(min(rows)), printable(max(rows))
        where = f"row '{first}'" if len(rows) == 1 else f"{len(rows):,} rows from '{first}' to '{last}'"
        return f"write {len(cells):,} bytes to {where}"

    range.host.meters.note_slow(range.table, took, describe, is_write=True)


def _parts_of_scan(range: Range, call: ScanPage) -> Iterator[str]:
    wanted, first, last = call.filter, call.intervals[0][0][0], call.intervals[-1][1][0]
    first, last = first.removesuffix(b"\0"), last.removesuffix(b"\0")
    start = f"'{printable(first)}'" if first else "the start"
    end = "the end" if last == END_ROW else f"'{printable(last)}'"
    yield f"read row {start}" if first == last else f"scan from {start} to {end}"
    if len(call.intervals) > 1:
        yield f"in {len(call.intervals):,} intervals"
    families = range.layout.schema.families
    if len(wanted.families) < len(families):
        yield "columns " + " ".join(printable(family.name) for family in families if family.id in wanted.families)
    if wanted.row_tests:
        # An index finds the rows of a clause only if it serves each of its tests.
        is_indexed = any(all(test.kind is not None for test in clause) for clause in clauses_of(wanted))
        yield "by index" if is_indexed else "picking rows with no index"
    elif any(wanted.families.values()):
        yield "with tests of qualifiers or values"
    for name, pattern in (("ROW REGEXP", wanted.row_regexp), ("VALUE REGEXP", wanted.value_regexp)):
        if pattern:
            yield f"{name} '{printable(pattern)}'"
    limits = {"OFFSET": wanted.row_offset, "LIMIT": wanted.row_limit}
    limits |= {"CELL_OFFSET": wanted.cell_offset, "CELL_LIMIT": wanted.cell_limit}
    yield from (f"{name} {number}" for name, number in limits.items() if number)
