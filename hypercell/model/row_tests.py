"""Turns a scan's row tests into filters that find the rows that pass them."""

from __future__ import annotations

from collections.abc import Iterable

from hypercell_idl.rangeserver import ColumnTest, RowTest, ScanFilter


def clauses_of(wanted: ScanFilter) -> list[list[RowTest]]:
    """Return groups of tests. A row has to pass one test of every group."""
    clauses: list[list[RowTest]] = []
    for test in wanted.row_tests:
        if not clauses or (wanted.all_row_tests and not test.or_previous):
            clauses.append([])
        clauses[-1].append(test)
    return clauses


def passing_filter(clause: Iterable[RowTest], wanted: ScanFilter, row_limit: int = 0) -> ScanFilter:
    """Return a filter that yields at least one key from each row that passes the clause."""
    families: dict[int, list[ColumnTest]] = {}
    for test in clause:
        families.setdefault(test.family, []).append(test.test)
    return ScanFilter(
        families,
        start_time=wanted.start_time,
        end_time=wanted.end_time,
        versions=wanted.versions,
        row_regexp=wanted.row_regexp,
        row_limit=row_limit,
        cell_limit_per_family=1,
        keys_only=True,
    )
