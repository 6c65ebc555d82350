"""Counts each request to a range, and describes it if it was slow."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from time import perf_counter_ns
from types import CoroutineType
from typing import Any

from hypercell.model.errors import HypercellError
from hypercell.model.kernels.batch import rows_of
from hypercell.model.positions import after_row
from hypercell.typed.kernels.partition_key import row_token
from hypercell_idl.metrics import SLOW_READ_NANOSECONDS, SLOW_WRITE_NANOSECONDS, Request
from hypercell_idl.rangeserver import ScanPage
from hypercell_idl.typed_rows import ReadRows
from hypercell_rangeserver.engine.kernels.row_scan import RowScan
from hypercell_rangeserver.engine.tree import LsmTree
from hypercell_rangeserver.metrics.registry import MetricsRegistry
from hypercell_rangeserver.metrics.scan_text import describe_scan, quoted

READ, SCAN, WRITE = (kind.value for kind in Request)


class RequestMetrics:
    """`began` is a reading of `perf_counter_ns`."""

    def __init__(self, registry: MetricsRegistry, tree: LsmTree) -> None:
        self.meter = registry.for_range(tree.table)
        self._slow = registry.slow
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

    def points_read(self, rows: list[bytes], found: list[bytes | None], durations: list[int]) -> None:
        """A row that got no answer is counted when it is read again."""
        if self.meter.count_reads(rows, found, durations) > SLOW_READ_NANOSECONDS:
            for row, cells, took in zip(rows, found, durations, strict=True):
                if cells is not None and took > SLOW_READ_NANOSECONDS:
                    self._note_read(row, took)

    def page_read(self, call: ScanPage, began: int, page: Any) -> object:
        """Count a page and return it. If `page` is a coroutine, wrap it."""
        if type(page) is CoroutineType:
            return _later(self.page_read, call, began, page)
        if intervals := call.intervals:
            row, label, took = intervals[0][0][0], call.label, perf_counter_ns() - began
            if label is None and intervals[-1][1] <= after_row(row):
                self.meter.count(READ, row, page.cells, took, call.continues)
            elif page.resume and len(intervals) == 1 and not call.filter.reverse:
                cells = page.progress.cells_returned - call.progress.cells_returned
                self.meter.count_stretch(page.resume[0], page.cells, cells, took, call.continues)
            else:
                self.meter.count(SCAN, row, page.cells, took, call.continues)
            if label:
                took = self._slow.add_page(label.id, took)
            if took > SLOW_READ_NANOSECONDS:
                self._note_scan(call, took)
        return page

    def rows_read(self, call: ReadRows, began: int, scan: RowScan) -> None:
        """A slow one is reported with its statement, by whatever ran that."""
        took, kind = perf_counter_ns() - began, SCAN if call.is_scan else READ
        self.meter.count_rows(kind, scan.row, len(scan.pages), scan.results, scan.result_bytes, took, call.continues)

    def written(self, cells: bytes, began: int) -> None:
        took = perf_counter_ns() - began
        self.meter.count(WRITE, self._tree.end, cells, took)
        if took > SLOW_WRITE_NANOSECONDS:
            self._note_write(cells, took)

    # These are separate methods because a closure slows down every call of the function that contains it.

    def _note_read(self, row: bytes, took: int) -> None:
        self._slow.note(self._tree.table, took, lambda: f"read row {quoted(row)}")

    def _note_scan(self, call: ScanPage, took: int) -> None:
        scan = call.label.id if call.label else 0
        self._slow.note(self._tree.table, took, lambda: describe_scan(self._tree.layout.schema, call), scan=scan)

    def _note_write(self, cells: bytes, took: int) -> None:
        def describe() -> str:
            rows = rows_of(cells) or {self._tree.end}
            if self._tree.layout.rows:
                return f"write {len(cells):,} bytes to {_partitions(rows)}"
            first, last = quoted(min(rows)), quoted(max(rows))
            where = f"row {first}" if len(rows) == 1 else f"{len(rows):,} rows from {first} to {last}"
            return f"write {len(cells):,} bytes to {where}"

        self._slow.note(self._tree.table, took, describe, is_write=True)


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
