"""Answers reads of typed tables."""

from __future__ import annotations

from collections.abc import Awaitable
from time import perf_counter_ns

from hypercell.model.errors import Code, HypercellError
from hypercell.rpc.polling import POLLER
from hypercell_idl.typed_rows import Pages, ReadRows
from hypercell_rangeserver.engine.kernels.row_scan import RowScan
from hypercell_rangeserver.serving.readable import Readable


def read_rows(range: Readable, call: ReadRows) -> object:
    began = perf_counter_ns()
    range.require_serving(call.generation, typed=True)
    if len(call.reads) > 1:
        POLLER.pause()
    try:
        scan = range.row_view().read(call)
    except ValueError as error:
        raise HypercellError(Code.INVALID_ARGUMENT, str(error)) from error
    return _reply(range, call, began, scan) if isinstance(scan, RowScan) else _once_finished(range, call, began, scan)


async def _once_finished(range: Readable, call: ReadRows, began: int, scan: Awaitable[RowScan]) -> Pages:
    try:
        return _reply(range, call, began, await scan)
    except ValueError as error:
        raise HypercellError(Code.INVALID_ARGUMENT, str(error)) from error


def _reply(range: Readable, call: ReadRows, began: int, scan: RowScan) -> Pages:
    range.metrics.rows_read(call, began, scan)
    return Pages(scan.pages, scan.partial)
