"""Answers reads: checks that the range can serve them, runs them in the engine, and counts them."""

from __future__ import annotations

from time import perf_counter_ns
from typing import Any

from hypercell.model.errors import Code, Unavailable
from hypercell.model.positions import after_row, whole_row
from hypercell.rpc.polling import POLLER
from hypercell_idl import rangeserver as calls
from hypercell_rangeserver.engine.index_scan import read_page
from hypercell_rangeserver.engine.kernels.scan import Scan
from hypercell_rangeserver.engine.point_reads import read_points
from hypercell_rangeserver.engine.reverse_scan import ReverseScan
from hypercell_rangeserver.engine.scan_midpoint import middle_row
from hypercell_rangeserver.lifecycle.host import Host
from hypercell_rangeserver.lifecycle.range_registry import RangeRegistry
from hypercell_rangeserver.serving.read_admission import admitted_page
from hypercell_rangeserver.serving.readable import Readable


class Reads:
    def __init__(self, host: Host, registry: RangeRegistry) -> None:
        self._host = host
        self._registry = registry

    def get_row(self, call: calls.GetRow) -> object:
        range, began = self._registry[call.range], perf_counter_ns()
        range.require_serving(call.generation)
        if not range.tree.start < call.row <= range.tree.end:
            raise Unavailable(Code.NOT_SERVING, "the row is not in this range")
        cells = range.read_view().read(range.tree.layout.latest_versions, [whole_row(call.row)], None, Scan.whole_cells)
        return range.metrics.row_read(call.row, began, cells)

    def get_rows(self, call: calls.GetRows) -> object:
        range, began = self._registry[call.range], perf_counter_ns()
        range.require_serving(call.generation)
        if len(call.rows) > 1:
            POLLER.pause()
        durations: list[int] = []
        found = read_points(range.read_view(), call.rows, call.columns, durations)
        if not isinstance(found, list):
            return _in_list(range.metrics.row_read(call.rows[0], began, found))
        range.metrics.points_read(call.rows, found, durations)
        return found

    def scan_page(self, call: calls.ScanPage) -> object:
        return admitted_page(self._host, call, self._read_page)

    def _read_page(self, call: calls.ScanPage) -> Any:
        return read_scan_page(self._registry[call.range], call)

    def middle_row(self, call: calls.MiddleRow) -> object:
        return self._host.tasks.start(middle_row(self._registry[call.range].read_view(), call))


async def _in_list(cells: Any) -> list[bytes | None]:
    return [await cells]


def read_scan_page(range: Readable, call: calls.ScanPage) -> Any:
    began = perf_counter_ns()
    range.require_serving(call.generation)
    if any(start[0] <= range.tree.start or end > after_row(range.tree.end) for start, end in call.intervals):
        raise Unavailable(Code.NOT_SERVING, "the interval is not in this range")
    if call.filter.reverse and call.intervals:
        return range.metrics.page_read(call, began, ReverseScan(range.read_view(), call).page())
    return range.metrics.page_read(call, began, read_page(range.read_view(), call))
