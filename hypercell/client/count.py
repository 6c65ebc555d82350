"""Counts the rows of a scan. The range servers run the scan, and send back only their counts."""

from __future__ import annotations

from dataclasses import replace

from hypercell.client.parallel import parts_of
from hypercell.client.table import Table
from hypercell.model.errors import Code, HypercellError
from hypercell.model.scanspec import ScanSpec
from hypercell.runtime.tasks import map_concurrently

RANGES_AT_ONCE = 16


async def count_rows(table: Table, spec: ScanSpec) -> int:
    """Ranges are counted in parallel, unless a limit or an offset ties each to the one before."""
    if spec.return_deletes:
        raise HypercellError(Code.BAD_SCAN_SPEC, "a count takes only live rows, so it cannot include tombstones")
    spec = replace(spec, counts_rows=True, keys_only=True)
    if not (spec.cell_limit or spec.cell_offset):  # then neither the order nor a row's further cells matter
        spec = replace(spec, reverse=False, cell_limit_per_family=1)
    return sum(await map_concurrently(table.count_in_turn, await parts_of(table, spec), RANGES_AT_ONCE))
