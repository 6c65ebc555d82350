"""Applies a `ScanFilter` to an in-memory list of single-version cells, with the same semantics as the engine."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from hypercell.model.regexps import compile_regex
from hypercell.model.row_tests import clauses_of, passing_filter
from hypercell_idl.rangeserver import Interval, Pattern, Progress, ScanFilter


class PlainCell(NamedTuple):
    row: bytes
    family: int
    qualifier: bytes
    value: bytes
    timestamp: int


class PlainRow(NamedTuple):
    whole: list[PlainCell]  # row tests see all of the row's cells
    wanted: list[PlainCell]  # those in the intervals


def rows_within(cells: Iterable[PlainCell], intervals: list[Interval]) -> list[PlainRow]:
    def is_wanted(cell: PlainCell) -> bool:
        at = bisect_right(intervals, cell[:3], key=lambda interval: interval[0])
        return at > 0 and cell[:3] < intervals[at - 1][1]

    rows = [[*row] for _, row in groupby(sorted(cells), lambda cell: cell.row)]
    return [PlainRow(row, [*filter(is_wanted, row)]) for row in rows]


def scan(rows: list[PlainRow], wanted: ScanFilter, before: Progress) -> tuple[list[PlainCell], Progress, bool]:
    """Return the cells, the progress after them, and whether a limit was reached."""
    clauses = [passing_filter(clause, wanted) for clause in clauses_of(wanted)]
    found, now = list[PlainCell](), before
    for row in reversed(rows) if wanted.reverse else rows:
        cells = [cell for cell in row.wanted if _passes(cell, wanted)]
        if not cells or not all(any(_passes(cell, clause) for cell in row.whole) for clause in clauses):
            continue
        if now.rows_skipped < wanted.row_offset:
            now = replace(now, rows_skipped=now.rows_skipped + 1)
            continue
        cells = _first_of_each_family(cells, wanted.cell_limit_per_family)
        skipped = min(wanted.cell_offset - now.cells_skipped, len(cells))
        cells = cells[skipped:][: wanted.cell_limit - now.cells_returned if wanted.cell_limit else None]
        found += [cell._replace(value=b"") for cell in cells] if wanted.keys_only else cells
        now = Progress(
            now.rows_skipped,
            now.rows_returned + bool(cells),
            now.cells_skipped + skipped,
            now.cells_returned + len(cells),
        )
        if 0 < wanted.row_limit <= now.rows_returned or 0 < wanted.cell_limit <= now.cells_returned:
            return found, now, True
    return found, now, False


def _first_of_each_family(cells: list[PlainCell], limit: int) -> list[PlainCell]:
    families = [[*family] for _, family in groupby(cells, lambda cell: cell.family)]
    return [cell for family in families for cell in family[: limit or None]]


def _passes(cell: PlainCell, wanted: ScanFilter) -> bool:
    tests = wanted.families.get(cell.family)
    return (
        tests is not None
        and wanted.start_time <= cell.timestamp < wanted.end_time
        and _matches(("regex", wanted.row_regexp), cell.row)
        and _matches(("regex", wanted.value_regexp), cell.value)
        and (not tests or any(_matches(name, cell.qualifier) and _matches(value, cell.value) for name, value in tests))
    )


def _matches(pattern: Pattern | None, text: bytes) -> bool:
    match pattern:
        case "exact", whole:
            return text == whole
        case "prefix", start:
            return text.startswith(start)
        case "regex", regex if regex:
            return bool(compile_regex(regex)(text))
    return True
