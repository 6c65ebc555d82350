"""Counts each request to a range, and describes it if it was slow."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from time import perf_counter_ns
from types import CoroutineType
from typing import Any

from hypercell.model.errors import HypercellError
from hypercell.model.kernels.batch import rows_of
from hypercell.model.key_text import printable
from hypercell.model.positions import after_row
from hypercell.model.ranges import END_ROW
from hypercell.model.row_tests import clauses_of
from hypercell.typed.kernels.partition_key import row_token
from hypercell_idl.metrics import Request
from hypercell_idl.rangeserver import Page, ScanPage
from hypercell_idl.typed_rows import ReadRows
from hypercell_rangeserver.engine.kernels.row_scan import RowScan
from hypercell_rangeserver.engine.layout import Layout
from hypercell_rangeserver.engine.tree import LsmTree
from hypercell_rangeserver.metrics.registry import MetricsRegistry

SLOW_READ_NANOSECONDS = 1_000_000
SLOW_WRITE_NANOSECONDS = 50_000_000  # every write waits for a disk
MAX_TEXT_CHARACTERS = 400
READ, SCAN, WRITE = (kind.value for kind in Request)


class RequestMetrics:
    """`began` is a reading of `perf_counter_ns`."""

    def __init__(self, registry: MetricsRegistry, tree: LsmTree) -> None:
        self.meter = registry.for_range(tree.table)
        self._registry = registry
        self._tree = tree

    def row_read(self, row: bytes, began: int, cells: Any) -> object:
        """Count a row read and return its cells. If `cells` is a coroutine, wrap it."""
        if type(cells) is CoroutineType:
            return _later(self.row_read, row, began, cells)
        took = perf_counter_ns() - began
        self.meter.count(READ, row, cells, took)
        if took > SLOW_READ_NANOSECONDS:
            self._note_read(row, took)
        return cells

    def page_read(self, call: ScanPage, began: int, page: Any) -> object:
        """Count a page and return it. If `page` is a coroutine, wrap it."""
        if type(page) is CoroutineType:
            return _later(self.page_read, call, began, page)
        if intervals := call.intervals:
            row, took = intervals[0][0][0], perf_counter_ns() - began
            if intervals[-1][1] <= after_row(row):
                self.meter.count(READ, row, page.cells, took)
            elif page.resume and len(intervals) == 1 and not call.filter.reverse:
                cells = page.progress.cells_returned - call.progress.cells_returned
                self.meter.count_stretch(row, page.resume[0], page.cells, cells, took)
            else:
                self.meter.count(SCAN, row, page.cells, took)
            if took > SLOW_READ_NANOSECONDS:
                self._note_scan(call, page, took)
        return page

    def rows_read(self, call: ReadRows, began: int, scan: RowScan) -> None:
        took, kind = perf_counter_ns() - began, SCAN if call.is_scan else READ
        self.meter.count_rows(kind, scan.row, len(scan.pages), scan.results, scan.result_bytes, took)
        if took > SLOW_READ_NANOSECONDS:
            self._note_rows_read(call, scan, took)

    def written(self, cells: bytes, began: int) -> None:
        took = perf_counter_ns() - began
        self.meter.count(WRITE, self._tree.end, cells, took)
        if took > SLOW_WRITE_NANOSECONDS:
            self._note_write(cells, took)

    # These are separate methods because a closure slows down every call of the function that contains it.

    def _note_read(self, row: bytes, took: int) -> None:
        self._registry.note_slow(self._tree.table, took, lambda: f"read row '{printable(row)}'")

    def _note_scan(self, call: ScanPage, page: Page, took: int) -> None:
        def describe() -> str:
            text = ", ".join(_parts_of_scan(self._tree.layout, call))[:MAX_TEXT_CHARACTERS]
            return f"{text}; {len(page.cells):,} bytes returned"

        self._registry.note_slow(self._tree.table, took, describe)

    def _note_rows_read(self, call: ReadRows, scan: RowScan, took: int) -> None:
        def describe() -> str:
            what = "scan of partitions" if call.is_scan else f"{len(scan.pages):,} reads by partition key"
            return f"{what}; {scan.steps:,} keys visited, {scan.results:,} rows returned"

        self._registry.note_slow(self._tree.table, took, describe)

    def _note_write(self, cells: bytes, took: int) -> None:
        def describe() -> str:
            rows = rows_of(cells) or {self._tree.end}
            if self._tree.layout.rows:
                return f"write {len(cells):,} bytes to {_partitions(rows)}"
            first, last = printable(min(rows)), printable(max(rows))
            where = f"row '{first}'" if len(rows) == 1 else f"{len(rows):,} rows from '{first}' to '{last}'"
            return f"write {len(cells):,} bytes to {where}"

        self._registry.note_slow(self._tree.table, took, describe, is_write=True)


async def _later(count: Callable[..., object], what: object, began: int, result: Awaitable[Any]) -> object:
    return count(what, began, await result)


def _partitions(row_keys: Iterable[bytes]) -> str:
    tokens = []
    for key in row_keys:
        with suppress(HypercellError):  # a call that changed nothing has no key
            tokens.append(row_token(key))
    if len(tokens) > 1:
        return f"{len(tokens):,} partitions with tokens from {min(tokens)} to {max(tokens)}"
    return f"the partition with token {tokens[0]}" if tokens else "no partition"


def _parts_of_scan(layout: Layout, call: ScanPage) -> Iterator[str]:
    wanted, first, last = call.filter, call.intervals[0][0][0], call.intervals[-1][1][0]
    first, last = first.removesuffix(b"\0"), last.removesuffix(b"\0")
    start = f"'{printable(first)}'" if first else "the start"
    end = "the end" if last == END_ROW else f"'{printable(last)}'"
    yield f"read row {start}" if first == last else f"scan from {start} to {end}"
    if len(call.intervals) > 1:
        yield f"in {len(call.intervals):,} intervals"
    families = layout.schema.families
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
